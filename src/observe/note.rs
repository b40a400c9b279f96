//! What is wrong on one rank, as it is noted during a run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::{FindingKind, UserCall};
use crate::sim::{Instant, WorldRank};

/// A rank keeps this many different notes of one kind.
const MOST_OF_A_KIND: usize = 32;

/// A message in which ranks and calls stay separate from the words, so that findings can be grouped
/// by rank and calls get their source lines:
/// `Text::from("conflicts with ").call(put).words(" of ").rank(origin)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Text {
    pub parts: Vec<Part>,
    /// One for each [`Part::Rank`].
    pub ranks: Vec<WorldRank>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Words(Cow<'static, str>),
    Rank,
    Call(UserCall),
}

impl<T: Into<Cow<'static, str>>> From<T> for Text {
    fn from(words: T) -> Self {
        Self::default().words(words)
    }
}

impl Text {
    pub(crate) fn words(mut self, words: impl Into<Cow<'static, str>>) -> Self {
        self.parts.push(Part::Words(words.into()));
        self
    }

    /// Adds a rank. It reads `rank 3`, or `rank+1` for a group.
    pub(crate) fn rank(mut self, rank: WorldRank) -> Self {
        self.parts.push(Part::Rank);
        self.ranks.push(rank);
        self
    }

    /// Adds a call. It reads `MPI_Put at halo.c:12`.
    pub(crate) fn call(mut self, call: UserCall) -> Self {
        self.parts.push(Part::Call(call));
        self
    }
}

/// A finding of one rank.
#[derive(Clone, Debug)]
pub(crate) struct Note {
    pub kind: FindingKind,
    /// The rank that it is about.
    pub rank: WorldRank,
    pub call: UserCall,
    pub at: Instant,
    /// It follows "rank 3 in MPI_Recv: ". Leave out what differs between ranks and is not needed.
    pub text: Text,
}

/// The notes of a run. Any thread may add one, and what is kept does not depend on their order.
#[derive(Debug, Default)]
pub(crate) struct Notebook {
    notes: Mutex<BTreeMap<(WorldRank, FindingKind), OfOneKind>>,
    ignored: Vec<FindingKind>,
}

type OfOneKind = BTreeMap<(UserCall, Text), Instant>;

impl Notebook {
    /// It keeps no note of the `ignored` kinds.
    pub(crate) fn new(ignored: &[FindingKind]) -> Self {
        Self { notes: Mutex::default(), ignored: ignored.into() }
    }

    pub(crate) fn ignores(&self, kind: FindingKind) -> bool {
        self.ignored.contains(&kind)
    }

    /// A note that is there already keeps its earliest time.
    #[cold]
    pub(crate) fn add(&self, Note { kind, rank, call, at, text }: Note) {
        if self.ignores(kind) {
            return;
        }
        let mut all = self.notes.lock();
        let notes = all.entry((rank, kind)).or_default();
        notes.entry((call, text)).and_modify(|first| *first = at.min(*first)).or_insert(at);
        if notes.len() > MOST_OF_A_KIND {
            notes.pop_last();
        }
    }

    pub(crate) fn take(&self) -> Vec<Note> {
        let flatten = |((rank, kind), notes): (_, OfOneKind)| {
            notes.into_iter().map(move |((call, text), at)| Note { kind, rank, call, at, text })
        };
        std::mem::take(&mut *self.notes.lock()).into_iter().flat_map(flatten).collect()
    }
}
