//! A planted bug: rank 0 takes the pieces of a text from any rank, and trusts them to come in
//! order. They always have, because each rank has more work than the one before.
//!
//! `cargo build --example wildcard_race`, then
//! `midplane explore -n 4 target/debug/examples/wildcard_race` names the receive that is to blame.

use midplane::{Any, Comm, Duration, Result};

const TAG: i32 = 0;

fn gather_pieces(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    if rank > 0 {
        world.charge(Duration::from_micros(100 * rank as u64));
        return world.send(&[b'a' + (rank % 26) as u8], 0, TAG);
    }
    let mut text = vec![b'a'; size];
    for place in 1..size {
        // The mend: receive from `place`, or put the piece where its status says.
        world.recv(&mut text[place..=place], Any, TAG)?;
    }
    println!("wildcard_race: the pieces spell {}", String::from_utf8_lossy(&text));
    Ok(())
}

fn main() -> Result<()> {
    midplane::launch(gather_pieces).map(drop)
}
