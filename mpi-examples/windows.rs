//! One-sided communication: ranks take work from a shared counter, and add their results to a
//! table, while the rank that holds both does its own share and receives nothing.
//!
//! Try `MIDPLANE_MACHINE=rhinet2:16 cargo run --example windows`, then `bgl:4x2x2`.

use midplane::{Comm, Op, Result, Window, Work};

/// The work is to count the primes below `CHUNKS * CHUNK`, by their last digit.
const CHUNKS: u64 = 100;
const CHUNK: u64 = 1000;

/// Rank 0's window has the next chunk, and then a count for each digit.
const NEXT: usize = 0;
const COUNTS: usize = 1;

fn is_prime(number: u64) -> bool {
    number >= 2 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn count(world: &Comm) -> Result<[u64; 10]> {
    let window = Window::new(world, if world.rank() == 0 { &[0; 11] } else { &[] })?;

    // Under a lock, the target takes no part. Later chunks cost more, and whoever is free takes
    // the next.
    window.lock_all()?;
    while let chunk @ ..CHUNKS = window.fetch_and_op(1, 0, NEXT, Op::Sum)? {
        let numbers = chunk * CHUNK..(chunk + 1) * CHUNK;
        let mut counts = [0; 10];
        world.compute(Work::flops((CHUNK * numbers.end.isqrt()) as f64), || {
            numbers.filter(|&n| is_prime(n)).for_each(|prime| counts[prime as usize % 10] += 1);
        });
        window.accumulate(&counts, 0, COUNTS, Op::Sum)?;
    }
    window.unlock_all()?;

    // After a fence, all that any rank did before it is in place.
    let mut counts = [0; 10];
    window.fence()?;
    window.get(&mut counts, 0, COUNTS)?;
    window.free()?;
    Ok(counts)
}

fn main() -> Result<()> {
    let launched = midplane::launch(count)?;
    if let Some(counts) = launched.result(0) {
        assert_eq!(counts.iter().sum::<u64>(), 9592, "the primes below 100,000");
        println!("windows: primes by last digit {counts:?} in {}", launched.elapsed());
    }
    Ok(())
}
