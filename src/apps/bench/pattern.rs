//! The patterns by name, and what each asks of the host.

use midplane::{Algorithm, Collective, Machine};

use super::neighbours::WINDOW;

/// A default size is left out if one iteration would cost more than this; see `effort`.
const MOST_EFFORT: f64 = 2e7;
/// The default iterations of a row stop short of this effort.
const ROW_EFFORT: f64 = 3e6;

/// A typical payload of a packet, for that estimate. It affects no emulated time.
const PACKET_BYTES: f64 = 240.0;

/// A pattern of communication.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pattern {
    /// Rank 0 and one peer bounce a message; the latency is half the round trip
    Pingpong,
    /// Barriers, back to back
    Barrier,
    /// Rank 0 broadcasts, then all meet at a barrier
    Bcast,
    /// Numbers are summed at rank 0, then all meet at a barrier
    Reduce,
    /// Numbers are summed at every rank
    Allreduce,
    /// Every rank sends one block to all
    Allgather,
    /// Every rank sends a different block to each
    Alltoall,
    /// Every rank swaps a message with six neighbours, then all sum one double
    Halo,
    /// Every rank writes its part of one file, through the I/O nodes
    Io,
    /// Every rank reads its part of one file
    IoRead,
    /// Rank 0 and one peer take turns to write the other's window; the latency is one way
    Put,
    /// Rank 0 reads one peer's window; the latency is the whole round trip
    Get,
    /// Every rank sends one block to rank 0, then all meet at a barrier
    Gather,
    /// Rank 0 sends a different block to each, then all meet at a barrier
    Scatter,
    /// Every rank gets the sum up to its own numbers, then all meet at a barrier
    Scan,
    /// Numbers are summed, and every rank gets one block of the sum
    ReduceScatter,
    /// An allgather that takes a count for each rank
    Allgatherv,
    /// An all-to-all that takes counts for each rank
    Alltoallv,
    /// Rank 0 streams messages to one peer, 64 at a time
    Bandwidth,
    /// A non-blocking allreduce is started and waited for
    Iallreduce,
}

impl Pattern {
    /// Whether it is between rank 0 and one other.
    pub(super) fn has_peer(self) -> bool {
        matches!(self, Self::Pingpong | Self::Put | Self::Get | Self::Bandwidth)
    }

    /// Whether it sums vectors.
    pub fn is_sum(self) -> bool {
        use Pattern::{Allreduce, Iallreduce, Reduce, ReduceScatter, Scan};
        matches!(self, Reduce | Allreduce | Iallreduce | Scan | ReduceScatter)
    }

    /// Whether it can do without its data. Windows and files cannot.
    pub(super) fn has_dry_run(self) -> bool {
        !(self.is_io() || matches!(self, Self::Put | Self::Get))
    }

    /// How many latencies one iteration takes.
    pub(super) fn latencies(self) -> f64 {
        match self {
            Self::Pingpong | Self::Put => 2.0,
            Self::Bandwidth => WINDOW as f64,
            _ => 1.0,
        }
    }

    /// Whether `bytes` are one of the blocks that a buffer has for each rank.
    fn has_blocks(self) -> bool {
        use Pattern::{Allgather, Allgatherv, Alltoall, Alltoallv, Gather, ReduceScatter, Scatter};
        matches!(
            self,
            Allgather | Allgatherv | Alltoall | Alltoallv | Gather | Scatter | ReduceScatter
        )
    }

    /// The collective whose algorithm a row names.
    pub fn collective(self) -> Option<Collective> {
        Some(match self {
            Self::Pingpong | Self::Bandwidth | Self::Put | Self::Get => return None,
            Self::Io | Self::IoRead => return None,
            Self::Barrier => Collective::Barrier,
            Self::Bcast => Collective::Bcast,
            Self::Reduce => Collective::Reduce,
            Self::Allreduce | Self::Iallreduce | Self::Halo => Collective::Allreduce,
            Self::Scan => Collective::Scan,
            Self::ReduceScatter => Collective::ReduceScatter,
            Self::Gather => Collective::Gather,
            Self::Scatter => Collective::Scatter,
            Self::Allgather | Self::Allgatherv => Collective::Allgather,
            Self::Alltoallv => Collective::Alltoallv,
            Self::Alltoall => Collective::Alltoall,
        })
    }

    /// Whether it goes through the I/O nodes.
    pub fn is_io(self) -> bool {
        matches!(self, Self::Io | Self::IoRead)
    }

    /// How many messages of the row's size a rank takes in (or the root gives) in one latency.
    pub(super) fn messages(self, ranks: usize) -> usize {
        match self {
            Self::Halo => 6,
            // What counts is the bandwidth of the whole machine.
            Self::Io | Self::IoRead => ranks,
            _ if self.has_blocks() => ranks - 1,
            _ => 1,
        }
    }

    /// How many blocks of the row's size one rank holds.
    pub(super) fn buffers(self, ranks: usize) -> usize {
        match self {
            Self::Halo => 12,
            Self::Bandwidth => WINDOW,
            Self::Alltoall | Self::Alltoallv => 2 * ranks,
            _ if self.has_blocks() => ranks + 1,
            _ => 1,
        }
    }

    /// The host's memory for all ranks' buffers, with room for the copies that are in flight.
    pub(super) fn host_bytes(self, bytes: usize, ranks: usize) -> f64 {
        let ranks = ranks as f64;
        let copies = match self {
            Self::Pingpong => 3.0,
            Self::Put | Self::Get => 8.0,
            Self::Barrier | Self::Bcast => ranks + 1.0,
            Self::Bandwidth => 2.0 * WINDOW as f64,
            Self::Reduce | Self::Allreduce | Self::Iallreduce => 3.0 * ranks,
            Self::Scan => 4.0 * ranks,
            Self::Gather | Self::Scatter => ranks * (3.0 + ranks.log2() / 2.0),
            Self::Allgather | Self::Allgatherv => 1.5 * ranks * ranks + ranks,
            Self::Alltoall | Self::Alltoallv | Self::ReduceScatter => 3.0 * ranks * ranks,
            Self::Halo => 14.0 * ranks,
            Self::Io | Self::IoRead => 3.0 * ranks,
        };
        copies * bytes as f64
    }

    /// The host's memory for what each rank keeps on each other, with or without buffers: counts,
    /// offsets and sequence numbers.
    pub(super) fn host_records(self, forced: Option<Algorithm>, ranks: usize) -> f64 {
        let each = match (self, forced) {
            (Self::Allgatherv | Self::Alltoallv, _) | (_, Some(Algorithm::Pairwise)) => 24.0,
            (Self::Alltoall | Self::Allgather, Some(Algorithm::Direct)) => 16.0,
            _ => 0.0,
        };
        each * (ranks as f64).powi(2)
    }

    /// A rough count of the packet hops in one iteration, with a message counted as 30 more. It
    /// only picks defaults that finish soon.
    fn effort(self, bytes: usize, machine: &Machine) -> f64 {
        let ranks = machine.ranks() as f64;
        let message = |bytes: f64, hops: f64| 30.0 + (1.0 + bytes / PACKET_BYTES) * (1.0 + hops);
        let mean_hops =
            machine.shape().map_or(3.0, |shape| shape.iter().sum::<usize>() as f64 / 4.0);
        let bytes = bytes as f64;
        match self {
            Self::Pingpong | Self::Put | Self::Get => 2.0 * message(bytes, 1.0),
            Self::Barrier => ranks * message(0.0, 1.0),
            Self::Bcast => 2.0 * ranks * message(bytes, 1.0),
            Self::Bandwidth => WINDOW as f64 * message(bytes, 1.0),
            Self::Reduce | Self::Allreduce | Self::Iallreduce => 2.0 * ranks * message(bytes, 2.0),
            Self::Gather | Self::Scatter => 2.0 * ranks * message(bytes, mean_hops),
            Self::Scan => ranks * (1.0 + ranks.log2()) * message(bytes, 2.0),
            Self::Allgather | Self::Allgatherv | Self::ReduceScatter => {
                ranks * (30.0 * ranks.log2() + message(bytes * ranks, mean_hops))
            }
            Self::Alltoall | Self::Alltoallv => ranks * ranks * message(bytes, mean_hops),
            Self::Halo => 6.0 * ranks * message(bytes, 1.0),
            Self::Io | Self::IoRead => ranks * (100.0 + bytes / 10.0),
        }
    }

    /// Sizes from short to long, as far as the machine can be emulated in seconds.
    pub(super) fn default_sizes(self, machine: &Machine) -> Vec<usize> {
        let sizes: &[usize] = match self {
            Self::Barrier => &[0],
            _ if self.has_blocks() => &[8, 64, 256, 1 << 10, 8 << 10, 64 << 10],
            _ => &[8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 1 << 20],
        };
        let quick = sizes[1..].iter().filter(|&&bytes| self.effort(bytes, machine) <= MOST_EFFORT);
        sizes[..1].iter().chain(quick).copied().collect()
    }

    /// Emulated times have no noise to average out, so a few iterations are enough.
    pub(super) fn default_iterations(self, bytes: usize, machine: &Machine) -> u64 {
        let most = if self.has_peer() { 100 } else { 10 };
        ((ROW_EFFORT / self.effort(bytes, machine)) as u64).clamp(1, most)
    }
}
