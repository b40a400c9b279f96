//! Measurements as a table with a row for each, as a spreadsheet saves it.

use clap::ValueEnum;
use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Measurements, OverRanks, Point, Problem, Series};
use crate::apps::bench::{Pattern, Summand};

pub(super) const REQUIRED: [&str; 5] = ["machine", "operation", "nodes", "bytes", "us"];

/// The line of column heads, if the first line with anything on it is one.
fn header(text: &str) -> Option<&str> {
    let first = text.lines().find(|line| !line.trim().is_empty())?;
    let lower = first.to_lowercase();
    (lower.contains("operation") && lower.contains("bytes")).then_some(first)
}

pub(super) fn has_header(text: &str) -> bool {
    header(text).is_some()
}

pub(super) fn parse(text: &str) -> Result<Measurements, Problem> {
    let is_separator = |byte: &u8| b",;\t|".contains(byte);
    let separator = header(text).and_then(|line| line.bytes().find(is_separator)).unwrap_or(b',');
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).trim(Trim::All).has_headers(false).flexible(true);
    let (mut heads, mut found) = (Vec::new(), Measurements::default());
    for record in builder.from_reader(text.as_bytes()).into_records() {
        let record = record.map_err(|why| (1, why.to_string()))?;
        // A record's position is that of the empty lines before it.
        let line = record.position().map_or(1, |position| {
            let rest = text.bytes().skip(position.byte() as usize);
            position.line() as usize + rest.take_while(|&byte| byte == b'\n').count()
        });
        if record.iter().all(str::is_empty) {
            continue;
        } else if heads.is_empty() {
            heads = record.iter().map(column_name).collect();
            check(&heads).map_err(|problem| (line, problem))?;
            continue;
        }
        let series = Row { heads: &heads, record: &record, has_decimal_comma: separator != b',' }
            .series(line)
            .map_err(|it| (line, it))?;
        match found.series.last_mut() {
            Some(last) if last.is_continued_by(&series) => last.points.extend(series.points),
            _ => found.series.push(series),
        }
    }
    Ok(found)
}

fn column_name(head: &str) -> String {
    match head.to_lowercase().replace([' ', '-'], "_") {
        short if short == "ppn" => "ranks_per_node".into(),
        name => name,
    }
}

fn check(heads: &[String]) -> Result<(), String> {
    if let Some(name) = REQUIRED.iter().find(|name| !heads.iter().any(|head| head == *name)) {
        return Err(format!("there is no column {name}; a table needs {}", REQUIRED.join(", ")));
    }
    match (1..heads.len()).find(|&at| !heads[at].is_empty() && heads[..at].contains(&heads[at])) {
        Some(at) => Err(format!("there are two columns {:?}; keep one", heads[at])),
        None => Ok(()),
    }
}

impl Series {
    /// Whether `next` differs from it only in its points and its line.
    fn is_continued_by(&self, next: &Self) -> bool {
        let key = |it: &Self| (it.pattern, it.summand, it.over_ranks);
        key(self) == key(next)
            && (&self.system, &self.job, &self.algorithm)
                == (&next.system, &next.job, &next.algorithm)
    }
}

struct Row<'a> {
    heads: &'a [String],
    record: &'a StringRecord,
    /// Beside commas that separate, one in a number would more likely set off thousands.
    has_decimal_comma: bool,
}

impl Row<'_> {
    /// A cell, unless it is empty or the table has no such column.
    fn cell(&self, name: &str) -> Option<&str> {
        let at = self.heads.iter().position(|head| head == name)?;
        self.record.get(at).filter(|text| !text.is_empty())
    }

    /// A cell as `read` understands it. `wanted` says what it should have been.
    fn optional<T>(
        &self,
        name: &str,
        wanted: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |text: &str| {
            read(&text.to_lowercase())
                .ok_or_else(|| format!("{name} must be {wanted}, not {text:.80?}"))
        };
        self.cell(name).map(read).transpose()
    }

    fn required<T>(
        &self,
        name: &str,
        wanted: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, String> {
        self.optional(name, wanted, read)?.ok_or_else(|| format!("{name} is empty; give {wanted}"))
    }

    fn series(&self, line: usize) -> Result<Series, String> {
        if self.record.iter().skip(self.heads.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "the row has more cells than there are columns; put a cell that holds the \
                        separator in quotes"
                    .into(),
            );
        }
        let count = |text: &str| whole(text).filter(|&count| count > 0);
        let nodes = self.required("nodes", "a count", count)?;
        let is_shape = |text: &str| {
            let mut lengths = text.split('x').map(whole);
            lengths.try_fold(1, |all: usize, length| all.checked_mul(length?)) == Some(nodes)
        };
        let shape =
            self.optional("shape", "lengths as in 4x4x2 whose product is nodes", |text| {
                is_shape(text).then(|| text.to_owned())
            })?;
        let mut job = shape.unwrap_or_else(|| nodes.to_string());
        for (column, option) in [("ranks_per_node", "ppn"), ("groups", "groups")] {
            // One of either is the default, also on a machine that has no such option.
            if let Some(count @ 2..) = self.optional(column, "a count", count)? {
                job += &format!(",{option}={count}");
            }
        }

        let pattern = self.required("operation", "a pattern of `midplane bench`", |text| {
            Pattern::from_str(&text.replace('_', "-"), true).ok()
        })?;
        let algorithm = self.cell("algorithm").map(|name| name.to_lowercase().replace('_', "-"));
        let over_ranks = self.optional("over_ranks", "max or avg", |text| match text {
            "max" => Some(OverRanks::Slowest),
            "avg" | "mean" => Some(OverRanks::Mean),
            _ => None,
        })?;
        let summand = self
            .optional("type", "f64, f32, i32 or u8", |text| Summand::from_str(text, true).ok())?;
        let bytes = self.required("bytes", "a whole number", whole)?;
        let micros = self.required("us", "a time above zero", |text| {
            let text = if self.has_decimal_comma { text.replace(',', ".") } else { text.into() };
            text.parse().ok().filter(|&time: &f64| time.is_finite() && time > 0.0)
        })?;
        Ok(Series {
            system: Some(
                self.cell("machine").ok_or("machine is empty; give its name or file")?.into(),
            ),
            job: Some(job),
            algorithm: algorithm.filter(|name| !["default", "auto"].contains(&name.as_str())),
            summand: summand.unwrap_or(Summand::I32),
            over_ranks: over_ranks.unwrap_or(OverRanks::Mean),
            points: vec![Point { bytes, micros }],
            ..Series::new(line, pattern)
        })
    }
}

/// A whole number, which a table with gaps in its column is often saved with as `8.0`.
fn whole(text: &str) -> Option<usize> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
