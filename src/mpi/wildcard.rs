//! What a receive can ask for: one source or tag, or any (MPI 4.1, section 3.2.4).

/// Stands for any source, or for any tag, in a receive or a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Where a receive takes its message from. Pass a rank, [`Any`], or the `Option` of a rank that
/// [`Cart::shift`](crate::Cart::shift) gives.
///
/// `None` is `MPI_PROC_NULL` (MPI 4.1, section 3.10): the receive is complete at once, and leaves its
/// buffer alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub(super) Option<usize>);

/// The tag that a receive asks for. Pass a number that is not negative, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(super) Option<i32>);

impl Source {
    /// No communicator has this rank, and a subtraction that wraps round does not give it.
    pub(super) const NULL: Self = Self(Some(usize::MAX / 2));
}

impl From<Option<usize>> for Source {
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::NULL, Self::from)
    }
}

impl From<usize> for Source {
    fn from(rank: usize) -> Self {
        Self(Some(rank))
    }
}

impl From<Any> for Source {
    fn from(_: Any) -> Self {
        Self(None)
    }
}

impl From<i32> for Tag {
    fn from(tag: i32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    fn from(_: Any) -> Self {
        Self(None)
    }
}
