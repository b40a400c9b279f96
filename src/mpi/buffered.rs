//! The space that buffered sends take until their messages have left (MPI 4.1, section 3.6).

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;

use super::{Comm, Memory, RawRequest, SendBuffer, SendMode};
use crate::error::Result;

/// Accounts for an attached buffer. The copies themselves are the library's own.
#[derive(Default)]
pub(crate) struct BufferSpace {
    free: usize,
    /// The sends that may still take space, oldest first, each with its size. A flush that is
    /// under way shares them.
    sends: VecDeque<(Rc<RawRequest<'static>>, usize)>,
}

impl BufferSpace {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { free: capacity, sends: VecDeque::new() }
    }

    /// Starts a buffered send if there is space for it, and says whether there was.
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
        if size > self.free || self.sends.len() == self.sends.capacity() {
            comm.process.progress(call)?;
            self.sends.retain(|(send, size)| {
                self.free += if send.is_done() { *size } else { 0 };
                !send.is_done()
            });
        }
        if size > self.free {
            return Ok(false);
        }
        let envelope = comm.envelope(call, to, tag)?;
        let send = comm.start_send(envelope, SendBuffer::memory(data), to, SendMode::Buffered)?;
        self.sends.push_back((Rc::new(send), size));
        self.free -= size;
        Ok(true)
    }

    /// Waits until every message has left. Other threads may use the space meanwhile.
    pub(crate) fn flush(space: &RefCell<Self>, comm: &Comm, call: &'static str) -> Result<()> {
        let oldest = || {
            let Self { free, sends } = &mut *space.borrow_mut();
            sends.pop_front().inspect(|(_, size)| *free += size)
        };
        while let Some((send, _)) = oldest() {
            comm.process.wait_for_all(call, std::iter::once(send.awaited()))?;
        }
        Ok(())
    }

    /// Starts a flush of the messages that wait now. Later ones do not delay it.
    pub(crate) fn start_flush(&self, comm: &Comm, call: &'static str) -> RawRequest<'static> {
        let sends: Vec<_> = self.sends.iter().map(|(send, _)| send.clone()).collect();
        let process = comm.process.clone();
        RawRequest::task(comm, async move {
            for send in sends {
                poll_fn(|_| process.poll_all(call, send.id().into_iter())).await?;
            }
            Ok(())
        })
    }
}
