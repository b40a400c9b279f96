//! A heap of numbered things, least key first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Ties break by number. A key and its number are one integer, so comparing two takes no branch.
#[derive(Default)]
pub(super) struct Heap(BinaryHeap<Reverse<u128>>);

#[inline]
fn pack((key, number): (u64, u32)) -> Reverse<u128> {
    Reverse(u128::from(key) << 64 | u128::from(number))
}

#[inline]
fn unpack(Reverse(entry): Reverse<u128>) -> (u64, u32) {
    ((entry >> 64) as u64, entry as u32)
}

impl Heap {
    #[inline]
    pub(super) fn push(&mut self, key: u64, number: u32) {
        self.0.push(pack((key, number)));
    }

    #[inline]
    pub(super) fn least_key(&self) -> Option<u64> {
        self.0.peek().map(|&entry| unpack(entry).0)
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(u64, u32)> {
        self.0.pop().map(unpack)
    }

    /// Replaces all entries.
    #[inline]
    pub(super) fn refill(&mut self, entries: impl IntoIterator<Item = (u64, u32)>) {
        let mut all = std::mem::take(&mut self.0).into_vec();
        all.clear();
        all.extend(entries.into_iter().map(pack));
        self.0 = all.into();
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
