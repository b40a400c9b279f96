//! A rank's other threads, on the cores that the rank has.
//!
//! They really run, on the host's cores, each with a meter of its own. Where the rank's own thread
//! waits for them, it is charged until they would all have ended: after the time of the longest, or
//! after all their time divided among the cores, whichever is later. [`region`] does that at each
//! barrier of [`openmp`], and [`posix`] where the rank joins a thread or waits for one.

#![allow(unsafe_code, reason = "running the program's code")]

mod openmp;
mod posix;
mod region;

use std::cell::RefCell;
use std::ptr::with_exposed_provenance as pointer;
use std::sync::Arc;

pub(super) use openmp::{OpenMp, shares_work};

use super::Counting;
use super::meter::Meter;
use super::rank::{RankMeter, top_of_stack};
use super::trap::{Local, call_on_stack};
use crate::loader::heap::Heap;
use crate::loader::process::RankProcess;
use crate::node::Core;
use crate::observe::{Piece, Site};
use crate::sim::Duration;

/// How much of another thread's stack has addresses that the cache model can use. The rest of the
/// host's memory must not be mistaken for it.
const STACK_BYTES: usize = 1 << 20;

/// The meter of another thread than the rank's own.
type ThreadMeter<'a> = Box<RefCell<Meter<'a>>>;

/// A rank's share of its node.
#[derive(Clone, Copy)]
struct Share {
    /// The job's ranks on the node, and the cores that each of them has.
    ranks: u32,
    cores: u32,
}

impl Share {
    /// The core as each of the rank's threads sees it, if it has so many.
    fn core(self, counting: &Counting<'_>, threads: u32) -> Arc<Core> {
        Arc::new(counting.core.shared_by(self.ranks * threads.min(self.cores)))
    }
}

pub(super) struct Threads<'a> {
    share: Share,
    team: region::Team<'a>,
    started: posix::Started<'a>,
}

/// What a thunk calls in place of a function that starts threads or waits for them.
pub(super) fn wrapper(name: &str) -> Option<usize> {
    openmp::wrapper(name).or_else(|| posix::wrapper(name)).map(<*const ()>::expose_provenance)
}

/// Whether the host's time in a function is only that of waiting for other threads.
pub(super) fn only_waits(name: &str) -> bool {
    ["GOMP_", "omp_", "__kmpc_", "sched_yield"].iter().any(|start| name.starts_with(start))
}

impl<'a> Threads<'a> {
    pub(super) fn new(counting: &Counting<'_>, ranks: u32) -> Self {
        let cores = (counting.core.count / ranks).max(1);
        counting.thunks.openmp.iter().for_each(|openmp| openmp.set_default_team(cores));
        Self {
            share: Share { ranks, cores },
            team: region::Team::default(),
            started: posix::Started::default(),
        }
    }

    /// Whether a thread that the rank has started may be running.
    pub(super) fn has_others(&self) -> bool {
        !self.started.is_empty()
    }
}

/// Calls `act` with the rank, if this is its own thread and that is being counted.
fn with_rank<T>(act: impl FnOnce(Option<(&RankProcess, &RankMeter<'static>)>) -> T) -> T {
    RankProcess::with_current(|process| {
        let process = process.filter(|it| it.is_own_thread() && Local::read().meter != 0);
        act(process.and_then(|it| Some((it, it.meter.as_deref()?))))
    })
}

/// A new meter for another thread of the rank whose own that is.
fn meter_beside<'a>(own: &Meter<'a>, core: Arc<Core>, heap: Heap) -> ThreadMeter<'a> {
    let mut meter = Meter::new(own.counting, core, heap, own.memory.places.clone());
    meter.bill.is_open = own.bill.is_open;
    Box::new(meter.into())
}

/// Has the thread's meter, if it has one, bill all that has run, and then calls `act` with it.
fn with_meter<T>(act: impl FnOnce(&mut Meter<'_>) -> T) -> Option<T> {
    // SAFETY: a meter takes its address out of the thread's words before it moves or ends.
    let cell = unsafe { pointer::<RefCell<Meter<'_>>>(Local::read().meter).as_ref() }?;
    cell.borrow_mut().stop(Site::Unknown);
    let result = act(&mut cell.borrow_mut());
    Meter::start(cell);
    Some(result)
}

/// Calls the function that a wrapper stands before, with arguments that are all in registers.
///
/// # Safety
/// It accepts them, or the first few.
unsafe fn pass_on(function: usize, [a, b, c, d]: [usize; 4]) -> usize {
    type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> usize;
    // SAFETY: the caller has promised it.
    unsafe { std::mem::transmute::<*const (), Function>(pointer(function))(a, b, c, d) }
}

/// Counts what `work` runs on this thread.
fn run_counted<T>(meter: &RefCell<Meter<'_>>, work: impl FnOnce() -> T) -> T {
    let top = top_of_stack();
    meter.borrow_mut().memory.places.stacks[1] = top - STACK_BYTES..top;
    meter.borrow().memory.heap.make_current();
    Meter::start(meter);
    let result = call_at(top, work);
    meter.borrow_mut().stop(Site::Unknown);
    Heap::clear_current();
    result
}

/// Runs `work` with the stack pointer at `top`, which [`top_of_stack`] has just given.
#[inline(always)]
fn call_at<T, F: FnOnce() -> T>(top: usize, work: F) -> T {
    extern "C" fn run<T, F: FnOnce() -> T>(call: &mut (Option<F>, Option<T>)) {
        call.1 = call.0.take().map(|work| work());
    }

    let mut call = (Some(work), None);
    let (function, argument) =
        (run::<T, F> as *const () as usize, (&raw mut call).expose_provenance());
    // SAFETY: the function takes just that argument, and the top is a little below this frame.
    unsafe { call_on_stack(function, top, [argument; 6].as_ptr(), 6) };
    call.1.expect("the work has run")
}

/// Bills the rank for waiting so long for threads that run the function at an address, if that is
/// not 0.
fn bill_waiting(rank: &RankMeter<'_>, time: Duration, function: usize) {
    let meter = &mut *rank.meter.borrow_mut();
    let site = match function.checked_sub(meter.memory.places.image.start) {
        Some(offset) => meter.bill.site_at(offset + 1),
        None => meter.bill.site,
    };
    meter.bill.add_piece(Piece { site, callee: Some("other threads"), time, memory: None });
    meter.work += (time.as_secs_f64() * meter.memory.core.clock) as u64;
}
