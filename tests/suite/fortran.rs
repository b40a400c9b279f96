//! Fortran programs, which check themselves and print what is wrong.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, process};

use assert_cmd::Command;

use crate::foreign::{self, Ran};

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

#[test]
fn the_2008_module_has_typed_handles_callbacks_large_counts_and_sections() {
    passes(&["modern.f90"]);
    if has_fortran() && foreign::has("mpif90.mpich") {
        let folder = tempfile::tempdir().unwrap();
        let mut build = foreign::command("mpif90.mpich");
        Ran::of(build.current_dir(&folder).arg(Path::new(SOURCES).join("modern.f90"))).success();
        let mut run = foreign::command("mpirun.mpich");
        assert_eq!(
            Ran::of(run.current_dir(&folder).args(["-n", "4", "./a.out"])).success(),
            "done\n"
        );
    }
}

#[test]
fn the_2008_module_refuses_a_pointer_to_components() {
    let Some(program) = foreign::build("../fortran/pointer_to_components.f90") else { return };
    let ran = program.run_with("-n 1", &[]);
    assert!(ran.status == 1 && ran.stderr.contains("pass a copy"), "{}", ran.stderr);
}

#[test]
fn the_2008_module_is_built_for_the_first_command_that_may_use_it() {
    if !has_fortran() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("old.f90", "include 'mpif.h'\nend\n"),
        ("new.f90", "include 'uses.inc'\ncall MPI_Barrier(MPI_INTEGER)\nend\n"),
        ("uses.inc", "USE MPI_F08\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let compile = |name| {
        Ran::of(
            midplane(folder.path()).env("MIDPLANE_CACHE", "cache").args(["fortran", "-c", name]),
        )
    };
    compile("old.f90").success();
    let mut cached = fs::read_dir(folder.path().join("cache")).unwrap().flatten();
    assert!(!cached.any(|entry| entry.file_name().to_string_lossy().starts_with("f08")));
    let refusal = compile("new.f90").stderr;
    assert!(refusal.contains("no specific subroutine for the generic"), "{refusal}");
}
