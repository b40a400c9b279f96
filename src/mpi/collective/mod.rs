//! Collective operations.

/// The algorithms forced on a communicator, and the one that ran last.
#[derive(Debug, Default)]
pub(super) struct Choices;
