//! Folded memory: the ranks' large blocks all lie in the same pages.
//!
//! A large block still gets its place in the rank's own heap, so the heap's accounts and the cache
//! model see what they would without folding. But the program is handed the same offset in the
//! *fold*, a range of addresses that all ranks share, and the pages in its own heap stay untouched.
//! So page tables and mappings are needed for one rank only. The fold in turn repeats one file in
//! memory, which bounds what a single large rank takes.

#![allow(unsafe_code, reason = "mapping memory")]

use std::fs::File;
use std::io;
use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::pages;
use crate::loader::system::file_in_memory;

/// The fold repeats itself after so many bytes.
pub(super) const PERIOD: usize = 1 << 30;
/// It is mapped in pieces of this size as they are needed, since `ulimit -v` may forbid the whole.
const PIECE: usize = 16 << 20;

pub(super) struct Fold {
    /// As long as all the heaps of one rank.
    pub range: Range<usize>,
    file: File,
    /// The pieces that are mapped, by their numbers.
    mapped: Mutex<FxHashSet<usize>>,
}

impl Fold {
    pub(super) fn new(range: Range<usize>) -> io::Result<Self> {
        let file = file_in_memory(c"midplane fold", PERIOD)?;
        Ok(Self { range, file, mapped: Mutex::default() })
    }

    /// Makes `size` bytes usable at an offset, and gives their address.
    pub(super) fn open(&self, offset: usize, size: usize) -> io::Result<usize> {
        let mut mapped = self.mapped.lock();
        for piece in offset / PIECE..(offset + size).div_ceil(PIECE) {
            if !mapped.contains(&piece) {
                pages::map_shared(self.addresses(piece), &self.file, piece * PIECE % PERIOD)?;
                mapped.insert(piece);
            }
        }
        Ok(self.range.start + offset)
    }

    fn addresses(&self, piece: usize) -> Range<usize> {
        let start = self.range.start + piece * PIECE;
        start..self.range.end.min(start + PIECE)
    }
}

impl Drop for Fold {
    fn drop(&mut self) {
        for &piece in self.mapped.lock().iter() {
            // SAFETY: the fold has mapped it, and the heaps whose blocks it held have ended.
            unsafe { pages::unmap(self.addresses(piece)) };
        }
    }
}
