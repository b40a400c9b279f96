//! Moving runs of packets as one event.
//!
//! Long flows soon settle into a rhythm: one packet time later, or a few, every router that they
//! touch is in the same state again, with the next packets in the place of the last. The routers
//! are deterministic, so the rhythm then lasts until a flow ends or something new is sent. This
//! module compares whole states to prove such a rhythm, and moves all its remaining packets at
//! once. Times and counters are exactly those of packet by packet, which the tests check.

use super::packet::{FULL, Owner};
use super::{Torus, Totals};
use crate::engine::{Duration, Instant, NONE};

/// Shorter flows are over before a comparison could pay.
const LONG: u32 = 16;

/// The search for a rhythm.
#[derive(Debug)]
pub(super) struct Runs {
    enabled: bool,
    long_flows: usize,
    /// When to look next; never, while there is no long flow.
    pub check_at: Instant,
    /// A flow has started or ended since the last look.
    disturbed: bool,
    /// The routers that have woken since the last disturbance, or are due to.
    active: Vec<u32>,
    is_active: Vec<bool>,
    reference: Reference,
    /// Looks until the reference is taken afresh. Its life doubles, so any rhythm is found in
    /// the end, and traffic that has none costs few copies.
    life: u32,
    age: u32,
    scratch: Vec<u64>,
}

/// The state at an earlier look.
#[derive(Debug, Default)]
struct Reference {
    at: Instant,
    /// How many of the active routers it covers; zero when there is no reference.
    routers: usize,
    state: Vec<u64>,
    /// Each flow with packets in those routers: its number, `made` and `missing`.
    flows: Vec<(u32, u32, u32)>,
    /// Each of their broadcasts, with what each node was missing.
    broadcasts: Vec<(u32, Vec<u32>)>,
    totals: Totals,
}

impl Runs {
    pub(super) fn new(enabled: bool, nodes: usize) -> Self {
        Self {
            enabled,
            long_flows: 0,
            check_at: Instant::NEVER,
            disturbed: false,
            active: Vec::new(),
            is_active: vec![false; nodes],
            reference: Reference::default(),
            life: 0,
            age: 0,
            scratch: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn flow_opened(&mut self, packets: u32, at: Instant) {
        self.disturb();
        if packets >= LONG && self.enabled {
            self.long_flows += 1;
            self.check_at = self.check_at.min(at);
        }
    }

    #[inline]
    pub(super) fn flow_closed(&mut self, packets: u32) {
        self.disturb();
        if packets >= LONG && self.enabled {
            self.long_flows -= 1;
        }
    }

    #[inline]
    pub(super) fn disturb(&mut self) {
        self.disturbed = true;
    }

    /// Notes that a router wakes.
    #[inline]
    pub(super) fn touch(&mut self, node: u32) {
        if !self.disturbed && !std::mem::replace(&mut self.is_active[node as usize], true) {
            self.active.push(node);
        }
    }

    fn start_over(&mut self) {
        for node in self.active.drain(..) {
            self.is_active[node as usize] = false;
        }
        (self.reference.routers, self.life, self.age) = (0, 0, 0);
        self.disturbed = self.long_flows == 0;
    }
}

impl Torus {
    /// Looks for a rhythm at `now`, up to which all routers have run. Nothing will be sent before
    /// `limit`. Says whether it moved the network forward.
    pub(super) fn look_for_rhythm(&mut self, now: Instant, limit: Instant) -> bool {
        let beat = self.timing.on_wire(FULL);
        // Beats in which no router wakes are not worth a look.
        let beats = (self.wheel.earliest() - now).as_picos() / beat.as_picos() + 1;
        self.runs.check_at =
            if self.runs.long_flows > 0 { now + beat * beats } else { Instant::NEVER };
        if self.runs.disturbed {
            self.runs.start_over();
            return false;
        }
        if self.repeats(now) && self.leap(now, limit) {
            return true;
        }
        self.runs.age += 1;
        if self.runs.age >= self.runs.life {
            (self.runs.age, self.runs.life) = (0, self.runs.life + self.runs.life / 2 + 1);
            self.take_reference(now);
        }
        false
    }

    /// Everything that a router's future depends on, with times counted from `now`.
    fn describe(&self, node: u32, now: Instant, state: &mut Vec<u64>, mut flow: impl FnMut(u32)) {
        let router = &self.routers[node as usize];
        let ahead = |at: Instant| (at - now).as_picos();
        state.push(ahead(router.processor));
        state.extend(router.free_at.map(ahead));
        state.push(router.turn.iter().fold(0, |word, &turn| word << 8 | u64::from(turn)));
        for credit in router.credits.as_flattened() {
            let all = credit.tokens + credit.returning;
            state.extend([(all as u64) << 16 | credit.room(now) as u64, ahead(credit.return_at)]);
        }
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
                let marks = [packet.chunks, (packet.next == NONE).into(), 0, 0];
                state.extend([
                    ahead(packet.arrival),
                    hops << 8 | u64::from(packet.route.hints),
                    u64::from(packet.flow) << 32 | u64::from(u32::from_le_bytes(marks)),
                ]);
                flow(packet.flow);
                id = packet.next;
            }
        }
    }

    fn take_reference(&mut self, now: Instant) {
        for node in self.wheel.iter() {
            if self.routers[node as usize].wake < Instant::NEVER {
                self.runs.touch(node);
            }
        }
        let mut reference = std::mem::take(&mut self.runs.reference);
        let Reference { state, flows, broadcasts, .. } = &mut reference;
        state.clear();
        flows.clear();
        broadcasts.clear();
        for &node in &self.runs.active {
            self.describe(node, now, state, |id| {
                flows.push((id, self.flows[id].made, self.flows[id].missing));
            });
        }
        flows.sort_unstable();
        flows.dedup();
        for &(flow, ..) in flows.iter() {
            if let Owner::Broadcast { id, .. } = self.flows[flow].owner {
                broadcasts.push((id, Vec::new()));
            }
        }
        broadcasts.sort_unstable();
        broadcasts.dedup();
        for (id, missing) in broadcasts {
            missing.extend(self.broadcasts[*id].tallies.iter().map(|tally| tally.missing));
        }
        self.runs.reference = Reference {
            at: now,
            routers: self.runs.active.len(),
            totals: self.totals,
            ..reference
        };
    }

    fn repeats(&mut self, now: Instant) -> bool {
        let mut state = std::mem::take(&mut self.runs.scratch);
        let Runs { reference, active, .. } = &self.runs;
        let mut rest = reference.state.as_slice();
        let same = reference.routers == active.len()
            && !active.is_empty()
            && active.iter().all(|&node| {
                state.clear();
                self.describe(node, now, &mut state, |_| ());
                rest.split_off(..state.len()) == Some(&state)
            });
        self.runs.scratch = state;
        same
    }

    /// Repeats what happened since the reference, as often as it is sure to happen again.
    fn leap(&mut self, now: Instant, limit: Instant) -> bool {
        let reference = &self.runs.reference;
        let period = now - reference.at;
        // Each flow keeps back its last packet, which is shorter and ends it.
        let supply = reference.flows.iter().filter_map(|&(id, made, _)| {
            let flow = &self.flows[id];
            (flow.packets - flow.made).saturating_sub(1).checked_div(flow.made - made)
        });
        let time_left = (limit - now).as_picos() / period.as_picos();
        let times = u64::from(supply.min().unwrap_or(0)).min(time_left) as u32;
        if times == 0 {
            return false;
        }
        let span = period * times.into();
        let repeat = |missing: &mut u32, before: u32, done: &mut Instant| {
            if *missing != before {
                *missing -= (before - *missing) * times;
                *done += span;
            }
        };
        for &(id, made, missing) in &reference.flows {
            let flow = &mut self.flows[id];
            flow.made += (flow.made - made) * times;
            repeat(&mut flow.missing, missing, &mut flow.read_by);
        }
        for (id, missing) in &reference.broadcasts {
            for (tally, &before) in self.broadcasts[*id].tallies.iter_mut().zip(missing) {
                repeat(&mut tally.missing, before, &mut tally.done);
            }
        }
        self.totals.packets += (self.totals.packets - reference.totals.packets) * u64::from(times);
        self.totals.hops += (self.totals.hops - reference.totals.hops) * u64::from(times);
        self.totals.leaps += 1;

        self.wheel.restart(now + span);
        for index in 0..self.runs.active.len() {
            let node = self.runs.active[index];
            self.postpone(node, span, now + span);
            self.wake(node, self.routers[node as usize].first_due());
        }
        self.runs.check_at += span;
        self.runs.start_over();
        true
    }

    fn postpone(&mut self, node: u32, span: Duration, now: Instant) {
        let router = &mut self.routers[node as usize];
        router.wake = Instant::NEVER;
        router.processor += span;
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
