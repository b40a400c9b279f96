//! Who sent how much to whom.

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
    pub(crate) fn new(ranks: usize, pairs: Vec<Pair>) -> Self {
        Self { ranks, pairs }
    }

    /// Traffic that another process has recorded, from each pair's sender, receiver, messages and
    /// bytes. `None` if one names a rank that the run did not have.
    #[doc(hidden)]
    pub fn from_pairs(ranks: usize, pairs: &[[u64; 4]]) -> Option<Self> {
        let pair = |&[from, to, messages, bytes]: &[u64; 4]| {
            let pair = Pair { from: from as usize, to: to as usize, messages, bytes };
            (from.max(to) < ranks as u64).then_some(pair)
        };
        Some(Self::new(ranks, pairs.iter().map(pair).collect::<Option<_>>()?))
    }

    /// How many ranks the run had.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The pairs that had a message, in the order of their senders, then their receivers.
    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }
}
