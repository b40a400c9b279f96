//! The packet model against closed forms. A byte takes 100 ps on every link, unless a test says not.

use super::*;
use crate::network::{
    Dragonfly, DragonflyPlus, FatTree, LinkSpeed, Noise, Routing, TimedFault, Topology, Vertex,
};
use crate::sim::hashed_random;

pub(super) const PAYLOAD: usize = 960;
/// A full packet on a link, in nanoseconds, and the data that a link then carries in one.
const PACKET: f64 = 100.0;
const LINK_RATE: f64 = PAYLOAD as f64 / PACKET;
pub(super) const ROUTINGS: [Routing; 3] = [Routing::Static, Routing::Hashed, Routing::Adaptive];

pub(super) fn fabric(topology: Topology) -> Fabric {
    Fabric {
        nics: topology.ports(),
        topology,
        links: [LinkSpeed { bytes_a_second: 1e10, latency: Duration::from_nanos(10) }; 3],
        switch_latency: Duration::from_nanos(50),
        payload: PAYLOAD as u32,
        header: 40,
        buffer: 8000,
        routing: Routing::Static,
        rails: 1,
        stripe_from: 4096,
        nic_bytes_a_second: 2e10,
        nic_latency: Duration::from_nanos(200),
        nic_gap: Duration::ZERO,
        nic_cycles_a_second: 1e9,
        background: 0.0,
    }
}

pub(super) fn star(nodes: usize) -> Topology {
    let cables = (0..nodes).map(|node| [Vertex::Node(node), Vertex::Switch(0)]);
    Topology::graph(nodes, ["hub"], cables).unwrap()
}

pub(super) fn with_faults(faults: &[(&'static str, &str, u64)]) -> Setup {
    let timed = |&(name, place, nanos): &(_, &str, _)| TimedFault {
        name,
        place: place.to_owned(),
        at: Instant::START + Duration::from_nanos(nanos),
    };
    Setup { faults: faults.iter().map(timed).collect(), ..Setup::default() }
}

/// A network, and when each of its transfers left and came, in nanoseconds.
struct Bench {
    network: Packets,
    ppn: u32,
    sent: Vec<Option<f64>>,
    arrived: Vec<Option<f64>>,
}

impl Bench {
    fn new(fabric: Fabric) -> Self {
        Self::with(fabric, 1, &Setup::default()).unwrap()
    }

    fn with(fabric: Fabric, ppn: u32, setup: &Setup) -> Result<Self> {
        let ranks = 0..fabric.topology.nodes() as u32 * ppn;
        let layout = Layout::new(fabric.topology.clone(), ranks.map(|rank| rank / ppn));
        let network = Packets::new(fabric, &layout, setup)?;
        Ok(Self { network, ppn, sent: Vec::new(), arrived: Vec::new() })
    }

    fn transfer(&mut self, from: u32, to: u32, length: usize) -> Transfer {
        let entry = self.sent.len() as u32;
        self.sent.push(None);
        self.arrived.push(None);
        Transfer {
            from: NodeId::new(from / self.ppn),
            to: NodeId::new(to / self.ppn),
            receiver: WorldRank::new(to),
            length,
            payload: None,
            urgent: false,
            report_sent: true,
            identity: entry.into(),
            token: Token { sender: WorldRank::new(from), entry },
        }
    }

    fn send(&mut self, from: u32, to: u32, length: usize) -> &mut Self {
        let transfer = self.transfer(from, to, length);
        self.network.send(self.network.now, transfer);
        self
    }

    /// Runs until the network is idle, and checks that each transfer left once and came once.
    fn try_drain(&mut self) -> Result<Vec<f64>, String> {
        let mut notices = Vec::new();
        while self.network.due() < Instant::NEVER {
            self.network.advance(Instant::NEVER, &mut notices);
            for notice in notices.drain(..) {
                let (times, token, at) = match notice {
                    Notice::Sent { token, at } => (&mut self.sent, token, at),
                    Notice::Arrived { token, at } => (&mut self.arrived, token, at),
                    Notice::Failed { problem, .. } => return Err(problem),
                    other => panic!("{other:?}"),
                };
                assert!(at > self.network.now, "a notice is dated after its cause");
                let earlier = times[token.entry as usize].replace(at.as_picos() as f64 / 1e3);
                assert_eq!(earlier, None, "a transfer was doubled");
            }
        }
        assert!(
            self.sent.iter().zip(&self.arrived).all(|(sent, came)| sent.is_some() && sent <= came)
        );
        let Packets { links, messages, nics, routes, spare_routes, .. } = &self.network;
        assert_eq!([links.packets.len(), messages.len(), nics.streams.len()], [0; 3]);
        assert_eq!(routes.len(), spare_routes.len());
        Ok(self.arrived.iter().flatten().copied().collect())
    }

    fn drain(&mut self) -> Vec<f64> {
        self.try_drain().unwrap()
    }

    /// When the last transfer has come.
    fn finish(&mut self) -> f64 {
        self.drain().into_iter().fold(0.0, f64::max)
    }
}

#[track_caller]
pub(super) fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}

#[test]
fn an_idle_packet_pays_each_latency_and_one_serialisation() {
    for routing in ROUTINGS {
        for hops in 1..=5 {
            let mut bench = Bench::new(Fabric { routing, ..fabric(Topology::mesh(&[6]).unwrap()) });
            let latency = 2.0 * 200.0 + f64::from(hops) * 10.0 + f64::from(hops - 1) * 50.0;
            assert_eq!(bench.send(0, hops, 60).finish(), latency + 10.0);
            assert_eq!(bench.network.totals.hops, u64::from(hops));
            let estimate = bench.network.estimate(NodeId::new(0), NodeId::new(hops));
            assert_near(estimate.picos(96_000), 1e3 * (latency + 100.0 * PACKET), 1e-6);
        }
    }
}

#[test]
fn a_long_message_moves_at_the_rate_of_its_slowest_part() {
    let mut bench = Bench::new(fabric(star(2)));
    assert_eq!(bench.send(0, 1, 1000 * PAYLOAD).finish(), 470.0 + 1000.0 * PACKET);
    let mut busy = Vec::new();
    bench.network.read(&mut |link, time, _| busy.push((link, time)));
    assert_eq!(busy, [0, 3].map(|link| (link, Duration::from_micros(100))));

    let mut bench = Bench::new(Fabric { nic_bytes_a_second: 1e9, ..fabric(star(2)) });
    assert_near(bench.send(0, 1, 1000 * PAYLOAD).finish(), 1000.0 * PAYLOAD as f64, 0.002);
}

#[test]
fn a_lone_long_message_takes_no_detour() {
    let dragonfly = Topology::dragonfly(&Dragonfly::new(5, 4, 8)).unwrap();
    let mut bench = Bench::new(Fabric { routing: Routing::Adaptive, ..fabric(dragonfly) });
    assert_near(bench.send(0, 20, 1000 * PAYLOAD).finish(), 1000.0 * PACKET, 0.01);
    assert_eq!(bench.network.totals.detours, 0);
}

#[test]
fn a_buffer_of_one_packet_allows_one_packet_a_round_trip_of_its_credit() {
    let mut bench = Bench::new(Fabric { buffer: 1000, ..fabric(star(2)) });
    let round_trip = 10.0 + 50.0 + PACKET + 10.0;
    assert_eq!(bench.send(0, 1, 100 * PAYLOAD).finish(), 470.0 + PACKET + 99.0 * round_trip);
}

#[test]
fn inputs_share_a_link_equally_whatever_their_number_of_messages() {
    let mut bench = Bench::new(fabric(star(3)));
    let times = bench.send(0, 2, 500 * PAYLOAD).send(1, 2, 500 * PAYLOAD).drain();
    assert_eq!(times, [470.0 + 999.0 * PACKET, 470.0 + 1000.0 * PACKET]);

    // Node 0 has three ranks that send, and node 1 has one. Each node gets half of the link.
    let mut bench = Bench::with(fabric(star(3)), 3, &Setup::default()).unwrap();
    (0..4).for_each(|rank| _ = bench.send(rank, 6, 500 * PAYLOAD));
    let times = bench.drain();
    assert_near(times[3], 1000.0 * PACKET, 0.01);
    times[..3].iter().for_each(|&time| assert_near(time, 2000.0 * PACKET, 0.01));
}

#[test]
fn the_messages_of_two_ranks_leave_in_order() {
    let mut bench = Bench::new(fabric(star(2)));
    (0..3).for_each(|_| _ = bench.send(0, 1, 10 * PAYLOAD));
    assert_eq!(bench.drain(), [10.0, 20.0, 30.0].map(|packets| 470.0 + packets * PACKET));
}

#[test]
fn the_gap_limits_the_rate_of_messages_at_both_ends() {
    let slow = || Bench::new(Fabric { nic_gap: Duration::from_nanos(300), ..fabric(star(11)) });
    let (mut scatter, mut gather) = (slow(), slow());
    for peer in 1..=10 {
        scatter.send(0, peer, 60);
        gather.send(peer, 0, 60);
    }
    assert_eq!(scatter.finish(), 480.0 + 9.0 * 300.0);
    assert_eq!(gather.finish(), 480.0 + 9.0 * 300.0);
}

#[test]
fn ranks_spread_over_nics_and_long_messages_over_rails() {
    // The NICs are the bottleneck: each moves a byte a nanosecond.
    let pair = Fabric { nics: 4, nic_bytes_a_second: 1e9, ..fabric(Topology::mesh(&[2]).unwrap()) };
    let time = |fabric: &Fabric, ppn, senders| {
        let mut bench = Bench::with(fabric.clone(), ppn, &Setup::default()).unwrap();
        (0..senders).for_each(|rank| _ = bench.send(rank, ppn + rank, 960_000));
        bench.finish() / 960_000.0
    };
    assert_near(time(&pair, 4, 4), 1.0, 0.01);
    assert_near(time(&pair, 8, 2), 2.0, 0.01);
    assert_near(time(&Fabric { rails: 4, ..pair.clone() }, 1, 1), 0.25, 0.01);
    assert_near(time(&Fabric { rails: 4, stripe_from: 960_001, ..pair }, 1, 1), 1.0, 0.01);
}

#[test]
fn an_urgent_message_waits_for_one_packet_of_bulk_data_at_each_step() {
    let mut bench = Bench::new(fabric(star(16)));
    (1..16).for_each(|peer| _ = bench.send(0, peer, 1000 * PAYLOAD));
    let urgent = Transfer { urgent: true, ..bench.transfer(0, 1, 60) };
    bench.network.send(Instant::START + Duration::from_micros(50), urgent);
    let delay = bench.drain()[15] - 50_000.0 - 480.0;
    assert!((0.0..=2.0 * PACKET).contains(&delay), "{delay}");
}

#[test]
fn a_slow_link_slows_from_its_time_on() {
    let setup = with_faults(&[("slow-link", "h1 to hub:4", 50_000)]);
    let mut bench = Bench::with(fabric(star(2)), 1, &setup).unwrap();
    assert_near(bench.send(0, 1, 1000 * PAYLOAD).finish(), (500.0 + 4.0 * 500.0) * PACKET, 0.01);
}

#[test]
fn noise_costs_the_retries_that_its_rate_predicts() {
    let rate = 5e-5;
    let retries = 1.0 / (1.0f64 - rate).powi(8000) - 1.0;
    let everywhere = Setup { noise: Noise::new(1, rate), ..Setup::default() };
    for setup in [everywhere, with_faults(&[("noisy-link", "0-1:5e-5", 0)])] {
        let mut bench = Bench::with(fabric(Topology::mesh(&[2]).unwrap()), 1, &setup).unwrap();
        let time = bench.send(0, 1, 20_000 * PAYLOAD).finish();
        let counted = bench.network.totals.retransmissions as f64;
        assert_near(counted, 20_000.0 * retries, 0.05);
        assert_eq!(time, 410.0 + 20_000.0 * PACKET + counted * (PACKET + 20.0));
    }
}

#[test]
fn a_link_that_damages_every_packet_ends_the_run() {
    let setup = Setup { noise: Noise::new(1, 1e-3), ..Setup::default() };
    let long = Fabric { payload: 7000, ..fabric(star(2)) };
    let problem = Bench::with(long, 1, &setup).unwrap().send(0, 1, 7000).try_drain().unwrap_err();
    assert!(problem.contains("from h0 to hub damaged one packet"), "{problem}");
}

#[test]
fn routes_avoid_a_dead_link_until_the_job_is_cut() {
    let torus = Topology::torus(&[4, 4]).unwrap();
    let dead = torus.route(0, 1).unwrap()[0] as u32;
    for routing in ROUTINGS {
        let setup = with_faults(&[("dead-link", "(1,0)-(0,0)", 0)]);
        let mut bench =
            Bench::with(Fabric { routing, ..fabric(torus.clone()) }, 1, &setup).unwrap();
        (1..16).for_each(|peer| _ = bench.send(0, peer, 5000).send(peer, 0, 5000));
        bench.drain();
        assert!(bench.network.links.find(dead).is_none());

        let setup = with_faults(&[("dead-link", "hub-h1", 5000)]);
        let mut bench = Bench::with(Fabric { routing, ..fabric(star(2)) }, 1, &setup).unwrap();
        let problem = bench.send(0, 1, 100 * PAYLOAD).try_drain().unwrap_err();
        assert!(problem.contains("no path from node h0 to node h1"), "{problem}");
    }
}

#[test]
fn a_nic_whose_cable_is_dead_sends_through_another_port() {
    let tree = Topology::fat_tree(&FatTree { nics: 2, ..FatTree::new(2, 8) }).unwrap();
    let dead = tree.route(0, 1).unwrap()[0];
    let setup = with_faults(&[("dead-link", &tree.link_name(dead).to_lowercase(), 0)]);
    let mut bench = Bench::with(fabric(tree), 1, &setup).unwrap();
    assert_eq!(bench.send(0, 1, 60).finish(), 480.0);
    assert!(bench.network.links.find(dead as u32).is_none());
}

#[test]
fn bad_faults_and_buffers_are_refused_with_advice() {
    let refusal = |name, place| {
        let setup = with_faults(&[(name, place, 0)]);
        Bench::with(fabric(star(2)), 1, &setup).err().unwrap().to_string()
    };
    assert!(refusal("dead-link", "h0-h1").contains("name its two ends, as in hub-h1"));
    assert!(refusal("slow-link", "hub-h1").contains("a factor from 1 to 1000, as in hub-h1:4"));
    assert!(refusal("dead-node", "h2").contains("its first is h0"));
    assert!(refusal("pull", "hub-h1").contains("no such fault"));
    let tiny = Bench::with(Fabric { buffer: 999, ..fabric(star(2)) }, 1, &Setup::default());
    assert!(tiny.err().unwrap().to_string().contains("room for a whole packet"));
    let bench = Bench::with(fabric(star(2)), 1, &with_faults(&[("dead-node", "h1", 0)])).unwrap();
    assert_eq!(bench.network.first_death(), Some((Instant::START, "node h1".to_owned())));
}

#[test]
fn other_jobs_take_their_share_of_the_links_that_they_cross() {
    // Of the ten others on each side of the middle link, 10 in 19 send across it.
    let side = |node| [Vertex::Node(node), Vertex::Switch(node / 11)];
    let cables = (0..22).map(side).chain([[Vertex::Switch(0), Vertex::Switch(1)]]);
    let system = Topology::graph(22, ["left", "right"], cables).unwrap();
    let busy = Fabric { background: 0.05, ..fabric(system.job(vec![0, 11], None)) };
    let load = 10.0 * (10.0 / 19.0) * 0.05 * 20.0 / LINK_RATE;
    let mut bench = Bench::new(busy);
    assert_eq!(bench.network.due(), Instant::NEVER);
    assert_near(bench.send(0, 1, 1000 * PAYLOAD).finish(), 1000.0 * PACKET / (1.0 - load), 0.1);

    // Short messages, far apart, wait as in an M/D/1 queue.
    let load = f64::from(bench.network.background[44]);
    let mut waits = 0.0;
    for number in 1..=4000 {
        let transfer = bench.transfer(0, 1, 60);
        bench.network.send(Instant::START + Duration::from_millis(number), transfer);
        waits -= number as f64 * 1e6 + 540.0;
    }
    waits += bench.drain()[1..].iter().sum::<f64>();
    assert_near(waits / 4000.0, PACKET * load / (2.0 * (1.0 - load)), 0.1);
}

/// The share of a link's rate that each node gets, if it sends this many packets to these peers.
fn throughput(fabric: Fabric, packets: usize, peers: impl Fn(u32) -> Vec<u32>) -> f64 {
    let nodes = fabric.topology.nodes() as u32;
    let mut bench = Bench::new(fabric);
    for node in 0..nodes {
        peers(node).into_iter().for_each(|peer| _ = bench.send(node, peer, packets * PAYLOAD));
    }
    (packets * peers(0).len()) as f64 * PACKET / bench.finish()
}

#[test]
fn minimal_routing_collapses_from_group_to_group_and_ugal_recovers_about_half() {
    // Balanced: a switch has 4 nodes, 7 local and 4 global links.
    let (groups, size) = (33, 32);
    let dragonfly = Topology::dragonfly(&Dragonfly::new(groups, 8, size)).unwrap();
    let (groups, size) = (groups as u32, size as u32);
    let next_group = |node: u32| {
        (0..8).map(|step| (node / size + 1) % groups * size + (node + 4 * step) % size).collect()
    };
    let share =
        |routing| throughput(Fabric { routing, ..fabric(dragonfly.clone()) }, 25, next_group);
    assert_near(share(Routing::Hashed), 1.0 / 32.0, 0.02);
    let ugal = share(Routing::Adaptive);
    assert!((0.35..=0.52).contains(&ugal), "{ugal}");
}

#[test]
fn a_taper_of_two_halves_the_all_to_all_of_a_fat_tree() {
    let share = |taper, routing| {
        let tree = Topology::fat_tree(&FatTree { taper, ..FatTree::new(288, 24) }).unwrap();
        let others = |node| (1..288).map(|step| (node + step) % 288).collect();
        throughput(Fabric { routing, ..fabric(tree) }, 2, others)
    };
    for routing in [Routing::Static, Routing::Adaptive] {
        let (full, tapered) = (share(1.0, routing), share(2.0, routing));
        assert!(full > 0.9, "{full}");
        // A tapered leaf has 16 nodes, and what they send each other stays below it.
        assert_near(tapered, 0.5 * 287.0 / 272.0, 0.1);
    }
}

fn small_topologies() -> Vec<Topology> {
    let ring = (0..7).flat_map(|at| {
        [[Vertex::Node(at), Vertex::Switch(at)], [Vertex::Switch(at), Vertex::Switch((at + 1) % 7)]]
    });
    [
        Topology::torus(&[9]),
        Topology::torus(&[4, 5, 2]),
        Topology::mesh(&[4, 4]),
        Topology::graph(7, (0..7).map(|at| format!("s{at}")), ring),
        Topology::fat_tree(&FatTree { taper: 2.0, nics: 2, ..FatTree::new(30, 6) }),
        Topology::dragonfly(&Dragonfly::new(5, 4, 8)),
        Topology::dragonfly(&Dragonfly { nics: 2, global_links: 2, ..Dragonfly::new(4, 3, 6) }),
        Topology::dragonfly_plus(&DragonflyPlus::new(4, 3, 2, 9)),
        Topology::tofu([3, 2, 3], [true, false, true]),
    ]
    .map(Result::unwrap)
    .into()
}

/// Random transfers of all kinds, at far more than the network can take, and when each starts.
fn flood(bench: &mut Bench, seed: u64) -> Vec<(Instant, Transfer)> {
    let nodes = bench.network.fabric.topology.nodes() as u64;
    let transfer = |number| {
        let random = |what: u64, below: u64| hashed_random(seed, [number, what]) % below;
        let from = random(0, nodes);
        let to = (from + 1 + random(1, nodes - 1)) % nodes;
        let [from, to] = [2 * from + random(2, 2), 2 * to + random(3, 2)].map(|rank| rank as u32);
        let length = random(4, 1 << (2 * random(5, 8))) as usize;
        let at = Instant::START + Duration::from_nanos(100 * random(6, 10));
        (at, Transfer { urgent: random(7, 8) == 0, ..bench.transfer(from, to, length) })
    };
    (0..60 * nodes).map(transfer).collect()
}

#[test]
fn saturating_traffic_drains_through_tiny_buffers_whatever_the_order_of_the_calls() {
    for (seed, topology) in (0..).zip(small_topologies()) {
        for (routing, buffer) in ROUTINGS.into_iter().flat_map(|it| [(it, 1000), (it, 2500)]) {
            let run = |is_reversed: bool| {
                let tiny =
                    Fabric { routing, buffer, nics: 2, rails: 2, ..fabric(topology.clone()) };
                let mut bench = Bench::with(tiny, 2, &Setup { seed, ..Setup::default() }).unwrap();
                let mut transfers = flood(&mut bench, seed + u64::from(buffer));
                if is_reversed {
                    transfers.reverse();
                }
                let bytes: usize = transfers.iter().map(|(_, it)| it.length).sum();
                transfers.into_iter().for_each(|(at, transfer)| bench.network.send(at, transfer));
                let times = bench.drain();

                // Every byte has passed through a receiving NIC once, in 50 ps.
                let Packets { links, first_sink, totals, .. } = &bench.network;
                let sinks = *first_sink..first_sink + 2 * topology.nodes() as u32;
                let busy: Duration = sinks.filter_map(|it| Some(links.find(it)?.busy)).sum();
                assert!((0..totals.packets).contains(&(busy.as_picos() - 50 * bytes as u64)));
                times
            };
            assert_eq!(run(false), run(true), "{topology:?} {routing:?}");
        }
    }
}

#[test]
fn a_hop_costs_about_one_event() {
    let mut bench = Bench::new(fabric(Topology::torus(&[16, 16]).unwrap()));
    (0..256).for_each(|node| _ = bench.send(node, (node + 7 * 16 + 7) % 256, 50 * PAYLOAD));
    bench.drain();
    let Totals { events, hops, packets, .. } = bench.network.totals;
    // Each packet also passes two NICs.
    assert!(events < (hops + 2 * packets) * 5 / 4, "{events} events for {hops} hops");
}

#[test]
fn handlers_run_at_the_clock_of_the_nic_and_one_at_a_time() {
    let mut network = Bench::new(Fabric { nic_cycles_a_second: 2.5e8, ..fabric(star(2)) }).network;
    let ends = [0, 0, 1].map(|node| network.execute(Instant::START, NodeId::new(node), 100, &[]));
    assert_eq!(ends.map(Instant::as_picos), [400_000, 800_000, 400_000]);
}
