//! A linear stencil of the user's own, and the file that it is read from.

use std::path::Path;

use midplane::Result;
use midplane::text_file::{self, Located};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::kernel::Region;
use super::model::{Footprint, Heat, Model, pulse};

const EXAMPLE: &str = "points = [[-1, 0, 0.5], [1, 0, 0.5]]";
/// The furthest that a point may be from the middle, along an axis.
const MOST_REACH: isize = 16;

/// A step sets each cell to a weighted sum of the cells around it.
#[derive(Clone, Debug)]
pub struct Weights {
    pub axes: usize,
    /// Each offset with its weight. They are summed in this order, which fixes the result's bits.
    pub points: Vec<([isize; 3], f64)>,
    periodic: bool,
    starts_as_sines: bool,
}

/// Format 1. Numbers come as text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    edges: Option<Spanned<String>>,
    start: Option<Spanned<String>>,
    points: Option<Vec<Spanned<toml::Value>>>,
}

impl Weights {
    pub fn read(path: &Path) -> Result<Self> {
        text_file::read_toml(path, "weights", EXAMPLE, Self::check)
    }

    fn check(file: File) -> Result<Self, Located> {
        let mut weights = Self {
            axes: 0,
            points: Vec::new(),
            periodic: is_second(file.edges, "edges", ["fixed", "periodic"])?,
            starts_as_sines: is_second(file.start, "start", ["pulse", "sines"])?,
        };
        for point in file.points.iter().flatten() {
            weights.add(point.get_ref()).map_err(|problem| Located::at(point, problem))?;
        }
        if weights.points.is_empty() {
            return Err(format!("it has no points; write them as {EXAMPLE}").into());
        }
        Ok(weights)
    }

    fn add(&mut self, point: &toml::Value) -> Result<(), String> {
        let numbers = point.as_array().and_then(|numbers| {
            numbers.iter().map(|it| it.as_str().map(str::trim)).collect::<Option<Vec<_>>>()
        });
        let Some((weight, along @ ([_, _] | [_, _, _]))) =
            numbers.as_ref().and_then(|it| it.split_last())
        else {
            return Err("write a point as [x, y, weight] or as [x, y, z, weight]".into());
        };
        let axes = std::mem::replace(&mut self.axes, along.len());
        if axes != 0 && axes != along.len() {
            return Err(format!(
                "this point has {} offsets and the first has {axes}; give all as many, and write \
                 decimals with a point",
                along.len()
            ));
        }
        let mut offset = [0; 3];
        for (offset, text) in offset.iter_mut().zip(along) {
            let read = text.parse().ok().filter(|it| (-MOST_REACH..=MOST_REACH).contains(it));
            *offset = read.ok_or_else(|| {
                format!("the offset {text:?} is no whole number from -{MOST_REACH} to {MOST_REACH}")
            })?;
        }
        if self.points.iter().any(|(earlier, _)| *earlier == offset) {
            return Err(format!("the offset {:?} is given twice; keep one", &offset[..self.axes]));
        }
        let refusal = || format!("the weight {weight:?} is no number, such as 0.25 or \"1/6\"");
        self.points.push((offset, fraction(weight).ok_or_else(refusal)?));
        Ok(())
    }
}

/// Whether a key has the second of its two values. The first is its default.
fn is_second(value: Option<Spanned<String>>, key: &str, names: [&str; 2]) -> Result<bool, Located> {
    let Some(value) = value else { return Ok(false) };
    let (text, [first, second]) = (value.get_ref().trim(), names);
    names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|it| it == 1).ok_or_else(
        || {
            Located::at(
                &value,
                format!("{key} cannot be {text:?}; use \"{first}\" or \"{second}\""),
            )
        },
    )
}

fn fraction(text: &str) -> Option<f64> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let number = |text: &str| text.trim().parse().ok().filter(|it: &f64| it.is_finite());
    Some(number(above)? / number(below)?).filter(|weight| weight.is_finite())
}

impl Model for Weights {
    type Cell = f64;
    const BYTES: f64 = 16.0;
    const MAY_DIVERGE: bool = true;

    fn footprint(&self) -> Footprint {
        let offsets = || self.points.iter().map(|(offset, _)| offset);
        Footprint {
            reach: [0, 1, 2]
                .map(|axis| offsets().map(|it| it[axis].unsigned_abs()).fold(0, usize::max)),
            diagonal: offsets().any(|it| it.iter().filter(|&&along| along != 0).count() > 1),
            periodic: self.periodic,
        }
    }

    fn flops(&self) -> f64 {
        (2 * self.points.len() - 1) as f64
    }

    /// It adds one point at a time to a piece of a row, which vectorises and stays in the cache.
    fn step(&self, shape: [usize; 3], [xs, ys, zs]: &Region, now: &[f64], next: &mut [f64]) {
        const PIECE: usize = 512;
        let (row, plane) = (shape[0], shape[0] * shape[1]);
        for start in
            zs.clone().flat_map(|z| ys.clone().map(move |y| xs.start + y * row + z * plane))
        {
            for (first, sums) in
                (start..).step_by(PIECE).zip(next[start..][..xs.len()].chunks_mut(PIECE))
            {
                sums.fill(0.0);
                for &([x, y, z], weight) in &self.points {
                    let offset = x + y * row as isize + z * plane as isize;
                    let cells = &now[first.wrapping_add_signed(offset)..][..sums.len()];
                    sums.iter_mut().zip(cells).for_each(|(sum, cell)| *sum += weight * cell);
                }
            }
        }
    }

    fn initial(&self, grid: [usize; 3], region: &Region) -> impl Fn(usize, usize, &mut [f64]) {
        let modes = match (self.starts_as_sines, self.axes) {
            (true, 2) => Heat::<2>::after(grid, region, 0),
            (true, _) => Heat::<3>::after(grid, region, 0),
            (false, axes) => pulse(grid, region, axes),
        };
        move |y, z, row| modes.write(y, z, row)
    }
}
