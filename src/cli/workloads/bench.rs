//! `midplane bench`.

use std::num::NonZeroU64;

use midplane::draft::Draft;
use midplane::profile::Curves;
use midplane::{Error, Result, parse_bytes};
use serde::Serialize;

use super::{Outcome, Workload, footing, traffic};
use crate::apps::bench::{Algorithms, Bench, Method, Pattern, Request, Row, Summand};
use crate::apps::{Progress, name_of};
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::{json, output};

const EXAMPLES: &str = "\
Examples:
  midplane bench pingpong --bytes 8,1K,1M
  midplane bench pingpong --bytes 8 --peer 292
  midplane bench bcast --bytes 8,64K --algorithm all
  midplane bench halo --bytes 2K --iters 20 --map random
  midplane bench allreduce --bytes 8..8M --method osu --type i32 --timing-only --csv
  midplane bench io --bytes 64K --machine bgl:midplane,io.ratio=8
  midplane bench allreduce --bytes 8 --machine bgl:full --json";

/// Time a pattern of communication, and check the data that it moves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, disable_help_subcommand = true)]
pub struct Args {
    /// What to time
    #[arg(value_enum, ignore_case = true, required = true)]
    pattern: Option<Pattern>,
    /// Sizes of one message, such as 8,1K,1M, or 8..1M for sizes that double [default: a sweep that
    /// suits the machine]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = Sizes::parse)]
    bytes: Vec<Sizes>,
    /// Iterations of each row, every one emulated [default: up to 10, or 100 with one peer]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU64>)]
    iters: Option<NonZeroU64>,
    /// Rank 0's partner in pingpong, bandwidth, put and get [default: 1]
    #[arg(long, value_name = "RANK")]
    peer: Option<usize>,
    /// Algorithms to set side by side, or `all` that can do the job; `auto` is the library's own
    /// choice
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "auto")]
    algorithm: Vec<String>,
    /// How calls are timed
    #[arg(long, value_enum, ignore_case = true, default_value = "loop")]
    method: Method,
    /// The numbers that a pattern sums (f64 if none is given)
    #[arg(long = "type", value_name = "TYPE", value_enum, ignore_case = true)]
    summand: Option<Summand>,
    /// The same times, with no data and no buffers
    #[arg(long)]
    timing_only: bool,
    /// Print one header line and one line a row
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    pub flags: Flags,
    #[command(subcommand)]
    raw: Option<Raw>,
}

/// One size, or the sizes that double from one up to another.
#[derive(Clone)]
struct Sizes(Vec<usize>);

impl Sizes {
    fn parse(text: &str) -> Result<Self> {
        let Some((first, last)) = text.split_once("..") else {
            return Ok(Self(vec![parse_bytes(text)?]));
        };
        let (first, last) = (parse_bytes(first)?, parse_bytes(last)?);
        if first > last {
            return Err(Error::Config("put the smaller size first, as in 8..1M".into()));
        }
        let doubling = std::iter::successors(Some(first), |size| Some((2 * size).max(1)));
        Ok(Self(doubling.take_while(|&size| size <= last).collect()))
    }
}

/// Benchmarks below MPI, which have flags of their own.
#[derive(clap::Subcommand)]
enum Raw {
    Traffic(Box<traffic::Args>),
}

/// The JSON of `bench` and `bench traffic`.
#[derive(Serialize)]
pub struct SweepJson {
    pub pattern: String,
    pub rows: Rows,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub io_nodes: Option<usize>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Rows {
    Mpi(Vec<Row>),
    Raw(Vec<traffic::Row>),
}

impl Args {
    /// Whether it runs MPI ranks, and not raw packets.
    pub fn has_ranks(&self) -> bool {
        self.raw.is_none()
    }

    pub fn run(self) -> Result<String> {
        if let Some(Raw::Traffic(args)) = self.raw {
            return args.run();
        }
        let as_json = self.flags.json;
        Ok(self.emulate()?.render(as_json))
    }

    /// Runs a benchmark that [has ranks](Self::has_ranks).
    pub fn emulate(mut self) -> Result<Outcome> {
        self.flags.prefer_fibers();
        let pattern = self.pattern.expect("it is required without a subcommand");
        let machine = self.flags.machine()?;
        let request = Request {
            pattern,
            sizes: self.bytes.into_iter().flat_map(|sizes| sizes.0).collect(),
            method: self.method,
            warms_up: true,
            summand: self.summand,
            timing_only: self.timing_only,
            iterations: self.iters.map(NonZeroU64::get),
            peer: self.peer,
            algorithms: match &self.algorithm[..] {
                [only] if only.eq_ignore_ascii_case("all") => Algorithms::All,
                _ => Algorithms::Named(self.algorithm),
            },
        };
        let bench = Bench::new(request, &machine)?;
        let progress = Progress::new(bench.iterations());
        let program = |world: &_| bench.run(world, &progress);
        let run = self.flags.run(&machine, &progress, "iterations", program)?;
        let rows = bench.rows(run.results())?;
        if let (Some(path), Some(profile)) = (&self.flags.report, run.profile()) {
            // The run has written its report, but the rows are known only now.
            let page = profile.page().with_curves(&curves(&rows));
            Draft::new(path)?.publish(|file| write!(file, "{page}"))?;
        }

        let io_nodes = pattern.is_io().then(|| machine.io_nodes());
        let mut facts = vec![("pattern", name_of(&pattern))];
        facts.extend(io_nodes.map(|count| ("I/O nodes", count.to_string())));
        facts.extend(self.summand.map(|summand| ("type", name_of(&summand))));
        facts.extend((self.method != Method::Loop).then(|| ("method", name_of(&self.method))));
        facts.extend(self.timing_only.then(|| ("data", "none, so nothing is checked".into())));
        let text = if self.csv {
            csv(&rows)
        } else {
            format!(
                "{}{}\n{}\n{}{}",
                output::heading(&machine),
                output::facts(facts),
                table(&rows),
                output::facts([("emulated time", run.elapsed().to_string())]),
                footing(&machine, &run),
            )
        };
        let sweep = SweepJson { pattern: name_of(&pattern), rows: Rows::Mpi(rows), io_nodes };
        Ok(Outcome { text, json: json::Run::new(&machine, &run, Workload::Bench(sweep)) })
    }
}

fn curves(rows: &[Row]) -> [Curves; 2] {
    let mut latency = Curves::new("Latency by algorithm", "bytes", "us");
    let mut bandwidth = Curves::new("Bandwidth by algorithm", "bytes", "MB/s");
    for row in rows {
        latency.add(&row.algorithm, row.bytes as f64, row.latency_us);
        bandwidth.add(&row.algorithm, row.bytes as f64, row.bandwidth_mb_s);
    }
    [latency, bandwidth]
}

/// The least, the mean and the greatest time, if the method gives them.
fn spread(row: &Row) -> impl Iterator<Item = f64> {
    row.spread.into_iter().flat_map(|it| [it.min_us, it.avg_us, it.max_us])
}

/// The columns are the keys of a row in JSON, and numbers keep all their digits.
fn csv(rows: &[Row]) -> String {
    let has_spread = rows.iter().any(|row| row.spread.is_some());
    let more = if has_spread { "min_us,avg_us,max_us," } else { "" };
    let mut text = format!("bytes,iters,latency_us,{more}bandwidth_mb_s,algorithm,check\n");
    for row @ Row { bytes, iters, latency_us, bandwidth_mb_s, algorithm, check, .. } in rows {
        let more: String = spread(row).map(|time| time.to_string() + ",").collect();
        let check = check.map_or_else(String::new, |check| check.to_string());
        text +=
            &format!("{bytes},{iters},{latency_us},{more}{bandwidth_mb_s},{algorithm},{check}\n");
    }
    text
}

fn table(rows: &[Row]) -> String {
    let has_spread = rows.iter().any(|row| row.spread.is_some());
    let times: &[&str] = if has_spread { &["min us", "avg us", "max us"] } else { &["latency us"] };
    let titles = [&["bytes", "iters"], times, &["MB/s", "algorithm", "check"]].concat();
    let mut lines = vec![titles.into_iter().map(String::from).collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| {
        let times = spread(row).chain((!has_spread).then_some(row.latency_us));
        let mut cells = vec![row.bytes.to_string(), row.iters.to_string()];
        cells.extend(times.map(|time| format!("{time:.3}")));
        cells.extend([
            format!("{:.1}", row.bandwidth_mb_s),
            row.algorithm.clone(),
            row.check.map_or_else(|| "-".into(), |check| check.to_string()),
        ]);
        cells
    }));
    output::table(if has_spread { b">>>>>><>" } else { b">>>><>" }, &lines)
}
