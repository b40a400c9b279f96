//! `--fold-memory`: ranks share their large allocations.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::foreign::{Built, Ran, build_with, midplane};
use crate::memory::cgroup;

const WARNING: &str = "the program's numbers are wrong";

static STENCIL: LazyLock<Option<Built>> = LazyLock::new(|| build_with("stencil.c", &["-O2"]));

#[test]
fn folding_changes_the_numbers_and_not_the_time() {
    let Some(stencil) = &*STENCIL else { return };
    for machine in ["bgl:2x2x2", "fattree:2,ppn=4"] {
        let [plain, folded] = ["", "--fold-memory"].map(|flag| {
            let ran =
                stencil.run_with(&format!("--json --machine {machine} {flag}"), &["64", "80", "3"]);
            let sum = ran.stderr.lines().last().unwrap_or_default().to_owned();
            (sum, serde_json::from_str::<Value>(&ran.success()).unwrap())
        });
        assert_ne!(plain.0, folded.0);
        for key in ["simulated_us", "computing_us", "digest", "counters"] {
            assert_eq!(plain.1[key], folded.1[key], "{key} on {machine}");
        }
        assert!(plain.1["folded"].is_null());
        assert!(folded.1["folded"].as_str().unwrap().contains(WARNING));
    }
}

/// One rank shares with nobody, so the run without folding is its oracle.
#[test]
fn folded_blocks_are_zeroed_resized_and_freed_like_others() {
    let Some(stencil) = &*STENCIL else { return };
    let sum = |flags| stencil.run_with(&format!("-n 1 {flags}"), &["64", "80", "3"]).success();
    for flags in ["--fold-memory", "--fold-memory=4K", "--fold-memory --compute free"] {
        assert_eq!(sum(flags), sum(""), "{flags}");
    }
}

#[test]
fn a_folded_job_takes_the_memory_of_one_rank() {
    let Some(stencil) = &*STENCIL else { return };
    // 128 ranks have two grids of 8 MiB each, which is 2 GiB.
    let root = cgroup("memory.max", 200);
    fs::write(root.path().join("memory.swap.max"), "0").unwrap();
    let status = |flag| {
        let mut command =
            stencil.command(&format!("--machine bgl:8x4x4 {flag}"), &["32", "1024", "1"]);
        Ran::of(command.env("MIDPLANE_CGROUP_ROOT", root.path())).status
    };
    assert_eq!([status("--fold-memory"), status("")], [0, 2]);
}

#[test]
fn every_output_says_that_the_numbers_are_wrong() {
    let Some(stencil) = &*STENCIL else { return };
    let report = stencil.folder.path().join("folded.html");
    let mut command = midplane();
    command.args(["run", "-n", "2", "--fold-memory", "--report"]).arg(&report).arg(&stencil.path);
    let ran = Ran::of(command.args(["64", "8", "1"]));
    let says = |start| ran.stderr.lines().any(|it| it.starts_with(start) && it.contains(WARNING));
    assert!(says("midplane: warning") && says("folded"), "{ran:?}");
    assert!(fs::read_to_string(report).unwrap().contains("numbers are wrong"));
    assert!(stencil.run_with("-n 2 --fold-memory", &["8", "8", "1"]).stderr.contains(WARNING));
}

#[test]
fn folding_is_refused_with_checks_and_for_small_blocks() {
    let Some(stencil) = &*STENCIL else { return };
    for (flags, advice) in [("--fold-memory --check", "leave out"), ("--fold-memory=8", "=4K")] {
        let ran = stencil.run_with(&format!("-n 2 {flags}"), &["8", "8", "1"]);
        assert!(ran.status == 2 && ran.stderr.contains(advice), "{ran:?}");
    }
}
