//! How long to do without other cores, after using them has lost time.

use std::time::{Duration, Instant};

/// A loss within this time of a pause's end shows that its cause is still there.
const SOON: Duration = Duration::from_millis(50);
/// A pause is at most this many times as long as the loss, which bounds the cost of trying again.
const MOST_TIMES: u32 = 64;
const LONGEST: Duration = Duration::from_secs(1);

/// Pauses that grow while losses recur. A single loss, which any host has, causes a short one.
#[derive(Debug, Default)]
pub(in crate::sim) struct Backoff {
    until: Option<Instant>,
    times: u32,
}

impl Backoff {
    /// Begins a pause, because the time before `now` was `lost`.
    pub(in crate::sim) fn begin(&mut self, now: Instant, lost: Duration) {
        let recurs = self.until.is_some_and(|until| now < until + SOON + lost);
        self.times = if recurs { MOST_TIMES.min(4 * self.times) } else { 1 };
        self.until = Some(now + LONGEST.min(lost * self.times));
    }

    pub(in crate::sim) fn is_on(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}
