//! The runs of a comparison: every combination of what is to vary.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::str::FromStr;

use midplane::{Error, Machine, Map, Result};

use super::table::Cell;
use crate::cli::flags::machine_or_default;

/// More would fit neither a table nor a plot, and are probably a mistake.
const MOST: usize = 1000;

/// The values that one parameter is to take.
#[derive(Clone)]
pub struct Variation {
    name: String,
    values: Vec<String>,
}

impl FromStr for Variation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let advice = "write a name and its values, as in torus.hop=50ns,100ns or torus.link=1x,2x";
        let (name, values) = text.split_once('=').ok_or(advice)?;
        let values: Vec<String> = values.split(',').map(|value| value.trim().to_owned()).collect();
        let name = name.trim().to_lowercase();
        let is_whole = !name.is_empty() && !values.iter().any(String::is_empty);
        is_whole.then_some(Self { name, values }).ok_or(advice)
    }
}

/// One run.
#[derive(Clone)]
pub struct Case {
    /// The machine without the settings; `None` for the command's own default.
    pub base: Option<Machine>,
    machine: Option<Machine>,
    ranks: Option<NonZeroUsize>,
    pub map: Option<String>,
    /// The value of each parameter that varies, as the user wrote it.
    pub settings: Vec<Cell>,
}

impl Case {
    pub fn flags(&self) -> Vec<OsString> {
        let flags = [
            self.machine.as_ref().map(|machine| ["--machine".to_owned(), machine.to_string()]),
            self.ranks.map(|ranks| ["-n".to_owned(), ranks.to_string()]),
        ];
        // In one word, since a file's name may start with a hyphen.
        let map = self.map.as_ref().map(|map| format!("--map={map}"));
        flags.into_iter().flatten().flatten().chain(map).map(OsString::from).collect()
    }

    fn with(&self, Variation { name, values }: &Variation, text: &str) -> Result<Self> {
        let name = name.as_str();
        let machine = self.machine.clone().unwrap_or_default();
        let parameter = |of: &Machine| of.parameters().into_iter().find(|it| it.name == name);
        let value = match (factor(text), parameter(&machine)) {
            (None, _) => text.to_owned(),
            (Some(factor), Some(old)) => format!("{}{}", old.value * factor, old.unit),
            (Some(_), None) => {
                return Err(Error::Config(format!(
                    "{machine} has no parameter {name}; `midplane machines {machine}` lists them"
                )));
            }
        };
        let old = machine.to_string();
        let kept = old.split(',').filter(|option| option.split('=').next() != Some(name));
        let machine: Machine =
            format!("{},{name}={value}", kept.collect::<Vec<_>>().join(",")).parse()?;
        // Multiples and values have no common scale but the parameter's own.
        let multiple = factor(text).filter(|_| values.iter().all(|it| factor(it).is_some()));
        let number = multiple.or(parameter(&machine).map(|parameter| parameter.value));
        let mut case = Self { machine: Some(machine), ..self.clone() };
        case.settings.push(Cell { name: name.to_owned(), text: text.to_owned(), number });
        Ok(case)
    }
}

/// Every combination. All are checked here, so that a mistake in the last shows before any runs.
pub fn all(
    machines: &[String],
    ranks: &[NonZeroUsize],
    maps: &[String],
    variations: &[Variation],
) -> Result<Vec<Case>> {
    let counts = variations.iter().map(|variation| variation.values.len());
    let counts = counts.chain([machines.len(), ranks.len(), maps.len()]);
    let problem = match counts.fold(1, |all: usize, count| all.saturating_mul(count.max(1))) {
        1 => Some("there is nothing to compare; repeat --machine or --map, or list values for -n or --vary".to_owned()),
        count if count > MOST => Some(format!("that makes {count} runs; ask for at most {MOST}")),
        _ => None,
    };
    problem.map_or(Ok(()), |problem| Err(Error::Config(problem)))?;
    maps.iter().try_for_each(|map| map.parse::<Map>().map(drop))?;
    let mut machines: Vec<Machine> = machines.iter().map(|it| it.parse()).collect::<Result<_>>()?;
    if machines.is_empty() && !variations.is_empty() {
        machines.push(machine_or_default(std::env::var("MIDPLANE_MACHINE").ok().as_deref())?);
    }

    let mut cases = Vec::new();
    for base in or_none(&machines) {
        for map in or_none(maps) {
            cases.extend(or_none(ranks).into_iter().map(|ranks| Case {
                base: base.clone(),
                machine: base.clone(),
                ranks,
                map: map.clone(),
                settings: Vec::new(),
            }));
        }
    }
    for (index, variation @ Variation { name, values }) in variations.iter().enumerate() {
        if variations[..index].iter().any(|other| other.name == *name) {
            return Err(Error::Config(format!("--vary names {name} twice; join the two lists")));
        }
        let each =
            cases.iter().flat_map(|case| values.iter().map(|value| case.with(variation, value)));
        cases = each.collect::<Result<_>>()?;
    }
    Ok(cases)
}

fn factor(text: &str) -> Option<f64> {
    text.strip_suffix(['x', 'X'])?.parse().ok()
}

fn or_none<T: Clone>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.iter().cloned().map(Some).collect() }
}
