//! The search for the factors on some costs that bring the emulated times nearest to the measured.
//!
//! All is in logarithms, so that 10 % counts the same at any size. It is the Gauss-Newton method
//! with a trust region (Nocedal and Wright, Numerical Optimization, section 10.3), on a loss that
//! grows only linearly, so that one odd measurement cannot pull the rest away.

use midplane::Result;

/// Errors well below this count by their square.
const SMALL_ERROR: f64 = 0.05;
/// What a cost's distance from its first value counts. It keeps one that the measurements hardly
/// depend on where it was.
const PULL: f64 = 0.05;
/// The change of a cost by which its effect is found.
const PROBE: f64 = 0.08;
/// The most that a round changes a cost.
const WIDEST_STEP: f64 = 1.5;
/// A round that lowers the loss by less than this share is the last.
const LEAST_GAIN: f64 = 0.003;

/// For each set of factors, the error of each measurement; `None` if a cost cannot be that.
pub(super) type Errors<'a> = &'a dyn Fn(&[Vec<f64>]) -> Result<Vec<Option<Vec<f64>>>>;

/// Where the search stands.
#[derive(Clone)]
pub(super) struct Estimate {
    pub factors: Vec<f64>,
    pub errors: Vec<f64>,
}

impl Estimate {
    pub(super) fn loss(&self) -> f64 {
        let of_errors: f64 = self.errors.iter().map(|it| it.hypot(SMALL_ERROR) - SMALL_ERROR).sum();
        of_errors + PULL * self.factors.iter().map(|factor| factor * factor).sum::<f64>()
    }

    /// A better estimate, and whether it is worth going on from. A greater factor must mean a
    /// greater cost.
    pub(super) fn improved(self, errors_of: Errors<'_>) -> Result<(Self, bool)> {
        let probe = |index: usize| {
            let mut factors = self.factors.clone();
            factors[index] += PROBE;
            factors
        };
        let probed = errors_of(&(0..self.factors.len()).map(probe).collect::<Vec<_>>())?;
        let slopes = |errors: Option<Vec<f64>>| {
            let errors = errors.unwrap_or_else(|| self.errors.clone());
            errors.iter().zip(&self.errors).map(|(new, old)| (new - old) / PROBE).collect()
        };
        let slopes: Vec<Vec<f64>> = probed.into_iter().map(slopes).collect();
        for radius in [1.0, 0.3, 0.1, 0.03].map(|share| share * WIDEST_STEP) {
            let factors = self.best_if_linear(&slopes, radius);
            if let Some(errors) = errors_of(std::slice::from_ref(&factors))?.pop().flatten() {
                let next = Self { factors, errors };
                if next.loss() < self.loss() {
                    let goes_on = next.loss() < (1.0 - LEAST_GAIN) * self.loss();
                    return Ok((next, goes_on));
                }
            }
        }
        Ok((self, false))
    }

    /// The factors within `radius` of these that would have the least loss if each error followed
    /// its `slopes`. They are found one at a time, by least squares with changing weights.
    fn best_if_linear(&self, slopes: &[Vec<f64>], radius: f64) -> Vec<f64> {
        const SWEEPS: usize = 500;
        let Self { mut factors, mut errors } = self.clone();
        for (index, slopes) in (0..SWEEPS).flat_map(|_| slopes.iter().enumerate()) {
            let (mut gradient, mut curvature) = (2.0 * PULL * factors[index], 2.0 * PULL);
            for (error, slope) in errors.iter().zip(slopes) {
                let weight = 1.0 / error.hypot(SMALL_ERROR);
                gradient += weight * slope * error;
                curvature += weight * slope * slope;
            }
            let start = self.factors[index];
            let factor =
                (factors[index] - gradient / curvature).clamp(start - radius, start + radius);
            let step = factor - std::mem::replace(&mut factors[index], factor);
            errors.iter_mut().zip(slopes).for_each(|(error, slope)| *error += slope * step);
        }
        factors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_and_a_bandwidth_are_found_despite_an_odd_measurement_and_an_idle_cost() {
        let time = |bytes: f64, latency: f64, a_byte: f64| latency + bytes * a_byte;
        let sizes = (0..20).map(|power| 2f64.powi(power));
        let mut measured: Vec<_> = sizes.map(|bytes| (bytes, time(bytes, 7.0, 0.002))).collect();
        measured[3].1 *= 10.0;
        let errors = |factors: &Vec<f64>| -> Vec<f64> {
            let (latency, a_byte) = (factors[0].exp(), 0.01 * factors[1].exp());
            measured
                .iter()
                .map(|&(bytes, real)| (time(bytes, latency, a_byte) / real).ln())
                .collect()
        };
        let errors_of = |sets: &[Vec<f64>]| Ok(sets.iter().map(|it| Some(errors(it))).collect());
        let mut estimate = Estimate { factors: vec![0.0; 3], errors: errors(&vec![0.0; 3]) };
        for _ in 0..10 {
            estimate = estimate.improved(&errors_of).unwrap().0;
        }
        let [latency, a_byte, idle] = estimate.factors[..] else { unreachable!() };
        assert!((latency.exp() / 7.0 - 1.0).abs() < 0.02, "{}", latency.exp());
        assert!((a_byte.exp() / 0.2 - 1.0).abs() < 0.02, "{}", a_byte.exp());
        assert_eq!(idle, 0.0);
    }
}
