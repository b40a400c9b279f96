//! A row of a benchmark, from what its ranks saw.

use midplane::{Duration, Error, Result};
use serde::Serialize;

use super::timing::{Included, Overlapped};
use super::{Bench, Case, Method, Pattern, Sample};

/// The result of one size with one algorithm. Its fields are the keys of a row in JSON.
#[derive(Serialize)]
pub struct Row {
    pub bytes: usize,
    pub iters: u64,
    pub latency_us: f64,
    /// Only with [`Method::Osu`].
    #[serde(flatten)]
    pub spread: Option<Spread>,
    pub bandwidth_mb_s: f64,
    /// The algorithm of the pattern's collective, or else the kind of its calls.
    pub algorithm: String,
    /// A sum over received data that is the same under every correct MPI, if there is data.
    pub check: Option<u64>,
    pub barrier: Included,
    /// Of all pairs together, in `message-rate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_s: Option<f64>,
    /// Only of a non-blocking collective.
    #[serde(flatten)]
    pub overlap: Option<Overlap>,
}

/// The least, the mean and the greatest of the ranks' times for a call.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub min_us: f64,
    pub avg_us: f64,
    pub max_us: f64,
}

/// How much of a non-blocking call computing can hide, as OSU defines it. Times are means over ranks.
#[derive(Clone, Copy, Serialize)]
pub struct Overlap {
    /// As long as the call takes alone.
    pub compute_us: f64,
    /// From the start of the call, through that computing, to the end of its wait.
    pub overall_us: f64,
    pub overlap_percent: f64,
}

/// A size with an algorithm that `--algorithm all` has not run.
#[derive(Clone, Serialize)]
pub struct Skipped {
    pub bytes: usize,
    pub algorithm: String,
    pub reason: String,
}

impl Overlap {
    fn of(ranks: &[Overlapped]) -> Option<Self> {
        let mean = |time: fn(&Overlapped) -> Duration| {
            ranks.iter().map(|it| time(it).as_micros_f64()).sum::<f64>() / ranks.len() as f64
        };
        let (compute_us, overall_us) = (mean(|it| it.pure), mean(|it| it.overall));
        let hidden = if compute_us > 0.0 { 2.0 - overall_us / compute_us } else { 0.0 };
        let overlap_percent = 100.0 * hidden.clamp(0.0, 1.0);
        (!ranks.is_empty()).then_some(Self { compute_us, overall_us, overlap_percent })
    }
}

impl Row {
    /// `samples` are in rank order, from the ranks that took part, of the job's `ranks`.
    pub(super) fn new(
        bench: &Bench,
        case: &Case,
        samples: &[&Sample],
        ranks: usize,
    ) -> Result<Self> {
        let (pattern, first) = (bench.pattern, samples[0]);
        let last_in = samples.iter().filter_map(|it| it.entered).max();
        if samples.iter().map(|it| it.started).min() < last_in {
            return Err(Error::program("a rank left the barrier before the last one came"));
        }
        // Of two partners, only the one that begins sees whole round trips.
        let timers = match pattern {
            _ if pattern.has_pairs() => ranks / 2,
            _ if pattern.has_peer() || pattern.is_fan() || bench.method == Method::Loop => 1,
            _ => ranks,
        };
        let times = samples[..timers]
            .iter()
            .map(|it| it.elapsed.as_micros_f64() / case.iterations as f64 / pattern.latencies());
        let min_us = times.clone().fold(f64::INFINITY, f64::min);
        let max_us = times.clone().fold(0.0, f64::max);
        // Rounding could put the mean of equal times outside them.
        let avg_us = (times.sum::<f64>() / timers as f64).clamp(min_us, max_us);
        // Pairs that stream have delivered everything only when the slowest has.
        let period_us = if pattern == Pattern::MessageRate { max_us } else { avg_us };
        let rate = |amount: usize| if period_us > 0.0 { amount as f64 / period_us } else { 0.0 };
        let calls = match pattern {
            _ if pattern.is_io() => "file calls",
            _ if pattern.is_neighbourhood() => "direct",
            _ => "point-to-point",
        };
        let algorithm = pattern.collective().and(first.algorithm);
        Ok(Self {
            bytes: case.bytes,
            iters: case.iterations,
            latency_us: avg_us,
            spread: (bench.method == Method::Osu).then_some(Spread { min_us, avg_us, max_us }),
            bandwidth_mb_s: rate(case.bytes * pattern.messages(ranks)),
            algorithm: algorithm.map_or_else(|| calls.into(), |it| it.to_string()),
            check: (!bench.timing_only).then_some(first.check),
            barrier: first.included,
            messages_s: (pattern == Pattern::MessageRate).then(|| 1e6 * rate(ranks / 2)),
            overlap: Overlap::of(&samples.iter().filter_map(|it| it.overlap).collect::<Vec<_>>()),
        })
    }
}
