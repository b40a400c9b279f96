//! One published measurement.

use midplane::{Provenance, Result};

use super::Rig;

/// How far, in per cent, a row may be off if a parameter was chosen to meet it.
const FITTED_TOLERANCE: f64 = 5.0;
/// The same for any other row, unless it names the cause of a larger error.
const TOLERANCE: f64 = 10.0;

/// Gives the emulation's value, in the row's unit.
type Measure = Box<dyn Fn(&Rig) -> Result<f64> + Sync>;

/// A figure from the real machine, and the program that measures ours.
pub struct Row {
    /// Its family, a dot and a few words, such as `bgl.latency`.
    pub name: String,
    pub what: String,
    /// The text of the machine that is emulated.
    pub machine: String,
    pub published: f64,
    pub unit: &'static str,
    /// How the source qualifies the figure, such as "about" or "over"; mostly empty.
    pub qualifier: &'static str,
    /// Published or unconfirmed.
    pub status: Provenance,
    pub source: &'static str,
    pub role: Role,
    /// In per cent, either way.
    pub tolerance: f64,
    /// Why the error is large, if it is.
    pub cause: Option<&'static str>,
    /// The machine of the real measurement, if a smaller one stands in for it.
    pub scaled_from: Option<&'static str>,
    /// It was found after the model was made, and has a median of its own.
    pub is_further: bool,
    pub(super) measure: Measure,
}

/// What a row says about the emulation's accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No parameter was chosen with it in view. Only these rows are evidence.
    Predicted,
    /// The named parameters were chosen to meet it.
    Fitted(&'static str),
    /// It is little more than the value of the named parameter.
    Restates(&'static str),
}

impl Row {
    /// A predicted row with an unconfirmed figure.
    pub fn new(
        name: impl Into<String>,
        what: impl Into<String>,
        machine: impl Into<String>,
        (published, unit): (f64, &'static str),
        measure: impl Fn(&Rig) -> Result<f64> + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            what: what.into(),
            machine: machine.into(),
            published,
            unit,
            qualifier: "",
            status: Provenance::Unconfirmed,
            source: "commonly quoted",
            role: Role::Predicted,
            tolerance: TOLERANCE,
            cause: None,
            scaled_from: None,
            is_further: false,
            measure: Box::new(measure),
        }
    }

    pub fn published_in(self, source: &'static str) -> Self {
        Self { status: Provenance::Published, source, ..self }
    }

    pub fn qualified(self, qualifier: &'static str) -> Self {
        Self { qualifier, ..self }
    }

    pub fn fits(self, parameters: &'static str) -> Self {
        Self { role: Role::Fitted(parameters), tolerance: FITTED_TOLERANCE, ..self }
    }

    pub fn restates(self, parameter: &'static str) -> Self {
        Self { role: Role::Restates(parameter), tolerance: FITTED_TOLERANCE, ..self }
    }

    /// Allows an error of `tolerance` per cent, for a known reason.
    pub fn within(self, tolerance: f64, cause: &'static str) -> Self {
        Self { tolerance, cause: Some(cause), ..self }
    }

    pub fn further(self) -> Self {
        Self { is_further: true, ..self }
    }

    pub fn scaled_from(self, machine: &'static str) -> Self {
        Self { scaled_from: Some(machine), ..self }
    }
}
