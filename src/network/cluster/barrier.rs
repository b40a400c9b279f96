//! Barrier gates in the NICs, as Tofu has: they exchange signals and a few numbers in stages,
//! without the processors.
//!
//! A node's ranks meet first. Then the nodes double the distance at each stage, along one axis of
//! the job after another. A stage takes a gate's time, and that of its longest route. The gates'
//! packets are few and short, so they neither meet other traffic nor load the links.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::arithmetic::combine;
use crate::network::collectives::{Members, Teams};
use crate::network::{Collectives, Estimate, Join, Layout, Notice, Offload, Team, Topology};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, WorldRank};

/// The times of the gates' hardware.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BarrierConfig {
    /// From a core to its NIC, or back.
    pub nic: Duration,
    /// One gate taking a signal in, and passing it on.
    pub gate: Duration,
    /// One link and one router.
    pub hop: Duration,
}

/// The gates of all nodes.
pub(crate) struct BarrierGates {
    config: BarrierConfig,
    layout: Layout,
    teams: Teams<Stages>,
    uses: u64,
}

/// The gates that are set up for one team.
struct Stages {
    /// From a core through all of them, and to a core.
    time: Duration,
    /// They serve one collective at a time.
    free: Cell<Instant>,
}

impl Stages {
    /// When a collective that can start at `at` is over.
    fn pass(&self, at: Instant) -> Instant {
        self.free.set(self.free.get().max(at) + self.time);
        self.free.get()
    }
}

impl BarrierGates {
    pub(crate) fn new(config: BarrierConfig, layout: &Layout) -> Self {
        Self { config, layout: layout.clone(), teams: Teams::new(), uses: 0 }
    }

    pub(super) fn count(&self, counters: &mut Counters) {
        counters.add("barriers", self.uses);
    }

    fn time(&self, members: &Members) -> Duration {
        let BarrierConfig { nic, gate, hop } = self.config;
        let fullest = members.nodes.chunk_by(|a, b| a == b).map(<[u32]>::len).max().unwrap_or(1);
        let hops = stage_hops(self.layout.topology(), &members.nodes);
        let stages = u64::from(fullest.next_power_of_two().ilog2()) + hops.len() as u64;
        nic * 2 + gate * stages + hop * hops.iter().sum()
    }
}

/// The hops of each stage among `nodes`, measured along the lines through the first of them.
fn stage_hops(topology: &Topology, nodes: &[u32]) -> Vec<u64> {
    let (mut stages, mut stride) = (Vec::new(), 1);
    for axis in topology.placement_grid().axes() {
        let place = |node: u32| node / stride % axis.length;
        let origin = nodes[0] - place(nodes[0]) * stride;
        let places: BTreeSet<u32> = nodes.iter().map(|&node| place(node)).collect();
        let line: Vec<usize> = places.iter().map(|at| (origin + at * stride) as usize).collect();
        for step in (0..line.len().next_power_of_two().ilog2()).map(|stage| 1 << stage) {
            let pairs = (0..line.len()).filter_map(|at| Some((line[at], *line.get(at ^ step)?)));
            let longest = pairs.filter_map(|(from, to)| topology.distance(from, to)).max();
            stages.push(longest.unwrap_or(0) as u64);
        }
        stride *= axis.length;
    }
    stages
}

impl Collectives for BarrierGates {
    fn form_team(&mut self, ranks: &[WorldRank]) -> Team {
        let members = Members::new(ranks, &self.layout);
        if members.distinct_nodes < 2 {
            return Team::default();
        }
        let time = self.time(&members);
        let id = self.teams.form(members, Stages { time, free: Cell::default() });
        Team { id, offers: Team::TREE, tree: Estimate::new(time, 0.0), ..Team::default() }
    }

    fn leave_team(&mut self, team: u32) {
        self.teams.leave(team);
    }

    fn join(&mut self, at: Instant, join: Join, notices: &mut Vec<Notice>) {
        let Join { team, sequence, member, offload, length, .. } = join;
        let mut joining = match self.teams.join(at, &join, self.layout.node(member)) {
            Ok(joining) => joining,
            Err(mismatch) => return notices.push(mismatch),
        };
        match offload {
            Offload::TreeBroadcast { .. } => {
                if joining.enter_broadcast(join, at, notices) {
                    let end = joining.hardware.pass(at);
                    joining.instance.times.iter_mut().for_each(|time| *time = end.max(*time));
                    joining.deliver_to_all(notices);
                }
            }
            Offload::TreeReduce { number, arithmetic, .. } => {
                joining.gather(&join, at);
                let instance = &mut *joining.instance;
                if instance.is_complete() {
                    let buffer =
                        |&place: &u32| &instance.operands[place as usize * length..][..length];
                    let buffers: Vec<&[u8]> = instance.places.iter().map(buffer).collect();
                    instance.result = combine(number, arithmetic, &buffers).into();
                    instance.times.fill(joining.hardware.pass(at));
                    joining.finish(0..joining.members.len(), notices);
                }
            }
            Offload::Wire | Offload::Multicast { .. } => unreachable!("no team is offered these"),
        }
        if joining.instance.is_complete() {
            self.uses += 1;
            self.teams.close((team, sequence));
        }
    }
}
