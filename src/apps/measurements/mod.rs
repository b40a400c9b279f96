//! Times that a benchmark has measured on a real machine: reading them, and repeating them on an
//! emulated one.

mod imb;
mod listing;
mod osu;
mod table;

use std::path::Path;

use midplane::{Error, Machine, Options, Result};

use super::Progress;
use super::bench::{Algorithms, Bench, Line, Method, Pattern, Request, Summand};

/// The longest file that is read.
const MOST_MIB: u64 = 16;

/// A collective of more messages than this needs no warm-up: what the first call alone pays is
/// lost in it.
const MOST_WARMED_MESSAGES: f64 = 100_000.0;

/// One pattern on one job, timed at several sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The line of its file where it starts.
    pub line: usize,
    /// The machine's name or file, if the measurements give it.
    pub system: Option<String>,
    /// What follows the colon in the machine's text, as `8,ppn=4`, if the measurements give it.
    pub job: Option<String>,
    /// How many of the job's ranks took part, unless all did.
    pub ranks: Option<usize>,
    pub pattern: Pattern,
    /// Without one, the library chose.
    pub algorithm: Option<String>,
    pub summand: Summand,
    pub over_ranks: OverRanks,
    pub points: Vec<Point>,
}

/// Which of the ranks' times a measurement gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverRanks {
    Mean,
    Slowest,
}

/// A size as `bench` counts it, and its time as `bench` gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub bytes: usize,
    pub micros: f64,
}

/// What a file holds.
#[derive(Debug, Default)]
pub struct Measurements {
    pub series: Vec<Series>,
    /// The names of its benchmarks that midplane has no pattern for.
    pub skipped: Vec<String>,
}

/// What is wrong with a file, and on which line.
type Problem = (usize, String);

/// Reads the output of OSU or IMB benchmarks, or a table.
pub fn read(path: &Path) -> Result<Measurements> {
    let name = path.display();
    let text = midplane::text_file::read(path, MOST_MIB)
        .map_err(|why| Error::Config(format!("cannot read {name}: {why}")))?;
    let found = parse(&text)
        .map_err(|(line, problem)| Error::Config(format!("{name}, line {line}: {problem}")))?;
    if found.series.is_empty() {
        let held = match &found.skipped[..] {
            [] => "no measurements".into(),
            skipped => format!("only {}, which midplane cannot repeat", skipped.join(", ")),
        };
        return Err(Error::Config(format!(
            "{name} has {held}; give the output of osu_latency, osu_bw, a blocking OSU collective \
             or IMB-MPI1 as it was printed, or a table with the columns {}",
            table::REQUIRED.join(", ")
        )));
    }
    Ok(found)
}

fn parse(text: &str) -> Result<Measurements, Problem> {
    if table::has_header(text) { table::parse(text) } else { listing::parse(text) }
}

impl Series {
    /// A series with no points yet, of the library's own algorithm on a job that is not named.
    pub fn new(line: usize, pattern: Pattern) -> Self {
        Self {
            line,
            system: None,
            job: None,
            ranks: None,
            pattern,
            algorithm: None,
            summand: Summand::F32,
            over_ranks: OverRanks::Mean,
            points: Vec::new(),
        }
    }

    /// Whether it is between two ranks.
    pub fn is_pair(&self) -> bool {
        matches!(self.pattern, Pattern::Pingpong | Pattern::Bandwidth)
    }

    /// About how many messages a call of `bytes` takes on so many ranks. Only a guess at the host's
    /// time rests on it.
    pub fn messages(&self, bytes: usize, ranks: usize) -> f64 {
        use Pattern::{Allgather, Allgatherv, Alltoall, Alltoallv, ReduceScatter};
        let ranks = self.ranks.unwrap_or(ranks) as f64;
        let has_step_a_rank = match (self.algorithm.as_deref(), self.pattern) {
            (Some("ring" | "pairwise" | "direct" | "scatter-allgather"), _) => true,
            (None, Allgather | Allgatherv | Alltoall | Alltoallv | ReduceScatter) => bytes > 256,
            _ => false,
        };
        match self.is_pair() {
            true => 2.0,
            false => ranks * if has_step_a_rank { ranks } else { ranks.log2() },
        }
    }

    /// The emulated time of each point, in microseconds, as `bench --method osu` gives it.
    pub fn emulate(&self, machine: &Machine, options: &Options) -> Result<Vec<f64>> {
        if self.is_pair() && machine.ranks() < 2 {
            return Err(Error::Config(format!(
                "it takes two ranks, and {machine} has one; give the job two nodes, or ppn=2"
            )));
        }
        let options = match self.ranks {
            // A pair lies on two nodes, if the job has them.
            _ if self.is_pair() && machine.topology().nodes() > 1 => {
                options.clone().ranks(2).map("XYZT".parse()?)
            }
            Some(ranks) if !self.is_pair() => options.clone().ranks(ranks),
            _ => options.clone(),
        };
        let is_small =
            |point: &Point| self.messages(point.bytes, machine.ranks()) <= MOST_WARMED_MESSAGES;
        let algorithm = self.algorithm.clone().unwrap_or_else(|| "auto".into());
        let request = Request {
            pattern: self.pattern,
            sizes: self.points.iter().map(|point| point.bytes).collect(),
            iterations: Some(1),
            peer: None,
            algorithms: Algorithms::Named(vec![algorithm]),
            method: Method::Osu,
            warms_up: self.points.iter().all(is_small),
            summand: self.pattern.is_sum().then_some(self.summand),
            timing_only: true,
        };
        let bench = Bench::new(request, machine)?;
        let progress = Progress::new(bench.iterations());
        let run = machine.run_with(&options, |world| bench.run(world, bench.cases(), &progress))?;
        let rows =
            bench.lines(bench.cases(), run.results())?.into_iter().filter_map(Line::into_row);
        let spreads = rows.map(|row| row.spread.expect("the method `osu` gives it"));
        let time = |it: super::bench::Spread| match self.over_ranks {
            OverRanks::Mean => it.avg_us,
            OverRanks::Slowest => it.max_us,
        };
        Ok(spreads.map(time).collect())
    }
}

#[cfg(test)]
mod tests;
