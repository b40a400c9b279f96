//! What a program calls in place of `malloc` and its relatives. Each keeps glibc's contract.
//!
//! A new block comes from the thread's current heap. It comes from the C library if the thread has
//! none, or if that heap is full, so it is the C library that says when memory has run out. An old
//! block goes back to where its address says that it came from. If it is [folded](super::fold), that is
//! the calling rank's heap.

#![allow(unsafe_code, reason = "calls from C")]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{self, null_mut, with_exposed_provenance_mut as pointer};
use std::sync::atomic::Ordering::Relaxed;

use super::allocator::{ALIGNMENT, Allocator, NotABlock};
use super::fold::PERIOD;
use super::{Heap, redirect, region};
use crate::abi::RankHeap;
use crate::loader::crash::exit_process;
use crate::loader::glibc;
use crate::loader::image::PAGE;
use crate::loader::process::RankProcess;

thread_local! {
    /// The base of this thread's heap, or 0. Unlike a pointer, it may safely outlive the heap.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn set_current(base: usize) {
    CURRENT.set(base);
}

/// The address of the stand-in for a function that an image imports, if there is one.
pub(in crate::loader) fn replacement(name: &str) -> Option<usize> {
    let function = match name.strip_prefix("__libc_").unwrap_or(name) {
        "malloc" => malloc as *const (),
        "calloc" => calloc as _,
        "realloc" => realloc::<true> as _,
        "reallocarray" => reallocarray::<true> as _,
        "free" | "cfree" | "free_sized" | "free_aligned_sized" => free as _,
        "posix_memalign" => posix_memalign as _,
        "memalign" | "aligned_alloc" => memalign as _,
        "valloc" => valloc as _,
        "pvalloc" => pvalloc as _,
        "malloc_usable_size" => malloc_usable_size as _,
        "dlopen" => dlopen as _,
        _ => return None,
    };
    Some(function.expose_provenance())
}

/// The same for a shared library. What that allocates may outlive a run, so it gets no new block
/// from a rank's heap.
pub(super) fn library_replacement(name: &[u8]) -> Option<usize> {
    let function = match name {
        b"free" => free as *const (),
        b"realloc" => realloc::<false> as _,
        b"reallocarray" => reallocarray::<false> as _,
        b"malloc_usable_size" => malloc_usable_size as _,
        _ => return None,
    };
    Some(function.expose_provenance())
}

impl RankHeap for Heap {
    fn allocate(&self, size: usize, alignment: usize, is_zeroed: bool) -> Option<usize> {
        self.make_current();
        Some(allocate(size, alignment, is_zeroed).expose_provenance()).filter(|&block| block != 0)
    }

    unsafe fn release(&self, block: usize) {
        // SAFETY: the caller has promised it.
        unsafe { free(pointer(block)) }
    }
}

/// A new block, or null. `alignment` is a power of two.
#[inline(always)]
fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> *mut c_void {
    // SAFETY: a thread runs a rank's code only while that rank's run lasts.
    let heap = unsafe { region::find(CURRENT.get()) }.map(|(heap, _)| heap);
    match heap.and_then(|heap| Some((heap.allocate(size, alignment, is_zeroed)?, heap))) {
        Some((block, heap)) if size < heap.folds_from => pointer(block),
        Some((block, _)) => {
            let folded = fold(block, size);
            if is_zeroed {
                // SAFETY: the range is within the new block.
                unsafe { folded.write_bytes(0, size.min(PERIOD)) };
            }
            folded
        }
        None => from_library(heap, size, alignment, is_zeroed),
    }
}

/// The address in the fold for a block of a heap that folds.
#[cold]
fn fold(block: usize, size: usize) -> *mut c_void {
    // SAFETY: a thread runs a rank's code only while that rank's run lasts.
    let region = unsafe { region::containing(block) }.expect("the block is in a heap");
    let fold = region.fold.as_ref().expect("its heap folds");
    // A program may use all that `malloc_usable_size` gives, which is a little more.
    let size = size + 4 * ALIGNMENT;
    pointer(fold.open(block - region.rank_start(block), size).unwrap_or_else(|error| {
        let message = format_args!("cannot map folded memory ({error}); raise `ulimit -v`");
        exit_process(None, 1, message)
    }))
}

/// For an address in a fold: the block of the calling rank that it stands for. A thread that has no
/// heap cannot tell which that is, and gets null.
#[inline(never)]
fn unfold(address: *mut c_void) -> Option<*mut c_void> {
    // SAFETY: a folded block is used only while its run lasts.
    let region = unsafe { region::containing(address.addr()) }?;
    let range = &region.fold.as_ref()?.range;
    let (offset, heap) = (address.addr().checked_sub(range.start)?, CURRENT.get());
    Some(if heap == 0 { null_mut() } else { pointer(region.rank_start(heap) + offset) })
}

#[inline(never)]
fn from_library(
    full: Option<&Allocator>,
    size: usize,
    alignment: usize,
    is_zeroed: bool,
) -> *mut c_void {
    let mut block = null_mut();
    // SAFETY: these take any size, and only the new block is written.
    unsafe {
        if alignment <= ALIGNMENT {
            block = if is_zeroed { libc::calloc(1, size) } else { libc::malloc(size) };
        } else if libc::posix_memalign(&raw mut block, alignment, size) != 0 {
            block = fail(libc::ENOMEM);
        } else if is_zeroed {
            block.write_bytes(0, size);
        }
    }
    match full {
        Some(heap) if block.is_null() => heap.usage.refused.store(size, Relaxed),
        Some(heap) => heap.count_overflow(size),
        None => {}
    }
    block
}

fn fail(error: c_int) -> *mut c_void {
    // SAFETY: it is this thread's `errno`.
    unsafe { *glibc::errno_location() = error };
    null_mut()
}

/// The heap that a block came from, and its rank.
///
/// # Safety
/// If the block is a rank's, its run does not end while the result is in use.
#[inline(always)]
unsafe fn owner<'a>(block: *mut c_void) -> Option<(&'a Allocator, usize)> {
    // SAFETY: the caller has promised it.
    unsafe { region::find(block.addr()) }.filter(|(heap, _)| heap.has_reached(block.addr()))
}

/// Ends the process, as glibc does, since the heap can no longer be trusted.
#[cold]
fn refuse(call: &str, block: *mut c_void, rank: usize) -> ! {
    RankProcess::with_current(|process| {
        let message = format_args!(
            "rank {rank} called {call} on {block:p}, which is not an allocated block; look for a \
             double free, a pointer that malloc did not return, or a write past the end of a block"
        );
        exit_process(process.map(RankProcess::console), 1, message)
    })
}

extern "C" fn malloc(size: usize) -> *mut c_void {
    allocate(size, ALIGNMENT, false)
}

extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    count.checked_mul(size).map_or_else(|| fail(libc::ENOMEM), |it| allocate(it, ALIGNMENT, true))
}

extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    let alignment = alignment.checked_next_power_of_two();
    alignment.map_or_else(|| fail(libc::EINVAL), |alignment| allocate(size, alignment, false))
}

extern "C" fn valloc(size: usize) -> *mut c_void {
    memalign(PAGE, size)
}

extern "C" fn pvalloc(size: usize) -> *mut c_void {
    size.checked_next_multiple_of(PAGE).map_or_else(|| fail(libc::ENOMEM), |size| valloc(size))
}

/// # Safety
/// `result` is valid for a write.
unsafe extern "C" fn posix_memalign(
    result: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = memalign(alignment, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller has promised it.
    unsafe { result.write(block) };
    0
}

/// # Safety
/// The block is null, or is a rank's or the C library's and is no longer used.
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller has promised it.
    unsafe {
        match owner(block) {
            Some((heap, rank)) => {
                heap.free(block.addr()).unwrap_or_else(|NotABlock| refuse("free", block, rank));
            }
            // It is folded, or else a library's destructor frees it after its heap has gone.
            None if region::was_claimed(block.addr()) && region::find(block.addr()).is_none() => {
                unfold(block).into_iter().for_each(|own| free(own));
            }
            None => libc::free(block),
        }
    }
}

/// # Safety
/// As for [`free`].
unsafe extern "C" fn realloc<const IS_FOR_IMAGE: bool>(
    block: *mut c_void,
    size: usize,
) -> *mut c_void {
    if IS_FOR_IMAGE && block.is_null() {
        return malloc(size);
    }
    // SAFETY: the caller has promised it, and a copy is within both blocks.
    unsafe {
        let own = if owner(block).is_some() { block } else { unfold(block).unwrap_or(block) };
        let Some((heap, rank)) = owner(own) else { return libc::realloc(own, size) };
        if size == 0 {
            free(block);
            return null_mut();
        }
        let resized = if own == block && size < heap.folds_from {
            heap.resize(block.addr(), size)
        } else {
            let mut folded = null_mut();
            let placed = heap.resize_with(own.addr(), size, |placed, bytes| {
                folded = fold(placed, size);
                ptr::copy(block, folded, bytes.min(size).min(PERIOD));
            });
            placed.map(|placed| placed.and(Some(folded.expose_provenance())))
        };
        match resized {
            Ok(Some(resized)) => pointer(resized),
            Ok(None) => {
                let moved = from_library(Some(heap), size, ALIGNMENT, false);
                if !moved.is_null() {
                    ptr::copy_nonoverlapping(block, moved, size.min(malloc_usable_size(block)));
                    free(block);
                }
                moved
            }
            Err(NotABlock) => refuse("realloc", block, rank),
        }
    }
}

/// # Safety
/// As for [`free`].
unsafe extern "C" fn reallocarray<const IS_FOR_IMAGE: bool>(
    block: *mut c_void,
    count: usize,
    size: usize,
) -> *mut c_void {
    let Some(size) = count.checked_mul(size) else { return fail(libc::ENOMEM) };
    // SAFETY: the caller has promised it.
    unsafe { realloc::<IS_FOR_IMAGE>(block, size) }
}

/// # Safety
/// The block is null, or is a rank's or the C library's.
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller has promised it.
    unsafe {
        let block = unfold(block).unwrap_or(block);
        let Some((heap, rank)) = owner(block) else { return glibc::malloc_usable_size(block) };
        let size = heap.usable_size(block.addr());
        size.unwrap_or_else(|NotABlock| refuse("malloc_usable_size", block, rank))
    }
}

/// A library that the program loads may free the program's blocks too.
///
/// # Safety
/// The name is null or a C string.
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the caller has promised it.
    let handle = unsafe { libc::dlopen(name, flags) };
    if !handle.is_null() {
        // The same has worked when the run began, and the caller could do nothing about an error.
        let _ = redirect::loaded_libraries();
    }
    handle
}
