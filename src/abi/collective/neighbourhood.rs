//! The collectives among the neighbours of a topology. MPI 4.1, sections 8.6 to 8.8.

use super::buffers::Buffer;
use super::buffers::Layout::{Addressed, Displaced, Even};
use super::{OnComm, collectives};
use crate::abi::error::Outcome;
use crate::abi::handles::Handle;
use crate::abi::pointers::{Address, Ptr, Wide};
use crate::mpi::{Plan, PlanKind};

impl OnComm<'_> {
    /// # Safety
    /// The buffers are the call's own, as MPI describes them for this collective.
    unsafe fn among_neighbours(&self, send: Buffer, recv: Buffer, personal: bool) -> Outcome<Plan> {
        let neighbours = self.comm.topology()?.neighbours.clone();
        let destinations = neighbours.destinations.len();
        let send = match personal {
            true => send.blocks_for(self, destinations, &neighbours.destinations)?,
            false => send.blocks(self, destinations.min(1))?,
        };
        let recv = recv.blocks_for(self, neighbours.sources.len(), &neighbours.sources)?;
        Ok(Plan { kind: PlanKind::Neighbourhood { neighbours, personal }, send, recv })
    }
}

collectives! {
    fn MPI_Neighbor_allgather MPI_Ineighbor_allgather MPI_Neighbor_allgather_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, each: i64, recv_type: Handle,
    ) {
        let send = Buffer(send, Even(sent, send_type));
        on.among_neighbours(send, Buffer(recv, Even(each, recv_type)), false)
    }

    fn MPI_Neighbor_allgatherv MPI_Ineighbor_allgatherv MPI_Neighbor_allgatherv_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, counts: Wide, offsets: Wide, recv_type: Handle,
    ) {
        let recv = Buffer(recv, Displaced(counts, offsets, recv_type));
        on.among_neighbours(Buffer(send, Even(sent, send_type)), recv, false)
    }

    fn MPI_Neighbor_alltoall MPI_Ineighbor_alltoall MPI_Neighbor_alltoall_init(
        on, send: Address, sent: i64, send_type: Handle,
        recv: Address, received: i64, recv_type: Handle,
    ) {
        let send = Buffer(send, Even(sent, send_type));
        on.among_neighbours(send, Buffer(recv, Even(received, recv_type)), true)
    }

    fn MPI_Neighbor_alltoallv MPI_Ineighbor_alltoallv MPI_Neighbor_alltoallv_init(
        on, send: Address, sent: Wide, starts: Wide, send_type: Handle,
        recv: Address, received: Wide, offsets: Wide, recv_type: Handle,
    ) {
        let send = Buffer(send, Displaced(sent, starts, send_type));
        on.among_neighbours(send, Buffer(recv, Displaced(received, offsets, recv_type)), true)
    }

    fn MPI_Neighbor_alltoallw MPI_Ineighbor_alltoallw MPI_Neighbor_alltoallw_init(
        on, send: Address, sent: Wide, starts: Ptr<i64>, send_type: Ptr<Handle>,
        recv: Address, received: Wide, offsets: Ptr<i64>, recv_type: Ptr<Handle>,
    ) {
        let send = Buffer(send, Addressed(sent, starts, send_type));
        on.among_neighbours(send, Buffer(recv, Addressed(received, offsets, recv_type)), true)
    }
}
