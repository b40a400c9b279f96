//! The description of a RHiNET: its hosts, its topology and its options.

mod hardware;
mod listing;
mod table;

use super::draft::Draft;
use super::family::{Family, Item, Registration};
use super::item::{LISTS, Lists};
use super::settings::Settings;
use super::{Located, Problem, normal, number, quoted, software};
use crate::error::Result;
use crate::network::rhinet::plans::{self, Plan};
use crate::network::rhinet::{
    Cable, Fabric, Generation, Graph, Host, Link, MOST_HOSTS, MOST_SWITCHES, PORTS, Routing,
};
use crate::network::{Layout, Network, Setup, Topology};
use crate::node::{CollectiveTuning, Costs, Node, Processors, SharedBus};

const SOURCE: &str = "the Real World Computing Partnership's description of RHiNET";

/// What to tell a user who lists a topology for a family that takes none.
pub(super) const LISTING_ADVICE: &str =
    "only a RHiNET has a [topology], or else a graph; write machine = \"rhinet2\" or \"graph\"";

pub(super) const REGISTRATION: Registration = Registration {
    names: &["rhinet1", "rhinet2"],
    usage: "rhinet1:N, rhinet2:N",
    presets: &[
        ("rhinet1:16", "PCs on RHiNET-1; any number will do"),
        ("rhinet2:64", "PCs on RHiNET-2; any number will do"),
    ],
    faults: &["pull=s0-s1@2ms", "plug=s0-s1@3ms"],
    start,
};

/// The values of the option `topology`.
#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    FatTree,
    Ring,
    Mesh,
    Torus,
    Irregular,
}

const PATTERNS: [(Pattern, &str); 5] = [
    (Pattern::FatTree, "fattree"),
    (Pattern::Ring, "ring"),
    (Pattern::Mesh, "mesh"),
    (Pattern::Torus, "torus"),
    (Pattern::Irregular, "irregular"),
];

/// The options that make a graph, when none is listed.
#[derive(Clone, Copy, Default, PartialEq)]
struct Recipe {
    topology: Option<Pattern>,
    hosts_per_switch: Option<usize>,
    seed: Option<u64>,
    /// How many hosts, the last ones, have RHiNET-1 NICs.
    old_hosts: usize,
}

struct Rhinet {
    /// Of the switches, and of the NICs unless they say otherwise.
    generation: Generation,
    hosts: Option<usize>,
    routing: Routing,
    recipe: Recipe,
    lists: Lists,
    is_listed: bool,
    graph: Graph,
}

fn start(name: &str, size: &str) -> Result<Draft, Problem> {
    let generation = if name == "rhinet2" { Generation::Second } else { Generation::First };
    let hosts = match normal(size).as_str() {
        "" => None,
        size => Some(number("the number of hosts", size, 1..=MOST_HOSTS)?),
    };
    let (routing, (recipe, lists, graph)) = (Routing::Shortest, Default::default());
    let family = Rhinet { generation, hosts, routing, recipe, lists, is_listed: false, graph };
    Ok(Draft::new(family, Settings::new(table::of(generation), SOURCE)))
}

impl Family for Rhinet {
    fn text(&self) -> String {
        let Recipe { topology, hosts_per_switch, seed, old_hosts } = self.recipe;
        let pieces = [
            Some(format!("rhinet{}:{}", self.generation as u8 + 1, self.graph.hosts.len())),
            topology.map(|pattern| format!("topology={}", PATTERNS[pattern as usize].1)),
            hosts_per_switch.map(|each| format!("hosts_per_switch={each}")),
            seed.map(|seed| format!("seed={seed}")),
            (old_hosts > 0).then(|| format!("rhinet1_hosts={old_hosts}")),
            (self.routing == Routing::UpDown).then(|| "routing=updown".into()),
        ];
        pieces.into_iter().flatten().collect::<Vec<_>>().join(",")
    }

    fn options(&self) -> &'static str {
        "topology=fattree|ring|mesh|torus|irregular, routing=shortest|updown, hosts_per_switch=N, \
         seed=N, rhinet1_hosts=N"
    }

    fn set_option(&mut self, name: &str, value: Option<&str>) -> Result<bool, Problem> {
        let text = value.unwrap_or_default();
        let word = normal(text).replace(['-', '_', ' ', '*', '/'], "");
        match (name, word.as_str()) {
            ("topology", _) => {
                let known = PATTERNS.into_iter().find(|&(_, name)| name == word);
                let unknown = || {
                    format!(
                        "topology is fattree, ring, mesh, torus or irregular, not {}",
                        quoted(text)
                    )
                };
                self.recipe.topology = Some(known.ok_or_else(unknown)?.0);
            }
            ("routing", "shortest") => self.routing = Routing::Shortest,
            ("routing", "updown") => self.routing = Routing::UpDown,
            ("routing", _) => {
                return Err(format!("routing is shortest or updown, not {}", quoted(text)));
            }
            ("hosts_per_switch", _) => {
                self.recipe.hosts_per_switch = Some(number(name, text, 1..=PORTS)?)
            }
            ("seed", _) => self.recipe.seed = Some(number(name, text, 0..=u64::MAX)?),
            ("rhinet1_hosts", _) => self.recipe.old_hosts = number(name, text, 0..=MOST_HOSTS)?,
            _ if LISTS.contains(&name) => self.set_list(name, Item::list_of_text(text))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_list(&mut self, name: &str, items: Vec<Item>) -> Result<(), Problem> {
        self.lists.set(name, items)
    }

    fn finish(&mut self, settings: &Settings) -> Result<Topology, Located> {
        let lists = self.lists.take();
        self.is_listed = lists.is_some();
        let graph = match lists {
            None => self.generate()?,
            Some(lists) if self.recipe == Recipe::default() => {
                listing::read(&lists, self.generation)?
            }
            Some(_) => {
                let problem = "the graph is listed, so leave out the options topology, \
                               hosts_per_switch, seed and rhinet1_hosts";
                return Err(problem.to_owned().into());
            }
        };
        let listed = graph.hosts.len();
        if let Some(said) = self.hosts.replace(listed).filter(|&said| said != listed) {
            let problem =
                format!("it names {said} hosts and lists {listed}; write {listed}, or no number");
            return Err(problem.into());
        }
        self.graph = graph;
        hardware::check(settings)?;
        self.graph.topology().map_err(|error| error.to_string().into())
    }

    fn node(&self, settings: &Settings, _: Option<&Processors>) -> Node {
        let twin_memory = settings.value("interface.sdram") as usize;
        let config = self.config(settings);
        let nic = &config.nics[usize::from(self.generation != Generation::First)];
        let (inline, packet_bytes) = (config.inline, config.payload as usize);
        let shared_bus =
            Some(SharedBus { command: nic.command, inline, burst: nic.burst, packet_bytes });
        let collectives =
            CollectiveTuning { shared_bus, head_of_line: Some(0.1), ..CollectiveTuning::default() };
        Node::new(1, Costs { twin_memory, collectives, ..software::costs(settings) })
    }

    fn network(
        &self,
        settings: &Settings,
        layout: &Layout,
        setup: &Setup,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(self.fabric(settings, layout, setup)?))
    }

    fn host_bytes(&self, settings: &Settings) -> usize {
        Fabric::host_bytes(&self.graph, &self.config(settings))
    }

    fn io_nodes(&self, _: &Settings) -> usize {
        self.graph.hosts.len()
    }

    fn cable_names(&self) -> Vec<String> {
        self.graph.cable_names().collect()
    }

    fn listing_as_text(&self) -> String {
        if self.is_listed { listing::as_text(&self.graph, self.generation) } else { String::new() }
    }

    fn listing_as_toml(&self) -> String {
        if self.is_listed { listing::as_toml(&self.graph, self.generation) } else { String::new() }
    }
}

impl Rhinet {
    /// The graph that the options describe.
    fn generate(&self) -> Result<Graph, Problem> {
        let hosts =
            self.hosts.ok_or("write the number of hosts after a colon, as in rhinet2:64")?;
        let Recipe { topology, hosts_per_switch, seed, old_hosts } = self.recipe;
        let topology = topology.unwrap_or(Pattern::FatTree);
        if seed.is_some() && topology != Pattern::Irregular {
            return Err("only topology=irregular has a seed; leave it out".into());
        } else if old_hosts > hosts {
            return Err(format!("rhinet1_hosts is {old_hosts}, and there are only {hosts} hosts"));
        }
        let is_one_switch = topology == Pattern::FatTree && hosts <= PORTS;
        let each = hosts_per_switch.unwrap_or(if is_one_switch { PORTS } else { PORTS / 2 });
        let leaves = hosts.div_ceil(each) as u32;
        let Plan { switches, links } = match topology {
            Pattern::FatTree => plans::fat_tree(leaves),
            Pattern::Ring => plans::ring(leaves),
            Pattern::Mesh => plans::grid(leaves, false),
            Pattern::Torus => plans::grid(leaves, true),
            Pattern::Irregular => {
                plans::irregular(leaves, (PORTS - each).max(2), seed.unwrap_or(0))
            }
        };
        if switches as usize > MOST_SWITCHES {
            return Err(format!(
                "that takes {switches} switches, and the most is {MOST_SWITCHES}; raise hosts_per_switch"
            ));
        }
        let host = |number: usize| Host {
            switch: (number / each) as u32,
            generation: if number + old_hosts >= hosts {
                Generation::First
            } else {
                self.generation
            },
            cable: Cable::default(),
        };
        let link = |ends| Link { ends, name: None, cable: Cable::default() };
        let graph = Graph {
            switches: (0..switches).map(|switch| format!("s{switch}")).collect(),
            hosts: (0..hosts).map(host).collect(),
            links: links.into_iter().map(link).collect(),
        };
        let mut used = vec![0; switches as usize];
        let ends = graph.links.iter().flat_map(|link| link.ends);
        ends.chain(graph.hosts.iter().map(|host| host.switch))
            .for_each(|switch| used[switch as usize] += 1);
        match used.iter().position(|&ports| ports > PORTS) {
            None => Ok(graph),
            Some(switch) => Err(format!(
                "switch s{switch} would need {} ports, and has {PORTS}; lower hosts_per_switch",
                used[switch]
            )),
        }
    }
}
