//! Records that a rank keeps for reuse, so that steady traffic allocates nothing.

use super::frame::Message;
use crate::network::Join;
use crate::sim::prefetch;

/// Enough for the faces, edges and corners of a halo. A rank that mostly receives frees the rest.
const MOST_MESSAGES: u32 = 26;

/// A message's record ends with its receiver, which uses it for a send of its own.
#[derive(Debug, Default)]
pub(super) struct Spares {
    /// The one that came last, and so is most likely in the cache. Each leads to the one before.
    message: Option<Box<Message>>,
    messages: u32,
    join: Option<Box<Join>>,
}

impl Spares {
    /// A record that has no data. Its other fields are stale.
    #[inline(always)]
    pub(super) fn message(&mut self) -> Box<Message> {
        let Some(mut message) = self.message.take() else { return new_message() };
        std::mem::swap(&mut self.message, &mut message.next_spare);
        self.messages -= 1;
        message
    }

    #[inline]
    pub(super) fn keep_message(&mut self, mut message: Box<Message>) {
        if self.messages < MOST_MESSAGES {
            message.data.clear();
            (message.next_spare, self.messages) = (self.message.take(), self.messages + 1);
            self.message = Some(message);
        }
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        self.message.as_deref().map(prefetch);
        self.join.as_deref().map(prefetch);
    }

    #[inline(always)]
    pub(super) fn box_join(&mut self, join: Join) -> Box<Join> {
        let Some(mut spare) = self.join.take() else { return Box::new(join) };
        *spare = join;
        spare
    }

    /// Takes a join out of its box, and keeps the box.
    #[inline(always)]
    pub(super) fn unbox_join(&mut self, mut boxed: Box<Join>) -> Join {
        let join = Join { data: std::mem::take(&mut boxed.data), ..*boxed };
        self.join = Some(boxed);
        join
    }
}

#[inline(never)]
fn new_message() -> Box<Message> {
    Box::default()
}
