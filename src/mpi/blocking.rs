//! Blocking sends and receives of contiguous bytes, for Rust's slices and C's predefined datatypes.
//!
//! These are the commonest calls. They make the same calls of the protocol as any other send or
//! receive, but need no [`RawRequest`], and pass on nothing that has a destructor. So their
//! arguments stay in registers on the whole way.

#![allow(unsafe_code, reason = "lending borrowed buffers to the protocol")]

use super::{Backend, Comm, Process, RawRequest, Source, Status, Tag};
use crate::error::Result;
use crate::protocol::{ElementType, Header, Loan, Room};
use crate::sim::RequestId;

impl Comm {
    /// Sends, and waits until the buffer may be used again (MPI 4.1, section 3.2.1).
    #[inline(always)]
    pub(crate) fn send_blocking(
        &self,
        call: &'static str,
        send @ (data, to, tag): (&[u8], usize, i32),
        element: &'static ElementType,
        synchronous: bool,
    ) -> Result<()> {
        let envelope = self.envelope(call, to, tag)?;
        if let Some(done) = self.native_send(call, send, synchronous) {
            return done;
        }
        let (header, to) =
            (Header { envelope, length: data.len(), element }, self.peers.world_rank(to));
        // SAFETY: an eager send ends the loan as it starts. Any other has been retired or abandoned
        // by the time that `wait_for_send` returns or unwinds.
        let loan = unsafe { Loan::new(data) };
        let id = self.process.endpoint().send(header, to, loan, synchronous)?;
        match id {
            Some(id) => self.wait_for_send(call, id),
            None => {
                self.native_flush();
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn wait_for_send(&self, call: &'static str, id: RequestId) -> Result<()> {
        RawRequest::new(&self.process, id).wait(call).map(drop)
    }

    /// Receives into `buffer` (MPI 4.1, section 3.2.4).
    #[inline(always)]
    pub(crate) fn receive_blocking(
        &self,
        call: &'static str,
        (buffer, from, tag): (&mut [u8], Source, Tag),
        element: &'static ElementType,
    ) -> Result<Status> {
        let (pattern, process) = (self.pattern(call, from, tag)?, &*self.process);
        if let Some(done) = self.native_recv(None, buffer, element, pattern) {
            return done;
        }
        let (wanted, from) = (
            Header { envelope: pattern, length: buffer.len(), element },
            self.world_source(pattern),
        );
        // SAFETY: the request is retired below, or else `Unfinished` abandons it.
        let room = unsafe { Room::new(buffer) };
        let id = process.endpoint().receive(wanted, from, room);
        let unfinished = Unfinished(process, id);
        process.wait_all(call, std::iter::once(id))?;
        std::mem::forget(unfinished);
        let header = process.endpoint().retire_in_place(id)?.header;
        process.compare_types(&header, from, element);
        Ok(Status::of(&header))
    }
}

/// Gives a request up if its wait fails or unwinds.
struct Unfinished<'a>(&'a Process, RequestId);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.endpoint().abandon(self.1);
    }
}
