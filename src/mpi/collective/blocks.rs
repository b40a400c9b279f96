//! How a buffer divides among the ranks.

use std::ops::Range;

/// One block for each rank, packed in rank order.
pub(super) enum Blocks {
    /// Every block has `each` elements, and the first `longer` have `by` more.
    Even { each: usize, longer: usize, by: usize },
    /// Where each block starts, then where the last one ends.
    Listed(Vec<usize>),
}

impl Blocks {
    pub(super) fn equal(each: usize) -> Self {
        Self::Even { each, longer: 0, by: 0 }
    }

    /// Nearly equal blocks, cut only between operands of `width` elements.
    pub(super) fn sharing(elements: usize, parts: usize, width: usize) -> Self {
        let operands = elements / width;
        Self::Even { each: operands / parts * width, longer: operands % parts, by: width }
    }

    /// The counts must have a sum that fits.
    pub(super) fn listed(counts: &[usize]) -> Self {
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Self::Listed(std::iter::once(0).chain(ends).collect())
    }

    pub(super) fn start(&self, rank: usize) -> usize {
        match self {
            Self::Even { each, longer, by } => rank * each + rank.min(*longer) * by,
            Self::Listed(starts) => starts[rank],
        }
    }

    pub(super) fn of(&self, rank: usize) -> Range<usize> {
        self.span(&(rank..rank + 1))
    }

    /// The blocks of a run of ranks.
    pub(super) fn span(&self, ranks: &Range<usize>) -> Range<usize> {
        self.start(ranks.start)..self.start(ranks.end)
    }

    /// The blocks of `size` ranks, to be filled in any order.
    pub(super) fn cut<'a, T>(&self, mut buffer: &'a mut [T], size: usize) -> Vec<&'a mut [T]> {
        let lengths = (0..size).map(|rank| self.of(rank).len());
        lengths.map(|length| buffer.split_off_mut(..length).unwrap_or_default()).collect()
    }
}

/// Two parts of a buffer that do not overlap, to read one while the other is written.
pub(super) fn apart<T>(
    buffer: &mut [T],
    read: Range<usize>,
    write: Range<usize>,
) -> (&[T], &mut [T]) {
    if read.end <= write.start {
        let (low, high) = buffer.split_at_mut(write.start);
        (&low[read], &mut high[..write.len()])
    } else {
        let (low, high) = buffer.split_at_mut(read.start);
        (&high[..read.len()], &mut low[write])
    }
}
