//! What an event can reach: its own rank, and the parts that no rank owns.
//!
//! There is no way from here to another rank's state. That is what keeps an event to one node.

use std::mem::replace;
use std::sync::Arc;

use bytes::Bytes;

use super::copies::Copies;
use super::ending::{Culprit, FirstFailure};
use super::engine::{Work, WorkQueue};
use super::event::{Event, Phase};
use super::frame::{Frame, MessageId};
use super::io::FileServer;
use super::regions::Outbox;
use super::rma::{Batch, WindowDirectory};
use super::sharing::Sharing;
use super::state::{RankState, Wakeup};
use crate::error::Error;
use crate::network::{Ends, Isolated, Notice, Rdma, Span, Token, Transfer};
use crate::node::{Costs, DataCosts, Interconnect, Node};
use crate::observe::Counters;
use crate::sim::{
    Calendar, Duration, Instant, NodeId, RequestId, WorkerPool, WorldRank, hashed_random,
};

/// The parts that all progress engines share.
pub(super) struct Shared {
    pub fabric: Interconnect,
    /// Present if these are only a region's stand-ins for those parts.
    pub outbox: Option<Box<Outbox>>,
    pub has_rdma: bool,
    /// What the network has said, and the event loop has yet to pass on.
    pub notices: Vec<Notice>,
    pub costs: Arc<Costs>,
    pub events: Calendar<Event>,
    pub ready: ReadyRanks,
    pub copies: Copies,
    pub totals: Totals,
    pub failure: FirstFailure,
    pub files: Box<FileServer>,
    pub windows: Box<WindowDirectory>,
    pub sharing: Sharing,
    /// In a checked run, what ranks have reported in their last turns, each with the rank it is for.
    pub completed_batches: Vec<(WorldRank, Batch, Instant)>,
}

/// Sums over all ranks. The order of adding does not matter, and no event's time depends on them.
#[derive(Debug, Default)]
pub(super) struct Totals {
    pub digest: u64,
    pub messages: u64,
    pub bytes: u64,
    pub rendezvous: u64,
    pub rma: Counters,
}

impl Totals {
    /// Adds a region's sums, and leaves those zero. No region does RMA.
    pub(super) fn take_over(&mut self, region: &mut Self) {
        let Self { digest, messages, bytes, rendezvous, rma: _ } = std::mem::take(region);
        self.digest = self.digest.wrapping_add(digest);
        self.messages += messages;
        self.bytes += bytes;
        self.rendezvous += rendezvous;
    }
}

/// The ranks that can run.
pub(super) struct ReadyRanks {
    /// Those whose wait is over.
    pub woken: Vec<WorldRank>,
    /// Those that have yielded, mostly before a computation. They run once no woken rank is left,
    /// so that as many as possible compute at the same time.
    pub yielded: Vec<WorldRank>,
    /// Those among the woken that poll, and want to know until when they need not come back.
    pub polling: Vec<WorldRank>,
    /// The first instant at which a rank that is ready could cause an event.
    pub horizon: Instant,
    pub yielded_horizon: Instant,
    /// The least time from a rank's clock to the effect of a command.
    pub lookahead: Duration,
}

impl ReadyRanks {
    #[inline]
    pub(super) fn wake(&mut self, rank: WorldRank, at: Instant) {
        self.woken.push(rank);
        self.horizon = self.horizon.min(at + self.lookahead);
    }

    /// A rank that could go on at `at` waits until no woken rank is left.
    #[inline]
    pub(super) fn defer(&mut self, rank: WorldRank, at: Instant) {
        self.yielded.push(rank);
        self.yielded_horizon = self.yielded_horizon.min(at + self.lookahead);
    }

    /// Adds a region's ranks, and leaves it none.
    pub(super) fn take_over(&mut self, region: &mut Self) {
        let Self { woken, yielded, polling, horizon, yielded_horizon, lookahead: _ } = region;
        self.woken.append(woken);
        self.yielded.append(yielded);
        self.polling.append(polling);
        self.horizon = self.horizon.min(replace(horizon, Instant::NEVER));
        self.yielded_horizon = self.yielded_horizon.min(replace(yielded_horizon, Instant::NEVER));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.woken.is_empty() && self.yielded.is_empty()
    }
}

impl Shared {
    pub(super) fn new(
        mut fabric: Interconnect,
        costs: Arc<Costs>,
        ranks: u32,
        pool: WorkerPool,
    ) -> Self {
        Self {
            has_rdma: fabric.network.rdma().is_some(),
            fabric,
            outbox: None,
            notices: Vec::new(),
            events: super::event::queue(),
            ready: ReadyRanks {
                woken: (0..ranks).map(WorldRank::new).collect(),
                yielded: Vec::new(),
                polling: Vec::new(),
                horizon: Instant::START,
                yielded_horizon: Instant::NEVER,
                lookahead: costs.send_call.min(costs.offload_call),
            },
            costs,
            copies: Copies::new(pool),
            totals: Totals::default(),
            failure: FirstFailure::default(),
            files: Box::default(),
            windows: Box::default(),
            sharing: Sharing::default(),
            completed_batches: Vec::new(),
        }
    }

    /// Stand-ins for these parts, in a region of a run of so many ranks.
    pub(super) fn for_region(&self, ranks: usize, outbox: Outbox) -> Self {
        let (node, layout) = (Node::new(1, (*self.costs).clone()), self.fabric.layout().clone());
        let mut fabric = Interconnect::new(&node, layout, Box::<Isolated>::default());
        fabric.start(ranks);
        let mut region = Self::new(fabric, self.costs.clone(), 0, WorkerPool::default());
        (region.outbox, region.ready.horizon) = (Some(Box::new(outbox)), Instant::NEVER);
        region.has_rdma = self.has_rdma;
        region
    }

    /// Whether nothing is left that could ever happen.
    pub(super) fn is_quiet(&self) -> bool {
        self.ready.is_empty() && self.events.next().min(self.fabric.network.due()) == Instant::NEVER
    }

    /// The first instant at which an event is due, or a rank is ready.
    pub(super) fn next_activity(&self) -> Instant {
        let ReadyRanks { horizon, lookahead, .. } = self.ready;
        let ready = if horizon == Instant::NEVER { horizon } else { horizon - lookahead };
        self.events.next().min(self.fabric.network.due()).min(ready)
    }

    /// Queues an event. One of [`Phase::Service`] may use any shared part, so no region keeps it.
    #[inline(always)]
    pub(super) fn queue(&mut self, at: Instant, event: Event) {
        match &mut self.outbox {
            Some(outbox) if event.phase() == Phase::Service => outbox.events.push((at, event)),
            _ => self.events.push(at, event),
        }
    }

    #[inline]
    pub(super) fn set_timer(&mut self, at: Instant, phase: Phase, rank: WorldRank) {
        if at < Instant::NEVER {
            self.events.push(at, Event::timer(phase, rank));
        }
    }

    /// Ends the run with an error that names `rank`, unless an earlier one turns up.
    #[cold]
    pub(super) fn fail(&mut self, at: Instant, rank: WorldRank, cause: Error) {
        let error = Error::Rank { rank: rank.index(), at, cause: Box::new(cause) };
        self.failure.offer(at, Culprit::Rank(rank), error);
    }

    pub(super) fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.fabric.network.count(&mut counters);
        self.files.count(&mut counters);
        self.totals.rma.iter().for_each(|(name, total)| counters.add(name, total));
        counters.add("messages", self.totals.messages);
        counters.add("message_bytes", self.totals.bytes);
        counters.add("rendezvous", self.totals.rendezvous);
        counters
    }
}

/// One rank's view during one event.
pub(super) struct Context<'a> {
    pub rank: WorldRank,
    pub state: &'a mut RankState,
    /// When the processor that moves the rank's messages is free.
    pub processor: &'a mut Instant,
    pub queue: &'a mut WorkQueue,
    pub shared: &'a mut Shared,
}

/// How a frame looks to the network.
pub(super) struct Wire {
    pub to: WorldRank,
    pub length: usize,
    /// The data, if [`Context::wants_payload`].
    pub payload: Option<Bytes>,
    pub urgent: bool,
    pub identity: u64,
    /// A request that completes when the last byte has left.
    pub receipt: Option<RequestId>,
    /// Where the NICs find and leave the data, if it goes by RDMA.
    pub ends: Option<Ends>,
}

impl Context<'_> {
    #[inline]
    pub(super) fn costs(&self) -> &Costs {
        &self.shared.costs
    }

    #[inline]
    pub(super) fn node(&self) -> NodeId {
        self.shared.fabric.node(self.rank)
    }

    /// Gives the rank's message processor `work`, at `now` or as soon as it is free. Says when it
    /// is done.
    #[inline]
    pub(super) fn occupy(&mut self, now: Instant, work: Duration) -> Instant {
        *self.processor = (*self.processor).max(now) + work;
        *self.processor
    }

    /// Has the message processor copy within the rank's memory, which is one read and one write.
    pub(super) fn copy(&mut self, now: Instant, bytes: usize) -> Instant {
        self.occupy(now, self.costs().copy(self.shared.fabric.ranks_beside(self.rank), bytes))
    }

    /// One of the [`DataCosts`] of a message that passes through the NICs, if one with `peer` does.
    #[inline]
    pub(super) fn through_nic(
        &self,
        peer: WorldRank,
        cost: impl FnOnce(&DataCosts) -> Duration,
    ) -> Duration {
        let is_remote = |_: &_| self.shared.fabric.node(peer) != self.node();
        self.costs().data.as_deref().filter(is_remote).map_or(Duration::ZERO, cost)
    }

    /// Queues an event at this rank.
    #[inline(always)]
    pub(super) fn schedule(&mut self, at: Instant, phase: Phase, id: MessageId, work: Work) {
        let entry = self.queue.insert(work);
        self.shared.queue(at, Event::new(phase, id, self.rank, entry));
    }

    /// Whether frames must come with their bytes, because faults can damage them on the way.
    #[inline]
    pub(super) fn wants_payload(&self) -> bool {
        self.shared.fabric.reads_payload()
    }

    /// Hands a frame for another rank to the network. It waits in the work queue until it arrives.
    #[inline(always)]
    pub(super) fn transmit(&mut self, at: Instant, frame: Frame, wire: Wire) {
        let Wire { to, length, payload, urgent, identity, receipt, ends } = wire;
        let entry = self.queue.insert(Work::InFlight { to, frame: Some(frame), receipt });
        let transfer = Transfer {
            from: self.node(),
            to: self.shared.fabric.node(to),
            receiver: to,
            length,
            payload,
            urgent,
            report_sent: receipt.is_some(),
            identity,
            token: Token { sender: self.rank, entry },
        };
        match &mut self.shared.outbox {
            None => self.shared.fabric.send(at, transfer, ends, &mut self.shared.notices),
            Some(outbox) => outbox.send(at, transfer),
        }
    }

    pub(super) fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        self.shared.fabric.network.rdma()
    }

    /// What it costs the processor to make a buffer reachable for RDMA.
    pub(super) fn register(&mut self, buffer: Span) -> Duration {
        let node = self.node();
        self.rdma().map_or(Duration::ZERO, |rdma| rdma.register(node, buffer))
    }

    /// One of the rank's requests completes at `at`, which may be in the future.
    #[inline]
    pub(super) fn complete(&mut self, request: RequestId, at: Instant) {
        match self.state.complete(request, at) {
            Some(Wakeup::Ready(at)) => self.shared.ready.wake(self.rank, at),
            Some(Wakeup::At(at)) => self.shared.set_timer(at, Phase::Wake, self.rank),
            None => {}
        }
    }

    /// A message that no receive has matched can be found from `at` on.
    #[inline]
    pub(super) fn rouse(&mut self, at: Instant) {
        if let Some(at) = self.state.rouse(at) {
            self.shared.set_timer(at, Phase::Wake, self.rank);
        }
    }

    /// An operation of `origin` may change one of the rank's windows at `at`.
    #[inline]
    pub(super) fn touch(&mut self, origin: WorldRank, at: Instant) {
        if origin != self.rank
            && let Some(at) = self.state.touch(at)
        {
            self.shared.set_timer(at, Phase::Wake, self.rank);
        }
        if self.state.shares_memory {
            self.shared.sharing.stores.push((self.rank, at));
        }
    }

    /// Adds something that has happened to the run's digest.
    #[inline]
    pub(super) fn digest<const N: usize>(&mut self, seed: u64, facts: [u64; N]) {
        let digest = &mut self.shared.totals.digest;
        *digest = digest.wrapping_add(hashed_random(seed, facts));
    }
}
