//! A node's side of the network: messages into injection queues, packets out of reception queues.

use super::geometry::Route;
use super::packet::{Class, Content, FULL, Flow, Owner, Packet, cut};
use super::router::{INJECTION, URGENT_INJECTION};
use super::{Output, Torus};
use crate::engine::{Instant, NONE, bits, draw};
use crate::fabric::{Notice, Transfer};

/// Flows of more packets than this take turns in an injection queue, packet by packet, so that
/// none waits for the whole of another. Shorter ones go in one piece.
const TAKES_TURNS: u32 = 8;

impl Torus {
    /// Starts a transfer between two distinct nodes.
    pub(crate) fn send(&mut self, at: Instant, transfer: Transfer) {
        let Transfer { from, to, length, identity, token, report_sent, .. } = transfer;
        debug_assert_ne!(from, to);
        let (source, target) = (self.routers[from as usize].place, self.routers[to as usize].place);
        let route = self.geometry.route(source, target);
        let (class, queue) = if transfer.urgent {
            (Class::Urgent, URGENT_INJECTION + route.hints.trailing_zeros() as usize % 2)
        } else if self.adaptive {
            (Class::Adaptive, INJECTION + self.any_hint(route, from, to))
        } else {
            (Class::Ordered, INJECTION + route.hints.trailing_zeros() as usize)
        };
        let content = self.noise.and(transfer.payload).map(|payload| {
            Box::new(Content { identity, envelope: length - payload.len(), payload })
        });
        let first = self.first_packet(at, route, class, identity);
        let flow =
            self.open(first, length, [from, to], Owner::Transfer { token, report_sent }, content);

        // Messages to one node leave one after the other, as they were sent.
        let newest = &mut self.routers[from as usize].newest[queue - INJECTION];
        match std::mem::replace(newest, flow) {
            before if before != NONE && self.flows[before].to == to => {
                self.flows[before].behind = flow;
            }
            _ => self.start(from, queue, flow),
        }
    }

    /// One of a route's directions, always the same for one pair of nodes.
    #[inline]
    fn any_hint(&self, route: Route, from: u32, to: u32) -> usize {
        if route.hints.is_power_of_two() {
            return route.hints.trailing_zeros() as usize;
        }
        let chance = draw(self.seed, [u64::from(from) << 32 | u64::from(to)]) >> 32;
        let pick = (chance * u64::from(route.hints.count_ones())) >> 32;
        bits(route.hints.into()).nth(pick as usize).unwrap_or(0)
    }

    #[inline]
    pub(super) fn first_packet(
        &self,
        at: Instant,
        route: Route,
        class: Class,
        identity: u64,
    ) -> Packet {
        Packet {
            arrival: at + self.timing.injection,
            next: NONE,
            flow: NONE,
            index: 0,
            route,
            wants: 0,
            chunks: FULL,
            class,
            salt: draw(self.seed, [identity]) as u8,
        }
        .routed(route)
    }

    #[inline(always)]
    pub(super) fn open(
        &mut self,
        first: Packet,
        length: usize,
        [source, to]: [u32; 2],
        owner: Owner,
        content: Option<Box<Content>>,
    ) -> u32 {
        let (packets, last_chunks) = cut(length, self.least_chunks);
        self.runs.flow_opened(packets, first.arrival);
        self.flows.insert(Flow {
            first,
            packets,
            last_chunks,
            made: 0,
            missing: packets,
            read_by: Instant::START,
            behind: NONE,
            source,
            to,
            owner,
            content,
        })
    }

    #[inline]
    pub(super) fn close(&mut self, flow: u32) {
        self.runs.flow_closed(self.flows[flow].packets);
        self.flows[flow].content = None;
        self.flows.free(flow);
    }

    #[inline]
    pub(super) fn start(&mut self, node: u32, queue: usize, flow: u32) {
        let id = self.cut_packet(flow);
        self.enqueue(node, queue, id);
    }

    #[inline(always)]
    fn cut_packet(&mut self, id: u32) -> u32 {
        let flow = &mut self.flows[id];
        let index = flow.made;
        flow.made += 1;
        let chunks = if flow.made == flow.packets { flow.last_chunks } else { FULL };
        self.packets.insert(Packet { flow: id, index, chunks, ..flow.first })
    }

    /// `packet` has started to leave an injection queue.
    #[inline(always)]
    pub(super) fn injected(
        &mut self,
        node: u32,
        queue: usize,
        packet: &Packet,
        now: Instant,
        output: &mut Output<'_>,
    ) {
        self.totals.packets += 1;
        self.routers[node as usize].occupy(now, self.timing.write, self.timing.backlog);
        let gone = now.after(self.timing.on_wire(packet.chunks));

        let mut head = packet.next;
        if self.flows[packet.flow].source == node
            && let Some(flow) = self.successor(node, queue, packet.flow, gone, output)
        {
            let id = self.cut_packet(flow);
            let yields = head != NONE
                && self.flows[flow].packets > TAKES_TURNS
                && self.packets[head].arrival <= now;
            let tail = &mut self.routers[node as usize].queues[queue].tail;
            if yields {
                self.packets[std::mem::replace(tail, id)].next = id;
            } else {
                if head == NONE {
                    *tail = id;
                }
                self.packets[id].next = std::mem::replace(&mut head, id);
            }
        }
        if head != NONE {
            self.routers[node as usize].promote(queue, head, &self.packets[head]);
        }
    }

    /// The flow that gives the next packet after one of flow `id`.
    #[inline]
    fn successor(
        &mut self,
        node: u32,
        queue: usize,
        id: u32,
        gone: Instant,
        output: &mut Output<'_>,
    ) -> Option<u32> {
        let flow = &self.flows[id];
        if flow.made < flow.packets {
            return Some(id);
        }
        let behind = flow.behind;
        self.runs.disturb();
        match flow.owner {
            Owner::Transfer { token, report_sent } => {
                let newest = &mut self.routers[node as usize].newest[queue - INJECTION];
                if *newest == id {
                    *newest = NONE;
                }
                if report_sent {
                    output.notices.push(Notice::Sent { token, at: gone });
                }
            }
            Owner::Broadcast { id, .. } => self.tally(id, node, gone, output),
        }
        (behind != NONE).then_some(behind)
    }

    /// The node's processor reads a packet, or its copy, as that comes out of `queue`.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        node: u32,
        queue: usize,
        packet: &Packet,
        now: Instant,
        output: &mut Output<'_>,
    ) {
        let timing = &self.timing;
        let through = self.routers[node as usize].occupy(now, timing.read, timing.backlog);
        let read = through.max(now.after(timing.to_check(packet.chunks)).after(timing.read));
        let flow = &mut self.flows[packet.flow];
        match flow.owner {
            Owner::Transfer { token, .. } => {
                flow.read_by = flow.read_by.max(read);
                flow.missing -= 1;
                if flow.missing == 0 {
                    output.notices.push(Notice::Arrived { token, at: flow.read_by });
                    self.close(packet.flow);
                }
            }
            Owner::Broadcast { id, colour } => {
                self.relay(id, colour.into(), node, queue / 8, packet, read);
                self.tally(id, node, read, output);
            }
        }
    }
}
