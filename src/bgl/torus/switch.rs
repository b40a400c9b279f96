//! Moving packets through a router, by virtual cut-through.

use super::arbiter::{Arbiter, Grant, tokens};
use super::packet::{Class, Packet};
use super::router::{INJECTION, QUEUES, RECEPTION};
use super::{Output, Torus};
use crate::engine::{Instant, NONE, bits};

impl Torus {
    /// Moves every packet that can move at `now`, and arranges the router's next wake. Waking a
    /// router when nothing can move does no harm.
    #[inline(always)]
    pub(super) fn switch(&mut self, node: u32, now: Instant, output: &mut Output<'_>) {
        let mut open = self.routers[node as usize].due_outputs(now);
        if open >> RECEPTION != 0 {
            open ^= 1 << RECEPTION;
            self.receive(node, now, output);
        }
        while open != 0 {
            let link = (open.trailing_zeros() as usize).min(5);
            let router = &mut self.routers[node as usize];
            let (packets, entry_room) = (&self.packets, self.entry_room);
            match (Arbiter { router, packets, now, entry_room }).choose(link) {
                Ok(grant) => {
                    open &= !(1 << grant.link);
                    self.forward(node, grant, now, output);
                }
                Err(idle) => {
                    open &= open - 1;
                    router.due[link] = idle.until;
                    router.starved |= u8::from(idle.starved) << link;
                }
            }
        }
        self.wake(node, self.routers[node as usize].first_due());
    }

    /// Sends the head of a queue over a link.
    #[inline(always)]
    fn forward(&mut self, node: u32, grant: Grant, now: Instant, output: &mut Output<'_>) {
        let Grant { queue, link, channel } = grant;
        let start = match self.noise {
            None => now,
            Some(noise) => now + self.retransmit(noise, node, grant, now, output),
        };
        let router = &mut self.routers[node as usize];
        let id = router.queues[queue % QUEUES].head;
        let moved = &mut self.packets[id];
        let packet = *moved;
        let on_wire = self.timing.on_wire(packet.chunks);
        router.credits[link][channel % 4].tokens -= tokens(channel, packet.chunks);
        router.free_at[link] = start.after(on_wire);
        router.due[link] = start.after(on_wire);
        router.turn[link] = (((queue | 3) + 1) % QUEUES) as u8;
        router.demote(queue, &packet, now.after(on_wire));
        let neighbour = router.neighbours[link];
        self.totals.hops += 1;

        moved.step(link);
        (moved.arrival, moved.next) = (start.after(self.timing.hop), NONE);
        self.enqueue(neighbour, 4 * link + channel, id);

        if queue >= INJECTION {
            return self.injected(node, queue, &packet, now, output);
        }
        self.vacate(node, queue, &packet, now);
        if packet.class == Class::Multicast {
            self.read(node, queue, &packet, now, output);
        }
    }

    /// Takes packets that have arrived off the network.
    #[inline(always)]
    fn receive(&mut self, node: u32, now: Instant, output: &mut Output<'_>) {
        let router = &mut self.routers[node as usize];
        router.due[RECEPTION] = Instant::NEVER;
        for queue in bits(router.wanted[RECEPTION].into()) {
            let router = &mut self.routers[node as usize];
            let entry = router.queues[queue % QUEUES];
            let ready = entry.ready.max(router.free_at[RECEPTION]);
            if ready > now {
                router.due[RECEPTION] = router.due[RECEPTION].min(ready);
                continue;
            }
            let packet = self.packets[entry.head];
            self.packets.free(entry.head);
            router.wanted[RECEPTION] &= !(1 << queue);
            let entry = &mut router.queues[queue % QUEUES];
            (entry.head, entry.ready) = (NONE, now.after(self.timing.on_wire(packet.chunks)));
            self.vacate(node, queue, &packet, now);
            self.read(node, queue, &packet, now, output);
        }
    }

    /// `packet` starts to leave a channel's buffer: its tokens go back, and the next one moves up.
    #[inline(always)]
    fn vacate(&mut self, node: u32, queue: usize, packet: &Packet, now: Instant) {
        let (link, channel) = ((queue / 4).min(5), queue % 4);
        let router = &mut self.routers[node as usize];
        if packet.next != NONE {
            router.promote(queue, packet.next, &self.packets[packet.next]);
        }

        let sender = router.neighbours[link ^ 1];
        let upstream = &mut self.routers[sender as usize];
        let credit = &mut upstream.credits[link][channel];
        let at = now.after(self.timing.to_drain(packet.chunks));
        // The tokens of the packet before came back at least one window ago.
        credit.tokens += credit.returning;
        (credit.returning, credit.return_at) = (tokens(channel, packet.chunks), at);
        if upstream.starved >> link & 1 != 0 {
            upstream.starved &= !(1 << link);
            let at = at.max(upstream.free_at[link]);
            upstream.due[link] = upstream.due[link].min(at);
            self.wake(sender, at);
        }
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
}
