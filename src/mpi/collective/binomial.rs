//! Collectives along a binomial tree.

use std::ops::Range;

use bytes::Bytes;

use super::blocks::Blocks;
use super::local;
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round};

/// One rank's place in the tree.
///
/// The tree comes from halving the ranks again and again, so each subtree is a run of ranks
/// whatever the root. Hence reductions keep rank order, round alike for every root, and blocks
/// need no rotation.
struct Place {
    parent: Option<usize>,
    /// The ranks of its subtree.
    below: Range<usize>,
    /// Its children and their subtrees, from the first halving to the last.
    children: Vec<(usize, Range<usize>)>,
}

impl Place {
    fn new(round: &Round<'_>, root: usize) -> Self {
        let rank = round.rank();
        let (mut ranks, mut head) = (0..round.size(), root);
        let mut place = Self { parent: None, below: ranks.clone(), children: Vec::new() };
        while ranks.len() > 1 {
            let middle = ranks.start + ranks.len().next_power_of_two() / 2;
            let (low, high) = (ranks.start..middle, middle..ranks.end);
            let (kept, given) = if head < middle { (low, high) } else { (high, low) };
            // The same place in the other half, which on a grid is often along one axis.
            let deputy = given.start + (head - kept.start) % given.len();
            if rank == head {
                place.children.push((deputy, given.clone()));
            } else if rank == deputy {
                (place.parent, place.below) = (Some(head), given.clone());
            }
            (ranks, head) = if given.contains(&rank) { (given, deputy) } else { (kept, head) };
        }
        place
    }

    /// Where the blocks of some `ranks` of the subtree lie among those of the whole subtree.
    fn within(&self, blocks: &Blocks, ranks: &Range<usize>) -> Range<usize> {
        let (base, span) = (blocks.start(self.below.start), blocks.span(ranks));
        span.start - base..span.end - base
    }
}

pub(super) async fn bcast<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    root: usize,
) -> Result<()> {
    let place = Place::new(round, root);
    if let Some(parent) = place.parent {
        round.recv(data, parent).await?;
    }
    for (child, _) in place.children {
        round.send(data, child).await?;
    }
    Ok(())
}

/// A broadcast after which all ranks share the root's one copy on the host.
pub(super) async fn share(round: &Round<'_>, mut data: Bytes, root: usize) -> Result<Bytes> {
    let place = Place::new(round, root);
    if let Some(parent) = place.parent {
        data = round.recv_shared(parent).await?;
    }
    for (child, _) in place.children {
        round.send_shared(data.clone(), child).await?;
    }
    Ok(data)
}

/// Leaves the result in the root's `data`, and spoils the others'.
pub(super) async fn reduce<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    op: &dyn Fold<T>,
    root: usize,
) -> Result<()> {
    let place = Place::new(round, root);
    let mut theirs = local::scratch(if place.children.is_empty() { 0 } else { data.len() });
    for &(child, _) in place.children.iter().rev() {
        round.recv(&mut theirs, child).await?;
        local::merge(round, op, data, &mut theirs, child);
    }
    match place.parent {
        Some(parent) => round.send(data, parent).await,
        None => Ok(()),
    }
}

/// Only the root's `all` is used.
pub(super) async fn gather<T: Element>(
    round: &Round<'_>,
    own: &[T],
    all: &mut [T],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let (place, rank) = (Place::new(round, root), round.rank());
    let mut held;
    let subtree = match place.parent {
        Some(parent) if place.children.is_empty() => return round.send(own, parent).await,
        Some(_) => {
            held = local::scratch(blocks.span(&place.below).len());
            &mut held[..]
        }
        None => all,
    };
    local::copy(round, own, &mut subtree[place.within(blocks, &(rank..rank + 1))]);
    for (child, ranks) in place.children.iter().rev() {
        round.recv(&mut subtree[place.within(blocks, ranks)], *child).await?;
    }
    match place.parent {
        Some(parent) => round.send(subtree, parent).await,
        None => Ok(()),
    }
}

/// Only the root's `all` is used.
pub(super) async fn scatter<T: Element>(
    round: &Round<'_>,
    all: &[T],
    blocks: &Blocks,
    own: &mut [T],
    root: usize,
) -> Result<()> {
    let (place, rank) = (Place::new(round, root), round.rank());
    let mut held;
    let subtree = match place.parent {
        Some(parent) if place.children.is_empty() => return round.recv(own, parent).await,
        Some(parent) => {
            held = local::scratch(blocks.span(&place.below).len());
            round.recv(&mut held, parent).await?;
            &held[..]
        }
        None => all,
    };
    for (child, ranks) in &place.children {
        round.send(&subtree[place.within(blocks, ranks)], *child).await?;
    }
    local::copy(round, &subtree[place.within(blocks, &(rank..rank + 1))], own);
    Ok(())
}

/// A scatter that leaves each rank's block where it lies in `all`.
pub(super) async fn scatter_in_place<T: Element>(
    round: &Round<'_>,
    all: &mut [T],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let place = Place::new(round, root);
    if let Some(parent) = place.parent {
        round.recv(&mut all[blocks.span(&place.below)], parent).await?;
    }
    for (child, ranks) in &place.children {
        round.send(&all[blocks.span(ranks)], *child).await?;
    }
    Ok(())
}

/// The reverse of [`scatter_in_place`].
pub(super) async fn gather_in_place<T: Element>(
    round: &Round<'_>,
    all: &mut [T],
    blocks: &Blocks,
    root: usize,
) -> Result<()> {
    let place = Place::new(round, root);
    for (child, ranks) in place.children.iter().rev() {
        round.recv(&mut all[blocks.span(ranks)], *child).await?;
    }
    match place.parent {
        Some(parent) => round.send(&all[blocks.span(&place.below)], parent).await,
        None => Ok(()),
    }
}
