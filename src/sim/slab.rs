//! Records addressed by small numbers, which are reused.

use std::ops::{Index, IndexMut};

/// The number that no record has.
pub(crate) const NONE: u32 = u32::MAX;

/// What a [`Slab`]'s records are addressed by.
pub(crate) trait Key: Copy {
    fn from_number(number: u32) -> Self;
    fn position(self) -> usize;
}

impl Key for u32 {
    #[inline]
    fn from_number(number: u32) -> Self {
        number
    }

    #[inline]
    fn position(self) -> usize {
        self as usize
    }
}

/// A pool of records. The number freed last is reused first, which keeps the pool in cache.
/// A freed record keeps its value until it is reused, so take out of it what must be dropped.
#[derive(Debug)]
pub(crate) struct Slab<T, K = u32> {
    records: Vec<T>,
    free: Vec<K>,
}

impl<T, K> Default for Slab<T, K> {
    fn default() -> Self {
        Self { records: Vec::new(), free: Vec::new() }
    }
}

impl<T, K: Key> Slab<T, K> {
    #[inline(always)]
    pub(crate) fn insert(&mut self, record: T) -> K {
        if let Some(id) = self.free.pop() {
            self.records[id.position()] = record;
            return id;
        }
        if self.records.len() == self.records.capacity() {
            self.grow();
        }
        self.records.push(record);
        K::from_number((self.records.len() - 1) as u32)
    }

    /// [`Self::insert`], for a pool whose freed records own nothing. The record is made straight in
    /// its place: see [`push_with`].
    #[inline(always)]
    pub(crate) fn overwrite(&mut self, make: impl FnOnce() -> T, blank: fn() -> T) -> K {
        let id = self.free.pop().unwrap_or_else(|| self.extend(blank));
        let place = &mut self.records[id.position()];
        std::mem::forget(std::mem::replace(place, make()));
        id
    }

    #[inline(never)]
    fn extend(&mut self, blank: fn() -> T) -> K {
        self.insert(blank())
    }

    #[cold]
    fn grow(&mut self) {
        self.records.reserve(1);
        super::prefer_huge_pages(&self.records);
    }

    /// A record, freed or not, if there has ever been one of that number.
    #[inline]
    pub(crate) fn get(&self, id: K) -> Option<&T> {
        self.records.get(id.position())
    }

    /// The number that the next record will get.
    #[inline]
    pub(crate) fn next_id(&self) -> K {
        self.free.last().copied().unwrap_or(K::from_number(self.records.len() as u32))
    }

    #[inline]
    pub(crate) fn free(&mut self, id: K) {
        self.free.push(id);
    }

    /// Every record, the freed ones too.
    pub(crate) fn records(&self) -> impl Iterator<Item = &T> {
        self.records.iter()
    }

    /// Every record, the freed ones too.
    pub(crate) fn records_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.records.iter_mut()
    }

    /// How many records are in use.
    #[cfg(test)]
    pub(crate) fn len(&self) -> usize {
        self.records.len() - self.free.len()
    }
}

/// Adds a value that is made only when nothing can unwind any more. Otherwise it is put together on
/// the stack, and the copy from there stalls until each of its fields has reached the cache.
#[inline(always)]
pub(crate) fn push_with<T>(list: &mut Vec<T>, make: impl FnOnce() -> T) {
    while list.len() == list.capacity() {
        list.reserve(1);
    }
    list.push(make());
}

impl<T, K: Key> Index<K> for Slab<T, K> {
    type Output = T;
    #[inline]
    fn index(&self, id: K) -> &T {
        &self.records[id.position()]
    }
}

impl<T, K: Key> IndexMut<K> for Slab<T, K> {
    #[inline]
    fn index_mut(&mut self, id: K) -> &mut T {
        &mut self.records[id.position()]
    }
}
