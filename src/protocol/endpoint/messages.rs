//! Starting sends, receives and probes, and cancelling them.

use super::Endpoint;
use crate::error::Result;
use crate::protocol::frame::{Message, Timestamps};
use crate::protocol::request::{Buffer, Kind, Request};
use crate::protocol::state::{Arrival, Command};
use crate::protocol::{Envelope, Header, Observation};
use crate::sim::{Duration, Instant, RequestId, WorldRank, push_with};

/// A rank has buffers for twice this many eager messages that have not left, and then waits.
/// It is a prime, so that no cycle of destinations keeps all the receipts for one of them.
const SEND_BUFFERS: u32 = 509;
/// The most host memory that a rank's sends may take before the event loop has a turn.
const MOST_A_TURN: usize = 1 << 20;

/// Keeps a rank from sending without end.
#[derive(Default)]
pub(super) struct FlowControl {
    /// All sends so far, and the eager ones since the last that asked for a receipt.
    sends: u64,
    eager_sends: u32,
    /// The request that completes when that one has left.
    receipt: Option<RequestId>,
    /// The weight of what the rank has sent in this turn.
    pub uncounted: usize,
}

impl Endpoint {
    /// How many messages the rank has sent, with those of collectives.
    pub(crate) fn sent(&self) -> u64 {
        self.flow.sends
    }

    /// Starts a send (MPI 4.1, section 3.7.2). Gives no request if it is complete already.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        header: Header,
        to: WorldRank,
        data: impl Into<Buffer>,
        synchronous: bool,
    ) -> Result<Option<RequestId>> {
        if self.flow.uncounted > MOST_A_TURN {
            self.catch_up("send")?;
        }
        self.flow.uncounted += Message::RECORDS;
        self.flow.sends += 1;
        let (eager_limit, copy) = self.eager_costs(to, header.length);
        let mut is_long = header.length > eager_limit;
        if self.is_scheduled {
            is_long = self.schedule_send(header, to, is_long);
        }
        let is_throttled = !(synchronous || is_long || self.buffer(&header)?);
        let is_rendezvous = synchronous || is_long || is_throttled;
        let mut receipt = None;
        let is_lent = !is_rendezvous && copy.is_none();
        if !is_rendezvous {
            self.flow.eager_sends += u32::from(!is_lent);
            self.flow.uncounted += header.length;
            if self.flow.eager_sends == SEND_BUFFERS {
                receipt = Some(self.next_receipt(header, to)?);
            }
        }
        let copy = copy.filter(|_| !is_rendezvous).unwrap_or_default();
        let at = self.spend(self.costs.send_call + copy);
        let state = self.state();
        let mut message = state.spares.message();
        let mut request = if is_rendezvous {
            let id = state.start((Kind::Send, at), Some(to), header, data);
            state.requests[id].is_throttled = is_throttled;
            Some(id)
        } else {
            message.data.fill(data.into());
            None
        };
        (message.header, message.to, message.rts, message.receipt) = (header, to, request, receipt);
        if is_lent {
            request = Some(state.start((Kind::Send, at), Some(to), header, Buffer::None));
            message.receipt = request;
        }
        message.times = Timestamps { sent: at, delayed_by: (state.rank, at) };
        state.observe(|| Observation::SendStarted { to, header: &message.header, request });
        push_with(&mut state.commands, || (at, Command::Send(message)));
        Ok(request)
    }

    /// The eager limit towards a rank, and the sender's copy of an eager message of `length`, unless
    /// it lends its buffer to the NIC.
    #[inline(always)]
    fn eager_costs(&mut self, to: WorldRank, length: usize) -> (usize, Option<Duration>) {
        let rank = self.state().rank;
        match self.costs.data.as_ref().zip(self.layout.as_ref()) {
            None => (self.costs.eager_limit, Some(Duration::ZERO)),
            Some((data, layout)) if layout.node(rank) == layout.node(to) => {
                (data.local_eager_limit, Some(Duration::ZERO))
            }
            Some((data, _)) => (self.costs.eager_limit, data.copy_in(length)),
        }
    }

    /// Back-pressure: waits for the last receipt, and makes the next.
    #[cold]
    fn next_receipt(&mut self, header: Header, to: WorldRank) -> Result<RequestId> {
        self.flow.eager_sends = 0;
        if let Some(last) = self.flow.receipt {
            self.wait_all("send", [last].into_iter())?;
            self.state().requests.free(last);
        }
        let at = self.clock();
        let receipt = self.state().start((Kind::Internal, at), Some(to), header, Buffer::None);
        Ok(*self.flow.receipt.insert(receipt))
    }

    /// Posts a receive (MPI 4.1, section 3.7.2). `from` only serves reports.
    ///
    /// It needs no event: both queues are served oldest first, so the same pairs form however posts
    /// and arrivals interleave.
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        wanted: Header,
        from: Option<WorldRank>,
        room: impl Into<Buffer>,
    ) -> RequestId {
        let at = self.spend(self.costs.receive_call);
        let state = self.state();
        let id = state.start((Kind::Receive, at), from, wanted, room);
        state.observe(|| Observation::ReceivePosted(id));
        if self.is_scheduled && self.hold(id, wanted.envelope) {
            return id;
        }
        let state = self.state();
        if state.unexpected.is_empty() {
            state.posted.push(wanted.envelope, id);
        } else {
            self.match_or_post(id);
        }
        id
    }

    /// Gives a new receive the oldest message that it accepts, or else queues it.
    fn match_or_post(&mut self, id: RequestId) {
        let send_call = self.costs.send_call;
        let state = self.state();
        let (pattern, at) = (state.requests[id].header.envelope, state.requests[id].started);
        let Some(arrival) = state.unexpected.take(&pattern) else {
            return state.posted.push(pattern, id);
        };
        match state.pair(id, arrival.message) {
            None => state.requests[id].done = arrival.at.max(at),
            Some(mut cts) => {
                cts.times.delayed_by = (state.rank, at);
                state.commands.push((at + send_call, Command::Cts(cts)));
            }
        }
    }

    /// Starts a probe, which completes with the header of the first message that matches
    /// (MPI 4.1, section 3.8.1).
    pub(crate) fn probe(&mut self, pattern: Envelope, from: Option<WorldRank>) -> RequestId {
        let at = self.spend(self.costs.receive_call);
        let id = self.state().start((Kind::Probe, at), from, Header::empty(pattern), Buffer::None);
        if self.is_scheduled && self.hold(id, pattern) {
            return id;
        }
        let state = self.state();
        match state.unexpected.find(&pattern) {
            Some(Arrival { message, at: came }) => {
                let (header, times, came) = (message.header, message.times, *came);
                state.show(id, header, times);
                state.requests[id].done = came.max(at);
            }
            None => state.probe = Some(id),
        }
        id
    }

    /// The first message that matches and has come by now. Call [`Self::poll`] first.
    pub(crate) fn peek(&mut self, pattern: Envelope) -> Option<Header> {
        if self.is_scheduled {
            return self.schedule_peek(pattern);
        }
        let state = self.state();
        let Arrival { message, at } =
            state.unexpected.find(&pattern).filter(|arrival| arrival.at <= state.clock)?;
        let (header, cause, at) = (message.header, message.cause(), *at);
        state.observe(|| Observation::Sighted { at, cause });
        self.act();
        Some(header)
    }

    /// Tries to cancel the message that the rank sent at that instant, though its send is complete.
    /// The request ends with the receiver's answer, and is cancelled if that is yes.
    #[cfg(feature = "cli")]
    pub(crate) fn recall_late(&mut self, to: WorldRank, sent: Instant) -> Result<RequestId> {
        self.act();
        let request = self.send(Header::late_recall(sent), to, Buffer::None, true)?;
        Ok(request.expect("a synchronous send has a request"))
    }

    /// Tries to cancel a request, which completes either way (MPI 4.1, section 3.8.4). Poll first.
    /// An eager message is not affected.
    pub(crate) fn cancel(&mut self, id: RequestId) -> Result<()> {
        self.act();
        let state = self.state();
        let Request { kind, done, peer, header, .. } = state.requests[id];
        match (kind, peer) {
            // A late recall is not recalled in turn.
            _ if done < Instant::NEVER || header.is_cancelled() => {}
            (Kind::Receive, _)
                if state.release_held(id) || state.posted.withdraw(header.envelope, &id) =>
            {
                state.requests[id].set_cancelled();
                state.requests[id].done = state.clock;
            }
            (Kind::Send, Some(to)) => {
                if let Some(recall) = self.send(header.recall(id), to, Buffer::None, false)? {
                    self.abandon(recall);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
