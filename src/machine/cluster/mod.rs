//! The description of a cluster of today: a job on a system of some shape, with large nodes.

mod hardware;
mod listing;
mod placement;
mod shape;
mod shipped;
mod table;

use listing::Listing;
use placement::Placement;
use shape::{Shape, Size};

use super::draft::Draft;
use super::family::{Family, Item, Registration};
use super::hardware::MOST_CORES;
use super::item::LISTS;
use super::settings::Settings;
use super::{Located, Map, Problem, Provenance, normal, number, quoted};
use crate::error::Result;
use crate::network::{Layout, Network, Routing, Setup, Topology};
use crate::node::{Node, Processors};

/// The ids of messages have 24 bits for a rank.
const MOST_RANKS: usize = 1 << 24;
/// A node's entries in the tables of the job, the file system and the NICs.
const HOST_BYTES_A_NODE: usize = 256;

const ROUTINGS: [(Routing, &str); 4] = [
    (Routing::Static, "static"),
    (Routing::Hashed, "hashed"),
    (Routing::Minimal, "minimal"),
    (Routing::Adaptive, "adaptive"),
];

pub(super) const REGISTRATION: Registration = Registration {
    names: &[
        "fugaku",
        "lumi",
        "leonardo",
        "archer2",
        "fattree",
        "dragonfly",
        "dragonfly+",
        "torus",
        "mesh",
        "tofu",
        "graph",
    ],
    usage: "fugaku:XxYxZ, lumi:N, leonardo:N, archer2:N, fattree:N, dragonfly:N, dragonfly+:N, \
            torus:AxBx...",
    presets: &[
        ("fugaku:8x8x8", "a job on Fugaku's Tofu-D; any logical torus of up to three axes"),
        ("lumi:64", "a job on LUMI-G's Slingshot dragonfly; up to 2,978 nodes"),
        ("leonardo:512", "a job on Leonardo Booster's InfiniBand dragonfly+; up to 3,456 nodes"),
        ("archer2:8", "a job on ARCHER2's Slingshot dragonfly; up to 5,860 nodes of 128 cores"),
        ("fattree:1024", "a generic cluster on a fat tree; any number will do"),
        ("dragonfly:1024", "a generic cluster on a dragonfly; also dragonfly+:1024"),
        ("torus:4x4x4x4x2", "a generic cluster on a torus of up to eight axes; also mesh:4x4"),
    ],
    faults: &[
        "noisy-link=h0-g0.s0:1e-5@2ms",
        "slow-link=g0.s0-g0.s2:4@2ms",
        "dead-link=g0.s0-g0.s2@2ms",
        "dead-node=h3@2ms",
    ],
    start,
};

/// A job's size and options, and the shape of its system.
struct Cluster {
    /// What its text has before the colon.
    name: &'static str,
    shape: Shape,
    size: Size,
    ranks_a_node: u32,
    placement: Placement,
    routing: Routing,
    background: f64,
    /// The system, if its shape is [`Shape::Graph`].
    listing: Listing,
}

fn start(name: &str, size: &str) -> Result<Draft, Problem> {
    let (name, shape, settings) = shipped::find(name).unwrap_or_else(|| {
        let (name, shape) = Shape::named(name);
        (name, shape, Settings::new(table::of(shape), "assumed"))
    });
    let family = Cluster {
        name,
        shape,
        size: Size::parse(name, shape, size)?,
        ranks_a_node: 1,
        placement: Placement::Packed,
        routing: shape.usual_routing(),
        background: 0.0,
        listing: Listing::default(),
    };
    Ok(Draft::new(family, settings))
}

impl Family for Cluster {
    fn text(&self) -> String {
        let Self { name, size, ranks_a_node, routing, background, .. } = self;
        let named =
            ROUTINGS.iter().find(|it| it.0 == *routing && it.0 != self.shape.usual_routing());
        let pieces = [
            Some(format!("{name}:{size}")),
            (*ranks_a_node > 1).then(|| format!("ppn={ranks_a_node}")),
            self.placement.text(),
            named.map(|(_, name)| format!("routing={name}")),
            (*background > 0.0).then(|| format!("background={background}")),
        ];
        pieces.into_iter().flatten().collect::<Vec<_>>().join(",")
    }

    fn options(&self) -> &'static str {
        "ppn=N, groups=N, nodes=0-3+8, routing=static|hashed|minimal|adaptive, background=SHARE"
    }

    fn set_option(&mut self, name: &str, value: Option<&str>) -> Result<bool, Problem> {
        let text = value.unwrap_or_default();
        match name {
            "ppn" => self.ranks_a_node = number(name, text, 1..=MOST_CORES)?,
            "groups" | "nodes" => self.placement.set(name, text)?,
            "routing" => {
                let known = ROUTINGS.iter().find(|(_, name)| *name == normal(text));
                let unknown = || {
                    format!("routing is static, hashed, minimal or adaptive, not {}", quoted(text))
                };
                self.routing = known.ok_or_else(unknown)?.0;
            }
            "background" => self.background = share(text)?,
            _ if LISTS.contains(&name) => self.set_list(name, Item::list_of_text(text))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_list(&mut self, name: &str, items: Vec<Item>) -> Result<(), Problem> {
        match self.shape {
            Shape::Graph => self.listing.lists.set(name, items),
            _ => Err(format!(
                "the links of {} follow from its [system]; to list your own, write machine = \"graph\"",
                self.name
            )),
        }
    }

    fn finish(&mut self, settings: &Settings) -> Result<Topology, Located> {
        hardware::check(settings)?;
        let graph = (self.shape == Shape::Graph).then(|| self.listing.read()).transpose()?;
        let (job, system_nodes) = self.job(settings, graph)?;
        if self.size.0.is_empty() {
            self.size = Size(vec![job.nodes() as u32]);
        }

        let (ppn, cores) = (self.ranks_a_node, settings.find("node.cores"));
        let known = cores.filter(|cores| cores.status != Provenance::Assumed);
        if let Some(cores) = known.map(|it| it.value).filter(|&cores| cores < f64::from(ppn)) {
            let problem = format!(
                "ppn is {ppn}, and a node has {cores} cores; lower ppn, or raise node.cores"
            );
            return Err(problem.into());
        }
        let ranks = job.nodes() * ppn as usize;
        if ranks > MOST_RANKS {
            return Err(
                format!("that is {ranks} ranks, and the most is {MOST_RANKS}; lower ppn").into()
            );
        } else if self.background > 0.0 && job.nodes() >= system_nodes {
            let remedy = self.shape.how_to_enlarge();
            return Err(format!(
                "the job fills its system, so no node is left to send a background; {remedy}"
            )
            .into());
        }
        Ok(job)
    }

    fn node(&self, settings: &Settings, _: Option<&Processors>) -> Node {
        hardware::node(settings, self.ranks_a_node)
    }

    fn network(
        &self,
        settings: &Settings,
        layout: &Layout,
        setup: &Setup,
    ) -> Result<Box<dyn Network>> {
        let fabric = hardware::fabric(settings, layout.topology(), self.routing, self.background);
        hardware::network(settings, fabric, layout, setup)
    }

    fn host_bytes(&self, _: &Settings) -> usize {
        self.size.nodes() * HOST_BYTES_A_NODE
    }

    fn default_map(&self) -> Map {
        Map::compact()
    }

    fn ranks_option(&self, ranks: usize) -> Option<String> {
        Some(format!("ppn={ranks}"))
    }

    fn io_nodes(&self, _: &Settings) -> usize {
        self.size.nodes()
    }

    fn listing_as_text(&self) -> String {
        self.listing.as_text()
    }

    fn listing_as_toml(&self) -> String {
        self.listing.as_toml()
    }
}

/// The value of `background`: a fraction, or a percentage.
fn share(text: &str) -> Result<f64, Problem> {
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let share = digits.trim().parse::<f64>().map(|number| number / whole);
    share.ok().filter(|share| (0.0..=1.0).contains(share)).ok_or_else(|| {
        format!("background is a share from 0 to 1, such as 0.3 or 30%, not {}", quoted(text))
    })
}
