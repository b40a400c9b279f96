//! Which packet takes which link and channel: flow control, the bubble rule, adaptive choice.

use std::hint::select_unpredictable;

use super::geometry::Direction;
use super::packet::{Class, FULL, Packet, SALT};
use super::router::{ESCAPE, INJECTION, PRIORITY, QUEUES, Queue, RECEPTION, Router, URGENT_QUEUES};
use crate::sim::{Duration, Instant, Slab, bits};

/// A packet of any size needs room for a full one, so that small ones cannot starve large ones.
pub(super) const ROOM: i16 = FULL as i16;

/// A queue's length is counted in two bits.
const LONGEST: u8 = 4;

/// A packet's permission to leave.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    pub queue: usize,
    pub link: Direction,
    pub channel: usize,
}

/// One router's choices at one instant.
pub(super) struct Arbiter<'a> {
    pub router: &'a Router,
    pub packets: &'a Slab<Packet>,
    pub now: Instant,
    /// The room that a new packet needs on a dynamic channel.
    pub entry_room: i16,
    /// How long a new packet gives way at most.
    pub max_wait: Duration,
}

/// Why a free link stays idle.
pub(super) struct Idle {
    /// When that may change, as far as this router knows.
    pub until: Instant,
    /// Whether a packet waits for tokens.
    pub starved: bool,
}

impl Arbiter<'_> {
    /// Picks a packet that can take `link`, which is free. The packet may prefer another link.
    ///
    /// Urgent packets go first. Then packets in the network go before new ones, from the longest
    /// queue, which keeps the buffers from filling and the links busy under heavy traffic.
    #[inline(always)]
    pub(super) fn choose(&self, link: Direction) -> Result<Grant, Idle> {
        let Self { router, now, .. } = *self;
        let (wanted, possible) = (router.wanted[link], self.may_have_room(link));
        let mut idle = Idle { until: Instant::NEVER, starved: wanted & !possible != 0 };
        let mut ready = 0;
        for queue in bits((wanted & possible).into()) {
            let at = router.queues[queue % QUEUES].ready;
            ready |= u32::from(at <= now) << queue;
            idle.until = idle.until.min(select_unpredictable(at <= now, Instant::NEVER, at));
        }
        while ready != 0 {
            let queue = self.next_in_line(link, ready);
            ready &= !(1 << queue);
            let packet = &self.packets[router.queues[queue].head];
            let processor = router.free_at[RECEPTION];
            if processor > now && (queue >= INJECTION || packet.class == Class::Multicast) {
                idle.until = idle.until.min(processor);
            } else if let Some(grant) = self.admit(queue, link, packet) {
                return Ok(grant);
            } else {
                idle.starved = true;
            }
        }
        if idle.starved {
            idle.until = idle.until.min(router.next_tokens(link, now));
        }
        Err(idle)
    }

    /// The queues that `link` may have room for, whatever their heads are. In a full network that
    /// rules out most, without a look at their packets.
    #[inline(always)]
    fn may_have_room(&self, link: Direction) -> u32 {
        let [first, second, escape, _] = self.router.credits[link].map(|it| it.room(self.now));
        let only_if = |condition: bool, queues: u32| select_unpredictable(condition, queues, 0);
        URGENT_QUEUES
            | only_if((first.max(second) >= self.entry_room) | (escape >= 2 * ROOM), u32::MAX)
            | only_if(first.max(second) >= ROOM, (1 << INJECTION) - 1)
            | only_if(escape >= ROOM, 1 << (4 * link + ESCAPE))
    }

    /// The queue among `ready` that goes first: by its claim, then by how long its head has waited.
    #[inline(always)]
    fn next_in_line(&self, link: Direction, ready: u32) -> usize {
        let urgent = ready & URGENT_QUEUES;
        let queues = if urgent == 0 { ready } else { urgent };
        if queues.is_power_of_two() {
            return queues.trailing_zeros() as usize;
        }
        // Claim, time and queue are one integer, so that comparing two takes no branch.
        let mut best = 0;
        let mut offer = |queue: usize, claim: u8, entry: &Queue| {
            let waited = u128::from(!entry.ready.as_picos());
            best = (u128::from(claim) << 96 | waited << 32 | u128::from(!(queue as u32))).max(best);
        };
        for queue in bits((queues % (1 << INJECTION)).into()) {
            let entry = &self.router.queues[queue % QUEUES];
            offer(queue, self.length(entry), entry);
        }
        for queue in bits((queues >> INJECTION << INJECTION).into()) {
            let entry = &self.router.queues[queue % QUEUES];
            offer(queue, u8::from(self.is_overdue(link, entry)) * (LONGEST + 1), entry);
        }
        !best as usize % QUEUES
    }

    /// The packets that have come into a queue, as far as they are counted.
    #[inline(always)]
    fn length(&self, queue: &Queue) -> u8 {
        let (mut id, mut length) = (queue.head, 1);
        while id != queue.tail && length < LONGEST {
            id = self.packets[id].next;
            if self.packets[id].arrival > self.now {
                break;
            }
            length += 1;
        }
        length
    }

    /// Whether a new packet goes before those in the network. It does if its node has sent
    /// nothing for a packet's time and nothing waits beyond the link, so two flows share a link
    /// evenly. And it does once it has waited long, so that no queue starves.
    #[inline(always)]
    fn is_overdue(&self, link: Direction, queue: &Queue) -> bool {
        let [first, second, ..] = self.router.credits[link].map(|credit| credit.room(self.now));
        let is_clear = first + second >= 2 * self.entry_room + ROOM;
        (is_clear & (self.router.idle_since <= self.now))
            | (queue.ready.after(self.max_wait) <= self.now)
    }

    /// Where a packet goes, if `link` has room for it.
    #[inline(always)]
    fn admit(&self, queue: usize, link: Direction, packet: &Packet) -> Option<Grant> {
        let need = select_unpredictable(queue >= INJECTION, self.entry_room, ROOM).into();
        let adaptive = packet.class == Class::Adaptive;
        let mut best = if adaptive { self.score(link, packet) } else { 0 };
        if best >> 8 < need && !self.bubble_admits(queue, link, packet) {
            return None;
        }
        // It takes the dynamic channel with the most room, on any free link that it may take.
        for other in bits((packet.wants & !(1 << link)).into()) {
            let free = self.router.free_at[other % 8] <= self.now;
            best = best.max(select_unpredictable(free, self.score(other, packet), 0));
        }
        let choice = (best & 15) as usize;
        Some(if best >> 8 >= need {
            Grant { queue, link: choice / 2, channel: choice % 2 }
        } else {
            Grant { queue, link, channel: bubble_channel(packet) }
        })
    }

    /// A link's better dynamic channel: its room, then its salted order, then its number.
    #[inline(always)]
    fn score(&self, link: Direction, packet: &Packet) -> i32 {
        let [first, second] = [0, 1].map(|channel| {
            let room = self.router.credits[link][channel].room(self.now);
            let choice = (2 * link + channel) as i32;
            i32::from(room) << 8 | (choice * 17) ^ i32::from(packet.marks & SALT)
        });
        first.max(second)
    }

    /// The bubble rule: a packet needs room for one to go straight on in its ring, and for two to
    /// enter it. So every ring keeps a gap, and cannot lock up.
    #[inline(always)]
    fn bubble_admits(&self, queue: usize, link: Direction, packet: &Packet) -> bool {
        let channel = bubble_channel(packet);
        let need = if queue == 4 * link + channel { ROOM } else { 2 * ROOM };
        (packet.route.ordered() == 1 << link)
            & (self.router.credits[link][channel].room(self.now) >= need)
    }
}

#[inline(always)]
pub(super) fn bubble_channel(packet: &Packet) -> usize {
    if packet.class == Class::Urgent { PRIORITY } else { ESCAPE }
}

/// The tokens that a packet holds in a channel: on a bubble channel all count as full.
#[inline(always)]
pub(super) fn tokens(channel: usize, chunks: u8) -> i16 {
    select_unpredictable(channel >= ESCAPE, ROOM, chunks.into())
}
