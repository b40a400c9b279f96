//! Moving packets through a router, by virtual cut-through.

use super::arbiter::{Arbiter, Grant, tokens};
use super::packet::{Class, Packet};
use super::router::{INJECTION, QUEUES};
use super::{Output, Torus};
use crate::engine::{Duration, Instant, NONE, bits};

impl Torus {
    /// Moves every packet that can move at `now`, and arranges the router's next wake. Waking a
    /// router when nothing can move does no harm.
    pub(super) fn switch(&mut self, node: u32, now: Instant, output: &mut Output<'_>) {
        let mut next = Instant::NEVER;
        for queue in bits(self.routers[node as usize].arrived.into()) {
            let router = &self.routers[node as usize];
            let ready = router.queues[queue % QUEUES].ready;
            let ready = ready.max(router.processor - self.timing.backlog);
            next =
                next.min(if ready > now { ready } else { self.receive(node, queue, now, output) });
        }

        let router = &self.routers[node as usize];
        let wanted = (0..6).fold(0, |set, link| set | u8::from(router.wanted[link] != 0) << link);
        let mut open = wanted & router.free_links(now);
        while open != 0 {
            let link = open.trailing_zeros() as usize % 6;
            let router = &self.routers[node as usize];
            let arbiter = Arbiter {
                router,
                packets: &self.packets,
                now,
                processor_ready: router.processor - self.timing.backlog,
                entry_room: self.entry_room,
            };
            match arbiter.choose(link) {
                Ok(grant) => {
                    next = next.min(self.forward(node, grant, now, output));
                    open &= !(1 << grant.link);
                }
                Err(idle) => {
                    next = next.min(idle.until);
                    self.routers[node as usize].starved |= u8::from(idle.starved) << link;
                    open &= open - 1;
                }
            }
        }

        let router = &self.routers[node as usize];
        for (&free_at, &wanted) in router.free_at.iter().zip(&router.wanted) {
            let awaited = u64::from((free_at > now) & (wanted != 0));
            next = next.min(Instant::from_picos(free_at.as_picos() | awaited.wrapping_sub(1)));
        }
        self.wake(node, next);
    }

    /// Sends the head of a queue over a link. Says when the packet behind it may move.
    #[inline(always)]
    fn forward(
        &mut self,
        node: u32,
        grant: Grant,
        now: Instant,
        output: &mut Output<'_>,
    ) -> Instant {
        let Grant { queue, link, channel } = grant;
        let id = self.routers[node as usize].queues[queue % QUEUES].head;
        let packet = self.packets[id];
        let start = match self.noise {
            None => now,
            Some(noise) => now + self.retransmit(noise, node, grant, &packet, now, output),
        };
        let router = &mut self.routers[node as usize];
        router.free_at[link] = start + self.timing.on_wire(packet.chunks);
        router.turn[link] = (((queue | 3) + 1) % QUEUES) as u8;
        router.credits[link][channel % 4].tokens -= tokens(channel, packet.chunks);
        let neighbour = router.neighbours[link];
        self.totals.hops += 1;

        let moved = &mut self.packets[id];
        moved.route.step(link);
        (moved.arrival, moved.next, moved.leads) = (start + self.timing.hop, NONE, false);
        self.enqueue(neighbour, 4 * link + channel, id);

        if queue >= INJECTION {
            return self.injected(node, queue, &packet, now, output);
        }
        let next = self.vacate(node, queue, &packet, now);
        if packet.class == Class::Multicast {
            self.read(node, queue, &packet, now, output);
        }
        next
    }

    /// Takes the head of a queue off the network. Says when the packet behind it may move.
    #[inline(always)]
    fn receive(
        &mut self,
        node: u32,
        queue: usize,
        now: Instant,
        output: &mut Output<'_>,
    ) -> Instant {
        let id = self.routers[node as usize].queues[queue % QUEUES].head;
        let packet = self.packets[id];
        self.packets.free(id);
        let next = self.vacate(node, queue, &packet, now);
        self.read(node, queue, &packet, now, output);
        next
    }

    /// `packet` starts to leave a channel's buffer: its tokens go back, and the next one moves up.
    #[inline(always)]
    fn vacate(&mut self, node: u32, queue: usize, packet: &Packet, now: Instant) -> Instant {
        let (link, channel) = (queue / 4 % 6, queue % 4);
        let router = &mut self.routers[node as usize];
        router.demote(queue, now + self.timing.on_wire(packet.chunks));
        let next = match packet.next {
            NONE => Instant::NEVER,
            id => router.promote(queue, id, &self.packets[id]),
        };

        let sender = router.neighbours[link ^ 1];
        let upstream = &mut self.routers[sender as usize];
        let credit = &mut upstream.credits[link][channel];
        // The tokens of the packet before came back at least one window ago.
        credit.tokens += credit.returning;
        credit.returning = tokens(channel, packet.chunks);
        credit.return_at = now + self.timing.to_drain(packet.chunks);
        if upstream.starved >> link & 1 != 0 {
            upstream.starved &= !(1 << link);
            let at = credit.return_at;
            self.wake(sender, at);
        }
        next
    }

    /// Puts a packet at the back of a queue.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, node: u32, queue: usize, id: u32) {
        let router = &mut self.routers[node as usize];
        let entry = &mut router.queues[queue % QUEUES];
        let tail = std::mem::replace(&mut entry.tail, id);
        if entry.head == NONE {
            let at = router.promote(queue, id, &self.packets[id]);
            self.wake(node, at);
        } else {
            self.packets[tail].next = id;
        }
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, node: u32, at: Instant) {
        let router = &mut self.routers[node as usize];
        if at < router.wake {
            router.wake = at;
            self.wheel.push(at, node);
        }
    }

    /// Gives the node's processor more work, and says when it will be through.
    #[inline]
    pub(super) fn occupy(&mut self, node: u32, now: Instant, work: Duration) -> Instant {
        let processor = &mut self.routers[node as usize].processor;
        *processor = (*processor).max(now) + work;
        *processor
    }
}
