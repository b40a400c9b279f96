//! Ordered sets of ranks.

/// An ordered set of the world's ranks.
#[derive(Clone, Debug)]
pub struct Group(usize);

impl Group {
    pub(super) fn world(size: usize) -> Self {
        Self(size)
    }

    /// How many members it has.
    pub fn size(&self) -> usize {
        self.0
    }

    pub(super) fn world_rank(&self, member: usize) -> u32 {
        member as u32
    }
}
