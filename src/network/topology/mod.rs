//! Where a network's links lead. Nothing here knows a time: a model times transfers over these.
//!
//! Each kind of topology is a file that implements [`Structure`].

mod cables;
mod dragonfly;
mod fat_tree;
mod folding;
mod graph;
mod grid;
mod job;
mod routing;
#[cfg(test)]
mod tests;
mod tofu;

use std::borrow::Cow;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use dragonfly::{Dragonfly, DragonflyPlus};
pub use fat_tree::FatTree;
use graph::Graph;
pub use grid::Axis;
pub(crate) use grid::{Grid, compact_box, node_at, xyz_of};
use job::Job;
use routing::Choice;
pub(crate) use routing::{Hop, LinkClass, Port, Way};
use tofu::Tofu;

use crate::error::{Error, Result};

/// The most nodes of a topology that a user builds.
const MOST_NODES: usize = 1 << 20;

/// The nodes, switches and links of a network, with its routes and distances.
///
/// All three are numbered from 0. A link leads one way, so a cable is two links.
///
/// ```
/// use midplane::topology::Topology;
///
/// let torus = Topology::torus(&[4, 4, 4, 2])?;
/// assert_eq!((torus.nodes(), torus.distance(0, 127)), (128, Some(4)));
/// let route = torus.route(0, 3).unwrap();
/// assert_eq!(torus.link_name(route[0]), "(0,0,0,0) to (3,0,0,0)");
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Topology(Arc<dyn Structure>);

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Vertex {
    /// A node, on which ranks run.
    Node(usize),
    /// A switch, which only forwards.
    Switch(usize),
}

/// One kind of topology. [`Topology`] has checked every number that it passes on.
trait Structure: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn nodes(&self) -> usize;
    fn switches(&self) -> usize;
    fn links(&self) -> usize;
    fn ends(&self, link: usize) -> Option<[Vertex; 2]>;
    fn name(&self, vertex: Vertex) -> String;
    /// Appends a path between ports of two distinct nodes.
    fn path(&self, from: Port, to: Port, way: Way, choice: &mut Choice, path: &mut Vec<Hop>);
    fn channels(&self) -> u8;
    fn link_class(&self, link: usize) -> LinkClass;

    fn ports(&self) -> u32 {
        1
    }

    fn nodes_a_group(&self) -> u32 {
        self.nodes() as u32
    }

    /// The static route between the first NICs of two nodes.
    fn route(&self, from: usize, to: usize) -> Vec<usize> {
        let mut path = Vec::new();
        if from != to {
            let [from, to] = [from, to].map(|node| Port { node: node as u32, nic: 0 });
            self.path(from, to, Way::Minimal, &mut Choice::fixed(), &mut path);
        }
        path.iter().map(|hop| hop.link as usize).collect()
    }

    /// Tells a link from others that may have the same ends.
    fn label(&self, _link: usize) -> Option<String> {
        None
    }

    /// `None` for a switch that serves all groups.
    fn group_of_switch(&self, _switch: u32) -> Option<u32> {
        Some(0)
    }

    fn is_tofu(&self) -> bool {
        false
    }

    fn job(&self) -> Option<&Job> {
        None
    }

    fn distance(&self, from: usize, to: usize) -> usize {
        self.route(from, to).len()
    }

    fn grid(&self) -> Option<&Grid> {
        None
    }
}

impl Topology {
    /// A grid with that many nodes along each axis, and every axis closed into a ring. Nodes are
    /// numbered with the first axis fastest.
    ///
    /// # Errors
    /// Unless there are 1 to 8 axes, and 1 to 1,048,576 nodes.
    pub fn torus(lengths: &[usize]) -> Result<Self> {
        Self::grid(lengths, &vec![true; lengths.len()])
    }

    /// A [`torus`](Self::torus) without the links that close its rings.
    ///
    /// # Errors
    /// Those of [`torus`](Self::torus).
    pub fn mesh(lengths: &[usize]) -> Result<Self> {
        Self::grid(lengths, &vec![false; lengths.len()])
    }

    /// A [`torus`](Self::torus) in which only the axes that `wraps` marks are rings.
    ///
    /// # Errors
    /// Those of [`torus`](Self::torus), and if the two lists differ in length.
    pub fn grid(lengths: &[usize], wraps: &[bool]) -> Result<Self> {
        Grid::checked(lengths, wraps).map(Self::from).map_err(refuse)
    }

    /// A fat tree. Its switches are named `leaf0`, `spine0` and `core0`, and its nodes `h0`.
    ///
    /// ```
    /// use midplane::topology::{FatTree, Topology};
    ///
    /// let mut figures = FatTree::new(1024, 48);
    /// figures.taper = 2.0;
    /// let tree = Topology::fat_tree(&figures)?;
    /// assert_eq!((tree.switches(), tree.distance(0, 1023)), (32 + 16, Some(4)));
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a figure is out of range, or the levels cannot hold the nodes.
    pub fn fat_tree(figures: &FatTree) -> Result<Self> {
        fat_tree::Network::new(figures).map(Self::of).map_err(refuse)
    }

    /// A dragonfly. Switch 5 of group 3 is named `g3.s5`.
    ///
    /// # Errors
    /// If a figure is out of range, or a group's switches are no multiple of a node's.
    pub fn dragonfly(figures: &Dragonfly) -> Result<Self> {
        dragonfly::Network::plain(figures).map(Self::of).map_err(refuse)
    }

    /// A dragonfly+. Its switches have names such as `g3.leaf5` and `g3.spine0`.
    ///
    /// # Errors
    /// If a figure is out of range.
    pub fn dragonfly_plus(figures: &DragonflyPlus) -> Result<Self> {
        dragonfly::Network::plus(figures).map(Self::of).map_err(refuse)
    }

    /// Fujitsu's Tofu: a [`grid`](Self::grid) of `units` along X, Y and Z, each of 2 x 3 x 2 nodes
    /// along a, b and c. Its [`axes`](Self::axes) are a, b, c, X, Y and Z, so that a unit's nodes
    /// have consecutive numbers. Names have Fujitsu's order: `(X,Y,Z,a,b,c)`.
    ///
    /// # Errors
    /// Unless there are 1 to 1,048,576 nodes.
    pub fn tofu(units: [usize; 3], wraps: [bool; 3]) -> Result<Self> {
        Tofu::new(units, wraps).map(Self::of).map_err(refuse)
    }

    fn of(structure: impl Structure + 'static) -> Self {
        Self(Arc::new(structure))
    }

    /// Nodes and named switches, joined in any way. Cable `c` is link `2 * c` from its first end to
    /// its second, and link `2 * c + 1` back. The nodes are named `h0`, `h1` and so on.
    ///
    /// ```
    /// use midplane::topology::{Topology, Vertex::{Node, Switch}};
    ///
    /// let star = Topology::graph(4, ["hub"], (0..4).map(|node| [Node(node), Switch(0)]))?;
    /// assert_eq!(star.route(0, 3), Some(vec![0, 7]));
    /// assert_eq!(star.link_name(7), "hub to h3");
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no node or over 1,048,576, a cable names an end that does not exist or the same
    /// end twice, or some node or switch cannot reach the others.
    pub fn graph(
        nodes: usize,
        switches: impl IntoIterator<Item = impl Into<String>>,
        cables: impl IntoIterator<Item = [Vertex; 2]>,
    ) -> Result<Self> {
        let switches = switches.into_iter().map(Into::into).collect();
        let graph = Graph::new(nodes, switches, cables.into_iter().collect()).map_err(refuse)?;
        Ok(Self(Arc::new(graph)))
    }

    /// How many nodes there are.
    pub fn nodes(&self) -> usize {
        self.0.nodes()
    }

    /// How many switches there are. A grid has none: its nodes forward.
    pub fn switches(&self) -> usize {
        self.0.switches()
    }

    /// Links have numbers below this. On a grid of `n` axes, link `2 * (n * node + axis)` leads up
    /// along an axis and the next one down, so the edges of a mesh leave some numbers unused.
    pub fn links(&self) -> usize {
        self.0.links()
    }

    /// Where a link comes from and where it leads; `None` if no link has that number.
    pub fn ends(&self, link: usize) -> Option<[Vertex; 2]> {
        (link < self.links()).then(|| self.0.ends(link))?
    }

    /// What reports call a node or a switch, such as `(1,2,3)`, `h4` or `s1`.
    pub fn name(&self, vertex: Vertex) -> String {
        match vertex {
            Vertex::Node(node) if node >= self.nodes() => format!("missing node {node}"),
            Vertex::Switch(switch) if switch >= self.switches() => {
                format!("missing switch {switch}")
            }
            _ => self.0.name(vertex),
        }
    }

    /// What reports call a link, such as `h4 to s1` or `h4 to leaf0 (NIC 1)`.
    pub fn link_name(&self, link: usize) -> String {
        let Some([from, to]) = self.ends(link) else { return format!("missing link {link}") };
        let label = self.system().0.label(link).map_or(String::new(), |it| format!(" ({it})"));
        format!("{} to {}{label}", self.name(from), self.name(to))
    }

    /// The links of a minimal path between two nodes, always the same one; `None` if either node
    /// does not exist. A model may send packets by other paths. On the dragonflies, a minimal path
    /// has one global link at most. Elsewhere it is a shortest path.
    ///
    /// Routes are computed. Only a [`graph`](Self::graph) searches, once for each
    /// destination's switch, and keeps up to 256 MiB of the results.
    pub fn route(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        (from.max(to) < self.nodes()).then(|| self.0.route(from, to))
    }

    /// How many links that [`route`](Self::route) has.
    pub fn distance(&self, from: usize, to: usize) -> Option<usize> {
        (from.max(to) < self.nodes()).then(|| self.0.distance(from, to))
    }

    /// The axes of a torus or a mesh, or the logical ones of a job. Other topologies have none.
    pub fn axes(&self) -> &[Axis] {
        self.0.grid().map_or(&[], Grid::axes)
    }

    /// A node's place along each of the [`axes`](Self::axes); `None` without a grid, or that node.
    pub fn coordinates(&self, node: usize) -> Option<Vec<usize>> {
        let grid = self.0.grid().filter(|_| node < self.nodes())?;
        Some(grid.coordinates(node as u32).map(|at| at as usize).collect())
    }

    /// Whether its links are those of its [`axes`](Self::axes), unlike those of a job.
    pub(crate) fn is_plain_grid(&self) -> bool {
        self.0.job().is_none() && self.0.grid().is_some()
    }

    /// How many of the system's first axes lie within a group: three on Tofu, and none elsewhere.
    pub(crate) fn axes_within_a_group(&self) -> usize {
        if self.system().0.is_tofu() { tofu::UNIT.len() } else { 0 }
    }

    /// The grid that placement works on. Without one, nodes with near numbers are taken to be near,
    /// as on a line.
    pub(crate) fn placement_grid(&self) -> Cow<'_, Grid> {
        let line = || Cow::Owned(Grid::new(&[self.nodes() as u32], false));
        self.0.grid().map_or_else(line, Cow::Borrowed)
    }

    /// The nodes along the x, y and z of maps and map files. Further axes count as part of z.
    pub(crate) fn xyz_shape(&self) -> [u32; 3] {
        let mut shape = [1; 3];
        for (index, axis) in self.placement_grid().axes().iter().enumerate() {
            shape[index.min(2)] *= axis.length;
        }
        shape
    }
}

impl From<Grid> for Topology {
    fn from(grid: Grid) -> Self {
        Self(Arc::new(grid))
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology")
            .field("nodes", &self.nodes())
            .field("switches", &self.switches())
            .field("axes", &self.axes())
            .finish_non_exhaustive()
    }
}

fn refuse(problem: String) -> Error {
    Error::Config(format!("bad topology: {problem}"))
}
