//! Timing the regions that a program names.

use std::collections::BTreeMap;

use crate::protocol::{Observation, Observer, Observers, RankState};
use crate::sim::{Duration, Instant};

/// The time that a run has spent in the [regions](crate::Comm::region) of one name. Each rank's
/// visits add up, and a region inside another of its name counts once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionTime {
    /// As the program gave it.
    pub name: String,
    /// The time of the rank that has spent the most there.
    pub longest: Duration,
    /// The mean of its computing, over the ranks that have been there.
    pub computing: Duration,
    /// The mean of the rest: the time in the library's calls, waiting included.
    pub communicating: Duration,
}

/// Observes one rank's regions.
#[derive(Default)]
pub(super) struct RegionTimer {
    /// Each with the rank's clock and its computing at the start.
    open: Vec<(String, Instant, Duration)>,
    /// By name, the whole time and the computing.
    totals: BTreeMap<String, [Duration; 2]>,
}

impl RegionTimer {
    fn end(&mut self, rank: &RankState) {
        let Some((name, began, computed)) = self.open.pop() else { return };
        if self.open.iter().all(|outer| outer.0 != name) {
            let [time, computing] = self.totals.entry(name).or_default();
            *time += rank.clock - began;
            *computing += rank.computing - computed;
        }
    }
}

impl Observer for RegionTimer {
    fn observe(&mut self, rank: &RankState, observation: &Observation<'_>) {
        match *observation {
            Observation::RegionBegan(name) => {
                self.open.push((name.into(), rank.clock, rank.computing))
            }
            Observation::RegionEnded => self.end(rank),
            Observation::Stopped(_) => (0..self.open.len()).for_each(|_| self.end(rank)),
            _ => {}
        }
    }

    fn wants_gauges(&self) -> bool {
        false
    }
}

/// The regions of a run in the order of their names, if they were timed.
pub(super) fn gather(ranks: &[Observers]) -> Vec<RegionTime> {
    let mut visits = BTreeMap::<&str, Vec<[Duration; 2]>>::new();
    for (name, &times) in
        ranks.iter().filter_map(Observers::get::<RegionTimer>).flat_map(|it| &it.totals)
    {
        visits.entry(name).or_default().push(times);
    }
    let region = |(name, times): (&str, Vec<[Duration; 2]>)| {
        let mean = |at: usize| {
            let sum: u128 = times.iter().map(|it| u128::from(it[at].as_picos())).sum();
            Duration::from_picos((sum / times.len() as u128) as u64)
        };
        let longest = times.iter().map(|it| it[0]).max().unwrap_or_default();
        RegionTime {
            name: name.into(),
            longest,
            computing: mean(1),
            communicating: mean(0) - mean(1),
        }
    };
    visits.into_iter().map(region).collect()
}
