//! Judges the emulation's value against a row's published one.

use midplane::Machine;

use super::known_misses::{self, KnownMiss};
use super::{Qualifier, Role, Row};
use crate::apps::median;

/// How far, in per cent, a row may lie from its published value, unless it says otherwise.
///
/// It comes from the data, not from our errors. A source that gives two digits may have rounded by
/// 5 %, and repeats of a benchmark within one job differ by about as much again. A greater error is
/// the model's own.
pub const THRESHOLD: f64 = 10.0;

/// A row beside what the emulation gives.
pub struct Outcome<'a> {
    pub row: &'a Row,
    /// The machine that ran, with the user's changes.
    pub machine: Machine,
    /// NaN if the row was not run.
    pub ours: f64,
    /// Why this host could not run the row.
    pub not_run: Option<String>,
}

/// Whether the emulation reproduces a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is within its threshold of a value, or on the right side of a bound.
    Met,
    /// It misses, and is on the list of known misses.
    KnownMiss,
    /// It misses and is not listed, or its value is not finite. Only this fails the command.
    Miss,
    /// This host lacks something that it needs, such as a C compiler.
    NotRun,
}

impl Outcome<'_> {
    /// By how many per cent ours is above the published figure.
    pub fn error(&self) -> f64 {
        100.0 * (self.ours / self.row.published - 1.0)
    }

    /// A value that is not finite comes from a measurement that went wrong, and keeps no bound.
    pub fn is_met(&self) -> bool {
        match self.row.qualifier {
            _ if !self.ours.is_finite() => false,
            Qualifier::Over => self.ours > self.row.published,
            Qualifier::AtMost => self.ours <= self.row.published,
            Qualifier::Plain | Qualifier::About | Qualifier::UpTo => {
                self.error().abs() <= self.row.threshold
            }
        }
    }

    /// The row's entry in the list of known misses, even if this run has met the row.
    pub fn listing(&self) -> Option<&'static KnownMiss> {
        known_misses::find(&self.row.name)
    }

    pub fn verdict(&self) -> Verdict {
        match self.listing() {
            _ if self.not_run.is_some() => Verdict::NotRun,
            _ if self.is_met() => Verdict::Met,
            Some(_) if self.ours.is_finite() => Verdict::KnownMiss,
            _ => Verdict::Miss,
        }
    }

    /// Whether its error is evidence of accuracy. A bound that is kept has no error to measure:
    /// the true value may lie anywhere beyond it.
    fn counts_in_median(&self) -> bool {
        self.is_prediction() && !(self.row.qualifier.is_bound() && self.is_met())
    }

    /// Whether it was run, and nothing was chosen with it in view.
    pub fn is_prediction(&self) -> bool {
        self.row.role == Role::Predicted && self.not_run.is_none()
    }
}

/// The median size of the predictions' errors among the rows that `select` takes, and their number.
pub fn median_error(outcomes: &[Outcome<'_>], select: fn(&Row) -> bool) -> Option<(f64, usize)> {
    let counted = outcomes.iter().filter(|it| it.counts_in_median() && select(it.row));
    let errors: Vec<f64> = counted.map(|outcome| outcome.error().abs()).collect();
    let count = errors.len();
    Some((median(errors)?, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_not_finite_fails_even_in_a_listed_row_or_beyond_a_bound() {
        let verdict = |name: &str, qualifier, ours| {
            let row = Row::new(name, "", "", (1.0, ""), |_| Ok(0.0)).qualified(qualifier);
            Outcome { row: &row, machine: "bgl:2x2x2".parse().unwrap(), ours, not_run: None }
                .verdict()
        };
        assert_eq!(verdict("bgl.alltoall", Qualifier::Plain, 2.0), Verdict::KnownMiss);
        for name in ["bgl.alltoall", "unlisted"] {
            for qualifier in [Qualifier::Plain, Qualifier::Over, Qualifier::AtMost] {
                for ours in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
                    assert_eq!(verdict(name, qualifier, ours), Verdict::Miss, "{name}: {ours}");
                }
            }
        }
    }
}
