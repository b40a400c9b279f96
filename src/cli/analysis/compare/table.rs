//! The times of a comparison, and the ways of printing them.

use std::collections::BTreeSet;

use serde::Serialize;

use super::cases::Case;
use crate::cli::analysis::timed::{Point, SweepJson};
use crate::cli::{json, output};

/// The value of one thing that varies between rows, such as the machine or a parameter.
#[derive(Clone)]
pub struct Cell {
    pub name: String,
    pub text: String,
    /// Its place on an axis, if it has one.
    pub number: Option<f64>,
}

/// A run, or one row of a benchmark's.
pub struct Row {
    pub cells: Vec<Cell>,
    pub time_us: f64,
    /// Relative to the first row with the same size of message.
    pub speedup: f64,
    digest: String,
    compute: String,
    network: String,
}

/// The results of a comparison. All its rows have cells of the same names.
pub struct Table {
    pub rows: Vec<Row>,
    /// What the times measure: `time` or `latency`.
    pub measure: &'static str,
    /// The mode of computation that the runs really had; all of them, should they differ.
    pub compute: String,
    /// The same for the model of the network.
    pub network: String,
}

#[derive(Serialize)]
struct Json<'a> {
    command: &'a str,
    compute: &'a str,
    network: &'a str,
    rows: Vec<RowJson<'a>>,
}

#[derive(Serialize)]
struct RowJson<'a> {
    /// The row's cells, and then `time_us` or `latency_us`.
    #[serde(flatten)]
    columns: json::Object<Column<'a>>,
    speedup: f64,
    digest: &'a str,
    compute: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Column<'a> {
    Count(u64),
    Text(&'a str),
    Micros(f64),
}

impl Row {
    /// The rows of a case, from what its run has printed.
    pub fn all_of(case: &Case, run: json::Run<Option<SweepJson>>) -> Vec<Self> {
        let word = |name: &str, text: String| Cell { name: name.into(), text, number: None };
        let count =
            |name, it: usize| Cell { number: Some(it as f64), ..word(name, it.to_string()) };
        let machine = case.base.as_ref().map_or(run.machine, ToString::to_string);
        let mut cells = vec![word("machine", machine), count("ranks", run.ranks)];
        cells.extend(case.map.clone().map(|map| word("map", map)));
        cells.extend(case.settings.iter().cloned());
        let row = |cells, time_us| {
            let (digest, compute) = (run.digest.clone(), run.compute.clone());
            Self { cells, time_us, speedup: 1.0, digest, compute, network: run.network.clone() }
        };
        let sized = |Point { bytes, algorithm, latency_us }| {
            let more = [count("bytes", bytes), word("algorithm", algorithm)];
            row([&cells[..], &more].concat(), latency_us)
        };
        match run.own {
            None => vec![row(cells.clone(), run.simulated_us)],
            Some(sweep) => sweep.rows.into_iter().map(sized).collect(),
        }
    }

    pub fn cell(&self, name: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.name == name)
    }
}

impl Table {
    pub fn new(mut rows: Vec<Row>) -> Self {
        let bytes = |row: &Row| row.cell("bytes").and_then(|cell| cell.number).map(|it| it as u64);
        rows.sort_by_key(bytes);
        for alike in rows.chunk_by_mut(|a, b| bytes(a) == bytes(b)) {
            let first = alike[0].time_us;
            for row in alike.iter_mut().filter(|row| row.time_us != first) {
                row.speedup = first / row.time_us;
            }
        }
        let measure = if rows.first().and_then(bytes).is_some() { "latency" } else { "time" };
        let modes: BTreeSet<&str> = rows.iter().map(|row| &*row.compute).collect();
        let compute = Vec::from_iter(modes).join(", ");
        let models: BTreeSet<&str> = rows.iter().map(|row| &*row.network).collect();
        let network = Vec::from_iter(models).join(", ");
        Self { rows, measure, compute, network }
    }

    /// The titles, and then each row.
    fn lines(&self, figures: impl Fn(&Row) -> [String; 2]) -> Vec<Vec<String>> {
        let names = self.rows.iter().take(1).flat_map(|row| &row.cells).map(|it| it.name.clone());
        let titles = names.chain([format!("{}_us", self.measure), "speedup".to_owned()]).collect();
        let line =
            |row: &Row| row.cells.iter().map(|it| it.text.clone()).chain(figures(row)).collect();
        [titles].into_iter().chain(self.rows.iter().map(line)).collect()
    }

    pub fn text(&self) -> String {
        let mut lines =
            self.lines(|row| [format!("{:.3}", row.time_us), format!("{:.2}", row.speedup)]);
        let columns = lines[0].len();
        lines[0][columns - 2] = format!("{} us", self.measure);
        let is_name = |title: &str| matches!(title, "machine" | "map" | "algorithm");
        let align = lines[0].iter().map(|title| if is_name(title) { b'<' } else { b'>' });
        output::table(&align.collect::<Vec<_>>(), &lines)
            + "\n"
            + &output::facts([
                ("network", self.network.clone()),
                ("computation", self.compute.clone()),
            ])
    }

    /// Only a user's program has a choice of mode, so only its table gets a last column for that.
    pub fn csv(&self, is_program: bool) -> String {
        let mut lines = self.lines(|row| [row.time_us.to_string(), row.speedup.to_string()]);
        if is_program {
            let column = ["compute"].into_iter().chain(self.rows.iter().map(|row| &*row.compute));
            lines.iter_mut().zip(column).for_each(|(line, mode)| line.push(mode.to_owned()));
        }
        lines.iter().map(output::csv_line).collect()
    }

    pub fn json(&self, command: &str) -> String {
        let rows = self.rows.iter().map(|row| {
            let cells = row.cells.iter().map(|cell| match (&*cell.name, cell.number) {
                ("ranks" | "bytes", Some(it)) => (cell.name.clone(), Column::Count(it as u64)),
                _ => (cell.name.clone(), Column::Text(&cell.text)),
            });
            let time = (format!("{}_us", self.measure), Column::Micros(row.time_us));
            let columns = json::Object(cells.chain([time]).collect());
            RowJson { columns, speedup: row.speedup, digest: &row.digest, compute: &row.compute }
        });
        json::render(&Json {
            command,
            compute: &self.compute,
            network: &self.network,
            rows: rows.collect(),
        })
    }
}
