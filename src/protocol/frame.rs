//! What one rank's progress engine sends to another's.
//!
//! A frame is plain data. The only numbers in it that name a record are request ids, and each goes
//! back to the rank that made it.

use super::Header;
use super::eager::EagerData;
use super::rma::{RmaReply, RmaRequest};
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
    /// An eager message or an RTS.
    Envelope(Box<Message>),
    /// Clear to send: the receiver's answer to an RTS.
    Cts(Box<Message>),
    /// The data of a rendezvous. The bytes themselves go from buffer to buffer: see `copies`.
    Data(Box<Message>),
    RmaRequest(Box<RmaRequest>),
    RmaReply(Box<RmaReply>),
}

/// All that is known of one message. The sender fills the record in, and from there to the receive
/// only its box changes hands, also for the CTS and the data of a rendezvous.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Message {
    pub header: Header,
    /// The sender's progress engine gives it this and `sequence`.
    pub id: MessageId,
    /// Counts the messages from its sender to its receiver.
    pub sequence: u32,
    pub to: WorldRank,
    /// In a rendezvous, the sender's request, with which the data waits.
    pub rts: Option<RequestId>,
    /// Of an eager message, a request that completes when it has left.
    pub receipt: Option<RequestId>,
    /// The next record, while this one is among the [`Spares`](super::spares::Spares).
    pub next_spare: Option<Box<Message>>,
    pub data: EagerData,
    pub times: Timestamps,
    /// In a CTS, the receive that has matched. None says that the sender's recall came first.
    pub receive: Option<RequestId>,
    /// When the sender got the CTS.
    pub cleared: Instant,
}

/// What observers need to know of a message's past. Beyond that, only a late recall looks at it.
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

    #[inline]
    pub(super) fn is_eager(&self) -> bool {
        self.rts.is_none()
    }

    /// What a request that it completes has had to wait for.
    #[inline]
    pub(super) fn cause(&self) -> Cause {
        self.times.cause(self.header.length)
    }
}
