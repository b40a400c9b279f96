//! A cluster's [`Fabric`] as the flow model sees it.
//!
//! Its resources are the links, and the sending and the receiving side of each NIC.

#[cfg(test)]
mod tests;

use super::links::SINK;
use super::{Packets, routes};
use crate::error::{Error, Result};
use crate::network::flow::{Hardware, Plan, Queue, Stage, Timeline, Usage, refusal};
use crate::network::{
    Ends, Estimate, Fabric, Faults, Hop, Layout, LinkClass, LinkLoads, Network, Notice, Port, Rdma,
    Routing, Setup, Span, Transfer, Transport, Way, WindowAddress,
};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, hashed_random};

/// How many long messages of one NIC take turns, and the least of one rank. With packets all do;
/// this bounds the flows of an all-to-all, and so the host's memory.
const WIDTH: [u32; 2] = [32, 4];
/// Adaptive routing cuts a flow that has its NIC to itself into so many parts, each with a path.
/// Flows that share a NIC share these too.
const PARTS: f64 = 16.0;

/// A [`Fabric`] whose messages are flows.
pub(crate) struct Flows {
    timeline: Timeline<()>,
    planner: Planner,
}

struct Planner {
    /// It carries nothing. It knows the hardware, and answers what is the same in both models.
    idle: Packets,
    /// By [`LinkClass`], the time from one full packet to the next.
    periods: [Duration; 3],
    /// By link, what the parts of the flow that is being planned cost it; zero otherwise.
    own: Vec<f32>,
    /// The path that was chosen last, one that is being weighed, and the longest of a transfer.
    path: Vec<Hop>,
    candidate: Vec<Hop>,
    longest: Vec<Hop>,
    detours: u64,
}

/// The part of a message that one pair of NICs carries.
#[derive(Clone, Copy)]
struct Stream {
    ports: [Port; 2],
    identity: u64,
    packets: u64,
    /// The bytes of its last packet, with the header.
    last: u32,
    /// The packets in a picosecond that its NICs and their links would give it.
    rate: f64,
    /// The share of the whole transfer that one of its parts is.
    part: f64,
}

impl Flows {
    /// An idle network. It is refused as [`Packets::new`] is, and with bit errors.
    pub(crate) fn new(fabric: Fabric, layout: &Layout, setup: &Setup) -> Result<Self> {
        let noisy = setup.faults.iter().find(|fault| fault.name == "noisy-link");
        let noise = setup.noise.map(|noise| format!("ber={:e}", noise.rate()));
        if let Some(fault) = noise.or(noisy.map(ToString::to_string)) {
            return Err(Error::Config(refusal(fault)));
        }
        let idle = Packets::new(fabric, layout, setup)?;
        let (links, topology) = (idle.first_sink as usize, &idle.fabric.topology);
        let mut timeline = Timeline::new(links + 2 * topology.nodes() * idle.fabric.nics as usize);
        let spare =
            |link: u32| 1.0 - f64::from(*idle.background.get(link as usize).unwrap_or(&0.0));
        timeline.leave_to_others(idle.background.clone());
        let mut changes: Vec<_> = idle.faults.changes().collect();
        changes.sort_by_key(|&(link, at)| (at, link));
        for (link, at) in changes {
            let condition = idle.faults.condition(link, at);
            match condition.is_dead {
                true => timeline.cut(at, link),
                false => timeline.limit(at, link, spare(link) / condition.slowdown),
            }
        }
        let (own, (path, candidate, longest)) = (vec![0.0; links], Default::default());
        let periods = [0, 1, 2].map(|kind| period(&idle, kind));
        let planner = Planner { idle, periods, own, path, candidate, longest, detours: 0 };
        Ok(Self { timeline, planner })
    }
}

/// The time from one full packet to the next on a link of that kind. Credits may come back too
/// slowly to fill it.
fn period(network: &Packets, kind: u8) -> Duration {
    let Fabric { payload, header, buffer, switch_latency, .. } = network.fabric;
    let full = network.time(kind, payload + header);
    let round_trip = full + network.speeds[usize::from(kind)].1 * 2 + switch_latency;
    full.max(round_trip / u64::from(buffer / (payload + header)))
}

impl Planner {
    /// The time of a stream's packets on a link.
    #[inline]
    fn on_link(&self, link: u32, last: u32) -> Stage {
        let kind = self.idle.fabric.topology.link_class(link as usize) as u8;
        Stage { full: self.periods[usize::from(kind)], last: self.idle.time(kind, last) }
    }

    /// The time of a stream's packets at either NIC, and what the gap between messages adds to it.
    fn on_nic(&self, packets: u64, last: u32) -> (Stage, Duration) {
        let Fabric { payload, header, nic_gap, .. } = self.idle.fabric;
        let [full, last] = [payload + header, last].map(|bytes| self.idle.time(SINK, bytes));
        (Stage { full, last }, nic_gap - if packets > 1 { full } else { last })
    }

    fn is_alive(&self, path: &[Hop], now: Instant) -> bool {
        let faults = &self.idle.faults;
        !faults.any_dead(now) || path.iter().all(|hop| !faults.condition(hop.link, now).is_dead)
    }

    /// Sets `path` for one part of a stream, as the packet model would for a packet. Gives `None`
    /// if dead links leave it none.
    fn choose(&mut self, stream: &Stream, part: u64, usage: Usage<'_>) -> Option<Way> {
        let ([from, to], seed) = (stream.ports, self.idle.seed);
        let choice = match self.idle.fabric.routing {
            Routing::Static => 0,
            Routing::Hashed => hashed_random(seed, [stream.identity]) | 1,
            Routing::Minimal | Routing::Adaptive => match self.least_loaded(stream, part, usage) {
                Some(way) => return Some(way),
                None => 0,
            },
        };
        let Packets { fabric, links, faults, router, .. } = &mut self.idle;
        fabric.topology.path(from, to, Way::Minimal, choice, &mut self.path);
        let view = routes::View { fabric, links, faults, now: usage.now };
        if view.is_alive(&self.path) {
            return Some(Way::Minimal);
        }
        let way = router.avoid_dead(stream.ports, stream.identity.wrapping_add(part), view);
        self.path.clone_from(&router.path);
        way
    }

    /// UGAL. Single packets queue as in the packet model. For flows, each link adds the eighth power
    /// of what it is asked for over what it carries: next to nothing until it is full, and then
    /// soon more than further hops cost.
    fn least_loaded(&mut self, stream: &Stream, part: u64, usage: Usage<'_>) -> Option<Way> {
        let [from, to] = stream.ports;
        let mut best = None;
        // A part weighs twice as many paths as a packet does, since it stays on the one it takes.
        let ways = self.idle.fabric.routing.candidates();
        for (index, &way) in (0..).zip(ways.iter().chain(ways)) {
            let topology = &self.idle.fabric.topology;
            let choice = match (part, index) {
                (0, 0) => 0,
                _ => hashed_random(self.idle.seed, [stream.identity, part, index]) | 1,
            };
            topology.path(from, to, way, choice, &mut self.candidate);
            if !self.is_alive(&self.candidate, usage.now) {
                continue;
            }
            let (mut hops, mut queue, mut strain, mut is_unused) = (0.0, 0.0f64, 0.0, true);
            let links =
                self.candidate.iter().map(|it| (it.link, topology.link_class(it.link as usize)));
            for (link, class) in links.filter(|&(_, class)| class != LinkClass::Node) {
                let a_packet = self.periods[class as usize].as_picos() as f64;
                let (own, backlog) = (f64::from(self.own[link as usize]), usage.backlog(link));
                let asked = stream.rate / usage.even_share(link, own + a_packet * stream.part);
                (hops, queue) = (hops + 1.0, queue.max(backlog / a_packet));
                strain += (0..3).fold(asked, |power, _| power * power);
                is_unused &= own + backlog + usage.utilisation(link) == 0.0 && asked <= 1.0;
            }
            let cost = (queue / routes::BIAS as f64 + 1.0) * hops + strain;
            if best.is_none_or(|(least, _)| cost < least) {
                best = Some((cost, way));
                std::mem::swap(&mut self.path, &mut self.candidate);
                if is_unused && way == Way::Minimal {
                    break;
                }
            }
        }
        best.map(|(_, way)| way)
    }

    /// Chooses the paths of a stream that is a `share` of its transfer, and adds what it needs.
    /// `nics` are the resources of its two ends. False if it has no path.
    fn add_stream(
        &mut self,
        mut stream: Stream,
        nics: [u32; 2],
        share: f64,
        usage: Usage<'_>,
        plan: &mut Plan,
    ) -> bool {
        let Stream { ports: [from, to], packets, last, .. } = stream;
        let (on_nic, gap) = self.on_nic(packets, last);
        let (fabric, mut parts) = (&self.idle.fabric, 1);
        if fabric.routing.is_adaptive() {
            let a_packet = on_nic.full.as_picos() as f64 * share;
            let [near, far] = nics.map(|nic| usage.even_share(nic, a_packet));
            let crowd = 1.0 / (near * a_packet);
            parts = ((PARTS / crowd).round() as u64).clamp(1, packets);
            (stream.rate, stream.part) = (near.min(far), share / parts as f64);
            fabric.topology.path(from, to, Way::Minimal, 0, &mut self.path);
            for &Hop { link, .. } in &self.path {
                if fabric.topology.link_class(link as usize) == LinkClass::Node {
                    let a_packet = self.on_link(link, last).full.as_picos() as f64 * share;
                    stream.rate = stream.rate.min(usage.even_share(link, a_packet));
                }
            }
        }
        let [mut hops, mut detours] = [0; 2];
        for part in 0..parts {
            let Some(way) = self.choose(&stream, part, usage) else { return false };
            for &Hop { link, .. } in &self.path {
                let stage = self.on_link(link, last);
                plan.demand(link, stage.picos(packets) / parts as f64);
                self.own[link as usize] += (stage.full.as_picos() as f64 * stream.part) as f32;
            }
            (hops, detours) =
                (hops + self.path.len() as u64, detours + u64::from(way == Way::Detour));
            if self.path.len() > self.longest.len() {
                self.longest.clone_from(&self.path);
            }
        }
        nics.into_iter()
            .for_each(|it| plan.demand(it, on_nic.picos(packets) + gap.as_picos() as f64));
        plan.hops += hops * packets / parts;
        self.detours += detours * packets / parts;
        true
    }

    /// Times a stream by virtual cut-through on the longest path: when it has left, when it has
    /// arrived, and the time of its slowest stage.
    fn idle_times(&self, packets: u64, last: u32, usage: Usage<'_>) -> [Duration; 3] {
        let (fabric, (on_nic, gap)) = (&self.idle.fabric, self.on_nic(packets, last));
        let gap = if packets > 1 { gap } else { Duration::ZERO };
        let sent = fabric.nic_latency + on_nic.total(packets) + gap;
        // When the first and the last packet start on a stage, with the latencies left out.
        let (mut first, mut final_one) = (Duration::ZERO, sent - fabric.nic_latency - on_nic.last);
        let (mut before, mut slowest, mut alone) = (on_nic, on_nic.full, sent - fabric.nic_latency);
        let links = self.longest.iter().map(|hop| self.on_link(hop.link, last));
        for stage in links.chain([on_nic]) {
            // On a faster stage a packet starts so late that it never runs out of bytes.
            first += before.full - stage.full;
            final_one += before.last - stage.last;
            (before, slowest) = (stage, slowest.max(stage.full));
            if packets > 1 {
                final_one = final_one.max(first + stage.full + slowest * (packets - 2));
            }
            alone = alone.max(stage.total(packets));
        }
        let mut flight = fabric.switch_latency * (self.longest.len() as u64).saturating_sub(1);
        for &Hop { link, .. } in &self.longest {
            // The mean wait for the packet that is on the link, and for other jobs' as in M/D/1.
            let others = f64::from(*self.idle.background.get(link as usize).unwrap_or(&0.0));
            let ahead = (usage.utilisation(link) + others / (1.0 - others)) / 2.0;
            let wait = self.on_link(link, last).full.as_picos() as f64 * ahead;
            flight += fabric.speed(link as usize).latency + Duration::from_picos(wait as u64);
        }
        [sent, fabric.nic_latency * 2 + flight + final_one + on_nic.last, alone]
    }
}

impl Hardware for Planner {
    type Extra = ();

    /// The messages from one rank to another leave in order. A single packet waits for no others.
    fn queue(&self, transfer: &Transfer) -> Queue {
        let Fabric { payload, nics, .. } = self.idle.fabric;
        let sharers = self.idle.layout.ranks_on(transfer.from).div_ceil(nics);
        let width = match transfer.length <= payload as usize {
            true => usize::MAX,
            false => (WIDTH[0] / sharers).max(WIDTH[1]) as usize,
        };
        Queue { id: transfer.token.sender.into(), peer: transfer.receiver.get(), width }
    }

    fn plan(&mut self, transfer: &Transfer, _: &(), usage: Usage<'_>, plan: &mut Plan) {
        let &Transfer { from, to, receiver, length, urgent, token, .. } = transfer;
        let Fabric { nics, payload, header, .. } = self.idle.fabric;
        let rails = if urgent { 1 } else { self.idle.rails(length) };
        let cut = |rail: usize| {
            let bytes = length / rails + usize::from(rail < length % rails);
            let packets = bytes.div_ceil(payload as usize).max(1);
            (packets as u64, (bytes - (packets - 1) * payload as usize) as u32 + header)
        };
        (plan.packets, plan.hops) = ((0..rails).map(|rail| cut(rail).0).sum(), 0);
        self.longest.clear();
        for rail in 0..rails {
            let Packets { fabric, rank_nics, first_sink, .. } = &self.idle;
            let [near, far] =
                [token.sender, receiver].map(|rank| (rank_nics[rank.index()] + rail as u32) % nics);
            let port =
                |node: NodeId, nic| Port { node: fabric.topology.system_node(node.get()), nic };
            let ports = [port(from, near), port(to, far)];
            let ends = [2 * (from.get() * nics + near), 2 * (to.get() * nics + far) + 1];
            let identity = hashed_random(transfer.identity, [token.sender.into(), rail as u64]);
            let (packets, last) = cut(rail);
            let stream = Stream { ports, identity, packets, last, rate: 0.0, part: 0.0 };
            let (ends, share) =
                (ends.map(|end| first_sink + end), packets as f64 / plan.packets as f64);
            if !self.add_stream(stream, ends, share, usage, plan) {
                plan.failure = Some(self.idle.cut_between(ports));
                return;
            }
        }
        for resource in plan.resources() {
            self.own.get_mut(resource as usize).into_iter().for_each(|own| *own = 0.0);
        }
        let (packets, last) = cut(0);
        let [sent, arrived, alone] = self.idle_times(packets, last, usage);
        (plan.sent, plan.arrived) = (sent, arrived);
        if plan.packets > 1 {
            // Rails may share a link, and paths may add up.
            let longest = plan.longest_demand();
            (plan.sent, plan.arrived) = (sent + longest - alone, arrived + longest - alone);
        }
    }
}

impl Transport for Flows {
    fn send(&mut self, at: Instant, transfer: Transfer) {
        self.timeline.send(at, transfer, ());
    }

    fn due(&self) -> Instant {
        self.timeline.due()
    }

    fn advance(&mut self, limit: Instant, notices: &mut Vec<Notice>) {
        self.timeline.advance(&mut self.planner, limit, notices);
    }

    fn estimate(&mut self, from: NodeId, to: NodeId) -> Estimate {
        self.planner.idle.estimate(from, to)
    }
}

impl Network for Flows {
    fn count(&self, counters: &mut Counters) {
        self.planner.idle.count(counters);
        self.timeline.count(counters);
        counters.add("detours", self.planner.detours);
    }

    fn start(&mut self, started: &Layout) {
        self.planner.idle.start(started);
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn faults(&self) -> Option<&dyn Faults> {
        Some(&self.planner.idle)
    }

    fn link_loads(&mut self) -> Option<&mut dyn LinkLoads> {
        Some(self)
    }
}

impl Rdma for Flows {
    fn register(&mut self, node: NodeId, buffer: Span) -> Duration {
        self.planner.idle.register(node, buffer)
    }

    fn pin(&mut self, node: NodeId, start: WindowAddress, region: Span) -> Duration {
        self.planner.idle.pin(node, start, region)
    }

    fn unpin(&mut self, node: NodeId, start: WindowAddress) {
        self.planner.idle.unpin(node, start);
    }

    fn transfer(&mut self, at: Instant, transfer: Transfer, _: Ends) {
        self.send(at, transfer);
    }

    fn execute(&mut self, at: Instant, node: NodeId, cycles: u64, spans: &[Span]) -> Instant {
        self.planner.idle.execute(at, node, cycles, spans)
    }
}

impl LinkLoads for Flows {
    fn enable(&mut self) {
        self.timeline.watch(self.planner.own.len());
    }

    fn read(&self, read: &mut dyn FnMut(usize, Duration, Instant)) {
        self.timeline.read_loads(self.due(), Default::default(), read);
    }
}
