//! Reading one thread's counters, and setting them to run out again.

use crate::loader::counting::thunks::PARTS;
use crate::loader::counting::trap::{COUNTERS, Local, Parked};
use crate::sim::hashed_random;

/// The mean count between traps: at the start of a run, and at most.
const FIRST_QUANTUM: u64 = 2 << 10;
const QUANTUM: u64 = 320 << 10;

#[repr(C)]
pub(in crate::loader::counting) struct Counts {
    /// The two counts as they were when they were last read.
    units: [i32; COUNTERS],
    library: i32,
    /// The thread's other words, while the program's code does not run.
    parked: Parked,
    pub(super) traps: u64,
    /// The most that the mean count between traps may be.
    pub most_quantum: u64,
}

impl Counts {
    /// For the image at `base`. `counting` is the address of what the run's ranks share.
    pub(super) fn new(base: usize, counting: usize) -> Self {
        Self {
            units: [FIRST_QUANTUM as i32; COUNTERS],
            library: (FIRST_QUANTUM as f64 * PARTS) as i32,
            parked: Parked::new(base, counting),
            traps: 0,
            most_quantum: QUANTUM,
        }
    }

    /// Gives the thread its words back. `meter` is the address that its traps will find.
    #[inline(always)]
    pub(super) fn start(&mut self, meter: usize) {
        self.parked.restore(self.units, self.library, meter);
    }

    /// Switches the thread's counting off. The result is the units, and the parts of a cycle in
    /// library calls, since they were last read.
    #[inline(always)]
    pub(super) fn stop(&mut self) -> (u64, u64) {
        match self.parked.park() {
            Some((units, library)) => (self.read_units(units), self.read_library(library)),
            None => (0, 0),
        }
    }

    #[inline(always)]
    pub(super) fn read_units(&mut self, now: [i32; COUNTERS]) -> u64 {
        let seen = std::mem::replace(&mut self.units, now);
        (0..COUNTERS).map(|at| lost(seen[at], now[at])).sum()
    }

    #[inline(always)]
    pub(super) fn read_library(&mut self, now: i32) -> u64 {
        lost(std::mem::replace(&mut self.library, now), now)
    }

    /// Winds up the counts of units that have run out. The thread has run `so_far` in all.
    pub(super) fn wind_units(&mut self, local: &mut Local, so_far: u64) {
        local.units = local.units.map(|left| if left < 0 { self.quantum(so_far) } else { left });
        self.units = local.units;
    }

    /// The same for the count of library calls.
    pub(super) fn wind_library(&mut self, local: &mut Local, so_far: u64) {
        local.library = self.quantum(so_far) * (PARTS / 4.0) as i32;
        self.library = local.library;
    }

    /// The next count. It varies, so that it cannot keep step with a loop.
    fn quantum(&mut self, so_far: u64) -> i32 {
        self.traps += 1;
        let mean = (so_far / 16).max(self.traps << 8).clamp(FIRST_QUANTUM, self.most_quantum);
        (mean / 2 + hashed_random(0, [self.traps]) % mean) as i32
    }

    /// Has the next site that runs trap. Counting must be off.
    pub(in crate::loader::counting) fn trap_soon(&mut self) {
        self.units = [0; COUNTERS];
    }

    /// Whether the thread has taken work from an OpenMP runtime's queue since the last call.
    /// Counting must be off.
    pub(in crate::loader::counting) fn take_shares_work(&mut self) -> bool {
        std::mem::take(&mut self.parked.shares_work) != 0
    }
}

#[inline(always)]
fn lost(seen: i32, now: i32) -> u64 {
    (i64::from(seen) - i64::from(now)) as u64
}
