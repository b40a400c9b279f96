//! `midplane jobs`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use midplane::system::{
    Attempt, Floor, Job, JobEntry, JobRecord, JobsFile, Launch, Queue, Schedule,
};
use midplane::{Carrier, Duration, Error, Fault, Result, Watch};
use serde::Serialize;

use super::{control, floor};
use crate::cli::nested::{Nested, Outer};
use crate::cli::workloads::{Outcome, Workload};
use crate::cli::{json, output};

const EXAMPLES: &str = "\
Examples:
  midplane jobs --example > jobs.toml
  midplane jobs jobs.toml
  midplane jobs jobs.toml --fault dead-node=1,2,3@100ms --plan-at 120ms";

const EXAMPLE: &str = r#"format = 1
machine = "bgl:8x32x8"                   # four midplanes in a line
policy = "backfill"                      # or "in-order"
faults = ["dead-midplane=R00-M0@185ms"]

[[job]]
name = "heat"
partition = "8x8x8"
command = "stencil --grid 96 --steps 40 --checkpoint heat.checkpoint --checkpoint-every 10 --resume"
retries = 1

[[job]]
name = "halo"
partition = "8x16x8"
command = "bench halo --bytes 2K --iters 5"

[[job]]
name = "sums"
partition = "4x4x4"
command = "bench allreduce --bytes 8,1K"
submit = "10ms"
"#;

/// Queue the jobs of a file for partitions of one machine, and run them side by side
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A jobs file
    #[arg(required_unless_present = "example")]
    file: Option<PathBuf>,
    /// Print a jobs file to start from
    #[arg(long, exclusive = true)]
    example: bool,
    /// A fault besides the file's, in the floor's coordinates and time; may be repeated
    #[arg(long)]
    fault: Vec<Fault>,
    /// Show the floor plan at these times [default: when it is fullest]
    #[arg(long, value_name = "TIMES", value_delimiter = ',')]
    plan_at: Vec<Duration>,
    /// The seed of every job whose command gives none
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where ranks sit, in every job whose command does not say
    #[arg(long, value_name = "ORDER|FILE")]
    map: Option<String>,
    /// What ranks run on, in every job whose command does not say
    #[arg(long, value_name = "KIND")]
    carrier: Option<Carrier>,
    /// Host cores to use, in every job whose command does not say
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    machine: String,
    simulated_us: f64,
    utilisation: f64,
    running: f64,
    energy_j: f64,
    jobs: Vec<JobJson<'a>>,
    log: Vec<control::LogEntryJson>,
    plans: Vec<PlanJson<'a>>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    name: &'a str,
    submitted_us: f64,
    refusal: Option<String>,
    attempts: Vec<AttemptJson>,
    /// All that the job's command would print by itself.
    result: Option<json::Document<&'a json::Run<Workload>>>,
    error: Option<String>,
}

#[derive(Serialize)]
struct AttemptJson {
    partition: floor::PartitionJson,
    allocated_us: f64,
    started_us: f64,
    ended_us: f64,
    energy_j: f64,
    error: Option<String>,
}

#[derive(Serialize)]
struct PlanJson<'a> {
    at_us: f64,
    plan: &'a str,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let Some(path) = &self.file else { return Ok(EXAMPLE.to_owned()) };
        let JobsFile { machine, policy, faults, mut jobs, .. } = JobsFile::read(path)?;
        jobs.iter_mut().for_each(|entry| self.add_defaults(entry));
        let (floor, watch) = (Floor::new(machine.clone())?, Watch::new());
        let faults = faults.into_iter().chain(self.fault.iter().cloned());
        let mut queue = faults.fold(Queue::new(machine)?.policy(policy), Queue::fault);
        for entry in &jobs {
            check(entry, path)?;
            let script = |launch: &Launch| {
                let (launch, watch) = (Some(launch.clone()), watch.clone());
                Nested::parse(&entry.command)?.run(Outer { launch, watch, ..Outer::default() })
            };
            let job = Job::script(&entry.name, entry.partition.clone(), script);
            queue = queue.job(job.submit_at(entry.submit).retries(entry.retries));
        }
        let schedule = queue.run()?;

        let text =
            if self.json { as_json(&floor, &schedule) } else { self.text(&floor, &schedule) };
        let failed: Vec<_> = schedule.jobs().iter().filter(|job| job.outcome.is_err()).collect();
        let Some(JobRecord { name, outcome: Err(error), .. }) = failed.first() else {
            return Ok(text);
        };
        output::print(&text)?;
        let count = output::count(failed.len() as u64, "job");
        Err(Error::program(format!("{count} of {} failed; {name}: {error}", jobs.len())))
    }

    fn add_defaults(&self, entry: &mut JobEntry) {
        let defaults = [
            ("--seed", self.seed.map(|seed| seed.to_string())),
            ("--map", self.map.clone()),
            ("--carrier", self.carrier.map(|carrier| carrier.to_string())),
            ("--jobs", self.jobs.map(|jobs| jobs.to_string())),
        ];
        for (flag, value) in defaults {
            if !has_flag(entry, flag) {
                entry.command.extend(value.map(|value| format!("{flag}={value}")));
            }
        }
    }

    fn text(&self, floor: &Floor, schedule: &Schedule<Outcome>) -> String {
        let mut parts = Vec::new();
        for job in schedule.jobs() {
            parts.extend(job.outcome.iter().map(|it| format!("== {}\n{}", job.name, it.text)));
        }
        parts.push(format!("== the queue\n{}", floor::heading(floor)));
        parts.push(control::log_text(schedule.log()));

        let fullest = [fullest(schedule)];
        for &at in if self.plan_at.is_empty() { &fullest } else { &self.plan_at[..] } {
            let plan = schedule.plans().iter().rfind(|(since, _)| *since <= at);
            parts.extend(plan.map(|(_, plan)| format!("the floor at {at}\n{plan}")));
        }

        let titles = ["job", "partition", "allocated", "started", "ended", "energy", "outcome"];
        let mut lines = vec![titles.map(String::from)];
        for job in schedule.jobs() {
            let dash = || "-".to_owned();
            if job.attempts.is_empty() {
                let name = job.name.clone();
                lines.push([name, dash(), dash(), dash(), dash(), dash(), "refused".into()]);
            }
            lines.extend(job.attempts.iter().map(|attempt| {
                let outcome = match &attempt.error {
                    None => "done".to_owned(),
                    Some(Error::Died { part, .. }) => format!("{part} died"),
                    Some(_) => "failed".to_owned(),
                };
                [
                    job.name.clone(),
                    attempt.partition.to_string(),
                    attempt.allocated.to_string(),
                    attempt.started.to_string(),
                    attempt.ended.to_string(),
                    joules(attempt.energy()),
                    outcome,
                ]
            }));
        }
        parts.push(output::table(b"<<>>>><", &lines));

        let (held, running) = (100.0 * schedule.utilisation(), 100.0 * schedule.running());
        let in_jobs =
            joules(attempts(schedule).map(Attempt::energy).fold(0.0, |sum, one| sum + one));
        parts.push(output::facts([
            ("emulated time", schedule.elapsed().to_string()),
            ("utilisation", format!("{held:.1} % in partitions, {running:.1} % running programs")),
            ("energy", format!("{}, of which {in_jobs} in partitions", joules(schedule.energy()))),
        ]));
        parts.join("\n")
    }
}

fn has_flag(entry: &JobEntry, flag: &str) -> bool {
    entry.command.iter().any(|word| word.split('=').next() == Some(flag))
}

/// Finds a bad command before any job runs.
fn check(entry: &JobEntry, path: &Path) -> Result<()> {
    let problem = if has_flag(entry, "--machine") {
        Some("a job runs on its partition; leave --machine out".to_owned())
    } else {
        Nested::parse(&entry.command).err().map(|error| error.to_string())
    };
    let placed = |problem| format!("{}, line {}: {problem}", path.display(), entry.line);
    problem.map(placed).map(Error::Config).map_or(Ok(()), Err)
}

fn attempts(schedule: &Schedule<Outcome>) -> impl Iterator<Item = &Attempt> {
    schedule.jobs().iter().flat_map(|job| &job.attempts)
}

/// The first time at which partitions hold the most nodes.
fn fullest(schedule: &Schedule<Outcome>) -> Duration {
    let mut changes = Vec::new();
    for Attempt { partition, allocated, ended, .. } in attempts(schedule) {
        let nodes = partition.held_nodes() as isize;
        changes.extend([(*allocated, nodes), (*ended, -nodes)]);
    }
    changes.sort_unstable();
    let held = changes.into_iter().scan(0, |held, (at, change)| {
        *held += change;
        Some((-*held, at))
    });
    held.min().map_or(Duration::ZERO, |(_, at)| at)
}

fn joules(energy: f64) -> String {
    match energy {
        1e6.. => format!("{:.2} MJ", energy / 1e6),
        1e3.. => format!("{:.2} kJ", energy / 1e3),
        _ => format!("{energy:.1} J"),
    }
}

fn as_json(floor: &Floor, schedule: &Schedule<Outcome>) -> String {
    let attempt = |attempt: &Attempt| AttemptJson {
        partition: floor::partition_json(&attempt.partition),
        allocated_us: attempt.allocated.as_micros_f64(),
        started_us: attempt.started.as_micros_f64(),
        ended_us: attempt.ended.as_micros_f64(),
        energy_j: attempt.energy(),
        error: attempt.error.as_ref().map(Error::to_string),
    };
    let jobs = schedule.jobs().iter().map(|job| JobJson {
        name: &job.name,
        submitted_us: job.submitted.as_micros_f64(),
        refusal: job.refusal.as_ref().map(ToString::to_string),
        attempts: job.attempts.iter().map(attempt).collect(),
        result: job.outcome.as_ref().ok().map(|outcome| json::Document::new(&outcome.json)),
        error: job.outcome.as_ref().err().map(Error::to_string),
    });
    let plans = schedule.plans().iter();
    json::render(&Json {
        machine: floor.machine().to_string(),
        simulated_us: schedule.elapsed().as_micros_f64(),
        utilisation: schedule.utilisation(),
        running: schedule.running(),
        energy_j: schedule.energy(),
        jobs: jobs.collect(),
        log: control::log_json(schedule.log()),
        plans: plans.map(|(at, plan)| PlanJson { at_us: at.as_micros_f64(), plan }).collect(),
    })
}
