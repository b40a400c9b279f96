//! The timeline against closed forms, on a switch where only the nodes' two links can be full.

use super::*;
use crate::network::{Notice, Token, Transfer};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, WorldRank, hashed_random};

const NODES: u32 = 64;
/// A packet has this many bytes, and takes a link this many nanoseconds.
const PACKET: usize = 10;
const LATENCY: f64 = 500.0;

struct Star {
    width: usize,
}

impl Hardware for Star {
    type Extra = ();

    const SHORTEST_FLOW: u64 = 16;

    fn queue(&self, transfer: &Transfer) -> Queue {
        Queue { id: transfer.from.get().into(), peer: transfer.to.get(), width: self.width }
    }

    fn plan(&mut self, transfer: &Transfer, _: &(), _: Usage<'_>, plan: &mut Plan) {
        for link in [transfer.from.get(), NODES + transfer.to.get()] {
            plan.demand(link, 1000.0 * transfer.length as f64);
        }
        // The shortest transfers are one packet each.
        plan.packets =
            if transfer.length <= 100 { 1 } else { transfer.length.div_ceil(PACKET) as u64 };
        plan.sent = Duration::from_nanos(transfer.length as u64);
        plan.arrived = plan.sent + Duration::from_nanos(LATENCY as u64);
    }
}

fn nanos(nanos: u64) -> Instant {
    Instant::START + Duration::from_nanos(nanos)
}

/// Each send is its time, its two nodes and its length. Gives when each arrived, less the latency.
fn run_on(timeline: &mut Timeline<()>, width: usize, sends: &[(u64, u32, u32, usize)]) -> Vec<f64> {
    for (entry, &(at, from, to, length)) in (0..).zip(sends) {
        let transfer = Transfer {
            from: NodeId::new(from),
            to: NodeId::new(to),
            receiver: WorldRank::new(to),
            length,
            payload: None,
            urgent: false,
            report_sent: false,
            identity: entry.into(),
            token: Token { sender: WorldRank::new(from), entry },
        };
        timeline.send(nanos(at), transfer, ());
    }
    let (mut notices, mut times) = (Vec::new(), vec![f64::NAN; sends.len()]);
    while timeline.due() < Instant::NEVER {
        timeline.advance(&mut Star { width }, Instant::NEVER, &mut notices);
    }
    assert_eq!(notices.len(), sends.len());
    for notice in notices {
        let Notice::Arrived { token, at } = notice else { panic!("{notice:?}") };
        times[token.entry as usize] = at.as_picos() as f64 / 1000.0 - LATENCY;
    }
    times
}

fn timeline() -> Timeline<()> {
    Timeline::new(2 * NODES as usize)
}

#[track_caller]
fn assert_times(sends: &[(u64, u32, u32, usize)], width: usize, expected: &[f64]) {
    let times = run_on(&mut timeline(), width, sends);
    assert!(times.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01), "{times:?}");
}

#[test]
fn flows_share_a_link_while_they_overlap() {
    assert_times(&[(0, 1, 0, 1000), (0, 2, 0, 3000)], 1, &[2000.0, 4000.0]);
    assert_times(&[(0, 1, 0, 3000), (1000, 2, 0, 1000)], 1, &[4000.0, 3000.0]);
}

#[test]
fn what_a_flow_cannot_use_goes_to_the_others() {
    // Three flows into node 0 get a third each, which leaves two thirds of node 1's link.
    let sends = [(0, 1, 0, 1000), (0, 2, 0, 1000), (0, 3, 0, 1000), (0, 1, 4, 1000)];
    assert_times(&sends, 2, &[3000.0, 3000.0, 3000.0, 1500.0]);
}

#[test]
fn transfers_to_one_peer_and_those_beyond_the_width_wait_their_turn() {
    assert_times(&[(0, 0, 1, 1000), (0, 0, 1, 1000), (0, 0, 1, 10)], 8, &[1000.0, 2000.0, 2010.0]);
    assert_times(&[(0, 0, 1, 1000), (0, 0, 2, 1000), (0, 0, 3, 500)], 2, &[2000.0, 2000.0, 2500.0]);
}

#[test]
fn single_packets_queue_behind_each_other_and_take_their_time_from_a_flow() {
    assert_times(&[(0, 1, 0, 100), (0, 2, 0, 50), (20, 3, 0, 10)], 1, &[100.0, 150.0, 160.0]);
    assert_times(&[(0, 1, 0, 1000), (300, 2, 0, 100)], 1, &[1100.0, 400.0]);
}

#[test]
fn transfers_of_a_few_packets_are_no_flows_and_end_when_their_links_have_served_them() {
    let (mut timeline, mut counters) = (timeline(), Counters::default());
    let sends = [(0, 1, 0, 150), (0, 2, 0, 120), (0, 2, 3, 110), (500, 1, 0, 150)];
    assert_eq!(run_on(&mut timeline, 1, &sends), [150.0, 270.0, 230.0, 650.0]);
    timeline.count(&mut counters);
    assert_eq!(counters.get("flows"), 0);

    let mut slow = self::timeline();
    slow.limit(nanos(0), NODES, 0.25);
    assert_eq!(run_on(&mut slow, 1, &[(0, 1, 0, 150), (0, 2, 0, 120)]), [600.0, 1080.0]);
}

#[test]
fn short_transfers_beside_a_flow_take_no_more_than_their_link_has() {
    let sends = [vec![(0, 1, 0, 3000)], vec![(1, 2, 0, 150); 20]].concat();
    let end = run_on(&mut timeline(), 1, &sends).into_iter().fold(0.0, f64::max);
    assert!((end / 6000.0 - 1.0).abs() < 0.01, "{end}");
}

#[test]
fn a_link_that_turns_slow_slows_the_rest_of_a_flow_and_counts_as_busy() {
    let mut timeline = timeline();
    timeline.watch(2 * NODES as usize);
    timeline.limit(nanos(400), NODES, 0.25);
    assert_eq!(run_on(&mut timeline, 1, &[(0, 1, 0, 1000)]), [400.0 + 4.0 * 600.0]);
    let mut loads = Vec::new();
    timeline.read_loads(Instant::NEVER, Default::default(), &mut |link, busy, until| {
        loads.push((link as u32, (busy.as_picos() + 500) / 1000, until));
    });
    assert_eq!(loads, [(1, 1000, nanos(2800)), (NODES, 2800, nanos(2800))]);
}

#[test]
fn a_ragged_all_to_all_keeps_its_links_full_at_a_cost_that_does_not_grow_with_its_bytes() {
    let solve = |scale: usize| {
        let pairs = (0..NODES).flat_map(|from| (1..NODES).map(move |step| (from, step)));
        let send = |(from, step): (u32, u32)| {
            let chance = hashed_random(1, [from.into(), step.into()]);
            let length = scale * (1000 + chance as usize % 1000);
            (scale as u64 * u64::from(10 * step), from, (from + step) % NODES, length)
        };
        let (sends, mut timeline): (Vec<_>, _) = (pairs.map(send).collect(), timeline());
        let end = run_on(&mut timeline, 64, &sends).into_iter().fold(0.0, f64::max);
        let mut bytes = [0; 2 * NODES as usize];
        for &(_, from, to, length) in &sends {
            [from, NODES + to].into_iter().for_each(|link| bytes[link as usize] += length);
        }
        // No schedule beats the fullest link, and putting solves off costs 1/32 either way.
        let ratio = end / *bytes.iter().max().unwrap() as f64;
        assert!((0.96..1.08).contains(&ratio), "{ratio}");
        let mut counters = Counters::default();
        timeline.count(&mut counters);
        counters.get("flow_rates") / counters.get("flows")
    };
    // Solving everything at each start and end would compute about 4,000 rates for each flow.
    let [short, long] = [1, 1000].map(solve);
    assert!(short < 400 && long <= short + short / 4, "{short} {long}");
}
