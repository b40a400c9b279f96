//! Windows and files in C programs.

use std::fs;

use crate::foreign;

#[test]
fn one_sided_calls_work_on_every_network_and_take_the_same_time_when_checked() {
    let Some(program) = foreign::build("windows.c") else { return };
    for (machine, ranks) in [("bgl:2x2x2", 5), ("bgl:2x1x1,mode=vn", 4), ("rhinet2:3", 3)] {
        // Each run has other addresses on the host, so this also shows that none reaches a time.
        let plain = program.run(machine, ranks, &[]).success();
        assert!(plain.starts_with("right at 0.0"), "{plain}");
        let checked = program.run_with(&format!("--check --machine {machine} -n {ranks}"), &[]);
        assert_eq!(checked.success(), plain);
    }
}

#[test]
fn each_one_sided_mistake_is_named_with_its_line() {
    let Some(program) = foreign::build("window_bugs.c") else { return };
    let run = |bug| program.run_with("--check --machine bgl:3x1x1 -n 3", &[bug]);
    assert_eq!(run("none").success(), "");
    for (bug, words, line) in [
        ("changed", "its buffer was changed", 14),
        ("reused", "still in use by MPI_Put", 16),
        ("two puts", "conflicts with MPI_Put", 17),
        ("store", "stores to the same bytes", 14),
        ("result changed", "its buffer was changed", 25),
        ("open", "accesses since the last fence are open", 27),
        ("shared lock", "conflicts with MPI_", 33),
        ("no flush", "its own; complete one", 34),
        ("leak", "never freed", 12),
    ] {
        let foreign::Ran { status, stderr, .. } = run(bug);
        assert_ne!(status, 0, "{bug}");
        let place = format!("window_bugs.c:{line}");
        assert!(stderr.contains(words) && stderr.contains(&place), "{bug}: {stderr}");
    }
}

#[test]
fn views_pointers_and_representations_put_each_byte_in_its_place() {
    let Some(program) = foreign::build("files.c") else { return };
    for machine in ["bgl:2x2x1", "bgl:2x2x1,io.buffer=256", "rhinet2:4"] {
        program.run(machine, 4, &[]).success();
        for (name, contents) in
            [("matrix", "#abcdefghijklmnop"), ("log", "0122343456..."), ("portable", "A0A1A2A3")]
        {
            let path = program.folder.path().join(name);
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
            fs::remove_file(path).unwrap();
        }
    }
}
