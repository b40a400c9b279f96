//! Collectives in which every block goes straight to its rank.

use std::mem::take;
use std::ops::Range;

use crate::error::Result;
use crate::mpi::collective::byte::Byte;
use crate::mpi::collective::round::Batch;
use crate::mpi::collective::{Blocks, Round};
use crate::sim::{hashed_random, prefetch_start};

/// How many sends and receives a rank waits for at a time, once its window of them is full. Each
/// wait may cost the host a context switch.
pub const STRIDE: usize = 16;

async fn make_room(batch: &mut Batch<'_>, window: usize) -> Result<()> {
    if batch.len() >= window { batch.finish_oldest(STRIDE).await } else { Ok(()) }
}

/// Every distance from 1 to `size - 1` once, in a scrambled order that all ranks share.
///
/// In rising order, the messages in flight would all go the same way and leave most links idle.
/// Each distance is followed by its opposite, which loads both directions alike.
fn shifts(size: usize) -> impl Iterator<Item = usize> {
    let half = size / 2;
    let bits = half.next_power_of_two().ilog2();
    let mask = (1u64 << bits) - 1;
    // Each of these steps permutes the numbers of that many bits.
    let scramble = move |number: u64| {
        (0..3).fold(number, |number, pass| {
            let key = hashed_random(0, [pass]);
            let mixed = number.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
            mixed ^ (mixed >> (bits / 2 + 1))
        })
    };
    let near = (0..=mask).map(move |number| scramble(number) as usize + 1);
    near.filter(move |&shift| shift <= half).flat_map(move |shift| {
        [shift, size - shift].into_iter().take(1 + usize::from(2 * shift != size))
    })
}

pub async fn allgather<B: Byte>(
    round: &Round<'_>,
    own: &[B],
    all: &mut [B],
    blocks: &Blocks,
) -> Result<()> {
    exchange(round, own, |_| 0..own.len(), all, blocks, false).await
}

pub async fn alltoall<B: Byte>(
    round: &Round<'_>,
    send: &[B],
    recv: &mut [B],
    blocks: &Blocks,
) -> Result<()> {
    exchange(round, send, |to| blocks.of(to), recv, blocks, false).await
}

pub async fn alltoallv<B: Byte>(
    round: &Round<'_>,
    send: &[B],
    send_blocks: &Blocks,
    recv: &mut [B],
    recv_blocks: &Blocks,
) -> Result<()> {
    exchange(round, send, |to| send_blocks.of(to), recv, recv_blocks, true).await
}

/// Sends `send[block_for(rank)]` to every rank, and receives every rank's block of `recv`.
/// If `sparse`, each rank's counts must be looked at, and empty blocks take no message.
async fn exchange<B: Byte>(
    round: &Round<'_>,
    send: &[B],
    block_for: impl Fn(usize) -> Range<usize>,
    recv: &mut [B],
    blocks: &Blocks,
    sparse: bool,
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    let tuning = &round.comm().costs().collectives;
    let is_long = recv.len() >= tuning.long_block * size;
    let window = if is_long { tuning.wide_window } else { tuning.window };
    let mut places = blocks.places(recv, size);
    round.copy(&send[block_for(rank)], places.take(rank));
    let mut batch = round.batch();
    let mut shifts = shifts(size).peekable();
    while let Some(shift) = shifts.next() {
        let (to, from) = ((rank + shift) % size, (rank + size - shift) % size);
        // The blocks are taken in an order that the processor cannot foresee.
        shifts.peek().inspect(|&next| prefetch_start(&send[block_for((rank + next) % size)]));
        let (outgoing, incoming) = (&send[block_for(to)], places.take(from));
        if sparse {
            round.charge(round.comm().costs().alltoallv_rank.into());
        }
        if !(sparse && incoming.is_empty()) {
            batch.recv(incoming, from);
        }
        if !(sparse && outgoing.is_empty()) {
            batch.send(outgoing, to)?;
        }
        make_room(&mut batch, window).await?;
    }
    batch.finish().await
}

/// An all-to-all with one exchange at a time: in step `s`, a rank sends to the one `s` places ahead
/// and receives from the one as far behind. If `sparse`, empty blocks take no message.
pub async fn pairwise<B: Byte>(
    round: &Round<'_>,
    (send, send_blocks): (&[B], &Blocks),
    (recv, recv_blocks): (&mut [B], &Blocks),
    sparse: bool,
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    round.copy(&send[send_blocks.of(rank)], &mut recv[recv_blocks.of(rank)]);
    for step in 1..size {
        let (to, from) = ((rank + step) % size, (rank + size - step) % size);
        let (outgoing, incoming) = (&send[send_blocks.of(to)], &mut recv[recv_blocks.of(from)]);
        if sparse {
            round.charge(round.comm().costs().alltoallv_rank.into());
        }
        match (!(sparse && outgoing.is_empty()), !(sparse && incoming.is_empty())) {
            (true, true) => round.exchange(outgoing, to, incoming, from).await?,
            (true, false) => round.send(outgoing, to).await?,
            (false, true) => round.recv(incoming, from).await?,
            (false, false) => {}
        }
    }
    Ok(())
}

/// Only the root's `all` and `blocks` are used.
pub async fn gather<B: Byte>(
    round: &Round<'_>,
    own: &[B],
    all: &mut [B],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    if round.rank() != root {
        return round.send(own, root).await;
    }
    let mut places = blocks.split(all, round.size());
    round.copy(own, places[root]);
    let mut batch = round.batch();
    for from in shifts(round.size()).map(|shift| (root + shift) % round.size()) {
        batch.recv(take(&mut places[from]), from);
        make_room(&mut batch, round.comm().costs().collectives.window).await?;
    }
    batch.finish().await
}

/// Only the root's `all` and `blocks` are used.
pub async fn scatter<B: Byte>(
    round: &Round<'_>,
    all: &[B],
    blocks: &Blocks,
    own: &mut [B],
    root: usize,
) -> Result<()> {
    if round.rank() != root {
        return round.recv(own, root).await;
    }
    let mut batch = round.batch();
    for to in shifts(round.size()).map(|shift| (root + shift) % round.size()) {
        batch.send(&all[blocks.of(to)], to)?;
        make_room(&mut batch, round.comm().costs().collectives.window).await?;
    }
    round.copy(&all[blocks.of(root)], own);
    batch.finish().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shift_comes_once() {
        for size in (1..300).chain([4096, 65_535]) {
            let mut all: Vec<usize> = shifts(size).collect();
            all.sort_unstable();
            assert!(all.into_iter().eq(1..size), "{size}");
        }
    }
}
