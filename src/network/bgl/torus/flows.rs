//! The torus as the flow model sees it.
//!
//! Its resources are the links, each node's six injection queues, which are read one packet at a
//! time, and its processor, which writes and reads every packet.

use super::Torus;
use super::fast_forward::LONG;
use super::geometry::{Route, beside, link_id};
use super::nic::TAKES_TURNS;
use super::packet::{FULL, cut};
use crate::network::Transfer;
use crate::network::flow::{Hardware, Plan, Queue, Stage, Usage};
use crate::sim::{Duration, bits};

/// How many long messages of one injection queue take turns. With packets all do; this bounds the
/// flows of an all-to-all, and so the host's memory.
const WIDTH: usize = 32;

impl Torus {
    pub(crate) fn links(&self) -> usize {
        6 * self.places.len()
    }

    pub(crate) fn resources(&self) -> usize {
        2 * self.links() + self.places.len()
    }

    /// Both ways of the link that leaves a node in a direction.
    pub(crate) fn cable(&self, from: [u32; 3], direction: usize) -> [u32; 2] {
        let near = self.settings.geometry.node(from);
        let far = self.settings.geometry.neighbour(near, direction);
        [link_id(near, direction) as u32, link_id(far, direction ^ 1) as u32]
    }

    /// A transfer's route, and the number of its injection queue among those of all nodes.
    #[inline]
    fn way_in(&self, transfer: &Transfer) -> (Route, u32) {
        let (from, to) = (transfer.from, transfer.to);
        let route =
            self.settings.geometry.route(self.places[from.index()], self.places[to.index()]);
        let queue = match self.settings.adaptive {
            _ if self.settings.queue_an_axis => route.longest_axis(),
            true if !route.hints.is_power_of_two() => self.any_hint(route, from.get(), to.get()),
            _ => route.hints.trailing_zeros() as usize,
        };
        (route, 6 * from.get() + queue as u32)
    }

    /// Adds the links of a route in dimension order, beginning with the `first` of its axes.
    #[inline]
    fn walk(&self, from: u32, route: Route, first: usize, links: &mut Vec<u32>) {
        let ([x, y, z], place) = (self.settings.geometry.shape, self.places[from as usize]);
        let (mut node, mut later) = (from, route.hints);
        (0..first).for_each(|_| later &= later - 1);
        // The directions from the first on, and then those before it.
        for direction in bits(u64::from(later) | u64::from(route.hints ^ later) << 8) {
            let (direction, axis) = (direction % 8, direction % 8 / 2 % 3);
            let (length, stride) = ([x, y, z][axis], [1, x, x * y][axis]);
            let mut coordinate = u32::from(place[axis]);
            let origin = node - coordinate * stride;
            for _ in 0..route.hops[axis] {
                links.push(link_id(node, direction) as u32);
                coordinate = beside(coordinate, length, direction);
                node = origin + coordinate * stride;
            }
        }
    }
}

impl Hardware for Torus {
    type Extra = ();

    const SHORTEST_FLOW: u64 = LONG as u64;

    fn queue(&self, transfer: &Transfer) -> Queue {
        let takes_turns = cut(transfer.length, self.settings.least_chunks).0 > TAKES_TURNS;
        let id = 2 * u64::from(self.way_in(transfer).1) + u64::from(takes_turns);
        Queue { id, peer: transfer.to.get(), width: if takes_turns { WIDTH } else { 1 } }
    }

    fn plan(&mut self, transfer: &Transfer, _: &(), usage: Usage<'_>, plan: &mut Plan) {
        let (timing, from) = (&self.settings.timing, transfer.from.get());
        let (packets, last_chunks) = cut(transfer.length, self.settings.least_chunks);
        let (packets, (route, queue)) = (u64::from(packets), self.way_in(transfer));
        let wire = Stage { full: timing.on_wire(FULL), last: timing.on_wire(last_chunks) };
        let (busy, a_packet) = (wire.picos(packets), wire.full.as_picos() as f64);

        // Adaptive routing is a share for each axis to begin with, by the room on that path.
        let is_adaptive = self.settings.adaptive && !transfer.urgent;
        let paths = if is_adaptive { route.hints.count_ones() as usize } else { 1 };
        let (mut shares, mut ways) = ([1.0, 0.0, 0.0], std::mem::take(&mut self.ways));
        ways.clear();
        (0..paths).for_each(|first| self.walk(from, route, first, &mut ways));
        let hops = route.length() as usize;
        let way = |first: usize| &ways[first * hops..][..hops];
        let slowest = |most: f64, &link: &u32| most.max(usage.time_through(link, a_packet));
        if paths > 1 {
            for (first, share) in shares.iter_mut().enumerate().take(paths) {
                *share = 1.0 / way(first).iter().fold(0.0, slowest);
            }
        }
        if packets == 1 && paths > 1 {
            // One packet takes one path: the best, and of equal ones any.
            let turn = (queue as usize + transfer.to.index()) % paths;
            let order = (0..paths).map(|path| (path + turn) % paths);
            let best = order.max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
            shares = std::array::from_fn(|path| f64::from(u8::from(path == best)));
        }
        let (whole, mut in_use) = (shares.iter().sum::<f64>(), 0.0);
        for (first, share) in shares.into_iter().enumerate().filter(|(_, share)| *share > 0.0) {
            let share = share / whole;
            for &link in way(first) {
                plan.demand(link, busy * share);
                in_use += usage.utilisation(link) * share;
            }
        }
        self.ways = ways;
        let links = self.links() as u32;
        if !transfer.urgent {
            plan.demand(links + queue, busy);
        }
        for (node, work) in [(transfer.from, timing.write), (transfer.to, timing.read)] {
            plan.demand(2 * links + node.get(), (work * packets).as_picos() as f64);
        }

        let hops = hops as u64;
        let check = Stage { full: timing.to_check(FULL), last: timing.to_check(last_chunks) };
        let last_leaves = wire.full.max(timing.write) * (packets - 1);
        let mut read = last_leaves + check.last + timing.read;
        if packets > 1 {
            read = read.max(last_leaves - wire.full + check.full + timing.read);
        }
        // On a link that is in use, a packet waits for half of another on average.
        let waits = Duration::from_picos((in_use * a_packet / 2.0) as u64);
        (plan.packets, plan.hops) = (packets, packets * hops);
        plan.sent = timing.injection + last_leaves + wire.last;
        plan.arrived =
            timing.injection + timing.hop * hops + read.max(timing.read * packets) + waits;
    }
}
