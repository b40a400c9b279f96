//! The event queue: a timing wheel whose current bucket is sorted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Duration, Instant, Wheel};

/// Gives events in order of time. Ties break by the events' own order, never by when they were
/// queued, so that the host may prepare work in any order.
#[derive(Debug)]
pub(crate) struct Calendar<T> {
    wheel: Wheel<(Instant, T)>,
    /// The current bucket, last event first.
    current: Vec<(Instant, T)>,
    current_end: Instant,
    /// Events that came for the current bucket after it was sorted.
    late: BinaryHeap<Reverse<(Instant, T)>>,
    next: Instant,
}

impl<T: Ord + Copy> Calendar<T> {
    pub(crate) fn new(bucket: Duration) -> Self {
        Self {
            wheel: Wheel::new(bucket),
            current: Vec::new(),
            current_end: Instant::START,
            late: BinaryHeap::new(),
            next: Instant::NEVER,
        }
    }

    /// The time of the first event; [`Instant::NEVER`] if there is none.
    #[inline]
    pub(crate) fn next(&self) -> Instant {
        self.next
    }

    /// About how many events come before `end`, which is near. It is zero only if none does.
    #[inline]
    pub(crate) fn about_before(&self, end: Instant) -> usize {
        if self.next >= end {
            return 0;
        }
        let sorted = self.current.len() - self.current.partition_point(|event| event.0 >= end);
        let unsorted = if self.wheel.earliest() < end { self.wheel.first_len() } else { 0 };
        (sorted + self.late.len() + unsorted).max(1)
    }

    /// The event that is `ahead` places from the front, if it is in the sorted bucket. For
    /// prefetching.
    #[inline]
    pub(crate) fn upcoming(&self, ahead: usize) -> Option<&T> {
        self.current.iter().rev().nth(ahead).map(|event| &event.1)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, at: Instant, event: T) {
        self.next = self.next.min(at);
        if at < self.current_end {
            self.push_late(at, event);
        } else {
            self.wheel.push(at, (at, event));
        }
    }

    #[inline(never)]
    fn push_late(&mut self, at: Instant, event: T) {
        self.late.push(Reverse((at, event)));
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(Instant, T)> {
        if self.late.is_empty() {
            if let Some(first) = self.current.pop() {
                self.next = self.current.last().map_or(self.wheel.earliest(), |event| event.0);
                return Some(first);
            } else if let Some(lone) = self.wheel.take_lone() {
                self.next = Instant::NEVER;
                return Some(lone);
            }
        }
        self.pop_cold()
    }

    #[inline(never)]
    fn pop_cold(&mut self) -> Option<(Instant, T)> {
        if self.current.is_empty() && self.late.is_empty() && self.next < Instant::NEVER {
            self.current_end = self.wheel.bucket(self.next).1;
            let spent = std::mem::replace(&mut self.current, self.wheel.take());
            self.wheel.recycle(spent);
            self.current.sort_unstable_by(|a, b| b.cmp(a));
        }
        let first = match self.late.peek() {
            Some(Reverse(late)) if self.current.last().is_none_or(|sorted| late < sorted) => {
                self.late.pop().map(|late| late.0)
            }
            _ => self.current.pop(),
        };
        self.next = self.current.last().map_or(self.wheel.earliest(), |event| event.0);
        if let Some(Reverse((late, _))) = self.late.peek() {
            self.next = self.next.min(*late);
        }
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn events_come_out_as_from_a_heap_whether_near_or_distant() {
        let mut calendar = Calendar::new(Duration::from_nanos(1));
        let mut heap = BinaryHeap::new();
        let mut now = Instant::START;
        for step in 0..200_000 {
            let chance = hashed_random(1, [step]);
            if chance % 5 < 2 + step / 1000 % 2 {
                let at =
                    now + Duration::from_picos(hashed_random(2, [step]) % (1 << (chance % 27)));
                calendar.push(at, chance % 11);
                heap.push(Reverse((at, chance % 11)));
            } else {
                let expected = heap.pop().map(|first| first.0);
                assert_eq!(calendar.next(), expected.map_or(Instant::NEVER, |event| event.0));
                assert_eq!(calendar.pop(), expected);
                now = expected.map_or(now, |event| event.0);
            }
        }
    }
}
