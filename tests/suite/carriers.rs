//! Threads, fibers and their stacks.

use std::hint::black_box;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};

use midplane::{Any, Carrier, Duration, Machine, Options};

use crate::support::everywhere;

#[test]
fn ranks_have_named_threads_up_to_1024_and_fibers_above() {
    let names = |machine: &str| {
        let name = |_: &_| Ok(std::thread::current().name().unwrap().to_owned());
        machine.parse::<Machine>().unwrap().run(name).unwrap()
    };
    let rack = names("bgl:rack");
    assert_eq!((rack.carrier(), rack.results()[1023].as_str()), (Carrier::Threads, "rank 1023"));
    assert_eq!(names("bgl:1025x1x1").carrier(), Carrier::Fibers);
}

#[test]
fn a_local_array_of_a_megabyte_works_by_default_and_stays_private() {
    everywhere("bgl:4x1x1", |world| {
        let mut local = [world.rank() as u8; 1 << 20];
        black_box(&mut local);
        world.sendrecv(&[0u8], world.rank() ^ 1, 0, &mut [0u8], Any, Any)?;
        assert!(black_box(&local).iter().all(|&byte| byte == world.rank() as u8));
        Ok(())
    });
}

/// Each kernel waits for the other to start, so this ends only if they run at the same time.
#[test]
fn computations_that_overlap_in_virtual_time_run_side_by_side() {
    for carrier in [Carrier::Threads, Carrier::Fibers] {
        let started = AtomicUsize::new(0);
        let options = Options::new().carrier(carrier).jobs(2);
        let run = "bgl:2x1x1".parse::<Machine>().unwrap().run_with(&options, |world| {
            match world.rank() {
                0 => world.send(&[0u8], 1, 0)?,
                _ => drop(world.recv(&mut [0u8], 0, 0)?),
            }
            Ok(world.compute(Duration::from_millis(1), || {
                started.fetch_add(1, Ordering::SeqCst);
                (0..30_000).any(|_| {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                    started.load(Ordering::SeqCst) == 2
                })
            }))
        });
        assert_eq!(run.unwrap().results(), [true, true]);
    }
}

/// Runs `child` in a process of its own, as some of what it does ends that process.
fn in_child(task: &str, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let Output { status, stdout, stderr } = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "carriers::child", "--ignored", "--nocapture"])
        .env("CHILD_TASK", task)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (status.code(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
}

fn recurse(depth: usize) -> usize {
    let frame = black_box([depth; 100]);
    if depth == 0 { 0 } else { recurse(depth - 1) + black_box(&frame)[7] }
}

#[test]
#[ignore = "the other tests of this module run it in a process of its own"]
fn child() {
    let Ok(task) = std::env::var("CHILD_TASK") else { return };
    let threads = || std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
    let before = threads();
    let outcome = midplane::launch(|world| {
        let (rank, size) = (world.rank(), world.size());
        world.sendrecv(&[0u8], (rank + 1) % size, 0, &mut [0u8], Any, Any)?;
        match task.as_str() {
            "overflow" if rank == size - 2 => drop(black_box(recurse(2_000))),
            "panic" if rank == 1 => panic!("on purpose"),
            "panic" => drop(world.probe(Any, Any)?),
            _ => {}
        }
        Ok(())
    });
    // A thread that has been joined may stay listed for a moment.
    let gone = (0..500).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        threads() == before
    });
    println!("ranks={:?} threads gone={gone}", outcome.map(|launched| launched.results().count()));
}

#[test]
fn an_overflow_names_the_rank_and_the_flag() {
    let by_mprotect = ("MIDPLANE_GUARD_BY_MPROTECT", "1");
    for (machine, rank, how) in [
        ("bgl:4x1x1", 2, vec![("MIDPLANE_CARRIER", "threads")]),
        ("bgl:4x1x1", 2, vec![("MIDPLANE_CARRIER", "fibers")]),
        ("bgl:4x1x1", 2, vec![("MIDPLANE_CARRIER", "fibers"), by_mprotect]),
        ("bgl:4x1x1", 2, vec![("MIDPLANE_CARRIER", "fibers"), ("MIDPLANE_KEEP_THREADS", "1")]),
        // More stacks than the host has mappings for, if each kept its guard.
        ("bgl:40x32x32", 40_958, vec![by_mprotect]),
    ] {
        let with_stack = |size| {
            [&how[..], &[("MIDPLANE_MACHINE", machine), ("MIDPLANE_STACK_SIZE", size)]].concat()
        };
        let (code, text) = in_child("overflow", &with_stack("256K"));
        let expected = format!("rank {rank} overflowed its stack of 256 KiB; raise --stack-size");
        assert!(code == Some(1) && text.contains(&expected), "{how:?}: {text}");
        let (code, text) = in_child("overflow", &with_stack("8M"));
        assert!(
            code == Some(0) && text.contains(&format!("ranks=Ok({})", rank + 2)),
            "{how:?}: {text}"
        );
    }
}

#[test]
fn a_failed_run_leaves_no_thread_behind() {
    for carrier in ["threads", "fibers"] {
        let (_, text) = in_child("panic", &[("MIDPLANE_CARRIER", carrier)]);
        assert!(text.contains("rank 1 panicked") && text.contains("threads gone=true"), "{text}");
    }
}

#[test]
fn launch_names_a_variable_that_is_wrong() {
    let (_, text) = in_child("nothing", &[("MIDPLANE_SEED", "seven")]);
    assert!(text.contains("MIDPLANE_SEED: \"seven\" is not a whole number"), "{text}");
}

/// Large enough for the torus to run in shards, with traffic of every kind between them.
#[test]
fn sharing_the_network_among_cores_changes_nothing() {
    everywhere("bgl:8x8x6", |world| {
        let (rank, size) = (world.rank(), world.size());
        for (shift, length) in [(1, 100), (64, 3_000), (171, 900), (128, 20_000)] {
            let (to, from) = ((rank + shift) % size, (rank + size - shift) % size);
            let mut theirs = vec![0; length];
            world.sendrecv(&vec![rank as u16; length], to, 0, &mut theirs, from, 0)?;
            assert_eq!(theirs, vec![from as u16; length]);
            world.bcast(&mut theirs, shift)?;
            assert_eq!(theirs, vec![0; length], "the root got its data from rank 0");
        }
        Ok(())
    });
}
