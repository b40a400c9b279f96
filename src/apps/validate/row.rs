//! One published measurement.

use midplane::{Provenance, Result};

use super::{Setup, THRESHOLD};

/// The emulation's value, in the row's unit, or the reason why this host cannot run the row.
type Reading = Result<f64, String>;
type Measure = Box<dyn Fn(&Setup) -> Result<Reading> + Sync>;

/// A figure from the real machine, and the program that measures ours.
pub struct Row {
    /// Its family, a dot and a few words, such as `bgl.latency`.
    pub name: String,
    pub what: String,
    /// The text of the machine that is emulated.
    pub machine: String,
    pub published: f64,
    pub unit: &'static str,
    pub qualifier: Qualifier,
    /// How far, in per cent, ours may lie from a value.
    pub threshold: f64,
    /// Published or unconfirmed.
    pub status: Provenance,
    pub source: &'static str,
    pub role: Role,
    /// The machine of the real measurement, if a smaller one stands in for it.
    pub scaled_from: Option<&'static str>,
    /// Says what ran in the real program's place, and what follows from that.
    pub stand_in: Option<&'static str>,
    /// It was found after the model was made. Such rows have a median of their own, and the output
    /// calls them *further* rows.
    pub is_held_out: bool,
    /// What it measures, if it is a benchmark on a cluster.
    pub case: Option<Case>,
    pub(super) measure: Measure,
}

/// What the errors on the clusters are grouped by. Their rows run with flows.
pub struct Case {
    pub system: String,
    pub nodes: usize,
    pub bytes: usize,
    /// Whether the measurement says which messages were sent.
    pub names_algorithm: bool,
}

/// How the source qualifies its figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    Plain,
    About,
    /// The best of several cases. Ours is a best too, so the two compare as values.
    UpTo,
    /// A lower bound.
    Over,
    /// An upper bound.
    AtMost,
}

impl Qualifier {
    pub fn is_bound(self) -> bool {
        matches!(self, Self::Over | Self::AtMost)
    }

    /// The words that go before the figure.
    pub fn words(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::About => "about",
            Self::UpTo => "up to",
            Self::Over => "over",
            Self::AtMost => "at most",
        }
    }
}

/// What a row says about the emulation's accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No parameter or rule was chosen with it in view. Only these rows are evidence.
    Predicted,
    /// The named parameters or rules were chosen to meet it.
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
        figure: (f64, &'static str),
        measure: impl Fn(&Setup) -> Result<f64> + Sync + 'static,
    ) -> Self {
        Self::optional(name, what, machine, figure, move |setup| measure(setup).map(Ok))
    }

    /// As [`new`](Self::new), for a row that some hosts cannot run.
    pub fn optional(
        name: impl Into<String>,
        what: impl Into<String>,
        machine: impl Into<String>,
        (published, unit): (f64, &'static str),
        measure: impl Fn(&Setup) -> Result<Reading> + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            what: what.into(),
            machine: machine.into(),
            published,
            unit,
            qualifier: Qualifier::Plain,
            threshold: THRESHOLD,
            status: Provenance::Unconfirmed,
            source: "commonly quoted",
            role: Role::Predicted,
            scaled_from: None,
            stand_in: None,
            is_held_out: false,
            case: None,
            measure: Box::new(measure),
        }
    }

    pub fn published_in(self, source: &'static str) -> Self {
        Self { status: Provenance::Published, source, ..self }
    }

    pub fn qualified(self, qualifier: Qualifier) -> Self {
        Self { qualifier, ..self }
    }

    pub fn within(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    pub fn stand_in(self, note: &'static str) -> Self {
        Self { stand_in: Some(note), ..self }
    }

    pub fn fits(self, parameters: &'static str) -> Self {
        Self { role: Role::Fitted(parameters), ..self }
    }

    pub fn restates(self, parameter: &'static str) -> Self {
        Self { role: Role::Restates(parameter), ..self }
    }

    pub fn held_out(self) -> Self {
        Self { is_held_out: true, ..self }
    }

    pub fn scaled_from(self, machine: &'static str) -> Self {
        Self { scaled_from: Some(machine), ..self }
    }
}
