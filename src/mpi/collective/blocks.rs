//! How a buffer divides among the ranks.

use std::ops::Range;
use std::sync::Arc;

use crate::mpi::interned::{Interned, Interner};

static STARTS: Interner<usize> = Interner::new();

/// Where each rank's block lies in a buffer, in bytes. They are in rank order, with no gaps.
#[derive(Clone, Debug)]
pub struct Blocks(Lengths);

#[derive(Clone, Debug)]
enum Lengths {
    /// Every block has `each` bytes, and the first `longer` have `by` more.
    Even { each: usize, longer: usize, by: usize },
    /// Where each block starts, then where the last one ends.
    Listed(Interned<usize>),
    /// The same in less memory, where most blocks are as long as the one before. The last run has
    /// no block, and marks the end.
    Runs(Arc<[Run]>),
}

/// Consecutive blocks of one length.
#[derive(Debug)]
struct Run {
    first: usize,
    start: usize,
    each: usize,
}

/// The blocks of a buffer, to be taken in any order. Empty ones take no memory here.
pub(super) struct Places<'a, B> {
    /// The rank of each of `blocks`, unless every rank has one.
    ranks: Option<Vec<u32>>,
    blocks: Vec<&'a mut [B]>,
}

impl<'a, B> Places<'a, B> {
    #[inline]
    pub(super) fn take(&mut self, rank: usize) -> &'a mut [B] {
        let index = self.ranks.as_ref().map_or(Ok(rank), |all| all.binary_search(&(rank as u32)));
        index.map(|index| std::mem::take(&mut self.blocks[index])).unwrap_or_default()
    }
}

impl Blocks {
    #[inline]
    pub(super) fn equal(each: usize) -> Self {
        Self(Lengths::Even { each, longer: 0, by: 0 })
    }

    /// Nearly equal `parts` of so many `bytes`, cut only between operands of `width` bytes.
    pub(super) fn balanced(bytes: usize, parts: usize, width: usize) -> Self {
        let operands = bytes / width.max(1);
        Self(Lengths::Even { each: operands / parts * width, longer: operands % parts, by: width })
    }

    pub(super) fn listed(lengths: impl Iterator<Item = usize>) -> Self {
        let ends = lengths.scan(0usize, |end, length| {
            *end = end.saturating_add(length);
            Some(*end)
        });
        let starts: Vec<usize> = std::iter::once(0).chain(ends).collect();
        let (size, mut runs) = (starts.len() - 1, Vec::<Run>::new());
        for (first, pair) in starts.windows(2).enumerate() {
            let (start, each) = (pair[0], pair[1] - pair[0]);
            if runs.last().is_none_or(|last| last.each != each) {
                runs.push(Run { first, start, each });
                // Each use of runs is a search, so they must save much.
                if runs.len() > size / 8 {
                    return Self(Lengths::Listed(STARTS.intern(starts)));
                }
            }
        }
        runs.push(Run { first: size, start: starts[size], each: 0 });
        Self(Lengths::Runs(runs.into()))
    }

    /// The bytes of the block of `rank`.
    ///
    /// # Panics
    /// It may if the communicator has no such rank.
    #[inline]
    pub fn of(&self, rank: usize) -> Range<usize> {
        self.span(&(rank..rank + 1))
    }

    #[inline]
    pub(super) fn start(&self, rank: usize) -> usize {
        match &self.0 {
            Lengths::Even { each, longer, by } => rank * each + rank.min(*longer) * by,
            Lengths::Listed(starts) => starts[rank],
            Lengths::Runs(runs) => {
                let run = &runs[runs.partition_point(|run| run.first <= rank) - 1];
                run.start + (rank - run.first) * run.each
            }
        }
    }

    /// The bytes of the blocks of consecutive `ranks`.
    #[inline]
    pub(super) fn span(&self, ranks: &Range<usize>) -> Range<usize> {
        self.start(ranks.start)..self.start(ranks.end)
    }

    /// How many blocks there are, if they were given one by one.
    #[inline]
    pub(in crate::mpi) fn listed_count(&self) -> Option<usize> {
        match &self.0 {
            Lengths::Even { .. } => None,
            Lengths::Listed(starts) => Some(starts.len() - 1),
            Lengths::Runs(runs) => runs.last().map(|end| end.first),
        }
    }

    pub(in crate::mpi) fn is_listed(&self) -> bool {
        self.listed_count().is_some()
    }

    /// Those of `size` ranks whose blocks are not empty.
    pub(super) fn filled(&self, size: usize) -> Vec<u32> {
        match &self.0 {
            Lengths::Runs(runs) => {
                let filled = runs.windows(2).filter(|pair| pair[0].each > 0);
                filled.flat_map(|pair| pair[0].first as u32..pair[1].first as u32).collect()
            }
            _ => (0..size as u32).filter(|&rank| !self.of(rank as usize).is_empty()).collect(),
        }
    }

    /// [`Self::split`], for a buffer in which most blocks may be empty.
    pub(super) fn places<'a, B>(&self, mut buffer: &'a mut [B], size: usize) -> Places<'a, B> {
        let ranks = self.is_listed().then(|| self.filled(size)).filter(|it| 2 * it.len() < size);
        let cut = |&rank: &u32| buffer.split_off_mut(..self.of(rank as usize).len());
        let blocks = match &ranks {
            Some(ranks) => ranks.iter().map(cut).map(Option::unwrap_or_default).collect(),
            None => self.split(buffer, size),
        };
        Places { ranks, blocks }
    }

    /// The blocks of `size` ranks, to be filled in any order.
    pub(super) fn split<'a, B>(&self, mut buffer: &'a mut [B], size: usize) -> Vec<&'a mut [B]> {
        let lengths = (0..size).map(|rank| self.of(rank).len());
        lengths.map(|length| buffer.split_off_mut(..length).unwrap_or_default()).collect()
    }
}

/// Two parts of a buffer that do not overlap, to read one while the other is written.
pub(super) fn disjoint<B>(
    buffer: &mut [B],
    read: Range<usize>,
    write: Range<usize>,
) -> (&[B], &mut [B]) {
    if read.end <= write.start {
        let (low, high) = buffer.split_at_mut(write.start);
        (&low[read], &mut high[..write.len()])
    } else {
        let (low, high) = buffer.split_at_mut(read.start);
        (&high[..read.len()], &mut low[write])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn listed_blocks_follow_one_another_however_they_are_stored() {
        for (size, run) in [(0, 1), (5, 1), (200, 1), (200, 7), (200, 40), (200, 200)] {
            let length = |rank: usize| {
                hashed_random(run, [rank as u64 / run]) as usize % 5 / 3 * rank.min(3)
            };
            let blocks = Blocks::listed((0..size).map(length));
            let mut owners: Vec<usize> = (0..size).flat_map(|it| vec![it; length(it)]).collect();
            assert_eq!((blocks.listed_count(), blocks.start(size)), (Some(size), owners.len()));
            assert!((0..size).all(|rank| owners[blocks.of(rank)] == vec![rank; length(rank)]));
            let mut places = blocks.places(&mut owners, size);
            assert!((0..size).rev().all(|rank| *places.take(rank) == vec![rank; length(rank)]));
        }
    }
}
