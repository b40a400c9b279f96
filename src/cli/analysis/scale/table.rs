//! The rows of a study, and the ways of printing them.

use std::collections::BTreeSet;
use std::ffi::OsString;

use midplane::{Error, Result};
use serde::Serialize;

use super::{Args, Case};
use crate::cli::analysis::timed::SweepJson;
use crate::cli::output::{self, Column};
use crate::cli::{json, subprocess};

/// A run, or one row of a benchmark's. Its fields are the keys of a row in JSON.
#[derive(Serialize)]
pub struct Row {
    pub machine: String,
    pub ranks: usize,
    #[serde(flatten)]
    pub message: Option<Message>,
    pub time_us: f64,
    /// How many times more work it does in a second than the first row of its curve.
    pub speedup: f64,
    /// That, over how many times more ranks it has.
    pub efficiency: f64,
    #[serde(flatten)]
    pub split: Option<Split>,
    digest: String,
    #[serde(skip)]
    pub curve: Curve,
}

/// What a benchmark's row is about.
#[derive(Serialize)]
pub struct Message {
    pub bytes: usize,
    pub algorithm: String,
}

/// Means over the ranks. Communicating is the rest of the row's time, so it has the waiting too.
#[derive(Clone, Copy, Serialize)]
pub struct Split {
    pub computing_us: f64,
    pub communicating_us: f64,
}

/// What the rows have in common that differ only in their ranks.
#[derive(Clone, PartialEq)]
pub struct Curve {
    /// The machine as the user wrote it.
    pub machine: String,
    /// The algorithm as the user asked for it, unless all rows leave it to the library.
    pub algorithm: Option<String>,
    /// Which of a benchmark's sizes it is. The bytes themselves may follow the ranks.
    pub size: usize,
}

/// A study so far.
pub struct Table {
    pub command: String,
    pub is_weak: bool,
    pub region: Option<String>,
    pub rows: Vec<Row>,
    is_csv: bool,
    /// What a benchmark's `--algorithm` lists.
    algorithms: Vec<String>,
    /// The length of the longest machine's text.
    width: usize,
    /// The modes of computation and the models of the network that the runs really had.
    modes: [BTreeSet<String>; 2],
}

#[derive(Serialize)]
struct Json<'a> {
    command: &'a str,
    scaling: &'a str,
    region: Option<&'a str>,
    compute: String,
    network: String,
    rows: &'a [Row],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
}

impl Table {
    pub(super) fn new(args: &Args, command: &[OsString], cases: &[Case]) -> Self {
        Self {
            command: subprocess::quoted(command),
            is_weak: args.weak,
            region: args.region.clone(),
            rows: Vec::new(),
            is_csv: args.csv,
            algorithms: algorithms_in(command),
            width: cases.iter().map(|case| case.machine.chars().count()).max().unwrap_or(0),
            modes: Default::default(),
        }
    }

    /// Adds the rows of a run, and gives their text, after the titles if they are the first.
    pub(super) fn add(&mut self, case: &Case, run: json::Run<Option<SweepJson>>) -> Result<String> {
        let known = self.rows.len();
        let curve = Curve { machine: case.series.clone(), algorithm: None, size: 0 };
        let row = |curve, message, time_us, split| Row {
            machine: case.machine.clone(),
            ranks: run.ranks,
            message,
            time_us,
            speedup: 1.0,
            efficiency: 1.0,
            split,
            digest: run.digest.clone(),
            curve,
        };
        if let Some(sweep) = &run.own {
            for (size, alike) in sweep.rows.chunk_by(|a, b| a.bytes == b.bytes).enumerate() {
                // Each name in a list gives one row. `all` gives several, and none of them is `auto`.
                for (point, asked) in alike.iter().zip(self.algorithms.clone().iter().cycle()) {
                    let algorithm = match asked.as_str() {
                        "auto" if self.algorithms.len() == 1 => None,
                        "auto" => Some(asked.clone()),
                        _ => Some(point.algorithm.clone()),
                    };
                    let message =
                        Message { bytes: point.bytes, algorithm: point.algorithm.clone() };
                    let curve = Curve { algorithm, size, ..curve.clone() };
                    self.push(row(curve, Some(message), point.latency_us, None));
                }
            }
        } else {
            let (time_us, computing_us) = self.timed_part(&run)?;
            let communicating_us = (time_us - computing_us).max(0.0);
            self.push(row(curve, None, time_us, Some(Split { computing_us, communicating_us })));
        }
        self.modes[0].insert(run.compute);
        self.modes[1].insert(run.network);
        let titles = self.rows.first().filter(|_| known == 0).map(|row| self.titles(row));
        Ok(titles.into_iter().chain(self.rows[known..].iter().map(|row| self.line(row))).collect())
    }

    /// The time of the run or of its region, and the computing in that.
    fn timed_part<T>(&self, run: &json::Run<T>) -> Result<(f64, f64)> {
        let json::Times { computing_us, regions } = &run.times;
        let Some(name) = &self.region else {
            return Ok((run.simulated_us, computing_us.unwrap_or(0.0)));
        };
        if let Some(region) = regions.iter().find(|region| region.name == *name) {
            return Ok((region.longest_us, region.computing_us));
        }
        let names: Vec<_> = regions.iter().map(|region| format!("{:?}", region.name)).collect();
        let advice = match names.is_empty() {
            true => "mark one with MPIX_Region_begin and MPIX_Region_end, or `Comm::region`".into(),
            false => format!("it has {}", names.join(", ")),
        };
        let ranks = output::count(run.ranks as u64, "rank");
        Err(Error::Config(format!("the run of {ranks} has no region {name:?}; {advice}")))
    }

    fn push(&mut self, mut row: Row) {
        if let Some(first) = self.rows.iter().find(|first| first.curve == row.curve) {
            let more_ranks = row.ranks as f64 / first.ranks as f64;
            let faster =
                if first.time_us == row.time_us { 1.0 } else { first.time_us / row.time_us };
            row.speedup = if self.is_weak { faster * more_ranks } else { faster };
            row.efficiency = row.speedup / more_ranks;
        }
        self.rows.push(row);
    }

    /// The columns for people, with a row's text in each.
    pub fn cells(&self, row: &Row) -> Vec<(Column, String)> {
        let time = |title, micros: f64| (Column::right(title, 13), format!("{micros:.3}"));
        let mut cells = vec![
            (Column::left("machine", self.width), row.machine.clone()),
            (Column::right("ranks", 6), row.ranks.to_string()),
        ];
        if let Some(Message { bytes, algorithm }) = &row.message {
            cells.push((Column::right("bytes", 9), bytes.to_string()));
            cells.push((Column::left("algorithm", 18), algorithm.clone()));
        }
        cells.extend([
            time("time us", row.time_us),
            (Column::right("speedup", 8), format!("{:.2}", row.speedup)),
            (Column::right("efficiency %", 0), format!("{:.1}", 100.0 * row.efficiency)),
        ]);
        if let Some(it) = row.split {
            cells.extend([
                time("computing us", it.computing_us),
                time("communicating us", it.communicating_us),
            ]);
        }
        cells
    }

    fn titles(&self, row: &Row) -> String {
        if self.is_csv {
            return output::csv_line(row.fields().into_iter().map(|it| it.0));
        }
        let columns: Vec<_> = self.cells(row).into_iter().map(|it| it.0).collect();
        output::line(&columns, columns.iter().map(|it| it.title))
    }

    fn line(&self, row: &Row) -> String {
        if self.is_csv {
            return output::csv_line(row.fields().into_iter().map(|it| it.1));
        }
        let (columns, cells): (Vec<_>, Vec<_>) = self.cells(row).into_iter().unzip();
        output::line(&columns, cells)
    }

    pub fn scaling(&self) -> &'static str {
        if self.is_weak { "weak" } else { "strong" }
    }

    /// How computation was charged, and the model of the network.
    pub fn modes(&self) -> [String; 2] {
        self.modes.each_ref().map(|all| Vec::from_iter(all.iter().cloned()).join(", "))
    }

    /// The lines below the table.
    pub fn footing(&self) -> String {
        let [compute, network] = self.modes();
        let mut facts = vec![("scaling", self.scaling().to_owned())];
        facts.extend(self.region.clone().map(|name| ("region", name)));
        facts.extend([("network", network), ("computation", compute)]);
        if self.rows.is_empty() { String::new() } else { format!("\n{}", output::facts(facts)) }
    }

    pub fn json(&self, interrupted: bool) -> String {
        let ([compute, network], region) = (self.modes(), self.region.as_deref());
        let (command, scaling, rows) = (&*self.command, self.scaling(), &*self.rows);
        json::render(&Json { command, scaling, region, compute, network, rows, interrupted })
    }
}

/// The names after `--algorithm` in a command, in lower case.
fn algorithms_in(command: &[OsString]) -> Vec<String> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().to_lowercase()).collect();
    let words: Vec<_> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let lists = words.windows(2).filter(|pair| pair[0] == "--algorithm");
    let names: Vec<String> =
        lists.flat_map(|pair| pair[1].split(',')).map(|name| name.trim().into()).collect();
    if names.is_empty() { vec!["auto".into()] } else { names }
}

impl Row {
    /// Its keys in JSON, with their values. Numbers keep all their digits.
    fn fields(&self) -> Vec<(&'static str, String)> {
        let mut fields = vec![("machine", self.machine.clone()), ("ranks", self.ranks.to_string())];
        if let Some(Message { bytes, algorithm }) = &self.message {
            fields.extend([("bytes", bytes.to_string()), ("algorithm", algorithm.clone())]);
        }
        let numbers =
            [("time_us", self.time_us), ("speedup", self.speedup), ("efficiency", self.efficiency)];
        let split = self.split.into_iter().flat_map(|it| {
            [("computing_us", it.computing_us), ("communicating_us", it.communicating_us)]
        });
        fields
            .extend(numbers.into_iter().chain(split).map(|(key, value)| (key, value.to_string())));
        fields.push(("digest", self.digest.clone()));
        fields
    }
}
