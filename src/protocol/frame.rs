//! What one rank's progress engine sends to another's.
//!
//! A frame is plain data. The only numbers in it that name a record are request ids, and each goes
//! back to the rank that made it.

use super::Header;
use super::rma::{RmaReply, RmaRequest};
use crate::network::Payload;
use crate::observe::Cause;
use crate::sim::{Instant, RequestId, WorldRank};

/// Names a command, or the message that it sends: its rank, and the count of that rank's commands.
/// It is the same in every run, so it breaks ties and seeds random choices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct MessageId(u64);

impl MessageId {
    const COUNT_BITS: u32 = 40;

    #[inline]
    pub(super) fn new(rank: WorldRank, count: u64) -> Self {
        Self(u64::from(rank) << Self::COUNT_BITS | count)
    }

    #[inline]
    pub(super) fn rank(self) -> WorldRank {
        WorldRank::new((self.0 >> Self::COUNT_BITS) as u32)
    }

    #[inline]
    pub(super) fn count(self) -> u64 {
        self.0 & ((1 << Self::COUNT_BITS) - 1)
    }

    #[inline]
    pub(super) fn bits(self) -> u64 {
        self.0
    }
}

#[derive(Debug)]
pub(super) enum Frame {
    /// An eager message or an RTS. `sequence` counts those from its sender to its receiver.
    Envelope {
        sequence: u32,
        message: Message,
    },
    Cts(Cts),
    /// The data of a rendezvous. The bytes themselves go from buffer to buffer: see `copies`.
    Data {
        cts: Cts,
        /// When the sender got the CTS.
        started: Instant,
    },
    RmaRequest(Box<RmaRequest>),
    RmaReply(Box<RmaReply>),
}

/// A message as its receiver matches it.
#[derive(Debug)]
pub(super) struct Message {
    pub id: MessageId,
    pub header: Header,
    pub body: Body,
    pub times: Timestamps,
}

#[derive(Debug)]
pub(super) enum Body {
    Eager(Payload),
    /// Request to send: the data waits with this request of the sender's.
    Rts(RequestId),
}

/// Clear to send: the receiver's answer to an RTS.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cts {
    pub id: MessageId,
    pub header: Header,
    pub send: RequestId,
    /// The receive that has matched. None says that the sender's recall came first.
    pub receive: Option<RequestId>,
    pub times: Timestamps,
}

/// What observers need to know of a message's past. No emulated time depends on it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timestamps {
    pub sent: Instant,
    /// The last rank that the message has had to wait for, and until when on that rank's clock.
    pub delayed_by: (WorldRank, Instant),
}

impl Timestamps {
    #[inline]
    pub(super) fn cause(&self, bytes: usize) -> Cause {
        Cause::new(self.delayed_by.0, self.delayed_by.1, bytes)
    }
}

impl Message {
    /// The host memory that the records of one waiting message take, at most.
    pub(super) const RECORDS: usize = 400;
}
