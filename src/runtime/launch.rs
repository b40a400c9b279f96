//! Running on whatever machine the environment names.

use std::env::{self, VarError};
use std::io::Write;

use super::{Options, Run};
use crate::error::{Error, Result};
use crate::machine::{Machine, parse_bytes};
use crate::mpi::Comm;
use crate::observe::{Compute, FindingKind, Findings};
use crate::sim::Duration;

/// What [`launch`] gives: the results of this process's ranks.
#[derive(Clone, Debug)]
pub struct Launched<T> {
    /// The rank of the first result.
    first: usize,
    results: Vec<T>,
    elapsed: Duration,
}

impl<T> Launched<T> {
    fn emulated(run: Run<T>) -> Self {
        Self { first: 0, elapsed: run.elapsed(), results: run.into_results() }
    }

    /// Each rank of this process, with what it returned. On an emulated machine those are all the
    /// ranks, but only [`Machine::run`] promises that.
    pub fn results(&self) -> impl Iterator<Item = (usize, &T)> {
        (self.first..).zip(&self.results)
    }

    /// What `rank` returned, if it ran in this process.
    pub fn result(&self, rank: usize) -> Option<&T> {
        self.results.get(rank.checked_sub(self.first)?)
    }

    /// The machine's time at which the last of those ranks returned.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

/// Whether [`launch`] runs on a real MPI: the crate has its feature `native`, that MPI's `mpirun`
/// has started this process, and `MIDPLANE_NATIVE` is not `0`.
///
/// The process is then one rank, no other variable counts, and a rank that fails ends the job.
pub fn is_native() -> bool {
    #[cfg(feature = "native")]
    if crate::protocol::native::is_launched() {
        return true;
    }
    false
}

/// Runs `program` on the machine that the environment names, so that one binary serves them all.
///
/// | variable | meaning | default |
/// | --- | --- | --- |
/// | `MIDPLANE_MACHINE` | a [`Machine`]'s text or file | `bgl:8x8x8` |
/// | `MIDPLANE_RANKS` | [`Options::ranks`] | all |
/// | `MIDPLANE_MAP` | [`Options::map`] | the machine's |
/// | `MIDPLANE_COMPUTE` | [`Options::compute`]: `counted`, `measured` or `free` | what is declared |
/// | `MIDPLANE_COMPUTE_SCALE` | the factor of [`Compute::Measured`] | `1` |
/// | `MIDPLANE_NETWORK` | [`Options::network`]: `packet` or `flow` | `packet` |
/// | `MIDPLANE_SEED` | [`Options::seed`] | `0` |
/// | `MIDPLANE_SCHEDULE` | [`Options::schedule`] | `plain` |
/// | `MIDPLANE_JOURNAL` | [`Options::journal`] | none |
/// | `MIDPLANE_FAULT` | [`Options::fault`], with `;` between several | none |
/// | `MIDPLANE_CARRIER` | [`Options::carrier`] | `auto` |
/// | `MIDPLANE_JOBS` | [`Options::jobs`] | all cores |
/// | `MIDPLANE_STACK_SIZE` | [`Options::stack_size`] | `4M` |
/// | `MIDPLANE_TIME_LIMIT` | [`Options::time_limit`], such as `10ms` | 200 days |
/// | `MIDPLANE_BUFFER_LIMIT` | [`Options::buffer_limit`] | `1G` |
/// | `MIDPLANE_FOLD_MEMORY` | [`Options::fold_memory`], which a Rust program refuses | off |
/// | `MIDPLANE_CHECK` | [`Options::check`], `1` or `0` | `0` |
/// | `MIDPLANE_IGNORE` | [`Options::ignore`], such as `never_freed,buffer_type` | none |
/// | `MIDPLANE_PROGRESS` | [`Options::progress`], `1` or `0` | `0` |
/// | `MIDPLANE_REGIONS` | [`Options::time_regions`], `1` or `0` | `0` |
/// | `MIDPLANE_TRAFFIC` | [`Options::record_traffic`], `1` or `0` | `0` |
/// | `MIDPLANE_TRACE` | [`Options::trace`] | none |
/// | `MIDPLANE_TRACE_RANKS` | [`Options::trace_ranks`], such as `0-7,64` | all |
/// | `MIDPLANE_REPORT` | [`Options::report`] | none |
///
/// Findings go to standard error. If the checks find an error, the result is [`Error::Checked`].
///
/// ```
/// let launched = midplane::launch(|world| Ok(world.size()))?;
/// if let Some(size) = launched.result(0) {
///     println!("{size} ranks took {}", launched.elapsed());
/// }
/// # Ok::<(), midplane::Error>(())
/// ```
pub fn launch<T: Send>(program: impl Fn(&Comm) -> Result<T> + Sync) -> Result<Launched<T>> {
    #[cfg(feature = "native")]
    if is_native() {
        let (first, result, elapsed) = super::native::run(program)?;
        return Ok(Launched { first, results: vec![result], elapsed });
    }
    let machine: Machine = variable("MIDPLANE_MACHINE", str::parse)?.unwrap_or_default();
    tell_parent(|| "begin\n".into());
    let findings = Findings::new();
    let options = Options::new().environment()?.findings(findings.clone());
    // `midplane run` says this in its summary.
    if options.compute == Some(Compute::Counted) && env::var_os("MIDPLANE_SUMMARY").is_none() {
        let note = "Rust code has no counters, so only the work that it declares is charged";
        let _ = writeln!(std::io::stderr(), "midplane: {note}");
    }
    let run = machine.run_with(&options, program);
    run.iter().for_each(|run| tell_parent(|| run.record(&machine)));
    report(run, &findings).map(Launched::emulated)
}

fn report<T>(run: Result<T>, findings: &Findings) -> Result<T> {
    // A deadlock's message has them already.
    let mut findings = findings.take();
    findings.retain(|it| it.is_shown() && !matches!(run, Err(Error::Deadlock { .. })));
    for finding in &findings {
        let severity = if finding.is_error { "error" } else { "warning" };
        let _ = writeln!(std::io::stderr(), "{severity}: {finding}");
    }
    match findings.iter().filter(|finding| finding.is_error).count() {
        0 => run,
        errors => run.and(Err(Error::Checked { errors })),
    }
}

/// Adds to the file from which `midplane run` makes its summary, if that started this process.
fn tell_parent(text: impl FnOnce() -> String) {
    let open = |path| std::fs::OpenOptions::new().append(true).open(path);
    if let Some(Ok(mut file)) = env::var_os("MIDPLANE_SUMMARY").map(open) {
        let _ = file.write_all(text().as_bytes());
    }
}

impl Options {
    /// These options, changed by whichever of [`launch`]'s variables are set.
    ///
    /// # Errors
    /// If one of them cannot be read.
    pub fn environment(self) -> Result<Self> {
        from_variables(self)
    }
}

fn from_variables(defaults: Options) -> Result<Options> {
    type Setter = fn(Options, &str) -> Result<Options>;
    let setters: [(&str, Setter); _] = [
        ("MIDPLANE_RANKS", |options, text| Ok(options.ranks(whole(text)?))),
        ("MIDPLANE_MAP", |options, text| Ok(options.map(text.parse()?))),
        ("MIDPLANE_COMPUTE", |options, text| Ok(options.compute(compute(text)?))),
        ("MIDPLANE_NETWORK", |options, text| Ok(options.network(text.parse()?))),
        ("MIDPLANE_CHECK", |options, text| Ok(options.check(switch(text)?))),
        ("MIDPLANE_IGNORE", |options, text| {
            Ok(FindingKind::parse_ignored(text)?.into_iter().fold(options, Options::ignore))
        }),
        ("MIDPLANE_REGIONS", |options, text| Ok(options.time_regions(switch(text)?))),
        ("MIDPLANE_TRAFFIC", |options, text| Ok(options.record_traffic(switch(text)?))),
        ("MIDPLANE_PROGRESS", |options, text| Ok(options.progress(switch(text)?))),
        ("MIDPLANE_SCHEDULE", |options, text| Ok(options.schedule(text.parse()?))),
        ("MIDPLANE_JOURNAL", |options, text| Ok(options.journal(text))),
        ("MIDPLANE_TRACE", |options, text| Ok(options.trace(text))),
        ("MIDPLANE_TRACE_RANKS", |options, text| Ok(options.trace_ranks(text.parse()?))),
        ("MIDPLANE_REPORT", |options, text| Ok(options.report(text))),
        ("MIDPLANE_SEED", |options, text| Ok(options.seed(whole(text)?))),
        ("MIDPLANE_FAULT", |options, text| {
            text.split(';').try_fold(options, |all, one| Ok(all.fault(one.parse()?)))
        }),
        ("MIDPLANE_CARRIER", |options, text| Ok(options.carrier(text.parse()?))),
        ("MIDPLANE_JOBS", |options, text| Ok(options.jobs(whole(text)?))),
        ("MIDPLANE_STACK_SIZE", |options, text| Ok(options.stack_size(parse_bytes(text)?))),
        ("MIDPLANE_TIME_LIMIT", |options, text| Ok(options.time_limit(text.parse()?))),
        ("MIDPLANE_BUFFER_LIMIT", |options, text| Ok(options.buffer_limit(parse_bytes(text)?))),
        ("MIDPLANE_FOLD_MEMORY", |options, text| Ok(options.fold_memory(parse_bytes(text)?))),
    ];
    setters.into_iter().try_fold(defaults, |options, (name, set)| {
        Ok(variable(name, |text| set(options.clone(), text))?.unwrap_or(options))
    })
}

/// A variable that is empty counts as not set.
pub(super) fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    match env::var(name) {
        Ok(text) if !text.trim().is_empty() => {
            parse(text.trim()).map(Some).map_err(|error| Error::Config(format!("{name}: {error}")))
        }
        Err(VarError::NotUnicode(_)) => Err(Error::Config(format!("{name} is not valid UTF-8"))),
        _ => Ok(None),
    }
}

fn compute(text: &str) -> Result<Compute> {
    let factor = |text: &str| {
        text.parse().map_err(|_| Error::Config(format!("{text:?} is not a number, such as 2.5")))
    };
    match text {
        "counted" => Ok(Compute::Counted),
        "free" => Ok(Compute::Free),
        "measured" => {
            Ok(Compute::Measured(variable("MIDPLANE_COMPUTE_SCALE", factor)?.unwrap_or(1.0)))
        }
        _ => Err(Error::Config(format!("unknown mode {text:?}; use counted, measured or free"))),
    }
}

fn switch(text: &str) -> Result<bool> {
    match text {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err(Error::Config(format!("{text:?} is neither 1 nor 0"))),
    }
}

fn whole<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::Config(format!("{text:?} is not a whole number, such as 2")))
}
