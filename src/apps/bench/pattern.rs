//! The patterns by name, and what each asks of the host.

use midplane::{Algorithm, Collective, Machine};

use super::Case;
use super::pairs::WINDOW;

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
    /// Rank 0 and one peer stream messages to each other, 64 at a time
    Bibandwidth,
    /// Each rank of the lower half bounces a message with one of the upper half
    MultiPingpong,
    /// Each rank of the lower half streams messages to one of the upper half
    MessageRate,
    /// A gather that takes a count for each rank, then a barrier
    Gatherv,
    /// A scatter that takes a count for each rank, then a barrier
    Scatterv,
    /// Every rank sends one block to its six neighbours, in one call
    #[value(alias = "neighbor-allgather")]
    NeighbourAllgather,
    /// Every rank sends a different block to each of its six neighbours, in one call
    #[value(alias = "neighbor-alltoall")]
    NeighbourAlltoall,
    /// Rank 0 streams puts to one peer's window, and flushes after every 64
    PutBandwidth,
    /// Rank 0 streams gets from one peer's window, 64 at a time
    GetBandwidth,
    /// Rank 0 adds bytes to one peer's window, and flushes
    Accumulate,
    /// Rank 0 adds to a number in one peer's window, and gets the old one
    FetchAndOp,
    /// Rank 0 replaces a number in one peer's window, if it is as expected
    CompareAndSwap,
    /// A non-blocking barrier, and how far it overlaps with computing
    Ibarrier,
    /// A non-blocking broadcast, and how far it overlaps with computing
    Ibcast,
    /// A non-blocking reduce, and how far it overlaps with computing
    Ireduce,
    /// A non-blocking allreduce, and how far it overlaps with computing
    Iallreduce,
    /// A non-blocking scan, and how far it overlaps with computing
    Iscan,
    /// A non-blocking reduce-scatter, and how far it overlaps with computing
    IreduceScatter,
    /// A non-blocking gather, and how far it overlaps with computing
    Igather,
    /// A non-blocking gatherv, and how far it overlaps with computing
    Igatherv,
    /// A non-blocking scatter, and how far it overlaps with computing
    Iscatter,
    /// A non-blocking scatterv, and how far it overlaps with computing
    Iscatterv,
    /// A non-blocking allgather, and how far it overlaps with computing
    Iallgather,
    /// A non-blocking allgatherv, and how far it overlaps with computing
    Iallgatherv,
    /// A non-blocking all-to-all, and how far it overlaps with computing
    Ialltoall,
    /// A non-blocking alltoallv, and how far it overlaps with computing
    Ialltoallv,
}

/// Only [`Pattern::blocking`] knows the non-blocking collectives. The other methods take what it gives.
impl Pattern {
    /// The pattern of a non-blocking collective's blocking form, or else the pattern itself.
    pub(super) fn blocking(self) -> Self {
        match self {
            Self::Ibarrier => Self::Barrier,
            Self::Ibcast => Self::Bcast,
            Self::Ireduce => Self::Reduce,
            Self::Iallreduce => Self::Allreduce,
            Self::Iscan => Self::Scan,
            Self::IreduceScatter => Self::ReduceScatter,
            Self::Igather => Self::Gather,
            Self::Igatherv => Self::Gatherv,
            Self::Iscatter => Self::Scatter,
            Self::Iscatterv => Self::Scatterv,
            Self::Iallgather => Self::Allgather,
            Self::Iallgatherv => Self::Allgatherv,
            Self::Ialltoall => Self::Alltoall,
            Self::Ialltoallv => Self::Alltoallv,
            other => other,
        }
    }

    /// Whether it is between rank 0 and one other.
    pub(super) fn has_peer(self) -> bool {
        matches!(self, Self::Pingpong | Self::Bandwidth | Self::Bibandwidth) || self.is_rma()
    }

    /// Whether each rank of the lower half has a partner in the upper half.
    pub(super) fn has_pairs(self) -> bool {
        matches!(self, Self::MultiPingpong | Self::MessageRate)
    }

    pub(super) fn is_rma(self) -> bool {
        use Pattern::{Accumulate, Get, GetBandwidth, Put, PutBandwidth};
        matches!(self, Put | Get | PutBandwidth | GetBandwidth | Accumulate) || self.is_atomic()
    }

    /// Whether it works on one number of 8 bytes.
    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::FetchAndOp | Self::CompareAndSwap)
    }

    /// Whether it has a [`WINDOW`] of messages in flight.
    fn is_stream(self) -> bool {
        use Pattern::{Bandwidth, Bibandwidth, GetBandwidth, MessageRate, PutBandwidth};
        matches!(self, Bandwidth | Bibandwidth | MessageRate | PutBandwidth | GetBandwidth)
    }

    /// Whether each rank talks to six others.
    fn has_neighbours(self) -> bool {
        matches!(self, Self::Halo | Self::NeighbourAllgather | Self::NeighbourAlltoall)
    }

    /// Whether it sums vectors.
    pub fn is_sum(self) -> bool {
        use Pattern::{Allreduce, Reduce, ReduceScatter, Scan};
        matches!(self, Reduce | Allreduce | Scan | ReduceScatter)
    }

    /// Whether it can do without its data. Windows, files and neighbourhood collectives cannot.
    pub(super) fn has_dry_run(self) -> bool {
        let is_neighbourhood = matches!(self, Self::NeighbourAllgather | Self::NeighbourAlltoall);
        !(self.is_io() || self.is_rma() || is_neighbourhood)
    }

    /// How many latencies one iteration takes.
    pub(super) fn latencies(self) -> f64 {
        match self {
            Self::Pingpong | Self::MultiPingpong | Self::Put => 2.0,
            _ if self.is_stream() => WINDOW as f64,
            _ => 1.0,
        }
    }

    /// Whether `bytes` are one of the blocks that a buffer has for each rank.
    fn has_blocks(self) -> bool {
        use Pattern::{Allgather, Allgatherv, Alltoall, Alltoallv, Gather, ReduceScatter, Scatter};
        matches!(
            self,
            Allgather | Allgatherv | Alltoall | Alltoallv | Gather | Scatter | ReduceScatter
        ) || matches!(self, Self::Gatherv | Self::Scatterv)
    }

    /// The length of the longest buffer in a call of its [collective](Self::collective).
    pub(super) fn call_bytes(self, bytes: usize, ranks: usize) -> usize {
        match self {
            Self::Halo => size_of::<f64>(),
            _ if self.has_blocks() => bytes.saturating_mul(ranks),
            _ => bytes,
        }
    }

    /// The collective whose algorithm a row names.
    pub fn collective(self) -> Option<Collective> {
        Some(match self {
            Self::Barrier => Collective::Barrier,
            Self::Bcast => Collective::Bcast,
            Self::Reduce => Collective::Reduce,
            Self::Allreduce | Self::Halo => Collective::Allreduce,
            Self::Scan => Collective::Scan,
            Self::ReduceScatter => Collective::ReduceScatter,
            Self::Gather => Collective::Gather,
            Self::Scatter => Collective::Scatter,
            Self::Allgather | Self::Allgatherv => Collective::Allgather,
            Self::Alltoallv => Collective::Alltoallv,
            Self::Alltoall => Collective::Alltoall,
            Self::Gatherv => Collective::Gatherv,
            Self::Scatterv => Collective::Scatterv,
            _ => return None,
        })
    }

    /// Whether it goes through the I/O nodes.
    pub fn is_io(self) -> bool {
        matches!(self, Self::Io | Self::IoRead)
    }

    /// How many messages of the row's size a rank takes in (or the root gives) in one latency.
    pub(super) fn messages(self, ranks: usize) -> usize {
        match self {
            _ if self.has_neighbours() => 6,
            Self::Bibandwidth => 2,
            // What counts is the bandwidth of the whole machine.
            Self::Io | Self::IoRead => ranks,
            Self::MessageRate => ranks / 2,
            _ if self.has_blocks() => ranks - 1,
            _ => 1,
        }
    }

    /// How many blocks of the row's size one rank holds.
    pub(super) fn buffers(self, ranks: usize) -> usize {
        match self {
            _ if self.has_neighbours() => 12,
            _ if self.is_stream() => WINDOW,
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
            Self::MultiPingpong => 1.5 * ranks,
            Self::MessageRate => ranks * WINDOW as f64,
            Self::Bibandwidth => 4.0 * WINDOW as f64,
            _ if self.is_stream() => 2.0 * WINDOW as f64,
            _ if self.is_rma() => 8.0,
            _ if self.has_neighbours() => 14.0 * ranks,
            Self::Barrier | Self::Bcast => ranks + 1.0,
            Self::Scan => 4.0 * ranks,
            Self::Allgather | Self::Allgatherv => 1.5 * ranks * ranks + ranks,
            Self::Alltoall | Self::Alltoallv | Self::ReduceScatter => 3.0 * ranks * ranks,
            _ if self.has_blocks() => ranks * (3.0 + ranks.log2() / 2.0),
            _ => 3.0 * ranks,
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
            Self::MultiPingpong => ranks * message(bytes, mean_hops),
            Self::MessageRate => ranks / 2.0 * WINDOW as f64 * message(bytes, mean_hops),
            _ if self.is_stream() => WINDOW as f64 * message(bytes, 1.0),
            _ if self.has_peer() => 2.0 * message(bytes, 1.0),
            _ if self.has_neighbours() => 6.0 * ranks * message(bytes, 1.0),
            Self::Barrier => ranks * message(0.0, 1.0),
            Self::Bcast => 2.0 * ranks * message(bytes, 1.0),
            Self::Scan => ranks * (1.0 + ranks.log2()) * message(bytes, 2.0),
            Self::Allgather | Self::Allgatherv | Self::ReduceScatter => {
                ranks * (30.0 * ranks.log2() + message(bytes * ranks, mean_hops))
            }
            Self::Alltoall | Self::Alltoallv => ranks * ranks * message(bytes, mean_hops),
            _ if self.has_blocks() => 2.0 * ranks * message(bytes, mean_hops),
            Self::Io | Self::IoRead => ranks * (100.0 + bytes / 10.0),
            _ => 2.0 * ranks * message(bytes, 2.0),
        }
    }

    /// Whether the host would take many seconds over a case, had it this algorithm.
    pub(super) fn is_costly(self, algorithm: Algorithm, case: &Case, machine: &Machine) -> bool {
        // Within a node, a message has no packets.
        let bytes = if machine.topology().nodes() > 1 { case.bytes } else { 0 };
        let (ranks, usual) = (machine.ranks() as f64, self.effort(bytes, machine));
        let is_rooted =
            matches!(self, Self::Gather | Self::Gatherv | Self::Scatter | Self::Scatterv);
        let effort = match algorithm {
            // A message for each pair of ranks.
            Algorithm::Ring | Algorithm::Pairwise | Algorithm::Direct if !is_rooted => {
                usual + 30.0 * ranks * ranks
            }
            // The data moves again at each step.
            Algorithm::RecursiveDoubling | Algorithm::Bruck => usual * ranks.log2() / 2.0,
            _ => usual,
        };
        effort * case.iterations as f64 > MOST_EFFORT
    }

    /// Sizes from short to long, as far as the machine can be emulated in seconds.
    pub(super) fn default_sizes(self, machine: &Machine) -> Vec<usize> {
        let sizes: &[usize] = match self {
            Self::Barrier => &[0],
            _ if self.is_atomic() => &[8],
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
