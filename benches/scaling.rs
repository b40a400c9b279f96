//! How the host's cost grows with the machine, and how much the emulator adds to a computation.
//! Every figure with a target is a ratio of two measurements that take turns in this one run.

#[path = "../src/apps/stencil/kernel.rs"]
#[allow(dead_code, reason = "only one of its kernels is timed")]
mod kernel;
mod support;

use std::f64::consts::PI;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread;
use std::time::Instant;

use midplane::{Carrier, Comm, Machine, Op, Options, Work};
use support::{Arguments, Result, at_least, at_most, cores, median, table};

const USAGE: &str = "\
usage: cargo bench --bench scaling [-- [PART] [--runs N]]
  PART      memory, growth, networks, stencil, cores or busy (all of them)
  --runs N  take the median of N runs (3)";

/// The machines that are compared, with their nodes.
const MACHINES: [(&str, u64); 2] = [("bgl:8x8x8", 512), ("bgl:full", 65_536)];

/// The cells along each side of the stencil's box, and its steps.
const SIDE: usize = 256;
const STEPS: i32 = 20;

/// Each column's median over that many runs.
fn medians<const N: usize>(
    runs: usize,
    mut run: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let rows = (0..runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|column| median(rows.iter().map(|row| row[column]))))
}

/// The commands check their own data, and fail if it is wrong.
fn memory(runs: usize) -> Result<()> {
    table("The whole machine, 65,536 nodes", &["command", "host s", "peak MiB", "target"]);
    for (command, limit_mib) in [
        ("bench barrier --iters 10", Some(2048.0)),
        ("bench allreduce --bytes 8 --iters 10", Some(2048.0)),
        ("bench halo --bytes 2K --iters 2", None),
        ("stencil --grid 256x256x256 --steps 20", None),
    ] {
        let [seconds, peak_mib] = medians(runs, || {
            let (cost, _) = support::midplane(&format!("{command} --machine bgl:full"))?;
            Ok([cost.seconds, cost.peak_mib])
        })?;
        let target = limit_mib.map(|limit| at_most(peak_mib, limit)).unwrap_or_default();
        println!("| `{command}` | {seconds:.2} | {peak_mib:.0} | {target} |");
    }
    Ok(())
}

/// Runs that many iterations on a machine, and gives the host's seconds and the hops made.
type Traffic = fn(&str, u64) -> Result<(f64, u64)>;

fn bench(pattern: &str, machine: &str, iters: u64) -> Result<(f64, u64)> {
    let command = format!("bench {pattern} --iters {iters} --machine {machine} --carrier fibers");
    let (cost, json) = support::midplane(&command)?;
    Ok((cost.seconds, json["counters"]["hops"].as_u64().ok_or("the run counted no hops")?))
}

/// Every node sends to the one that is three further along each axis. A packet makes nine hops
/// among others, so this weighs the routers, where a halo weighs the ends of a message.
fn shift(machine: &str, iters: u64) -> Result<(f64, u64)> {
    let machine: Machine = machine.parse()?;
    let [x, y, z] = machine.shape().ok_or("the machine is no torus")?;
    let moved = |rank: usize, by: isize| {
        let along = |at: usize, length: usize| (at + length).wrapping_add_signed(by) % length;
        along(rank % x, x) + x * (along(rank / x % y, y) + y * along(rank / x / y, z))
    };
    let run = machine.run_with(&Options::new().carrier(Carrier::Fibers), |world| {
        let (to, from) = (moved(world.rank(), 3), moved(world.rank(), -3));
        let mut theirs = [0; 100];
        for _ in 0..iters {
            world.sendrecv(&[world.rank(); 100], to, 0, &mut theirs, from, 0)?;
            assert_eq!(theirs, [from; 100]);
        }
        Ok(())
    })?;
    Ok((run.host_time().as_secs_f64(), run.counters().get("hops")))
}

/// A run of one iteration is taken from a longer one, so that start-up does not count.
fn growth(runs: usize) -> Result<()> {
    let costs = ["cost of", "ns at 512", "ns at 65,536", "ratio", "target"];
    let starts = ["start-up and 1 iteration, s at 512", "at 65,536"];
    table("Host cost against the number of nodes, with fibers", &[&costs[..], &starts].concat());
    // The name, the further iterations on the large machine, and whether hops are the unit.
    let rows: [(&str, u64, bool, Traffic); 4] = [
        ("a hop, halo of 2 KiB", 2, true, |m, iters| bench("halo --bytes 2K", m, iters)),
        ("a hop, 800 B over nine hops", 4, true, shift),
        ("a rank's barrier", 50, false, |m, iters| bench("barrier", m, iters)),
        ("a rank's allreduce of 8 B", 50, false, |m, iters| bench("allreduce --bytes 8", m, iters)),
    ];
    for (name, further, by_hop, traffic) in rows {
        let measure = |(machine, nodes): (&str, u64)| -> Result<[f64; 2]> {
            // Both machines do the same further work in all.
            let further = further * MACHINES[1].1 / nodes;
            let (short, long) = (traffic(machine, 1)?, traffic(machine, 1 + further)?);
            let seconds = long.0 - short.0;
            let units = if by_hop { long.1 - short.1 } else { further * nodes };
            Ok([1e9 * seconds / units as f64, short.0])
        };
        let [small, large, small_start, large_start] = medians(runs, || {
            let (small, large) = (measure(MACHINES[0])?, measure(MACHINES[1])?);
            Ok([small[0], large[0], small[1], large[1]])
        })?;
        let ratio = large / small;
        let target =
            if small > 0.0 && large > 0.0 { at_most(ratio, 3.0) } else { "too noisy".into() };
        println!(
            "| {name} | {small:.0} | {large:.0} | {ratio:.2} | {target} | {small_start:.3} | {large_start:.2} |"
        );
    }
    Ok(())
}

/// Both networks carry the same ranks, and as many full packets a message, one by one. The cost is
/// that of the whole run, with the messages' data and the ranks' turns.
fn networks(runs: usize) -> Result<()> {
    let columns = ["ranks", "packets a message", "ns on the torus", "on RHiNET", "ratio", "target"];
    table("Host cost of a hop on each network, all ranks sending to distant ones", &columns);
    for (torus, rhinet, packets, iters) in [
        ("bgl:4x4x4", "rhinet2:64", 1, 4000),
        ("bgl:4x4x4", "rhinet2:64", 32, 300),
        ("bgl:rack", "rhinet2:1024", 1, 200),
        ("bgl:rack", "rhinet2:1024", 32, 15),
    ] {
        let cost = |machine: &str, payload: usize| -> Result<f64> {
            let (machine, data) = (machine.parse::<Machine>()?, vec![1u8; packets * payload - 16]);
            let options = Options::new().carrier(Carrier::Fibers).jobs(1).packet_runs(false);
            let [short, long] = [1, 1 + iters].map(|iters| {
                machine.run_with(&options, |world| {
                    let (rank, size, mut theirs) = (world.rank(), world.size(), data.clone());
                    (0..iters).try_for_each(|step| {
                        let by = 1 + (step * 37 + size / 3) % (size - 1);
                        let (to, from) = ((rank + by) % size, (rank + size - by) % size);
                        world.sendrecv(&data, to, 0, &mut theirs, from, 0).map(drop)
                    })
                })
            });
            let (short, long) = (short?, long?);
            let hops = long.counters().get("hops") - short.counters().get("hops");
            Ok(1e9 * (long.host_time().as_secs_f64() - short.host_time().as_secs_f64())
                / hops as f64)
        };
        let [on_torus, on_rhinet] = medians(runs, || Ok([cost(torus, 240)?, cost(rhinet, 2000)?]))?;
        let (ranks, ratio) = (torus.parse::<Machine>()?.ranks(), on_rhinet / on_torus);
        let target = at_most(ratio, 2.0);
        println!(
            "| {ranks} | {packets} | {on_torus:.0} | {on_rhinet:.0} | {ratio:.2} | {target} |"
        );
    }
    Ok(())
}

/// The stencil's kernel with no emulator: a slab of planes for each core, and a plane copied each
/// way between steps. Gives the seconds to set up, solve and check, as the command does.
fn plain_heat() -> f64 {
    const ROW: usize = SIDE + 2;
    const PLANE: usize = ROW * ROW;
    let start = Instant::now();
    let sine: Vec<f64> = (0..ROW).map(|at| (PI * at as f64 / (SIDE + 1) as f64).sin()).collect();
    let count = cores().min(SIDE);
    let first_plane = |slab: usize| slab * SIDE / count;
    let mut slabs: Vec<[Vec<f64>; 2]> = (0..count)
        .map(|slab| {
            [(); 2].map(|()| vec![0.0; (first_plane(slab + 1) - first_plane(slab) + 2) * PLANE])
        })
        .collect();

    type Pass<'a> = &'a (dyn Fn(usize, &mut [Vec<f64>; 2]) + Sync);
    let each = |slabs: &mut [[Vec<f64>; 2]], pass: Pass| {
        thread::scope(|scope| {
            for (index, slab) in slabs.iter_mut().enumerate() {
                scope.spawn(move || pass(index, slab));
            }
        });
    };
    let height = |slab, row: usize| sine[row % ROW] * sine[first_plane(slab) + row / ROW];

    each(&mut slabs, &|slab, [now, _]| {
        for (row, cells) in now.chunks_mut(ROW).enumerate() {
            let height = height(slab, row);
            cells.iter_mut().zip(&sine).for_each(|(cell, sine)| *cell = height * sine);
        }
    });
    for _ in 0..STEPS {
        each(&mut slabs, &|_, [now, next]| {
            let planes = now.len() / PLANE;
            kernel::heat3d([ROW, ROW, planes], &[1..ROW - 1, 1..ROW - 1, 1..planes - 1], now, next);
            std::mem::swap(now, next);
        });
        for seam in 1..count {
            let [[below, _], [above, _]] = slabs.get_disjoint_mut([seam - 1, seam]).expect("apart");
            let top = below.len() - PLANE;
            below[top..].copy_from_slice(&above[PLANE..2 * PLANE]);
            above[..PLANE].copy_from_slice(&below[top - PLANE..top]);
        }
    }
    // A step only scales a product of sines.
    let loss = 6.0 * kernel::HEAT_3D_RATE * (1.0 - (PI / (SIDE + 1) as f64).cos());
    each(&mut slabs, &|slab, [now, _]| {
        let scale = (1.0 - loss).powi(STEPS);
        for (row, cells) in now.chunks(ROW).enumerate() {
            let height = scale * height(slab, row);
            let wrong =
                cells.iter().zip(&sine).filter(|&(cell, s)| (cell - height * s).abs() > 1e-12);
            assert_eq!(wrong.count(), 0, "the plain loop is wrong in row {row} of slab {slab}");
        }
    });
    drop(slabs);
    start.elapsed().as_secs_f64()
}

fn stencil(runs: usize) -> Result<()> {
    let title = format!("heat3d, {SIDE}^3 cells and {STEPS} steps");
    table(&title, &["machine", "carrier", "plain loop s", "midplane s", "ratio", "target"]);
    let on = |machine| [(machine, "threads"), (machine, "fibers")];
    for (machine, carrier) in ["bgl:4x4x4", "bgl:8x8x8"].into_iter().flat_map(on) {
        let command = format!(
            "stencil --kind heat3d --grid {SIDE}x{SIDE}x{SIDE} --steps {STEPS} \
             --machine {machine} --carrier {carrier}"
        );
        let [plain, ours] =
            medians(runs, || Ok([plain_heat(), support::midplane(&command)?.0.seconds]))?;
        let (ratio, target) = (ours / plain, at_most(ours / plain, 1.5));
        println!("| {machine} | {carrier} | {plain:.3} | {ours:.3} | {ratio:.2} | {target} |");
    }
    Ok(())
}

/// Rounds of arithmetic that needs no memory, with a reduction between them.
fn compute_bound(world: &Comm) -> midplane::Result<f64> {
    const LENGTH: u32 = 500_000;
    let mut value = [0.0];
    for _ in 0..10 {
        let seed = value[0] + world.rank() as f64;
        value[0] = world.compute(Work::flops(2.0 * f64::from(LENGTH)), || {
            (0..black_box(LENGTH)).fold(seed, |x, _| x * 0.999_999 + 1e-3)
        });
        world.allreduce(&mut value, Op::Max)?;
    }
    Ok(value[0])
}

fn two_cores(runs: usize) -> Result<()> {
    if cores() < 2 {
        println!("\nThis host has one core, so two cannot be compared with one.");
        return Ok(());
    }
    let columns = ["carrier", "1 job s", "2 jobs s", "speed-up", "target"];
    table("A compute-bound program on bgl:4x4x4", &columns);
    let machine: Machine = "bgl:4x4x4".parse()?;
    for carrier in [Carrier::Threads, Carrier::Fibers] {
        let on =
            |jobs| machine.run_with(&Options::new().carrier(carrier).jobs(jobs), compute_bound);
        let [one, two] = medians(runs, || {
            let (one, two) = (on(1)?, on(2)?);
            if (one.results(), one.digest()) != (two.results(), two.digest()) {
                return Err("one job and two gave different outcomes".into());
            }
            Ok([one, two].map(|run| run.host_time().as_secs_f64()))
        })?;
        let (speed_up, target) = (one / two, at_least(one / two, 1.7));
        println!("| {carrier} | {one:.3} | {two:.3} | {speed_up:.2} | {target} |");
    }
    workloads_on_two_cores(runs)
}

/// One of the C programs in `workloads/`, compiled, with its machine and its arguments.
struct Workload(PathBuf, &'static str, &'static str);

impl Workload {
    fn new(machine: &'static str, command: &'static str) -> Result<Self> {
        let (name, arguments) = command.split_once(' ').ok_or("a workload has arguments")?;
        let source = format!("{}/benches/workloads/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        support::measure(support::command().args(["cc", "-O2", &source, "-o"]).arg(&program))?;
        Ok(Self(program, machine, arguments))
    }

    /// The seconds of the whole process with each set of flags. All must print the same.
    fn seconds<const N: usize>(&self, flags: [&str; N]) -> Result<[f64; N]> {
        let (Self(program, machine, arguments), mut first) = (self, None);
        let mut seconds = [0.0; N];
        for (flags, seconds) in flags.iter().zip(&mut seconds) {
            let mut command = support::command();
            command.args(["run", "--quiet", "--machine", machine]).args(flags.split_whitespace());
            let (cost, text) = support::measure(command.arg(program).args(arguments.split(' ')))?;
            if *first.get_or_insert_with(|| text.clone()) != text {
                return Err(format!("{command:?} printed something else").into());
            }
            *seconds = cost.seconds;
        }
        Ok(seconds)
    }
}

/// The last three have little that two cores could share, and must not lose much by trying.
fn workloads_on_two_cores(runs: usize) -> Result<()> {
    let columns = ["workload", "machine", "1 job s", "2 jobs s", "speed-up", "target"];
    table("C programs on fibers, from start to exit", &columns);
    for (machine, command, least) in [
        ("bgl:16x16x16", "halo 16 16 16 2048 2", Some(1.7)),
        ("bgl:16x16x16", "halo 16 16 16 2048 20", Some(1.7)),
        ("bgl:8x8x8", "halo 8 8 8 2048 20", None),
        ("bgl:8x8x8", "bcast 65536 20", None),
        ("bgl:8x8x8", "alltoall 256 2", None),
        ("bgl:8x8x8", "allreduce 1 200", Some(0.9)),
        ("bgl:2x2x2", "halo 2 2 2 64 10000", Some(0.9)),
        ("bgl:2x2x2", "pingpong 8 200000 7", Some(0.9)),
    ] {
        let workload = Workload::new(machine, command)?;
        let flags = ["--carrier fibers --jobs 1", "--carrier fibers --jobs 2"];
        let [one, two] = medians(runs, || workload.seconds(flags))?;
        let (speed_up, target) = (one / two, least.map(|least| at_least(one / two, least)));
        let target = target.unwrap_or_default();
        println!("| `{command}` | {machine} | {one:.3} | {two:.3} | {speed_up:.2} | {target} |");
    }
    Ok(())
}

/// A process that only spins, for as long as this lives.
struct Busy(Child);

impl Busy {
    fn start() -> Result<Self> {
        // It also ends by itself if this process is killed.
        let spin = "while kill -0 $PPID; do :; done";
        Ok(Self(Command::new("sh").args(["-c", spin]).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Short, frequent exchanges suffer most if they wait for a core that another process has.
fn busy_host(runs: usize) -> Result<()> {
    let count = 2 * cores();
    let columns = ["workload", "fibers, 1 job s", "default s", "ratio", "target"];
    let threads = ["threads, 1 job s", "threads s", "ratio"];
    table(&format!("Beside {count} busy processes"), &[&columns[..], &threads].concat());
    for (machine, command) in [
        ("bgl:2x2x2", "halo 2 2 2 64 3000"),
        ("bgl:2x2x2", "pingpong 8 30000 7"),
        ("bgl:8x8x8", "halo 8 8 8 2048 5"),
    ] {
        let workload = Workload::new(machine, command)?;
        let _busy = (0..count).map(|_| Busy::start()).collect::<Result<Vec<_>>>()?;
        let flags =
            ["--carrier fibers --jobs 1", "", "--carrier threads --jobs 1", "--carrier threads"];
        let [one, default, one_thread, threads] = medians(runs, || workload.seconds(flags))?;
        let (ratio, target) = (default / one, at_most(default / one, 2.0));
        println!(
            "| `{command}` | {one:.3} | {default:.3} | {ratio:.2} | {target} | {one_thread:.3} | \
             {threads:.3} | {:.2} |",
            threads / one_thread
        );
    }
    Ok(())
}

fn measure(arguments: &Arguments) -> Result<()> {
    type Part = fn(usize) -> Result<()>;
    // Memory comes first, as a child's peak starts from that of this process.
    let parts: [(&str, Part); 6] = [
        ("memory", memory),
        ("growth", growth),
        ("networks", networks),
        ("stencil", stencil),
        ("cores", two_cores),
        ("busy", busy_host),
    ];
    let chosen: Vec<_> = parts.into_iter().filter(|(name, _)| arguments.selects(name)).collect();
    if chosen.is_empty() {
        return Err(format!("there is no such part\n{USAGE}").into());
    }
    println!("{} Median of {}.", support::host(), arguments.runs);
    chosen.into_iter().try_for_each(|(_, part)| part(arguments.runs))
}

fn main() -> ExitCode {
    support::main(USAGE, measure)
}
