//! The number of workers, and which host thread does what, change nothing.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use midplane::{
    Any, Carrier, Comm, Duration, Error, Machine, NetworkMode, Op, Options, Result, Window,
    wait_all, wait_any,
};

use crate::support::Dice;

/// The tag of each round's messages is its number.
const ROUNDS: i32 = 14;

/// Every kind of traffic, in rounds that the seed shuffles. Ranks drift apart in some, and are in step
/// in others. The result sums up what the rank has received, from whom, and when.
fn mixed(world: &Comm, seed: u64) -> Result<u64> {
    let (rank, size) = (world.rank(), world.size());
    let (mut common, mut own) = (Dice(seed), Dice(seed << 32 | rank as u64));
    let window = Window::new(world, &[0u64; 4])?;
    let (mut seen, first_kind) = (0u64, common.below(7));
    let mut see = |fact: usize| {
        seen = (seen ^ fact as u64 ^ world.now().since_start().as_picos())
            .wrapping_mul(0x0100_0000_01b3);
    };
    for tag in 0..ROUNDS {
        let shifts = [common.below(size), 1 + common.below(8), size - 1 - common.below(8)];
        let (to, from) =
            (shifts.map(|by| (rank + by) % size), shifts.map(|by| (rank + size - by) % size));
        let (longest, salt) = ([2, 120, 700][common.below(3)], common.below(1000));
        let data = |sender: usize| vec![sender as u64; (sender * salt) % longest];
        let mine = data(rank);
        world.charge(Duration::from_nanos(own.below([1, 400, 9000][common.below(3)]) as u64));
        match (first_kind + tag as usize) % 7 {
            kind @ 0..=3 => world.scope(|scope| {
                let sends = to.map(|to| scope.isend(&mine, to, tag));
                let receive = |from| match kind {
                    0 => scope.irecv_vec::<u64>(Any, tag),
                    _ => scope.irecv_vec::<u64>(from, tag),
                };
                if kind == 3 {
                    while world.iprobe(from[0], tag)?.is_none() {
                        world.charge(Duration::from_micros(3));
                    }
                }
                let mut receives = from.map(receive).into_iter().collect::<Result<Vec<_>>>()?;
                while kind == 2 && receives[0].test()?.is_none() {
                    world.charge(Duration::from_micros(2));
                }
                while !receives.is_empty() {
                    let (index, (theirs, status)) = wait_any(&mut receives)?;
                    assert_eq!(theirs, data(status.source()));
                    see(index + 3 * status.source());
                }
                wait_all(sends.into_iter().collect::<Result<Vec<_>>>()?).map(drop)
            })?,
            4 => {
                // A collective and some printing, among messages that are under way.
                let (root, mut long) = (common.below(size), vec![rank as u64; 1 + 4 * longest]);
                world.scope(|scope| {
                    let send = scope.isend(&mine, to[0], tag)?;
                    let receive = scope.irecv_vec::<u64>(from[0], tag)?;
                    world.bcast(&mut long, root)?;
                    if rank % 37 == 0 {
                        world.println(format_args!("rank {rank} in round {tag}"))?;
                    }
                    assert_eq!(receive.wait()?.0, data(from[0]));
                    send.wait().map(drop)
                })?;
                assert!(long.iter().all(|&word| word == root as u64));
            }
            5 => {
                window.fence()?;
                window.put(&[rank as u64], to[0], 1)?;
                let mut theirs = data(from[1]);
                world.sendrecv(&mine, to[1], tag, &mut theirs, from[1], tag)?;
                window.fence()?;
                assert_eq!(window.to_vec()?[1], from[0] as u64);
            }
            _ => {
                let mut sum = [rank];
                world.allreduce(&mut sum, Op::Sum)?;
                assert_eq!(sum, [size * (size - 1) / 2]);
            }
        }
        see(tag as usize);
    }
    Ok(seen)
}

#[test]
fn any_number_of_workers_gives_the_run_of_one_over_mixed_traffic() {
    let packets = Options::new;
    let cases = [
        ("bgl:8x8x4", packets()),
        ("bgl:8x7x5", packets().map("random".parse().unwrap())),
        ("bgl:8x4x5,mode=vn", packets()),
        ("bgl:8x8x4", packets().network(NetworkMode::Flow)),
        ("bgl:8x8x8", packets().ranks(301).buffer_limit(200 << 10)),
        ("dragonfly:256", packets()),
        ("fattree:260", packets().network(NetworkMode::Flow)),
        ("archer2:9,ppn=30", packets()),
        ("fugaku:4x4x4,ppn=4", packets().network(NetworkMode::Flow)),
    ];
    for (seed, (machine, options)) in (1..).zip(cases) {
        let machine: Machine = machine.parse().unwrap();
        let on = |carrier, jobs| {
            let printed = Arc::new(Mutex::new(Vec::new()));
            let options = options.clone().carrier(carrier).jobs(jobs).output(printed.clone());
            let run = machine.run_with(&options, |world| mixed(world, seed)).unwrap();
            let printed = printed.lock().unwrap().clone();
            (
                run.digest(),
                run.counters().clone(),
                printed,
                run.times().to_vec(),
                run.into_results(),
            )
        };
        let alone = on(Carrier::Fibers, 1);
        for jobs in [2, 3, 5, 16] {
            assert!(on(Carrier::Fibers, jobs) == alone, "{machine} on {jobs} workers");
        }
        assert!(on(Carrier::Threads, 2 + seed as usize % 2) == alone, "{machine} on threads");
    }
}

#[test]
fn any_number_of_workers_finds_the_same_first_failure() {
    let machine: Machine = "bgl:8x8x4".parse().unwrap();
    for (failing, limit) in [(Some(200), 1000), (None, 40), (None, 1000)] {
        let on = |jobs| {
            let options = Options::new().carrier(Carrier::Fibers).jobs(jobs);
            let options = options.time_limit(Duration::from_micros(limit));
            let run = machine.run_with(&options, |world| {
                let (rank, size) = (world.rank(), world.size());
                for step in 1..9 {
                    if failing.is_some_and(|first| rank >= first) && step == 3 + rank % 3 {
                        return world.send(&[0u8], size, 0);
                    }
                    let (to, from) = ((rank + 9 * step) % size, (rank + size - 9 * step) % size);
                    world.sendrecv(&[0u8; 1500], to, 0, &mut [0u8; 1500], from, 0)?;
                }
                world.probe(Any, Any).map(drop)
            });
            run.unwrap_err()
        };
        let alone = on(1);
        match (failing, limit) {
            (Some(_), _) => assert!(matches!(alone, Error::Rank { rank: 200.., .. }), "{alone}"),
            (_, 40) => assert!(matches!(alone.cause(), Error::TimeLimit { .. }), "{alone}"),
            _ => assert!(matches!(alone, Error::Deadlock { .. }), "{alone}"),
        }
        [2, 7].into_iter().for_each(|jobs| assert_eq!(on(jobs), alone));
    }
}

/// Short turns are run by the leading thread, and long ones by the worker's helper.
#[test]
fn a_fiber_keeps_its_thread_locals_whichever_thread_runs_it() {
    thread_local!(static TURNS: Cell<u32> = const { Cell::new(0) });
    #[inline(never)]
    fn count_turn() -> (u32, std::thread::ThreadId) {
        (TURNS.replace(TURNS.get() + 1), std::thread::current().id())
    }
    let options = Options::new().carrier(Carrier::Fibers).jobs(4);
    let run = "bgl:4x1x1".parse::<Machine>().unwrap().run_with(&options, |world| {
        let thread = std::thread::current();
        for turn in 0..2000 {
            world.barrier()?;
            if turn % 200 == 0 {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            assert_eq!(count_turn(), (turn, thread.id()));
        }
        Ok(thread.name().unwrap().to_owned())
    });
    assert_eq!(run.unwrap().results(), ["worker 0", "worker 1", "worker 2", "worker 3"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_ranks_thread_is_pinned_in_a_program_without_rayon() {
    let options = Options::new().carrier(Carrier::Threads);
    let cores = |_: &_| Ok(core_affinity::get_core_ids().unwrap().len());
    let run = "bgl:2x1x1".parse::<Machine>().unwrap().run_with(&options, cores);
    assert_eq!(run.unwrap().results(), [1, 1]);
}

#[test]
fn a_run_keeps_to_the_cores_that_its_caller_may_use() {
    let cores = || core_affinity::get_core_ids().unwrap_or_default();
    let confined = move || {
        let only = cores().pop().filter(|&core| core_affinity::set_for_current(core))?;
        (cores() == [only]).then_some(())?;
        let machine: Machine = "bgl:4x2x1".parse().unwrap();
        for carrier in [Carrier::Fibers, Carrier::Threads] {
            for options in [Options::new(), Options::new().jobs(3)] {
                let run = machine.run_with(&options.carrier(carrier), |_| Ok(cores())).unwrap();
                assert!(run.results().iter().all(|cores| *cores == [only]));
            }
        }
        let worker = |_: &_| Ok(std::thread::current().id());
        let run = machine.run_with(&Options::new().carrier(Carrier::Fibers), worker).unwrap();
        assert!(run.results().iter().all(|id| *id == run.results()[0]), "one core, one worker");
        Some(())
    };
    let was_confined = std::thread::spawn(confined).join().unwrap().is_some();
    assert!(was_confined || cfg!(not(target_os = "linux")));
}
