//! Collectives between each rank and its neighbours in a grid or a graph.

use std::mem::take;
use std::ops::Range;

use super::Call;
use super::blocks::Blocks;
use crate::error::Result;
use crate::mpi::{Comm, Element, Neighbours, Round, Terms};

/// Sends `send[block_for(n)]` to the `n`th destination, and receives a block from each source.
pub(super) async fn exchange<T: Element>(
    round: &Round<'_>,
    neighbours: &Neighbours,
    send: &[T],
    block_for: impl Fn(usize) -> Range<usize>,
    recv: &mut [T],
    blocks: &Blocks,
) -> Result<()> {
    let Neighbours { sources, destinations, facing } = neighbours;
    let mut places = blocks.cut(recv, sources.len());
    let mut batch = round.batch();
    // Messages between two ranks match in order.
    for place in (0..sources.len()).map(|place| place ^ usize::from(*facing)) {
        if let Some(from) = sources[place] {
            batch.recv(take(&mut places[place]), from);
        }
    }
    for (place, to) in destinations.iter().enumerate() {
        if let Some(to) = *to {
            batch.send(&send[block_for(place)], to)?;
        }
    }
    batch.finish().await
}

impl Neighbours {
    pub(in crate::mpi) fn allgather<T: Element>(
        &self,
        comm: &Comm,
        send: &[T],
        recv: &mut [T],
    ) -> Result<()> {
        let call = Call::new(comm, "neighbour_allgather", true);
        let coming = call.equal_parts("receive", recv.len(), self.sources.len())?;
        call.declare(Terms::default);
        comm.block_on(exchange(&call.round(), self, send, |_| 0..send.len(), recv, &coming))
    }

    pub(in crate::mpi) fn alltoall<T: Element>(
        &self,
        comm: &Comm,
        send: &[T],
        recv: &mut [T],
    ) -> Result<()> {
        let call = Call::new(comm, "neighbour_alltoall", true);
        let going = call.equal_parts("send", send.len(), self.destinations.len())?;
        let coming = call.equal_parts("receive", recv.len(), self.sources.len())?;
        call.declare(Terms::default);
        comm.block_on(exchange(&call.round(), self, send, |to| going.of(to), recv, &coming))
    }
}
