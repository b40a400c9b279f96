//! A node's network interface: flows into injection queues, packets out of reception queues.

use super::fast_forward::Progress;
use super::packet::{Class, LAST, Packet, Sink, Source};
use super::router::{INJECTION, QUEUES};
use super::shard::{Report, Shard};
use crate::sim::{Instant, NONE};

/// Flows of more packets than this take turns in an injection queue, packet by packet, so that
/// none waits for the whole of another. Shorter ones go in one piece.
pub(super) const TAKES_TURNS: u32 = 8;

impl Shard {
    /// Starts a flow whose packets look like `model`.
    #[inline(always)]
    pub(super) fn open(&mut self, node: u32, queue: usize, model: Packet, mut source: Source) {
        self.steady_state.flow_opened(source.packets);
        let first = source.cut(model);
        let index = self.sources.insert(source);
        let id = self.packets.insert(Packet { index, ..first });
        if model.class != Class::Multicast {
            // Messages to one node leave one after the other, as they were sent.
            let newest = &mut self.routers[node as usize].newest[queue % (QUEUES - INJECTION)];
            let before = std::mem::replace(newest, index);
            if before != NONE && self.sources[before].to == source.to {
                self.sources[before].behind = id;
                return;
            }
        }
        self.enqueue(node, queue, id);
    }

    /// `packet`, which leads its flow, has started to leave. Gives the queue's new head.
    #[inline(always)]
    pub(super) fn next_in_flow(
        &mut self,
        node: u32,
        queue: usize,
        packet: &Packet,
        now: Instant,
    ) -> u32 {
        let source = &mut self.sources[packet.index];
        let (id, long) = if packet.marks & LAST == 0 {
            self.steady_state.note(Progress::Cut(packet.index), now);
            (self.packets.insert(source.cut(*packet)), source.packets > TAKES_TURNS)
        } else {
            match self.close(node, queue, packet, now) {
                NONE => return packet.next,
                id => (id, self.sources[self.packets[id].index].packets > TAKES_TURNS),
            }
        };
        let tail = &mut self.routers[node as usize].queues[queue % QUEUES].tail;
        self.packets[id].next = NONE;
        if packet.next == NONE {
            *tail = id;
        } else if long && self.packets[packet.next].arrival <= now {
            self.packets[std::mem::replace(tail, id)].next = id;
            return packet.next;
        } else {
            self.packets[id].next = packet.next;
        }
        id
    }

    /// A flow's last packet has started to leave. Gives the first packet of the flow behind it.
    #[inline(always)]
    fn close(&mut self, node: u32, queue: usize, last: &Packet, now: Instant) -> u32 {
        let Source { packets, behind, report_sent, .. } = self.sources[last.index];
        self.sources.free(last.index);
        self.steady_state.flow_closed(packets);
        let newest = &mut self.routers[node as usize].newest[queue % (QUEUES - INJECTION)];
        if *newest == last.index {
            *newest = NONE;
        }
        let at = now.after(self.settings.timing.on_wire(last.chunks));
        if last.class == Class::Multicast {
            self.count_multicast(last.flow, node, at);
        } else if report_sent {
            self.reports.push(Report::Sent { flow: last.flow, at });
        }
        behind
    }

    /// The node's processor reads a packet, or its copy, as that comes out of `queue`.
    #[inline(always)]
    pub(super) fn read(&mut self, node: u32, queue: usize, packet: &Packet, now: Instant) {
        let timing = &self.settings.timing;
        let through = self.routers[node as usize].occupy(now, timing.read, timing.backlog);
        let mut at = through.max(now.after(timing.to_check(packet.chunks)).after(timing.read));
        if packet.class == Class::Multicast {
            self.relay(node, queue / 8, packet, at);
            return self.count_multicast(packet.flow, node, at);
        }
        let (flow, last) = (packet.flow, packet.marks & LAST != 0);
        if !last || packet.index > 0 {
            let sink = self.sink(flow);
            sink.done = sink.done.max(at);
            sink.missing = sink.missing.wrapping_add(if last { packet.index } else { u32::MAX });
            if sink.missing != 0 {
                return self.steady_state.note(Progress::Read(flow), at);
            }
            at = std::mem::take(&mut sink.done);
        }
        self.steady_state.disturb();
        self.quiet_from = self.quiet_from.max(self.settings.timing.quiet_after(at));
        self.reports.push(Report::Arrived { flow, at });
    }

    #[inline(always)]
    pub(super) fn sink(&mut self, flow: u32) -> &mut Sink {
        if flow as usize >= self.sinks.len() {
            self.sinks.resize(flow as usize + 1, Sink::default());
        }
        &mut self.sinks[flow as usize]
    }
}
