//! RHiNET as the flow model sees it. Multicasts stay packets.
//!
//! Its resources are the links and, for each host, the bus, the NIC's processor, which refills the
//! TLB, and its two pipelines.

use super::nic::Way;
use super::{Fabric, PORTS};
use crate::network::flow::{Hardware, Plan, Queue, Stage, Timeline, Usage};
use crate::network::{Ends, Memory, Notice, Transfer};
use crate::sim::{Duration, Instant};

/// The resources of one host.
#[derive(Clone, Copy)]
enum Part {
    Bus,
    Processor,
    PipelineIn,
    PipelineOut,
}

const PARTS: u32 = 4;

/// Where a transfer's ends are, and whether the hosts copy it through the library's buffers.
pub(super) type Buffers = (Ends, bool);

/// One NIC's work on one transfer.
struct Work {
    translation: Stage,
    bus: Stage,
    /// The first miss of the TLB, which nothing overlaps.
    first_miss: Duration,
}

impl Fabric {
    /// From now on, transfers between two hosts are flows.
    pub(crate) fn use_flows(&mut self) {
        self.port_links = vec![0; self.ports.len()];
        for (link, &port) in (0..).zip(self.wiring.cables.as_flattened()) {
            self.port_links[port as usize] = link;
        }
        let resources = self.part(self.wiring.hosts, Part::Bus) as usize;
        self.fluid = Some(Box::new(Timeline::new(resources)));
    }

    /// Starts a transfer between two hosts, as a flow or as packets.
    #[inline]
    pub(super) fn carry(&mut self, mut at: Instant, transfer: Transfer, ends: Ends, copied: bool) {
        let Some(timeline) = &mut self.fluid else {
            return self.submit(at, &transfer, ends, copied, None);
        };
        if copied {
            let work = self.config.host.copy.time(transfer.length as u64);
            at = self.nics[transfer.from.index()].copy(Way::Out, at, work);
        }
        timeline.send(at, transfer, (ends, copied));
    }

    /// Runs the flows or the packets, whichever are due first, until the others are.
    pub(super) fn run_both(&mut self, limit: Instant, notices: &mut Vec<Notice>) {
        let mut timeline = self.fluid.take().expect("the network has flows");
        let (flows, packets) = (timeline.due(), self.next());
        if packets <= flows {
            self.run(limit.min(flows), notices);
        } else {
            timeline.advance(self, limit.min(packets), notices);
        }
        self.fluid = Some(timeline);
    }

    fn part(&self, host: u32, part: Part) -> u32 {
        2 * self.wiring.cables.len() as u32 + PARTS * host + part as u32
    }

    /// Adds what one end's NIC and bus do for a transfer whose last packet has `rest` bytes.
    fn work(
        &mut self,
        transfer: &Transfer,
        ends: Ends,
        way: Way,
        rest: u64,
        plan: &mut Plan,
    ) -> Work {
        let (host, pipeline) = match way {
            Way::Out => (transfer.from, Part::PipelineOut),
            Way::In => (transfer.to, Part::PipelineIn),
        };
        let place = self.place_of(transfer.length, ends, way);
        let nic = &mut self.nics[host.index()];
        let (misses, config) = (nic.misses(place, transfer.length), nic.config);
        let (packets, later) = (plan.packets, misses.saturating_sub(1));
        let spread = |each: Duration| each * later / (packets - 1).max(1);
        let translation = config.packet + spread(config.miss);
        let translation = Stage { full: translation, last: translation };
        let crossing = |bytes: u64| match place {
            Memory::Nic => Duration::ZERO,
            _ => config.burst + spread(config.burst) + config.bus.time(bytes),
        };
        let bus = Stage { full: crossing(self.config.payload.into()), last: crossing(rest) };
        let picos = |time: Duration| time.as_picos() as f64;
        let [own_bus, processor, pipeline] =
            [Part::Bus, Part::Processor, pipeline].map(|part| self.part(host.get(), part));
        let command = if way == Way::Out { self.command(transfer, ends) } else { Duration::ZERO };
        plan.demand(own_bus, picos(bus.total(packets) + command));
        plan.demand(processor, picos(config.miss * misses));
        plan.demand(pipeline, picos(config.packet * packets + config.miss * misses));
        // The first packet has no share in the later misses, and has a whole one of its own.
        let own = if misses > 0 { config.miss + config.burst } else { Duration::ZERO };
        let shared = if packets > 1 { spread(config.miss + config.burst) } else { Duration::ZERO };
        Work { translation, bus, first_miss: own - shared }
    }

    /// The bus's time for the host's command, with its inline data.
    fn command(&self, transfer: &Transfer, ends: Ends) -> Duration {
        let config = &self.nics[transfer.from.index()].config;
        let inline = if transfer.length <= self.config.inline { transfer.length } else { 0 };
        if ends.by_host { config.command + config.bus.time(inline as u64) } else { Duration::ZERO }
    }
}

impl Hardware for Fabric {
    type Extra = Buffers;

    /// A NIC makes all packets of one transfer before any of the next. But the banks at both ends
    /// and the switches hold much of a short one, so the next leaves while that is held up.
    fn queue(&self, transfer: &Transfer) -> Queue {
        let is_short = transfer.length <= 8 * self.config.banks * self.config.payload as usize;
        let width = if is_short { 2 } else { 1 };
        Queue { id: transfer.from.get().into(), peer: transfer.to.get(), width }
    }

    fn plan(
        &mut self,
        transfer: &Transfer,
        &(ends, _): &Buffers,
        usage: Usage<'_>,
        plan: &mut Plan,
    ) {
        let (from, to) = (transfer.from.get(), transfer.to.get());
        let (payload, header) = (u64::from(self.config.payload), u64::from(self.config.header));
        let length = transfer.length as u64;
        let packets = length.div_ceil(payload).max(1);
        let rest = length - (packets - 1) * payload;
        (plan.packets, plan.hops) = (packets, 0);
        self.totals.wire_bytes += length + packets * header;
        let [out, into] = [Way::Out, Way::In].map(|way| self.work(transfer, ends, way, rest, plan));

        // Switches cut through, so the links are one stage, as slow as the slowest.
        let mut wire = Stage { full: Duration::ZERO, last: Duration::ZERO };
        let (mut flight, mut waits) = (Duration::ZERO, 0.0);
        let (mut port, mut channel) = ((self.wiring.first_host() + from) as usize, 0);
        loop {
            let (own, link) = (&self.ports[port], self.port_links[port]);
            let [full, last] = [payload, rest].map(|bytes| own.rate.time(bytes + header));
            plan.demand(link, Stage { full, last }.picos(packets));
            plan.hops += packets;
            wire = Stage { full: wire.full.max(full), last: wire.last.max(last) };
            waits += usage.utilisation(link) * full.as_picos() as f64 / 2.0;
            flight += own.delay;
            if own.peer >= self.wiring.first_host() {
                break;
            }
            let (exit, next) = self.routes.step(own.peer as usize, channel, to);
            self.totals.channel_changes += u64::from(next - channel) * packets;
            (port, channel) = (own.peer as usize / PORTS * PORTS + usize::from(exit), next);
            flight += self.config.switch;
        }
        // A bus that flows use has the packets of the NIC's other banks ahead of a new one.
        for (host, work) in [(from, &out), (to, &into)] {
            let config = &self.nics[host as usize].config;
            let a_packet = (config.burst + config.bus.time(payload)).as_picos() as f64;
            let ahead = if packets == 1 { self.config.banks as f64 - 0.5 } else { 0.5 };
            waits += usage.utilisation(self.part(host, Part::Bus)) * a_packet * ahead;
            flight += work.first_miss;
        }
        let (command, waits) = (self.command(transfer, ends), Duration::from_picos(waits as u64));
        let stages = [out.translation, out.bus, wire, into.translation, into.bus];
        // A bus that works both ways has other packets to move while the first one is on its way.
        plan.overlap = out.bus.full.min(into.bus.full) + wire.full;
        plan.sent = command + out.first_miss + Stage::pipeline(&stages[..2], packets);
        plan.arrived = command + flight + Stage::pipeline(&stages, packets) + waits;
    }

    fn land(&mut self, transfer: &Transfer, &(_, copied): &Buffers, at: Instant) -> Instant {
        let work = self.config.host.copy.time(transfer.length as u64);
        if copied { self.nics[transfer.to.index()].copy(Way::In, at, work) } else { at }
    }
}
