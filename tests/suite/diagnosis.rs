//! What is found wrong with Rust programs.

use midplane::FindingKind::{CollectiveMismatch, Cycle, Deadlock, NearMiss, NeverReceived};
use midplane::{
    Any, Carrier, Comm, Error, Finding, FindingKind, Findings, Machine, Op, Options, Result,
    UserOp, Window,
};

use crate::support::{try_everywhere, with_rhinets};

/// A run's findings, whether it fails or not. They must be the same on both carriers.
fn findings(
    machine: &str,
    check: bool,
    program: impl Fn(&Comm) -> Result<()> + Sync,
) -> Vec<Finding> {
    let machine: Machine = machine.parse().unwrap();
    let [first, second] = [(Carrier::Fibers, 1), (Carrier::Threads, 2)].map(|(carrier, jobs)| {
        let found = Findings::new();
        let options = Options::new().check(check).carrier(carrier).jobs(jobs);
        let run = machine.run_with(&options.findings(found.clone()), &program);
        let found = found.take();
        match &run {
            Ok(run) => assert_eq!(run.findings(), found),
            Err(Error::Deadlock { findings, .. }) => assert_eq!(*findings, found),
            Err(_) => {}
        }
        found
    });
    assert_eq!(first, second);
    first
}

/// The ranks and the text of each finding of a kind, with this file's name left out.
fn of_kind(findings: &[Finding], kind: FindingKind) -> Vec<(Vec<usize>, String)> {
    let brief = |text: &str| text.split(concat!(" at ", file!())).next().unwrap().to_owned();
    let found = findings.iter().filter(|finding| finding.kind == kind);
    found.map(|finding| (finding.ranks.clone(), brief(&finding.text))).collect()
}

fn one(ranks: &[usize], text: &str) -> [(Vec<usize>, String); 1] {
    [(ranks.to_vec(), text.to_owned())]
}

#[test]
fn a_deadlock_gives_its_cycle_and_the_line_of_each_call() {
    let line = line!() + 3;
    let found = findings("bgl:4x1x1", false, |world| {
        let from = [2, 2, 3, 1][world.rank()];
        world.recv(&mut [0u8], from, 0).map(drop)
    });
    let cycle =
        "a cycle of waits: it waits for rank 2, which waits for rank 3, which waits for rank 1";
    assert_eq!(of_kind(&found, Cycle), one(&[1], cycle));
    for finding in found {
        assert_eq!(finding.line, Some(format!("{}:{line}", file!())));
        assert_eq!((finding.call, finding.is_error), (Some("recv"), true));
    }
}

#[test]
fn the_deadlock_of_thousands_of_ranks_takes_a_few_lines() {
    let machine: Machine = "bgl:16x16x16".parse().unwrap();
    let ring = |world: &Comm| world.ssend(&[0u8], (world.rank() + 1) % world.size(), 5);
    let text = machine.run(ring).unwrap_err().to_string();
    let lines: Vec<_> = text.lines().skip(1).map(|line| line.split(" (").next().unwrap()).collect();
    let expected = [
        "  ranks 0 to 4094 in ssend, waiting for rank+1 to receive 1 bytes with tag 5",
        "  rank 4095 in ssend, waiting for rank 0 to receive 1 bytes with tag 5",
        "  rank 0 in ssend: a cycle of waits: it waits for rank 1, which waits for rank 2, which \
         waits for 4092 more in turn, the last for rank 4095, which waits for rank 0",
    ];
    assert_eq!(lines, expected);

    // Here no two ranks wait alike, and the one that is elsewhere must not be lost among them.
    let unlike = |world: &Comm| match world.rank() {
        4000 => world.barrier(),
        rank => world.recv(&mut [0u8], Any, rank as i32).map(drop),
    };
    let text = machine.run(unlike).unwrap_err().to_string();
    assert!(text.lines().count() <= 12 && text.contains("rank 4000 in barrier"), "{text}");
}

#[test]
fn a_wait_that_nearly_matches_says_what_differs() {
    let near_miss = |tag: i32, from: usize, elsewhere: bool| {
        let found = findings("bgl:3x1x1", false, |world| {
            let other = world.dup()?;
            match world.rank() {
                0 => if elsewhere { &other } else { world }.recv(&mut [0u8], from, tag).map(drop),
                1 => world.send(&[1u8], 0, 7),
                _ => Ok(()),
            }
        });
        of_kind(&found, NearMiss)
    };
    let says = |how: &str| one(&[0], &format!("a message from rank 1 waits{how}"));
    assert_eq!(near_miss(8, 1, false), says(" with tag 7, not 8"));
    assert_eq!(near_miss(7, 2, false), says(", and would match but for its source"));
    assert_eq!(near_miss(7, 1, true), says(" on another communicator"));
    assert_eq!(near_miss(8, 2, false), one(&[0], "rank 2 has returned"));
    assert_eq!(near_miss(7, 1, false), []);
}

#[test]
fn a_rank_that_waits_in_another_collective_is_named_even_unchecked() {
    let found = findings("rhinet2:2", false, |world| match world.rank() {
        0 => world.gatherv(&[0u8], &mut [0; 2], &[1, 1], 0),
        _ => world.scatterv(&[], &[], &mut [0u8], 0),
    });
    assert_eq!(of_kind(&found, NearMiss)[0].1, "rank 1 is in another collective, scatterv");
}

#[test]
fn a_checked_deadlock_names_the_calls_that_began_its_waits() {
    let found = findings("bgl:3x1x1", true, |world| {
        world.scope(|scope| match world.rank() {
            0 => scope.irecv_vec::<u8>(1, 3).map(drop),
            _ => scope.ibarrier()?.wait().map(drop),
        })
    });
    let waits = "waiting for a message with tag 3 from rank 1, since irecv_vec";
    assert_eq!(of_kind(&found, Deadlock)[0].1, waits);
    let stuck = found.iter().find(|finding| finding.call == Some("ibarrier")).unwrap();
    assert_eq!(
        (&stuck.ranks[..], &*stuck.text),
        (&[1, 2][..], "rank 0 never joined this collective")
    );
}

#[test]
fn collectives_that_disagree_name_the_odd_rank_on_every_network() {
    type Program = fn(&Comm, bool) -> Result<()>;
    let cases: [(Program, &str); 7] = [
        (
            |world, odd| if odd { world.barrier() } else { world.bcast(&mut [0u8], 1) },
            "this is its collective number 2 on the communicator, but rank 1 calls bcast",
        ),
        (
            |world, odd| world.reduce(&mut [1], Op::Sum, usize::from(odd)),
            "the root is 1, but rank 1 gives 0",
        ),
        (
            |world, odd| world.allreduce(&mut [1], if odd { Op::Max } else { Op::Sum }),
            "the operation is Max, but rank 1 gives Sum",
        ),
        (
            |world, odd| world.bcast(&mut [0u16; 3][usize::from(odd)..], 1),
            "it gives 2 of u16, but rank 1 gives 3 of u16",
        ),
        (
            |world, odd| {
                if odd { world.bcast(&mut [0f32], 2) } else { world.bcast(&mut [0u32], 2) }
            },
            "it gives 1 of f32, but rank 1 gives 1 of u32 in bcast",
        ),
        (
            |world, odd| match odd {
                true => world.gatherv(&[0u8], &mut [0; 5], &[1, 1, 2, 1], 0),
                false => world.gatherv(&[0u8], &mut [], &[], 0),
            },
            "it expects 2 of u8, but rank 2 sends 1 of u8 in gatherv",
        ),
        (
            |world, odd| if odd { world.dup().map(drop) } else { world.split(None, 0).map(drop) },
            "this is its collective number 2 on the communicator, but rank 1 calls split",
        ),
    ];
    for machine in with_rhinets("bgl:4x1x1") {
        for (program, text) in cases {
            let run = |odd: usize| {
                findings(&machine, true, |world| {
                    world.barrier()?;
                    program(world, world.rank() == odd)
                })
            };
            assert_eq!(of_kind(&run(0), CollectiveMismatch), one(&[0], text), "on {machine}");
        }
    }
}

#[test]
fn the_two_sides_of_an_intercommunicator_are_compared_as_one() {
    let mismatches = |odd: usize| {
        let found = findings("bgl:5x1x1", true, |world| {
            let is_high = world.rank() > 1;
            let side = world.split(Some(is_high.into()), 0)?.unwrap();
            let both = side.connect(0, world, if is_high { 0 } else { 2 }, 0)?;
            both.allgather(&[0u8], &mut vec![0; both.peers().size()])?;
            if world.rank() == odd { both.allreduce(&mut [0], Op::Sum) } else { both.barrier() }
        });
        of_kind(&found, CollectiveMismatch)
    };
    let text = "this is its collective number 2 on the communicator, but rank 0 calls barrier";
    assert_eq!(mismatches(3), one(&[3], text));
    assert_eq!(mismatches(5), []);
}

#[test]
fn a_collective_that_one_rank_skips_is_found_although_the_run_ends() {
    let program = |world: &Comm| match world.rank() {
        0 => Ok(()),
        _ => world.gatherv(&[1u8], &mut [], &[], 0),
    };
    let checked = findings("bgl:3x1x1", true, program);
    assert_eq!(
        of_kind(&checked, CollectiveMismatch),
        one(&[1, 2], "rank 0 never joined this collective")
    );
    let [warning] = &findings("bgl:3x1x1", false, program)[..] else { panic!() };
    assert_eq!((warning.kind, warning.is_error), (CollectiveMismatch, false));
}

#[test]
fn a_message_that_nobody_receives_is_a_warning_until_the_run_is_checked() {
    for check in [false, true] {
        let line = line!() + 2;
        let found = findings("bgl:4x1x1", check, |world| {
            (0..100).try_for_each(|_| world.send(&[0u8], world.rank() / 2 * 2, 9))
        });
        let expected = [(vec![0, 1], 0), (vec![2, 3], 2)]
            .map(|(ranks, to)| (ranks, format!("rank {to} never received its message with tag 9")));
        assert_eq!(of_kind(&found, NeverReceived), expected);
        assert_eq!(found[0].is_error, check);
        assert_eq!(found[0].line, check.then(|| format!("{}:{line}", file!())));
    }
}

#[test]
fn checking_a_correct_program_finds_nothing_and_changes_nothing() {
    let program = |world: &Comm| {
        let (rank, size) = (world.rank(), world.size());
        let half = world.split(Some(rank as u32 % 2), -(rank as i64))?.unwrap();
        let (mut sum, mut long) = ([rank], vec![0u64; 3000]);
        // The ranks reach one call by different lines, and the two halves make different calls.
        match rank % 2 {
            0 => half.allreduce(&mut sum, &UserOp::new(|a, b| a + b))?,
            _ => half.scope(|scope| scope.ibcast(&mut sum, 1).map(drop))?,
        }
        let counts: Vec<usize> = (0..size).collect();
        match rank {
            2 => world.gatherv(&[0u8; 2], &mut [0; 15], &counts, 2)?,
            _ => world.gatherv(&vec![0u8; rank], &mut [], &[], 2)?,
        }
        world.alltoallv(&[0u8; 15], &counts, &mut vec![0; rank * size], &vec![rank; size])?;
        world.sendrecv(&[1u64; 3000], (rank + 1) % size, 0, &mut long, Any, Any)?;
        let window = Window::new(world, &[0])?;
        window.fence()?;
        window.put(&sum, (rank + 1) % size, 0)?;
        window.fence()?;
        window.free()
    };
    for machine in with_rhinets("bgl:3x2x1") {
        let [plain, checked] = [false, true]
            .map(|check| try_everywhere(&machine, &Options::new().check(check), program).unwrap());
        assert_eq!(checked.findings(), []);
        assert_eq!((plain.digest(), plain.times()), (checked.digest(), checked.times()));
        assert_eq!((plain.results(), plain.counters()), (checked.results(), checked.counters()));
    }
}

#[test]
fn puts_to_one_place_conflict_unless_something_orders_them() {
    let conflicts = |ordered: bool| {
        let found = findings("bgl:3x1x1", true, |world| {
            let window = Window::new(world, &[0u8; 2])?;
            window.fence()?;
            window.accumulate(&[1], 0, 1, Op::Sum)?;
            if world.rank() == 1 {
                window.put(&[1], 0, 0)?;
            }
            if ordered {
                window.flush_all()?;
            }
            world.barrier()?;
            if world.rank() == 2 {
                window.put(&[2], 0, 0)?;
            }
            window.free().map(drop)
        });
        of_kind(&found, FindingKind::AccessConflict)
    };
    assert_eq!(conflicts(true), []);
    assert_eq!(
        conflicts(false),
        one(&[2], "its access to the window of rank 0 conflicts with put")
    );
}
