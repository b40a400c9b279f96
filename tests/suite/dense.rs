//! Products and factorisations on hybrid nodes: their results, and the schedules that give them.

use std::collections::BTreeMap;

use midplane::hybrid::{
    Activity, Blocks, Dense, Matrix, Method, Net, Node, Policy, Processor, Real, Report, Routines,
    Solution, Split,
};
use midplane::{Duration, Instant, Machine};

use crate::support::{Dice, everywhere, failure};

const POLICIES: [Policy; 5] = [
    Policy::FirstReady,
    Policy::CriticalPath,
    Policy::EarliestFinish,
    Policy::Random,
    Policy::Study,
];
/// GPUs so fast, beside the cores, that they get the work even of tiny blocks.
const EAGER: &str = "hybrid:cores=4,gpus=2,cpu.gemm=10MFLOPS,cpu.trsm=10MFLOPS,cpu.syrk=10MFLOPS";

fn node(machine: &str) -> Node {
    machine.parse::<Machine>().unwrap().node().unwrap()
}

fn problems(n: usize) -> [Dense; 4] {
    [Dense::gemm(n, n, n), Dense::cholesky(n), Dense::lu(n, n), Dense::qr(n, n)]
}

fn seconds(dense: Dense, node: &Node) -> f64 {
    dense.time::<f32>(node).unwrap().elapsed().as_secs_f64()
}

/// The oracle: a product by its definition, which shares no code with midplane.
fn times<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<f64> {
    assert_eq!(a.columns(), b.rows());
    let entry = |i, j| (0..a.columns()).map(|k| a[(i, k)].into() * b[(k, j)].into()).sum();
    Matrix::from_fn(a.rows(), b.columns(), entry).unwrap()
}

fn transpose<T: Real>(a: &Matrix<T>) -> Matrix<T> {
    Matrix::from_fn(a.columns(), a.rows(), |i, j| a[(j, i)]).unwrap()
}

fn identity<T: Real>(n: usize) -> Matrix<T> {
    Matrix::from_fn(n, n, |i, j| T::from_f64(f64::from(u8::from(i == j)))).unwrap()
}

fn is_lower<T: Real>(a: &Matrix<T>) -> bool {
    (0..a.columns()).all(|j| a.column(j).iter().take(j).all(|&entry| entry.into() == 0.0))
}

/// Solves a seeded problem, and checks its factors by the oracle and by their own residual.
#[track_caller]
fn solved<T: Real>(dense: &Dense, node: &Node) -> Solution<T> {
    let inputs = dense.seeded::<T>(3).unwrap();
    let (a, solution) = (&inputs[0], dense.solve(node, &inputs).unwrap());
    let plain = |matrix: &Matrix<T>| times(&identity(matrix.rows()), matrix);
    let pairs = match &solution.factors().unwrap()[..] {
        [("C", c)] => vec![(plain(c), times(a, &inputs[1]))],
        [("L", l)] if is_lower(l) => vec![(times(l, &transpose(l)), plain(a))],
        [("P", p), ("L", l), ("U", u)] if is_lower(l) && is_lower(&transpose(u)) => {
            assert!(l.as_slice().iter().all(|&entry| entry.into().abs() <= 1.0), "a poor pivot");
            vec![(times(l, u), times(p, a)), (times(p, &transpose(p)), identity(p.rows()))]
        }
        [("Q", q), ("R", r)] if is_lower(&transpose(r)) => {
            vec![(times(q, r), plain(a)), (times(&transpose(q), q), identity(q.columns()))]
        }
        other => panic!("{dense:?} has the factors {other:?}"),
    };
    let bound = 8.0 * a.rows().max(a.columns()) as f64 * T::ROUNDOFF;
    for (ours, exact) in pairs {
        let mut entries = ours.as_slice().iter().zip(exact.as_slice());
        assert!(
            entries.all(|(ours, exact)| (ours - exact).abs() <= bound),
            "{dense:?} on {node:?}"
        );
    }
    assert!(solution.residual(&inputs).unwrap() < 30.0);
    solution
}

/// Replays a schedule from its public spans alone: no processor does two things at once, and every
/// task starts with the newest contents of its blocks in the memory that it works from.
fn replay(report: &Report, method: Method) {
    // The version of a block at a place (None is the host), and when it came there.
    let mut held: BTreeMap<(String, Option<usize>), (usize, Instant)> = BTreeMap::new();
    let (mut newest, mut free) = (BTreeMap::new(), BTreeMap::new());
    let mut last = (String::new(), Instant::START);
    for span in report.spans() {
        assert!(free.insert(span.processor, span.end).is_none_or(|end| end <= span.start));
        assert!(span.end.since_start() <= report.elapsed());
        let gpu = match span.processor {
            Processor::Gpu(gpu) | Processor::Link(gpu) => Some(gpu),
            _ => None,
        };
        let version = |held: &BTreeMap<_, _>, block: &str, place: Option<usize>| {
            let first = place.is_none().then_some((0, Instant::START));
            let found = held.get(&(block.to_owned(), place)).copied().or(first);
            found.filter(|(_, since)| *since <= span.start).map(|(version, _)| version)
        };
        if span.activity != Activity::Compute {
            let (from, to) =
                if span.activity == Activity::Upload { (None, gpu) } else { (gpu, None) };
            let copied = version(&held, &span.name, from).expect("the source is there");
            held.insert((span.name, to), (copied, span.end));
        } else if (&span.name, span.start) != (&last.0, last.1) {
            let (name, blocks) = span.name.trim_end_matches(')').split_once('(').unwrap();
            let blocks: Vec<&str> = blocks.split(' ').collect();
            let unread = usize::from(method == Method::Gemm && name != "add");
            for &block in &blocks[..blocks.len() - unread] {
                let wanted = newest.get(block).copied().unwrap_or(0);
                assert_eq!(version(&held, block, gpu), Some(wanted), "{block} in {span:?}");
            }
            let written = blocks[blocks.len() - 1].to_owned();
            let version = *newest.entry(written.clone()).and_modify(|it| *it += 1).or_insert(1);
            held.insert((written, gpu), (version, span.end));
            last = (span.name, span.start);
        }
    }
    assert!(newest.into_iter().all(|(block, version)| held[&(block, None)].0 == version));
}

#[test]
fn every_algorithm_is_right_with_ragged_blocks_and_a_gpu_that_holds_few() {
    // 61 rows make blocks of 13 and 12, and a GPU holds four of them in single precision.
    for (dense, policy) in problems(61).into_iter().flat_map(|it| POLICIES.map(|p| (it.clone(), p)))
    {
        let dense = dense.blocks(Blocks::Count(5));
        let small = |bytes: usize| node(&format!("{EAGER},gpu.memory={bytes}")).policy(policy);
        let single = solved::<f32>(&dense, &small(2800)).report().clone();
        let double = solved::<f64>(&dense, &small(5600)).report().clone();
        for (report, memory) in [(single, 2800), (double, 5600)] {
            assert!(policy == Policy::Study || report.counters().get("evictions") > 0);
            let peak = report.usage().iter().filter_map(|usage| usage.peak_memory).max().unwrap();
            assert!((memory / 2..=memory).contains(&peak), "{peak} bytes under {policy}");
        }
    }
}

#[test]
fn oblong_tiny_and_unequally_cut_problems_are_right_on_every_kind_of_node() {
    let machines =
        ["hybrid", "hybrid:cores=1,gpus=1", "hybrid:cores=2,gpus=0", "hybrid:host", EAGER];
    let mut dice = Dice(5);
    for round in 0..120 {
        let [m, n, k] = [(); 3].map(|()| 1 + dice.below(if round < 20 { 3 } else { 40 }));
        let blocks = match dice.below(3) {
            0 => Blocks::Unequal {
                cpu: 2 + dice.below(3),
                gpu: 5 + dice.below(20),
                narrow: dice.below(3),
            },
            1 if round < 40 => Blocks::Auto,
            _ => Blocks::Count(1 + dice.below(m.min(n).min(7))),
        };
        let node = node(machines[round % 5]).policy(POLICIES[dice.below(5)]);
        for dense in [Dense::gemm(m, k, n), Dense::cholesky(m), Dense::lu(m, n), Dense::qr(m, n)] {
            solved::<f32>(&dense.clone().blocks(blocks), &node);
            solved::<f64>(&dense.blocks(blocks), &node);
        }
    }
}

#[test]
fn random_schedules_differ_and_all_give_the_same_bits() {
    for dense in problems(50).map(|dense| dense.blocks(Blocks::Count(6))) {
        let (first, inputs) = (solved::<f32>(&dense, &node("hybrid")), dense.seeded(3).unwrap());
        let mut digests = std::collections::BTreeSet::new();
        for seed in 0..30 {
            let machine =
                if seed < 25 { "hybrid:cores=5,gpus=3,gpu.memory=2K" } else { "hybrid:host" };
            let node = node(machine).policy(Policy::Random).seed(seed).jobs(1 + seed as usize / 20);
            let solution = dense.solve::<f32>(&node, &inputs).unwrap();
            assert_eq!(solution.factors(), first.factors());
            digests.insert(solution.report().digest());
        }
        assert!(digests.len() > 25);
    }
}

#[test]
fn timing_alone_gives_the_schedule_of_the_real_run() {
    for (dense, policy) in problems(90).into_iter().flat_map(|it| POLICIES.map(|p| (it.clone(), p)))
    {
        let (dense, node) = (dense.blocks(Blocks::Count(4)), node(EAGER).policy(policy));
        let real = dense.solve(&node, &dense.seeded::<f64>(1).unwrap()).unwrap();
        let timed = dense.time::<f64>(&node).unwrap();
        assert!(timed.spans().eq(real.report().spans()));
    }
}

#[test]
fn every_task_finds_the_newest_blocks_in_memory_that_is_never_exceeded() {
    let mut dice = Dice(9);
    for round in 0..150 {
        let (gpus, memory) = (1 + dice.below(3), (3 + dice.below(9)) << 22);
        let (cores, link) = (gpus + dice.below(3), [100, 4000][dice.below(2)]);
        let machine =
            format!("hybrid:cores={cores},gpus={gpus},gpu.memory={memory},pcie.link={link}MB/s");
        let node = node(&machine).policy(POLICIES[round % 5]).seed(round as u64);
        let n = 5000 + dice.below(1000);
        let split = Blocks::Split(Split::new(20, 19 * gpus + cores, 30));
        for (dense, method) in [
            (Dense::cholesky(n).blocks(Blocks::Count(6 + dice.below(4))), Method::Cholesky),
            (Dense::gemm(n, n / 2, n).blocks(Blocks::Count(6)), Method::Gemm),
            (Dense::gemm(n, n, n).blocks(split), Method::Gemm),
        ] {
            let report = dense.time::<f32>(&node).unwrap();
            replay(&report, method);
            assert!(report.usage().iter().all(|usage| usage.peak_memory <= Some(memory as u64)));
        }
    }
}

#[test]
fn a_product_of_one_block_takes_its_three_copies_and_its_kernel() {
    let machine = "hybrid:cores=1,gpus=1,gpu.gemm=1TFLOPS,gpu.half_size=500,gpu.launch=7us,\
                   pcie.link=4GB/s,pcie.latency=1us";
    let gemm = Dense::gemm(1000, 1000, 1000).blocks(Blocks::Count(1));
    let times = [gemm.time::<f32>(&node(machine)), gemm.time::<f64>(&node(machine))];
    let expected = [3 * 1001 + 7 + 3000, 3 * 2001 + 7 + 4 * 3000].map(Duration::from_micros);
    assert_eq!(times.map(|report| report.unwrap().elapsed()), expected);
}

#[test]
fn transfers_overlap_with_compute_and_blocks_that_fit_are_sent_once() {
    let gemm = Dense::gemm(8000, 8000, 8000).blocks(Blocks::Count(8));
    let report = gemm.time::<f32>(&node("hybrid:cores=1,gpus=1")).unwrap();
    assert_eq!(report.counters().get("bytes_up"), 2 * 4 * 8000 * 8000);
    assert_eq!(report.counters().get("bytes_down"), 4 * 8000 * 8000);
    let [_, gpu, link] = report.usage() else { panic!("{report:?}") };
    assert!(report.elapsed() < gpu.busy + link.busy / 10);
}

#[test]
fn a_split_gives_each_processor_its_bands_and_the_right_product() {
    let gemm = |split| Dense::gemm(37, 29, 43).blocks(Blocks::Split(split));
    let tasks = |machine: &str, split| -> Vec<usize> {
        let solution = solved::<f32>(&gemm(split), &node(machine));
        let usage = solution.report().usage().iter();
        usage.filter(|it| !matches!(it.processor, Processor::Link(_))).map(|it| it.tasks).collect()
    };
    assert_eq!(tasks("hybrid,gpu.memory=3K", Split::new(5, 14, 3)), [3, 3, 3, 3, 15, 15]);
    assert_eq!(tasks("hybrid:cores=1,gpus=1", Split::new(1, 40, 1)), [0, 40]);
    assert_eq!(tasks("hybrid:cores=3,gpus=0", Split::new(1, 1, 1)), [1, 1, 1]);
    solved::<f64>(&Dense::gemm(37, 29, 43).blocks(Blocks::BestSplit), &node("hybrid:host"));
    let error = |machine, split| gemm(split).time::<f32>(&node(machine)).unwrap_err().to_string();
    assert!(error("hybrid", Split::new(5, 15, 3)).contains("nb must be 14"));
    assert!(error("hybrid,gpu.memory=3K", Split::new(5, 14, 1)).contains("raise na"));
}

#[test]
fn the_automatic_split_is_within_two_per_cent_of_an_exhaustive_search() {
    for (n, gpus) in [(16_800, 2), (24_000, 2), (24_000, 1), (3000, 2)] {
        let (node, gemm) = (node(&format!("hybrid:cores=6,gpus={gpus}")), Dense::gemm(n, n, n));
        let splits =
            (1..=60).flat_map(|f| (1..=16).map(move |na| Split::new(f, gpus * f + 6 - gpus, na)));
        let times =
            splits.filter_map(|it| gemm.clone().blocks(Blocks::Split(it)).time::<f32>(&node).ok());
        let best = times.map(|report| report.elapsed()).min().unwrap().as_secs_f64();
        let auto = seconds(gemm.blocks(Blocks::BestSplit), &node);
        assert!(auto <= 1.02 * best, "n = {n}: {auto} s against {best} s");
    }
}

#[test]
fn the_default_schedule_beats_the_studys_cholesky_and_puts_the_cores_to_work() {
    let report = Dense::cholesky(24_000).time::<f32>(&node("hybrid")).unwrap();
    assert!(report.elapsed().as_secs_f64() <= 10.67 / 1.4, "{report:?}");
    assert!(report.usage()[..4].iter().all(|core| core.idle < 0.3), "{report:?}");
}

#[test]
fn a_bad_matrix_is_refused_with_its_place() {
    for machine in ["hybrid", "hybrid:host"] {
        let error = |dense: &Dense, spoil: &dyn Fn(&mut Matrix<f32>)| {
            let mut inputs = dense.seeded(2).unwrap();
            spoil(inputs.last_mut().unwrap());
            dense
                .clone()
                .blocks(Blocks::Count(4))
                .solve(&node(machine), &inputs)
                .unwrap_err()
                .to_string()
        };
        let has = |error: String, words: [&str; 2]| {
            assert!(words.iter().all(|it| error.contains(it)), "{error}")
        };
        let all @ [gemm, cholesky, lu, qr] = &problems(40);
        for dense in all {
            has(error(dense, &|a| a[(30, 12)] = f32::NAN), ["NaN", "row 31, column 13"]);
        }
        has(error(gemm, &|b| b.column_mut(7).fill(f32::MAX)), ["overflows", "column 8"]);
        has(error(cholesky, &|a| a[(26, 26)] = -1.0), ["not positive definite", "column 27"]);
        has(error(cholesky, &|a| a[(26, 3)] = 1.0), ["not symmetric", "row 27, column 4"]);
        for dense in [lu, qr] {
            has(error(dense, &|a| a.column_mut(22).fill(0.0)), ["singular", "column 23"]);
            let twin = |a: &mut Matrix<f32>| (0..40).for_each(|row| a[(row, 33)] = a[(row, 2)]);
            has(error(dense, &twin), ["singular", "column 34"]);
        }
        let twin =
            |a: &mut Matrix<f32>| (0..40).for_each(|column| a[(33, column)] = a[(2, column)]);
        has(error(lu, &twin), ["singular", "column 40"]);
    }
}

#[test]
fn a_matrix_that_is_only_badly_scaled_is_not_called_singular() {
    let lu = Dense::lu(40, 40).blocks(Blocks::Count(3));
    let a = lu.seeded::<f32>(4).unwrap().remove(0);
    let scale = |at: usize| 10f32.powi(at as i32 % 13 - 6);
    let scaled = [Matrix::from_fn(40, 40, |i, j| a[(i, j)] * scale(i) * scale(j + 5)).unwrap()];
    assert!(lu.solve(&node("hybrid"), &scaled).unwrap().residual(&scaled).unwrap() < 30.0);
}

#[test]
fn the_residual_shows_a_net_that_computes_the_wrong_thing() {
    for (dense, method) in
        problems(60).into_iter().zip([Method::Gemm, Method::Cholesky, Method::Lu, Method::Qr])
    {
        let slips = [
            ("\"gemm_add\"", "\"gemm_sub\""),
            ("\"gemm_sub_nt\"", "\"gemm_sub\""),
            ("\"gemm_sub\"", "\"gemm_add\""),
            ("\"larfb_update\"", "\"gemm_add\""),
        ];
        let (old, new) = slips[method as usize];
        let net = Net::parse(&method.xml().replace(old, new), "wrong.xml", &Routines::standard());
        let dense = dense.blocks(Blocks::Count(3)).net(net.unwrap());
        let inputs = dense.seeded::<f32>(1).unwrap();
        assert!(dense.solve(&node("hybrid"), &inputs).unwrap().residual(&inputs).unwrap() > 1000.0);
    }
}

#[test]
fn a_rank_runs_a_net_on_its_own_node_and_its_clock_advances_by_that() {
    let run = everywhere("rhinet2:3,cores=4,gpus=1", |world| {
        let lu = Dense::lu(40 * (world.rank() + 1), 40).blocks(Blocks::Count(3));
        let solution = world.on_node(|node| lu.solve(node, &lu.seeded::<f64>(1)?))?;
        world.barrier()?;
        Ok((solution.report().elapsed(), solution.factors()?))
    });
    for (time, (on_node, _)) in run.times().iter().zip(run.results()) {
        assert_eq!(time.computing, *on_node);
    }
    let error = failure("bgl:2x1x1", |world| world.on_node(|_| Ok(())));
    assert!(error.to_string().contains("cores=6,gpus=2"), "{error}");
}

#[test]
fn a_node_that_stands_alone_is_a_machine_of_one_rank() {
    let run = everywhere("hybrid:cores=2,gpus=1", |world| {
        let mut got = vec![0u8; 1 << 20];
        world.sendrecv(&vec![7u8; 1 << 20], 0, 0, &mut got, 0, 0)?;
        world.barrier()?;
        Ok((world.size(), got[12_345]))
    });
    assert_eq!(run.results(), [(1, 7)]);
    let folder = tempfile::tempdir().unwrap();
    for text in
        ["hybrid:cores=8,gpus=3,gpu.memory=2G", "hybrid:host", "rhinet2:4,gpus=1,pcie.link=1GB/s"]
    {
        let (machine, path): (Machine, _) =
            (text.parse().unwrap(), folder.path().join("node.toml"));
        std::fs::write(&path, machine.to_toml()).unwrap();
        assert_eq!(path.to_str().unwrap().parse(), Ok(machine.clone()));
        assert_eq!(machine.to_string().parse(), Ok(machine));
    }
}
