//! Buffered sends, whose copies take room until they have left.

use std::collections::VecDeque;

use super::detached::Mode;
use super::{Comm, Detached, Memory};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Outbox {
    free: usize,
    /// With their sizes.
    waiting: VecDeque<(Detached, usize)>,
}

impl Outbox {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { free: capacity, waiting: VecDeque::new() }
    }

    /// Sends from a copy, without waiting for the receiver. Says whether there was room.
    pub(crate) fn send(
        &mut self,
        comm: &Comm,
        call: &'static str,
        data: &Memory,
        to: usize,
        tag: i32,
    ) -> Result<bool> {
        let size = data.size();
        // Looking only when the list would grow keeps the cost of a send constant.
        if size > self.free || self.waiting.len() == self.waiting.capacity() {
            comm.catch_up(call)?;
            self.waiting.retain(|(send, size)| {
                self.free += if send.is_done() { *size } else { 0 };
                !send.is_done()
            });
        }
        if size > self.free {
            return Ok(false);
        }
        comm.process.endpoint().use_own_buffer();
        self.waiting.push_back((Detached::send(comm, call, data, to, tag, Mode::Copied)?, size));
        self.free -= size;
        Ok(true)
    }

    /// Waits until every message has left.
    pub(crate) fn flush(&mut self, call: &'static str) -> Result<()> {
        while let Some((mut send, size)) = self.waiting.pop_front() {
            self.free += size;
            send.wait(call)?;
        }
        Ok(())
    }
}
