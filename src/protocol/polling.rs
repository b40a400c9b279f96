//! What the event loop does for a rank that polls, so that waiting that way costs the host little.
//!
//! There are two ways. If the rank is known to do nothing else, it *sleeps* through whole rounds of
//! its loop. Otherwise it runs every round, but needs no switch to the event loop for as long as
//! the ranks that it waits for can be shown to send it nothing.

use super::engine::{ProgressEngine, Work};
use super::request::Kind;
use super::state::{Command, Pause};
use super::{Envelope, RankState};
use crate::sim::{Duration, Instant, WorldRank};

/// Looking at more requests, or at more of a progress engine's work, costs as much as a switch.
const MOST_REQUESTS: usize = 64;
const MOST_WORK: usize = 1024;

/// What is known of a rank's polls since it last did anything else.
#[derive(Debug, Default)]
pub(super) struct Polling {
    /// No poll before this can find anything that the rank does not know already.
    pub quiet_until: Instant,
    /// The rank has paused in a poll, and has a use for `quiet_until`.
    pub wants_bound: bool,
    /// The last message that it has probed for, and the one source of all that it has probed for.
    pub sought: Option<(Envelope, Option<WorldRank>)>,
    pub sleep: Option<Rounds>,
}

/// The rounds of a loop that only polls.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rounds {
    pub from: Instant,
    /// Not zero.
    pub period: Duration,
}

impl Rounds {
    /// The end of the last round that ends by `at`.
    pub(super) fn last_by(self, at: Instant) -> Instant {
        self.from + self.period * ((at - self.from).as_picos() / self.period.as_picos())
    }

    /// The end of the first round that ends at `at` or later.
    fn first_from(self, at: Instant) -> Instant {
        self.from + self.period * (at - self.from).as_picos().div_ceil(self.period.as_picos())
    }
}

impl RankState {
    /// The first completion or arrival after `since` that is known by now.
    pub(super) fn first_news(&self, since: Instant) -> Instant {
        let completions = self.requests.records().filter(|it| !it.abandoned).map(|it| it.done);
        let arrivals = self.unexpected.values().rev().map(|it| it.at).take_while(|&at| at > since);
        completions.filter(|&at| at > since).chain(arrivals).min().unwrap_or(Instant::NEVER)
    }

    /// A poll at `at` or later could find something new. If that cuts the rank's sleep short, the
    /// result is when to wake it.
    #[inline]
    pub(super) fn rouse(&mut self, at: Instant) -> Option<Instant> {
        let at = at.max(self.polling.sleep?.from);
        match &mut self.pause {
            Pause::Until(until) if at < *until => {
                *until = at;
                Some(at)
            }
            _ => None,
        }
    }

    /// Memory that the rank can load from has changed at `at`. See [`Self::rouse`]. Memory has no
    /// date, so the rank must not go back to an earlier round, as it does for a message.
    pub(super) fn touch(&mut self, at: Instant) -> Option<Instant> {
        self.touched = self.touched.max(at).max(self.clock);
        self.rouse(self.polling.sleep?.first_from(at))
    }
}

/// An instant before which none of a polling rank's open requests can complete, and no message that
/// it probes for can come. It holds until the rank does something else than poll.
///
/// That is known if each of them names a peer, and nothing is under way between the two. A peer
/// then has to start something first, which takes effect `lookahead` after its clock or later.
pub(super) fn quiet_until(
    rank: WorldRank,
    engines: &[ProgressEngine],
    lookahead: Duration,
) -> Option<Instant> {
    let state = engines[rank.index()].state.as_deref()?;
    if state.requests.records().nth(MOST_REQUESTS).is_some() {
        return None;
    }
    let open = || state.requests.records().filter(|it| it.done == Instant::NEVER && !it.abandoned);
    let peers = || {
        let peers =
            open().map(|it| it.peer.filter(|_| matches!(it.kind, Kind::Send | Kind::Receive)));
        peers.chain(state.polling.sought.map(|(_, source)| source))
    };
    let mut bound = Instant::NEVER;
    for peer in peers() {
        let clock = engines[peer?.index()].state.as_deref()?.clock;
        bound = bound.min((clock > state.clock + lookahead).then_some(clock + lookahead)?);
    }
    let is_inert = |work: &Work| matches!(work, Work::Free(_) | Work::Command(Command::Compute(_)));
    let work_of = |rank: WorldRank| {
        Some(engines[rank.index()].queue.entries()).filter(|all| all.len() <= MOST_WORK)
    };
    work_of(rank)?.iter().all(is_inert).then_some(())?;
    for peer in peers().flatten() {
        for work in work_of(peer)? {
            match work {
                Work::Command(Command::Send(message)) if message.to == rank => {
                    bound = bound.min(message.times.sent);
                }
                Work::Command(Command::Send(_)) => {}
                Work::InFlight { to, .. } if *to != rank => {}
                work if is_inert(work) => {}
                _ => return None,
            }
        }
    }
    Some(bound)
}
