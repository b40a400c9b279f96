//! What the rest of the crate knows of a family of machines, and the list of those that exist.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::draft::Draft;
use super::settings::Settings;
use super::{Located, Map, Problem, bgl, cluster, hybrid, rhinet, single};
use crate::error::Result;
use crate::network::{Layout, Network, Setup, Topology};
use crate::node::{Node, Processors};
use crate::sim::Duration;

/// Every family that a machine text can name. A new one needs a line here, and nowhere else.
pub(super) const REGISTRY: [Registration; 5] = [
    bgl::REGISTRATION,
    rhinet::REGISTRATION,
    hybrid::REGISTRATION,
    single::REGISTRATION,
    cluster::REGISTRATION,
];

/// How users find a family.
pub(super) struct Registration {
    /// What its texts have before the colon.
    pub names: &'static [&'static str],
    /// How to write one, for a user who has written something else.
    pub usage: &'static str,
    /// Texts for [`Machine::presets`](super::Machine::presets), each with a few words about it.
    pub presets: &'static [(&'static str, &'static str)],
    /// An example of each fault that has a place and a time, such as `pull=s0-s1@2ms`.
    pub faults: &'static [&'static str],
    /// Takes one of `names`, and what follows the colon up to the first comma.
    pub start: fn(name: &str, size: &str) -> Result<Draft, Problem>,
}

/// One entry of a listed topology, and the byte of the file where it starts.
pub(super) struct Item {
    pub offset: Option<usize>,
    /// Keys and values. A value without a key is the `name`.
    pub fields: Vec<(String, String)>,
}

/// One machine's size and options. The values of its parameters are in the [`Settings`] that the
/// methods get.
pub(super) trait Family: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Its text with its options, but no parameters and no listed topology.
    fn text(&self) -> String;

    /// Its options, for a user who has written another.
    fn options(&self) -> &'static str;

    /// Takes an option; false if the family has none of that name.
    fn set_option(&mut self, _name: &str, _value: Option<&str>) -> Result<bool, Problem> {
        Ok(false)
    }

    /// Checks the options and parameters against each other, once all are known.
    fn finish(&mut self, settings: &Settings) -> Result<Topology, Located>;

    /// One of its nodes. A hybrid node has `processors`.
    fn node(&self, settings: &Settings, processors: Option<&Processors>) -> Node;

    /// Its idle network, for one run.
    fn network(
        &self,
        settings: &Settings,
        layout: &Layout,
        setup: &Setup,
    ) -> Result<Box<dyn Network>>;

    /// Whether it takes `--network flow`.
    fn has_flows(&self) -> bool {
        true
    }

    /// About how much of the host's memory the idle network takes.
    fn host_bytes(&self, _settings: &Settings) -> usize {
        0
    }

    /// Where ranks sit if the user names no map.
    fn default_map(&self) -> Map {
        Map::default()
    }

    /// The option that puts so many ranks on a node, if there is one.
    fn ranks_option(&self, _ranks: usize) -> Option<String> {
        None
    }

    /// Whether a program may use more than `node.memory`, as under an operating system that pages.
    fn has_virtual_memory(&self) -> bool {
        true
    }

    /// See [`Machine::io_nodes`](super::Machine::io_nodes).
    fn io_nodes(&self, _settings: &Settings) -> usize {
        0
    }

    /// See [`Machine::boot_time`](super::Machine::boot_time).
    fn boot_time(&self, _settings: &Settings) -> Duration {
        Duration::ZERO
    }

    /// See [`Machine::links`](super::Machine::links).
    fn cable_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Lifts the limits that MPI's software puts on packets, for a run without it.
    fn allow_raw_packets(&self, _settings: &mut Settings) {}

    /// Takes one list of a file's `[topology]`.
    fn set_list(&mut self, _name: &str, _items: Vec<Item>) -> Result<(), Problem> {
        Err(rhinet::LISTING_ADVICE.into())
    }

    /// A topology that was listed, as options of a text with a comma before each.
    fn listing_as_text(&self) -> String {
        String::new()
    }

    /// A topology that was listed, as a table of a file.
    fn listing_as_toml(&self) -> String {
        String::new()
    }

    /// Whether its text says all about it, so that machines with equal texts are equal.
    fn is_described_by_text(&self) -> bool {
        true
    }
}
