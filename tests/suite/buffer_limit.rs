//! Senders that meet the limit on buffers wait, and only a program that relies on buffering fails.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use midplane::{
    Algorithm, Any, Collective, Comm, Duration, Error, Machine, Op, Options, Result, Window,
};

use crate::support::{everywhere, try_everywhere};

const LIMITS: [usize; 3] = [0, 3000, 100_000];
const SLOW: Duration = Duration::from_micros(30);

fn limited(limit: usize) -> Options {
    Options::new().buffer_limit(limit)
}

#[test]
fn senders_wait_for_a_slow_receiver_and_stay_within_twice_the_limit() {
    const LIMIT: usize = 200_000;
    for machine in ["bgl:2x2x1", "fattree:2,ppn=2", "rhinet2:4"] {
        let program = |world: &Comm, held: &AtomicUsize| -> Result<usize> {
            let (mut data, mut next, mut most) = ([0; 100], [0; 4], 0);
            for step in 0..if world.rank() == 0 { 3000 } else { 1000 } {
                if world.rank() > 0 {
                    most = most.max(held.fetch_add(size_of_val(&data), Relaxed));
                    world.send(&[step as u64; 100], 0, 0)?;
                    continue;
                }
                world.compute(SLOW, || ());
                let from = world.recv(&mut data, Any, 0)?.source();
                held.fetch_sub(size_of_val(&data), Relaxed);
                assert_eq!(data, [next[from]; 100]);
                next[from] += 1u64;
            }
            Ok(most)
        };
        let held = AtomicUsize::new(0);
        let most = |options| {
            let run = machine.parse::<Machine>()?.run_with(&options, |it| program(it, &held))?;
            Ok::<_, Error>(run.into_results().into_iter().max().unwrap())
        };
        assert!(most(Options::new()).unwrap() > 4 * LIMIT, "{machine}");
        assert!(most(limited(LIMIT)).unwrap() < 2 * LIMIT, "{machine}");
        try_everywhere(machine, &limited(LIMIT), |it| program(it, &held).map(drop)).unwrap();
    }
}

#[test]
fn origins_wait_for_their_puts_while_the_run_is_over_the_limit() {
    const PUTS: usize = 100;
    const BYTES: usize = 8000;
    let issuing_share = |options: Options| {
        let run = try_everywhere("fattree:4", &options, |world| {
            let window = Window::new(world, &vec![0u8; 4 * PUTS * BYTES])?;
            window.fence()?;
            let began = world.now();
            for block in (0..4 * PUTS).filter(|block| block / PUTS == world.rank()) {
                window.put(&[block as u8; BYTES], 0, block * BYTES)?;
            }
            let issuing = world.now() - began;
            window.fence()?;
            let share = issuing.as_secs_f64() / (world.now() - began).as_secs_f64();
            let all = window.to_vec()?;
            let is_whole = all.iter().enumerate().all(|(at, &byte)| byte == (at / BYTES) as u8);
            assert!(is_whole || world.rank() > 0);
            Ok(share)
        });
        // The origins need not end together, and the fence waits for the last.
        run.unwrap().results()[1..].iter().copied().fold(0.0, f64::max)
    };
    let [free, held] = [Options::new(), limited(10 * BYTES)].map(issuing_share);
    assert!(free < 0.5 && held > 0.8, "{free} {held}");
}

#[test]
fn puts_over_the_limit_make_no_send_wait() {
    let run = try_everywhere("bgl:2x1x1", &limited(30_000), |world| {
        let (window, peer) = (Window::new(world, &[0u8; 50_000])?, 1 - world.rank());
        window.fence()?;
        window.put(&[1; 50_000], peer, 0)?;
        world.charge(SLOW);
        (0..20).try_for_each(|_| world.send(&[0u8; 200], peer, 0))?;
        (0..20).try_for_each(|_| world.recv(&mut [0u8; 200], peer, 0).map(drop))?;
        window.fence()
    });
    assert_eq!(run.unwrap().counters().get("rendezvous"), 0);
}

#[test]
fn when_senders_wait_does_not_depend_on_how_far_the_receiver_runs_ahead_on_the_host() {
    // `compute` lets the event loop catch up, and `charge` does not.
    let outcome = |is_ahead: bool, options: Options| {
        let run = try_everywhere("bgl:3x1x1", &options, |world| {
            for _ in 0..1000 {
                if world.rank() > 0 {
                    world.send(&[0u8; 500], 0, 0)?;
                    continue;
                }
                if is_ahead {
                    world.charge(SLOW)
                } else {
                    world.compute(SLOW, || ())
                }
                (0..2).try_for_each(|_| world.recv(&mut [0u8; 500], Any, 0).map(drop))?;
            }
            Ok(())
        });
        run.map(|run| (run.digest(), run.counters().get("rendezvous"))).unwrap()
    };
    let behind = outcome(false, limited(50_000));
    assert!((1..1000).contains(&behind.1), "{behind:?}");
    assert_eq!(outcome(true, limited(50_000)), behind);
    assert_eq!(outcome(true, limited(50_000).check(true)), behind);
    assert_eq!(outcome(true, limited(2_000_000)), outcome(true, Options::new()));
}

#[test]
fn requests_that_are_received_late_and_in_reverse_finish_under_any_limit() {
    for limit in LIMITS {
        try_everywhere("bgl:3x1x1", &limited(limit), |world| {
            let (next, data) = ((world.rank() + 1) % 3, Vec::from_iter(0..1000));
            world.scope(|scope| {
                for tag in &data {
                    match tag % 2 {
                        0 => scope.isend(std::slice::from_ref(tag), next, *tag).map(drop)?,
                        _ => world.bsend(&[*tag], next, *tag)?,
                    }
                }
                world.barrier()?;
                for &tag in data.iter().rev() {
                    assert_eq!(world.recv_vec::<i32>(Any, tag)?.0, [tag]);
                }
                Ok(())
            })
        })
        .unwrap();
    }
}

#[test]
fn collectives_in_hardware_wait_for_a_late_rank_under_any_limit() {
    for limit in LIMITS {
        try_everywhere("bgl:2x2x1", &limited(limit), |world| {
            world.force(Collective::Bcast, Some(Algorithm::Tree))?;
            world.force(Collective::Reduce, Some(Algorithm::Tree))?;
            for is_bcast in [true, false] {
                world.charge(Duration::from_secs(u64::from(world.rank() == 3)));
                let start = world.now();
                for step in 0..200u64 {
                    let mut data = [step + world.rank() as u64; 100];
                    if is_bcast {
                        world.bcast(&mut data, 0)?;
                        assert_eq!(data, [step; 100]);
                    } else {
                        world.reduce(&mut data, Op::Sum, 3)?;
                        assert!(world.rank() < 3 || data == [4 * step + 6; 100]);
                    }
                }
                assert!(world.rank() == 3 || world.now() - start > Duration::from_millis(900));
            }
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn a_flood_that_nobody_receives_names_the_limit() {
    type Flood = fn(&Comm) -> Result<()>;
    let floods: [Flood; 4] = [
        |world| (0..1000).try_for_each(|_| world.send(&[0u8; 500], 1, 0)),
        |world| (0..1000).try_for_each(|_| world.bsend(&[0u8; 500], 1, 0)),
        |world| world.scope(|it| (0..1000).try_for_each(|_| it.isend(&[0; 125], 1, 0).map(drop))),
        |world| {
            world.force(Collective::Bcast, Some(Algorithm::Tree))?;
            (0..1000).try_for_each(|_| world.bcast(&mut [0u8; 500], 0))
        },
    ];
    for (flood, is_waiting) in floods.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let error = try_everywhere("bgl:2x1x1", &limited(100_000), |world| match world.rank() {
            0 => flood(world),
            _ if is_waiting => world.recv(&mut [0u8], 0, 1).map(drop),
            _ => Ok(()),
        });
        let text = error.unwrap_err().to_string();
        assert!(text.starts_with("rank 0") && text.contains("more than 100000 bytes"), "{text}");
        assert!(text.contains("--buffer-limit"), "{text}");
    }
}

#[test]
fn no_rank_gets_more_than_1024_collectives_ahead() {
    type Step = fn(&Comm, usize) -> Result<()>;
    let steps: [Step; 5] = [
        |world, step| {
            let mut all = [0; 4];
            world.gather(&[step], &mut all, 3)?;
            assert!(world.rank() < 3 || all == [step; 4]);
            Ok(())
        },
        |world, step| {
            let mut data = [step + world.rank()];
            world.scope(|scope| scope.ibcast(&mut data, 0).map(drop))?;
            assert_eq!(data, [step]);
            Ok(())
        },
        |world, _| world.reduce(&mut [1], Op::Sum, 3),
        |world, _| world.scan(&mut [1], Op::Sum),
        |world, _| world.dup().map(drop),
    ];
    for step in steps {
        let run = everywhere("bgl:4x1x1", |world| {
            let late = Duration::from_secs(1);
            world.charge(late * u64::from(world.rank() == 3));
            let mut lead = 0;
            for number in 0..1100 {
                step(world, number)?;
                lead += usize::from(world.now().since_start() < late);
            }
            Ok(lead)
        });
        assert_eq!(run.results().iter().max(), Some(&1024));
    }
}
