//! A solver that waits on reductions: conjugate gradients for a tridiagonal system.
//!
//! The right-hand side is made from a known solution, which the solver must find again.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x4 cargo run --example cg`

use std::array::from_fn;

use midplane::{Comm, Error, Op, Result, Work};

/// Each rank owns this many rows.
const ROWS: usize = 64;
/// The matrix has this on its diagonal, and -1 on either side.
const DIAGONAL: f64 = 2.5;
const MAX_ITERATIONS: usize = 100;

/// A rank's part of a vector.
type Part = [f64; ROWS];

/// The matrix times `v`. The first and last rows each need one number from a neighbour.
fn multiply(world: &Comm, v: &Part) -> Result<Part> {
    let lower = world.rank().checked_sub(1);
    let upper = Some(world.rank() + 1).filter(|&rank| rank < world.size());
    let (mut before, mut after) = ([0.0], [0.0]);
    // At the ends a neighbour is `None`, and its number stays zero.
    world.scope(|scope| {
        scope.irecv(&mut before, lower, 0)?;
        scope.isend_to(&v[..1], lower, 0)?;
        scope.irecv(&mut after, upper, 0)?;
        scope.isend_to(&v[ROWS - 1..], upper, 0).map(drop)
    })?;
    let padded = [&before[..], v, &after[..]].concat();
    world.charge(Work::flops(3.0 * ROWS as f64));
    Ok(from_fn(|row| DIAGONAL * padded[row + 1] - padded[row] - padded[row + 2]))
}

/// Every rank gets the same bits, so all leave the solver's loop together.
fn dot(world: &Comm, a: &Part, b: &Part) -> Result<f64> {
    world.charge(Work::flops(2.0 * ROWS as f64));
    world.allreduce_value(a.iter().zip(b).map(|(a, b)| a * b).sum(), Op::Sum)
}

fn add_scaled(world: &Comm, a: &Part, scale: f64, b: &Part) -> Part {
    world.charge(Work::flops(2.0 * ROWS as f64));
    from_fn(|row| a[row] + scale * b[row])
}

/// Gives the solution, and the iterations that it took.
fn solve(world: &Comm, right_side: &Part) -> Result<(Part, usize)> {
    let (mut x, mut residual, mut direction) = ([0.0; ROWS], *right_side, *right_side);
    let mut square = dot(world, &residual, &residual)?;
    for iteration in 1..=MAX_ITERATIONS {
        let image = multiply(world, &direction)?;
        let step = square / dot(world, &direction, &image)?;
        x = add_scaled(world, &x, step, &direction);
        residual = add_scaled(world, &residual, -step, &image);
        let next = dot(world, &residual, &residual)?;
        if next.sqrt() < 1e-9 {
            return Ok((x, iteration));
        }
        direction = add_scaled(world, &residual, next / square, &direction);
        square = next;
    }
    // An error from any rank ends the whole run.
    Err(Error::program(format!("no convergence in {MAX_ITERATIONS} iterations")))
}

fn main() -> Result<()> {
    let launched = midplane::launch(|world| {
        // Each rank works out its right-hand side alone, so a wrong `multiply` cannot cancel out.
        let rows = 1..=world.size() * ROWS;
        let known = |row| if rows.contains(&row) { (row * row % 17) as f64 } else { 0.0 };
        let mine: [usize; ROWS] = from_fn(|i| world.rank() * ROWS + i + 1);
        let right_side = mine.map(|row| DIAGONAL * known(row) - known(row - 1) - known(row + 1));

        let (x, iterations) = solve(world, &right_side)?;
        for (row, x) in mine.into_iter().zip(x) {
            assert!((x - known(row)).abs() < 1e-8, "row {row} has {x}, not {}", known(row));
        }
        Ok(iterations)
    })?;
    if let Some(iterations) = launched.result(0) {
        println!("cg: {iterations} iterations in {}", launched.elapsed());
    }
    Ok(())
}
