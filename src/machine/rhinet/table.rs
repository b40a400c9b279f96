//! RHiNET's parameters. "Published" means the Real World Computing Partnership's description.

use std::sync::LazyLock;

use crate::machine::Provenance::{Assumed, Fitted, Published, Unconfirmed};
use crate::machine::hardware::{self, Figure, GIB, KIB};
use crate::machine::settings::Spec;
use crate::machine::software;
use crate::machine::units::Unit::{
    Bytes, Count, Cycles, MegabytesASecond, Megahertz, Metres, Nanoseconds,
};
use crate::network::rhinet::Generation;

const WATANABE: &str = "Watanabe et al., 2007";

pub(super) const RATES: std::ops::RangeInclusive<f64> = 1.0..=1e5;
pub(super) const LENGTHS: std::ops::RangeInclusive<f64> = 0.0..=1e5;

/// A host is taken to be a PC with two of these.
const PENTIUM_III: &[Figure] = &[
    ("node.clock", 933.0, Assumed),
    ("node.flops", 0.933, Assumed),
    ("node.memory", GIB, Assumed),
    ("node.cores", 2.0, Assumed),
    ("core.issue", 3.0, Unconfirmed),
    ("core.window", 40.0, Unconfirmed),
    ("core.scheduler", 20.0, Unconfirmed),
    ("core.integers", 2.0, Unconfirmed),
    ("core.loads", 1.0, Unconfirmed),
    ("core.stores", 1.0, Unconfirmed),
    ("core.float_adds", 1.0, Unconfirmed),
    ("core.float_multiplies", 0.5, Unconfirmed),
    // Its vector instructions take no doubles.
    ("core.vector", 8.0, Unconfirmed),
    ("core.add_latency", 3.0, Unconfirmed),
    ("core.multiply_latency", 5.0, Unconfirmed),
    ("core.integer_multiply_latency", 4.0, Unconfirmed),
    ("core.divide_latency", 32.0, Unconfirmed),
    ("core.divide_interval", 32.0, Unconfirmed),
    ("core.square_root_latency", 57.0, Unconfirmed),
    ("core.square_root_interval", 57.0, Unconfirmed),
    ("core.integer_divide_latency", 39.0, Unconfirmed),
    ("core.integer_divide_interval", 37.0, Unconfirmed),
    ("core.taken_branch", 2.0, Unconfirmed),
    ("core.mispredict", 12.0, Unconfirmed),
    ("l1.size", 16.0 * KIB, Unconfirmed),
    ("l1.ways", 4.0, Unconfirmed),
    ("l1.cores", 1.0, Unconfirmed),
    ("l1.latency", 3.0, Unconfirmed),
    ("l1.bandwidth", 16.0, Assumed),
    ("l2.size", 256.0 * KIB, Unconfirmed),
    ("l2.ways", 8.0, Unconfirmed),
    ("l2.cores", 1.0, Unconfirmed),
    ("l2.latency", 7.0, Unconfirmed),
    ("l2.bandwidth", 6.0, Assumed),
    ("l3.size", 0.0, Unconfirmed),
    ("memory.line", 32.0, Unconfirmed),
    ("memory.latency", 140.0, Assumed),
    ("memory.core_bandwidth", 600.0, Assumed),
    ("memory.misses", 4.0, Unconfirmed),
    ("memory.prefetch_stride", 0.0, Unconfirmed),
    ("memory.page", 4096.0, Unconfirmed),
    ("memory.tlb_entries", 64.0, Unconfirmed),
    ("memory.tlb_miss", 20.0, Assumed),
    ("memory.page_walks", 1.0, Assumed),
    ("memory.page_fault", 6000.0, Assumed),
    ("library.exp", 150.0, Assumed),
    ("library.log", 110.0, Assumed),
    ("library.pow", 300.0, Assumed),
    ("library.sin", 100.0, Assumed),
    ("library.atan", 130.0, Assumed),
    ("library.malloc", 100.0, Assumed),
    ("library.blas", 0.7, Assumed),
];

pub(super) fn of(generation: Generation) -> &'static [Spec] {
    static TABLES: LazyLock<[Vec<Spec>; 2]> =
        LazyLock::new(|| [Generation::First, Generation::Second].map(rows));
    &TABLES[generation as usize]
}

#[rustfmt::skip]
fn rows(generation: Generation) -> Vec<Spec> {
    let is_first = generation == Generation::First;
    let mut rows = vec![
        Spec::new("link.rate", (if is_first { 162.5 } else { 1000.0 }, MegabytesASecond), RATES,
            Published, "one link, each way"),
        Spec::new("link.slow_rate", (125.0, MegabytesASecond), RATES, Published,
            "the link of a RHiNET-1 interface"),
        Spec::new("link.length", (5.0, Metres), LENGTHS, Assumed, "a cable that gives no length"),
        Spec::new("link.light", (5.0, Nanoseconds), 0.0..=1e3, Published,
            "light's time through a metre of cable"),
        Spec::new("link.payload", (2000.0, Bytes), 16.0..=65_536.0, Unconfirmed,
            "the most data in one packet"),
        Spec::new("link.header", (40.0, Bytes), 8.0..=1024.0, Assumed,
            "a packet's header and trailer"),

        Spec::new("switch.latency", (140.0, Nanoseconds), 1.0..=1e5, Assumed,
            "a header's time through one switch, as published for RHiNET-3"),
        Spec::new("switch.channels", (16.0, Count), 1.0..=64.0, Unconfirmed,
            "virtual channels of a port"),
        Spec::new("switch.channel_buffer", (4096.0, Bytes), 24.0..=16_777_216.0, Unconfirmed,
            "one virtual channel's buffer"),
        Spec::new("switch.reroute", (100_000.0, Nanoseconds), 1.0..=1e10, Assumed,
            "from a pull or a plug until packets move again"),

        Spec::new("cache.lines", (4.0, Count), 1.0..=64.0, Assumed,
            "channels that a port keeps on the chip"),
        Spec::new("cache.line", (2048.0, Bytes), 0.0..=16_777_216.0, Assumed,
            "how much of each it keeps"),
        Spec::new("cache.memory", (200.0, MegabytesASecond), RATES, Assumed,
            "a port's share of the memory outside the chip"),
        Spec::new("cache.memory_latency", (300.0, Nanoseconds), 0.0..=1e6, Assumed,
            "one access to that memory"),

        Spec::new("interface1.bus", (133.0, MegabytesASecond), RATES, Published,
            "the PCI bus of a RHiNET-1 interface, both ways together"),
        Spec::new("interface1.clock", (33.0, Megahertz), 1.0..=1e5, Assumed,
            "its clock, which is that of the bus"),
        Spec::new("interface2.bus", (533.0, MegabytesASecond), RATES, Published,
            "the PCI bus of a RHiNET-2 interface, both ways together"),
        Spec::new("interface2.clock", (66.0, Megahertz), 1.0..=1e5, Assumed,
            "its clock, which is that of the bus"),

        Spec::new("interface.burst", (33.0, Cycles), 0.0..=1e6,
            Fitted("470 MB/s in both directions"), "setting up one DMA transfer on the bus")
            .citing(WATANABE),
        Spec::new("interface.command", (12.0, Cycles), 0.0..=1e6, Assumed,
            "the host writing a command over the bus"),
        Spec::new("interface.packet", (20.0, Cycles), 1.0..=1e6,
            Fitted("a remote write in 1.74 us"), "building or checking one packet")
            .citing(WATANABE),
        Spec::new("interface.dispatch", (60.0, Cycles), 1.0..=1e6, Assumed,
            "entering and leaving a handler"),
        Spec::new("interface.banks", (4.0, Count), 1.0..=64.0, Published,
            "packets in translation or transfer at once, each way"),
        Spec::new("interface.inline", (64.0, Bytes), 0.0..=4096.0, Assumed,
            "the most data that a command carries with it"),
        Spec::new("interface.sdram", (67_108_864.0, Bytes), 0.0..=1e12, Assumed,
            "memory for the twins of shared pages"),

        Spec::new("tlb.entries", (2048.0, Count), 1.0..=1_048_576.0, Assumed, "pages that it holds"),
        Spec::new("tlb.ways", (4.0, Count), 1.0..=4096.0, Assumed, "entries in one set"),
        Spec::new("tlb.page", (4096.0, Bytes), 256.0..=1_073_741_824.0, Assumed, "one page"),
        Spec::new("tlb.miss", (800.0, Cycles), 0.0..=1e7, Assumed,
            "the interface's processor refilling one entry"),

        Spec::new("io.link", (12.5, MegabytesASecond), RATES, Assumed,
            "a host's own Ethernet to the file server, each way"),
        Spec::new("io.latency", (100_000.0, Nanoseconds), 1.0..=1e9, Assumed,
            "from a host to the file server, or back"),

        software::SEND_CALL.at(250.0),
        software::RECEIVE_CALL.at(100.0),
        software::OFFLOAD_CALL.at(100.0).meaning("starting a one-sided operation or a multicast"),
        software::FINISH.at(60.0),
        software::POLL.at(45.0),
        software::MOVER_SEND.at(300.0),
        software::MOVER_RECEIVE.at(400.0),
        Spec::software("software.register_call", 5000.0, Assumed,
            "the system call that registers memory or gives it up"),
        Spec::software("software.register_page", 600.0, Assumed, "pinning one page"),
        Spec::new("software.registration_cache", (134_217_728.0, Bytes), 0.0..=1e12, Assumed,
            "buffers that stay registered after use"),
        software::EAGER_LIMIT.at(2048.0),
        software::ENVELOPE,
    ];
    rows.retain(|row| if is_first { row.name != "link.slow_rate" } else { !row.name.starts_with("cache.") });
    let memory = ("node.memory_bandwidth", 1062.5, if is_first { Assumed } else { Published });
    hardware::table(&[PENTIUM_III, &[memory]].concat(), &rows)
}
