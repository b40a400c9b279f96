//! Blocking sends, receives and probes.

use crate::error::Result;
use crate::mpi::element::{bytes_of, bytes_of_mut, to_vec};
use crate::mpi::{
    Any, Backend, Comm, Completion, Element, RawRequest, RecvBuffer, SendBuffer, SendMode, Source,
    Status, Tag,
};
use crate::protocol::ElementType;

/// Messages between two ranks are matched in the order in which they were sent (MPI 4.1, section
/// 3.5). Tags are not negative.
impl Comm {
    /// Sends `data` to rank `to`, and returns when the buffer can be used again (MPI 4.1, section
    /// 3.2.1).
    ///
    /// A message within the machine's eager limit is buffered, and the call returns at once. A
    /// longer one waits for its receive, so two ranks that both send first will deadlock: use
    /// [`sendrecv`](Self::sendrecv) or a [`scope`](Self::scope).
    #[inline]
    #[track_caller]
    pub fn send<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("send");
        self.send_bytes("send", (bytes_of(data), to, tag), ElementType::of::<T>(), false)
    }

    /// A [`send`](Self::send) to a rank that may be missing, as at the edge of a grid. `None` is
    /// `MPI_PROC_NULL`: nothing is sent.
    #[track_caller]
    pub fn send_to<T: Element>(&self, data: &[T], to: Option<usize>, tag: i32) -> Result<()> {
        let _call = self.enter("send_to");
        match to {
            Some(to) => self.send(data, to, tag),
            None => self.null_status("send_to", tag.into()).map(drop),
        }
    }

    /// Sends, and returns only once the matching receive has been posted (MPI 4.1, section 3.4).
    #[track_caller]
    pub fn ssend<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("ssend");
        self.send_bytes("ssend", (bytes_of(data), to, tag), ElementType::of::<T>(), true)
    }

    /// Sends from a copy, and returns at once however long the message is. Unlike `MPI_Bsend`
    /// (MPI 4.1, section 3.6), it needs no attached buffer.
    #[track_caller]
    pub fn bsend<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("bsend");
        let envelope = self.envelope("bsend", to, tag)?;
        // Nobody waits for the request: a send goes on when that is dropped.
        self.start_send(envelope, SendBuffer::slice(data), to, SendMode::Buffered).map(drop)
    }

    /// Receives a message into the start of `buffer`, which may be longer than the message
    /// (MPI 4.1, section 3.2.4).
    ///
    /// ```
    /// use midplane::{Any, Machine};
    ///
    /// "bgl:2x1x1".parse::<Machine>()?.run(|world| {
    ///     if world.rank() == 0 {
    ///         return world.send(&[1.5, 2.5], 1, 7);
    ///     }
    ///     let mut buffer = [0.0; 4];
    ///     let status = world.recv(&mut buffer, Any, Any)?;
    ///     assert_eq!((status.source(), status.tag()), (0, 7));
    ///     assert_eq!(buffer[..status.count()], [1.5, 2.5]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Truncated`](crate::Error::Truncated) if the message is longer, and
    /// [`TypeMismatch`](crate::Error::TypeMismatch) if it has another
    /// element type. Either way the message is consumed, and the buffer is left alone.
    #[inline]
    #[track_caller]
    pub fn recv<T: Element>(
        &self,
        buffer: &mut [T],
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let _call = self.enter("recv");
        self.recv_bytes(bytes_of_mut(buffer), ElementType::of::<T>(), from.into(), tag.into())
    }

    /// Receives a message of any length into a new vector.
    #[track_caller]
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let _call = self.enter("recv_vec");
        let buffer = RecvBuffer::unbounded(ElementType::of::<T>());
        let mut receive = self.start_receive("recv_vec", buffer, from.into(), tag.into())?;
        Ok(receive.wait("recv_vec")?.into_vec())
    }

    /// Sends and receives at once, so that a ring of ranks that all do this cannot deadlock
    /// (MPI 4.1, section 3.2.7).
    #[track_caller]
    pub fn sendrecv<T: Element, U: Element>(
        &self,
        data: &[T],
        to: usize,
        send_tag: i32,
        buffer: &mut [U],
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<Status> {
        let _call = self.enter("sendrecv");
        let send = (bytes_of(data), to, send_tag);
        let receive = (bytes_of_mut(buffer), from.into(), recv_tag.into());
        self.sendrecv_bytes(send, receive, [ElementType::of::<T>(), ElementType::of::<U>()])
    }

    /// A [`sendrecv`](Self::sendrecv) whose destination may be missing, as its source may.
    ///
    /// ```
    /// let run = "bgl:4x1x1".parse::<midplane::Machine>()?.run(|world| {
    ///     let line = world.cart(&[4], &[false], false)?.expect("every rank has a place");
    ///     let (west, east) = line.shift(0, 1)?;
    ///     let mut theirs = [-1];
    ///     line.sendrecv_to(&[line.rank() as i32], east, 0, &mut theirs, west, 0)?;
    ///     Ok(theirs[0])
    /// })?;
    /// assert_eq!(run.results(), [-1, 0, 1, 2]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn sendrecv_to<T: Element, U: Element>(
        &self,
        data: &[T],
        to: Option<usize>,
        send_tag: i32,
        buffer: &mut [U],
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<Status> {
        let _call = self.enter("sendrecv_to");
        let Some(to) = to else {
            self.null_status("sendrecv_to", send_tag.into())?;
            return self.recv(buffer, from, recv_tag);
        };
        self.sendrecv(data, to, send_tag, buffer, from, recv_tag)
    }

    /// Waits for a message that matches, and describes it without receiving it (MPI 4.1, section
    /// 3.8.1).
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let _call = self.enter("probe");
        let found = self.look_for(from.into(), tag.into(), true)?;
        Ok(found.expect("a probe that blocks finds a message"))
    }

    /// Describes a message that matches, if one has come by now. Each call takes a little
    /// virtual time, so a loop that polls will see its message arrive.
    #[track_caller]
    pub fn iprobe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let _call = self.enter("iprobe");
        self.look_for(from.into(), tag.into(), false)
    }
}

/// The bodies of the commonest calls, compiled once and not for each element type.
/// These are not generic, so that they are compiled once.
impl Comm {
    fn send_bytes(
        &self,
        call: &'static str,
        send: (&[u8], usize, i32),
        element: &'static ElementType,
        synchronous: bool,
    ) -> Result<()> {
        self.send_blocking(call, send, element, synchronous)
    }

    fn recv_bytes(
        &self,
        buffer: &mut [u8],
        element: &'static ElementType,
        from: Source,
        tag: Tag,
    ) -> Result<Status> {
        if from == Source::NULL {
            return self.null_status("recv", tag);
        }
        self.receive_blocking("recv", (buffer, from, tag), element)
    }

    fn sendrecv_bytes(
        &self,
        send @ (data, to, send_tag): (&[u8], usize, i32),
        (buffer, from, recv_tag): (&mut [u8], Source, Tag),
        [sent, received]: [&'static ElementType; 2],
    ) -> Result<Status> {
        let call = "sendrecv";
        if from == Source::NULL {
            let status = self.null_status(call, recv_tag)?;
            return self.send_bytes(call, send, sent, false).map(|()| status);
        }
        let envelope = self.envelope(call, to, send_tag)?;
        let pattern = self.pattern(call, from, recv_tag)?;
        if let Some(done) = self.native_recv(Some(send), buffer, received, pattern) {
            return done;
        }
        let mut receive = self.post_receive(pattern, RecvBuffer::bytes(buffer, received));
        let data = SendBuffer::bytes(data, sent);
        let mut send = self.start_send(envelope, data, to, SendMode::Standard)?;
        self.process.wait_all(call, send.id().into_iter().chain(receive.id()))?;
        send.finish()?;
        Ok(receive.finish()?.status)
    }
}

/// Peers that may be `None` (MPI 4.1, section 3.10).
impl Comm {
    /// All that a call with no peer does: it checks the tag.
    #[cold]
    pub(super) fn null_status(&self, call: &'static str, tag: Tag) -> Result<Status> {
        self.pattern(call, Any.into(), tag).map(|_| Status::NULL)
    }

    #[inline]
    pub(super) fn start_receive<'a>(
        &self,
        call: &'static str,
        buffer: RecvBuffer<'a>,
        from: Source,
        tag: Tag,
    ) -> Result<RawRequest<'a>> {
        if from == Source::NULL {
            self.null_status(call, tag)?;
            return Ok(RawRequest::null_receive(self));
        }
        Ok(self.post_receive(self.pattern(call, from, tag)?, buffer))
    }

    /// Starts a send. It gives the status too, since a send that is complete at once keeps none.
    #[inline]
    pub(super) fn start_send_to<'a>(
        &self,
        call: &'static str,
        buffer: SendBuffer<'a>,
        (to, tag): (Option<usize>, i32),
        mode: SendMode,
    ) -> Result<(RawRequest<'a>, Status)> {
        let Some(to) = to else {
            return Ok((RawRequest::complete(self), self.null_status(call, tag.into())?));
        };
        let envelope = self.envelope(call, to, tag)?;
        let status = Status::of(&buffer.header(envelope));
        Ok((self.start_send(envelope, buffer, to, mode)?, status))
    }

    fn look_for(&self, from: Source, tag: Tag, blocks: bool) -> Result<Option<Status>> {
        match from {
            Source::NULL => self.null_status("probe", tag).map(Some),
            _ => self.find_message(from, tag, blocks),
        }
    }
}

/// For a receive that was posted without a buffer.
impl Completion {
    pub(super) fn into_vec<T: Element>(self) -> (Vec<T>, Status) {
        (to_vec(&self.data.unwrap_or_default()), self.status)
    }

    pub(super) fn copy_into<T: Element>(self, buffer: &mut [T]) -> Result<Status> {
        let data = self.data.unwrap_or_default();
        self.status.check_fits(size_of_val(buffer))?;
        bytes_of_mut(buffer)[..data.len()].copy_from_slice(&data);
        Ok(self.status)
    }
}
