//! The dragonflies: equal groups of switches, with cables from each group to each other.
//!
//! The switches that have nodes are the *leaves*. In a plain dragonfly they are all the switches,
//! and those of a group are joined all to all. In dragonfly+ each is joined to each of its group's
//! *spines* instead, and the spines have the global links.

mod figures;
mod paths;

pub use figures::{Dragonfly, DragonflyPlus};

use super::cables::{AllToAll, Nics, directed};
use super::routing::{Choice, Hop, LinkClass, Port, Way};
use super::{Structure, Vertex};

/// The NICs' cables come first, then each group's, and then the global ones. A group's leaves are
/// numbered before its spines.
pub(super) struct Network {
    nics: Nics,
    nodes_a_group: u32,
    leaves_a_node: u32,
    /// How many nodes share the same leaves.
    neighbours: u32,
    /// Those of one group. In dragonfly+ there is no cable between them.
    leaves: AllToAll,
    /// Those of one group; none in a plain dragonfly.
    spines: u32,
    cables_a_group: u32,
    global: AllToAll,
    first_global: u32,
}

impl Network {
    fn is_plus(&self) -> bool {
        self.spines > 0
    }

    fn switches_a_group(&self) -> u32 {
        self.leaves.members + self.spines
    }

    /// A port's group, and its leaf there.
    fn locate(&self, Port { node, nic }: Port) -> (u32, u32) {
        let first = node % self.nodes_a_group / self.neighbours * self.leaves_a_node;
        (node / self.nodes_a_group, first + nic * self.leaves_a_node / self.nics.a_node)
    }

    /// The spine of `group` that has cable `which` to `other`; without spines, the leaf.
    fn gateway(&self, group: u32, other: u32, which: u32) -> u32 {
        let gateways = if self.is_plus() { self.spines } else { self.leaves.members };
        self.global.gateway(group, other, which, gateways)
    }

    /// The group of a local cable, and the cable's number there.
    fn local_cable(&self, cable: u32) -> (u32, u32) {
        let number = cable - self.nics.cables();
        (number / self.cables_a_group, number % self.cables_a_group)
    }
}

impl Structure for Network {
    fn nodes(&self) -> usize {
        self.nics.nodes as usize
    }

    fn switches(&self) -> usize {
        (self.global.members * self.switches_a_group()) as usize
    }

    fn links(&self) -> usize {
        2 * (self.first_global as usize + self.global.cables())
    }

    fn ends(&self, link: usize) -> Option<[Vertex; 2]> {
        let cable = link as u32 / 2;
        let switch = |(group, at)| Vertex::Switch((group * self.switches_a_group() + at) as usize);
        let first_gateway = if self.is_plus() { self.leaves.members } else { 0 };
        let ends = if let Some(port) = self.nics.port(cable) {
            [Vertex::Node(port.node as usize), switch(self.locate(port))]
        } else if let Some(cable) = cable.checked_sub(self.first_global) {
            let ([a, b], which) = self.global.ends(cable);
            [(a, b), (b, a)].map(|(a, b)| switch((a, first_gateway + self.gateway(a, b, which))))
        } else {
            let (group, cable) = self.local_cable(cable);
            let ends = match self.is_plus() {
                true => [cable / self.spines, first_gateway + cable % self.spines],
                false => self.leaves.ends(cable).0,
            };
            ends.map(|at| switch((group, at)))
        };
        Some(directed(link, ends))
    }

    fn name(&self, vertex: Vertex) -> String {
        let switch = match vertex {
            Vertex::Node(node) => return format!("h{node}"),
            Vertex::Switch(switch) => switch as u32,
        };
        let (group, at) = (switch / self.switches_a_group(), switch % self.switches_a_group());
        match at.checked_sub(self.leaves.members) {
            Some(spine) => format!("g{group}.spine{spine}"),
            None if self.is_plus() => format!("g{group}.leaf{at}"),
            None => format!("g{group}.s{at}"),
        }
    }

    fn label(&self, link: usize) -> Option<String> {
        let cable = link as u32 / 2;
        match self.link_class(link) {
            LinkClass::Node => self.nics.label(cable),
            LinkClass::Local => self.leaves.label(self.local_cable(cable).1),
            // No spine has two cables to one group.
            LinkClass::Global if self.global.parallel <= self.spines => None,
            LinkClass::Global => self.global.label(cable - self.first_global),
        }
    }

    fn path(&self, from: Port, to: Port, way: Way, choice: &mut Choice, path: &mut Vec<Hop>) {
        path.push(self.nics.out_of(from));
        match self.is_plus() {
            true => self.plus_path([from, to], way, choice, path),
            false => self.plain_path([from, to], way, choice, path),
        }
        path.push(self.nics.in_to(to));
    }

    fn channels(&self) -> u8 {
        if self.is_plus() { 2 } else { 3 }
    }

    fn link_class(&self, link: usize) -> LinkClass {
        match link as u32 / 2 {
            cable if cable < self.nics.cables() => LinkClass::Node,
            cable if cable < self.first_global => LinkClass::Local,
            _ => LinkClass::Global,
        }
    }

    fn group_of_switch(&self, switch: u32) -> Option<u32> {
        Some(switch / self.switches_a_group())
    }

    fn ports(&self) -> u32 {
        self.nics.a_node
    }

    fn nodes_a_group(&self) -> u32 {
        self.nodes_a_group
    }
}
