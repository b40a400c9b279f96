//! A comparison as an SVG picture: curves if something numeric varies, and bars if not.

use midplane::Duration;
use midplane::svg::{Anchor, Element, Frame, PALETTE, Point, Scale, Svg, segment, short};

use super::table::{Cell, Row, Table};
use crate::cli::colours::Colours;

const WIDTH: f64 = 760.0;
const FRAME: Frame = Frame { left: 84.0, top: 76.0, width: WIDTH - 132.0, height: 300.0 };
/// Times that span more than this factor get a logarithmic axis.
const WIDE: f64 = 12.0;
/// They tell curves apart once the colours have run out.
const DASHES: [&str; 3] = ["none", "7 5", "1 4"];
/// A label is cut at this many characters, and is whole where the pointer rests on it.
const LONGEST: usize = 96;

struct Curve<'a> {
    label: String,
    /// In the order of the axis.
    points: Vec<(f64, &'a Row)>,
}

pub fn svg(title: &str, table: &Table) -> String {
    let mut svg = Svg::default();
    label(&mut svg, [20.0, 28.0], title).bold();
    svg.text([WIDTH - 20.0, 50.0], Anchor::End, format!("computation: {}", table.compute));
    svg.text([WIDTH - 180.0, 50.0], Anchor::End, format!("network: {}", table.network));
    let names = table.rows.iter().take(1).flat_map(|row| &row.cells).map(|cell| &*cell.name);
    // The size of message if it varies, or else the last parameter, or else the ranks.
    let height = match names.rev().find_map(|axis| Some((axis, curves(table, axis)?))) {
        Some((axis, curves)) => draw_curves(&mut svg, axis, table.measure, &curves),
        None => draw_bars(&mut svg, table),
    };
    svg.document(title, [WIDTH, height], "sans-serif")
}

/// The rows as curves over `axis`, if each has several points and no two at one place.
fn curves<'a>(table: &'a Table, axis: &str) -> Option<Vec<Curve<'a>>> {
    // Machines that differ only in size lie on one curve over the ranks. The library's choice of
    // algorithm changes along a curve, unless several were asked for.
    let tries = [(false, false), (true, false), (false, true), (true, true)];
    tries.into_iter().find_map(|(by_family, by_algorithm)| {
        let words = |cell: &Cell| match &*cell.name {
            name if name == axis || (name == "algorithm" && !by_algorithm) => None,
            "machine" if by_family && axis == "ranks" => Some(family(&cell.text)),
            _ => Some(describe(cell)),
        };
        let mut curves: Vec<Curve<'a>> = Vec::new();
        for (row, label) in table.rows.iter().zip(labels(table, words)) {
            let point = (row.cell(axis)?.number?, row);
            match curves.iter_mut().find(|curve| curve.label == label) {
                Some(curve) => curve.points.push(point),
                None => curves.push(Curve { label, points: vec![point] }),
            }
        }
        curves.iter_mut().for_each(|curve| curve.points.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let is_function = curves.iter().all(|it| it.points.is_sorted_by(|a, b| a.0 < b.0));
        let has_length = curves.iter().any(|curve| curve.points.len() > 1);
        (is_function && has_length).then_some(curves)
    })
}

/// A machine's text without its size.
fn family(machine: &str) -> String {
    let (head, options) = machine.split_at(machine.find(',').unwrap_or(machine.len()));
    format!("{}{options}", head.split(':').next().unwrap_or(head))
}

fn describe(Cell { name, text, .. }: &Cell) -> String {
    match &**name {
        "machine" | "algorithm" => text.clone(),
        "ranks" | "bytes" => format!("{text} {name}"),
        _ => format!("{name} {text}"),
    }
}

/// For each row, its machine and those of its `words` that are not the same in all rows.
fn labels(table: &Table, words: impl Fn(&Cell) -> Option<String>) -> Vec<String> {
    let all: Vec<Vec<_>> =
        table.rows.iter().map(|row| row.cells.iter().map(&words).collect()).collect();
    let label = |own: &Vec<Option<String>>| {
        let differing =
            (0..own.len()).filter(|&at| at == 0 || all.iter().any(|it| it[at] != own[at]));
        differing.filter_map(|at| own[at].as_deref()).collect::<Vec<_>>().join(", ")
    };
    all.iter().map(label).collect()
}

/// Gives the height of the picture.
fn draw_curves(svg: &mut Svg, axis: &str, measure: &str, curves: &[Curve<'_>]) -> f64 {
    let mut points: Vec<_> = curves.iter().flat_map(|curve| &curve.points).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let x = Scale::between(points[0].0, points[points.len() - 1].0);
    let y = Scale::fit(&points.iter().map(|(_, row)| row.time_us).collect::<Vec<_>>(), WIDE);
    // The values are labelled as the user wrote them.
    let ticks =
        points.iter().filter_map(|(at, row)| Some((x.place(*at), row.cell(axis)?.text.clone())));
    label(svg, [20.0, 50.0], &format!("emulated {measure}"));
    FRAME.y_axis(svg, "", &y.ticks(time));
    FRAME.x_axis(svg, axis, &ticks.collect::<Vec<_>>());

    let mut line = FRAME.y(0.0) + 40.0;
    let mut colours = Colours::default();
    for (index, curve) in curves.iter().enumerate() {
        let colour = colours.of(&curve.label);
        let dashes = DASHES[index / PALETTE.len() % DASHES.len()];
        let point =
            |(at, row): &(f64, &Row)| ([x.place(*at), y.place(row.time_us)], time(row.time_us));
        FRAME.curve(svg, &curve.points.iter().map(point).collect::<Vec<_>>(), colour, dashes);
        line += 20.0;
        let sample = segment([FRAME.left, line - 4.0], [FRAME.left + 28.0, line - 4.0]);
        svg.line(&sample, colour, 2.0).set("stroke-dasharray", dashes);
        label(svg, [FRAME.left + 36.0, line], &curve.label);
    }
    line + 20.0
}

/// Gives the height of the picture.
fn draw_bars(svg: &mut Svg, table: &Table) -> f64 {
    let scale = Scale::linear(table.rows.iter().map(|row| row.time_us).fold(0.0, f64::max));
    label(svg, [20.0, 50.0], &format!("emulated {}, and speedup", table.measure));
    let mut line = 36.0;
    for (row, name) in table.rows.iter().zip(labels(table, |cell| Some(describe(cell)))) {
        let length = scale.place(row.time_us) * (WIDTH - 180.0);
        line += 46.0;
        label(svg, [20.0, line], &name);
        svg.rect([20.0, line + 6.0], [length, 18.0]).fill(PALETTE[0]);
        let figures = format!("{}, {:.2}×", time(row.time_us), row.speedup);
        label(svg, [28.0 + length, line + 20.0], &figures);
    }
    line + 44.0
}

fn label<'a>(svg: &'a mut Svg, at: Point, text: &str) -> Element<'a> {
    if text.chars().count() <= LONGEST {
        return svg.text(at, Anchor::Start, text);
    }
    svg.text(at, Anchor::Start, format!("{text:.LONGEST$}…")).tooltip(text)
}

/// A time in microseconds, as every output shows times, but without trailing zeros.
fn time(micros: f64) -> String {
    let text = Duration::from_secs_f64(micros / 1e6).to_string();
    let parts = text.split_once(' ').and_then(|(value, unit)| Some((value.parse().ok()?, unit)));
    parts.map_or_else(|| text.clone(), |(value, unit)| format!("{} {unit}", short(value)))
}
