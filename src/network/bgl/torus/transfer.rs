//! Turning a message into a flow of packets.

use super::Torus;
use super::geometry::Route;
use super::packet::{Class, Content, FULL, FlowKey, LEADS, Packet, SALT, Source, cut};
use super::router::{INJECTION, URGENT_INJECTION};
use super::shard::{Crossing, Item};
use crate::network::{Estimate, Transfer};
use crate::sim::{Instant, NONE, bits, hashed_random};

impl Torus {
    /// Starts a transfer between two distinct nodes.
    #[inline]
    pub(crate) fn send(&mut self, at: Instant, transfer: Transfer) {
        if let Some(transfer) = self.try_bypass(at, transfer) {
            self.end_bypass();
            self.inject(at, transfer);
        }
    }

    /// Gives a transfer to its source's router.
    #[inline(never)]
    pub(super) fn inject(&mut self, at: Instant, transfer: Transfer) {
        let Transfer { from, to, length, identity, token, report_sent, .. } = transfer;
        let (from, to) = (from.get(), to.get());
        debug_assert_ne!(from, to);
        if self.shards.is_empty() {
            self.build_routers();
        }
        let route =
            self.settings.geometry.route(self.places[from as usize], self.places[to as usize]);
        let first_hint = route.hints.trailing_zeros() as usize;
        let (class, queue) = if transfer.urgent {
            (Class::Urgent, URGENT_INJECTION + first_hint % 2)
        } else if self.settings.queue_an_axis {
            // A packet that waits for its link then holds up those that go the other way.
            let class = if self.settings.adaptive { Class::Adaptive } else { Class::Ordered };
            (class, INJECTION + route.longest_axis())
        } else if !self.settings.adaptive {
            (Class::Ordered, INJECTION + first_hint)
        } else if route.hints.is_power_of_two() {
            (Class::Adaptive, INJECTION + first_hint)
        } else {
            (Class::Adaptive, INJECTION + self.any_hint(route, from, to))
        };
        let model = self.model(at, route, class, self.transfers.next_id(), identity);
        self.transfers.insert(token);
        if self.settings.noise.is_some() {
            let payload = transfer.payload.unwrap_or_default();
            self.remember(
                &model,
                &Content { identity, to, envelope: length - payload.len(), payload },
            );
        }
        self.open(from, queue, model, self.source(length, to, report_sent));
    }

    /// What a message over the mean distance may take on an idle network.
    pub(crate) fn mean_estimate(&self) -> Estimate {
        let timing = &self.settings.timing;
        let flight = timing.hop * self.settings.geometry.mean_hops().max(1).into();
        let latency =
            timing.injection + flight + timing.to_check(self.settings.least_chunks) + timing.read;
        Estimate::new(latency, timing.picos_a_byte())
    }

    /// One of a route's directions, always the same for one pair of nodes.
    #[inline]
    pub(super) fn any_hint(&self, route: Route, from: u32, to: u32) -> usize {
        let chance =
            hashed_random(self.settings.seed, [u64::from(from) << 32 | u64::from(to)]) >> 32;
        let pick = (chance * u64::from(route.hints.count_ones())) >> 32;
        bits(route.hints.into()).nth(pick as usize).unwrap_or(0)
    }

    /// What the packets of a new flow look like.
    #[inline(always)]
    pub(super) fn model(
        &self,
        at: Instant,
        route: Route,
        class: Class,
        flow: u32,
        identity: u64,
    ) -> Packet {
        let arrival = at + self.settings.timing.injection;
        let marks = hashed_random(self.settings.seed, [identity]) as u8 & SALT | LEADS;
        Packet { arrival, route, next: NONE, flow, index: 0, wants: 0, chunks: FULL, class, marks }
            .routed(route)
    }

    #[inline(always)]
    pub(super) fn source(&self, length: usize, to: u32, report_sent: bool) -> Source {
        let (packets, last_chunks) = cut(length, self.settings.least_chunks);
        Source { packets, made: 0, to, behind: NONE, last_chunks, report_sent }
    }

    #[cold]
    pub(super) fn remember(&mut self, model: &Packet, content: &Content) {
        for shard in &mut self.shards {
            shard.contents.insert(model.flow_key(), content.clone());
        }
    }

    #[inline]
    pub(super) fn forget(&mut self, flow: FlowKey) {
        if self.settings.noise.is_some() {
            self.shards.iter_mut().for_each(|shard| drop(shard.contents.remove(&flow)));
        }
    }

    #[inline(always)]
    pub(super) fn open(&mut self, node: u32, queue: usize, model: Packet, source: Source) {
        self.search.flow_opened(source.packets, model.arrival, &self.settings.timing);
        match self.shards.as_mut_slice() {
            [only] => only.open(node, queue, model, source),
            _ => self.post(Crossing { node, queue: queue as u8, item: Item::Flow(model, source) }),
        }
    }
}
