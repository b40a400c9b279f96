use std::thread::{self, ThreadId};

use super::*;

/// Runs `test` with a pool of four workers, of which only those in `helpers` have a thread.
fn with_helpers(helpers: &[usize], test: impl FnOnce(&WorkerPool)) {
    let pool = &WorkerPool::new(Plan::new(4, 4, 0));
    thread::scope(|scope| {
        let _closing = pool.close_on_drop();
        for &worker in helpers {
            scope.spawn(move || pool.serve(worker, false));
        }
        test(pool);
    });
}

#[test]
fn every_part_that_is_due_is_done_once_whichever_helpers_are_there() {
    for helpers in [&[][..], &[2], &[1, 2, 3]] {
        with_helpers(helpers, |pool| {
            let mut parts = [0, 1, 2, 3].map(|part| (part, 0));
            for round in 0..30_000 {
                let terms = if round % 7 < 3 { Terms::AtOnce } else { Terms::IfSlow };
                pool.share(&mut parts, |part| round % 4 != part.0, terms, |part| part.1 += 1);
            }
            assert_eq!(parts.map(|part| part.1), [22_500; 4]);
        });
    }
}

#[test]
fn a_part_for_its_helper_only_always_runs_on_that_thread() {
    with_helpers(&[1, 2, 3], |pool| {
        let mut parts: [Option<ThreadId>; 4] = [None; 4];
        for _ in 0..50 {
            let check = |first: &mut Option<ThreadId>| {
                assert_eq!(*first.get_or_insert(thread::current().id()), thread::current().id());
            };
            pool.share(&mut parts, |_| true, Terms::HelperOnly, check);
        }
        assert_eq!(parts.iter().filter(|&&id| id == Some(thread::current().id())).count(), 1);
    });
}

/// Each part waits for the other to start, so this ends only if they run at the same time.
#[test]
fn a_helper_that_sleeps_finds_a_slow_part_without_being_woken() {
    with_helpers(&[2], |pool| {
        thread::sleep(Duration::from_millis(20));
        let both = std::sync::Barrier::new(2);
        pool.share(&mut [(); 2], |()| true, Terms::IfSlow, |()| _ = both.wait());
    });
}

#[test]
fn a_panic_reaches_the_leader_after_all_parts_are_done() {
    with_helpers(&[1, 2, 3], |pool| {
        let mut parts = [0, 1, 2, 3];
        let work = |part: &mut i32| match *part {
            2 => resume_unwind(Box::new("on purpose")),
            _ => *part += 10,
        };
        let share = || pool.share(&mut parts, |_| true, Terms::HelperOnly, work);
        assert!(catch_unwind(AssertUnwindSafe(share)).is_err());
        assert_eq!(parts, [10, 11, 2, 13]);
    });
}

#[test]
fn pauses_grow_while_losses_recur_and_are_short_again_after_a_calm() {
    let (mut backoff, mut now) = (Backoff::default(), Instant::now());
    let ms = Duration::from_millis;
    for (calm, pause) in [(0, 3), (0, 12), (10, 48), (0, 192), (0, 192), (500, 3)] {
        now += ms(calm + 3);
        backoff.begin(now, ms(3));
        assert!(backoff.is_on(now + ms(pause - 1)) && !backoff.is_on(now + ms(pause)));
        now += ms(pause);
    }
}
