//! The bytes of rendezvous messages, copied once from the sender's buffer to the receiver's.
//!
//! The sender's event only names the receive, as an RDMA write does. No rank can look at its buffer
//! before its next turn, so the copies wait until then, and are shared among the host's cores.

use super::engine::ProgressEngine;
use super::{Buffer, Room};
use crate::sim::{RequestId, WorkerPool, WorldRank};

/// Copies are shared out if that takes this many bytes off the busiest core.
const WORTH_SHARING: usize = 64 << 10;

/// A longer copy is made in pieces, on several cores. On one it is faster too, since glibc takes a
/// slower loop for a copy that is as long as the L2 cache.
const PIECE: usize = 256 << 10;

/// One worker's copies.
#[derive(Default)]
struct Share {
    copies: Vec<(Buffer, Room)>,
    bytes: usize,
}

impl Share {
    fn add(&mut self, data: Buffer, room: Room) {
        self.bytes += data.bytes().len();
        self.copies.push((data, room));
    }

    fn carry_out(&mut self) {
        self.bytes = 0;
        self.copies.drain(..).for_each(|(data, mut room)| room.fill(data.bytes()));
    }
}

/// Gives a copy to the receiver's `worker`, or its pieces to a group of workers that has that one.
/// The same part of a buffer then always goes through the same cache.
fn deal(shares: &mut [Share], worker: usize, data: Buffer, room: Room) {
    let pieces = data.bytes().len().div_ceil(PIECE);
    match data {
        Buffer::Lent(loan) if pieces > 1 => {
            let group = pieces.min(shares.len());
            for (index, (loan, room)) in room.pieces(loan, PIECE).enumerate() {
                let worker = worker - worker % group + index * group / pieces;
                shares[worker % shares.len()].add(loan.into(), room);
            }
        }
        data => shares[worker].add(data, room),
    }
}

/// Copies that must be finished before any rank runs.
pub(super) struct Copies {
    /// Each with its receiver, and that rank's request.
    pub writes: Vec<(Buffer, WorldRank, RequestId)>,
    pool: WorkerPool,
    /// By the receiver's worker, which leaves the data in the cache that will want it.
    shares: Vec<Share>,
}

impl Copies {
    pub(super) fn new(pool: WorkerPool) -> Self {
        let shares = (0..pool.size().max(1)).map(|_| Share::default()).collect();
        Self { writes: Vec::new(), pool, shares }
    }

    #[inline]
    pub(super) fn add(&mut self, data: Buffer, to: WorldRank, receive: RequestId) {
        self.writes.push((data, to, receive));
    }

    /// The engines are numbered from rank `first`.
    #[inline]
    pub(super) fn finish(&mut self, first: usize, engines: &mut [ProgressEngine]) {
        if !self.writes.is_empty() {
            self.carry_out(first, engines);
        }
    }

    fn carry_out(&mut self, first: usize, engines: &mut [ProgressEngine]) {
        for (data, to, receive) in self.writes.drain(..) {
            let request = &mut engines[to.index() - first].state().requests[receive];
            match std::mem::take(&mut request.buffer) {
                Buffer::Room(room) => deal(&mut self.shares, self.pool.worker_of(to), data, room),
                _ if request.error.is_some() || request.abandoned => {}
                _ => request.buffer = Buffer::Shared(data.into_shared()),
            }
        }
        let load = |share: &Share| share.bytes + share.copies.len();
        self.pool.for_each(&mut self.shares, load, WORTH_SHARING, Share::carry_out);
    }
}
