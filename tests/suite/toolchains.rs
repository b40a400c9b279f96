//! Programs build and run rightly with the compilers, linkers and run-time libraries that hosts have.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::foreign::{Built, Ran, build_with, command, has, midplane, source};

const MACHINE: &str = "bgl:2x2x1";
const UNITS: &str = "0 1 100 -1 100 \n1 12 101 -1 101 \n";
const OBJECTS: &str = "1 -1\n0 built thrown0 local0\n2.0 -1\n1 built thrown1 local1\n";

/// Runs a wrapper with `compiler` in place of the system's, on files of `tests/programs/process/`.
fn build_by(wrapper: &str, compiler: &Path, files: &[&str], flags: &[&str]) -> Built {
    let variable = match wrapper {
        "cc" => "MIDPLANE_CC",
        "c++" => "MIDPLANE_CXX",
        _ => "MIDPLANE_FC",
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let mut command = midplane();
    command.current_dir(&folder).env(variable, compiler).arg(wrapper);
    command.args(files.iter().map(|name| source(&format!("process/{name}")))).args(flags);
    Ran::of(command.arg("-o").arg(&path)).success();
    Built { folder, path }
}

/// A compiler that is a script. It keeps its file between test runs, so what the wrappers have
/// built with it stays in their cache.
fn script(name: &str, text: &str) -> std::path::PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let text = format!("#!/bin/sh\n{text}\n");
    if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
        // A child writes it. Another test's fork could inherit a descriptor of ours, and a file
        // that is open for writing cannot be run.
        Ran::of(command("tee").arg(&path).write_stdin(text)).success();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    path
}

fn sorted(printed: String) -> Vec<String> {
    let mut lines: Vec<String> = printed.lines().map(String::from).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn a_compiler_without_default_pie_links_programs_that_also_start_by_themselves() {
    if !has("g++") {
        return;
    }
    let compiler = script("g++-without-pie", "exec g++ -fno-pie -no-pie \"$@\"");
    let program = build_by("c++", &compiler, &["objects.cpp"], &[]);
    assert_eq!(program.run(MACHINE, 2, &[]).success(), OBJECTS);
    assert_eq!(Ran::of(&mut command(&program.path)).success(), "1 -1\n0 built thrown0 local0\n");
}

/// The oracle is a plain process for each rank, whose thread-locals the system's loader provides.
#[test]
fn thread_locals_are_private_with_every_linker_and_with_tls_descriptors() {
    if !has("gcc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (file, alone) = (source("process/locals.c"), folder.path().join("alone"));
    let library = folder.path().join("liblocals.so");
    let flags = ["-O2", "-mtls-dialect=gnu2", "-pthread", library.to_str().unwrap()];
    let mut shared = command("gcc");
    shared.args(&flags[..2]).args(["-DLIBRARY", "-shared", "-fPIC"]).arg(&file);
    Ran::of(shared.arg("-o").arg(&library)).success();
    Ran::of(command("gcc").arg("-DALONE").arg(&file).args(flags).arg("-o").arg(&alone)).success();
    let one = |rank| Ran::of(command(&alone).arg(rank)).success();
    let expected = sorted(["0", "1", "2"].map(one).concat());
    for linker in ["bfd", "gold", "lld", "mold"] {
        if has(&format!("ld.{linker}")) {
            let choice = format!("-fuse-ld={linker}");
            let flags = [&flags[..], &[&choice]].concat();
            let program = build_by("cc", "gcc".as_ref(), &["locals.c"], &flags);
            assert_eq!(sorted(program.run(MACHINE, 3, &[]).success()), expected, "{linker}");
            assert_eq!(sorted(Ran::of(&mut command(&program.path)).success()), expected[..1]);
        }
    }
}

#[test]
fn a_trampoline_that_the_linker_has_not_allowed_is_explained_and_the_fix_works() {
    if !has("ld.lld") {
        return;
    }
    let Some(program) = build_with("process/units.f90", &["-fuse-ld=lld"]) else { return };
    let ran = program.run_with("-n 2", &[]);
    assert!(ran.status == 1 && ran.stderr.contains("link with -Wl,-z,execstack"), "{ran:?}");
    let program = build_with("process/units.f90", &["-fuse-ld=lld", "-Wl,-z,execstack"]).unwrap();
    assert_eq!(program.run(MACHINE, 2, &[]).stdout, UNITS);
}

#[test]
fn with_libcxx_ranks_have_their_own_objects_exceptions_and_streams() {
    let mut probe = std::process::Command::new("clang++");
    probe.args(["-stdlib=libc++", "-include", "version", "-E", "-xc++", "/dev/null"]);
    let is_there = probe.output().is_ok_and(|it| it.status.success());
    if has(if is_there { "clang++" } else { "libc++" }) {
        let program = build_by("c++", "clang++".as_ref(), &["objects.cpp"], &["-stdlib=libc++"]);
        assert_eq!(program.run(MACHINE, 2, &[]).success(), OBJECTS);
    }
}

#[test]
fn a_gfortran_before_version_10_gets_no_flag_that_it_lacks() {
    if !has("gfortran") {
        return;
    }
    let text = "case \"$*\" in *-fallow-argument-mismatch*) exit 1;; esac\nexec gfortran \"$@\"";
    let program = build_by("fortran", &script("old-gfortran", text), &["units.f90"], &[]);
    assert_eq!(program.run(MACHINE, 2, &[]).stdout, UNITS);
}

#[test]
fn linking_for_gprof_stops_with_the_cause_and_what_to_use_instead() {
    if !has("cc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut link = midplane();
    link.current_dir(&folder).args(["cc", "-pg"]).arg(source("process/acts.c"));
    let ran = Ran::of(&mut link);
    assert!(ran.status == 2 && ran.stderr.contains("gprof") && ran.stderr.contains("--report"));
}
