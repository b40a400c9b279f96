//! The patterns by name, and what kind each is.

use midplane::Collective;

use super::pairs::WINDOW;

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
    /// An all-to-all that takes a datatype for each rank
    Alltoallw,
    /// A non-blocking alltoallw, and how far it overlaps with computing
    Ialltoallw,
    /// A neighbour-allgather that takes a count for each neighbour
    #[value(alias = "neighbor-allgatherv")]
    NeighbourAllgatherv,
    /// A neighbour-alltoall that takes counts for each neighbour
    #[value(alias = "neighbor-alltoallv")]
    NeighbourAlltoallv,
    /// A neighbour-alltoall that takes a datatype for each neighbour
    #[value(alias = "neighbor-alltoallw")]
    NeighbourAlltoallw,
    /// A non-blocking neighbour-allgather, and how far it overlaps with computing
    #[value(alias = "ineighbor-allgather")]
    IneighbourAllgather,
    /// A non-blocking neighbour-allgatherv, and how far it overlaps with computing
    #[value(alias = "ineighbor-allgatherv")]
    IneighbourAllgatherv,
    /// A non-blocking neighbour-alltoall, and how far it overlaps with computing
    #[value(alias = "ineighbor-alltoall")]
    IneighbourAlltoall,
    /// A non-blocking neighbour-alltoallv, and how far it overlaps with computing
    #[value(alias = "ineighbor-alltoallv")]
    IneighbourAlltoallv,
    /// A non-blocking neighbour-alltoallw, and how far it overlaps with computing
    #[value(alias = "ineighbor-alltoallw")]
    IneighbourAlltoallw,
    /// All other ranks stream messages to rank 0, 64 at a time
    FanIn,
    /// Rank 0 streams messages to all other ranks, 64 at a time
    FanOut,
    /// Rank 0 writes one peer's window, and flushes
    PutLatency,
    /// Rank 0 and one peer stream puts to each other's windows, and flush after every 64
    PutBibandwidth,
    /// Rank 0 adds bytes to one peer's window, and gets the old ones
    GetAccumulate,
}

/// The other methods take only what [`Pattern::basic`] gives.
impl Pattern {
    /// The pattern that stands for all forms of this one. The blocks of a `w` form are all of bytes,
    /// as in OSU's benchmarks, and then the library runs it as the `v` form.
    pub(super) fn basic(self) -> Self {
        match self.blocking() {
            Self::Alltoallw => Self::Alltoallv,
            Self::NeighbourAlltoallw => Self::NeighbourAlltoallv,
            other => other,
        }
    }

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
            Self::Ialltoallw => Self::Alltoallw,
            Self::IneighbourAllgather => Self::NeighbourAllgather,
            Self::IneighbourAllgatherv => Self::NeighbourAllgatherv,
            Self::IneighbourAlltoall => Self::NeighbourAlltoall,
            Self::IneighbourAlltoallv => Self::NeighbourAlltoallv,
            Self::IneighbourAlltoallw => Self::NeighbourAlltoallw,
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

    /// Whether it is between rank 0 and each of the others.
    pub(super) fn is_fan(self) -> bool {
        matches!(self, Self::FanIn | Self::FanOut)
    }

    pub(super) fn is_rma(self) -> bool {
        matches!(self, Self::Put | Self::PutLatency | Self::PutBandwidth | Self::PutBibandwidth)
            || matches!(
                self,
                Self::Get | Self::GetBandwidth | Self::Accumulate | Self::GetAccumulate
            )
            || self.is_atomic()
    }

    /// Whether it works on one number of 8 bytes.
    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::FetchAndOp | Self::CompareAndSwap)
    }

    /// Whether it has a [`WINDOW`] of messages in flight.
    pub(super) fn is_stream(self) -> bool {
        matches!(self, Self::Bandwidth | Self::Bibandwidth | Self::MessageRate)
            || matches!(self, Self::PutBandwidth | Self::PutBibandwidth | Self::GetBandwidth)
            || self.is_fan()
    }

    /// Whether each rank talks to six others.
    pub(super) fn has_neighbours(self) -> bool {
        self == Self::Halo || self.is_neighbourhood()
    }

    /// Whether it does so in one collective.
    pub(super) fn is_neighbourhood(self) -> bool {
        matches!(self, Self::NeighbourAllgather | Self::NeighbourAllgatherv)
            || matches!(self, Self::NeighbourAlltoall | Self::NeighbourAlltoallv)
    }

    /// Whether it sums vectors.
    pub fn is_sum(self) -> bool {
        use Pattern::{Allreduce, Reduce, ReduceScatter, Scan};
        matches!(self, Reduce | Allreduce | Scan | ReduceScatter)
    }

    /// Whether it can do without its data. Windows, files and neighbourhood collectives cannot.
    pub(super) fn has_dry_run(self) -> bool {
        !(self.is_io() || self.is_rma() || self.is_neighbourhood())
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
    pub(super) fn has_blocks(self) -> bool {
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
            Self::Bibandwidth | Self::PutBibandwidth => 2,
            // What counts is the bandwidth of the whole machine.
            Self::Io | Self::IoRead => ranks,
            Self::MessageRate => ranks / 2,
            _ if self.has_blocks() || self.is_fan() => ranks - 1,
            _ => 1,
        }
    }
}
