//! What each pattern asks of the host, and the defaults that follow from that.

use midplane::{Algorithm, Machine};

use super::pairs::WINDOW;
use super::{Case, Pattern};

/// A default size is left out if one iteration would cost more than this; see `effort`.
const MOST_EFFORT: f64 = 2e7;
/// The default iterations of a row stop short of this effort.
const ROW_EFFORT: f64 = 3e6;

/// A typical payload of a packet, for that estimate. It affects no emulated time.
const PACKET_BYTES: f64 = 240.0;

impl Pattern {
    /// How many blocks of the row's size one rank holds.
    pub(super) fn buffers(self, ranks: usize) -> usize {
        match self {
            _ if self.has_neighbours() => 12,
            Self::FanIn => WINDOW * (ranks - 1),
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
            _ if self.is_fan() => 2.0 * ranks * WINDOW as f64,
            Self::Bibandwidth | Self::PutBibandwidth => 4.0 * WINDOW as f64,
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
            _ if self.is_fan() => ranks * WINDOW as f64 * message(bytes, mean_hops),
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
