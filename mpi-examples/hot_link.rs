//! A planted fault for the report to find. All ranks swap a block with a neighbour, and then ranks 0
//! and 1 send far more to ranks 2 and 3. On a torus, both streams need the link from (1,0,0) to
//! (2,0,0).
//!
//! `MIDPLANE_REPORT=hot.html cargo run --example hot_link`

use midplane::{Comm, Result, Work};

const STEPS: usize = 4;
const BLOCK: usize = 2 << 10;

/// Gives the bytes that the rank has received.
pub fn hot_link(world: &Comm) -> Result<usize> {
    let (rank, size) = (world.rank(), world.size());
    let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
    let (mut block, mut received) = ([0u8; BLOCK], 0);
    for _ in 0..STEPS {
        world.charge(Work::flops(2e5));
        let swap = || world.sendrecv(&[7u8; BLOCK], next, 0, &mut block, previous, 0);
        received += world.region("halo", swap)?.count();
        // The fault.
        world.region("hand over", || match rank {
            0 | 1 if rank + 2 < size => world.send(&vec![7u8; 16 * BLOCK], rank + 2, 1),
            2 | 3 => world.recv_vec::<u8>(rank - 2, 1).map(|(data, _)| received += data.len()),
            _ => Ok(()),
        })?;
        world.barrier()?;
    }
    assert_eq!(received, STEPS * BLOCK * if matches!(rank, 2 | 3) { 17 } else { 1 });
    Ok(received)
}

fn main() -> Result<()> {
    let launched = midplane::launch(hot_link)?;
    if launched.result(0).is_some() {
        println!("hot_link: {STEPS} steps took {}", launched.elapsed());
    }
    Ok(())
}
