//! Shared memory with multiple writers: ranks fill alternate bytes of the same pages at once, and
//! then time a small change to each page, sent as a diff and sent whole.
//!
//! Try `MIDPLANE_MACHINE=rhinet2:8 cargo run --example shared_pages`.

use midplane::{Comm, Duration, Result, Shared, Sharing};

const PAGE: usize = 4096;

/// Byte `i` is written by rank `i % size`, so every page, and every word, has several writers.
fn interleave(world: &Comm) -> Result<()> {
    let letter = |index: usize| b'a' + (index % 26) as u8;
    let mut text = Shared::<u8>::new(world, 2 * PAGE)?;
    for index in (world.rank()..text.len()).step_by(world.size()) {
        text.set(index, letter(index))?;
    }
    // Each rank sends only the bytes that differ from its twin, so no write undoes another.
    text.barrier()?;
    let mut all = vec![0; text.len()];
    text.read(&mut all, 0)?;
    assert!(all.into_iter().eq((0..text.len()).map(letter)));
    Ok(())
}

/// Each rank changes 40 bytes in each page of the next rank. Gives the time to release them.
fn touch_pages(world: &Comm, sharing: Sharing) -> Result<Duration> {
    const PAGES_EACH: usize = 8;
    let mut region = Shared::<u8>::with(world, world.size() * PAGES_EACH * PAGE, sharing)?;
    let first = (world.rank() + 1) % world.size() * PAGES_EACH;
    let mut took = Duration::ZERO;
    // The first round warms the interfaces' TLBs.
    for round in 1..=2 {
        for page in first..first + PAGES_EACH {
            region.write(&[round; 40], page * PAGE + 100)?;
        }
        let start = world.now();
        region.release()?;
        took = world.now() - start;
        region.barrier()?;
    }
    assert_eq!(region.get(world.rank() * PAGES_EACH * PAGE + 100)?, 2);
    Ok(took)
}

fn main() -> Result<()> {
    let launched = midplane::launch(|world| {
        interleave(world)?;
        let diffs = touch_pages(world, Sharing::new())?;
        Ok((diffs, touch_pages(world, Sharing::new().whole_pages(true))?))
    })?;
    if let Some((diffs, whole)) = launched.result(0) {
        println!("shared_pages: a release takes {diffs} with diffs, and {whole} with whole pages");
    }
    Ok(())
}
