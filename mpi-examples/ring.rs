//! Blocking sends and receives: a token goes once round all the ranks, and each adds its number.
//!
//! `MIDPLANE_MACHINE=bgl:4x4x4 cargo run --example ring`

use midplane::{Comm, Result};

const TAG: i32 = 0;

fn ring(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut token = [0];

    if rank == 0 {
        // `now` is the emulated machine's clock, not the host's.
        let start = world.now();
        // One call for both, so that it cannot deadlock when rank 0 is its own neighbour.
        world.sendrecv(&[0usize], next, TAG, &mut token, previous, TAG)?;
        let lap = world.now() - start;

        assert_eq!(token[0], size * (size - 1) / 2);
        println!("ring: the token came back as {} after {lap}", token[0]);
    } else {
        world.recv(&mut token, previous, TAG)?;
        world.send(&[token[0] + rank], next, TAG)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    midplane::launch(ring).map(drop)
}
