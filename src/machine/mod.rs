//! Descriptions of machines, their parsing, and the placement of ranks.
//!
//! A family of machines is one file or folder that implements [`Family`]: its options, its table of
//! parameters, and how its hardware is built. The other files here know no particular machine.

mod bgl;
mod cluster;
mod custom;
mod draft;
mod family;
mod file;
mod hardware;
mod hybrid;
mod item;
mod map;
mod parameter;
mod rhinet;
mod search;
mod settings;
mod single;
mod software;
pub(crate) mod text_file;
pub(crate) mod toml_file;
mod units;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::thread::available_parallelism;

pub use map::Map;
pub(crate) use map::flat_box;
pub use parameter::{Parameter, Provenance};
pub(crate) use search::Search;
pub use units::parse_bytes;

use crate::error::{Error, Result};
use crate::network::{Layout, NetworkMode, Setup, Topology};
use crate::node::{Core, Costs, Interconnect, Node, Processors};
use crate::sim::Duration;
use draft::Draft;
use family::{Family, REGISTRY};
use hybrid::Hybrid;
use map::Slots;
use settings::Settings;

/// A description of an emulated machine. It takes no memory for its nodes until it runs.
///
/// It is parsed from a text such as `bgl:8x8x8`, `bgl:rack` or `bgl:4x4x2,mesh,torus.hop=50ns`,
/// or from the path of a TOML file. It prints as a text that parses back to an equal machine.
///
/// ```
/// let machine: midplane::Machine = "BGL:Rack, torus.hop = 0.05 us".parse()?;
/// assert_eq!(machine.ranks(), 1024);
/// assert_eq!(machine.to_string(), "bgl:8x8x16,torus.hop=50ns");
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Machine {
    family: Arc<dyn Family>,
    settings: Settings,
    /// The cores and GPUs of every node, if the nodes are hybrid.
    hybrid: Option<Hybrid>,
    /// This and `node` follow from the fields above.
    topology: Topology,
    node: Node,
}

/// What is wrong with a description, before the text or the line at fault is named.
type Problem = String;

/// A problem, and the byte of the file where it starts if it has a place.
#[derive(Debug)]
pub struct Located {
    pub(crate) offset: Option<usize>,
    pub(crate) problem: Problem,
}

impl From<Problem> for Located {
    fn from(problem: Problem) -> Self {
        Self { offset: None, problem }
    }
}

impl Machine {
    /// The machines that have names, each as its text and a few words about it.
    pub fn presets() -> Vec<(&'static str, &'static str)> {
        REGISTRY.iter().flat_map(|family| family.presets).copied().collect()
    }

    /// An example of each fault with a place and a time that some machine has.
    pub(crate) fn fault_examples() -> Vec<&'static str> {
        REGISTRY.iter().flat_map(|family| family.faults).copied().collect()
    }

    /// How many ranks a program gets.
    pub fn ranks(&self) -> usize {
        self.topology.nodes() * self.node.ranks as usize
    }

    /// The option of its text that gives each node so many ranks, if it has one: for `mpirun -ppn`.
    #[doc(hidden)]
    pub fn ranks_option(&self, ranks: usize) -> Option<String> {
        self.family.ranks_option(ranks)
    }

    /// Its nodes, switches and links.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The nodes along x, y and z, if they form a grid. Any further axes count as part of z.
    pub fn shape(&self) -> Option<[usize; 3]> {
        let is_grid = !self.topology.axes().is_empty();
        is_grid.then(|| self.topology.xyz_shape().map(|length| length as usize))
    }

    /// Whether that grid is a torus, whose axes close into rings.
    pub fn wraps(&self) -> bool {
        matches!(self.topology.axes(), axes @ [_, ..] if axes.iter().all(|axis| axis.wraps))
    }

    /// The bytes of its node's memory that each rank has, if the machine limits them: Blue Gene/L
    /// does, and any other whose `node.memory` was changed. It is for the program to keep within
    /// them.
    pub fn rank_memory(&self) -> Option<usize> {
        let is_limit = !self.family.has_virtual_memory() || self.settings.is_changed("node.memory");
        is_limit.then(|| self.settings.value("node.memory") as usize / self.node.ranks as usize)
    }

    /// Where a map, or else the machine's own, puts all its ranks if the first `ranks` run.
    pub(crate) fn layout(&self, map: Option<&Map>, ranks: usize, seed: u64) -> Result<Layout> {
        let (topology, option) = (&self.topology, self.family.ranks_option(2));
        let option = option.as_deref();
        let slots = Slots { topology, ranks: ranks as u32, cores: self.node.ranks, option };
        let nodes = map.unwrap_or(&self.family.default_map()).nodes(slots, seed)?;
        Ok(Layout::new(self.topology.clone(), nodes))
    }

    /// The names of the links that a [`Fault`](crate::Fault) can pull and plug: on RHiNET, each
    /// host's, and then those between switches.
    ///
    /// ```
    /// let machine: midplane::Machine = "rhinet2:3,topology=ring,hosts_per_switch=2".parse()?;
    /// assert_eq!(machine.links(), ["h0", "h1", "h2", "s0-s1"]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn links(&self) -> Vec<String> {
        self.family.cable_names()
    }

    /// Every parameter, with its value, its unit and how far it can be trusted.
    pub fn parameters(&self) -> Vec<Parameter> {
        let hybrid = self.hybrid.iter().flat_map(Hybrid::parameters);
        self.settings.parameters().into_iter().chain(hybrid).collect()
    }

    /// How many I/O nodes carry the ranks' file calls. On RHiNET, each host is its own.
    pub fn io_nodes(&self) -> usize {
        self.family.io_nodes(&self.settings)
    }

    /// How long the service node takes to boot it; zero if it has no control network.
    pub fn boot_time(&self) -> Duration {
        self.family.boot_time(&self.settings)
    }

    /// A machine file that describes this machine and lists every parameter, ready to edit.
    pub fn to_toml(&self) -> String {
        file::write(self)
    }

    /// Whether it takes `--network flow`. Only one with a user's own model does not.
    pub(crate) fn has_flows(&self) -> bool {
        self.family.has_flows()
    }

    /// Makes the hardware for one run.
    pub(crate) fn build(&self, layout: Layout, setup: &Setup) -> Result<Interconnect> {
        if setup.network == NetworkMode::Flow && !self.has_flows() {
            return Err(Error::Config(format!(
                "{self} has a network model of its own, which flows cannot replace; leave out \
                 --network flow, or `Options::network`"
            )));
        }
        let network = self.family.network(&self.settings, &layout, setup)?;
        if network.faults().is_none() && (setup.noise.is_some() || !setup.faults.is_empty()) {
            return Err(Error::Config(format!(
                "{self} has no network in which faults are modelled; leave out the fault"
            )));
        }
        Ok(Interconnect::new(&self.node, layout, network))
    }

    /// What each rank's software and processor cost.
    pub(crate) fn costs(&self) -> Costs {
        self.node.costs()
    }

    /// A core of its nodes, with the caches and the memory behind it.
    pub(crate) fn core(&self) -> Core {
        let count = match self.processors() {
            // The real computer, with all its cores.
            Some(Processors { cores: 0, .. }) => available_parallelism().map_or(1, usize::from),
            Some(Processors { cores, .. }) => cores,
            None => self.settings.find("node.cores").map_or(1, |cores| cores.value as usize),
        };
        hardware::core(&self.settings, self.node.ranks.max(count as u32))
    }

    /// The cores and GPUs of each node, if the nodes are hybrid.
    pub(crate) fn processors(&self) -> Option<Processors> {
        self.hybrid.as_ref().map(Hybrid::processors)
    }

    /// This machine for raw packets, which may be shorter than any that MPI sends.
    pub(crate) fn below_mpi(&self) -> Self {
        let mut machine = self.clone();
        self.family.allow_raw_packets(&mut machine.settings);
        machine
    }

    /// About how much of the host's memory the idle network takes.
    pub(crate) fn host_bytes(&self) -> usize {
        self.family.host_bytes(&self.settings)
    }

    /// The text with its options, but no parameters and no listed topology.
    fn outline(&self) -> String {
        let mut text = self.family.text();
        if let Some(hybrid) = &self.hybrid {
            text += if text.ends_with(':') { "" } else { "," };
            text += &hybrid.outline();
        }
        if self.settings.is_bare() { text + ",bare" } else { text }
    }
}

impl PartialEq for Machine {
    fn eq(&self, other: &Self) -> bool {
        let text = |machine: &Self| {
            let family = &machine.family;
            family.is_described_by_text().then(|| family.text() + &family.listing_as_text())
        };
        let is_same_family = Arc::ptr_eq(&self.family, &other.family)
            || text(self).is_some_and(|own| Some(own) == text(other));
        is_same_family && self.settings == other.settings && self.hybrid == other.hybrid
    }
}

impl Default for Machine {
    /// One midplane of Blue Gene/L: `bgl:8x8x8`.
    fn default() -> Self {
        Self::presets()[0].0.parse().expect("a preset is a machine's text")
    }
}

impl FromStr for Machine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let path = Path::new(text);
        let is_toml = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        match Draft::parse(text).and_then(|draft| draft.finish().map_err(|it| it.problem)) {
            Ok(machine) => Ok(machine),
            Err(_) if is_toml || path.is_file() => file::read(path, ""),
            Err(problem) => match file::split(text) {
                Some((path, changes)) => file::read(path, changes),
                None => Err(Error::Config(format!("bad machine {}: {problem}", quoted(text)))),
            },
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.outline() + &self.family.listing_as_text();
        for changed in self.parameters().iter().filter(|it| it.is_changed) {
            text += &format!(",{}={}{}", changed.name, changed.value, changed.unit);
        }
        f.pad(&text)
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Machine({self})")
    }
}

/// A name as the tables spell it.
fn normal(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The value of an option that is on or off. Its name alone turns it on.
fn switch(name: &str, value: Option<&str>) -> Result<bool, Problem> {
    match value.map(normal).as_deref() {
        None | Some("true") => Ok(true),
        Some("false") => Ok(false),
        Some(other) => Err(format!("{name} cannot be {}; write just `{name}`", quoted(other))),
    }
}

/// The value of an option that is a whole number.
fn number<T>(what: &str, text: &str, range: RangeInclusive<T>) -> Result<T, Problem>
where
    T: FromStr + PartialOrd + fmt::Display,
{
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = (range.start(), range.end());
        format!("{what} must be a whole number from {least} to {most}, not {}", quoted(text))
    })
}

/// A user's text for a message: short, and without characters that would steer a terminal.
fn quoted(text: &str) -> String {
    const LONGEST: usize = 80;
    let shown: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { '?' } else { c }).collect();
    let more = if text.chars().nth(LONGEST).is_some() { "..." } else { "" };
    format!("`{shown}{more}`")
}
