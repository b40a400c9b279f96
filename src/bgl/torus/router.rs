//! One node's router: its queues, its links, and the tokens for its neighbours' buffers.

use super::geometry::Direction;
use super::packet::Packet;
use crate::engine::{Instant, NONE};

/// Virtual channels 0 and 1 are dynamic.
pub(super) const ESCAPE: usize = 2;
pub(super) const PRIORITY: usize = 3;

/// Queue `4 * d + c` holds packets that came in travelling in direction `d` on channel `c`.
/// Six injection queues for data follow, then two for urgent packets.
pub(super) const INJECTION: usize = 24;
pub(super) const URGENT_INJECTION: usize = 30;
pub(super) const QUEUES: usize = 32;
/// The queues that hold urgent packets, one bit each.
pub(super) const URGENT_QUEUES: u32 = 0xc088_8888;

/// A list of packets, read one at a time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Queue {
    /// When the head can leave. In an empty queue, when the last packet has gone.
    pub ready: Instant,
    pub head: u32,
    pub tail: u32,
}

/// The sender's count of the free room in one channel's buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Credit {
    pub return_at: Instant,
    pub tokens: i16,
    /// Tokens for the packet that is leaving the buffer. They count from `return_at`, so that no
    /// event is needed to bring them.
    pub returning: i16,
}

impl Credit {
    #[inline]
    pub(super) fn room(&self, now: Instant) -> i16 {
        self.tokens + self.returning * i16::from(self.return_at <= now)
    }
}

/// What is read on every wake comes first, in two cache lines.
#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub(super) struct Router {
    /// No packet can move before this.
    pub wake: Instant,
    /// When the node's processor will have written and read the packets given to it so far.
    pub processor: Instant,
    /// When each outgoing link is free.
    pub free_at: [Instant; 6],
    /// For each link, the queues whose heads may take it.
    pub wanted: [u32; 6],
    /// The queues whose heads have arrived.
    pub arrived: u32,
    pub neighbours: [u32; 6],
    /// For each link, the first queue of the input whose turn it is.
    pub turn: [u8; 6],
    /// The links that stand idle for want of tokens.
    pub starved: u8,
    pub credits: [[Credit; 4]; 6],
    pub queues: [Queue; QUEUES],
    /// For each injection queue, the flow given to it last, until that has left.
    pub newest: [u32; QUEUES - INJECTION],
    pub place: [u16; 3],
}

impl Router {
    pub(super) fn new(place: [u32; 3], neighbours: [u32; 6], tokens: i16) -> Self {
        Self {
            wake: Instant::NEVER,
            processor: Instant::START,
            free_at: [Instant::START; 6],
            wanted: [0; 6],
            arrived: 0,
            neighbours,
            turn: [0; 6],
            starved: 0,
            credits: [[Credit { return_at: Instant::START, tokens, returning: 0 }; 4]; 6],
            queues: [Queue { ready: Instant::START, head: NONE, tail: NONE }; QUEUES],
            newest: [NONE; QUEUES - INJECTION],
            place: place.map(|coordinate| coordinate as u16),
        }
    }

    /// Makes packet `id` the head of a queue, and says when it may first move.
    #[inline]
    pub(super) fn promote(&mut self, queue: usize, id: u32, packet: &Packet) -> Instant {
        let entry = &mut self.queues[queue % QUEUES];
        entry.head = id;
        entry.ready = entry.ready.max(packet.arrival);
        let outputs = packet.outputs();
        self.arrived |= u32::from(outputs == 0) << queue;
        let mut link_free = if outputs == 0 { Instant::START } else { Instant::NEVER };
        for direction in 0..6 {
            let wants = outputs >> direction & 1;
            self.wanted[direction] |= u32::from(wants) << queue;
            let free_at = self.free_at[direction].as_picos() | u64::from(wants).wrapping_sub(1);
            link_free = link_free.min(Instant::from_picos(free_at));
        }
        entry.ready.max(link_free)
    }

    /// Withdraws the requests of a queue's head, which is being read until `until`.
    #[inline]
    pub(super) fn demote(&mut self, queue: usize, until: Instant) {
        for wanted in &mut self.wanted {
            *wanted &= !(1 << queue);
        }
        self.arrived &= !(1 << queue);
        let entry = &mut self.queues[queue % QUEUES];
        (entry.head, entry.ready) = (NONE, until);
    }

    /// The links that are free at `now`, as hint bits.
    #[inline]
    pub(super) fn free_links(&self, now: Instant) -> u8 {
        (0..6).fold(0, |set, link| set | u8::from(self.free_at[link] <= now) << link)
    }

    /// When tokens for a link next come back, as far as is known at `now`.
    #[inline]
    pub(super) fn next_tokens(&self, link: Direction, now: Instant) -> Instant {
        let times = self.credits[link].iter().map(|credit| credit.return_at);
        times
            .fold(Instant::NEVER, |first, at| first.min(if at > now { at } else { Instant::NEVER }))
    }
}
