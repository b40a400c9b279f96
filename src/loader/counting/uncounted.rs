//! Samples the host for time that the program spends in code without counters or a price.
//!
//! A timer of the process's CPU time raises a signal, whose handler looks at where its thread is.
//! Nothing of this reaches virtual time.

#![allow(unsafe_code, reason = "a signal handler")]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::with_exposed_provenance as pointer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Counting;
use super::thunks::{Thunks, interned};
use super::trap::Local;
use crate::loader::glibc::interrupted_at;
use crate::loader::image::Image;
use crate::observe::Uncounted;
use crate::sim::signal::Signals;

const INTERVAL_MICROS: i64 = 2000;
/// Anything with fewer samples, or a smaller share of them, could be chance.
const FEWEST: u64 = 3;
const LEAST_SHARE: f64 = 0.03;

static HANDLED: Signals<1> = Signals::new();
/// How many runs use the timer.
static RUNS: Mutex<usize> = Mutex::new(0);
/// All samples, wherever they fell.
static SAMPLES: AtomicU64 = AtomicU64::new(0);

pub(super) struct Samples {
    /// Each private object's part of the image, with its name and its uncounted samples.
    objects: Vec<(Range<usize>, &'static str, AtomicU64)>,
    /// By the index of the library function.
    callees: Vec<AtomicU64>,
    /// In code that it has reached by no import, if it can load any.
    loaded: Option<AtomicU64>,
    /// [`SAMPLES`] when the run began.
    before: u64,
    has_timer: bool,
}

impl Samples {
    pub(super) fn start(image: &Image, thunks: &Thunks) -> Self {
        let objects =
            image.files.iter().map(|it| (it.0.clone(), interned(&it.1), AtomicU64::new(0)));
        let callees = thunks.callees.iter().map(|_| AtomicU64::new(0)).collect();
        let mut runs = RUNS.lock();
        // A profiler that is at work in this process keeps its timer.
        let has_timer = *runs > 0 || !is_timer_set();
        if has_timer {
            // SAFETY: the handler only reads its thread's words, and adds to atomics.
            unsafe { HANDLED.install([libc::SIGPROF], on_signal, libc::SA_RESTART) };
            set_timer(INTERVAL_MICROS);
            *runs += 1;
        }
        Self {
            objects: objects.collect(),
            callees,
            loaded: thunks.callees.iter().find(|it| it.name == "dlopen").map(|_| AtomicU64::new(0)),
            before: SAMPLES.load(Relaxed),
            has_timer,
        }
    }

    /// The private library that an offset in the image is in, unless that is the program itself.
    pub(super) fn library_at(&self, offset: usize) -> Option<&'static str> {
        self.objects.iter().skip(1).find(|it| it.0.contains(&offset)).map(|it| it.1)
    }

    /// See [`Counting::samples`].
    pub(super) fn counts(&self, image: &Image, thunks: &Thunks) -> (u64, Vec<(String, u64)>) {
        let program = format!("code in {} that the wrappers did not compile", image.files[0].1);
        let objects = self.objects.iter().enumerate();
        let objects = objects.map(|(at, it)| (if at == 0 { &program } else { it.1 }, &it.2));
        let names = thunks.callees.iter().map(|it| it.name.trim_start_matches("midplane_real_"));
        let loaded =
            self.loaded.iter().map(|count| ("libraries that it has loaded with dlopen", count));
        let all = objects.chain(names.zip(&self.callees)).chain(loaded);
        let all = all.map(|(name, count)| (name.to_owned(), count.load(Relaxed)));
        (SAMPLES.load(Relaxed) - self.before, all.filter(|it| it.1 > 0).collect())
    }

    /// Sets the timer again, unless the program may want it.
    pub(super) fn resume(&self, image: &Image) {
        if self.has_timer && !image.imports.iter().any(|import| import.name == "setitimer") {
            set_timer(INTERVAL_MICROS);
        }
    }
}

/// Those `counts` of a `total` of samples that are no chance, the largest first.
pub(in crate::loader) fn shares(total: u64, mut counts: Vec<(String, u64)>) -> Vec<Uncounted> {
    counts.retain(|&(_, count)| count >= FEWEST && count as f64 >= LEAST_SHARE * total as f64);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let uncounted = |(name, count)| Uncounted { name, share: count as f64 / total as f64 };
    counts.into_iter().map(uncounted).collect()
}

impl Drop for Samples {
    fn drop(&mut self) {
        let mut runs = RUNS.lock();
        *runs -= usize::from(self.has_timer);
        if self.has_timer && *runs == 0 {
            set_timer(0);
        }
    }
}

fn is_timer_set() -> bool {
    // SAFETY: the record is plain data, and the call only fills it.
    unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::getitimer(libc::ITIMER_PROF, &raw mut timer);
        timer.it_value.tv_sec != 0 || timer.it_value.tv_usec != 0
    }
}

fn set_timer(micros: i64) {
    let interval = libc::timeval { tv_sec: 0, tv_usec: micros as _ };
    let timer = libc::itimerval { it_interval: interval, it_value: interval };
    // SAFETY: the call only reads the record.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &raw const timer, std::ptr::null_mut()) };
}

/// # Safety
/// The caller is the kernel, for a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    SAMPLES.fetch_add(1, Relaxed);
    let local = Local::read();
    // SAFETY: a thread's words point to the run's state only while its meter runs. The kernel has
    // passed the context.
    let (counting, address) =
        unsafe { (pointer::<Counting<'_>>(local.counting).as_ref(), interrupted_at(context)) };
    let Some(Counting { samples, sites, thunks, tracer, image, .. }) = counting else { return };
    let offset = address.wrapping_sub(local.base);
    // Counted code cannot run from one sample to the next without counting.
    let is_still = Local::sample();
    let count = match thunks.callee(local.import) {
        _ if offset < image.size => {
            let object = samples.objects.iter().find(|it| it.0.contains(&offset));
            object.filter(|_| is_still || !sites.is_near(offset)).map(|it| &it.2)
        }
        _ if tracer.contains(address) => None,
        Some(callee) if callee.is_charged => None,
        Some(callee) if !callee.name.starts_with("dl") => {
            Some(&samples.callees[local.import as usize - 1])
        }
        _ => samples.loaded.as_ref().filter(|_| is_still),
    };
    if let Some(count) = count {
        count.fetch_add(1, Relaxed);
    }
}
