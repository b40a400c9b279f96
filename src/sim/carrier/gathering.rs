//! Deciding, by the host's clock, whether ranks' threads are better off on one core than on several.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Plan;
use crate::sim::workers::Backoff;

/// What it takes to move a thread to another core and back.
const MOVE: Duration = Duration::from_micros(20);
/// No smaller loss is acted on, as it may be chance.
const LEAST_LOSS: Duration = Duration::from_millis(2);

/// From the beginning of a worker's first turn in a batch to the end of its last.
pub(super) type Span = Range<Instant>;

pub(super) struct Gathering {
    /// The worker that runs all ranks, if one does.
    home: Option<usize>,
    pause: Backoff,
    /// When the batch was started.
    began: Instant,
    /// Of that batch, so far: its end, and the sum of its spans, which one core would have needed.
    ended: Instant,
    work: Duration,
    /// What may still be lost against one core. Gains fill it, up to twice `worth_moving`.
    credit: Duration,
    worth_moving: Duration,
    /// By worker, how long it has taken to begin.
    delays: Vec<Duration>,
}

impl Gathering {
    pub(super) fn new(plan: Plan) -> Self {
        let (now, worth_moving) = (Instant::now(), LEAST_LOSS.max(MOVE * plan.ranks as u32));
        Self {
            home: None,
            pause: Backoff::default(),
            began: now,
            ended: now,
            work: Duration::ZERO,
            credit: worth_moving,
            worth_moving,
            delays: vec![Duration::ZERO; plan.workers],
        }
    }

    /// A worker has finished its share of the batch.
    pub(super) fn note(&mut self, worker: usize, span: Span) {
        self.ended = self.ended.max(span.end);
        self.work += span.end - span.start;
        self.delays[worker] += span.start - self.began;
    }

    /// Begins a batch, and gives the worker that is to run all of it, if one is.
    pub(super) fn next_batch(&mut self, now: Instant) -> Option<usize> {
        let (took, allowed) = (self.ended - self.began, self.credit + self.work);
        if self.home.is_some() {
            if !self.pause.is_on(now) {
                self.spread();
            }
        } else if took > allowed {
            self.pause.begin(now, took - allowed + self.worth_moving);
            self.home = (0..self.delays.len()).min_by_key(|&worker| self.delays[worker]);
        } else {
            self.credit = (allowed - took).min(2 * self.worth_moving);
        }
        (self.began, self.ended, self.work) = (now, now, Duration::ZERO);
        self.home
    }

    /// If the batch runs on one worker and has lasted for longer than `limit`, ends the gathering
    /// and gives that worker.
    pub(super) fn end_if_longer(&mut self, limit: Duration) -> Option<usize> {
        let home = self.home.filter(|_| self.began.elapsed() > limit)?;
        self.spread();
        self.began = Instant::now();
        Some(home)
    }

    fn spread(&mut self) {
        (self.home, self.credit) = (None, self.worth_moving);
        self.delays.fill(Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 batches are gathered, and where, if each of two workers has `work` to do and
    /// the first begins `late`.
    fn gathered(work: Duration, late: Duration) -> (usize, Option<usize>) {
        let (mut gathering, mut now) = (Gathering::new(Plan::new(8, 2, 0)), Instant::now());
        let mut homes = Vec::new();
        for _ in 0..1000 {
            let spans = match gathering.next_batch(now).inspect(|&home| homes.push(home)) {
                Some(home) => vec![(home, now..now + 2 * work)],
                None => vec![(1, now..now + work), (0, now + late..now + late + work)],
            };
            for (worker, span) in spans {
                now = span.end;
                gathering.note(worker, span);
            }
        }
        (homes.len(), homes.into_iter().min())
    }

    #[test]
    fn ranks_gather_on_the_promptest_core_only_while_the_others_lose_time() {
        let us = Duration::from_micros;
        assert_eq!(gathered(us(100), us(30)), (0, None));
        assert_eq!(gathered(us(50_000), us(3000)), (0, None));
        assert!(matches!(gathered(us(10), us(3000)), (990.., Some(1))));
    }
}
