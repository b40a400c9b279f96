//! Collectives along a binomial tree.

use std::ops::Range;

use bytes::Bytes;

use super::{bruck, ring};
use crate::error::Result;
use crate::mpi::Reduction;
use crate::mpi::collective::byte::{Byte, zeros};
use crate::mpi::collective::estimate::Estimator;
use crate::mpi::collective::{Blocks, Collective, Round};

/// One rank's position in the tree.
///
/// The tree comes from halving the ranks again and again, so each subtree has consecutive ranks
/// whatever the root. Hence reductions keep rank order and round alike for every root, and blocks
/// need no rotation.
struct Position {
    parent: Option<usize>,
    /// The ranks of its subtree.
    subtree: Range<usize>,
    /// Its children and their subtrees, from the first halving to the last.
    children: Vec<(usize, Range<usize>)>,
}

impl Position {
    fn new(round: &Round<'_>, root: usize) -> Self {
        let rank = round.rank();
        let (mut ranks, mut top) = (0..round.size(), root);
        let mut position = Self { parent: None, subtree: ranks.clone(), children: Vec::new() };
        while ranks.len() > 1 {
            let middle = ranks.start + ranks.len().next_power_of_two() / 2;
            let (low, high) = (ranks.start..middle, middle..ranks.end);
            let (kept, given) = if top < middle { (low, high) } else { (high, low) };
            // The child has the same offset in its half. On a grid, that is often along one axis.
            let child = given.start + (top - kept.start) % given.len();
            if rank == top {
                position.children.push((child, given.clone()));
            } else if rank == child {
                (position.parent, position.subtree) = (Some(top), given.clone());
            }
            (ranks, top) = if given.contains(&rank) { (given, child) } else { (kept, top) };
        }
        position
    }

    /// Where the blocks of some `ranks` of the subtree lie among those of the whole subtree.
    fn within(&self, blocks: &Blocks, ranks: &Range<usize>) -> Range<usize> {
        let (base, span) = (blocks.start(self.subtree.start), blocks.span(ranks));
        span.start - base..span.end - base
    }
}

pub async fn bcast<B: Byte>(round: &Round<'_>, data: &mut [B], root: usize) -> Result<()> {
    let position = Position::new(round, root);
    if let Some(parent) = position.parent {
        round.recv(data, parent).await?;
    }
    for (child, _) in position.children {
        round.send(data, child).await?;
    }
    Ok(())
}

/// A broadcast for long data, which the root sends about twice and not once for each step: a
/// scatter, and then an allgather by the faster of two algorithms.
pub async fn scatter_allgather<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    root: usize,
) -> Result<()> {
    let blocks = Blocks::balanced(data.len(), round.size(), round.element_size());
    // The allgather moves the root's data about, and a C program may read that meanwhile.
    let mut copy = (round.rank() == root && !round.is_blocking()).then(|| data.to_vec());
    let data = copy.as_deref_mut().unwrap_or(data);
    scatter_in_place(round, data, &blocks, root).await?;
    let cost = Estimator::within(round, Collective::Allgather, data.len());
    match cost.ring() < cost.bruck_allgather() {
        true => ring::allgather_in_place(round, data, &blocks).await,
        false => bruck::allgather_in_place(round, data, &blocks).await,
    }
}

/// A broadcast after which all ranks share the root's one copy on the host. Only the root need know
/// the length.
pub async fn bcast_unsized(round: &Round<'_>, mut data: Bytes, root: usize) -> Result<Bytes> {
    let position = Position::new(round, root);
    if let Some(parent) = position.parent {
        data = round.recv_shared(parent).await?;
    }
    for (child, _) in position.children {
        round.send_shared(data.clone(), child).await?;
    }
    Ok(data)
}

/// Leaves the result in the root's `data`, and partial results in the others'.
pub async fn reduce<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    op: &Reduction<'_>,
    root: usize,
) -> Result<()> {
    let position = Position::new(round, root);
    let mut theirs = zeros(if position.children.is_empty() { 0 } else { data.len() });
    for &(child, _) in position.children.iter().rev() {
        round.recv(&mut theirs, child).await?;
        round.merge(op, data, &mut theirs, child);
    }
    match position.parent {
        Some(parent) => round.send(data, parent).await,
        None => Ok(()),
    }
}

/// A reduction to rank 0, and a broadcast from there.
pub async fn allreduce<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    op: &Reduction<'_>,
) -> Result<()> {
    reduce(round, data, op, 0).await?;
    bcast(round, data, 0).await
}

/// A reduction to rank 0, and a scatter from there.
pub async fn reduce_scatter<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    blocks: &Blocks,
    op: &Reduction<'_>,
) -> Result<()> {
    reduce(round, data, op, 0).await?;
    scatter_in_place(round, data, blocks, 0).await
}

/// Only the root's `all` is used.
pub async fn gather<B: Byte>(
    round: &Round<'_>,
    own: &[B],
    all: &mut [B],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let (position, rank) = (Position::new(round, root), round.rank());
    let mut buffer;
    let subtree = match position.parent {
        Some(parent) if position.children.is_empty() => return round.send(own, parent).await,
        Some(_) => {
            buffer = zeros(blocks.span(&position.subtree).len());
            &mut buffer[..]
        }
        None => all,
    };
    round.copy(own, &mut subtree[position.within(blocks, &(rank..rank + 1))]);
    for (child, ranks) in position.children.iter().rev() {
        round.recv(&mut subtree[position.within(blocks, ranks)], *child).await?;
    }
    match position.parent {
        Some(parent) => round.send(subtree, parent).await,
        None => Ok(()),
    }
}

/// Only the root's `all` is used.
pub async fn scatter<B: Byte>(
    round: &Round<'_>,
    all: &[B],
    blocks: &Blocks,
    own: &mut [B],
    root: usize,
) -> Result<()> {
    let (position, rank) = (Position::new(round, root), round.rank());
    let mut buffer;
    let subtree = match position.parent {
        Some(parent) if position.children.is_empty() => return round.recv(own, parent).await,
        Some(parent) => {
            buffer = zeros(blocks.span(&position.subtree).len());
            round.recv(&mut buffer, parent).await?;
            &buffer[..]
        }
        None => all,
    };
    for (child, ranks) in &position.children {
        round.send(&subtree[position.within(blocks, ranks)], *child).await?;
    }
    round.copy(&subtree[position.within(blocks, &(rank..rank + 1))], own);
    Ok(())
}

/// A scatter that leaves each rank's block where it lies in `all`.
async fn scatter_in_place<B: Byte>(
    round: &Round<'_>,
    all: &mut [B],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let position = Position::new(round, root);
    if let Some(parent) = position.parent {
        round.recv(&mut all[blocks.span(&position.subtree)], parent).await?;
    }
    for (child, ranks) in &position.children {
        round.send(&all[blocks.span(ranks)], *child).await?;
    }
    Ok(())
}

/// A gather that takes each rank's block from where it lies in `all`.
pub(super) async fn gather_in_place<B: Byte>(
    round: &Round<'_>,
    all: &mut [B],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let position = Position::new(round, root);
    for (child, ranks) in position.children.iter().rev() {
        round.recv(&mut all[blocks.span(ranks)], *child).await?;
    }
    match position.parent {
        Some(parent) => round.send(&all[blocks.span(&position.subtree)], parent).await,
        None => Ok(()),
    }
}
