//! A checked run compares buffers and windows with the variables and blocks that they lie in.

use serde_json::Value;

use crate::foreign::{self, Built, Ran};

const OVERRUN: &str = "buffer_overrun";
const TYPE: &str = "buffer_type";
const FREED: &str = "buffer_freed";

/// Each mistake of `buffers.c`: its kind, whether it is found without `-g`, and what is said with it.
const MISTAKES: [(&str, &str, bool, &str); 26] = [
    ("stack_count", OVERRUN, false, "4 bytes past the end of `values`, which has 20"),
    ("outer_frame", OVERRUN, false, "4 bytes past the end of `values`, which has 12"),
    ("sized_later", OVERRUN, false, "8 bytes past the end of `values`, which has 24"),
    ("far_count", OVERRUN, true, "40000000 bytes past the end of `values`"),
    ("static_count", OVERRUN, true, "4 bytes past the end of `table`, which has 24"),
    ("heap_count", OVERRUN, true, "1 byte past the end of a heap block of 9"),
    ("stride", OVERRUN, false, "8 bytes past the end of `matrix`, which has 96"),
    ("displacement", OVERRUN, true, "4 bytes past the end of `table`"),
    ("packing", OVERRUN, false, "4 bytes past the end of `packed`, which has 8"),
    ("stack_type", TYPE, false, "`sum` holds float where the datatype has MPI_INT"),
    ("sign", TYPE, false, "`table` holds int where the datatype has MPI_UNSIGNED"),
    ("member", TYPE, false, "`two` holds float where the datatype has MPI_INT"),
    ("padding", TYPE, false, "holds double that the datatype's MPI_DOUBLE covers only in part"),
    ("varied_type", TYPE, false, "`sent` holds long"),
    ("unset", FREED, true, "is at an address that has no memory"),
    ("heap_type", TYPE, false, "`values` holds double where the datatype has MPI_FLOAT"),
    ("static_pointer", TYPE, false, "`shared_pointer` holds double"),
    ("member_pointer", TYPE, false, "`values` holds double"),
    ("after_free", FREED, true, "is in no block of the heap"),
    ("in_flight", FREED, true, "its send buffer was freed before MPI_Wait"),
    ("window_size", OVERRUN, false, "its memory reaches 1 byte past the end of `cells`"),
    ("window_freed", FREED, true, "its memory was freed before MPI_Win_free"),
    ("window_accessed", FREED, true, ", and is accessed afterwards"),
    ("window_returned", FREED, true, "its memory, `cells`, went out of scope before MPI_Win_free"),
    ("window_scope", FREED, false, "its memory, `cells`, went out of scope before MPI_Win_free"),
    ("lock_in_fences", "epochs_overlap", true, "its epoch lies within a fence's"),
];

/// The exit code and the findings.
fn checked(program: &Built, flags: &str, args: &[&str]) -> (i32, Vec<Value>) {
    let ran = program.run_with(&format!("--machine bgl:2x1x1 --check --json {flags}"), args);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    (ran.status, report["findings"].as_array().unwrap().clone())
}

/// Asserts that a mistake is found at the line whose comment names it, and its correction is not.
fn assert_found(program: &Built, file: &str, (name, kind, text): (&str, &str, &str)) {
    let source = std::fs::read_to_string(foreign::source(file)).unwrap();
    let is_marked = |line: &str| line.split(' ').any(|word| word == name);
    let place = format!("{file}:{}", 1 + source.lines().position(is_marked).unwrap());
    let (status, found) = checked(program, "", &[name]);
    let is_right = |it: &Value| {
        it["kind"] == kind
            && it["line"].as_str().unwrap().ends_with(&place)
            && it["text"].as_str().unwrap().contains(text)
    };
    assert!(status == 1 && found.first().is_some_and(is_right), "{name}: {found:#?}");
    assert!(found.iter().all(is_right), "{name}: {found:#?}");
    assert_eq!(checked(program, "", &[name, "corrected"]), (0, Vec::new()), "{name}");
}

/// A C file as gcc and clang build it, with and without optimisation.
fn builds(file: &str) -> impl Iterator<Item = (Built, bool)> {
    let compilers = ["gcc", "clang"].into_iter().filter(|it| foreign::has(it));
    compilers.flat_map(|it| [(it, "-O0"), (it, "-O2")]).map(move |(compiler, level)| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("program");
        let mut command = foreign::midplane();
        command.env("MIDPLANE_CC", compiler).args(["cc", "-g", level]).arg(foreign::source(file));
        // After a tail call, a finding would name the line of the caller's caller.
        command.arg("-fno-optimize-sibling-calls");
        Ran::of(command.arg("-o").arg(&path)).success();
        println!("{compiler} {level}");
        (Built { folder, path }, level != "-O0")
    })
}

#[test]
fn each_wrong_buffer_is_an_error_at_its_line_and_its_correction_is_none() {
    for (program, is_optimised) in builds("buffers.c") {
        for (name, kind, _, text) in MISTAKES {
            // Optimised code keeps neither its scopes apart, nor a bound that it needs no more.
            if is_optimised && ["window_scope", "sized_later"].contains(&name) {
                assert_eq!(checked(&program, "", &[name, "corrected"]), (0, Vec::new()), "{name}");
            } else {
                assert_found(&program, "buffers.c", (name, kind, text));
            }
        }
    }
}

#[test]
fn without_debug_information_symbols_blocks_and_frames_still_give_sizes() {
    let Some(program) = foreign::build_with("buffers.c", &["-g0", "-O2"]) else { return };
    for (name, kind, ..) in MISTAKES.into_iter().filter(|it| it.2) {
        let (status, found) = checked(&program, "--compute free --carrier threads", &[name]);
        assert!(status == 1 && found[0]["kind"] == kind, "{name}: {found:#?}");
    }
}

#[test]
fn memory_that_ends_after_a_window_s_last_access_is_only_a_warning() {
    let Some(program) = foreign::build("buffers.c") else { return };
    let (status, found) = checked(&program, "", &["window_accessed", "late"]);
    let [late] = &found[..] else { panic!("{found:#?}") };
    assert!(status == 0 && late["kind"] == "window_freed_late" && late["severity"] == "warning");
}

#[test]
fn buffers_that_only_look_wrong_give_no_finding() {
    for (program, _) in builds("odd_buffers.c") {
        assert_eq!(checked(&program, "", &[]), (0, Vec::new()));
    }
}

#[test]
fn the_arrays_of_fortran_and_the_containers_of_cxx_are_known() {
    let past = "bytes past the end of";
    for (file, level) in
        ["buffers.f90", "buffers.cpp"].into_iter().flat_map(|it| [(it, "-O0"), (it, "-O2")])
    {
        let Some(program) = foreign::build_with(file, &[level]) else { continue };
        println!("{file} {level}");
        assert_found(&program, file, ("stack_count", OVERRUN, "`values`, which has 20"));
        assert_found(&program, file, ("heap_count", OVERRUN, past));
        // Optimised Fortran has no descriptor for an array that stays within its routine.
        if (file, level) != ("buffers.f90", "-O2") {
            assert_found(&program, file, ("heap_type", TYPE, "where the datatype has"));
        }
        if file.ends_with("f90") {
            assert_found(&program, file, ("static_count", OVERRUN, "`sizes_`, which has 12"));
        }
    }
}

#[test]
fn an_ignored_overrun_lets_the_run_go_on_as_an_unchecked_one() {
    let Some(program) = foreign::build("buffers.c") else { return };
    let [plain, ignoring] = ["", "--check --ignore buffer_overrun"].map(|flags| {
        let ran = program.run_with(&format!("--machine bgl:2x1x1 --json {flags}"), &["heap_count"]);
        let report: Value = serde_json::from_str(&ran.success()).unwrap();
        ["findings", "digest", "simulated_us"].map(|key| report[key].clone())
    });
    assert!(plain == ignoring && plain[0] == Value::Array(Vec::new()), "{plain:?} {ignoring:?}");
}
