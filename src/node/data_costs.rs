//! What it costs a rank's own core to copy and combine data, and to hand it to a NIC.

use super::Core;
use crate::sim::{Duration, Rate};

/// The costs that grow with a message, on a node whose core and caches price them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DataCosts {
    /// A rank's rates if its node has one rank, two ranks, and so on.
    pub streams: Vec<Streams>,
    /// The operands that the library's loops combine.
    pub operands: Rate,
    /// Of an eager message between nodes: 1 is a copy out of the NIC's buffers, and 2 adds one in.
    pub eager_copies: u8,
    /// The bytes of each of those copies.
    pub eager_copy: Rate,
    /// On the rank's clock: entering a collective that runs in software.
    pub collective_call: Duration,
    /// What each of its sends takes beyond a program's own, and each receive once it has come.
    pub collective_send: Duration,
    pub collective_receive: Duration,
    /// The eager limit between the ranks of one node, in bytes.
    pub local_eager_limit: usize,
    /// A NIC gets up to this many bytes with its command, and must `fetch` more from memory.
    pub inline: usize,
    pub fetch: Duration,
    /// What an envelope takes beyond other transfers between nodes, where the NIC matches it.
    pub matching: Duration,
    /// Setting up the RDMA of a rendezvous between nodes.
    pub rendezvous: Duration,
}

impl DataCosts {
    /// The rates of a rank on a node that has that many.
    #[inline]
    pub(crate) fn streams(&self, ranks: u32) -> &Streams {
        &self.streams[ranks as usize - 1]
    }

    /// The sender's copy of an eager message into the NIC's buffers. `None` if the NIC reads the
    /// sender's own buffer instead, so that the send is not complete before it is acknowledged.
    #[inline]
    pub(crate) fn copy_in(&self, bytes: usize) -> Option<Duration> {
        match self.eager_copies {
            2.. => Some(self.copy_out(bytes)),
            _ => (bytes <= self.inline).then_some(Duration::ZERO),
        }
    }

    /// The receiver's copy out of them. The other ranks do not slow it, since all such copies
    /// together are no faster than the NICs.
    #[inline]
    pub(crate) fn copy_out(&self, bytes: usize) -> Duration {
        let bytes = if self.eager_copies > 0 { bytes as u64 } else { 0 };
        self.eager_copy.time(bytes)
    }
}

/// The bytes a second that one core reads and writes, by where its data lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Streams {
    /// The core's share of each cache, in bytes, and the rate of data that fits there.
    caches: [(u64, Rate); 3],
    pub memory: Rate,
}

impl Streams {
    /// Those of each of `busy` cores.
    pub(crate) fn new(core: &Core, busy: u32) -> Self {
        let core = core.shared_by(busy);
        let rate = |bytes_a_cycle: f64| Rate::per_second(bytes_a_cycle * core.clock);
        Self {
            caches: core.caches.map(|cache| (cache.bytes, rate(cache.bandwidth))),
            memory: rate(core.memory.core_bandwidth),
        }
    }

    /// The rate of the first cache that holds two buffers of that length, if one does.
    #[inline]
    pub(super) fn cached(&self, bytes: usize) -> Option<Rate> {
        self.caches.iter().find(|&&(room, _)| 2 * bytes as u64 <= room).map(|&(_, rate)| rate)
    }

    /// A loop over two buffers of `bytes` each, which reads or writes that length `passes` times.
    #[inline]
    pub(crate) fn time(&self, bytes: usize, passes: u64) -> Duration {
        self.cached(bytes).unwrap_or(self.memory).time(passes * bytes as u64)
    }
}
