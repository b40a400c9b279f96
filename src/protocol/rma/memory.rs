//! The memory of a window: the protocol's own, or a program's that it borrows.
//!
//! The event loop runs only while no rank does, so it may use a program's memory as its own.

#![allow(unsafe_code, reason = "windows over memory that a program reads and writes itself")]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

/// What a new region is made of.
pub(crate) enum Backing {
    Own(Vec<u8>),
    Lent(Lease),
    /// Nothing, until the program attaches memory.
    Dynamic,
    /// So many zeros, which the program reaches at the address that the opening gives.
    Fresh(usize),
    /// Zeros in one block that all ranks of the window share (MPI 4.1, section 12.2.3).
    Part {
        offset: usize,
        length: usize,
        total: usize,
    },
}

/// Bytes that a program can reach too.
pub(crate) struct Lease {
    start: usize,
    length: usize,
    /// Keeps them alive, unless they are the program's.
    block: Option<Arc<Block>>,
}

impl Lease {
    /// # Safety
    /// The bytes at the exposed address `start` must be valid to read and write whenever an
    /// operation on them arrives, for as long as their rank runs.
    pub(crate) unsafe fn new(start: usize, length: usize) -> Self {
        Self { start, length, block: None }
    }

    pub(super) fn within(block: Arc<Block>, offset: usize, length: usize) -> Option<Self> {
        let start = block.start.as_ptr().expose_provenance() + offset;
        (offset.checked_add(length)? <= block.layout.size()).then_some(Self {
            start,
            length,
            block: Some(block),
        })
    }

    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    fn slice(&self) -> *mut [u8] {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(self.start));
        NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), self.length).as_ptr()
    }
}

/// Zeroed memory that takes room only as it is touched.
pub(in crate::protocol) struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is only an allocation; its bytes are reached through leases.
unsafe impl Send for Block {}
// SAFETY: a shared reference gives only the address and the size, which never change.
unsafe impl Sync for Block {}

impl Block {
    pub(super) fn new(length: usize) -> Option<Arc<Self>> {
        // As `malloc` aligns. More would make the allocator write the zeros.
        let layout = Layout::from_size_align(length.max(16), 16).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(crate::sim::may_fail(|| unsafe { alloc_zeroed(layout) }))?;
        Some(Arc::new(Self { start, layout }))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and no lease is left.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

pub(super) enum Store {
    Own(Vec<u8>),
    Leased(Lease),
}

impl Store {
    /// Its length, without a look at bytes that may be gone.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Own(bytes) => bytes.len(),
            Self::Leased(lease) => lease.length,
        }
    }

    /// Whether it ends with its rank.
    pub(super) fn is_lent(&self) -> bool {
        matches!(self, Self::Leased(Lease { block: None, .. }))
    }
}

impl Deref for Store {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            // SAFETY: the lease's maker or its block keeps the bytes valid, and no rank runs.
            Self::Leased(lease) => unsafe { &*lease.slice() },
        }
    }
}

impl DerefMut for Store {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Own(bytes) => bytes,
            // SAFETY: as for `deref`. Leases may overlap, but only one is used at a time.
            Self::Leased(lease) => unsafe { &mut *lease.slice() },
        }
    }
}

/// The parts of a dynamic region by their addresses in the real host, each with its address in the
/// emulated one.
#[derive(Default)]
pub(super) struct Attachments(BTreeMap<usize, (Store, u64)>);

impl Attachments {
    pub(super) fn insert(&mut self, lease: Lease, address: u64) {
        self.0.insert(lease.start, (Store::Leased(lease), address));
    }

    /// Says whether anything was attached there.
    pub(super) fn remove(&mut self, start: usize) -> bool {
        self.0.remove(&start).is_some()
    }

    /// Where the parts start, in the order of attaching. The host's addresses must not set it.
    pub(super) fn starts(&self) -> Vec<usize> {
        let mut starts: Vec<usize> = self.0.keys().copied().collect();
        starts.sort_by_key(|start| self.0[start].1);
        starts
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Some bytes of a region whose fixed part is `memory` at `address`, and their own address.
    /// This is the protection: whatever a caller has checked, nothing outside is touched.
    pub(super) fn locate<'a>(
        &'a mut self,
        (memory, address): (&'a mut [u8], u64),
        offset: usize,
        length: usize,
    ) -> Option<(&'a mut [u8], u64)> {
        let end = offset.checked_add(length)?;
        let Some((&start, &(_, own))) = self.0.range(..=offset).next_back() else {
            return Some((memory.get_mut(offset..end)?, address + offset as u64));
        };
        // One access may cross parts that were attached one by one, if no gap lies between them.
        let mut reach = start + self.0[&start].0.len();
        while reach < end {
            reach += self.0.get(&reach).map(|(store, _)| store.len()).filter(|&it| it > 0)?;
        }
        let bytes = Lease { start: offset, length, block: None }.slice();
        // SAFETY: each of the bytes is in a lease that `self` holds, and no rank runs.
        Some((unsafe { &mut *bytes }, own + (offset - start) as u64))
    }
}
