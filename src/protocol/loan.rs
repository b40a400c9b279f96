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

    #[inline]
    pub(super) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Cuts the copying of `data` into pieces of so many bytes, which can be made in any order.
    pub(super) fn pieces(self, data: Loan, bytes: usize) -> impl Iterator<Item = (Loan, Self)> {
        let length = data.0.len();
        assert!(length <= self.0.len());
        (0..length).step_by(bytes).map(move |start| {
            // SAFETY: the piece is within both, and no other piece has any of it.
            let piece = |all: NonNull<[u8]>| unsafe {
                NonNull::slice_from_raw_parts(
                    all.cast::<u8>().add(start),
                    bytes.min(length - start),
                )
            };
            (Loan(piece(data.0)), Self(piece(self.0)))
        })
    }

    /// Copies `data` to the start.
    #[inline]
    pub(super) fn fill(&mut self, data: &[u8]) {
        // SAFETY: the maker keeps the bytes borrowed, uniquely, for as long as the room exists.
        let bytes = unsafe { self.0.as_mut() };
        // SAFETY: both have that length. They can overlap if the ranks' memory is folded.
        unsafe { bytes[..data.len()].as_mut_ptr().copy_from(data.as_ptr(), data.len()) };
    }
}
