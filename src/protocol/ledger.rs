//! The host memory that eager messages hold until they are received, and its limit. The data of RMA
//! operations has a second ledger of this kind.
//!
//! Over the limit, a standard send is not buffered: it goes by rendezvous, and so waits for its
//! receive. A correct program allows that of any send (MPI 4.1, section 3.4).
//!
//! That changes times, so the total must not depend on how far ranks have run ahead on the host.
//! Each rank dates its entries by its own clock, and a reader counts only those that all ranks have
//! passed. A rank that receives about as much as it sends makes no entry at all.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::sim::{Duration, Instant};

/// The most that a rank's balance may change before the rank enters it.
const WIDEST_MARGIN: usize = 1 << 20;
/// Entries are summed over periods at least this long, so that a reader has few to add.
const SHORTEST_PERIOD: Duration = Duration::from_micros(2);

/// The bytes that all ranks have sent eagerly, less those that they have received so.
#[derive(Debug)]
pub(crate) struct BufferLedger {
    limit: usize,
    margin: usize,
    /// The limit, and all that the ranks may have received without entering it.
    threshold: usize,
    /// In picoseconds. No rank's clock is this far behind the event loop.
    period: u64,
    entries: Mutex<Entries>,
}

#[derive(Debug, Default)]
struct Entries {
    /// The sum of those that every reader counts.
    old: isize,
    /// By the number of their period.
    recent: BTreeMap<u64, isize>,
}

impl BufferLedger {
    /// `lookahead` is how far the clock of a rank that runs can be behind the event loop.
    pub(crate) fn new(limit: usize, ranks: usize, lookahead: Duration) -> Self {
        let margin = (limit / ranks / 2).min(WIDEST_MARGIN);
        let threshold = limit.saturating_add(margin * ranks);
        let period = (lookahead * 2).max(SHORTEST_PERIOD).as_picos();
        Self { limit, margin, threshold, period, entries: Mutex::default() }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// How far a rank's balance may move either way before the rank must enter the change.
    pub(super) fn margin(&self) -> isize {
        self.margin as isize
    }

    pub(super) fn enter(&self, at: Instant, change: isize) {
        *self.entries.lock().recent.entry(at.as_picos() / self.period).or_default() += change;
    }

    /// Whether messages certainly held more than the limit shortly before `now`, which the event
    /// loop must have reached. If not, they held at most twice the limit.
    pub(super) fn is_over_limit(&self, now: Instant) -> bool {
        let end = (now.as_picos() / self.period).saturating_sub(1);
        let Entries { old, recent } = &mut *self.entries.lock();
        // Another reader's clock may be a period behind this one's.
        while let Some(first) = recent.first_entry().filter(|first| first.key() + 2 < end) {
            *old += first.remove();
        }
        let total = *old + recent.range(..end).map(|(_, change)| change).sum::<isize>();
        usize::try_from(total).is_ok_and(|total| total > self.threshold)
    }
}
