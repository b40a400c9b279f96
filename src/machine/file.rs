//! Machine files: a machine text and any of its parameters, in TOML.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::family::Item;
use super::settings::{FITTED_TO, GIVEN, STATUSES};
use super::toml_file::{FORMAT, Scalar, Table, TomlFile, Value, required};
use super::{Draft, Located, Machine, Problem, Provenance, quoted};
use crate::error::Result;

/// The keys that every machine's file may have.
#[derive(Deserialize)]
struct Head {
    machine: Option<Spanned<Scalar>>,
    topology: Option<Value<IgnoredAny, Lists>>,
}

/// Each item of a list is a name or a table.
type Lists = Table<Value<Value<IgnoredAny, Table<Scalar>>>>;

/// All keys. Those that [`Head`] lacks are tables of parameters, which depend on the family.
type Parameters = Table<Value<IgnoredAny, Table<Value>>>;

const EXAMPLE: &str = "hop = \"100 ns\"";

/// Splits a text such as `mine.toml:64,ppn=4` into the path and what follows it.
pub(super) fn split(text: &str) -> Option<(&Path, &str)> {
    let lower = text.to_ascii_lowercase();
    let ends = lower.match_indices(".toml").map(|(at, found)| text.split_at(at + found.len()));
    ends.map(|(path, rest)| (Path::new(path), rest)).find(|it| it.1.starts_with([':', ',']))
}

/// `changes` is empty, or has a colon and another size, or options after commas, or both.
pub(super) fn read(path: &Path, changes: &str) -> Result<Machine> {
    let file = TomlFile::read(path, "machine", EXAMPLE)?.in_decimal();
    let (size, options) = changes.split_once(',').unwrap_or((changes, ""));
    let machine = parse(&file, size).and_then(|(draft, base)| {
        let of_changes = |problem| format!("bad {} after its name: {problem}", quoted(changes));
        let draft = draft.overridden_by(options).map_err(of_changes)?;
        draft.finish().map_err(|own| match own.offset {
            Some(_) => own,
            None if changes.is_empty() => of_base(&base, own.problem),
            None => format!("with {}: {}", quoted(changes), own.problem).into(),
        })
    });
    machine.map_err(|problem| file.error(problem))
}

/// What a file that is part of the program says.
pub(super) fn draft_of(name: &str, text: &str) -> Result<Draft> {
    let file = TomlFile::built_in(name, text, EXAMPLE);
    parse(&file, "").map(|(draft, _)| draft).map_err(|problem| file.error(problem))
}

fn of_base(base: &Spanned<Scalar>, problem: Problem) -> Located {
    Located::at(base, format!("bad machine {}: {problem}", quoted(&base.get_ref().0)))
}

/// Also gives the file's machine text. A `size`, with its colon, replaces the one in that text.
fn parse(file: &TomlFile, size: &str) -> Result<(Draft, Spanned<Scalar>), Located> {
    let Head { machine, topology } = file.parse()?;
    let base = required(machine, "machine", "\"bgl:8x8x8\"")?;
    let Scalar(text) = base.get_ref();
    let mut draft = if size.is_empty() {
        Draft::parse(text).map_err(|problem| of_base(&base, problem))?
    } else {
        let (head, options) = text.split_once(',').unwrap_or((text, ""));
        let name = head.split_once(':').map_or(head, |(name, _)| name);
        Draft::parse(&format!("{name}{size},{options}"))?
    };

    let lists = if let Some(Value::Table(lists)) = topology { lists } else { Lists::new() };
    for (name, list) in in_file_order(lists) {
        let Value::List(items) = list else {
            let problem =
                format!("in [topology], {} must be a list, in [brackets]", quoted(name.get_ref()));
            return Err(Located::at(&name, problem));
        };
        let items = items.into_iter().map(item).collect::<Result<_, _>>()?;
        draft.family.set_list(name.get_ref(), items).map_err(|why| Located::at(&name, why))?;
    }
    let mut given = BTreeSet::new();
    let mut set_once = |name: &str, value: Value| match given.insert(name.to_owned()) {
        true => set(&mut draft, name, value),
        false => Err(format!("{} is given twice; keep one", name.escape_debug())),
    };
    for (key, value) in in_file_order(file.parse::<Parameters>()?) {
        match (key.get_ref().as_str(), value) {
            ("format" | "machine", _) | ("topology", Value::Table(_)) => {}
            (table, Value::Table(parameters)) => {
                for (key, value) in in_file_order(parameters) {
                    let name = format!("{table}.{}", key.get_ref());
                    set_once(&name, value).map_err(|why| Located::at(&key, why))?;
                }
            }
            (name, Value::Scalar(text)) => {
                set_once(name, Value::Scalar(text)).map_err(|why| Located::at(&key, why))?;
            }
            (name, Value::List(list)) => {
                set_once(name, Value::List(list)).map_err(|why| Located::at(&key, why))?;
            }
        }
    }
    Ok((draft, base))
}

/// So that of several mistakes, the first is reported.
fn in_file_order<V>(table: Table<V>) -> Vec<(Spanned<String>, V)> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

fn set(draft: &mut Draft, name: &str, value: Value) -> Result<(), String> {
    match value {
        Value::Scalar(text) if name.contains('.') => draft.set(name, Some(&text)),
        Value::Scalar(_) => Err(format!(
            "there is no key {}; {}a parameter goes in its [table], and an option in the text, as \
             in machine = \"bgl:8x8x8,mesh\"",
            quoted(name),
            draft.settings.suggest(name)
        )),
        _ => Err(format!("{} must be one number, or a text in quotes", quoted(name))),
    }
}

fn item(entry: Spanned<Value<IgnoredAny, Table<Scalar>>>) -> Result<Item, Located> {
    let offset = Some(entry.span().start);
    let fields = match entry.into_inner() {
        Value::Scalar(name) => vec![("name".to_owned(), name)],
        Value::Table(table) => {
            table.into_iter().map(|(key, Scalar(value))| (key.into_inner(), value)).collect()
        }
        Value::List(_) => {
            let problem = "an item is a name in quotes, or a table in {braces}".to_owned();
            return Err(Located { offset, problem });
        }
    };
    Ok(Item { offset, fields })
}

pub(super) fn write(machine: &Machine) -> String {
    let mut text = format!("format = {FORMAT}\nmachine = \"{}\"\n", machine.outline());
    text += &machine.family.listing_as_toml();
    let mut current = "";
    for parameter in machine.parameters() {
        let (table, key) = parameter.name.split_once('.').unwrap_or(("", parameter.name));
        if table != current {
            text += &format!("\n[{table}]\n");
            current = table;
        }
        if let (Provenance::Fitted(to), GIVEN) = (parameter.status, parameter.source) {
            let value = format!("{} {}", parameter.value, parameter.unit);
            let value = value.trim();
            text += &format!("{key} = \"{value}{FITTED_TO}{to}\"  # {}\n", parameter.meaning);
            continue;
        }
        let line = match parameter.unit {
            unit if (parameter.is_changed || parameter.source == GIVEN)
                && STATUSES.contains(&parameter.status) =>
            {
                let value = format!("{} {unit}", parameter.value);
                format!("{key} = \"{} {}\"", value.trim(), parameter.status)
            }
            "" => format!("{key} = {}", parameter.value),
            unit => format!("{key} = \"{} {unit}\"", parameter.value),
        };
        text += &format!("{line:<32} # {} ({})\n", parameter.meaning, parameter.status);
    }
    text
}
