//! One rank's arguments of a collective within one group: checked, and in packed bytes.

use std::borrow::Cow;
use std::ops::Deref;

use super::Blocks;
use super::byte::Byte;
use super::estimate::Job;
use crate::mpi::{BlockType, BlockTypes, CallSignature, Reduction};
use crate::protocol::ElementType;

/// A variant for each [`Collective`](super::Collective). `blocks` divides the buffer that has a
/// block for each rank. Away from the root that buffer is not used, nor are the blocks of a `v`
/// form.
pub(crate) enum Arguments<'a, B: Byte = u8> {
    /// MPI 4.1, section 6.3. A `flag` becomes the OR of all ranks' flags.
    Barrier { flag: Option<&'a mut bool> },
    /// MPI 4.1, section 6.4.
    Bcast { data: &'a mut [B], root: usize },
    /// MPI 4.1, section 6.9.1. Only the root's `data` is in place.
    Reduce { data: Operand<'a, B>, op: Reduction<'a>, root: usize },
    /// MPI 4.1, section 6.9.6.
    Allreduce { data: &'a mut [B], op: Reduction<'a> },
    /// MPI 4.1, section 6.11. `data` is in place, except on rank 0 of an exclusive scan.
    Scan { data: Operand<'a, B>, op: Reduction<'a>, inclusive: bool },
    /// MPI 4.1, section 6.5.
    Gather { send: &'a [B], recv: &'a mut [B], blocks: Blocks, root: usize },
    /// MPI 4.1, section 6.5.
    Gatherv { send: &'a [B], recv: &'a mut [B], blocks: Blocks, root: usize },
    /// MPI 4.1, section 6.6.
    Scatter { send: &'a [B], blocks: Blocks, recv: &'a mut [B], root: usize },
    /// MPI 4.1, section 6.6.
    Scatterv { send: &'a [B], blocks: Blocks, recv: &'a mut [B], root: usize },
    /// MPI 4.1, section 6.7.
    Allgather { send: &'a [B], recv: &'a mut [B], blocks: Blocks },
    /// MPI 4.1, section 6.8.
    Alltoall { send: &'a [B], recv: &'a mut [B], blocks: Blocks },
    /// MPI 4.1, section 6.8.
    Alltoallv { send: &'a [B], send_blocks: Blocks, recv: &'a mut [B], recv_blocks: Blocks },
    /// MPI 4.1, section 6.10. An algorithm in software reduces each rank's own block of `data`, and
    /// leaves it to the call to copy that to `recv`.
    ReduceScatter { data: Operand<'a, B>, blocks: Blocks, op: Reduction<'a>, recv: &'a mut [B] },
}

/// What a rank gives to a reduction.
pub(crate) enum Operand<'a, B: Byte = u8> {
    /// The result replaces it.
    InPlace(&'a mut [B]),
    /// The caller's buffer must stay as it is, so an algorithm that writes gets a copy.
    Input(Cow<'a, [B]>),
}

impl<'a, B: Byte> Operand<'a, B> {
    #[inline]
    pub(super) fn new(data: &'a mut [B], in_place: bool) -> Self {
        if in_place { Self::InPlace(data) } else { Self::input(data) }
    }

    #[inline]
    pub(super) fn input(data: &'a [B]) -> Self {
        Self::Input(data.into())
    }

    pub(in crate::mpi) fn to_mut(&mut self) -> &mut [B] {
        match self {
            Self::InPlace(data) => data,
            Self::Input(data) => data.to_mut(),
        }
    }
}

impl<B: Byte> Deref for Operand<'_, B> {
    type Target = [B];

    #[inline]
    fn deref(&self) -> &[B] {
        match self {
            Self::InPlace(data) => data,
            Self::Input(data) => data,
        }
    }
}

impl<B: Byte> Arguments<'_, B> {
    /// What decides the algorithm on `size` ranks. Only the root knows the length of a `v` form.
    #[inline(always)]
    pub(super) fn job(&self, size: usize, blocking: bool) -> Job {
        let job = |bytes| Job::new(self.collective(), bytes, blocking);
        match self {
            Self::Barrier { .. } => job(0),
            Self::Gatherv { .. } | Self::Scatterv { .. } | Self::Alltoallv { .. } => job(0),
            Self::Bcast { data: all, .. }
            | Self::Allgather { recv: all, .. }
            | Self::Alltoall { recv: all, .. } => job(all.len()),
            Self::Gather { blocks, .. } | Self::Scatter { blocks, .. } => {
                job(blocks.of(0).len().saturating_mul(size))
            }
            Self::Allreduce { data, op } => job(data.len()).reducing_by(op),
            Self::Reduce { data, op, .. }
            | Self::Scan { data, op, .. }
            | Self::ReduceScatter { data, op, .. } => job(data.len()).reducing_by(op),
        }
    }

    /// What the ranks must agree on, if the buffers hold values of type `element`.
    pub(super) fn signature(&self, element: &'static ElementType) -> CallSignature {
        let block_type = |bytes| BlockType { bytes, element };
        let each = |block: &[B]| BlockTypes::Each(block_type(block.len()));
        let alike = |block: &[B]| CallSignature::moving(each(block), BlockTypes::Nothing);
        let listed = |blocks: &Blocks| match blocks.is_listed() {
            true => BlockTypes::Listed(blocks.clone(), vec![(0, element)]),
            false => BlockTypes::Nothing,
        };
        match self {
            Self::Barrier { .. } => CallSignature::default(),
            Self::Bcast { data, root } => alike(data).root(*root),
            Self::Reduce { data, op, root } => alike(data).root(*root).operation(op.name()),
            Self::Allreduce { data, op } => alike(data).operation(op.name()),
            Self::Scan { data, op, .. } => alike(data).operation(op.name()),
            Self::Gather { send, blocks, root, .. } | Self::Gatherv { send, blocks, root, .. } => {
                CallSignature::moving(each(send), listed(blocks)).root(*root)
            }
            Self::Scatter { blocks, recv, root, .. }
            | Self::Scatterv { blocks, recv, root, .. } => {
                CallSignature::moving(listed(blocks), each(recv)).root(*root)
            }
            Self::Allgather { send, blocks, .. } => {
                CallSignature::moving(each(send), listed(blocks))
            }
            Self::Alltoall { send, blocks, .. } => alike(&send[blocks.of(0)]),
            Self::Alltoallv { send_blocks, recv_blocks, .. } => {
                CallSignature::moving(listed(send_blocks), listed(recv_blocks))
            }
            Self::ReduceScatter { blocks, op, recv, .. } => {
                CallSignature::moving(listed(blocks), each(recv)).operation(op.name())
            }
        }
    }

    /// Turns the operands of a logical operation into 0 and 1, so that no algorithm need care.
    #[inline]
    pub(super) fn normalise(&mut self) {
        let Some(real) = B::real_arguments(self) else { return };
        match real {
            Arguments::Allreduce { data, op } if op.is_logical() => op.normalise(data),
            Arguments::Reduce { data, op, .. }
            | Arguments::Scan { data, op, .. }
            | Arguments::ReduceScatter { data, op, .. }
                if op.is_logical() =>
            {
                op.normalise(data.to_mut());
            }
            _ => {}
        }
    }
}
