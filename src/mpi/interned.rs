//! One copy on the host of a table that many ranks make alike.
//!
//! A list with an entry for each rank, on each rank, takes memory by the square of the ranks. Such
//! lists are mostly equal: the members of a group, or the counts of an allgatherv. A table never
//! changes, so no rank can tell whether it is shared.

use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A smaller table is not worth the lock.
const LEAST_BYTES: usize = 512;

/// The tables of one kind that some rank still holds, by their hashes.
pub(super) struct Interner<T>(Mutex<FxHashMap<u64, Weak<Vec<T>>>>);

#[derive(Clone, Debug)]
pub(super) struct Interned<T>(Arc<Vec<T>>);

impl<T: Hash + PartialEq> Interner<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub(super) fn intern(&self, mut table: Vec<T>) -> Interned<T> {
        if size_of_val(&table[..]) < LEAST_BYTES {
            return Interned(Arc::new(table));
        }
        let hash = FxBuildHasher.hash_one(&table);
        let known = self.0.lock().get(&hash).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| **known == table) {
            return Interned(known);
        }
        table.shrink_to_fit();
        let (table, mut all) = (Arc::new(table), self.0.lock());
        if all.len() == all.capacity() {
            all.retain(|_, table| table.strong_count() > 0);
            let alive = all.len();
            all.reserve(alive);
        }
        all.insert(hash, Arc::downgrade(&table));
        Interned(table)
    }
}

impl<T> Deref for Interned<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> AsRef<[T]> for Interned<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_tables_share_their_memory_and_unused_ones_are_forgotten() {
        let interner = Interner::new();
        let [first, same, other] = [7, 7, 8].map(|value| interner.intern(vec![value; 100]));
        assert!(first.as_ptr() == same.as_ptr() && *other == [8usize; 100]);
        (10..10_000).for_each(|value| drop(interner.intern(vec![value; 100])));
        assert!(interner.0.lock().len() < 20);
        assert_eq!(interner.intern(vec![7; 100]).as_ptr(), first.as_ptr());
    }
}
