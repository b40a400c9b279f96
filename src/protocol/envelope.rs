//! What a message says about itself.

use std::any::{TypeId, type_name};

/// In a pattern, matches every source.
pub(crate) const ANY_SOURCE: u32 = u32::MAX;
/// In a pattern, matches every tag.
pub(crate) const ANY_TAG: i32 = i32::MIN;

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

/// The type of a message's elements.
#[derive(Debug)]
pub(crate) struct ElementType {
    pub id: TypeId,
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
    pub(crate) const fn of<T: 'static>() -> &'static Self {
        const {
            &Self {
                id: TypeId::of::<T>(),
                size: size_of::<T>(),
                name: type_name::<T>,
                signature: &[],
            }
        }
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

impl Header {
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
        self.element.id == message.element.id || message.length == 0
    }
}
