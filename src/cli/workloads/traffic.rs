//! `midplane bench traffic`.

use std::num::NonZeroUsize;

use midplane::draft::Draft;
use midplane::profile::{Curves, Page};
use midplane::{Error, Machine, Result, Watch, parse_bytes};
use serde::Serialize;

use super::Workload;
use super::bench::{self, Rows};
use crate::apps::traffic::{Pattern, Point, Sweep, cluster_packet};
use crate::apps::{Progress, name_of};
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::{json, monitor, output};

const EXAMPLES: &str = "\
Examples:
  midplane bench traffic
  midplane bench traffic --pattern uniform --load 20,80,140 --machine bgl:8x8x8,routing=deterministic";

/// The data in a full packet of Blue Gene/L.
const USUAL_BYTES: usize = 240;
const MOST_BYTES: usize = 1 << 20;

/// Raw packets in synthetic patterns: latency against offered load
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where packets go [default: all but group-to-group]
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true)]
    pattern: Vec<Pattern>,
    /// Loads in MB/s from each sender [default: a sweep up to saturation]
    #[arg(long, value_name = "RATES", value_delimiter = ',', value_parser = parse_load)]
    load: Vec<f64>,
    /// The payload of one send; unless given, it fills a packet of a cluster, or of Blue Gene/L
    /// [default: 240]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    bytes: Option<usize>,
    /// Sends that are measured for each sender, on average; as many again keep up the load
    #[arg(long, value_name = "N", default_value = "100", value_parser = at_least_one::<NonZeroUsize>)]
    iters: NonZeroUsize,
    #[command(flatten)]
    flags: Flags,
}

/// One pattern under one load, in JSON.
#[derive(Serialize)]
pub struct Row {
    pattern: String,
    bytes: usize,
    offered_mb_s: f64,
    bandwidth_mb_s: f64,
    latency_us: f64,
    p99_us: f64,
    saturated: bool,
    algorithm: String,
}

fn parse_load(text: &str) -> Result<f64, &'static str> {
    let load = text.trim().parse().ok().filter(|load| (0.01..=1e6).contains(load));
    load.ok_or("write a number of MB/s from 0.01 to 1000000, such as 80")
}

impl Args {
    pub fn run(self) -> Result<String> {
        let machine = self.flags.machine()?;
        let bytes = self.bytes.or_else(|| cluster_packet(&machine)).unwrap_or(USUAL_BYTES);
        if !(1..=MOST_BYTES).contains(&bytes) {
            return Err(Error::Config(format!("--bytes cannot be {bytes}; use from 1 to 1M")));
        }
        if self.flags.trace.is_some() {
            let problem = "raw packets have no ranks or calls to trace; leave out --trace";
            return Err(Error::Config(problem.to_owned()));
        }
        let report = self.flags.report.as_deref().map(Draft::new).transpose()?;
        let patterns = if self.pattern.is_empty() { &Pattern::CLASSIC[..] } else { &self.pattern };
        let sweep = Sweep {
            patterns: patterns.to_vec(),
            loads: self.load,
            bytes,
            sends: self.iters.get(),
            seed: self.flags.seed(),
        };
        let (watch, progress) = (Watch::new(), Progress::new(sweep.points()));
        let (options, started) =
            (self.flags.options().watch(watch.clone()), std::time::Instant::now());
        let results = monitor::with_progress(&watch, &progress, "loads", || {
            sweep.run(&machine, &options, &progress)
        })?;
        let (digest, seconds) = (json::hex(results.digest), started.elapsed().as_secs_f64());
        if let Some(draft) = report {
            draft.publish(|file| write!(file, "{}", page(&machine, &results.points)))?;
        }

        if self.flags.json {
            let row = |point: &Point| Row {
                pattern: name_of(&point.pattern),
                bytes,
                offered_mb_s: point.offered,
                bandwidth_mb_s: point.accepted,
                latency_us: point.mean.as_micros_f64(),
                p99_us: point.p99.as_micros_f64(),
                saturated: point.saturated,
                algorithm: "raw".into(),
            };
            let rows = Rows::Raw(results.points.iter().map(row).collect());
            let (pattern, skipped) = ("traffic".into(), Vec::new());
            let sweep =
                bench::SweepJson { pattern, rows, io_nodes: None, skipped, interrupted: false };
            return Ok(json::render(&json::Run {
                machine: machine.to_string(),
                ranks: machine.ranks(),
                compute: midplane::Compute::Free.name().into(),
                network: self.flags.network().name().into(),
                own: Workload::Bench(sweep),
                times: json::Times::default(),
                simulated_us: results.elapsed.as_micros_f64(),
                digest,
                counters: results.counters,
                findings: None,
                host: json::Host::new("none", seconds),
            }));
        }
        let titles = ["pattern", "offered MB/s", "accepted MB/s", "mean us", "99 % us", ""];
        let mut lines = vec![titles.map(String::from)];
        lines.extend(results.points.iter().map(|point| {
            [
                name_of(&point.pattern),
                format!("{:.1}", point.offered),
                format!("{:.1}", point.accepted),
                format!("{:.3}", point.mean.as_micros_f64()),
                format!("{:.3}", point.p99.as_micros_f64()),
                if point.saturated { "saturated" } else { "" }.to_owned(),
            ]
        }));
        Ok(format!(
            "{}{}\n{}\n{}",
            output::heading(&machine),
            output::facts([("sends", format!("{bytes} bytes each; rates are for each sender"))]),
            output::table(b"<>>>><", &lines),
            output::facts([
                ("network", self.flags.network().to_string()),
                ("digest", digest),
                ("host time", format!("{seconds:.3} s"))
            ]),
        ))
    }
}

fn page(machine: &Machine, points: &[Point]) -> Page {
    let mut latency = Curves::new("Mean latency", "offered MB/s", "us");
    let mut accepted = Curves::new("Accepted load", "offered MB/s", "MB/s");
    for point in points {
        latency.add(&name_of(&point.pattern), point.offered, point.mean.as_micros_f64());
        accepted.add(&name_of(&point.pattern), point.offered, point.accepted);
    }
    let saturated = points.iter().filter(|point| point.saturated);
    let headline = match saturated.min_by(|a, b| a.offered.total_cmp(&b.offered)) {
        Some(Point { pattern, offered, .. }) => {
            format!(
                "The first to saturate the network is {}, at {offered:.1} MB/s.",
                name_of(pattern)
            )
        }
        None => "No load saturates the network.".to_owned(),
    };
    let detail = "These are raw packets, with no MPI. Rates are for each sender.";
    Page::new(&machine.to_string(), &headline, detail).with_curves(&[latency, accepted])
}
