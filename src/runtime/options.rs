//! How to run a program.

use std::fmt;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use super::{Fault, ServiceNode};
use crate::error::{Error, Result};
use crate::machine::{Machine, Map};
use crate::mpi::{Algorithm, Collective, Presets, UserAlgorithm};
use crate::network::{Layout, NetworkMode};
use crate::observe::{Compute, FindingKind, Findings, Watch};
use crate::protocol::{Journal, Schedule, Sink};
use crate::sim::{Duration, Instant};
use crate::tools::profile::{OutputFiles, Ranks};

/// [`Carrier::Auto`] gives up to this many ranks of a Rust program a thread each.
const MOST_THREADS: usize = 1024;
const STACK_SIZES: std::ops::RangeInclusive<usize> = 32 << 10..=16 << 30;
/// Virtual time itself ends after 213 days.
const LONGEST: Duration = Duration::from_secs(200 * 86_400);

/// What ranks run on. Results, times and digests are the same on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Carrier {
    /// For a Rust program, threads up to 1,024 ranks and fibers above. For C, C++ and Fortran,
    /// fibers, unless the program or one of its libraries needs a thread or a process of its own.
    #[default]
    Auto,
    /// An OS thread for each rank, named `rank N`. Debuggers and thread-locals just work.
    Threads,
    /// Coroutines on one thread for each host core, which is much faster. The ranks of a core
    /// share its thread-locals, and must not hold a lock that another rank takes across a call.
    Fibers,
    /// A process for each rank of a C, C++ or Fortran program, which then has all that a process has.
    Processes,
}

impl Carrier {
    const NAMES: [(Self, &str); 4] = [
        (Self::Auto, "auto"),
        (Self::Threads, "threads"),
        (Self::Fibers, "fibers"),
        (Self::Processes, "processes"),
    ];

    pub(super) fn resolve(self, ranks: usize) -> Self {
        match self {
            Self::Auto if ranks <= MOST_THREADS => Self::Threads,
            Self::Auto => Self::Fibers,
            chosen => chosen,
        }
    }
}

impl FromStr for Carrier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known =
            Self::NAMES.into_iter().find(|(_, name)| text.trim().eq_ignore_ascii_case(name));
        let unknown = || {
            Error::Config(format!(
                "unknown carrier {text:?}; use auto, threads, fibers or processes"
            ))
        };
        known.map(|(carrier, _)| carrier).ok_or_else(unknown)
    }
}

impl fmt::Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

/// The settings of a run, for [`Machine::run_with`](crate::Machine::run_with).
///
/// ```
/// use midplane::{Carrier, Machine, Options};
///
/// let options = Options::new().carrier(Carrier::Fibers).fault("ber=1e-4".parse()?).seed(7);
/// let run = "bgl:2x1x1".parse::<Machine>()?.run_with(&options, |world| {
///     let (other, mut theirs) = (1 - world.rank(), vec![0u8; 100_000]);
///     world.sendrecv(&[9u8; 100_000], other, 0, &mut theirs, other, 0)?;
///     Ok(theirs.iter().all(|&byte| byte == 9))
/// })?;
/// assert_eq!(run.results(), [true, true]);
/// assert!(run.counters().get("retransmissions") > 0);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    ranks: Option<usize>,
    pub(super) seed: u64,
    pub(super) jobs: Option<usize>,
    pub(crate) carrier: Carrier,
    /// Why `auto` has become that carrier, as a clause that follows "since".
    pub(crate) carrier_reason: Option<String>,
    pub(crate) stack_size: usize,
    pub(crate) compute: Option<Compute>,
    pub(super) network: NetworkMode,
    pub(super) faults: Vec<Fault>,
    pub(super) map: Option<Map>,
    pub(super) record_traffic: bool,
    pub(super) times_regions: bool,
    pub(crate) is_checked: bool,
    pub(super) ignored: Vec<FindingKind>,
    pub(super) findings: Option<Findings>,
    /// The file of a C or Fortran program, whose debug information has the lines of its calls.
    pub(crate) program_file: Option<PathBuf>,
    pub(super) schedule: Schedule,
    pub(super) algorithms: Option<Arc<Presets>>,
    pub(super) journal: Option<Sink>,
    journal_file: Option<PathBuf>,
    pub(super) output_files: OutputFiles,
    pub(super) time_limit: Duration,
    pub(super) buffer_limit: usize,
    pub(crate) folds_from: Option<usize>,
    pub(super) packet_runs: bool,
    pub(crate) watch: Option<Watch>,
    pub(super) shows_progress: bool,
    pub(crate) sink: Option<Sink>,
    pub(crate) service: Option<ServiceNode>,
    /// When a part dies that the machine is a partition of, and its name.
    pub(crate) death: Option<(Instant, String)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ranks: None,
            seed: 0,
            jobs: None,
            carrier: Carrier::Auto,
            carrier_reason: None,
            stack_size: 4 << 20,
            compute: None,
            network: NetworkMode::Packet,
            faults: Vec::new(),
            map: None,
            record_traffic: false,
            times_regions: false,
            is_checked: false,
            ignored: Vec::new(),
            findings: None,
            program_file: None,
            schedule: Schedule::default(),
            algorithms: None,
            journal: None,
            journal_file: None,
            output_files: OutputFiles::default(),
            time_limit: LONGEST,
            buffer_limit: 1 << 30,
            folds_from: None,
            packet_runs: true,
            watch: None,
            shows_progress: false,
            sink: None,
            service: None,
            death: None,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts only the first so many ranks of the map; the other nodes still pass packets on.
    /// Default: all that the machine has.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// How many ranks a run on `machine` would have.
    ///
    /// # Errors
    /// If [`ranks`](Self::ranks) asks for none, or for more than it has.
    pub fn ranks_on(&self, machine: &Machine) -> Result<usize> {
        let most = machine.ranks();
        match self.ranks.unwrap_or(most) {
            0 => Err(Error::Config("0 ranks can run nothing; use 1 or more".into())),
            ranks if ranks > most => Err(Error::Config(format!(
                "{ranks} ranks do not fit on {machine}, which has {most}; use fewer, or name a \
                 larger machine with --machine or MIDPLANE_MACHINE"
            ))),
            ranks => Ok(ranks),
        }
    }

    /// Where all the machine's ranks sit. The run has the first of them.
    pub(super) fn layout_on(&self, machine: &Machine) -> Result<Layout> {
        machine.layout(self.map.as_ref(), self.ranks_on(machine)?, self.seed)
    }

    /// The node of each of the machine's ranks.
    #[cfg(feature = "cli")]
    pub(crate) fn nodes_on(&self, machine: &Machine) -> Result<Vec<u32>> {
        Ok(self.layout_on(machine)?.node_numbers())
    }

    /// Seeds every random choice: ties in adaptive routing, bit errors, a random map. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many host cores may run ranks at once. Default: all that the process may use.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// What ranks run on. Default: [`Carrier::Auto`].
    pub fn carrier(self, carrier: Carrier) -> Self {
        Self { carrier, ..self }
    }

    /// The bytes of each rank's stack, at least 32 KiB. Only the pages that it touches take
    /// memory. Default: 4 MiB.
    pub fn stack_size(self, stack_size: usize) -> Self {
        Self { stack_size, ..self }
    }

    /// What the program's own computation costs. A Rust program has no counters, so every mode but
    /// [`Compute::Measured`] runs it as [`Compute::Declared`], which is also its default.
    pub fn compute(self, compute: Compute) -> Self {
        Self { compute: Some(compute), ..self }
    }

    /// The mode that a run really has. A C or Fortran program has settled its own.
    pub(crate) fn compute_mode(&self) -> Compute {
        let applies = |mode: &Compute| self.program_file.is_some() || mode.scale().is_some();
        self.compute.filter(applies).unwrap_or(Compute::Declared)
    }

    /// How the network times messages. Flows refuse faults that act on single packets, such as bit
    /// errors, and a [custom](Machine::custom) machine refuses flows. On a machine of one node it
    /// changes nothing. Default: [`NetworkMode::Packet`].
    pub fn network(self, network: NetworkMode) -> Self {
        Self { network, ..self }
    }

    /// Takes another of the courses that MPI allows. Default: `plain`.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Adds the schedule's choices to this file, for a [`Search`](crate::explore::Search) in
    /// another process. Default: none.
    pub fn journal(self, file: impl Into<PathBuf>) -> Self {
        Self { journal_file: Some(file.into()), ..self }
    }

    /// Does [`Comm::add_algorithm`](crate::Comm::add_algorithm) for every communicator of the run.
    pub fn add_algorithm(mut self, algorithm: UserAlgorithm) -> Self {
        Arc::make_mut(self.algorithms.get_or_insert_default()).add(algorithm);
        self
    }

    /// Does [`Comm::force`](crate::Comm::force) for every communicator of the run, whatever the
    /// program's language. Default: nothing is forced.
    pub fn force(mut self, collective: Collective, algorithm: Option<Algorithm>) -> Self {
        Arc::make_mut(self.algorithms.get_or_insert_default()).force(collective, algorithm);
        self
    }

    /// Adds a fault.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Where ranks sit on the machine. Default: `compact` on clusters, and `XYZT` elsewhere.
    pub fn map(self, map: Map) -> Self {
        Self { map: Some(map), ..self }
    }

    /// Whether to count what each rank sends to each, for [`Run::traffic`](crate::Run::traffic).
    /// It takes host memory for every pair that has a message. Default: off.
    pub fn record_traffic(self, record_traffic: bool) -> Self {
        Self { record_traffic, ..self }
    }

    /// Whether to time the program's [regions](crate::Comm::region), for
    /// [`Run::regions`](crate::Run::regions). Default: off.
    pub fn time_regions(self, times_regions: bool) -> Self {
        Self { times_regions, ..self }
    }

    /// Whether to make the checks that cost host time, and to count every finding as an error:
    /// see [`Run::findings`](crate::Run::findings). It changes no time and no digest. Default: off.
    pub fn check(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    /// Leaves a kind of finding out, such as [`FindingKind::NeverFreed`]. Those that explain a
    /// deadlock or a failed call always stay. Default: none is left out.
    pub fn ignore(mut self, kind: FindingKind) -> Self {
        self.ignored.extend((!kind.is_failure()).then_some(kind));
        self
    }

    /// Where to put the run's findings, so that those of a failed run can be read too.
    pub fn findings(self, findings: Findings) -> Self {
        Self { findings: Some(findings), ..self }
    }

    /// Streams a trace that Perfetto opens to this file, whether the run ends well or not. It
    /// changes no time and no digest. Default: none.
    pub fn trace(mut self, file: impl Into<PathBuf>) -> Self {
        self.output_files.trace = Some(file.into());
        self
    }

    /// Limits the trace to these ranks, and to the links of their nodes. Default: all.
    pub fn trace_ranks(mut self, ranks: Ranks) -> Self {
        self.output_files.ranks = Some(ranks);
        self
    }

    /// Writes a page of HTML to this file on where the time went, whether the run ends well or
    /// not, and keeps its figures for [`Run::profile`](crate::Run::profile). It changes no time and
    /// no digest. Default: none.
    pub fn report(mut self, file: impl Into<PathBuf>) -> Self {
        self.output_files.report = Some(file.into());
        self
    }

    /// Whether a run that lasts shows the virtual time that it has reached, on standard error.
    /// Default: no.
    pub fn progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Ends the run with [`Error::TimeLimit`] when a rank's clock passes this. Default, and at
    /// most: 200 days.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: limit.min(LONGEST), ..self }
    }

    /// While messages that nobody has received take more than this many bytes of the host, every
    /// send waits for its receive. If the run then cannot go on, it ends with [`Error::Flooded`].
    /// Default: 1 GiB.
    pub fn buffer_limit(self, buffer_limit: usize) -> Self {
        Self { buffer_limit, ..self }
    }

    /// Has the ranks of a C, C++ or Fortran program share every allocation of at least so many
    /// bytes, so that a job can be larger than the host's memory. **The program's numbers are then
    /// wrong.** Its times hold if its course does not depend on them. Default: off.
    pub fn fold_memory(self, from_bytes: usize) -> Self {
        Self { folds_from: Some(from_bytes), ..self }
    }

    /// What every output of a run with folded memory must say.
    pub(crate) fn fold_warning(&self) -> Option<String> {
        Some(format!(
            "the program's numbers are wrong, since --fold-memory has the ranks share every \
             allocation of {} KiB or more; its times hold only if its course does not depend on them",
            self.folds_from? >> 10
        ))
    }

    fn validate_folding(&self) -> Result<()> {
        let problem = match self.folds_from {
            Some(_) if self.program_file.is_none() => {
                "only the memory of C, C++ and Fortran programs can be folded; leave out --fold-memory"
            }
            Some(_) if self.is_checked => {
                "the checks would take folded memory for bugs; leave out --check or --fold-memory"
            }
            Some(..4096) => {
                "allocations below a page cannot be folded; use --fold-memory=4K or more"
            }
            _ => return Ok(()),
        };
        Err(Error::Config(problem.into()))
    }

    /// Whether many packets, or many hops, may be one event. It changes only the host's time, and
    /// turning it off serves to check that. Default: on.
    pub fn packet_runs(self, packet_runs: bool) -> Self {
        Self { packet_runs, ..self }
    }

    /// Lets another thread follow the run, and stop it.
    pub fn watch(self, watch: Watch) -> Self {
        Self { watch: Some(watch), ..self }
    }

    /// Has a service node attend the run.
    pub fn service_node(self, service: ServiceNode) -> Self {
        Self { service: Some(service), ..self }
    }

    /// Where [`Comm::print`](crate::Comm::print) writes. Default: the host's standard output.
    pub fn output(self, output: Arc<Mutex<dyn Write + Send>>) -> Self {
        Self { sink: Some(Sink(output)), ..self }
    }

    /// Begins the journal, if the run has a schedule or is being explored.
    pub(super) fn begin_journal(&self) -> Result<Option<Journal>> {
        let mut sink = self.journal.clone();
        if let (None, Some(path)) = (&sink, &self.journal_file) {
            let file = std::fs::File::options().create(true).append(true).open(path);
            let file = file.map_err(|error| {
                Error::Config(format!("cannot write the journal {}: {error}", path.display()))
            })?;
            sink = Some(Sink(Arc::new(Mutex::new(file))));
        }
        let is_kept = sink.is_some() || !self.schedule.is_plain();
        Ok(is_kept.then(|| Journal::begin(sink, self.program_file.clone())))
    }

    /// Refuses what cannot work, and gives the number of host cores to use.
    pub(crate) fn validate(&self) -> Result<usize> {
        self.algorithms.as_deref().map_or(Ok(()), Presets::validate)?;
        self.validate_folding()?;
        if !STACK_SIZES.contains(&self.stack_size) {
            let size = self.stack_size;
            return Err(Error::Config(format!(
                "a stack of {size} bytes will not do; use from 32K to 16G"
            )));
        }
        if self.compute_mode().scale().is_some_and(|scale| !(scale > 0.0 && scale.is_finite())) {
            return Err(Error::Config("the scale of computation must be above 0".into()));
        }
        // This heeds the process's CPU set, and the quotas of its control group and of those above.
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        match self.jobs {
            Some(0) => Err(Error::Config("0 jobs can run nothing; use 1 or more".to_owned())),
            // More workers than cores gain nothing. Up to 16 let a small host test the hand-offs.
            jobs => Ok(jobs.map_or(cores, |jobs| jobs.min(cores.max(16)))),
        }
    }
}
