//! The report: one HTML page with no script, and nothing to fetch.

mod chart;
mod computation;
mod curves;
mod graph;
mod grid;
mod groups;
mod network;
mod run;

use std::fmt::{self, Display};

pub use curves::Curves;

use super::Verdict;
use crate::observe::Counters;
use crate::svg::Escaped;

/// A table lists at most this many things.
const MOST_ROWS: usize = 12;

/// A report. It displays as a whole HTML file, in which all names are text.
#[derive(Clone, Debug)]
pub struct Page {
    subject: String,
    verdicts: Vec<Verdict>,
    /// A line below the verdicts, on how computation was timed.
    remark: String,
    /// The HTML of the numbers beside the verdicts.
    figures: String,
    /// The HTML of all below them.
    sections: String,
}

impl Page {
    /// A page about `subject` that says only its verdict.
    pub fn new(subject: &str, headline: &str, detail: &str) -> Self {
        Self::with_verdicts(subject, vec![Verdict::new(headline, detail)])
    }

    /// Puts charts before all else that the page shows.
    #[must_use]
    pub fn with_curves(mut self, charts: &[Curves]) -> Self {
        let rest = std::mem::take(&mut self.sections);
        charts.iter().for_each(|chart| self.card(chart.title(), "", &chart.html()));
        self.sections += &rest;
        self
    }

    /// Puts a table after all else. A title that starts with `>` is that of a column of numbers.
    #[must_use]
    pub fn with_table(
        mut self,
        title: &str,
        note: &str,
        titles: &[&str],
        rows: &[Vec<String>],
    ) -> Self {
        let mut table = Table::new(titles);
        for row in rows {
            table.row(&row.iter().map(|cell| cell as &dyn Display).collect::<Vec<_>>());
        }
        self.wide(title, note, &table.to_string());
        self
    }

    pub(super) fn with_verdicts(subject: &str, verdicts: Vec<Verdict>) -> Self {
        let (remark, figures, sections) = Default::default();
        Self { subject: subject.to_owned(), verdicts, remark, figures, sections }
    }

    /// A number beside the verdicts.
    pub(super) fn figure(&mut self, value: impl Display, label: &str) {
        self.figures +=
            &format!("<div><dt>{}</dt><dd>{}</dd></div>", Escaped(label), Escaped(value));
    }

    /// Adds a section of half the width. `html` must be escaped already.
    pub(super) fn card(&mut self, title: &str, note: &str, html: &str) {
        self.section("", title, note, html);
    }

    /// Adds a section of the whole width. `html` must be escaped already.
    pub(super) fn wide(&mut self, title: &str, note: &str, html: &str) {
        self.section(" class=wide", title, note, html);
    }

    fn section(&mut self, class: &str, title: &str, note: &str, html: &str) {
        let (title, note) = (Escaped(title), Escaped(note));
        self.sections += &format!(
            "<section{class}><h2>{title}</h2><p class=note>{note}</p>\n{html}</section>\n"
        );
    }

    pub(super) fn counters(&mut self, counters: &Counters) {
        let mut table = Table::new(&["counter", ">total"]);
        let counted = counters.iter().filter(|(_, total)| *total > 0);
        counted.for_each(|(name, total)| table.row(&[&name, &grouped(total)]));
        self.card("Counters", "Those that are not zero.", &table.to_string());
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (head, style) = (include_str!("head.html"), include_str!("style.css"));
        let subject = Escaped(&self.subject);
        write!(
            f,
            "{head}<title>midplane: {subject}</title>\n<style>\n{style}</style></head>\n\
             <body><header><div><p class=subject>midplane report &middot; {subject}</p>\n"
        )?;
        if let [main, others @ ..] = &self.verdicts[..] {
            writeln!(f, "<h1>{}</h1>", Escaped(&main.headline))?;
            writeln!(f, "<p class=lead>{}</p><ul>", Escaped(&main.detail))?;
            for Verdict { headline, detail } in others {
                writeln!(f, "<li><b>{}</b> {}</li>", Escaped(headline), Escaped(detail))?;
            }
            write!(f, "</ul>")?;
        }
        let Self { remark, figures, sections, .. } = self;
        if !remark.is_empty() {
            write!(f, "<p class='note remark'>{}</p>", Escaped(remark))?;
        }
        writeln!(f, "</div><dl>{figures}</dl></header>\n<main>\n{sections}</main></body></html>")
    }
}

/// A table of texts. A title that starts with `>` is that of a column of numbers.
pub(super) struct Table<'a> {
    titles: &'a [&'a str],
    rows: String,
}

impl<'a> Table<'a> {
    pub(super) fn new(titles: &'a [&'a str]) -> Self {
        Self { titles, rows: String::new() }
    }

    pub(super) fn row(&mut self, cells: &[&dyn Display]) {
        self.rows += "<tr>";
        for (title, cell) in self.titles.iter().zip(cells) {
            self.rows += &format!("<td{}>{}</td>", class(title), Escaped(cell));
        }
        self.rows += "</tr>\n";
    }
}

fn class(title: &str) -> &'static str {
    if title.starts_with('>') { " class=n" } else { "" }
}

impl Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<table><tr>")?;
        for title in self.titles {
            write!(f, "<th{}>{}</th>", class(title), Escaped(title.trim_start_matches('>')))?;
        }
        write!(f, "</tr>\n{}</table>", self.rows)
    }
}

/// A fraction in per cent, with a no-break space before the sign.
pub(super) fn percent(part: f64) -> String {
    let digits = usize::from(part > 0.0 && part < 0.095);
    format!("{:.digits$}\u{a0}%", 100.0 * part.clamp(0.0, 1.0))
}

pub(super) fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A number with commas, as in `65,536`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10) as usize;
    let (value, digits) = (count as f64 / (1u64 << (10 * power)) as f64, power.min(1));
    format!("{value:.digits$} {}", ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power])
}
