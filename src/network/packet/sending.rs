//! From a transfer to packets that wait for their first link.

use super::events::Start;
use super::links::{Packet, SINK, URGENT};
use super::nics::{Progress, Stream};
use super::routes::{Route, View};
use super::{Event, Message, Packets};
use crate::network::{Fabric, Hop, Notice, Port, Transfer, Vertex, Way};
use crate::sim::{Instant, NONE, NodeId, hashed_random};

impl Packets {
    /// How many NICs carry a message.
    pub(super) fn rails(&self, length: usize) -> usize {
        let Fabric { rails, nics, stripe_from, .. } = self.fabric;
        if length < stripe_from { 1 } else { (rails.min(nics) as usize).min(length).max(1) }
    }

    /// Cuts a transfer into streams, which reach their NICs after the NIC's latency.
    pub(super) fn submit(&mut self, at: Instant, transfer: &Transfer) {
        let &Transfer { from, to, receiver, length, urgent, report_sent, token, .. } = transfer;
        let rails = if urgent { 1 } else { self.rails(length) };
        let Fabric { ref topology, nics, nic_latency, .. } = self.fabric;
        let message = self.messages.insert(Message {
            token,
            report_sent,
            unsent: rails as u32,
            under_way: 0,
            sent: at,
            arrived: at,
        });
        let ranks = [token.sender, receiver];
        for rail in 0..rails {
            let [near, far] = ranks.map(|rank| (self.rank_nics[rank.index()] + rail as u32) % nics);
            let port = |node: NodeId, nic| Port { node: topology.system_node(node.get()), nic };
            let identity = hashed_random(transfer.identity, [token.sender.into(), rail as u64]);
            let stream = self.nics.streams.insert(Stream {
                message,
                nic: from.get() * nics + near,
                sink: to.get() * nics + far,
                ports: [port(from, near), port(to, far)],
                ranks,
                identity,
                left: length / rails + usize::from(rail < length % rails),
                packets: 0,
                route: NONE,
                is_urgent: urgent,
                progress: Progress::default(),
            });
            let (sender, identity) = (token.sender, transfer.identity);
            let event = Event::Start(Start { sender, identity, rail: rail as u16, stream });
            self.events.push(at.max(self.now) + nic_latency, event);
        }
    }

    /// Lets a NIC give a packet if it can, and gives it an event if it has more.
    #[inline]
    pub(super) fn run_nic(&mut self, number: u32, notices: &mut Vec<Notice>) {
        let nic = self.nics.get(number);
        if nic.has_event || !nic.has_work() {
            return;
        } else if nic.free <= self.now {
            self.make_packet(number, notices);
        }
        let nic = self.nics.get(number);
        if nic.has_work() {
            nic.has_event = true;
            self.events.push(nic.free.max(self.now), Event::Nic { number });
        }
    }

    fn make_packet(&mut self, nic: u32, notices: &mut Vec<Notice>) {
        let id = self.nics.next_stream(nic);
        let Some(route) = self.route(id) else { return self.fail_as_cut(id, notices) };
        let stream = &mut self.nics.streams[id];
        let data = stream.left.min(self.fabric.payload as usize);
        let (bytes, is_first) = (data as u32 + self.fabric.header, stream.packets == 0);
        stream.left -= data;
        stream.packets += 1;
        let Stream { message, identity, left, packets, is_urgent, .. } = *stream;
        // The last packet takes over the stream's own use of the route.
        self.routes[route].users += u32::from(left > 0);
        self.nics.hold_packet(id);
        self.totals.packets += 1;
        if self.fabric.routing.is_adaptive() {
            for hop in &self.routes[route].hops {
                self.links[hop.link].backlog += u64::from(bytes);
            }
        }

        let time = self.time(SINK, bytes);
        let gap = if is_first { time.max(self.fabric.nic_gap) } else { time };
        self.nics.get(nic).free = self.now + gap;
        let (end, record) = (self.now + time, &mut self.messages[message]);
        record.under_way += 1;
        if left == 0 {
            (record.unsent, record.sent) = (record.unsent - 1, record.sent.max(end));
            if record.unsent == 0 && record.report_sent {
                notices.push(Notice::Sent { token: record.token, at: record.sent });
            }
        }
        let packet = self.links.packets.insert(Packet {
            ready: self.now,
            identity: identity.wrapping_add(packets),
            message,
            stream: id,
            route,
            hop: 0,
            bytes,
            next: NONE,
            is_first,
        });
        // A node's NICs are inputs of its links, with numbers that no slot has.
        let input = if is_urgent { URGENT } else { URGENT - 1 - nic % self.fabric.nics };
        self.pass_on(packet, input, [self.now, end]);
    }

    /// The route of a stream's next packet; `None` if dead links leave it none.
    #[inline]
    fn route(&mut self, id: u32) -> Option<u32> {
        let Self { fabric, links, faults, router, now, .. } = self;
        let stream = &self.nics.streams[id];
        let (last, sink) = (stream.route, stream.sink);
        if last != NONE && !fabric.routing.is_adaptive() && !faults.any_dead(*now) {
            return Some(last);
        }
        let way = router.choose(stream, View { fabric, links, faults, now: *now })?;
        self.totals.detours += u64::from(way == Way::Detour);
        if last != NONE {
            self.leave_route(last);
        }
        let route = self.spare_routes.pop().unwrap_or_else(|| self.routes.insert(Route::default()));
        let (topology, Route { hops, users }) = (&self.fabric.topology, &mut self.routes[route]);
        hops.clear();
        hops.reserve_exact(self.router.path.len() + 1);
        hops.extend(self.router.path.iter().map(|&Hop { link, channel }| Hop {
            link: self.links.slot(link, || topology.link_class(link as usize) as u8),
            channel,
        }));
        hops.push(Hop { link: self.links.slot(self.first_sink + sink, || SINK), channel: 0 });
        (*users, self.nics.streams[id].route) = (1, route);
        Some(route)
    }

    #[inline]
    pub(super) fn leave_route(&mut self, route: u32) {
        self.routes[route].users -= 1;
        if self.routes[route].users == 0 {
            self.spare_routes.push(route);
        }
    }

    #[cold]
    fn fail_as_cut(&mut self, stream: u32, notices: &mut Vec<Notice>) {
        let Stream { nic, ports, .. } = self.nics.streams[stream];
        self.fail(NodeId::new(nic / self.fabric.nics), self.cut_between(ports), notices);
    }

    /// The error of a message that has no path.
    pub(super) fn cut_between(&self, ports: [Port; 2]) -> String {
        let system = self.fabric.topology.system();
        let [from, to] = ports.map(|port| system.name(Vertex::Node(port.node as usize)));
        format!(
            "dead links have cut the job: the routing found no path from node {from} to node {to}; \
             leave out a dead-link fault, or put the job on other nodes"
        )
    }
}
