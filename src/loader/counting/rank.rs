//! The meter of a rank's own thread, and how the rank is charged from it.

#![allow(unsafe_code, reason = "running the program's code")]

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Counting;
use super::bill::Bill;
use super::faults::Faults;
use super::meter::Meter;
use super::polling::Polling;
use super::recording::Places;
use super::threads::Threads;
use super::trap::{RED_ZONE, call_on_stack, stack_pointer};
use crate::loader::engine::Engine;
use crate::loader::heap::Heap;
use crate::loader::image::PAGE;
use crate::mpi::Comm;
use crate::observe::Site;
use crate::sim::Duration;

/// The work after which a rank ends its turn although no other waits for it. Then it can be stopped,
/// and the run's progress shows.
const LONG_TURN: u64 = 16 << 20;
/// The mean count between the traps of a rank whose stores other ranks may be waiting for.
const SHARING_QUANTUM: u64 = 8 << 10;
/// Where in a page the program's stack begins. It is the same on every carrier, so that aligned
/// variables lie alike. On a fiber it leaves just room above for midplane's frames.
const TOP_IN_PAGE: usize = 1024;

/// What every MPI call touches comes first.
#[repr(C)]
pub(in crate::loader) struct RankMeter<'a> {
    /// Whether it has ever started a thread.
    pub(super) has_started_threads: Cell<bool>,
    /// Whether the rank is in a parallel region. Its turn must not end there: on fibers, the next
    /// rank would find itself in the region too.
    pub(super) is_in_region: Cell<bool>,
    pub(super) meter: RefCell<Meter<'a>>,
    pub(super) threads: RefCell<Threads<'a>>,
}

impl<'a> RankMeter<'a> {
    /// For the rank of `world`, whose image is at `base`.
    pub(in crate::loader) fn new(
        counting: &'a Counting<'a>,
        world: &dyn Engine,
        base: usize,
        heap: Heap,
    ) -> Self {
        let ranks = world.ranks_on_node();
        let image = base..base + counting.image.size;
        let fold = heap.folded_addresses();
        let places = Places { heap: heap.addresses(), fold, image, ..Places::default() };
        let mut meter =
            Meter::new(counting, Arc::new(counting.core.shared_by(ranks)), heap, places);
        meter.memory.faults = Some(Faults::new(counting.image.data_size as u64));
        meter.polling = Some(Polling::default());
        meter.bill.explains = world.is_observed();
        let threads = Threads::new(counting, ranks);
        let (has_started_threads, is_in_region) = Default::default();
        Self { has_started_threads, is_in_region, meter: meter.into(), threads: threads.into() }
    }

    /// Has the rank's turns prefetch what an MPI call touches here. The meter must stay in place.
    pub(in crate::loader) fn keep_warm(&self, world: &Comm) {
        let (process, meter) = (world.process(), self.meter.borrow());
        process.keep_warm(self, std::mem::offset_of!(Self, meter) + Meter::HOT_BYTES);
        let tallies = meter.memory.heap.tallies();
        process.keep_warm(tallies, size_of_val(tallies));
    }

    /// Calls the program's start-up code, after `resume`, which starts the meter.
    ///
    /// # Safety
    /// `function` is a C function of one argument, and `stack_size` bytes of stack are left.
    pub(in crate::loader) unsafe fn run(
        &self,
        (function, argument): (usize, usize),
        stack_size: usize,
        resume: impl FnOnce(),
    ) -> usize {
        let top = (stack_pointer() - 2 * RED_ZONE - TOP_IN_PAGE) / PAGE * PAGE + TOP_IN_PAGE;
        let stack = top - stack_size..top;
        self.meter.borrow_mut().memory.places.stacks = [stack.clone(), stack];
        resume();
        // SAFETY: the caller has promised it.
        unsafe { call_on_stack(function, top, [argument; 6].as_ptr(), 6) }
    }

    /// The program's code is about to run.
    #[inline]
    pub(in crate::loader) fn resume(&self) {
        Meter::start(&self.meter);
    }

    /// Charges the rank for what it has computed. `site` is that of the MPI call that it is making,
    /// if any. If the call is part of a loop that only waits, the rank sleeps, which may unwind.
    #[inline]
    pub(in crate::loader) fn pause(&self, world: &(impl Engine + ?Sized), site: Site) {
        let mut meter = self.meter.borrow_mut();
        let units = meter.stop(site);
        charge(&mut meter.bill, world);
        // The call may depend on another thread's work, which is charged only later.
        if site != Site::Unknown && self.has_other_threads() {
            meter.counting.has_loose_threads.store(true, Relaxed);
        }
        let Some(polling) = &mut meter.polling else { return };
        if polling.is_quiet(world, units) {
            let is_alone = || !self.is_in_region.get() && !self.has_other_threads();
            if polling.on_call(world, (site, units), is_alone) {
                meter.counts.trap_soon();
            }
        }
    }

    #[inline]
    fn has_other_threads(&self) -> bool {
        self.has_started_threads.get() && self.threads.borrow().has_others()
    }

    /// Whether the rank, which has been computing, should let others have a turn.
    pub(in crate::loader) fn should_yield(&self, world: &dyn Engine) -> bool {
        let (mut meter, shares) = (self.meter.borrow_mut(), world.shares_memory());
        if shares {
            meter.counts.most_quantum = SHARING_QUANTUM;
        }
        let is_due = shares || meter.work >= LONG_TURN || world.holds_others_up();
        meter.is_preempted = is_due && !self.is_in_region.get();
        meter.is_preempted
    }

    /// Where the rank has last computed.
    pub(in crate::loader) fn site(&self) -> Site {
        self.meter.borrow().bill.site
    }

    /// Stops charging for the program's own computation, or goes on.
    pub(in crate::loader) fn set_charging(&self, is_on: bool) {
        self.meter.borrow_mut().bill.is_open = is_on;
    }

    /// The program has ended, and may have done so anywhere.
    pub(in crate::loader) fn end(&self, world: &dyn Engine) {
        self.meter.borrow_mut().stop(Site::Unknown);
        if !self.is_in_region.get() {
            self.catch_up_with_threads(world.peek_clock());
        }
        charge(&mut self.meter.borrow_mut().bill, world);
    }

    /// The program has overflowed its stack. The room that it had differs a little between ranks and
    /// carriers, so its work since the last charge is dropped. That keeps the failure repeatable.
    pub(in crate::loader) fn end_in_overflow(&self) {
        let mut meter = self.meter.borrow_mut();
        meter.stop(Site::Unknown);
        meter.bill.settle();
    }
}

/// Charges the rank what is on its bill.
#[inline]
fn charge(bill: &mut Bill, world: &(impl Engine + ?Sized)) {
    if bill.time > Duration::ZERO {
        world.charge_pieces(bill.time, &bill.pieces);
        bill.settle();
    }
}

/// The highest page boundary that is safely below the caller's frame.
#[inline(always)]
pub(super) fn top_of_stack() -> usize {
    (stack_pointer() - 1024) / PAGE * PAGE
}
