//! Notices a loop that only polls or reads the clock, and has the rank sleep through it.
//!
//! While a rank's calls achieve nothing, it is *quiet*. If its quiet calls repeat with some period,
//! a [`Probe`] traces the loop. Only if that proves that a round changes nothing are rounds skipped.

use std::collections::VecDeque;

use super::Counting;
use super::probe::{Probe, Step};
use super::trap::{Frame, Local};
use crate::loader::engine::Engine;
use crate::observe::Site;
use crate::sim::{Duration, Instant};

/// More units between two calls are work.
const MOST_UNITS: u64 = 4096;
/// The most calls in one round.
const LONGEST_PERIOD: usize = 64;
/// So many quiet calls come before the first probe. One for a deadline takes longer.
const PATIENCE: u64 = 6;
const PATIENCE_WITH_CLOCK: u64 = 48;
/// With other threads about, a sleep lasts no more than this part of the wait so far.
const PART_WITH_THREADS: u64 = 256;

struct Call {
    /// Its site, and the units before it.
    signature: (Site, u64),
    /// From the start of the call before.
    interval: Duration,
    /// The rank's readings of the clock before it.
    clock_reads: u64,
}

#[derive(Default)]
enum State<'a> {
    #[default]
    Watching,
    Probing(Box<Probe<'a>>),
    /// Rounds change nothing until `deadline`. The next sleep is due after `calls_left`.
    Proven {
        deadline: Option<Instant>,
        calls_left: usize,
    },
}

#[derive(Default)]
pub(super) struct Polling<'a> {
    activity: u64,
    /// The last quiet calls, the newest first.
    calls: VecDeque<Call>,
    /// How many there have been, and the count at which to look for a period again.
    count: u64,
    next_look: u64,
    /// When the first and the last of them began.
    since: Instant,
    last: Instant,
    /// The calls in one round.
    period: usize,
    state: State<'a>,
}

impl<'a> Polling<'a> {
    pub(super) fn is_probing(&self) -> bool {
        matches!(self.state, State::Probing(_))
    }

    /// Whether a probe is under way that can overlook a call of BLAS with nothing to work on, as HPL
    /// makes between its polls. With a clock it cannot: a size might follow from the time.
    pub(super) fn allows_empty_calls(&self) -> bool {
        matches!(&self.state, State::Probing(probe) if !probe.reads_clock)
    }

    /// Whether the last call has achieved nothing, and little has been computed since.
    #[inline]
    pub(super) fn is_quiet(&mut self, world: &(impl Engine + ?Sized), units: u64) -> bool {
        let activity = world.activity();
        let is_quiet =
            std::mem::replace(&mut self.activity, activity) == activity && units <= MOST_UNITS;
        if !is_quiet && self.count > 0 {
            self.forget();
        }
        is_quiet
    }

    fn forget(&mut self) {
        self.calls.clear();
        (self.count, self.next_look, self.state) = (0, 0, State::Watching);
    }

    /// A quiet rank begins a call. The result says whether the next site must trap, for a probe.
    pub(super) fn on_call(
        &mut self,
        world: &(impl Engine + ?Sized),
        signature: (Site, u64),
        is_alone: impl Fn() -> bool,
    ) -> bool {
        let is_expected = || self.calls[self.period - 1].signature == signature;
        if !matches!(self.state, State::Watching) && !is_expected() {
            self.forget();
        }
        let now = world.peek_clock();
        if self.count == 0 {
            (self.since, self.last) = (now, now);
        }
        let interval = now - std::mem::replace(&mut self.last, now);
        self.calls.truncate(3 * LONGEST_PERIOD);
        self.calls.push_front(Call { signature, interval, clock_reads: world.clock_reads() });
        self.count += 1;
        match &mut self.state {
            State::Watching => return self.count >= self.next_look.max(PATIENCE) && self.look(),
            State::Probing(_) => {}
            State::Proven { calls_left: left @ 2.., .. } => *left -= 1,
            State::Proven { deadline: Some(deadline), .. } if *deadline <= now => {
                // If the loop goes on, the probe stopped short of its real deadline: probe it again.
                (self.state, self.next_look) = (State::Watching, self.count + PATIENCE_WITH_CLOCK);
            }
            State::Proven { deadline, calls_left } => {
                *calls_left = self.period;
                let waited = (now - self.since) / PART_WITH_THREADS;
                let limits =
                    deadline.map(|it| it - now).into_iter().chain((!is_alone()).then_some(waited));
                world.idle(self.round_time(), limits.min());
                self.last = world.peek_clock();
            }
        }
        false
    }

    fn round_time(&self) -> Duration {
        self.calls.iter().take(self.period).fold(Duration::ZERO, |sum, call| sum + call.interval)
    }

    /// Starts a probe if the newer half of the quiet calls repeats.
    fn look(&mut self) -> bool {
        self.next_look = 2 * self.count;
        let (calls, length) = (&self.calls, (self.count as usize / 2 + 1).min(self.calls.len()));
        let repeats = |period: &usize| {
            (*period..length).all(|at| calls[at].signature == calls[at - period].signature)
        };
        let Some(period) = (1..=LONGEST_PERIOD.min(length / 2)).find(repeats) else { return false };
        let reads_clock = calls[0].clock_reads != calls[period].clock_reads;
        if reads_clock && self.count < PATIENCE_WITH_CLOCK {
            return false;
        }
        self.period = period;
        let probe = Probe::new(period, reads_clock, self.round_time(), self.last - self.since);
        self.state = State::Probing(Box::new(probe));
        true
    }

    /// Handles a trap during a probe. Without a result, it is an ordinary trap.
    pub(super) fn trap(
        &mut self,
        counting: &'a Counting<'a>,
        local: &mut Local,
        frame: &mut Frame,
        address: usize,
    ) -> Option<usize> {
        let State::Probing(probe) = &mut self.state else { return None };
        match probe.trap(counting, local, frame, address) {
            Step::Resume(address) => Some(address),
            Step::Ignored => None,
            Step::Failed(address) => {
                (self.state, self.next_look) = (State::Watching, 4 * self.count);
                Some(address)
            }
            Step::Proven { address, lasts } => {
                let deadline = lasts.map(|lasts| self.last + lasts);
                self.state = State::Proven { deadline, calls_left: 1 };
                Some(address)
            }
        }
    }
}
