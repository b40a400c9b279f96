//! The packet model of clusters, over any topology. docs/networks.md says what it models.
//!
//! A packet joins the queue of its next link as soon as it starts on the one before, dated with the
//! time when it will be there. Credits are dated in the same way. So only links and NICs have
//! events, and a hop costs about one: the link's, at the instant when it starts the packet.

mod background;
mod events;
mod faults;
mod flows;
mod forwarding;
mod links;
mod nics;
mod routes;
mod sending;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use super::{
    Ends, Estimate, Fabric, Faults, Layout, LinkLoads, Network, Notice, Port, Rdma, Setup, Span,
    Token, Transfer, Transport, Way, WindowAddress,
};
use crate::error::{Error, Result};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, Rate, Slab, WorldRank};
use events::{Event, Events, Start};
use faults::LinkFaults;
pub(crate) use flows::Flows;
use links::{Links, SINK};
use nics::Nics;
use routes::{Route, Router};

/// `advance` returns after so many events, so that the run can be watched and interrupted.
const EVENTS_A_CALL: u32 = 1 << 14;

/// A transfer under way.
struct Message {
    token: Token,
    report_sent: bool,
    /// Its streams that have bytes left, and its packets that have not arrived.
    unsent: u32,
    under_way: u32,
    /// The latest such times so far.
    sent: Instant,
    arrived: Instant,
}

#[derive(Default)]
struct Totals {
    packets: u64,
    hops: u64,
    detours: u64,
    retransmissions: u64,
    handler_cycles: u64,
    #[cfg(test)]
    events: u64,
}

/// A [`Fabric`] that moves every packet.
pub(crate) struct Packets {
    fabric: Fabric,
    layout: Layout,
    seed: u64,
    /// By rank, its NIC among those of its node.
    rank_nics: Vec<u32>,
    /// The rate and the latency of each kind of link. Those of [`SINK`] are the NIC's.
    speeds: [(Rate, Duration); 4],
    /// The number in `links` of the first NIC's sink.
    first_sink: u32,
    now: Instant,
    events: Events,
    messages: Slab<Message>,
    nics: Nics,
    links: Links,
    router: Router,
    /// Routes are never freed but kept as spares, so that their vectors are reused.
    routes: Slab<Route>,
    spare_routes: Vec<u32>,
    faults: LinkFaults,
    /// By link, the share of its time that other jobs take; empty without them.
    background: Vec<f32>,
    /// There are faults or other jobs.
    is_disturbed: bool,
    /// When each node's NIC has run its last handler.
    handlers: FxHashMap<NodeId, Instant>,
    has_failed: bool,
    totals: Totals,
}

impl Packets {
    /// An idle network. It is refused if a buffer holds no packet, or a fault names no part of it.
    pub(crate) fn new(fabric: Fabric, layout: &Layout, setup: &Setup) -> Result<Self> {
        let Fabric { ref topology, payload, header, buffer, nics, .. } = fabric;
        let packet = u64::from(payload) + u64::from(header);
        if payload == 0 || u64::from(buffer) < packet {
            return Err(Error::Config(format!(
                "a buffer of {buffer} bytes cannot carry packets of {payload} bytes and a header \
                 of {header}; give packets some data, and buffers room for a whole packet"
            )));
        }
        let (first_sink, sinks) = (topology.links(), topology.nodes() * nics as usize);
        if nics == 0 || nics > u16::MAX.into() || first_sink + sinks > i32::MAX as usize {
            return Err(Error::Config(format!(
                "the packet model cannot take {} nodes with {nics} NICs each; give a node at least \
                 one NIC, and the job fewer than 2^31 NICs and links",
                topology.nodes()
            )));
        }
        let faults = LinkFaults::new(setup, topology).map_err(Error::Config)?;
        let background = background::loads(&fabric, setup.seed);
        let [node, local, global] =
            fabric.links.map(|link| (Rate::per_second(link.bytes_a_second), link.latency));
        let nic = (Rate::per_second(fabric.nic_bytes_a_second), fabric.nic_latency);
        Ok(Self {
            layout: layout.clone(),
            seed: setup.seed,
            rank_nics: rank_nics(layout, nics),
            speeds: [node, local, global, nic],
            first_sink: first_sink as u32,
            now: Instant::START,
            events: Events::new(),
            messages: Slab::default(),
            nics: Nics::new(sinks),
            links: Links::new(first_sink + sinks, topology.channels(), buffer),
            router: Router::new(setup.seed),
            routes: Slab::default(),
            spare_routes: Vec::new(),
            is_disturbed: !faults.is_empty() || !background.is_empty(),
            faults,
            background,
            handlers: FxHashMap::default(),
            has_failed: false,
            totals: Totals::default(),
            fabric,
        })
    }

    /// Ends the run.
    #[cold]
    fn fail(&mut self, node: NodeId, problem: String, notices: &mut Vec<Notice>) {
        if !std::mem::replace(&mut self.has_failed, true) {
            notices.push(Notice::Failed { node, at: self.now, problem });
        }
    }
}

/// Spreads each node's ranks evenly over its NICs, in the order of the ranks.
fn rank_nics(layout: &Layout, nics: u32) -> Vec<u32> {
    let mut seen = vec![0u64; layout.topology().nodes()];
    let nic = |rank| {
        let node = layout.node(WorldRank::new(rank));
        seen[node.index()] += 1;
        ((seen[node.index()] - 1) * u64::from(nics) / u64::from(layout.ranks_on(node))) as u32
    };
    (0..layout.ranks() as u32).map(nic).collect()
}

impl Transport for Packets {
    fn send(&mut self, at: Instant, transfer: Transfer) {
        self.submit(at, &transfer);
    }

    #[inline]
    fn due(&self) -> Instant {
        if self.has_failed { Instant::NEVER } else { self.events.next() }
    }

    fn advance(&mut self, limit: Instant, notices: &mut Vec<Notice>) {
        let told = notices.len();
        for _ in 0..EVENTS_A_CALL {
            if self.has_failed || self.events.next() > limit || notices.len() > told {
                return;
            }
            let Some((now, event)) = self.events.pop() else { return };
            self.now = now;
            #[cfg(test)]
            {
                self.totals.events += 1;
            }
            match event {
                Event::Start(Start { stream, .. }) => {
                    self.nics.start(stream);
                    self.run_nic(self.nics.streams[stream].nic, notices);
                }
                Event::Nic { number } => {
                    self.nics.get(number).has_event = false;
                    self.run_nic(number, notices);
                }
                Event::Link { slot, .. } if self.links[slot].event == now => {
                    self.run_link(slot, notices);
                }
                // An earlier event has taken its place.
                Event::Link { .. } => {}
            }
        }
    }

    /// Two ranks of one node count as neighbours, since only the nodes' memory knows better.
    fn estimate(&mut self, from: NodeId, to: NodeId) -> Estimate {
        let Fabric { ref topology, payload, header, .. } = self.fabric;
        let to = if from == to { (to.get() + 1) % topology.nodes() as u32 } else { to.get() };
        let [from, to] = [from.get(), to].map(|it| Port { node: topology.system_node(it), nic: 0 });
        topology.path(from, to, Way::Minimal, 0, &mut self.router.path);
        let wires = || self.router.path.iter().map(|hop| self.fabric.speed(hop.link as usize));
        let latency = self.fabric.latency(&self.router.path);
        let efficiency = f64::from(payload) / f64::from(payload + header);
        let wire = wires().map(|wire| wire.bytes_a_second * efficiency).fold(f64::MAX, f64::min);
        // Rails add up only as far as they have links of their own.
        let rails = self.rails(usize::MAX) as u32;
        let rate = (self.fabric.nic_bytes_a_second * f64::from(rails))
            .min(wire * f64::from(rails.min(topology.ports())));
        Estimate::new(latency, 1e12 / rate)
    }
}

impl Network for Packets {
    fn count(&self, counters: &mut Counters) {
        counters.add("packets", self.totals.packets);
        counters.add("hops", self.totals.hops);
        counters.add("detours", self.totals.detours);
        counters.add("retransmissions", self.totals.retransmissions);
        if self.totals.handler_cycles > 0 {
            counters.add("handler_cycles", self.totals.handler_cycles);
        }
    }

    fn start(&mut self, started: &Layout) {
        (self.rank_nics, self.layout) = (rank_nics(started, self.fabric.nics), started.clone());
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn faults(&self) -> Option<&dyn Faults> {
        Some(self)
    }

    fn link_loads(&mut self) -> Option<&mut dyn LinkLoads> {
        Some(self)
    }
}

/// The NICs reach all of memory, so nothing is registered or translated.
impl Rdma for Packets {
    fn register(&mut self, _: NodeId, _: Span) -> Duration {
        Duration::ZERO
    }

    fn pin(&mut self, _: NodeId, _: WindowAddress, _: Span) -> Duration {
        Duration::ZERO
    }

    fn unpin(&mut self, _: NodeId, _: WindowAddress) {}

    fn transfer(&mut self, at: Instant, transfer: Transfer, _: Ends) {
        self.submit(at, &transfer);
    }

    /// A node runs one handler at a time, and reaches its memory at one NIC's rate.
    fn execute(&mut self, at: Instant, node: NodeId, cycles: u64, spans: &[Span]) -> Instant {
        self.totals.handler_cycles = self.totals.handler_cycles.saturating_add(cycles);
        let bytes = spans.iter().map(|span| span.length as u64).sum();
        let free = self.handlers.entry(node).or_default();
        let handler = Rate::per_second(self.fabric.nic_cycles_a_second).time(cycles);
        *free = at.max(*free) + handler + self.speeds[usize::from(SINK)].0.time(bytes);
        *free
    }
}

impl Faults for Packets {
    /// The CRC is taken to catch every damaged packet.
    fn reads_payload(&self) -> bool {
        false
    }

    fn first_death(&self) -> Option<(Instant, String)> {
        self.faults.death.clone()
    }
}

impl LinkLoads for Packets {
    fn read(&self, read: &mut dyn FnMut(usize, Duration, Instant)) {
        for link in (0..self.first_sink).filter_map(|number| self.links.find(number)) {
            read(link.number as usize, link.busy, link.free);
        }
    }
}
