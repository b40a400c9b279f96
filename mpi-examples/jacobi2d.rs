//! A Cartesian grid of ranks: Jacobi sweeps for Laplace's equation on a plate whose edge is at zero.
//!
//! The plate starts as a product of sines. A sweep only scales that shape, by a known factor, so
//! every point of the result can be checked.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x2 cargo run --example jacobi2d`

use std::array::from_fn;
use std::f64::consts::PI;

use midplane::{Cart, Comm, Op, Result, Work};

/// Each rank owns N by N points.
const N: usize = 16;
const SWEEPS: i32 = 30;

/// A rank's points as `[y][x]`, inside a border of ghosts: copies of its neighbours' points.
type Tile = [[f64; N + 2]; N + 2];

/// The point `i` of the line that lies at `at` along `axis`.
fn point(tile: &mut Tile, axis: usize, at: usize, i: usize) -> &mut f64 {
    if axis == 0 { &mut tile[i + 1][at] } else { &mut tile[at][i + 1] }
}

fn fill_ghosts(grid: &Cart, tile: &mut Tile) -> Result<()> {
    for axis in 0..2 {
        for (by, edge, ghost) in [(1, N, 0), (-1, 1, N + 1)] {
            // Beyond the plate's edge there is no rank, and the ghosts stay zero.
            let (source, destination) = grid.shift(axis, by)?;
            let outgoing: [f64; N] = from_fn(|i| *point(tile, axis, edge, i));
            let mut incoming = [0.0; N];
            // The scope ends when both transfers have.
            grid.scope(|scope| {
                source.map(|from| scope.irecv(&mut incoming, from, 0)).transpose()?;
                destination.map(|to| scope.isend(&outgoing, to, 0)).transpose()?;
                Ok(())
            })?;
            (0..N).for_each(|i| *point(tile, axis, ghost, i) = incoming[i]);
        }
    }
    Ok(())
}

fn points() -> impl Iterator<Item = (usize, usize)> {
    (1..=N).flat_map(|y| (1..=N).map(move |x| (x, y)))
}

/// Gives the largest error anywhere on the plate.
fn relax(world: &Comm) -> Result<f64> {
    let mut dims = [0; 2];
    midplane::dims_create(world.size(), &mut dims)?;
    // The last argument lets the ranks be renumbered, so that neighbours are near on the torus.
    let grid = world.cart(&dims, &[false; 2], true)?.expect("every rank has a place");

    let wave = dims.map(|ranks| PI / (ranks * N + 1) as f64);
    let sine = |axis: usize, i: usize| (wave[axis] * (grid.coords()[axis] * N + i) as f64).sin();
    let mut tile: Tile = [[0.0; N + 2]; N + 2];
    points().for_each(|(x, y)| tile[y][x] = sine(0, x) * sine(1, y));

    for _ in 0..SWEEPS {
        fill_ghosts(&grid, &mut tile)?;
        let (old, count) = (tile, (N * N) as f64);
        grid.compute(Work::flops(4.0 * count).bytes(16.0 * count), || {
            for (x, y) in points() {
                tile[y][x] = (old[y][x - 1] + old[y][x + 1] + old[y - 1][x] + old[y + 1][x]) / 4.0;
            }
        });
    }

    let scale = ((wave[0].cos() + wave[1].cos()) / 2.0).powi(SWEEPS);
    let errors = points().map(|(x, y)| (tile[y][x] - scale * sine(0, x) * sine(1, y)).abs());
    let mut worst = [errors.fold(0.0, f64::max)];
    grid.allreduce(&mut worst, Op::Max)?;
    Ok(worst[0])
}

fn main() -> Result<()> {
    let launched = midplane::launch(relax)?;
    if let Some(&error) = launched.result(0) {
        assert!(error < 1e-12, "the plate is off by {error}");
        println!("jacobi2d: {SWEEPS} sweeps in {}, largest error {error:.1e}", launched.elapsed());
    }
    Ok(())
}
