//! The torus alone, with no threads and no protocol.

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::network::Transfer;
use crate::sim::{Duration, Rate, Wheel, hashed_random};

pub(super) fn config() -> TorusConfig {
    TorusConfig {
        link: Rate::per_second(175e6),
        hop: Duration::from_nanos(100),
        injection: Duration::from_nanos(70),
        wire_overhead: 14,
        channel_bytes: 1024,
        queue_bytes: 1024,
        least_packet: 32,
        adaptive: true,
        queue_an_axis: false,
        packet_write: Duration::ZERO,
        packet_read: Duration::ZERO,
    }
}

fn idle(shape: [u32; 3]) -> Torus {
    Torus::new(shape, [true; 3], &config(), 0, None, true)
}

pub(super) fn transfer(number: usize, from: u32, to: u32, length: usize) -> Transfer {
    let (identity, token) = (number as u64, Token { entry: number as u32, ..Token::default() });
    let (from, to) = (NodeId::new(from), NodeId::new(to));
    let receiver = crate::sim::WorldRank::new(to.get());
    Transfer {
        from,
        to,
        receiver,
        length,
        payload: None,
        urgent: false,
        report_sent: true,
        identity,
        token,
    }
}

/// Everything that a torus reports, as (number, node or kind, time).
#[derive(Debug, Default, PartialEq)]
pub(super) struct Log(pub Vec<(u32, u32, Instant)>);

const SENT: u32 = u32::MAX;
const ARRIVED: u32 = u32::MAX - 1;

impl Log {
    pub(super) fn run(&mut self, torus: &mut Torus, limit: Instant) -> &mut Self {
        let (mut notices, mut deposits) = (Vec::new(), Vec::new());
        while torus.due() <= limit && torus.due() < Instant::NEVER {
            torus.advance(limit, &mut notices, &mut deposits);
        }
        self.0.extend(
            deposits.iter().map(|deposit| (deposit.multicast_id, deposit.node, deposit.at)),
        );
        self.0.extend(notices.iter().map(|notice| match *notice {
            Notice::Sent { token, at } => (token.entry, SENT, at),
            Notice::Arrived { token, at } => (token.entry, ARRIVED, at),
            ref other => panic!("{other:?}"),
        }));
        self.0.sort();
        self
    }

    fn arrivals(&self) -> Vec<f64> {
        let arrived = self.0.iter().filter(|entry| entry.1 == ARRIVED);
        arrived.map(|entry| entry.2.since_start().as_micros_f64()).collect()
    }
}

/// The microseconds at which messages (from, to, bytes), all sent at the start, arrive.
fn arrivals(mut torus: Torus, messages: &[(u32, u32, usize)]) -> Vec<f64> {
    for (number, &(from, to, length)) in messages.iter().enumerate() {
        torus.send(Instant::START, transfer(number, from, to, length));
    }
    Log::default().run(&mut torus, Instant::NEVER).arrivals()
}

#[test]
fn a_packet_cuts_through_and_takes_the_short_way_round() {
    let serialised = 260.0 / 175.0;
    for (to, hops) in [(1, 1), (3, 3), (7, 1), (4 + 8 * 4 + 64 * 4, 12), (511, 3)] {
        let at = arrivals(idle([8; 3]), &[(0, to, 240)])[0];
        assert!((at - (0.07 + 0.1 * f64::from(hops) + serialised)).abs() < 1e-5, "{to}: {at}");
    }
    let mesh = Torus::new([8; 3], [false; 3], &config(), 0, None, true);
    assert!((arrivals(mesh, &[(0, 511, 240)])[0] - (2.17 + serialised)).abs() < 1e-5);
}

#[test]
fn flows_that_share_a_link_get_half_each() {
    let bytes = 1 << 20;
    let half = bytes as f64 / (175.0 * 240.0 / 270.0 / 2.0);
    for pair in [[(0, 2), (1, 3)], [(0, 1), (0, 2)], [(0, 3), (2, 3)]] {
        for at in arrivals(idle([8, 1, 1]), &pair.map(|(from, to)| (from, to, bytes))) {
            assert!((at / half - 1.0).abs() < 0.01, "{pair:?}: {at} us, not {half}");
        }
    }
}

#[test]
fn messages_to_one_node_leave_one_after_the_other() {
    let times = arrivals(idle([4; 3]), &[(0, 1, 24_000); 3]);
    assert!((times[1] / times[0] - 2.0).abs() < 0.01 && (times[2] / times[0] - 3.0).abs() < 0.01);
}

#[test]
fn with_a_queue_for_each_axis_opposite_directions_take_turns_and_other_axes_do_not() {
    let last = |queue_an_axis, other| {
        let config = TorusConfig { queue_an_axis, ..config() };
        let torus = Torus::new([4; 3], [true; 3], &config, 0, None, true);
        arrivals(torus, &[(0, 1, 24_000), (0, other, 24_000)]).into_iter().fold(0.0, f64::max)
    };
    // From node 0, node 1 lies at +x, node 3 at -x and node 4 at +y.
    let one_link = 100.0 * 270.0 / 175.0;
    for (shared, other, turns) in [(false, 3, 1.0), (true, 3, 2.0), (true, 4, 1.0)] {
        assert!((last(shared, other) / one_link - turns).abs() < 0.02, "{shared}, {other}");
    }
}

#[test]
fn a_slow_reader_holds_the_sender_back() {
    let slow = TorusConfig { packet_read: Duration::from_micros(10), ..config() };
    let mut torus = Torus::new([2, 1, 1], [true; 3], &slow, 0, None, true);
    torus.send(Instant::START, transfer(0, 0, 1, 240 * 1000));
    let mut log = Log::default();
    let sent = log.run(&mut torus, Instant::NEVER).0[1].2.since_start().as_micros_f64();
    // The reception queues hold 56 packets, and the three channels in use about 4 each.
    assert!((9_250.0..9_450.0).contains(&sent), "{sent}");
    assert!((log.arrivals()[0] - 10_000.0).abs() < 5.0);
}

#[test]
fn a_broadcast_gets_one_link_of_bandwidth_for_each_axis() {
    for (shape, links) in [([8, 1, 1], 1.0), ([4, 5, 1], 2.0), ([4, 2, 3], 3.0)] {
        for wraps in [true, false] {
            let mut torus = Torus::new(shape, [wraps; 3], &config(), 0, None, true);
            let region = Region { origin: [0; 3], extent: shape };
            torus.broadcast(Instant::START, region, 5, vec![0; 1 << 20].into(), 0, 0);
            let mut log = Log::default();
            let last = log.run(&mut torus, Instant::NEVER).0.iter().map(|entry| entry.2).max();
            let rate = f64::from(1 << 20) / last.unwrap().since_start().as_micros_f64();
            assert!((0.99..1.0).contains(&(rate / links / 155.556)), "{shape:?}: {rate}");
            assert!(torus.search.fast_forwards > 0);
        }
    }
}

#[test]
fn a_long_message_moves_in_few_events() {
    let mut torus = idle([8; 3]);
    torus.send(Instant::START, transfer(0, 0, 300, 1 << 34));
    let at = Log::default().run(&mut torus, Instant::NEVER).arrivals()[0];
    assert!(((1u64 << 34) as f64 / at / 155.556 - 1.0).abs() < 1e-4);
    assert_eq!(torus.shards[0].trains.packets, (1 << 34) / 240, "all but the last");
}

#[test]
fn long_messages_that_take_turns_are_fast_forwarded_even_beside_a_train() {
    let mut torus = idle([8; 3]);
    for (number, from, to) in [(0, 0, 1), (1, 0, 2), (2, 100, 101)] {
        torus.send(Instant::START, transfer(number, from, to, 1 << 26));
    }
    let mut log = Log::default();
    assert!(log.run(&mut torus, Instant::START + Duration::from_millis(1)).0.is_empty());
    assert!(torus.search.fast_forwards > 0);
    assert_eq!(log.run(&mut torus, Instant::NEVER).arrivals().len(), 3);
}

/// Random messages and broadcasts at random times. Gives the log, and how long it should be.
fn traffic(torus: &mut Torus, seed: u64, count: usize, longest: u64, gap: u64) -> (Log, usize) {
    let (nodes, shape) =
        (u64::from(torus.settings.geometry.nodes()), torus.settings.geometry.shape);
    let (mut log, mut now, mut reports) = (Log::default(), Instant::START, 0);
    for number in 0..count {
        let pick = |what: u64, below: u64| hashed_random(seed, [number as u64, what]) % below;
        now += Duration::from_picos(pick(0, gap));
        log.run(torus, now);
        let (from, length) = (pick(1, nodes), pick(2, longest) as usize);
        if pick(3, 12) == 0 {
            let (region, data) = (Region { origin: [0; 3], extent: shape }, vec![7; length].into());
            torus.broadcast(now, region, from as u32, data, number as u32, number as u64);
            reports += nodes as usize;
        } else {
            let to = (from + 1 + pick(4, nodes - 1)) % nodes;
            let urgent = pick(5, 8) == 0;
            let length = if urgent { length % 300 } else { length };
            let payload = Some(Bytes::from(vec![number as u8; length]));
            let plain = transfer(number, from as u32, to as u32, length);
            torus.send(now, Transfer { urgent, payload, ..plain });
            reports += 2;
        }
    }
    log.run(torus, Instant::NEVER);
    (log, reports)
}

pub(super) fn counters(torus: &Torus) -> Counters {
    let mut counters = Counters::default();
    torus.count(&mut counters);
    counters
}

prop_compose! {
    fn networks()(
        shape in [1..6u32, 1..5u32, 1..4u32].prop_filter("two nodes", |s| s != &[1; 3]),
        wraps in any::<[bool; 3]>(),
        adaptive in prop::bool::weighted(0.8),
        queue_an_axis in prop::bool::weighted(0.2),
        channel_bytes in prop::sample::select(vec![512, 1024, 4096]),
        read in prop::sample::select(vec![0, 171, 600]),
        hop in prop::sample::select(vec![3, 100, 2_000]),
    ) -> ([u32; 3], [bool; 3], TorusConfig) {
        let (packet_read, packet_write) = (Duration::from_nanos(read), Duration::from_nanos(read / 2));
        let hop = Duration::from_nanos(hop);
        (shape, wraps, TorusConfig { adaptive, queue_an_axis, channel_bytes, packet_read, packet_write, hop, ..config() })
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn saturating_traffic_drains_and_gives_back_every_token(
        (shape, wraps, config) in networks(), seed: u64, noisy: bool,
    ) {
        let noise = Noise::new(seed, if noisy { 1e-4 } else { 0.0 });
        let mut torus = Torus::new(shape, wraps, &config, seed, noise, false);
        let (log, reports) = traffic(&mut torus, seed, 600, 3_000, 1_000);
        prop_assert_eq!(log.0.len(), reports);
        prop_assert!(log.0.windows(2).all(|pair| (pair[0].0, pair[0].1) != (pair[1].0, pair[1].1)));
        let shard = &torus.shards[0];
        prop_assert_eq!((shard.packets.len(), shard.sources.len(), shard.contents.len()), (0, 0, 0));
        prop_assert_eq!(shard.totals.retransmissions > 0, noisy);
        for credit in shard.routers.iter().flat_map(|router| router.credits.as_flattened()) {
            prop_assert_eq!(credit.room(Instant::NEVER), config.channel_bytes as i16 / 32);
        }
    }

    #[test]
    fn packet_trains_give_the_times_and_counters_of_packet_by_packet(
        (shape, wraps, config) in networks(), seed: u64, count in 1..12usize, shards in 1..4u32,
    ) {
        let [plain, tuned] = [false, true].map(|packet_trains| {
            let mut torus = Torus::new(shape, wraps, &config, seed, None, packet_trains);
            torus.divide(if packet_trains { shards } else { 1 }, WorkerPool::default());
            (traffic(&mut torus, seed, count, 200_000, 400_000_000).0, counters(&torus))
        });
        prop_assert_eq!(plain, tuned);
    }

    #[test]
    fn shards_change_nothing(
        (shape, wraps, config) in networks(), seed: u64, shards in 2..6u32, noisy: bool,
    ) {
        let noise = Noise::new(seed, if noisy { 1e-4 } else { 0.0 });
        let [whole, divided] = [1, shards].map(|shards| {
            let mut torus = Torus::new(shape, wraps, &config, seed, noise, false);
            torus.divide(shards, WorkerPool::default());
            torus.worth_sharing = 2;
            (traffic(&mut torus, seed, 200, 3_000, 300_000).0, counters(&torus))
        });
        prop_assert_eq!(whole, divided);
    }

    #[test]
    fn the_width_of_a_window_changes_nothing((shape, wraps, config) in networks(), seed: u64) {
        let [wide, narrow] = [false, true].map(|narrow| {
            let mut torus = Torus::new(shape, wraps, &config, seed, None, false);
            if narrow {
                torus.build_routers();
                torus.shards[0].wheel = Wheel::new(Duration::from_picos(1));
            }
            traffic(&mut torus, seed, 200, 3_000, 1).0
        });
        prop_assert_eq!(wide, narrow);
    }
}
