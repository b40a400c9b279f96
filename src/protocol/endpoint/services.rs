//! Starting what is not a message: hardware collectives, file calls and RMA operations.

use std::sync::Arc;

use super::Endpoint;
use crate::network::{Join, Team};
use crate::protocol::io::IoCall;
use crate::protocol::request::{Buffer, Kind};
use crate::protocol::state::Command;
use crate::protocol::{
    Batch, Envelope, FileCall, Header, LocalAction, Observation, Reason, RmaOperation,
};
use crate::sim::{RequestId, WindowId, WorldRank, push_with};

impl Endpoint {
    #[inline(always)]
    fn start(&mut self, kind: Kind, command: impl FnOnce(RequestId) -> Command) -> RequestId {
        let (at, header) =
            (self.spend(self.costs.offload_call), Header::empty(Envelope::default()));
        let state = self.state();
        let id = state.start((kind, at), None, header, Buffer::None);
        push_with(&mut state.commands, || (at, command(id)));
        id
    }

    /// Enters a collective that the hardware carries out. Sets the join's request.
    #[inline(always)]
    pub(crate) fn join_collective(&mut self, join: Join) -> RequestId {
        let mut join = self.state().spares.box_join(join);
        self.start(Kind::Collective, |request| {
            join.request = request;
            Command::Join(join)
        })
    }

    /// Asks for hardware for new communicators. The answer comes from [`Self::take_teams`].
    pub(crate) fn form_teams(&mut self, groups: Vec<Arc<[WorldRank]>>) -> RequestId {
        self.start(Kind::Internal, |request| Command::FormTeams { groups: groups.into(), request })
    }

    pub(crate) fn take_teams(&mut self, id: RequestId) -> Vec<Team> {
        match &mut self.state().requests[id].buffer {
            Buffer::Teams(teams) => std::mem::take(teams),
            _ => Vec::new(),
        }
    }

    pub(crate) fn leave_team(&mut self, team: u32) {
        self.act();
        self.command_in_passing(Command::LeaveTeam(team));
    }

    /// Starts a call to the file server. Its answer is the request's data.
    pub(crate) fn start_file_call(&mut self, call: FileCall) -> RequestId {
        self.start(Kind::File, |request| Command::Io(IoCall::new(call, Some(request))))
    }

    /// Starts a call to the file server whose answer does not matter. A destructor may do so.
    pub(crate) fn post_file_call(&mut self, call: FileCall) {
        self.act();
        self.command_in_passing(Command::Io(IoCall::new(call, None)));
        self.state.iter_mut().for_each(|state| state.clock += self.costs.offload_call);
    }

    /// Starts an RMA operation. `reason` and `peer` only serve the report of a deadlock.
    pub(crate) fn start_rma(
        &mut self,
        operation: RmaOperation,
        reason: Reason,
        peer: WorldRank,
    ) -> RequestId {
        if self.is_scheduled {
            self.delay_at_random();
        }
        let RmaOperation { target, ref action, .. } = operation;
        self.state().observe(|| Observation::RmaStarted { target, action });
        let id = self.start(Kind::Rma(reason), |id| Command::Rma(Box::new(operation), Some(id)));
        self.state().requests[id].peer = Some(peer);
        id
    }

    /// Starts an action on the rank's own region of a window.
    pub(crate) fn start_local_rma(&mut self, window: WindowId, action: LocalAction) -> RequestId {
        if self.is_scheduled {
            self.delay_at_random();
        }
        let action = Box::new((window, action));
        let id = self.start(Kind::Rma(Reason::Reply), |id| Command::LocalRma(action, Some(id)));
        let state = self.state();
        state.requests[id].peer = Some(state.rank);
        id
    }

    /// Says that the rank has no more use for a window. A destructor may do so.
    pub(crate) fn close_window(&mut self, window: WindowId) {
        self.act();
        self.command_in_passing(Command::LocalRma(Box::new((window, LocalAction::Close)), None));
    }

    /// Tells the observers of `target` that some accesses are now known to be complete. It costs
    /// nothing, and changes no time.
    pub(crate) fn report_completion(&mut self, target: WorldRank, batch: Batch) {
        let state = self.state();
        state.commands.push((state.clock, Command::BatchCompleted(target, Box::new(batch))));
    }
}
