//! The buffers of sends and receives, as bytes: where a Rust slice and a datatype's memory meet.
//!
//! Contiguous bytes are lent to the protocol, so that a long message is copied only once. The
//! lifetime of the loan passes from the buffer to the [`RawRequest`](super::RawRequest).

#![allow(unsafe_code, reason = "lending borrowed buffers to the protocol")]

use std::marker::PhantomData;

use super::Memory;
use super::element::{Element, bytes_of, bytes_of_mut};
use crate::network::Payload;
use crate::protocol::{Buffer, ElementType, Envelope, Header, Loan, Room};

/// The data of a send.
pub(crate) struct SendBuffer<'a> {
    pub(super) data: Buffer,
    /// Whether the data is a copy that has closed a datatype's gaps. The send pays for that.
    pub(super) is_packed: bool,
    length: usize,
    element: &'static ElementType,
    loan: PhantomData<&'a [u8]>,
}

/// Where a receive puts its message.
pub(crate) struct RecvBuffer<'a> {
    pub(super) room: Buffer,
    /// A buffer that a datatype describes. If it has gaps there is no room, and the message is
    /// unpacked into it when the request is finished.
    pub(super) memory: Option<Memory>,
    capacity: usize,
    element: &'static ElementType,
    loan: PhantomData<&'a mut [u8]>,
}

impl<'a> SendBuffer<'a> {
    #[inline]
    fn new(data: Buffer, length: usize, element: &'static ElementType) -> Self {
        Self { data, is_packed: false, length, element, loan: PhantomData }
    }

    #[inline]
    pub(crate) fn bytes(bytes: &'a [u8], element: &'static ElementType) -> Self {
        // SAFETY: the buffer, and then its request, keeps `bytes` borrowed until the protocol's
        // request is retired or abandoned. An eager send ends the loan as it starts.
        Self::new(Buffer::Lent(unsafe { Loan::new(bytes) }), bytes.len(), element)
    }

    #[inline]
    pub(crate) fn slice<T: Element>(data: &'a [T]) -> Self {
        Self::bytes(bytes_of(data), ElementType::of::<T>())
    }

    #[inline]
    pub(super) fn header(&self, envelope: Envelope) -> Header {
        Header { envelope, length: self.length, element: self.element }
    }
}

impl SendBuffer<'static> {
    /// Bytes that the send owns, or shares with others on the host.
    #[inline]
    pub(crate) fn shared(data: Payload, element: &'static ElementType) -> Self {
        let length = data.len();
        Self::new(Buffer::Shared(data), length, element)
    }

    /// No data, for a dry run. The message counts as `length` bytes all the same.
    pub(crate) fn blank(length: usize, element: &'static ElementType) -> Self {
        Self::new(Buffer::None, length, element)
    }

    #[inline]
    pub(crate) fn memory(memory: &Memory) -> Self {
        let element = memory.datatype().element();
        match memory.contiguous() {
            Some(bytes) => {
                // SAFETY: whoever made the memory keeps it valid for as long as its operation lasts.
                Self::new(Buffer::Lent(unsafe { Loan::new(bytes) }), bytes.len(), element)
            }
            None => {
                let is_packed = memory.start().is_none();
                Self { is_packed, ..Self::shared(memory.pack().into(), element) }
            }
        }
    }
}

impl<'a> RecvBuffer<'a> {
    #[inline]
    fn new(room: Buffer, capacity: usize, element: &'static ElementType) -> Self {
        Self { room, memory: None, capacity, element, loan: PhantomData }
    }

    #[inline]
    pub(crate) fn bytes(bytes: &'a mut [u8], element: &'static ElementType) -> Self {
        let capacity = bytes.len();
        // SAFETY: the buffer, and then its request, keeps `bytes` borrowed until the protocol's
        // request is retired or abandoned.
        Self::new(Buffer::Room(unsafe { Room::new(bytes) }), capacity, element)
    }

    #[inline]
    pub(crate) fn slice<T: Element>(buffer: &'a mut [T]) -> Self {
        Self::bytes(bytes_of_mut(buffer), ElementType::of::<T>())
    }

    #[inline]
    pub(super) fn header(&self, pattern: Envelope) -> Header {
        Header { envelope: pattern, length: self.capacity, element: self.element }
    }
}

impl RecvBuffer<'static> {
    /// No buffer. The receive takes a message of any length, and its completion has the data.
    #[inline]
    pub(crate) fn unbounded(element: &'static ElementType) -> Self {
        Self::new(Buffer::None, usize::MAX, element)
    }

    /// No buffer, for a dry run. The receive takes a message of up to `capacity` bytes.
    pub(crate) fn blank(capacity: usize, element: &'static ElementType) -> Self {
        Self::new(Buffer::None, capacity, element)
    }

    #[inline]
    pub(crate) fn memory(mut memory: Memory) -> Self {
        let (capacity, element) = (memory.size(), memory.datatype().element());
        // SAFETY: whoever made the memory keeps it valid for as long as its operation lasts.
        let room = memory.contiguous_mut().map(|bytes| Buffer::Room(unsafe { Room::new(bytes) }));
        Self { memory: Some(memory), ..Self::new(room.unwrap_or_default(), capacity, element) }
    }
}
