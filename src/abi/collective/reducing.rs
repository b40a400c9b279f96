//! The collectives that combine data. MPI 4.1, sections 6.9 to 6.11.

use super::{OnComm, collectives};
use crate::abi::error::Outcome;
use crate::abi::handles::Handle;
use crate::abi::pointers::{Address, Ptr, Wide, count};
use crate::mpi::{BlockBuffer, Datatype, Plan, PlanKind, Reduction};

/// The buffers to send and to receive, the count, the datatype and the operation.
type Arguments = ([Address; 2], i64, Handle, Handle);

impl OnComm<'_> {
    #[inline(always)]
    fn checked(&self, arguments: Arguments) -> Outcome<(usize, Datatype, Reduction<'static>)> {
        let (call, (_, length, datatype, op)) = (self.call, arguments);
        Ok((count(length, "the count")?, call.committed(datatype)?, call.reduction(op, datatype)?))
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn reduce(&self, arguments: Arguments, root: i32) -> Outcome<Plan> {
        let Some(role) = self.role(root)? else { return Ok(Plan::empty(PlanKind::Bystander)) };
        let [send, recv] = arguments.0;
        let (length, datatype, op) = self.checked(arguments)?;
        let send = match (role.has_block, role.is_root) {
            (true, true) => BlockBuffer::single(self.operand([send, recv], length, &datatype)?),
            (true, false) => {
                BlockBuffer::single(self.call.buffer(send, length, datatype.clone())?)
            }
            (false, _) => BlockBuffer::unused(),
        };
        let recv = match role.is_root {
            true => BlockBuffer::single(self.call.buffer(recv, length, datatype)?),
            false => BlockBuffer::unused(),
        };
        Ok(Plan { kind: PlanKind::Reduce { op, root: role.root }, send, recv })
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    #[inline(never)]
    unsafe fn allreduce(&self, arguments: Arguments) -> Outcome<Plan> {
        let (length, datatype, op) = self.checked(arguments)?;
        let send = BlockBuffer::single(self.operand(arguments.0, length, &datatype)?);
        let recv = BlockBuffer::single(self.call.buffer(arguments.0[1], length, datatype)?);
        Ok(Plan { kind: PlanKind::Allreduce { op }, send, recv })
    }

    /// Runs an allreduce of plain buffers within one group, which needs no [`Plan`]. Says whether
    /// it was one.
    ///
    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    #[inline(always)]
    unsafe fn allreduce_plain(&self, arguments: Arguments) -> Outcome<bool> {
        let (call, ([send, recv], length, datatype, op)) = (self.call, arguments);
        let plain = |buffer| call.plain(buffer, length, datatype);
        if send != recv
            && !self.is_inter()
            && let Some(result) = plain(recv)
            && let Some(operand) = if self.is_in_place(send) { Some(result) } else { plain(send) }
        {
            let op = call.reduction(op, datatype)?;
            result.copy_from(operand);
            self.comm.comm.allreduce_packed(call.name, result.bytes_mut(), op)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn scan(&self, arguments: Arguments, inclusive: bool) -> Outcome<Plan> {
        self.comm.check_intra()?;
        let (length, datatype, op) = self.checked(arguments)?;
        let send = BlockBuffer::single(self.operand(arguments.0, length, &datatype)?);
        // Rank 0's receive buffer is not significant in an exclusive scan (MPI 4.1, section
        // 6.11.2).
        let recv = match inclusive || self.rank() > 0 {
            true => BlockBuffer::single(self.call.buffer(arguments.0[1], length, datatype)?),
            false => BlockBuffer::unused(),
        };
        Ok(Plan { kind: PlanKind::Scan { op, inclusive }, send, recv })
    }

    /// Without `counts`, every rank gets the count of the arguments.
    ///
    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn reduce_scatter(&self, arguments: Arguments, counts: Option<Wide>) -> Outcome<Plan> {
        let ((each, datatype, op), size) = (self.checked(arguments)?, self.comm.comm.size());
        let all = |total| self.operand(arguments.0, total, &datatype);
        let (send, own) = match counts {
            None => (BlockBuffer::even(all(each.saturating_mul(size))?, size), each),
            Some(counts) => {
                let counts =
                    (0..size).map(|rank| count(counts.get_at(self.call, rank)?, "a count"));
                let counts = counts.collect::<Outcome<Vec<_>>>()?;
                let total = counts.iter().copied().fold(0, usize::saturating_add);
                (BlockBuffer::divided(all(total)?, &counts, datatype.size()), counts[self.rank()])
            }
        };
        let recv = BlockBuffer::single(self.call.buffer(arguments.0[1], own, datatype)?);
        Ok(Plan { kind: PlanKind::ReduceScatter { op }, send, recv })
    }
}

collectives! {
    fn MPI_Reduce MPI_Ireduce MPI_Reduce_init(
        on, send: Address, recv: Address, length: i64, datatype: Handle, op: Handle, root: i32,
    ) {
        on.reduce(([send, recv], length, datatype, op), root)
    }

    fn MPI_Allreduce MPI_Iallreduce MPI_Allreduce_init(
        on, send: Address, recv: Address, length: i64, datatype: Handle, op: Handle,
    ) {
        on.allreduce(([send, recv], length, datatype, op))
    } unless {
        on.allreduce_plain(([send, recv], length, datatype, op))
    }

    fn MPI_Scan MPI_Iscan MPI_Scan_init(
        on, send: Address, recv: Address, length: i64, datatype: Handle, op: Handle,
    ) {
        on.scan(([send, recv], length, datatype, op), true)
    }

    fn MPI_Exscan MPI_Iexscan MPI_Exscan_init(
        on, send: Address, recv: Address, length: i64, datatype: Handle, op: Handle,
    ) {
        on.scan(([send, recv], length, datatype, op), false)
    }

    fn MPI_Reduce_scatter MPI_Ireduce_scatter MPI_Reduce_scatter_init(
        on, send: Address, recv: Address, counts: Wide, datatype: Handle, op: Handle,
    ) {
        on.reduce_scatter(([send, recv], 0, datatype, op), Some(counts))
    }

    fn MPI_Reduce_scatter_block MPI_Ireduce_scatter_block MPI_Reduce_scatter_block_init(
        on, send: Address, recv: Address, each: i64, datatype: Handle, op: Handle,
    ) {
        on.reduce_scatter(([send, recv], each, datatype, op), None)
    }
}
