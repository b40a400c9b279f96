//! Which new memory the program has touched, and so has had page faults for.
//!
//! A small block is taken to be touched as soon as it is allocated. A large one may never be, so it
//! is charged a chunk at a time, when a sample of addresses first falls in the chunk.

use rustc_hash::FxHashSet;

use crate::loader::heap::Heap;

const CHUNK: u64 = 4 << 20;

#[derive(Default)]
#[repr(C)]
pub(super) struct Faults {
    /// The bytes to charge.
    due: u64,
    /// How far the heap has ever reached.
    extent: u64,
    /// The bytes of large blocks that have not been charged.
    untouched: u64,
    chunks: FxHashSet<u64>,
}

impl Faults {
    /// For a program with so many bytes of variables.
    pub(super) fn new(variables: u64) -> Self {
        Self { untouched: if variables > CHUNK { variables } else { 0 }, ..Self::default() }
    }

    pub(super) fn is_watching(&self) -> bool {
        self.untouched > 0
    }

    /// Whether [`Self::take`] would give any.
    #[inline]
    pub(super) fn are_due(&self) -> bool {
        self.due > 0
    }

    /// Takes note of what the heap has handed out.
    #[inline]
    pub(super) fn follow(&mut self, heap: &Heap) {
        let fresh = heap.take_fresh() as u64;
        if fresh > 0 {
            let growth = (heap.extent() as u64).saturating_sub(self.extent);
            let large = if growth > CHUNK { growth.min(fresh) } else { 0 };
            self.extent += growth;
            (self.untouched, self.due) = (self.untouched + large, self.due + fresh - large);
        }
    }

    /// The program has touched so many bytes from an address on.
    pub(super) fn touch(&mut self, address: u64, bytes: u64) {
        for chunk in address / CHUNK..=(address + bytes.saturating_sub(1)) / CHUNK {
            if self.untouched == 0 {
                return;
            } else if self.chunks.insert(chunk) {
                let touched = self.untouched.min(CHUNK);
                (self.untouched, self.due) = (self.untouched - touched, self.due + touched);
            }
        }
    }

    /// The bytes that have been touched for the first time since the last call.
    #[inline]
    pub(super) fn take(&mut self) -> u64 {
        std::mem::take(&mut self.due)
    }
}
