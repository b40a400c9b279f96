//! How runs end when something is wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use midplane::{Any, Carrier, Duration, Error, Machine, Options, UserOp, Watch, Work};

use crate::support::{everywhere, failure, try_everywhere};

#[test]
fn the_first_failure_in_virtual_time_is_the_one_reported() {
    let error = failure("bgl:4x2x1", |world| {
        match world.rank() {
            // Rank 1 fails first on the host, and last in virtual time.
            1 => world.charge(Duration::from_secs(1)),
            2 => return (5..7).try_for_each(|to| world.send(&[0u8], to, 0)),
            5 | 6 => drop(world.recv(&mut [0u8], 2, 0)?),
            _ => drop(world.probe(Any, Any)?),
        }
        Err(Error::program("out of cheese"))
    });
    assert_eq!((error.rank(), error.cause()), (Some(5), &Error::program("out of cheese")));
    assert!(error.to_string().starts_with("rank 5 failed at 3."), "{error}");
}

#[test]
fn a_panic_names_its_rank_and_its_line() {
    let error = failure("bgl:2x2x2", |world| {
        assert!(world.rank() < 3, "too high");
        world.probe(Any, Any).map(drop)
    });
    let text = error.to_string();
    assert!(
        text.starts_with("rank 3 panicked at 0 s: too high (") && text.contains("failures.rs:"),
        "{text}"
    );
}

#[test]
fn every_rank_unwinds_even_if_it_ignores_errors() {
    struct Counted<'a>(&'a AtomicUsize);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    let dropped = AtomicUsize::new(0);
    let error = failure("bgl:2x2x1", |world| {
        let _counted = Counted(&dropped);
        loop {
            match world.rank() {
                0 => drop(world.recv(&mut [0u8], 1, 0)),
                1 => drop(world.iprobe(Any, Any)),
                2 => world.charge(Work::flops(100.0)),
                _ => return world.compute(Duration::from_micros(20), || Err(Error::program("no"))),
            }
        }
    });
    assert_eq!((error.rank(), dropped.into_inner()), (Some(3), 4 * 4));
}

#[test]
fn a_panic_is_not_hidden_by_a_destructor_that_waits() {
    struct Waits<'a>(&'a midplane::Comm);
    impl Drop for Waits<'_> {
        fn drop(&mut self) {
            assert_eq!(self.0.probe(Any, Any), Err(Error::Stopped));
        }
    }
    let error = failure("bgl:2x1x1", |world| {
        if world.rank() == 1 {
            let _waits = Waits(world);
            panic!("the true cause");
        }
        world.probe(Any, Any).map(drop)
    });
    assert!(matches!(error, Error::Panic { rank: 1, .. }), "{error}");
}

#[test]
fn a_deadlock_says_what_each_rank_waits_for() {
    let error = failure("bgl:6x1x1", |world| match world.rank() {
        rank @ (0 | 1) => world.send(&[0u8; 2000], 1 - rank, 7),
        2 => Ok(()),
        _ => world.recv(&mut [0u8], 2, Any).map(drop),
    });
    let text = error.to_string();
    let lines: Vec<&str> =
        text.lines().skip(1).filter_map(|it| it.trim().split(" (").next()).collect();
    let expected = [
        "rank 0 in send, waiting for rank 1 to receive 2000 bytes with tag 7",
        "rank 1 in send, waiting for rank 0 to receive 2000 bytes with tag 7",
        "ranks 3 to 5 in recv, waiting for a message with any tag from rank 2",
        "rank 0 in send: a cycle of waits: it waits for rank 1, which waits for rank 0",
        "ranks 3 to 5 in recv: rank 2 has returned",
    ];
    assert_eq!(lines, expected);
    assert!(matches!(error, Error::Deadlock { waiting, .. } if waiting.len() == 5));
}

#[test]
fn endless_polling_meets_the_time_limit() {
    let options = Options::new().time_limit(Duration::from_micros(200));
    let error = try_everywhere("bgl:2x1x1", &options, |world| {
        while world.iprobe(Any, Any)?.is_none() {}
        Ok(())
    });
    assert!(matches!(error.unwrap_err().cause(), Error::TimeLimit { .. }));
}

#[test]
fn work_without_end_is_an_error() {
    let error = failure("bgl:2x1x1", |world| {
        world.compute(Work::flops(f64::INFINITY), || ());
        world.sendrecv(&[0u8], 0, 0, &mut [0u8], Any, Any).map(drop)
    });
    assert!(matches!(error.cause(), Error::TimeLimit { .. }), "{error}");
}

#[test]
fn a_fast_sender_meets_back_pressure_and_a_flood_meets_an_error() {
    let options = Options::new().buffer_limit(4 << 20);
    for receives in [true, false] {
        let outcome = try_everywhere("bgl:2x1x1", &options, |world| {
            (0..20_000).try_for_each(|_| match world.rank() {
                0 => world.send(&[0u8; 1000], 1, 0),
                _ => world.recv(&mut [0u8; 1000], 0, i32::from(!receives)).map(drop),
            })
        });
        match outcome {
            Ok(_) => assert!(receives),
            Err(error) => {
                assert!(!receives && matches!(error.cause(), Error::Flooded { .. }), "{error}")
            }
        }
    }
}

#[test]
fn a_watch_shows_the_time_and_stops_the_run() {
    for carrier in [Carrier::Threads, Carrier::Fibers] {
        let watch = Watch::new();
        let options = Options::new().carrier(carrier).watch(watch.clone());
        let outcome = "bgl:2x1x1".parse::<Machine>().unwrap().run_with(
            &options,
            |world| -> midplane::Result<()> {
                loop {
                    world.sendrecv(&[0u8], 1 - world.rank(), 0, &mut [0u8], Any, Any)?;
                    if watch.now().since_start() > Duration::from_millis(1) {
                        watch.stop();
                    }
                }
            },
        );
        let Err(Error::Interrupted { at, .. }) = outcome else { panic!("{outcome:?}") };
        assert!((1000.0..1020.0).contains(&at.since_start().as_micros_f64()), "{at}");
    }
}

#[test]
fn options_that_cannot_work_are_refused() {
    let refusal = |machine: &str, options: Options| match machine
        .parse::<Machine>()
        .unwrap()
        .run_with(&options, |_| Ok(()))
    {
        Err(Error::Config(text)) => text,
        other => panic!("{other:?}"),
    };
    assert!(refusal("bgl:2x1x1", Options::new().jobs(0)).contains("1 or more"));
    assert!(refusal("bgl:2x1x1", Options::new().stack_size(100)).contains("32K"));
    if cfg!(target_os = "linux") {
        let text = refusal("bgl:128x128x64", Options::new().carrier(Carrier::Threads));
        assert!(text.contains("--carrier fibers"), "{text}");
    }
    for text in ["ber=2", "ber=nan", "ber=-1e-6", "ber", "fire=1"] {
        assert!(text.parse::<midplane::Fault>().unwrap_err().to_string().contains("ber=1e-6"));
    }
}

#[test]
fn a_run_can_start_inside_a_rank_of_another() {
    let run = everywhere("bgl:2x1x1", |_| {
        Ok("bgl:3x1x1".parse::<Machine>()?.run(|inner| Ok(inner.rank()))?.into_results())
    });
    assert_eq!(run.results(), [[0, 1, 2], [0, 1, 2]]);
}

#[test]
fn a_flood_is_stopped_before_it_holds_much_more_than_the_limit() {
    const LIMIT: usize = 1_000_000;
    for machine in ["bgl:4x4x4", "bgl:2x1x1"] {
        let (sends, options) = (AtomicUsize::new(0), Options::new().buffer_limit(LIMIT));
        let outcome = machine.parse::<Machine>().unwrap().run_with(&options, |world| {
            (0..50_000).try_for_each(|_| {
                sends.fetch_add(1, Ordering::Relaxed);
                world.send(&[0u8; 1000], 0, 0)
            })
        });
        let text = outcome.unwrap_err().to_string();
        assert!(text.contains("more than 1000000 bytes of messages"), "{text}");
        let held = sends.into_inner() * 1000;
        assert!((LIMIT / 2..2 * LIMIT).contains(&held), "{machine}: {held}");
    }
}

#[test]
fn a_collective_whose_operation_has_panicked_fails_when_it_is_waited_for_again() {
    let error = failure("bgl:2x1x1", |world| {
        let (op, mut data) = (UserOp::new(|_: u8, _: u8| panic!("no")), [0]);
        world.scope(|scope| {
            let request = scope.iallreduce(&mut data, &op)?;
            let _ = catch_unwind(AssertUnwindSafe(|| request.wait()));
            Ok(())
        })
    });
    assert!(error.to_string().ends_with("the operation of a collective has panicked"), "{error}");
}

#[test]
fn ranks_that_panic_alike_print_one_backtrace() {
    let name = "failures::a_panic_names_its_rank_and_its_line";
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    let output = test.args([name, "--exact", "--nocapture"]).env("RUST_BACKTRACE", "1").output();
    let printed = String::from_utf8(output.unwrap().stderr).unwrap();
    // Five ranks panic in each of four runs.
    assert_eq!(printed.matches("too high").count(), 4, "{printed}");
}
