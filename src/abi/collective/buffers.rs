//! The ways in which a call describes the blocks of a buffer.

use super::OnComm;
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::{Handle, Kind};
use crate::abi::pointers::{Address, Ptr, Wide, count};
use crate::mpi::{Basic, BlockBuffer, Datatype, Memory};

/// A buffer of blocks.
#[derive(Clone, Copy)]
pub(super) struct Buffer(pub Address, pub Layout);

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// Each has this count of this datatype, and they follow one another.
    Even(i64, Handle),
    /// Counts, displacements in extents, and the datatype.
    Displaced(Wide, Wide, Handle),
    /// Counts, displacements in bytes, and datatypes.
    Mixed(Wide, Wide, Ptr<Handle>),
    /// Like `Mixed`, but the displacements are `MPI_Aint`s in the `int` form of the call too.
    Addressed(Wide, Ptr<i64>, Ptr<Handle>),
}

impl Buffer {
    pub(super) fn is_varied(self) -> bool {
        !matches!(self.1, Layout::Even(..))
    }

    /// # Safety
    /// The program has passed a buffer and arrays that have a block of this index.
    pub(super) unsafe fn block(self, on: &OnComm<'_>, index: usize) -> Outcome<Memory> {
        let call = on.call;
        let (length, datatype) = match self.1 {
            Layout::Even(length, datatype) => (length, datatype),
            Layout::Displaced(counts, _, datatype) => (counts.get_at(call, index)?, datatype),
            Layout::Mixed(counts, _, types) | Layout::Addressed(counts, _, types) => {
                match (counts.get_at(call, index)?, types.at(index).get()?) {
                    (0, none) if none == Kind::Datatype.null() => (0, Handle(Basic::Byte.code())),
                    given => given,
                }
            }
        };
        let (length, datatype) = (count(length, "a count")?, call.committed(datatype)?);
        let extent = datatype.extent() as i64;
        let offset = match self.1 {
            _ if length == 0 => 0,
            Layout::Even(each, _) => each.wrapping_mul(extent).wrapping_mul(index as i64),
            Layout::Displaced(_, offsets, _) => offsets.get_at(call, index)?.wrapping_mul(extent),
            Layout::Mixed(_, offsets, _) => offsets.get_at(call, index)?,
            Layout::Addressed(_, offsets, _) => offsets.at(index).get()?,
        };
        // A displacement must not hide that the buffer is missing, unless it is an address.
        if self.0.is_in_place() || matches!(self.1, Layout::Displaced(..)) && !self.0.is_section() {
            self.0.memory(call, length, datatype.clone())?;
        }
        call.buffer(self.0.offset(offset as isize), length, datatype)
    }

    /// Its first `blocks`.
    ///
    /// # Safety
    /// The program has passed a buffer and arrays that have so many blocks.
    pub(super) unsafe fn blocks(self, on: &OnComm<'_>, blocks: usize) -> Outcome<BlockBuffer> {
        self.blocks_for(on, blocks, &[])
    }

    /// The same for these `neighbours`. The block for one that is missing is never used.
    ///
    /// # Safety
    /// As for [`Self::blocks`].
    pub(super) unsafe fn blocks_for(
        self,
        on: &OnComm<'_>,
        blocks: usize,
        neighbours: &[Option<usize>],
    ) -> Outcome<BlockBuffer> {
        if let Layout::Even(each, datatype) = self.1 {
            let total = count(each, "the count")?.saturating_mul(blocks);
            return Ok(BlockBuffer::even(
                on.call.buffer(self.0, total, on.call.committed(datatype)?)?,
                blocks,
            ));
        }
        let mut parts = Vec::new();
        for index in 0..blocks {
            // The first block has checked the datatype, so an empty one has nothing left to check.
            let is_left_out = match self.1 {
                Layout::Displaced(counts, ..) => index > 0 && counts.get_at(on.call, index)? == 0,
                _ => false,
            };
            if !is_left_out {
                parts.push((index, self.block(on, index)?));
            }
        }
        if on.call.rank.is_checked {
            let used = parts.iter().filter(|(index, _)| neighbours.get(*index) != Some(&None));
            let used: Vec<_> = used.map(|it| &it.1).filter(|it| it.size() > 0).collect();
            on.call.inspect_blocks(&used, !matches!(self.1, Layout::Displaced(..)))?;
        }
        Ok(BlockBuffer::listed(blocks, parts))
    }
}

impl OnComm<'_> {
    /// Whether a buffer that may be `MPI_IN_PLACE` is. That has no meaning between two groups
    /// (MPI 4.1, section 6.2.3).
    #[inline]
    pub(super) fn is_in_place(&self, buffer: Address) -> bool {
        buffer.is_in_place() && !self.is_inter()
    }

    /// Refuses the caller's blocks of two buffers if they alias (MPI 4.1, section 2.3).
    pub(super) fn check_disjoint(&self, blocks: [(&BlockBuffer, usize); 2]) -> Outcome {
        let [(first, ours), (second, theirs)] = blocks;
        if !self.is_inter() && first.aliases(ours, second, theirs) { aliased() } else { Ok(()) }
    }

    /// What a reduction reads: `send`, or in place `recv`.
    ///
    /// # Safety
    /// That buffer holds `length` values of `datatype`.
    #[inline]
    pub(super) unsafe fn operand(
        &self,
        [send, recv]: [Address; 2],
        length: usize,
        datatype: &Datatype,
    ) -> Outcome<Memory> {
        let operand = if self.is_in_place(send) { recv } else { send };
        match self.call.buffer(operand, length, datatype.clone())? {
            data if send == recv && send.value() != 0 && data.size() > 0 => aliased(),
            data => Ok(data),
        }
    }
}

#[cold]
pub(super) fn aliased<T>() -> Outcome<T> {
    Class::Buffer.fail("the two buffers are the same memory; pass MPI_IN_PLACE for that")
}
