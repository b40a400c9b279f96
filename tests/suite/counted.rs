//! Counted computation, from the compiler's wrapper to the time that a program reads.

use serde_json::Value;

use crate::foreign::{self, Built, Ran};

/// Its cores run at 3.2 GHz, and take three cycles for an addition and for a multiplication.
const NODE: &str = "--machine node:8";
const CHAIN_STEP: f64 = 6.0 / 3.2e9;

fn kernels() -> Option<Built> {
    foreign::build_with("counted/kernels.c", &["-O2"])
}

/// Builds with another compiler than the wrapper's own.
fn build_with_clang(name: &str, flags: &[&str]) -> Option<Built> {
    let (wrapper, variable, compiler) = match name.ends_with(".c") {
        true => ("cc", "MIDPLANE_CC", "clang"),
        false => ("c++", "MIDPLANE_CXX", "clang++"),
    };
    foreign::has(compiler).then_some(())?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let mut command = foreign::midplane();
    command.env(variable, compiler).args([wrapper, "-g"]).arg(foreign::source(name)).args(flags);
    let ran = Ran::of(command.arg("-o").arg(&path).arg("-lm"));
    assert!(!ran.stderr.contains("argument unused"), "{}", ran.stderr);
    ran.success();
    Some(Built { folder, path })
}

/// The two words that a program prints: seconds, and something else.
#[track_caller]
fn timed(program: &Built, flags: &str, args: &str) -> (f64, String) {
    let printed = program.run_with(flags, &args.split(' ').collect::<Vec<_>>()).success();
    let (seconds, rest) = printed.trim().split_once(' ').unwrap();
    (seconds.parse().unwrap(), rest.into())
}

#[track_caller]
fn seconds(program: &Built, flags: &str, args: &str) -> f64 {
    timed(program, flags, args).0
}

fn json(program: &Built, flags: &str, args: &[&str]) -> Value {
    serde_json::from_str(&program.run_with(&format!("--json {flags}"), args).success()).unwrap()
}

#[track_caller]
fn assert_within(tolerance: f64, got: f64, expected: f64) {
    assert!((got / expected - 1.0).abs() <= tolerance, "{got}, not {expected}");
}

/// The number of the line of a test program that has a text.
fn line_of(name: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(foreign::source(name)).unwrap();
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn a_chain_of_arithmetic_takes_the_cores_latencies_with_each_compiler() {
    let one = &format!("{NODE} -n 1");
    for program in kernels().into_iter().chain(build_with_clang("counted/kernels.c", &["-O2"])) {
        assert_within(0.01, seconds(&program, one, "chain 8 1000000"), 1e6 * CHAIN_STEP);
        assert_within(0.01, seconds(&program, one, "chain 8 2000000"), 2e6 * CHAIN_STEP);
        let slower = "--machine node:1,core.add_latency=9cycles,node.clock=1.6GHz";
        assert_within(0.01, seconds(&program, slower, "chain 8 1000000"), 4e6 * CHAIN_STEP);
    }
    if let Some(program) = foreign::build_with("counted/chain.f90", &["-O2"]) {
        assert_within(0.01, seconds(&program, one, "none"), 1e6 * CHAIN_STEP);
    }
}

#[test]
fn equal_work_takes_equally_long_on_one_rank_and_on_many() {
    let Some(program) = kernels() else { return };
    let [one, many] = ["-n 1", "-n 512"].map(|ranks| seconds(&program, ranks, "chain 8 100000"));
    assert_within(0.001, many, one);
}

#[test]
fn the_caches_the_pattern_and_the_neighbours_set_the_time_of_memory() {
    let Some(program) = kernels() else { return };
    let on = |ranks: u32, kernel: &str, words: u32| {
        let flags = format!("{NODE},l3.size=1MiB,l3.cores=1 -n {ranks}");
        seconds(&program, &flags, &format!("{kernel} {words} 33554432"))
    };
    let (cached, streamed) = (on(1, "stream", 1 << 11), on(1, "stream", 1 << 22));
    // A core streams 28.8 GB/s, and the node 44.8.
    assert_within(0.15, streamed, 8.0 * 33554432.0 / 28.8e9);
    assert_within(0.15, on(4, "stream", 1 << 22), 4.0 * 8.0 * 33554432.0 / 44.8e9);
    assert!(cached < streamed / 2.0, "{cached} and {streamed}");
    assert_within(0.001, on(4, "stream", 1 << 11), cached);
    assert!(on(1, "scatter", 1 << 22) > 3.0 * streamed);
    assert!(on(1, "scatter", 1 << 22) > 4.0 * on(1, "scatter", 1 << 11));
}

#[test]
fn library_calls_cost_what_the_node_says() {
    let Some(program) = kernels() else { return };
    let exp = |cycles: u32| {
        seconds(
            &program,
            &format!("--machine node:1,library.exp={cycles}cycles"),
            "library 8 300000",
        )
    };
    assert_within(0.01, exp(120) - exp(20), 300_000.0 * 100.0 / 3.2e9);
    let searched = seconds(&program, "--machine node:1", "length 8192 1000");
    assert_within(0.05, searched, 1000.0 * 65536.0 / 30.0 / 3.2e9);
    // Each pass reads 16 MiB and writes as much, past the caches.
    let copied = seconds(&program, "--machine node:1,l3.size=1MiB", "copy 4194304 16777216");
    assert_within(0.01, copied, 4.0 * 33554432.0 / 28.8e9);
}

#[test]
fn counting_and_tracing_change_no_answer_and_runs_repeat() {
    let name = "counted/varied.cpp";
    let builds = [&["-O0"][..], &["-O2", "-fcf-protection", "-pipe"], &["-O3", "-march=native"]];
    let gcc = builds
        .into_iter()
        .filter_map(|flags| Some(("c++", flags, foreign::build_with(name, flags)?)));
    let clang = build_with_clang(name, &["-O2"]).map(|it| ("clang++", &["-O2"][..], it));
    for (compiler, flags, program) in gcc.chain(clang) {
        let serial = program.folder.path().join("serial");
        let mut command = foreign::command(compiler);
        Ran::of(
            command.args(flags).arg("-DSERIAL").arg(foreign::source(name)).arg("-o").arg(&serial),
        )
        .success();
        let expected = Ran::of(&mut foreign::command(&serial)).success();
        let ways = [
            "fibers --jobs 1",
            "fibers --jobs 2",
            "threads --stack-size 1M",
            "threads --report r.html",
        ];
        let runs = ways.map(|way| {
            let ran = program.run_with(&format!("--json -n 3 --carrier {way}"), &[]);
            assert!(
                ran.stderr.contains(&expected),
                "{compiler} {flags:?} on {way}: {}",
                ran.stderr
            );
            let run: Value = serde_json::from_str(&ran.success()).unwrap();
            assert_eq!(run["compute"], "counted");
            (run["digest"].clone(), run["simulated_us"].clone())
        });
        assert!(runs.iter().all(|run| *run == runs[0]), "{compiler} {flags:?}: {runs:?}");
    }
}

#[test]
fn free_computation_and_a_program_without_counters_take_no_time() {
    let Some(program) = kernels() else { return };
    assert!(seconds(&program, "-n 1 --compute free", "chain 8 1000000") < 1e-6);
    let free = json(&program, "-n 2 --compute free", &["chain", "8", "1000"]);
    let mut command = foreign::midplane();
    command
        .env("MIDPLANE_COUNTERS", "0")
        .args(["cc", "-O2"])
        .arg(foreign::source("counted/kernels.c"));
    Ran::of(command.arg("-o").arg(&program.path).arg("-lm")).success();
    let plain = json(&program, "-n 2", &["chain", "8", "1000"]);
    assert_eq!((&plain["compute"], &plain["digest"]), (&"free".into(), &free["digest"]));
}

#[test]
fn a_kernel_that_is_left_out_costs_what_is_declared() {
    let Some(program) = kernels() else { return };
    let (time, sum) = timed(&program, "-n 1", "left_out 8 1000000");
    assert_within(1e-4, time, 0.25);
    assert_eq!(sum, timed(&program, "-n 1", "chain 8 1000000").1);
}

#[test]
fn code_without_a_price_is_named() {
    let Some(program) = kernels() else { return };
    let run = json(&program, "-n 1", &["print", "8", "1000000"]);
    let first = &run["host"]["uncounted"][0];
    assert!(first["name"].as_str().is_some_and(|name| name.contains("snprintf")), "{run}");
    assert_eq!(
        json(&program, "-n 1", &["chain", "8", "100000000"])["host"]["uncounted"][0],
        Value::Null
    );
}

#[test]
fn an_endless_loop_and_a_crash_are_reported_with_their_lines() {
    let Some(program) = kernels() else { return };
    let place = |text| format!("kernels.c:{}", line_of("counted/kernels.c", text));
    let ran = program.run_with("-n 2 --time-limit 50ms", &["endless", "8", "0"]);
    assert!(ran.status == 1 && ran.stderr.contains(&place("the endless loop")), "{}", ran.stderr);
    // The first burst comes after 1,000 to 3,000 instructions, and lasts for 500.
    for steps in (100..500).step_by(40) {
        let ran = program.run_with("-n 1", &["crash", "8", &steps.to_string()]);
        assert!(ran.status == 1 && ran.stderr.contains(&place("the crash")), "{}", ran.stderr);
    }
}

#[test]
fn a_loop_that_only_waits_is_skipped_and_ends_when_it_would_have() {
    for level in ["-O0", "-O2"] {
        let Some(program) = foreign::build_with("counted/waits.c", &[level]) else { return };
        for name in ["test", "probe", "each", "clock", "posix", "timeout", "in_time"] {
            let (skipped, _) = timed(&program, "-n 2", &format!("{name} 0.002"));
            let (run, rounds) = timed(&program, "-n 2", &format!("{name} 0.002 count"));
            assert_eq!(skipped, run, "{name} {level}");
            assert!(rounds.parse::<u32>().unwrap() > 1000, "{name} {level}");
            // These rounds would take the host minutes, or days.
            let share = if matches!(name, "clock" | "posix" | "timeout") { 0.5 } else { 1.0 };
            let wait = if name == "posix" { 20.0 } else { 50000.0 };
            assert_within(1e-6, seconds(&program, "-n 2", &format!("{name} {wait}")), wait * share);
        }
        assert_eq!(timed(&program, "-n 2", "ticks 0.095").1, "10");
        assert_eq!(timed(&program, "-n 2", "local 0.001").1, "1000");
        let ran = program.run_with("-n 2", &["never", "0.001"]);
        let place = format!("waits.c:{}", line_of("counted/waits.c", "the plain loop"));
        assert!(ran.stderr.contains("deadlock") && ran.stderr.contains(&place), "{}", ran.stderr);
    }
}

#[test]
fn a_loop_that_calls_blas_between_polls_is_skipped_only_if_its_vectors_are_empty() {
    let (name, folder) = ("counted/waits_with_blas.c", tempfile::tempdir().unwrap());
    if !foreign::has("cc") {
        return;
    }
    let blas = folder.path().join("libblas.tiny.so");
    let mut compiler = foreign::command("cc");
    compiler.args(["-shared", "-fPIC", "-DLIBRARY", "-o"]).arg(&blas).arg(foreign::source(name));
    Ran::of(&mut compiler).success();
    let program = foreign::build_with(name, &["-O2", blas.to_str().unwrap()]).unwrap();
    for args in ["0 0.002 0", "1 0.002 0", "0 0.002 1"] {
        let counted = timed(&program, "-n 2", &format!("{args} 1"));
        assert_eq!(timed(&program, "-n 2", &format!("{args} 0")), counted, "{args}");
    }
    // These rounds would take the host days.
    assert_within(1e-6, seconds(&program, "-n 2", "0 50000 0 0"), 50000.0);
}

#[test]
fn threads_share_the_cores_that_their_rank_has() {
    let (name, flags) = ("counted/threads.c", &["-O2", "-fopenmp"]);
    for program in foreign::build_with(name, flags).into_iter().chain(build_with_clang(name, flags))
    {
        let (serial, sum) = timed(&program, "--machine node:4 -n 1", "static 1");
        assert_within(0.02, serial, 64.0 * 1e5 * CHAIN_STEP);
        for (args, speedup) in [
            ("static 2", 2.0),
            ("static 0", 4.0),
            ("static 64", 4.0),
            ("dynamic 4", 4.0),
            ("uneven 4", 4.0),
            ("allocating 4", 4.0),
            ("nested 4", 4.0),
            ("in_turn 4", 1.0),
            ("critical 4", 1.0),
            ("posix 2", 2.0),
            ("posix 32", 4.0),
        ] {
            let run = timed(&program, "--machine node:4 -n 1", args);
            assert_within(0.03, serial / run.0, speedup);
            assert_eq!(
                (&run, &run.1),
                (&timed(&program, "--machine node:4 -n 1", args), &sum),
                "{args}"
            );
        }
        let printed = program.run_with("--machine node:4 -n 2", &["static", "8"]).success();
        assert_within(
            0.03,
            serial / printed.split(' ').next().unwrap().parse::<f64>().unwrap(),
            2.0,
        );
    }
}

#[test]
fn threads_that_depend_on_the_hosts_timing_are_charged_and_named() {
    let flags = ["-O2", "-fopenmp", "-DLOOSE"];
    let Some(program) = foreign::build_with("counted/threads.c", &flags) else { return };
    let node = "--machine node:4 -n 1";
    let (serial, sum) = timed(&program, node, "static 1");
    for args in ["tasks 4", "reduced 4", "pool 4"] {
        let run = timed(&program, node, args);
        assert_within(0.1, serial / run.0, 4.0);
        assert_eq!(run.1, sum, "{args}");
    }
    let mut command = foreign::midplane();
    let summary =
        Ran::of(command.args(["run", "-n", "1"]).arg(&program.path).args(["pool", "2"])).stderr;
    assert!(summary.contains("OpenMP tasks") && summary.contains("not joined"), "{summary}");
}
