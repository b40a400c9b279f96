//! The parameters of a cluster. The values are those of the generic machines, and all assumed.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::shape::{MOST_NODES, SHAPES, Shape};
use crate::machine::Provenance::Assumed;
use crate::machine::hardware::{self, Figure, GIB, KIB, MIB};
use crate::machine::settings::Spec;
use crate::machine::software;
use crate::machine::units::Unit::{Bytes, Count, MegabytesASecond, Megahertz, Nanoseconds};

const NODES: f64 = MOST_NODES as f64;

const fn count(
    name: &'static str,
    value: f64,
    range: RangeInclusive<f64>,
    meaning: &'static str,
) -> Spec {
    Spec::new(name, (value, Count), range, Assumed, meaning)
}

const fn bytes(
    name: &'static str,
    value: f64,
    range: RangeInclusive<f64>,
    meaning: &'static str,
) -> Spec {
    Spec::new(name, (value, Bytes), range, Assumed, meaning)
}

const fn rate(name: &'static str, megabytes: f64, meaning: &'static str) -> Spec {
    Spec::new(name, (megabytes, MegabytesASecond), 1.0..=1e8, Assumed, meaning)
}

/// A time that events need in order to follow each other.
const fn latency(name: &'static str, nanos: f64, meaning: &'static str) -> Spec {
    Spec::new(name, (nanos, Nanoseconds), 1.0..=1e9, Assumed, meaning)
}

/// A time that may be zero.
const fn delay(name: &'static str, nanos: f64, meaning: &'static str) -> Spec {
    Spec::new(name, (nanos, Nanoseconds), 0.0..=1e9, Assumed, meaning)
}

/// Two sockets of 32 cores.
const NODE: &[Figure] = &[
    ("node.clock", 2500.0, Assumed),
    ("node.flops", 40.0, Assumed),
    ("node.memory", 256.0 * GIB, Assumed),
    ("node.memory_bandwidth", 400_000.0, Assumed),
    ("node.cores", 64.0, Assumed),
    ("l3.size", 32.0 * MIB, Assumed),
    ("l3.cores", 8.0, Assumed),
    ("memory.core_bandwidth", 20_000.0, Assumed),
];

const SOCKETS: Spec =
    count("node.sockets", 2.0, 1.0..=64.0, "sockets, which share the cores evenly");
const SYSTEM_NODES: Spec =
    count("system.nodes", 0.0, 0.0..=NODES, "the whole system; 0 for the least that holds the job");

#[rustfmt::skip]
const FAT_TREE: &[Spec] = &[
    SYSTEM_NODES,
    count("system.radix", 64.0, 4.0..=1024.0, "the ports of a switch"),
    count("system.levels", 0.0, 0.0..=8.0, "of switches; 0 for the fewest that hold the nodes"),
    count("system.taper", 1.0, 1.0..=64.0, "a leaf's links down for each link up").fractional(),
];

#[rustfmt::skip]
const DRAGONFLY: &[Spec] = &[
    SYSTEM_NODES,
    count("system.group_nodes", 128.0, 1.0..=NODES, "the nodes of a group"),
    count("system.switches", 16.0, 1.0..=1024.0, "the switches of a group, joined all to all"),
    count("system.switches_a_node", 1.0, 1.0..=64.0, "switches that a node's NICs are spread over"),
    count("system.local_links", 1.0, 1.0..=64.0, "cables between two switches of a group"),
    count("system.global_links", 16.0, 1.0..=4096.0, "cables between two groups"),
];

#[rustfmt::skip]
const DRAGONFLY_PLUS: &[Spec] = &[
    SYSTEM_NODES,
    count("system.group_nodes", 256.0, 1.0..=NODES, "the nodes of a group"),
    count("system.leaves", 16.0, 1.0..=1024.0, "the switches of a group that have nodes"),
    count("system.spines", 16.0, 1.0..=1024.0, "those that join its leaves, and the groups"),
    count("system.global_links", 16.0, 1.0..=4096.0, "cables between two groups"),
];

#[rustfmt::skip]
const TOFU: &[Spec] = &[
    count("system.x", 24.0, 1.0..=1024.0, "units of 2 x 3 x 2 nodes along X"),
    count("system.y", 23.0, 1.0..=1024.0, "along Y"),
    count("system.z", 24.0, 1.0..=1024.0, "along Z"),
    count("system.x_wraps", 1.0, 0.0..=1.0, "1 if X is a ring"),
    count("system.y_wraps", 0.0, 0.0..=1.0, "1 if Y is"),
    count("system.z_wraps", 1.0, 0.0..=1.0, "1 if Z is"),

    latency("barrier.gate", 100.0, "one stage of a collective in hardware, without its hops"),
    count("barrier.floats", 3.0, 0.0..=1024.0, "floating-point elements that it can reduce"),
    count("barrier.integers", 6.0, 1.0..=1024.0, "integer elements"),
    bytes("barrier.bytes", 48.0, 0.0..=8192.0, "the longest data; 0 for no such hardware"),
];

#[rustfmt::skip]
const COMMON: &[Spec] = &[
    rate("link.node", 25_000.0, "between a NIC and its switch, each way"),
    rate("link.local", 25_000.0, "within a group, and on a torus"),
    rate("link.global", 25_000.0, "between groups, and to a fat tree's top switches"),
    latency("link.node_latency", 10.0, "the cable of a NIC"),
    latency("link.local_latency", 25.0, "a cable within a group"),
    latency("link.global_latency", 250.0, "a cable between groups"),

    latency("switch.latency", 150.0, "through a switch, or a node that forwards"),
    bytes("switch.buffer", 64.0 * KIB, 64.0..=64.0 * MIB, "one virtual channel of a link"),

    bytes("packet.payload", 4096.0, 32.0..=MIB, "the most data in a packet"),
    bytes("packet.header", 64.0, 0.0..=4096.0, "what each packet adds on the wire"),

    count("nic.count", 1.0, 1.0..=16.0, "the NICs of a node"),
    count("nic.rails", 1.0, 1.0..=16.0, "NICs that one long message is striped over"),
    bytes("nic.stripe_from", 64.0 * KIB, 1.0..=GIB, "the shortest message that is striped"),
    rate("nic.bandwidth", 25_000.0, "one NIC, each way"),
    latency("nic.latency", 350.0, "between a core and the wire, at each end"),
    delay("nic.gap", 20.0, "between two messages of one NIC"),
    bytes("nic.inline", 128.0, 0.0..=MIB, "the longest transfer that comes with its command"),
    delay("nic.fetch", 400.0, "what a longer one waits to be read from memory"),
    rate("nic.copy_bandwidth", 10_000.0, "a core's copy of an eager message to or from the NIC"),
    delay("nic.matching", 0.0, "what an envelope adds, where the NIC matches it"),
    delay("nic.rendezvous", 1000.0, "setting up the RDMA of a long message"),
    Spec::new("nic.clock", (1000.0, Megahertz), 1.0..=1e5, Assumed,
        "the NIC's processor, which runs RMA handlers"),

    latency("message.cache_latency", 50.0, "between two cores that share their last cache"),
    latency("message.socket_latency", 200.0, "between other cores of one socket"),
    latency("message.node_latency", 500.0, "between sockets"),
    rate("message.bandwidth", 15_000.0, "two ranks of a node, while their buffers fit the caches"),
    bytes("message.eager_limit", 8.0 * KIB, 0.0..=GIB, "the eager limit within a node"),

    rate("io.link", 5000.0, "a node's path to the file system, each way"),
    rate("io.total", 200_000.0, "the file system, for all nodes together, each way"),
    latency("io.latency", 50_000.0, "from a node to the file system, or back"),

    software::SEND_CALL.at(300.0),
    software::RECEIVE_CALL.at(120.0),
    software::OFFLOAD_CALL.at(300.0)
        .meaning("starting a one-sided operation, a file call or a collective in hardware"),
    software::FINISH.at(300.0),
    software::POLL.at(100.0),
    software::MOVER_SEND.at(100.0),
    software::MOVER_RECEIVE.at(100.0),
    Spec::software("software.operand", 1.0, Assumed, "combining one operand of a reduction"),
    Spec::software("software.collective_call", 200.0, Assumed, "entering a collective in software"),
    Spec::software("software.collective_send", 50.0, Assumed, "what it adds to each of its sends"),
    Spec::software("software.collective_receive", 50.0, Assumed, "and to each of its receives"),
    Spec { software: true, ..count("software.eager_copies", 2.0, 0.0..=2.0,
        "of an eager message between nodes: 1 is the receiver's, and 2 adds the sender's") },
    software::EAGER_LIMIT.at(16.0 * KIB)
        .meaning("the longest message between nodes that goes without a handshake"),
    software::ENVELOPE,
];

/// The table of the generic machine of a shape.
pub(super) fn of(shape: Shape) -> &'static [Spec] {
    static TABLES: LazyLock<[Vec<Spec>; SHAPES.len()]> = LazyLock::new(|| {
        SHAPES.map(|(_, shape)| {
            let system = match shape {
                Shape::FatTree => FAT_TREE,
                Shape::Dragonfly => DRAGONFLY,
                Shape::DragonflyPlus => DRAGONFLY_PLUS,
                Shape::Tofu => TOFU,
                Shape::Torus | Shape::Mesh | Shape::Graph => &[],
            };
            hardware::table(NODE, &[&[SOCKETS][..], system, COMMON].concat())
        })
    });
    &TABLES[shape as usize]
}
