//! A planted fault for the report to find: in each step, one rank has three times the others' work.
//!
//! `MIDPLANE_REPORT=late.html cargo run --example late_rank`

use midplane::{Comm, Op, Result, Work};

const STEPS: usize = 8;
const CELLS: usize = 4096;

/// Gives the sum that all ranks agree on.
pub fn late_rank(world: &Comm) -> Result<f64> {
    let (rank, size) = (world.rank(), world.size());
    let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
    // The fault.
    let cells = if rank == size * 2 / 3 { 3 * CELLS } else { CELLS };

    let (edge, mut ghosts, mut sum) = ([1.0; 512], [0.0; 512], [0.0]);
    for _ in 0..STEPS {
        world.region("halo", || world.sendrecv(&edge, next, 0, &mut ghosts, previous, 0))?;
        sum[0] = world.region("solve", || {
            world.compute(Work::flops(50.0 * cells as f64), || ghosts.iter().sum())
        });
        world.region("converged?", || world.allreduce(&mut sum, Op::Sum))?;
    }
    assert_eq!(sum[0], (512 * size) as f64);
    Ok(sum[0])
}

fn main() -> Result<()> {
    let launched = midplane::launch(late_rank)?;
    if launched.result(0).is_some() {
        println!("late_rank: {STEPS} steps took {}", launched.elapsed());
    }
    Ok(())
}
