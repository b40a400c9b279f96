//! The collectives that return when this rank's part is over.

use super::Call;
use crate::error::Result;
use crate::mpi::{Comm, Element, Operation};

/// # Collectives
///
/// Every rank of the communicator must make the same calls in the same order, with the same
/// root, operation, element type and lengths. Blocks lie in rank order, with no gaps.
impl Comm {
    #[inline]
    fn call(&self, name: &'static str) -> Call<'_> {
        Call::new(self, name, true)
    }

    /// Waits until every rank has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        let _call = self.enter("barrier");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_barrier() {
            return done;
        }
        self.block_on(self.call("barrier").barrier(None)?).map(drop)
    }

    /// A barrier that tells whether any rank gave `true`.
    #[track_caller]
    pub fn any(&self, flag: bool) -> Result<bool> {
        let _call = self.enter("any");
        self.block_on(self.call("any").barrier(Some(flag))?)
    }

    /// A barrier that tells whether every rank gave `true`.
    #[track_caller]
    pub fn all(&self, flag: bool) -> Result<bool> {
        let _call = self.enter("all");
        Ok(!self.block_on(self.call("all").barrier(Some(!flag))?)?)
    }

    /// Copies the root's `data` to every other rank's.
    #[track_caller]
    pub fn bcast<T: Element>(&self, data: &mut [T], root: usize) -> Result<()> {
        let _call = self.enter("bcast");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_bcast(data, root) {
            return done;
        }
        self.block_on(self.call("bcast").bcast(data, root)?)
    }

    /// Combines all ranks' `data`, element by element, into the root's. The others' is unchanged.
    #[track_caller]
    pub fn reduce<T: Element>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
        root: usize,
    ) -> Result<()> {
        let _call = self.enter("reduce");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_reduce(data, &op, root) {
            return done;
        }
        self.block_on(self.call("reduce").reduce(data, op, root)?)
    }

    /// Combines all ranks' `data`, element by element, in place. Every rank gets the same bits.
    ///
    /// ```
    /// use midplane::{Machine, Op};
    ///
    /// let run = "bgl:2x2x1".parse::<Machine>()?.run(|world| {
    ///     let mut totals = [1.0, world.rank() as f64];
    ///     world.allreduce(&mut totals, Op::Sum)?;
    ///     Ok(totals)
    /// })?;
    /// assert_eq!(run.results(), [[4.0, 6.0]; 4]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn allreduce<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        let _call = self.enter("allreduce");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_allreduce(data, &op) {
            return done;
        }
        self.block_on(self.call("allreduce").allreduce(data, op)?)
    }

    /// Replaces `data` by that of ranks 0 to this one, combined.
    #[track_caller]
    pub fn scan<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        let _call = self.enter("scan");
        self.block_on(self.call("scan").scan(data, op, true)?)
    }

    /// Replaces `data` by that of the lower ranks, combined. Rank 0's is unchanged.
    #[track_caller]
    pub fn exscan<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        let _call = self.enter("exscan");
        self.block_on(self.call("exscan").scan(data, op, false)?)
    }

    /// Puts every rank's `send` in the root's `recv`. The others' `recv` is ignored.
    #[track_caller]
    pub fn gather<T: Element>(&self, send: &[T], recv: &mut [T], root: usize) -> Result<()> {
        let _call = self.enter("gather");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_gather(send, recv, root) {
            return done;
        }
        self.block_on(self.call("gather").gather(send, recv, root)?)
    }

    /// A [`gather`](Self::gather) of `counts[r]` elements from rank `r`. Only the root's `recv`
    /// and `counts` are used.
    #[track_caller]
    pub fn gatherv<T: Element>(
        &self,
        send: &[T],
        recv: &mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<()> {
        let _call = self.enter("gatherv");
        self.block_on(self.call("gatherv").gatherv(send, recv, counts, root)?)
    }

    /// Deals the root's `send` out in equal blocks. The others' `send` is ignored.
    #[track_caller]
    pub fn scatter<T: Element>(&self, send: &[T], recv: &mut [T], root: usize) -> Result<()> {
        let _call = self.enter("scatter");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_scatter(send, recv, root) {
            return done;
        }
        self.block_on(self.call("scatter").scatter(send, recv, root)?)
    }

    /// A [`scatter`](Self::scatter) of `counts[r]` elements to rank `r`. Only the root's `send`
    /// and `counts` are used.
    #[track_caller]
    pub fn scatterv<T: Element>(
        &self,
        send: &[T],
        counts: &[usize],
        recv: &mut [T],
        root: usize,
    ) -> Result<()> {
        let _call = self.enter("scatterv");
        self.block_on(self.call("scatterv").scatterv(send, counts, recv, root)?)
    }

    /// Puts every rank's `send` in every rank's `recv`.
    #[track_caller]
    pub fn allgather<T: Element>(&self, send: &[T], recv: &mut [T]) -> Result<()> {
        let _call = self.enter("allgather");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_allgather(send, recv) {
            return done;
        }
        self.block_on(self.call("allgather").allgather(send, recv, None)?)
    }

    /// An [`allgather`](Self::allgather) of `counts[r]` elements from rank `r`.
    #[track_caller]
    pub fn allgatherv<T: Element>(
        &self,
        send: &[T],
        recv: &mut [T],
        counts: &[usize],
    ) -> Result<()> {
        let _call = self.enter("allgatherv");
        self.block_on(self.call("allgatherv").allgather(send, recv, Some(counts))?)
    }

    /// Sends block `r` of `send` to rank `r`, and receives block `r` of `recv` from it.
    ///
    /// ```
    /// let run = "bgl:3x1x1".parse::<midplane::Machine>()?.run(|world| {
    ///     let row = [0, 1, 2].map(|column| 10 * world.rank() + column);
    ///     let mut column = [0; 3];
    ///     world.alltoall(&row, &mut column)?;
    ///     Ok(column)
    /// })?;
    /// assert_eq!(run.results()[1], [1, 11, 21]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn alltoall<T: Element>(&self, send: &[T], recv: &mut [T]) -> Result<()> {
        let _call = self.enter("alltoall");
        #[cfg(feature = "native")]
        if let Some(done) = self.real_alltoall(send, recv) {
            return done;
        }
        self.block_on(self.call("alltoall").alltoall(send, recv)?)
    }

    /// An [`alltoall`](Self::alltoall) of `send_counts[r]` elements to rank `r` and
    /// `recv_counts[r]` from it. An empty block takes no message.
    #[track_caller]
    pub fn alltoallv<T: Element>(
        &self,
        send: &[T],
        send_counts: &[usize],
        recv: &mut [T],
        recv_counts: &[usize],
    ) -> Result<()> {
        let _call = self.enter("alltoallv");
        self.block_on(self.call("alltoallv").alltoallv(send, send_counts, recv, recv_counts)?)
    }

    /// Combines all ranks' `send`, and deals the result out in equal blocks.
    #[track_caller]
    pub fn reduce_scatter<T: Element>(
        &self,
        send: &[T],
        recv: &mut [T],
        op: impl Operation<T>,
    ) -> Result<()> {
        let _call = self.enter("reduce_scatter");
        self.block_on(self.call("reduce_scatter").reduce_scatter(send, None, recv, op)?)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) that gives `counts[r]` elements to rank `r`.
    #[track_caller]
    pub fn reduce_scatterv<T: Element>(
        &self,
        send: &[T],
        counts: &[usize],
        recv: &mut [T],
        op: impl Operation<T>,
    ) -> Result<()> {
        let _call = self.enter("reduce_scatterv");
        self.block_on(self.call("reduce_scatterv").reduce_scatter(send, Some(counts), recv, op)?)
    }
}
