//! Counting who sends how much to whom.

use std::collections::BTreeMap;

use crate::observe::{Pair, Traffic};
use crate::protocol::{Observation, Observer, Observers, RankState};
use crate::sim::WorldRank;

/// Observes one rank's messages and bytes, by their receivers.
#[derive(Default)]
pub(super) struct TrafficCounter(BTreeMap<WorldRank, (u64, u64)>);

impl Observer for TrafficCounter {
    fn observe(&mut self, _: &RankState, observation: &Observation<'_>) {
        if let Observation::MessageLeft { to, bytes, .. } = *observation {
            let totals = self.0.entry(to).or_default();
            *totals = (totals.0 + 1, totals.1 + bytes as u64);
        }
    }
}

/// The traffic of a run, if it was counted.
pub(super) fn gather(ranks: &[Observers]) -> Option<Traffic> {
    let mut pairs = Vec::new();
    for (from, observers) in ranks.iter().enumerate() {
        for (to, &(messages, bytes)) in &observers.get::<TrafficCounter>()?.0 {
            pairs.push(Pair { from, to: to.index(), messages, bytes });
        }
    }
    (!ranks.is_empty()).then(|| Traffic::new(ranks.len(), pairs))
}
