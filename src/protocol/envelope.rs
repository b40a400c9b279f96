//! What a message says about itself: its envelope (MPI 4.1, section 3.2.3), length and type.

use std::any::type_name;

use crate::sim::{Instant, RequestId};

/// In a pattern, matches every source.
pub(crate) const ANY_SOURCE: u32 = u32::MAX;
/// In a pattern, matches every tag.
pub(crate) const ANY_TAG: i32 = i32::MIN;
/// The context of a recall, which cancels a send; and of the outcome of a cancelled request.
pub(super) const RECALL: u64 = u64::MAX;

/// What messages are matched by. A receive's pattern is an envelope that may have wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Envelope {
    /// Keeps communicators apart, and the collectives on one from its other messages.
    pub context: u64,
    /// The sender's rank in the communicator.
    pub source: u32,
    /// Negative in the messages of collectives.
    pub tag: i32,
}

impl Envelope {
    /// Whether this pattern matches a message.
    #[inline]
    pub(super) fn accepts(&self, message: &Self) -> bool {
        (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
            && self.context == message.context
    }

    /// The four patterns that match this message.
    pub(super) fn patterns(self) -> [Self; 4] {
        let any_source = Self { source: ANY_SOURCE, ..self };
        [self, any_source, Self { tag: ANY_TAG, ..self }, Self { tag: ANY_TAG, ..any_source }]
    }
}

/// The type of a message's elements. It is known by its name and size, which mean the same in
/// every process.
#[derive(Debug)]
pub(crate) struct ElementType {
    pub size: usize,
    pub name: fn() -> &'static str,
    /// For a datatype's bytes: the runs of values that they repeat. Empty if they may be anything.
    pub signature: &'static [Values],
}

/// A run of values of one predefined datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Values {
    pub name: &'static str,
    pub size: usize,
    pub count: usize,
}

impl ElementType {
    /// Stands for the type of a message that has come from a real MPI, which does not carry one.
    pub(crate) const UNTYPED: &Self =
        &Self { size: usize::MAX, name: || "bytes of another type", signature: &[] };

    pub(crate) const fn of<T: 'static>() -> &'static Self {
        const { &Self { size: size_of::<T>(), name: type_name::<T>, signature: &[] } }
    }

    pub(crate) fn is_untyped(&self) -> bool {
        self.size == Self::UNTYPED.size
    }

    /// Whether both are the same Rust type. All datatypes are `u8`, whatever their signatures.
    #[inline]
    pub(super) fn is_same_type(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.size == other.size && (self.name)() == (other.name)())
    }
}

/// A message, but for its data. In a receive that has not matched: what it can take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub envelope: Envelope,
    /// In bytes.
    pub length: usize,
    pub element: &'static ElementType,
}

impl Default for Header {
    fn default() -> Self {
        Self::empty(Envelope::default())
    }
}

impl Header {
    /// The header of a request that moves no message.
    #[inline]
    pub(super) fn empty(envelope: Envelope) -> Self {
        Self { envelope, length: 0, element: ElementType::of::<u8>() }
    }

    /// The message that asks to cancel this one, whose request is `send`.
    pub(super) fn recall(&self, send: RequestId) -> Self {
        Self::empty(Envelope { context: RECALL, tag: -1 - send.get() as i32, ..self.envelope })
    }

    /// The message that asks to cancel a send which has no request, and so is named by when it began.
    pub(super) fn late_recall(sent: Instant) -> Self {
        let (high, low) = ((sent.as_picos() >> 32) as i32 & i32::MAX, sent.as_picos() as u32);
        Self::empty(Envelope { context: RECALL, source: low, tag: -1 - high })
    }

    /// The answer to a late recall that has dropped this eager message.
    pub(super) fn dropped(&self) -> Self {
        Self { envelope: Envelope { context: RECALL, source: 0, tag: 0 }, ..*self }
    }

    /// Whether it is such an answer. The tag of a recall itself is negative.
    pub(super) fn is_dropped(&self) -> bool {
        self.is_cancelled() && self.envelope.tag == 0
    }

    /// The sender's request that this message asks to cancel, if it is a recall.
    #[inline]
    pub(super) fn recalled(&self) -> Option<RequestId> {
        (self.envelope.context == RECALL).then(|| RequestId::new((-1 - self.envelope.tag) as u32))
    }

    /// Whether this is the outcome of a request that was cancelled.
    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.envelope.context == RECALL
    }

    /// The length in elements.
    pub(crate) fn count(&self) -> usize {
        self.length.checked_div(self.element.size).unwrap_or(0)
    }

    /// Whether this receive can take `message`. An empty message has every type.
    #[inline]
    pub(super) fn holds(&self, message: &Self) -> bool {
        message.length <= self.length && self.reads(message)
    }

    #[inline]
    pub(super) fn reads(&self, message: &Self) -> bool {
        self.element.is_same_type(message.element) || message.length == 0
    }
}
