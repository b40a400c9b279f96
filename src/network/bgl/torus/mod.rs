//! The torus, packet by packet.
//!
//! There is one kind of event: a router wakes, and moves whatever can move. All that it does to
//! a neighbour is stamped with a later time, at least one *window* ahead. So the routers that
//! wake within one window can run in any order, or on several host cores, and the event queue
//! never sorts.

mod arbiter;
mod fast_forward;
mod flows;
mod geometry;
mod link_faults;
mod load;
mod lone;
mod multicast;
mod nic;
mod packet;
mod prefetch;
mod processor;
mod router;
mod shard;
#[cfg(test)]
mod shortcut_tests;
mod switch;
#[cfg(test)]
mod tests;
mod timing;
mod train;
mod transfer;
mod wire;

use fast_forward::PeriodSearch;
use geometry::Geometry;
pub(crate) use link_faults::Degradation;
use lone::Bypass;
pub(crate) use multicast::{Deposit, Region};
pub(crate) use packet::PAYLOAD;
use packet::{CHUNK, FULL};
use shard::{Crossing, Report, Settings, Shard};
use timing::Timing;

use super::TorusConfig;
use crate::network::{Noise, Notice, Token};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, Slab, WorkerPool};

/// `advance` returns after this many windows, so that a run can be watched and stopped.
const WINDOWS_A_CALL: usize = 64;
/// A shard has at least this many nodes, or its windows would be too short to share out.
const LEAST_SHARD: u32 = 128;
/// A window is shared out if that takes this many wakes off the busiest core.
const WORTH_SHARING: usize = 24;

/// A torus or mesh of routers.
#[derive(Debug)]
pub(crate) struct Torus {
    settings: Settings,
    places: Vec<[u16; 3]>,
    #[allow(clippy::vec_box, reason = "shards move between threads")]
    shards: Vec<Box<Shard>>,
    /// The nodes of every shard but the last.
    shard_nodes: u32,
    pool: WorkerPool,
    worth_sharing: usize,
    /// What the caller knows each transfer under way by.
    transfers: Slab<Token>,
    /// For each broadcast under way: its `multicast_id`, and the nodes that do not have all of it.
    broadcasts: Slab<(u32, usize)>,
    search: PeriodSearch,
    bypass: Bypass,
    /// The links of the paths that a flow is being planned on, one path after the other.
    ways: Vec<u32>,
}

impl Torus {
    /// An idle network. With `packet_trains`, one event may move many packets.
    pub(crate) fn new(
        shape: [u32; 3],
        wraps: [bool; 3],
        config: &TorusConfig,
        seed: u64,
        noise: Option<Noise>,
        packet_trains: bool,
    ) -> Self {
        let geometry = Geometry { shape, wraps };
        let tokens = (config.channel_bytes as usize / CHUNK) as i16;
        let timing = Timing::new(config);
        // Bit errors differ from packet to packet, so noisy links have no steady state.
        let takes_shortcuts = packet_trains && noise.is_none();
        let settings = Settings {
            geometry,
            takes_shortcuts,
            train_backlog: timing.train_backlog(tokens),
            timing,
            adaptive: config.adaptive,
            queue_an_axis: config.queue_an_axis,
            least_chunks: (config.least_packet as usize / CHUNK) as u8,
            tokens,
            entry_room: (tokens - i16::from(FULL)).max(FULL.into()),
            seed,
            noise,
            faults: Vec::new(),
            is_watched: false,
        };
        let place = |node| geometry.place(node).map(|coordinate| coordinate as u16);
        Self {
            settings,
            places: (0..geometry.nodes()).map(place).collect(),
            shards: Vec::new(),
            shard_nodes: geometry.nodes(),
            pool: WorkerPool::default(),
            worth_sharing: WORTH_SHARING,
            transfers: Slab::default(),
            broadcasts: Slab::default(),
            search: PeriodSearch::new(takes_shortcuts),
            bypass: Bypass::default(),
            ways: Vec::new(),
        }
    }

    /// See [`Network::keep_pace`](crate::network::Network::keep_pace).
    pub(crate) fn keep_pace(&mut self) {
        self.settings.takes_shortcuts = false;
    }

    /// Lets busy windows run on the pool's cores. Comes before any traffic.
    pub(crate) fn use_workers(&mut self, pool: WorkerPool) {
        let shards = (self.settings.geometry.nodes() / LEAST_SHARD).min(pool.size() as u32);
        self.divide(shards.max(1), pool);
    }

    fn divide(&mut self, shards: u32, pool: WorkerPool) {
        self.shard_nodes = self.settings.geometry.nodes().div_ceil(shards);
        self.pool = pool;
    }

    /// Routers take their memory when the first packet needs them, so that a program of barriers
    /// and tree collectives does not pay for them.
    #[cold]
    fn build_routers(&mut self) {
        let (nodes, size) = (self.settings.geometry.nodes(), self.shard_nodes);
        let mut shards: Vec<_> = (0..nodes).step_by(size as usize).map(|it| (it, None)).collect();
        let build = |(first, shard): &mut (u32, Option<Box<Shard>>)| {
            *shard = Some(Box::new(Shard::new(&self.settings, *first..nodes.min(*first + size))));
        };
        self.pool.for_each(&mut shards, |_| 1, 1, build);
        self.shards = shards.into_iter().filter_map(|(_, shard)| shard).collect();
    }

    #[inline]
    fn post(&mut self, crossing: Crossing) {
        self.shards[(crossing.node / self.shard_nodes) as usize].post(crossing);
    }

    #[inline]
    fn earliest(&self) -> Instant {
        self.shards.iter().fold(Instant::NEVER, |first, shard| first.min(shard.earliest()))
    }

    /// The start of the next window in which something happens, or the event of a lone message.
    #[inline]
    pub(crate) fn due(&self) -> Instant {
        if let Some(due) = self.bypass.due() {
            return due;
        }
        match self.earliest() {
            Instant::NEVER => Instant::NEVER,
            first => self.shards[0].wheel.bucket(first).0,
        }
    }

    /// A packet is reported when it has left or been read, at least this long after its router woke.
    pub(crate) fn lookahead(&self) -> Duration {
        self.settings.timing.to_drain(self.settings.least_chunks)
    }

    /// Runs the windows that start by `limit`, and stops after one that has something to report.
    #[inline]
    pub(crate) fn advance(
        &mut self,
        limit: Instant,
        notices: &mut Vec<Notice>,
        deposits: &mut Vec<Deposit>,
    ) {
        match self.bypass.due() {
            Some(due) if due <= limit => self.bypass.advance(notices),
            Some(_) => {}
            None => self.run_windows(limit, notices, deposits),
        }
    }

    #[inline(never)]
    fn run_windows(
        &mut self,
        limit: Instant,
        notices: &mut Vec<Notice>,
        deposits: &mut Vec<Deposit>,
    ) {
        for _ in 0..WINDOWS_A_CALL {
            let first = self.earliest();
            let Some((start, end)) = self.shards.first().map(|shard| shard.wheel.bucket(first))
            else {
                return;
            };
            if first == Instant::NEVER || start > limit {
                return;
            }
            let check_at = self.search.check_at;
            if check_at < end {
                self.run_until(check_at, end);
                if self.try_fast_forward(check_at, limit) || check_at < start {
                    continue;
                }
            }
            self.run_until(end, end);
            if self.report(notices, deposits) {
                return;
            }
        }
    }

    /// Runs the routers that wake before `stop`, in the window that ends at `end`.
    #[inline]
    fn run_until(&mut self, stop: Instant, end: Instant) {
        if let [only] = self.shards.as_mut_slice() {
            return only.run_until(stop, end);
        }
        let run = |shard: &mut Box<Shard>| shard.run_until(stop, end);
        self.pool.for_each(&mut self.shards, |shard| shard.workload(stop), self.worth_sharing, run);
        for index in 0..self.shards.len() {
            if !self.shards[index].outbox.is_empty() {
                let mut outbox = std::mem::take(&mut self.shards[index].outbox);
                outbox.drain(..).for_each(|crossing| self.post(crossing));
                self.shards[index].outbox = outbox;
            }
        }
    }

    /// Passes on what the shards have to tell, and says whether there was anything.
    #[inline]
    fn report(&mut self, notices: &mut Vec<Notice>, deposits: &mut Vec<Deposit>) -> bool {
        let mut any = false;
        for index in 0..self.shards.len() {
            for position in 0..self.shards[index].reports.len() {
                any = true;
                match self.shards[index].reports[position] {
                    Report::Sent { flow, at } => {
                        notices.push(Notice::Sent { token: self.transfers[flow], at })
                    }
                    Report::Arrived { flow, at } => {
                        notices.push(Notice::Arrived { token: self.transfers[flow], at });
                        self.transfers.free(flow);
                        self.forget((false, flow));
                    }
                    Report::Deposit { broadcast, node, at } => {
                        deposits.push(self.deposit(broadcast, node, at))
                    }
                    Report::Corrupted { node, at } => notices.push(self.corruption(node, at)),
                }
            }
            self.shards[index].reports.clear();
        }
        any
    }

    #[cold]
    fn corruption(&self, node: u32, at: Instant) -> Notice {
        let problem = format!(
            "a damaged packet passed both CRCs on a link out of node {:?}; lower the bit error rate, \
             or try another seed",
            self.places[node as usize]
        );
        Notice::Failed { node: NodeId::new(node), at, problem }
    }

    pub(crate) fn count(&self, counters: &mut Counters) {
        for totals in self.shards.iter().map(|shard| shard.totals).chain([self.bypass.totals]) {
            counters.add("packets", totals.packets);
            counters.add("hops", totals.hops);
            counters.add("retransmissions", totals.retransmissions);
        }
    }
}
