//! The errors of the clusters' rows, system by system: as medians, and as a picture.

use midplane::svg::{Anchor, Frame, PALETTE, Scale, Svg, segment};
use serde::Serialize;

use crate::apps::median;
use crate::apps::validate::{Case, Outcome, Role};
use crate::cli::output;

/// What a row is evidence of.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The machine's model.
    Named,
    /// That, and a guess at the vendor's library.
    Default,
    /// Nothing.
    Fitted,
}

const KINDS: [(Kind, &str, &str); 3] = [
    (Kind::Fitted, "fitted", "#aab2bd"),
    (Kind::Default, "the library's choice", PALETTE[1]),
    (Kind::Named, "a named algorithm", PALETTE[0]),
];

/// One system's rows that were run.
pub(super) struct System<'a> {
    name: &'a str,
    rows: Vec<(&'a Outcome<'a>, &'a Case, Kind)>,
    not_run: usize,
}

pub(super) fn systems<'a>(outcomes: &'a [Outcome<'a>]) -> Vec<System<'a>> {
    let mut systems: Vec<System<'a>> = Vec::new();
    for (outcome, case) in outcomes.iter().filter_map(|it| Some((it, it.row.case.as_ref()?))) {
        let index = systems.iter().position(|it| it.name == case.system).unwrap_or_else(|| {
            systems.push(System { name: &case.system, rows: Vec::new(), not_run: 0 });
            systems.len() - 1
        });
        let kind = match (outcome.row.role, case.names_algorithm) {
            (Role::Predicted, true) => Kind::Named,
            (Role::Predicted, false) => Kind::Default,
            _ => Kind::Fitted,
        };
        match outcome.not_run {
            Some(_) => systems[index].not_run += 1,
            None => systems[index].rows.push((outcome, case, kind)),
        }
    }
    systems
}

#[derive(Serialize)]
pub(super) struct SystemJson<'a> {
    system: &'a str,
    named: Errors,
    default: Errors,
    fitted: Errors,
    not_run: usize,
}

#[derive(Serialize)]
struct Errors {
    rows: usize,
    median_error_percent: Option<f64>,
}

impl<'a> System<'a> {
    pub(super) fn as_json(&self) -> SystemJson<'a> {
        let [named, default, fitted] = [Kind::Named, Kind::Default, Kind::Fitted].map(|kind| {
            let own = self.rows.iter().filter(|row| row.2 == kind);
            let errors: Vec<f64> = own.map(|row| row.0.error().abs()).collect();
            Errors { rows: errors.len(), median_error_percent: median(errors) }
        });
        SystemJson { system: self.name, named, default, fitted, not_run: self.not_run }
    }
}

pub(super) fn table(systems: &[System<'_>]) -> String {
    let titles = ["median error", KINDS[2].1, KINDS[1].1, KINDS[0].1, "not run"];
    let mut lines = vec![titles.map(String::from)];
    for SystemJson { system, named, default, fitted, not_run } in
        systems.iter().map(System::as_json)
    {
        let [named, default, fitted] =
            [named, default, fitted].map(|Errors { rows, median_error_percent }| {
                median_error_percent
                    .map(|error| format!("{error:.1} % over {rows}"))
                    .unwrap_or_default()
            });
        lines.push([
            system.escape_debug().to_string(),
            named,
            default,
            fitted,
            not_run.to_string(),
        ]);
    }
    output::table(b"<>>>>", &lines)
}

const WIDTH: f64 = 900.0;
const ROW_HEIGHT: f64 = 230.0;
/// A ratio beyond this, either way, is drawn at the edge.
const WIDEST_RATIO: f64 = 4.0;

/// For each system, its errors by size and by the number of nodes.
pub(super) fn plot(systems: &[System<'_>]) -> String {
    let (mut svg, title) = (Svg::default(), "Emulated time over measured time");
    svg.text([20.0, 26.0], Anchor::Start, title).bold();
    svg.text([20.0, 46.0], Anchor::Start, "A dot is a row, and a line joins medians.");
    for (index, (_, label, colour)) in KINDS.iter().rev().enumerate() {
        let x = 440.0 + 175.0 * index as f64;
        svg.circle([x, 42.0], 4.0).fill(colour);
        svg.text([x + 10.0, 46.0], Anchor::Start, label);
    }
    for (index, system) in systems.iter().enumerate() {
        let top = 90.0 + ROW_HEIGHT * index as f64;
        svg.text([20.0, top - 14.0], Anchor::Start, system.name).bold();
        let frame = |left| Frame { left, top, width: 350.0, height: ROW_HEIGHT - 70.0 };
        system.draw(&mut svg, frame(80.0), "bytes", |case| case.bytes);
        system.draw(&mut svg, frame(520.0), "nodes", |case| case.nodes);
    }
    svg.document(title, [WIDTH, 70.0 + ROW_HEIGHT * systems.len() as f64], "sans-serif")
}

impl System<'_> {
    fn draw(&self, svg: &mut Svg, frame: Frame, axis: &str, value: fn(&Case) -> usize) {
        let value = |case: &Case| value(case).max(1) as f64;
        let values = || self.rows.iter().map(|row| value(row.1));
        let [least, most] = [values().fold(f64::MAX, f64::min), values().fold(1.0, f64::max)];
        let x = Scale::between(least.min(most) / 2.0, most * 2.0);
        let y = Scale::between(1.0 / WIDEST_RATIO, WIDEST_RATIO);
        let height = |ratio: f64| y.place(ratio).min(1.0);
        let ratios = [0.25, 0.5, 0.8, 1.2, 2.0, 4.0];
        frame.y_axis(svg, "ratio", &ratios.map(|ratio| (y.place(ratio), ratio.to_string())));
        let level = frame.y(y.place(1.0));
        svg.line(&segment([frame.x(0.0), level], [frame.x(1.0), level]), "#59636e", 1.0);
        let powers = (0..40).map(|bit| 1u64 << bit);
        let powers = powers.filter(|&power| (least / 2.0..=most * 2.0).contains(&(power as f64)));
        frame.x_axis(
            svg,
            axis,
            &powers.map(|it| (x.place(it as f64), label(it))).collect::<Vec<_>>(),
        );

        for (kind, _, colour) in KINDS {
            // The ratios near each power of two.
            let mut columns = vec![Vec::new(); 65];
            for (outcome, case, _) in self.rows.iter().filter(|row| row.2 == kind) {
                let ratio = outcome.ours / outcome.row.published;
                columns[value(case).log2().round() as usize].push(ratio);
                let at = [frame.x(x.place(value(case))), frame.y(height(ratio))];
                let tooltip = format!("{}: {:+.0} %", outcome.row.name, outcome.error());
                svg.circle(at, 2.2).fill(colour).set("opacity", 0.45).tooltip(tooltip);
            }
            let medians = (0..).zip(columns).filter_map(|(bit, ratios)| {
                let ratio = median(ratios)?;
                Some(([x.place(2f64.powi(bit)), height(ratio)], format!("median {ratio:.2}")))
            });
            let medians: Vec<_> = medians.collect();
            if kind != Kind::Fitted && !medians.is_empty() {
                frame.curve(svg, &medians, colour, "none");
            }
        }
    }
}

/// A power of two, as in `64K`.
fn label(power: u64) -> String {
    let (unit, suffix) = [(30, "G"), (20, "M"), (10, "K")]
        .into_iter()
        .find(|it| power >> it.0 > 0)
        .unwrap_or((0, ""));
    format!("{}{suffix}", power >> unit)
}
