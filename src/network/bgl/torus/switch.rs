//! Moving packets through a router, by virtual cut-through.

use super::arbiter::{Arbiter, Grant, tokens};
use super::packet::{Class, LEADS, Packet};
use super::processor::write_order;
use super::router::{INJECTION, QUEUES, RECEPTION};
use super::shard::{Item, Shard};
use crate::sim::{Instant, NONE, bits};

impl Shard {
    /// Moves every packet that can move at `now`, and arranges the router's next wake. Waking a
    /// router when nothing can move does no harm.
    #[inline(always)]
    pub(super) fn switch(&mut self, node: u32, now: Instant) {
        let mut open = self.routers[node as usize].due_outputs(now);
        if open >> RECEPTION != 0 {
            open ^= 1 << RECEPTION;
            self.receive(node, now);
        }
        while open != 0 {
            let link = (open.trailing_zeros() as usize).min(5);
            self.catch_up(node, now, write_order(link));
            let router = &mut self.routers[node as usize];
            let (packets, entry_room) = (&self.packets, self.settings.entry_room);
            let max_wait = self.settings.timing.max_wait;
            match (Arbiter { router, packets, now, entry_room, max_wait }).choose(link) {
                Ok(grant) => {
                    open &= !(1 << grant.link);
                    if grant.queue < INJECTION || !self.try_train(node, grant.queue, now) {
                        self.forward(node, grant, now);
                    }
                }
                Err(idle) => {
                    open &= open - 1;
                    router.due[link] = idle.until;
                    router.starved = router.starved & !(1 << link) | u8::from(idle.starved) << link;
                }
            }
        }
        self.check_backlog(node, now);
        self.wake(node, self.routers[node as usize].first_due());
    }

    /// Sends the head of a queue over a link.
    #[inline(always)]
    fn forward(&mut self, node: u32, grant: Grant, now: Instant) {
        let Grant { queue, link, channel } = grant;
        let start = match self.settings.noise {
            None => now,
            Some(noise) => now + self.retransmit(noise, node, grant, now),
        };
        let router = &mut self.routers[node as usize];
        let id = router.queues[queue % QUEUES].head;
        let packet = self.packets[id];
        let on_wire = self.settings.timing.on_wire(packet.chunks);
        router.credits[link][channel % 4].tokens -= tokens(channel, packet.chunks);
        router.free_at[link] = start.after(on_wire);
        router.due[link] = start.after(on_wire);
        router.starved &= !(1 << link);
        router.demote(queue, &packet, now.after(on_wire));
        let neighbour = router.neighbours[link];
        self.totals.hops += 1;
        if let Some(busy) = self.load.busy.get_mut(node as usize) {
            busy[link] += start.after(on_wire) - now;
        }

        let arrival = start.after(self.settings.timing.hop);
        let mut moved = Packet { arrival, next: NONE, marks: packet.marks & !LEADS, ..packet };
        moved.step(link);
        if packet.marks & LEADS != 0 {
            moved.index = self.sources[packet.index].made - 1;
        }
        if (neighbour as usize) < self.routers.len() {
            self.packets[id] = moved;
            self.enqueue(neighbour, 4 * link + channel, id);
        } else {
            self.packets.free(id);
            self.export(neighbour, 4 * link + channel, Item::Packet(moved));
        }

        if queue >= INJECTION {
            return self.injected(node, queue, &packet, now);
        }
        self.vacate(node, queue, &packet, now);
        if packet.class == Class::Multicast {
            self.read(node, queue, &packet, now);
        }
    }

    /// `packet` starts to leave an injection queue, and the next one moves up.
    #[inline(always)]
    fn injected(&mut self, node: u32, queue: usize, packet: &Packet, now: Instant) {
        self.totals.packets += 1;
        let head = if packet.marks & LEADS == 0 {
            packet.next
        } else {
            self.next_in_flow(node, queue, packet, now)
        };
        let (router, timing) = (&mut self.routers[node as usize], &self.settings.timing);
        router.occupy(now, timing.write, timing.backlog);
        router.idle_since = now.after(timing.on_wire(packet.chunks) * 2);
        self.quiet_from = self.quiet_from.max(router.processor.max(router.idle_since));
        if head != NONE {
            self.promote(node, queue, head);
        }
    }

    /// Takes packets that have arrived off the network.
    #[inline(always)]
    fn receive(&mut self, node: u32, now: Instant) {
        let router = &mut self.routers[node as usize];
        router.due[RECEPTION] = Instant::NEVER;
        for queue in bits(router.wanted[RECEPTION].into()) {
            self.catch_up(node, now, queue as u8);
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
            (entry.head, entry.ready) =
                (NONE, now.after(self.settings.timing.on_wire(packet.chunks)));
            self.vacate(node, queue, &packet, now);
            self.read(node, queue, &packet, now);
        }
    }

    /// `packet` starts to leave a channel's buffer: its tokens go back, and the next one moves up.
    #[inline(always)]
    fn vacate(&mut self, node: u32, queue: usize, packet: &Packet, now: Instant) {
        if packet.next != NONE {
            self.promote(node, queue, packet.next);
        }
        let sender = self.routers[node as usize].neighbours[((queue / 4) ^ 1) % 8];
        let tokens = tokens(queue % 4, packet.chunks);
        let at = now.after(self.settings.timing.to_drain(packet.chunks));
        if (sender as usize) < self.routers.len() {
            self.refund(sender, queue, tokens, at);
        } else {
            self.export(sender, queue, Item::Tokens(tokens, at));
        }
    }

    /// Tokens for its neighbour's `queue` will be back with `sender` at `at`.
    #[inline(always)]
    pub(super) fn refund(&mut self, sender: u32, queue: usize, tokens: i16, at: Instant) {
        let link = (queue / 4).min(5);
        let upstream = &mut self.routers[sender as usize];
        upstream.credits[link][queue % 4].refund(tokens, at);
        if upstream.starved >> link & 1 != 0 {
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
            let at = self.promote(node, queue, id);
            self.wake(node, at);
        } else {
            self.packets[tail].next = id;
            if queue >= INJECTION && router.reserved != 0 {
                self.interrupt_queue(node, queue, self.packets[id].arrival);
            }
        }
    }

    /// Makes packet `id` the head of a queue, and says when it may first move.
    #[inline(always)]
    pub(super) fn promote(&mut self, node: u32, queue: usize, id: u32) -> Instant {
        let (router, packet) = (&mut self.routers[node as usize], &self.packets[id]);
        let due = router.promote(queue, id, packet);
        if packet.wants & router.reserved != 0 {
            let ready = router.queues[queue % QUEUES].ready;
            self.interrupt_on(node, packet.wants, ready);
        }
        due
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
