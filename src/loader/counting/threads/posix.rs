//! Threads that a rank starts with `pthread_create`, as C++ does too.
//!
//! A thread that is joined is charged exactly. One that is handed work and waited for, as in a pool,
//! is charged for what it has done when the rank's wait ends, which depends on the host's timing.

#![allow(unsafe_code, reason = "wrappers of C functions")]

use std::ptr::{NonNull, with_exposed_provenance as pointer};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::openmp::call;
use super::{Local, RankMeter, ThreadMeter, bill_waiting, meter_beside};
use super::{pass_on, run_counted, with_meter, with_rank};
use crate::sim::{Duration, Instant};

/// What a thread has to itself.
struct Work<'a> {
    function: usize,
    argument: usize,
    meter: ThreadMeter<'a>,
}

struct Thread<'a> {
    id: libc::pthread_t,
    function: usize,
    /// From a box. A thread that is never joined may outlive the rank, so only joining frees it.
    work: NonNull<Work<'a>>,
    /// Its time so far, in picoseconds, and how much of that the rank has been charged for.
    computed: Arc<AtomicU64>,
    charged: Duration,
    /// When it can have begun the rest.
    began: Instant,
}

/// The threads that have not been joined.
#[derive(Default)]
pub(super) struct Started<'a> {
    threads: Vec<Thread<'a>>,
    /// How many there have been since there were none.
    count: usize,
    /// Whether they may have work. If so: since when, what the rank had been billed by then or has
    /// been billed for waiting, and the time of the threads that it has been charged for.
    is_busy: bool,
    since: Instant,
    billed_before: Duration,
    charged: Duration,
}

impl Started<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// The rank, which has been billed `total` so far, gives its threads work.
    fn wake(&mut self, now: Instant, total: Duration) {
        if !std::mem::replace(&mut self.is_busy, true) {
            (self.since, self.billed_before, self.charged) = (now, total, Duration::ZERO);
            self.threads.iter_mut().for_each(|thread| thread.began = now);
        }
    }
}

impl RankMeter<'_> {
    /// Bills the rank until the thread at an index would have done what it has. The rank's clock is
    /// at `now`, without what has been billed.
    fn wait_for_thread(&self, index: usize, now: Instant) {
        let threads = &mut *self.threads.borrow_mut();
        let (started, bill) = (&mut threads.started, |it: &Self| it.meter.borrow().bill.total);
        let thread = &mut started.threads[index];
        let time = Duration::from_picos(thread.computed.load(Relaxed)) - thread.charged;
        (thread.charged, thread.began) = (thread.charged + time, thread.began + time);
        started.charged += time;
        let all = started.charged + (bill(self) - started.billed_before);
        let end = thread.began.max(started.since + all / u64::from(threads.share.cores));
        let now = now + self.meter.borrow().bill.time;
        let waiting = end.max(now) - now;
        bill_waiting(self, waiting, thread.function);
        started.billed_before += waiting;
    }

    /// The same for all threads, which are then taken to be idle.
    pub(in crate::loader::counting) fn catch_up_with_threads(&self, now: Instant) {
        let count = self.threads.borrow().started.threads.len();
        (0..count).for_each(|index| self.wait_for_thread(index, now));
        self.threads.borrow_mut().started.is_busy = false;
        if count > 0 {
            let meter = &mut *self.meter.borrow_mut();
            meter.counting.has_loose_threads.store(true, Relaxed);
            meter.memory.live_elsewhere = meter.memory.heap.live_elsewhere();
        }
    }
}

pub(super) fn wrapper(name: &str) -> Option<*const ()> {
    Some(match name {
        "pthread_create" => create as _,
        "pthread_join" => join as _,
        "pthread_cond_signal" | "pthread_cond_broadcast" | "sem_post" => signal as _,
        "pthread_cond_wait" | "pthread_cond_timedwait" | "pthread_cond_clockwait" => {
            wait::<false> as _
        }
        "sem_wait" | "sem_timedwait" => wait::<false> as _,
        "pthread_barrier_wait" => wait::<true> as _,
        _ => return None,
    })
}

/// # Safety
/// As for `pthread_create`, and the caller is its thunk.
unsafe extern "C" fn create(id: usize, how: usize, function: usize, argument: usize) -> usize {
    let [real, _] = Local::read().wrapped;
    // SAFETY: the caller vouches for the arguments. `enter` comes before anything with a destructor.
    // The new thread's work is freed only after it has been joined.
    with_rank(|rank| unsafe {
        let Some((process, rank)) = rank else {
            return pass_on(real, [id, how, function, argument]);
        };
        process.enter(|_| ());
        let (own, mut threads) = (rank.meter.borrow(), rank.threads.borrow_mut());
        // The first of several threads cannot know that others will follow.
        let core = threads.share.core(own.counting, u32::MAX);
        let (started, computed) = (&mut threads.started, Arc::<AtomicU64>::default());
        started.count = if started.is_empty() { 0 } else { started.count + 1 };
        let mut meter = meter_beside(&own, core, own.memory.heap.for_thread(started.count));
        meter.get_mut().memory.live_elsewhere = own.memory.heap.live() + own.memory.live_elsewhere;
        meter.get_mut().bill.shown = Some(computed.clone());
        let work = NonNull::from(Box::leak(Box::new(Work { function, argument, meter })));
        let (run, address) = (run as *const () as usize, work.as_ptr().expose_provenance());
        let error = pass_on(real, [id, how, run, address]);
        if error as i32 == 0 {
            let (id, began, charged) = (*pointer(id), process.time(), Duration::ZERO);
            rank.has_started_threads.set(true);
            started.wake(began, own.bill.total);
            started.threads.push(Thread { id, function, work, computed, charged, began });
        }
        error
    })
}

/// # Safety
/// The work is this thread's own.
unsafe extern "C" fn run(work: &Work<'_>) -> usize {
    // SAFETY: the program has vouched for its function. The call has no unwind table, so
    // `pthread_exit` ends the thread there, and unwinds no frame of Rust's.
    run_counted(&work.meter, || unsafe { call(work.function, &[work.argument; 6]) })
}

/// # Safety
/// As for `pthread_join`, and the caller is its thunk.
unsafe extern "C-unwind" fn join(id: usize, result: usize) -> usize {
    // SAFETY: the caller has promised it.
    let error = unsafe { pass_on(Local::read().wrapped[0], [id, result, 0, 0]) };
    with_rank(|rank| {
        let (process, rank) = rank.filter(|_| error as i32 == 0)?;
        // SAFETY: no frame here holds anything with a destructor.
        unsafe { process.enter(|_| ()) };
        let index =
            rank.threads.borrow().started.threads.iter().rposition(|it| it.id as usize == id)?;
        rank.wait_for_thread(index, process.time());
        let started = &mut rank.threads.borrow_mut().started;
        // SAFETY: the thread has ended, and this was the only other pointer to its work.
        drop(unsafe { Box::from_raw(started.threads.remove(index).work.as_ptr()) });
        if started.is_empty() {
            let meter = &mut *rank.meter.borrow_mut();
            (started.is_busy, meter.memory.live_elsewhere) =
                (false, meter.memory.heap.live_elsewhere());
        }
        Some(())
    });
    error
}

/// A thread is about to let another go on. The rank's own hands out work, and any other shows what
/// it has done.
fn hand_over() {
    let total = with_meter(|meter| (meter.bill.total, meter.bill.time));
    with_rank(|rank| {
        let ((process, rank), (total, pending)) = rank.zip(total)?;
        let started = &mut rank.threads.borrow_mut().started;
        (!started.is_empty()).then(|| started.wake(process.time() + pending, total))
    });
}

/// # Safety
/// The caller is the thunk of a function that wakes threads, and has one argument.
unsafe extern "C" fn signal(object: usize) -> usize {
    let [real, _] = Local::read().wrapped;
    hand_over();
    // SAFETY: the caller has promised it.
    unsafe { pass_on(real, [object, 0, 0, 0]) }
}

/// # Safety
/// The caller is the thunk of a function that waits for a thread, and may also wake some. It has
/// four arguments at most.
unsafe extern "C-unwind" fn wait<const WAKES: bool>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> usize {
    let [real, _] = Local::read().wrapped;
    if WAKES {
        hand_over();
    }
    // SAFETY: the caller has promised it.
    let result = unsafe { pass_on(real, [a, b, c, d]) };
    with_rank(|rank| rank.map(|(process, rank)| rank.catch_up_with_threads(process.time())));
    result
}
