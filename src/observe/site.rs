//! Where in a program a call was made.

use std::panic::Location;

/// A place in the user's program. It becomes a file and a line only when it is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Site {
    #[default]
    Unknown,
    Rust(&'static Location<'static>),
    /// Where a call returns to, as an offset in the file of a C or Fortran program.
    Address(u64),
}

impl Site {
    /// The first caller that is not `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub(crate) fn caller() -> Self {
        Self::Rust(Location::caller())
    }
}

/// A call that the user made. The name is empty between calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct UserCall {
    pub name: &'static str,
    pub site: Site,
}
