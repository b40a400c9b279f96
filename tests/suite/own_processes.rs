//! The carrier on which each rank is a process, and what `auto` and the other carriers make of the
//! programs that need it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::foreign::{Built, Ran, build, build_with, command, has, source};

/// A run's JSON, and all else that it has printed.
fn json(program: &Built, flags: &str, args: &[&str]) -> (Value, String) {
    let ran = program.run_with(&format!("--json {flags}"), args);
    // A checked run with findings has an error status, and a report all the same.
    assert!(ran.status == 0 || flags.contains("--check"), "{ran:?}");
    (serde_json::from_str(&ran.stdout).unwrap(), format!("{} {}", ran.status, ran.stderr))
}

/// Asserts that all but the host's own figures are the same on fibers and on processes.
#[track_caller]
fn is_as_on_fibers(program: &Built, flags: &str, args: &[&str]) {
    let [fibers, processes] = ["fibers", "processes"].map(|carrier| {
        let (mut json, printed) = json(program, &format!("{flags} --carrier {carrier}"), args);
        assert_eq!(json["host"].take()["carrier"], carrier);
        (json, printed)
    });
    assert_eq!(fibers, processes, "{flags} {args:?}");
}

#[test]
fn the_conformance_programs_take_the_same_course_as_on_fibers() {
    for (name, flags) in [
        ("messages.c", "--machine bgl:2x1x1"),
        ("requests.c", "--machine rhinet2:2"),
        ("objects.c", "--machine bgl:2x1x1"),
        ("collectives.c", "--machine bgl:2x2x1"),
        ("operations.c", "--machine fattree:4"),
        ("communicators.c", "--machine bgl:3x2x1"),
        ("windows.c", "--machine bgl:2x1x1,mode=vn"),
        ("files.c", "--machine bgl:2x2x1"),
        ("sessions.c", "--machine bgl:2x2x1"),
        ("partitioned.c", "--machine bgl:2x1x1"),
        ("../fortran/free.f90", "--machine bgl:2x2x1"),
    ] {
        let Some(program) = build(name) else { continue };
        is_as_on_fibers(&program, flags, &[]);
        // With these flags it takes too long on any carrier.
        if name != "partitioned.c" {
            is_as_on_fibers(&program, &format!("{flags} --compute free --check"), &[]);
        }
    }
}

#[test]
fn a_counted_workload_has_the_digest_and_the_report_of_fibers() {
    let Some(halo) = build_with("../../benches/workloads/halo.c", &["-O2"]) else { return };
    let args = ["2", "2", "2", "20000", "10"];
    is_as_on_fibers(&halo, "--machine bgl:2x2x2", &args);
    let [fibers, processes] = ["fibers", "processes"].map(|carrier| {
        halo.run_with(&format!("--machine bgl:2x2x2 --carrier {carrier} --trace trace"), &args)
            .success();
        fs::read(halo.folder.path().join("trace")).unwrap()
    });
    assert!(fibers == processes, "the traces differ");
}

#[test]
fn the_other_workloads_have_the_digests_of_fibers() {
    for (name, machine, args) in [
        ("allreduce", "bgl:8x8x4", ["1", "3"]),
        ("bcast", "bgl:2x2x2", ["65536", "3"]),
        ("alltoall", "bgl:4x2x2", ["256", "2"]),
        ("pingpong", "bgl:2x1x1", ["1048576", "3"]),
    ] {
        let source = format!("../../benches/workloads/{name}.c");
        let Some(program) = build_with(&source, &["-O2"]) else { return };
        is_as_on_fibers(&program, &format!("--machine {machine}"), &args);
    }
}

#[test]
fn polls_sleeps_lines_and_exits_are_as_on_fibers() {
    let (Some(cases), Some(acts)) = (build("process/cases.c"), build("process/acts.c")) else {
        return;
    };
    is_as_on_fibers(&cases, "-n 3", &["polling"]);
    for args in [
        &["lines"][..],
        &["clocks"],
        &["exit"],
        &["fail", "null"],
        &["fail", "mpi_abort"],
        &["fail", "exit"],
    ] {
        let [fibers, processes] =
            ["fibers", "processes"].map(|it| acts.run_with(&format!("-n 3 --carrier {it}"), args));
        assert_eq!(fibers, processes, "{args:?}");
    }
}

#[test]
fn a_checked_run_compares_buffers_with_their_variables_as_on_fibers() {
    let Some(program) = build("buffers.c") else { return };
    for case in [
        "stack_count",
        "static_count",
        "heap_count",
        "member",
        "heap_type",
        "in_flight",
        "window_scope",
    ] {
        let [fibers, processes] = ["fibers", "processes"].map(|it| {
            program.run_with(&format!("--machine bgl:2x1x1 --check --carrier {it}"), &[case])
        });
        assert!(fibers.status == 1 && fibers == processes, "{case}: {fibers:?}\n{processes:?}");
    }
}

#[test]
fn a_callback_may_end_its_process_or_jump_out() {
    let Some(program) = build("process/callbacks.c") else { return };
    for kind in ["scan", "copy", "handler", "query", "nested"] {
        for how in ["mpi_abort", "exit", "longjmp"] {
            let [fibers, processes] = ["fibers", "processes"].map(|it| {
                program.run_with(&format!("-n 2 --compute free --carrier {it}"), &[kind, how])
            });
            assert_eq!(fibers, processes, "{kind} {how}");
        }
    }
}

/// Builds stateful.cpp as `libstate.so` in a folder, with a compiler that knows nothing of midplane.
fn state_library(folder: &Path, flags: &[&str]) -> String {
    let library = folder.join("libstate.so");
    let mut compiler = command("c++");
    compiler
        .args(["-shared", "-fPIC", "-Wl,--as-needed"])
        .args(flags)
        .arg(source("process/stateful.cpp"));
    Ran::of(compiler.arg("-o").arg(&library)).success();
    library.to_str().unwrap().into()
}

#[test]
fn auto_takes_processes_for_what_a_process_has_and_images_stop_there() {
    if !has("c++") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let library = state_library(folder.path(), &[]);
    for (case, what, is_stopped) in [
        ("FOLDER", "changes its working folder", true),
        ("ENVIRONMENT", "changes its environment", true),
        ("LOCALE", "changes its locale", true),
        ("TIMER", "uses timers", true),
        ("SIGNAL", "handles signals", false),
        ("WIDE", "uses wide streams", true),
        ("USER", "changes its user", true),
        ("ITSELF", "looks for its own file", true),
        ("TIMED", "waits with a time limit", true),
        ("PLUGIN", "loads libraries", true),
        ("LIBRARY_STATE", "loads libstate.so, which keeps state", true),
    ] {
        let define = format!("-D{case}");
        let flags = [&*define, &library];
        let Some(program) =
            build_with("process/own.c", &flags[..1 + usize::from(case == "LIBRARY_STATE")])
        else {
            return;
        };
        fs::copy(&library, program.folder.path().join("libstate.so")).unwrap();
        let (json, printed) = json(&program, "-n 3", &[]);
        assert!(
            printed.ends_with("ok\n") && json["host"]["carrier"] == "processes",
            "{case}: {printed}{json}"
        );
        assert!(json["host"]["carrier_reason"].as_str().unwrap().contains(what), "{case}: {json}");
        assert_eq!(json["compute"], if case == "PLUGIN" { "measured" } else { "counted" });
        let forced = program.run_with("-n 3 --carrier fibers", &[]);
        let explains =
            forced.stderr.contains(what) && forced.stderr.contains("--carrier processes");
        assert!(forced.status != 0 && (explains || !is_stopped), "{case}: {forced:?}");
    }
}

#[test]
fn ranks_that_share_an_openblas_without_locks_take_turns() {
    if !has("cc") {
        return;
    }
    for (config, takes_turns) in [
        ("SINGLE_THREADED", true),
        ("USE_LOCKING SINGLE_THREADED", false),
        ("MAX_THREADS=64", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (library, mut compiler) = (folder.path().join("libopenblas.so.0"), command("cc"));
        compiler.args(["-shared", "-fPIC", "-Wl,-soname,libopenblas.so.0"]);
        compiler.arg(format!("-DLIBRARY=\"{config}\"")).arg(source("process/serial_blas.c"));
        Ran::of(compiler.arg("-o").arg(&library)).success();
        let run_path = format!("-Wl,-rpath,{}", folder.path().display());
        let flags = [library.to_str().unwrap(), &run_path];
        let Some(program) = build_with("process/serial_blas.c", &flags) else { return };
        for carrier in ["auto", "threads"] {
            let ran = program.run_with(&format!("-n 8 --jobs 2 --carrier {carrier}"), &[]);
            assert_eq!(ran.stderr.contains("take turns on one host core"), takes_turns, "{ran:?}");
            assert!(!takes_turns || ran.success() == "0 wrong\n");
        }
    }
}

#[test]
fn a_process_has_all_the_thread_keys_of_the_c_library() {
    let Some(program) = build_with("process/own.c", &["-DKEYS"]) else { return };
    assert_eq!(program.run_with("-n 2 --carrier processes", &[]).success(), "ok\n");
}

#[test]
fn exceptions_cross_error_handlers_and_libraries() {
    let Some(program) = build("process/throws.cpp") else { return };
    assert_eq!(program.run_with("-n 2", &[]).success(), "caught 200\n");
    let library = state_library(program.folder.path(), &["-DTHROWS"]);
    let Some(with_library) = build_with("process/throws.cpp", &["-DLIBRARY", &library]) else {
        return;
    };
    assert_eq!(with_library.run_with("-n 2", &[]).success(), "caught 202\n");
}

#[test]
fn threads_are_in_calls_at_once_and_the_summary_says_that_they_race() {
    let Some(program) = build_with("process/multiple.c", &["-pthread"]) else { return };
    let mut run = crate::foreign::midplane();
    let ran = Ran::of(run.args(["run", "-n", "2"]).arg(&program.path));
    assert!(
        ran.stderr.contains("may differ between runs, because of")
            && ran.stderr.contains("threads that race"),
        "{ran:?}"
    );
    assert_eq!(ran.success(), "ok\n");
    let stuck = program.run_with("-n 2", &["stuck"]);
    assert!(stuck.status == 1 && stuck.stderr.contains("deadlock"), "{stuck:?}");
    let forced = program.run_with("-n 2 --carrier threads", &["stuck"]);
    assert!(forced.status == 1 && forced.stderr.contains("a second thread of rank"), "{forced:?}");
}

#[test]
fn openmp_a_second_thread_and_a_spin_on_a_shared_window_need_no_flag() {
    for flags in [&["-DOPENMP", "-fopenmp"][..], &["-DSERIALIZED", "-pthread"], &[]] {
        let Some(program) = build_with("process/sharing.c", flags) else { return };
        for more in ["", "--jobs 1", "--jobs 1 --carrier processes"] {
            let ran = program.run_with(&format!("--machine bgl:1x1x1,mode=vn {more}"), &[]);
            assert_eq!(ran.success(), "ok\n", "{flags:?} {more}");
        }
    }
}

/// Waits until none of the processes is left whose numbers are in `lines`.
#[track_caller]
fn all_end(lines: &str) {
    let began = Instant::now();
    for pid in lines.lines() {
        while fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z"))
        {
            assert!(began.elapsed() < Duration::from_secs(60), "process {pid} is left");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_rank_that_dies_ends_the_run_with_its_name() {
    let Some(program) = build("process/own.c") else { return };
    for (args, status, words) in [
        (["kill", "wait"], 1, "SIGKILL"),
        (["kill", "child"], 1, "SIGKILL"),
        (["exit", "poll"], 5, "exited with status 5"),
        (["buffer", "wait"], 1, "the address 0x100000"),
    ] {
        let ran = program.run_with("-n 3 --carrier processes --compute free --jobs 1", &args);
        assert!(
            ran.status == status && ran.stderr.contains("rank 1") && ran.stderr.contains(words),
            "{ran:?}"
        );
        all_end(&ran.stdout);
    }
}

#[test]
fn no_process_is_left_when_midplane_is_killed() {
    let Some(program) = build("process/own.c") else { return };
    let mut run = Command::new(env!("CARGO_BIN_EXE_midplane"));
    run.env("MIDPLANE_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
    run.args(["run", "-q", "-n", "1", "--carrier", "processes"])
        .arg(&program.path)
        .args(["live", "child"]);
    let mut child = run.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let pids: Vec<String> = lines.take(2).map(Result::unwrap).collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(pids.len(), 2);
    all_end(&pids.join("\n"));
}

#[test]
fn a_rust_program_is_refused_processes() {
    let options = midplane::Options::new().carrier(midplane::Carrier::Processes).ranks(1);
    let error = midplane::Machine::default().run_with(&options, |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("cannot be processes"), "{error}");
}
