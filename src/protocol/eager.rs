//! The data that travels with an eager message.

use std::ops::Deref;

use super::Buffer;
use crate::network::Payload;

/// A spare record keeps memory for up to this many bytes.
const MOST_KEPT: usize = 4 << 10;

/// It lies in a message's record, and is reused with that.
#[derive(Debug)]
pub(super) enum EagerData {
    /// A few bytes in place, or bytes that the sender has handed over.
    Held(Payload),
    /// A copy of the sender's buffer.
    Copied(Vec<u8>),
}

impl EagerData {
    /// Takes the data of a send, and so ends its loan. It must be empty.
    #[inline(always)]
    pub(super) fn fill(&mut self, data: Buffer) {
        let Buffer::Lent(loan) = data else {
            *self = Self::Held(data.into_shared());
            return;
        };
        let bytes = loan.bytes();
        match self {
            Self::Copied(copy) => copy.extend_from_slice(bytes),
            Self::Held(payload) => match payload.copy_in_place(bytes) {
                true => {}
                false => *self = Self::Copied(bytes.to_vec()),
            },
        }
    }

    /// Gives the data up, and leaves it empty.
    #[inline]
    pub(super) fn take(&mut self) -> Payload {
        match std::mem::take(self) {
            Self::Held(payload) => payload,
            Self::Copied(copy) => copy.into(),
        }
    }

    /// Empties it, and keeps the memory of a short copy.
    #[inline]
    pub(super) fn clear(&mut self) {
        match self {
            Self::Held(Payload::Inline { length, .. }) => *length = 0,
            Self::Copied(copy) if copy.capacity() <= MOST_KEPT => copy.clear(),
            _ => *self = Self::default(),
        }
    }
}

impl Default for EagerData {
    #[inline]
    fn default() -> Self {
        Self::Held(Payload::default())
    }
}

impl Deref for EagerData {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Held(payload) => payload,
            Self::Copied(copy) => copy,
        }
    }
}
