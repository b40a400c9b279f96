//! What the TOML files that users write have in common: machine files and jobs files.
//!
//! They start with `format = 1`, their keys may be in any case, a number may stand in quotes, and
//! an error names its line.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, IgnoredAny, MapAccess, SeqAccess};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Located, Problem, normal, quoted, text_file};
use crate::error::{Error, Result};

pub(super) const FORMAT: &str = "1";
const MOST_MIB: u64 = 1;

/// A file that has been read, and not yet parsed.
pub(crate) struct TomlFile {
    name: String,
    text: String,
    /// A line that such a file could have, for a user who has not written TOML.
    example: &'static str,
    /// Whether `0x10` reads as `16`, and not as it is written.
    is_decimal: bool,
}

impl TomlFile {
    /// `kind` is what messages call it, such as `machine`.
    pub(crate) fn read(path: &Path, kind: &str, example: &'static str) -> Result<Self> {
        let name = path.display().to_string();
        let text = text_file::read(path, MOST_MIB)
            .map_err(|why| Error::Config(format!("cannot read the {kind} file {name}: {why}")))?;
        Ok(Self { name, text, example, is_decimal: false })
    }

    /// A file that is part of the program.
    pub(super) fn built_in(name: &str, text: &str, example: &'static str) -> Self {
        Self { name: name.into(), text: text.into(), example, is_decimal: false }
    }

    /// Has whole numbers read in decimal, whatever base they are written in.
    pub(super) fn in_decimal(self) -> Self {
        Self { is_decimal: true, ..self }
    }

    /// The file as a `T`, with every key in lower case, and every number as text.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Located> {
        #[derive(Deserialize)]
        struct Version {
            format: Option<Spanned<Scalar>>,
        }

        let mut table = DeTable::parse(&self.text).map_err(|error| {
            let (why, example) = (error.message().trim(), self.example);
            let problem =
                format!("this is not TOML ({why}); a line looks like {example}, with plain quotes");
            Located { offset: error.span().map(|span| span.start), problem }
        })?;
        fold_case(table.get_mut(), "")?;
        table.get_mut().iter_mut().for_each(|(_, value)| self.quote_numbers(value.get_mut()));
        // The version comes first: a later format may allow what this one does not.
        let format = required(deserialize::<Version>(table.clone())?.format, "format", FORMAT)?;
        match format.get_ref().0.as_str() {
            FORMAT => deserialize(table),
            other => Err(Located::at(
                &format,
                format!("this version reads format {FORMAT}, not {}", quoted(other)),
            )),
        }
    }

    /// A number may be a name or an argument of a command, so `1e3` must not become `1000.0`.
    fn quote_numbers(&self, value: &mut DeValue<'_>) {
        let text = match value {
            DeValue::Integer(it) => match i64::from_str_radix(it.as_str(), it.radix()) {
                Ok(number) if self.is_decimal => number.to_string(),
                _ => it.to_string(),
            },
            DeValue::Float(number) => number.to_string(),
            DeValue::Array(items) => {
                return items.iter_mut().for_each(|item| self.quote_numbers(item.get_mut()));
            }
            DeValue::Table(table) => {
                return table.iter_mut().for_each(|(_, item)| self.quote_numbers(item.get_mut()));
            }
            _ => return,
        };
        *value = DeValue::String(text.into());
    }

    /// The number of the line that has a byte.
    pub(crate) fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    pub(crate) fn error(&self, Located { offset, problem }: Located) -> Error {
        let line = offset.map(|offset| format!(", line {}", self.line(offset)));
        Error::Config(format!("{}{}: {problem}", self.name, line.unwrap_or_default()))
    }
}

/// Reads a file of a `kind` as a `T`, and has `check` make something of that.
pub fn read_toml<T: DeserializeOwned, U>(
    path: &Path,
    kind: &str,
    example: &'static str,
    check: impl FnOnce(T) -> Result<U, Located>,
) -> Result<U> {
    let file = TomlFile::read(path, kind, example)?;
    file.parse().and_then(check).map_err(|problem| file.error(problem))
}

impl Located {
    /// A problem with the value at `place`.
    pub fn at<T>(place: &Spanned<T>, problem: impl ToString) -> Self {
        Self { offset: Some(place.span().start), problem: problem.to_string() }
    }
}

/// The value of a key that every such file has at its top.
pub(crate) fn required<T>(value: Option<T>, key: &str, example: &str) -> Result<T, Located> {
    value.ok_or_else(|| format!("put {key} = {example} at the top, before any [table]").into())
}

fn deserialize<T: DeserializeOwned>(table: Spanned<DeTable<'_>>) -> Result<T, Located> {
    T::deserialize(toml::Deserializer::from(table)).map_err(|error| Located {
        offset: error.span().map(|span| span.start),
        problem: error.message().trim().replace(char::is_control, "?"),
    })
}

/// Puts every key in lower case. Tables that then have one name become one.
fn fold_case(table: &mut DeTable<'_>, prefix: &str) -> Result<(), Located> {
    let mut entries: Vec<_> = std::mem::take(table).into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, mut value) in entries {
        let name = normal(key.get_ref());
        let path = format!("{prefix}{name}");
        match value.get_mut() {
            DeValue::Table(inner) => fold_case(inner, &format!("{path}."))?,
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    if let DeValue::Table(inner) = item.get_mut() {
                        fold_case(inner, "")?;
                    }
                }
            }
            _ => {}
        }
        insert(table, Spanned::new(key.span(), name.into()), value, &path)?;
    }
    Ok(())
}

fn insert<'a>(
    table: &mut DeTable<'a>,
    key: Spanned<toml::de::DeString<'a>>,
    value: Spanned<DeValue<'a>>,
    path: &str,
) -> Result<(), Located> {
    let Some(earlier) = table.get_mut(&key) else {
        table.insert(key, value);
        return Ok(());
    };
    match (earlier.get_mut(), value.into_inner()) {
        (DeValue::Table(earlier), DeValue::Table(more)) => {
            more.into_iter().try_for_each(|(key, value)| {
                let path = format!("{path}.{}", key.get_ref());
                insert(earlier, key, value, &path)
            })
        }
        _ => Err(Located::at(&key, format!("{} is given twice; keep one", path.escape_debug()))),
    }
}

/// A table whose keys are not known in advance.
pub(super) type Table<V> = BTreeMap<Spanned<String>, V>;

/// A value that may have several forms: a list of `L`, a table that is a `T`, or neither. Serde's
/// untagged enums would lose the lines of what is inside.
pub(crate) enum Value<L = IgnoredAny, T = IgnoredAny> {
    /// A number, a text or a truth value, as text. Units and ranges are checked later.
    Scalar(String),
    List(Vec<Spanned<L>>),
    Table(T),
}

/// A value that is neither a list nor a table.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Scalar(pub String);

impl TryFrom<Value> for Scalar {
    type Error = Problem;

    fn try_from(value: Value) -> Result<Self, Problem> {
        match value {
            Value::Scalar(text) => Ok(Self(text)),
            _ => Err("this must be one number, or a text in quotes".into()),
        }
    }
}

impl<'de, L: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for Value<L, T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

struct Visitor<L, T>(PhantomData<(L, T)>);

impl<'de, L: Deserialize<'de>, T: Deserialize<'de>> de::Visitor<'de> for Visitor<L, T> {
    type Value = Value<L, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, or a text in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Value::Scalar(text.to_owned()))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Self::Value, E> {
        Ok(Value::Scalar(truth.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Value::Table)
    }
}
