//! Communication benchmarks, timed as an MPI program would time them.
//!
//! Every iteration checks a few bytes, and the last one checks them all.

mod collectives;
mod files;
mod neighbours;
mod one_sided;
mod pattern;
mod payload;
mod request;
mod sums;
mod timing;

use midplane::{Algorithm, Comm, Duration, Error, Machine, Result};
use serde::Serialize;

pub use self::pattern::Pattern;
pub use self::request::{Algorithms, Request};
pub use self::sums::Summand;
use self::timing::TimedLoop;
pub use self::timing::{Method, Sample};
use super::Progress;

/// A sweep over sizes and algorithms, all in one run.
pub struct Bench {
    pattern: Pattern,
    cases: Vec<Case>,
    /// Whether an algorithm that cannot do the job is skipped, and not an error.
    skips_unfit: bool,
    peer: usize,
    method: Method,
    warms_up: bool,
    summand: Summand,
    timing_only: bool,
    extent: [usize; 3],
    /// The file of a pattern of I/O, which goes when this is dropped.
    scratch: Option<tempfile::TempPath>,
}

/// One size with one algorithm.
struct Case {
    bytes: usize,
    iterations: u64,
    forced: Option<Algorithm>,
}

/// The result of one size with one algorithm. Its fields are the keys of a row in JSON.
#[derive(Serialize)]
pub struct Row {
    pub bytes: usize,
    pub iters: u64,
    pub latency_us: f64,
    /// Only with [`Method::Osu`].
    #[serde(flatten)]
    pub spread: Option<Spread>,
    pub bandwidth_mb_s: f64,
    /// The algorithm of the pattern's collective, or else the kind of its calls.
    pub algorithm: String,
    /// A sum over received data that is the same under every correct MPI, if there is data.
    pub check: Option<u64>,
}

/// The least, the mean and the greatest of the ranks' times for a call.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub min_us: f64,
    pub avg_us: f64,
    pub max_us: f64,
}

impl Bench {
    /// Checks a request against the machine and the host, and fills in its defaults.
    pub fn new(request: Request, machine: &Machine) -> Result<Self> {
        let (pattern, ranks) = (request.pattern, machine.ranks());
        let peer = request.peer(ranks)?;
        let forced = request.forced(machine)?;
        let mut cases = Vec::new();
        for bytes in request.sizes(machine, &forced)? {
            let iterations =
                request.iterations.unwrap_or_else(|| pattern.default_iterations(bytes, machine));
            cases.extend(forced.iter().map(|&forced| Case { bytes, iterations, forced }));
        }
        let extent = match machine.shape() {
            // Ranks that share a node are numbered last, so they lengthen the slowest axis.
            Some([x, y, _]) if ranks.is_multiple_of(x * y) => [x, y, ranks / (x * y)],
            _ => {
                let mut extent = [0; 3];
                midplane::dims_create(ranks, &mut extent)?;
                extent
            }
        };
        let skips_unfit = matches!(request.algorithms, Algorithms::All);
        let scratch =
            pattern.is_io().then(tempfile::NamedTempFile::new).transpose().map_err(|why| {
                Error::Config(format!(
                    "cannot make a file to work on: {why}; set TMPDIR to a folder"
                ))
            })?;
        let scratch = scratch.map(tempfile::NamedTempFile::into_temp_path);
        let Request { method, warms_up, timing_only, .. } = request;
        let summand = request.summand.unwrap_or_default();
        Ok(Self {
            pattern,
            cases,
            skips_unfit,
            peer,
            method,
            warms_up,
            summand,
            timing_only,
            extent,
            scratch,
        })
    }

    /// The iterations of all rows.
    pub fn iterations(&self) -> u64 {
        self.cases.iter().fold(0, |sum, case| sum.saturating_add(case.iterations))
    }

    /// The program of one rank. It gives `None` for an algorithm that was skipped.
    pub fn run(&self, world: &Comm, progress: &Progress) -> Result<Vec<Option<Sample>>> {
        let is_for_two = matches!(self.pattern, Pattern::Pingpong | Pattern::Bandwidth);
        if is_for_two && ![0, self.peer].contains(&world.rank()) {
            return Ok(Vec::new());
        }
        let progress = (world.rank() == 0).then_some(progress);
        let (method, is_dry) = (self.method, self.timing_only && self.pattern.has_dry_run());
        let warms_up = self.warms_up;
        let attempt = |case| match self
            .measure(world, &TimedLoop { case, method, warms_up, is_dry, progress })
        {
            Err(Error::InvalidArgument { .. }) if self.skips_unfit => Ok(None),
            Err(refusal @ Error::InvalidArgument { .. }) if case.forced.is_some() => {
                Err(Error::Config(refusal.to_string()))
            }
            other => other.map(Some),
        };
        self.cases.iter().map(attempt).collect()
    }

    fn measure(&self, world: &Comm, timed: &TimedLoop) -> Result<Sample> {
        if let Some(collective) = self.pattern.collective() {
            world.force(collective, timed.case.forced)?;
        }
        match self.pattern {
            Pattern::Pingpong => neighbours::pingpong(world, timed, self.peer),
            Pattern::Bandwidth => neighbours::bandwidth(world, timed, self.peer),
            Pattern::Put => one_sided::put(world, timed, self.peer),
            Pattern::Get => one_sided::get(world, timed, self.peer),
            Pattern::Halo => neighbours::halo(world, timed, self.extent),
            Pattern::Io | Pattern::IoRead => {
                let path = self.scratch.as_deref().expect("a pattern of I/O has a file");
                files::stream(world, timed, path, self.pattern == Pattern::IoRead)
            }
            Pattern::Barrier => collectives::barrier(world, timed),
            Pattern::Bcast => collectives::bcast(world, timed),
            sum if sum.is_sum() => sums::sum(world, timed, sum, self.summand),
            other => collectives::exchange(world, timed, other),
        }
    }

    /// Turns the ranks' results into rows.
    pub fn rows(&self, results: &[Vec<Option<Sample>>]) -> Result<Vec<Row>> {
        let calls = if self.pattern.is_io() { "file calls" } else { "point-to-point" };
        let mut rows = Vec::new();
        for (index, (case, sample)) in self.cases.iter().zip(&results[0]).enumerate() {
            let Some(sample) = sample else { continue };
            let samples = results.iter().filter_map(|rank| rank.get(index)?.as_ref());
            let last_in = samples.clone().filter_map(|it| it.entered).max();
            if samples.clone().map(|it| it.started).min() < last_in {
                return Err(Error::program("a rank left the barrier before the last one came"));
            }
            let micros = |elapsed: Duration| {
                elapsed.as_micros_f64() / case.iterations as f64 / self.pattern.latencies()
            };
            let spread = (self.method == Method::Osu).then(|| {
                // Of two partners, only rank 0 sees whole round trips.
                let ranks = if self.pattern.has_peer() { 1 } else { results.len() };
                let times = samples.take(ranks).map(|it| micros(it.elapsed));
                let min_us = times.clone().fold(f64::INFINITY, f64::min);
                let max_us = times.clone().fold(0.0, f64::max);
                // Rounding could put the mean of equal times outside them.
                let avg_us = (times.sum::<f64>() / ranks as f64).clamp(min_us, max_us);
                Spread { min_us, avg_us, max_us }
            });
            let latency_us = spread.map_or(micros(sample.elapsed), |spread| spread.avg_us);
            let algorithm = self.pattern.collective().and(sample.algorithm);
            let moved = (case.bytes * self.pattern.messages(results.len())) as f64;
            rows.push(Row {
                bytes: case.bytes,
                iters: case.iterations,
                latency_us,
                spread,
                bandwidth_mb_s: if latency_us > 0.0 { moved / latency_us } else { 0.0 },
                algorithm: algorithm.map_or_else(|| calls.into(), |it| it.to_string()),
                check: (!self.timing_only).then_some(sample.check),
            });
        }
        Ok(rows)
    }
}
