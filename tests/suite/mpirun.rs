//! What scripts pass to `mpirun`, and the tools that they put around a program.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::foreign::{Built, Ran, build, build_with, has, midplane};

/// `midplane run --quiet` with the words of a line, in the program's folder.
fn mpirun(program: &Built, line: &str) -> Ran {
    let words = shlex::split(line).unwrap();
    Ran::of(midplane().current_dir(&program.folder).args(["run", "--quiet"]).args(words))
}

fn sorted(ran: Ran) -> String {
    let mut lines: Vec<String> = ran.success().lines().map(Into::into).collect();
    lines.sort();
    lines.join(", ")
}

#[test]
fn the_flags_of_mpich_and_open_mpi_do_what_they_do_there() {
    let Some(program) = build("process/parts.c") else { return };
    let folder = program.folder.path();
    fs::create_dir(folder.join("there")).unwrap();
    fs::write(folder.join("hosts"), "# two of them\na slots=1\nb:1\n").unwrap();
    fs::write(folder.join("wrap"), "#!/bin/sh\nCOLOUR=$PMI_RANK \"$@\"\n").unwrap();
    fs::set_permissions(folder.join("wrap"), fs::Permissions::from_mode(0o755)).unwrap();
    let (plain, red) = ("0/2 0 - - here, 1/2 0 - - here", "0/2 0 - red here, 1/2 0 - red here");
    for (line, expected) in [
        ("-host a,b ./program", plain),
        ("--host localhost:4 -np 2 --bind-to core --map-by node --mca a b ./program", plain),
        ("-hostfile hosts ./program", plain),
        ("-hosts a -ppn 2 --machine fattree:2 ./program", plain),
        ("-n 2 -x COLOUR=red -x PATH ./program", red),
        ("-n 2 -env COLOUR red ./program", red),
        ("-genv COLOUR=red -n 2 ./program", red),
        ("-l -n 2 ./program", "[0] 0/2 0 - - here, [1] 1/2 0 - - here"),
        ("-n 1 -wdir there ./program -l", "0/1 0 -l - there"),
        ("-n 1 ./program a : -np 2 ./program b", "0/3 0 a - here, 1/3 1 b - here, 2/3 1 b - here"),
        (
            "-genv COLOUR red ./program : -env COLOUR blue -wdir there ./program",
            "0/2 0 - red here, 1/2 1 - blue there",
        ),
        ("-n 2 --carrier processes ./wrap ./program", "0/2 0 - 0 here, 1/2 0 - 1 here"),
    ] {
        assert_eq!(sorted(mpirun(&program, line)), expected, "{line}");
    }
    assert!(mpirun(&program, "--version").success().starts_with("midplane "));
}

#[test]
fn a_flag_that_is_unknown_or_incomplete_is_an_error() {
    let Some(program) = build("process/parts.c") else { return };
    for line in [
        "-hostess a",
        "-helpful",
        "--nothing",
        "-qx",
        "-hostfile missing",
        "-host a:b",
        "-n 1 ./program : -bad",
        "-n 1 :",
        "-wdir missing -n 1",
    ] {
        let ran = mpirun(&program, &format!("{line} ./program"));
        assert!(ran.status == 2 && ran.stdout.is_empty(), "{line}: {ran:?}");
    }
}

#[test]
fn a_preloaded_tool_sees_the_calls() {
    let tool = build_with("process/parts.c", &["-DTOOL", "-shared"]);
    let (Some(program), Some(tool)) = (build("process/parts.c"), tool) else { return };
    let ran = mpirun(&program, &format!("-n 2 -x LD_PRELOAD={} ./program", tool.path.display()));
    assert_eq!(sorted(ran), "0/2 0 - - here, 1/2 0 - - here, barrier, barrier");
}

#[test]
fn gdb_stops_one_rank_at_a_breakpoint_while_virtual_time_stands_still() {
    let Some(program) = build("process/parts.c").filter(|_| has("gdb")) else { return };
    let gdb = "gdb -batch -ex 'break overrun' -ex run -ex bt -ex 'shell sleep 0.5' -ex continue";
    let ran = mpirun(&program, &format!("--json -n 2 ./program : -n 1 {gdb} ./program"));
    assert!(
        ran.stderr.contains("overrun (index=") && ran.stderr.contains("in main"),
        "{}",
        ran.stderr
    );
    assert!(ran.stderr.contains("2/3 1 - - here"), "{ran:?}");
    let json: serde_json::Value = serde_json::from_str(&ran.success()).unwrap();
    assert!(json["simulated_us"].as_f64().unwrap() < 4e5, "{json}");
    let ran = Ran::of(
        program
            .command("-n 2 --gdb 1", &[])
            .write_stdin("break overrun\nrun\nup\nprint rank\ncontinue\n"),
    );
    assert!(ran.success().contains("$1 = 1"));
}

#[test]
fn addresssanitizer_and_valgrind_find_an_overrun_and_nothing_else() {
    let Some(sanitized) = build_with("process/parts.c", &["-fsanitize=address"]) else { return };
    let Some(plain) = build("process/parts.c").filter(|_| has("valgrind")) else { return };
    for (program, tool, words) in [
        (sanitized, "", "heap-buffer-overflow"),
        (plain, "valgrind -q --error-exitcode=3", "Invalid read"),
    ] {
        let clean = mpirun(&program, &format!("-n 2 {tool} ./program"));
        assert!(clean.status == 0 && clean.stderr.is_empty(), "{clean:?}");
        let ran = mpirun(&program, &format!("-n 2 {tool} ./program overrun"));
        assert!(
            ran.status != 0 && ran.stderr.contains(words) && ran.stderr.contains("parts.c:"),
            "{ran:?}"
        );
    }
}
