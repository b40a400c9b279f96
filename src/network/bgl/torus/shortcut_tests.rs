//! Trains and lone messages, against packet by packet.

use super::tests::{Log, config, counters, transfer};
use super::*;
use crate::network::{LinkLoads, Transfer};
use crate::sim::{Duration, Rate, hashed_random};

/// Blue Gene/L's own figures.
fn real() -> TorusConfig {
    let (packet_write, packet_read) = (Duration::from_picos(71_429), Duration::from_picos(171_429));
    TorusConfig { packet_write, packet_read, least_packet: 64, ..config() }
}

/// Every time is a multiple of 50 ns, so that much happens at the same instant.
fn round() -> TorusConfig {
    TorusConfig {
        link: Rate::per_second(320e6),
        injection: Duration::from_nanos(100),
        wire_overhead: 32,
        packet_write: Duration::from_nanos(50),
        packet_read: Duration::from_nanos(100),
        ..config()
    }
}

/// One message, which is handed over at `issued` and dated `ahead` of that.
#[derive(Clone, Copy, Debug, Default)]
struct Message {
    issued: Instant,
    ahead: Duration,
    from: u32,
    to: u32,
    length: usize,
    urgent: bool,
}

/// Checks that the shortcuts change nothing, and gives the packets that went in trains and alone.
fn compare(shape: [u32; 3], config: &TorusConfig, shards: u32, messages: &[Message]) -> [u64; 2] {
    let [(plain, none), (tuned, packets)] = [false, true].map(|shortcuts| {
        let mut torus = Torus::new(shape, [true; 3], config, 1, None, shortcuts);
        torus.divide(if shortcuts { shards } else { 1 }, WorkerPool::default());
        let (mut log, mut reached) = (Vec::new(), Instant::START);
        let mut run = |torus: &mut Torus, limit| {
            let news = std::mem::take(&mut Log::default().run(torus, limit).0);
            assert!(news.iter().all(|entry| entry.2 > reached), "a notice has come late");
            log.extend(news);
            reached = limit;
        };
        for (number, &Message { issued, ahead, from, to, length, urgent }) in
            messages.iter().enumerate()
        {
            run(&mut torus, issued);
            let (plain, report_sent) = (transfer(number, from, to, length), number % 3 != 1);
            torus.send(issued + ahead, Transfer { urgent, report_sent, ..plain });
        }
        run(&mut torus, Instant::NEVER);
        log.sort_unstable();
        for shard in &torus.shards {
            assert!(shard.trains.is_empty() && shard.packets.len() + shard.sources.len() == 0);
            let mut credits = shard.routers.iter().flat_map(|it| it.credits.as_flattened());
            assert!(credits.all(|credit| credit.room(Instant::NEVER) == shard.settings.tokens));
        }
        let in_trains = torus.shards.iter().map(|shard| shard.trains.packets).sum();
        ((log, counters(&torus)), [in_trains, torus.bypass.totals.packets])
    });
    assert!(plain == tuned, "{shape:?} in {shards} shards, {config:?}: {messages:?}");
    assert_eq!(none, [0; 2]);
    packets
}

#[test]
fn a_short_message_on_an_idle_torus_is_one_event_and_touches_no_router() {
    let mut torus = Torus::new([8; 3], [true; 3], &real(), 0, None, true);
    let (mut now, mut notices) = (Instant::START, Vec::new());
    for (number, length) in [0, 8, 240, 241, 3_000].into_iter().enumerate() {
        let plain = transfer(number, 0, 300, length);
        torus.send(now, Transfer { report_sent: false, ..plain });
        torus.advance(Instant::NEVER, &mut notices, &mut Vec::new());
        let Some(Notice::Arrived { at, .. }) = notices.pop() else { panic!("{length}") };
        now = at + Duration::from_micros(3);
    }
    assert!(torus.shards.is_empty() && torus.due() == Instant::NEVER);
}

#[test]
fn the_six_messages_of_a_halo_go_as_trains_and_share_a_processor() {
    let geometry = Geometry { shape: [3; 3], wraps: [true; 3] };
    for (config, packets) in [(real(), 9), (round(), 9), (real(), 500)] {
        let message = |index: u32| Message {
            ahead: Duration::from_nanos(u64::from(index % 6 / 2) * 900),
            from: index / 6,
            to: geometry.neighbour(index / 6, index as usize % 6),
            length: packets * 240 - 200,
            ..Message::default()
        };
        let messages: Vec<_> = (0..27 * 6).map(message).collect();
        assert_eq!(compare([3; 3], &config, 1, &messages), [27 * 6 * (packets as u64 - 1), 0]);
    }
}

#[test]
fn a_message_may_be_interrupted_at_every_stage() {
    // The first goes from (0,0) to (3,1). The others share its queue, its links or its processors.
    let intruders = [(0, 11), (0, 1), (0, 8), (1, 3), (2, 19), (9, 11), (7, 2), (12, 11), (11, 0)];
    for config in [real(), round(), TorusConfig { adaptive: false, ..round() }] {
        for (packets, (from, to)) in
            [1, 4, 20].into_iter().flat_map(|it| intruders.map(|pair| (it, pair)))
        {
            let mut shortened = 0;
            for step in 0..(packets + 3) * 16 {
                let first =
                    Message { to: 11, length: packets as usize * 240, ..Message::default() };
                let issued = Instant::START + Duration::from_nanos(step * 100);
                let (length, urgent) = ([8, 700, 2_400][step as usize % 3], step % 4 == 0);
                let second = Message { issued, from, to, length, urgent, ..first };
                shortened += compare([8, 4, 1], &config, 1, &[first, second]).iter().sum::<u64>();
            }
            assert!(shortened > 0);
        }
    }
}

#[test]
fn random_traffic_of_any_density_has_the_times_and_counters_of_packet_by_packet() {
    let mut shortened = [0; 2];
    for seed in 0..1_500 {
        let mut draws = 0;
        let mut draw = |below: u64| {
            draws += 1;
            hashed_random(seed, [draws]) % below
        };
        let config = TorusConfig {
            adaptive: draw(5) > 0,
            queue_an_axis: draw(5) == 0,
            channel_bytes: [512, 768, 1024, 1024, 4096][draw(5) as usize],
            hop: Duration::from_nanos([3, 50, 100, 100, 100, 900, 1_000, 2_000][draw(8) as usize]),
            ..if draw(3) == 0 { real() } else { round() }
        };
        let shape = [[2, 1, 1], [3, 3, 3], [4, 3, 2], [5, 4, 1], [40, 2, 1]][draw(5) as usize];
        let geometry = Geometry { shape, wraps: [true; 3] };
        let nodes = u64::from(geometry.nodes());
        let (gap, longest) = (1 << draw(10), [1_000, 3_000, 20_000][draw(3) as usize]);
        // Small packets from all sides make the processor of one node fall behind.
        let (flood, far) = (draw(4) == 0, draw(4));
        let (mut issued, mut messages) = (Instant::START, Vec::new());
        while messages.len() < if flood { 600 } else { 80 } {
            let (mut from, direction) = (draw(nodes) as u32, draw(6) as usize);
            let mut to = geometry.neighbour(from, direction);
            let mut length = draw(longest) as usize;
            if flood && draw(12) > 0 {
                (from, to, length) = (geometry.neighbour(0, direction.max(1)), 0, 8);
            } else {
                issued += Duration::from_nanos(50 * draw(gap));
                to = if draw(3) < far { draw(nodes) as u32 } else { to };
            }
            let ahead = Duration::from_nanos(100 * draw(2) * draw(40));
            let message = Message { issued, ahead, from, to, length, urgent: draw(8) == 0 };
            messages.extend((from != to).then_some(message));
        }
        let [in_trains, alone] = compare(shape, &config, 1 + draw(4) as u32 / 2, &messages);
        shortened = [shortened[0] + in_trains, shortened[1] + alone];
    }
    assert!(shortened[0] > 100_000 && shortened[1] > 1_000, "{shortened:?}");
}

#[test]
fn a_watcher_sees_the_totals_and_link_loads_of_packet_by_packet_at_every_instant() {
    let [plain, tuned] = [false, true].map(|shortcuts| {
        let mut torus = Torus::new([4; 3], [true; 3], &real(), 0, None, shortcuts);
        torus.enable();
        let mut readings = Vec::new();
        for step in 0..400 {
            let now = Instant::START + Duration::from_nanos(500 * step);
            Log::default().run(&mut torus, now);
            if step % 200 == 0 {
                torus.send(now, transfer(0, 0, 22, 1_000 + 60 * step as usize));
            }
            let mut loads = Vec::new();
            torus.read(&mut |link, busy, until| loads.push((link, busy, until)));
            readings.push((counters(&torus), loads));
        }
        readings
    });
    assert_eq!(plain, tuned);
}
