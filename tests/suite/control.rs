//! The service node.

use midplane::control::{Activity, ServiceNode, ServiceReport, Severity};
use midplane::{Carrier, Comm, Duration, Error, Machine, Op, Options, Result};

/// Uneven computing, short and long messages, and collectives in hardware and in the background.
fn busy(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for round in 1..5 {
        world.compute(Duration::from_micros(((rank * 7 + round) % 5 * 9) as u64), || ());
        let length = [10, 40_000][round % 2];
        let (to, from) = ((rank + round) % size, (rank + size - round) % size);
        world.sendrecv(&vec![1u8; length], to, 0, &mut vec![0u8; length], from, 0)?;
        world.allreduce(&mut [1.0], Op::Sum)?;
    }
    Ok(())
}

/// Gives the digest and the report, which must be the same however the ranks are run.
fn attend(
    service: &ServiceNode,
    program: impl Fn(&Comm) -> Result<()> + Sync,
) -> (Result<u64>, ServiceReport) {
    let machine: Machine = "bgl:2x2x2".parse().unwrap();
    let ways =
        [(Carrier::Fibers, 1, false), (Carrier::Fibers, 3, true), (Carrier::Threads, 2, true)];
    let [first, second, third] = ways.map(|(carrier, jobs, runs)| {
        let options = Options::new().carrier(carrier).jobs(jobs).packet_runs(runs);
        let run = machine.run_with(&options.service_node(service.clone()), &program);
        (run.map(|run| run.digest()), service.report())
    });
    assert_eq!((&first, &first), (&second, &third));
    first
}

#[test]
fn reading_changes_nothing_and_a_reading_does_not_depend_on_the_others() {
    let plain = "bgl:2x2x2".parse::<Machine>().unwrap().run(busy).unwrap();
    let times = (0..=300).map(|step| plain.elapsed() * step / 300);
    let (digest, report) = attend(&times.fold(ServiceNode::new(), ServiceNode::read_at), busy);
    assert_eq!((digest, report.elapsed), (Ok(plain.digest()), plain.elapsed()));
    for reading in report.readings.iter().step_by(23) {
        let alone = ServiceNode::new().read_at(reading.at.since_start());
        assert_eq!(attend(&alone, busy).1.readings[0], *reading);
    }
    let last = &report.readings[300];
    assert_eq!(last.counters, *plain.counters());
    for (state, time) in last.ranks.iter().zip(plain.times()) {
        assert_eq!((state.activity, state.computing), (Activity::Finished, time.computing));
        assert_eq!((state.messages_sent, state.bytes_sent), (4, 80_020));
        assert_eq!((state.messages_arrived, state.bytes_arrived), (4, 80_020));
    }
}

#[test]
fn a_reading_shows_the_past_of_a_rank_that_has_run_ahead() {
    let service = ServiceNode::new().read_at(Duration::from_micros(1500));
    let (_, report) = attend(&service, |world| {
        for _ in 0..5 {
            match world.rank() {
                0 => world.charge(Duration::from_millis(1)),
                1 => drop(world.recv(&mut [0u8; 3], 0, 0)?),
                _ => return Ok(()),
            }
            if world.rank() == 0 {
                world.send(&[7u8; 3], 1, 0)?;
            }
        }
        Ok(())
    });
    let reading = &report.readings[0];
    let [sender, receiver, idle] = [0, 1, 7].map(|rank| reading.ranks[rank]);
    assert_eq!((sender.activity, sender.messages_sent), (Activity::Computing, 1));
    // The send between the two computations takes 420 cycles.
    assert_eq!(sender.computing, Duration::from_nanos(1_499_400));
    assert_eq!((receiver.activity, receiver.bytes_arrived), (Activity::Waiting("recv"), 3));
    assert_eq!(idle.activity, Activity::Finished);
    assert_eq!(reading.node([1, 1, 1]).collect::<Vec<_>>(), [&idle]);
    assert_eq!(reading.counters.get("messages"), 1);
}

#[test]
fn a_halt_stops_every_node_once_the_interrupt_has_crossed_the_barrier_network() {
    let at = Duration::from_micros(100);
    let service = ServiceNode::new().halt_at(at).read_at(at * 2);
    let (outcome, report) = attend(&service, busy);
    // Three levels up and three down.
    let stopped = at + Duration::from_picos(6 * 46_875);
    assert!(matches!(outcome, Err(Error::Halted { at, .. }) if at.since_start() == stopped));
    assert_eq!(report.readings, attend(&ServiceNode::new().read_at(stopped), busy).1.readings);
    let last = report.log.last().unwrap();
    assert_eq!((last.at, last.severity), (report.boot + stopped, Severity::Fatal));

    let (outcome, report) = attend(&ServiceNode::new().halt_at(Duration::from_secs(1)), busy);
    assert!(outcome.is_ok() && report.readings.is_empty());
}

#[test]
fn a_program_that_polls_for_ever_can_be_halted() {
    let (outcome, _) = attend(&ServiceNode::new().halt_at(Duration::from_micros(50)), |world| {
        loop {
            world.iprobe(0, 0)?;
        }
    });
    assert!(matches!(outcome, Err(Error::Halted { .. })));
}

#[test]
fn booting_takes_the_kernel_to_each_card_and_midplanes_boot_side_by_side() {
    let boot = |machine: &str| machine.parse::<Machine>().unwrap().boot_time().as_secs_f64();
    assert!((boot("bgl:midplane") - 65_536.0 * (16.0 / 12.5e6 + 1.0 / 1e6)).abs() < 1e-9);
    assert_eq!(boot("bgl:full"), boot("bgl:midplane"));
    assert!(boot("bgl:4x4x2") < boot("bgl:midplane"));
}
