//! What a receive or a probe learns of its message (MPI 4.1, section 3.2.5).

use crate::error::{Error, Result};
use crate::protocol::{ElementType, Header};

/// Describes a message. The status of a send describes the message sent, and that of a
/// collective is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    source: u32,
    tag: i32,
    bytes: usize,
    element_size: usize,
}

impl Status {
    /// The status of a receive from no rank, and of a send to none.
    pub(super) const NULL: Self = Self { source: u32::MAX, tag: 0, bytes: 0, element_size: 0 };

    #[inline]
    pub(super) fn of(header: &Header) -> Self {
        let (source, tag) = (header.envelope.source, header.envelope.tag);
        Self { source, tag, bytes: header.length, element_size: header.element.size }
    }

    /// The status of a file call, which has a length and no envelope.
    pub(super) fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Counts a message from a real MPI, which carries no type, in `element`s.
    pub(super) fn or_typed(self, element: &ElementType) -> Self {
        if self.is_typed() { self } else { Self { element_size: element.size, ..self } }
    }

    fn is_typed(&self) -> bool {
        self.element_size != ElementType::UNTYPED.size
    }

    /// For a message that is given its buffer after it has arrived: fails if that is too short.
    pub(super) fn check_fits(&self, buffer_bytes: usize) -> Result<()> {
        if self.bytes <= buffer_bytes {
            return Ok(());
        }
        let (sent, capacity) = (self.count(), buffer_bytes / self.element_size());
        Err(Error::Truncated { from: self.source(), tag: self.tag, sent, capacity })
    }

    /// The bytes of one element, to divide by: at least 1.
    pub(super) fn element_size(&self) -> usize {
        self.element_size.max(1)
    }

    /// The sender's rank in the communicator. After a receive from `None` it is `u32::MAX`, which
    /// no rank has.
    pub fn source(&self) -> usize {
        self.source as usize
    }

    /// The message's tag.
    pub fn tag(&self) -> i32 {
        self.tag
    }

    /// How many elements the message has.
    ///
    /// # Panics
    /// After a probe on a real MPI, where a message carries no type. Use [`bytes`](Self::bytes).
    #[track_caller]
    pub fn count(&self) -> usize {
        assert!(
            self.is_typed(),
            "a real MPI does not know the type of a probed message; use `bytes`, not `count`"
        );
        self.bytes.checked_div(self.element_size).unwrap_or(0)
    }

    /// How many bytes the message has.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
