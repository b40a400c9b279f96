//! The collectives that only move data: their checks, and the way to each algorithm.
//!
//! Software algorithms are boxed where hardware has the short case, which keeps that future small.

use super::blocks::Blocks;
use super::choice::{Job, Model};
use super::{Algorithm, Call, Collective, binomial, bruck, direct, hardware, local, ring};
use crate::error::Result;
use crate::mpi::{Element, Round, Share, Terms};

impl<'a> Call<'a> {
    /// A barrier, which also gives the OR of the ranks' flags.
    #[inline]
    pub(super) fn barrier(
        self,
        flag: Option<bool>,
    ) -> Result<impl Future<Output = Result<bool>> + 'a> {
        let algorithm = self.choose(Job::moving(Collective::Barrier, 0))?;
        self.declare(Terms::default);
        let round = self.round();
        Ok(async move { barrier(&round, algorithm, flag).await })
    }

    pub(super) fn bcast<T: Element>(
        self,
        data: &'a mut [T],
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        self.is_root(root)?;
        let algorithm = self.choose(Job::moving(Collective::Bcast, size_of_val(data)))?;
        self.declare(|| Terms::equal::<T>(data.len()).root(root));
        let round = self.round();
        Ok(async move {
            match algorithm {
                Algorithm::Tree => hardware::bcast(&round, algorithm, data, root).await,
                _ => Box::pin(bcast(&round, algorithm, data, root)).await,
            }
        })
    }

    pub(super) fn gather<T: Element>(
        self,
        send: &'a [T],
        recv: &'a mut [T],
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        if self.is_root(root)? {
            self.check_equal("receive", recv.len(), send.len())?;
        }
        let bytes = size_of_val(send).saturating_mul(self.comm.size());
        let algorithm = self.choose(Job::moving(Collective::Gather, bytes))?;
        self.declare(|| Terms::equal::<T>(send.len()).root(root));
        let (round, blocks) = (self.round(), Blocks::equal(send.len()));
        Ok(async move {
            match algorithm {
                Algorithm::Binomial => binomial::gather(&round, send, recv, &blocks, root).await,
                _ => direct::gather(&round, send, recv, &blocks, root).await,
            }
        })
    }

    pub(super) fn gatherv<T: Element>(
        self,
        send: &'a [T],
        recv: &'a mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, T>> {
        let blocks = match self.is_root(root)? {
            true => self.blocks("receive", recv.len(), Some(counts), "send", send.len())?,
            false => Blocks::equal(0),
        };
        self.choose(Job::moving(Collective::Gatherv, 0))?;
        self.declare(|| {
            let receives =
                if self.comm.rank() == root { Share::listed::<T>(counts) } else { Share::Nothing };
            Terms::moving(Share::each::<T>(send.len()), receives).root(root)
        });
        let round = self.round();
        Ok(async move { direct::gather(&round, send, recv, &blocks, root).await })
    }

    pub(super) fn scatter<T: Element>(
        self,
        send: &'a [T],
        recv: &'a mut [T],
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        if self.is_root(root)? {
            self.check_equal("send", send.len(), recv.len())?;
        }
        let bytes = size_of_val(recv).saturating_mul(self.comm.size());
        let algorithm = self.choose(Job::moving(Collective::Scatter, bytes))?;
        self.declare(|| Terms::equal::<T>(recv.len()).root(root));
        let (round, blocks) = (self.round(), Blocks::equal(recv.len()));
        Ok(async move {
            match algorithm {
                Algorithm::Binomial => binomial::scatter(&round, send, &blocks, recv, root).await,
                _ => direct::scatter(&round, send, &blocks, recv, root).await,
            }
        })
    }

    pub(super) fn scatterv<T: Element>(
        self,
        send: &'a [T],
        counts: &[usize],
        recv: &'a mut [T],
        root: usize,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, T>> {
        let blocks = match self.is_root(root)? {
            true => self.blocks("send", send.len(), Some(counts), "receive", recv.len())?,
            false => Blocks::equal(0),
        };
        self.choose(Job::moving(Collective::Scatterv, 0))?;
        self.declare(|| {
            let sends =
                if self.comm.rank() == root { Share::listed::<T>(counts) } else { Share::Nothing };
            Terms::moving(sends, Share::each::<T>(recv.len())).root(root)
        });
        let round = self.round();
        Ok(async move { direct::scatter(&round, send, &blocks, recv, root).await })
    }

    /// Without `counts`, the blocks are equal.
    pub(super) fn allgather<T: Element>(
        self,
        send: &'a [T],
        recv: &'a mut [T],
        counts: Option<&[usize]>,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, T>> {
        let blocks = self.blocks("receive", recv.len(), counts, "send", send.len())?;
        let algorithm = self.choose(Job::moving(Collective::Allgather, size_of_val(recv)))?;
        self.declare(|| {
            Terms::moving(
                Share::each::<T>(send.len()),
                counts.map_or(Share::Nothing, Share::listed::<T>),
            )
        });
        let round = self.round();
        Ok(async move {
            match algorithm {
                Algorithm::Tree => hardware::allgather(&round, send, recv, &blocks).await,
                Algorithm::Direct => {
                    direct::alltoall(&round, send, |_| 0..send.len(), recv, &blocks, false).await
                }
                _ => {
                    local::copy(&round, send, &mut recv[blocks.of(round.rank())]);
                    allgather_in_place(&round, algorithm == Algorithm::Ring, recv, &blocks).await
                }
            }
        })
    }

    pub(super) fn alltoall<T: Element>(
        self,
        send: &'a [T],
        recv: &'a mut [T],
    ) -> Result<impl Future<Output = Result<()>> + 'a> {
        let (length, size) = (send.len(), self.comm.size());
        if length % size != 0 {
            return self.bad_count(format!(
                "the send buffer has {length} elements, which {size} ranks cannot share equally; \
                 pass a multiple of {size}, or use `alltoallv`"
            ));
        }
        self.check_equal("receive", recv.len(), length / size)?;
        let algorithm = self.choose(Job::moving(Collective::Alltoall, size_of_val(send)))?;
        self.declare(|| Terms::equal::<T>(length / size));
        let (round, blocks) = (self.round(), Blocks::equal(length / size));
        round.charge(self.comm.costs().alltoall_call.into());
        Ok(async move {
            match algorithm {
                Algorithm::Bruck => bruck::alltoall(&round, send, recv).await,
                _ => direct::alltoall(&round, send, |to| blocks.of(to), recv, &blocks, false).await,
            }
        })
    }

    pub(super) fn alltoallv<T: Element>(
        self,
        send: &'a [T],
        send_counts: &[usize],
        recv: &'a mut [T],
        recv_counts: &[usize],
    ) -> Result<impl Future<Output = Result<()>> + use<'a, T>> {
        let going = self.listed("send", send.len(), send_counts)?;
        let coming = self.listed("receive", recv.len(), recv_counts)?;
        let (sent, expected) = (send_counts[self.comm.rank()], recv_counts[self.comm.rank()]);
        if sent != expected {
            return self.bad_count(format!(
                "this rank sends itself {sent} elements and expects {expected}; make them equal"
            ));
        }
        self.choose(Job::moving(Collective::Alltoallv, 0))?;
        self.declare(|| {
            Terms::moving(Share::listed::<T>(send_counts), Share::listed::<T>(recv_counts))
        });
        let round = self.round();
        round.charge(self.comm.costs().alltoall_call.into());
        Ok(
            async move { direct::alltoall(&round, send, |to| going.of(to), recv, &coming, true).await },
        )
    }
}

#[inline]
pub(super) async fn barrier(
    round: &Round<'_>,
    algorithm: Algorithm,
    flag: Option<bool>,
) -> Result<bool> {
    match algorithm {
        Algorithm::Dissemination => Box::pin(bruck::disseminate(round, flag == Some(true))).await,
        _ => hardware::or(round, algorithm, flag).await,
    }
}

pub(super) async fn bcast<T: Element>(
    round: &Round<'_>,
    algorithm: Algorithm,
    data: &mut [T],
    root: usize,
) -> Result<()> {
    let model = Model::new(round.comm(), round.is_blocking());
    match algorithm {
        Algorithm::Tree => hardware::bcast(round, algorithm, data, root).await,
        Algorithm::Multicast => {
            // Multicast has no handshake, so every buffer must be ready before the root starts.
            if !model.buffers_multicast(size_of_val(data)) {
                barrier(round, model.best(Job::moving(Collective::Barrier, 0)), None).await?;
            }
            hardware::bcast(round, algorithm, data, root).await
        }
        Algorithm::ScatterAllgather => {
            let blocks = Blocks::sharing(data.len(), round.size(), 1);
            // The steps shuffle the root's buffer too, which a C program may read meanwhile.
            let mut copy = (round.rank() == root && !round.is_blocking()).then(|| data.to_vec());
            let data = copy.as_deref_mut().unwrap_or(data);
            binomial::scatter_in_place(round, data, &blocks, root).await?;
            allgather_in_place(round, model.prefers_ring(size_of_val(data)), data, &blocks).await
        }
        _ => binomial::bcast(round, data, root).await,
    }
}

async fn allgather_in_place<T: Element>(
    round: &Round<'_>,
    by_ring: bool,
    all: &mut [T],
    blocks: &Blocks,
) -> Result<()> {
    match by_ring {
        true => ring::allgather(round, all, blocks).await,
        false => bruck::allgather(round, all, blocks).await,
    }
}
