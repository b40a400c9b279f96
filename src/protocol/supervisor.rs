//! Reading a run's counters at chosen instants, and ending it at one, from outside its networks.

use std::sync::Arc;

use super::RankState;
use super::context::Shared;
use super::ending::{Culprit, FirstFailure};
use super::engine::ProgressEngine;
use super::event::Phase;
use crate::error::Error;
use crate::observe::Counters;
use crate::sim::{Instant, WorldRank};

#[derive(Default)]
pub(super) struct Supervisor {
    /// In rising order.
    instants: Arc<[Instant]>,
    /// When the run is to end if it still goes on, and with what error.
    end: Option<(Instant, Error)>,
    readings: Vec<(Instant, Counters)>,
}

impl Supervisor {
    pub(super) fn new(
        instants: Arc<[Instant]>,
        end: Option<(Instant, Error)>,
        shared: &mut Shared,
    ) -> Self {
        if !instants.is_empty() || end.is_some() {
            shared.fabric.network.keep_pace();
        }
        let supervisor = Self { instants, end, readings: Vec::new() };
        supervisor.set_timer(shared);
        supervisor
    }

    fn next_reading(&self) -> Option<Instant> {
        self.instants.get(self.readings.len()).copied()
    }

    /// Only one timer is set at a time, so that a tick can tell whether any other event is left.
    fn set_timer(&self, shared: &mut Shared) {
        let end = self.end.as_ref().map(|(at, _)| *at);
        if let Some(at) = self.next_reading().into_iter().chain(end).min() {
            shared.set_timer(at, Phase::Supervisor, WorldRank::new(0));
        }
    }

    #[cold]
    pub(super) fn tick(&mut self, now: Instant, engines: &[ProgressEngine], shared: &mut Shared) {
        if self.next_reading() == Some(now) {
            self.readings.push((now, shared.counters()));
        }
        // A run that is over or deadlocked by now has already ended in its own way.
        let states = || engines.iter().filter_map(|engine| engine.state.as_deref());
        if let Some((_, error)) = self.end.take_if(|(at, _)| *at == now)
            && (states().any(|state| state.clock > now)
                || !(shared.is_quiet() || states().all(RankState::has_returned)))
        {
            shared.failure.offer(now, Culprit::Supervisor, error);
        }
        self.set_timer(shared);
    }

    /// Says when the run ended. `latest` is the clock that is furthest on.
    pub(super) fn conclude(
        &mut self,
        latest: Instant,
        all_returned: bool,
        FirstFailure(failure): &mut FirstFailure,
    ) -> Instant {
        // The last ranks may have been about to return, just before the end that was ordered.
        failure
            .take_if(|(at, who, _)| *who == Culprit::Supervisor && latest <= *at && all_returned);
        let ended = match *failure {
            None | Some((_, Culprit::Deadlock, _)) => return latest,
            Some((.., Error::Interrupted { at })) | Some((at, ..)) => at,
        };
        self.readings.retain(|(at, _)| *at <= ended);
        ended
    }

    pub(super) fn into_readings(self) -> Vec<(Instant, Counters)> {
        self.readings
    }
}
