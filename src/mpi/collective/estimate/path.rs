//! What one message of a collective costs each part that it passes, in picoseconds.
//!
//! The terms are those that the protocol charges, as in the LogGP model (Alexandrov and others,
//! SPAA 1995): overheads at both ends, a latency, and a time for each byte.

use super::{Estimator, picos};
use crate::mpi::collective::round::Level;
use crate::network::Estimate;
use crate::node::{Costs, DataCosts};
use crate::sim::Duration;

/// Which exchanges are under way at once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    /// Every rank swaps with a partner.
    Swap,
    /// Every rank sends to the one so many places on, so some messages always leave their node.
    Shift,
}

/// The way between two ranks, with the others that use it meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Path<'a> {
    costs: &'a Costs,
    /// `None` within a node.
    network: Option<Estimate>,
    /// How many messages share its busiest link. Within a node, how many share the memory.
    sharers: f64,
    /// How many ranks send through its NIC.
    crowd: f64,
    /// Whether each end also has a message going the other way.
    is_two_way: bool,
}

impl<'a> Estimator<'a> {
    /// Within a node, on which so many ranks copy at once.
    pub(super) fn local(&self, sharers: f64) -> Path<'a> {
        Path { costs: self.costs, network: None, sharers, crowd: 1.0, is_two_way: false }
    }

    /// Between nodes. So many `senders` of each node are active, and each one's messages put that
    /// `load` on the busiest link.
    pub(super) fn remote(&self, senders: f64, load: f64, is_two_way: bool) -> Path<'a> {
        // Only a cluster's NICs are shared. Elsewhere a node's ranks have its links to choose from.
        let crowd = self
            .costs
            .data
            .as_ref()
            .map_or(0.0, |_| senders / f64::from(self.costs.collectives.nics));
        let (network, sharers) = (Some(self.team.point_to_point), crowd.max(senders * load));
        Path { costs: self.costs, network, sharers, crowd: crowd.max(1.0), is_two_way }
    }

    /// An exchange of `bytes` by every rank, over `distance`.
    pub(super) fn step(&self, distance: usize, pattern: Pattern, bytes: f64) -> f64 {
        let (path, together) = (self.path(distance, pattern), self.ranks_a_node());
        let is_mixed = path.network.is_some() && distance < together && self.are_consecutive();
        if !(is_mixed && path.is_buffered(bytes)) {
            return path.exchange(bytes);
        }
        // No sender waits, so what counts is a chain of messages, which seldom leaves its node.
        let leaving = distance as f64 / together as f64;
        let within = self.local(together as f64).exchange(bytes);
        (leaving * path.exchange(bytes) + (1.0 - leaving) * within).max(path.wire(bytes))
    }

    /// The node of the job's rank at that `place`.
    pub(super) fn node(&self, place: usize) -> usize {
        let leaders = self.nodes().filter(|_| self.level == Some(Level::Leaders));
        let rank = leaders.map_or(place, |nodes| nodes.leaders[place] as usize);
        self.comm.layout().node(self.comm.group.world_rank(rank)).get() as usize
    }

    fn are_consecutive(&self) -> bool {
        self.shared_nodes().is_none_or(|nodes| nodes.are_consecutive)
    }

    /// In a binomial tree, between the rank at `place` and the one `distance` further on.
    pub(super) fn branch(&self, place: usize, distance: usize) -> Path<'a> {
        let together = self.ranks_a_node();
        if together == self.size || self.node(place) == self.node(place + distance) {
            return self.local((together / (2 * distance)).max(1) as f64);
        }
        // A level's messages do not overlap, unless each rank of a node has one.
        let nodes = self.size.div_ceil(together);
        match !self.are_consecutive() && nodes.is_multiple_of(2 * distance) {
            true => self.remote(together as f64, 1.0, false),
            false => self.remote(1.0, 0.0, false),
        }
    }

    /// Between ranks that are `distance` apart. The first rank and its partner stand for all.
    pub(super) fn path(&self, distance: usize, pattern: Pattern) -> Path<'a> {
        let (together, distance) = (self.ranks_a_node(), distance.min(self.size - 1));
        let stays = pattern == Pattern::Swap && self.node(0) == self.node(distance);
        if together == self.size || stays {
            return self.local(together as f64);
        }
        let senders = if self.are_consecutive() { distance.min(together) } else { together };
        // Where every node sends k hops along an axis, k messages share each link. Those that go
        // half way round a ring use both directions, if it has more than two nodes.
        let topology = self.comm.layout().topology();
        let [from, to] =
            [0, distance].map(|place| topology.coordinates(self.node(place)).unwrap_or_default());
        let loads = topology.axes().iter().zip(from).zip(to).map(|((axis, from), to)| {
            let hops = axis.distance(from as u32, to as u32);
            f64::from(hops)
                / if axis.wraps && hops > 1 && 2 * hops == axis.length { 2.0 } else { 1.0 }
        });
        // Ranks beyond a power of two take no part in swaps.
        let active = if pattern == Pattern::Swap { self.vertices() } else { self.size };
        let load = loads.fold(0.0, f64::max) * active as f64 / self.size as f64;
        self.remote(senders as f64, load, true)
    }
}

impl Path<'_> {
    /// One of the costs that a cluster has between nodes.
    fn nic(&self, cost: impl FnOnce(&DataCosts) -> Duration) -> f64 {
        self.costs
            .data
            .as_deref()
            .filter(|_| self.network.is_some())
            .map_or(0.0, |it| picos(cost(it)))
    }

    pub(super) fn is_eager(&self, bytes: f64) -> bool {
        let local = self.costs.data.as_deref().filter(|_| self.network.is_none());
        bytes <= local.map_or(self.costs.eager_limit, |data| data.local_eager_limit) as f64
    }

    /// Whether a send is complete as soon as it has been started.
    pub(super) fn is_buffered(&self, bytes: f64) -> bool {
        let data = self.costs.data.as_deref().filter(|_| self.network.is_some());
        self.is_eager(bytes) && data.is_none_or(|data| data.copy_in(bytes as usize).is_some())
    }

    fn latency(&self) -> f64 {
        self.network.map_or(self.costs.collectives.node.latency_nanos * 1e3, |it| it.picos(0))
    }

    /// Of one byte through one NIC or link.
    fn byte(&self) -> f64 {
        let striped = self.network.map_or(0.0, Estimate::picos_a_byte);
        striped * f64::from(self.costs.collectives.rails)
    }

    /// How long the message and those beside it keep the busiest link, bus or memory.
    pub(super) fn wire(&self, bytes: f64) -> f64 {
        let rails = if bytes >= self.costs.collectives.stripe_from as f64 {
            self.costs.collectives.rails
        } else {
            1
        };
        self.wire_shared_by(bytes, self.sharers.max(1.0 / f64::from(rails)))
    }

    /// The same for one of many messages, which a node may spread over its links, with any RTS and CTS.
    pub(super) fn wire_among_many(&self, bytes: f64) -> f64 {
        let sharers = self.sharers.max(1.0 / self.costs.collectives.links_in_use);
        let handshake =
            if self.is_eager(bytes) { 0.0 } else { 2.0 * self.wire_shared_by(0.0, sharers) };
        self.wire_shared_by(bytes, sharers) + handshake
    }

    fn wire_shared_by(&self, bytes: f64, sharers: f64) -> f64 {
        let (tuning, length) = (&self.costs.collectives, bytes + self.costs.envelope as f64);
        if self.network.is_none() {
            return length
                * tuning.node.picos_a_byte.max(self.sharers * tuning.node.memory_picos_a_byte);
        }
        let alone = length * self.byte();
        let time = match tuning.shared_bus {
            Some(bus) => {
                (alone + picos(bus.setup(length as usize)))
                    * if self.is_two_way { 2.0 } else { 1.0 }
            }
            None => alone,
        };
        (time * sharers).max(self.crowd * tuning.nic_gap_nanos * 1e3)
    }

    /// On the sender's clock.
    pub(super) fn sending(&self, bytes: f64) -> f64 {
        let copy = |data: &DataCosts| {
            data.copy_in(bytes as usize).filter(|_| self.is_eager(bytes)).unwrap_or_default()
        };
        let library = self.costs.data.as_deref().map_or(0.0, |data| picos(data.collective_send));
        picos(self.costs.send_call) + library + self.nic(copy)
    }

    /// On the receiver's clock, once the message has come.
    pub(super) fn taking(&self) -> f64 {
        picos(self.costs.finish)
            + self.costs.data.as_deref().map_or(0.0, |it| picos(it.collective_receive))
    }

    /// In the sender's progress engine, beyond what its clock has paid.
    pub(super) fn preparing(&self, bytes: f64) -> f64 {
        let Costs { progress_send, progress_receive, shares_core, .. } = *self.costs;
        let envelope = if shares_core { Duration::ZERO } else { progress_send };
        picos(envelope)
            + if self.is_eager(bytes) { 0.0 } else { picos(progress_receive + progress_send) }
    }

    /// In the receiver's progress engine, which copies an eager message and answers an RTS.
    pub(super) fn matching(&self, bytes: f64) -> f64 {
        picos(self.costs.progress_receive)
            + match self.is_eager(bytes) {
                true => self.nic(|data| data.copy_out(bytes as usize)),
                false => picos(self.costs.progress_send),
            }
    }

    /// Between the two progress engines, with any RTS and CTS.
    fn flight(&self, bytes: f64) -> f64 {
        let length = bytes as usize + self.costs.envelope;
        let fetch = self.nic(|data| if length > data.inline { data.fetch } else { Duration::ZERO });
        let handshake = if self.is_eager(bytes) {
            0.0
        } else {
            2.0 * self.latency() + self.nic(|it| it.rendezvous)
        };
        // A packet crosses the receiver's bus only when it is whole; in an exchange, the other message
        // fills that gap. Eager data is copied at both ends.
        let stored = self.costs.collectives.shared_bus.filter(|_| self.network.is_some()).map_or(
            0.0,
            |bus| {
                let copies = if self.is_eager(bytes) {
                    2.0 * picos(self.costs.copy(1, length))
                } else {
                    0.0
                };
                let packet = if self.is_two_way { 0 } else { length.min(bus.packet_bytes) };
                packet as f64 * self.byte() + copies
            },
        );
        self.nic(|data| data.matching)
            + fetch
            + handshake
            + self.latency()
            + self.wire(bytes)
            + stored
    }

    /// From the start of the send to the end of the receive.
    pub(super) fn message(&self, bytes: f64) -> f64 {
        self.sending(bytes)
            + self.preparing(bytes)
            + self.flight(bytes)
            + self.matching(bytes)
            + self.taking()
    }

    /// A send and a receive at once. An eager send that is not buffered waits for its acknowledgement.
    pub(super) fn exchange(&self, bytes: f64) -> f64 {
        let is_lent = self.is_eager(bytes) && !self.is_buffered(bytes);
        let acknowledgement = if is_lent { self.latency() } else { 0.0 };
        // A NIC takes its ranks' packets in turn, which leaves them a packet apart. They keep those
        // places from step to step, and so do not wait for that packet again.
        let packet = bytes.min(self.costs.collectives.nic_packet as f64);
        let staggered = (1.0 - 1.0 / self.crowd) * self.wire(packet);
        let alone = picos(self.costs.receive_call) + self.message(bytes) + acknowledgement;
        (alone - staggered).max(self.wire(bytes))
    }

    /// How much a send delays its rank's next one.
    pub(super) fn send_gap(&self, bytes: f64) -> f64 {
        if self.is_buffered(bytes) {
            self.sending(bytes).max(self.preparing(bytes)).max(self.wire_among_many(bytes))
        } else if self.is_eager(bytes) {
            self.sending(bytes) + self.flight(bytes) + self.latency()
        } else {
            self.message(bytes) - self.taking() - self.latency()
        }
    }

    /// How long a receive takes whose sender is ready already.
    pub(super) fn receive_gap(&self, bytes: f64) -> f64 {
        let posting = picos(self.costs.receive_call);
        if self.is_eager(bytes) {
            return (posting + self.taking())
                .max(self.matching(bytes))
                .max(self.wire_among_many(bytes));
        }
        let rts = self.sending(bytes) + self.nic(|data| data.matching) + self.latency();
        posting + picos(self.costs.send_call) + self.message(bytes) - rts
    }
}
