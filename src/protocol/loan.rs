//! Ranks' buffers, lent to the protocol so that a long message is copied only once.
//!
//! A loan sits in one of its rank's requests. So it is used either by that rank, or by the event
//! loop while no rank runs at all.

#![allow(unsafe_code, reason = "borrows that last until a request is retired")]

use std::ptr::NonNull;

/// Bytes to send.
#[derive(Debug)]
pub(crate) struct Loan(NonNull<[u8]>);

/// Bytes to receive into.
#[derive(Debug)]
pub(crate) struct Room(NonNull<[u8]>);

// SAFETY: a loan stands for a `&[u8]`, which is `Send`.
unsafe impl Send for Loan {}
// SAFETY: a room stands for a `&mut [u8]`, which is `Send`.
unsafe impl Send for Room {}

impl Loan {
    /// # Safety
    /// `bytes` must stay borrowed until the request that holds the loan is retired or abandoned.
    pub(crate) unsafe fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the maker keeps the bytes borrowed for as long as the loan exists.
        unsafe { self.0.as_ref() }
    }
}

impl Room {
    /// # Safety
    /// `bytes` must stay borrowed until the request that holds the room is retired or abandoned.
    pub(crate) unsafe fn new(bytes: &mut [u8]) -> Self {
        Self(bytes.into())
    }

    /// Copies `data` to the start.
    #[inline]
    pub(super) fn fill(mut self, data: &[u8]) {
        // SAFETY: the maker keeps the bytes borrowed, uniquely, for as long as the room exists.
        let bytes = unsafe { self.0.as_mut() };
        // SAFETY: both have that length. They can overlap if the ranks' memory is folded.
        unsafe { bytes[..data.len()].as_mut_ptr().copy_from(data.as_ptr(), data.len()) };
    }
}
