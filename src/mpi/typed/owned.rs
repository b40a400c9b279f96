//! Non-blocking sends and receives that own their buffer, and so need no scope.
//!
//! The request holds the vector, and lends its contents to the protocol. Moving the request does not
//! move those, and forgetting it leaks them too, so the loan never dangles.

#![allow(unsafe_code, reason = "lending a buffer that the request itself holds")]

use super::Request;
use crate::error::Result;
use crate::mpi::{Comm, Element, RecvBuffer, SendBuffer, SendMode, Source, Status, Tag};

/// # Requests that own their buffer
impl Comm {
    /// Starts a send of `data` to a rank, or to `None`. Its request gives the vector back.
    ///
    /// The request can live in a struct from one step to the next. To send what is only borrowed,
    /// use a [`scope`](Self::scope).
    ///
    /// ```
    /// use midplane::{Machine, wait_any};
    ///
    /// "bgl:3x1x1".parse::<Machine>()?.run(|world| {
    ///     let peers = [1, 2].map(|by| (world.rank() + by) % 3);
    ///     let (mut sends, mut receives) = (Vec::new(), Vec::new());
    ///     for peer in peers {
    ///         receives.push(world.irecv(vec![0.0; 1000], peer, 0)?);
    ///         sends.push(world.isend(vec![world.rank() as f64; 1000], peer, 0)?);
    ///     }
    ///     while !receives.is_empty() {
    ///         // One face is used while the other still arrives.
    ///         let (_, (face, status)) = wait_any(&mut receives)?;
    ///         assert_eq!(face, [status.source() as f64; 1000]);
    ///     }
    ///     midplane::wait_all(sends).map(drop)
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn isend<T: Element>(
        &self,
        data: Vec<T>,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<'_, (Vec<T>, Status)>> {
        let _call = self.enter("isend");
        // SAFETY: the request keeps `data` untouched until it has ended the loan.
        let lent = unsafe { std::slice::from_raw_parts(data.as_ptr(), data.len()) };
        let (buffer, envelope) = (SendBuffer::slice(lent), (to.into(), tag));
        let (send, status) = self.start_send_to("isend", buffer, envelope, SendMode::Standard)?;
        let request = match send.id() {
            Some(_) => Request::owned(self, send),
            None => Request::sent(self, status),
        };
        Ok(request.map(|status| (data, status)))
    }

    /// Starts a [`recv`](Self::recv) into `buffer`. Its request gives the vector back with the length
    /// that it had, and the status says how much of it the message has filled.
    #[track_caller]
    pub fn irecv<T: Element>(
        &self,
        mut buffer: Vec<T>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<'_, (Vec<T>, Status)>> {
        let _call = self.enter("irecv");
        // SAFETY: the request keeps `buffer` untouched until it has ended the loan.
        let lent = unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr(), buffer.len()) };
        let receive =
            self.start_receive("irecv", RecvBuffer::slice(lent), from.into(), tag.into())?;
        Ok(Request::owned(self, receive).map(|status| (buffer, status)))
    }
}
