//! Every collective, by every algorithm, against serial code.

use midplane::{
    Algorithm, Carrier, Collective, Comm, DryCall, Error, Machine, Op, Options, Request, Result,
    Scope, UserOp, wait_all,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::on_both_carriers as run;

fn mix(words: [u64; 3]) -> u64 {
    words.into_iter().fold(1, |state: u64, word| {
        let product = (state ^ word).wrapping_add(0x1234_5677).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 29)
    })
}

/// Takes each half of a word as a coefficient of `x -> ax + b`, and composes the two maps: this is
/// associative, and does not commute.
fn compose(first: u64, second: u64) -> u64 {
    let [a, b, c, d] = [first >> 32 | 1, first, second >> 32 | 1, second].map(|half| half as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    ReduceScatter,
    ReduceScatterv,
}

const CALLS: [(Call, Collective); 16] = [
    (Call::Barrier, Collective::Barrier),
    (Call::Bcast, Collective::Bcast),
    (Call::Reduce, Collective::Reduce),
    (Call::Allreduce, Collective::Allreduce),
    (Call::Scan, Collective::Scan),
    (Call::Exscan, Collective::Scan),
    (Call::Gather, Collective::Gather),
    (Call::Gatherv, Collective::Gatherv),
    (Call::Scatter, Collective::Scatter),
    (Call::Scatterv, Collective::Scatterv),
    (Call::Allgather, Collective::Allgather),
    (Call::Allgatherv, Collective::Allgather),
    (Call::Alltoall, Collective::Alltoall),
    (Call::Alltoallv, Collective::Alltoallv),
    (Call::ReduceScatter, Collective::ReduceScatter),
    (Call::ReduceScatterv, Collective::ReduceScatter),
];

/// The arguments that all ranks share.
#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    count: usize,
    root: usize,
    /// Whether to reduce with [`compose`] instead of a sum.
    ordered: bool,
}

/// One rank's part in one call, with what serial code says that it must get.
struct Part {
    call: Call,
    case: Case,
    send: Vec<u64>,
    send_counts: Vec<usize>,
    recv: Vec<u64>,
    recv_counts: Vec<usize>,
    expected: Vec<u64>,
}

/// Makes the call of a [`Part`] on a communicator or a scope, with the methods named.
macro_rules! dispatch {
    ($on:expr, $part:expr, $op:expr, $barrier:ident $bcast:ident $reduce:ident $allreduce:ident
     $scan:ident $exscan:ident $gather:ident $gatherv:ident $scatter:ident $scatterv:ident
     $allgather:ident $allgatherv:ident $alltoall:ident $alltoallv:ident $reduce_scatter:ident
     $reduce_scatterv:ident) => {{
        let Part { call, case: Case { root, .. }, send, send_counts, recv, recv_counts, .. } =
            $part;
        match call {
            Call::Barrier => $on.$barrier(),
            Call::Bcast => $on.$bcast(recv, *root),
            Call::Reduce => $on.$reduce(recv, $op, *root),
            Call::Allreduce => $on.$allreduce(recv, $op),
            Call::Scan => $on.$scan(recv, $op),
            Call::Exscan => $on.$exscan(recv, $op),
            Call::Gather => $on.$gather(send, recv, *root),
            Call::Gatherv => $on.$gatherv(send, recv, recv_counts, *root),
            Call::Scatter => $on.$scatter(send, recv, *root),
            Call::Scatterv => $on.$scatterv(send, send_counts, recv, *root),
            Call::Allgather => $on.$allgather(send, recv),
            Call::Allgatherv => $on.$allgatherv(send, recv, recv_counts),
            Call::Alltoall => $on.$alltoall(send, recv),
            Call::Alltoallv => $on.$alltoallv(send, send_counts, recv, recv_counts),
            Call::ReduceScatter => $on.$reduce_scatter(send, recv, $op),
            Call::ReduceScatterv => $on.$reduce_scatterv(send, send_counts, recv, $op),
        }
    }};
}

type Compose = UserOp<fn(u64, u64) -> u64>;

impl Part {
    fn new(call: Call, case: Case, comm: &Comm) -> Self {
        use Call::*;
        let (me, size) = (comm.rank(), comm.size());
        let case = Case { root: case.root % size, ..case };
        let Case { seed, count, root, ordered } = case;
        let varies = matches!(call, Gatherv | Scatterv | Allgatherv | Alltoallv | ReduceScatterv);
        // The block that rank `from` has under the name `name`. Its length follows `key`.
        let block = |from: usize, name: usize, key: usize| -> Vec<u64> {
            let halves = if varies { mix([seed, key as u64, 0]) % 4 } else { 2 };
            let word = |index| mix([seed, (from * size + name) as u64, index]) | 1 << 32;
            (0..count as u64 * halves / 2).map(word).collect()
        };
        let combined = |ranks: usize, name: usize| {
            let combine = if ordered { compose } else { u64::wrapping_add };
            (1..ranks).fold(block(0, name, name), |left, from| {
                left.into_iter().zip(block(from, name, name)).map(|(a, b)| combine(a, b)).collect()
            })
        };
        let each = |make: &dyn Fn(usize) -> Vec<u64>| (0..size).map(make).collect::<Vec<_>>();
        let at_root = |blocks| if me == root { blocks } else { Vec::new() };
        let own = block(me, 0, 0);
        let (send, expected) = match call {
            Barrier => (vec![], vec![]),
            Bcast => (vec![], vec![block(root, 0, 0)]),
            Reduce if me != root => (vec![], vec![own.clone()]),
            Reduce | Allreduce => (vec![], vec![combined(size, 0)]),
            Scan => (vec![], vec![combined(me + 1, 0)]),
            Exscan => (vec![], vec![combined(me, 0)]),
            Gather | Gatherv => (vec![block(me, 0, me)], at_root(each(&|r| block(r, 0, r)))),
            Scatter | Scatterv => {
                (at_root(each(&|r| block(root, r, r))), vec![block(root, me, me)])
            }
            Allgather | Allgatherv => (vec![block(me, 0, me)], each(&|r| block(r, 0, r))),
            Alltoall | Alltoallv => {
                (each(&|r| block(me, r, me * size + r)), each(&|r| block(r, me, r * size + me)))
            }
            ReduceScatter | ReduceScatterv => {
                (each(&|r| block(me, r, r)), vec![combined(size, me)])
            }
        };
        let counts = |blocks: &[Vec<u64>]| blocks.iter().map(Vec::len).collect();
        let (send_counts, recv_counts) = (counts(&send), counts(&expected));
        let (send, expected) = (send.concat(), expected.concat());
        let in_place = matches!(call, Bcast | Reduce | Allreduce | Scan | Exscan);
        let recv = if in_place { own } else { vec![0xdead; expected.len()] };
        Self { call, case, send, send_counts, recv, recv_counts, expected }
    }

    fn make(&mut self, comm: &Comm) -> Result<()> {
        macro_rules! with {
            ($op:expr) => {
                dispatch!(comm, self, $op, barrier bcast reduce allreduce scan exscan gather gatherv
                    scatter scatterv allgather allgatherv alltoall alltoallv reduce_scatter
                    reduce_scatterv)
            };
        }
        if self.case.ordered { with!(&Compose::new(compose)) } else { with!(Op::Sum) }
    }

    fn start<'s>(&'s mut self, scope: &'s Scope<'s, '_>, op: &'s Compose) -> Result<Request<'s>> {
        macro_rules! with {
            ($op:expr) => {
                dispatch!(scope, self, $op, ibarrier ibcast ireduce iallreduce iscan iexscan igather
                    igatherv iscatter iscatterv iallgather iallgatherv ialltoall ialltoallv
                    ireduce_scatter ireduce_scatterv)
            };
        }
        if self.case.ordered { with!(op) } else { with!(Op::Sum) }
    }

    fn check(&self, algorithm: Option<Algorithm>) {
        assert!(self.recv == self.expected, "{:?} by {algorithm:?} in {:?}", self.call, self.case);
    }
}

/// Each algorithm, and then none. Beside a real MPI, those of emulated hardware are left out.
fn algorithms(collective: Collective) -> impl Iterator<Item = Option<Algorithm>> {
    use Algorithm::{Multicast, Tree, Wire};
    let can = |it: &Algorithm| !(midplane::is_native() && matches!(it, Wire | Tree | Multicast));
    collective.algorithms().iter().copied().filter(can).map(Some).chain([None])
}

/// Makes every call by every algorithm, and lists the ones that were refused.
fn try_everything(comm: &Comm, case: Case, blocking: bool) -> Result<Vec<(Call, Algorithm)>> {
    let (mut refused, op) = (Vec::new(), Compose::new(compose));
    for (call, collective) in CALLS {
        for algorithm in algorithms(collective) {
            comm.force(collective, algorithm)?;
            let mut part = Part::new(call, case, comm);
            let outcome = match blocking {
                true => part.make(comm),
                false => comm.scope(|scope| part.start(scope, &op).map(drop)),
            };
            match (outcome, algorithm) {
                (Err(Error::InvalidArgument { .. }), Some(forced)) => refused.push((call, forced)),
                (outcome, _) => {
                    outcome?;
                    part.check(algorithm);
                    assert!(algorithm.is_none() || comm.last_algorithm() == algorithm);
                }
            }
        }
    }
    Ok(refused)
}

fn machines() -> impl Strategy<Value = String> {
    let options = prop::sample::select(&["", ",mesh", ",routing=deterministic"][..]);
    let blue_genes = (1..=5u8, 1..=3u8, 1..=2u8, options)
        .prop_map(|(x, y, z, rest)| format!("bgl:{x}x{y}x{z}{rest}"));
    let topologies = prop::sample::select(&["fattree", "ring", "torus", "irregular"][..]);
    let rhinets = (1..=2u8, 1..=24u8, topologies)
        .prop_map(|(kind, hosts, topology)| format!("rhinet{kind}:{hosts},topology={topology}"));
    prop_oneof![2 => blue_genes, 1 => rhinets]
}

/// Counts are zero, short, or on either side of the eager limit.
fn cases() -> impl Strategy<Value = Case> {
    let count = prop_oneof![1 => Just(0), 4 => 1..40usize, 1 => 100..300usize];
    (any::<u64>(), count, 0..1000usize, any::<bool>())
        .prop_map(|(seed, count, root, ordered)| Case { seed, count, root, ordered })
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn no_algorithm_relies_on_its_sends_being_buffered(machine in machines(), nodes in shared_nodes(), case in cases()) {
        for (machine, blocking) in [(&machine, true), (&machine, false), (&nodes, true)] {
            let options = Options::new().carrier(Carrier::Fibers).buffer_limit(0);
            crate::support::machine(machine).unwrap().run_with(&options, |world| {
                try_everything(&world.split(Some(0), -(world.rank() as i64))?.unwrap(), case, blocking)
            }).unwrap();
        }
    }

    #[test]
    fn every_algorithm_in_software_works_on_a_users_network(nodes in 2..=5, ppn in 1..=2, case in cases(), blocking: bool) {
        let machine = format!("crossbar:{nodes},ppn={ppn}");
        let run = run(&machine, |world| try_everything(world, case, blocking)).unwrap();
        for &(call, algorithm) in &run.results()[0] {
            let needs_hardware = matches!(algorithm, Algorithm::Wire | Algorithm::Tree | Algorithm::Multicast);
            let needs_commuting = matches!(algorithm, Algorithm::Ring | Algorithm::RecursiveHalving);
            let lacks_nodes = algorithm == Algorithm::Hierarchical && (ppn == 1 || case.ordered);
            prop_assert!(needs_hardware || (needs_commuting && case.ordered) || lacks_nodes, "{call:?} refused {algorithm}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_algorithm_agrees_with_serial_code(machine in machines(), case in cases(), blocking: bool) {
        let run = run(&machine, |world| try_everything(world, case, blocking)).unwrap();
        let alone = run.results().len() == 1;
        for &(call, algorithm) in &run.results()[0] {
            let reduces = format!("{call:?}").to_lowercase().contains("reduce");
            prop_assert!(match algorithm {
                Algorithm::Wire | Algorithm::Tree if machine.starts_with("rhinet") => true,
                Algorithm::Multicast if machine.starts_with("rhinet") => run.results().len() <= 2,
                Algorithm::Wire => !blocking,
                Algorithm::Tree | Algorithm::Multicast if alone => true,
                Algorithm::Tree | Algorithm::Ring | Algorithm::RecursiveHalving => case.ordered && reduces,
                // These machines have one rank on each node.
                Algorithm::Hierarchical => true,
                _ => false,
            }, "{call:?} refused {algorithm}");
        }
        prop_assert!(run.results().iter().all(|refused| *refused == run.results()[0]));
    }

    #[test]
    fn collectives_work_on_scattered_and_shuffled_subsets(machine in machines(), case in cases()) {
        run(&machine, |world| {
            let draw = mix([case.seed, world.rank() as u64, 1]);
            let part = world.split(Some(draw as u32 % 2), (draw >> 8) as i64)?.unwrap();
            try_everything(&part, case, case.seed % 2 == 0)
        }).unwrap();
    }

    #[test]
    fn many_collectives_can_be_outstanding_on_communicators_in_any_order(machine in machines(), case in cases()) {
        run(&machine, |world| {
            let (twin, op) = (world.dup()?, Compose::new(compose));
            let [first, second] = if world.rank() % 2 == 0 { [world, &twin] } else { [&twin, world] };
            let parts = |comm: &Comm| {
                let seed = case.seed ^ u64::from(std::ptr::eq(comm, world));
                CALLS.map(|(call, _)| Part::new(call, Case { seed, ..case }, comm))
            };
            let (mut outer, mut inner) = (parts(first), parts(second));
            first.scope(|scope| {
                let started: Result<Vec<_>> = outer.iter_mut().map(|part| part.start(scope, &op)).collect();
                second.scope(|scope| inner.iter_mut().try_for_each(|part| part.start(scope, &op).map(drop)))?;
                wait_all(started?.into_iter().rev()).map(drop)
            })?;
            outer.iter().chain(&inner).for_each(|part| part.check(None));
            Ok(())
        }).unwrap();
    }
}

/// Machines whose nodes have several ranks.
fn shared_nodes() -> impl Strategy<Value = String> {
    prop_oneof![
        (1..=3u8, 1..=3u8).prop_map(|(x, y)| format!("bgl:{x}x{y}x1,mode=vn")),
        (prop::sample::select(&["lumi:3", "archer2:2", "fattree:5", "fugaku:2x2x1"][..]), 1..=5u8)
            .prop_map(|(nodes, ppn)| format!("{nodes},ppn={ppn}")),
        (1..=13u8).prop_map(|cores| format!("node:{cores}")),
        (2..=5u8, 2..=5u8).prop_map(|(nodes, ppn)| format!("crossbar:{nodes},ppn={ppn}")),
    ]
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_algorithm_agrees_with_serial_code_however_ranks_share_nodes(
        machine in shared_nodes(), case in cases(), blocking: bool, placement in 0..4,
    ) {
        run(&machine, |world| {
            let mut node = [world.rank()];
            world.split_by_node(Some(0))?.unwrap().bcast(&mut node, 0)?;
            // All ranks or an uneven share of them, node by node or shuffled.
            let draw = mix([case.seed, world.rank() as u64, 3]);
            let colour = u32::from(placement >= 2 && draw.is_multiple_of(3));
            let key = if placement % 2 == 0 { node[0] as i64 } else { (draw >> 8) as i64 };
            let comm = world.split(Some(colour), key)?.unwrap();
            let mut nodes = vec![0; comm.size()];
            comm.allgather(&node, &mut nodes)?;
            let count = nodes.iter().collect::<std::collections::BTreeSet<_>>().len();
            let are_shared = (2..comm.size()).contains(&count);
            let are_consecutive = nodes.chunk_by(|a, b| a == b).count() == count;

            let refused = try_everything(&comm, case, blocking)?;
            for (call, collective) in CALLS {
                let keeps_order = case.ordered && matches!(call, Call::Reduce | Call::Allreduce);
                let must_refuse = collective.algorithms().contains(&Algorithm::Hierarchical)
                    && (!are_shared || (keeps_order && !are_consecutive));
                assert_eq!(refused.contains(&(call, Algorithm::Hierarchical)), must_refuse, "{call:?}");
            }
            Ok(())
        }).unwrap();
    }
}

#[test]
fn only_leaders_use_the_network_in_a_hierarchical_allreduce() {
    let machine = crate::support::machine("bgl:4x1x1,mode=vn").unwrap();
    let packets = |algorithm| {
        let options = Options::new().force(Collective::Allreduce, Some(algorithm));
        let run = machine.run_with(&options, |world| world.allreduce(&mut [1], Op::Sum));
        run.unwrap().counters().get("packets")
    };
    // Two doublings cross between nodes: by one rank of each of the four, or by both.
    assert_eq!([Algorithm::Hierarchical, Algorithm::RecursiveDoubling].map(packets), [8, 16]);
}

#[test]
fn every_machine_chooses_among_all_algorithms() {
    for machine in ["node:8", "bgl:2x2x2", "rhinet2:8"] {
        let run = run(machine, |world| {
            world.reduce_scatter(&[2; 8], &mut [0], Op::Prod)?;
            Ok(world.last_algorithm())
        });
        assert_eq!(run.unwrap().results()[0], Some(Algorithm::RecursiveHalving), "{machine}");
    }
}

#[test]
fn short_sums_take_the_barrier_hardware_or_else_go_through_leaders() {
    let chosen = |machine, floats| {
        let run = run(machine, |world| {
            world.allreduce(&mut vec![1.0; floats], Op::Sum)?;
            Ok(world.last_algorithm().unwrap())
        });
        run.unwrap().results()[0]
    };
    assert_eq!(chosen("fugaku:2x2x2,ppn=4", 3), Algorithm::Tree);
    assert_ne!(chosen("fugaku:2x2x2,ppn=4", 4), Algorithm::Tree);
    assert_eq!(chosen("archer2:4,ppn=128", 1), Algorithm::Hierarchical);
    assert_eq!(chosen("archer2:4", 1), Algorithm::RecursiveDoubling);
}

#[test]
fn a_real_call_that_meets_a_dry_run_fails() {
    for algorithm in [Algorithm::Tree, Algorithm::Binomial] {
        let outcome = run("bgl:2x1x1", |world| {
            world.force(Collective::Bcast, Some(algorithm))?;
            match world.rank() {
                0 => world.dry_run::<u8>(DryCall::Bcast { count: 100, root: 0 }),
                _ => world.bcast(&mut [0u8; 100], 0),
            }
        });
        let error = outcome.map(drop).unwrap_err();
        assert!(error.to_string().contains("Dry<u8>"), "{algorithm}: {error}");
    }
}

#[test]
fn a_dry_run_is_checked_as_the_real_call_is() {
    run("bgl:2x1x1", |world| {
        let dry = |call| world.dry_run::<f64>(call).unwrap_err();
        assert!(matches!(dry(DryCall::Bcast { count: 1, root: 2 }), Error::InvalidRoot { .. }));
        assert!(matches!(
            dry(DryCall::Send { count: 1, to: 2, tag: 0 }),
            Error::InvalidRank { .. }
        ));
        assert!(matches!(dry(DryCall::Allgatherv { counts: &[1] }), Error::InvalidCount { .. }));
        assert!(matches!(dry(DryCall::Alltoall { count: usize::MAX }), Error::InvalidCount { .. }));
        let bitwise = DryCall::Scan { count: 1, op: Op::BitOr };
        assert!(matches!(dry(bitwise), Error::InvalidArgument { .. }));
        Ok(())
    })
    .unwrap();
}

const CASE: Case = Case { seed: 5, count: 3, root: 4, ordered: true };

#[test]
fn every_number_of_ranks_keeps_rank_order() {
    for ranks in 1..=18 {
        run(&format!("bgl:{ranks}x1x1"), |world| try_everything(world, CASE, true)).unwrap();
    }
}

#[test]
fn more_ranks_than_the_window_of_direct_messages_are_all_served() {
    run("bgl:7x5x3", |world| {
        for (call, collective) in CALLS {
            if collective.algorithms().contains(&Algorithm::Direct) {
                world.force(collective, Some(Algorithm::Direct))?;
                let mut part = Part::new(call, CASE, world);
                part.make(world)?;
                part.check(world.last_algorithm());
            }
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn both_carriers_and_any_number_of_cores_give_one_digest() {
    let machine: Machine = "bgl:3x2x2".parse().unwrap();
    let case = Case { count: 130, ordered: false, ..CASE };
    let outcomes = [(Carrier::Fibers, 1), (Carrier::Fibers, 2), (Carrier::Threads, 2)].map(
        |(carrier, jobs)| {
            let options = Options::new().carrier(carrier).jobs(jobs);
            let run = machine.run_with(&options, |world| {
                try_everything(world, case, true)?;
                try_everything(&world.split(Some(0), -(world.rank() as i64))?.unwrap(), case, false)
            });
            run.map(|run| (run.digest(), run.elapsed())).unwrap()
        },
    );
    assert_eq!(outcomes, [outcomes[0]; 3]);
}

#[test]
fn bit_errors_change_no_result() {
    let options = Options::new().carrier(Carrier::Fibers).fault("ber=1e-5".parse().unwrap());
    let case = Case { count: 130, ordered: false, ..CASE };
    let machine: Machine = "bgl:3x2x2".parse().unwrap();
    machine.run_with(&options, |world| try_everything(world, case, true)).unwrap();
}

/// The `usual` machine, or one with two ranks on each of `half` its nodes if `algorithm` needs that.
fn machine_for(algorithm: Algorithm, usual: &str, half: &str) -> String {
    if algorithm == Algorithm::Hierarchical { format!("{half},mode=vn") } else { usual.into() }
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_come() {
    for &algorithm in Collective::Barrier.algorithms() {
        let run = run(&machine_for(algorithm, "bgl:3x2x2", "bgl:3x2x1"), |world| {
            world.force(Collective::Barrier, Some(algorithm))?;
            let last = world.rank() == 7;
            world.charge(midplane::Duration::from_micros(if last { 900 } else { 0 }));
            world.barrier()?;
            assert!(world.now().since_start().as_micros_f64() > 900.0);
            Ok([world.any(last)?, world.any(false)?, world.all(!last)?, world.all(true)?])
        });
        assert_eq!(run.unwrap().results(), [[true, false, false, true]; 12]);
    }
}

/// Calls `check` with each algorithm of allreduce forced that can do `op` with one rank on each
/// node, and with none.
fn by_each_algorithm(world: &Comm, op: Op, check: impl Fn() -> Result<()>) -> Result<()> {
    let can = |&algorithm: &Option<Algorithm>| {
        (algorithm, op) != (Some(Algorithm::Tree), Op::Prod)
            && algorithm != Some(Algorithm::Hierarchical)
    };
    algorithms(Collective::Allreduce).filter(can).try_for_each(|algorithm| {
        world.force(Collective::Allreduce, algorithm)?;
        check()
    })
}

#[test]
fn built_in_operations_agree_with_serial_code_on_every_integer() {
    macro_rules! check {
        ($world:ident, $($type:ty),*) => {$(
            let operations: [(Op, fn($type, $type) -> $type); 10] = [
                (Op::Sum, <$type>::wrapping_add),
                (Op::Prod, <$type>::wrapping_mul),
                (Op::Min, Ord::min),
                (Op::Max, Ord::max),
                (Op::BitAnd, |a, b| a & b),
                (Op::BitOr, |a, b| a | b),
                (Op::BitXor, |a, b| a ^ b),
                (Op::And, |a, b| (a != 0 && b != 0).into()),
                (Op::Or, |a, b| (a != 0 || b != 0).into()),
                (Op::Xor, |a, b| ((a != 0) != (b != 0)).into()),
            ];
            let data = |rank: usize| -> [$type; 9] {
                std::array::from_fn(|index| match mix([rank as u64, index as u64, 2]) {
                    word if word % 8 < index as u64 => 0,
                    word => (word as i64 as i128).wrapping_mul(word.into()) as $type,
                })
            };
            for (op, serial) in operations {
                let combine = |a: [$type; 9], b: [$type; 9]| std::array::from_fn(|i| serial(a[i], b[i]));
                let expected = (0..$world.size()).map(data).reduce(combine).unwrap();
                by_each_algorithm($world, op, || {
                    let mut mine = data($world.rank());
                    $world.allreduce(&mut mine, op)?;
                    assert_eq!(mine, expected, "{op:?} by {:?}", $world.last_algorithm());
                    Ok(())
                })?;
            }
        )*};
    }
    run("bgl:3x2x1", |world| {
        check!(world, i8, u16, i32, u64, i128);
        Ok(())
    })
    .unwrap();
}

#[test]
fn logical_operations_give_zero_or_one_even_on_a_single_rank() {
    let run = run("bgl:1x1x1", |world| {
        let mut flags = [0, 7];
        world.allreduce(&mut flags, Op::Or)?;
        Ok(flags)
    });
    assert_eq!(run.unwrap().results(), [[0, 1]]);
}

#[test]
fn software_and_the_tree_treat_nan_and_signed_zero_alike() {
    run("bgl:5x1x1", |world| {
        let odd_one = |odd: f64, usual: f64| if world.rank() == 3 { odd } else { usual };
        let data = [
            odd_one(f64::NAN, 1.0),
            odd_one(-0.0, 0.0),
            odd_one(0.0, -0.0),
            odd_one(f64::NEG_INFINITY, -2.0),
        ];
        for (op, expected) in
            [(Op::Min, [-0.0, -0.0, f64::NEG_INFINITY]), (Op::Max, [0.0, 0.0, -2.0])]
        {
            by_each_algorithm(world, op, || {
                let mut result = data;
                world.allreduce(&mut result, op)?;
                let [nan, rest @ ..] = result;
                assert!(nan.is_nan());
                assert_eq!(rest.map(f64::to_bits), expected.map(f64::to_bits));
                Ok(())
            })?;
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn every_rank_gets_the_same_bits_from_a_sum_of_floats() {
    run("bgl:7x3x1", |world| {
        let term = |rank: usize, index: usize| 1.0 / (1 + rank * 31 + index) as f64;
        by_each_algorithm(world, Op::Sum, || {
            let mut sums: [f64; 50] = std::array::from_fn(|index| term(world.rank(), index));
            world.allreduce(&mut sums, Op::Sum)?;
            let mut of_rank_0 = sums;
            world.bcast(&mut of_rank_0, 0)?;
            assert_eq!(sums, of_rank_0);
            for (index, sum) in sums.into_iter().enumerate() {
                assert!(
                    (sum - (0..world.size()).map(|rank| term(rank, index)).sum::<f64>()).abs()
                        < 1e-14
                );
            }
            Ok(())
        })
    })
    .unwrap();
}

#[test]
fn hardware_is_chosen_where_it_serves() {
    run("bgl:4x4x4", |world| {
        let ran = |algorithm| assert_eq!(world.last_algorithm(), Some(algorithm));
        world.barrier()?;
        ran(Algorithm::Wire);
        world.scope(|scope| scope.ibarrier().map(drop))?;
        ran(Algorithm::Tree);
        world.allreduce(&mut [1.0], Op::Sum)?;
        ran(Algorithm::Tree);
        world.allreduce(&mut [1.0], Op::Prod)?;
        ran(Algorithm::RecursiveDoubling);
        world.bcast(&mut [0u8; 8], 0)?;
        ran(Algorithm::Tree);
        world.bcast(&mut vec![0u8; 1 << 18], 0)?;
        ran(Algorithm::Multicast);
        world.alltoall(&[0u8; 64], &mut [0; 64])?;
        ran(Algorithm::Bruck);
        world.alltoall(&[0u64; 64 * 32], &mut [0; 64 * 32])?;
        ran(Algorithm::Direct);
        Ok(())
    })
    .unwrap();
}

#[test]
fn bad_arguments_are_typed_errors_that_leave_the_ranks_in_step() {
    let run = run("bgl:3x1x1", |world| {
        let (two, mut three, mut five) = ([1, 2], [0; 3], [0; 5]);
        // Only one rank errs, so a call that took its turn would put that rank out of step.
        if world.rank() == 1 {
            for outcome in [
                world.bcast(&mut three, 3),
                world.reduce(&mut three, Op::Sum, usize::MAX),
                world.gather(&two, &mut five, 3),
                world.scatterv(&two, &[], &mut five, 3),
            ] {
                assert!(matches!(outcome, Err(Error::InvalidRoot { size: 3, .. })), "{outcome:?}");
            }
            for outcome in [
                world.gather(&two, &mut five, 1),
                world.scatter(&two, &mut five, 1),
                world.allgather(&two, &mut five),
                world.alltoall(&two, &mut [0; 2]),
                world.alltoall(&[0; 3], &mut five),
                world.reduce_scatter(&two, &mut five, Op::Sum),
                world.gatherv(&two, &mut five, &[3, 2], 1),
                world.scatterv(&two, &[1, 1, 1], &mut [0], 1),
                world.allgatherv(&two, &mut five, &[2, 1, 2]),
                world.allgatherv(&two, &mut five, &[usize::MAX, 2, 4]),
                world.alltoallv(&two, &[0, 2, 0], &mut three, &[1, 1, 1]),
                world.reduce_scatterv(&two, &[1, 1, 0], &mut three, Op::Sum),
                world.scope(|scope| scope.iallgather(&two, &mut five).map(drop)),
            ] {
                assert!(matches!(outcome, Err(Error::InvalidCount { .. })), "{outcome:?}");
            }
            for outcome in [
                world.allreduce(&mut [1.0], Op::BitAnd),
                world.scan(&mut [1.0f32], Op::Or),
                world.force(Collective::Bcast, Some(Algorithm::Wire)),
            ] {
                assert!(matches!(outcome, Err(Error::InvalidArgument { .. })), "{outcome:?}");
            }
        }
        world.allgather(&[world.rank() as i32], &mut three)?;
        Ok(three)
    });
    assert_eq!(run.unwrap().results(), [[0, 1, 2]; 3]);
}

#[test]
fn forcing_an_algorithm_that_cannot_run_says_why() {
    let error = run("bgl:2x2x1", |world| {
        world.force(Collective::Allreduce, Some(Algorithm::Tree))?;
        world.allreduce(&mut [2], Op::Prod)
    });
    let message = error.map(drop).unwrap_err().to_string();
    assert!(message.contains("allreduce: the algorithm `tree` cannot run"), "{message}");
    assert!(message.contains("products"), "{message}");
}

#[test]
fn ranks_that_disagree_end_the_run_with_an_error() {
    let disagreements: [fn(&Comm, bool) -> Result<()>; 2] = [
        |world, odd| world.allreduce(&mut vec![1; 8 + usize::from(odd)], Op::Sum),
        |world, odd| match odd {
            true => world.allreduce(&mut [1u32; 8], Op::Sum),
            false => world.allreduce(&mut [1i32; 8], Op::Sum),
        },
    ];
    for &algorithm in Collective::Allreduce.algorithms() {
        for disagree in disagreements {
            let outcome = run(&machine_for(algorithm, "bgl:3x2x1", "bgl:3x1x1"), |world| {
                world.force(Collective::Allreduce, Some(algorithm))?;
                disagree(world, world.rank() == 4)
            });
            let error = outcome.map(drop).unwrap_err();
            let is_typed =
                matches!(error.cause(), Error::CollectiveMismatch(_) | Error::TypeMismatch { .. });
            assert!(is_typed, "{algorithm}: {error}");
        }
    }
    let roots = run("bgl:3x2x1", |world| world.bcast(&mut [1], world.rank() % 2));
    assert!(matches!(roots.map(drop).unwrap_err().cause(), Error::CollectiveMismatch(_)));
}

#[test]
fn algorithms_are_known_by_their_names() {
    for &algorithm in Algorithm::ALL {
        assert_eq!(algorithm.to_string().parse(), Ok(algorithm));
        assert!(
            Collective::ALL.iter().any(|collective| collective.algorithms().contains(&algorithm))
        );
    }
    assert_eq!(" Recursive_Doubling".parse(), Ok(Algorithm::RecursiveDoubling));
    let error = "fastest".parse::<Algorithm>().unwrap_err();
    assert!(matches!(&error, Error::Config(text) if text.contains("wire, tree, multicast")));
}
