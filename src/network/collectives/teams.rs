//! The teams that a network's hardware serves, and their collectives that are under way.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::instance::Instance;
use super::{Join, Members};
use crate::network::{Notice, Payload};
use crate::observe::Cause;
use crate::sim::{Instant, NodeId};

/// The first team, which is the world's. It keeps its hardware for the whole run, so its number
/// also serves the teams that have none.
const WORLD: u32 = 0;

/// `H` is what a network has set aside for one team.
pub(in crate::network) struct Teams<H> {
    teams: FxHashMap<u32, TeamState<H>>,
    next_id: u32,
}

struct TeamState<H> {
    members: Members,
    /// Given back when the last member leaves.
    hardware: Option<H>,
    /// Members that have not left.
    users: usize,
    /// By sequence number.
    instances: BTreeMap<u64, Instance>,
}

/// A member that is joining a collective. The network times it, and then calls
/// [`Teams::close`] if that has completed the instance.
pub(in crate::network) struct Joining<'a, H> {
    pub hardware: &'a H,
    pub members: &'a Members,
    pub instance: &'a mut Instance,
    pub slot: usize,
}

impl<H> Teams<H> {
    pub(in crate::network) fn new() -> Self {
        Self { teams: FxHashMap::default(), next_id: WORLD }
    }

    /// How many collectives are under way.
    #[cfg(test)]
    pub(in crate::network) fn backlog(&self) -> usize {
        self.teams.values().map(|team| team.instances.len()).sum()
    }

    /// Gives the new team's number.
    pub(in crate::network) fn form(&mut self, members: Members, hardware: H) -> u32 {
        while self.teams.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let (id, users, instances) = (self.next_id, members.len(), BTreeMap::new());
        self.teams.insert(id, TeamState { members, hardware: Some(hardware), users, instances });
        self.next_id = id.wrapping_add(1);
        id
    }

    /// One member leaves. The last one gives the team's hardware back.
    pub(in crate::network) fn leave(&mut self, team: u32) -> Option<H> {
        let state = self.teams.get_mut(&team).filter(|_| team != WORLD)?;
        state.users -= 1;
        let hardware = state.hardware.take_if(|_| state.users == 0);
        self.remove_if_unused(team);
        hardware
    }

    /// Finds the collective that a member on `node` joins. Gives a [`Notice::Mismatch`] instead, if
    /// its arguments are not those of the members before it.
    #[inline(always)]
    pub(in crate::network) fn join(
        &mut self,
        at: Instant,
        join: &Join,
        node: NodeId,
    ) -> Result<Joining<'_, H>, Notice> {
        let Some(TeamState { members, hardware: Some(hardware), instances, .. }) =
            self.teams.get_mut(&join.team)
        else {
            unreachable!("a member joins only until it leaves its team");
        };
        let instance =
            instances.entry(join.sequence).or_insert_with(|| Instance::new(join, members.len()));
        if let Some(problem) = instance.mismatch(join) {
            return Err(Notice::Mismatch { member: join.member, at, problem });
        }
        if join.offload.broadcast_root().is_none_or(|root| root == join.member) {
            instance.cause = Cause::new(join.member, at, join.length);
        }
        let slot = members.slot(node, join.member);
        Ok(Joining { hardware, members, instance, slot })
    }

    /// All of a multicast has reached `node`, or has left it if it is the root's.
    pub(in crate::network) fn deliver(
        &mut self,
        (team, sequence): (u32, u64),
        node: NodeId,
        at: Instant,
        notices: &mut Vec<Notice>,
    ) {
        let TeamState { members, instances, .. } =
            self.teams.get_mut(&team).expect("a team outlives its collectives");
        let instance = instances.get_mut(&sequence).expect("it waits for this node");
        let slots = members.slots(node);
        notices.extend(slots.filter_map(|slot| instance.step_broadcast(members, slot, None, at)));
        if instance.is_complete() {
            self.close((team, sequence));
        }
    }

    /// Forgets a collective that is complete.
    pub(in crate::network) fn close(&mut self, (team, sequence): (u32, u64)) {
        if let Some(state) = self.teams.get_mut(&team) {
            state.instances.remove(&sequence);
        }
        self.remove_if_unused(team);
    }

    fn remove_if_unused(&mut self, team: u32) {
        if self.teams.get(&team).is_some_and(|it| it.users == 0 && it.instances.is_empty()) {
            self.teams.remove(&team);
        }
    }
}

impl<H> Joining<'_, H> {
    /// Enters a barrier or a reduction, with its data in the hardware from `ready` on.
    #[inline]
    pub(in crate::network) fn gather(&mut self, join: &Join, ready: Instant) {
        self.instance.gather(self.slot, join, ready);
    }

    /// Enters a broadcast, which it cannot leave before `ready`. Says whether it is the root.
    #[inline]
    pub(in crate::network) fn enter_broadcast(
        &mut self,
        join: Join,
        ready: Instant,
        notices: &mut Vec<Notice>,
    ) -> bool {
        let Self { instance, members, slot, .. } = self;
        notices.extend(instance.step_broadcast(members, *slot, Some(join.request), ready));
        let is_root = join.offload.broadcast_root() == Some(join.member);
        if is_root {
            self.instance.result = join.data;
        }
        is_root
    }

    /// A broadcast's data will reach every member at its time in [`Instance::times`].
    pub(in crate::network) fn deliver_to_all(&mut self, notices: &mut Vec<Notice>) {
        let Self { instance, members, .. } = self;
        let deliver = |slot| instance.step_broadcast(members, slot, None, Instant::START);
        notices.extend((0..members.len()).filter_map(deliver));
    }

    /// The member gets no result, and goes on at `at` without waiting for the others.
    #[inline]
    pub(in crate::network) fn finish_early(&self, join: &Join, at: Instant) -> Notice {
        let (data, cause) = (Payload::default(), self.instance.cause);
        Notice::Finished { member: join.member, request: join.request, at, data, cause }
    }

    /// Those members go on at their times in [`Instance::times`].
    #[inline]
    pub(in crate::network) fn finish(&self, slots: Range<usize>, notices: &mut Vec<Notice>) {
        notices.extend(slots.map(|slot| self.instance.finish(self.members, slot)));
    }
}
