//! Fortran programs, which check themselves and print what is wrong.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, process};

use assert_cmd::Command;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fortran");

fn midplane(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_midplane"));
    command.current_dir(folder).timeout(Duration::from_secs(300));
    command
}

fn has_fortran() -> bool {
    let found = process::Command::new("gfortran").arg("--version").output().is_ok();
    if !found {
        assert!(env::var_os("CI").is_none(), "CI must provide gfortran");
        eprintln!("skipped: this test needs gfortran");
    }
    found
}

fn passes(sources: &[&str]) {
    if !has_fortran() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let sources = sources.iter().map(|name| Path::new(SOURCES).join(name));
    midplane(folder.path()).args(["fortran", "-O2", "-o", "p"]).args(sources).assert().success();
    for carrier in ["fibers", "threads"] {
        let run = ["run", "--machine", "bgl:2x2x2", "--carrier", carrier, "-n", "4", "./p"];
        midplane(folder.path()).args(run).assert().success().stdout("done\n");
    }
}

#[test]
fn fixed_form_with_the_header_and_the_old_calls_works() {
    passes(&["fixed.f"]);
}

#[test]
fn every_kind_of_argument_is_converted_through_the_module() {
    passes(&["free.f90"]);
}

#[test]
fn handles_cross_between_the_languages_under_a_profiling_layer() {
    passes(&["mixed.f90", "layer.c"]);
}

#[test]
fn the_module_refuses_a_call_without_its_error_argument() {
    if !has_fortran() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = "use mpi\ncall MPI_Barrier(MPI_COMM_WORLD)\nend\n";
    fs::write(folder.path().join("p.f90"), program).unwrap();
    let refusal = midplane(folder.path()).args(["fortran", "-c", "p.f90"]).assert().failure();
    assert!(String::from_utf8_lossy(&refusal.get_output().stderr).contains("ierror"));
}
