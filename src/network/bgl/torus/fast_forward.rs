//! Fast-forwarding a periodic steady state.
//!
//! Long flows soon settle: one packet time later, or a few, every router that they touch is in the
//! same state again, with the next packets in the place of the last. The routers are deterministic,
//! so that period then repeats until a flow ends or something new is sent. This module compares
//! whole states to prove such a period, and moves all its remaining packets at once. Times
//! and counters are exactly those of packet by packet, which the tests check.

use super::Torus;
use super::packet::{FULL, LEADS};
use super::shard::{Shard, Totals};
use super::timing::Timing;
use super::train::TRAIN;
use crate::sim::{Duration, Instant, NONE};

/// Shorter flows are over before a comparison could pay.
pub(super) const LONG: u32 = 16;
/// The most comparisons that one reference serves, and so the longest period that is found.
const MAX_PERIOD: u32 = 96;

/// The search for a period in the whole torus.
#[derive(Debug)]
pub(super) struct PeriodSearch {
    pub enabled: bool,
    /// When to compare next; never, while there is no long flow.
    pub check_at: Instant,
    /// When the state that is compared with was taken, if one was.
    reference_at: Option<Instant>,
    /// How many comparisons the reference serves before it is taken afresh. That grows, as in
    /// Brent's cycle detection, so long periods are found in the end, and traffic that has none
    /// costs few copies.
    max_age: u32,
    /// How many it has served.
    age: u32,
    /// How often it has fast-forwarded. It is about the host, so it is no counter of the run.
    pub fast_forwards: u64,
}

/// One shard's part in the search.
#[derive(Debug, Default)]
pub(super) struct SteadyState {
    long_flows: usize,
    /// No flow has started or ended since the last comparison.
    steady: bool,
    /// The routers that have woken since the last disturbance, or are due to.
    active: Vec<u32>,
    is_active: Vec<bool>,
    /// The reference: the state of the first `covered` of those, and the totals.
    state: Vec<u64>,
    covered: usize,
    totals: Totals,
    /// What flows have done since the reference.
    progress: Vec<(Progress, Instant)>,
    scratch: Vec<u64>,
}

/// One packet's worth of a flow's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// A source, by its number, has cut a packet.
    Cut(u32),
    /// A packet of a transfer has been read at its destination.
    Read(u32),
    /// A packet of a broadcast has been read at that place in its box.
    Copied(u32, u32),
}

impl PeriodSearch {
    pub(super) fn new(enabled: bool) -> Self {
        Self {
            enabled,
            check_at: Instant::NEVER,
            reference_at: None,
            max_age: 0,
            age: 0,
            fast_forwards: 0,
        }
    }

    #[inline]
    pub(super) fn flow_opened(&mut self, packets: u32, at: Instant, timing: &Timing) {
        if packets >= LONG && self.enabled {
            self.check_at = self.check_at.min(at);
        } else if self.check_at < Instant::NEVER {
            // It may interrupt a train, for whose whole time no comparison was planned.
            self.check_at = self.check_at.min(at + timing.on_wire(FULL));
        }
    }
}

impl SteadyState {
    pub(super) fn new(nodes: usize) -> Self {
        Self { is_active: vec![false; nodes], ..Self::default() }
    }

    #[inline]
    pub(super) fn flow_opened(&mut self, packets: u32) {
        self.disturb();
        self.long_flows += usize::from(packets >= LONG);
    }

    #[inline]
    pub(super) fn flow_closed(&mut self, packets: u32) {
        self.disturb();
        self.long_flows -= usize::from(packets >= LONG);
    }

    #[inline]
    pub(super) fn disturb(&mut self) {
        self.steady = false;
    }

    /// Whether states are being compared. No train may start then.
    #[inline]
    pub(super) fn has_reference(&self) -> bool {
        self.steady && self.covered > 0
    }

    /// Notes that a router wakes.
    #[inline]
    pub(super) fn touch(&mut self, node: u32) {
        if self.steady && !std::mem::replace(&mut self.is_active[node as usize], true) {
            self.active.push(node);
        }
    }

    #[inline]
    pub(super) fn note(&mut self, progress: Progress, at: Instant) {
        if self.steady {
            self.progress.push((progress, at));
        }
    }

    fn start_over(&mut self, watch: bool) {
        for node in self.active.drain(..) {
            self.is_active[node as usize] = false;
        }
        self.progress.clear();
        (self.steady, self.covered) = (watch, 0);
    }
}

impl Torus {
    /// Looks for a period at `now`, up to which all routers have run. Nothing will be sent before
    /// `limit`. Says whether it moved the network forward.
    pub(super) fn try_fast_forward(&mut self, now: Instant, limit: Instant) -> bool {
        self.shards.iter_mut().for_each(|shard| shard.empty_inbox());
        let watch = self.shards.iter().any(|shard| shard.steady_state.long_flows > 0);
        let packet_time = self.settings.timing.on_wire(FULL);
        // Packet times in which no router wakes are not worth a comparison.
        let steps = (self.earliest() - now).as_picos() / packet_time.as_picos() + 1;
        self.search.check_at = if watch { now + packet_time * steps } else { Instant::NEVER };

        let steady = self.shards.iter().all(|shard| shard.steady_state.steady);
        let has_jumped = steady && self.fast_forward(now, limit);
        // While only trains move, there is nothing to gain.
        let has_moved = self.shards.iter().any(|shard| !shard.steady_state.progress.is_empty());
        let search = &mut self.search;
        search.age += 1;
        if has_jumped || !steady {
            self.shards.iter_mut().for_each(|shard| shard.steady_state.start_over(watch));
            (search.reference_at, search.max_age, search.age) = (None, 0, 0);
        } else if search.age >= search.max_age && (has_moved || search.reference_at.is_some()) {
            (search.age, search.max_age) =
                (0, (search.max_age + search.max_age / 2 + 1).min(MAX_PERIOD));
            search.reference_at = Some(now);
            self.shards.iter_mut().for_each(|shard| shard.take_reference(now));
        }
        has_jumped
    }

    /// If the state is that of the reference, repeats what has happened since then, as often as
    /// it is sure to happen again.
    fn fast_forward(&mut self, now: Instant, limit: Instant) -> bool {
        let Some(period) = self.search.reference_at.map(|before| now - before) else {
            return false;
        };
        let time_left = (limit - now).as_picos() / period.as_picos();
        if time_left == 0 || !self.shards.iter_mut().all(|shard| shard.repeats(now)) {
            return false;
        }
        let repeats_left = self.shards.iter().filter_map(|shard| shard.repeats_left()).min();
        let times = u64::from(repeats_left.unwrap_or(0)).min(time_left) as u32;
        if times == 0 {
            return false;
        }
        let span = period * times.into();
        self.shards.iter_mut().for_each(|shard| shard.repeat(times, span, now + span));
        self.search.check_at += span;
        self.search.fast_forwards += 1;
        true
    }
}

impl Shard {
    /// Everything that a router's future depends on, with times counted from `now`.
    fn describe(&self, node: u32, now: Instant, state: &mut Vec<u64>) {
        let router = &self.routers[node as usize];
        let ahead = |at: Instant| (at - now).as_picos();
        state.extend([ahead(router.processor), ahead(router.idle_since)]);
        state.extend(router.free_at.map(ahead));
        state.extend(router.credits.as_flattened().iter().flat_map(|credit| {
            let all = credit.tokens + credit.returning;
            [(all as u64) << 16 | credit.room(now) as u64, ahead(credit.return_at)]
        }));
        for queue in &router.queues {
            if queue.head == NONE {
                state.push(ahead(queue.ready));
                continue;
            }
            // How long a head has waited decides between channels, so the past counts here.
            state.extend([u64::MAX, queue.ready.as_picos().wrapping_sub(now.as_picos())]);
            let mut id = queue.head;
            while id != NONE {
                let packet = &self.packets[id];
                let hops = packet.route.hops.iter().fold(0, |word, &h| word << 16 | u64::from(h));
                let last = u8::from(packet.next == NONE);
                let marks = [packet.chunks, packet.marks, packet.class as u8, last];
                state.extend([
                    ahead(packet.arrival),
                    hops << 8 | u64::from(packet.route.hints),
                    u64::from(packet.flow) << 32 | u64::from(u32::from_le_bytes(marks)),
                    if packet.marks & LEADS == 0 { 0 } else { packet.index.into() },
                ]);
                id = packet.next;
            }
        }
    }

    fn take_reference(&mut self, now: Instant) {
        if !self.trains.is_empty() {
            self.end_all_trains(now);
            self.steady_state.steady = true;
        }
        for node in self.wheel.iter().filter(|&entry| entry < TRAIN) {
            if self.routers[node as usize].wake < Instant::NEVER {
                self.steady_state.touch(node);
            }
        }
        let mut state = std::mem::take(&mut self.steady_state.state);
        state.clear();
        self.steady_state.active.iter().for_each(|&node| self.describe(node, now, &mut state));
        self.load.take_reference(&self.steady_state.active);
        let own = &mut self.steady_state;
        (own.state, own.covered, own.totals) = (state, own.active.len(), self.totals);
        own.progress.clear();
    }

    fn repeats(&mut self, now: Instant) -> bool {
        let mut state = std::mem::take(&mut self.steady_state.scratch);
        let mut rest = self.steady_state.state.as_slice();
        let same = self.steady_state.covered == self.steady_state.active.len()
            && self.steady_state.active.iter().all(|&node| {
                state.clear();
                self.describe(node, now, &mut state);
                rest.split_off(..state.len()) == Some(&state)
            });
        self.steady_state.scratch = state;
        same
    }

    /// How often the sources that have moved can do so again. Each keeps back its last packet,
    /// which is shorter and ends its flow.
    fn repeats_left(&self) -> Option<u32> {
        let cuts = self.steady_state.progress.iter().filter_map(|(progress, _)| match progress {
            Progress::Cut(source) => Some(*source),
            _ => None,
        });
        let mut cuts: Vec<u32> = cuts.collect();
        cuts.sort_unstable();
        let times = cuts.chunk_by(u32::eq).map(|same| {
            let source = &self.sources[same[0]];
            (source.packets - source.made).saturating_sub(1) / same.len() as u32
        });
        times.min()
    }

    fn repeat(&mut self, times: u32, span: Duration, now: Instant) {
        for &(progress, at) in &self.steady_state.progress {
            let sink = match progress {
                Progress::Cut(source) => {
                    self.sources[source].made += times;
                    continue;
                }
                Progress::Read(flow) => &mut self.sinks[flow as usize],
                Progress::Copied(broadcast, place) => {
                    &mut self.broadcasts[broadcast].sinks[place as usize]
                }
            };
            (sink.missing, sink.done) =
                (sink.missing.wrapping_sub(times), sink.done.max(at + span));
        }
        let before = self.steady_state.totals;
        self.totals.packets += (self.totals.packets - before.packets) * u64::from(times);
        self.totals.hops += (self.totals.hops - before.hops) * u64::from(times);
        self.load.repeat(&self.steady_state.active, times);

        self.wheel.restart(now);
        for index in 0..self.steady_state.active.len() {
            let node = self.steady_state.active[index];
            self.postpone(node, span, now);
            self.wake(node, self.routers[node as usize].first_due());
        }
    }

    /// Moves all of a router's times `span` later. Its queued packets now stand for later packets
    /// of their flows, but keep their old `index`. That does no harm: without noise, only the index
    /// of a flow's last packet counts, and [`Self::repeats_left`] keeps that one at its source.
    fn postpone(&mut self, node: u32, span: Duration, now: Instant) {
        let router = &mut self.routers[node as usize];
        router.wake = Instant::NEVER;
        router.processor += span;
        router.idle_since += span;
        for (output, free_at) in router.free_at.iter_mut().enumerate() {
            *free_at += span;
            router.due[output] =
                if router.wanted[output] == 0 { Instant::NEVER } else { now.max(*free_at) };
        }
        router.credits.as_flattened_mut().iter_mut().for_each(|credit| credit.return_at += span);
        for queue in &mut router.queues {
            queue.ready += span;
            let mut id = queue.head;
            while id != NONE {
                self.packets[id].arrival += span;
                id = self.packets[id].next;
            }
        }
    }
}
