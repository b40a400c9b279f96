//! The host's cost follows the job: it grows neither with the square of the ranks or the requests,
//! nor with the length of the run. Memory is counted, and nothing is timed.

use std::sync::LazyLock;

use crate::foreign::{Built, Ran, build_with};

static GROWTH: LazyLock<Option<Built>> = LazyLock::new(|| build_with("growth.c", &["-O2"]));
static LISTS: LazyLock<Option<Built>> = LazyLock::new(|| build_with("long_lists.c", &[]));

/// The peak bytes of a run, with what it has printed.
fn peak(program: &Built, flags: &str, args: &[&str]) -> (f64, String) {
    let flags = format!("--carrier fibers --jobs 1 --compute free {flags}");
    let Ran { status, stdout, stderr } = program.run_with(&flags, args);
    let kib: f64 = stderr.parse().unwrap_or_else(|_| panic!("{args:?} gave {status}: {stderr}"));
    (1024.0 * kib, stdout)
}

#[test]
fn lists_of_ranks_take_no_memory_for_each_pair_of_ranks() {
    let Some(program) = &*GROWTH else { return };
    // With `a + b * n + c * n * n` bytes on `n` ranks, three sizes give `c`.
    let bytes_a_pair = |case| {
        let on =
            |n: u32| peak(program, &format!("--machine bgl:16x16x8 -n {n} --check"), &[case]).0;
        (on(1536) - 2.0 * on(1024) + on(512)) / (2.0 * 512.0 * 512.0)
    };
    let own = bytes_a_pair("nothing");
    // The last two work on a copy of their data, which has a third of an `int` a pair.
    for (case, most) in
        [("alltoallv", 3.0), ("groups", 3.0), ("allgatherv", 7.0), ("reduce_scatter", 7.0)]
    {
        let more = bytes_a_pair(case) - own;
        assert!(more < most, "{case}: {more} bytes a pair, beside the program's {own}");
    }
}

#[test]
fn a_longer_run_takes_no_more_memory() {
    let Some(program) = &*GROWTH else { return };
    for (case, steps) in [("print", 30_000), ("gather", 5000), ("tags", 5000), ("objects", 4000)] {
        let [(short, _), (long, printed)] = [steps, 5 * steps]
            .map(|steps| peak(program, "-n 4 --check", &[case, &steps.to_string()]));
        assert!(long - short < 1e6, "{case}: {short}, and then {long}");
        if case == "print" {
            let lines = (0..4).flat_map(|rank| (0..5 * steps).map(move |step| (rank, step)));
            let line = |(rank, step)| format!("rank {rank} has come to step {step}");
            assert!(lines.map(line).eq(printed.lines()));
        }
    }
}

/// Short arrays are looked through in every call, which makes them the oracle.
#[test]
fn a_long_array_of_requests_completes_in_the_order_and_at_the_times_of_a_short_one() {
    let Some(program) = &*LISTS else { return };
    for call in ["waitany", "waitsome", "testany", "testsome"] {
        for flags in ["-n 4 --compute free", "-n 4 --compute free --machine lumi:2,ppn=2"] {
            let [short, long] =
                ["40", "400"].map(|n| program.run_with(flags, &[call, n]).success());
            assert_eq!((&long, long.lines().count()), (&short, 118), "{call}");
        }
    }
    let [short, long] =
        ["40", "400"].map(|n| program.run_with("-n 4 --compute free", &["waitany", n, "stuck"]));
    assert!(short.stderr.contains("deadlock"), "{short:?}");
    assert_eq!(long, short);
}

#[test]
fn a_test_of_all_that_fails_again_reads_only_the_request_that_is_still_open() {
    let Some(program) = &*LISTS else { return };
    program.run("bgl:2x1x1", 2, &["testall"]).success();
}

#[test]
fn many_freed_receives_are_each_filled_when_their_message_has_come() {
    let Some(program) = &*LISTS else { return };
    program.run("bgl:2x1x1", 2, &["freed"]).success();
}
