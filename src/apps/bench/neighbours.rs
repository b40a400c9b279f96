//! The patterns in which each rank talks to its neighbours on a grid.

use midplane::{Comm, Op, Result};

use super::collectives::with_total_check;
use super::pairs::{start_receive, start_send};
use super::timing::Barriers;
use super::{Pattern, Sample, TimedLoop, payload};

/// On a periodic grid of `extent`, x fastest: the upper and the lower neighbour along x, y and z.
fn neighbours_of(rank: usize, extent: [usize; 3]) -> [usize; 6] {
    std::array::from_fn(|face| {
        let (length, stride) = (extent[face / 2], extent[..face / 2].iter().product::<usize>());
        let at = rank / stride % length;
        let by = if face % 2 == 0 { 1 } else { length - 1 };
        rank - at * stride + (at + by) % length * stride
    })
}

/// Ranks form a periodic grid of `extent`, x fastest. Each step swaps a message with six
/// neighbours, then sums one double.
pub fn halo(world: &Comm, timed: &TimedLoop, extent: [usize; 3]) -> Result<Sample> {
    let (rank, bytes) = (world.rank(), timed.held());
    let neighbours = neighbours_of(rank, extent);
    // Faces differ, so that two messages from one neighbour cannot pass for each other.
    let value =
        |rank: usize, step: u64, face: usize| ((rank as u64 + step) % 251) as u8 ^ face as u8;
    let span = |face: usize| face * bytes..(face + 1) * bytes;
    let (mut outgoing, mut incoming) = (timed.buffer::<u8>(6), timed.buffer::<u8>(6));
    world.barrier()?;
    timed.measure(world, Barriers::Needless, |step, last| {
        for face in 0..6 {
            payload::write(&mut outgoing[span(face)], value(rank, step, face), last);
        }
        let mut rest = &mut incoming[..];
        world.scope(|scope| {
            for (face, &neighbour) in neighbours.iter().enumerate() {
                start_receive(scope, timed, &mut rest, neighbour, face as i32 ^ 1)?;
            }
            for (face, &neighbour) in neighbours.iter().enumerate() {
                start_send(scope, timed, &outgoing[span(face)], neighbour, face as i32)?;
            }
            Ok(())
        })?;
        let mut seen = 0;
        for (face, &neighbour) in neighbours.iter().enumerate() {
            let buffer = &incoming[span(face)];
            payload::check(buffer, value(neighbour, step, face ^ 1), last, neighbour)?;
            seen += (face + 1) * buffer.first().map_or(0, |&byte| usize::from(byte) ^ face ^ 1);
        }
        let mut sum = [seen as f64];
        world.allreduce(&mut sum, Op::Sum)?;
        Ok(sum[0] as u64)
    })
}

/// One neighbourhood collective on a periodic grid of `extent`.
pub fn collective(
    world: &Comm,
    timed: &TimedLoop,
    extent: [usize; 3],
    pattern: Pattern,
) -> Result<Sample> {
    use Pattern::{NeighbourAllgather, NeighbourAllgatherv, NeighbourAlltoall, NeighbourAlltoallv};
    let personal = matches!(pattern, NeighbourAlltoall | NeighbourAlltoallv);
    let (rank, bytes) = (world.rank(), timed.held());
    // Blocks leave in the order of a grid of MPI's: the slowest axis first, and down before up. What
    // is sent down comes from above.
    let mut destinations = neighbours_of(rank, extent);
    destinations.reverse();
    let sources: [usize; 6] = std::array::from_fn(|face| destinations[face ^ 1]);
    let grid = world.graph(&sources, &destinations)?;
    let value = |rank: usize, step: u64, face: usize| {
        ((rank as u64 + step) % 251) as u8 ^ if personal { face as u8 } else { 0 }
    };
    let mut outgoing = timed.buffer::<u8>(if personal { 6 } else { 1 });
    let mut incoming = timed.buffer::<u8>(6);
    let counts = &[bytes; 6];
    let call = |send: &[u8], recv: &mut [u8]| match pattern {
        _ if timed.is_nonblocking => grid.scope(|scope| {
            let request = match pattern {
                NeighbourAllgather => grid.ineighbour_allgather(scope, send, recv),
                NeighbourAllgatherv => grid.ineighbour_allgatherv(scope, send, recv, counts),
                NeighbourAlltoall => grid.ineighbour_alltoall(scope, send, recv),
                _ => grid.ineighbour_alltoallv(scope, send, counts, recv, counts),
            };
            timed.complete(world, request?)
        }),
        NeighbourAllgather => grid.neighbour_allgather(send, recv),
        NeighbourAllgatherv => grid.neighbour_allgatherv(send, recv, counts),
        NeighbourAlltoall => grid.neighbour_alltoall(send, recv),
        _ => grid.neighbour_alltoallv(send, counts, recv, counts),
    };
    world.barrier()?;
    let sample = timed.measure(world, Barriers::AfterAll, |step, last| {
        for (face, block) in outgoing.chunks_exact_mut(bytes.max(1)).enumerate() {
            payload::write(block, value(rank, step, face), last);
        }
        call(&outgoing, &mut incoming)?;
        let mut seen = 0;
        for (face, block) in incoming.chunks_exact(bytes.max(1)).enumerate() {
            payload::check(block, value(sources[face], step, face), last, sources[face])?;
            let sent = payload::value_at(block, 0) ^ value(0, 0, face);
            seen += (face as u64 + 1) * u64::from(sent);
        }
        Ok(seen)
    })?;
    with_total_check(world, sample)
}
