//! A machine's text as parts that can be replaced.

use std::fmt;

use midplane::{Machine, Provenance, Result};

/// The options that belong to a job, and not to its system.
const OF_THE_JOB: [&str; 3] = ["ppn", "groups", "nodes"];

/// It parses back to the machine that it came from, with each parameter's status.
#[derive(Clone)]
pub(super) struct MachineText {
    /// The name and the size.
    head: String,
    /// The options and parameters.
    items: Vec<String>,
}

fn name_of(item: &str) -> &str {
    item.split('=').next().unwrap_or(item)
}

impl MachineText {
    pub(super) fn of(machine: &Machine) -> Self {
        let text = machine.to_string();
        let mut pieces = text.split(',').map(str::to_owned);
        let head = pieces.next().unwrap_or_default();
        let plain = Self { head, items: pieces.collect() };
        // The plain text has every value, and no status.
        let unstated = plain.machine().map(|it| it.parameters()).unwrap_or_default();
        let stated = machine.parameters().into_iter().zip(unstated);
        stated.filter(|(own, plain)| own.status != plain.status).fold(plain, |text, (own, _)| {
            let status = match own.status {
                Provenance::Set | Provenance::Bare => String::new(),
                // A comma would end the item.
                status => status.to_string().replace(',', ";"),
            };
            text.with(format!("{}={}{} {status}", own.name, own.value, own.unit))
        })
    }

    /// Another job on the same system. `job` is a size and its options, as in `8,ppn=4`.
    pub(super) fn with_job(mut self, job: &str) -> Self {
        let mut pieces = job.split(',');
        let name = self.head.split(':').next().unwrap_or_default();
        self.head = format!("{name}:{}", pieces.next().unwrap_or_default());
        self.items.retain(|item| !OF_THE_JOB.contains(&name_of(item)));
        pieces.fold(self, |text, option| text.with(option.trim().to_owned()))
    }

    /// Adds an option or a parameter, in place of any of that name.
    pub(super) fn with(mut self, item: String) -> Self {
        self.items.retain(|own| name_of(own) != name_of(&item));
        self.items.push(item);
        self
    }

    pub(super) fn machine(&self) -> Result<Machine> {
        self.to_string().parse()
    }
}

impl fmt::Display for MachineText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head)?;
        self.items.iter().try_for_each(|item| write!(f, ",{item}"))
    }
}
