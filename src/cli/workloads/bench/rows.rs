//! The rows of `bench` as a table, as CSV and as curves.

use midplane::Result;
use midplane::profile::Curves;

use crate::apps::bench::{Included, Line, Row, Skipped};
use crate::apps::name_of;
use crate::cli::colours::Colours;
use crate::cli::output::{self, Column};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Table,
    Csv,
}

/// The rows so far. The first decides on the columns, which are the same for all of a pattern.
pub struct Listing {
    form: Form,
    /// The lines above a table.
    heading: String,
    /// Whether text is printed as it comes.
    is_live: bool,
    /// What has not been printed.
    text: String,
    rows: Vec<Row>,
    skipped: Vec<Skipped>,
    /// How many of those the text has. They wait for the titles, which wait for a row.
    shown: usize,
}

impl Listing {
    pub fn new(form: Form, heading: String, is_live: bool) -> Self {
        let (text, rows, skipped) = Default::default();
        Self { form, heading, is_live, text, rows, skipped, shown: 0 }
    }

    /// Says whether anyone still reads the output.
    pub fn add(&mut self, lines: Vec<Line>) -> Result<bool> {
        for line in lines {
            match line {
                Line::Skipped(skipped) => self.skipped.push(skipped),
                Line::Row(row) => {
                    if self.rows.is_empty() {
                        self.text += &self.titles(&row);
                    }
                    self.show_skipped();
                    self.text += &match self.form {
                        Form::Csv => output::csv_line(fields(&row).into_iter().map(|it| it.1)),
                        Form::Table => {
                            let (columns, cells): (Vec<_>, Vec<_>) =
                                cells(&row).into_iter().unzip();
                            output::line(&columns, cells)
                        }
                    };
                    self.rows.push(row);
                }
            }
        }
        if !self.rows.is_empty() {
            self.show_skipped();
        }
        if self.is_live { output::print_part(&std::mem::take(&mut self.text)) } else { Ok(true) }
    }

    /// The text that has not been printed, and all that it was made from.
    pub fn finish(mut self) -> (String, Vec<Row>, Vec<Skipped>) {
        self.show_skipped();
        (self.text, self.rows, self.skipped)
    }

    fn titles(&self, row: &Row) -> String {
        if self.form == Form::Csv {
            return output::csv_line(fields(row).into_iter().map(|it| it.0));
        }
        let included = match row.barrier {
            Included::None => None,
            Included::Each => Some("a barrier after each call"),
            Included::Last => Some("one barrier, after the last call"),
        };
        let timing =
            included.map(|it| ("timing", format!("includes {it}; --method osu leaves it out")));
        let columns: Vec<_> = cells(row).into_iter().map(|it| it.0).collect();
        let titles = output::line(&columns, columns.iter().map(|it| it.title));
        format!("{}{}\n{titles}", self.heading, output::facts(timing))
    }

    fn show_skipped(&mut self) {
        for Skipped { bytes, algorithm, reason } in &self.skipped[self.shown..] {
            match self.form {
                Form::Table => self.text += &format!("{bytes:>9}  skipped {algorithm}: {reason}\n"),
                Form::Csv => {
                    output::note(format_args!("skipped {algorithm} at {bytes} bytes: {reason}"))
                }
            }
        }
        self.shown = self.skipped.len();
    }

    pub fn curves(&self) -> [Curves; 2] {
        let mut latency = Curves::new("Latency by algorithm", "bytes", "us");
        let mut bandwidth = Curves::new("Bandwidth by algorithm", "bytes", "MB/s");
        let mut colours = Colours::default();
        for row in &self.rows {
            for (chart, y) in [(&mut latency, row.latency_us), (&mut bandwidth, row.bandwidth_mb_s)]
            {
                chart.add(&row.algorithm, row.bytes as f64, y);
                chart.colour(&row.algorithm, colours.of(&row.algorithm));
            }
        }
        [latency, bandwidth]
    }
}

/// The keys of a row in JSON, with their values. Numbers keep all their digits.
fn fields(row: &Row) -> Vec<(&'static str, String)> {
    let number = |(key, value): (&'static str, f64)| (key, value.to_string());
    let mut fields = vec![("bytes", row.bytes.to_string()), ("iters", row.iters.to_string())];
    fields.push(number(("latency_us", row.latency_us)));
    if let Some(it) = row.spread {
        fields.extend(
            [("min_us", it.min_us), ("avg_us", it.avg_us), ("max_us", it.max_us)].map(number),
        );
    }
    fields.extend([
        number(("bandwidth_mb_s", row.bandwidth_mb_s)),
        ("algorithm", row.algorithm.clone()),
        ("check", row.check.map(|check| check.to_string()).unwrap_or_default()),
        ("barrier", name_of(&row.barrier)),
    ]);
    fields.extend(row.messages_s.map(|rate| number(("messages_s", rate))));
    if let Some(it) = row.overlap {
        let times = [("compute_us", it.compute_us), ("overall_us", it.overall_us)];
        fields
            .extend(times.into_iter().chain([("overlap_percent", it.overlap_percent)]).map(number));
    }
    fields
}

/// The columns of the table, with a row's text in each.
fn cells(row: &Row) -> Vec<(Column, String)> {
    let time =
        |(title, micros): (&'static str, f64)| (Column::right(title, 11), format!("{micros:.3}"));
    let mut cells = vec![
        (Column::right("bytes", 9), row.bytes.to_string()),
        (Column::right("iters", 0), row.iters.to_string()),
    ];
    match row.spread {
        Some(it) => cells.extend(
            [("min us", it.min_us), ("avg us", it.avg_us), ("max us", it.max_us)].map(time),
        ),
        None => cells.push(time(("latency us", row.latency_us))),
    }
    cells.push((Column::right("MB/s", 9), format!("{:.1}", row.bandwidth_mb_s)));
    cells
        .extend(row.messages_s.map(|rate| (Column::right("messages/s", 12), format!("{rate:.0}"))));
    if let Some(it) = row.overlap {
        cells.extend([("compute us", it.compute_us), ("overall us", it.overall_us)].map(time));
        cells.push((Column::right("overlap %", 0), format!("{:.1}", it.overlap_percent)));
    }
    cells.push((Column::left("algorithm", 18), row.algorithm.clone()));
    cells.push((
        Column::left("check", 0),
        row.check.map_or_else(|| "-".into(), |it| it.to_string()),
    ));
    cells
}
