//! Computing while messages travel: heat in a periodic box, with six faces exchanged each step.
//!
//! The box starts as a plane wave. A step only scales that shape, by a known factor, so every cell
//! of the result can be checked.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x4 cargo run --example halo3d`

use std::array::from_fn;
use std::f64::consts::TAU;

use midplane::{Comm, Op, Result, Work};

/// Each rank owns N by N by N cells, stored inside a layer of ghosts.
const N: usize = 8;
const STRIDES: [usize; 3] = [1, N + 2, (N + 2) * (N + 2)];
const STEPS: i32 = 10;
/// The share of a difference in temperature that flows between two cells in a step.
const RATE: f64 = 0.1;

fn place(cell: usize) -> [usize; 3] {
    STRIDES.map(|stride| cell / stride % (N + 2))
}

/// The cells of the plane at `depth` along `axis`.
fn plane(axis: usize, depth: usize) -> impl Iterator<Item = usize> {
    let [a, b, c] = from_fn(|turn| STRIDES[(axis + turn) % 3]);
    (0..N * N).map(move |i| depth * a + (i % N + 1) * b + (i / N + 1) * c)
}

fn update(world: &Comm, cells: &[usize], old: &[f64], new: &mut [f64]) {
    let count = cells.len() as f64;
    world.compute(Work::flops(9.0 * count).bytes(16.0 * count), || {
        for &cell in cells {
            let around: f64 = STRIDES.iter().map(|step| old[cell - step] + old[cell + step]).sum();
            new[cell] = old[cell] + RATE * (around - 6.0 * old[cell]);
        }
    });
}

/// Gives the largest error anywhere in the box.
fn diffuse(world: &Comm) -> Result<f64> {
    let mut dims = [0; 3];
    midplane::dims_create(world.size(), &mut dims)?;
    let grid = world.cart(&dims, &[true; 3], true)?.expect("every rank has a place");

    let owned: Vec<usize> = (1..=N).flat_map(|z| plane(2, z)).collect();
    let (inner, outer): (Vec<usize>, Vec<usize>) =
        owned.iter().partition(|&&cell| place(cell).iter().all(|at| (2..N).contains(at)));
    let wave = dims.map(|ranks| TAU / (ranks * N) as f64);
    let start = |cell| {
        let phase = |axis: usize| wave[axis] * (grid.coords()[axis] * N + place(cell)[axis]) as f64;
        (phase(0) + phase(1) + phase(2)).cos()
    };
    let mut old = vec![0.0; (N + 2).pow(3)];
    let mut new = old.clone();
    owned.iter().for_each(|&cell| old[cell] = start(cell));

    for _ in 0..STEPS {
        // Faces 0, 2 and 4 travel up their axes, and 1, 3 and 5 down.
        let outgoing: [Vec<f64>; 6] =
            from_fn(|face| plane(face / 2, [N, 1][face % 2]).map(|cell| old[cell]).collect());
        let mut incoming = [[0.0; N * N]; 6];
        grid.scope(|scope| {
            for (face, buffer) in incoming.iter_mut().enumerate() {
                let (Some(from), Some(to)) = grid.shift(face / 2, [1, -1][face % 2])? else {
                    unreachable!("every axis wraps round")
                };
                // On a short axis both neighbours are one rank, so the tag tells the faces apart.
                scope.irecv(buffer, from, face as i32)?;
                scope.isend(&outgoing[face], to, face as i32)?;
            }
            // The inner cells need no ghosts. Reading `incoming` here would not compile.
            update(&grid, &inner, &old, &mut new);
            Ok(())
        })?;
        for (face, values) in incoming.into_iter().enumerate() {
            let ghosts = plane(face / 2, [0, N + 1][face % 2]);
            ghosts.zip(values).for_each(|(cell, value)| old[cell] = value);
        }
        update(&grid, &outer, &old, &mut new);
        std::mem::swap(&mut old, &mut new);
    }

    let loss: f64 = wave.iter().map(|wave| 2.0 * RATE * (1.0 - wave.cos())).sum();
    let errors = owned.iter().map(|&cell| old[cell] - (1.0 - loss).powi(STEPS) * start(cell));
    let mut worst = [errors.map(f64::abs).fold(0.0, f64::max)];
    grid.allreduce(&mut worst, Op::Max)?;
    Ok(worst[0])
}

fn main() -> Result<()> {
    let launched = midplane::launch(diffuse)?;
    if let Some(&error) = launched.result(0) {
        assert!(error < 1e-12, "the box is off by {error}");
        println!("halo3d: {STEPS} steps in {}, largest error {error:.1e}", launched.elapsed());
    }
    Ok(())
}
