//! The checks of a Rust call, which turn its slices and counts into [`Arguments`].
//!
//! The slices come as bytes. Counts, and the lengths in messages, are in the call's elements.

use super::byte::Byte;
use super::{Arguments, Blocks, Call, Operand, Root, Round};
use crate::error::{Error, Result};
use crate::mpi::{CallSignature, Operation, Reduction};

/// A buffer, as a message names it ("send" or "receive"), and its bytes.
type Side<'a, B> = (&'static str, &'a [B]);

impl<'a> Call<'a> {
    /// `op` on the call's elements, if it is defined on them.
    #[inline]
    pub(in crate::mpi) fn bind<'b, T>(&self, op: impl Operation<T> + 'b) -> Result<Reduction<'b>> {
        Reduction::of::<T>(self.name, op)
    }

    #[inline]
    pub(in crate::mpi) fn bcast<'b, B: Byte>(
        &self,
        data: &'b mut [B],
        root: usize,
    ) -> Result<Arguments<'b, B>> {
        self.is_root(root).map(|_| Arguments::Bcast { data, root })
    }

    #[inline]
    pub(in crate::mpi) fn reduce<'b, B: Byte>(
        &self,
        data: &'b mut [B],
        op: Reduction<'b>,
        root: usize,
    ) -> Result<Arguments<'b, B>> {
        Ok(Arguments::Reduce { data: Operand::new(data, self.is_root(root)?), op, root })
    }

    pub(in crate::mpi) fn scan<'b, B: Byte>(
        &self,
        data: &'b mut [B],
        op: Reduction<'b>,
        inclusive: bool,
    ) -> Arguments<'b, B> {
        Arguments::Scan {
            data: Operand::new(data, inclusive || self.comm.rank() > 0),
            op,
            inclusive,
        }
    }

    /// With `counts`, a gatherv.
    pub(in crate::mpi) fn gather<'b, B: Byte>(
        &self,
        send: &'b [B],
        recv: &'b mut [B],
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<Arguments<'b, B>> {
        let blocks = self.blocks_at(root, ("receive", recv), counts, ("send", send))?;
        Ok(match counts {
            None => Arguments::Gather { send, recv, blocks, root },
            Some(_) => Arguments::Gatherv { send, recv, blocks, root },
        })
    }

    /// With `counts`, a scatterv.
    pub(in crate::mpi) fn scatter<'b, B: Byte>(
        &self,
        send: &'b [B],
        counts: Option<&[usize]>,
        recv: &'b mut [B],
        root: usize,
    ) -> Result<Arguments<'b, B>> {
        let blocks = self.blocks_at(root, ("send", send), counts, ("receive", recv))?;
        Ok(match counts {
            None => Arguments::Scatter { send, blocks, recv, root },
            Some(_) => Arguments::Scatterv { send, blocks, recv, root },
        })
    }

    /// Without `counts`, the blocks are equal.
    pub(in crate::mpi) fn allgather<'b, B: Byte>(
        &self,
        send: &'b [B],
        recv: &'b mut [B],
        counts: Option<&[usize]>,
    ) -> Result<Arguments<'b, B>> {
        let blocks = self.blocks(("receive", recv), counts, ("send", send))?;
        Ok(Arguments::Allgather { send, recv, blocks })
    }

    pub(in crate::mpi) fn alltoall<'b, B: Byte>(
        &self,
        send: &'b [B],
        recv: &'b mut [B],
    ) -> Result<Arguments<'b, B>> {
        let blocks = self.equal_blocks(("send", send), self.comm.size(), ", or use `alltoallv`")?;
        self.blocks(("receive", recv), None, ("send", &send[blocks.of(0)]))?;
        Ok(Arguments::Alltoall { send, recv, blocks })
    }

    pub(in crate::mpi) fn alltoallv<'b, B: Byte>(
        &self,
        send: &'b [B],
        send_counts: &[usize],
        recv: &'b mut [B],
        recv_counts: &[usize],
    ) -> Result<Arguments<'b, B>> {
        let send_blocks = self.listed_blocks(("send", send), send_counts, self.comm.size())?;
        let recv_blocks = self.listed_blocks(("receive", recv), recv_counts, self.comm.size())?;
        let (sent, expected) = (send_counts[self.comm.rank()], recv_counts[self.comm.rank()]);
        if sent != expected {
            return self.bad_count(format!(
                "this rank sends itself {sent} elements and expects {expected}; make them equal"
            ));
        }
        Ok(Arguments::Alltoallv { send, send_blocks, recv, recv_blocks })
    }

    /// Without `counts`, the blocks are equal.
    pub(in crate::mpi) fn reduce_scatter<'b, B: Byte>(
        &self,
        send: &'b [B],
        counts: Option<&[usize]>,
        recv: &'b mut [B],
        op: Reduction<'b>,
    ) -> Result<Arguments<'b, B>> {
        let blocks = self.blocks(("send", send), counts, ("receive", recv))?;
        Ok(Arguments::ReduceScatter { data: Operand::input(send), blocks, op, recv })
    }

    /// Takes the round of a call between two groups, once its root is known to exist.
    pub(in crate::mpi) fn round_between(&self, root: Option<Root>) -> Result<Round<'a>> {
        match (root, self.comm.peers().size()) {
            (Some(Root::Across(root)), size) if root >= size => {
                Err(Error::InvalidRoot { call: self.name, root, size })
            }
            _ => {
                self.declare(CallSignature::default);
                Ok(self.round())
            }
        }
    }

    /// Whether this rank is the root, which must exist.
    #[inline]
    fn is_root(&self, root: usize) -> Result<bool> {
        self.comm.check_root(self.name, root).map(|()| self.comm.rank() == root)
    }

    /// [`Self::blocks`], of a buffer that counts only on the `root`.
    fn blocks_at<B: Byte>(
        &self,
        root: usize,
        all: Side<'_, B>,
        counts: Option<&[usize]>,
        own: Side<'_, B>,
    ) -> Result<Blocks> {
        if self.is_root(root)? {
            self.blocks(all, counts, own)
        } else {
            Ok(Blocks::equal(own.1.len()))
        }
    }

    /// The blocks of `all`, of which this rank's is as long as `own`. Without `counts`, all are.
    fn blocks<B: Byte>(
        &self,
        all: Side<'_, B>,
        counts: Option<&[usize]>,
        own: Side<'_, B>,
    ) -> Result<Blocks> {
        let (size, length, each) = (self.comm.size(), self.elements(all.1), self.elements(own.1));
        let Some(counts) = counts else {
            return match each as u128 * size as u128 {
                needed if needed == length as u128 => Ok(Blocks::equal(own.1.len())),
                needed => self.bad_count(format!(
                    "the {} buffer has {length} elements; {size} ranks with {each} each need \
                     {needed}",
                    all.0
                )),
            };
        };
        let blocks = self.listed_blocks(all, counts, size)?;
        if blocks.of(self.comm.rank()).len() == own.1.len() {
            return Ok(blocks);
        }
        let (side, count) = (own.0, counts[self.comm.rank()]);
        self.bad_count(format!(
            "the {side} buffer has {each} elements and this rank's count is {count}; make them \
             equal"
        ))
    }

    /// A buffer as equal blocks for some `ranks`. If it is not, the message ends with `advice`.
    pub(in crate::mpi) fn equal_blocks<B: Byte>(
        &self,
        (side, buffer): Side<'_, B>,
        ranks: usize,
        advice: &str,
    ) -> Result<Blocks> {
        match self.elements(buffer) {
            length if length.is_multiple_of(ranks) => {
                Ok(Blocks::equal(buffer.len() / ranks.max(1)))
            }
            length => self.bad_count(format!(
                "the {side} buffer has {length} elements, which {ranks} ranks cannot share \
                 equally; pass a multiple of {ranks}{advice}"
            )),
        }
    }

    /// The blocks that `counts` make of a buffer, which they must fill, for `size` ranks.
    pub(super) fn listed_blocks<B: Byte>(
        &self,
        (side, buffer): Side<'_, B>,
        counts: &[usize],
        size: usize,
    ) -> Result<Blocks> {
        let (given, unit) = (counts.len(), self.element.size);
        if given != size {
            return self.bad_count(format!(
                "there are {given} counts for the {side} buffer; give one for each of {size} ranks"
            ));
        }
        let total: u128 = counts.iter().map(|&count| count as u128).sum();
        if total.checked_mul(unit as u128) == Some(buffer.len() as u128) {
            return Ok(Blocks::listed(counts.iter().map(|count| count * unit)));
        }
        let length = self.elements(buffer);
        self.bad_count(format!(
            "the {side} buffer has {length} elements and its counts add up to {total}; make them \
             equal"
        ))
    }

    fn elements<B: Byte>(&self, buffer: &[B]) -> usize {
        buffer.len() / self.element.size.max(1)
    }

    fn bad_count<T>(&self, problem: String) -> Result<T> {
        Err(Error::InvalidCount { call: self.name, problem })
    }
}
