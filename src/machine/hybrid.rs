//! The description of a hybrid node, which stands alone or is every node of a cluster.

use std::sync::LazyLock;

use super::Provenance::{Assumed, Fitted, Published};
use super::draft::Draft;
use super::family::{Family, Registration};
use super::hardware::{self, Figure, GIB, KIB, MIB};
use super::settings::{Settings, Spec};
use super::software::{self, cycles};
use super::units::Unit::{Bytes, Count, Gigaflops, MegabytesASecond, Nanoseconds};
use super::{Located, Parameter, Problem, Provenance, normal, quoted, switch};
use crate::error::{Error, Result};
use crate::network::{Isolated, Layout, Network, Setup, Topology};
use crate::node::{Costs, Node, Processors, Speed};
use crate::sim::{Duration, Rate};

const MOST_CORES: usize = 1024;
const MOST_GPUS: usize = 64;
/// The cores and GPUs of the node that the study measured.
const MEASURED: (usize, usize) = (6, 2);

const SOURCE: &str = "G. Wolfmann, Optimizacion de computo paralelo cientifico en un \
                                 entorno hibrido Multicore - MultiGPU";

pub(super) const REGISTRATION: Registration = Registration {
    names: &["hybrid"],
    usage: "hybrid:cores=6,gpus=2",
    presets: &[
        ("hybrid:cores=6,gpus=2", "one node of 6 cores, 2 of which drive a GTX 470 each"),
        ("hybrid:host", "this computer's own cores, in real time"),
    ],
    faults: &[],
    start,
};

const CORE_RATE: Provenance = Fitted("the cores' times in the study's products at n = 16,800");
const GPU_BUSY: Provenance = Fitted("the GPUs' busy time in the study's Cholesky");

/// An assumed fraction.
const fn share(name: &'static str, value: f64, meaning: &'static str) -> Spec {
    Spec::new(name, (value, Count), 1e-3..=1.0, Assumed, meaning).fractional()
}

/// The parameters of a node that stands alone.
static ALONE: LazyLock<Vec<Spec>> = LazyLock::new(|| hardware::table_without_cores(CPU, SOFTWARE));

/// The study's processor. What is not published is assumed for a desktop of 2010.
const CPU: &[Figure] = &[
    ("node.clock", 3200.0, Published),
    ("node.flops", 12.8, Assumed),
    ("node.memory", 8.0 * GIB, Published),
    ("node.memory_bandwidth", 10_000.0, Assumed),
    ("core.issue", 3.0, Assumed),
    ("core.window", 72.0, Assumed),
    ("core.scheduler", 36.0, Assumed),
    ("core.integers", 3.0, Assumed),
    ("core.float_adds", 1.0, Assumed),
    ("core.float_multiplies", 1.0, Assumed),
    ("core.vector", 16.0, Assumed),
    ("core.add_latency", 4.0, Assumed),
    ("core.multiply_latency", 4.0, Assumed),
    ("core.divide_latency", 20.0, Assumed),
    ("core.divide_interval", 17.0, Assumed),
    ("core.square_root_latency", 27.0, Assumed),
    ("core.square_root_interval", 24.0, Assumed),
    ("core.integer_divide_latency", 30.0, Assumed),
    ("core.integer_divide_interval", 30.0, Assumed),
    ("core.taken_branch", 2.0, Assumed),
    ("core.mispredict", 13.0, Assumed),
    ("l1.size", 64.0 * KIB, Assumed),
    ("l1.ways", 2.0, Assumed),
    ("l1.latency", 3.0, Assumed),
    ("l1.bandwidth", 32.0, Assumed),
    ("l2.ways", 16.0, Assumed),
    ("l2.latency", 15.0, Assumed),
    ("l2.bandwidth", 12.0, Assumed),
    ("l3.size", 6.0 * MIB, Assumed),
    ("l3.cores", 6.0, Assumed),
    ("l3.latency", 55.0, Assumed),
    ("l3.bandwidth", 5.0, Assumed),
    ("memory.latency", 70.0, Assumed),
    ("memory.core_bandwidth", 8000.0, Assumed),
    ("memory.misses", 8.0, Assumed),
    ("memory.prefetch_stride", 256.0, Assumed),
    ("memory.tlb_entries", 512.0, Assumed),
    ("memory.tlb_miss", 40.0, Assumed),
    ("memory.page_walks", 1.0, Assumed),
    ("library.exp", 50.0, Assumed),
    ("library.log", 70.0, Assumed),
    ("library.pow", 150.0, Assumed),
    ("library.sin", 80.0, Assumed),
    ("library.atan", 90.0, Assumed),
    ("library.malloc", 50.0, Assumed),
    ("library.blas", 0.85, Assumed),
];

const SOFTWARE: &[Spec] = &[
    Spec::software("software.call", 320.0, Assumed, "starting or completing a message"),
    software::POLL.at(80.0),
];

/// "The study" is Wolfmann's, of a node with two GTX 470. Rates are for single precision.
#[rustfmt::skip]
const TABLE: &[Spec] = &[
    Spec::new("cpu.gemm", (21.8, Gigaflops), 1e-3..=1e6, CORE_RATE,
        "one core multiplying large blocks"),
    Spec::new("cpu.syrk", (20.0, Gigaflops), 1e-3..=1e6, Assumed,
        "one core in a symmetric update"),
    Spec::new("cpu.trsm", (18.0, Gigaflops), 1e-3..=1e6, Assumed,
        "one core in a triangular solve"),
    Spec::new("cpu.factor", (8.2, Gigaflops), 1e-3..=1e6,
        Fitted("the CPU's busy time in the study's Cholesky"),
        "one core factoring a block or a panel"),
    share("cpu.double", 0.5,
        "the share of a core's rates that double precision gets"),
    Spec::new("cpu.half_size", (12.0, Count), 0.0..=1e5, Assumed,
        "the side of a block that gets half a core's rates"),

    Spec::new("gpu.gemm", (540.0, Gigaflops), 1e-3..=1e7,
        Fitted("the GPUs' times in the study's products at n = 16,800"),
        "a GPU multiplying large blocks"),
    Spec::new("gpu.syrk", (198.0, Gigaflops), 1e-3..=1e7, GPU_BUSY,
        "a GPU in a symmetric update"),
    Spec::new("gpu.trsm", (198.0, Gigaflops), 1e-3..=1e7, GPU_BUSY,
        "a GPU in a triangular solve"),
    Spec::new("gpu.factor", (40.0, Gigaflops), 1e-3..=1e7, Assumed,
        "a GPU factoring a block or a panel, where a net allows it"),
    share("gpu.double", 0.25,
        "the share of a GPU's rates that double precision gets"),
    Spec::new("gpu.half_size", (48.0, Count), 0.0..=1e5, Assumed,
        "the side of a block that gets half a GPU's rates"),
    Spec::new("gpu.launch", (10_000.0, Nanoseconds), 0.0..=1e9, Assumed, "starting a kernel"),
    Spec::new("gpu.memory", (1_258_291_200.0, Bytes), 1.0..=1e13, Published,
        "one GPU's memory"),

    Spec::new("pcie.link", (4000.0, MegabytesASecond), 1.0..=1e7, Assumed,
        "a GPU's link to the host, which makes one copy at a time"),
    Spec::new("pcie.latency", (10_000.0, Nanoseconds), 0.0..=1e9, Assumed, "starting a copy"),
];

/// A node's processors, and the values of their parameters.
#[derive(Clone, PartialEq)]
pub(super) struct Hybrid {
    /// For the real computer, zero means all that it has.
    cores: usize,
    gpus: usize,
    real: bool,
    settings: Settings,
}

impl Default for Hybrid {
    fn default() -> Self {
        let (cores, gpus) = MEASURED;
        Self { cores, gpus, real: false, settings: Settings::new(TABLE, SOURCE) }
    }
}

impl Hybrid {
    /// The computer that this process runs on.
    fn host() -> Self {
        Self { cores: 0, gpus: 0, real: true, ..Self::default() }
    }

    /// Whether an option or a parameter of this name is about a hybrid node.
    pub(super) fn owns(name: &str) -> bool {
        match name.split_once('.') {
            Some((part, _)) => matches!(part, "cpu" | "gpu" | "pcie"),
            None => matches!(name, "hybrid" | "cores" | "gpus"),
        }
    }

    /// Takes an option or a parameter that it [owns](Self::owns).
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Problem> {
        let text = value.unwrap_or_default();
        let count = |least: usize, most: usize| {
            text.parse().ok().filter(|count| (least..=most).contains(count)).ok_or_else(|| {
                format!("{name} cannot be {}; write a number from {least} to {most}", quoted(text))
            })
        };
        match name {
            "hybrid" if switch(name, value)? => {}
            "hybrid" => return Err("for plain nodes, leave out `hybrid`".into()),
            "cores" => self.cores = count(1, MOST_CORES)?,
            "gpus" if !self.real || text == "0" => self.gpus = count(0, MOST_GPUS)?,
            _ if self.real => {
                return Err(format!(
                    "hybrid:host is this computer's own cores, so it has no {}; GPUs are emulated, \
                     as in hybrid:cores=6,gpus=2",
                    quoted(name)
                ));
            }
            _ => self.settings.set(name, text)?,
        }
        Ok(())
    }

    /// Whether the options, now that all are known, agree.
    pub(super) fn check(&self) -> Result<(), Problem> {
        let Self { cores, gpus, .. } = self;
        if gpus > cores {
            return Err(format!(
                "each GPU needs a core to drive it, and there are {gpus} GPUs for cores={cores}; \
                 raise cores or lower gpus"
            ));
        }
        Ok(())
    }

    /// The options that describe it.
    pub(super) fn outline(&self) -> String {
        match *self {
            Self { real: true, cores: 0, .. } => "host".into(),
            Self { real: true, cores, .. } => format!("host,cores={cores}"),
            Self { cores, gpus, .. } => format!("cores={cores},gpus={gpus}"),
        }
    }

    pub(super) fn parameters(&self) -> Vec<Parameter> {
        if self.real { Vec::new() } else { self.settings.parameters() }
    }

    pub(super) fn processors(&self) -> Processors {
        let Self { cores, gpus, real, ref settings } = *self;
        let speed = |part: &str| {
            let value = |name: &str| settings.value(&format!("{part}.{name}"));
            Speed {
                flops: ["gemm", "syrk", "trsm", "factor"].map(|name| value(name) * 1e9),
                double: value("double"),
                half_size: value("half_size"),
            }
        };
        Processors {
            cores,
            gpus,
            real,
            core: speed("cpu"),
            gpu: speed("gpu"),
            launch: settings.duration("gpu.launch"),
            memory: settings.value("gpu.memory") as u64,
            link: settings.bandwidth("pcie.link"),
            link_latency: settings.duration("pcie.latency"),
        }
    }
}

/// A hybrid node that stands alone, with one rank and no network.
struct Alone;

/// What follows the colon is `host`, or else the first option.
fn start(_: &str, size: &str) -> Result<Draft, Problem> {
    let is_host = normal(size) == "host";
    let mut draft = Draft::new(Alone, Settings::new(&ALONE, SOURCE));
    draft.hybrid = Some(if is_host { Hybrid::host() } else { Hybrid::default() });
    draft.with_options(if is_host { "" } else { size })
}

impl Family for Alone {
    fn text(&self) -> String {
        "hybrid:".into()
    }

    /// [`Hybrid::set`] takes them all, as it does for a cluster of such nodes.
    fn options(&self) -> &'static str {
        "cores=N, gpus=N"
    }

    fn finish(&mut self, _: &Settings) -> Result<Topology, Located> {
        Topology::graph(1, [""; 0], []).map_err(|error: Error| error.to_string().into())
    }

    fn node(&self, settings: &Settings, processors: Option<&Processors>) -> Node {
        let [gemm, ..] = processors.expect("`start` has made the node hybrid").core.flops;
        let call = cycles(settings, "software.call");
        let costs = Costs {
            alltoall_call: Duration::ZERO,
            alltoallv_rank: Duration::ZERO,
            shares_core: false,
            send_call: call,
            receive_call: call,
            offload_call: call,
            finish: call,
            poll: cycles(settings, "software.poll"),
            progress_send: Duration::ZERO,
            progress_receive: Duration::ZERO,
            eager_limit: 1 << 16,
            envelope: 16,
            clock: Rate::per_second(settings.value("node.clock") * 1e6),
            twin_memory: 0,
            flops: Rate::per_second(gemm),
            memory: settings.bandwidth("node.memory_bandwidth"),
            collectives: Default::default(),
            data: None,
        };
        Node::new(1, costs)
    }

    fn network(&self, _: &Settings, _: &Layout, _: &Setup) -> Result<Box<dyn Network>> {
        Ok(Box::new(Isolated::default()))
    }
}
