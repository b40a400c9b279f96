//! The data of a message or of a collective.

use std::ops::Deref;

use bytes::Bytes;

/// As much as fits in the room that a `Bytes` takes anyway.
const INLINE: usize = 23;

/// Bytes that are cheap to pass on. A few are held in place, which spares the commonest messages
/// an allocation, and the ranks of a collective a count that all cores write to.
#[derive(Clone, Debug)]
pub(crate) enum Payload {
    Inline { bytes: [u8; INLINE], length: u8 },
    Shared(Bytes),
}

impl Payload {
    #[inline]
    pub(crate) fn copy(data: &[u8]) -> Self {
        if data.len() > INLINE {
            return Self::Shared(Bytes::copy_from_slice(data));
        }
        let mut bytes = [0; INLINE];
        bytes[..data.len()].copy_from_slice(data);
        Self::Inline { bytes, length: data.len() as u8 }
    }

    /// Becomes a copy of `data`, if both are short enough to be held in place. Says whether it has.
    #[inline]
    pub(crate) fn copy_in_place(&mut self, data: &[u8]) -> bool {
        let Self::Inline { bytes, length } = self else { return false };
        let Some(room) = bytes.get_mut(..data.len()) else { return false };
        room.copy_from_slice(data);
        *length = data.len() as u8;
        true
    }
}

impl Default for Payload {
    #[inline]
    fn default() -> Self {
        Self::Inline { bytes: [0; INLINE], length: 0 }
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Deref for Payload {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { bytes, length } => &bytes[..usize::from(*length)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl From<Bytes> for Payload {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        if bytes.len() > INLINE { Self::Shared(bytes) } else { Self::copy(&bytes) }
    }
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<Payload> for Bytes {
    fn from(payload: Payload) -> Self {
        match payload {
            Payload::Shared(bytes) => bytes,
            inline => Self::copy_from_slice(&inline),
        }
    }
}
