//! Independent runs on several host cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use midplane::{Carrier, Options};
use parking_lot::Mutex;

/// The options of one of many runs, each of which has one core.
pub(super) fn on_one_core(options: &Options) -> Options {
    options.clone().carrier(Carrier::Fibers).jobs(1).stack_size(256 << 10)
}

/// What `work` gives for each number below `count`, in order, from `jobs` threads. `on_done` is
/// called after each, by one thread at a time.
pub(super) fn map<T: Send>(
    count: usize,
    jobs: usize,
    work: &(dyn Fn(usize) -> T + Sync),
    on_done: &(dyn Fn() + Sync),
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let done = Mutex::new((0..count).map(|_| None).collect::<Vec<_>>());
    let work = || {
        while let Some(index) = Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count) {
            let result = work(index);
            let mut done = done.lock();
            done[index] = Some(result);
            on_done();
        }
    };
    thread::scope(|scope| {
        for _ in 1..jobs.min(count) {
            // If the host has no thread to spare, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    done.into_inner().into_iter().flatten().collect()
}
