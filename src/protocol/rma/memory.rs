//! The memory of a window: the protocol's own, or a program's that it borrows.
//!
//! The event loop runs only while no rank does, so it may use a program's memory as its own.
//! Of memory in another process it works on a copy, which goes back when the access is over.

#![allow(unsafe_code, reason = "windows over memory that a program reads and writes itself")]

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use crate::sim::remote::{self, SharedBlock, is_remote, untagged};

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
        /// Whether the ranks are in processes of their own, which must map it.
        is_for_processes: bool,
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
    /// The bytes at the exposed or remote address `start` must be valid to read and write whenever an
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

    /// As its program knows it.
    pub(super) fn start(&self) -> usize {
        untagged(self.start)
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// Remote bytes are not here, so their slice is empty.
    fn slice(&self) -> *mut [u8] {
        if is_remote(self.start) {
            return std::ptr::slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0);
        }
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(self.start));
        NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), self.length).as_ptr()
    }
}

/// Zeroed memory that takes room only as it is touched.
pub(in crate::protocol) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    /// Its owner, unless that is the allocator.
    shared: Option<SharedBlock>,
}

// SAFETY: a block is only an allocation; its bytes are reached through leases.
unsafe impl Send for Block {}
// SAFETY: a shared reference gives only the address and the size, which never change.
unsafe impl Sync for Block {}

impl Block {
    pub(super) fn new(length: usize, is_for_processes: bool) -> Option<Arc<Self>> {
        // As `malloc` aligns. More would make the allocator write the zeros.
        let layout = Layout::from_size_align(length.max(16), 16).ok()?;
        if is_for_processes {
            let shared = SharedBlock::new(layout.size()).ok()?;
            let start = NonNull::new(std::ptr::with_exposed_provenance_mut(shared.start()))?;
            return Some(Arc::new(Self { start, layout, shared: Some(shared) }));
        }
        // SAFETY: the size is not zero.
        let start = NonNull::new(crate::sim::may_fail(|| unsafe { alloc_zeroed(layout) }))?;
        Some(Arc::new(Self { start, layout, shared: None }))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.shared.is_none() {
            // SAFETY: it was allocated with this layout, and no lease is left.
            unsafe { dealloc(self.start.as_ptr(), self.layout) }
        }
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

    /// Its address and its length, if it is in another process.
    fn remote(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Leased(Lease { start, length, .. }) if is_remote(start) => Some((start, length)),
            _ => None,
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

/// The bytes of another process that an access is working on.
#[derive(Default)]
struct WorkingCopy {
    address: usize,
    bytes: Vec<u8>,
    /// As they were read. Bytes that have only been read may be in read-only memory.
    before: Vec<u8>,
}

impl WorkingCopy {
    #[cold]
    fn of(&mut self, address: usize, length: usize) -> &mut [u8] {
        self.write_back();
        self.bytes.resize(length, 0);
        remote::read_fresh(address, &mut self.bytes);
        self.before.extend_from_slice(&self.bytes);
        self.address = address;
        &mut self.bytes
    }

    fn write_back(&mut self) {
        if self.bytes != self.before {
            remote::write_through(self.address, &self.bytes);
        }
        self.bytes.clear();
        self.before.clear();
    }
}

/// The memory of a region that is not in its fixed slice.
pub(super) struct Attachments {
    /// The parts of a dynamic region by their addresses in the real host, each with its address in
    /// the emulated one.
    parts: BTreeMap<usize, (Store, u64)>,
    /// The address and the length of the fixed part, if that is in another process.
    remote: Option<(usize, usize)>,
    copy: Option<Box<WorkingCopy>>,
}

impl Attachments {
    /// For a region with that fixed part.
    pub(super) fn beside(fixed: &Store) -> Self {
        Self { parts: BTreeMap::new(), remote: fixed.remote(), copy: None }
    }

    /// Ends an access.
    #[inline]
    pub(super) fn write_back(&mut self) {
        self.copy.iter_mut().for_each(|copy| copy.write_back());
    }

    pub(super) fn insert(&mut self, lease: Lease, address: u64) {
        self.parts.insert(lease.start(), (Store::Leased(lease), address));
    }

    /// Says whether anything was attached there.
    pub(super) fn remove(&mut self, start: usize) -> bool {
        self.parts.remove(&start).is_some()
    }

    /// Where the parts start, in the order of attaching. The host's addresses must not set it.
    pub(super) fn starts(&self) -> Vec<usize> {
        let mut starts: Vec<usize> = self.parts.keys().copied().collect();
        starts.sort_by_key(|start| self.parts[start].1);
        starts
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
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
        let Some((&start, (store, own))) = self.parts.range(..=offset).next_back() else {
            let bytes = match self.remote {
                Some((start, size)) if end <= size => {
                    self.copy.get_or_insert_default().of(start + offset, length)
                }
                _ => memory.get_mut(offset..end)?,
            };
            return Some((bytes, address + offset as u64));
        };
        // One access may cross parts that were attached one by one, if no gap lies between them.
        let mut reach = start + store.len();
        while reach < end {
            reach += self.parts.get(&reach).map(|(store, _)| store.len()).filter(|&it| it > 0)?;
        }
        let bytes = match store.remote() {
            Some((remote, _)) => {
                self.copy.get_or_insert_default().of(remote + (offset - start), length)
            }
            // SAFETY: each of the bytes is in a lease that `self` holds, and no rank runs.
            None => unsafe { &mut *Lease { start: offset, length, block: None }.slice() },
        };
        Some((bytes, own + (offset - start) as u64))
    }
}
