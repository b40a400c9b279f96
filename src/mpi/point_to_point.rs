//! Blocking sends, receives and probes.

use super::element::{Element, to_vec};
use super::pending::Pending;
use super::{Comm, Source, Status, Tag};
use crate::error::{Error, Result};
use crate::protocol::{ANY_SOURCE, ANY_TAG, Envelope};

/// Messages between two ranks arrive in the order in which they were sent. Tags are not negative.
impl Comm {
    /// Sends `data` to rank `to`, and returns when the buffer can be used again.
    ///
    /// A message within the machine's eager limit is buffered, and the call returns at once. A
    /// longer one waits for its receive, so two ranks that both send first will deadlock: use
    /// [`sendrecv`](Self::sendrecv) or a [`scope`](Self::scope).
    #[inline]
    #[track_caller]
    pub fn send<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("send");
        self.send_and_wait("send", data, to, tag, false)
    }

    /// Sends, and returns only once the matching receive has been posted.
    #[track_caller]
    pub fn ssend<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("ssend");
        self.send_and_wait("ssend", data, to, tag, true)
    }

    /// Sends from a copy, and returns at once however long the message is. No buffer need be
    /// attached.
    #[track_caller]
    pub fn bsend<T: Element>(&self, data: &[T], to: usize, tag: i32) -> Result<()> {
        let _call = self.enter("bsend");
        let envelope = self.envelope("bsend", to, tag)?;
        self.charge_copy(size_of_val(data));
        // A send that is given up goes on from a copy.
        Pending::send(self, envelope, data, to, false).map(drop)
    }

    /// Receives a message into the start of `buffer`, which may be longer than the message.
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
    /// [`Error::Truncated`] if the message is longer, and [`Error::TypeMismatch`] if it has another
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
        let pattern = self.pattern("recv", from.into(), tag.into())?;
        #[cfg(feature = "native")]
        if let Some(done) = self.real_recv(buffer, pattern) {
            return done;
        }
        Ok(Status::of(&Pending::receive(self, pattern, buffer).wait("recv")?.header))
    }

    /// Receives a message of any length into a new vector.
    #[track_caller]
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let _call = self.enter("recv_vec");
        let pattern = self.pattern("recv_vec", from.into(), tag.into())?;
        let outcome = Pending::receive_shared::<T>(self, pattern).wait("recv_vec")?;
        Ok((to_vec(&outcome.data.unwrap_or_default()), Status::of(&outcome.header)))
    }

    /// Sends and receives at once, so that a ring of ranks that all do this cannot deadlock.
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
        let call = "sendrecv";
        let envelope = self.envelope(call, to, send_tag)?;
        let pattern = self.pattern(call, from.into(), recv_tag.into())?;
        #[cfg(feature = "native")]
        if let Some(done) = self.real_sendrecv((data, to, send_tag), buffer, pattern) {
            return done;
        }
        let receive = Pending::receive(self, pattern, buffer);
        let send = Pending::send(self, envelope, data, to, false)?;
        self.process.wait_all(call, send.iter().chain([&receive]).map(Pending::id))?;
        send.map(Pending::retire).transpose()?;
        Ok(Status::of(&receive.retire()?.header))
    }

    /// Waits for a message that matches, and describes it without receiving it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let _call = self.enter("probe");
        let pattern = self.pattern("probe", from.into(), tag.into())?;
        Ok(Status::of(&Pending::probe(self, pattern).wait("probe")?.header))
    }

    /// Describes a message that matches, if one has come by now. Each call takes a little
    /// virtual time, so a loop that polls will see its message arrive.
    #[track_caller]
    pub fn iprobe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let _call = self.enter("iprobe");
        let pattern = self.pattern("iprobe", from.into(), tag.into())?;
        self.process.poll("iprobe")?;
        Ok(self.process.endpoint().peek(pattern).as_ref().map(Status::of))
    }

    #[inline]
    fn send_and_wait<T: Element>(
        &self,
        call: &'static str,
        data: &[T],
        to: usize,
        tag: i32,
        synchronous: bool,
    ) -> Result<()> {
        #[cfg(feature = "native")]
        if let Some(done) = self.real_send(call, data, to, tag, synchronous) {
            return done;
        }
        match Pending::send(self, self.envelope(call, to, tag)?, data, to, synchronous)? {
            Some(send) => send.wait(call).map(drop),
            None => Ok(()),
        }
    }

    /// Checks a send's arguments.
    #[inline]
    pub(super) fn envelope(&self, call: &'static str, to: usize, tag: i32) -> Result<Envelope> {
        let checked = self.pattern(call, to.into(), tag.into())?;
        Ok(Envelope { source: self.rank as u32, ..checked })
    }

    /// Checks a receive's arguments.
    #[inline]
    pub(super) fn pattern(&self, call: &'static str, from: Source, tag: Tag) -> Result<Envelope> {
        #[cfg(feature = "native")]
        self.check_real_tag(call, tag.0.unwrap_or(0))?;
        match (from.0, tag.0) {
            (Some(rank), _) if rank >= self.peers.size() => {
                Err(Error::InvalidRank { call, rank, size: self.peers.size() })
            }
            (_, Some(tag)) if tag < 0 => Err(Error::InvalidTag { call, tag }),
            (rank, tag) => Ok(Envelope {
                context: self.context,
                source: rank.map_or(ANY_SOURCE, |rank| rank as u32),
                tag: tag.unwrap_or(ANY_TAG),
            }),
        }
    }
}
