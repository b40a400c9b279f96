//! Messages between the cores of a large node, whose latency depends on how far apart they are.
//!
//! The receiver's core copies one message at a time, straight from the sender's memory. A node's
//! ranks are spread evenly over its cores, in the order of their numbers.

use rustc_hash::FxHashMap;

use super::Streams;
use crate::network::Layout;
use crate::sim::{Duration, Instant, NodeId, Rate, WorldRank};

/// The paths between a node's cores.
#[derive(Clone, Debug)]
pub(crate) struct Sockets {
    /// The cores of the node, of one socket, and that share a last-level cache.
    pub cores: u32,
    pub socket_cores: u32,
    pub cache_cores: u32,
    /// Between cores that share that cache, within a socket, and between sockets.
    pub latencies: [Duration; 3],
    /// The bytes of one pair's messages, while their buffers fit the caches.
    pub pair: Rate,
    /// The bytes that the whole node's memory reads and writes.
    pub memory: Rate,
    /// As [`DataCosts::streams`](super::DataCosts::streams).
    pub streams: Vec<Streams>,
}

/// The copies that are under way on every node.
pub(super) struct CoreCopies {
    sockets: Sockets,
    /// The ranks that have been started.
    layout: Layout,
    /// Each rank's place among those of its node. Filled in by the first message.
    places: Vec<u32>,
    /// For each node that has passed a message: when each of its ranks has done its copying.
    free: FxHashMap<NodeId, Box<[Instant]>>,
}

impl CoreCopies {
    pub(super) fn new(sockets: Sockets, layout: Layout) -> Self {
        Self { sockets, layout, places: Vec::new(), free: FxHashMap::default() }
    }

    /// Only the ranks of `layout` run.
    pub(super) fn start(&mut self, layout: Layout) {
        self.layout = layout;
    }

    /// No message is there sooner.
    pub(super) fn least_time(&self) -> Duration {
        self.sockets.latencies.into_iter().min().unwrap_or_default()
    }

    /// When `length` bytes that are sent at `at` have reached a receiver on the sender's node.
    #[inline(never)]
    pub(super) fn pass(&mut self, pair: [WorldRank; 2], at: Instant, length: usize) -> Instant {
        let Self { sockets, layout, places, free } = self;
        if places.is_empty() {
            let mut counts = vec![0; layout.topology().nodes()];
            places.extend(layout.node_numbers().into_iter().map(|node| {
                counts[node as usize] += 1;
                counts[node as usize] - 1
            }));
        }
        let node = layout.node(pair[0]);
        let (ranks, pair) = (layout.ranks_on(node), pair.map(|rank| places[rank.index()]));
        let [from, to] = pair.map(|place| place * sockets.cores / ranks);
        let share = |cores: u32| from / cores == to / cores;
        let distance = match share(sockets.socket_cores) {
            true => usize::from(!share(sockets.cache_cores)),
            false => 2,
        };

        let free = free.entry(node).or_insert_with(|| vec![Instant::START; ranks as usize].into());
        let (receiver, traffic) = (pair[1] as usize, 2 * length as u64);
        let is_cached = sockets.streams[ranks as usize - 1].cached(length).is_some();
        let mut copy = sockets.pair.time(length as u64);
        if !is_cached {
            copy = copy.max(sockets.streams[0].memory.time(traffic));
        }
        // It shares the memory with the cores that are copying when it is sent. A short message
        // does too, since it may be one of many blocks that together fit no cache.
        let busy = free.iter().filter(|&&until| until > at).count();
        let sharers = busy as u32 + u32::from(free[receiver] <= at);
        copy = copy.max(sockets.memory.shared_by(sharers).time(traffic));
        free[receiver] = free[receiver].max(at) + copy;
        free[receiver] + sockets.latencies[distance]
    }
}
