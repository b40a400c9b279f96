//! A distributed grid with fixed edges: Jacobi sweeps for Laplace's equation on a plate.
//!
//! The plate starts as a product of sines. A sweep only scales that shape, by a known factor, so
//! every point of the result can be checked.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x2 cargo run --example jacobi2d`

use std::f64::consts::PI;

use midplane::grid::Grid;
use midplane::{Comm, Op, Result, Work};

const POINTS: [usize; 2] = [256, 192];
const SWEEPS: i32 = 30;

/// Gives the largest error anywhere on the plate.
fn relax(world: &Comm) -> Result<f64> {
    // The edges, at -1 and at `POINTS`, stay zero.
    let [a, b] = POINTS.map(|points| PI / (points + 1) as f64);
    let start = |[x, y]: [usize; 2]| (a * (x + 1) as f64).sin() * (b * (y + 1) as f64).sin();
    let grid = Grid::builder(POINTS).build(world)?;
    let mut plate = grid.field(start);
    for _ in 0..SWEEPS {
        let each = Work::flops(4.0).bytes(16.0);
        plate.update(each, |u| (u[[-1, 0]] + u[[1, 0]] + u[[0, -1]] + u[[0, 1]]) / 4.0)?;
    }

    let scale = ((a.cos() + b.cos()) / 2.0).powi(SWEEPS);
    let errors = plate.iter().map(|(at, value)| (value - scale * start(at)).abs());
    world.allreduce_value(errors.fold(0.0, f64::max), Op::Max)
}

fn main() -> Result<()> {
    let launched = midplane::launch(relax)?;
    if let Some(&error) = launched.result(0) {
        assert!(error < 1e-12, "the plate is off by {error}");
        println!("jacobi2d: {SWEEPS} sweeps in {}, largest error {error:.1e}", launched.elapsed());
    }
    Ok(())
}
