//! `midplane explore`, and `compare`, on programs in C.

use serde_json::{Value, json};

use crate::foreign::{self, Built, Ran};

fn explore(program: &Built, flags: &str, args: &[&str]) -> (i32, Value) {
    let mut command = foreign::midplane();
    command.args("explore --machine bgl:4x1x1,mesh -np 3 --json".split(' '));
    let ran = Ran::of(command.args(flags.split_whitespace()).arg(&program.path).args(args));
    (ran.status, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
}

#[test]
fn a_race_is_named_by_its_line_and_a_shell_replays_it() {
    let Some(program) = foreign::build("races.c") else { return };
    let awkward = "it's $HOME `and` --json\n";
    let (status, found) = explore(&program, "--runs=50 --seed 3", &["print", awkward]);
    assert_eq!((status, &found["bug"]["problem"]), (1, &json!("difference")));
    let source = std::fs::read_to_string(foreign::source("races.c")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("MPI_ANY_SOURCE")).unwrap();
    let cause = found["bug"]["causes"][0].as_str().unwrap();
    assert!(cause.starts_with("rank 0's 1st wildcard, MPI_Recv at "), "{cause}");
    assert!(cause.ends_with(&format!("races.c:{line}, matched rank 2 instead of rank 1")));

    for (last, replay) in [awkward, "it's $HOME"].map(|last| {
        (
            last,
            explore(&program, "", &["print", last]).1["bug"]["replay"].as_str().unwrap().to_owned(),
        )
    }) {
        let script = format!("midplane() {{ \"$0\" \"$@\"; }}; {replay}");
        let mut shell = foreign::command("bash");
        let printed =
            Ran::of(shell.args(["-c", &script, env!("CARGO_BIN_EXE_midplane")])).success();
        assert!(printed.starts_with(&format!("2 came first: {last}\n")), "{printed}");
    }
    assert_eq!(explore(&program, "--ignore-output", &["print", ""]).0, 0);
}

#[test]
fn crashes_deadlocks_and_checks_are_found_and_correct_programs_pass() {
    let Some(program) = foreign::build("races.c") else { return };
    for (flags, name, problem, schedule) in [
        ("", "crash", "failure", "pick=0:1"),
        ("", "send", "deadlock", "unbuffered"),
        ("--check", "leak", "failure", "pick=0:1"),
    ] {
        let (status, found) = explore(&program, flags, &[name]);
        let bug = &found["bug"];
        assert_eq!(
            (status, &bug["problem"], &bug["schedule"]),
            (1, &json!(problem), &json!(schedule))
        );
    }
    for (flags, name, matchings) in
        [("--check", "sum", 2), ("--check", "bsend", 1), ("", "leak", 2)]
    {
        let (status, found) = explore(&program, flags, &[name]);
        assert_eq!((status, &found["bug"]), (0, &Value::Null), "{name}");
        assert_eq!((&found["complete"], &found["matchings"]), (&json!(true), &json!(matchings)));
    }
}

#[test]
fn a_program_that_starts_no_ranks_is_refused() {
    let ran = Ran::of(foreign::midplane().args(["explore", "true"]));
    assert!(ran.status == 2 && ran.stderr.contains("started no ranks"), "{ran:?}");
}

#[test]
fn compare_runs_a_program_on_each_number_of_ranks() {
    let Some(program) = foreign::build("races.c") else { return };
    let mut command = foreign::midplane();
    command.args("compare --json --machine bgl:4x2x1 -n 3,5".split(' '));
    let printed = Ran::of(command.arg(&program.path).arg("sum")).success();
    let table: Value = serde_json::from_str(&printed).unwrap();
    for (row, ranks) in [(0, 3), (1, 5)] {
        let alone = program.run_with(&format!("--json --machine bgl:4x2x1 -n {ranks}"), &["sum"]);
        let alone: Value = serde_json::from_str(&alone.success()).unwrap();
        assert_eq!(table["rows"][row]["ranks"], ranks);
        assert_eq!(table["rows"][row]["time_us"], alone["simulated_us"]);
    }
}
