//! Ranges of addresses, among which those that overlap another are found without looking at all.

use std::collections::BTreeSet;
use std::ops::Range;

/// Each span is filed under its length, rounded up to a power of two, and then under its start. One
/// that overlaps an address then starts at most that length before it.
#[derive(Default)]
pub(super) struct Spans {
    /// The exponent, the start and the span's number.
    all: BTreeSet<(u32, usize, u64)>,
    /// A bit for each exponent that there has been.
    exponents: u64,
}

fn key(span: &Range<usize>, number: u64) -> (u32, usize, u64) {
    (span.len().checked_next_power_of_two().map_or(63, usize::ilog2), span.start, number)
}

impl Spans {
    pub(super) fn insert(&mut self, span: &Range<usize>, number: u64) {
        self.all.insert(key(span, number));
        self.exponents |= 1 << key(span, number).0;
    }

    pub(super) fn remove(&mut self, span: &Range<usize>, number: u64) {
        self.all.remove(&key(span, number));
    }

    /// The numbers of all spans that overlap `span`, which is not empty, and of some that end shortly
    /// before it. Of equal spans, the highest number comes first.
    pub(super) fn near(&self, span: &Range<usize>) -> impl Iterator<Item = u64> {
        crate::sim::bits(self.exponents).flat_map(move |exponent| {
            let (exponent, first) =
                (exponent as u32, span.start.saturating_sub((1 << exponent) - 1));
            self.all.range((exponent, first, 0)..(exponent, span.end, 0)).rev().map(|key| key.2)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn every_span_that_overlaps_is_found() {
        let span = |number| {
            let start = hashed_random(1, [number]) as usize % 5000;
            start..start + 1 + hashed_random(2, [number]) as usize % (1 << (number % 10))
        };
        let mut spans = Spans::default();
        (0..600).for_each(|number| spans.insert(&span(number), number));
        (300..600).for_each(|number| spans.remove(&span(number), number));
        for wanted in (600..900).map(span) {
            let overlaps = |&it: &u64| span(it).start < wanted.end && wanted.start < span(it).end;
            let found: BTreeSet<u64> = spans.near(&wanted).filter(overlaps).collect();
            assert!(found.into_iter().eq((0..300).filter(overlaps)));
        }
    }

    #[test]
    fn a_search_among_the_elements_of_an_array_looks_at_few() {
        let mut spans = Spans::default();
        for index in 0..10_000 {
            let element = 12 * index..12 * index + 12;
            assert!(spans.near(&element).count() <= 1);
            spans.insert(&element, index as u64);
        }
    }
}
