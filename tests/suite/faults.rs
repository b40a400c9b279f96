//! Faults of one part of a Blue Gene/L.

use midplane::{Comm, Duration, Error, Options, Result, Run};

use crate::support::try_everywhere;

fn faulty<T: Send + PartialEq + std::fmt::Debug>(
    fault: &str,
    program: impl Fn(&Comm) -> Result<T> + Sync,
) -> Result<Run<T>> {
    try_everywhere("bgl:4x2x1,mesh", &Options::new().fault(fault.parse()?), program)
}

/// Each odd rank sends 240,000 bytes to the rank before it, which gives its time in microseconds.
fn pairs(world: &Comm) -> Result<f64> {
    let data: Vec<u32> = (0..60_000).collect();
    if world.rank() % 2 == 1 {
        world.send(&data, world.rank() - 1, 0)?;
    } else {
        let mut got = vec![0u32; data.len()];
        world.recv(&mut got, world.rank() + 1, 0)?;
        assert!(got == data);
    }
    Ok(world.now().since_start().as_micros_f64())
}

#[test]
fn a_slow_link_slows_its_own_traffic_by_its_factor_from_its_time_on() {
    let sound = faulty("ber=0", pairs).unwrap().into_results();
    let slow = faulty("slow-link=2,0,0+x:4@0", pairs).unwrap().into_results();
    assert!((slow[2] / sound[2] - 4.0).abs() < 0.05, "{slow:?}");
    assert_eq!((slow[0], &slow[4..]), (sound[0], &sound[4..]));
    let late = faulty("slow-link=3,0,0-x:4@1ms", pairs).unwrap().into_results();
    assert!((late[2] - (1000.0 + 4.0 * (sound[2] - 1000.0))).abs() < 15.0, "{late:?}");
}

#[test]
fn a_noisy_link_costs_only_time_and_only_there() {
    let sound = faulty("ber=0", pairs).unwrap();
    let noisy = faulty("noisy-link=0,1,0+x:1e-4@0", pairs).unwrap();
    // A packet of 2,080 bits is damaged 18.8 % of the time, so 1,000 need about 231 more tries.
    assert!((180..290).contains(&noisy.counters().get("retransmissions")));
    assert!(noisy.results()[4] > 1.15 * sound.results()[4]);
    assert_eq!(noisy.results()[..4], sound.results()[..4]);
    assert_eq!(faulty("noisy-link=0,1,0+x:1e-4@1s", pairs).unwrap().digest(), sound.digest());
}

#[test]
fn a_death_ends_the_job_and_names_the_part() {
    for (fault, name) in [
        ("dead-link=1,1,0-Y@1ms", "link 1,1,0-y"),
        ("Dead-Node = 3, 1, 0 @ 1 ms", "node 3,1,0"),
        ("dead-midplane=R00-M0@1ms", "midplane R00-M0"),
    ] {
        let computes = faulty(fault, |world| {
            world.charge(Duration::from_secs(1));
            Ok(())
        });
        for error in [faulty(fault, pairs).unwrap_err(), computes.unwrap_err()] {
            assert!(error.to_string().starts_with(&format!("{name} died 1.000 ms")), "{error}");
        }
    }
}

#[test]
fn a_death_just_after_the_end_changes_nothing() {
    let sound = faulty("ber=0", pairs).unwrap();
    let at = |picos: u64| faulty(&format!("dead-node=0,0,0@{picos}ps"), pairs);
    assert_eq!(at(sound.elapsed().as_picos()).unwrap().digest(), sound.digest());
    assert!(matches!(at(sound.elapsed().as_picos() - 1), Err(Error::Died { .. })));
}

#[test]
fn whichever_comes_first_of_a_death_and_the_program_s_own_failure_is_reported() {
    let fails = |world: &Comm| {
        world.charge(Duration::from_micros(10));
        Err::<(), _>(Error::program("own"))
    };
    assert!(matches!(faulty("dead-node=0,0,0@9.9us", fails), Err(Error::Died { .. })));
    assert!(matches!(faulty("dead-node=0,0,0@10.1us", fails), Err(Error::Rank { .. })));
    let stuck = faulty("dead-node=0,0,0@1h", |world| world.recv(&mut [0u8], 0, 0).map(drop));
    assert!(matches!(stuck, Err(Error::Deadlock { .. })));
}

#[test]
fn a_fault_in_no_part_of_the_machine_is_refused() {
    for (fault, words) in [
        ("dead-node=4,0,0@1ms", "0,0,0 to 3,1,0"),
        ("dead-link=3,0,0+x@1ms", "would leave the machine"),
        ("dead-link=0,0,0@1ms", "+x, -x"),
        ("dead-midplane=R01-M0@1ms", "R00-M0 to R00-M0"),
        ("slow-link=0,0,0+x@1ms", "a factor from 1 to 1000"),
        ("noisy-link=0,0,0+x:nan@1ms", "bit error rate"),
        ("pull=s0-s1@1ms", "no such fault"),
    ] {
        let error = faulty(fault, pairs).unwrap_err();
        assert!(matches!(&error, Error::Config(text) if text.contains(words)), "{error}");
    }
}

#[test]
fn a_death_ends_raw_traffic_too() {
    let options = Options::new().fault("dead-node=1,0,0@100us".parse().unwrap());
    let mut network = "bgl:2x1x1".parse::<midplane::Machine>().unwrap().network(&options).unwrap();
    network.send(0, 1, 100).unwrap();
    assert!(network.next_delivery().unwrap().is_some());
    assert_eq!(network.next_delivery(), Ok(None));
    network.send(0, 1, 100_000).unwrap();
    assert!(matches!(network.next_delivery(), Err(Error::Died { .. })));
}
