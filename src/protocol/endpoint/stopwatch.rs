//! Measured computation: the host's CPU time from one of a rank's calls to the next.

use rustc_hash::FxHashMap;

use super::{Endpoint, WORTH_A_SWITCH};
use crate::observe::{Site, UserCall};
use crate::protocol::Observation;
use crate::protocol::state::Pause;
use crate::sim::{Duration, thread_seconds};

/// An advance is at most this part of the long computations that have followed a call in a row. So
/// one that proves wrong moves the rank's clock by little beside them.
const ADVANCE_SHARE: u64 = 32;

/// Runs while the rank's own code does.
#[derive(Default)]
pub(super) struct Stopwatch {
    /// Virtual seconds for each of the host's.
    scale: f64,
    /// How often charging has been switched off and not on again.
    off: u32,
    /// The thread's CPU time when it was started, if it runs.
    started: Option<f64>,
    /// Whether the rank's code runs in another process, which says how long it has taken.
    is_remote: bool,
    /// The host's seconds that have not been charged.
    seconds: f64,
    /// What has been charged in advance, and not yet computed.
    advance: Duration,
    /// The call that the computation follows.
    site: Site,
    /// By the call that they have followed.
    streaks: FxHashMap<Site, Streak>,
}

/// Long computations in a row.
#[derive(Clone, Copy, Default)]
struct Streak {
    last: Duration,
    total: Duration,
}

impl Stopwatch {
    /// Charging is off at first.
    pub(super) fn new(scale: f64) -> Self {
        Self { scale, off: 1, ..Self::default() }
    }

    pub(super) fn start(&mut self) {
        self.started = (self.off == 0 && !self.is_remote).then(thread_seconds);
    }

    /// Says whether it was running.
    pub(super) fn stop(&mut self) -> bool {
        let started = self.started.take();
        self.seconds += started.map_or(0.0, |started| (thread_seconds() - started).max(0.0));
        started.is_some()
    }

    /// Stops it, and gives what is to be charged.
    fn lap(&mut self) -> Duration {
        self.stop();
        let time = Duration::from_secs_f64(std::mem::take(&mut self.seconds) * self.scale);
        if time >= WORTH_A_SWITCH * ADVANCE_SHARE {
            let streak = self.streaks.entry(self.site).or_default();
            *streak = Streak { last: time, total: streak.total + time };
        } else {
            self.streaks.remove(&self.site);
        }
        let paid = self.advance.min(time);
        self.advance = self.advance - paid;
        time - paid
    }
}

impl Endpoint {
    /// Switches the charging of measured computation off, or on again. Pairs of calls nest.
    #[inline]
    pub(crate) fn set_charging(&mut self, is_on: bool) {
        if self.stopwatch.is_none() {
            return;
        }
        let is_between_calls = self.entered().name.is_empty();
        if is_between_calls && !is_on {
            self.charge_measured();
        }
        if let Some(watch) = &mut self.stopwatch {
            watch.off = if is_on { watch.off - 1 } else { watch.off + 1 };
            if is_between_calls && watch.started.is_none() {
                watch.start();
            }
        }
    }

    /// The rank's code has computed for so long in another process. From now on, only such times
    /// count, and not those of this thread.
    #[cfg(feature = "cli")]
    pub(crate) fn add_measured(&mut self, seconds: f64) {
        if let Some(watch) = &mut self.stopwatch {
            (watch.is_remote, watch.started) = (true, None);
            watch.seconds += if watch.off == 0 { seconds } else { 0.0 };
        }
    }

    /// Stops the stopwatch, and charges its time. The rank is between calls.
    #[cold]
    pub(super) fn charge_measured(&mut self) {
        if let Some(time) = self.stopwatch.as_mut().map(|watch| watch.lap()) {
            self.charge_unplaced(time);
        }
    }

    /// Starts the stopwatch after the call at `site`.
    ///
    /// A computation is charged after it has run, and until then the event loop cannot wake the
    /// ranks that this one has just sent to. So if a long one is expected, a part of it is charged
    /// in advance. The rank then yields, and computes beside the others.
    #[cold]
    pub(super) fn resume_measuring(&mut self, site: Site) {
        let Some(watch) = &mut self.stopwatch else { return };
        watch.site = site;
        let may_advance = watch.off == 0 && watch.advance == Duration::ZERO;
        let streak = watch.streaks.get(&site).copied().filter(|_| may_advance);
        let mut advance = Duration::ZERO;
        if let Some(Streak { last, total }) = streak
            && self.holds_others_up()
            && self.needs_switch()
            && !std::thread::panicking()
        {
            advance = (total / ADVANCE_SHARE).min(last / 2);
            self.charge_unplaced(advance);
            // The caller is a destructor, so the rank unwinds from a later call if the run is over.
            self.suspend(Pause::Yield);
        }
        if let Some(watch) = &mut self.stopwatch {
            watch.advance += advance;
            watch.start();
        }
    }

    fn charge_unplaced(&mut self, cost: Duration) {
        self.state().entered = UserCall { name: "compute", site: Site::Unknown };
        self.state().observe(|| Observation::Entered);
        self.charge(cost, &[]);
        self.state().entered = UserCall::default();
        self.state().observe(|| Observation::Left);
    }
}
