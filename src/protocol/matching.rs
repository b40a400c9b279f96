//! The queues of posted receives and of unexpected messages.
//!
//! Both sides are served oldest first. The pairs that form then do not depend on how posts and
//! arrivals interleave, so a rank may post ahead of virtual time without an event.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Envelope;
use crate::sim::prefetch_start;

/// Up to this many entries are searched in a row. Later ones go into an index.
const SHORT: usize = 64;

/// Entries in the order in which they came. With `PATTERNS` they are receives and are searched
/// for by a message; without, the other way round.
#[derive(Debug)]
pub(super) struct Queue<T, const PATTERNS: bool> {
    oldest: VecDeque<(Envelope, T)>,
    rest: Option<Box<Index<T>>>,
}

pub(super) type Posted<T> = Queue<T, true>;
pub(super) type Unexpected<T> = Queue<T, false>;

#[derive(Debug)]
struct Index<T> {
    /// By age.
    entries: BTreeMap<u64, (Envelope, T)>,
    /// A receive stands under its pattern, and a message under all four that match it.
    ages: BTreeSet<(Envelope, u64)>,
    next_age: u64,
}

impl<T, const PATTERNS: bool> Default for Queue<T, PATTERNS> {
    fn default() -> Self {
        Self { oldest: VecDeque::new(), rest: None }
    }
}

impl<T, const PATTERNS: bool> Queue<T, PATTERNS> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.oldest.is_empty() && self.rest.is_none()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, key: Envelope, value: T) {
        if self.rest.is_none() && self.oldest.len() < SHORT {
            return self.oldest.push_back((key, value));
        }
        self.push_indexed(key, value);
    }

    #[inline(never)]
    fn push_indexed(&mut self, key: Envelope, value: T) {
        let empty = || Index { entries: BTreeMap::new(), ages: BTreeSet::new(), next_age: 0 };
        let index = self.rest.get_or_insert_with(|| Box::new(empty()));
        index.ages.extend(Self::filed_under(key).map(|pattern| (pattern, index.next_age)));
        index.entries.insert(index.next_age, (key, value));
        index.next_age += 1;
    }

    /// Prefetches the entries that a search looks at first.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch_start(self.oldest.as_slices().0);
    }

    /// [`Self::find`], unless that would take long.
    #[inline(always)]
    pub(super) fn find_soon(&self, key: &Envelope) -> Option<&T> {
        Some(&self.oldest[self.position(key)?].1)
    }

    /// All entries, oldest first.
    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        let rest = self.rest.iter().flat_map(|index| index.entries.values());
        self.oldest.iter().chain(rest).map(|entry| &entry.1)
    }

    /// The oldest entry that pairs with `key`.
    pub(super) fn find(&self, key: &Envelope) -> Option<&T> {
        match self.position(key) {
            Some(position) => Some(&self.oldest[position].1),
            None => Some(&self.rest.as_ref()?.entries.get(&self.age(key)?)?.1),
        }
    }

    /// Removes the oldest entry that pairs with `key`.
    #[inline]
    pub(super) fn take(&mut self, key: &Envelope) -> Option<T> {
        match self.position(key) {
            Some(0) => self.oldest.pop_front().map(|entry| entry.1),
            Some(position) => self.oldest.remove(position).map(|entry| entry.1),
            None if self.rest.is_some() => self.take_indexed(self.age(key)?),
            None => None,
        }
    }

    /// Removes one entry that was pushed with `key`. Says whether it was there.
    pub(super) fn withdraw(&mut self, key: Envelope, value: &T) -> bool
    where
        T: PartialEq,
    {
        if let Some(position) = self.oldest.iter().position(|entry| entry.1 == *value) {
            return self.oldest.remove(position).is_some();
        }
        let age = self.rest.as_ref().and_then(|index| {
            let mut ages = index.ages.range((key, 0)..=(key, u64::MAX)).map(|entry| entry.1);
            ages.find(|age| index.entries[age].1 == *value)
        });
        age.and_then(|age| self.take_indexed(age)).is_some()
    }

    /// Removes the oldest entry that is `wanted`, looking at each in turn.
    pub(super) fn take_where(&mut self, wanted: impl Fn(&T) -> bool) -> Option<T> {
        if let Some(position) = self.oldest.iter().position(|entry| wanted(&entry.1)) {
            return self.oldest.remove(position).map(|entry| entry.1);
        }
        let (&age, _) = self.rest.as_ref()?.entries.iter().find(|(_, entry)| wanted(&entry.1))?;
        self.take_indexed(age)
    }

    fn filed_under(key: Envelope) -> impl Iterator<Item = Envelope> {
        key.patterns().into_iter().take(if PATTERNS { 1 } else { 4 })
    }

    #[inline]
    fn position(&self, key: &Envelope) -> Option<usize> {
        self.oldest
            .iter()
            .position(|(own, _)| if PATTERNS { own.accepts(key) } else { key.accepts(own) })
    }

    fn age(&self, key: &Envelope) -> Option<u64> {
        let ages = &self.rest.as_ref()?.ages;
        let patterns = key.patterns().into_iter().take(if PATTERNS { 4 } else { 1 });
        patterns.filter_map(|key| Some(ages.range((key, 0)..=(key, u64::MAX)).next()?.1)).min()
    }

    fn take_indexed(&mut self, age: u64) -> Option<T> {
        let index = self.rest.as_mut()?;
        let (key, value) = index.entries.remove(&age)?;
        for pattern in Self::filed_under(key) {
            index.ages.remove(&(pattern, age));
        }
        if index.entries.is_empty() {
            self.rest = None;
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    fn agrees_with_a_plain_list<const PATTERNS: bool>() {
        let mut queue = Queue::<u64, PATTERNS>::default();
        let mut list: Vec<(Envelope, u64)> = Vec::new();
        let mut longest = 0;
        for step in 0..40_000 {
            let pick = |what: u64, below: u64| hashed_random(3, [step, what]) % below;
            let message =
                Envelope { context: pick(0, 2), source: pick(1, 4) as u32, tag: pick(2, 4) as i32 };
            let pattern = message.patterns()[pick(3, 4) as usize];
            let (own, key) = if PATTERNS { (pattern, message) } else { (message, pattern) };
            if pick(4, 10) < 2 + 5 * (step / 1000 % 2) {
                queue.push(own, step);
                list.push((own, step));
            } else if pick(5, 10) == 0 && !list.is_empty() {
                let (own, value) = list.remove(pick(6, list.len() as u64) as usize);
                assert!(queue.withdraw(own, &value) && !queue.withdraw(own, &value));
            } else {
                let pairs =
                    |own: &Envelope| if PATTERNS { own.accepts(&key) } else { key.accepts(own) };
                let expected =
                    list.iter().position(|(own, _)| pairs(own)).map(|at| list.remove(at).1);
                assert_eq!(queue.find(&key).copied(), expected);
                assert_eq!(queue.take(&key), expected);
            }
            longest = longest.max(list.len());
        }
        assert!(longest > 4 * SHORT);
    }

    #[test]
    fn a_message_takes_the_oldest_receive_that_accepts_it() {
        agrees_with_a_plain_list::<true>();
    }

    #[test]
    fn a_receive_takes_the_oldest_message_that_it_accepts() {
        agrees_with_a_plain_list::<false>();
    }
}
