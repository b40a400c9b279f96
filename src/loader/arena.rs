//! The images of all the ranks of one run, side by side.
//!
//! They are private mappings of one file in memory, so a rank pays only for the pages that it
//! writes. A process may have about 65,000 mappings. So for many ranks, or a small image, the file
//! holds several copies of it, and one mapping serves a *group* of as many ranks.

#![allow(unsafe_code, reason = "mapping and relocating code")]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::image::{Image, PAGE, Target};
use super::system::file_in_memory;

const MOST_MAPPINGS: usize = 4096;
/// When code is first run, Linux also maps the file's pages within this distance.
const FAULT_AROUND: usize = 64 << 10;
/// A BSS this large gets anonymous memory, since a write to a hole of the file takes two pages.
const LARGE_BSS: usize = 256 << 10;
const ALL_ACCESS: c_int = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;

pub(super) struct Arena<'a> {
    pub image: &'a Image,
    mapping: usize,
    length: usize,
    /// The address of rank 0's image.
    first: usize,
    ranks: usize,
    /// The ranks of a group.
    copies: usize,
    /// If the image is small, an offset in each of its pages that relocating writes to.
    written: Vec<usize>,
}

impl<'a> Arena<'a> {
    /// Each patch is bytes that replace the image's own, at an offset. A later patch wins.
    pub(super) fn map(
        image: &'a Image,
        ranks: usize,
        patches: &[(usize, Vec<u8>)],
    ) -> io::Result<Self> {
        let copies = ranks.div_ceil(MOST_MAPPINGS).max(ranks.min(2 * FAULT_AROUND / image.size));
        // A group is then within one block of a worker's ranks.
        let copies = if copies < 32 { copies.next_power_of_two() } else { copies };
        let file = template(image, copies, patches)?;
        let (groups, stride) = (ranks.div_ceil(copies), copies * image.size);
        let length = groups.saturating_mul(stride).saturating_add(image.alignment);
        // SAFETY: a new mapping, at an address of the kernel's choice, aliases nothing.
        let mapping = unsafe { map(0, length, libc::PROT_NONE, libc::MAP_ANON, -1) }?;
        let first = mapping.next_multiple_of(image.alignment);
        let mut written: Vec<_> = image.relocations.iter().map(|it| it.0 / PAGE * PAGE).collect();
        written.retain(|_| image.size < FAULT_AROUND);
        written.dedup();
        let arena = Self { image, mapping, length, first, ranks, copies, written };
        let large_bss = image.bss.iter().filter(|bss| copies == 1 && bss.len() >= LARGE_BSS);
        for start in (0..groups).map(|group| first + group * stride) {
            // SAFETY: these replace parts of the arena's own mapping, which nothing uses yet.
            unsafe {
                map(start, stride, ALL_ACCESS, libc::MAP_FIXED, file.as_raw_fd())?;
                for bss in large_bss.clone() {
                    let kind = libc::MAP_FIXED | libc::MAP_ANON;
                    map(start + bss.start, bss.len(), ALL_ACCESS, kind, -1)?;
                }
            }
        }
        Ok(arena)
    }

    /// The address of a rank's image.
    pub(super) fn base(&self, rank: usize) -> usize {
        self.first + rank * self.image.size
    }

    /// The addresses of all the images.
    pub(super) fn images(&self) -> Range<usize> {
        self.first..self.base(self.ranks)
    }

    /// Makes a rank's image ready to run. `mpi_state` is what its stubs hand to each call.
    ///
    /// # Safety
    /// The arena was mapped for this rank, and nothing else uses its image.
    pub(super) unsafe fn relocate(&self, rank: usize, mpi_state: usize) {
        if rank.is_multiple_of(self.copies) {
            self.copy_variables(rank..self.ranks.min(rank + self.copies));
        }
        let start = self.base(rank);
        for &(at, target) in &self.image.relocations {
            let value = match target {
                Target::Absolute(value) => value,
                Target::Relative(offset) => start.wrapping_add(offset),
                Target::MpiState => mpi_state,
                // SAFETY: the program says that a resolver is there, and all else is relocated.
                Target::Ifunc(offset) => unsafe {
                    let resolver = pointer::<c_void>(start.wrapping_add(offset));
                    std::mem::transmute::<*mut c_void, extern "C" fn() -> usize>(resolver)()
                },
            };
            // SAFETY: linking has checked that the word is within the image.
            unsafe { pointer::<usize>(start + at).write_unaligned(value) };
        }
        for &(at, from, size) in &self.image.copy_relocations {
            let from = match from {
                Target::Relative(offset) => start + offset,
                Target::Absolute(address @ 1..) => address,
                _ => continue,
            };
            // SAFETY: linking has checked the place in the image, and the original is the variable
            // of that size that the program was linked against.
            unsafe { std::ptr::copy(pointer::<u8>(from), pointer(start + at), size) };
        }
    }

    /// Gives these ranks their own pages of variables. Otherwise the first to run would map its
    /// neighbours' for reading, and each copy would then have to interrupt the other cores.
    fn copy_variables(&self, ranks: Range<usize>) {
        for page in ranks.flat_map(|rank| self.written.iter().map(move |at| self.base(rank) + at)) {
            // SAFETY: the page is mapped for writing, and this changes no byte, whoever else writes.
            let byte = unsafe { AtomicU8::from_ptr(pointer(page)) };
            // Unlike an `or` with 0, the compiler cannot make a load of this.
            let _ = byte.compare_exchange(0, 0, Relaxed, Relaxed);
        }
    }
}

impl Drop for Arena<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and the ranks, which borrowed `self`, have ended.
        unsafe { libc::munmap(pointer(self.mapping), self.length) };
    }
}

/// Lets code run on the `bytes` of stack below the caller.
///
/// # Safety
/// The caller's stack has that many bytes left, to within two pages.
#[inline(always)]
pub(super) unsafe fn make_stack_executable(bytes: usize) {
    let top = (&raw const bytes).addr().next_multiple_of(PAGE);
    let length = (bytes / PAGE).saturating_sub(2) * PAGE;
    // SAFETY: the range is within the caller's stack, and loses no access.
    unsafe { libc::mprotect(pointer(top - length), length, ALL_ACCESS) };
}

/// A file in memory that holds so many copies of the image, not yet relocated.
fn template(image: &Image, copies: usize, patches: &[(usize, Vec<u8>)]) -> io::Result<File> {
    let file = file_in_memory(c"midplane image", copies * image.size)?;
    for start in (0..copies).map(|copy| copy * image.size) {
        for (at, bytes) in image.contents.iter().chain(patches) {
            file.write_all_at(bytes, (start + at) as u64)?;
        }
    }
    Ok(file)
}

/// # Safety
/// With `MAP_FIXED`, the range must be the caller's own, and unused.
unsafe fn map(
    at: usize,
    length: usize,
    access: c_int,
    kind: c_int,
    file: c_int,
) -> io::Result<usize> {
    let kind = kind | libc::MAP_PRIVATE | libc::MAP_NORESERVE;
    // SAFETY: the caller has promised it.
    match unsafe { libc::mmap(pointer(at), length, access, kind, file, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.expose_provenance()),
    }
}
