//! Traffic between an endpoint and the file server.

/// Which way an errand goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heading {
    /// A call, to the file server.
    Out,
    /// Its answer.
    Back,
}

/// One call or one answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Errand {
    pub member: u32,
    pub heading: Heading,
    /// The bytes to move, with those that say what the call is. Never zero.
    pub length: usize,
    /// Names it for random draws; the same in every run.
    pub identity: u64,
}
