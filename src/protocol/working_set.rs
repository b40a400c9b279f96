//! The memory that each of a rank's turns touches, outside its stack and its [`RankState`].
//!
//! With many ranks none of it is in the cache, nor its pages in the TLB, when a turn begins. Each
//! part is found through the one before, so the rank would wait for them one by one. From this list
//! they are all fetched at once, while the rank before it runs.
//!
//! [`RankState`]: super::RankState

use crate::sim::prefetch_lines;

const LINE: usize = 64;
const PARTS: usize = 11;

#[derive(Debug, Default)]
pub(crate) struct WorkingSet {
    /// The buffer that the rank's call will fill.
    buffer: usize,
    /// The address of each part's first cache line, plus its number of lines. Unused ones are 0.
    parts: [usize; PARTS],
}

impl WorkingSet {
    /// Adds so many `bytes` from an address, if there is room.
    pub(crate) fn add(&mut self, address: usize, bytes: usize) {
        if let Some(part) = self.parts.iter_mut().find(|part| **part == 0) {
            *part = address / LINE * LINE + (address % LINE + bytes).div_ceil(LINE).min(LINE - 1);
        }
    }

    #[inline]
    pub(super) fn set_buffer(&mut self, address: usize) {
        self.buffer = address;
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch_lines(self.buffer, usize::from(self.buffer != 0));
        self.parts.iter().for_each(|&part| prefetch_lines(part, part % LINE));
    }
}
