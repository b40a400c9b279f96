//! The sizes that a program has asked its heap for, which a checked run compares buffers with. The
//! allocator itself knows them only rounded up.

use std::collections::BTreeMap;
use std::ops::Range;

/// The blocks in use, by their addresses: each one's size and number.
#[derive(Default)]
pub(super) struct Ledger {
    blocks: BTreeMap<usize, (usize, u64)>,
    count: u64,
}

/// A block in use. No other block of its heap has its number, before or after.
pub(in crate::loader) struct Block {
    pub range: Range<usize>,
    pub number: u64,
}

impl Ledger {
    /// A block that is there already keeps its number.
    #[cold]
    pub(super) fn set(&mut self, block: usize, size: usize) {
        self.count += 1;
        self.blocks.entry(block).or_insert((size, self.count)).0 = size;
    }

    #[cold]
    pub(super) fn remove(&mut self, block: usize) {
        self.blocks.remove(&block);
    }

    /// The block that holds an address, or ends just there. So an empty one is found too.
    pub(super) fn at(&self, address: usize) -> Option<Block> {
        let (&start, &(size, number)) = self.blocks.range(..=address).next_back()?;
        (address <= start + size).then(|| Block { range: start..start + size, number })
    }
}
