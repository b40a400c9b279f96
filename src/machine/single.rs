//! The description of a single shared-memory node, with a rank on each core.

use std::sync::LazyLock;

use super::Provenance::Assumed;
use super::draft::Draft;
use super::family::{Family, Registration};
use super::hardware::{self, MOST_CORES};
use super::settings::{Settings, Spec};
use super::units::Unit::{MegabytesASecond, Nanoseconds};
use super::{Located, Problem, number, software};
use crate::error::{Error, Result};
use crate::network::{DirectIo, Estimate, Isolated, Layout, Network, Setup, Topology};
use crate::node::{CollectiveTuning, Costs, LocalPath, MemoryPath, Node, NodePath, Processors};
use crate::sim::Rate;

pub(super) const REGISTRATION: Registration = Registration {
    names: &["node"],
    usage: "node:N",
    presets: &[("node:8", "one shared-memory node, a rank on each core; any number will do")],
    faults: &[],
    start,
};

/// The software's costs are about those of MPICH through shared memory on a current core.
#[rustfmt::skip]
const OWN: &[Spec] = &[
    Spec::new("message.latency", (150.0, Nanoseconds), 0.0..=1e7, Assumed,
        "a short message from one core to another, without the software"),
    Spec::new("message.bandwidth", (10_000.0, MegabytesASecond), 1.0..=1e7, Assumed,
        "a rank's long messages"),

    Spec::new("io.link", (2000.0, MegabytesASecond), 1.0..=1e5, Assumed,
        "the ranks' path to the file system, each way"),
    Spec::new("io.latency", (1000.0, Nanoseconds), 1.0..=1e9, Assumed,
        "from a rank to the file system, or back"),

    software::SEND_CALL.at(200.0),
    software::RECEIVE_CALL.at(120.0),
    software::OFFLOAD_CALL.at(200.0),
    software::FINISH.at(100.0),
    software::POLL.at(100.0),
    software::MOVER_SEND.at(150.0),
    software::MOVER_RECEIVE.at(200.0),
    software::EAGER_LIMIT.at(8192.0),
    software::ENVELOPE,
];

static TABLE: LazyLock<Vec<Spec>> = LazyLock::new(|| hardware::table_without_cores(&[], OWN));

struct Single {
    cores: u32,
}

fn start(_: &str, size: &str) -> Result<Draft, Problem> {
    let cores = number("the number of cores after `node:`", size, 1..=MOST_CORES)?;
    Ok(Draft::new(Single { cores }, Settings::new(&TABLE, "assumed")))
}

impl Family for Single {
    fn text(&self) -> String {
        format!("node:{}", self.cores)
    }

    fn options(&self) -> &'static str {
        "hybrid (on node:1)"
    }

    fn finish(&mut self, _: &Settings) -> Result<Topology, Located> {
        Topology::graph(1, [""; 0], []).map_err(|error: Error| error.to_string().into())
    }

    fn node(&self, settings: &Settings, _: Option<&Processors>) -> Node {
        let all_cores = settings.value("memory.core_bandwidth") * f64::from(self.cores);
        let memory = Rate::per_second(settings.value("node.memory_bandwidth").min(all_cores) * 1e6);
        let memory_path = MemoryPath::with_speed(
            settings.duration("message.latency"),
            settings.value("message.bandwidth") * 1e6,
        );
        let node = NodePath {
            latency_nanos: settings.duration("message.latency").as_micros_f64() * 1e3,
            picos_a_byte: 1e6 / settings.value("message.bandwidth"),
            memory_picos_a_byte: 0.0,
        };
        let collectives = CollectiveTuning { node, ..CollectiveTuning::default() };
        Node {
            ranks: self.cores,
            alone: Costs { memory, collectives, ..software::costs(settings) },
            memory_path: LocalPath::Queues(memory_path),
        }
    }

    fn network(&self, settings: &Settings, _: &Layout, _: &Setup) -> Result<Box<dyn Network>> {
        let picos_a_byte = 1e6 / settings.value("message.bandwidth");
        let io = DirectIo::new(1, settings.bandwidth("io.link"), settings.duration("io.latency"));
        Ok(Box::new(Isolated {
            message: Estimate::new(settings.duration("message.latency"), picos_a_byte),
            io: Some(io),
        }))
    }

    fn io_nodes(&self, _: &Settings) -> usize {
        1
    }
}
