//! Collectives that a network carries out: on its barrier wire, on its tree, or by multicast.

use crate::error::Result;
use crate::mpi::collective::byte::{Byte, zeros};
use crate::mpi::collective::estimate::Estimator;
use crate::mpi::collective::{Algorithm, Blocks, Collective, Operand, Round, setup};
use crate::mpi::{RawRequest, Reduction};
use crate::network::{Arithmetic, Number, Offload, Payload};

const OR_OF_BYTES: Offload =
    Offload::TreeReduce { number: Number::Unsigned(1), arithmetic: Arithmetic::Or, root: None };

/// A barrier with no flag puts no data on the wire.
pub fn wire_barrier(
    round: &Round<'_>,
    flag: &mut Option<&mut bool>,
) -> impl Future<Output = Result<()>> {
    barrier(round, Offload::Wire, flag.is_some().into(), flag)
}

/// The tree has no barrier of its own, so it takes the OR of one byte.
pub fn tree_barrier(
    round: &Round<'_>,
    flag: &mut Option<&mut bool>,
) -> impl Future<Output = Result<()>> {
    barrier(round, OR_OF_BYTES, 1, flag)
}

async fn barrier(
    round: &Round<'_>,
    offload: Offload,
    length: usize,
    flag: &mut Option<&mut bool>,
) -> Result<()> {
    let given = Payload::copy(&[u8::from(flag.as_deref() == Some(&true))][..length]);
    let result = round.finish(round.typed::<u8>().offload(offload, length, given)).await?;
    flag.iter_mut().for_each(|flag| **flag = result.first() == Some(&1));
    Ok(())
}

/// [`wire_barrier`] with no flag in a blocking round, without the cost of a future.
#[inline(always)]
pub fn wire_barrier_now(round: &Round<'_>) -> Result<()> {
    round.finish_now(round.typed::<u8>().offload(Offload::Wire, 0, Payload::default())).map(drop)
}

pub fn tree_bcast<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    root: usize,
) -> impl Future<Output = Result<()>> {
    let offload = Offload::TreeBroadcast { root: round.comm().group.world_rank(root) };
    bcast(round, offload, data, root)
}

/// A multicast has no handshake, so every buffer must be ready before the root starts, unless the
/// network keeps the data.
fn needs_barrier(round: &Round<'_>, length: usize) -> bool {
    !Estimator::within(round, Collective::Bcast, length).is_multicast_buffered()
}

pub async fn multicast<B: Byte>(round: &Round<'_>, data: &mut [B], root: usize) -> Result<()> {
    if needs_barrier(round, data.len()) {
        setup::barrier(round).await?;
    }
    bcast(round, Offload::Multicast { root: round.comm().group.world_rank(root) }, data, root).await
}

/// [`tree_bcast`] or [`multicast`] in a blocking round, without the cost of a future.
#[inline(never)]
pub fn bcast_now<B: Byte>(
    round: &Round<'_>,
    algorithm: Algorithm,
    data: &mut [B],
    root: usize,
) -> Result<()> {
    let world_root = round.comm().group.world_rank(root);
    let mut offload = Offload::TreeBroadcast { root: world_root };
    if algorithm == Algorithm::Multicast {
        if needs_barrier(round, data.len()) {
            setup::barrier_now(round)?;
        }
        offload = Offload::Multicast { root: world_root };
    }
    let result = round.finish_now(start_bcast(round, offload, data, root))?;
    if round.rank() != root {
        take(data, &result, 0);
    }
    Ok(())
}

async fn bcast<B: Byte>(
    round: &Round<'_>,
    offload: Offload,
    data: &mut [B],
    root: usize,
) -> Result<()> {
    let result = round.finish(start_bcast(round, offload, data, root)).await?;
    if round.rank() != root {
        take(data, &result, 0);
    }
    Ok(())
}

fn start_bcast<B: Byte>(
    round: &Round<'_>,
    offload: Offload,
    data: &[B],
    root: usize,
) -> RawRequest<'static> {
    let given = match B::real(data) {
        _ if round.rank() != root => Payload::default(),
        Some(bytes) => Payload::copy(bytes),
        // The network cuts the root's data into packets, and the other ranks share that one copy.
        None => vec![0u8; data.len()].into(),
    };
    round.comm().process.endpoint().will_fill(data);
    round.offload(offload, data.len(), given)
}

pub async fn reduce<B: Byte>(
    round: &Round<'_>,
    data: &mut Operand<'_, B>,
    op: &Reduction<'_>,
    root: usize,
) -> Result<()> {
    let total = round.finish(combine(round, &data[..], op, Some(root))).await?;
    if round.rank() == root {
        take(data.to_mut(), &total, 0);
    }
    Ok(())
}

pub async fn allreduce<B: Byte>(
    round: &Round<'_>,
    data: &mut [B],
    op: &Reduction<'_>,
) -> Result<()> {
    let total = round.finish(combine(round, data, op, None)).await?;
    take(data, &total, 0);
    Ok(())
}

/// [`allreduce`] in a blocking round, without the cost of a future.
#[inline(always)]
pub fn allreduce_now<B: Byte>(round: &Round<'_>, data: &mut [B], op: &Reduction<'_>) -> Result<()> {
    round.comm().process.endpoint().will_fill(data);
    let total = round.finish_now(combine(round, data, op, None))?;
    take(data, &total, 0);
    Ok(())
}

/// An allreduce, of which each rank keeps its own block.
pub async fn reduce_scatter<B: Byte>(
    round: &Round<'_>,
    data: &[B],
    blocks: &Blocks,
    op: &Reduction<'_>,
    own: &mut [B],
) -> Result<()> {
    let total = round.finish(combine(round, data, op, None)).await?;
    take(own, &total, blocks.start(round.rank()));
    Ok(())
}

/// Starts to reduce `data` on the tree. The result goes to `root`, or with none to every rank.
#[inline(always)]
fn combine<B: Byte>(
    round: &Round<'_>,
    data: &[B],
    op: &Reduction<'_>,
    root: Option<usize>,
) -> RawRequest<'static> {
    let (number, arithmetic) = op.in_hardware().expect("the tree is chosen only if it can");
    let root = root.map(|root| round.comm().group.world_rank(root));
    let offload = Offload::TreeReduce { number, arithmetic, root };
    round.offload(offload, data.len(), operand(round, data))
}

/// Each rank gives its block with zeros all round it, and the tree takes the OR.
pub async fn allgather<B: Byte>(
    round: &Round<'_>,
    own: &[B],
    all: &mut [B],
    blocks: &Blocks,
) -> Result<()> {
    let mut padded = zeros(all.len());
    round.copy(own, &mut padded[blocks.of(round.rank())]);
    let request = round.offload(OR_OF_BYTES, padded.len(), operand(round, &padded));
    take(all, &round.finish(request).await?, 0);
    Ok(())
}

/// What a rank gives to a reduction. In a dry run that is nothing, or zeros for hardware that takes
/// only a few numbers.
#[inline]
fn operand<B: Byte>(round: &Round<'_>, data: &[B]) -> Payload {
    match B::real(data) {
        Some(bytes) => Payload::copy(bytes),
        None if round.comm().costs().collectives.tree_limit.is_some() => {
            vec![0u8; data.len()].into()
        }
        None => Payload::default(),
    }
}

/// Fills `buffer` from the hardware's `result`, from `start` on.
#[inline]
fn take<B: Byte>(buffer: &mut [B], result: &[u8], start: usize) {
    if let Some(bytes) = B::real_mut(buffer) {
        bytes.copy_from_slice(&result[start..start + bytes.len()]);
    }
}
