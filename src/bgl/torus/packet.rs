//! Packets, and the flows that they are cut from.

use bytes::Bytes;

use super::geometry::{Direction, Route};
use crate::engine::Instant;

/// Packet sizes and tokens both count in chunks of this many bytes.
pub(super) const CHUNK: usize = 32;
/// The chunks of a full packet.
pub(super) const FULL: u8 = 8;
/// The hardware's header and the software's, 8 bytes each.
pub(super) const HEADERS: usize = 16;
/// The most payload that a packet carries.
pub(super) const PAYLOAD: usize = FULL as usize * CHUNK - HEADERS;
/// The bytes that follow a packet: its CRC and a mark that it is valid.
pub(super) const TRAILER: usize = 4;

/// How a packet is routed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// On the dynamic channels, in any hinted direction; on the escape channel if they are full.
    Adaptive,
    /// In the order x, y, z on the escape channel.
    Ordered,
    /// In the order x, y, z on the high-priority channel.
    Urgent,
    /// Along one line on the escape channel, leaving a copy at each node.
    Multicast,
}

impl Class {
    #[inline(always)]
    fn wants(self, route: Route) -> u8 {
        if self == Self::Adaptive { route.hints } else { route.ordered() }
    }
}

/// A packet in a queue. Its bytes stay in its message.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(super) struct Packet {
    /// When its header is in the queue that holds it.
    pub arrival: Instant,
    /// The packet behind it in that queue.
    pub next: u32,
    pub flow: u32,
    /// Its place in the flow. Only bit errors look at it, and runs do not keep it up to date.
    pub index: u32,
    pub route: Route,
    /// The links that it may take next, as hint bits; none once it has arrived.
    pub wants: u8,
    pub chunks: u8,
    pub class: Class,
    /// Breaks ties between equally empty channels; drawn once for a flow.
    pub salt: u8,
}

impl Packet {
    /// The same packet, with a way to go.
    #[inline(always)]
    pub(super) fn routed(self, route: Route) -> Self {
        Self { route, wants: self.class.wants(route), ..self }
    }

    /// Takes one hop off its way.
    #[inline(always)]
    pub(super) fn step(&mut self, link: Direction) {
        self.route.step(link);
        self.wants = self.class.wants(self.route);
    }
}

/// A message on its way. Packets are cut from it one at a time, as the one before leaves.
#[derive(Debug)]
pub(super) struct Flow {
    /// What its first packet looks like, but for its size.
    pub first: Packet,
    pub packets: u32,
    pub last_chunks: u8,
    /// Packets cut so far.
    pub made: u32,
    /// Packets that the receiver has yet to read.
    pub missing: u32,
    /// When the receiver will have read those that have come.
    pub read_by: Instant,
    /// The next flow to the same node, which starts when this one has left.
    pub behind: u32,
    /// Where its packets are cut. Other nodes only relay them.
    pub source: u32,
    pub to: u32,
    pub owner: Owner,
    /// Present when links are noisy.
    pub content: Option<Box<Content>>,
}

/// Who is told of a flow's progress.
#[derive(Clone, Copy, Debug)]
pub(super) enum Owner {
    Transfer { token: u32, report_sent: bool },
    Broadcast { id: u32, colour: u8 },
}

/// What it takes to build a flow's packets bit by bit.
#[derive(Debug)]
pub(super) struct Content {
    pub identity: u64,
    /// The bytes of the envelope, which come before the payload.
    pub envelope: usize,
    pub payload: Bytes,
}

/// How many packets `length` bytes take, and the chunks of the last one.
#[inline]
pub(super) fn cut(length: usize, least_chunks: u8) -> (u32, u8) {
    let packets = length.div_ceil(PAYLOAD).max(1);
    let rest = length - (packets - 1) * PAYLOAD;
    (packets as u32, ((rest + HEADERS).div_ceil(CHUNK) as u8).max(least_chunks))
}
