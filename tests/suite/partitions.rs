//! Partitions, and the queue of jobs.

use std::collections::{BTreeMap, BTreeSet};

use midplane::system::{Floor, Job, Partition, Policy, Queue, Refusal, Schedule, Shape};
use midplane::{Comm, Duration, Error, Op, Options, Result, Run};

use crate::support::Dice;

fn floor(machine: &str) -> Floor {
    Floor::new(machine.parse().unwrap()).unwrap()
}

fn shape(text: &str) -> Shape {
    text.parse().unwrap()
}

fn places([x, y, z]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..x * y * z).map(move |n| [n % x, n / x % y, n / (x * y)])
}

fn nodes(partition: &Partition) -> impl Iterator<Item = [usize; 3]> {
    places(partition.machine().shape().unwrap()).map(|node| partition.locate(node).unwrap())
}

/// Follows the chips from every midplane of a partition along every axis.
fn assert_wired_as(floor: &Floor, partition: &Partition, asked: [usize; 3], torus: bool) {
    assert_eq!(partition.machine().shape(), Some(asked));
    assert_eq!(partition.machine().to_string().contains("mesh"), !torus);
    let counts = asked.map(|nodes| nodes.div_ceil(8));
    let at = |[x, y, z]: [usize; 3]| partition.midplanes()[x + counts[0] * (y + counts[1] * z)];
    for (place, axis) in places(counts).flat_map(|place| (0..3).map(move |axis| (place, axis))) {
        let mut next = place;
        next[axis] = (place[axis] + 1) % counts[axis];
        let expected = (torus || next[axis] > 0).then(|| at(next));
        assert_eq!(floor.next_along(at(place), axis), expected, "{partition}, axis {axis}");
    }
}

#[test]
fn random_allocations_releases_and_failures_share_nothing_and_give_what_was_asked_for() {
    let mut seen = BTreeMap::new();
    for seed in 0..24 {
        let machines = ["bgl:full", "bgl:64x8x16,io.ratio=8", "bgl:24x40x8", "bgl:40x16x24"];
        let (mut dice, mut floor) = (Dice(seed), floor(machines[seed as usize % 4]));
        let whole = floor.machine().shape().unwrap();
        let mut live: Vec<(Partition, [usize; 3], bool)> = Vec::new();
        let (mut owned, mut dead) = (BTreeSet::new(), BTreeSet::new());
        for step in 0..120 {
            let mut gone = Vec::new();
            match dice.below(16) {
                0 => {
                    let [x, y, z] = whole.map(|length| dice.below(length));
                    let midplane = floor.midplanes().find(|m| m.place() == [x / 8, y / 8, z / 8]);
                    let (fault, lost) = if dice.below(2) == 0 {
                        (format!("dead-node={x},{y},{z}@0"), vec![[x, y, z]])
                    } else {
                        let all = places([8; 3]).map(|[i, j, k]| [x ^ i, y ^ j, z ^ k]);
                        (format!("dead-midplane={}@0", midplane.unwrap()), all.collect())
                    };
                    let lost = BTreeSet::from_iter(lost);
                    gone = floor.fail(&fault.parse().unwrap()).unwrap();
                    let hit = live.iter().filter(|(p, ..)| nodes(p).any(|n| lost.contains(&n)));
                    assert!(hit.map(|(partition, ..)| partition).eq(&gone));
                    dead.extend(lost);
                }
                1..=5 if !live.is_empty() => gone.push(live[dice.below(live.len())].0.clone()),
                kind => {
                    let asked = match kind % 3 {
                        0 => [0; 3].map(|_| 1 + dice.below(7)),
                        _ => whole.map(|length| 8 + 8 * dice.below(length / 8).min(dice.below(4))),
                    };
                    let ([x, y, z], torus) = (asked, kind % 3 == 1);
                    let text = format!("{x}x{y}x{z},{}", if torus { "torus" } else { "mesh" });
                    let outcome = match floor.allocate(&format!("p{step}"), &shape(&text)) {
                        Ok(partition) => {
                            assert!(
                                nodes(&partition).all(|n| !dead.contains(&n) && owned.insert(n))
                            );
                            live.push((partition, asked, torus));
                            "made"
                        }
                        Err(Refusal::Cable { cable, holder, .. }) => {
                            let holds = |p: &Partition| p.cables().contains(&cable);
                            assert!(live.iter().any(|(p, ..)| p.name() == holder && holds(p)));
                            "cable"
                        }
                        Err(Refusal::Busy { midplane, holder, .. }) => {
                            let holds = |p: &Partition| p.midplanes().contains(&midplane);
                            assert!(live.iter().any(|(p, ..)| p.name() == holder && holds(p)));
                            "busy"
                        }
                        Err(Refusal::Failed { midplane, .. }) => {
                            assert!(dead.iter().any(|n| n.map(|at| at / 8) == midplane.place()));
                            "failed"
                        }
                        Err(other) => panic!("{other}"),
                    };
                    *seen.entry(outcome).or_insert(0) += 1;
                }
            }
            for partition in gone {
                assert!(floor.release(&partition) && !floor.release(&partition));
                assert!(nodes(&partition).all(|node| owned.remove(&node)));
                live.retain(|(other, ..)| *other != partition);
            }
            let mut cables = BTreeSet::new();
            for (partition, asked, torus) in &live {
                assert!(partition.cables().iter().all(|&cable| cables.insert(cable)));
                assert_wired_as(&floor, partition, *asked, *torus);
            }
        }
        live.iter().for_each(|(partition, ..)| assert!(floor.release(partition)));
        assert!(floor.midplanes().all(|m| (0..3).all(|axis| floor.next_along(m, axis).is_none())));
    }
    assert!(seen.len() == 4 && seen.values().all(|&count| count > 10), "{seen:?}");
}

#[test]
fn a_torus_blocks_its_line_and_the_refusal_names_the_cable() {
    let mut floor = floor("bgl:8x32x8");
    floor.allocate("first", &shape("8x16x8")).unwrap();
    let refusal = floor.allocate("second", &shape("8x16x8,mesh")).unwrap_err().to_string();
    assert_eq!(refusal, "enough midplanes are free, but y cable R02-M0>R03-M0 is in use by first");
    // A lone midplane closes its rings inside its own chips.
    assert!(floor.allocate("third", &shape("midplane")).unwrap().cables().is_empty());
}

#[test]
fn split_cables_let_two_tori_share_a_line_along_x() {
    let mut floor = floor("bgl:64x8x8");
    for name in ["left", "right"] {
        assert!(floor.allocate(name, &shape("32x8x8")).unwrap().is_torus());
    }
    let refusal = floor.allocate("late", &shape("2x2x2")).unwrap_err().to_string();
    assert_eq!(refusal, "midplane R00-M0 is in use by left");
}

#[test]
fn an_allocation_routes_around_a_failed_midplane() {
    let mut floor = floor("bgl:8x8x32");
    floor.fail(&"dead-midplane=r0-m1@1s".parse().unwrap()).unwrap();
    let partition = floor.allocate("three", &shape("8x8x24")).unwrap();
    assert_eq!(partition.to_string(), "8x8x24 torus on R00-M0, R01-M0, R01-M1");
    assert!(floor.to_string().starts_with("R00-M0  A\nR00-M1  #\nR01-M0  A\nR01-M1  A\nA = three"));
    floor.release(&partition);
    let refusal = floor.allocate("four", &shape("8x8x32")).unwrap_err().to_string();
    assert!(refusal.starts_with("midplane R00-M1 is out of service"), "{refusal}");
}

#[test]
fn a_small_partition_holds_whole_io_nodes() {
    for (ratio, room) in [(64, 8), (16, 32), (8, 64)] {
        let mut floor = floor(&format!("bgl:midplane,io.ratio={ratio}"));
        let made = std::iter::from_fn(|| floor.allocate("small", &shape("2x2x2")).ok());
        assert_eq!(made.map(|partition| partition.machine().io_nodes()).sum::<usize>(), room);
    }
}

#[test]
fn impossible_shapes_and_floors_are_refused_with_the_reason() {
    for (text, words) in [
        ("4x4x4,torus", "a torus needs whole midplanes"),
        ("16x4x4", "multiples of 8"),
        ("8x8", "three lengths"),
        ("8x8x8,io.ratio=8", "its options are"),
        ("8x8x8,routing=maybe", "adaptive or deterministic"),
    ] {
        let error = text.parse::<Shape>().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    for machine in ["bgl:4x4x4", "bgl:72x8x8", "bgl:rack,mesh", "rhinet2:16"] {
        assert!(Floor::new(machine.parse().unwrap()).is_err());
    }
    let refusal = floor("bgl:rack").allocate("wide", &shape("16x8x8")).unwrap_err();
    assert!(matches!(refusal, Refusal::TooLarge { .. }));
}

/// Talks, and computes for that many milliseconds.
fn work(millis: u64) -> impl Fn(&Comm) -> Result<u64> + Sync {
    move |world| {
        let (next, mut sum) = ((world.rank() + 1) % world.size(), [world.rank() as u64]);
        let previous = (world.rank() + world.size() - 1) % world.size();
        world.sendrecv(&[1u8; 3000], next, 0, &mut [0u8; 3000], previous, 0)?;
        world.charge(Duration::from_millis(millis));
        world.allreduce(&mut sum, Op::Sum)?;
        Ok(sum[0])
    }
}

fn job(name: &str, partition: &str, millis: u64) -> Job<'static, Run<u64>> {
    Job::new(name, shape(partition), work(millis))
}

fn queue(machine: &str) -> Queue<'static, Run<u64>> {
    Queue::new(machine.parse().unwrap()).unwrap()
}

fn digest(schedule: &Schedule<Run<u64>>, job: usize) -> u64 {
    schedule.jobs()[job].outcome.as_ref().unwrap().digest()
}

#[test]
fn a_job_s_digest_does_not_depend_on_its_neighbours() {
    let alone = "bgl:4x4x2,mesh".parse::<midplane::Machine>().unwrap().run(work(1)).unwrap();
    let crowded = queue("bgl:midplane")
        .fault("slow-link=0,0,0+x:9@0".parse().unwrap())
        .fault("dead-node=5,1,1@100ms".parse().unwrap())
        .job(job("slowed", "4x4x2", 1))
        .job(job("killed", "4x4x2", 500))
        .job(job("spared", "4x4x2", 1).submit_at(Duration::from_micros(7)))
        .run()
        .unwrap();
    assert_ne!(digest(&crowded, 0), alone.digest());
    assert!(
        matches!(&crowded.jobs()[1].outcome, Err(Error::Died { part, .. }) if part == "node 5,1,1")
    );
    assert_eq!(crowded.jobs()[1].attempts[0].ended, Duration::from_millis(100));
    assert_eq!(digest(&crowded, 2), alone.digest());
}

#[test]
fn a_later_job_goes_first_only_under_backfill() {
    for (policy, overtakes) in [(Policy::Backfill, true), (Policy::InOrder, false)] {
        let jobs = [job("a", "2x2x2", 10), job("b", "6x6x6", 10), job("c", "2x2x2", 1)];
        let schedule = jobs.into_iter().fold(queue("bgl:midplane"), Queue::job);
        let schedule = schedule.policy(policy).run().unwrap();
        let [a, b, c] = [0, 1, 2].map(|job| &schedule.jobs()[job].attempts[0]);
        assert_eq!(b.allocated, a.ended);
        assert_eq!(c.allocated, if overtakes { Duration::ZERO } else { b.ended });
        assert!(schedule.log().is_sorted_by_key(|entry| entry.at));
    }
}

#[test]
fn utilisation_and_energy_follow_from_the_nodes_and_times() {
    let schedule = queue("bgl:rack,control.image=0")
        .job(job("long", "4x4x4", 2000))
        .job(job("short", "8x4x4", 1000))
        .run()
        .unwrap();
    let is_near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 1e-3;
    assert!(is_near(schedule.utilisation(), (64.0 * 2.0 + 128.0) / 2048.0));
    assert!(is_near(schedule.running(), schedule.utilisation()));
    assert!(is_near(schedule.energy(), 55_000.0));
    assert!(is_near(schedule.jobs()[1].attempts[0].energy(), 27_500.0 / 8.0));
}

#[test]
fn a_killed_job_starts_again_elsewhere_and_one_that_no_longer_fits_blocks_nobody() {
    for death in ["1ms", "200ms"] {
        let schedule = queue("bgl:rack")
            .policy(Policy::InOrder)
            .fault(format!("dead-midplane=R00-M0@{death}").parse().unwrap())
            .job(job("phoenix", "2x2x2", 300).retries(1))
            .job(job("giant", "rack", 1))
            .job(job("last", "2x2x2", 1))
            .run()
            .unwrap();
        let [phoenix, giant, last] = schedule.jobs() else { unreachable!() };
        let homes = phoenix.attempts.iter().map(|attempt| attempt.partition.midplanes()[0]);
        assert!(homes.map(|midplane| midplane.to_string()).eq(["R00-M0", "R00-M1"]));
        assert_eq!(phoenix.attempts[1].allocated, death.parse().unwrap());
        assert_eq!(phoenix.outcome.as_ref().unwrap().results(), [28; 8]);
        assert!(giant.attempts.is_empty() && matches!(giant.refusal, Some(Refusal::Failed { .. })));
        assert!(last.outcome.is_ok());
    }
}

#[test]
fn the_runs_of_a_script_take_their_time_one_after_another() {
    let script = Job::script("twice", shape("2x1x1"), |launch| {
        launch.run(&Options::new(), work(10))?;
        launch.run(&Options::new(), work(10))
    });
    let queue =
        queue("bgl:midplane,control.image=0").fault("dead-link=0,0,0+x@15ms".parse().unwrap());
    let schedule = queue.job(script).run().unwrap();
    let Err(Error::Died { at, .. }) = schedule.jobs()[0].outcome else { panic!() };
    assert!((4900.0..5000.0).contains(&at.since_start().as_micros_f64()), "{at}");
    assert_eq!(schedule.elapsed(), Duration::from_millis(15));
}
