//! Stops a run whose memory is about to reach a limit, before the kernel kills the process.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::limits::{Room, own_memory, rooms};
use crate::error::Error;
use crate::observe::Watch;
use crate::runtime::Options;
use crate::sim::exit_out_of_memory;

/// The bytes a second that one core can take from the kernel, with a margin.
const FASTEST_GROWTH: f64 = 4e9;
/// The least and the most time between two looks.
const PERIODS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(500)];

/// Calls `run`, which uses `jobs` cores. If memory runs short meanwhile, this stops `watch`, and
/// gives the error too.
pub(in crate::runtime) fn guarded<R>(
    (options, jobs): (&Options, usize),
    watch: &Watch,
    run: impl FnOnce() -> R,
) -> (R, Option<Error>) {
    let (running, ended) = bounded::<()>(0);
    thread::scope(|scope| {
        // If the host has no thread to spare, the run goes on without a guard.
        let builder = thread::Builder::new().name("memory".into());
        let guard = builder.spawn_scoped(scope, || guard((options, jobs), watch, &ended));
        // Dropping it wakes the other thread at once, so a short run waits for no timer.
        let result = (run(), running).0;
        (result, guard.ok().and_then(|guard| guard.join().ok()?).map(Error::Config))
    })
}

fn guard(
    (options, jobs): (&Options, usize),
    watch: &Watch,
    ended: &Receiver<()>,
) -> Option<String> {
    let (mut wait, mut before, mut shortage) = (PERIODS[0], usize::MAX, None);
    while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let own = own_memory();
        let room = rooms(own).min_by_key(|room| room.spare + room.swap)?;
        let (spare, reserve) = (room.spare + room.swap, reserve(room));
        // Memory that other processes have taken is no reason to stop a run that has hardly grown
        // since there last was room.
        if spare < reserve && own > before.saturating_add(reserve / 8) {
            let text = shortage.get_or_insert_with(|| explain(room, own, options));
            watch.stop();
            // A rank stops only at its next call, and may go on allocating until then.
            if spare < reserve / 2 {
                exit_out_of_memory(format_args!("{text}"));
            }
        }
        before = if spare < reserve { before.min(own) } else { own };
        let seconds = spare.saturating_sub(reserve) as f64 / (FASTEST_GROWTH * jobs as f64);
        wait = Duration::from_secs_f64(seconds).clamp(PERIODS[0], PERIODS[1]);
    }
    shortage
}

/// The bytes that a run leaves free.
fn reserve(room: Room) -> usize {
    (room.total / 32).clamp(16 << 20, 256 << 20)
}

fn explain(room: Room, own: usize, options: &Options) -> String {
    let limit = if room.is_cgroup { "its cgroup allows" } else { "the host has" };
    let (own, total) = (own >> 20, room.total >> 20);
    let mut ways = vec!["use fewer ranks or a smaller problem"];
    if options.buffer_limit > room.total / 8 {
        ways.push("lower --buffer-limit");
    }
    if options.is_checked {
        ways.push("leave out --check");
    }
    if options.output_files.trace.is_some() || options.output_files.report.is_some() {
        ways.push("leave out --trace and --report");
    }
    match (&options.program_file, options.folds_from) {
        (Some(_), None) => ways.push("try --fold-memory if only the times matter"),
        (Some(_), Some(_)) => ways.push("lower the size in --fold-memory=BYTES"),
        (None, _) => {}
    }
    format!(
        "out of memory: the run has taken {own} MiB, and {limit} {total} MiB in all; {}",
        ways.join(", or ")
    )
}
