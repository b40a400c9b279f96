//! `midplane bench`.

mod rows;
mod sweep;

use std::num::NonZeroU64;

use midplane::{Error, Result, parse_bytes};
use serde::Serialize;

use self::rows::{Form, Listing};
use self::sweep::Sweep;
use super::{Outcome, Workload, footing, traffic};
use crate::apps::bench::{Algorithms, Bench, Method, Pattern, Request, Row, Skipped, Summand};
use crate::apps::name_of;
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::range::Doubling;
use crate::cli::{json, output};

const EXAMPLES: &str = "\
Examples:
  midplane bench pingpong --bytes 8,1K,1M
  midplane bench pingpong --bytes 8 --peer 292
  midplane bench bcast --bytes 8,64K --algorithm all
  midplane bench halo --bytes 2K --iters 20 --map random
  midplane bench allreduce --bytes 8..8M --method osu --type i32 --timing-only --csv
  midplane bench ialltoall --bytes 1K..64K --machine lumi:16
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
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = sizes)]
    bytes: Vec<Doubling>,
    /// Iterations of each row, every one emulated [default: up to 10, or 100 with one peer]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroU64>)]
    iters: Option<NonZeroU64>,
    /// Rank 0's partner, in a pattern of two ranks [default: 1]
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

fn sizes(text: &str) -> Result<Doubling, String> {
    Doubling::parse(text, "size", parse_bytes)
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// Whether Ctrl-C has left rows out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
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
        let io_nodes = pattern.is_io().then(|| machine.io_nodes());
        let mut facts = vec![("pattern", name_of(&pattern))];
        facts.extend(io_nodes.map(|count| ("I/O nodes", count.to_string())));
        facts.extend(self.summand.map(|summand| ("type", name_of(&summand))));
        facts.extend((self.method != Method::Loop).then(|| ("method", name_of(&self.method))));
        facts.extend(self.timing_only.then(|| ("data", "none, so nothing is checked".into())));
        let form = if self.csv { Form::Csv } else { Form::Table };
        let is_live = self.flags.outer.is_standalone() && !self.flags.json;
        let listing =
            Listing::new(form, output::heading(&machine) + &output::facts(facts), is_live);
        let mut sweep = Sweep { bench: &bench, machine: &machine, listing, total: None };
        let ended = sweep.run(&mut self.flags);

        let Sweep { listing, total, .. } = sweep;
        let (text, rows, skipped) = listing.finish();
        let interrupted =
            matches!(ended.as_ref().map_err(Error::cause), Err(Error::Interrupted { .. }));
        let run = match total {
            Some(run) if ended.is_ok() || interrupted => run,
            _ => return Err(ended.expect_err("a sweep that has ended well has made a run")),
        };
        let closing = output::facts([("emulated time", run.elapsed().to_string())]);
        let text =
            if self.csv { text } else { format!("{text}\n{closing}{}", footing(&machine, &run)) };
        let (pattern, rows) = (name_of(&pattern), Rows::Mpi(rows));
        let own = Workload::Bench(SweepJson { pattern, rows, io_nodes, skipped, interrupted });
        let outcome = Outcome { text, json: json::Run::new(&machine, &run, own) };
        if interrupted && self.flags.json {
            output::print(&json::render(&outcome.json))?;
        }
        ended.map(|()| outcome)
    }
}
