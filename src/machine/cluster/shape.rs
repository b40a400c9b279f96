//! The shapes that a cluster's system can have, and the job that a text asks for on one.

use std::fmt;

use super::Cluster;
use super::placement::Placement;
use crate::error::Error;
use crate::machine::settings::Settings;
use crate::machine::{Problem, normal, quoted};
use crate::network::{Dragonfly, DragonflyPlus, FatTree, Routing, Topology};

pub(super) const MOST_NODES: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    FatTree,
    Dragonfly,
    DragonflyPlus,
    Torus,
    Mesh,
    Tofu,
    Graph,
}

/// In the order of the variants.
pub(super) const SHAPES: [(&str, Shape); 7] = [
    ("fattree", Shape::FatTree),
    ("dragonfly", Shape::Dragonfly),
    ("dragonfly+", Shape::DragonflyPlus),
    ("torus", Shape::Torus),
    ("mesh", Shape::Mesh),
    ("tofu", Shape::Tofu),
    ("graph", Shape::Graph),
];

impl Shape {
    /// The shape of a generic machine, with its name.
    pub(super) fn named(name: &str) -> (&'static str, Self) {
        SHAPES.into_iter().find(|it| it.0 == name).expect("the family has registered this name")
    }

    pub(super) fn usual_routing(self) -> Routing {
        match self {
            Self::FatTree | Self::Dragonfly => Routing::Adaptive,
            // Its switches see only their own queues, and our detours would know far more.
            Self::DragonflyPlus => Routing::Minimal,
            Self::Torus | Self::Mesh | Self::Tofu | Self::Graph => Routing::Static,
        }
    }

    /// How to leave some of the system's nodes to other jobs.
    pub(super) fn how_to_enlarge(self) -> &'static str {
        match self {
            Self::FatTree | Self::Dragonfly | Self::DragonflyPlus => "raise system.nodes",
            Self::Torus | Self::Mesh => "give the job some of the nodes, as in nodes=0-15",
            Self::Tofu | Self::Graph => "make the job smaller",
        }
    }

    fn has_axes(self) -> bool {
        matches!(self, Self::Torus | Self::Mesh | Self::Tofu)
    }
}

/// What follows a text's colon: a number of nodes, or the lengths of axes. It may be left out where
/// a list says it.
pub(super) struct Size(pub Vec<u32>);

impl Size {
    pub(super) fn parse(name: &str, shape: Shape, text: &str) -> Result<Self, Problem> {
        let text = normal(text);
        if text.is_empty() && !shape.has_axes() {
            return Ok(Self(Vec::new()));
        }
        let length = |text: &str| text.trim().parse().ok().filter(|&length: &u32| length > 0);
        let lengths: Option<Vec<u32>> = text.split(['x', '\u{d7}']).map(length).collect();
        let (most, advice) = match shape {
            Shape::Torus | Shape::Mesh => {
                (8, format!("one to eight lengths, as in {name}:4x4x4x2"))
            }
            Shape::Tofu => (3, format!("one to three lengths, as in {name}:8x8x8 or {name}:64x64")),
            _ => (1, format!("the number of nodes, as in {name}:64")),
        };
        match lengths.filter(|lengths| lengths.len() <= most).map(Self) {
            None => Err(format!("after `{name}:` write {advice}, not {}", quoted(&text))),
            Some(size) if size.nodes() > MOST_NODES as usize => {
                Err(format!("a machine can have at most {MOST_NODES} nodes; make it smaller"))
            }
            Some(size) => Ok(size),
        }
    }

    pub(super) fn nodes(&self) -> usize {
        self.0.iter().fold(1, |nodes: usize, &length| nodes.saturating_mul(length as usize))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl Cluster {
    /// The job, and how many nodes its system has. `graph` is the system, if that was listed.
    pub(super) fn job(
        &self,
        settings: &Settings,
        graph: Option<Topology>,
    ) -> Result<(Topology, usize), Problem> {
        let Self { name, shape, size, placement, .. } = self;
        if shape.has_axes() && matches!(placement, Placement::Groups(_)) {
            return Err(format!(
                "a job on {name} is a box, not spread over groups; leave out groups, or list its nodes, as in nodes=0-3+8-11"
            ));
        }
        let nodes = match (placement.listed(), &graph) {
            // The size of a torus is that of its system.
            (Some(listed), _) if matches!(shape, Shape::Torus | Shape::Mesh) => listed.len(),
            _ if !size.0.is_empty() => size.nodes(),
            (Some(listed), _) => listed.len(),
            (None, Some(graph)) => graph.nodes(),
            (None, None) => {
                return Err(format!("write the number of nodes after a colon, as in {name}:64"));
            }
        };
        let stated = settings.find("system.nodes").map(|it| it.value as usize).filter(|&it| it > 0);
        let system = match graph {
            Some(graph) => graph,
            None => self.system(settings, stated, nodes).map_err(plain)?,
        };
        let room = stated.unwrap_or(system.nodes());
        if nodes > room {
            let more = if stated.is_some() { ", or raise system.nodes" } else { "" };
            return Err(format!(
                "the job has {nodes} nodes, and the system only {room}; ask for fewer{more}"
            ));
        }
        let job = match (shape, placement) {
            (Shape::Tofu, Placement::Packed) => system.folded_job(&size.0).map_err(plain)?,
            _ => {
                let axes = (*shape == Shape::Tofu).then_some(&size.0[..]);
                system.job(placement.nodes(&system, room, nodes)?, axes)
            }
        };
        Ok((job, room))
    }

    /// A system of the `stated` nodes, or else the least that holds a job of that many.
    fn system(
        &self,
        settings: &Settings,
        stated: Option<usize>,
        job: usize,
    ) -> Result<Topology, Error> {
        let count = |key: &str| settings.value(&format!("system.{key}")) as usize;
        let nics = settings.value("nic.count") as usize;
        let least = job.max(
            self.placement
                .listed()
                .and_then(|it| it.iter().max())
                .map_or(0, |&last| last as usize + 1),
        );
        let spread = if let Placement::Groups(groups) = self.placement {
            job.min(groups as usize)
        } else {
            1
        };
        let groups = || {
            let each = count("group_nodes");
            stated.map_or(least.div_ceil(each).max(spread), |nodes| nodes.div_ceil(each))
        };
        let lengths: Vec<usize> = self.size.0.iter().map(|&length| length as usize).collect();
        match self.shape {
            Shape::FatTree if spread > count("radix") => Err(Error::Config(format!(
                "the top of this fat tree joins at most {} groups; lower groups, or raise \
                 system.radix",
                count("radix")
            ))),
            Shape::FatTree => {
                let mut tree = FatTree::new(stated.unwrap_or(least), count("radix"));
                tree.levels = Some(count("levels")).filter(|&levels| levels > 0);
                (tree.taper, tree.nics) = (settings.value("system.taper"), nics);
                let mut system = Topology::fat_tree(&tree)?;
                // A larger tree may have more levels, and so larger groups.
                let is_short = |system: &Topology| {
                    let share = (job / spread).min(system.group_nodes(0).len());
                    (system.groups() as usize) < spread
                        || system.group_nodes(spread as u32 - 1).len() < share
                };
                while stated.is_none() && is_short(&system) {
                    tree.nodes = (system.group_nodes(0).len() * spread).max(tree.nodes + 1);
                    system = Topology::fat_tree(&tree)?;
                }
                Ok(system)
            }
            Shape::Dragonfly => {
                let mut figures = Dragonfly::new(groups(), count("switches"), count("group_nodes"));
                (figures.local_links, figures.global_links) =
                    (count("local_links"), count("global_links"));
                (figures.nics, figures.switches_a_node) = (nics, count("switches_a_node"));
                Topology::dragonfly(&figures)
            }
            Shape::DragonflyPlus => {
                let mut figures = DragonflyPlus::new(
                    groups(),
                    count("leaves"),
                    count("spines"),
                    count("group_nodes"),
                );
                (figures.nics, figures.global_links) = (nics, count("global_links"));
                Topology::dragonfly_plus(&figures)
            }
            Shape::Torus => Topology::torus(&lengths),
            Shape::Mesh => Topology::mesh(&lengths),
            Shape::Tofu => {
                let axes = ["x", "y", "z"];
                Topology::tofu(
                    axes.map(count),
                    axes.map(|axis| count(&format!("{axis}_wraps")) == 1),
                )
            }
            Shape::Graph => unreachable!("a graph is listed"),
        }
    }
}

/// A topology's complaint, to follow the name of the machine.
pub(super) fn plain(error: Error) -> Problem {
    error.to_string().trim_start_matches("bad topology: ").to_owned()
}
