//! The collectives that only move data. MPI 4.1, sections 6.3 to 6.8.

use super::buffers::Buffer;
use super::buffers::Layout::{Displaced, Even, Mixed};
use super::{OnComm, Role, collectives};
use crate::abi::error::Outcome;
use crate::abi::handles::Handle;
use crate::abi::pointers::{Address, Ptr, Wide};
use crate::mpi::{BlockBuffer, Plan, PlanKind};

impl OnComm<'_> {
    /// Runs a barrier within one group, which needs no [`Plan`] unless the run is checked. Says whether
    /// it has.
    #[inline(always)]
    fn barrier_plain(&self) -> Outcome<bool> {
        if self.call.rank.is_checked || self.is_inter() {
            return Ok(false);
        }
        self.comm.comm.barrier_named(self.call.name)?;
        Ok(true)
    }

    /// The same for a broadcast of a plain buffer.
    ///
    /// # Safety
    /// The buffer is the call's own, as MPI describes it for this collective.
    #[inline(always)]
    unsafe fn bcast_plain(
        &self,
        start: Address,
        count: i64,
        datatype: Handle,
        root: i32,
    ) -> Outcome<bool> {
        if !self.is_inter()
            && let Some(root) = usize::try_from(root).ok().filter(|&root| root < self.peers())
            && let Some(data) = self.call.plain(start, count, datatype)
        {
            self.comm.comm.bcast_packed(self.call.name, data.bytes_mut(), root)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    #[inline(never)]
    unsafe fn bcast(
        &self,
        start: Address,
        count: i64,
        datatype: Handle,
        root: i32,
    ) -> Outcome<Plan> {
        let Some(role) = self.role(root)? else { return Ok(Plan::empty(PlanKind::Bystander)) };
        let mut plan = Plan::empty(PlanKind::Bcast { root: role.root });
        let buffer = if role.is_root { &mut plan.send } else { &mut plan.recv };
        *buffer = BlockBuffer::single(self.call.memory(start, count, datatype)?);
        Ok(plan)
    }

    /// With no root, an allgather.
    ///
    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn gather(&self, send: Buffer, recv: Buffer, root: Option<i32>) -> Outcome<Plan> {
        let (kind, sends, receives) = match root.map(|root| self.role(root)).transpose()? {
            None => (PlanKind::Allgather, true, true),
            Some(None) => return Ok(Plan::empty(PlanKind::Bystander)),
            Some(Some(Role { root, is_root, has_block })) => {
                (PlanKind::Gather { root, varied: recv.is_varied() }, has_block, is_root)
            }
        };
        let mut plan = Plan::empty(kind);
        if receives {
            plan.recv = recv.blocks(self, self.peers())?;
        }
        if receives && self.is_in_place(send.0) {
            plan.send = BlockBuffer::single(recv.block(self, self.rank())?);
        } else if sends {
            plan.send = send.blocks(self, 1)?;
            self.check_disjoint([(&plan.send, 0), (&plan.recv, self.rank())])?;
        }
        Ok(plan)
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn scatter(&self, send: Buffer, recv: Buffer, root: i32) -> Outcome<Plan> {
        let Some(role) = self.role(root)? else { return Ok(Plan::empty(PlanKind::Bystander)) };
        let mut plan = Plan::empty(PlanKind::Scatter { root: role.root, varied: send.is_varied() });
        if role.is_root {
            plan.send = send.blocks(self, self.peers())?;
        }
        if role.has_block && !(role.is_root && self.is_in_place(recv.0)) {
            plan.recv = recv.blocks(self, 1)?;
            self.check_disjoint([(&plan.recv, 0), (&plan.send, self.rank())])?;
        }
        Ok(plan)
    }

    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn alltoall(&self, send: Buffer, recv: Buffer) -> Outcome<Plan> {
        let (kind, recv) = (PlanKind::Alltoall, recv.blocks(self, self.peers())?);
        if self.is_in_place(send.0) {
            return Ok(Plan { kind, send: recv.clone(), recv });
        }
        let send = send.blocks(self, self.peers())?;
        self.check_disjoint([(&send, self.rank()), (&recv, self.rank())])?;
        Ok(Plan { kind, send, recv })
    }
}

collectives! {
    fn MPI_Barrier MPI_Ibarrier MPI_Barrier_init(on) {
        Outcome::Ok(Plan::empty(PlanKind::Barrier))
    } unless {
        on.barrier_plain()
    }

    fn MPI_Bcast MPI_Ibcast MPI_Bcast_init(
        on, data: Address, count: i64, datatype: Handle, root: i32,
    ) {
        on.bcast(data, count, datatype, root)
    } unless {
        on.bcast_plain(data, count, datatype, root)
    }

    fn MPI_Gather MPI_Igather MPI_Gather_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, each: i64, recv_type: Handle, root: i32,
    ) {
        let send = Buffer(send, Even(sent, send_type));
        on.gather(send, Buffer(recv, Even(each, recv_type)), Some(root))
    }

    fn MPI_Gatherv MPI_Igatherv MPI_Gatherv_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, counts: Wide, offsets: Wide, recv_type: Handle, root: i32,
    ) {
        let recv = Buffer(recv, Displaced(counts, offsets, recv_type));
        on.gather(Buffer(send, Even(sent, send_type)), recv, Some(root))
    }

    fn MPI_Allgather MPI_Iallgather MPI_Allgather_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, each: i64, recv_type: Handle,
    ) {
        on.gather(Buffer(send, Even(sent, send_type)), Buffer(recv, Even(each, recv_type)), None)
    }

    fn MPI_Allgatherv MPI_Iallgatherv MPI_Allgatherv_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, counts: Wide, offsets: Wide, recv_type: Handle,
    ) {
        let send = Buffer(send, Even(sent, send_type));
        on.gather(send, Buffer(recv, Displaced(counts, offsets, recv_type)), None)
    }

    fn MPI_Scatter MPI_Iscatter MPI_Scatter_init(
        on, send: Address, each: i64, send_type: Handle,
        recv: Address, own: i64, recv_type: Handle, root: i32,
    ) {
        on.scatter(Buffer(send, Even(each, send_type)), Buffer(recv, Even(own, recv_type)), root)
    }

    fn MPI_Scatterv MPI_Iscatterv MPI_Scatterv_init(
        on, send: Address, counts: Wide, offsets: Wide, send_type: Handle,
        recv: Address, own: i64, recv_type: Handle, root: i32,
    ) {
        let send = Buffer(send, Displaced(counts, offsets, send_type));
        on.scatter(send, Buffer(recv, Even(own, recv_type)), root)
    }

    fn MPI_Alltoall MPI_Ialltoall MPI_Alltoall_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, received: i64, recv_type: Handle,
    ) {
        on.alltoall(Buffer(send, Even(sent, send_type)), Buffer(recv, Even(received, recv_type)))
    }

    fn MPI_Alltoallv MPI_Ialltoallv MPI_Alltoallv_init(
        on, send: Address, sent: Wide, starts: Wide, send_type: Handle,
        recv: Address, received: Wide, offsets: Wide, recv_type: Handle,
    ) {
        let send = Buffer(send, Displaced(sent, starts, send_type));
        on.alltoall(send, Buffer(recv, Displaced(received, offsets, recv_type)))
    }

    fn MPI_Alltoallw MPI_Ialltoallw MPI_Alltoallw_init(
        on, send: Address, sent: Wide, starts: Wide, send_type: Ptr<Handle>,
        recv: Address, received: Wide, offsets: Wide, recv_type: Ptr<Handle>,
    ) {
        let send = Buffer(send, Mixed(sent, starts, send_type));
        on.alltoall(send, Buffer(recv, Mixed(received, offsets, recv_type)))
    }
}
