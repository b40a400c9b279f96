//! Keeps ranks from getting far ahead of each other in a loop of collectives that go one way.
//!
//! In a gather, a scatter, a broadcast, a reduction to a root or a scan, some ranks wait for no
//! other. Their data would pile up at the slower ranks for as long as the loop lasts. So a barrier
//! comes first now and then, which any collective may have (MPI 4.1, section 6.14).

use super::Collective::{Allgather, Allreduce, Alltoall, Barrier, Bcast, Reduce, ReduceScatter};
use super::estimate::Job;
use super::{Algorithm, Call, Round, setup};
use crate::error::Result;
use crate::mpi::Comm;

/// The most calls in a row that do not synchronise. The usual benchmarks time 1,000.
const LONGEST_LEAD: usize = 1024;
/// About what a network keeps for each member of a collective that is under way in hardware.
const BYTES_A_MEMBER: usize = 16;

/// Whether a round begins with a barrier, and why. All ranks come to the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pacing {
    None,
    ByCount,
    /// The data that the hardware could hold for a late rank has reached the limit on buffers.
    ByLimit,
}

impl Call<'_> {
    /// Counts the call, before it takes its round.
    #[inline]
    pub(super) fn pacing(&self, job: &Job, algorithm: Algorithm) -> Pacing {
        if !matches!(job.collective, Barrier | Allreduce | Allgather | Alltoall | ReduceScatter) {
            return self.pacing_one_way(job, algorithm);
        } else if !self.is_persistent() {
            self.comm.choices.lead.set(0);
        }
        Pacing::None
    }

    fn pacing_one_way(&self, job: &Job, algorithm: Algorithm) -> Pacing {
        let size = self.comm.size();
        // Messages are limited one by one, as they are sent.
        let copies = match (job.collective, algorithm) {
            (Bcast, Algorithm::Tree | Algorithm::Multicast) => Some(1),
            (Reduce, Algorithm::Tree) if job.is_exact() => Some(size),
            _ => None,
        };
        // One call at a time holds no more than the program's own buffers, so it does not count.
        let longest = copies.map_or(LONGEST_LEAD, |copies| {
            let held = job.bytes.saturating_mul(copies).saturating_add(size * BYTES_A_MEMBER);
            (self.comm.process.endpoint().buffer_limit() / held).min(LONGEST_LEAD - 1) + 1
        });
        // Ranks may start persistent collectives in any order, so each counts for itself.
        let is_due = match self.is_persistent() {
            true => self.sequence.get() as u32 as usize % (longest + 1) == longest,
            false => self.comm.count_lead(longest),
        };
        match is_due && size > 1 {
            false => Pacing::None,
            true if longest == LONGEST_LEAD => Pacing::ByCount,
            true => Pacing::ByLimit,
        }
    }
}

impl Comm {
    /// Counts a call that does not synchronise, and says whether `longest` have come before it.
    fn count_lead(&self, longest: usize) -> bool {
        let lead = &self.choices.lead;
        let is_due = lead.get() >= longest;
        lead.set(if is_due { 1 } else { lead.get() + 1 });
        is_due
    }

    /// Begins a blocking call of the library's own that only broadcasts.
    pub(in crate::mpi) fn pace(&self, call: &'static str) -> Result<()> {
        match self.count_lead(LONGEST_LEAD) {
            true => self.block_on(setup::barrier(&self.round(call))),
            false => Ok(()),
        }
    }
}

/// The barrier that a paced round begins with.
pub(super) async fn synchronise(round: &Round<'_>) -> Result<()> {
    let set_throttled = |begins| {
        if round.pacing == Pacing::ByLimit {
            round.comm().process.endpoint().set_throttled(begins);
        }
    };
    set_throttled(true);
    let outcome = setup::barrier(&round.previous().typed::<u8>()).await;
    set_throttled(false);
    outcome
}
