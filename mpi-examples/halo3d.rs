//! Computing while messages travel: heat in a periodic box, with six faces exchanged each step.
//!
//! The box starts as a plane wave. A step only scales that shape, by a known factor, so every cell
//! of the result can be checked.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x4 cargo run --example halo3d`

use std::f64::consts::TAU;

use midplane::grid::Grid;
use midplane::{Comm, Op, Result, Work};

const CELLS: [usize; 3] = [40, 32, 24];
const STEPS: i32 = 10;
/// The share of a difference in temperature that flows between two cells in a step.
const RATE: f64 = 0.1;

/// Gives the largest error anywhere in the box.
fn diffuse(world: &Comm) -> Result<f64> {
    let wave = CELLS.map(|cells| TAU / cells as f64);
    let start = |at: [usize; 3]| (0..3).map(|axis| wave[axis] * at[axis] as f64).sum::<f64>().cos();
    let grid = Grid::builder(CELLS).periodic([true; 3]).build(world)?;
    let mut heat = grid.field(start);
    for _ in 0..STEPS {
        // The inner cells are computed while the faces travel.
        heat.update(Work::flops(9.0).bytes(16.0), |u| {
            let below = u[[-1, 0, 0]] + u[[0, -1, 0]] + u[[0, 0, -1]];
            let above = u[[1, 0, 0]] + u[[0, 1, 0]] + u[[0, 0, 1]];
            u[[0, 0, 0]] + RATE * (below + above - 6.0 * u[[0, 0, 0]])
        })?;
    }

    let loss: f64 = wave.iter().map(|wave| 2.0 * RATE * (1.0 - wave.cos())).sum();
    let errors = heat.iter().map(|(at, cell)| (cell - (1.0 - loss).powi(STEPS) * start(at)).abs());
    world.allreduce_value(errors.fold(0.0, f64::max), Op::Max)
}

fn main() -> Result<()> {
    let launched = midplane::launch(diffuse)?;
    if let Some(&error) = launched.result(0) {
        assert!(error < 1e-12, "the box is off by {error}");
        println!("halo3d: {STEPS} steps in {}, largest error {error:.1e}", launched.elapsed());
    }
    Ok(())
}
