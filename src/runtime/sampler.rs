//! What each rank was doing at the instants that the service node reads.
//!
//! Ranks run ahead of virtual time. So each notes its activity as its own clock passes an instant,
//! while its progress engine counts its messages, in events.

use std::sync::Arc;

use crate::observe::{self, Activity};
use crate::protocol::{Observation, Observer, RankState};
use crate::sim::{Duration, Instant};

/// Observes one rank.
pub(super) struct Sampler {
    /// In rising order.
    instants: Arc<[Instant]>,
    /// One for each instant that the rank's clock has passed.
    passed: Vec<Sample>,
    current: Sample,
    /// For each instant, the messages and bytes that have left, and arrived, since the one before.
    traffic: Vec<[u64; 4]>,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    activity: Activity,
    since: Instant,
    /// How long it had computed by then.
    computing: Duration,
}

impl Observer for Sampler {
    fn observe(&mut self, rank: &RankState, observation: &Observation<'_>) {
        let before = |at: Instant| self.instants.partition_point(|&instant| instant < at);
        let (at, bytes, column) = match *observation {
            Observation::Began(activity) => {
                self.passed.resize(before(rank.clock), self.current);
                self.current = Sample { activity, since: rank.clock, computing: rank.computing };
                return;
            }
            Observation::MessageLeft { at, bytes, .. } => (at, bytes, 0),
            Observation::MessageArrived { at, bytes } => (at, bytes, 2),
            _ => return,
        };
        if let Some(totals) = self.traffic.get_mut(before(at)) {
            totals[column] += 1;
            totals[column + 1] += bytes as u64;
        }
    }
}

impl Sampler {
    pub(super) fn new(instants: Arc<[Instant]>) -> Self {
        let traffic = vec![[0; 4]; instants.len()];
        Self { instants, passed: Vec::new(), current: Sample::default(), traffic }
    }

    /// The rank at each of the instants. Its number and node are those of `state`.
    pub(super) fn states(
        &self,
        mut state: observe::RankState,
    ) -> impl Iterator<Item = observe::RankState> {
        self.instants.iter().zip(&self.traffic).enumerate().map(move |(index, (&at, traffic))| {
            let sample = self.passed.get(index).unwrap_or(&self.current);
            (state.activity, state.since) = (sample.activity, sample.since);
            state.computing = match sample.activity {
                Activity::Computing => sample.computing + (at - sample.since),
                _ => sample.computing,
            };
            state.messages_sent += traffic[0];
            state.bytes_sent += traffic[1];
            state.messages_arrived += traffic[2];
            state.bytes_arrived += traffic[3];
            state
        })
    }
}
