//! The collectives that combine data: their checks, and the way to each algorithm.

use super::blocks::Blocks;
use super::choice::Job;
use super::{Algorithm, Call, Collective, binomial, bruck, butterfly, hardware, local, ring};
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round, Share, Terms};

impl<'a> Call<'a> {
    pub(super) fn reduce<T: Element>(
        self,
        data: &'a mut [T],
        op: impl Fold<T> + 'a,
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        let (send, result) =
            if self.is_root(root)? { (&[][..], Some(data)) } else { (&*data, None) };
        self.reduce_apart(send, result, op, root)
    }

    /// The root gives its data in `result`, and the others give theirs in `send`.
    pub(super) fn reduce_apart<T: Element>(
        self,
        send: &'a [T],
        result: Option<&'a mut [T]>,
        op: impl Fold<T> + 'a,
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        self.check_op(&op)?;
        let data = result.as_deref().unwrap_or(send);
        let algorithm = self.choose(Job::reducing(Collective::Reduce, data, &op))?;
        self.declare(|| Terms::equal::<T>(data.len()).root(root).operation(op.name()));
        let round = self.round();
        Ok(async move {
            if algorithm == Algorithm::Tree {
                let data = result.as_deref().unwrap_or(send);
                let total = hardware::reduce(&round, data, &op, Some(root)).await?;
                result.into_iter().for_each(|result| hardware::fill(result, &total));
                Ok(())
            } else if let Some(data) = result {
                Box::pin(reduce(&round, algorithm, data, &op, root)).await
            } else {
                Box::pin(reduce(&round, algorithm, &mut send.to_vec(), &op, root)).await
            }
        })
    }

    #[inline]
    pub(super) fn allreduce<T: Element>(
        self,
        data: &'a mut [T],
        op: impl Fold<T> + 'a,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        self.check_op(&op)?;
        let algorithm = self.choose(Job::reducing(Collective::Allreduce, data, &op))?;
        self.declare(|| Terms::equal::<T>(data.len()).operation(op.name()));
        let round = self.round();
        Ok(async move {
            if algorithm != Algorithm::Tree {
                return Box::pin(allreduce(&round, algorithm, data, &op)).await;
            }
            let result = hardware::reduce(&round, data, &op, None).await?;
            hardware::fill(data, &result);
            Ok(())
        })
    }

    pub(super) fn scan<T: Element>(
        self,
        data: &'a mut [T],
        op: impl Fold<T> + 'a,
        inclusive: bool,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        self.check_op(&op)?;
        self.choose(Job::reducing(Collective::Scan, data, &op))?;
        self.declare(|| Terms::equal::<T>(data.len()).operation(op.name()));
        let round = self.round();
        Ok(async move { bruck::scan(&round, data, &op, inclusive).await })
    }

    /// Without `counts`, the blocks are equal.
    pub(super) fn reduce_scatter<T: Element, O: Fold<T> + 'a>(
        self,
        send: &'a [T],
        counts: Option<&[usize]>,
        recv: &'a mut [T],
        op: O,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, T, O>> {
        let blocks = self.blocks("send", send.len(), counts, "receive", recv.len())?;
        self.check_op(&op)?;
        let algorithm = self.choose(Job::reducing(Collective::ReduceScatter, send, &op))?;
        self.declare(|| {
            Terms::moving(
                counts.map_or(Share::Nothing, Share::listed::<T>),
                Share::each::<T>(recv.len()),
            )
            .operation(op.name())
        });
        let round = self.round();
        Ok(async move {
            let own = blocks.of(round.rank());
            if algorithm == Algorithm::Tree {
                let all = hardware::reduce(&round, send, &op, None).await?;
                hardware::fill(recv, &all[own.start * size_of::<T>()..][..size_of_val(recv)]);
                return Ok(());
            }
            let mut data = send.to_vec();
            op.normalise(&mut data);
            reduce_scatter(&round, algorithm, &mut data, &blocks, &op).await?;
            local::copy(&round, &data[own], recv);
            Ok(())
        })
    }
}

/// Leaves the result in the root's `data`, and spoils the others'.
async fn reduce<T: Element>(
    round: &Round<'_>,
    algorithm: Algorithm,
    data: &mut [T],
    op: &dyn Fold<T>,
    root: usize,
) -> Result<()> {
    op.normalise(data);
    if algorithm == Algorithm::Binomial {
        return binomial::reduce(round, data, op, root).await;
    }
    let blocks = Blocks::sharing(data.len(), round.size(), op.width());
    reduce_scatter(round, algorithm, data, &blocks, op).await?;
    binomial::gather_in_place(round, data, &blocks, root).await
}

async fn allreduce<T: Element>(
    round: &Round<'_>,
    algorithm: Algorithm,
    data: &mut [T],
    op: &dyn Fold<T>,
) -> Result<()> {
    op.normalise(data);
    match algorithm {
        Algorithm::RecursiveDoubling => butterfly::recursive_doubling(round, data, op).await,
        Algorithm::Rabenseifner => butterfly::allreduce(round, data, op).await,
        Algorithm::Ring => {
            let blocks = Blocks::sharing(data.len(), round.size(), op.width());
            ring::reduce_scatter(round, data, &blocks, op).await?;
            ring::allgather(round, data, &blocks).await
        }
        _ => {
            binomial::reduce(round, data, op, 0).await?;
            binomial::bcast(round, data, 0).await
        }
    }
}

/// Leaves each rank's own block of `data` reduced, and spoils the rest.
async fn reduce_scatter<T: Element>(
    round: &Round<'_>,
    algorithm: Algorithm,
    data: &mut [T],
    blocks: &Blocks,
    op: &dyn Fold<T>,
) -> Result<()> {
    match algorithm {
        Algorithm::Rabenseifner => butterfly::reduce_scatter(round, data, blocks, op).await,
        Algorithm::Ring => ring::reduce_scatter(round, data, blocks, op).await,
        _ => {
            binomial::reduce(round, data, op, 0).await?;
            binomial::scatter_in_place(round, data, blocks, 0).await
        }
    }
}
