//! Each rank of a C, C++ or Fortran program is a process of its own, as far as it can tell.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use midplane::foreign::Program;
use midplane::{Machine, Options};

use crate::foreign::{Built, Ran, build, build_with, command, has, source};

const MACHINE: &str = "bgl:2x2x2";
const CARRIERS: [&str; 2] = ["--carrier fibers --jobs 1", "--carrier threads"];

static CASES: LazyLock<Option<Built>> = LazyLock::new(|| build("process/cases.c"));

fn acts() -> Option<Built> {
    build("process/acts.c")
}

/// The oracle is the same source as a plain process, with the C library's own getopt and rand.
#[test]
fn every_rank_has_its_own_variables_getopt_rand_strtok_and_errno() {
    let Some(program) = build("process/state.c") else { return };
    let alone = program.folder.path().join("alone");
    Ran::of(command("cc").arg("-DALONE").arg(source("process/state.c")).arg("-o").arg(&alone))
        .success();
    let lines = [
        "x -as3 --size 4 y --sil --si -z --colour=red -c -- -a w",
        "-a -s 5 - -cq --silent=1 -size=2 -sil --nothing v -s",
        "p q -- r --size",
        "-aa u --size",
    ];
    for (turn, letters) in ["as:c::", ":as:c::", "+as:c::", "-as:c::"].into_iter().enumerate() {
        for (line, style) in lines.iter().flat_map(|line| ["0", "1", "2"].map(|it| (line, it))) {
            let args: Vec<&str> = line.split(' ').collect();
            let variables = [("LETTERS", letters), ("STYLE", style)];
            let one = |rank| {
                Ran::of(command(&alone).args(&args).envs(variables).env("RANK", rank)).success()
            };
            let flags = format!("--machine {MACHINE} -n 3 {}", CARRIERS[turn % 2]);
            let together = Ran::of(program.command(&flags, &args).envs(variables)).success();
            let mut together: Vec<&str> = together.split_inclusive('\n').collect();
            together.sort_unstable();
            assert_eq!(together, ["0", "1", "2"].map(one), "{letters}, style {style}: {line}");
        }
    }
}

#[test]
fn lines_stay_whole_and_come_in_order_of_virtual_time() {
    let Some(acts) = acts() else { return };
    let ran = acts.run(MACHINE, 3, &["lines"]);
    assert_eq!(ran.stdout, "rank 2 ends\nrank 1 ends\nrank 0 ends\nlast 2\nlast 1\nlast 0");
    assert_eq!(ran.stderr, "error 2\nerror 1\nerror 0\n");
}

#[test]
fn output_comes_while_the_program_runs() {
    let Some(acts) = acts() else { return };
    let mut run = Command::new("timeout");
    run.args(["60", env!("CARGO_BIN_EXE_midplane"), "run", "-q", "-n", "2", "./program", "stream"]);
    let mut child = run.current_dir(&acts.folder).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    fs::write(acts.folder.path().join("seen"), "").unwrap();
    assert!(line == "waiting" && child.wait().unwrap().success());
}

#[test]
fn standard_input_goes_to_rank_0_and_each_rank_has_its_own_streams() {
    let Some(acts) = acts() else { return };
    let read = Ran::of(acts.command("-n 2", &["input"]).write_stdin("42!")).success();
    assert_eq!(read, "1 42 33\n-1 -1 -1\n");
    assert_eq!(acts.run(MACHINE, 4, &["files"]).success().lines().count(), 2);
    let log = |name| fs::read_to_string(acts.folder.path().join(name)).unwrap();
    assert_eq!([log("log1"), log("log2")], ["from 1\n", "never closed\n"]);
}

#[test]
fn exit_ends_one_rank_and_its_status_is_passed_on() {
    let Some(acts) = acts() else { return };
    let ran = acts.run(MACHINE, 4, &["exit"]);
    assert_eq!(ran.stdout, "handler 1\nstill here 2\nhandler 2\nstill here 3\nhandler 3\n");
    assert!(ran.status == 3 && ran.stderr.contains("rank 1 exited with status 3"), "{ran:?}");
}

#[test]
fn a_failure_names_the_rank_and_the_cause_and_loses_no_output() {
    let Some(acts) = acts() else { return };
    let text = fs::read_to_string(source("process/acts.c")).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("*nowhere = 1")).unwrap();
    let null =
        format!("SIGSEGV (segmentation fault) ({}:{line})", source("process/acts.c").display());
    for (how, status, words) in [
        ("null", 1, &*null),
        ("divide", 1, "SIGFPE"),
        ("library", 1, "in a shared library, rank 2 was killed by signal 11"),
        ("buffer", 1, "in an MPI call, rank 2 was killed by signal 11"),
        ("abort", 1, "SIGABRT"),
        ("assert", 1, "Assertion `rank == 0' failed"),
        ("raise", 1, "killed by signal 10"),
        ("mpi_abort", 7, "MPI_Abort with code 7"),
        ("exit", 5, "exited with status 5"),
        ("errx", 6, "program: no good"),
    ] {
        let ran = acts.run(MACHINE, 3, &["fail", how]);
        assert_eq!(
            (ran.status, &*ran.stdout),
            (status, "before 0\nbefore 1\nbefore 2\n"),
            "{ran:?}"
        );
        assert!(ran.stderr.contains(words) && ran.stderr.contains("rank 2"), "{ran:?}");
    }
}

#[test]
fn the_clocks_read_virtual_time_and_sleeping_advances_it() {
    let Some(acts) = acts() else { return };
    let printed = acts.run(MACHINE, 2, &["clocks"]).success();
    assert_eq!(printed, "1000.750 1000.750 1000.750 1000.750 1000 1000\n".repeat(2));
}

#[test]
fn computation_is_free_or_measured_on_request() {
    let Some(acts) = acts() else { return };
    let seconds =
        |flags| acts.run_with(flags, &["compute"]).success().trim().parse::<f64>().unwrap();
    assert!(seconds("-n 1 --compute free") < 1e-6);
    // No host does five million dependent steps in 100 us.
    assert!(seconds("-n 1 --compute measured") > 1e-4);
    assert!(seconds("-n 1 --compute measured --compute-scale 1e6") > 100.0);
    assert_eq!(acts.run_with("--compute measured --compute-scale 0", &["compute"]).status, 2);
}

#[test]
fn a_large_array_fits_on_the_stack_or_the_overflow_is_explained() {
    let Some(acts) = acts() else { return };
    let sums = |printed: String| printed.lines().map(|it| it.parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(sums(acts.run(MACHINE, 3, &["stack", "8000000"]).success()), 8000 * 6);
    for carrier in CARRIERS {
        let ran = acts.run_with(&format!("-n 3 {carrier}"), &["stack", "20000000"]);
        assert!(ran.status == 1 && ran.stderr.contains("rank 0"), "{ran:?}");
        assert!(ran.stderr.contains("overflowed its stack of 8192 KiB"), "{ran:?}");
        let ran =
            acts.run_with(&format!("-n 3 {carrier} --stack-size 20M"), &["stack", "20000000"]);
        assert_eq!(sums(ran.success()), 20_000 * 6);
    }
}

#[test]
fn ranks_that_share_a_mapping_still_have_their_own_images() {
    let Some(acts) = acts() else { return };
    let printed = acts.run_with("--machine bgl:16x16x17 -n 4099", &["hello"]).success();
    assert_eq!(printed, (0..4099).map(|rank| format!("{rank} of 4099\n")).collect::<String>());
}

#[test]
fn cxx_ranks_have_their_own_objects_exceptions_and_streams() {
    let Some(program) = build("process/objects.cpp") else { return };
    for carrier in CARRIERS {
        let ran = Ran::of(program.command(&format!("-n 3 {carrier}"), &[]).write_stdin("8"));
        let story = |rank| format!("{rank} built thrown{rank} local{rank}");
        let expected = format!("1 8\n{}\n2.0 -1\n{}\n3.00 -1\n{}\n", story(0), story(1), story(2));
        assert_eq!(ran.success(), expected);
    }
    let ran = program.run(MACHINE, 2, &["throw"]);
    assert!(ran.status == 1 && ran.stderr.contains("nobody catches this"), "{ran:?}");
    assert!(ran.stderr.contains("rank 1 failed") && ran.stderr.contains("SIGABRT"), "{ran:?}");
}

#[test]
fn fortran_ranks_have_their_own_common_blocks_and_units() {
    let Some(program) = build("process/units.f90") else { return };
    let [first, second] = CARRIERS.map(|carrier| {
        Ran::of(program.command(&format!("-n 3 {carrier}"), &["word"]).write_stdin("8\n"))
    });
    assert_eq!(first.stdout, "0 1 100 8 100 word\n1 12 101 -1 101 word\n2 23 102 -1 102 word\n");
    assert!(first.status == 3 && first.stderr.contains("STOP 3"), "{first:?}");
    // Its random numbers too.
    assert_eq!(first, second);
}

#[test]
fn rounding_traps_and_flags_stay_with_their_rank_and_out_of_mpi() {
    let Some(program) = build_with("process/float.c", &["-O1", "-frounding-math"]) else { return };
    for carrier in CARRIERS {
        for compute in ["counted", "free"] {
            let ran = program.run_with(&format!("-n 4 {carrier} --compute {compute}"), &[]);
            assert!(ran.stderr.contains("MPI_SUM rounds to nearest here"), "{}", ran.stderr);
            assert_eq!(ran.success(), "ok\n");
        }
    }
}

#[test]
fn auto_takes_fibers_unless_the_program_keeps_state_with_its_thread() {
    let host = |name: &str, flags: &[&str]| {
        let program = build_with(name, flags)?;
        let mut run = program.command("-n 4 --json", &[]);
        let json: serde_json::Value = serde_json::from_str(&Ran::of(&mut run).stdout).unwrap();
        let text = |key: &str| json["host"][key].as_str().unwrap_or_default().to_owned();
        Some(format!("{} {}", text("carrier"), text("carrier_reason")))
    };
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libmark.so");
    let mut compiler = command("cc");
    compiler
        .args(["-DLIBRARY", "-shared", "-fPIC", "-ftls-model=initial-exec", "-o"])
        .arg(&library);
    if has("cc") {
        Ran::of(compiler.arg(source("process/marks.c"))).success();
    }
    let marks = "process/marks.c";
    for (name, flags, expected) in [
        (marks, &["-DKEY"][..], "fibers "),
        (marks, &["-DMASK"], "threads the program calls sigprocmask"),
        (marks, &["-DTHREAD", "-pthread"], "processes the program starts threads"),
        (marks, &["-fopenmp"], "processes the program uses OpenMP"),
        (
            marks,
            &[library.to_str().unwrap()],
            "processes the program loads libmark.so, which keeps",
        ),
        ("process/objects.cpp", &[], "fibers "),
        ("process/heap.f90", &[], "fibers "),
    ] {
        let Some(host) = host(name, flags) else { continue };
        assert!(host.starts_with(expected), "{name} {flags:?}: {host}");
    }
}

#[test]
fn a_loaded_program_starts_afresh_in_every_run() {
    let Some(acts) = acts() else { return };
    let errors = Arc::new(Mutex::new(Vec::new()));
    let program = Program::load(&acts.path).unwrap().errors(errors.clone());
    let run = |args: &[&str], ranks| {
        let printed = Arc::new(Mutex::new(Vec::new()));
        let options = Options::new().ranks(ranks).output(printed.clone());
        let run = program.clone().args(args).run(&MACHINE.parse::<Machine>().unwrap(), &options);
        let printed = String::from_utf8(printed.lock().unwrap().clone()).unwrap();
        (run.map(|run| run.into_results()), printed)
    };
    let first = run(&["exit"], 3);
    assert_eq!(first, (Ok(vec![0, 3, 4]), "handler 1\nstill here 2\nhandler 2\n".into()));
    assert_eq!(run(&["fail", "assert"], 3).0.unwrap_err().rank(), Some(2));
    assert!(String::from_utf8_lossy(&errors.lock().unwrap()).contains("Assertion"));
    assert_eq!(run(&["exit"], 3), first);
}

fn case(name: &str, sizes: &[usize]) {
    let Some(cases) = &*CASES else { return };
    for machine in [MACHINE, "bgl:2x2x1,mode=vn", "rhinet2:8"] {
        for &ranks in sizes {
            assert_eq!(cases.run(machine, ranks, &[name]).success(), "ok\n");
        }
    }
}

#[test]
fn every_loop_that_polls_for_a_message_ends() {
    case("polling", &[3]);
}

#[test]
fn every_collective_works_in_place_on_one_rank() {
    case("in_place", &[1, 3]);
}

#[test]
fn a_reduction_that_does_not_commute_is_in_rank_order_at_every_root() {
    case("in_order", &[2, 5]);
}

#[test]
fn a_broadcast_carries_2_to_the_29_ints() {
    let Some(cases) = &*CASES else { return };
    assert_eq!(cases.run_with("--machine bgl:2x1x1", &["huge"]).success(), "ok\n");
}
