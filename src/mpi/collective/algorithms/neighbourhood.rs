//! Collectives between each rank and its neighbours in a grid or a graph (MPI 4.1, section 8.6).

use std::mem::take;
use std::ops::Range;
use std::rc::Rc;

use crate::error::Result;
use crate::mpi::collective::{Blocks, Call, Round};
use crate::mpi::{CallSignature, Neighbours};

/// Sends `send[block_for(n)]` to the `n`th destination, and receives a block from each source.
pub async fn exchange(
    round: &Round<'_>,
    neighbours: &Neighbours,
    send: &[u8],
    block_for: impl Fn(usize) -> Range<usize>,
    recv: &mut [u8],
    blocks: &Blocks,
) -> Result<()> {
    let Neighbours { sources, destinations, is_cartesian } = neighbours;
    let mut places = blocks.split(recv, sources.len());
    let mut batch = round.batch();
    // Messages between two ranks match in order, and on an axis what is sent down comes from above.
    for place in (0..sources.len()).map(|place| place ^ usize::from(*is_cartesian)) {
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

/// One of a Rust call's buffers, with the counts of its blocks unless they are equal.
type Counted<'c, B> = (B, Option<&'c [usize]>);

impl<'a> Call<'a> {
    /// Checks a Rust call, takes its round, and gives the steps that remain. If it is `personal`,
    /// `send` has a block for each destination; otherwise each gets all of it.
    pub(in crate::mpi) fn among_neighbours(
        self,
        neighbours: Rc<Neighbours>,
        personal: bool,
        (send, send_counts): Counted<'_, &'a [u8]>,
        (recv, recv_counts): Counted<'_, &'a mut [u8]>,
    ) -> Result<impl Future<Output = Result<()>> + use<'a>> {
        let divide = |side, counts: Option<&[usize]>, ranks: usize| match counts {
            Some(counts) => self.listed_blocks(side, counts, ranks),
            None => self.equal_blocks(side, ranks, ""),
        };
        let sent =
            personal.then(|| divide(("send", send), send_counts, neighbours.destinations.len()));
        let sent = sent.transpose()?;
        let received = divide(("receive", recv), recv_counts, neighbours.sources.len())?;
        self.declare(CallSignature::default);
        let round = self.round();
        Ok(async move {
            let block_for = |to| sent.as_ref().map_or(0..send.len(), |blocks| blocks.of(to));
            exchange(&round, &neighbours, send, block_for, recv, &received).await
        })
    }
}
