//! A machine whose text or file is still being read.

use super::family::{Family, REGISTRY};
use super::hybrid::Hybrid;
use super::settings::Settings;
use super::{Located, Machine, Problem, hardware, normal, quoted, switch};

/// What is known of a machine so far. Its parts may not fit each other yet.
pub(super) struct Draft {
    pub family: Box<dyn Family>,
    pub settings: Settings,
    pub hybrid: Option<Hybrid>,
    /// The names that its text has given a value.
    seen: Vec<String>,
}

impl Draft {
    pub(super) fn new(family: impl Family, settings: Settings) -> Self {
        Self { family: Box::new(family), settings, hybrid: None, seen: Vec::new() }
    }

    /// Reads a text such as `bgl:4x4x2,mesh`.
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let (head, options) = text.split_once(',').unwrap_or((text, ""));
        let (name, size) = head.split_once(':').unwrap_or((head, ""));
        let name = normal(name);
        let Some(known) = REGISTRY.iter().find(|known| known.names.contains(&name.as_str())) else {
            let usages = REGISTRY.map(|known| known.usage).join(", ");
            return Err(format!("write {usages}, or the path of a .toml file"));
        };
        (known.start)(&name, size)?.with_options(options)
    }

    /// Takes options and parameters, with commas between them.
    pub(super) fn with_options(mut self, options: &str) -> Result<Self, Problem> {
        for option in options.split(',').filter(|option| !option.trim().is_empty()) {
            let (name, value) = match option.split_once('=') {
                Some((name, value)) => (normal(name), Some(value.trim())),
                None => (normal(option), None),
            };
            if self.seen.contains(&name) {
                return Err(format!("{name} is given twice; keep one"));
            }
            self.set(&name, value)?;
            self.seen.push(name);
        }
        Ok(self)
    }

    /// Takes further options and parameters, which replace those of the same names.
    pub(super) fn overridden_by(mut self, options: &str) -> Result<Self, Problem> {
        self.seen.clear();
        self.with_options(options)
    }

    /// Takes one option or parameter.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Problem> {
        if name == "bare" {
            self.settings.set_bare(switch(name, value)?);
            Ok(())
        } else if Hybrid::owns(name) {
            self.hybrid.get_or_insert_default().set(name, value)
        } else if name.contains('.') {
            self.settings.set(name, value.unwrap_or_default())
        } else if self.family.set_option(name, value)? {
            Ok(())
        } else {
            Err(format!(
                "there is no option {}; {}the options are {}, bare, and PARAMETER=VALUE for any \
                 parameter that `midplane machines MACHINE` lists",
                quoted(name),
                self.settings.suggest(name),
                self.family.options(),
            ))
        }
    }

    /// Checks what can be checked only once all options and parameters are known.
    pub(super) fn finish(self) -> Result<Machine, Located> {
        let Self { mut family, settings, hybrid, .. } = self;
        hybrid.as_ref().map_or(Ok(()), Hybrid::check)?;
        let topology = family.finish(&settings)?;
        let node = family.node(&settings, hybrid.as_ref().map(Hybrid::processors).as_ref());
        if hybrid.is_some() && node.ranks > 1 {
            let option = family.ranks_option(node.ranks as usize);
            let option = option.as_deref().unwrap_or("hybrid, cores and gpus");
            return Err(format!("a hybrid node serves one rank; leave out {option}").into());
        }
        let cores = settings.find("node.cores").filter(|it| it.is_changed);
        if let Some(cores) = cores.filter(|_| hybrid.is_some()).map(|it| it.value) {
            return Err(format!("for a hybrid node, write cores={cores}, not node.cores").into());
        }
        hardware::check(&settings)?;
        Ok(Machine { family: family.into(), settings, hybrid, topology, node })
    }
}
