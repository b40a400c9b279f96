//! The four problems: what each solves, from which state, and what a cell costs a node.

use std::f64::consts::PI;

use midplane::Element;

use super::kernel::{self, Region};

/// The value of one cell.
pub trait Cell: Element + Default + Into<f64> {
    /// Its exact bits, for the checksum.
    fn bits(self) -> u64;
}

impl Cell for f64 {
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Cell for u8 {
    fn bits(self) -> u64 {
        self.into()
    }
}

/// Which cells a stencil reads.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// How far it reaches along each axis.
    pub reach: [usize; 3],
    /// Whether it reads diagonally, so that a block needs its corners.
    pub diagonal: bool,
    /// Whether the grid wraps round. If not, every cell outside it is zero.
    pub periodic: bool,
}

/// One problem.
pub trait Model {
    type Cell: Cell;
    /// Bytes to and from memory to update a cell, given that neighbours come from the cache.
    const BYTES: f64;
    /// Whether a step reads the step before too. The field then starts at rest.
    const LEAPFROG: bool = false;
    /// Whether the scheme is not known to be stable, so that the field's range is reported.
    const MAY_DIVERGE: bool = false;

    fn footprint(&self) -> Footprint;

    /// Arithmetic operations to update a cell.
    fn flops(&self) -> f64;

    /// Updates a region of `next`, as the functions of [`kernel`] do.
    fn step(&self, shape: [usize; 3], region: &Region, now: &[Self::Cell], next: &mut [Self::Cell]);

    /// Gives a function that writes the first state of row (y, z) of `region` of the grid.
    fn initial(
        &self,
        grid: [usize; 3],
        region: &Region,
    ) -> impl Fn(usize, usize, &mut [Self::Cell]);

    /// The solution of the differential equation after `steps`, where it is known.
    fn exact(_grid: [usize; 3], _region: &Region, _steps: u64) -> Option<Modes> {
        None
    }
}

/// Heat in a plate or a box whose walls are held at zero.
pub struct Heat<const AXES: usize>;

/// The amplitude of each sine mode, and its half waves along x, y and z. No reflection or
/// exchange of axes maps the sum to itself, so a misplaced halo shows in the checksum.
const HEAT_MODES: [(f64, [f64; 3]); 3] =
    [(1.0, [1.0, 1.0, 1.0]), (0.5, [2.0, 3.0, 1.0]), (0.25, [5.0, 2.0, 4.0])];

impl<const AXES: usize> Heat<AXES> {
    pub fn after(grid: [usize; 3], region: &Region, steps: u64) -> Modes {
        let rate = if AXES == 2 { kernel::HEAT_2D_RATE } else { kernel::HEAT_3D_RATE };
        let modes = HEAT_MODES.iter().map(|&(amplitude, waves)| {
            // The walls are at cells -1 and n.
            let number = |axis: usize| waves[axis] * PI / (grid[axis] + 1) as f64;
            let decay: f64 = (0..AXES).map(|axis| rate * number(axis) * number(axis)).sum();
            Mode::new(amplitude * libm::exp(-decay * steps as f64), region, |axis, cell| {
                if axis < AXES { libm::sin(number(axis) * (cell + 1) as f64) } else { 1.0 }
            })
        });
        Modes(modes.collect())
    }
}

impl<const AXES: usize> Model for Heat<AXES> {
    type Cell = f64;
    const BYTES: f64 = 16.0;

    fn footprint(&self) -> Footprint {
        Footprint { reach: [1, 1, AXES - 2], diagonal: false, periodic: false }
    }

    fn flops(&self) -> f64 {
        (2 * AXES + 2) as f64
    }

    fn step(&self, shape: [usize; 3], region: &Region, now: &[f64], next: &mut [f64]) {
        let step = if AXES == 2 { kernel::heat2d } else { kernel::heat3d };
        step(shape, region, now, next);
    }

    fn initial(&self, grid: [usize; 3], region: &Region) -> impl Fn(usize, usize, &mut [f64]) {
        let modes = Self::after(grid, region, 0);
        move |y, z, row| modes.write(y, z, row)
    }

    fn exact(grid: [usize; 3], region: &Region, steps: u64) -> Option<Modes> {
        Some(Self::after(grid, region, steps))
    }
}

/// A pulse of sound in a periodic box.
pub struct Wave;

impl Model for Wave {
    type Cell = f64;
    const BYTES: f64 = 24.0;
    const LEAPFROG: bool = true;

    fn footprint(&self) -> Footprint {
        Footprint { reach: [4; 3], diagonal: false, periodic: true }
    }

    fn flops(&self) -> f64 {
        33.0
    }

    fn step(&self, shape: [usize; 3], region: &Region, now: &[f64], next: &mut [f64]) {
        kernel::wave3d(shape, region, now, next);
    }

    fn initial(&self, grid: [usize; 3], region: &Region) -> impl Fn(usize, usize, &mut [f64]) {
        let pulse = pulse(grid, region, 3);
        move |y, z, row| pulse.write(y, z, row)
    }
}

/// A periodic bell. Its tails stay far above the subnormals, which would slow the host.
pub fn pulse(grid: [usize; 3], region: &Region, axes: usize) -> Modes {
    const CENTRE: [f64; 3] = [0.37, 0.43, 0.49];
    Modes(vec![Mode::new(1.0, region, |axis, cell| {
        let turns = cell as f64 / grid[axis] as f64 - CENTRE[axis];
        if axis < axes { libm::exp(30.0 * (libm::cos(2.0 * PI * turns) - 1.0)) } else { 1.0 }
    })])
}

/// Conway's Life on a torus, from a fixed soup in which 3 cells in 8 live.
pub struct Life;

impl Model for Life {
    type Cell = u8;
    const BYTES: f64 = 2.0;

    fn footprint(&self) -> Footprint {
        Footprint { reach: [1, 1, 0], diagonal: true, periodic: true }
    }

    fn flops(&self) -> f64 {
        9.0
    }

    fn step(&self, shape: [usize; 3], region: &Region, now: &[u8], next: &mut [u8]) {
        kernel::life(shape, region, now, next);
    }

    fn initial(&self, grid: [usize; 3], region: &Region) -> impl Fn(usize, usize, &mut [u8]) {
        let corner = region[0].start + grid[0] * region[1].start;
        move |y, _, row| {
            for (index, cell) in (corner + grid[0] * y..).zip(row) {
                *cell = u8::from(super::checksum::term(index as u64, 0) % 8 < 3);
            }
        }
    }
}

/// A product of one function for each axis, tabulated over a region. The tables come from
/// `libm`, because the system's sines differ in their last bit from host to host.
struct Mode {
    amplitude: f64,
    factors: [Vec<f64>; 3],
}

impl Mode {
    fn new(amplitude: f64, region: &Region, factor: impl Fn(usize, usize) -> f64) -> Self {
        let table = |axis: usize| region[axis].clone().map(|cell| factor(axis, cell)).collect();
        Self { amplitude, factors: [0, 1, 2].map(table) }
    }
}

/// A field that is a sum of separable terms.
pub struct Modes(Vec<Mode>);

impl Modes {
    /// Writes row (y, z), counted from the region's corner.
    pub fn write(&self, y: usize, z: usize, row: &mut [f64]) {
        row.fill(0.0);
        for Mode { amplitude, factors: [xs, ys, zs] } in &self.0 {
            let scale = amplitude * ys[y] * zs[z];
            row.iter_mut().zip(xs).for_each(|(cell, x)| *cell += scale * x);
        }
    }
}
