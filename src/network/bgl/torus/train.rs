//! Packet trains: the packets of a message that meets no other traffic, as one event.
//!
//! On free links a message's full packets follow each other on one path, one packet time apart. So
//! when one of them is to leave, and its whole way is clear, the message *reserves* that way and
//! no router wakes for it. The train *ends* before its last packet leaves, or before any other
//! packet could ask for a reserved link. The routers are then put into the state that they would
//! have by now, and go on packet by packet.
//!
//! Trains that meet only at a node share its processor; see `processor.rs`.
//! Times and counters are exactly those of packet by packet, which the tests check.

use super::arbiter::{ROOM, bubble_channel, tokens};
use super::geometry::Direction;
use super::nic::TAKES_TURNS;
use super::packet::{Class, FULL, LAST, LEADS, Packet};
use super::processor::{Chore, Chores, write_order};
use super::router::{QUEUES, RECEPTION, Router};
use super::shard::Shard;
use crate::sim::{Instant, NONE, Slab, bits};

/// Marks an entry of a shard's wheel as a train's end. The other bits are the train's number.
pub(super) const TRAIN: u32 = 1 << 31;
/// In [`Router::reserved`]: a train starts or ends at this node.
pub(super) const HAS_CHORES: u8 = 1 << RECEPTION;
/// A train of fewer packets would cost the host more than it saves.
const SHORTEST: u32 = 2;

/// One shard's trains. A train never leaves its shard.
#[derive(Debug, Default)]
pub(super) struct Trains {
    records: Slab<Train>,
    under_way: usize,
    /// By node; empty until the first train.
    pub nodes: Vec<TrainsAtNode>,
    /// How many packets have left in trains. It is about the host, so it is no counter of the run.
    pub packets: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TrainsAtNode {
    /// The train that has each link, while that is reserved.
    owners: [u32; 6],
    pub chores: Chores,
}

#[derive(Clone, Copy, Debug)]
struct Train {
    /// Its source, and the injection queue. Its first packet stays at the head of that.
    node: u32,
    queue: u8,
    /// When that packet leaves.
    start: Instant,
    /// The time of its earliest entry in the wheel; never, once it has ended.
    ends_by: Instant,
}

/// The link that a packet takes while all that it may take are free and empty.
#[inline(always)]
fn preferred_link(packet: &Packet) -> Direction {
    if packet.wants.is_power_of_two() {
        return packet.wants.trailing_zeros() as usize % 6;
    }
    let salted = |&link: &usize| link ^ usize::from(packet.marks >> 5);
    bits(packet.wants.into()).max_by_key(salted).unwrap_or(0)
}

impl Trains {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.under_way == 0
    }
}

impl Shard {
    /// The head of an injection queue may leave at `now`. Says whether it has, with a train.
    #[inline(always)]
    pub(super) fn try_train(&mut self, node: u32, queue: usize, now: Instant) -> bool {
        let router = &self.routers[node as usize];
        let head = &self.packets[router.queues[queue % QUEUES].head];
        head.marks & (LEADS | LAST) == LEADS
            && router.wanted[head.wants.trailing_zeros() as usize % 8] == 1 << queue
            && self.settings.takes_shortcuts
            // Trains that are soon interrupted cost time, and hide a steady state. So a message
            // tries less and less often.
            && self.sources[head.index].made.is_power_of_two()
            && self.start_train(node, queue, now).is_some()
    }

    #[inline(never)]
    fn start_train(&mut self, node: u32, queue: usize, now: Instant) -> Option<()> {
        let head = self.packets[self.routers[node as usize].queues[queue % QUEUES].head];
        let (source, period) = (&self.sources[head.index], self.settings.timing.on_wire(FULL));
        let mut ends_by = now + period * u64::from(source.packets - source.made);
        if head.next != NONE && source.packets > TAKES_TURNS {
            ends_by = ends_by.min(self.packets[head.next].arrival);
        }
        let is_refused = head.class == Class::Multicast
            || ends_by < now + period * SHORTEST.into()
            || self.steady_state.has_reference();
        if is_refused {
            return None;
        }
        let (sink, read_order) = self.clear_way(node, queue, head, now)?;
        let backlog = self.settings.train_backlog?;
        if [node, sink].iter().any(|&end| self.routers[end as usize].processor > now + backlog) {
            return None;
        }

        if self.trains.nodes.is_empty() {
            self.trains.nodes.resize(self.routers.len(), TrainsAtNode::default());
        }
        let id =
            self.trains.records.insert(Train { node, queue: queue as u8, start: now, ends_by });
        self.trains.under_way += 1;
        self.wheel.push(ends_by, TRAIN | id);
        self.steady_state.disturb();
        self.routers[node as usize].withdraw(queue, &head);
        let (mut here, mut packet) = (node, head);
        while packet.wants != 0 {
            let (router, link) = (&mut self.routers[here as usize], preferred_link(&packet));
            router.reserved |= packet.wants;
            let owners = &mut self.trains.nodes[here as usize].owners;
            bits(packet.wants.into()).for_each(|link| owners[link] = id);
            here = router.neighbours[link];
            packet.step(link);
        }
        let reaches = now + self.settings.timing.hop * head.route.length().into();
        let order = write_order(head.wants.trailing_zeros() as usize);
        self.add_chore(node, Chore { at: now, order, train: id });
        self.add_chore(sink, Chore { at: reaches, order: read_order, train: id });
        Some(())
    }

    /// If nothing would delay or divert a train that starts at `now`: its destination, and the
    /// queue that it ends in.
    #[inline(always)]
    fn clear_way(
        &self,
        node: u32,
        queue: usize,
        mut packet: Packet,
        now: Instant,
    ) -> Option<(u32, u8)> {
        let timing = &self.settings.timing;
        // The packets must get their grants when the first link that they ask for is arbitrated,
        // as that is their place in the processor's order.
        let first =
            &self.routers[node as usize].credits[packet.wants.trailing_zeros() as usize % 6];
        let has_room = first[0].room(now).max(first[1].room(now)) >= self.settings.entry_room;
        if !packet.wants.is_power_of_two() && !has_room {
            return None;
        }
        let (mut here, mut at, mut own, mut last_queue) = (node, now, 1 << queue, 0);
        while packet.wants != 0 {
            let (router, link) = (&self.routers[here as usize], preferred_link(&packet));
            let is_free = |link: usize| router.wanted[link] == own && router.free_at[link] <= at;
            if router.reserved & packet.wants != 0 || !bits(packet.wants.into()).all(is_free) {
                return None;
            }
            let queues = self.channels(router, link, &packet, at)?.map(|it| 4 * link + it);
            (here, at, own) = (router.neighbours[link], at.after(timing.hop), 0);
            let next = self.routers.get(here as usize)?;
            let [even, odd] = queues.map(|queue| next.queues[queue % QUEUES].ready);
            if even > at || odd > at.after(timing.on_wire(FULL)) {
                return None;
            }
            last_queue = queues[0] as u8;
            packet.step(link);
        }
        Some((here, last_queue))
    }

    /// The channels that a train's even and odd packets take on a link from `at` on, if the tokens
    /// of earlier packets are back in time. This is the arbiter's choice, made in advance.
    #[inline(always)]
    fn channels(
        &self,
        router: &Router,
        link: Direction,
        packet: &Packet,
        at: Instant,
    ) -> Option<[usize; 2]> {
        let (timing, credits) = (&self.settings.timing, &router.credits[link]);
        let is_empty = |channel: usize, at| credits[channel].room(at) == self.settings.tokens;
        let later = at.after(timing.on_wire(FULL));
        if packet.class != Class::Adaptive {
            let channel = bubble_channel(packet);
            let has_room = credits[channel].room(at) >= 2 * ROOM && is_empty(channel, later);
            return has_room.then_some([channel; 2]);
        }
        let preferred = usize::from(!packet.marks >> 4 & 1);
        if timing.token_round_trip() <= timing.on_wire(FULL) {
            return (is_empty(0, at) && is_empty(1, at)).then_some([preferred; 2]);
        }
        // A packet's tokens are still out when the next one leaves, so that takes the other channel.
        let first = preferred ^ usize::from(!is_empty(preferred, at));
        (is_empty(first, at) && is_empty(first ^ 1, later)).then_some([first, first ^ 1])
    }

    /// A packet that may move from `at` on asks for `links`, some of which are reserved.
    #[inline(never)]
    pub(super) fn interrupt_on(&mut self, node: u32, links: u8, at: Instant) {
        for link in bits((links & self.routers[node as usize].reserved).into()) {
            self.end_by(self.trains.nodes[node as usize].owners[link], at);
        }
    }

    /// A packet joins an injection queue at `at`, and may take turns with a train there.
    #[inline(never)]
    pub(super) fn interrupt_queue(&mut self, node: u32, queue: usize, at: Instant) {
        for link in bits((self.routers[node as usize].reserved & !HAS_CHORES).into()) {
            let id = self.trains.nodes[node as usize].owners[link];
            let train = &self.trains.records[id];
            if (train.node, train.queue.into()) == (node, queue) {
                self.end_by(id, at);
            }
        }
    }

    /// Has a train end in the window of `at`, before any router runs in that.
    pub(super) fn end_by(&mut self, id: u32, at: Instant) {
        let train = &mut self.trains.records[id];
        if at < train.ends_by {
            train.ends_by = at;
            self.wheel.push(at, TRAIN | id);
        }
    }

    /// Ends the trains among a window's entries. No router has run at or after `now`, none is due
    /// before it, and the window lasts until `end`.
    #[inline(never)]
    pub(super) fn end_trains(&mut self, entries: &[u32], now: Instant, end: Instant) {
        for id in entries.iter().filter_map(|entry| entry.checked_sub(TRAIN)) {
            if self.trains.records[id].ends_by < end {
                self.end_train(id, now);
            }
        }
    }

    /// Ends every train at `now`, up to which all routers have run.
    pub(super) fn end_all_trains(&mut self, now: Instant) {
        for id in 0..self.trains.records.records().count() as u32 {
            if self.trains.records[id].ends_by < Instant::NEVER {
                self.end_train(id, now);
            }
        }
    }

    /// Writes down all that a train has done before `now`.
    fn end_train(&mut self, id: u32, now: Instant) {
        let Train { node, queue, start, .. } = self.trains.records[id];
        self.trains.records[id].ends_by = Instant::NEVER;
        self.trains.records.free(id);
        self.trains.under_way -= 1;
        self.steady_state.disturb();
        let (timing, queue) = (&self.settings.timing, usize::from(queue) % QUEUES);
        let (period, hop, to_check) = (timing.on_wire(FULL), timing.hop, timing.to_check(FULL));
        // How many packets have passed a point that the first one passes at `first`.
        let passed = |first: Instant| (now - first).as_picos().div_ceil(period.as_picos()) as u32;
        let head_id = self.routers[node as usize].queues[queue].head;
        let head = self.packets[head_id];

        let index = self.sources[head.index].made - 1;
        let mut packet = Packet { index, next: NONE, marks: head.marks & !LEADS, ..head };
        let (mut here, mut at) = (node, start);
        let left = passed(start);
        let mut count = left;
        self.routers[node as usize].reserved &= !head.wants;
        while packet.wants != 0 {
            let (router, link) = (&self.routers[here as usize], preferred_link(&packet));
            let channels = self.channels(router, link, &packet, at).expect("the way was reserved");
            let next = router.neighbours[link];
            packet.step(link);
            self.routers[next as usize].reserved &= !packet.wants;
            let gone_on = passed(at.after(hop));
            // The tokens of all but the last two packets are back.
            for number in count.saturating_sub(2)..count {
                let crossed = Packet { index: index + number, ..packet };
                let (channel, at) = (channels[number as usize % 2], at + period * number.into());
                self.note_crossing((here, link, channel), crossed, at, number < gone_on);
            }
            self.totals.hops += u64::from(count);
            (here, at, count) = (next, at.after(hop), gone_on);
        }
        if count > 0 {
            let checked = at + period * u64::from(count - 1) + to_check;
            let read = checked + self.settings.timing.read;
            let sink = self.sink(head.flow);
            (sink.missing, sink.done) = (sink.missing.wrapping_sub(count), sink.done.max(read));
        }
        self.remove_chore(node, id, now);
        self.remove_chore(here, id, now);

        self.totals.packets += u64::from(left);
        self.trains.packets += u64::from(left);
        let source = &mut self.sources[head.index];
        source.made += left - 1;
        self.packets[head_id] = source.cut(head);
        self.routers[node as usize].queues[queue].ready = start + period * left.into();
        let due = self.promote(node, queue, head_id);
        self.wake(node, due);
    }

    /// A train's packet started over a link at `at`. It is in the buffer beyond, or `has_gone_on`.
    #[inline(always)]
    fn note_crossing(
        &mut self,
        (node, link, channel): (u32, Direction, usize),
        packet: Packet,
        at: Instant,
        has_gone_on: bool,
    ) {
        let (router, timing) = (&mut self.routers[node as usize], &self.settings.timing);
        let (free_at, arrival) = (at.after(timing.on_wire(FULL)), at.after(timing.hop));
        let (queue, tokens) = (4 * link + channel, tokens(channel, FULL));
        router.credits[link][channel].tokens -= tokens;
        router.free_at[link] = free_at;
        router.due[link] = router.due[link].max(free_at);
        router.starved &= !(1 << link);
        let next = router.neighbours[link];
        if has_gone_on {
            router.credits[link][channel].refund(tokens, at.after(timing.token_round_trip()));
        } else {
            let id = self.packets.insert(Packet { arrival, ..packet });
            self.enqueue(next, queue, id);
        }
    }
}
