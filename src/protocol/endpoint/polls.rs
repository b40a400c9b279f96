//! Polling, and sleeping through a loop that does nothing else. `protocol::polling` has the event
//! loop's part.

use super::Endpoint;
use crate::error::Result;
use crate::observe::{Activity, UserCall};
use crate::protocol::polling::{Polling, Rounds};
use crate::protocol::state::Pause;
use crate::protocol::{Envelope, Observation};
use crate::sim::{Duration, Instant, WorldRank};

/// What a rank that spins without a call is said to be in.
const SPIN: &str = "a loop";
/// Falling asleep looks at every request. A round of a loop costs the host about this many looks.
const REQUESTS_A_ROUND: usize = 128;

/// What a rank has done through MPI.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Grows with all but a poll that fails, a query, and a reading of the clock.
    pub activity: u64,
    pub polls: u64,
    pub clock_reads: u64,
}

/// A rank's last poll.
#[derive(Default)]
pub(super) struct LastPoll {
    call: UserCall,
    at: Instant,
    /// The tally's activity by then.
    activity: u64,
    /// How many requests it was for, if they were many.
    requests: usize,
    /// The rounds in a row that the rank has run although it could have slept.
    rounds_awake: usize,
}

impl Endpoint {
    #[inline]
    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }

    /// Costs a poll, and waits until all that it could find by then is known.
    #[inline]
    pub(crate) fn poll(&mut self, call: &'static str) -> Result<()> {
        let now = self.spend_poll(true);
        self.note_poll(call);
        if now < self.state().polling.quiet_until {
            self.yield_now_and_then(false);
            return Ok(());
        } else if self.is_scheduled {
            self.park(call)?;
        }
        // An observer passes its records on between turns, so those must stay short.
        self.state().polling.wants_bound = !(self.is_scheduled || self.is_observed());
        let outcome = self.catch_up(call);
        self.state().polling.wants_bound = false;
        outcome
    }

    /// Says that the last poll was for so many requests, and has not had to look at them.
    #[cfg(feature = "cli")]
    pub(crate) fn has_polled_for(&mut self, requests: usize) {
        self.last_poll.requests = requests;
    }

    /// Says that the next poll is for a message that matches `pattern`, and comes `from` that rank.
    pub(crate) fn seek(&mut self, pattern: Envelope, from: Option<WorldRank>) {
        let polling = self.polling();
        let before = polling.sought.map(|(_, source)| source);
        if before != Some(from) {
            polling.quiet_until = Instant::START;
        }
        polling.sought = Some((pattern, from.filter(|_| before.is_none_or(|it| it == from))));
    }

    /// Counts all that the rank has done since the tally was `before` as one poll that has failed.
    pub(crate) fn count_as_poll(&mut self, call: &'static str, before: Tally) {
        self.tally = before;
        self.note_poll(call);
    }

    #[inline]
    fn note_poll(&mut self, name: &'static str) {
        self.polling();
        self.tally.polls += 1;
        let (call, at) = (self.entered(), self.clock());
        let call = if call.name.is_empty() { UserCall { name, ..call } } else { call };
        (self.last_poll.call, self.last_poll.at) = (call, at);
    }

    /// What is known of the rank's polls, which any other activity makes void.
    #[inline]
    fn polling(&mut self) -> &mut Polling {
        if self.last_poll.activity != self.tally.activity {
            self.last_poll.activity = self.tally.activity;
            self.state().polling = Polling::default();
        }
        &mut self.state().polling
    }

    /// Skips rounds of a loop whose last round took `period` and changed nothing, and gives the time
    /// that it has skipped. See `Comm::idle`.
    pub(crate) fn idle(&mut self, period: Duration, limit: Option<Duration>) -> Duration {
        let from = self.clock();
        let (rounds, since) = (Rounds { from, period }, from - period);
        // Under a schedule, the director counts polls and decides how long each takes.
        if period == Duration::ZERO || self.is_scheduled || self.state().touched > since {
            return Duration::ZERO;
        }
        // News may be near, so a rank with many requests first runs as many rounds as a sleep costs.
        if self.last_poll.rounds_awake
            < std::mem::take(&mut self.last_poll.requests) / REQUESTS_A_ROUND
        {
            self.last_poll.rounds_awake += 1;
            return Duration::ZERO;
        }
        self.last_poll.rounds_awake = 0;
        let end = limit.map_or(Instant::NEVER, |limit| rounds.last_by(from + limit));
        let until = end.min(self.state().first_news(since));
        if until < from + period {
            return Duration::ZERO;
        }
        let has_polled = self.last_poll.at > since;
        let spin = UserCall { name: SPIN, site: self.state().site };
        let call = if has_polled { self.last_poll.call } else { spin };
        let is_outermost = self.enter(call);
        self.state().observe(|| Observation::Began(Activity::Waiting(call.name)));
        let woken = self.sleep(rounds, until, has_polled);

        // The round in which a poll first finds something is the rank's own to run. So it goes back
        // to before the event loop's time, and must start nothing until it has caught up.
        let state = self.state();
        let news = state.first_news(since);
        state.clock = rounds.last_by(woken.min(news - Duration::from_picos(1)));
        state.unchanged_until = state.clock + period;
        state.observe(|| Observation::Polled { from, for_request: true });
        state.observe(|| Observation::Began(Activity::Calling));
        self.earliest_start = woken;
        if is_outermost {
            self.leave();
        }
        self.clock() - from
    }

    /// Waits until `until`, or until a poll could find something, and says when that is.
    fn sleep(&mut self, rounds: Rounds, until: Instant, has_polled: bool) -> Instant {
        if until < self.state().settled {
            return until;
        }
        self.polling().sleep = Some(rounds);
        for request in self.state().requests.records_mut() {
            request.awaited = has_polled && request.done == Instant::NEVER && !request.abandoned;
        }
        // If the run has ended and the rank is unwinding, there is nothing to report.
        let _ = self.pause(Pause::Until(until));
        let state = self.state();
        state.requests.records_mut().for_each(|request| request.awaited = false);
        state.polling.sleep = None;
        state.clock
    }
}
