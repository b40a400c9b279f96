//! A family's table of parameters, and the values that one machine gives them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use parking_lot::Mutex;

use super::units::Unit;
use super::{Parameter, Problem, Provenance, quoted};
use crate::sim::{Duration, Rate};

/// What stands between a value and the name of the measurement that it comes from.
pub(super) const FITTED_TO: &str = " fitted to ";
/// The source of a value that is not the family's.
pub(super) const GIVEN: &str = "the machine's text or file";
/// The statuses whose names may follow a value.
pub(super) const STATUSES: [Provenance; 3] =
    [Provenance::Published, Provenance::Unconfirmed, Provenance::Assumed];

/// One row of a family's table. Values are in `unit`.
#[derive(Clone, PartialEq)]
pub(super) struct Spec {
    pub name: &'static str,
    pub default: f64,
    pub unit: Unit,
    pub range: RangeInclusive<f64>,
    /// The value must be a multiple of this.
    pub step: Option<f64>,
    pub power_of_two: bool,
    /// A cost of software, which the option `bare` makes zero.
    pub software: bool,
    pub status: Provenance,
    pub meaning: &'static str,
    /// The publication behind it, if that is not the family's usual one.
    pub source: Option<&'static str>,
}

impl Spec {
    pub(super) const fn new(
        name: &'static str,
        (default, unit): (f64, Unit),
        range: RangeInclusive<f64>,
        status: Provenance,
        meaning: &'static str,
    ) -> Self {
        let step = if matches!(unit, Unit::Bytes | Unit::Count) { Some(1.0) } else { None };
        Self {
            name,
            default,
            unit,
            range,
            step,
            power_of_two: false,
            software: false,
            status,
            meaning,
            source: None,
        }
    }

    /// The cycles that a processor spends on something, which `bare` makes free.
    pub(super) const fn software(
        name: &'static str,
        cycles: f64,
        status: Provenance,
        meaning: &'static str,
    ) -> Self {
        let spec = Self::new(name, (cycles, Unit::Cycles), 0.0..=1e7, status, meaning);
        Self { software: true, ..spec }
    }

    pub(super) const fn at(self, default: f64) -> Self {
        Self { default, ..self }
    }

    pub(super) const fn with_status(self, status: Provenance) -> Self {
        Self { status, ..self }
    }

    pub(super) const fn meaning(self, meaning: &'static str) -> Self {
        Self { meaning, ..self }
    }

    pub(super) const fn in_steps_of(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    pub(super) const fn fractional(self) -> Self {
        Self { step: None, ..self }
    }

    pub(super) const fn a_power_of_two(self) -> Self {
        Self { power_of_two: true, ..self }
    }

    pub(super) const fn citing(self, source: &'static str) -> Self {
        Self { source: Some(source), ..self }
    }

    fn parse(&self, text: &str) -> Result<f64, Problem> {
        let Self { name, default, unit, range, .. } = self;
        let symbol = unit.symbol();
        let refuse = |why: String| format!("{name} cannot be {}: {why}", quoted(text));
        let value = unit
            .parse(text)
            .map_err(|why| refuse(format!("{why}, as in \"{default}{symbol}\"")))?;
        if !range.contains(&value) {
            let (least, most) = (range.start(), range.end());
            return Err(refuse(format!("it must be from {least}{symbol} to {most}{symbol}")));
        }
        match self.step.filter(|step| value % step != 0.0) {
            None if self.power_of_two && !(value as u64).is_power_of_two() => {
                Err(refuse("it must be a power of two".into()))
            }
            None => Ok(value),
            Some(1.0) => Err(refuse("it must be a whole number".into())),
            Some(step) => Err(refuse(format!("it must be a multiple of {step}{symbol}"))),
        }
    }
}

/// The values of a table's parameters.
#[derive(Clone)]
pub(super) struct Settings {
    table: &'static [Spec],
    source: &'static str,
    given: Vec<Option<(f64, Provenance)>>,
    bare: bool,
}

impl Settings {
    /// `source` is the publication behind the rows that are published or fitted, and cite no other.
    pub(super) fn new(table: &'static [Spec], source: &'static str) -> Self {
        Self { table, source, given: vec![None; table.len()], bare: false }
    }

    pub(super) fn is_bare(&self) -> bool {
        self.bare
    }

    pub(super) fn set_bare(&mut self, bare: bool) {
        self.bare = bare;
    }

    /// Gives a parameter the value that `text` spells, with its unit, and perhaps with its status or
    /// what it was fitted to.
    pub(super) fn set(&mut self, name: &str, text: &str) -> Result<(), Problem> {
        let row = self.row(name).ok_or_else(|| {
            let hint = self.suggest(name);
            format!(
                "there is no parameter {}; {hint}`midplane machines MACHINE` lists them all",
                quoted(name)
            )
        })?;
        let (value, status) = match text.to_ascii_lowercase().find(FITTED_TO) {
            Some(at) => (&text[..at], fitted(name, text[at + FITTED_TO.len()..].trim())?),
            None => stated(text).unwrap_or((text, Provenance::Set)),
        };
        self.given[row] = Some((self.table[row].parse(value)?, status));
        Ok(())
    }

    /// The table whose defaults are these values, with their statuses.
    pub(super) fn as_table(&self) -> Vec<Spec> {
        let rows = self.table.iter().zip(self.parameters());
        rows.map(|(spec, it)| Spec { default: it.value, status: it.status, ..spec.clone() })
            .collect()
    }

    /// Gives a parameter the least value that it can have, if the table has it.
    pub(super) fn set_least(&mut self, name: &str) {
        if let Some(row) = self.row(name) {
            self.given[row] = Some((*self.table[row].range.start(), Provenance::Set));
        }
    }

    /// "did you mean ...? " for a name that is a slip of one in the table; otherwise empty.
    pub(super) fn suggest(&self, name: &str) -> String {
        let last = name.rsplit('.').next().unwrap_or(name);
        let near: Vec<&str> = (self.table.iter().map(|spec| spec.name))
            .filter(|known| known.ends_with(&format!(".{last}")) || is_slip(name, known))
            .collect();
        if near.is_empty() {
            String::new()
        } else {
            format!("did you mean {}? ", near.join(" or "))
        }
    }

    pub(super) fn parameters(&self) -> Vec<Parameter> {
        (0..self.table.len()).map(|row| self.parameter(row)).collect()
    }

    /// A parameter that only some families have.
    pub(super) fn find(&self, name: &str) -> Option<Parameter> {
        self.row(name).map(|row| self.parameter(row))
    }

    pub(super) fn is_changed(&self, name: &str) -> bool {
        self.find(name).is_some_and(|parameter| parameter.is_changed)
    }

    /// A parameter of the table, in its unit.
    pub(super) fn value(&self, name: &str) -> f64 {
        self.find(name).expect("a family reads only its own table").value
    }

    /// A parameter that is in nanoseconds.
    pub(super) fn duration(&self, name: &str) -> Duration {
        Duration::from_secs_f64(self.value(name) / 1e9)
    }

    /// A parameter that is in megabytes a second.
    pub(super) fn bandwidth(&self, name: &str) -> Rate {
        Rate::per_second(self.value(name) * 1e6)
    }

    fn row(&self, name: &str) -> Option<usize> {
        self.table.iter().position(|spec| spec.name == name)
    }

    /// A value that only repeats the default keeps the default's status, unless it was fitted.
    fn parameter(&self, row: usize) -> Parameter {
        let spec = &self.table[row];
        let usual = match self.bare && spec.software {
            true => (0.0, Provenance::Bare),
            false => (spec.default, spec.status),
        };
        let given = self.given[row].filter(|&given| given != (usual.0, Provenance::Set));
        let (value, status) = given.unwrap_or(usual);
        let source = match status {
            Provenance::Published | Provenance::Fitted(_) if given.is_some() => GIVEN,
            Provenance::Published | Provenance::Fitted(_) => spec.source.unwrap_or(self.source),
            Provenance::Unconfirmed => "commonly quoted",
            Provenance::Assumed => "assumed",
            Provenance::Set | Provenance::Bare => GIVEN,
        };
        Parameter {
            name: spec.name,
            value,
            unit: spec.unit.symbol(),
            status,
            source,
            meaning: spec.meaning,
            is_changed: value != usual.0,
        }
    }
}

/// What a value was fitted to makes no difference.
impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        let values = |all: &Self| all.parameters().into_iter().map(|it| (it.name, it.value));
        self.bare == other.bare && values(self).eq(values(other))
    }
}

/// Splits a text such as `25 GB/s published` into its value and its status.
fn stated(text: &str) -> Option<(&str, Provenance)> {
    let (value, word) = text.trim_end().rsplit_once(' ')?;
    let status = STATUSES.into_iter().find(|status| word.eq_ignore_ascii_case(&status.to_string()));
    Some((value, status?))
}

/// The status of a value that a text or file says was fitted to `measurement`.
fn fitted(name: &str, measurement: &str) -> Result<Provenance, Problem> {
    const LONGEST: usize = 200;
    /// A status holds a static text. Each is kept once, however often it is read.
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

    let is_plain = |c: char| !c.is_control() && !matches!(c, '"' | '\\');
    if !(1..=LONGEST).contains(&measurement.len()) || !measurement.chars().all(is_plain) {
        return Err(format!(
            "{name} cannot be fitted to {}: name the measurement in up to {LONGEST} bytes, without \
             quotes or backslashes",
            quoted(measurement)
        ));
    }
    let mut known = KNOWN.lock();
    let text = known.get(measurement).copied().unwrap_or_else(|| measurement.to_owned().leak());
    known.insert(text);
    Ok(Provenance::Fitted(text))
}

/// Whether two names differ only in one run of at most two letters.
fn is_slip(a: &str, b: &str) -> bool {
    let same = |(x, y): &(u8, u8)| x == y;
    let start = a.bytes().zip(b.bytes()).take_while(same).count();
    let end = a.bytes().rev().zip(b.bytes().rev()).take_while(same).count();
    start + end + 2 >= a.len().max(b.len()) && a.len().abs_diff(b.len()) <= 2
}
