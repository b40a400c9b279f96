//! Reading and writing the items of a listed topology.
//!
//! In a file an item is a table. In a text it is `key=value` words, with `;` between items.

use std::collections::BTreeMap;

use super::family::Item;
use super::{Located, Problem, normal, quoted};

pub(super) const LISTS: [&str; 3] = ["switches", "hosts", "links"];
const LONGEST_NAME: usize = 40;

/// The keys and values of an item that is to be written.
pub(super) type Fields = Vec<(&'static str, String)>;

/// The items of each of [`LISTS`] that has been given, until they are read.
#[derive(Default)]
pub(super) struct Lists([Option<Vec<Item>>; 3]);

impl Lists {
    pub(super) fn set(&mut self, name: &str, items: Vec<Item>) -> Result<(), Problem> {
        let unknown =
            || format!("a topology lists switches, hosts and links, not {}", quoted(name));
        let index = LISTS.iter().position(|&list| list == name).ok_or_else(unknown)?;
        match self.0[index].replace(items) {
            Some(_) => Err(format!("{name} is given twice; keep one")),
            None => Ok(()),
        }
    }

    /// `None` if no list was given.
    pub(super) fn take(&mut self) -> Option<[Vec<Item>; 3]> {
        let lists = std::mem::take(&mut self.0);
        lists.iter().any(Option::is_some).then(|| lists.map(Option::unwrap_or_default))
    }
}

/// The switches that have been read.
pub(super) struct Switches {
    pub names: Vec<String>,
    numbers: BTreeMap<String, usize>,
}

impl Switches {
    /// Reads a list that may have at `most` that many.
    pub(super) fn read(items: &[Item], most: usize) -> Result<Self, Located> {
        let mut numbers = BTreeMap::new();
        let names = read_each(items, |item| {
            item.only("a switch", &["name"])?;
            let name = name(item.get("name").unwrap_or_default())?;
            if numbers.len() == most {
                return Err(format!("a network can have at most {most} switches"));
            } else if numbers.insert(name.clone(), numbers.len()).is_some() {
                return Err(format!("the switch `{name}` is given twice; keep one"));
            }
            Ok(name)
        })?;
        Ok(Self { names, numbers })
    }

    /// The number and the name of the switch that an item's `key` names.
    pub(super) fn find(&self, item: &Item, key: &str) -> Result<(usize, String), Problem> {
        let name =
            normal(item.get(key).ok_or_else(|| format!("add {key} = \"NAME\", to name a switch"))?);
        let unknown =
            || format!("there is no switch {}; add it to the list of switches", quoted(&name));
        Ok((*self.numbers.get(&name).ok_or_else(unknown)?, name))
    }
}

/// Reads items in order. A problem gets the place of its item.
pub(super) fn read_each<T>(
    items: &[Item],
    mut read: impl FnMut(&Item) -> Result<T, Problem>,
) -> Result<Vec<T>, Located> {
    let located =
        |item: &Item| read(item).map_err(|problem| Located { offset: item.offset, problem });
    items.iter().map(located).collect()
}

impl Item {
    pub(super) fn list_of_text(text: &str) -> Vec<Self> {
        let field = |word: &str| {
            let (key, value) = word.split_once('=').unwrap_or(("name", word));
            (normal(key), value.to_owned())
        };
        let item = |text: &str| Self {
            offset: None,
            fields: text.split_whitespace().map(field).collect(),
        };
        text.split(';').map(item).filter(|item| !item.fields.is_empty()).collect()
    }

    pub(super) fn only(&self, what: &str, keys: &[&str]) -> Result<(), Problem> {
        for (index, (key, _)) in self.fields.iter().enumerate() {
            if !keys.contains(&key.as_str()) {
                return Err(format!("{what} has {}, and no {}", keys.join(", "), quoted(key)));
            } else if self.fields[..index].iter().any(|(earlier, _)| earlier == key) {
                return Err(format!("{key} is given twice; keep one"));
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }
}

/// The name of a switch or a link, in its one spelling.
pub(super) fn name(text: &str) -> Result<String, Problem> {
    let name = normal(text);
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let is_a_host = name.strip_prefix('h').is_some_and(|rest| rest.parse::<u64>().is_ok());
    if !is_plain || !(1..=LONGEST_NAME).contains(&name.chars().count()) {
        Err(format!(
            "{} is no name; use 1 to {LONGEST_NAME} letters, digits, `_`, `-` or `.`",
            quoted(text)
        ))
    } else if is_a_host {
        Err(format!("`{name}` is the name of a host; choose another"))
    } else {
        Ok(name)
    }
}

/// The [`LISTS`] as options of a text, with a comma before each.
pub(super) fn lists_as_text(lists: &[Vec<Fields>; 3]) -> String {
    let item = |fields: &Fields| match &fields[..] {
        [(_, name)] => name.clone(),
        _ => {
            fields.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
        }
    };
    let lists = LISTS.iter().zip(lists);
    lists
        .map(|(name, items)| {
            format!(",{name}={}", items.iter().map(item).collect::<Vec<_>>().join(";"))
        })
        .collect()
}

/// The [`LISTS`] as the `[topology]` of a file.
pub(super) fn lists_as_toml(lists: &[Vec<Fields>; 3]) -> String {
    let field = |(key, value): &(&str, String)| match *key {
        "count" => format!("{key} = {value}"),
        _ => format!("{key} = \"{value}\""),
    };
    let item = |fields: &Fields| match &fields[..] {
        [(_, name)] => format!("  \"{name}\",\n"),
        _ => format!("  {{ {} }},\n", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
    };
    let lists = LISTS.iter().zip(lists);
    let lists = lists.map(|(name, items)| {
        format!("{name} = [\n{}]\n", items.iter().map(item).collect::<String>())
    });
    format!("\n[topology]\n{}", lists.collect::<String>())
}
