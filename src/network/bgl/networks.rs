//! Blue Gene/L's networks as one: messages take the torus, and each collective its own hardware.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::barrier::Barrier;
use super::io::IoNodes;
use super::torus::{Degradation, Deposit, Region, Torus};
use super::tree::{Class, Operands, Operation, Reduction, Tree};
use super::{Config, Effect, Part, PartFault};
use crate::network::collectives::{Members, Teams};
use crate::network::flow::{Timeline, refusal};
use crate::network::{
    Collectives, Estimate, Faults, IoPath, Join, Layout, LinkLoads, Network, NetworkMode, Notice,
    Offload, Setup, Team, Transfer, Transport,
};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, WorldRank, hashed_random};

/// Classes are few, and a small team gains little from one: it needs this share of the ranks.
const LEAST_SHARE_FOR_A_CLASS: usize = 8;

pub(crate) struct Networks {
    torus: Torus,
    /// With it, messages are flows, and only multicasts are packets on the torus.
    flows: Option<Box<Timeline<()>>>,
    tree: Tree,
    barrier: Barrier,
    io: IoNodes,
    layout: Layout,
    death: Option<(Instant, String)>,
    noisy: bool,
    teams: Teams<TeamHardware>,
    /// The multicasts that are under way, by the number that the torus knows them by.
    multicasts: FxHashMap<u32, Multicast>,
    next_multicast: u32,
    deposits: Vec<Deposit>,
}

/// What serves one team, besides the barrier network.
struct TeamHardware {
    /// Its routes on the tree.
    class: Option<Class>,
    /// The box of the torus that it fills, and that a multicast can cover.
    region: Option<Region>,
}

struct Multicast {
    /// Its team and its sequence number.
    instance: (u32, u64),
    deposits_left: usize,
}

impl Networks {
    /// A router, a node's tree links, and its entries in the world's team and in one collective.
    pub(crate) const HOST_BYTES_A_NODE: usize = 1152 + 128;

    /// The layout's topology is a grid of three axes. Fails if a fault names no part of it.
    pub(crate) fn new(layout: &Layout, config: &Config, setup: &Setup) -> Result<Self, String> {
        let Setup { seed, noise, packet_trains, .. } = *setup;
        let topology = layout.topology();
        let (shape, wraps) = (topology.xyz_shape(), topology.axes()[0].wraps);
        let nodes = topology.nodes() as u32;
        let mut networks = Self {
            torus: Torus::new(shape, [wraps; 3], &config.torus, seed, noise, packet_trains),
            flows: None,
            tree: Tree::new(nodes, &config.tree, noise, packet_trains),
            barrier: Barrier::new(nodes, config.barrier_stage),
            io: IoNodes::new(nodes, &config.io, &config.tree, noise),
            layout: layout.clone(),
            death: None,
            noisy: noise.is_some(),
            teams: Teams::new(),
            multicasts: FxHashMap::default(),
            next_multicast: 0,
            deposits: Vec::new(),
        };
        networks.torus.use_workers(setup.workers.clone());
        if setup.network == NetworkMode::Flow {
            if let Some(noise) = noise {
                return Err(refusal(format_args!("ber={:e}", noise.rate())));
            }
            let flows = Timeline::new(networks.torus.resources());
            networks.flows = Some(Box::new(flows.with_least_delay(config.torus.injection)));
        }
        for timed in &setup.faults {
            let fault = PartFault::new(timed, shape, wraps)?;
            match (&mut networks.flows, fault.part, fault.effect) {
                (Some(_), _, Effect::Noisy(_)) => return Err(refusal(timed)),
                (Some(flows), Part::Link(from, direction), Effect::Slow(factor)) => {
                    for link in networks.torus.cable(from, direction) {
                        flows.limit(fault.at, link, 1.0 / factor);
                    }
                }
                _ => {}
            }
            networks.inject(fault);
        }
        Ok(networks)
    }

    /// Arranges a fault. They come earliest first.
    fn inject(&mut self, PartFault { part, effect, at }: PartFault) {
        let degradation = match effect {
            Effect::Noisy(rate) => Some(Degradation::Noisy(rate)),
            Effect::Slow(factor) => Some(Degradation::Slow(factor)),
            Effect::Dead => None,
        };
        if let (Part::Link(from, direction), Some(degradation)) = (part, degradation) {
            self.torus.degrade(from, direction, at, degradation);
            self.noisy = self.flows.is_none();
        } else {
            self.death = self.death.take().or(Some((at, part.to_string())));
        }
    }

    /// Hands the torus's multicast copies to the members that they are for.
    #[inline(never)]
    fn deliver_deposits(&mut self, notices: &mut Vec<Notice>) {
        for Deposit { multicast_id, node, at } in self.deposits.drain(..) {
            let multicast =
                self.multicasts.get_mut(&multicast_id).expect("the multicast is under way");
            self.teams.deliver(multicast.instance, NodeId::new(node), at, notices);
            multicast.deposits_left -= 1;
            if multicast.deposits_left == 0 {
                self.multicasts.remove(&multicast_id);
            }
        }
    }

    #[cfg(test)]
    pub(super) fn backlog(&self) -> usize {
        self.teams.backlog()
    }
}

impl Transport for Networks {
    fn send(&mut self, at: Instant, transfer: Transfer) {
        match &mut self.flows {
            None => self.torus.send(at, transfer),
            Some(flows) => flows.send(at, transfer, ()),
        }
    }

    fn due(&self) -> Instant {
        let packets = self.torus.due();
        self.flows.as_ref().map_or(packets, |flows| flows.due().min(packets))
    }

    fn advance(&mut self, mut limit: Instant, notices: &mut Vec<Notice>) {
        if let Some(flows) = &mut self.flows {
            let packets = self.torus.due();
            if flows.due() < packets {
                return flows.advance(&mut self.torus, limit.min(packets), notices);
            }
            limit = limit.min(flows.due());
        }
        self.torus.advance(limit, notices, &mut self.deposits);
        if !self.deposits.is_empty() {
            self.deliver_deposits(notices);
        }
    }

    fn estimate(&mut self, _: NodeId, _: NodeId) -> Estimate {
        self.torus.mean_estimate()
    }
}

impl Network for Networks {
    fn count(&self, counters: &mut Counters) {
        self.io.count(counters);
        self.torus.count(counters);
        self.flows.iter().for_each(|flows| flows.count(counters));
        self.tree.count(counters);
        self.barrier.count(counters);
    }

    fn lookahead(&self) -> Option<Duration> {
        // A transfer that has yet to start takes at least a packet's time in either model.
        let packets = self.torus.lookahead();
        let flows = self.flows.as_ref().and_then(|flows| flows.lookahead());
        let least = flows.map_or(packets, |flows| flows.min(packets));
        (!self.noisy).then_some(least)
    }

    fn keep_pace(&mut self) {
        self.torus.keep_pace();
    }

    fn collectives(&mut self) -> Option<&mut dyn Collectives> {
        Some(self)
    }

    fn io(&mut self) -> Option<&mut dyn IoPath> {
        Some(&mut self.io)
    }

    fn faults(&self) -> Option<&dyn Faults> {
        Some(self)
    }

    fn link_loads(&mut self) -> Option<&mut dyn LinkLoads> {
        Some(self)
    }
}

impl LinkLoads for Networks {
    fn enable(&mut self) {
        self.torus.enable();
        self.flows.iter_mut().for_each(|flows| flows.watch(self.torus.links()));
    }

    fn read(&self, read: &mut dyn FnMut(usize, Duration, Instant)) {
        let Some(flows) = &self.flows else { return self.torus.read(read) };
        let mut multicasts = BTreeMap::new();
        self.torus.read(&mut |link, busy, until| _ = multicasts.insert(link, (busy, until)));
        flows.read_loads(self.due(), multicasts, read);
    }
}

impl Faults for Networks {
    fn reads_payload(&self) -> bool {
        self.noisy
    }

    fn first_death(&self) -> Option<(Instant, String)> {
        self.death.clone()
    }
}

impl Collectives for Networks {
    fn form_team(&mut self, ranks: &[WorldRank]) -> Team {
        let (members, everyone) = (Members::new(ranks, &self.layout), self.layout.ranks());
        let (mut team, mut class) = (Team::default(), None);
        if members.len() == everyone {
            team.offers |= Team::WIRE;
        }
        if members.len() >= 2 && members.len() * LEAST_SHARE_FOR_A_CLASS >= everyone {
            class = self.tree.take_class(&members.nodes);
        }
        if let Some(class) = &class {
            team.offers |= Team::TREE;
            team.tree = self.tree.estimate(class);
        }
        let region = self.torus.region_filled_by(&members.nodes, members.distinct_nodes);
        if let Some(region) = region {
            team.offers |= Team::MULTICAST;
            team.multicast = self.torus.broadcast_estimate(region);
        }
        if team.offers != 0 {
            team.id = self.teams.form(members, TeamHardware { class, region });
        }
        team
    }

    fn leave_team(&mut self, team: u32) {
        if let Some(class) = self.teams.leave(team).and_then(|hardware| hardware.class) {
            self.tree.release_class(class);
        }
    }

    fn join(&mut self, at: Instant, join: Join, notices: &mut Vec<Notice>) {
        let Join { team, sequence, member, offload, length, .. } = join;
        let node = self.layout.node(member);
        let mut joining = match self.teams.join(at, &join, node) {
            Ok(joining) => joining,
            Err(mismatch) => return notices.push(mismatch),
        };
        let (hardware, members) = (joining.hardware, joining.members);
        let identity = || hashed_random(team.into(), [sequence]);
        let on_tree = || {
            let class = hardware.class.as_ref().expect("the team is offered the tree");
            Operation { class, nodes: &members.nodes, length, identity: identity() }
        };
        match offload {
            Offload::Wire => {
                joining.gather(&join, at);
                if joining.instance.is_complete() {
                    joining.instance.times.fill(self.barrier.release(at));
                    joining.finish(0..members.len(), notices);
                }
            }
            Offload::TreeBroadcast { .. } => {
                if joining.enter_broadcast(join, at, notices) {
                    let times = &mut joining.instance.times;
                    self.tree.broadcast(&on_tree(), joining.slot, at, times);
                    joining.deliver_to_all(notices);
                }
            }
            Offload::Multicast { .. } => {
                if joining.enter_broadcast(join, at, notices) {
                    let region = hardware.region.expect("the team is offered multicast");
                    let (multicast_id, deposits_left) =
                        (self.next_multicast, members.distinct_nodes);
                    self.next_multicast = multicast_id.wrapping_add(1);
                    let multicast = Multicast { instance: (team, sequence), deposits_left };
                    self.multicasts.insert(multicast_id, multicast);
                    let data = joining.instance.result.clone().into();
                    self.torus.broadcast(at, region, node.get(), data, multicast_id, identity());
                }
            }
            Offload::TreeReduce { number, arithmetic, root } => {
                let reduction = Reduction { number, arithmetic };
                let (start, end) = self.tree.enter(node.get(), at, reduction, length);
                joining.gather(&join, start);
                let only_waiter = root.filter(|_| !reduction.has_two_passes());
                if only_waiter.is_some_and(|root| root != member) {
                    notices.push(joining.finish_early(&join, end));
                }
                if joining.instance.is_complete() {
                    let slot_of = |root| members.slot(self.layout.node(root), root);
                    let (operation, instance) = (on_tree(), &mut *joining.instance);
                    let operands =
                        Operands { bytes: &instance.operands, length, places: &instance.places };
                    // The members of a dry run give no data.
                    instance.result = match operands.bytes.len() == length * members.len() {
                        true => reduction.combine(operation.class, &operands).into(),
                        false => vec![0; length].into(),
                    };
                    self.tree.reduce(&operation, reduction, root.map(slot_of), &mut instance.times);
                    let waiter = only_waiter.map(slot_of);
                    joining.finish(waiter.map_or(0..members.len(), |it| it..it + 1), notices);
                }
            }
        }
        if joining.instance.is_complete() {
            self.teams.close((team, sequence));
        }
    }

    fn interrupt_time(&self) -> Duration {
        self.barrier.interrupt_time()
    }
}
