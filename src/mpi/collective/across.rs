//! Collectives from one group of an intercommunicator to the other.
//!
//! Data that a whole group shares crosses once, between the two ranks 0, and takes a binomial tree
//! on either side. Blocks for single ranks go straight to them.

use std::mem::take;
use std::ops::Range;

use super::blocks::Blocks;
use super::{binomial, local};
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round};

/// Where the root of a collective on an [`Intercomm`](crate::Intercomm) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// The caller is the root.
    Here,
    /// Another rank of the caller's group is, so the caller has no part.
    Beside,
    /// This rank of the other group is.
    Across(usize),
}

/// Gives every rank the `ours` of rank 0 on the other side.
pub(super) async fn swap<T: Element>(
    round: &Round<'_>,
    ours: &[T],
    theirs: &mut [T],
) -> Result<()> {
    if round.rank() == 0 {
        round.exchange(ours, 0, theirs, 0).await?;
    }
    binomial::bcast(&round.on_this_side(), theirs, 0).await
}

pub(super) async fn barrier(round: &Round<'_>) -> Result<()> {
    allgather::<u8>(round, &[], &mut []).await
}

pub(super) async fn bcast<T: Element>(round: &Round<'_>, data: &mut [T], root: Root) -> Result<()> {
    match root {
        Root::Here => round.send(data, 0).await,
        Root::Beside => Ok(()),
        Root::Across(root) => {
            if round.rank() == 0 {
                round.recv(data, root).await?;
            }
            binomial::bcast(&round.on_this_side(), data, 0).await
        }
    }
}

/// This side's `data` combined, on its rank 0.
async fn total<T: Element>(round: &Round<'_>, data: &[T], op: &dyn Fold<T>) -> Result<Vec<T>> {
    let mut total = data.to_vec();
    op.normalise(&mut total);
    binomial::reduce(&round.on_this_side(), &mut total, op, 0).await?;
    Ok(total)
}

/// The part of the group that gives data. The root receives from its rank 0.
pub(super) async fn reduce<T: Element>(
    round: &Round<'_>,
    data: &[T],
    op: &dyn Fold<T>,
    root: usize,
) -> Result<()> {
    let total = total(round, data, op).await?;
    if round.rank() == 0 { round.send(&total, root).await } else { Ok(()) }
}

pub(super) async fn allreduce<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    op: &dyn Fold<T>,
) -> Result<()> {
    swap(round, &total(round, data, op).await?, data).await
}

/// `blocks` divides the other side's total among the ranks of this one.
pub(super) async fn reduce_scatter<T: Element>(
    round: &Round<'_>,
    send: &[T],
    blocks: &Blocks,
    recv: &mut [T],
    op: &dyn Fold<T>,
) -> Result<()> {
    let ours = total(round, send, op).await?;
    let mut theirs = Vec::new();
    if round.rank() == 0 {
        theirs = local::scratch(ours.len());
        round.exchange(&ours, 0, &mut theirs, 0).await?;
    }
    binomial::scatter(&round.on_this_side(), &theirs, blocks, recv, 0).await
}

/// The ranks of each side give blocks of one length.
pub(super) async fn allgather<T: Element>(
    round: &Round<'_>,
    own: &[T],
    all: &mut [T],
) -> Result<()> {
    let mut ours = local::scratch(if round.rank() == 0 { own.len() * round.size() } else { 0 });
    binomial::gather(&round.on_this_side(), own, &mut ours, &Blocks::equal(own.len()), 0).await?;
    swap(round, &ours, all).await
}

/// Sends `send[block_for(rank)]` to every rank of the other side, unless there is no `send`, and
/// receives a block of `recv` from each, unless there is no `recv`.
pub(super) async fn alltoall<T: Element>(
    round: &Round<'_>,
    send: Option<&[T]>,
    block_for: impl Fn(usize) -> Range<usize>,
    recv: Option<(&mut [T], &Blocks)>,
) -> Result<()> {
    let peers = round.comm().peers.size();
    let mut places = recv.map(|(recv, blocks)| blocks.cut(recv, peers));
    let mut batch = round.batch();
    // Each rank starts at another peer, so that none is everybody's first.
    for peer in (0..peers).map(|step| (round.rank() + step) % peers) {
        if let Some(places) = &mut places {
            batch.recv(take(&mut places[peer]), peer);
        }
        if let Some(send) = send {
            batch.send(&send[block_for(peer)], peer)?;
        }
    }
    batch.finish().await
}
