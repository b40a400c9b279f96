//! The stencil's checkpoints.

use std::fs;
use std::process::{Command, Stdio};

use crate::cli::{command, fails, json};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-format-1");

/// A folder, and the path of a checkpoint in it.
fn place() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved").display().to_string();
    (folder, path)
}

#[test]
fn every_kind_restarts_on_any_machine_and_reaches_the_same_checksum() {
    let (_folder, path) = place();
    for problem in
        ["heat2d --grid 23x9", "heat3d --grid 9x7x11", "wave3d --grid 9x10x7", "life --grid 31x17"]
    {
        let stencil = |rest: &str| json(&format!("stencil --kind {problem} {rest}"));
        let expected = stencil("--steps 9 --machine bgl:1x1x1");
        stencil(&format!("--steps 5 --machine bgl:3x2x2 --checkpoint {path} --checkpoint-every 2"));
        for machine in ["3x2x2", "1x1x1", "5x1x3"] {
            let run = stencil(&format!("--steps 9 --machine bgl:{machine} --restart {path}"));
            assert_eq!((&run["checksum"], &run["first_step"]), (&expected["checksum"], &5.into()));
        }
    }
}

#[test]
fn a_checkpoint_of_format_1_is_read_and_written_alike() {
    let (_folder, path) = place();
    let problem = "stencil --kind wave3d --grid 6x5x4 --machine bgl:2x2x1";
    let restarted = json(&format!("{problem} --steps 7 --restart {FIXTURE}"));
    assert_eq!(restarted["checksum"], json(&format!("{problem} --steps 7"))["checksum"]);
    json(&format!("{problem} --steps 3 --checkpoint {path}"));
    assert_eq!(fs::read(path).unwrap(), fs::read(FIXTURE).unwrap());
}

#[test]
fn a_checkpoint_that_will_not_do_is_refused_with_the_reason() {
    let ((_folder, path), whole) = (place(), fs::read(FIXTURE).unwrap());
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    let problem =
        format!("stencil --kind wave3d --grid 6x5x4 --machine bgl:2x1x1 --restart {path}");
    for (bytes, words) in [
        (vec![], "no checkpoint"),
        (flipped(0), "no checkpoint"),
        (flipped(8), "it has format 3"),
        (flipped(72), "it is damaged"),
        (whole[..50].to_vec(), "it is damaged"),
        (whole[..1000].to_vec(), "it has 1000 bytes and not 2016"),
        (flipped(2000), "its cells are damaged"),
    ] {
        fs::write(&path, bytes).unwrap();
        fails(&problem, 2, words);
    }
    fs::write(&path, whole).unwrap();
    fails(&format!("{problem} --steps 2"), 2, "--steps 3 or more");
    fails(&format!("stencil --restart {path}"), 2, "use --kind wave3d --grid 6x5x4");
    fails("stencil --checkpoint no/such/file", 2, "its folder does not exist");
}

#[test]
fn a_death_or_a_full_disk_in_mid_write_leaves_the_last_checkpoint_whole() {
    let (_folder, path) = place();
    let (problem, partial) = ("stencil --grid 40 --machine bgl:2x2x2", format!("{path}.partial"));
    json(&format!("{problem} --steps 2 --checkpoint {path}"));
    let saved = fs::read(&path).unwrap();
    let again = format!("{problem} --steps 4 --checkpoint {path}");

    fails(&format!("{again} --fault dead-node=1,1,1@3ms"), 1, "node 1,1,1 died");
    assert!((1..saved.len() as u64).contains(&fs::metadata(&partial).unwrap().len()));
    assert!(fs::read(&path).unwrap() == saved);

    // A limit on the size of files refuses writes as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 200; exec \"$0\" {again}");
    let mut limited = Command::new("bash");
    let full = limited.args(["-c", &script, env!("CARGO_BIN_EXE_midplane")]).output().unwrap();
    assert_eq!(full.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&full.stderr).contains(&format!("cannot write {partial}")));
    assert!(fs::read(&path).unwrap() == saved && !fs::exists(&partial).unwrap());
}

#[test]
fn a_process_that_is_killed_while_it_saves_can_be_resumed() {
    let (_folder, path) = place();
    let problem = "stencil --grid 40 --machine bgl:2x2x2";
    let endless = format!("{problem} --steps 100000000 --checkpoint {path} --checkpoint-every 1");
    let mut child = command(&endless).stderr(Stdio::null()).spawn().unwrap();
    while !(fs::exists(&path).unwrap() && fs::exists(format!("{path}.partial")).unwrap()) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let step = u64::from_le_bytes(fs::read(&path).unwrap()[72..80].try_into().unwrap());
    let rest = format!("{problem} --steps {}", step + 3);
    let resumed = json(&format!("{rest} --checkpoint {path} --resume"));
    assert_eq!(
        (&resumed["checksum"], &resumed["first_step"]),
        (&json(&rest)["checksum"], &step.into())
    );
}
