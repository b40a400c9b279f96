//! In a counted run each rank has a heap of its own, at the same addresses every time.

use std::sync::LazyLock;

use crate::foreign::{Built, Ran, build_with, command, source};

const FOUR: &str = "--machine bgl:2x2x2 -n 4 --compute counted";

static HEAP: LazyLock<Option<Built>> = LazyLock::new(|| {
    build_with("process/heap.c", &["-O2", "-pthread", "-ldl", "-Wno-use-after-free"])
});

/// Runs it under the shell's `ulimit` with these flags.
pub fn limited(program: &Built, limit: &str, flags: &str, args: &str) -> Ran {
    let line = format!("ulimit {limit} && exec \"$0\" run --quiet {flags} ./program {args}");
    let mut shell = command("sh");
    Ran::of(shell.current_dir(&program.folder).args(["-c", &line, env!("CARGO_BIN_EXE_midplane")]))
}

#[test]
fn addresses_repeat_in_c_cxx_and_fortran_on_every_carrier() {
    for name in ["process/heap.c", "process/heap.cpp", "process/heap.f90"] {
        let Some(program) = build_with(name, &["-O2", "-pthread", "-ldl"]) else { continue };
        let [first, others @ ..] = ["fibers --jobs 1", "fibers --jobs 3", "threads", "processes"]
            .map(|carrier| {
                program.run_with(&format!("{FOUR} --carrier {carrier}"), &["addresses"]).success()
            });
        assert!(others.iter().all(|other| *other == first), "{name}: {first}{others:?}");
        // Each line is a rank and its addresses, which are in one GiB that no other rank is in.
        let gib = |word: &str| u64::from_str_radix(&word[2..], 16).unwrap() >> 30;
        let mut heaps: Vec<Vec<u64>> =
            first.lines().map(|line| line.split(' ').skip(1).map(gib).collect()).collect();
        heaps.iter_mut().for_each(Vec::dedup);
        heaps.sort();
        heaps.dedup();
        assert!(heaps.len() == 4 && heaps.iter().all(|heap| heap.len() == 1), "{name}: {first}");
    }
}

/// The program checks itself. A free run shows that glibc's own allocator passes those checks.
#[test]
fn malloc_keeps_its_contract_with_shared_libraries_and_threads() {
    let Some(program) = &*HEAP else { return };
    let mut compiler = command("cc");
    compiler.current_dir(&program.folder).arg(source("process/plugin.c"));
    Ran::of(compiler.args(["-shared", "-fPIC", "-Wl,-z,now,-z,relro", "-o", "plugin.so"]))
        .success();
    for case in ["contract", "libraries", "threads"] {
        for compute in ["free", "counted"] {
            let ran = program.run_with(&format!("-n 3 --compute {compute}"), &[case]);
            assert_eq!((ran.status, &*ran.stderr), (0, ""), "{case}, {compute}");
        }
    }
}

#[test]
fn a_double_free_names_the_rank() {
    let Some(program) = &*HEAP else { return };
    for size in ["40", "40000000"] {
        let ran = program.run_with(FOUR, &["twice", size]);
        assert!(ran.status == 1 && ran.stderr.contains("rank 1 called free on 0x"), "{ran:?}");
        assert!(ran.stderr.contains("look for a double free"));
    }
}

#[test]
fn allocating_more_than_a_node_has_is_a_warning_even_in_a_checked_run() {
    let Some(program) = &*HEAP else { return };
    let take = |mib: usize| {
        program.run_with(&format!("{FOUR} --check"), &["take", &(mib << 20).to_string()])
    };
    let (fits, exceeds) = (take(500), take(600));
    assert_eq!((fits.status, &*fits.stdout, &*fits.stderr), (0, "got it\n", ""));
    assert_eq!((exceeds.status, &*exceeds.stdout), (0, "got it\n"));
    let warning = "rank 1: it allocated 601 MiB at its peak, but a node has 512 MiB";
    assert_eq!(exceeds.stderr.matches(warning).count(), 1, "{exceeds:?}");
}

#[test]
fn heaps_work_under_a_limit_on_addresses_and_then_run_out() {
    let Some(program) = &*HEAP else { return };
    let take = |size| limited(program, "-v 2000000", FOUR, &format!("take {size}")).success();
    assert_eq!([take(300u64 << 20), take(3 << 30)], ["got it\n", "Cannot allocate memory\n"]);
    let many = "--machine bgl:16x16x32 -n 5000 --compute counted --jobs 2 --stack-size 128K";
    limited(program, "-v 4000000", many, "each 100").success();
}
