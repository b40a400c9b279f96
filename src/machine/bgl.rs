//! The description of a Blue Gene/L.

use std::any::Any;
use std::sync::LazyLock;

use super::Provenance::{Assumed, Fitted, Published, Unconfirmed};
use super::draft::Draft;
use super::family::{Family, Registration};
use super::hardware::{self, Figure, KIB, MIB};
use super::settings::{Settings, Spec};
use super::software::{self, cycles};
use super::units::Unit::{Bytes, Count, Kilowatts, MegabytesASecond, Nanoseconds};
use super::{Located, Machine, Problem, Provenance, normal, quoted, switch};
use crate::error::{Error, Result};
use crate::network::bgl::{
    Config, EDGE, IoConfig, MOST_NODES, Networks, PAYLOAD, TorusConfig, TreeConfig,
};
use crate::network::{Grid, Layout, Network, Setup, Topology};
use crate::node::{
    CollectiveTuning, Costs, IntegerTree, LocalPath, MemoryPath, Node, NodePath, Processors,
};
use crate::sim::Duration;

const LONGEST_AXIS: u32 = 4096;
/// The nodes of one node card, which the control network loads together.
const NODE_CARD: usize = 32;

const NAMED_SHAPES: [(&str, [u32; 3]); 3] =
    [("midplane", [8, 8, 8]), ("rack", [8, 8, 16]), ("full", [64, 32, 32])];

pub(super) const REGISTRATION: Registration = Registration {
    names: &["bgl"],
    usage: "bgl:XxYxZ (such as bgl:8x8x8), bgl:midplane, bgl:rack, bgl:full",
    presets: &[
        ("bgl:midplane", "one midplane of Blue Gene/L"),
        ("bgl:rack", "one rack: two midplanes"),
        ("bgl:full", "the whole machine: 64 racks"),
    ],
    faults: &[
        "noisy-link=1,2,3+x:1e-5@2ms",
        "slow-link=1,2,3+x:4@2ms",
        "dead-link=1,2,3+x@2ms",
        "dead-node=1,2,3@2ms",
        "dead-midplane=R00-M0@2ms",
    ],
    start,
};

const SOURCE: &str =
    "IBM's system overview of Blue Gene/L, and the documents of its Blue Matter release";
const STUDY: &str = "Eleftheriou et al., A Study of the Effects of Machine Geometry and Mapping on \
                     Distributed Transpose Performance";

const PER_MESSAGE: Provenance = Fitted("1.6 us a message in all-to-all");

static TABLE: LazyLock<Vec<Spec>> = LazyLock::new(|| hardware::table(POWERPC_440, OWN));

const POWERPC_440: &[Figure] = &[
    ("node.clock", 700.0, Published),
    ("node.flops", 2.8, Published),
    ("node.memory", 512.0 * MIB, Published),
    ("node.memory_bandwidth", 5500.0, Published),
    ("node.cores", 2.0, Published),
    ("core.issue", 2.0, Published),
    // In effect it runs in order. These few stand for its compiler's scheduling.
    ("core.window", 8.0, Assumed),
    ("core.scheduler", 8.0, Assumed),
    ("core.integers", 2.0, Unconfirmed),
    ("core.loads", 1.0, Published),
    ("core.stores", 1.0, Published),
    // One pipeline, whose instructions multiply and add two pairs of doubles.
    ("core.float_adds", 1.0, Unconfirmed),
    ("core.float_multiplies", 1.0, Unconfirmed),
    ("core.vector", 16.0, Unconfirmed),
    ("core.add_latency", 5.0, Unconfirmed),
    ("core.multiply_latency", 5.0, Unconfirmed),
    ("core.integer_multiply_latency", 3.0, Assumed),
    ("core.divide_latency", 30.0, Unconfirmed),
    ("core.divide_interval", 30.0, Unconfirmed),
    // There is no such instruction: software refines an estimate.
    ("core.square_root_latency", 70.0, Assumed),
    ("core.square_root_interval", 50.0, Assumed),
    ("core.integer_divide_latency", 33.0, Unconfirmed),
    ("core.integer_divide_interval", 33.0, Unconfirmed),
    ("core.integer_forward", 3.0, Assumed),
    ("core.float_forward", 4.0, Assumed),
    ("core.taken_branch", 1.0, Assumed),
    ("core.mispredict", 5.0, Assumed),
    ("l1.size", 32.0 * KIB, Published),
    ("l1.ways", 64.0, Unconfirmed),
    ("l1.cores", 1.0, Unconfirmed),
    ("l1.latency", 3.0, Unconfirmed),
    ("l1.bandwidth", 16.0, Unconfirmed),
    ("l1.refill", 2.0, Assumed),
    ("l1.write_back", 2.0, Assumed),
    // L2 is a prefetch buffer of 2 KiB, which `memory.prefetch_stride` stands for.
    ("l2.size", 0.0, Assumed),
    ("l2.latency", 11.0, Unconfirmed),
    ("l2.bandwidth", 5.3, Unconfirmed),
    ("l3.size", 4.0 * MIB, Published),
    ("l3.ways", 8.0, Unconfirmed),
    ("l3.cores", 2.0, Unconfirmed),
    ("l3.latency", 34.0, Unconfirmed),
    ("l3.bandwidth", 5.3, Unconfirmed),
    ("memory.line", 32.0, Published),
    // 86 cycles.
    ("memory.latency", 123.0, Unconfirmed),
    ("memory.core_bandwidth", 2600.0, Unconfirmed),
    ("memory.misses", 3.0, Unconfirmed),
    ("memory.prefetch_stride", 128.0, Unconfirmed),
    ("memory.prefetch_start", 2.0, Assumed),
    // The kernel maps all memory once, in large pages, so nothing misses or faults.
    ("memory.page", 16.0 * MIB, Assumed),
    ("memory.tlb_entries", 64.0, Unconfirmed),
    ("memory.tlb_miss", 0.0, Unconfirmed),
    ("memory.page_fault", 0.0, Unconfirmed),
    ("library.exp", 130.0, Assumed),
    ("library.log", 170.0, Assumed),
    ("library.pow", 380.0, Assumed),
    ("library.sin", 150.0, Assumed),
    ("library.atan", 170.0, Assumed),
    ("library.malloc", 120.0, Assumed),
    ("library.blas", 0.9, Assumed),
    ("library.fork", 1500.0, Assumed),
];

#[rustfmt::skip]
const OWN: &[Spec] = &[
    Spec::new("torus.link", (175.0, MegabytesASecond), 1.0..=1e5, Published,
        "one link, each way"),
    Spec::new("torus.hop", (100.0, Nanoseconds), 1.0..=1e5, Published,
        "a header's time through one link and router"),
    Spec::new("torus.injection", (70.0, Nanoseconds), 1.0..=1e5, Assumed,
        "from an injection queue to the router"),
    Spec::new("torus.wire_overhead", (14.0, Bytes), 4.0..=256.0, Published,
        "trailer, acknowledgement and idle bytes of a packet"),
    Spec::new("torus.channel_buffer", (1024.0, Bytes), 512.0..=65_536.0, Unconfirmed,
        "one virtual channel's buffer").in_steps_of(32.0),
    Spec::new("torus.queue", (1024.0, Bytes), 256.0..=65_536.0, Published,
        "one injection or reception queue").in_steps_of(32.0),
    Spec::new("torus.data_queues", (6.0, Count), 3.0..=6.0, Assumed,
        "injection queues in use for data: 6, one a direction, or 3, one an axis").in_steps_of(3.0),
    Spec::new("torus.least_packet", (64.0, Bytes), 32.0..=256.0, Published,
        "the shortest packet that MPI sends").in_steps_of(32.0),

    Spec::new("tree.link", (350.0, MegabytesASecond), 1.0..=1e5, Published,
        "one link, each way"),
    Spec::new("tree.hop", (130.0, Nanoseconds), 1.0..=1e5,
        Fitted("a broadcast to 65,536 nodes within 5 us"),
        "a header's time through one link and its arithmetic"),
    Spec::new("tree.classes", (16.0, Count), 1.0..=256.0, Published,
        "sets of nodes that can have routes at once"),

    Spec::new("barrier.stage", (46.875, Nanoseconds), 1.0..=1e5,
        Fitted("a barrier of 65,536 nodes in 1.5 us"),
        "one level of the barrier network, up or down"),

    Spec::new("io.ratio", (64.0, Count), 8.0..=64.0, Published,
        "compute nodes to one I/O node: 8, 16, 32 or 64").a_power_of_two(),
    Spec::new("io.link", (125.0, MegabytesASecond), 1.0..=1e5, Published,
        "an I/O node's Ethernet, each way"),
    Spec::new("io.frame", (9000.0, Bytes), 576.0..=65_535.0, Unconfirmed,
        "an Ethernet frame, with its IP and TCP headers"),
    Spec::new("io.latency", (50_000.0, Nanoseconds), 1.0..=1e9, Assumed,
        "from an I/O node to the file server, or back"),
    Spec::software("io.call", 7000.0, Assumed, "an I/O node passing on one call"),
    Spec::new("io.buffer", (262_144.0, Bytes), 256.0..=1_073_741_824.0, Assumed,
        "the most data in one call; a longer one is cut up"),

    Spec::new("control.link", (12.5, MegabytesASecond), 0.01..=1e5, Published,
        "the service node's Ethernet to a midplane"),
    Spec::new("control.jtag", (1.0, MegabytesASecond), 0.01..=1e5, Assumed,
        "loading the 32 nodes of a card at once"),
    Spec::new("control.image", (65_536.0, Bytes), 0.0..=536_870_912.0, Assumed,
        "the kernel that a node boots"),

    Spec::new("rack.power", (27.5, Kilowatts), 0.0..=1e4, Published,
        "what 1,024 nodes draw"),

    software::SEND_CALL.at(420.0),
    software::RECEIVE_CALL.at(70.0),
    software::OFFLOAD_CALL.at(420.0).meaning("entering a hardware collective"),
    software::FINISH.at(294.0).with_status(Fitted("3.35 us between neighbours"))
        .meaning("completing a receive or a hardware collective").citing("commonly quoted"),
    Spec::software("software.alltoall_call", 36_500.0, Fitted("77.3 us for an all-to-all of 16"),
        "setting up an all-to-all, whatever its size").citing(STUDY),
    Spec::software("software.alltoallv_rank", 84.0, Fitted("186.4 us for an alltoallv of 512"),
        "looking at one rank's counts in an alltoallv, even if they are zero").citing(STUDY),
    software::POLL.at(35.0),
    software::MOVER_SEND.at(560.0).with_status(PER_MESSAGE)
        .meaning("the second core preparing a message").citing(STUDY),
    software::MOVER_RECEIVE.at(560.0).with_status(PER_MESSAGE)
        .meaning("the second core matching a message").citing(STUDY),
    Spec::software("software.packet_write", 50.0, Assumed, "writing a packet to the torus"),
    Spec::software("software.packet_read", 120.0, Assumed, "reading a packet from the torus"),
    Spec::software("software.float_step", 10.0, Assumed,
        "converting one float to or from the tree's integers"),
    software::EAGER_LIMIT.at(1000.0).with_status(Unconfirmed),
    software::ENVELOPE,
];

/// A Blue Gene/L's shape and options.
struct BlueGene {
    shape: [u32; 3],
    mesh: bool,
    adaptive: bool,
    /// 1 in coprocessor mode, and 2 in virtual node mode, where each core has a rank.
    ranks_a_node: u32,
}

fn start(_: &str, size: &str) -> Result<Draft, Problem> {
    let size = normal(size);
    let named = NAMED_SHAPES.iter().find(|(name, _)| *name == size);
    let shape = named.map_or_else(|| parse_shape(&size), |&(_, shape)| Ok(shape))?;
    let family = BlueGene { shape, mesh: false, adaptive: true, ranks_a_node: 1 };
    Ok(Draft::new(family, Settings::new(&TABLE, SOURCE)))
}

impl Machine {
    /// The nodes along each axis, if this is a Blue Gene/L with a torus. Partitions are cut from
    /// no other machine.
    pub(crate) fn blue_gene_torus(&self) -> Option<[u32; 3]> {
        let family = (&*self.family as &dyn Any).downcast_ref::<BlueGene>()?;
        (!family.mesh).then_some(family.shape)
    }
}

impl Family for BlueGene {
    fn text(&self) -> String {
        let [x, y, z] = self.shape;
        let mesh = if self.mesh { ",mesh" } else { "" };
        let routing = if self.adaptive { "" } else { ",routing=deterministic" };
        let mode = if self.ranks_a_node > 1 { ",mode=vn" } else { "" };
        format!("bgl:{x}x{y}x{z}{mesh}{routing}{mode}")
    }

    fn options(&self) -> &'static str {
        "mesh, routing=adaptive|deterministic, mode=co|vn"
    }

    fn set_option(&mut self, name: &str, value: Option<&str>) -> Result<bool, Problem> {
        match (name, normal(value.unwrap_or_default()).as_str()) {
            ("mesh", _) => self.mesh = switch(name, value)?,
            ("routing", "adaptive") => self.adaptive = true,
            ("routing", "deterministic") => self.adaptive = false,
            ("routing", other) => {
                return Err(format!("routing is adaptive or deterministic, not {}", quoted(other)));
            }
            ("mode", "co") => self.ranks_a_node = 1,
            ("mode", "vn") => self.ranks_a_node = 2,
            ("mode", other) => {
                let other = quoted(other);
                return Err(format!("mode is co (coprocessor) or vn (virtual node), not {other}"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn finish(&mut self, _: &Settings) -> Result<Topology, Located> {
        Ok(Grid::new(&self.shape, !self.mesh).into())
    }

    /// The two ranks of a node pass each other the torus's packets, at the same cost.
    fn node(&self, settings: &Settings, _: Option<&Processors>) -> Node {
        let alltoall_call = cycles(settings, "software.alltoall_call");
        let alltoallv_rank = cycles(settings, "software.alltoallv_rank");
        let TorusConfig { packet_write, packet_read, .. } = self.config(settings).torus;
        let packet_time = packet_write.max(packet_read);
        let packet_picos = packet_time.as_picos() as f64;
        let collectives = CollectiveTuning {
            // The tree adds only integers: one pass finds the greatest exponent, and one the sum.
            integer_tree: Some(IntegerTree {
                conversion: cycles(settings, "software.float_step"),
                float_sum_bytes: [size_of::<u16>(), size_of::<u128>()],
            }),
            // Of its six, since routes favour some.
            links_in_use: 3.0,
            node: NodePath {
                latency_nanos: packet_picos / 1e3,
                picos_a_byte: packet_picos / PAYLOAD as f64,
                memory_picos_a_byte: 0.0,
            },
            no_multicast: "no multicast covers this communicator's nodes (they must fill a box)",
            ..CollectiveTuning::default()
        };
        let alone =
            Costs { alltoall_call, alltoallv_rank, collectives, ..software::costs(settings) };
        let memory_path =
            MemoryPath { packet_bytes: PAYLOAD, packet_time, bandwidth: alone.memory };
        Node { ranks: self.ranks_a_node, alone, memory_path: LocalPath::Queues(memory_path) }
    }

    fn network(
        &self,
        settings: &Settings,
        layout: &Layout,
        setup: &Setup,
    ) -> Result<Box<dyn Network>> {
        Ok(Box::new(Networks::new(layout, &self.config(settings), setup).map_err(Error::Config)?))
    }

    fn host_bytes(&self, _: &Settings) -> usize {
        self.nodes() * Networks::HOST_BYTES_A_NODE
    }

    fn ranks_option(&self, ranks: usize) -> Option<String> {
        match ranks {
            1 => Some("mode=co".into()),
            2 => Some("mode=vn".into()),
            _ => None,
        }
    }

    fn has_virtual_memory(&self) -> bool {
        false
    }

    fn io_nodes(&self, settings: &Settings) -> usize {
        self.nodes().div_ceil(settings.value("io.ratio") as usize)
    }

    /// Midplanes boot side by side. In each, one card after another gets the kernel over Ethernet,
    /// and then shifts it into its nodes.
    fn boot_time(&self, settings: &Settings) -> Duration {
        let cards = self.nodes().min(EDGE.pow(3) as usize).div_ceil(NODE_CARD) as u64;
        let load = |name| settings.bandwidth(name).time(settings.value("control.image") as u64);
        load("control.link") * cards + load("control.jtag")
    }

    fn allow_raw_packets(&self, settings: &mut Settings) {
        settings.set_least("torus.least_packet");
    }
}

impl BlueGene {
    fn nodes(&self) -> usize {
        self.shape.iter().product::<u32>() as usize
    }

    fn config(&self, settings: &Settings) -> Config {
        Config {
            torus: TorusConfig {
                link: settings.bandwidth("torus.link"),
                hop: settings.duration("torus.hop"),
                injection: settings.duration("torus.injection"),
                wire_overhead: settings.value("torus.wire_overhead") as u32,
                channel_bytes: settings.value("torus.channel_buffer") as u32,
                queue_bytes: settings.value("torus.queue") as u32,
                queue_an_axis: settings.value("torus.data_queues") == 3.0,
                least_packet: settings.value("torus.least_packet") as u32,
                adaptive: self.adaptive,
                packet_write: cycles(settings, "software.packet_write"),
                packet_read: cycles(settings, "software.packet_read"),
            },
            tree: TreeConfig {
                link: settings.bandwidth("tree.link"),
                hop: settings.duration("tree.hop"),
                classes: settings.value("tree.classes") as u32,
                float_step: cycles(settings, "software.float_step"),
            },
            io: IoConfig {
                ratio: settings.value("io.ratio") as u32,
                link: settings.bandwidth("io.link"),
                frame: settings.value("io.frame") as u32,
                latency: settings.duration("io.latency"),
                call: cycles(settings, "io.call"),
                buffer: settings.value("io.buffer") as usize,
            },
            barrier_stage: settings.duration("barrier.stage"),
        }
    }
}

fn parse_shape(size: &str) -> Result<[u32; 3], Problem> {
    let axes: Vec<&str> = size.splitn(4, ['x', '\u{d7}']).map(str::trim).collect();
    let is_number = |axis: &&str| !axis.is_empty() && axis.bytes().all(|b| b.is_ascii_digit());
    let Some(axes) = <[&str; 3]>::try_from(axes).ok().filter(|axes| axes.iter().all(is_number))
    else {
        return Err("after `bgl:` write three lengths, as in bgl:8x8x8 or bgl:16x1x1, or one of \
                    midplane, rack and full"
            .into());
    };
    let shape = axes.map(|axis| axis.parse().unwrap_or(u32::MAX));
    if !shape.iter().all(|length| (1..=LONGEST_AXIS).contains(length)) {
        return Err(format!("each axis must have from 1 to {LONGEST_AXIS} nodes"));
    }
    match shape.map(u64::from).iter().product::<u64>() {
        nodes if nodes > MOST_NODES.into() => {
            Err(format!("that is {nodes} nodes, and a machine can have at most {MOST_NODES}"))
        }
        _ => Ok(shape),
    }
}
