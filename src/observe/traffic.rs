//! Who sent how much to whom.

use rustc_hash::FxHashMap;

/// The point-to-point messages of a run, those inside collectives included. What the hardware's
/// collectives carry is not among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    ranks: usize,
    pairs: Vec<Pair>,
}

/// All that one rank of the world sent to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pair {
    /// The sender.
    pub from: usize,
    /// The receiver.
    pub to: usize,
    /// How many messages.
    pub messages: u64,
    /// Their bytes in all.
    pub bytes: u64,
}

impl Traffic {
    /// How many ranks the run had.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The pairs that had a message, in the order of their senders, then their receivers.
    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }
}

/// Traffic while it is being counted.
#[derive(Debug, Default)]
pub(crate) struct Ledger(FxHashMap<(u32, u32), (u64, u64)>);

impl Ledger {
    #[inline(never)]
    pub(crate) fn add(&mut self, from: u32, to: u32, bytes: usize) {
        let totals = self.0.entry((from, to)).or_default();
        *totals = (totals.0 + 1, totals.1 + bytes as u64);
    }

    pub(crate) fn close(self, ranks: usize) -> Traffic {
        let pair = |((from, to), (messages, bytes))| Pair {
            from: from as usize,
            to: to as usize,
            messages,
            bytes,
        };
        let mut pairs: Vec<Pair> = self.0.into_iter().map(pair).collect();
        pairs.sort_unstable_by_key(|pair| (pair.from, pair.to));
        Traffic { ranks, pairs }
    }
}
