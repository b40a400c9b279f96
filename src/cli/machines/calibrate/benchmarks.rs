//! `midplane calibrate --machine`: the files that it is given, and what it says of the fit.

use std::path::Path;

use midplane::{Error, Result};
use serde::Serialize;

use crate::apps::calibrate::{Fit, Measured};
use crate::apps::{measurements, median, name_of};
use crate::cli::output;

/// The series of all `arguments`, each of which is a file, or a file and its job as `FILE@8,ppn=4`.
pub(super) fn read(arguments: &[String], output: &Path) -> Result<Vec<Measured>> {
    let mut all: Vec<Measured> = Vec::new();
    for argument in arguments {
        let (file, job) = match argument.rsplit_once('@') {
            Some((file, job)) if !Path::new(argument).exists() => (file, Some(job)),
            _ => (argument.as_str(), None),
        };
        let found = measurements::read(Path::new(file))?;
        if output.canonicalize().is_ok_and(|it| Path::new(file).canonicalize().ok() == Some(it)) {
            return Err(Error::Config(format!("{file} holds measurements; give -o another name")));
        }
        if !found.skipped.is_empty() {
            output::note(format_args!("midplane: {file}: left out {}", found.skipped.join(", ")));
        }
        for mut series in found.series {
            let origin = format!("{file}:{}", series.line);
            let system = all.iter().find_map(|earlier| earlier.series.system.as_ref());
            if let Some((one, other)) =
                system.zip(series.system.as_ref()).filter(|it| !it.0.eq_ignore_ascii_case(it.1))
            {
                return Err(Error::Config(format!(
                    "{origin}: this row is of {other:?}, and an earlier one of {one:?}; keep the \
                     rows of the machine that is fitted"
                )));
            } else if job.is_some() && series.job.is_some() {
                return Err(Error::Config(format!("{file} names its own jobs; leave out the @")));
            }
            series.job = series.job.or(job.map(Into::into));
            all.push(Measured { origin, series });
        }
    }
    Ok(all)
}

/// What a fitted parameter is said to be fitted to.
pub(super) fn source(measured: &[Measured]) -> String {
    let mut patterns: Vec<String> = Vec::new();
    for name in measured.iter().map(|it| name_of(&it.series.pattern)) {
        if !patterns.contains(&name) {
            patterns.push(name);
        }
    }
    match patterns.len() {
        ..=4 => format!("measured times of {}", patterns.join(" and ")),
        count => format!("measured times of {count} patterns"),
    }
}

#[derive(Serialize)]
pub(super) struct Report {
    network: &'static str,
    changes: Vec<Change>,
    series: Vec<SeriesErrors>,
    #[serde(flatten)]
    errors: Errors,
}

#[derive(Serialize)]
struct Change {
    name: &'static str,
    unit: &'static str,
    before: f64,
    after: f64,
}

#[derive(Serialize)]
struct SeriesErrors {
    origin: String,
    pattern: String,
    algorithm: Option<String>,
    /// The job that it was taken to have run on.
    job: String,
    ranks: usize,
    #[serde(flatten)]
    errors: Errors,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    bytes: usize,
    measured_us: f64,
    before_us: f64,
    after_us: f64,
}

#[derive(Serialize)]
struct Errors {
    median_error_before_percent: f64,
    median_error_percent: f64,
    /// With its sign.
    worst_error_percent: f64,
    worst_bytes: usize,
}

impl Errors {
    /// Of at least one row.
    fn of(rows: &[&Row]) -> Self {
        let error = |ours: f64, row: &Row| 100.0 * (ours / row.measured_us - 1.0);
        let typical = |ours: fn(&Row) -> f64| {
            median(rows.iter().map(|row| error(ours(row), row).abs()).collect()).unwrap_or_default()
        };
        let size = |row: &Row| error(row.after_us, row).abs();
        let worst = rows.iter().fold(rows[0], |a, b| if size(b) > size(a) { b } else { a });
        Self {
            median_error_before_percent: typical(|row| row.before_us),
            median_error_percent: typical(|row| row.after_us),
            worst_error_percent: error(worst.after_us, worst),
            worst_bytes: worst.bytes,
        }
    }
}

impl Report {
    pub(super) fn new(measured: &[Measured], fit: &Fit, network: &'static str) -> Self {
        let changes = fit.changes.iter().map(|[old, new]| Change {
            name: old.name,
            unit: old.unit,
            before: old.value,
            after: new.value,
        });
        let mut all = Vec::new();
        for (Measured { origin, series }, (machine, [before, after])) in
            measured.iter().zip(&fit.times)
        {
            let rows = series.points.iter().zip(before).zip(after).map(|((real, &old), &new)| {
                Row { bytes: real.bytes, measured_us: real.micros, before_us: old, after_us: new }
            });
            let (rows, text) = (rows.collect::<Vec<_>>(), machine.to_string());
            let is_of_job = |item: &&str| {
                item.split_once('=').is_none_or(|it| ["ppn", "groups"].contains(&it.0))
            };
            all.push(SeriesErrors {
                origin: origin.clone(),
                pattern: name_of(&series.pattern),
                algorithm: series.algorithm.clone(),
                job: text.split(',').filter(is_of_job).collect::<Vec<_>>().join(","),
                ranks: if series.is_pair() { 2 } else { series.ranks.unwrap_or(machine.ranks()) },
                errors: Errors::of(&rows.iter().collect::<Vec<_>>()),
                rows,
            });
        }
        let errors = Errors::of(&all.iter().flat_map(|it| &it.rows).collect::<Vec<_>>());
        Self { network, changes: changes.collect(), series: all, errors }
    }

    /// Signs that the machine or a job is not the one that was measured.
    pub(super) fn doubts(&self) -> Vec<String> {
        const MOST_ERROR_PERCENT: f64 = 30.0;
        const MOST_FACTOR: f64 = 8.0;
        let is_far = |it: &&SeriesErrors| it.errors.median_error_percent > MOST_ERROR_PERCENT;
        let far = self.series.iter().filter(is_far).map(|it| {
            format!("{} is still {:.0} % off", it.origin, it.errors.median_error_percent)
        });
        let has_leapt =
            |it: &&Change| it.before > 0.0 && (it.after / it.before).ln().abs() > MOST_FACTOR.ln();
        let leapt =
            self.changes.iter().filter(has_leapt).map(|Change { name, unit, before, after }| {
                format!("{name} went from {before} to {after} {unit}")
            });
        far.chain(leapt).collect()
    }

    pub(super) fn as_text(&self, file: String) -> String {
        let mut changes = vec![["parameter", "before", "fitted", "unit"].map(String::from)];
        for Change { name, unit, before, after } in &self.changes {
            changes.push([
                name.to_string(),
                before.to_string(),
                after.to_string(),
                unit.to_string(),
            ]);
        }
        let titles = [
            "from", "pattern", "job", "ranks", "sizes", "before %", "after %", "worst %",
            "at bytes",
        ];
        let mut lines = vec![titles.map(String::from)];
        for SeriesErrors { origin, pattern, algorithm, job, ranks, errors, rows } in &self.series {
            lines.push([
                origin.clone(),
                algorithm.iter().fold(pattern.clone(), |text, name| text + " " + name),
                job.clone(),
                ranks.to_string(),
                rows.len().to_string(),
                format!("{:.1}", errors.median_error_before_percent),
                format!("{:.1}", errors.median_error_percent),
                format!("{:+.1}", errors.worst_error_percent),
                errors.worst_bytes.to_string(),
            ]);
        }
        let Errors { median_error_before_percent: before, median_error_percent: after, .. } =
            self.errors;
        let rows = self.series.iter().map(|it| it.rows.len() as u64).sum();
        let facts = output::facts([
            ("file", file),
            ("network", self.network.into()),
            (
                "median error",
                format!(
                    "{before:.1} % before and {after:.1} % after, over {}",
                    output::count(rows, "row")
                ),
            ),
            ("", "these rows are fitted, so other jobs may be further off".into()),
        ]);
        format!(
            "{}\n{}\n{facts}",
            output::table(b"<>><", &changes),
            output::table(b"<<<>>>>>>", &lines)
        )
    }
}
