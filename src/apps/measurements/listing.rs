//! The text that OSU's and Intel's benchmarks print: a title, a line of column heads, and then a
//! line of numbers for each size. A job's log may hold many such tables, among other lines.

use super::{Measurements, Point, Problem, Series, imb, osu};
use crate::apps::bench::{Pattern, Summand};

/// What a line of text between the numbers says.
pub(super) enum Line {
    /// A benchmark starts. Without a pattern it is skipped.
    Title { name: String, pattern: Option<Pattern> },
    /// The rows follow. Each starts with its size, unless it is a barrier's.
    Heads(Column),
    /// The type of the elements, if it is one that `bench` sums.
    Datatype(Option<Summand>),
    /// How many ranks took part, unless the line is damaged.
    Processes(Option<usize>),
}

/// Where a row has its measurement, counted from 0.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Micros(usize),
    MegabytesASecond(usize),
}

/// The benchmark that is being read.
struct Table {
    name: String,
    series: Series,
    column: Option<Column>,
    /// The words of a row, once one has come.
    width: Option<usize>,
}

impl Table {
    fn new(name: String, series: Series) -> Self {
        Self { name, series, column: None, width: None }
    }
}

/// Whether a word is a launcher's label of a rank's line, such as `0:` or `[0]`.
fn is_label(word: &str) -> bool {
    let rank = word.strip_suffix(':').or_else(|| word.strip_prefix('[')?.strip_suffix(']'));
    rank.is_some_and(|rank| rank.parse::<u32>().is_ok())
}

pub(super) fn parse(text: &str) -> Result<Measurements, Problem> {
    let (mut found, mut table) = (Measurements::default(), None::<Table>);
    for (number, line) in (1..).zip(text.lines()) {
        let words: Vec<String> = line.split_whitespace().map(str::to_lowercase).collect();
        let words: Vec<&str> =
            words.iter().map(String::as_str).skip_while(|word| is_label(word)).collect();
        let line = osu::line(&words).or_else(|| imb::line(&words));
        // A comment ends the rows. OSU then goes on under the same title, if it has more datatypes.
        if words.first().is_some_and(|word| word.starts_with('#'))
            && let Some(ended) = table.take_if(|table| table.width.is_some())
        {
            let again = Table::new(ended.name.clone(), Series::new(number, ended.series.pattern));
            table = matches!(line, Some(Line::Datatype(_))).then_some(again);
            found.close(Some(ended))?;
        }
        match line {
            Some(Line::Title { name, pattern }) => {
                found.close(table.take())?;
                match pattern.map(|pattern| Series::new(number, pattern)) {
                    Some(series) => table = Some(Table::new(name, series)),
                    None => found.skip(name),
                }
            }
            Some(Line::Datatype(Some(summand))) => {
                table.iter_mut().for_each(|it| it.series.summand = summand)
            }
            Some(Line::Datatype(None)) => {
                let sum = table.take_if(|table| table.series.pattern.is_sum());
                sum.into_iter()
                    .for_each(|it| found.skip(format!("{} of another datatype", it.name)));
            }
            Some(Line::Heads(column)) => table.iter_mut().for_each(|it| it.column = Some(column)),
            Some(Line::Processes(None)) => {
                return Err((number, "#processes must be a count".into()));
            }
            Some(Line::Processes(ranks)) => table.iter_mut().for_each(|it| it.series.ranks = ranks),
            None => {
                let row = table.as_mut().map_or(Ok(()), |table| table.take_row(&words));
                row.map_err(|problem| (number, problem))?;
            }
        }
    }
    found.close(table)?;
    Ok(found)
}

impl Table {
    /// Takes a line if it is a row. Any other is of the job's script or its launcher.
    fn take_row(&mut self, words: &[&str]) -> Result<(), String> {
        // Some locales print a decimal comma.
        let number = |word: &&str| word.replace(',', ".").parse::<f64>().ok();
        let Some(column @ (Column::Micros(at) | Column::MegabytesASecond(at))) = self.column else {
            return Ok(());
        };
        let is_barrier = self.series.pattern == Pattern::Barrier;
        let bytes = if is_barrier { Some(0) } else { words.first().and_then(|it| it.parse().ok()) };
        let numbers: Vec<f64> = words.iter().map_while(number).collect();
        let (Some(bytes), Some(&value)) = (bytes, numbers.get(at)) else { return Ok(()) };
        // All rows have as many words as the first, and their sizes rise.
        let is_next = self.series.points.last().is_none_or(|last| last.bytes < bytes);
        if *self.width.get_or_insert(words.len()) != words.len() || !is_next {
            return Ok(());
        }
        // Libraries return from an empty collective at once, and a stream of nothing has no rate.
        if bytes == 0 && !matches!(self.series.pattern, Pattern::Pingpong | Pattern::Barrier) {
            return Ok(());
        }
        let micros = match column {
            Column::Micros(_) => value,
            Column::MegabytesASecond(_) => bytes as f64 / value,
        };
        if !(micros.is_finite() && micros > 0.0) {
            return Err(format!("{value} cannot be a result of {}; remove this row", self.name));
        }
        self.series.points.push(Point { bytes, micros });
        Ok(())
    }
}

impl Measurements {
    fn close(&mut self, table: Option<Table>) -> Result<(), Problem> {
        match table {
            Some(Table { name, series, column: None, .. }) => Err((
                series.line,
                format!("{name} has no line of column heads; give the output as it was printed"),
            )),
            Some(Table { name, series, .. }) if series.points.is_empty() => {
                self.skip(format!("{name} without rows"));
                Ok(())
            }
            table => {
                self.series.extend(table.map(|table| table.series));
                Ok(())
            }
        }
    }

    fn skip(&mut self, name: String) {
        let name = name.escape_debug().take(80).collect();
        if !self.skipped.contains(&name) {
            self.skipped.push(name);
        }
    }
}
