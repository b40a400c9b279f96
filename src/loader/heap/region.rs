//! Where the heaps of a run lie, and which heap an address belongs to.

#![allow(unsafe_code, reason = "a table of the runs under way, which `free` reads without a lock")]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{fs, io, ptr};

use parking_lot::{Condvar, Mutex};

use super::allocator::Allocator;
use super::fold::Fold;
use super::pages::{self, Addresses, Pages};

/// Runs take addresses in slots of 1 TiB.
const SLOT: usize = 1 << 40;
/// Linux puts nothing from 24 to 80 TiB. It loads programs above 85, and with
/// `ulimit -s unlimited` it maps libraries below 22.
const FIRST: usize = 24 * SLOT;
const SLOTS: usize = 56;
/// Up to this many heaps, each is a mapping of its own, which grows as it is needed. Their
/// ranges are larger than most hosts' memory, and this way the kernel can refuse a block.
const FEW_HEAPS: usize = 256;
/// With more, the first bytes of each lie *near* those of the others. Heaps that are gigabytes apart
/// take two page tables each, and the kernel needs longer to free those than to start a rank.
pub(super) const NEAR_BYTES: usize = 16 << 20;
/// The rest keeps them apart in the sets of the TLB and of the processor's cache of page tables.
const NEAR_STRIDE: usize = NEAR_BYTES + (2 << 20) + 37 * 4096;

/// The region that has each slot, or null.
static OWNERS: [AtomicPtr<Region>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
/// Held while `OWNERS` changes.
static CHANGING: Mutex<()> = Mutex::new(());
static RELEASED: Condvar = Condvar::new();
/// The end of the highest region that this process has had.
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// The addresses of one run's heaps, which are evenly spaced.
pub(super) struct Region {
    pub range: Range<usize>,
    /// The base 2 logarithm of the distance between heaps.
    pub shift: u32,
    /// Whether all of it is one mapping.
    pub is_reserved: bool,
    pub allocators: Box<[Allocator]>,
    /// How many heaps each rank has, which is a power of two: its own, and then those of its other threads.
    pub each: usize,
    /// The heaps' near bytes, which follow the last heap. It is empty if they have none.
    pub near: Range<usize>,
    /// It follows the last heap too. A region that has it has no near bytes.
    pub fold: Option<Fold>,
}

/// The base 2 logarithm of the addresses that each of so many ranks gets: 256 GiB for one, half
/// as much for four times as many, and at most 32 TiB for all. So small runs fit side by side.
pub(super) fn stride_shift(ranks: usize) -> u32 {
    let doublings = ranks.next_power_of_two().ilog2();
    (38 - doublings.div_ceil(2)).min(45 - doublings)
}

/// The addresses that the near bytes of all heaps take. A rank's own heap has some, if it has no other.
fn near_length(heaps: usize, each: usize, folds_from: Option<usize>) -> usize {
    let are_far_apart = heaps > FEW_HEAPS && 1 << stride_shift(heaps) >= 8 * NEAR_BYTES;
    if are_far_apart && each == 1 && folds_from.is_none() { heaps * NEAR_STRIDE } else { 0 }
}

impl Region {
    /// Takes the lowest addresses that are free, and waits if there are none. Blocks of
    /// `folds_from` bytes and more are folded.
    pub(super) fn claim(
        ranks: usize,
        each: usize,
        folds_from: Option<usize>,
    ) -> io::Result<Arc<Self>> {
        let heaps = ranks * each;
        let strides = heaps + folds_from.map_or(0, |_| each);
        let near = near_length(heaps, each, folds_from);
        let count = ((strides << stride_shift(heaps)) + near).div_ceil(SLOT).max(1);
        let is_free = |slots: &[AtomicPtr<Self>]| slots.iter().all(|it| it.load(Relaxed).is_null());
        let mut changing = CHANGING.lock();
        let first = loop {
            match OWNERS.windows(count).position(is_free) {
                Some(first) => break first,
                None => RELEASED.wait(&mut changing),
            }
        };
        let region = Arc::new(Self::map(FIRST + first * SLOT, heaps, each, folds_from)?);
        HIGHEST.fetch_max(region.range.start + (strides << region.shift) + near, Relaxed);
        for owner in &OWNERS[first..][..count] {
            owner.store(Arc::as_ptr(&region).cast_mut(), Release);
        }
        Ok(region)
    }

    fn map(start: usize, heaps: usize, each: usize, folds_from: Option<usize>) -> io::Result<Self> {
        let range = |shift: u32| start..start + (heaps << shift);
        let mut shift = stride_shift(heaps);
        // A process may have only so many mappings, so many heaps share one. `ulimit -v` forbids
        // one that large. Then each gets its own after all, or else they move closer together.
        // Folded blocks take no memory there, so the kernel must not refuse those.
        let wants_one = heaps > FEW_HEAPS || folds_from.is_some();
        let with_near = range(shift).end + near_length(heaps, each, folds_from);
        let mut is_reserved = wants_one && pages::reserve(start..with_near).is_ok();
        let mut near = range(shift).end..with_near;
        if !is_reserved && heaps > FEW_HEAPS && heaps > most_mappings() / 2 {
            shift = (address_limit() / 8 / heaps).max(1).ilog2().clamp(16, shift);
            pages::reserve(range(shift))?;
            (is_reserved, near) = (true, 0..0);
        }
        let allocators = (0..heaps).map(|index| {
            let (far, first) = (start + (index << shift), near.start + index * NEAR_STRIDE);
            let near = if near.is_empty() { 0..0 } else { first..first + NEAR_BYTES };
            let addresses = Addresses { near, far: far..far + (1 << shift) };
            // SAFETY: no two heaps overlap, and a reservation is unmapped only with its heaps.
            let pages = unsafe { Pages::new(addresses.clone(), is_reserved) };
            Allocator::new(addresses, pages, folds_from.unwrap_or(usize::MAX))
        });
        let (range, allocators) = (range(shift), allocators.collect());
        let beyond = range.end..range.end + (each << shift);
        let fold = folds_from.map(|_| Fold::new(beyond)).transpose();
        if fold.is_err() && is_reserved {
            // SAFETY: this is the whole mapping, which has no block yet.
            unsafe { pages::unmap(range.clone()) };
        }
        Ok(Self { range, shift, is_reserved, allocators, each, near, fold: fold? })
    }

    /// The one mapping that holds all the heaps, if there is one.
    fn mapping(&self) -> Option<Range<usize>> {
        self.is_reserved.then(|| self.range.start..self.range.end + self.near.len())
    }

    /// The start of the first heap of the rank that has this address.
    pub(super) fn rank_start(&self, address: usize) -> usize {
        address - (address - self.range.start) % (self.each << self.shift)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let _changing = CHANGING.lock();
        for owner in OWNERS.iter().filter(|owner| ptr::eq(owner.load(Relaxed), self)) {
            owner.store(ptr::null_mut(), Release);
        }
        // The pages must be gone before another run takes the slots.
        (self.allocators, self.fold) = Default::default();
        if let Some(mapping) = self.mapping() {
            // SAFETY: this is the whole mapping, and its heaps have ended.
            unsafe { pages::unmap(mapping) };
        }
        RELEASED.notify_all();
    }
}

/// The allocator whose range has this address, and its rank.
///
/// # Safety
/// If the address is in a run's region, that run does not end while the result is in use.
#[inline(always)]
pub(super) unsafe fn find<'a>(address: usize) -> Option<(&'a Allocator, usize)> {
    // SAFETY: the caller has promised it.
    let region = unsafe { containing(address) }?;
    let index = match region.near.contains(&address) {
        true => (address - region.near.start) / NEAR_STRIDE,
        false => (address - region.range.start) >> region.shift,
    };
    Some((region.allocators.get(index)?, index >> region.each.trailing_zeros()))
}

/// The region whose slots have this address.
///
/// # Safety
/// As for [`find`].
#[inline(always)]
pub(super) unsafe fn containing<'a>(address: usize) -> Option<&'a Region> {
    let owner = OWNERS.get(address.wrapping_sub(FIRST) / SLOT)?.load(Acquire);
    // SAFETY: a region is in the table only while it lives, and the caller has promised the rest.
    unsafe { owner.as_ref() }
}

/// Whether an address is where this process has had heaps.
pub(super) fn was_claimed(address: usize) -> bool {
    (FIRST..HIGHEST.load(Relaxed)).contains(&address)
}

fn most_mappings() -> usize {
    let text = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(65_530)
}

/// The bytes that `ulimit -v` allows.
fn address_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    limit.rlim_cur as usize
}
