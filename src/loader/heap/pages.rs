//! The pages under one heap. They grow and shrink at its top, like those of `sbrk`.

#![allow(unsafe_code, reason = "mapping memory")]

use std::cell::Cell;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{null_mut, with_exposed_provenance_mut as pointer};

use crate::loader::image::PAGE;

/// How much a heap maps ahead of its needs, and keeps when it shrinks: glibc's `M_TOP_PAD`.
pub(super) const TOP_PAD: usize = 128 << 10;

/// Where a heap's bytes are, by their offsets.
#[derive(Clone, Debug, Default)]
pub(in crate::loader) struct Addresses {
    /// The first bytes, if they lie beside those of other heaps. Then the start of `far` is unused.
    pub near: Range<usize>,
    pub far: Range<usize>,
}

impl Addresses {
    #[inline(always)]
    pub(in crate::loader) fn contains(&self, address: usize) -> bool {
        self.near.contains(&address) || self.far.contains(&address)
    }

    /// The offset of an address that it contains.
    #[inline(always)]
    pub(in crate::loader) fn offset(&self, address: usize) -> usize {
        address - if self.near.contains(&address) { self.near.start } else { self.far.start }
    }

    pub(super) fn at(&self, offset: usize) -> usize {
        offset + if offset < self.near.len() { self.near.start } else { self.far.start }
    }
}

pub(super) struct Pages {
    addresses: Addresses,
    /// Whether the region has mapped all of them already.
    is_reserved: bool,
    /// The offset up to which dlmalloc has them.
    length: Cell<usize>,
    /// It does not shrink by less than this.
    pub trim_threshold: usize,
}

impl Pages {
    /// # Safety
    /// If `is_reserved`, the addresses are mapped, and nothing else uses them while the result lives.
    pub(super) unsafe fn new(addresses: Addresses, is_reserved: bool) -> Self {
        Self { addresses, is_reserved, length: Cell::new(0), trim_threshold: TOP_PAD }
    }

    pub(super) fn length(&self) -> usize {
        self.length.get()
    }

    /// Gives back all that lies beyond `length`.
    ///
    /// # Safety
    /// Nothing uses that part, and it is all near or all far.
    unsafe fn shrink(&self, length: usize) {
        let start = self.addresses.at(length);
        let spare = start..start + self.length.replace(length) - length;
        // SAFETY: the pages are this heap's, and the caller has promised the rest.
        unsafe { if self.is_reserved { discard(spare) } else { unmap(spare) } }
    }
}

// SAFETY: `alloc` gives mapped pages, which nothing else uses until `free_part` takes them back.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let Addresses { near, far } = &self.addresses;
        // What does not fit among the near bytes begins a second segment, and the heap stays there.
        let (length, end) = match self.length() {
            length if length.saturating_add(size) <= near.len() => (length, near.len()),
            length => (length.max(near.len()), far.len()),
        };
        let start = self.addresses.at(length);
        // A rank that allocates little keeps to one page.
        let padded = size.max(length.min(TOP_PAD)).min(end - length);
        if padded < size || !self.is_reserved && map(start..start + padded, 0).is_err() {
            return (null_mut(), 0, 0);
        }
        self.length.set(length + padded);
        (pointer(start), padded, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    /// This is about the top of dlmalloc's last segment.
    fn free_part(&self, _: *mut u8, old: usize, new: usize) -> bool {
        let is_worth_it = old - new >= self.trim_threshold.max(PAGE);
        if is_worth_it {
            // SAFETY: dlmalloc offers only pages that hold no block.
            unsafe { self.shrink(self.length() - (old - new)) };
        }
        is_worth_it
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let (Addresses { near, far }, length) = (&self.addresses, self.length());
        let far = far.start + near.len()..far.start + length;
        for part in [near.start..near.start + length.min(near.len()), far] {
            if !self.is_reserved && !part.is_empty() {
                // SAFETY: the addresses are this heap's, and it has ended.
                unsafe { unmap(part) };
            }
        }
    }
}

/// Maps zeros at exactly these addresses, unless something is there.
pub(super) fn map(range: Range<usize>, flags: c_int) -> io::Result<()> {
    map_at(range, flags | libc::MAP_PRIVATE | libc::MAP_ANON, (-1, 0))
}

/// The same for a file from an offset on, with writes going to the file.
pub(super) fn map_shared(range: Range<usize>, file: &File, offset: usize) -> io::Result<()> {
    map_at(range, libc::MAP_SHARED, (file.as_raw_fd(), offset as libc::off_t))
}

fn map_at(range: Range<usize>, flags: c_int, (file, at): (c_int, libc::off_t)) -> io::Result<()> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: without `MAP_FIXED` the address is a hint, and the mapping replaces nothing.
    let start = unsafe { libc::mmap(pointer(range.start), range.len(), access, flags, file, at) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let start = start.expose_provenance();
    if start != range.start {
        // SAFETY: this is the mapping just made.
        unsafe { unmap(start..start + range.len()) };
        return Err(io::ErrorKind::AddrInUse.into());
    }
    Ok(())
}

/// Maps a range that is far larger than the host's memory, and will be touched here and there.
pub(super) fn reserve(range: Range<usize>) -> io::Result<()> {
    map(range.clone(), libc::MAP_NORESERVE)?;
    // With huge pages, a rank's first `malloc` would take 2 MiB.
    #[cfg(target_os = "linux")]
    // SAFETY: the range is the mapping just made, and the advice changes no contents.
    unsafe {
        libc::madvise(pointer(range.start), range.len(), libc::MADV_NOHUGEPAGE);
    }
    Ok(())
}

/// # Safety
/// The pages are the caller's, and nothing uses them.
pub(super) unsafe fn unmap(range: Range<usize>) {
    // SAFETY: the caller has promised it.
    unsafe { libc::munmap(pointer(range.start), range.len()) };
}

/// Fills a range with zeros, by giving its whole pages back to the system.
///
/// # Safety
/// The range is in a heap, and is the caller's to write.
pub(super) unsafe fn discard(range: Range<usize>) {
    let whole = range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE;
    // SAFETY: every part is within the range. Private anonymous pages come back as zeros.
    unsafe {
        if !whole.is_empty()
            && libc::madvise(pointer(whole.start), whole.len(), libc::MADV_DONTNEED) == 0
        {
            clear(range.start..whole.start);
            clear(whole.end..range.end);
        } else {
            clear(range);
        }
    }
}

/// Fills a range with zeros, by writing them.
///
/// # Safety
/// The range is the caller's to write.
pub(super) unsafe fn clear(range: Range<usize>) {
    // SAFETY: the caller has promised it.
    unsafe { pointer::<u8>(range.start).write_bytes(0, range.len()) };
}
