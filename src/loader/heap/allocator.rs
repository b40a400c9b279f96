//! One rank's blocks, and an account of what they would have cost with glibc.
//!
//! glibc's allocator descends from dlmalloc, and lays blocks out the same way. The difference is
//! that it gives each large block a mapping of its own. Here large blocks lie among the others,
//! but their pages come and go by glibc's rules, which mallopt(3) describes.

#![allow(unsafe_code, reason = "an allocator")]

use std::ptr::{self, with_exposed_provenance_mut as pointer};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dlmalloc::Dlmalloc;

use super::ledger::{Block, Ledger};
use super::lock::SpinLock;
use super::pages::{self, Addresses, Pages, TOP_PAD};
use crate::loader::image::PAGE;

/// What every block is aligned to.
pub(super) const ALIGNMENT: usize = 16;
/// glibc's `M_MMAP_THRESHOLD`, at first and at most.
const MMAP_THRESHOLDS: [usize; 2] = [128 << 10, 32 << 20];
/// For less than this, a system call costs more than it saves.
const WORTH_A_CALL: usize = 64 << 10;

/// The word before a block is dlmalloc's header: the distance to the next block, and two flags.
/// The crate has no call that gives a block's size.
const HEADER: usize = 8;
const PREVIOUS_IN_USE: usize = 1;
const IN_USE: usize = 2;
const SMALLEST_CHUNK: usize = 32;

pub(super) struct Allocator {
    pub addresses: Addresses,
    /// A block of this size or more only holds a place. Its contents are in the fold.
    pub folds_from: usize,
    pub usage: Usage,
    /// dlmalloc's lists point into this, so it must not move once it is in use.
    state: SpinLock<State>,
}

struct State {
    blocks: Dlmalloc<Pages>,
    /// glibc would map a block of this size by itself. It rises when such a block is freed.
    mmap_threshold: usize,
    /// Only a checked run has it.
    ledger: Option<Box<Ledger>>,
}

/// Any thread may read these. Only the holder of the lock writes them.
#[derive(Default)]
pub(super) struct Usage {
    pub extent: AtomicUsize,
    /// The most that `extent` has been.
    reach: AtomicUsize,
    pub live: AtomicUsize,
    pub peak: AtomicUsize,
    pub fresh: Tally,
    pub zeroed: Tally,
    /// The size of the last block that neither this heap nor the C library could give, or 0. It is
    /// written without the lock.
    pub refused: AtomicUsize,
}

/// A sum with one writer and one reader, so that neither needs an atomic instruction.
#[derive(Default)]
pub(super) struct Tally {
    total: AtomicUsize,
    taken: AtomicUsize,
}

/// An address is not that of a block in use, or the headers around it have been overwritten.
#[derive(Debug, PartialEq)]
pub(super) struct NotABlock;

impl Tally {
    #[inline]
    fn add(&self, amount: usize) {
        self.total.store(self.total.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.total.load(Relaxed) == self.taken.load(Relaxed)
    }

    /// What has been added since the last call.
    pub(super) fn take(&self) -> usize {
        let (total, taken) = (self.total.load(Relaxed), self.taken.load(Relaxed));
        self.taken.store(total, Relaxed);
        total.wrapping_sub(taken)
    }
}

impl Usage {
    /// Records that a block of `old` bytes now has `new`.
    #[inline]
    fn resize(&self, old: usize, new: usize) {
        let live = self.live.load(Relaxed) - old + new;
        self.live.store(live, Relaxed);
        if live > self.peak.load(Relaxed) {
            self.peak.store(live, Relaxed);
        }
    }

    /// Records that a block ends at this offset, and gives the growth of the extent.
    #[inline]
    fn extend(&self, end: usize) -> usize {
        let growth = end.saturating_sub(self.extent.load(Relaxed));
        if growth > 0 {
            self.extent.store(end, Relaxed);
            self.reach.store(end.max(self.reach.load(Relaxed)), Relaxed);
        }
        growth
    }
}

impl Allocator {
    /// `pages` has the same addresses. Nothing is mapped or touched before the first block.
    pub(super) fn new(addresses: Addresses, pages: Pages, folds_from: usize) -> Self {
        let mut blocks = Dlmalloc::new_with_allocator(pages);
        blocks.set_granularity(PAGE);
        let state =
            SpinLock::new(State { blocks, mmap_threshold: MMAP_THRESHOLDS[0], ledger: None });
        Self { addresses, folds_from, usage: Usage::default(), state }
    }

    pub(super) fn keep_ledger(&self) {
        self.state.with(|state| state.ledger = Some(Box::default()));
    }

    pub(super) fn block_at(&self, address: usize) -> Option<Block> {
        self.state.with(|state| state.ledger.as_ref()?.at(address))
    }

    /// Whether it has ever had a block at this address of its range.
    #[inline]
    pub(super) fn has_reached(&self, address: usize) -> bool {
        self.addresses.contains(address)
            && self.addresses.offset(address) < self.usage.reach.load(Relaxed)
    }

    /// A new block, if there is room. `alignment` is a power of two.
    #[inline(always)]
    pub(super) fn allocate(&self, size: usize, alignment: usize, is_zeroed: bool) -> Option<usize> {
        if size.max(alignment) >= self.addresses.far.len() {
            return None;
        }
        let (block, chunk, fresh) = self.state.with(|state| {
            // SAFETY: the alignment is a power of two.
            let block = address(unsafe { state.blocks.c_memalign(alignment, size) })?;
            // SAFETY: it is a block.
            let chunk = unsafe { chunk_size(block) };
            let growth = self.usage.extend(self.addresses.offset(block) + chunk);
            let fresh = if chunk >= state.mmap_threshold { chunk } else { growth.min(chunk) };
            self.usage.resize(0, chunk);
            state.enter(block, size);
            self.usage.fresh.add(fresh);
            if is_zeroed {
                self.usage.zeroed.add(size.min(chunk - fresh));
            }
            Some((block, chunk, fresh))
        })?;
        if is_zeroed && size < self.folds_from {
            // Fresh pages stay untouched, so that they take no memory until the program uses them.
            let untouched = if fresh >= WORTH_A_CALL { size.min(chunk - fresh) } else { size };
            // SAFETY: both parts are within the new block.
            unsafe {
                pages::clear(block..block + untouched);
                if untouched < size {
                    pages::discard(block + untouched..block + size);
                }
            }
        }
        Some(block)
    }

    /// Accounts for a block that the C library has given, since there was no room here.
    pub(super) fn count_overflow(&self, size: usize) {
        self.state.with(|_| {
            self.usage.fresh.add(size);
            self.usage.resize(0, size);
            self.usage.resize(size, 0);
        });
    }

    /// How many bytes of a block the program may use. The address is in this heap's range.
    pub(super) fn usable_size(&self, block: usize) -> Result<usize, NotABlock> {
        self.state.with(|state| {
            let size = self.check(state, block)? - HEADER;
            state.enter(block, size);
            Ok(size)
        })
    }

    /// # Safety
    /// The address is in this heap's range. If it looks like a block, it is one, and is not in use.
    #[inline(always)]
    pub(super) unsafe fn free(&self, block: usize) -> Result<(), NotABlock> {
        self.state.with(|state| {
            let chunk = self.check(state, block)?;
            self.usage.resize(chunk, 0);
            // SAFETY: the caller has promised it.
            unsafe { self.release(state, block, chunk) };
            if (state.mmap_threshold..=MMAP_THRESHOLDS[1]).contains(&chunk) {
                state.mmap_threshold = (chunk + HEADER).next_multiple_of(PAGE);
                state.blocks.allocator_mut().trim_threshold = 2 * state.mmap_threshold;
            }
            Ok(())
        })
    }

    /// Resizes a block, and gives its new address. If there is no room, the block stays as it is.
    ///
    /// # Safety
    /// As for [`Self::free`].
    pub(super) unsafe fn resize(
        &self,
        block: usize,
        size: usize,
    ) -> Result<Option<usize>, NotABlock> {
        // SAFETY: the caller has promised it, and a new block is the larger, and apart from the old.
        unsafe {
            self.resize_with(block, size, |placed, bytes| {
                if placed != block {
                    ptr::copy_nonoverlapping(pointer::<u8>(block), pointer(placed), bytes);
                }
            })
        }
    }

    /// The same, but it is `keep` that moves the contents. It gets the new address and the old
    /// block's usable size, before the old block is freed.
    ///
    /// # Safety
    /// As for [`Self::free`].
    pub(super) unsafe fn resize_with(
        &self,
        block: usize,
        size: usize,
        keep: impl FnOnce(usize, usize),
    ) -> Result<Option<usize>, NotABlock> {
        self.state.with(|state| {
            let old = self.check(state, block)?;
            if size >= self.addresses.far.len() {
                return Ok(None);
            }
            // SAFETY: the caller has promised that it is a block, and `place` gives one.
            unsafe {
                let Some(placed) = state.place(block, old, size) else { return Ok(None) };
                let new = chunk_size(placed);
                let growth = self.usage.extend(self.addresses.offset(placed) + new).min(new);
                // glibc resizes a mapping without a copy, and only its new pages are fresh.
                let was_mapped = old >= state.mmap_threshold;
                self.usage.fresh.add(match new >= state.mmap_threshold {
                    true if was_mapped || placed == block => new.saturating_sub(old),
                    true => new,
                    false => growth,
                });
                self.usage.resize(old, new);
                state.enter(placed, size);
                keep(placed, old - HEADER);
                if placed != block {
                    self.usage.zeroed.add(if was_mapped { 0 } else { old - HEADER });
                    self.release(state, block, old);
                }
                Ok(Some(placed))
            }
        })
    }

    /// Hands a block back to dlmalloc, and to the system those pages that glibc would give back.
    ///
    /// # Safety
    /// It is a block with that size of chunk, and is not in use.
    #[inline(always)]
    unsafe fn release(&self, state: &mut State, block: usize, chunk: usize) {
        if let Some(ledger) = &mut state.ledger {
            ledger.remove(block);
        }
        // SAFETY: the caller has promised it.
        unsafe {
            if chunk < WORTH_A_CALL {
                state.blocks.c_free(pointer(block));
            } else {
                state.release_large(block, chunk);
            }
        }
        let length = state.blocks.allocator().length();
        if length < self.usage.extent.load(Relaxed) {
            self.usage.extent.store(length, Relaxed);
        }
    }

    /// The size of a block's chunk, if its header and those of its neighbours agree.
    #[inline(always)]
    fn check(&self, state: &State, block: usize) -> Result<usize, NotABlock> {
        let (near, offset) = (&self.addresses.near, self.addresses.offset(block));
        let end = if near.contains(&block) { near.len() } else { usize::MAX };
        let length = state.blocks.allocator().length().min(end);
        if !offset.is_multiple_of(ALIGNMENT) || !(ALIGNMENT..length).contains(&offset) {
            return Err(NotABlock);
        }
        // SAFETY: each word is read only once it is known to be in the heap's pages.
        unsafe {
            let (header, chunk) = (word(block - HEADER), chunk_size(block));
            let is_in_use = header & IN_USE != 0
                && (SMALLEST_CHUNK..length - offset).contains(&chunk)
                && word(block + chunk - HEADER) & PREVIOUS_IN_USE != 0;
            // A freed block keeps its header if it has merged with the free one before it, whose
            // size is in the word before that header. But that one has grown since.
            let follows_its_neighbour = header & PREVIOUS_IN_USE != 0 || {
                let before = word(block - 2 * HEADER);
                before.is_multiple_of(ALIGNMENT)
                    && before < offset
                    && chunk_size(block - before) == before
            };
            if is_in_use && follows_its_neighbour { Ok(chunk) } else { Err(NotABlock) }
        }
    }
}

impl State {
    /// Enters in the ledger, if there is one, that the program may use `size` bytes of a block.
    #[inline(always)]
    fn enter(&mut self, block: usize, size: usize) {
        if let Some(ledger) = &mut self.ledger {
            ledger.set(block, size);
        }
    }

    /// Resizes a block where it is, or else gives a new and larger one, without its contents.
    ///
    /// # Safety
    /// It is a block with that size of chunk.
    unsafe fn place(&mut self, block: usize, chunk: usize, size: usize) -> Option<usize> {
        // SAFETY: the caller has promised it, and every block has a header after it.
        unsafe {
            let next = block + chunk;
            let spare = if word(next - HEADER) & IN_USE == 0 { chunk_size(next) } else { 0 };
            if size + HEADER > chunk && size + HEADER + ALIGNMENT > chunk + spare {
                let new = address(self.blocks.c_malloc(size))?;
                if new != next {
                    return Some(new);
                }
                // The block is the last, and this has made room after it. dlmalloc by itself would
                // move it, and an array that grows in small steps would be copied again and again.
                self.with_trim_threshold(usize::MAX, |blocks| blocks.c_free(pointer(new)));
            } else if chunk.saturating_sub(size) >= self.mmap_threshold {
                pages::discard(block + size..next - HEADER);
            }
            address(self.blocks.c_realloc(pointer(block), size))
        }
    }

    /// # Safety
    /// As for [`Allocator::release`].
    #[cold]
    unsafe fn release_large(&mut self, block: usize, chunk: usize) {
        // SAFETY: the caller has promised it.
        unsafe {
            if chunk >= self.mmap_threshold {
                pages::discard(
                    block.next_multiple_of(PAGE)..(block + chunk - HEADER) / PAGE * PAGE,
                );
                self.with_trim_threshold(chunk / 2, |blocks| {
                    blocks.c_free(pointer(block));
                    blocks.trim(0);
                });
            } else {
                self.blocks.c_free(pointer(block));
                self.blocks.trim(TOP_PAD);
            }
        }
    }

    fn with_trim_threshold(&mut self, threshold: usize, act: impl FnOnce(&mut Dlmalloc<Pages>)) {
        let usual = std::mem::replace(&mut self.blocks.allocator_mut().trim_threshold, threshold);
        act(&mut self.blocks);
        self.blocks.allocator_mut().trim_threshold = usual;
    }
}

#[inline(always)]
fn address(block: *mut u8) -> Option<usize> {
    (!block.is_null()).then(|| block.expose_provenance())
}

/// # Safety
/// The address is aligned, and in a heap's pages.
#[inline(always)]
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller has promised it.
    unsafe { pointer::<usize>(address).read() }
}

/// The bytes that a block takes, with its header.
///
/// # Safety
/// The word before it is in a heap's pages.
#[inline(always)]
unsafe fn chunk_size(block: usize) -> usize {
    // SAFETY: the caller has promised it.
    unsafe { word(block - HEADER) & !(ALIGNMENT - 1) }
}
