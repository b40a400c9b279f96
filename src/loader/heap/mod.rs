//! A heap for each rank of a counted run, at the same addresses in every run.
//!
//! The cache model prices a program by the addresses that it touches. In the C library's heap,
//! which all ranks share, those would depend on the host's threads.
//!
//! [`region`] gives each rank a range of addresses, [`pages`] maps them, and [`allocator`] cuts
//! them into blocks. [`stand_ins`] has the `malloc` and `free` that images call, and [`redirect`]
//! lets shared libraries free what those return. [`capacity`] compares the result with a node.
//! With `--fold-memory`, the contents of large blocks are in the [`fold`].

mod allocator;
mod capacity;
mod fold;
mod ledger;
mod lock;
mod pages;
mod redirect;
mod region;
mod stand_ins;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use allocator::Allocator;
pub(super) use pages::Addresses;
use region::Region;
pub(super) use stand_ins::replacement;

use super::counting::Counting;
use super::image::Image;
use crate::error::{Error, Result};
use crate::runtime::Options;

/// The heaps of one run. Their memory stays until this and every [`Heap`] have been dropped.
#[derive(Clone)]
pub(super) struct Heaps(Arc<Region>);

/// One rank's heap. All sizes are in bytes.
#[derive(Clone)]
pub(super) struct Heap {
    region: Arc<Region>,
    /// Its place in the region.
    index: usize,
    base: usize,
}

/// The patches that make an image call the stand-ins.
pub(super) fn patches(image: &Image) -> impl Iterator<Item = (usize, Vec<u8>)> {
    let imports = image.imports.iter();
    imports.filter_map(|it| Some((it.at, replacement(&it.name)?.to_le_bytes().to_vec())))
}

impl Heaps {
    /// Those of a run that has these countings, if it needs any.
    pub(super) fn for_run<'a>(
        ranks: usize,
        countings: impl Iterator<Item = &'a Counting<'a>>,
        options: &Options,
    ) -> Result<Option<Self>> {
        let openmp: Vec<bool> = countings.map(Counting::has_openmp).collect();
        let is_needed = !openmp.is_empty() || options.folds_from.is_some() || options.is_checked;
        is_needed.then(|| Self::new(ranks, openmp.contains(&true), options.folds_from)).transpose()
    }

    /// If other runs of this process have taken all the addresses, it waits for them to end.
    ///
    /// Threads that shared a heap would get their blocks in the order of the host's timing. So a
    /// rank has further heaps for them, and many if the program `has_openmp`. Blocks of
    /// `folds_from` bytes and more are folded.
    pub(super) fn new(ranks: usize, has_openmp: bool, folds_from: Option<usize>) -> Result<Self> {
        let each = (if has_openmp { 4096 } else { 16 } / ranks.next_power_of_two()).clamp(1, 64);
        let instead = if folds_from.is_some() { "" } else { ", or use --compute free" };
        let refuse = |problem: String| Error::Config(problem + instead);
        redirect::loaded_libraries().map_err(|error| {
            refuse(format!("cannot give ranks their own heaps ({error}); allow mprotect"))
        })?;
        Region::claim(ranks, each, folds_from).map(Self).map_err(|error| {
            refuse(format!("cannot map the heaps of {ranks} ranks ({error}); raise `ulimit -v`"))
        })
    }

    /// Their far addresses and their near ones, if one mapping holds them all.
    pub(super) fn ranges(&self) -> Option<[Range<usize>; 2]> {
        self.0.is_reserved.then(|| [self.0.range.clone(), self.0.near.clone()])
    }

    pub(super) fn of(&self, rank: usize) -> Heap {
        Heap::at(&self.0, rank * self.0.each)
    }
}

impl Heap {
    fn at(region: &Arc<Region>, index: usize) -> Self {
        Self { region: region.clone(), index, base: region.allocators[index].addresses.at(0) }
    }

    fn allocator(&self) -> &Allocator {
        &self.region.allocators[self.index]
    }

    /// All the heaps of its rank.
    fn family(&self) -> &[Allocator] {
        let each = self.region.each;
        &self.region.allocators[self.index / each * each..][..each]
    }

    /// The heap for one of the rank's other threads, by its number. This must be the rank's own.
    pub(super) fn for_thread(&self, number: usize) -> Self {
        let offset = number.checked_rem(self.region.each - 1).map_or(0, |it| 1 + it);
        Self::at(&self.region, self.index + offset)
    }

    /// The addresses of all the heaps of its rank.
    pub(super) fn addresses(&self) -> Addresses {
        let Addresses { near, far } = self.family()[0].addresses.clone();
        Addresses { near, far: far.start..far.start + (self.region.each << self.region.shift) }
    }

    /// Has all the heaps of its rank keep a [`ledger`]. They must have no block yet.
    pub(super) fn keep_ledgers(&self) {
        self.family().iter().for_each(Allocator::keep_ledger);
    }

    /// The block of its rank at an address, by their ledgers.
    pub(super) fn block_at(&self, address: usize) -> Option<ledger::Block> {
        self.family().iter().find(|it| it.addresses.contains(address))?.block_at(address)
    }

    /// The addresses of folded blocks, which stand for the same offsets in [`Self::addresses`].
    pub(super) fn folded_addresses(&self) -> Range<usize> {
        self.region.fold.as_ref().map(|fold| fold.range.clone()).unwrap_or_default()
    }

    /// [`live`](Self::live), of the rank's other heaps.
    pub(super) fn live_elsewhere(&self) -> usize {
        let others = self.family().iter().filter(|it| !it.addresses.contains(self.base));
        others.map(|it| it.usage.live.load(Relaxed)).sum()
    }

    /// Makes the stand-ins allocate from this heap, on this thread.
    pub(super) fn make_current(&self) {
        stand_ins::set_current(self.base());
    }

    /// Makes the stand-ins allocate from the C library again, on this thread.
    pub(super) fn clear_current() {
        stand_ins::set_current(0);
    }

    /// The address of its first byte.
    pub(super) fn base(&self) -> usize {
        self.base
    }

    /// The offset that it reaches. Every block in use lies within this.
    pub(super) fn extent(&self) -> usize {
        self.allocator().usage.extent.load(Relaxed)
    }

    /// The size of the blocks in use, with their headers.
    pub(super) fn live(&self) -> usize {
        self.allocator().usage.live.load(Relaxed)
    }

    /// The most that [`live`](Self::live) has been, added up over the rank's heaps.
    pub(super) fn peak(&self) -> usize {
        self.family().iter().map(|it| it.usage.peak.load(Relaxed)).sum()
    }

    /// Takes over the [`peak`](Self::peak) of a rank that has run in a process of its own.
    pub(super) fn set_peak(&self, bytes: usize) {
        self.allocator().usage.peak.store(bytes, Relaxed);
    }

    /// The size of the last allocation that has failed, or 0.
    pub(super) fn refused(&self) -> usize {
        self.allocator().usage.refused.load(Relaxed)
    }

    /// What it has handed out since the last call that glibc would have had to get from the
    /// kernel. Such memory costs a page fault when it is first touched.
    pub(super) fn take_fresh(&self) -> usize {
        self.allocator().usage.fresh.take()
    }

    /// What [`Self::has_untaken`] reads, for prefetching.
    pub(super) fn tallies(&self) -> &impl Sized {
        &self.allocator().usage
    }

    /// Whether [`Self::take_fresh`] or [`Self::take_zeroed`] would give anything.
    #[inline]
    pub(super) fn has_untaken(&self) -> bool {
        let usage = &self.allocator().usage;
        !(usage.fresh.is_empty() && usage.zeroed.is_empty())
    }

    /// What glibc's `calloc` would have cleared and its `realloc` copied since the last call.
    pub(super) fn take_zeroed(&self) -> usize {
        self.allocator().usage.zeroed.take()
    }
}
