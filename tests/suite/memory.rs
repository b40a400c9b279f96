//! Running out of the host's memory.

use std::fs;
use std::sync::LazyLock;

use crate::foreign::{Built, Ran, build, midplane};
use crate::heaps::limited;

static HOARD: LazyLock<Option<Built>> = LazyLock::new(|| build("process/hoard.c"));

/// A folder that looks like the root of cgroups, with a limit in this file of it.
pub fn cgroup(file: &str, mib: usize) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("memory")).unwrap();
    fs::write(root.path().join(file), format!("{}\n", mib << 20)).unwrap();
    root
}

#[test]
fn a_run_that_outgrows_its_cgroup_is_stopped_with_advice_and_loses_no_output() {
    let Some(hoard) = &*HOARD else { return };
    for (file, how) in [("memory.max", "calls"), ("memory/memory.limit_in_bytes", "alone")] {
        let root = cgroup(file, 128);
        // With swap, the kernel would not kill it.
        fs::write(root.path().join("memory.swap.max"), "0").unwrap();
        fs::write(root.path().join("memory/memory.memsw.limit_in_bytes"), "0").unwrap();
        let take = |mib| {
            let mut command = hoard.command("-n 2 --machine node:2", &[mib, how]);
            Ran::of(command.env("MIDPLANE_CGROUP_ROOT", root.path()))
        };
        assert_eq!(take("64").success(), "begun\n");
        let ran = take("2000");
        assert_eq!((ran.status, &*ran.stdout), (2, "begun\n"), "{ran:?}");
        let words = ["out of memory", "its cgroup allows 128 MiB", "fewer ranks", "--fold-memory"];
        assert!(words.iter().all(|it| ran.stderr.contains(it)), "{ran:?}");
    }
}

#[test]
fn a_machine_that_cannot_fit_its_cgroup_is_refused_at_once() {
    let (root, mut command) = (cgroup("memory.max", 128), midplane());
    command.args(["bench", "barrier", "--machine", "bgl:full"]);
    let ran = Ran::of(command.env("MIDPLANE_CGROUP_ROOT", root.path()));
    assert!(ran.status == 2 && ran.stderr.contains("choose a smaller machine"), "{ran:?}");
}

#[test]
fn an_allocation_that_the_host_refuses_is_named_with_what_to_lower() {
    let Some(hoard) = &*HOARD else { return };
    let run = |args| limited(hoard, "-v 450000", "-n 2 --machine node:2 --jobs 1", args);
    let ran = run("2000 alone");
    assert!(ran.status == 1 && ran.stderr.contains("had refused it 1048576 bytes"), "{ran:?}");
    let ran = limited(hoard, "-v 450000", "-n 2 --machine node:2 --compute free", "2000 alone");
    assert!(ran.status == 1 && ran.stderr.contains("had refused it memory; use"), "{ran:?}");
    let ran = run("600 messages");
    assert_eq!((ran.status, &*ran.stdout), (2, "begun\n"), "{ran:?}");
    assert!(
        ran.stderr.contains("out of memory") && ran.stderr.contains("--buffer-limit"),
        "{ran:?}"
    );
}
