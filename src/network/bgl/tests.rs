//! Teams and their collectives, at the network's own interface.

use super::{Config, IoConfig, Networks, TorusConfig, TreeConfig};
use crate::network::{
    Arithmetic, Collectives, Grid, Join, Layout, Network, Noise, Notice, Number, Offload, Payload,
    Setup, Team, Transport,
};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, Rate, RequestId, WorldRank, hashed_random};

/// A machine with round figures: a tree hop takes 100 ns, and a packet 1,000 ns.
struct Rig {
    networks: Networks,
    notices: Vec<Notice>,
}

impl Rig {
    fn new(shape: [u32; 3]) -> Self {
        Self::with(shape, None, true)
    }

    fn with(shape: [u32; 3], noise: Option<Noise>, packet_trains: bool) -> Self {
        let (link, hop) = (Rate::per_second(256e6), Duration::from_nanos(100));
        let config = Config {
            torus: TorusConfig {
                link,
                hop,
                injection: hop,
                wire_overhead: 14,
                channel_bytes: 1024,
                queue_bytes: 1024,
                least_packet: 64,
                adaptive: true,
                queue_an_axis: false,
                packet_write: Duration::ZERO,
                packet_read: Duration::ZERO,
            },
            tree: TreeConfig { link, hop, classes: 3, float_step: Duration::ZERO },
            io: IoConfig { ratio: 8, link, frame: 9000, latency: hop, call: hop, buffer: 4096 },
            barrier_stage: Duration::from_nanos(10),
        };
        // Ranks run against the nodes, so that mixing the two up shows.
        let everyone: Vec<u32> = (0..shape.iter().product()).collect();
        let layout = Layout::new(Grid::new(&shape, true).into(), everyone.iter().rev().copied());
        let setup = Setup { seed: 1, noise, packet_trains, ..Setup::default() };
        let mut networks = Networks::new(&layout, &config, &setup).unwrap();
        assert_eq!(networks.form_team(&ranks(&everyone)).id, 0);
        Self { networks, notices: Vec::new() }
    }

    fn join(&mut self, nanos: u64, join: Join) {
        let at = Instant::START + Duration::from_nanos(nanos);
        self.run_to(at);
        self.networks.join(at, join, &mut self.notices);
    }

    fn run_to(&mut self, limit: Instant) {
        while self.networks.due() <= limit {
            self.networks.advance(limit, &mut self.notices);
        }
    }

    /// The nanoseconds and the data of every finish so far, by request and then by member.
    fn finishes(&mut self) -> (Vec<u64>, Vec<Vec<u8>>) {
        self.run_to(Instant::START + Duration::from_secs(1));
        let unpack = |notice| match notice {
            Notice::Finished { member, request, at, data, .. } => {
                (request, member, at, data.to_vec())
            }
            other => panic!("{other:?}"),
        };
        let mut all: Vec<_> = self.notices.drain(..).map(unpack).collect();
        all.sort();
        all.into_iter().map(|(.., at, data)| (at.as_picos() / 1000, data)).unzip()
    }

    fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.networks.count(&mut counters);
        counters
    }
}

fn rank(number: u32) -> WorldRank {
    WorldRank::new(number)
}

fn ranks(numbers: &[u32]) -> Vec<WorldRank> {
    numbers.iter().copied().map(rank).collect()
}

/// A join of the world's collective number `sequence`.
fn call(sequence: u64, member: u32, offload: Offload, data: &[u8]) -> Join {
    let (member, request) = (rank(member), RequestId::new(sequence as u32));
    let gives = match offload {
        Offload::TreeBroadcast { root } | Offload::Multicast { root } => member == root,
        _ => true,
    };
    let (length, data) =
        (data.len(), if gives { data.to_vec().into() } else { Payload::default() });
    Join { team: 0, sequence, member, offload, length, element: "u8", data, request }
}

fn sum(number: Number, root: Option<u32>) -> Offload {
    Offload::TreeReduce { number, arithmetic: Arithmetic::Sum, root: root.map(rank) }
}

#[test]
fn the_wire_gives_the_or_once_the_last_has_joined() {
    let mut rig = Rig::new([2, 2, 2]);
    for (sequence, raised) in [(0, 5), (1, 8)] {
        for member in 0..8 {
            let at = 1000 * sequence + u64::from(member);
            rig.join(at, call(sequence, member, Offload::Wire, &[(member == raised).into()]));
        }
    }
    let (times, data) = rig.finishes();
    assert_eq!(times, [[67; 8], [1067; 8]].concat(), "three levels up, and three down");
    assert_eq!(data.concat(), [[1; 8], [0; 8]].concat());
}

#[test]
fn a_tree_broadcast_climbs_to_the_top_and_is_pipelined() {
    // Node 3 is the top, with 1 and 5 under it. Rank 6 is on node 0, a leaf.
    let mut rig = Rig::new([7, 1, 1]);
    (0..7)
        .for_each(|m| rig.join(0, call(0, m, Offload::TreeBroadcast { root: rank(6) }, &[9; 600])));
    let (times, data) = rig.finishes();
    assert_eq!(times, [3400, 3300, 3400, 3200, 3400, 3300, 3000]);
    assert!(data[..6].iter().all(|data| data[..] == [9; 600]) && data[6].is_empty());
    assert_eq!(rig.counters().get("tree_hops"), 3 * (2 + 6));
}

#[test]
fn broadcasts_wait_for_a_late_member_and_count_as_backlog() {
    for offload in [Offload::TreeBroadcast { root: rank(1) }, Offload::Multicast { root: rank(1) }]
    {
        let mut rig = Rig::new([3, 1, 1]);
        for (sequence, member) in (0..4).flat_map(|sequence| [(sequence, 0), (sequence, 1)]) {
            rig.join(0, call(sequence, member, offload, &[sequence as u8; 1000]));
        }
        rig.run_to(Instant::START + Duration::from_micros(90));
        assert_eq!(std::mem::take(&mut rig.notices).len(), 8, "the others do not wait for it");
        assert_eq!(rig.networks.backlog(), 4);
        (0..4).rev().for_each(|sequence| rig.join(99_000, call(sequence, 2, offload, &[0; 1000])));
        let (times, data) = rig.finishes();
        assert_eq!(times, [99_000; 4]);
        assert_eq!(data, [[0; 1000], [1; 1000], [2; 1000], [3; 1000]].map(Vec::from));
        assert_eq!(rig.networks.backlog(), 0);
    }
}

#[test]
fn only_the_root_of_an_integer_reduction_waits_for_the_others() {
    let mut rig = Rig::new([3, 1, 1]);
    for (member, at) in [(0, 0), (1, 0), (2, 5000)] {
        rig.join(at, call(0, member, sum(Number::Unsigned(1), Some(0)), &[100, member as u8]));
    }
    let (times, data) = rig.finishes();
    assert_eq!(times, [6200, 1000, 6000]);
    assert_eq!(data, [&[44u8, 3][..], &[], &[]]);
}

#[test]
fn a_float_sum_takes_two_passes() {
    for (root, expected) in [(None, [2400, 2300, 2400]), (Some(0), [2400, 2100, 2200])] {
        let mut rig = Rig::new([3, 1, 1]);
        (0..3).for_each(|m| {
            rig.join(0, call(0, m, sum(Number::Float(8), root), &1f64.to_ne_bytes()))
        });
        let (times, data) = rig.finishes();
        assert_eq!(times, expected);
        assert_eq!(data[0][..], 3f64.to_ne_bytes());
    }
}

#[test]
fn two_classes_take_turns_on_the_links_that_they_share() {
    let mut rig = Rig::new([7, 1, 1]);
    // Both pairs are leaves on opposite sides of the top.
    for (token, pair) in [[0, 4], [2, 6]].into_iter().enumerate() {
        let team = rig.networks.form_team(&ranks(&pair)).id;
        let offload = Offload::TreeBroadcast { root: rank(pair[0]) };
        for member in pair {
            rig.join(
                0,
                Join {
                    team,
                    request: RequestId::new(token as u32),
                    ..call(0, member, offload, &[1])
                },
            );
        }
    }
    assert_eq!(rig.finishes().0, [1000, 1400, 1000, 2400]);
}

#[test]
fn a_team_is_offered_what_fits_it_and_gives_its_class_back() {
    let Rig { mut networks, .. } = Rig::new([4, 4, 2]);
    let everyone: Vec<u32> = (0..32).collect();
    assert_eq!(networks.form_team(&ranks(&[3])).offers, 0);
    assert_eq!(networks.form_team(&ranks(&[0, 2, 4])).offers, 0);
    assert_eq!(networks.form_team(&ranks(&[5, 1])).offers, Team::MULTICAST);
    assert_eq!(
        networks.form_team(&ranks(&everyone)).offers,
        Team::WIRE | Team::TREE | Team::MULTICAST
    );
    let last = networks.form_team(&ranks(&[0, 1, 2, 4]));
    assert_eq!(last.offers, Team::TREE);
    for _ in 0..4 {
        assert_eq!(
            networks.form_team(&ranks(&[0, 1, 2, 4])).offers,
            0,
            "all three classes are taken"
        );
        (0..32).for_each(|_| networks.leave_team(0));
        networks.leave_team(last.id);
    }
    assert_eq!(networks.form_team(&ranks(&[0, 1, 2, 4])).offers, Team::TREE);
}

#[test]
fn joins_that_disagree_name_both_ranks_and_their_values() {
    let offload = Offload::TreeBroadcast { root: rank(0) };
    let others = [
        (call(0, 2, Offload::Wire, &[]), "rank 2 is in a barrier"),
        (call(0, 2, offload, &[0; 9]), "9 bytes"),
        (call(0, 2, Offload::TreeBroadcast { root: rank(2) }, &[0; 8]), "from rank 2"),
        (Join { element: "f64", ..call(0, 2, offload, &[0; 8]) }, "`f64`"),
    ];
    for (other, expected) in others {
        let mut rig = Rig::new([3, 1, 1]);
        rig.join(0, call(0, 1, offload, &[0; 8]));
        rig.join(0, other);
        let [Notice::Mismatch { member, problem: how, .. }] = &rig.notices[..] else {
            panic!("{:?}", rig.notices);
        };
        assert_eq!(*member, rank(2));
        assert!(how.starts_with("rank 1 is in a tree broadcast of 8 bytes of `u8` from rank 0"));
        assert!(how.contains(expected), "{how}");
    }
}

/// Overlapping collectives of every kind, joined in a scattered order.
fn mixed_traffic(
    case: u64,
    noise: Option<Noise>,
    packet_trains: bool,
) -> (Vec<u64>, Vec<Vec<u8>>, Counters) {
    let nodes = 2 + (hashed_random(case, [0]) % 20) as u32;
    let mut rig = Rig::with([nodes, 1, 1], noise, packet_trains);
    let mut joins = Vec::new();
    for sequence in 0..6 {
        let root = (hashed_random(case, [sequence, 1]) % u64::from(nodes)) as u32;
        let offload = [
            Offload::TreeBroadcast { root: rank(root) },
            Offload::Multicast { root: rank(root) },
            sum(Number::Signed(4), None),
            sum(Number::Signed(4), Some(root)),
            sum(Number::Float(4), None),
            sum(Number::Float(4), Some(root)),
        ][((case + sequence) % 6) as usize];
        for member in 0..nodes {
            let data =
                vec![member as u8; 4 * (hashed_random(case, [sequence, 2]) % 5 * 70) as usize];
            let at = hashed_random(case, [sequence, member.into(), 3]) % 20_000;
            joins.push((at, call(sequence, member, offload, &data)));
        }
    }
    let starts: Vec<u64> = joins.iter().map(|join| join.0).collect();
    joins.sort_by_key(|join| join.0);
    joins.into_iter().for_each(|(at, join)| rig.join(at, join));
    let (times, data) = rig.finishes();
    assert_eq!(times.len(), starts.len());
    assert!(times.iter().zip(&starts).all(|(finish, start)| finish >= start));
    assert_eq!(rig.networks.backlog(), 0);
    (times, data, rig.counters())
}

#[test]
fn sweeping_whole_trains_gives_the_times_of_single_packets() {
    for case in 0..100 {
        assert_eq!(mixed_traffic(case, None, true), mixed_traffic(case, None, false));
    }
}

#[test]
fn a_damaged_tree_packet_costs_time_and_nothing_else() {
    let outcome = |noise| {
        let mut rig = Rig::with([15, 1, 1], noise, true);
        (0..15).for_each(|m| rig.join(0, call(0, m, sum(Number::Signed(1), None), &[3; 25_600])));
        (rig.finishes(), rig.counters())
    };
    let ((clean_times, clean_data), _) = outcome(None);
    let ((times, data), counters) = outcome(Noise::new(1, 1e-4));
    assert_eq!(data, clean_data);
    assert!(times.iter().zip(clean_times).all(|(&noisy, clean)| noisy > clean));
    // A packet of 2,048 bits needs 0.227 more attempts on average, and there are 2,800 hops.
    assert_eq!(counters.get("tree_hops"), 2800);
    assert!((540..730).contains(&counters.get("retransmissions")), "{counters:?}");
}
