//! Which packet takes which link and channel: flow control, the bubble rule, adaptive choice.

use super::geometry::Direction;
use super::packet::{Class, FULL, Packet};
use super::router::{ESCAPE, INJECTION, PRIORITY, QUEUES, Router, URGENT_QUEUES};
use crate::engine::{Instant, Slab, bits};

/// A packet of any size needs room for a full one, so that small ones cannot starve large ones.
const ROOM: i16 = FULL as i16;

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
    /// When the processor can take another packet, to write or to read.
    pub processor_ready: Instant,
    /// The room that a new packet needs on a dynamic channel.
    pub entry_room: i16,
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
    /// Urgent packets go first. Otherwise the inputs take turns, so that flows share a link
    /// evenly, and within an input the packet that has waited longest goes.
    #[inline]
    pub(super) fn choose(&self, link: Direction) -> Result<Grant, Idle> {
        let router = self.router;
        let mut idle = Idle { until: Instant::NEVER, starved: false };
        let wanted = router.wanted[link];
        if wanted & URGENT_QUEUES != 0
            && let Some(grant) = self.in_turn(link, wanted & URGENT_QUEUES, &mut idle)
        {
            return Ok(grant);
        }
        if let Some(grant) = self.in_turn(link, wanted & !URGENT_QUEUES, &mut idle) {
            return Ok(grant);
        }
        if idle.starved {
            idle.until = idle.until.min(router.next_tokens(link, self.now));
        }
        Err(idle)
    }

    #[inline(always)]
    fn in_turn(&self, link: Direction, queues: u32, idle: &mut Idle) -> Option<Grant> {
        let router = self.router;
        let turn = router.turn[link];
        let credits = &router.credits[link];
        let dynamic = credits[0].room(self.now).max(credits[1].room(self.now));
        let mut best: Option<(usize, Instant)> = None;
        for bit in bits(queues.rotate_right(turn.into()).into()) {
            let queue = (bit + usize::from(turn)) % QUEUES;
            let entry = &router.queues[queue];
            if let Some((first, since)) = best {
                if queue / 4 != first / 4 {
                    break;
                } else if entry.ready >= since {
                    continue;
                }
            }
            if entry.ready > self.now {
                idle.until = idle.until.min(entry.ready);
                continue;
            }
            let packet = &self.packets[entry.head];
            if self.processor_ready > self.now
                && (queue >= INJECTION || packet.class == Class::Multicast)
            {
                idle.until = idle.until.min(self.processor_ready);
            } else if (packet.class == Class::Adaptive && dynamic >= self.dynamic_need(queue))
                || self.bubble_admits(queue, link, packet)
            {
                best = Some((queue, entry.ready));
            } else {
                idle.starved = true;
            }
        }
        let (queue, _) = best?;
        let packet = &self.packets[router.queues[queue].head];
        let bubble = Grant { queue, link, channel: bubble_channel(packet) };
        Some(if packet.class == Class::Adaptive {
            self.emptiest(queue, packet).unwrap_or(bubble)
        } else {
            bubble
        })
    }

    #[inline]
    fn dynamic_need(&self, queue: usize) -> i16 {
        if queue >= INJECTION { self.entry_room } else { ROOM }
    }

    /// The bubble rule: a packet needs room for one to go straight on in its ring, and for two to
    /// enter it. So every ring keeps a gap, and cannot lock up.
    #[inline]
    fn bubble_admits(&self, queue: usize, link: Direction, packet: &Packet) -> bool {
        let channel = bubble_channel(packet);
        let need = if queue == 4 * link + channel { ROOM } else { 2 * ROOM };
        packet.route.ordered() == 1 << link
            && self.router.credits[link][channel].room(self.now) >= need
    }

    /// The dynamic channel with the most room, among the free links that the packet may take.
    #[inline]
    fn emptiest(&self, queue: usize, packet: &Packet) -> Option<Grant> {
        let links = packet.route.hints & self.router.free_links(self.now);
        // A score is the room, then the salted order, then the channel itself.
        let mut best = 0;
        for link in bits(links.into()) {
            for channel in 0..2 {
                let room = self.router.credits[link % 6][channel].room(self.now);
                let choice = (2 * link + channel) as i32;
                let order = choice ^ i32::from(packet.salt & 15);
                best = best.max(i32::from(room) << 8 | order << 4 | choice);
            }
        }
        let choice = (best & 15) as usize;
        (best >> 8 >= i32::from(self.dynamic_need(queue))).then_some(Grant {
            queue,
            link: choice / 2,
            channel: choice % 2,
        })
    }
}

#[inline]
fn bubble_channel(packet: &Packet) -> usize {
    if packet.class == Class::Urgent { PRIORITY } else { ESCAPE }
}

/// The tokens that a packet holds in a channel: on a bubble channel all count as full.
#[inline]
pub(super) fn tokens(channel: usize, chunks: u8) -> i16 {
    if channel >= ESCAPE { ROOM } else { chunks.into() }
}
