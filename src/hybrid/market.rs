//! Matrix Market files.

use std::io::{self, Write};
use std::path::Path;

use super::text::{self, LineError, quoted};
use super::{Matrix, Real};
use crate::error::Result;

const MAX_BYTES: u64 = 8 << 30;
/// A sparse file is held as a dense matrix, so a short one could ask for any amount of memory.
const MAX_ENTRIES: usize = 1 << 30;
const BANNER: &str = "it must start with a line such as %%MatrixMarket matrix array real general";

/// What a file's first line says.
struct Header {
    coordinate: bool,
    pattern: bool,
    /// For a file that holds one triangle: the factor from an entry to its mirror image.
    mirror: Option<f64>,
}

impl Header {
    fn parse(line: &str) -> Result<Self, &'static str> {
        let line = line.trim().trim_start_matches('%').to_lowercase();
        let words: Vec<&str> = words(&line).collect();
        let ["matrixmarket", "matrix", layout, field, symmetry] = words[..] else {
            return Err(BANNER);
        };
        let coordinate = match layout {
            "coordinate" => true,
            "array" => false,
            _ => return Err("its layout must be array or coordinate"),
        };
        let pattern = match field {
            "real" | "double" | "integer" | "unsigned-integer" => false,
            "pattern" if coordinate => true,
            _ => {
                return Err("its entries must be real, integer or pattern; complex ones cannot be");
            }
        };
        let mirror = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1.0),
            "skew-symmetric" => Some(-1.0),
            _ => return Err("its symmetry must be general, symmetric or skew-symmetric"),
        };
        Ok(Self { coordinate, pattern, mirror })
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', ';']).map(|word| word.trim_end_matches(',')).filter(|it| !it.is_empty())
}

fn number<T: Real>(word: &str, [row, column]: [usize; 2]) -> Result<T, String> {
    // Fortran writes exponents with a D, and word processors write a long minus.
    let plain = || word.replace(['D', 'd'], "e").replace('\u{2212}', "-");
    let what = match word.parse::<T>().or_else(|_| plain().parse()) {
        Ok(value) if value.into().is_finite() => return Ok(value),
        Ok(value) if value.into().is_nan() => "a NaN; every entry must be a number",
        Ok(_) if plain().parse().is_ok_and(f64::is_finite) => {
            "too large for single precision; use double precision"
        }
        Ok(_) => "infinite; every entry must be finite",
        Err(_) => "not a number; write one such as -1.5e3, with a decimal point",
    };
    Err(format!("{}, in row {}, column {}, is {what}", quoted(word), row + 1, column + 1))
}

fn parse<T: Real>(text: &str) -> Result<Matrix<T>, LineError> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| words(line).next().is_some());
    let (first, banner) = lines.next().unwrap_or((1, ""));
    let header = Header::parse(banner).map_err(|problem| (first, problem.into()))?;
    let mut lines = (lines.map(|(at, line)| (at, line.split('%').next().unwrap_or_default())))
        .filter(|(_, line)| words(line).next().is_some());

    let (at, line) = lines.next().unwrap_or((first, ""));
    let sizes: Option<Vec<usize>> = words(line).take(4).map(|word| word.parse().ok()).collect();
    let (rows, columns, listed) = match (sizes.as_deref(), header.coordinate) {
        (Some(&[rows, columns, listed]), true) => (rows, columns, listed),
        (Some(&[rows, columns]), false) => (rows, columns, 0),
        (_, true) => {
            return Err((at, "the numbers of rows, columns and entries belong here".into()));
        }
        (_, false) => return Err((at, "the numbers of rows and columns belong here".into())),
    };
    if !(1..=MAX_ENTRIES).contains(&rows.saturating_mul(columns)) {
        let limit = format!("a dense matrix in a file has from 1 to {MAX_ENTRIES} entries");
        return Err((at, format!("this one is {rows} x {columns}, and {limit}")));
    }
    if header.mirror.is_some() && rows != columns {
        return Err((
            at,
            format!("a matrix of {rows} x {columns} cannot be symmetric; write general"),
        ));
    }
    let mut matrix = Matrix::<T>::zeros(rows, columns).map_err(|error| (at, error.to_string()))?;
    let set = |matrix: &mut Matrix<T>, [row, column]: [usize; 2], value: T| {
        if let Some(factor) = header.mirror {
            matrix[(column, row)] = value * T::from_f64(factor);
        }
        matrix[(row, column)] = value;
    };
    let short = |found: usize, all: usize| {
        let problem =
            format!("the file ends after {found} of the {all} entries that this promises");
        (at, problem)
    };
    let long = |line: usize| (line, format!("this is one entry more than line {at} promises"));
    let skew = header.mirror == Some(-1.0);

    if !header.coordinate {
        let top = |column: usize| header.mirror.map_or(0, |_| column + usize::from(skew));
        let all = (0..columns).map(|column| rows - top(column)).sum();
        let places =
            (0..columns).flat_map(|column| (top(column)..rows).map(move |row| [row, column]));
        for (found, place) in places.enumerate() {
            let (at, line) = lines.next().ok_or_else(|| short(found, all))?;
            let mut words = words(line);
            // Rows typed as lines would be read as columns, and give the transpose unnoticed.
            let (Some(word), None) = (words.next(), words.next()) else {
                return Err((at, "an array has one entry a line, column after column".into()));
            };
            set(&mut matrix, place, number(word, place).map_err(|problem| (at, problem))?);
        }
        return lines.next().map_or(Ok(matrix), |(at, _)| Err(long(at)));
    }
    let mut seen = vec![0u64; (rows * columns).div_ceil(64)];
    for found in 0..listed {
        let (at, line) = lines.next().ok_or_else(|| short(found, listed))?;
        let mut words = words(line);
        let mut index = |most: usize| {
            words.next()?.parse::<usize>().ok()?.checked_sub(1).filter(|&it| it < most)
        };
        let place = index(rows).zip(index(columns)).map(<[usize; 2]>::from);
        let word = if header.pattern { Some("1") } else { words.next() };
        let (Some(place @ [row, column]), Some(word), None) = (place, word, words.next()) else {
            let value = if header.pattern { "" } else { ", then a value" };
            let shape = format!("a row from 1 to {rows} and a column from 1 to {columns}{value}");
            return Err((at, format!("{} must be {shape}", quoted(line.trim()))));
        };
        let value = number::<T>(word, place).map_err(|problem| (at, problem))?;
        let was_given = |bit: usize| seen[bit / 64] & 1 << (bit % 64) != 0;
        let (bit, mirror_bit) = (column * rows + row, row * rows + column);
        let named = || format!("row {}, column {}", row + 1, column + 1);
        // A file with both triangles would have every entry off the diagonal doubled.
        if header.mirror.is_some() && row != column && was_given(mirror_bit) {
            let advice = "keep one triangle, or write general";
            return Err((at, format!("{} has been given as its mirror image; {advice}", named())));
        }
        // Assembled matrices list one entry for each element that touches a place.
        let value = if was_given(bit) { matrix[(row, column)] + value } else { value };
        if !value.into().is_finite() {
            return Err((at, format!("the entries of {} add up to too much to hold", named())));
        }
        if skew && row == column && value != T::zeroed() {
            return Err((at, "the diagonal of a skew-symmetric matrix is zero".into()));
        }
        seen[bit / 64] |= 1 << (bit % 64);
        set(&mut matrix, place, value);
    }
    lines.next().map_or(Ok(matrix), |(at, _)| Err(long(at)))
}

impl<T: Real> Matrix<T> {
    /// Reads a Matrix Market file: array or coordinate; real, integer or pattern; general,
    /// symmetric or skew-symmetric. Entries that are listed for the same place add up.
    ///
    /// # Errors
    /// Anything else, or an entry that is not finite, with the file and line.
    pub fn read_market(path: impl AsRef<Path>) -> Result<Self> {
        let opening =
            |text: &str| Header::parse(text.trim_start().lines().next().unwrap_or("")).err();
        let text = text::load(path.as_ref(), "matrix", MAX_BYTES, opening)?;
        parse(&text).map_err(|error| text::located(path.as_ref().display(), error))
    }

    /// Writes a Matrix Market file that reads back exactly. It is an array, unless the matrix is
    /// as sparse as a permutation.
    pub fn write_market(&self, to: &mut dyn Write) -> io::Result<()> {
        let (rows, columns) = (self.rows(), self.columns());
        let filled = || self.as_slice().iter().enumerate().filter(|(_, it)| **it != T::zeroed());
        let count = filled().count();
        if count > rows.min(columns) || rows * columns == 1 {
            writeln!(to, "%%MatrixMarket matrix array real general\n{rows} {columns}")?;
            return self.as_slice().iter().try_for_each(|value| writeln!(to, "{value:e}"));
        }
        writeln!(to, "%%MatrixMarket matrix coordinate real general\n{rows} {columns} {count}")?;
        filled().try_for_each(|(at, value)| {
            writeln!(to, "{} {} {value:e}", at % rows + 1, at / rows + 1)
        })
    }
}
