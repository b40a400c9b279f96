//! Messages between the ranks of one node, which never enter the network.

use rustc_hash::FxHashMap;

use crate::sim::{Duration, Instant, Rate, WorldRank};

/// A message is copied in and out again, and each copy reads and writes memory.
const PASSES: u32 = 4;

/// A queue in a node's memory, which one core writes packets to while another reads them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryPath {
    /// The payload of one packet.
    pub packet_bytes: usize,
    /// The slower of writing and reading a packet.
    pub packet_time: Duration,
    /// The whole node's memory bandwidth, in bytes.
    pub bandwidth: Rate,
}

impl MemoryPath {
    /// A path that only the memory's bandwidth limits.
    pub(super) fn unpacketed(bandwidth: Rate) -> Self {
        Self { packet_bytes: usize::MAX, packet_time: Duration::ZERO, bandwidth }
    }

    /// A path on which no message takes less than `latency`, and long ones go at `bytes_a_second`.
    pub(crate) fn with_speed(latency: Duration, bytes_a_second: f64) -> Self {
        let bandwidth = Rate::per_second(f64::from(PASSES) * bytes_a_second);
        Self { packet_time: latency, ..Self::unpacketed(bandwidth) }
    }

    fn time(self, length: usize) -> Duration {
        let packets = length.div_ceil(self.packet_bytes).max(1) as u64;
        (self.packet_time * packets).max(self.bandwidth.time(u64::from(PASSES) * length as u64))
    }
}

/// One such queue for each sender.
pub(super) struct SharedMemory {
    path: MemoryPath,
    /// When each queue that has been used is free.
    free: FxHashMap<WorldRank, Instant>,
}

impl SharedMemory {
    pub(super) fn new(path: MemoryPath) -> Self {
        Self { path, free: FxHashMap::default() }
    }

    pub(super) fn least_time(&self) -> Duration {
        self.path.time(0)
    }

    /// When `length` bytes that are sent at `at` have reached their receiver.
    #[inline(never)]
    pub(super) fn pass(&mut self, sender: WorldRank, at: Instant, length: usize) -> Instant {
        let free = self.free.entry(sender).or_default();
        *free = at.max(*free) + self.path.time(length);
        *free
    }
}
