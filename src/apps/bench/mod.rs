//! Communication benchmarks, timed as an MPI program would time them.
//!
//! Every iteration checks a few bytes, and the last one checks them all.

mod collectives;
mod cost;
mod files;
mod neighbours;
mod one_sided;
mod pairs;
mod pattern;
mod payload;
mod request;
mod row;
mod sums;
mod timing;

use std::cell::Cell;
use std::ops::Range;

use midplane::{Algorithm, Comm, Error, Machine, Result};

pub use self::pattern::Pattern;
pub use self::request::{Algorithms, Request};
pub use self::row::{Row, Skipped, Spread};
pub use self::sums::Summand;
pub use self::timing::{Included, Method};
use self::timing::{Sample, TimedLoop};
use super::Progress;

/// Of `--algorithm all`, one that is costly to emulate is skipped if its estimate is this many times
/// the best one's.
const HOPELESS: f64 = 10.0;

/// A sweep over sizes and algorithms.
pub struct Bench {
    /// In its [basic](Pattern::basic) form.
    pattern: Pattern,
    is_nonblocking: bool,
    cases: Vec<Case>,
    /// Whether an algorithm that cannot do the job is left out, and not an error.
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
    /// What the algorithm asks of the host, if the user has not named it.
    demand: Demand,
}

#[derive(Clone, Copy, PartialEq)]
enum Demand {
    /// It is run, whatever it is expected to give.
    Modest,
    /// So much time that it is run only if it has a chance.
    Time,
    /// More memory than there is.
    Memory,
}

/// What came of a case on one rank.
pub struct Attempt(Attempted);

enum Attempted {
    Measured(Sample),
    /// The rank has no part in the pattern, or the algorithm cannot do the job.
    Nothing,
    Skipped(String),
}

/// What a sweep has to say of a case.
pub enum Line {
    Row(Row),
    Skipped(Skipped),
}

impl Bench {
    /// Checks a request against the machine and the host, and fills in its defaults.
    pub fn new(mut request: Request, machine: &Machine) -> Result<Self> {
        let (pattern, ranks) = (request.pattern.basic(), machine.ranks());
        let is_nonblocking = request.pattern.blocking() != request.pattern;
        request.pattern = pattern;
        let skips_unfit = matches!(request.algorithms, Algorithms::All);
        let peer = request.peer(ranks)?;
        let forced = request.forced(machine)?;
        let mut cases = Vec::new();
        for bytes in request.sizes(machine, &forced)? {
            let iterations =
                request.iterations.unwrap_or_else(|| pattern.default_iterations(bytes, machine));
            for &forced in &forced {
                let mut case = Case { bytes, iterations, forced, demand: Demand::Modest };
                if let Some(algorithm) = forced.filter(|_| skips_unfit) {
                    if request.require_host_memory(bytes, forced, machine).is_err() {
                        case.demand = Demand::Memory;
                    } else if pattern.is_costly(algorithm, &case, machine) {
                        case.demand = Demand::Time;
                    }
                }
                cases.push(case);
            }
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
            is_nonblocking,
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

    /// The numbers of its cases: each size, with each algorithm in turn.
    pub fn cases(&self) -> Range<usize> {
        0..self.cases.len()
    }

    /// The iterations of all rows.
    pub fn iterations(&self) -> u64 {
        self.cases.iter().fold(0, |sum, case| sum.saturating_add(case.iterations))
    }

    /// The program of one rank, in a job that makes these cases one after another.
    pub fn run(
        &self,
        world: &Comm,
        cases: Range<usize>,
        progress: &Progress,
    ) -> Result<Vec<Attempt>> {
        let progress = (world.rank() == 0).then_some(progress);
        self.cases[cases]
            .iter()
            .map(|case| self.attempt(world, case, progress).map(Attempt))
            .collect()
    }

    fn attempt(&self, world: &Comm, case: &Case, progress: Option<&Progress>) -> Result<Attempted> {
        if let Some(reason) = self.reason_to_skip(world, case) {
            return Ok(Attempted::Skipped(reason));
        }
        let timed = TimedLoop {
            case,
            method: self.method,
            warms_up: self.warms_up,
            is_dry: self.timing_only && self.pattern.has_dry_run(),
            is_nonblocking: self.is_nonblocking,
            computing: &Cell::default(),
            progress,
        };
        match self.measure(world, &timed) {
            Err(Error::InvalidArgument { .. }) if self.skips_unfit => Ok(Attempted::Nothing),
            Err(refusal @ Error::InvalidArgument { .. }) if case.forced.is_some() => {
                Err(Error::Config(refusal.to_string()))
            }
            other => Ok(other?.map_or(Attempted::Nothing, Attempted::Measured)),
        }
    }

    /// All ranks find the same.
    fn reason_to_skip(&self, world: &Comm, case: &Case) -> Option<String> {
        match case.demand {
            Demand::Modest => None,
            Demand::Memory => Some("the host has too little memory for it".into()),
            Demand::Time => {
                let bytes = self.pattern.call_bytes(case.bytes, world.size());
                let slowdown = world.slowdown(self.pattern.collective()?, case.forced?, bytes)?;
                (slowdown > HOPELESS).then(|| {
                    format!("about {slowdown:.0} times slower than the best; name it to run it")
                })
            }
        }
    }

    /// The rank's partner, in a pattern of pairs.
    fn partner(&self, rank: usize, ranks: usize) -> Option<usize> {
        match self.pattern.has_pairs() {
            true => (rank < ranks / 2 * 2).then(|| (rank + ranks / 2) % (ranks / 2 * 2)),
            false => [0, self.peer].contains(&rank).then(|| self.peer - rank),
        }
    }

    /// `None` from a rank that has no part in it.
    fn measure(&self, world: &Comm, timed: &TimedLoop) -> Result<Option<Sample>> {
        let Self { pattern, peer, extent, .. } = *self;
        if let Some(collective) = pattern.collective() {
            world.force(collective, timed.case.forced)?;
        }
        if pattern.has_pairs() || pattern.is_fan() {
            world.barrier()?;
        }
        let in_pairs = |run: fn(&Comm, &TimedLoop, usize) -> Result<Sample>| {
            self.partner(world.rank(), world.size()).map(|it| run(world, timed, it)).transpose()
        };
        let sample = match pattern {
            Pattern::Pingpong | Pattern::MultiPingpong => return in_pairs(pairs::pingpong),
            Pattern::Bandwidth | Pattern::MessageRate => return in_pairs(pairs::bandwidth),
            Pattern::Bibandwidth => return in_pairs(pairs::bibandwidth),
            _ if pattern.is_fan() => pairs::fan(world, timed, pattern == Pattern::FanOut),
            Pattern::Put => one_sided::put(world, timed, peer),
            Pattern::PutLatency | Pattern::PutBandwidth | Pattern::PutBibandwidth => {
                one_sided::put_and_flush(world, timed, peer, pattern)
            }
            Pattern::Get => one_sided::get(world, timed, peer, false),
            Pattern::GetBandwidth => one_sided::get(world, timed, peer, true),
            Pattern::Accumulate => one_sided::accumulate(world, timed, peer, false),
            Pattern::GetAccumulate => one_sided::accumulate(world, timed, peer, true),
            _ if pattern.is_atomic() => one_sided::atomic(world, timed, peer, pattern),
            Pattern::Halo => neighbours::halo(world, timed, extent),
            _ if pattern.is_neighbourhood() => {
                neighbours::collective(world, timed, extent, pattern)
            }
            Pattern::Io | Pattern::IoRead => {
                let path = self.scratch.as_deref().expect("a pattern of I/O has a file");
                files::stream(world, timed, path, pattern == Pattern::IoRead)
            }
            Pattern::Barrier => collectives::barrier(world, timed),
            Pattern::Bcast => collectives::bcast(world, timed),
            _ if pattern.is_sum() => sums::sum(world, timed, pattern, self.summand),
            _ => collectives::exchange(world, timed, pattern),
        };
        sample.map(Some)
    }

    /// What the ranks' results of a [run](Self::run) of these cases say.
    pub fn lines(&self, cases: Range<usize>, results: &[Vec<Attempt>]) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        for (index, case) in self.cases[cases].iter().enumerate() {
            let samples = results.iter().filter_map(|rank| match &rank[index].0 {
                Attempted::Measured(sample) => Some(sample),
                _ => None,
            });
            lines.push(match &results[0][index].0 {
                Attempted::Nothing => continue,
                Attempted::Skipped(reason) => Line::Skipped(Skipped {
                    bytes: case.bytes,
                    algorithm: case.forced.map(|it| it.to_string()).unwrap_or_default(),
                    reason: reason.clone(),
                }),
                Attempted::Measured(_) => {
                    Line::Row(Row::new(self, case, &samples.collect::<Vec<_>>(), results.len())?)
                }
            });
        }
        Ok(lines)
    }
}

impl Line {
    pub fn into_row(self) -> Option<Row> {
        match self {
            Self::Row(row) => Some(row),
            Self::Skipped(_) => None,
        }
    }
}
