//! Starting sends, receives and probes, in bytes (MPI 4.1, chapter 3).

use super::{Backend, Comm, RawRequest, RecvBuffer, RequestKind, SendBuffer, Source, Status, Tag};
use crate::error::{Error, Result};
use crate::protocol::{ANY_SOURCE, ANY_TAG, Buffer, ElementType, Envelope};
use crate::sim::{RequestId, WorldRank};

/// When a send is complete (MPI 4.1, section 3.4). A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SendMode {
    /// Once its buffer may be used again.
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// Once the copy that it makes at the start has left. The user never waits for that.
    Buffered,
    /// A standard send from a copy, since a receive is about to overwrite its buffer.
    Replace,
}

impl Comm {
    /// Checks a send's destination and tag, and gives its envelope (MPI 4.1, section 3.2.3).
    #[inline]
    pub(crate) fn envelope(&self, call: &'static str, to: usize, tag: i32) -> Result<Envelope> {
        let checked = self.pattern(call, to.into(), tag.into())?;
        Ok(Envelope { source: self.rank as u32, ..checked })
    }

    /// Checks a receive's source and tag, and gives the envelope to match, which may have
    /// wildcards (MPI 4.1, section 3.2.4).
    #[inline]
    pub(crate) fn pattern(&self, call: &'static str, from: Source, tag: Tag) -> Result<Envelope> {
        self.check_native_tag(call, tag.0.unwrap_or(0))?;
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

    /// Starts a send to a valid rank (MPI 4.1, section 3.7.2).
    #[inline(always)]
    pub(crate) fn start_send<'a>(
        &self,
        envelope: Envelope,
        buffer: SendBuffer<'a>,
        to: usize,
        mode: SendMode,
    ) -> Result<RawRequest<'a>> {
        let (header, process) = (buffer.header(envelope), &self.process);
        let mut data = buffer.data;
        if buffer.is_packed || matches!(mode, SendMode::Buffered | SendMode::Replace) {
            process.charge_copy(header.length);
            data = Buffer::Shared(data.into_shared());
        }
        if mode == SendMode::Buffered {
            process.endpoint().use_own_buffer();
        }
        let (to, synchronous) = (self.peers.world_rank(to), mode == SendMode::Synchronous);
        let id = process.endpoint().send(header, to, data, synchronous)?;
        self.native_flush();
        Ok(match id {
            Some(id) => RawRequest::protocol(process, id, RequestKind::Send, None),
            None => RawRequest::complete(self),
        })
    }

    /// Posts a receive for a valid pattern (MPI 4.1, section 3.7.2).
    #[inline(always)]
    pub(crate) fn post_receive<'a>(
        &self,
        pattern: Envelope,
        buffer: RecvBuffer<'a>,
    ) -> RawRequest<'a> {
        let (wanted, from) = (buffer.header(pattern), self.world_source(pattern));
        let id = self.process.endpoint().receive(wanted, from, buffer.room);
        RawRequest::protocol(&self.process, id, RequestKind::Receive, buffer.memory)
    }

    /// Describes the first message that matches. If there is none yet, it `blocks` until there is,
    /// or else gives nothing (MPI 4.1, section 3.8.1).
    pub(crate) fn find_message(
        &self,
        from: Source,
        tag: Tag,
        blocks: bool,
    ) -> Result<Option<Status>> {
        let call = if blocks { "probe" } else { "iprobe" };
        let pattern = self.pattern(call, from, tag)?;
        if blocks && let Some(threads) = self.process.threads() {
            // The protocol keeps one blocking probe for each rank, so threads look again and again.
            let peek = || self.process.endpoint().peek(pattern).as_ref().map(Status::of);
            return self.process.retry(&*threads, call, peek).map(Some);
        } else if blocks {
            let id = self.process.endpoint().probe(pattern, self.world_source(pattern));
            return Ok(Some(RawRequest::new(&self.process, id).wait(call)?.status));
        }
        self.process.endpoint().seek(pattern, self.world_source(pattern));
        self.process.poll(call)?;
        Ok(self.process.endpoint().peek(pattern).as_ref().map(Status::of))
    }

    /// Posts the receive of a message that [`Self::find_message`] has just found, so that no other
    /// can match it (MPI 4.1, section 3.8.2). The buffer is given later.
    pub(crate) fn match_message(
        &self,
        found: Status,
        element: &'static ElementType,
    ) -> RawRequest<'static> {
        let (source, tag) = (found.source() as u32, found.tag());
        let pattern = Envelope { context: self.context, source, tag };
        self.post_receive(pattern, RecvBuffer::unbounded(element))
    }

    /// Tries to withdraw a send or a receive. It must still be waited for, and its completion says
    /// whether this has worked (MPI 4.1, section 3.8.4).
    pub(crate) fn cancel(&self, call: &'static str, request: RequestId) -> Result<()> {
        self.check_native_cancel(request)?;
        self.process.poll(call)?;
        self.process.endpoint().cancel(request)
    }

    #[inline]
    pub(super) fn world_source(&self, pattern: Envelope) -> Option<WorldRank> {
        (pattern.source != ANY_SOURCE).then(|| self.peers.world_rank(pattern.source as usize))
    }
}
