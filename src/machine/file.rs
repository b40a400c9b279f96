//! Machine files: a machine text and any of its parameters, in TOML.

use std::io::Read;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Machine, Problem, normal, quoted};
use crate::error::{Error, Result};

const FORMAT: &str = "1";
const MOST_BYTES: u64 = 1 << 20;

/// A problem, and the byte of the file where it starts if it has a place.
type Flaw = (Option<usize>, Problem);

/// One `name = value` of a file, with the names of its tables in front.
struct Entry {
    name: String,
    value: String,
    offset: usize,
}

pub(super) fn read(path: &Path) -> Result<Machine> {
    let name = path.display();
    let text = load(path)
        .map_err(|why| Error::Config(format!("cannot read the machine file {name}: {why}")))?;
    parse(&text).map_err(|(offset, problem)| {
        let line = offset.map(|offset| {
            let breaks = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            format!(", line {}", breaks + 1)
        });
        Error::Config(format!("{name}{}: {problem}", line.unwrap_or_default()))
    })
}

/// The file's text, whatever byte order mark and line ends an editor gave it.
fn load(path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err("it is longer than 1 MiB, the most that a machine file can be".into());
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    // A byte of another encoding is harmless in a comment, and no name or value can match it.
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    };
    // Text copied from a web page has no-break spaces.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

fn parse(text: &str) -> Result<Machine, Flaw> {
    let table = DeTable::parse(text).map_err(|error| {
        let problem = format!(
            "this is not TOML ({}); a line looks like hop = \"100 ns\", with plain quotes",
            error.message().trim()
        );
        (error.span().map(|span| span.start), problem)
    })?;
    let mut entries = Vec::new();
    // The version comes first: a later format may allow what this one does not.
    let misshapen = flatten("", table.get_ref(), &mut entries);
    entries.sort_by_key(|entry| entry.offset);

    let find = |name: &str, example: &str| {
        let missing = || format!("put {name} = {example} at the top, before any [table]");
        entries.iter().find(|entry| entry.name == name).ok_or_else(|| (None, missing()))
    };
    let format = find("format", FORMAT)?;
    if format.value != FORMAT {
        let problem = format!("this version reads format {FORMAT}, not {}", quoted(&format.value));
        return Err((Some(format.offset), problem));
    }
    if let Some(flaw) = misshapen {
        return Err(flaw);
    }
    let base = find("machine", "\"bgl:8x8x8\"")?;
    let mut machine = Machine::from_text(&base.value).map_err(|problem| {
        (Some(base.offset), format!("bad machine {}: {problem}", quoted(&base.value)))
    })?;
    for (index, Entry { name, value, offset }) in entries.iter().enumerate() {
        let outcome = match name.as_str() {
            _ if entries[..index].iter().any(|earlier| earlier.name == *name) => {
                Err(format!("{name} is given twice; keep one"))
            }
            "format" | "machine" => Ok(()),
            _ if name.contains('.') => machine.apply(name, Some(value)),
            _ => Err(format!(
                "there is no key {}; {}a parameter goes in its [table], and an option in the \
                 text, as in machine = \"bgl:8x8x8,mesh\"",
                quoted(name),
                machine.settings.suggest(name)
            )),
        };
        outcome.map_err(|problem| (Some(*offset), problem))?;
    }
    Ok(machine)
}

/// Lists the plain values, and gives the flaw of one value that is not plain, if there is one.
fn flatten(prefix: &str, table: &DeTable<'_>, entries: &mut Vec<Entry>) -> Option<Flaw> {
    let mut flaw = None;
    for (key, value) in table {
        let (name, offset) = (format!("{prefix}{}", normal(key.get_ref())), key.span().start);
        let value = match value.get_ref() {
            DeValue::Table(inner) if prefix.is_empty() => {
                flaw = flaw.or(flatten(&format!("{name}."), inner, entries));
                continue;
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(truth) => truth.to_string(),
            _ => {
                let problem = format!("{} must be one number, or a text in quotes", quoted(&name));
                flaw.get_or_insert((Some(offset), problem));
                continue;
            }
        };
        entries.push(Entry { name, value, offset });
    }
    flaw
}

pub(super) fn write(machine: &Machine) -> String {
    let mut text = format!("format = {FORMAT}\nmachine = \"{}\"\n", machine.outline());
    let mut current = "";
    for parameter in machine.parameters() {
        let (table, key) = parameter.name.split_once('.').unwrap_or(("", parameter.name));
        if table != current {
            text += &format!("\n[{table}]\n");
            current = table;
        }
        let line = match parameter.unit {
            "" => format!("{key} = {}", parameter.value),
            unit => format!("{key} = \"{} {unit}\"", parameter.value),
        };
        text += &format!("{line:<32} # {} ({})\n", parameter.meaning, parameter.status);
    }
    text
}
