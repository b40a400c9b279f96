//! One node's router: its queues, its links, and the tokens for its neighbours' buffers.

use std::hint::select_unpredictable;

use super::geometry::Direction;
use super::packet::Packet;
use crate::sim::{Duration, Instant, NONE};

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
        self.tokens + select_unpredictable(self.return_at <= now, self.returning, 0)
    }

    /// So many tokens will be back at `at`. Those of the packet before came at least a window ago.
    #[inline(always)]
    pub(super) fn refund(&mut self, tokens: i16, at: Instant) {
        self.tokens += self.returning;
        (self.returning, self.return_at) = (tokens, at);
    }
}

/// A router's outputs are its six links, and this one into its own node.
pub(super) const RECEPTION: usize = 6;

/// For each set of hint bits, the outputs that it asks for. Repeating one fills the list, so that
/// going through it needs no branch.
const OUTPUTS: [[u8; 4]; 64] = {
    let mut table = [[RECEPTION as u8; 4]; 64];
    let mut hints = 1usize;
    while hints < 64 {
        let (mut rest, mut slot) = (hints, 0);
        while slot < 3 {
            table[hints][slot] = if rest == 0 { hints } else { rest }.trailing_zeros() as u8;
            (rest, slot) = (rest & rest.wrapping_sub(1), slot + 1);
        }
        hints += 1;
    }
    table
};

/// The outputs that a packet may take next.
#[inline(always)]
pub(super) fn outputs(packet: &Packet) -> [usize; 3] {
    let [a, b, c, _] = OUTPUTS[usize::from(packet.wants) % 64];
    [a, b, c].map(|output| usize::from(output) % 8)
}

/// What every wake reads comes first. Tables of outputs have eight entries, which spares checks
/// of their bounds.
#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub(super) struct Router {
    /// No packet can take an output before this. It may be too early, but is never too late.
    pub due: [Instant; 8],
    /// When each link is free, and when the node's processor can take another packet.
    pub free_at: [Instant; 8],
    /// For each output, the queues whose heads may take it.
    pub wanted: [u32; 8],
    /// When the router is to wake: the least of `due`.
    pub wake: Instant,
    /// When the node's processor will have written and read the packets given to it so far.
    pub processor: Instant,
    /// From when the node has gone a packet's time without sending one.
    pub idle_since: Instant,
    pub place: [u16; 3],
    /// The links that stand idle for want of tokens.
    pub starved: u8,
    /// The links that trains have reserved, and [`HAS_CHORES`](super::train::HAS_CHORES).
    pub reserved: u8,
    pub neighbours: [u32; 8],
    /// For each injection queue, the flow given to it last, until that has left.
    pub newest: [u32; QUEUES - INJECTION],
    pub credits: [[Credit; 4]; 6],
    pub queues: [Queue; QUEUES],
}

impl Router {
    pub(super) fn new(place: [u32; 3], neighbour: impl Fn(Direction) -> u32, tokens: i16) -> Self {
        Self {
            due: [Instant::NEVER; 8],
            free_at: [Instant::START; 8],
            wanted: [0; 8],
            wake: Instant::NEVER,
            processor: Instant::START,
            idle_since: Instant::START,
            place: place.map(|coordinate| coordinate as u16),
            starved: 0,
            reserved: 0,
            neighbours: std::array::from_fn(|link| if link < 6 { neighbour(link) } else { NONE }),
            newest: [NONE; QUEUES - INJECTION],
            credits: [[Credit { return_at: Instant::START, tokens, returning: 0 }; 4]; 6],
            queues: [Queue { ready: Instant::START, head: NONE, tail: NONE }; QUEUES],
        }
    }

    /// Makes packet `id` the head of a queue, and says when it may first move.
    #[inline(always)]
    pub(super) fn promote(&mut self, queue: usize, id: u32, packet: &Packet) -> Instant {
        let entry = &mut self.queues[queue % QUEUES];
        let ready = entry.ready.max(packet.arrival);
        (entry.head, entry.ready) = (id, ready);
        let mut first = Instant::NEVER;
        for output in outputs(packet) {
            let at = ready.max(self.free_at[output]);
            self.wanted[output] |= 1 << (queue % QUEUES);
            self.due[output] = self.due[output].min(at);
            first = first.min(at);
        }
        first
    }

    /// Takes a queue's head away. It is being read until `until`.
    #[inline(always)]
    pub(super) fn demote(&mut self, queue: usize, packet: &Packet, until: Instant) {
        self.withdraw(queue, packet);
        let entry = &mut self.queues[queue % QUEUES];
        (entry.head, entry.ready) = (NONE, until);
    }

    /// Withdraws the requests of a queue's head.
    #[inline(always)]
    pub(super) fn withdraw(&mut self, queue: usize, packet: &Packet) {
        for output in outputs(packet) {
            let wanted = self.wanted[output] & !(1 << (queue % QUEUES));
            self.wanted[output] = wanted;
            self.due[output] = select_unpredictable(wanted == 0, Instant::NEVER, self.due[output]);
        }
    }

    /// Gives the node's processor more work. Once it is `backlog` behind, packets wait.
    #[inline(always)]
    pub(super) fn occupy(&mut self, now: Instant, work: Duration, backlog: Duration) -> Instant {
        self.processor = self.processor.max(now).after(work);
        self.free_at[RECEPTION] = self.processor - backlog;
        self.processor
    }

    /// The outputs that are due at `now`, one bit each.
    #[inline(always)]
    pub(super) fn due_outputs(&self, now: Instant) -> u32 {
        self.due[..=RECEPTION].iter().rfold(0, |set, &due| 2 * set + u32::from(due <= now))
    }

    #[inline(always)]
    pub(super) fn first_due(&self) -> Instant {
        let [a, b, c, d, e, f, g, _] = self.due;
        (a.min(b).min(c.min(d))).min(e.min(f).min(g))
    }

    /// When tokens for a link next come back, as far as is known at `now`.
    #[inline]
    pub(super) fn next_tokens(&self, link: Direction, now: Instant) -> Instant {
        let coming = |credit: &Credit| {
            select_unpredictable(credit.return_at > now, credit.return_at, Instant::NEVER)
        };
        self.credits[link].iter().map(coming).fold(Instant::NEVER, Instant::min)
    }
}
