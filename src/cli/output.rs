//! Output for people: tables, labelled values, notes on standard error, and files.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use midplane::draft::Draft;
use midplane::{Error, Machine, Result};

/// Lines up columns. `align` has `<` or `>` for each.
pub fn table(align: &[u8], rows: &[impl AsRef<[String]>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row.as_ref()[column].chars().count()).max();
    let widths: Vec<usize> = (0..align.len()).filter_map(width).collect();
    let line = |row: &[String]| {
        let cells = row.iter().zip(&widths).zip(align).map(|((cell, &width), side)| match side {
            b'>' => format!("{cell:>width$}"),
            _ => format!("{cell:<width$}"),
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(|row| line(row.as_ref())).collect()
}

/// A column of a table whose rows print one by one, so that its width cannot wait for them.
pub struct Column {
    pub title: &'static str,
    /// `<` or `>`.
    pub side: char,
    pub width: usize,
}

impl Column {
    /// A column of numbers that have up to `width` characters.
    pub fn right(title: &'static str, width: usize) -> Self {
        Self { title, side: '>', width: width.max(title.len()) }
    }

    /// A column of names that have up to `width` characters.
    pub fn left(title: &'static str, width: usize) -> Self {
        Self { side: '<', ..Self::right(title, width) }
    }
}

/// One row of such a table.
pub fn line(columns: &[Column], cells: impl IntoIterator<Item = impl Display>) -> String {
    let cells = columns.iter().zip(cells).map(|(&Column { side, width, .. }, cell)| match side {
        '>' => format!("{cell:>width$}"),
        _ => format!("{cell:<width$}"),
    });
    cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
}

/// One line of CSV (RFC 4180). A spreadsheet would run a name such as `=a.map` as a formula, so an
/// apostrophe marks that as text.
pub fn csv_line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let field = |text: &str| {
        let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse().is_ok_and(f64::is_finite);
        let text = if is_formula { format!("'{text}") } else { text.to_owned() };
        match text.contains([',', '"', '\n', '\r']) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text,
        }
    };
    cells.into_iter().map(|cell| field(cell.as_ref())).collect::<Vec<_>>().join(",") + "\n"
}

/// Texts that a table refers to by number.
#[derive(Default)]
pub struct Footnotes(Vec<String>);

impl Footnotes {
    /// The mark, such as `[2]`, that stands for `text`.
    pub fn mark(&mut self, text: String) -> String {
        let known = self.0.iter().position(|known| *known == text);
        let index = known.unwrap_or_else(|| {
            self.0.push(text);
            self.0.len() - 1
        });
        format!("[{}]", index + 1)
    }
}

impl Display for Footnotes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (1..).zip(&self.0).try_for_each(|(number, text)| writeln!(f, "[{number}] {text}"))
    }
}

/// Labelled values, one a line, that line up with those of any other call.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    facts.into_iter().map(|(label, value)| format!("{label:<15}{value}\n")).collect()
}

/// The line that opens the text of a run.
pub fn heading(machine: &Machine) -> String {
    let name = machine_name(&machine.to_string());
    facts([("machine", format!("{name}, {}", count(machine.ranks() as u64, "rank")))])
}

/// A machine's text. Where it changes more parameters than a line can show, they are only counted.
pub fn machine_name(text: &str) -> String {
    const MOST_SHOWN: usize = 12;
    let is_parameter = |item: &&str| item.split_once('=').is_some_and(|it| it.0.contains('.'));
    let (changes, rest): (Vec<_>, Vec<_>) = text.split(',').partition(is_parameter);
    match changes.len() {
        ..=MOST_SHOWN => text.to_owned(),
        changed => format!("{} with {changed} parameters changed", rest.join(",")),
    }
}

/// Writes to standard output. A reader that has closed the pipe, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    print_part(text).map(drop)
}

/// Prints a part of the output ahead of the rest, and says whether anyone still reads it.
pub fn print_part(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::program(format!("cannot write to standard output: {error}"))),
    }
}

/// A line on standard error. Unlike `eprintln!` it does not panic if the pipe is closed.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Lengths along axes, as in `8x8x4`.
pub fn extent(lengths: &[usize]) -> String {
    lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

/// A count and its noun, as in `1 rank` or `2 ranks`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Opens the output file of a `flag` that writes only the format `extension`, such as `svg`. A
/// name with another extension is refused, since the file would not be what its name says.
pub fn picture_file(path: &Path, flag: &str, extension: &str) -> Result<Draft> {
    match path.extension() {
        Some(other) if !other.eq_ignore_ascii_case(extension) => Err(Error::Config(format!(
            "{flag} writes {} only; name the file {}",
            extension.to_uppercase(),
            path.with_extension(extension).display()
        ))),
        _ => Draft::new(path),
    }
}
