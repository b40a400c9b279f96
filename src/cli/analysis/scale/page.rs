//! A study as one page of HTML.

use std::collections::BTreeSet;

use midplane::profile::{Curves, Page};

use super::table::{Row, Table};
use crate::cli::colours::Colours;

const IDEAL: &str = "ideal";

/// `table` has a row.
pub fn of(table: &Table) -> Page {
    let (mut colours, mut charts) = (Colours::default(), Vec::new());
    let sizes: BTreeSet<usize> = table.rows.iter().map(|row| row.curve.size).collect();
    for size in sizes {
        let rows: Vec<&Row> = table.rows.iter().filter(|row| row.curve.size == size).collect();
        charts.extend(charts_of(table, &rows, &mut colours));
    }
    let columns = table.cells(&table.rows[0]).into_iter().map(|it| it.0);
    let titles: Vec<String> = columns
        .map(|it| format!("{}{}", if it.side == '>' { ">" } else { "" }, it.title))
        .collect();
    let line = |row| table.cells(row).into_iter().map(|it| it.1).collect();
    let [compute, network] = table.modes();
    let (headline, detail) = verdict(table);
    Page::new(&table.command, &headline, &detail).with_curves(&charts).with_table(
        "Runs",
        &format!("Computation: {compute}. Network: {network}."),
        &titles.iter().map(String::as_str).collect::<Vec<_>>(),
        &table.rows.iter().map(line).collect::<Vec<_>>(),
    )
}

/// What tells a row's curve from the others.
fn label(table: &Table, row: &Row) -> String {
    let has_machines = table.rows.iter().any(|other| other.curve.machine != row.curve.machine);
    match &row.curve.algorithm {
        Some(algorithm) if has_machines => format!("{algorithm} on {}", row.curve.machine),
        Some(algorithm) => algorithm.clone(),
        None => row.curve.machine.clone(),
    }
}

/// The charts of a program, or of one of a benchmark's sizes.
fn charts_of(table: &Table, rows: &[&Row], colours: &mut Colours) -> Vec<Curves> {
    let bytes = |row: &Row| row.message.as_ref().map(|message| message.bytes);
    let size = bytes(rows[0]).map_or_else(String::new, |first| {
        let follows = rows.iter().any(|row| bytes(row) != Some(first));
        format!(", {}{first} bytes", if follows { "from " } else { "" })
    });
    let longest = rows.iter().map(|row| row.time_us).fold(0.0, f64::max);
    let (unit, micros) = match longest {
        1e6.. => ("s", 1e6),
        1e3.. => ("ms", 1e3),
        _ => ("us", 1.0),
    };
    let mut chart = |title: &str, unit: &str, value: &dyn Fn(&Row) -> f64| {
        let mut chart = Curves::new(&format!("{title}{size}"), "ranks", unit).marking_points();
        for row in rows {
            let label = label(table, row);
            chart.add(&label, row.ranks as f64, value(row));
            chart.colour(&label, colours.of(&label));
        }
        chart
    };
    let with_ideal = |mut chart: Curves, value: &dyn Fn(f64) -> f64| {
        for row in rows.iter().filter(|row| row.curve == rows[0].curve) {
            chart.add(IDEAL, row.ranks as f64, value(row.ranks as f64 / rows[0].ranks as f64));
        }
        chart.guide(IDEAL);
        chart
    };
    let mut charts = vec![
        chart("Time", unit, &|row| row.time_us / micros),
        with_ideal(chart("Efficiency", "%", &|row| 100.0 * row.efficiency), &|_| 100.0),
    ];
    if rows[0].split.is_some() {
        let title = if table.is_weak { "Scaled speedup" } else { "Speedup" };
        charts.push(with_ideal(chart(title, "times", &|row| row.speedup), &|more| more));
        charts.push(chart("Communicating and waiting", "% of the time", &communicating));
    }
    charts
}

/// In per cent of the row's time.
fn communicating(row: &Row) -> f64 {
    row.split
        .filter(|_| row.time_us > 0.0)
        .map_or(0.0, |it| 100.0 * it.communicating_us / row.time_us)
}

/// The headline and its detail, about the ends of the curves.
fn verdict(table: &Table) -> (String, String) {
    let most = table.rows.iter().map(|row| row.ranks).max().unwrap_or(0);
    let ends: Vec<&Row> = table.rows.iter().filter(|row| row.ranks == most).collect();
    let percents = ends.iter().map(|row| 100.0 * row.efficiency);
    let [low, high] = [f64::min, f64::max]
        .map(|pick: fn(f64, f64) -> f64| percents.clone().reduce(pick).unwrap_or(0.0).round());
    let range = if low == high { low.to_string() } else { format!("{low} to {high}") };
    let kind = if table.is_weak { "Weak" } else { "Strong" };
    let of = table.region.as_ref().map_or_else(String::new, |name| format!(" of {name}"));
    let mut detail = format!(
        "Efficiency is relative to the first run of each curve, on {} ranks.",
        table.rows[0].ranks
    );
    for row in ends.into_iter().filter(|row| row.split.is_some()) {
        detail += &format!(
            "\n{} is {:.0} % efficient, and spends {:.0} % of the time communicating and waiting.",
            row.machine,
            100.0 * row.efficiency,
            communicating(row)
        );
    }
    (format!("{kind} scaling{of}: {range} % efficient on {most} ranks"), detail)
}
