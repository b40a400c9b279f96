//! Broadcast over a box of nodes, by packets that leave a copy at each node of a line.
//!
//! The data is cut into one colour for each axis longer than 1. The colour of axis `a` goes out
//! from the root along `a`. The nodes that it reaches send it along the next axis, and all those
//! along the third. That covers all but the root's own plane, which gets it in one hop back from
//! the plane beside it. No two colours share a link, so three carry three links' bandwidth.

use bytes::Bytes;

use super::geometry::Route;
use super::packet::{Class, Content, FULL, Owner, PAYLOAD, Packet};
use super::router::INJECTION;
use super::{Output, Torus};
use crate::engine::{Instant, NONE, draw};
use crate::fabric::Estimate;

/// A box of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub origin: [u32; 3],
    pub extent: [u32; 3],
}

/// One node has all of a broadcast; or it is the root, and has sent all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deposit {
    pub token: u32,
    pub node: u32,
    pub at: Instant,
}

/// A broadcast under way.
#[derive(Debug)]
pub(super) struct Broadcast {
    token: u32,
    region: Region,
    root: [u16; 3],
    /// How far a line goes from the root's coordinate, in each direction.
    reach: [u32; 6],
    flows: Vec<u32>,
    unfinished: usize,
    /// One for each node of the box, x fastest.
    pub tallies: Vec<Tally>,
}

/// What one node still expects.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    /// Packets to read; at the root, lines to send.
    pub missing: u32,
    pub done: Instant,
}

impl Region {
    fn colours(&self) -> impl Iterator<Item = usize> {
        (0..3).filter(|&axis| self.extent[axis] > 1)
    }

    #[inline]
    fn index(&self, place: [u16; 3]) -> usize {
        let [x, y, z] = [0, 1, 2].map(|axis| u32::from(place[axis]) - self.origin[axis]);
        (x + self.extent[0] * (y + self.extent[1] * z)) as usize
    }
}

impl Torus {
    /// Sends `data` from `root` to the rest of `region`, which has at least two nodes.
    pub(crate) fn broadcast(
        &mut self,
        at: Instant,
        region: Region,
        root: u32,
        data: Bytes,
        token: u32,
        identity: u64,
    ) {
        let place = self.routers[root as usize].place;
        let reach = std::array::from_fn(|direction| self.reach(region, place, direction));
        let nodes = region.extent.iter().product::<u32>() as usize;
        let id = self.broadcasts.insert(Broadcast {
            token,
            region,
            root: place,
            reach,
            flows: Vec::new(),
            unfinished: nodes,
            tallies: Vec::new(),
        });

        let share = data.len().div_ceil(PAYLOAD).div_ceil(region.colours().count()) * PAYLOAD;
        let (mut rest, mut missing) = (data, 0);
        for colour in region.colours() {
            let payload = rest.split_to(share.min(rest.len()));
            if payload.is_empty() && missing > 0 {
                break;
            }
            missing += payload.len().div_ceil(PAYLOAD).max(1) as u32;
            for direction in [2 * colour, 2 * colour + 1].into_iter().filter(|&d| reach[d] > 0) {
                let identity = draw(identity, [direction as u64]);
                let route = Route::line(direction, reach[direction]);
                let first = self.first_packet(at, route, Class::Multicast, identity);
                let content = self
                    .noise
                    .map(|_| Box::new(Content { identity, envelope: 0, payload: payload.clone() }));
                let owner = Owner::Broadcast { id, colour: colour as u8 };
                let flow = self.open(first, payload.len(), [root, NONE], owner, content);
                self.broadcasts[id].flows.push(flow);
                self.start(root, INJECTION + direction, flow);
            }
        }
        let broadcast = &mut self.broadcasts[id];
        broadcast.tallies = vec![Tally { missing, done: at }; nodes];
        broadcast.tallies[region.index(place)].missing = broadcast.flows.len() as u32;
    }

    /// What [`Self::broadcast`] may take on an idle network.
    pub(crate) fn broadcast_estimate(&self, region: Region) -> Estimate {
        let (timing, corner) = (&self.timing, region.origin.map(|origin| origin as u16));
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
        match (self.geometry.wraps[axis] && extent == self.geometry.shape[axis], up) {
            (true, true) => extent / 2,
            (true, false) => (extent - 1) / 2,
            (false, true) => extent - 1 - offset,
            (false, false) => offset,
        }
    }

    /// Sends on a packet that `node` has read at `read`, and that came along axis `came`.
    #[inline(never)]
    pub(super) fn relay(
        &mut self,
        id: u32,
        colour: usize,
        node: u32,
        came: usize,
        packet: &Packet,
        read: Instant,
    ) {
        let Broadcast { root, reach, .. } = self.broadcasts[id];
        let place = self.routers[node as usize].place;
        if place[colour] == root[colour] {
            return;
        }
        let arrival = read + self.timing.injection;
        let send = |torus: &mut Self, direction: usize, hops: u32| {
            let route = Route::line(direction, hops);
            let id = torus.packets.insert(Packet { arrival, next: NONE, ..packet.routed(route) });
            torus.enqueue(node, INJECTION + direction, id);
        };
        let mut axis = (came + 1) % 3;
        while axis != colour {
            for direction in [2 * axis, 2 * axis + 1].into_iter().filter(|&d| reach[d] > 0) {
                send(self, direction, reach[direction]);
            }
            axis = (axis + 1) % 3;
        }
        let back = 2 * colour + usize::from(reach[2 * colour] > 0);
        if came != colour {
            let next = self.routers[node as usize].neighbours[back];
            if self.routers[next as usize].place[colour] == root[colour] {
                send(self, back, 1);
            }
        }
    }

    /// Counts one packet read at `node`, or one line sent by the root.
    #[inline(never)]
    pub(super) fn tally(&mut self, id: u32, node: u32, at: Instant, output: &mut Output<'_>) {
        let broadcast = &mut self.broadcasts[id];
        let index = broadcast.region.index(self.routers[node as usize].place);
        let tally = &mut broadcast.tallies[index];
        tally.missing -= 1;
        tally.done = tally.done.max(at);
        if tally.missing > 0 {
            return;
        }
        output.deposits.push(Deposit { token: broadcast.token, node, at: tally.done });
        broadcast.unfinished -= 1;
        if broadcast.unfinished == 0 {
            broadcast.tallies = Vec::new();
            for flow in std::mem::take(&mut broadcast.flows) {
                self.close(flow);
            }
            self.broadcasts.free(id);
        }
    }
}
