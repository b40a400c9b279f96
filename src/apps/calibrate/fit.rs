//! Fits a machine's costs to the times that benchmarks have measured on it.

use midplane::{Error, Machine, Options, Parameter, Provenance, Result};

use super::descent::Estimate;
use crate::apps::machine_text::MachineText;
use crate::apps::measurements::Series;
use crate::apps::{Progress, side_by_side};

/// The most rounds of the search.
pub const ROUNDS: u64 = 15;

/// What is fitted unless the user says: these, of a machine that has the first.
const CLUSTER_COSTS: &[&str] = &[
    "nic.latency",
    "nic.fetch",
    "nic.rendezvous",
    "nic.bandwidth",
    "nic.copy_bandwidth",
    "nic.gap",
    "message.socket_latency",
    "message.bandwidth",
    "memory.core_bandwidth",
    "software.operand",
    "software.collective_call",
    "software.collective_send",
    EAGER_LIMIT,
];
/// And these, of any other.
const OTHER_COSTS: &[&str] =
    &["software.send_call", "software.finish", "software.offload_call", EAGER_LIMIT];

/// It is no cost, but a step in the times, so each measured size in this range is tried for it.
const EAGER_LIMIT: &str = "software.eager_limit";
const EAGER_LIMITS: std::ops::RangeInclusive<usize> = 256..=256 << 10;

/// A cost of zero starts from here instead, since factors could not move it.
const NEAR_ZERO: f64 = 10.0;

/// A series, and the name that errors and tables give it.
pub struct Measured {
    pub origin: String,
    pub series: Series,
}

/// A fitted machine.
pub struct Fit {
    pub machine: Machine,
    /// The parameters that have changed, as they were and as they are.
    pub changes: Vec<[Parameter; 2]>,
    /// For each series: its machine, and the emulated times before and after.
    pub times: Vec<(Machine, [Vec<f64>; 2])>,
}

/// How a fit is made.
pub struct Fitter<'a> {
    pub measured: &'a [Measured],
    /// What a fitted parameter is said to be fitted to. It has no comma.
    pub source: &'a str,
    pub options: &'a Options,
    pub jobs: usize,
    /// It counts up to [`ROUNDS`].
    pub progress: &'a Progress,
}

/// The costs that are fitted, on a machine whose other parameters stay.
struct Search<'a> {
    fitter: &'a Fitter<'a>,
    text: MachineText,
    costs: &'a [Parameter],
    measured: Vec<&'a Measured>,
}

impl Fitter<'_> {
    /// Fits the parameters of those `names`, or with none the usual ones.
    pub fn fit(&self, machine: &Machine, names: &[String]) -> Result<Fit> {
        let mut costs = parameters_to_fit(machine, names)?;
        let limit = costs.iter().position(|it| it.name == EAGER_LIMIT).map(|at| costs.remove(at));
        let (text, measured) = (MachineText::of(machine), self.measured.iter().collect());
        let mut search = Search { fitter: self, text, costs: &costs, measured };
        let before = search.times(&search.text)?;
        if let Some(limit) = limit {
            search.text = search.with_best_eager_limit(limit.value as usize)?;
        }
        let factors = search.descend(ROUNDS, &|| self.progress.advance())?.factors;
        let fitted = search.with_factors(&factors, true);
        let (new, after) = (fitted.machine()?, search.times(&fitted)?);
        let pairs = machine.parameters().into_iter().zip(new.parameters());
        Ok(Fit {
            changes: pairs.filter(|(old, new)| old.value != new.value).map(Into::into).collect(),
            times: before
                .into_iter()
                .zip(after)
                .map(|(old, new)| (old.0, [old.1, new.1]))
                .collect(),
            machine: new,
        })
    }
}

fn parameters_to_fit(machine: &Machine, names: &[String]) -> Result<Vec<Parameter>> {
    let parameters = machine.parameters();
    let find = |name: &str| parameters.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim()));
    if names.is_empty() {
        let usual = if find(CLUSTER_COSTS[0]).is_some() { CLUSTER_COSTS } else { OTHER_COSTS };
        let is_open =
            |it: &&Parameter| !matches!(it.status, Provenance::Published | Provenance::Bare);
        return Ok(usual.iter().filter_map(|name| find(name)).filter(is_open).cloned().collect());
    }
    let mut costs: Vec<Parameter> = Vec::new();
    for name in names {
        let problem = match find(name) {
            None => "the machine has no such parameter; `midplane machines MACHINE` lists them",
            Some(known) if costs.contains(known) => continue,
            Some(known) if is_time(known) || is_rate(known) || known.name == EAGER_LIMIT => {
                costs.push(known.clone());
                continue;
            }
            Some(_) => "it is no time and no rate; set it in the machine's text or file",
        };
        return Err(Error::Config(format!("cannot fit {name:?}: {problem}")));
    }
    Ok(costs)
}

fn is_time(parameter: &Parameter) -> bool {
    matches!(parameter.unit, "ns" | "cycles")
}

fn is_rate(parameter: &Parameter) -> bool {
    matches!(parameter.unit, "MB/s" | "B/cycle")
}

impl Search<'_> {
    /// The machine whose costs are greater by these factors. In the `last` one they have three
    /// digits, and those that have hardly moved stay as they were.
    fn with_factors(&self, factors: &[f64], last: bool) -> MachineText {
        let changed = self.costs.iter().zip(factors).filter(|(_, it)| !last || it.abs() > 0.01);
        changed.fold(self.text.clone(), |text, (cost, factor)| {
            let first = if cost.value > 0.0 { cost.value } else { NEAR_ZERO };
            let value = first * if is_rate(cost) { -factor } else { *factor }.exp();
            let value = if last { format!("{value:.2e}").parse().unwrap_or(value) } else { value };
            self.with_value(text, cost.name, format!("{value}{}", cost.unit))
        })
    }

    fn with_value(&self, text: MachineText, name: &str, value: String) -> MachineText {
        text.with(format!("{name}={value} fitted to {}", self.fitter.source))
    }

    /// One series on its job of the system of `text`.
    fn emulate(&self, measured: &Measured, text: &MachineText) -> Result<(Machine, Vec<f64>)> {
        let Measured { origin, series } = measured;
        let run = || {
            let job = series.job.iter().fold(text.clone(), |text, job| text.with_job(job));
            let machine = job.machine()?;
            let times =
                series.emulate(&machine, &side_by_side::on_one_core(self.fitter.options))?;
            Ok((machine, times))
        };
        run().map_err(|error| match error {
            Error::Config(problem) => Error::Config(format!("{origin}: {problem}")),
            other => other,
        })
    }

    /// Every series on each of `texts` in turn.
    fn times_on_each(&self, texts: &[&MachineText]) -> Result<Vec<(Machine, Vec<f64>)>> {
        let count = self.measured.len();
        let work = |index: usize| self.emulate(self.measured[index % count], texts[index / count]);
        side_by_side::map(texts.len() * count, self.fitter.jobs, &work, &|| ())
            .into_iter()
            .collect()
    }

    fn times(&self, text: &MachineText) -> Result<Vec<(Machine, Vec<f64>)>> {
        self.times_on_each(&[text])
    }

    /// See [`Errors`](super::descent::Errors).
    fn errors(&self, sets: &[Vec<f64>]) -> Result<Vec<Option<Vec<f64>>>> {
        let possible =
            |set: &Vec<f64>| Some(self.with_factors(set, false)).filter(|it| it.machine().is_ok());
        let texts: Vec<_> = sets.iter().map(possible).collect();
        let times = self.times_on_each(&texts.iter().flatten().collect::<Vec<_>>())?;
        let mut times = times.into_iter().flat_map(|(_, times)| times);
        let mut errors = || {
            let points = self.measured.iter().flat_map(|it| &it.series.points);
            // A call that takes no time, as on one rank, has no logarithm.
            points.zip(&mut times).map(|(real, ours)| (ours.max(1e-6) / real.micros).ln()).collect()
        };
        Ok(texts.iter().map(|text| text.as_ref().map(|_| errors())).collect())
    }

    fn descend(&self, rounds: u64, on_round: &dyn Fn()) -> Result<Estimate> {
        let factors = vec![0.0; self.costs.len()];
        let errors = self.errors(std::slice::from_ref(&factors))?.pop().flatten();
        let refusal =
            || Error::Config("these parameters cannot be fitted together; name fewer".into());
        let mut estimate = Estimate { factors, errors: errors.ok_or_else(refusal)? };
        for _ in 0..rounds {
            let goes_on;
            (estimate, goes_on) = estimate.improved(&|sets| self.errors(sets))?;
            on_round();
            if !goes_on {
                break;
            }
        }
        Ok(estimate)
    }

    /// The machine with the eager limit at which the times between two ranks can be met best. It
    /// keeps its own unless another is clearly better.
    fn with_best_eager_limit(&self, own: usize) -> Result<MachineText> {
        const QUICK_ROUNDS: u64 = 4;
        const CLEARLY: f64 = 0.8;
        let pairs: Vec<_> =
            self.measured.iter().copied().filter(|it| it.series.is_pair()).collect();
        let sizes = pairs.iter().flat_map(|it| &it.series.points).map(|point| point.bytes);
        let sizes: Vec<_> = sizes.collect();
        // The greatest measured size that goes eagerly under each power of two, so a few at most.
        let up_to = |limit: usize| sizes.iter().copied().filter(|&size| size <= limit).max();
        let powers = (0..usize::BITS).map(|bit| 1 << bit).filter(|it| EAGER_LIMITS.contains(it));
        let mut limits: Vec<_> = powers.filter_map(up_to).collect();
        limits.dedup();
        limits.retain(|&limit| EAGER_LIMITS.contains(&limit) && Some(limit) != up_to(own));
        if limits.is_empty() {
            return Ok(self.text.clone());
        }
        let loss = |text: &MachineText| {
            let search = Search { text: text.clone(), measured: pairs.clone(), ..*self };
            search.descend(QUICK_ROUNDS, &|| ()).map(|estimate| estimate.loss())
        };
        let mut best = (CLEARLY * loss(&self.text)?, self.text.clone());
        for limit in limits {
            let text = self.with_value(self.text.clone(), EAGER_LIMIT, format!("{limit}B"));
            if let Some(less) =
                text.machine().ok().map(|_| loss(&text)).transpose()?.filter(|&it| it < best.0)
            {
                best = (less, text);
            }
        }
        Ok(best.1)
    }
}
