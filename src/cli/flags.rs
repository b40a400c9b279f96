//! The flags that every command with a run shares, and the run itself.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::FalseyValueParser;
use midplane::profile::Ranks;
use midplane::{
    Carrier, Comm, Duration, Fault, FindingKind, Findings, Machine, Map, NetworkMode, Options,
    Result, Run, Schedule, parse_bytes,
};
use serde::Serialize;

use super::findings::{self, Finding};
use super::nested::Outer;
use super::{json, monitor, output};
use crate::apps::Progress;

#[derive(clap::Args)]
#[command(next_help_heading = "Run options")]
pub struct Flags {
    /// A machine such as bgl:4x4x4 or bgl:full, or a .toml file [default: bgl:8x8x8]
    #[arg(long, env = "MIDPLANE_MACHINE", hide_env_values = true)]
    machine: Option<String>,
    /// Where ranks sit: an order of axes such as ZYXT, `compact`, `random`, or a map file
    /// [default: compact on clusters, else XYZT]
    #[arg(long, value_name = "ORDER|FILE")]
    map: Option<Map>,
    /// The model of the network; flows take the host no longer for long messages [default: packet]
    #[arg(long, value_name = "packet|flow", env = "MIDPLANE_NETWORK", hide_env_values = true)]
    #[arg(value_parser = network)]
    network: Option<NetworkMode>,
    /// The seed of the hardware's random choices [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Another order of events that MPI allows, such as unbuffered or random=7, as `explore` prints
    /// it
    #[arg(long, env = "MIDPLANE_SCHEDULE", hide_env_values = true, value_parser = schedule)]
    pub schedule: Option<Schedule>,
    /// The file in which the run records its schedule's choices, for `explore`
    #[arg(long, env = "MIDPLANE_JOURNAL", hide = true)]
    journal: Option<PathBuf>,
    /// A fault to inject, such as ber=1e-6 (on every link) or dead-node=1,2,3@2ms; may be repeated
    #[arg(long)]
    fault: Vec<Fault>,
    /// What ranks run on: threads, fibers, processes or auto, which takes fibers where they are safe and
    /// else processes, but threads for up to 1,024 ranks of the stencil or a Rust program
    #[arg(long, value_name = "KIND")]
    pub carrier: Option<Carrier>,
    /// Host cores to use [default: all]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroUsize>)]
    jobs: Option<NonZeroUsize>,
    /// The stack of each rank [default: 256K; 4M for a Rust program, 8M for C and Fortran]
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    stack_size: Option<usize>,
    /// Fail when virtual time passes this, such as 10ms
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Duration>,
    /// Make senders wait while messages that nobody has received take more host memory than this [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    buffer_limit: Option<usize>,
    /// Make every check of the program, and fail if one finds an error
    #[arg(long, env = "MIDPLANE_CHECK", hide_env_values = true, value_parser = FalseyValueParser::new())]
    pub check: bool,
    /// Leave these kinds of finding out, such as never_freed,buffer_type; may be repeated
    #[arg(long, value_name = "KINDS", env = "MIDPLANE_IGNORE", hide_env_values = true)]
    #[arg(value_parser = FindingKind::parse_ignored)]
    ignore: Vec<Kinds>,
    /// Write a trace that Perfetto opens: calls, messages and the load on links
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Trace only these ranks, such as 0-7,64
    #[arg(long, value_name = "RANKS", requires = "trace")]
    trace_ranks: Option<Ranks>,
    /// Write one page of HTML that says where the time went, and why
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Give the time of each region that the program names
    #[arg(long)]
    regions: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[arg(skip)]
    pub outer: Outer,
}

/// The value of one `--ignore`. Without a name of its own, clap would take it for a list of values.
type Kinds = Vec<FindingKind>;

/// What a checked run prints with `--json` if it fails.
#[derive(Serialize)]
struct Failure {
    error: String,
    findings: Vec<Finding>,
}

/// Parses a count that cannot be zero.
pub fn at_least_one<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.trim().parse().map_err(|_| "use a whole number, 1 or more")
}

/// An empty text, as from an empty variable, counts as none.
fn given(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.trim().is_empty())
}

/// The machine that a flag or `MIDPLANE_MACHINE` names, or else the default one.
pub fn machine_or_default(text: Option<&str>) -> Result<Machine> {
    given(text).map_or_else(|| Ok(Machine::default()), str::parse)
}

fn schedule(text: &str) -> Result<Schedule> {
    given(Some(text)).map_or_else(|| Ok(Schedule::default()), str::parse)
}

/// Parses `--network`, or its variable.
pub fn network(text: &str) -> Result<NetworkMode> {
    given(Some(text)).map_or_else(|| Ok(NetworkMode::default()), str::parse)
}

impl Flags {
    /// The model of the network.
    pub fn network(&self) -> NetworkMode {
        self.network.unwrap_or_default()
    }

    /// The machine to run on.
    pub fn machine(&self) -> Result<Machine> {
        match &self.outer.launch {
            Some(launch) => Ok(launch.partition().machine().clone()),
            None => machine_or_default(self.machine.as_deref()),
        }
    }

    /// Gives the machine's nodes so many ranks each, if they can have that.
    pub fn place_on_nodes(&mut self, ranks: usize) -> Result<()> {
        let machine = self.machine()?;
        let own = given(self.machine.as_deref()).map_or_else(|| machine.to_string(), Into::into);
        let text = machine.ranks_option(ranks).map(|option| format!("{own},{option}"));
        // The node may have too few cores.
        match text.filter(|text| text.parse::<Machine>().is_ok()) {
            Some(text) => self.machine = Some(text),
            None if ranks == 1 => {}
            None => output::note(format_args!(
                "midplane: warning: -ppn is ignored, since a node of {machine} cannot have {ranks} ranks"
            )),
        }
        Ok(())
    }

    /// What `--machine` names.
    #[cfg(feature = "hybrid")]
    pub fn machine_text(&self) -> Option<&str> {
        given(self.machine.as_deref())
    }

    /// Has `auto` mean fibers, for a program that keeps nothing with its thread.
    pub fn prefer_fibers(&mut self) {
        self.carrier = self.carrier.filter(|&it| it != Carrier::Auto).or(Some(Carrier::Fibers));
    }

    /// Runs `program` on every rank. `unit` names what `progress` counts.
    pub fn run<T: Send>(
        &self,
        machine: &Machine,
        progress: &Progress,
        unit: &str,
        program: impl Fn(&Comm) -> Result<T> + Sync,
    ) -> Result<Run<T>> {
        let Outer { launch, service, watch, map_search } = &self.outer;
        let found = Findings::new();
        let options = self.options().watch(watch.clone()).findings(found.clone());
        let options = service.iter().cloned().fold(options, Options::service_node);
        let run = monitor::with_progress(watch, progress, unit, || match (launch, map_search) {
            (Some(launch), _) => launch.run(&options, program),
            (_, Some(search)) => search.run(machine, options, progress, program),
            _ => machine.run_with(&options, program),
        });
        self.show_findings(&found, run.as_ref().err());
        run
    }

    /// Shows a run's findings. If a checked run has failed, it also prints them as JSON, unless an
    /// outer command is going to print its own object.
    pub fn show_findings(&self, found: &Findings, failure: Option<&midplane::Error>) {
        let found = found.take();
        findings::show(&found, failure);
        if let Some(error) =
            failure.filter(|_| self.check && self.json && self.outer.is_standalone())
        {
            let object = Failure { error: error.to_string(), findings: Finding::all(&found) };
            // The run's own error is the one to report, even if printing fails too.
            let _ = output::print(&json::render(&object));
        }
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or_default()
    }

    pub fn options(&self) -> Options {
        self.apply_to(Options::new().stack_size(256 << 10))
    }

    /// The flags that were given, as the variables that `launch` reads.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let faults: Vec<String> = self.fault.iter().map(Fault::to_string).collect();
        let ignored: Vec<&str> = self.ignore.iter().flatten().map(|kind| kind.name()).collect();
        let variables = [
            ("MIDPLANE_MACHINE", self.machine.clone()),
            ("MIDPLANE_MAP", text(self.map.as_ref())),
            ("MIDPLANE_NETWORK", text(self.network)),
            ("MIDPLANE_SEED", text(self.seed)),
            ("MIDPLANE_FAULT", (!faults.is_empty()).then(|| faults.join(";"))),
            ("MIDPLANE_CARRIER", text(self.carrier)),
            ("MIDPLANE_JOBS", text(self.jobs)),
            ("MIDPLANE_STACK_SIZE", text(self.stack_size)),
            ("MIDPLANE_TIME_LIMIT", self.time_limit.map(|it| format!("{}ps", it.as_picos()))),
            ("MIDPLANE_BUFFER_LIMIT", text(self.buffer_limit)),
            ("MIDPLANE_SCHEDULE", text(self.schedule.as_ref())),
            ("MIDPLANE_JOURNAL", text(self.journal.as_deref().map(Path::display))),
            ("MIDPLANE_TRACE", text(self.trace.as_deref().map(Path::display))),
            ("MIDPLANE_TRACE_RANKS", text(self.trace_ranks.as_ref())),
            ("MIDPLANE_REPORT", text(self.report.as_deref().map(Path::display))),
            ("MIDPLANE_REGIONS", text(self.regions.then_some(1))),
            ("MIDPLANE_CHECK", text(self.check.then_some(1))),
            ("MIDPLANE_IGNORE", (!ignored.is_empty()).then(|| ignored.join(","))),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// `options`, changed by the flags that were given.
    pub fn apply_to(&self, mut options: Options) -> Options {
        fn set<T>(options: Options, value: Option<T>, with: fn(Options, T) -> Options) -> Options {
            value.into_iter().fold(options, with)
        }
        options = set(options.check(self.check), self.stack_size, Options::stack_size);
        options = set(options, self.regions.then_some(true), Options::time_regions);
        options = set(options, self.map.clone(), Options::map);
        options = set(options, self.network, Options::network);
        options = set(options, self.seed, Options::seed);
        options = set(options, self.schedule.clone(), Options::schedule);
        options = set(options, self.journal.clone(), Options::journal);
        options = set(options, self.carrier, Options::carrier);
        options = set(options, self.jobs.map(NonZeroUsize::get), Options::jobs);
        options = set(options, self.time_limit, Options::time_limit);
        options = set(options, self.buffer_limit, Options::buffer_limit);
        options = set(options, self.trace.clone(), Options::trace);
        options = set(options, self.trace_ranks.clone(), Options::trace_ranks);
        options = set(options, self.report.clone(), Options::report);
        options = self.ignore.iter().flatten().copied().fold(options, Options::ignore);
        self.fault.iter().cloned().fold(options, Options::fault)
    }
}

/// For the commands that compute on one node, and send no message.
#[cfg(feature = "hybrid")]
impl Flags {
    /// The seed, and the most host cores to use.
    pub fn without_messages(&self) -> Result<(u64, usize)> {
        if !self.fault.is_empty() {
            let problem =
                "this command uses no network, so no fault can reach it; leave out --fault";
            return Err(midplane::Error::Config(problem.into()));
        }
        if self.trace_ranks.is_some() {
            let problem = "this command has no ranks to choose from; leave out --trace-ranks";
            return Err(midplane::Error::Config(problem.into()));
        }
        Ok((self.seed.unwrap_or(0), self.jobs.map_or(usize::MAX, NonZeroUsize::get)))
    }

    /// Fails if a run was longer than `--time-limit`.
    pub fn check_time(&self, elapsed: Duration) -> Result<()> {
        let Some(limit) = self.time_limit.filter(|&limit| elapsed > limit) else { return Ok(()) };
        Err(midplane::Error::program(format!("the run takes {elapsed}, past --time-limit {limit}")))
    }
}
