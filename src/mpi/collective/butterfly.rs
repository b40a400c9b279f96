//! Reductions between partners whose numbers differ in one bit: recursive doubling, and
//! Rabenseifner's recursive halving. Near partners come first, so every partial result covers a
//! run of ranks and rank order is kept.

use std::ops::Range;

use super::blocks::{Blocks, apart};
use super::local;
use crate::error::Result;
use crate::mpi::op::Fold;
use crate::mpi::{Element, Round};

/// The ranks in a power of two of seats. The first seats hold two ranks each, and the lower of
/// the two acts for both.
#[derive(Clone, Copy)]
struct Seats {
    count: usize,
    doubles: usize,
}

impl Seats {
    fn new(round: &Round<'_>) -> Self {
        let count = 1 << round.size().ilog2();
        Self { count, doubles: round.size() - count }
    }

    /// The rank that acts for a seat.
    fn rank(self, seat: usize) -> usize {
        seat + seat.min(self.doubles)
    }

    fn of(self, rank: usize) -> usize {
        rank - (rank / 2 + rank % 2).min(self.doubles)
    }

    /// The other rank in the seat of `rank`.
    fn fellow(self, rank: usize) -> Option<usize> {
        (rank < 2 * self.doubles).then_some(rank ^ 1)
    }

    fn bits(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.count.ilog2()).map(|bit| 1 << bit)
    }

    /// The seats whose blocks `seat` still has once it has halved over the bits below `bit`.
    fn share(self, seat: usize, bit: usize) -> Range<usize> {
        let unused = usize::BITS - self.count.ilog2();
        let first = (seat & (bit - 1)).reverse_bits().unbounded_shr(unused);
        first..first + self.count / bit
    }

    /// Where that share lies in the data.
    fn span(self, blocks: &Blocks, seat: usize, bit: usize) -> Range<usize> {
        let share = self.share(seat, bit);
        blocks.span(&(self.rank(share.start)..self.rank(share.end)))
    }

    /// Reduces the data of each seat on the rank that acts for it, and tells that rank its seat.
    async fn enter<T: Element>(
        self,
        round: &Round<'_>,
        data: &mut [T],
        op: &dyn Fold<T>,
    ) -> Result<Option<usize>> {
        match self.fellow(round.rank()) {
            Some(fellow) if fellow < round.rank() => {
                return round.send(data, fellow).await.map(|()| None);
            }
            Some(fellow) => {
                let mut theirs = local::scratch(data.len());
                round.recv(&mut theirs, fellow).await?;
                local::fold(round, op, data, &theirs);
            }
            None => {}
        }
        Ok(Some(self.of(round.rank())))
    }

    /// Hands `result` to the rank that sat out.
    async fn leave<T: Element>(self, round: &Round<'_>, result: &mut [T]) -> Result<()> {
        match self.fellow(round.rank()) {
            Some(fellow) if fellow < round.rank() => round.recv(result, fellow).await,
            Some(fellow) => round.send(result, fellow).await,
            None => Ok(()),
        }
    }

    /// Leaves the last [`Seats::share`] of `seat` wholly reduced.
    async fn halve<T: Element>(
        self,
        round: &Round<'_>,
        seat: usize,
        data: &mut [T],
        blocks: &Blocks,
        op: &dyn Fold<T>,
    ) -> Result<()> {
        let mut theirs = Vec::new();
        for bit in self.bits() {
            let partner = self.rank(seat ^ bit);
            let kept = self.span(blocks, seat, 2 * bit);
            let given = self.span(blocks, seat ^ bit, 2 * bit);
            theirs.resize(kept.len(), T::zeroed());
            round.exchange(&data[given], partner, &mut theirs, partner).await?;
            local::merge(round, op, &mut data[kept], &mut theirs, partner);
        }
        Ok(())
    }
}

pub(super) async fn recursive_doubling<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    op: &dyn Fold<T>,
) -> Result<()> {
    let seats = Seats::new(round);
    if let Some(seat) = seats.enter(round, data, op).await? {
        let mut theirs = local::scratch(data.len());
        for partner in seats.bits().map(|bit| seats.rank(seat ^ bit)) {
            round.exchange(data, partner, &mut theirs, partner).await?;
            local::merge(round, op, data, &mut theirs, partner);
        }
    }
    seats.leave(round, data).await
}

/// Rabenseifner's allreduce: halving, then the same steps backwards to collect the pieces.
pub(super) async fn allreduce<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    op: &dyn Fold<T>,
) -> Result<()> {
    let (seats, blocks) =
        (Seats::new(round), Blocks::sharing(data.len(), round.size(), op.width()));
    if let Some(seat) = seats.enter(round, data, op).await? {
        seats.halve(round, seat, data, &blocks, op).await?;
        for bit in seats.bits().rev() {
            let partner = seats.rank(seat ^ bit);
            let [own, theirs] = [seat, seat ^ bit].map(|seat| seats.span(&blocks, seat, 2 * bit));
            let (own, theirs) = apart(data, own, theirs);
            round.exchange(own, partner, theirs, partner).await?;
        }
    }
    seats.leave(round, data).await
}

/// Leaves each rank's own block of `data` reduced, and spoils the rest.
pub(super) async fn reduce_scatter<T: Element>(
    round: &Round<'_>,
    data: &mut [T],
    blocks: &Blocks,
    op: &dyn Fold<T>,
) -> Result<()> {
    let seats = Seats::new(round);
    if let Some(seat) = seats.enter(round, data, op).await? {
        seats.halve(round, seat, data, blocks, op).await?;
        // Seats whose numbers are each other's mirror image now hold each other's blocks.
        let mirror = seats.share(seat, seats.count).start;
        if mirror != seat {
            let [held, own] = [seat, mirror].map(|seat| seats.span(blocks, seat, seats.count));
            let (held, own) = apart(data, held, own);
            round.exchange(held, seats.rank(mirror), own, seats.rank(mirror)).await?;
        }
    }
    let sat_out = seats.fellow(round.rank()).unwrap_or(0).max(round.rank());
    seats.leave(round, &mut data[blocks.of(sat_out)]).await
}
