//! A cluster's node and network, from its parameters.

use crate::error::Result;
use crate::machine::settings::Settings;
use crate::machine::{Problem, hardware, software};
use crate::network::cluster::{Acknowledgements, BarrierConfig, BarrierGates, Cluster};
use crate::network::packet::{Flows, Packets};
use crate::network::{
    DirectIo, Fabric, Layout, LinkSpeed, Network, NetworkMode, Routing, Setup, SharedIo, Topology,
};
use crate::node::{
    CollectiveTuning, Costs, DataCosts, LocalPath, Node, NodePath, Sockets, Streams, TreeLimit,
};
use crate::sim::Rate;

/// Refuses parameters that do not fit each other.
pub(super) fn check(settings: &Settings) -> Result<(), Problem> {
    let value = |name| settings.value(name);
    let (rails, nics) = (value("nic.rails"), value("nic.count"));
    let (packet, buffer) =
        (value("packet.payload") + value("packet.header"), value("switch.buffer"));
    if rails > nics {
        Err(format!(
            "nic.rails is {rails}, and nic.count only {nics}; lower the one, or raise the other"
        ))
    } else if packet > buffer {
        Err(format!(
            "a packet of {packet} B does not fit {buffer} B; raise switch.buffer, or lower packet.payload"
        ))
    } else {
        Ok(())
    }
}

/// A node on which that many ranks run. Each makes its own progress.
pub(super) fn node(settings: &Settings, ranks: u32) -> Node {
    let count = |name| settings.value(name) as usize;
    let core = hardware::core(settings, ranks.max(count("node.cores") as u32));
    let streams: Vec<_> = (1..=ranks).map(|busy| Streams::new(&core, busy)).collect();
    let last_cache = core.caches.iter().rfind(|cache| cache.bytes > 0);
    let sockets = Sockets {
        cores: core.count,
        socket_cores: core.count.div_ceil(count("node.sockets") as u32),
        cache_cores: last_cache.map_or(1, |cache| cache.cores),
        latencies: ["cache", "socket", "node"]
            .map(|it| settings.duration(&format!("message.{it}_latency"))),
        pair: settings.bandwidth("message.bandwidth"),
        memory: settings.bandwidth("node.memory_bandwidth"),
        streams: streams.clone(),
    };
    let data = DataCosts {
        streams,
        operands: Rate::per_second(core.clock / settings.value("software.operand")),
        eager_copies: count("software.eager_copies") as u8,
        eager_copy: settings.bandwidth("nic.copy_bandwidth"),
        collective_call: software::cycles(settings, "software.collective_call"),
        collective_send: software::cycles(settings, "software.collective_send"),
        collective_receive: software::cycles(settings, "software.collective_receive"),
        local_eager_limit: count("message.eager_limit"),
        inline: count("nic.inline"),
        fetch: settings.duration("nic.fetch"),
        matching: settings.duration("nic.matching"),
        rendezvous: settings.duration("nic.rendezvous"),
    };
    let tree_limit = has_barrier(settings).then(|| TreeLimit {
        floats: count("barrier.floats"),
        integers: count("barrier.integers"),
        bytes: count("barrier.bytes"),
    });
    let collectives = CollectiveTuning {
        tree_limit,
        nics: count("nic.count") as u32,
        rails: count("nic.rails").min(count("nic.count")) as u32,
        stripe_from: count("nic.stripe_from"),
        nic_gap_nanos: settings.value("nic.gap"),
        nic_packet: count("packet.payload"),
        node: NodePath {
            latency_nanos: settings.value("message.socket_latency"),
            picos_a_byte: 1e6 / settings.value("message.bandwidth"),
            // A copy reads and writes each byte.
            memory_picos_a_byte: 2e6 / settings.value("node.memory_bandwidth"),
        },
        ..CollectiveTuning::default()
    };
    let alone = Costs {
        shares_core: true,
        collectives,
        data: Some(Box::new(data)),
        ..software::costs(settings)
    };
    Node { ranks, alone, memory_path: LocalPath::Sockets(sockets) }
}

fn has_barrier(settings: &Settings) -> bool {
    settings.find("barrier.bytes").is_some_and(|most| most.value > 0.0)
}

pub(super) fn fabric(
    settings: &Settings,
    job: &Topology,
    routing: Routing,
    background: f64,
) -> Fabric {
    let count = |name| settings.value(name) as u32;
    let link = |class| LinkSpeed {
        bytes_a_second: settings.value(&format!("link.{class}")) * 1e6,
        latency: settings.duration(&format!("link.{class}_latency")),
    };
    Fabric {
        topology: job.clone(),
        links: ["node", "local", "global"].map(link),
        switch_latency: settings.duration("switch.latency"),
        payload: count("packet.payload"),
        header: count("packet.header"),
        buffer: count("switch.buffer"),
        routing,
        nics: count("nic.count"),
        rails: count("nic.rails"),
        stripe_from: count("nic.stripe_from") as usize,
        nic_bytes_a_second: settings.value("nic.bandwidth") * 1e6,
        nic_latency: settings.duration("nic.latency"),
        nic_gap: settings.duration("nic.gap"),
        nic_cycles_a_second: settings.value("nic.clock") * 1e6,
        background,
    }
}

/// The model that `setup` asks for, with the file system and any barrier gates.
pub(super) fn network(
    settings: &Settings,
    fabric: Fabric,
    layout: &Layout,
    setup: &Setup,
) -> Result<Box<dyn Network>> {
    let (link, latency) = (settings.bandwidth("io.link"), settings.duration("io.latency"));
    let links = DirectIo::new(layout.topology().nodes(), link, latency);
    let barrier = has_barrier(settings).then(|| {
        let hop = fabric.switch_latency + settings.duration("link.local_latency");
        let gate = settings.duration("barrier.gate");
        BarrierGates::new(BarrierConfig { nic: fabric.nic_latency, gate, hop }, layout)
    });
    let acknowledgements = Acknowledgements::new(fabric.clone());
    let lookahead =
        (setup.faults.is_empty() && setup.noise.is_none()).then_some(fabric.nic_latency);
    let model: Box<dyn Network> = match setup.network {
        NetworkMode::Packet => Box::new(Packets::new(fabric, layout, setup)?),
        NetworkMode::Flow => Box::new(Flows::new(fabric, layout, setup)?),
    };
    Ok(Box::new(Cluster {
        model,
        acknowledgements,
        io: SharedIo::new(links, settings.bandwidth("io.total")),
        barrier,
        lookahead,
    }))
}
