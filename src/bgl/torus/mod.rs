//! The torus, packet by packet.
//!
//! There is one kind of event: a router wakes, and moves whatever can move. All that it does to
//! a neighbour is stamped with a later time, at least one *window* ahead. So the routers that
//! wake within one window can run in any order, and the event queue never sorts.

mod arbiter;
mod geometry;
mod interface;
mod multicast;
mod packet;
mod router;
mod runs;
mod switch;
#[cfg(test)]
mod tests;
mod timing;
mod wire;

use geometry::Geometry;
use multicast::Broadcast;
pub(crate) use multicast::{Deposit, Region};
use packet::{CHUNK, FULL, Flow, Packet};
use router::Router;
use runs::Runs;
use timing::Timing;

use super::TorusConfig;
use crate::engine::{Instant, Slab, Wheel, prefetch};
use crate::fabric::{Estimate, Noise, Notice};
use crate::observe::Counters;

/// `advance` returns after this many wakes, so that a run can be watched and stopped.
const WAKES_A_CALL: usize = 1 << 18;

/// How many wakes ahead a router is fetched into the cache.
const PREFETCH: usize = 4;

/// A torus or mesh of routers.
#[derive(Debug)]
pub(crate) struct Torus {
    geometry: Geometry,
    timing: Timing,
    adaptive: bool,
    least_chunks: u8,
    /// The room that a new packet needs on a dynamic channel.
    entry_room: i16,
    seed: u64,
    noise: Option<Noise>,
    routers: Vec<Router>,
    packets: Slab<Packet>,
    flows: Slab<Flow>,
    broadcasts: Slab<Broadcast>,
    /// Routers by when they wake. One that was woken earlier after all leaves a stale entry.
    wheel: Wheel<u32>,
    runs: Runs,
    totals: Totals,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    packets: u64,
    hops: u64,
    retransmissions: u64,
    /// Runs moved as one event. It is about the host, so it is no counter of the run.
    leaps: u64,
}

/// Where routers report.
struct Output<'a> {
    notices: &'a mut Vec<Notice>,
    deposits: &'a mut Vec<Deposit>,
}

impl Torus {
    /// An idle network. With `packet_runs`, steady flows move many packets in one event.
    pub(crate) fn new(
        shape: [u32; 3],
        wraps: [bool; 3],
        config: &TorusConfig,
        seed: u64,
        noise: Option<Noise>,
        packet_runs: bool,
    ) -> Self {
        let geometry = Geometry { shape, wraps };
        let timing = Timing::new(config);
        let tokens = (config.channel_bytes as usize / CHUNK) as i16;
        let routers: Vec<Router> = (0..geometry.nodes())
            .map(|node| {
                Router::new(geometry.place(node), |link| geometry.neighbour(node, link), tokens)
            })
            .collect();
        Self {
            geometry,
            wheel: Wheel::new(timing.window()),
            timing,
            adaptive: config.adaptive,
            least_chunks: (config.least_packet as usize / CHUNK) as u8,
            entry_room: (tokens - i16::from(FULL)).max(FULL.into()),
            seed,
            noise,
            // Bit errors differ from packet to packet, so noisy links have no rhythm.
            runs: Runs::new(packet_runs && noise.is_none(), routers.len()),
            routers,
            packets: Slab::default(),
            flows: Slab::default(),
            broadcasts: Slab::default(),
            totals: Totals::default(),
        }
    }

    /// The start of the next window in which a router wakes.
    #[inline]
    pub(crate) fn due(&self) -> Instant {
        match self.wheel.earliest() {
            Instant::NEVER => Instant::NEVER,
            first => self.wheel.bucket(first).0,
        }
    }

    /// Runs the windows that start by `limit`, and stops after one that has something to report.
    pub(crate) fn advance(
        &mut self,
        limit: Instant,
        notices: &mut Vec<Notice>,
        deposits: &mut Vec<Deposit>,
    ) {
        let before = notices.len() + deposits.len();
        let mut output = Output { notices, deposits };
        let reported = |output: &Output<'_>| output.notices.len() + output.deposits.len() > before;
        let mut wakes = 0;
        while self.wheel.earliest() < Instant::NEVER && wakes < WAKES_A_CALL && !reported(&output) {
            let (start, end) = self.wheel.bucket(self.wheel.earliest());
            if start > limit {
                return;
            }
            if self.runs.check_at < end {
                let now = self.runs.check_at;
                wakes += self.run_until(now, end, &mut output);
                if self.look_for_rhythm(now, limit) || now < start {
                    continue;
                }
            }
            wakes += self.run_until(end, end, &mut output);
        }
    }

    /// Runs the routers that wake before `stop`, in the window that ends at `end`.
    fn run_until(&mut self, stop: Instant, end: Instant, output: &mut Output<'_>) -> usize {
        let mut wakes = 0;
        while self.wheel.earliest() < stop {
            let (lone, many) = match self.wheel.take_lone() {
                Some(node) => (Some(node), Vec::new()),
                None => (None, self.wheel.take()),
            };
            let nodes = if lone.is_some() { lone.as_slice() } else { &many };
            wakes += nodes.len();
            for (index, &node) in nodes.iter().enumerate() {
                if let Some(&ahead) = nodes.get(index + PREFETCH) {
                    let router = &self.routers[ahead as usize];
                    prefetch(&router.due);
                    prefetch(&router.wanted);
                }
                let router = &mut self.routers[node as usize];
                if router.wake < stop {
                    let now = std::mem::replace(&mut router.wake, Instant::NEVER);
                    self.runs.touch(node);
                    self.switch(node, now, output);
                } else if router.wake < end {
                    self.wheel.push(router.wake, node);
                }
            }
            self.wheel.recycle(many);
        }
        wakes
    }

    /// What one message may take on an idle network.
    pub(crate) fn direct_estimate(&self) -> Estimate {
        let timing = &self.timing;
        let flight = timing.hop * self.geometry.mean_hops().max(1).into();
        let latency = timing.injection + flight + timing.to_check(self.least_chunks) + timing.read;
        Estimate::new(latency, timing.picos_a_byte())
    }

    pub(crate) fn count(&self, counters: &mut Counters) {
        counters.add("packets", self.totals.packets);
        counters.add("hops", self.totals.hops);
        counters.add("retransmissions", self.totals.retransmissions);
    }
}
