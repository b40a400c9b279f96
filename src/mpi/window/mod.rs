//! One-sided communication (MPI 4.1, chapter 12): windows of memory that other ranks access.
//!
//! [`RawWindow`] is the one implementation, in bytes and datatypes. `mpi::typed` puts the Rust API
//! on it, and `abi` those of C and Fortran. It is made of:
//!
//! | part | job |
//! | --- | --- |
//! | [`Origin`] | starts RMA operations and completes them; shared pages use it alone |
//! | [`Epochs`] | knows which calls the standard allows now |
//! | [`Parts`] | knows the other ranks' sizes, and checks the bounds of an access |
//! | [`OriginChecker`] | in a checked run, watches buffers and describes each access |
//! | [`target_checker`] | in a checked run, finds conflicts among the accesses that arrive |
//!
//! What happens at the target is in the protocol's `rma`.

mod access;
mod create;
mod elements;
mod epoch;
mod in_flight;
mod origin;
mod origin_checker;
mod parts;
mod sync;
mod target_checker;

use std::cell::RefCell;

pub(crate) use access::{Effect, Transfer};
pub(crate) use create::Flavor;
pub(crate) use elements::{Elements, WindowHandler};
use epoch::Epochs;
pub(crate) use in_flight::InFlight;
pub(crate) use origin::{Origin, fingerprint};
use origin_checker::OriginChecker;
use parts::Parts;

use super::Comm;

/// One rank's handle of a window.
pub(crate) struct RawWindow<'c> {
    origin: Origin<'c>,
    pub flavor: Flavor,
    pub parts: Parts,
    epochs: RefCell<Epochs>,
    /// Present if the run is checked.
    checker: Option<Box<OriginChecker>>,
}

impl RawWindow<'_> {
    #[inline]
    pub(crate) fn comm(&self) -> &Comm {
        &self.origin.comm
    }

    fn rank(&self) -> usize {
        self.comm().rank()
    }

    /// Tells a checked run that the program's memory, which the window was `made` with and which was
    /// still there at `seen`, has ended. That is a fault if an access follows, or if it `is_at_once`:
    /// before the rank has made another call.
    #[cfg(feature = "cli")]
    pub(crate) fn lose_memory(
        &self,
        made: super::Moment,
        text: crate::observe::Text,
        seen: crate::sim::Instant,
        is_at_once: bool,
    ) {
        self.check(|checker| checker.lose_memory(made, text, seen, is_at_once));
    }

    /// Does something only if the run is checked.
    fn check(&self, step: impl FnOnce(&OriginChecker)) {
        if let Some(checker) = &self.checker {
            step(checker);
        }
    }
}
