//! Broadcast over a box of nodes, by packets that leave a copy at each node of a line.
//!
//! The data is cut into one colour for each axis longer than 1. The colour of axis `a` goes out
//! from the root along `a`. The nodes that it reaches send it along the next axis, and all those
//! along the third. That covers all but the root's own plane, which gets it in one hop back from
//! the plane beside it. No two colours share a link, so three carry three links' bandwidth.

use bytes::Bytes;

use super::Torus;
use super::fast_forward::Progress;
use super::geometry::Route;
use super::packet::{Class, Content, FULL, PAYLOAD, Packet, Sink};
use super::router::INJECTION;
use super::shard::{Report, Shard};
use crate::network::{Estimate, node_at};
use crate::sim::{Instant, NONE, hashed_random};

/// A box of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub origin: [u32; 3],
    pub extent: [u32; 3],
}

/// One node has all of a broadcast; or it is the root, and has sent all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deposit {
    /// The number that the caller gave the broadcast.
    pub multicast_id: u32,
    pub node: u32,
    pub at: Instant,
}

/// A broadcast under way. Its packets name it as `4 * broadcast + colour`.
#[derive(Clone, Debug)]
pub(super) struct Broadcast {
    region: Region,
    root: [u16; 3],
    /// How far a line goes from the root's coordinate, in each direction.
    reach: [u32; 6],
    /// For each node of the box, x fastest: the packets to read; at the root, the lines to send.
    pub sinks: Vec<Sink>,
}

impl Region {
    fn colours(&self) -> impl Iterator<Item = usize> {
        (0..3).filter(|&axis| self.extent[axis] > 1)
    }

    #[inline]
    fn index(&self, place: [u16; 3]) -> usize {
        let offsets = [0, 1, 2].map(|axis| u32::from(place[axis]) - self.origin[axis]);
        node_at(offsets, self.extent) as usize
    }
}

impl Torus {
    /// The box of two or more nodes that `nodes` fill, if they do. `distinct` of them differ.
    pub(crate) fn region_filled_by(&self, nodes: &[u32], distinct: usize) -> Option<Region> {
        let (mut origin, mut end) = ([u32::MAX; 3], [0; 3]);
        for &node in nodes {
            for (axis, coordinate) in self.places[node as usize].map(u32::from).iter().enumerate() {
                origin[axis] = origin[axis].min(*coordinate);
                end[axis] = end[axis].max(coordinate + 1);
            }
        }
        let extent: [u32; 3] = std::array::from_fn(|axis| end[axis] - origin[axis]);
        (extent.iter().product::<u32>() as usize == distinct && distinct > 1)
            .then_some(Region { origin, extent })
    }

    /// Sends `data` from `root` to the rest of `region`, which has at least two nodes.
    pub(crate) fn broadcast(
        &mut self,
        at: Instant,
        region: Region,
        root: u32,
        data: Bytes,
        multicast_id: u32,
        identity: u64,
    ) {
        self.end_bypass();
        if self.shards.is_empty() {
            self.build_routers();
        }
        let place = self.places[root as usize];
        let reach = std::array::from_fn(|direction| self.reach(region, place, direction));
        let nodes = region.extent.iter().product::<u32>() as usize;
        let id = self.broadcasts.insert((multicast_id, nodes));

        let share = data.len().div_ceil(PAYLOAD).div_ceil(region.colours().count()) * PAYLOAD;
        let (mut rest, mut missing, mut lines) = (data, 0, 0);
        for colour in region.colours() {
            let payload = rest.split_to(share.min(rest.len()));
            if payload.is_empty() && missing > 0 {
                break;
            }
            let source = self.source(payload.len(), NONE, false);
            missing += source.packets;
            let identity = hashed_random(identity, [colour as u64]);
            let content = Content { identity, to: NONE, envelope: 0, payload };
            for direction in [2 * colour, 2 * colour + 1].into_iter().filter(|&d| reach[d] > 0) {
                let route = Route::line(direction, reach[direction]);
                let model =
                    self.model(at, route, Class::Multicast, 4 * id + colour as u32, identity);
                if self.settings.noise.is_some() {
                    self.remember(&model, &content);
                }
                self.open(root, INJECTION + direction, model, source);
                lines += 1;
            }
        }
        let mut sinks = vec![Sink { missing, done: at }; nodes];
        sinks[region.index(place)].missing = lines;
        let broadcast = Broadcast { region, root: place, reach, sinks };
        self.shards.iter_mut().for_each(|shard| _ = shard.broadcasts.insert(broadcast.clone()));
    }

    /// A node has all of a broadcast.
    pub(super) fn deposit(&mut self, id: u32, node: u32, at: Instant) -> Deposit {
        let (multicast_id, unfinished) = self.broadcasts[id];
        self.broadcasts[id].1 -= 1;
        if unfinished == 1 {
            self.broadcasts.free(id);
            (0..3).for_each(|colour| self.forget((true, 4 * id + colour)));
            for shard in &mut self.shards {
                shard.broadcasts[id].sinks = Vec::new();
                shard.broadcasts.free(id);
            }
        }
        Deposit { multicast_id, node, at }
    }

    /// What [`Self::broadcast`] may take on an idle network.
    pub(crate) fn broadcast_estimate(&self, region: Region) -> Estimate {
        let (timing, corner) = (&self.settings.timing, region.origin.map(|origin| origin as u16));
        let hops: u32 = (0..3).map(|axis| self.reach(region, corner, 2 * axis)).sum();
        let colours = region.colours().count().max(1) as u64;
        // A packet is stored and written again at each corner, and for the hop back.
        let stages = colours + u64::from(colours > 1);
        let stage = timing.injection + timing.on_wire(FULL) + timing.read;
        let latency = timing.hop * u64::from(hops + 1) + stage * stages;
        Estimate::new(latency, timing.picos_a_byte() / colours as f64)
    }

    fn reach(&self, region: Region, root: [u16; 3], direction: usize) -> u32 {
        let (axis, up) = (direction / 2, direction.is_multiple_of(2));
        let (extent, offset) = (region.extent[axis], u32::from(root[axis]) - region.origin[axis]);
        match (
            self.settings.geometry.wraps[axis] && extent == self.settings.geometry.shape[axis],
            up,
        ) {
            (true, true) => extent / 2,
            (true, false) => (extent - 1) / 2,
            (false, true) => extent - 1 - offset,
            (false, false) => offset,
        }
    }
}

impl Shard {
    /// Sends on a packet that `node` has read at `read`, and that came along axis `came`.
    #[inline(never)]
    pub(super) fn relay(&mut self, node: u32, came: usize, packet: &Packet, read: Instant) {
        let Broadcast { root, reach, .. } = self.broadcasts[packet.flow / 4];
        let colour = packet.flow as usize % 4;
        let place = self.routers[node as usize].place;
        if place[colour] == root[colour] {
            return;
        }
        let arrival = read + self.settings.timing.injection;
        let send = |shard: &mut Self, direction: usize, hops: u32| {
            let route = Route::line(direction, hops);
            let id = shard.packets.insert(Packet { arrival, next: NONE, ..packet.routed(route) });
            shard.enqueue(node, INJECTION + direction, id);
        };
        let mut axis = (came + 1) % 3;
        while axis != colour {
            for direction in [2 * axis, 2 * axis + 1].into_iter().filter(|&d| reach[d] > 0) {
                send(self, direction, reach[direction]);
            }
            axis = (axis + 1) % 3;
        }
        let back = 2 * colour + usize::from(reach[2 * colour] > 0);
        let next = self.settings.geometry.beside(place[colour].into(), back);
        if came != colour && next == u32::from(root[colour]) {
            send(self, back, 1);
        }
    }

    /// Counts one packet of `flow` read at `node`, or one line sent by the root.
    #[inline(never)]
    pub(super) fn count_multicast(&mut self, flow: u32, node: u32, at: Instant) {
        let broadcast = &mut self.broadcasts[flow / 4];
        let place = broadcast.region.index(self.routers[node as usize].place);
        let sink = &mut broadcast.sinks[place];
        (sink.missing, sink.done) = (sink.missing - 1, sink.done.max(at));
        if sink.missing > 0 {
            return self.steady_state.note(Progress::Copied(flow / 4, place as u32), at);
        }
        self.steady_state.disturb();
        self.quiet_from = self.quiet_from.max(self.settings.timing.quiet_after(sink.done));
        self.reports.push(Report::Deposit {
            broadcast: flow / 4,
            node: self.first + node,
            at: sink.done,
        });
    }
}
