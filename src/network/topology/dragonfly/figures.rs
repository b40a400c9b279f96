//! The figures that users give for a dragonfly, and the checks on them.

use super::Network;
use crate::network::topology::cables::{AllToAll, Nics, check_total, figure};

/// The figures of a [`Topology::dragonfly`](crate::topology::Topology::dragonfly).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dragonfly {
    /// The groups.
    pub groups: usize,
    /// The switches of a group.
    pub switches: usize,
    /// The nodes of a group, which fill its switches in order.
    pub nodes: usize,
    /// The cables between two groups. The default is 1.
    pub global_links: usize,
    /// The cables between two switches of a group. The default is 1.
    pub local_links: usize,
    /// A node's NICs. The default is 1.
    pub nics: usize,
    /// Over how many switches a node's NICs are spread. The default is 1.
    pub switches_a_node: usize,
}

impl Dragonfly {
    /// That many `groups`, each of that many `switches` and `nodes`.
    pub fn new(groups: usize, switches: usize, nodes: usize) -> Self {
        Self {
            groups,
            switches,
            nodes,
            global_links: 1,
            local_links: 1,
            nics: 1,
            switches_a_node: 1,
        }
    }
}

/// The figures of a [`Topology::dragonfly_plus`](crate::topology::Topology::dragonfly_plus).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DragonflyPlus {
    /// The groups, which some vendors call cells.
    pub groups: usize,
    /// The leaves of a group.
    pub leaves: usize,
    /// The spines of a group. Each has one cable to each of its leaves.
    pub spines: usize,
    /// The nodes of a group, which fill its leaves in order.
    pub nodes: usize,
    /// The cables between two groups. The default is one from each spine.
    pub global_links: usize,
    /// A node's NICs, all on the same leaf. The default is 1.
    pub nics: usize,
}

impl DragonflyPlus {
    /// That many `groups`, each of that many `leaves`, `spines` and `nodes`.
    pub fn new(groups: usize, leaves: usize, spines: usize, nodes: usize) -> Self {
        Self { groups, leaves, spines, nodes, global_links: spines, nics: 1 }
    }
}

impl Network {
    pub(in crate::network::topology) fn plain(figures: &Dragonfly) -> Result<Self, String> {
        let global = global(figures.groups, figures.global_links)?;
        let leaves = AllToAll {
            members: figure("a group's switches", figures.switches, 1..=1024)?,
            parallel: figure("the links between two switches", figures.local_links, 1..=64)?,
        };
        let nics = Nics::new(figures.nodes.saturating_mul(figures.groups), figures.nics)?;
        let what = "the switches that a node's NICs are on";
        let leaves_a_node = figure(what, figures.switches_a_node, 1..=figures.nics)?;
        if !leaves.members.is_multiple_of(leaves_a_node) {
            return Err(format!(
                "each node is on {leaves_a_node} switches, so give a group a multiple of that, \
                 not {}",
                leaves.members
            ));
        }
        Self::new(nics, leaves_a_node, leaves, 0, global)
    }

    pub(in crate::network::topology) fn plus(figures: &DragonflyPlus) -> Result<Self, String> {
        let members = figure("a group's leaves", figures.leaves, 1..=1024)?;
        let spines = figure("a group's spines", figures.spines, 1..=1024)?;
        let global = global(figures.groups, figures.global_links)?;
        let nics = Nics::new(figures.nodes.saturating_mul(figures.groups), figures.nics)?;
        Self::new(nics, 1, AllToAll { members, parallel: 0 }, spines, global)
    }

    fn new(
        nics: Nics,
        leaves_a_node: u32,
        leaves: AllToAll,
        spines: u32,
        global: AllToAll,
    ) -> Result<Self, String> {
        let cables_a_group = leaves.cables() + (leaves.members * spines) as usize;
        let first_global = nics.cables() as usize + global.members as usize * cables_a_group;
        check_total(first_global + global.cables())?;
        let nodes_a_group = nics.nodes / global.members;
        Ok(Self {
            nics,
            nodes_a_group,
            leaves_a_node,
            neighbours: nodes_a_group.div_ceil(leaves.members / leaves_a_node),
            leaves,
            spines,
            cables_a_group: cables_a_group as u32,
            global,
            first_global: first_global as u32,
        })
    }
}

fn global(groups: usize, links: usize) -> Result<AllToAll, String> {
    Ok(AllToAll {
        members: figure("the groups", groups, 1..=4096)?,
        parallel: figure("the links between two groups", links, 1..=4096)?,
    })
}
