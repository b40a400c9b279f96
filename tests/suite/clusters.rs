//! The clusters of today: their texts and files, their nodes, and the hardware around the network.

use midplane::topology::Vertex;
use midplane::{
    Algorithm, Collective, Comm, Duration, Error, Instant, Machine, NetworkMode, Op, Options,
    Provenance, Work,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MANUAL: &str = include_str!("../../docs/clusters.md");
const GRAPH: &str = "graph,switches=a;b,hosts=switch=a count=2;switch=b,links=from=a to=b count=2";

fn machine(text: &str) -> Machine {
    text.parse().unwrap()
}

/// Reads a file, with `changes` after its name.
fn from_file(content: &str, changes: &str) -> Result<Machine, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.toml");
    std::fs::write(&path, content).unwrap();
    format!("{}{changes}", path.display()).parse()
}

#[track_caller]
fn assert_refused(outcome: Result<Machine, Error>, advice: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(advice), "{message}");
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not {expected}");
}

/// The microseconds that `work` takes on each of the first `ranks`.
fn timed(
    text: &str,
    ranks: usize,
    work: impl Fn(&Comm) -> midplane::Result<()> + Sync,
) -> Vec<f64> {
    let run = machine(text).run_with(
        &Options::new().ranks(ranks).map("TXYZ".parse().unwrap()),
        |world| {
            let start = world.now();
            work(world)?;
            Ok((world.now() - start).as_secs_f64() * 1e6)
        },
    );
    run.unwrap().results().to_vec()
}

fn slowest(text: &str, work: impl Fn(&Comm) -> midplane::Result<()> + Sync) -> f64 {
    timed(text, machine(text).ranks(), work).into_iter().fold(0.0, f64::max)
}

/// Between rank 0 and `peer`, in microseconds.
fn half_round_trip(text: &str, peer: usize, bytes: usize) -> f64 {
    const TRIPS: u32 = 8;
    let time = slowest(text, |world| {
        let rank = world.rank();
        let mut data = vec![0u8; if rank == 0 || rank == peer { bytes } else { 0 }];
        for _ in 0..TRIPS {
            if rank == 0 {
                world.send(&data, peer, 0)?;
                world.recv(&mut data, peer, 0)?;
            } else if rank == peer {
                world.recv(&mut data, 0, 0)?;
                world.send(&data, 0, 0)?;
            }
        }
        Ok(())
    });
    time / f64::from(2 * TRIPS)
}

/// The manual's table has the measured and the emulated time of each machine and size.
#[test]
fn half_round_trips_are_as_the_manual_says_and_near_the_measured_ones() {
    const SIZES: [usize; 6] = [8, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20];
    let section =
        MANUAL.split("## Half a round trip").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> = section.lines().filter(|line| line.contains("| `")).collect();
    assert_eq!(rows.len(), 12);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        let (text, peer) = (cells[2], cells[3].parse().unwrap());
        // No value is fitted to this row.
        let tolerance = if cells[1] == "ARCHER2, two switches" { 0.3 } else { 0.2 };
        for (cell, bytes) in cells[4..].iter().zip(SIZES) {
            let Some((measured, stated)) = cell.split_once(" / ") else { continue };
            let emulated = half_round_trip(text, peer, bytes);
            assert_near(emulated, measured.parse().unwrap(), tolerance);
            assert_near(emulated, stated.parse().unwrap(), 0.03);
        }
    }
}

#[test]
fn every_spelling_prints_as_one_text_and_one_file_that_parse_back() {
    for (text, canonical, ranks) in [
        (" LUMI : 64 , PPN=8, Routing=Adaptive", "lumi:64,ppn=8", 512),
        ("fugaku:64 X 64", "fugaku:64x64", 4096),
        ("leonardo:512,groups=13,background=30%", "leonardo:512,groups=13,background=0.3", 512),
        ("archer2,nodes=7+0-2+3,routing=static", "archer2:5,nodes=7+0-3,routing=static", 5),
        ("fattree:100,ppn=256,system.taper=2", "fattree:100,ppn=256,system.taper=2", 25_600),
        ("dragonfly+:9,link.global=100Gbit/s", "dragonfly+:9,link.global=12500MB/s", 9),
        ("torus:4x4x4x4x2,ppn=1", "torus:4x4x4x4x2", 512),
        ("mesh:4x4,nodes=0-5", "mesh:4x4,nodes=0-5", 6),
        (GRAPH, &GRAPH.replace("graph", "graph:3").replace("=b,", "=b count=1,"), 3),
    ] {
        let parsed = machine(text);
        assert_eq!((parsed.to_string().as_str(), parsed.ranks()), (canonical, ranks));
        assert_eq!(machine(canonical), parsed);
        assert_eq!(from_file(&parsed.to_toml(), "").unwrap(), parsed);
    }
}

#[test]
fn a_real_system_is_its_file_and_every_value_has_a_status() {
    for (name, size) in [("fugaku", "4x4"), ("lumi", "3"), ("leonardo", "3"), ("archer2", "3")] {
        let named = machine(&format!("{name}:{size}"));
        let file = machine(&format!("{ROOT}/machines/{name}.toml:{size}"));
        let facts = |machine: &Machine| -> Vec<_> {
            machine.parameters().iter().map(|it| (it.name, it.value, it.status)).collect()
        };
        assert_eq!(facts(&named), facts(&file));
        assert_eq!(from_file(&file.to_toml(), "").unwrap(), file);
        assert!(named.parameters().iter().all(|it| it.status != Provenance::Set));
        assert!(named.parameters().iter().any(|it| it.status == Provenance::Published));
    }
}

#[test]
fn the_manual_s_cluster_reads_the_same_however_it_was_saved_and_takes_changes() {
    let mut files = MANUAL.split("```").filter_map(|piece| piece.strip_prefix("toml\n"));
    let (text, graph) = (files.next().unwrap(), files.next().unwrap());
    assert!(text.lines().count() <= 20);
    for file in [text, graph] {
        let saved = format!("\u{feff}{}", file.to_uppercase().replace('\n', "\r\n"));
        assert_eq!(from_file(&saved, "").unwrap(), from_file(file, "").unwrap());
    }
    assert_eq!(from_file(text, ":10,ppn=3").unwrap().ranks(), 30);
    assert_refused(from_file(text, ":100000"), "or raise system.nodes");
    assert_refused(from_file(text, ",pnn=3"), "there is no option `pnn`");
    assert_refused(from_file(&text.replace("radix", "radx"), ""), "line 6: there is no parameter");
    assert_refused(
        from_file(&graph.replace("to = \"west\"", "to = \"wets\""), ""),
        "line 7: there is no switch",
    );
}

#[test]
fn a_bad_text_is_refused_with_what_would_be_right() {
    for (text, advice) in [
        ("lumi", "as in lumi:64"),
        ("lumi:0", "the number of nodes"),
        ("lumi:8x8", "the number of nodes"),
        ("lumi:2979", "the system only 2978"),
        ("fugaku:2x2x2x2", "one to three lengths"),
        ("torus:65536x65536x65536x65536x65536", "at most 1048576"),
        ("archer2:2,ppn=129", "a node has 128 cores"),
        ("torus:1024x1024,ppn=17", "lower ppn"),
        ("lumi:64,groups=25", "lie in 1 to 24"),
        ("lumi:256,groups=2", "lie in 3 to 24"),
        ("fugaku:4x4,groups=2", "leave out groups"),
        ("lumi:2,groups=2,nodes=0-1", "keep one"),
        ("lumi:3,nodes=0-1", "make them agree"),
        ("lumi,nodes=0-4+2", "node 2 is listed twice"),
        ("lumi,nodes=4-1", "rising ranges"),
        ("lumi,nodes=2978", "the system has 0 to 2977"),
        ("lumi:2,background=nan", "a share from 0 to 1"),
        ("fattree:64,background=0.5", "raise system.nodes"),
        ("fattree:100,groups=70", "raise system.radix"),
        ("lumi:2,routing=best", "static, hashed, minimal or adaptive"),
        ("lumi:2,nic.rails=5", "nic.count only 4"),
        ("lumi:2,switch.buffer=1K", "raise switch.buffer"),
        ("lumi:2,switches=a", "machine = \"graph\""),
        ("graph", "has no host"),
        ("graph,switches=a;b,hosts=switch=a", "no cables lead from b"),
    ] {
        assert_refused(text.parse(), advice);
    }
}

#[test]
fn a_job_lies_evenly_in_as_many_groups_as_it_asks_for() {
    let name = |text: &str, node| machine(text).topology().name(Vertex::Node(node));
    for (node, in_system) in [0, 1, 2, 180, 181, 360, 361].into_iter().enumerate() {
        assert_eq!(name("leonardo:7,groups=3", node), name("leonardo:400", in_system));
    }
    // The last cell has only 36 nodes.
    assert_eq!(name("leonardo:3000,groups=20", 2999), name("leonardo:3456", 3455));
    for family in ["fattree", "dragonfly", "dragonfly+"] {
        assert_eq!(machine(&format!("{family}:100,groups=60")).ranks(), 100);
    }
}

#[test]
fn programs_get_true_results_on_every_shape() {
    for text in
        ["fugaku:2x3", "lumi:6,groups=3", "leonardo:6", "archer2:6", "fattree:6", "mesh:3x2", GRAPH]
    {
        let machine = machine(&format!("{text},ppn=3"));
        let ranks = machine.ranks();
        let run = machine.run(|world| {
            let mut sums = vec![world.rank(); 20_000];
            world.allreduce(&mut sums, Op::Sum)?;
            let mut seen = vec![0; ranks];
            world.alltoall(&vec![world.rank(); ranks], &mut seen)?;
            Ok(sums.iter().all(|&sum| sum == ranks * (ranks - 1) / 2)
                && seen.into_iter().eq(0..ranks))
        });
        assert_eq!(run.unwrap().results(), vec![true; ranks], "{text}");
    }
}

#[test]
fn a_rank_s_memory_bandwidth_follows_the_ranks_that_are_really_on_its_node() {
    let times = timed("archer2:2,ppn=128", 130, |world| {
        world.compute(Work::flops(0.0).bytes(1e9), || ());
        Ok(())
    });
    // 128 ranks share 300 GB/s, and two get the 16 GB/s of a core.
    assert_near(times[0], 1e6 * 128.0 / 300.0, 1e-3);
    assert_near(times[129], 1e6 / 16.0, 1e-3);
}

#[test]
fn the_ranks_that_really_start_on_a_node_are_spread_over_its_nics() {
    for network in [NetworkMode::Packet, NetworkMode::Flow] {
        let time = |text: &str| {
            let options = Options::new().network(network).ranks(8).map("XYZT".parse().unwrap());
            let run = machine(text).run_with(&options, |world| match world.rank() {
                rank if rank % 2 == 0 => world.send(&vec![0u8; 1 << 20], rank + 1, 0),
                rank => world.recv(&mut vec![0u8; 1 << 20], rank - 1, 0).map(drop),
            });
            run.unwrap().elapsed()
        };
        assert_eq!(time("lumi:2,ppn=64"), time("lumi:2,ppn=4"));
    }
}

#[test]
fn pairs_on_one_node_share_its_memory() {
    let time = |pairs| {
        slowest("fattree:1,ppn=16,l3.size=0,node.memory_bandwidth=40GB/s", |world| {
            let (rank, mut data) = (world.rank(), vec![0u8; 1_000_000]);
            match rank {
                _ if rank / 2 >= pairs => Ok(()),
                _ if rank % 2 == 0 => world.send(&data, rank + 1, 0),
                _ => world.recv(&mut data, rank - 1, 0).map(drop),
            }
        })
    };
    // Each byte is read and written: by one core at 20 GB/s, and by eight at 40 GB/s in all.
    assert_near(time(1), 100.0, 0.03);
    assert_near(time(8), 400.0, 0.03);
}

#[test]
fn a_send_that_the_nic_reads_from_its_buffer_ends_when_the_acknowledgement_is_back() {
    for network in [NetworkMode::Packet, NetworkMode::Flow] {
        let send = |options: &str, bytes: usize| {
            let run = machine(&format!("fattree:2,{options}")).run_with(
                &Options::new().network(network),
                |world| {
                    match world.rank() {
                        0 => world.send(&vec![0u8; bytes], 1, 0)?,
                        // The NIC acknowledges, whenever the receive is posted.
                        _ if bytes < 4096 => world.charge(Duration::from_micros(100)),
                        _ => {}
                    }
                    let sent = world.now();
                    if world.rank() == 1 {
                        world.recv(&mut vec![0u8; bytes], 0, 0)?;
                    }
                    Ok((sent - Instant::START).as_micros_f64())
                },
            );
            run.unwrap().results()[0]
        };
        // One switch further by 5 us: how often a send waits for it.
        let crossings = |copies: u32, bytes| {
            let [near, far] = [150, 5150].map(|nanos| {
                let options = format!(
                    "software.eager_copies={copies},switch.latency={nanos}ns,switch.buffer=1M"
                );
                send(&options, bytes)
            });
            ((far - near) / 5.0).round()
        };
        assert_eq!([crossings(2, 1024), crossings(1, 64), crossings(1, 1024)], [0.0, 0.0, 2.0]);
        // An RTS, a CTS, the data and its acknowledgement.
        assert_eq!(crossings(2, 100_000), 4.0);
    }
}

#[test]
fn a_reduction_is_as_fast_as_the_level_that_holds_its_buffers() {
    let extra = |changed: &str, count: usize| {
        let time = |options: &str| {
            slowest(&format!("fattree:2,software.operand=0{options}"), |world| {
                world.force(Collective::Allreduce, Some(Algorithm::RecursiveDoubling))?;
                world.allreduce(&mut vec![1.0f64; count], Op::Sum)
            })
        };
        time(changed) - time("")
    };
    // The operand's copy and the sum make five passes over 100 kB in L2, at 15 and not 30 bytes in
    // each cycle of 2.5 GHz.
    assert_near(extra(",l2.bandwidth=15B/cycle", 12_500), 500_000.0 / 30.0 / 2500.0, 0.01);
    assert!(extra(",l2.bandwidth=15B/cycle", 125_000).abs() < 1e-6);
    assert_near(extra(",l3.bandwidth=11B/cycle", 125_000), 5e6 / 22.0 / 2500.0, 0.01);
}

#[cfg(feature = "cli")]
#[test]
fn writers_share_the_file_system_s_bandwidth() {
    let rate = |text: &str| {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_midplane"));
        command.args(["bench", "io", "--bytes", "4M", "--iters", "1", "--json", "--machine", text]);
        let json: serde_json::Value =
            serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
        json["rows"][0]["bandwidth_mb_s"].as_f64().unwrap()
    };
    assert_near(rate("fattree:4,io.link=100MB/s"), 400.0, 0.03);
    assert_near(rate("fattree:4,io.link=100MB/s,io.total=150MB/s"), 150.0, 0.03);
}

#[test]
fn a_long_message_moves_while_its_receiver_computes() {
    let time = slowest("lumi:2", |world| {
        let mut data = vec![0u8; 4 << 20];
        if world.rank() == 0 {
            return world.send(&data, 1, 0);
        }
        world.scope(|scope| {
            let request = scope.irecv(&mut data, 0, 0)?;
            while world.now().since_start() < Duration::from_micros(10) {}
            world.compute(Duration::from_micros(150), || ());
            request.wait().map(drop)
        })
    });
    assert_near(time, half_round_trip("lumi:2", 1, 4 << 20), 0.03);
}

#[test]
fn fugaku_s_barrier_hardware_takes_only_what_fits_and_gets_it_right() {
    let run = machine("fugaku:4x3x2,ppn=2").run(|world| {
        let (rank, mut used) = (world.rank(), Vec::new());
        let mut note = || used.push(world.last_algorithm() == Some(Algorithm::Tree));
        world.barrier()?;
        note();
        for count in [3, 4] {
            let mut sums = vec![rank as f32; count];
            world.allreduce(&mut sums, Op::Sum)?;
            assert_eq!(sums, vec![1128.0; count]);
            note();
        }
        for count in [6, 7] {
            let mut least = vec![5 - rank as i16; count];
            world.allreduce(&mut least, Op::Min)?;
            assert_eq!(least, vec![-42; count]);
            note();
        }
        for count in [48, 49] {
            let mut data = vec![rank as u8; count];
            world.bcast(&mut data, 7)?;
            assert_eq!(data, vec![7; count]);
            note();
        }
        let mut most = [-(rank as f64), if rank == 9 { f64::NAN } else { 1.0 }];
        world.allreduce(&mut most, Op::Max)?;
        assert!(most[0] == 0.0 && most[1].is_nan());
        Ok(used)
    });
    assert_eq!(run.unwrap().results(), vec![[true, true, false, true, false, true, false]; 48]);
}

#[test]
fn a_barrier_in_hardware_takes_its_gates_and_hops() {
    let time = |options: &str| {
        slowest(&format!("fugaku:4x4,ppn=4{options}"), |world| {
            world.force(Collective::Barrier, Some(Algorithm::Tree))?;
            world.barrier()
        })
    };
    // Two stages within a node, and two along each axis, which take one hop and then two.
    assert_near(time(",barrier.gate=1100ns") - time(""), 6.0, 1e-6);
    assert_near(time(",switch.latency=180ns") - time(""), 0.6, 1e-6);
}

#[test]
fn a_fault_without_a_time_is_shown_in_the_form_that_a_cluster_takes() {
    let advice = "dead-link=g0.s0-g0.s2".parse::<midplane::Fault>().unwrap_err().to_string();
    let example = advice.split(' ').find(|word| word.starts_with("dead-link=g0.s0")).unwrap();
    let options = Options::new().fault(example.parse().unwrap());
    assert!(machine("dragonfly:128").network(&options).is_ok(), "{advice}");
}
