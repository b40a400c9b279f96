//! Programs that were built for another MPI run as they are.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::foreign::{Built, Ran, command, has, source};

/// Builds a file of `tests/programs/` with a compiler that knows nothing of midplane.
fn built_by(compiler: impl AsRef<OsStr>, name: &str, flags: &[&str]) -> Built {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut compiler) = (folder.path().join("program"), command(compiler.as_ref()));
    Ran::of(
        compiler.current_dir(&folder).arg(source(name)).arg("-o").arg(&path).args(flags).arg("-lm"),
    )
    .success();
    Built { folder, path }
}

/// Asserts that a binary for MPICH prints here what it prints under MPICH's own mpirun.
fn is_as_under_mpich(compiler: &str, name: &str, ranks: usize, flags: &[&str]) {
    if has(compiler) {
        let (program, count) = (built_by(compiler, name, flags), ranks.to_string());
        let real = Ran::of(
            command("mpirun.mpich")
                .current_dir(&program.folder)
                .args(["-n", &count])
                .arg(&program.path),
        );
        assert_eq!(
            program.run_with(&format!("-n {ranks}"), &[]).success(),
            real.success(),
            "{name}"
        );
    }
}

#[test]
fn c_binaries_for_mpich_print_what_they_do_there() {
    for (name, ranks) in [
        ("messages.c", 2),
        ("requests.c", 2),
        ("random_types.c", 1),
        ("sessions.c", 4),
        ("partitioned.c", 2),
        ("constants.c", 2),
    ] {
        is_as_under_mpich("mpicc.mpich", name, ranks, &[]);
    }
    // MPICH 4.0.2 itself may print this one's "ok" and then never end, so it runs only here.
    if has("mpicc.mpich") {
        let program = built_by("mpicc.mpich", "process/multiple.c", &["-pthread", "-no-pie"]);
        assert_eq!(program.run_with("-n 2", &[]).success(), "ok\n");
    }
}

#[test]
fn the_fortran_and_cxx_libraries_of_mpich_run_on_top() {
    is_as_under_mpich("mpif90.mpich", "prebuilt.f90", 2, &[]);
    is_as_under_mpich("mpicxx.mpich", "prebuilt.cpp", 2, &[]);
    is_as_under_mpich("mpicxx.mpich", "process/throws.cpp", 2, &[]);
    if has("mpicxx.mpich") {
        let ran = built_by("mpicxx.mpich", "prebuilt.cpp", &[]).run_with("-n 2", &["throw"]);
        assert!(ran.status != 0 && ran.stderr.contains("lacks MPI::ERRORS_THROW"), "{ran:?}");
    }
}

#[test]
fn their_computation_is_measured_and_the_summary_says_so() {
    if !has("mpicc.mpich") {
        return;
    }
    let program = built_by("mpicc.mpich", "process/acts.c", &[]);
    let ran = Ran::of(
        crate::foreign::midplane().args(["run", "-n", "1"]).arg(&program.path).arg("compute"),
    );
    assert!(
        ran.stderr.contains("measured: the host's CPU time")
            && ran.stderr.contains("on processes, since"),
        "{ran:?}"
    );
    // No host does five million dependent steps in 100 us.
    assert!(ran.success().trim().parse::<f64>().unwrap() > 1e-4);
    let clocks = program.run_with("-n 2 --compute free", &["clocks"]).success();
    assert_eq!(clocks, "1000.750 1000.750 1000.750 1000.750 1000 1000\n".repeat(2));
    let forced = program.run_with("-n 1 --carrier fibers", &["compute"]);
    assert!(forced.status == 2 && forced.stderr.contains("--carrier processes"), "{forced:?}");
}

/// Those of MPICH 5 name their library by a run path, which would win over `LD_LIBRARY_PATH`.
#[test]
fn binaries_for_the_standard_abi_and_for_libmpi_12_run() {
    let Some(mpich) = std::env::var_os("MIDPLANE_MPICH5").map(PathBuf::from).filter(|_| has("cc"))
    else {
        return eprintln!("skipped: no MPICH 5 in MIDPLANE_MPICH5");
    };
    let [include, lib] = ["include", "lib"].map(|name| mpich.join(name).display().to_string());
    let paths = [
        format!("-I{include}"),
        format!("-L{lib}"),
        format!("-Wl,--disable-new-dtags,-rpath,{lib}"),
    ];
    for abi in [&["-lmpi"][..], &["-DMPI_ABI", "-lmpi_abi"]] {
        let program =
            built_by("cc", "messages.c", &[&paths.each_ref().map(String::as_str), abi].concat());
        assert_eq!(program.run_with("-n 2", &[]).success(), "ok\n");
    }
}

#[test]
fn a_binary_for_open_mpi_gets_advice() {
    if !has("cc") {
        return;
    }
    // Only the library's name tells Open MPI's binaries apart.
    let library =
        built_by("cc", "process/plugin.c", &["-shared", "-fPIC", "-Wl,-soname,libmpi.so.40"]);
    let program = built_by(
        "cc",
        "process/state.c",
        &["-DALONE", "-Wl,--no-as-needed", library.path.to_str().unwrap()],
    );
    let direct = program.run_with("-n 2", &[]);
    let behind_a_tool = program.run_with("-n 2 --carrier processes env", &[]);
    for ran in [direct, behind_a_tool] {
        assert!(
            ran.status == 2
                && ran.stderr.contains("built for Open MPI")
                && ran.stderr.contains("rebuild"),
            "{ran:?}"
        );
    }
}
