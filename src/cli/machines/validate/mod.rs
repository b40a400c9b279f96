//! `midplane validate`.

mod systems;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use midplane::{Error, NetworkMode, Options, Result, Watch};
use serde::Serialize;

use crate::apps::Progress;
use crate::apps::validate::{self, Outcome, Role, Row, THRESHOLD, Verdict};
use crate::cli::output::{self, Footnotes};
use crate::cli::{flags, json, monitor};

const EXAMPLES: &str = "\
Examples:
  midplane validate
  midplane validate bgl.tree bgl.barrier --json
  midplane validate fft.raw --set torus.channel_buffer=2K
  midplane validate lumi --plot errors.svg
  midplane validate --measurements collectives.csv";

/// Set the emulation beside published measurements; exits with 1 on a miss that is not listed as known
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run only the rows whose names hold one of these texts
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Change a parameter on every machine that has it; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUE")]
    set: Vec<String>,
    /// Take the rows of this CSV table instead; none of them fails the command
    #[arg(long, value_name = "FILE")]
    measurements: Option<PathBuf>,
    /// Leave out a row of that table whose call has about more messages than this
    #[arg(long, value_name = "N", default_value_t = 250_000, requires = "measurements")]
    most_messages: u64,
    /// Draw the clusters' errors by size and by the number of nodes, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Host cores to use, a row each [default: all, up to 4]
    #[arg(long, value_name = "N", value_parser = flags::at_least_one::<NonZeroUsize>)]
    jobs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let mut rows = match &self.measurements {
            Some(file) => validate::rows_of_table(file, self.most_messages)?,
            None => validate::rows(),
        };
        let names: Vec<String> = self.names.iter().map(|name| name.to_lowercase()).collect();
        if let Some(name) = names.iter().find(|&name| !rows.iter().any(|it| it.name.contains(name)))
        {
            return Err(Error::Config(format!(
                "no row's name holds {name:?}; `midplane validate` shows them all"
            )));
        }
        rows.retain(|row| names.is_empty() || names.iter().any(|name| row.name.contains(name)));

        let plot = self
            .plot
            .as_ref()
            .map(|file| output::picture_file(file, "--plot", "svg"))
            .transpose()?;
        if plot.is_some() && rows.iter().all(|row| row.case.is_none()) {
            return Err(Error::Config(
                "--plot draws the clusters' rows, and these are none; name one, such as lumi"
                    .into(),
            ));
        }

        let (watch, progress) = (Watch::new(), Progress::new(rows.len() as u64));
        let (options, jobs) = (Options::new().watch(watch.clone()), super::jobs(self.jobs));
        let outcomes = monitor::with_progress(&watch, &progress, "rows", || {
            validate::measure(&rows, &self.set, &options, jobs, &progress)
        })?;

        if let Some(draft) = plot {
            draft.publish(|out| {
                out.write_all(systems::plot(&systems::systems(&outcomes)).as_bytes())
            })?;
        }

        let missed = outcomes.iter().filter(|outcome| outcome.verdict() == Verdict::Miss);
        let (mut unlisted, not_finite): (Vec<_>, Vec<_>) =
            missed.partition(|it| it.ours.is_finite());
        // A user's own rows have no list of known misses.
        unlisted.retain(|_| self.measurements.is_none());
        let faults = [
            fault("the value is not finite", &not_finite),
            fault("missed, and not listed as known", &unlisted),
            nothing_ran(&outcomes),
        ];
        let faults: Vec<String> = faults.into_iter().flatten().collect();
        let text =
            if self.json { as_json(&outcomes, faults.is_empty()) } else { as_text(&outcomes) };
        if faults.is_empty() {
            return Ok(text);
        }
        output::print(&text)?;
        Err(Error::program(faults.join("; ")))
    }
}

/// Says what is wrong with these rows, if there are any.
fn fault(what: &str, outcomes: &[&Outcome<'_>]) -> Option<String> {
    let names: Vec<&str> = outcomes.iter().map(|outcome| outcome.row.name.as_str()).collect();
    (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
}

/// Says why, if no row at all could be run. That must not pass for a success.
fn nothing_ran(outcomes: &[Outcome<'_>]) -> Option<String> {
    let reasons: Option<Vec<_>> = outcomes.iter().map(|it| it.not_run.as_ref()).collect();
    Some(format!("no row was run: {}", reasons?.first()?))
}

#[derive(Serialize)]
struct Json<'a> {
    /// Some row was run, and every miss is a known one.
    passed: bool,
    overall_median_error_percent: Option<f64>,
    /// Of the rows that are not held out.
    median_error_percent: Option<f64>,
    further_median_error_percent: Option<f64>,
    systems: Vec<systems::SystemJson<'a>>,
    rows: Vec<JsonRow<'a>>,
}

#[derive(Serialize)]
struct JsonRow<'a> {
    name: &'a str,
    what: &'a str,
    machine: String,
    network: &'a str,
    scaled_from: Option<&'a str>,
    stand_in: Option<&'a str>,
    /// The reason. The row then has no value and no error.
    not_run: Option<&'a str>,
    published: f64,
    qualifier: &'a str,
    emulated: f64,
    unit: &'a str,
    error_percent: f64,
    tolerance_percent: f64,
    /// The row is met. A known miss is not.
    passed: bool,
    known_miss: bool,
    /// It is on the list of known misses, whether or not this run has met it.
    listed: bool,
    status: String,
    source: &'a str,
    fitted: Option<&'a str>,
    restates: Option<&'a str>,
    further: bool,
    cause: Option<&'a str>,
}

impl<'a> JsonRow<'a> {
    fn new(outcome: &'a Outcome<'_>) -> Self {
        let row = outcome.row;
        let known_miss = outcome.listing().filter(|_| outcome.verdict() == Verdict::KnownMiss);
        Self {
            name: &row.name,
            what: &row.what,
            machine: outcome.machine.to_string(),
            network: if row.case.is_some() { NetworkMode::Flow } else { NetworkMode::Packet }
                .name(),
            scaled_from: row.scaled_from,
            stand_in: row.stand_in,
            not_run: outcome.not_run.as_deref(),
            published: row.published,
            qualifier: row.qualifier.words(),
            emulated: outcome.ours,
            unit: row.unit,
            error_percent: outcome.error(),
            tolerance_percent: if row.qualifier.is_bound() { 0.0 } else { row.threshold },
            passed: outcome.is_met(),
            known_miss: known_miss.is_some(),
            listed: outcome.listing().is_some(),
            status: row.status.to_string(),
            source: row.source,
            fitted: if let Role::Fitted(parameters) = row.role { Some(parameters) } else { None },
            restates: if let Role::Restates(name) = row.role { Some(name) } else { None },
            further: row.is_held_out,
            cause: known_miss.and_then(|known| known.cause),
        }
    }
}

fn as_json(outcomes: &[Outcome<'_>], passed: bool) -> String {
    let median = |select| validate::median_error(outcomes, select).map(|(median, _)| median);
    let body = Json {
        passed,
        overall_median_error_percent: median(|_| true),
        median_error_percent: median(|row| !row.is_held_out),
        further_median_error_percent: median(|row| row.is_held_out),
        systems: systems::systems(outcomes).iter().map(systems::System::as_json).collect(),
        rows: outcomes.iter().map(JsonRow::new).collect(),
    };
    json::render(&body)
}

fn as_text(outcomes: &[Outcome<'_>]) -> String {
    let titles =
        ["row", "what", "real", "ours", "unit", "error %", "verdict", "status", "fitted?", "notes"];
    let (mut lines, mut notes) = (vec![titles.map(String::from)], Footnotes::default());
    for outcome in outcomes {
        let row = outcome.row;
        let verdict = match outcome.verdict() {
            Verdict::Met => "met",
            Verdict::KnownMiss => "known miss",
            Verdict::Miss => "MISS",
            Verdict::NotRun => "not run",
        };
        let if_run = |text: String| if outcome.not_run.is_none() { text } else { String::new() };
        let fitted = match row.role {
            Role::Predicted => "no",
            Role::Fitted(_) => "yes",
            Role::Restates(_) => "restates",
        };
        lines.push([
            row.name.clone(),
            row.what.clone(),
            format!("{} {}", row.qualifier.words(), figure(row.published)).trim().to_owned(),
            if_run(figure(outcome.ours)),
            row.unit.to_owned(),
            if_run(format!("{:+.1}", outcome.error())),
            verdict.to_owned(),
            row.status.to_string(),
            fitted.to_owned(),
            footnotes(outcome).into_iter().map(|text| notes.mark(text)).collect(),
        ]);
    }
    let systems = match &systems::systems(outcomes)[..] {
        [] => String::new(),
        some => systems::table(some) + "\n",
    };
    format!("{}\n{notes}\n{systems}{}", output::table(b"<<>><><<<<", &lines), summary(outcomes))
}

fn footnotes(outcome: &Outcome<'_>) -> Vec<String> {
    let row = outcome.row;
    if let Some(reason) = &outcome.not_run {
        return vec![format!("Source: {}.", row.source), format!("Not run: {reason}.")];
    }
    let role = match row.role {
        Role::Predicted => None,
        Role::Fitted(parameters) => Some(format!("Fitted: {parameters}.")),
        Role::Restates(parameter) => Some(format!("Restates {parameter}.")),
    };
    let notes = [
        Some(format!("Source: {}.", row.source)),
        role,
        row.is_held_out.then(|| "A further row, found after the model was made.".to_owned()),
        row.scaled_from.map(|real| format!("Run on {}, in place of {real}.", outcome.machine)),
        row.case.as_ref().map(|_| "Run with --network flow.".to_owned()),
        row.stand_in.map(|note| format!("{note}.")),
        (row.threshold != THRESHOLD).then(|| format!("Its threshold is {} %.", row.threshold)),
        outcome.listing().map(|known| match outcome.verdict() {
            Verdict::Met => "Listed as a known miss, but met in this run.".to_owned(),
            Verdict::KnownMiss => format!("Cause: {}.", known.cause.unwrap_or("not known")),
            _ => "Listed as a known miss, but its value is not finite.".to_owned(),
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn summary(outcomes: &[Outcome<'_>]) -> String {
    let [met, known, missed, not_run] =
        [Verdict::Met, Verdict::KnownMiss, Verdict::Miss, Verdict::NotRun]
            .map(|verdict| outcomes.iter().filter(|outcome| outcome.verdict() == verdict).count());
    let predictions = || outcomes.iter().filter(|outcome| outcome.is_prediction());
    let predicted = predictions().filter(|outcome| outcome.is_met()).count();
    let median = |label, select: fn(&Row) -> bool| {
        let (median, rows) = validate::median_error(outcomes, select)?;
        Some((label, format!("{median:.1} % over {}", output::count(rows as u64, "prediction"))))
    };
    let has_own = outcomes.iter().any(|outcome| outcome.row.threshold != THRESHOLD);
    let unless = if has_own { " unless a note gives another" } else { "" };
    let facts = [
        Some((
            "threshold",
            format!("{THRESHOLD} % from a value{unless}, and nothing past a bound"),
        )),
        Some(("met", format!("{met} of {}", output::count(outcomes.len() as u64, "row")))),
        Some(("misses", format!("{known} known, {missed} not listed"))),
        (not_run > 0).then(|| ("not run", output::count(not_run as u64, "row"))),
        Some(("predictions", format!("{predicted} of {} met", predictions().count()))),
        median("median error", |_| true),
        median("further rows", |row| row.is_held_out),
        median("other rows", |row| !row.is_held_out),
    ];
    output::facts(facts.into_iter().flatten())
}

/// Three or four digits that matter.
fn figure(value: f64) -> String {
    let decimals = [1000.0, 10.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}
