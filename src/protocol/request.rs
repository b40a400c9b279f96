//! Operations that a rank has started and not yet retired.

use super::envelope::RECALL;
use super::frame::Message;
use super::{Header, Loan, Reason, Room};
use crate::error::Error;
use crate::network::{Payload, Team};
use crate::sim::{Instant, WorldRank, prefetch_bytes, prefetch_start};

/// Where a request's data is, or is to go.
#[derive(Debug, Default)]
pub(crate) enum Buffer {
    /// Nothing to send; or a request that takes its data as [`Outcome::data`].
    #[default]
    None,
    Lent(Loan),
    /// Data to send, or data that has come and that the rank has yet to take.
    Shared(Payload),
    Room(Room),
    Teams(Vec<Team>),
}

impl From<Loan> for Buffer {
    #[inline(always)]
    fn from(loan: Loan) -> Self {
        Self::Lent(loan)
    }
}

impl From<Room> for Buffer {
    #[inline(always)]
    fn from(room: Room) -> Self {
        Self::Room(room)
    }
}

impl Buffer {
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Lent(loan) => loan.bytes(),
            Self::Shared(bytes) => bytes,
            _ => &[],
        }
    }

    /// The data, copied only if it is lent.
    #[inline]
    pub(crate) fn into_shared(self) -> Payload {
        match self {
            Self::Shared(bytes) => bytes,
            other => Payload::copy(other.bytes()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Send,
    Receive,
    Probe,
    /// The rank's part in a collective that the hardware carries out.
    Collective,
    File,
    Rma(Reason),
    /// One that the protocol makes for itself, such as a receipt for flow control.
    Internal,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub kind: Kind,
    /// When it was started.
    pub started: Instant,
    /// When it completes; never, until that is known.
    pub done: Instant,
    /// The other side, unless that is any source or no rank at all.
    pub peer: Option<WorldRank>,
    /// The rank is blocked on it.
    pub awaited: bool,
    /// Nobody will retire it, so it goes as soon as it completes.
    pub abandoned: bool,
    /// It is a receive that has matched an eager message.
    pub was_buffered: bool,
    /// It is a send that waits for its receive only because of the limit on buffers.
    pub is_throttled: bool,
    /// Who is told of its completion: see `endpoint::watching`.
    pub watcher: Option<Watcher>,
    /// What it sends or asks for. A match replaces that with the message's header.
    pub header: Header,
    pub buffer: Buffer,
    /// The eager message that has matched. The rank copies it out itself, in parallel with others.
    pub(super) message: Option<Box<Message>>,
    pub error: Option<Box<Error>>,
}

/// What a retired request gives.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub header: Header,
    /// The rank that the request named, if it did.
    pub peer: Option<WorldRank>,
    /// The data, unless it went into a buffer.
    pub data: Option<Payload>,
}

impl Request {
    #[inline(always)]
    pub(super) fn new(
        kind: Kind,
        started: Instant,
        peer: Option<WorldRank>,
        header: Header,
        buffer: Buffer,
    ) -> Self {
        Self {
            kind,
            started,
            done: Instant::NEVER,
            peer,
            awaited: false,
            abandoned: false,
            was_buffered: false,
            is_throttled: false,
            watcher: None,
            header,
            buffer,
            message: None,
            error: None,
        }
    }

    /// Drops all that it owns, which a record must before it is freed.
    pub(super) fn clear(&mut self) {
        (self.buffer, self.message, self.error) = (Buffer::None, None, None);
    }

    /// Ends a request that has failed.
    #[cold]
    pub(super) fn take_error(&mut self) -> Error {
        let error = self.error.take().expect("the request has failed");
        self.clear();
        *error
    }

    /// Whether the rank has work to do when it completes.
    #[inline]
    pub(super) fn has_result(&self) -> bool {
        matches!(self.kind, Kind::Receive | Kind::Collective | Kind::File | Kind::Rma(_))
    }

    /// Prefetches both ends of the copy that its rank will make, if it has matched an eager message.
    #[inline]
    pub(super) fn prefetch_copy(&self) {
        if let (Some(message), Buffer::Room(room)) = (&self.message, &self.buffer) {
            prefetch_bytes(room.address(), self.header.length);
            prefetch_start(&message.data);
        }
    }

    /// Makes its outcome that of a request that was cancelled, and ends its loan.
    pub(super) fn set_cancelled(&mut self) {
        (self.buffer, self.header.envelope.context) = (Buffer::None, RECALL);
    }

    /// Takes a CTS that names no receive. A send is then cancelled, and a late recall has its answer.
    #[cold]
    pub(super) fn end_recall(&mut self, cts: &Message) {
        if !self.header.is_cancelled() {
            return self.set_cancelled();
        }
        // No receive will take a dropped message off the ledger, so this request does.
        (self.header, self.was_buffered) = (cts.header, cts.header.is_dropped());
    }

    /// Pairs a receive with a message. One that does not fit is consumed, and leaves an error.
    #[inline]
    pub(super) fn accept(&mut self, message: &Header) {
        if self.header.holds(message) {
            self.header = *message;
        } else {
            self.header = self.convert(*message);
        }
    }

    /// A message without a type takes the receive's, if its length allows. Anything else that gets
    /// here is an error.
    #[cold]
    fn convert(&mut self, mut message: Header) -> Header {
        let element = self.header.element;
        if message.element.is_untyped() && message.length.is_multiple_of(element.size) {
            message.element = element;
        }
        if !self.header.holds(&message) {
            self.refuse(message);
        }
        message
    }

    fn refuse(&mut self, message: Header) {
        let (from, tag) = (message.envelope.source as usize, message.envelope.tag);
        let (sent, capacity) = (message.count(), self.header.count());
        self.buffer = Buffer::None;
        self.error = Some(Box::new(if self.header.reads(&message) {
            Error::Truncated { from, tag, sent, capacity }
        } else {
            let (sent, expected) = ((message.element.name)(), (self.header.element.name)());
            Error::TypeMismatch { from, sent, expected }
        }));
    }
}

/// What keeps so many requests that it has their completions reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only C and Fortran have these"))]
pub(crate) enum Watcher {
    /// A long list, for any request of which the rank may wait.
    List,
    /// The requests that the program has freed, and will never wait for.
    Freed,
}
