//! Collectives under a schedule, which may have them wait for all ranks, or for as few as they can.

use super::choice::Job;
use super::{Algorithm, Call, Collective, setup};
use crate::protocol::Collectives;

impl Call<'_> {
    #[inline]
    pub(super) fn is_scheduled(&self, manner: Collectives) -> bool {
        self.comm.process.endpoint().collectives() == Some(manner)
    }

    /// A barrier ahead of the call.
    #[cold]
    pub(super) fn synchronise(&self) {
        if self.blocking && !self.comm.is_inter() {
            // Whatever fails here fails in the call itself too.
            let _ = self.comm.block_on(setup::meet(&self.comm.round(self.name)));
        }
    }

    /// What replaces the `best` algorithm so that ranks can leave early. No rounding may change.
    pub(super) fn loosen(&self, job: Job, best: Algorithm) -> Algorithm {
        match job.collective {
            _ if !self.is_scheduled(Collectives::Loose) => best,
            Collective::Bcast => Algorithm::Binomial,
            Collective::Reduce if job.tree_passes == Some(1) => Algorithm::Binomial,
            Collective::Gather | Collective::Scatter => Algorithm::Direct,
            _ => best,
        }
    }
}
