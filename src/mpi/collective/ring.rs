//! Collectives in which blocks pass from each rank to the next.

use super::blocks::{Blocks, apart};
use super::local;
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round};

/// The rank that is `places` before this one; `places` is at most the size.
fn behind(round: &Round<'_>, places: usize) -> usize {
    (round.rank() + round.size() - places) % round.size()
}

/// Fills `all`, in which each rank has its own block.
pub(super) async fn allgather<T: Element>(
    round: &Round<'_>,
    all: &mut [T],
    blocks: &Blocks,
) -> Result<()> {
    let (next, previous) = (behind(round, round.size() - 1), behind(round, 1));
    for step in 1..round.size() {
        let (going, coming) = (behind(round, step - 1), behind(round, step));
        let (going, coming) = apart(all, blocks.of(going), blocks.of(coming));
        round.exchange(going, next, coming, previous).await?;
    }
    Ok(())
}

/// Leaves each rank's own block of `data` reduced, and spoils the rest. `op` must commute.
pub(super) async fn reduce_scatter<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    blocks: &Blocks,
    op: &dyn Fold<T>,
) -> Result<()> {
    let (next, previous) = (behind(round, round.size() - 1), behind(round, 1));
    let mut theirs = Vec::new();
    for step in 1..round.size() {
        let (going, coming) = (blocks.of(behind(round, step)), blocks.of(behind(round, step + 1)));
        theirs.resize(coming.len(), T::zeroed());
        round.exchange(&data[going], next, &mut theirs, previous).await?;
        local::fold(round, op, &mut data[coming], &theirs);
    }
    Ok(())
}
