//! What is found wrong with C and Fortran programs.

use serde_json::Value;

use crate::foreign::{self, Built};

/// Each mistake of `mistakes.c`: its kind, whether an unchecked run shows it, and what is said.
const MISTAKES: [(&str, &str, bool, &str); 11] = [
    ("tag", "near_miss", true, "a message from rank 0 waits with tag 7, not 8"),
    ("argument", "failed_call", true, "the root cannot be 2"),
    ("types", "type_mismatch", true, "rank 0 sent MPI_FLOAT, and the receive expects MPI_INT"),
    ("collective", "collective_mismatch", false, "1 of MPI_DOUBLE, but rank 0 gives 2 of MPI_INT"),
    ("sending", "buffer_changed", false, "send buffer was written to in flight, before MPI_Wait"),
    ("receiving", "buffer_changed", false, "receive buffer was written to in flight"),
    ("reducing", "buffer_changed", false, "receive buffer was written to in flight"),
    ("overlap", "buffers_overlap", false, "overlaps the receive buffer of MPI_Irecv"),
    ("waiting", "never_completed", true, "its request was never completed"),
    ("stray", "never_received", true, "rank 1 never received its message with tag 3"),
    ("leaks", "never_freed", false, "was never freed"),
];

fn checked(program: &Built, args: &[&str]) -> (i32, Value) {
    let ran = program.run_with("--machine bgl:2x1x1 --check --json", args);
    (ran.status, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
}

#[test]
fn each_mistake_is_an_error_at_its_line_and_its_correction_is_none() {
    let Some(program) = foreign::build("mistakes.c") else { return };
    let path = foreign::source("mistakes.c");
    let source = std::fs::read_to_string(&path).unwrap();
    for (name, kind, is_always_on, text) in MISTAKES {
        let (status, report) = checked(&program, &[name]);
        let all = report["findings"].as_array().unwrap().iter();
        let found: Vec<_> = all.filter(|finding| finding["kind"] == kind).collect();
        let mut lines: Vec<_> = found.iter().map(|it| it["line"].as_str().unwrap()).collect();
        let marked =
            (1..).zip(source.lines()).filter(|it| it.1.ends_with(&format!("/* {name} */")));
        let mut marked: Vec<_> = marked.map(|it| format!("{}:{}", path.display(), it.0)).collect();
        lines.sort_unstable();
        marked.sort_unstable();
        assert_eq!(lines, marked, "{report:#}");
        assert!(status == 1 && found[0]["text"].as_str().unwrap().contains(text), "{report:#}");

        let plain = program.run_with("--machine bgl:2x1x1 --json", &[name]);
        assert_eq!(plain.stderr.contains(text), is_always_on, "{plain:?}");
        if report["error"].is_null() {
            let plain: Value = serde_json::from_str(&plain.success()).unwrap();
            assert!(plain["digest"].is_string() && plain["digest"] == report["digest"], "{name}");
        }

        let (status, report) = checked(&program, &[name, "corrected"]);
        assert_eq!((status, &report["findings"]), (0, &Value::Array(Vec::new())), "{name}");
    }
}

#[test]
fn a_kind_of_finding_can_be_left_out_and_the_others_stay() {
    let Some(program) = foreign::build("mistakes.c") else { return };
    let run =
        |flags: &str, name| program.run_with(&format!("--machine bgl:2x1x1 {flags}"), &[name]);
    let clean = foreign::Ran { status: 0, stdout: String::new(), stderr: String::new() };
    assert_eq!(run("--check --ignore type_mismatch,never_freed", "leaks"), clean);
    assert_eq!(run("--ignore never_freed --ignore never_received", "stray"), clean);
    assert_eq!(run("--check --ignore never_freed", "stray").status, 1);
    let mut by_variable = program.command("--machine bgl:2x1x1 --check", &["leaks"]);
    assert_eq!(foreign::Ran::of(by_variable.env("MIDPLANE_IGNORE", "never_freed")), clean);
    for name in ["leak", "deadlock"] {
        let ran = run(&format!("--ignore {name}"), "leaks");
        assert!(ran.status == 2 && ran.stderr.contains("never_freed"), "{ran:?}");
    }
    // An ordinary run keeps its leaks for the JSON.
    let ran = run("--json", "leaks");
    assert!(ran.stderr.is_empty() && ran.stdout.contains("never_freed"), "{ran:?}");
}

#[test]
fn without_debug_information_a_finding_names_the_function() {
    let Some(program) = foreign::build_with("mistakes.c", &["-g0"]) else { return };
    let (_, report) = checked(&program, &["stray"]);
    assert!(report["findings"][0]["line"].as_str().unwrap().starts_with("stray+0x"), "{report:#}");
}

#[test]
fn the_deadlock_of_a_fortran_program_gives_its_line() {
    let Some(program) = foreign::build("standoff.f90") else { return };
    let ran = program.run("bgl:4x4x4", 64, &[]);
    let line = ran.stderr.lines().nth(1).unwrap();
    let waits = "  ranks 0 to 62 in MPI_Recv, waiting for a message with tag 0 from rank+1 (";
    assert!(
        ran.status == 1 && line.starts_with(waits) && line.contains("standoff.f90:9,"),
        "{ran:?}"
    );
}
