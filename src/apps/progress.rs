//! How far a program has come, for another thread to show.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count of finished steps. One rank writes it, and no rank reads it.
#[derive(Debug)]
pub struct Progress {
    done: AtomicU64,
    total: u64,
}

impl Progress {
    /// None done of `total`.
    pub fn new(total: u64) -> Self {
        Self { done: AtomicU64::new(0), total }
    }

    /// Counts one step. With a single writer this needs no locked instruction.
    pub fn advance(&self) {
        self.done.store(self.done() + 1, Relaxed);
    }

    /// Counts from zero again, between two runs.
    pub fn restart(&self) {
        self.done.store(0, Relaxed);
    }

    /// The steps finished so far.
    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    /// The steps in all.
    pub fn total(&self) -> u64 {
        self.total
    }
}
