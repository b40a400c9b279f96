//! Schedules, and the search through them.

use std::collections::BTreeSet;
use std::sync::Mutex;

use midplane::explore::{Bug, Exploration, Problem, Search};
use midplane::{
    Any, Carrier, Comm, Duration, Error, Machine, Op, Options, Result, Schedule, Source, Tag,
    wait_all, wait_any,
};

use crate::support::{Dice, try_everywhere};

fn explore<T: Send + PartialEq + std::fmt::Debug>(
    search: Search,
    ranks: usize,
    program: impl Fn(&Comm) -> Result<T> + Sync,
) -> Exploration {
    let machine: Machine = format!("bgl:{ranks}x1x1").parse().unwrap();
    search.run(&machine, &Options::new().carrier(Carrier::Fibers).jobs(1), program).unwrap()
}

fn bug<T: Send + PartialEq + std::fmt::Debug>(
    ranks: usize,
    program: impl Fn(&Comm) -> Result<T> + Sync,
) -> Bug {
    let found = explore(Search::new(), ranks, program);
    found.bug().unwrap_or_else(|| panic!("{found}")).clone()
}

fn under(schedule: &str) -> Options {
    Options::new().schedule(schedule.parse().unwrap())
}

/// A step of a generated program. Its sends never block, and a receive's `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
enum Step {
    Send(usize, i32),
    Post(Option<usize>, Option<i32>),
    WaitAll,
}

/// For each rank and each of its receives, the source and the tag that it got.
type Matching = Vec<Vec<Option<(usize, i32)>>>;

/// MPI's rules of matching, tried in every order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Model {
    done: Vec<usize>,
    /// For each rank, what has been sent to it and not received, in the order of sending.
    waiting: Vec<Vec<(usize, i32)>>,
    got: Matching,
}

impl Model {
    /// Every way to the end, or nothing if one of them deadlocks.
    fn outcomes(plan: &[Vec<Step>]) -> Option<BTreeSet<Matching>> {
        let ranks = plan.len();
        let start =
            Self { done: vec![0; ranks], waiting: vec![vec![]; ranks], got: vec![vec![]; ranks] };
        let (mut stack, mut seen, mut ends) = (vec![start], BTreeSet::new(), BTreeSet::new());
        while let Some(state) = stack.pop() {
            if !seen.insert(state.clone()) {
                continue;
            }
            let next: Vec<_> = (0..ranks).flat_map(|rank| state.moves(rank, &plan[rank])).collect();
            if next.is_empty() {
                (0..ranks).all(|rank| state.done[rank] == plan[rank].len()).then_some(())?;
                ends.insert(state.got);
            }
            stack.extend(next);
        }
        Some(ends)
    }

    fn moves(&self, rank: usize, steps: &[Step]) -> Vec<Self> {
        let mut next = self.clone();
        next.done[rank] += 1;
        let can_step = match steps.get(self.done[rank]) {
            Some(&Step::Send(to, tag)) => {
                next.waiting[to].push((rank, tag));
                next.waiting[to].sort_by_key(|message| message.0);
                true
            }
            Some(Step::Post(..)) => {
                next.got[rank].push(None);
                true
            }
            Some(Step::WaitAll) => self.got[rank].iter().all(Option::is_some),
            None => false,
        };
        let mut moves = Vec::from_iter(can_step.then_some(next));
        let posts: Vec<_> = steps.iter().filter(|step| matches!(step, Step::Post(..))).collect();
        let takes = |post: usize, (from, tag): (usize, i32)| {
            let Step::Post(source, wanted) = *posts[post] else { unreachable!() };
            self.got[rank][post].is_none()
                && source.is_none_or(|it| it == from)
                && wanted.is_none_or(|it| it == tag)
        };
        for (at, &message) in self.waiting[rank].iter().enumerate() {
            let Some(post) = (0..self.got[rank].len()).find(|&post| takes(post, message)) else {
                continue;
            };
            if !self.waiting[rank][..at].iter().any(|&it| it.0 == message.0 && takes(post, it)) {
                let mut next = self.clone();
                next.got[rank][post] = Some(next.waiting[rank].remove(at));
                moves.push(next);
            }
        }
        moves
    }
}

fn random_plan(dice: &mut Dice, ranks: usize) -> Vec<Vec<Step>> {
    let mut plan = vec![Vec::new(); ranks];
    for _ in 0..4 + dice.below(4) {
        let (from, to, tag) = (dice.below(ranks), dice.below(ranks - 1), dice.below(5) as i32 / 4);
        plan[from].push(Step::Send(to, tag));
        let (source, tag) = (Some(from).filter(|_| dice.below(6) == 0), Some(tag));
        plan[to].push(Step::Post(source, tag.filter(|_| dice.below(3) > 0)));
        plan[to].extend((dice.below(3) > 0).then_some(Step::WaitAll));
    }
    plan.iter_mut().for_each(|steps| steps.push(Step::WaitAll));
    plan
}

fn follow(world: &Comm, steps: &[Step]) -> Result<Vec<Option<(usize, i32)>>> {
    world.scope(|scope| {
        let (mut open, mut got) = (Vec::new(), Vec::new());
        for step in steps {
            match *step {
                Step::Send(to, tag) => drop(scope.isend(&[1u8], to, tag)?),
                Step::Post(from, tag) => open.push(scope.irecv_vec::<u8>(
                    from.map_or(Source::from(Any), Source::from),
                    tag.map_or(Tag::from(Any), Tag::from),
                )?),
                Step::WaitAll => {
                    let statuses = wait_all(open.drain(..))?.into_iter();
                    got.extend(statuses.map(|(_, it)| Some((it.source(), it.tag()))));
                }
            }
        }
        Ok(got)
    })
}

#[test]
fn the_search_reaches_exactly_the_matchings_that_brute_force_finds() {
    let (mut dice, mut tried, mut most) = (Dice(1), 0, 0);
    while tried < 60 {
        let plan = random_plan(&mut dice, 4);
        let Some(expected) = Model::outcomes(&plan).filter(|it| (2..=40).contains(&it.len()))
        else {
            continue;
        };
        let seen = Mutex::new(BTreeSet::new());
        let ends = Mutex::new(vec![None; 4]);
        let found = explore(Search::new().compare_results(false).runs(2000), 4, |world| {
            let got = follow(world, &plan[world.rank()])?;
            let mut ends = ends.lock().unwrap();
            ends[world.rank()] = Some(got);
            if ends.iter().all(Option::is_some) {
                seen.lock().unwrap().insert(ends.iter_mut().flat_map(Option::take).collect());
            }
            Ok(())
        });
        assert!(found.is_complete(), "{plan:?}: {found}");
        assert_eq!(found.matchings(), expected.len(), "{plan:?}");
        assert_eq!(seen.into_inner().unwrap(), expected, "{plan:?}");
        (tried, most) = (tried + 1, most.max(expected.len()));
    }
    assert!(most >= 12);
}

#[test]
fn a_sender_is_tried_even_if_it_needs_a_second_and_another_wildcard_first() {
    let program = |world: &Comm| match world.rank() {
        0 => {
            let first = world.recv(&mut [0], Any, 0)?.source();
            world.recv(&mut [0], Any, 0)?;
            if first == 1 { Ok(()) } else { Err(Error::program("out of order")) }
        }
        1 => world.send(&[1], 0, 0),
        2 => {
            world.recv(&mut [0], Any, 0)?;
            world.charge(Duration::from_secs(1));
            world.send(&[2], 0, 0)
        }
        _ => world.send(&[3], 2, 0),
    };
    let Bug { problem, causes, schedule, details, .. } = bug(4, program);
    assert_eq!((problem, &*schedule.to_string()), (Problem::Failure, "pick=0:w"));
    let line = format!("rank 0's 1st wildcard, recv at {}:", file!());
    assert!(causes[0].starts_with(&line) && causes[0].ends_with("rank 2 instead of rank 1"));
    let replayed = try_everywhere("bgl:4x1x1", &Options::new().schedule(schedule), program);
    assert_eq!(replayed.unwrap_err().to_string(), details);
}

#[test]
fn probes_and_polling_loops_get_every_match_too() {
    for way in 0..3 {
        let found = explore(Search::new().compare_results(false), 4, |world| {
            if world.rank() > 0 {
                world.charge(Duration::from_micros(300 * world.rank() as u64));
                return world.send(&[1], 0, 0);
            }
            (1..4).try_for_each(|_| match way {
                0 => world.recv(&mut [0], world.probe(Any, Any)?.source(), 0).map(drop),
                1 => loop {
                    if let Some(status) = world.iprobe(Any, 0)? {
                        break world.recv(&mut [0], status.source(), 0).map(drop);
                    }
                },
                _ => world.scope(|scope| {
                    let mut request = scope.irecv_vec::<i32>(Any, 0)?;
                    while request.test()?.is_none() {}
                    Ok(())
                }),
            })
        });
        assert_eq!((found.is_complete(), found.matchings()), (true, 6), "{way}: {found}");
    }
}

#[test]
fn a_program_that_needs_buffering_is_told_so_whether_it_waits_or_polls() {
    let waits = bug(2, |world| {
        world.send(&[1], 1 - world.rank(), 0)?;
        world.recv(&mut [0], 1 - world.rank(), 0).map(drop)
    });
    assert_eq!((waits.problem, &*waits.schedule.to_string()), (Problem::Deadlock, "unbuffered"));
    let polls = bug(2, |world| {
        world.scope(|scope| {
            let mut send = scope.isend(&[1], 1 - world.rank(), 0)?;
            while send.test()?.is_none() {}
            world.recv(&mut [0], 1 - world.rank(), 0).map(drop)
        })
    });
    assert!(polls.problem == Problem::Deadlock && polls.details.contains("polled in test"));
    for found in [waits, polls] {
        assert!(matches!(&found.causes[..], [only] if only.contains("needs buffering")));
    }
}

#[test]
fn collectives_are_tried_with_and_without_synchronising() {
    let leaves_early = bug(2, |world| {
        if world.rank() == 1 {
            world.recv(&mut [0], 0, 0)?;
        }
        world.scatter(&[1, 2], &mut [0], 0)?;
        if world.rank() == 0 { world.send(&[1], 1, 0) } else { Ok(()) }
    });
    assert_eq!(leaves_early.schedule.to_string(), "synchronising");
    // The standard's own example: the root may leave a broadcast before the others enter.
    let fence = bug(3, |world| {
        let mut first = 0;
        match world.rank() {
            1 => first = world.recv(&mut [0], Any, 0)?.source(),
            2 => world.ssend(&[1], 1, 0)?,
            _ => {}
        }
        world.bcast(&mut [0u8; 1000], 0)?;
        match world.rank() {
            0 => world.send(&[1], 1, 0)?,
            1 if first == 2 => drop(world.recv(&mut [0], Any, 0)?),
            _ => {}
        }
        Ok(first)
    });
    assert!(fence.causes[0].ends_with("matched rank 0 instead of rank 2"), "{fence:?}");
}

#[test]
fn a_wait_for_any_request_may_give_the_one_whose_sender_is_slow() {
    let found = bug(3, |world| {
        if world.rank() > 0 {
            world.charge(Duration::from_secs(world.rank() as u64));
            return world.send(&[1], 0, 0).map(|()| 0);
        }
        world.scope(|scope| {
            Ok(wait_any(&mut vec![scope.irecv_vec::<i32>(1, 0)?, scope.irecv_vec(2, 0)?])?.0)
        })
    });
    assert_eq!(found.details, "plain run: rank 0 returned 0\nthis run : rank 0 returned 1");
    assert!(found.causes[0].starts_with("timing"));
}

/// A master deals out squares to work out, and everybody prints how long it took.
fn farm(world: &Comm, is_careless: bool) -> Result<(f64, Duration)> {
    let (start, size) = (world.now(), world.size());
    let mut sum = [0.1 * world.rank() as f64];
    if world.rank() > 0 {
        world.send(&[world.rank().pow(2)], 0, 0)?;
    }
    let mut squares = Vec::new();
    for _ in (1..size).filter(|_| world.rank() == 0) {
        squares.extend(world.recv_vec::<usize>(Any, Any)?.0);
    }
    squares.iter().try_for_each(|square| world.print(format_args!("got {square}\n")))?;
    if !is_careless {
        squares.sort_unstable();
    }
    world.reduce(&mut sum, Op::Sum, 0)?;
    world.bcast(&mut sum, 0)?;
    let time = world.now() - start;
    world.print(format_args!("{squares:?} in {time}, {:9.6} s\n", time.as_secs_f64()))?;
    Ok((sum[0], time))
}

#[test]
fn times_and_the_order_of_lines_raise_no_alarm_and_hide_no_real_difference() {
    let found = explore(Search::new(), 4, |world| farm(world, false));
    assert!(found.bug().is_none() && found.is_complete() && found.matchings() == 6, "{found}");
    assert_eq!(bug(4, |world| farm(world, true)).problem, Problem::Difference);
}

#[test]
fn a_program_too_large_to_search_keeps_to_its_budget_and_says_so() {
    let found = explore(Search::new().runs(30), 12, |world| farm(world, false));
    assert_eq!((found.runs(), found.is_complete(), found.bug().is_none()), (30, false, true));
    assert!(found.to_string().contains("not complete"));
}

#[test]
fn a_rank_that_polls_and_sends_for_ever_does_not_keep_a_wildcard_from_its_match() {
    let run = "bgl:2x1x1".parse::<Machine>().unwrap().run_with(&under("first"), |world| {
        if world.rank() == 0 {
            world.recv(&mut [0], Any, 0)?;
            return world.send(&[1], 1, 1);
        }
        world.send(&[1], 0, 0)?;
        while world.iprobe(0, 1)?.is_none() {
            world.sendrecv(&[1], 1, 2, &mut [0], 1, 2)?;
        }
        world.recv(&mut [0], 0, 1).map(drop)
    });
    run.unwrap();
}

#[test]
fn a_schedule_gives_one_run_on_every_carrier_and_random_ones_differ() {
    let program = |world: &Comm| {
        let order = (1..world.size()).filter(|_| world.rank() == 0);
        let order: Result<Vec<_>> =
            order.map(|_| Ok(world.recv_vec::<u8>(Any, 0)?.1.source())).collect();
        if world.rank() > 0 {
            world.charge(Duration::from_millis(2));
            world.send(&vec![0u8; 3000 * world.rank()], 0, 0)?;
        }
        world.barrier().and(order)
    };
    for machine in ["bgl:3x2x1", "bgl:3x1x1,mode=vn", "rhinet2:6"] {
        let schedules = ["random=1", "random=2,unbuffered,synchronising", "newest,loose", "first"];
        let orders = schedules.map(|schedule| {
            try_everywhere(machine, &under(schedule), program).unwrap().results()[0].clone()
        });
        assert_eq!(BTreeSet::from(orders).len(), 4, "{machine}");
    }
}

#[test]
fn the_plain_run_of_a_search_takes_the_course_of_a_run_without_one() {
    let machine: Machine = "bgl:4x1x1".parse().unwrap();
    let program = |world: &Comm| match world.rank() {
        0 => (1..4)
            .try_for_each(|_| world.iprobe(Any, 0).and(world.recv(&mut [0], Any, 0)).map(drop)),
        _ => world.send(&[1], 0, 0),
    };
    let journal = tempfile::NamedTempFile::new().unwrap();
    let [alone, searched] = [under("plain"), under("plain").journal(journal.path())]
        .map(|options| machine.run_with(&options, program).unwrap());
    assert_eq!((alone.times(), alone.digest()), (searched.times(), searched.digest()));
    assert!(std::fs::read_to_string(journal).unwrap().ends_with("polls 3\nend well\n"));
}

#[test]
fn a_test_that_explores_fails_with_the_command_that_replays_it() {
    let machine: Machine = "bgl:3x1x1".parse().unwrap();
    let error = machine.explore(|world| farm(world, true)).unwrap_err().to_string();
    let replay = "replay: MIDPLANE_SCHEDULE=pick=0:1 cargo test explore::a_test_that_explores";
    assert!(error.contains(replay), "{error}");
    let only = Search::new().only("pick=0:1".parse().unwrap());
    let replayed = explore(only, 3, |world| farm(world, true));
    assert_eq!((replayed.runs(), replayed.bug().unwrap().problem), (2, Problem::Difference));
}

#[test]
fn a_schedule_reads_back_as_it_is_written_and_a_bad_one_is_refused() {
    for text in ["plain", "first", "random=7,buffered,loose", "unbuffered,pick=0:2+5:w,polls=9"] {
        assert_eq!(text.parse::<Schedule>().unwrap().to_string(), text);
    }
    let bad = ["", "fast", "random=x", "pick=1", "pick=0:1+0:2", "buffered,unbuffered"];
    for text in bad.into_iter().chain(["plain,loose", "random=1,pick=0:1"]) {
        assert!(matches!(text.parse::<Schedule>(), Err(Error::Config(_))), "{text}");
    }
    let misfit = try_everywhere("bgl:3x1x1", &under("pick=0:2"), |world| farm(world, false));
    assert!(misfit.unwrap_err().to_string().contains("message 2 at choice 0, which has 2"));
}
