//! Collectives over distances of 1, 2, 4... round the ranks, for any number of them: the
//! dissemination barrier, a scan, and Bruck's allgather and all-to-all.

use super::blocks::Blocks;
use super::local;
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round};

/// Each distance, with the ranks that far ahead and that far behind.
fn steps(round: &Round<'_>) -> impl Iterator<Item = (usize, usize, usize)> + use<> {
    let (rank, size) = (round.rank(), round.size());
    let distances = (0..size.next_power_of_two().ilog2()).map(|step| 1 << step);
    distances.map(move |far| (far, (rank + far) % size, (rank + size - far) % size))
}

/// The OR of every rank's flag.
pub(super) async fn disseminate(round: &Round<'_>, flag: bool) -> Result<bool> {
    let (mut known, mut heard) = ([u8::from(flag)], [0]);
    for (_, ahead, behind) in steps(round) {
        round.exchange(&known, ahead, &mut heard, behind).await?;
        known[0] |= heard[0];
    }
    Ok(known == [1])
}

/// Reduces the lower ranks' `data` into each rank's, with its own if `inclusive`.
pub(super) async fn scan<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    op: &dyn Fold<T>,
    inclusive: bool,
) -> Result<()> {
    // This rank's data, combined with that of the `far - 1` ranks below it.
    let mut partial = data.to_vec();
    op.normalise(&mut partial);
    let mut theirs = local::scratch(data.len());
    for (far, ahead, behind) in steps(round) {
        let (sends, receives) = (ahead > round.rank(), behind < round.rank());
        match (sends, receives) {
            (true, true) => round.exchange(&partial, ahead, &mut theirs, behind).await?,
            (true, false) => round.send(&partial, ahead).await?,
            (false, true) => round.recv(&mut theirs, behind).await?,
            (false, false) => {}
        }
        if !receives {
            continue;
        }
        if !inclusive && far == 1 {
            local::copy(round, &theirs, data);
        } else if !inclusive {
            local::merge(round, op, data, &mut theirs.clone(), behind);
        }
        local::merge(round, op, &mut partial, &mut theirs, behind);
    }
    if inclusive {
        data.copy_from_slice(&partial);
    }
    Ok(())
}

/// Fills `all`, in which each rank has its own block.
pub(super) async fn allgather<T: Element>(
    round: &Round<'_>,
    all: &mut [T],
    blocks: &Blocks,
) -> Result<()> {
    let (rank, size, total) = (round.rank(), round.size(), all.len());
    let own = blocks.start(rank);
    // The length of `count` blocks, from this rank's onwards and round the end.
    let length = |count: usize| match (rank + count).checked_sub(size) {
        None => blocks.start(rank + count) - own,
        Some(wrapped) => total - own + blocks.start(wrapped),
    };
    all.rotate_left(own);
    for (far, ahead, behind) in steps(round) {
        let count = far.min(size - far);
        let (held, missing) = all[..length(far + count)].split_at_mut(length(far));
        round.exchange(&held[..length(count)], behind, missing, ahead).await?;
    }
    all.rotate_right(own);
    local::charge_copy(round, all);
    Ok(())
}

/// A block that has `d` ranks to go takes the steps whose distances add up to `d`.
pub(super) async fn alltoall<T: Element>(
    round: &Round<'_>,
    send: &[T],
    recv: &mut [T],
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    let each = send.len() / size;
    local::copy(round, send, recv);
    recv.rotate_left(rank * each);
    let (mut going, mut coming) = (Vec::new(), Vec::new());
    for (far, ahead, behind) in steps(round) {
        let run = (far * each).max(1);
        going.clear();
        recv.chunks(run).skip(1).step_by(2).for_each(|blocks| going.extend_from_slice(blocks));
        local::charge_copy(round, &going);
        coming.resize(going.len(), T::zeroed());
        round.exchange(&going, ahead, &mut coming, behind).await?;
        let places = recv.chunks_mut(run).skip(1).step_by(2);
        places.zip(coming.chunks(run)).for_each(|(place, blocks)| place.copy_from_slice(blocks));
        local::charge_copy(round, &coming);
    }
    // Block `d` has now come from `d` ranks behind.
    recv.reverse();
    recv.chunks_mut(each.max(1)).for_each(<[T]>::reverse);
    recv.rotate_right((rank + 1) * each);
    local::charge_copy(round, recv);
    Ok(())
}
