//! The collectives that the library uses itself, as to make communicators. Nothing that
//! the user has forced reaches them. Their root is rank 0, unless they take one.

use bytes::Bytes;

pub(in crate::mpi) use super::algorithms::binomial::bcast_unsized;
use super::algorithms::{binomial, bruck, hardware, intercomm};
use super::byte::Byte;
use super::estimate::Estimator;
use super::{Algorithm, Arguments, Blocks, Collective, Round, table};
use crate::error::Result;
use crate::mpi::Element;
use crate::mpi::element::{bytes_of, bytes_of_mut};
use crate::network::Offload;

/// Carries out a collective by the algorithm with the least estimate.
pub(super) async fn run_best<B: Byte>(
    round: &Round<'_>,
    mut arguments: Arguments<'_, B>,
) -> Result<()> {
    round.check_intra()?;
    let job = arguments.job(round.size(), round.is_blocking());
    table::run(round, Estimator::of(round, job).best(), &mut arguments).await
}

pub(in crate::mpi) async fn barrier(round: &Round<'_>) -> Result<()> {
    run_best::<u8>(round, Arguments::Barrier { flag: None }).await
}

/// [`barrier`] in a blocking round.
#[inline(always)]
pub(super) fn barrier_now(round: &Round<'_>) -> Result<()> {
    #[inline(never)]
    fn is_on_wire(round: &Round<'_>) -> bool {
        let barrier: Arguments<'_> = Arguments::Barrier { flag: None };
        Estimator::of(round, barrier.job(round.size(), true)).best() == Algorithm::Wire
    }

    #[inline(never)]
    fn by_future(round: &Round<'_>) -> Result<()> {
        round.comm().block_on(barrier(round))
    }

    if is_on_wire(round) { hardware::wire_barrier_now(round) } else { by_future(round) }
}

/// The root's `value`.
pub(in crate::mpi) async fn bcast<T: Element>(round: &Round<'_>, value: T) -> Result<T> {
    let mut value = [value];
    let arguments = Arguments::Bcast { data: bytes_of_mut(&mut value), root: 0 };
    run_best(&round.typed::<T>(), arguments).await?;
    Ok(value[0])
}

/// The root's `data` of `length` bytes, of which the host keeps one copy for all ranks.
pub(in crate::mpi) async fn bcast_shared(
    round: &Round<'_>,
    data: Bytes,
    length: usize,
) -> Result<Bytes> {
    let comm = round.comm();
    if Estimator::within(round, Collective::Bcast, length).obstacle(Algorithm::Tree).is_some() {
        return bcast_unsized(round, data, 0).await;
    }
    let offload = Offload::TreeBroadcast { root: comm.group.world_rank(0) };
    let result = round.finish(round.offload(offload, length, data.clone().into())).await?;
    Ok(if round.rank() == 0 { data } else { result.into() })
}

/// Every rank's `own`, on the root; nothing elsewhere.
pub(in crate::mpi) async fn gather<T: Element>(round: &Round<'_>, own: T) -> Result<Vec<T>> {
    round.check_intra()?;
    let (round, blocks) = (round.typed::<T>(), Blocks::equal(size_of::<T>()));
    let mut all = vec![own; if round.rank() == 0 { round.size() } else { 0 }];
    binomial::gather(&round, bytes_of(&[own]), bytes_of_mut(&mut all), &blocks, 0).await?;
    Ok(all)
}

/// This rank's element of the root's `all`.
pub(in crate::mpi) async fn scatter<T: Element>(round: &Round<'_>, all: &[T]) -> Result<T> {
    let (round, blocks, mut own) =
        (round.typed::<T>(), Blocks::equal(size_of::<T>()), [T::zeroed()]);
    binomial::scatter(&round, bytes_of(all), &blocks, bytes_of_mut(&mut own), 0).await?;
    Ok(own[0])
}

/// Every rank's `own` in the local group of an intercommunicator, and in the remote group.
pub(in crate::mpi) async fn allgather_both_groups<T: Element>(
    round: &Round<'_>,
    own: T,
) -> Result<[Vec<T>; 2]> {
    let (round, blocks) = (round.typed::<T>(), Blocks::equal(size_of::<T>()));
    let (mut local, mut remote) = (vec![own; round.size()], vec![own; round.comm().peers.size()]);
    bruck::allgather_in_place(&round.in_local_group(), bytes_of_mut(&mut local), &blocks).await?;
    intercomm::swap(&round, bytes_of(&local), bytes_of_mut(&mut remote)).await?;
    Ok([local, remote])
}

/// The `value` of rank 0 in the remote group of an intercommunicator.
pub(in crate::mpi) async fn swap(round: &Round<'_>, value: u8) -> Result<u8> {
    let mut theirs = [value];
    intercomm::swap(round, &[value], &mut theirs).await?;
    Ok(theirs[0])
}
