//! Ends the process with advice when the host refuses memory, where Rust would abort.

#![allow(unsafe_code, reason = "a global allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt;
use std::sync::OnceLock;

use super::signal::exit_with;

/// The exit code for a job that is too big for the host.
const TOO_BIG: i32 = 2;

/// What ends the process instead of [`exit_with`], if it holds output that must be printed first.
pub(crate) static EXIT: OnceLock<fn(i32, fmt::Arguments) -> !> = OnceLock::new();

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// Calls a function that copes with an allocation that fails, as `try_reserve` does.
pub(crate) fn may_fail<T>(allocate: impl FnOnce() -> T) -> T {
    let before = MAY_FAIL.replace(true);
    let result = allocate();
    MAY_FAIL.set(before);
    result
}

/// Prints the message and ends the process, without allocating.
pub(crate) fn exit_out_of_memory(message: fmt::Arguments) -> ! {
    match EXIT.get() {
        Some(exit) => exit(TOO_BIG, message),
        None => exit_with(TOO_BIG, Some(message)),
    }
}

/// The system's allocator, with a message of midplane's when it fails.
#[derive(Debug)]
pub struct Allocator;

#[inline(always)]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        refused(size);
    }
    block
}

#[cold]
fn refused(size: usize) {
    if !MAY_FAIL.get() {
        exit_out_of_memory(format_args!(
            "out of memory: the host has refused {size} more bytes; use fewer ranks or a smaller \
             problem, lower --buffer-limit or --stack-size, or raise `ulimit -v`"
        ));
    }
}

// SAFETY: every call goes to the system's allocator, and its result comes back unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}
