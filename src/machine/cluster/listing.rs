//! A system that is given switch by switch, with the nodes on each and the cables between them.

use super::shape::{MOST_NODES, plain};
use crate::machine::family::Item;
use crate::machine::item::{Fields, Lists, Switches, lists_as_text, lists_as_toml, read_each};
use crate::machine::{Located, Problem, number};
use crate::network::{Topology, Vertex};

/// The most cables that one item can lay side by side.
const MOST_PARALLEL: usize = 64;

#[derive(Default)]
pub(super) struct Listing {
    pub lists: Lists,
    /// Their items once they have been read, each in its one spelling.
    fields: Option<[Vec<Fields>; 3]>,
}

impl Listing {
    pub(super) fn read(&mut self) -> Result<Topology, Located> {
        let [switches, hosts, links] = self.lists.take().unwrap_or_default();
        let switches = Switches::read(&switches, usize::MAX)?;
        let mut reader = Reader { switches, nodes: 0, cables: Vec::new() };
        let fields = [
            reader.switches.names.iter().map(|name| vec![("name", name.clone())]).collect(),
            read_each(&hosts, |item| reader.hosts(item))?,
            read_each(&links, |item| reader.link(item))?,
        ];
        let Reader { switches, nodes, cables } = reader;
        if nodes == 0 {
            let example = "hosts = [{ switch = \"core\", count = 4 }]";
            return Err(format!("the [topology] has no host; list some, as in {example}").into());
        }
        self.fields = Some(fields);
        Ok(Topology::graph(nodes, switches.names, cables).map_err(plain)?)
    }

    pub(super) fn as_text(&self) -> String {
        self.fields.iter().map(lists_as_text).collect()
    }

    pub(super) fn as_toml(&self) -> String {
        self.fields.iter().map(lists_as_toml).collect()
    }
}

struct Reader {
    switches: Switches,
    nodes: usize,
    cables: Vec<[Vertex; 2]>,
}

impl Reader {
    fn hosts(&mut self, item: &Item) -> Result<Fields, Problem> {
        item.only("a group of hosts", &["switch", "count"])?;
        let (switch, name) = self.switches.find(item, "switch")?;
        let count = number("count", item.get("count").unwrap_or("1"), 1..=MOST_NODES as usize)?;
        let added = self.nodes..self.nodes + count;
        if added.end > MOST_NODES as usize {
            return Err(format!("a network can have at most {MOST_NODES} hosts"));
        }
        self.nodes = added.end;
        self.cables.extend(added.map(|node| [Vertex::Node(node), Vertex::Switch(switch)]));
        Ok(vec![("switch", name), ("count", count.to_string())])
    }

    fn link(&mut self, item: &Item) -> Result<Fields, Problem> {
        item.only("a link", &["from", "to", "count"])?;
        let (first, from) = self.switches.find(item, "from")?;
        let (second, to) = self.switches.find(item, "to")?;
        let count = number("count", item.get("count").unwrap_or("1"), 1..=MOST_PARALLEL)?;
        if first == second {
            return Err(format!("this link joins `{from}` to itself; lead it to another switch"));
        }
        self.cables.extend(std::iter::repeat_n([first, second].map(Vertex::Switch), count));
        Ok(vec![("from", from), ("to", to), ("count", count.to_string())])
    }
}
