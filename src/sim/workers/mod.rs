//! A worker pool, which does the parts of one job on several host cores.
//!
//! The thread that has the job is the *leader*. It offers each part to the *helper* thread of one
//! worker, so that the part's data stays in one cache, and then does every part that no helper has
//! begun. So a helper that is asleep, or that the host does not run, delays nobody. The host's time
//! decides who does a part, and never what comes of it.

#![allow(unsafe_code, reason = "lending parts to other threads for the length of a call")]

mod backoff;
mod helper;
mod slot;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::carrier::current_core;
use super::{Plan, WorldRank};
pub(super) use backoff::Backoff;
use slot::Slot;
pub(super) use slot::Terms;

/// A job that has lasted this long would have paid for waking the helpers.
const WORTH_WAKING: Duration = Duration::from_micros(30);

/// The workers of one run. Clones share them. The default has none, and does all parts in turn.
#[derive(Clone, Default)]
pub(crate) struct WorkerPool(Option<Arc<Pool>>);

struct Pool {
    plan: Plan,
    /// By worker.
    slots: Box<[Slot]>,
    /// Offers are dated from this.
    started: Instant,
    /// Ranks' threads need the cores, so helpers must not spin.
    is_paused: AtomicBool,
    is_closed: AtomicBool,
    leader: Leader,
}

/// Apart from what helpers read as they spin.
#[derive(Default)]
#[repr(align(128))]
struct Leader {
    /// The worker on whose core it runs. It is locked for the length of a job.
    worker: Mutex<usize>,
    /// The host core on which it was last seen.
    core: AtomicUsize,
}

/// A function to call once with the number of each part.
struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    /// A panic waits here until no thread is in the job any more.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn run(&self, part: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(part))) {
            *self.panic.lock() = Some(panic);
        }
    }
}

/// The start of a slice, each of whose elements is lent to one thread.
struct Parts<P>(*mut P);

// SAFETY: an element is used by one thread at a time, which is all that `Send` is needed for.
unsafe impl<P: Send> Sync for Parts<P> {}

impl<P> Parts<P> {
    fn at(&self, part: usize) -> *mut P {
        self.0.wrapping_add(part)
    }
}

/// Ends the helpers' service when it is dropped.
pub(super) struct Closing<'a>(&'a WorkerPool);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        if let Some(pool) = &self.0.0 {
            pool.is_closed.store(true, Relaxed);
            pool.slots.iter().for_each(Slot::ring);
        }
    }
}

impl WorkerPool {
    pub(crate) fn new(plan: Plan) -> Self {
        Self(Some(Arc::new(Pool {
            plan,
            slots: (0..plan.workers()).map(|_| Slot::default()).collect(),
            started: Instant::now(),
            is_paused: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            leader: Leader::default(),
        })))
    }

    pub(crate) fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |pool| pool.slots.len())
    }

    /// The worker that runs a rank.
    #[inline]
    pub(crate) fn worker_of(&self, rank: WorldRank) -> usize {
        self.0.as_ref().map_or(0, |pool| pool.plan.worker_of(rank))
    }

    /// See [`Plan::region_ranks`].
    pub(crate) fn region_ranks(&self) -> Option<usize> {
        self.0.as_ref()?.plan.region_ranks()
    }

    /// Applies `work` to every part whose `load` is not zero. That happens on several cores if it
    /// takes a load of `worth_sharing` off the busiest. There is at most one part for each worker.
    #[inline]
    pub(crate) fn for_each<P: Send>(
        &self,
        parts: &mut [P],
        load: impl Fn(&P) -> usize,
        worth_sharing: usize,
        work: impl Fn(&mut P) + Sync,
    ) {
        let loads = parts.iter().map(&load);
        let (all, most) = loads.fold((0, 0), |(all, most), load| (all + load, load.max(most)));
        if all - most >= worth_sharing && parts.len() <= self.size() {
            self.share(parts, |part| load(part) > 0, Terms::AtOnce, work);
        } else {
            parts.iter_mut().filter(|part| load(part) > 0).for_each(work);
        }
    }

    /// Applies `work` to the parts that are due, on those terms. Where there are as many parts as
    /// workers, part `i` is worker `i`'s. The leader always does its own worker's part itself.
    #[inline]
    pub(super) fn share<P: Send>(
        &self,
        parts: &mut [P],
        is_due: impl Fn(&P) -> bool,
        terms: Terms,
        work: impl Fn(&mut P) + Sync,
    ) {
        let pool = self.0.as_ref().expect("a pool without workers shares nothing");
        let (count, parts) = (parts.len(), Parts(parts.as_mut_ptr()));
        // SAFETY: `lead` asks about a part of the slice before anybody works on it.
        let is_due = |part| is_due(unsafe { &*parts.at(part) });
        // SAFETY: `lead` has each part worked on at most once, and returns only when that is over.
        pool.lead(count, &is_due, terms, &|part| work(unsafe { &mut *parts.at(part) }));
    }

    /// Says on which worker's core the next jobs are led, or else that ranks' threads need the cores.
    pub(super) fn set_leader(&self, worker: Option<usize>) {
        if let Some(pool) = self.0.as_ref().filter(|pool| pool.slots.len() > 1) {
            pool.is_paused.store(worker.is_none(), Relaxed);
            worker.into_iter().for_each(|worker| *pool.leader.worker.lock() = worker);
        }
    }

    /// Makes this thread a worker's helper, until the pool is closed. One that `is_pinned` stays on
    /// its core.
    pub(super) fn serve(&self, worker: usize, is_pinned: bool) {
        self.0.iter().for_each(|pool| helper::serve(pool, &pool.slots[worker], is_pinned));
    }

    pub(super) fn close_on_drop(&self) -> Closing<'_> {
        Closing(self)
    }
}

impl Pool {
    fn lead(
        &self,
        parts: usize,
        is_due: &dyn Fn(usize) -> bool,
        terms: Terms,
        work: &(dyn Fn(usize) + Sync),
    ) {
        let workers = self.slots.len();
        assert!(parts <= workers, "a worker is offered one part at a time");
        let leader = self.leader.worker.lock();
        let (job, began) = (Job { work, panic: Mutex::new(None) }, self.started.elapsed());
        self.leader.core.store(current_core().unwrap_or(0), Relaxed);
        // Helpers use the job until the last loop below has ended, so nothing may unwind before.
        let mut own = None;
        let offers = catch_unwind(AssertUnwindSafe(|| {
            for part in (0..parts).filter(|&part| is_due(part)) {
                match if parts == workers { part } else { part * workers / parts } {
                    worker if worker == *leader => own = Some(part),
                    // SAFETY: the lock keeps other leaders away, and this one waits for the slot.
                    worker => unsafe { self.slots[worker].offer(&job, part, terms, began) },
                }
            }
        }));
        own.into_iter().for_each(|part| job.run(part));
        let mut have_been_called = terms != Terms::IfSlow;
        for slot in &self.slots {
            let Some(part) = slot.withdraw() else { continue };
            // Even if it is too late for this job, the next is likely to be as long.
            if !have_been_called && slot.listens() && self.started.elapsed() > began + WORTH_WAKING
            {
                self.slots.iter().for_each(Slot::call);
                have_been_called = true;
            }
            job.run(part);
        }
        self.slots.iter().for_each(Slot::await_helper);
        drop(leader);
        if let Some(panic) = offers.err().or(job.panic.into_inner()) {
            resume_unwind(panic);
        }
    }
}

impl fmt::Debug for WorkerPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerPool").field("size", &self.size()).finish()
    }
}
