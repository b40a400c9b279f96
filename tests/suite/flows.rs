//! `--network flow`, beside the packet models. `tools/flows.py` compares the two under load.

use midplane::{Carrier, Comm, Machine, NetworkMode, Op, Options, Result};

const MACHINES: [&str; 6] = [
    "lumi:8,groups=2",
    "fattree:8,ppn=2",
    "bgl:4x4x2",
    "bgl:4x2x2,mesh,mode=vn",
    "rhinet2:16",
    "rhinet1:8",
];

fn flows() -> Options {
    Options::new().network(NetworkMode::Flow)
}

/// The picoseconds that `bytes` take from the first endpoint to the last, on an idle network.
fn idle_time(machine: &Machine, options: &Options, bytes: usize) -> f64 {
    let mut network = machine.network(options).unwrap();
    network.send(0, machine.ranks() - 1, bytes).unwrap();
    network.next_delivery().unwrap().unwrap().arrived.since_start().as_picos() as f64
}

#[test]
fn on_an_idle_network_a_flow_takes_within_one_percent_of_its_packets() {
    for machine in MACHINES.map(|text| text.parse::<Machine>().unwrap()) {
        for bytes in [0, 8, 240, 241, 1000, 2000, 2001, 3600, 3601, 5000, 40_000, 100_000] {
            let [packets, flow] =
                [Options::new(), flows()].map(|it| idle_time(&machine, &it, bytes));
            assert!((flow / packets - 1.0).abs() < 0.01, "{machine} {bytes}: {flow} {packets}");
        }
    }
}

fn mixed(world: &Comm) -> Result<u64> {
    let (rank, size) = (world.rank(), world.size());
    let mut sum = [0u64];
    for step in 1..size {
        let (to, from) = ((rank + step) % size, (rank + size - step) % size);
        // Every other step has messages that are flows even with a cluster's long packets.
        let length =
            |sender: usize| 1 + (sender * 7919 + step * 104_729) % [3000, 20_000][step % 2];
        let mut theirs = vec![0u64; length(from)];
        world.sendrecv(&vec![rank as u64; length(rank)], to, 0, &mut theirs, from, 0)?;
        assert!(theirs.iter().all(|&word| word == from as u64));
        sum[0] += theirs.len() as u64;
    }
    let mut long = vec![rank as u8; 50_000];
    world.bcast(&mut long, 1)?;
    assert!(long.iter().all(|&byte| byte == 1));
    world.allreduce(&mut sum, Op::Sum)?;
    Ok(sum[0])
}

#[test]
fn flows_deliver_what_packets_do_and_repeat_on_every_carrier() {
    for machine in MACHINES.map(|text| text.parse::<Machine>().unwrap()) {
        let packets = machine.run(mixed).unwrap();
        let [first, second] =
            [(Carrier::Threads, 1), (Carrier::Fibers, 3)].map(|(carrier, jobs)| {
                machine.run_with(&flows().carrier(carrier).jobs(jobs), mixed).unwrap()
            });
        assert_eq!((first.results(), first.network()), (packets.results(), NetworkMode::Flow));
        assert_eq!((first.digest(), first.counters()), (second.digest(), second.counters()));
        assert!(first.counters().get("flows") > 0 && packets.counters().get("flows") == 0);
        // A cluster's adaptive routing may take detours, which add hops.
        let is_cluster = packets.counters().iter().any(|(name, _)| name == "detours");
        for name in ["packets", "multicasts"].into_iter().chain((!is_cluster).then_some("hops")) {
            assert_eq!(
                first.counters().get(name),
                packets.counters().get(name),
                "{machine} {name}"
            );
        }
    }
}

#[test]
fn a_slow_link_slows_a_flow_and_faults_of_single_packets_are_refused_with_the_fix() {
    let with = |fault: &str| flows().fault(fault.parse().unwrap());
    let pair: Machine = "bgl:2x1x1,mesh".parse().unwrap();
    let [usual, slow] =
        [flows(), with("slow-link=0,0,0+x:4@0")].map(|it| idle_time(&pair, &it, 1 << 20));
    assert!((slow / usual - 4.0).abs() < 0.01, "{slow} {usual}");
    for (machine, fault) in [
        ("bgl:2x2x2", "ber=1e-6"),
        ("bgl:2x2x2", "noisy-link=0,0,0+x:1e-5@0"),
        ("rhinet2:8", "ber=1e-6"),
        ("rhinet2:8", "pull=h0@1ms"),
    ] {
        let run = machine.parse::<Machine>().unwrap().run_with(&with(fault), Comm::barrier);
        assert!(run.unwrap_err().to_string().contains("use --network packet"), "{fault}");
    }
}

#[test]
fn on_one_node_flows_change_nothing() {
    let machine: Machine = "node:4".parse().unwrap();
    let digest = |options: Options| machine.run_with(&options, mixed).unwrap().digest();
    assert_eq!(digest(flows()), digest(Options::new()));
}

#[test]
fn a_machine_with_a_model_of_its_own_refuses_flows() {
    let machine = crate::crossbar::parse("crossbar:4").unwrap().unwrap();
    let error = machine.run_with(&flows(), Comm::barrier).unwrap_err();
    assert!(error.to_string().contains("leave out --network flow"), "{error}");
}

#[cfg(feature = "cli")]
#[test]
fn every_output_names_the_model() {
    use crate::cli::{command, printed};

    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| printed(command(line).current_dir(&folder));
    let bench = "bench halo --bytes 8K --iters 1 --machine bgl:4x2x2";
    for (flag, name) in [("", "packet"), ("--network flow", "flow")] {
        let text = run(&format!("{bench} {flag} --report r.html --trace t.pftrace"));
        assert!(text.contains(&format!("\nnetwork        {name}\n")), "{text}");
        let read = |file| std::fs::read(folder.path().join(file)).unwrap();
        let [page, trace] = ["r.html", "t.pftrace"].map(read);
        assert!(String::from_utf8_lossy(&trace).contains(&format!("network: {name}")));
        assert!(String::from_utf8_lossy(&page).contains(&format!(">{name}<")));
        for line in [
            format!("{bench} {flag} --json"),
            format!("compare --map XYZT --map ZYXT --json {flag} {bench}"),
        ] {
            let json: serde_json::Value = serde_json::from_str(&run(&line)).unwrap();
            assert_eq!(json["network"], name, "{line}");
        }
    }
    let by_variable = printed(command(bench).env("MIDPLANE_NETWORK", "flow"));
    assert!(by_variable.contains("\nnetwork        flow\n"));
    let refused = command(&format!("{bench} --network fluid")).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("use packet or flow"));
}
