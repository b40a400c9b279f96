//! A rank's state on its way to a turn and back, as far as that concerns no other rank.

use super::context::Shared;
use super::engine::ProgressEngine;
use super::event::Phase;
use super::state::{Pause, RankState};
use crate::sim::{Duration, Instant, Turn, WorldRank};

pub(super) type Turns = Vec<Turn<Box<RankState>>>;

/// What all the ranks of a batch are told.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    /// All that completes before this is known.
    pub settled: Instant,
    pub is_crowd: bool,
}

impl Batch {
    /// Makes a turn for each of `woken`. The engines are numbered from rank `first`.
    #[inline]
    pub(super) fn hand_out(
        self,
        woken: &mut Vec<WorldRank>,
        first: usize,
        engines: &mut [ProgressEngine],
        turns: &mut Turns,
    ) {
        for rank in woken.drain(..) {
            if let Some(mut state) = engines[rank.index() - first].state.take() {
                (state.settled, state.is_in_crowd) = (self.settled, self.is_crowd);
                if state.shares_memory {
                    state.began = state.resumes_at();
                }
                turns.push(Turn { rank, state });
            }
        }
    }
}

/// Whether the turn that has ended has neither failed nor reached another rank's memory.
#[inline]
pub(super) fn is_ordinary(state: &RankState, time_limit: Duration) -> bool {
    let has_failed = matches!(state.pause, Pause::Exit(Some(_)));
    !(has_failed || state.shares_memory || state.clock.since_start() > time_limit)
}

/// Arranges a rank's next turn, unless one of its requests will.
#[inline]
pub(super) fn await_next(state: &RankState, shared: &mut Shared) {
    match state.pause {
        Pause::Yield => shared.ready.defer(state.rank, state.clock),
        Pause::Until(until) => shared.set_timer(until, Phase::Wake, state.rank),
        Pause::All(_) | Pause::Exit(_) => {}
    }
}

/// A rank's timer goes off. It is stale if the rank has been woken earlier after all.
#[inline]
pub(super) fn wake(now: Instant, state: &mut RankState, shared: &mut Shared) {
    if matches!(state.pause, Pause::Until(until) if until == now) {
        (state.clock, state.pause) = (now, Pause::Yield);
        shared.ready.wake(state.rank, now);
        if state.polling.wants_bound {
            shared.ready.polling.push(state.rank);
        }
    }
}
