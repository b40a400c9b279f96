//! What a helper does between parts: it spins while work comes quickly, and otherwise sleeps.
//!
//! A helper that loses its core in the middle of a part holds the leader up for a whole time slice.
//! So one that finds its core contested stays away for a while, and takes only parts that have
//! waited for about as long as that.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::slot::{Offer, Presence, SPIN_TIME, Slot, YIELD_AFTER, spin_until};
use super::{Backoff, Pool, Terms};
use crate::sim::carrier::Avoidance;
use crate::sim::thread_seconds;

/// A part that the leader gets to within this time is not worth moving to another core's cache.
const PATIENCE: Duration = Duration::from_micros(3);
/// The same, for a helper whose core is contested.
const PATIENCE_AWAY: Duration = Duration::from_millis(2);
/// A helper that sleeps looks for offers after a quarter of its sleep so far, within these bounds.
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// A core is contested if its helper has not run for this long, and for a quarter of the time.
const LEAST_LOSS: Duration = Duration::from_millis(1);

struct Helper<'a> {
    pool: &'a Pool,
    slot: &'a Slot,
    is_pinned: bool,
    away: Backoff,
}

pub(super) fn serve(pool: &Pool, slot: &Slot, is_pinned: bool) {
    let mut helper = Helper { pool, slot, is_pinned, away: Backoff::default() };
    while !pool.is_closed.load(Relaxed) {
        if !helper.away.is_on(Instant::now()) {
            helper.spin();
        }
        if let Some(offer) = helper.sleep() {
            slot.take(offer);
        }
    }
}

impl Helper<'_> {
    /// The offer, if it is time to take it.
    fn ripe_offer(&self, is_away: bool) -> Option<Offer> {
        let offer = self.slot.offered()?;
        let patience = match is_away {
            true if !offer.has_terms(Terms::HelperOnly) => PATIENCE_AWAY,
            false if offer.has_terms(Terms::IfSlow) => PATIENCE,
            _ => return Some(offer),
        };
        (self.pool.started.elapsed() >= offer.date() + patience).then_some(offer)
    }

    /// Takes parts until none has come for a while, or the core is found to be contested.
    fn spin(&mut self) {
        let mut idle_since = Instant::now();
        let mut checked = (idle_since, thread_seconds());
        loop {
            let has_worked = spin_until(|| self.slot.offered().is_some())
                && self.ripe_offer(false).is_some_and(|offer| self.slot.take(offer));
            if self.pool.is_paused.load(Relaxed) || self.pool.is_closed.load(Relaxed) {
                return;
            }
            let now = Instant::now();
            // Time that has gone to its own ranks' processes is no loss.
            if now - checked.0 > LEAST_LOSS && !self.pool.plan.has_processes {
                let before = std::mem::replace(&mut checked, (now, thread_seconds()));
                let (passed, ran) = (now - before.0, (checked.1 - before.1).max(0.0));
                let lost = passed.saturating_sub(Duration::from_secs_f64(ran));
                if lost > LEAST_LOSS.max(passed / 4) {
                    return self.away.begin(now, lost);
                }
            }
            match now - idle_since {
                _ if has_worked => idle_since = now,
                idle if idle > SPIN_TIME => return,
                idle if idle > YIELD_AFTER => std::thread::yield_now(),
                _ => {}
            }
        }
    }

    /// Sleeps until the leader rings, or there is an offer to take.
    fn sleep(&self) -> Option<Offer> {
        // Left to itself, the kernel often wakes a thread on the core of the one that rang.
        let mut avoidance = (!self.is_pinned).then(Avoidance::new);
        let (began, mut has_rung) = (Instant::now(), false);
        let offer = loop {
            avoidance.iter_mut().for_each(|it| it.avoid(self.pool.leader.core.load(Relaxed)));
            let now = Instant::now();
            let is_away = self.away.is_on(now);
            self.slot.set_presence(if is_away { Presence::Away } else { Presence::Listening });
            let offer = self.ripe_offer(is_away);
            if offer.is_some() || has_rung || self.pool.is_closed.load(Relaxed) {
                break offer;
            }
            let shortest = if is_away { PATIENCE_AWAY } else { SHORTEST_NAP };
            has_rung = self.slot.sleep(((now - began) / 4).clamp(shortest, LONGEST_NAP));
        };
        self.slot.set_presence(Presence::Awake);
        offer
    }
}
