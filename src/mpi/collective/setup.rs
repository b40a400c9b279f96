//! The steps that making a communicator is built from. Rank 0 is their root, and nothing that the
//! user has forced reaches them.

use bytes::Bytes;

use super::blocks::Blocks;
use super::choice::{Job, Model};
use super::{Collective, binomial, local, moving};
use crate::error::Result;
use crate::fabric::{Offload, Team};
use crate::mpi::{Element, Round};

/// Every rank's `own`, on the root; nothing elsewhere.
pub(in crate::mpi) async fn collect<T: Element>(round: &Round<'_>, own: T) -> Result<Vec<T>> {
    let mut all = local::scratch(if round.rank() == 0 { round.size() } else { 0 });
    binomial::gather(round, &[own], &mut all, &Blocks::equal(1), 0).await?;
    Ok(all)
}

/// This rank's element of the root's `all`.
pub(in crate::mpi) async fn deal<T: Element>(round: &Round<'_>, all: &[T]) -> Result<T> {
    let mut own = [T::zeroed()];
    binomial::scatter(round, all, &Blocks::equal(1), &mut own, 0).await?;
    Ok(own[0])
}

/// A barrier.
pub(in crate::mpi) async fn meet(round: &Round<'_>) -> Result<()> {
    let job = Job::moving(Collective::Barrier, 0);
    let algorithm = Model::new(round.comm(), round.is_blocking()).best(job);
    moving::barrier(round, algorithm, None).await.map(drop)
}

/// The root's `value`.
pub(in crate::mpi) async fn announce<T: Element>(round: &Round<'_>, value: T) -> Result<T> {
    let job = Job::moving(Collective::Bcast, size_of::<T>());
    let algorithm = Model::new(round.comm(), round.is_blocking()).best(job);
    let mut value = [value];
    moving::bcast(round, algorithm, &mut value, 0).await?;
    Ok(value[0])
}

/// The root's `data` of `length` bytes, of which the host keeps one copy for all ranks.
pub(in crate::mpi) async fn share(round: &Round<'_>, data: Bytes, length: usize) -> Result<Bytes> {
    let comm = round.comm();
    if !comm.team.offers(Team::TREE) {
        return binomial::share(round, data, 0).await;
    }
    let offload = Offload::TreeBroadcast { root: comm.group.world_rank(0) };
    let result = round.offload::<u8>(offload, length, data.clone().into()).await?;
    Ok(if round.rank() == 0 { data } else { result.into() })
}
