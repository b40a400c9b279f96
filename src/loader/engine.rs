//! What an image's meter and clocks ask of their rank, wherever that rank's MPI runs.

use crate::mpi::Comm;
use crate::observe::{Piece, Site};
use crate::sim::{Duration, Instant};

/// Each method is that of [`Comm`]. An image in a process of its own reaches them through its mailbox.
pub(super) trait Engine {
    fn charge_pieces(&self, cost: Duration, pieces: &[Piece]);
    /// Makes sure that the charges so far have arrived, if no other request follows them.
    fn settle(&self) {}
    /// [`Comm::preempt`], where the rank last computed at `site`.
    fn preempt_at(&self, site: Site);
    fn idle(&self, period: Duration, limit: Option<Duration>) -> Duration;
    fn now(&self) -> Instant;
    /// The time for a thread other than the rank's own, if that can ask.
    fn now_elsewhere(&self) -> Option<Instant> {
        None
    }
    fn sleep(&self, time: Duration);
    fn peek_clock(&self) -> Instant;
    fn activity(&self) -> u64;
    fn clock_reads(&self) -> u64;
    fn holds_others_up(&self) -> bool;
    fn shares_memory(&self) -> bool;
    fn is_observed(&self) -> bool;
    fn ranks_on_node(&self) -> u32;
}

macro_rules! as_its_own {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $name(&self $(, $argument: $type)*) $(-> $result)? {
            Comm::$name(self $(, $argument)*)
        }
    )*};
}

impl Engine for Comm {
    as_its_own! {
        fn charge_pieces(cost: Duration, pieces: &[Piece]);
        fn idle(period: Duration, limit: Option<Duration>) -> Duration;
        fn now() -> Instant;
        fn peek_clock() -> Instant;
        fn activity() -> u64;
        fn clock_reads() -> u64;
        fn holds_others_up() -> bool;
        fn shares_memory() -> bool;
        fn is_observed() -> bool;
        fn ranks_on_node() -> u32;
    }

    fn preempt_at(&self, site: Site) {
        self.set_site(site);
        self.preempt();
    }

    fn sleep(&self, time: Duration) {
        let _call = self.enter_at("sleep", Site::Unknown);
        self.compute(time, || ());
    }
}
