//! What a rank tells the diagnosis. None of it takes virtual time or sends a message.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Blocks, Comm, Group, Process};
use crate::observe::{FindingKind, Note, Notebook, Text, UserCall};
use crate::protocol::{ElementType, Header};
use crate::sim::{Instant, WorldRank};

/// Compares the calls of collectives, in a run that is checked.
pub(crate) trait CollectiveChecker: Send + Sync {
    /// One of the `members` makes the collective call number `sequence` on `context`.
    fn declare(
        &self,
        context: u64,
        sequence: u64,
        members: &dyn Fn() -> Group,
        declared: CollectiveCall,
    );
}

/// One rank's call of a collective.
#[derive(Debug)]
pub(crate) struct CollectiveCall {
    /// Its position among the members.
    pub rank: usize,
    pub call: UserCall,
    pub at: Instant,
    pub signature: CallSignature,
}

/// The arguments of a collective that the ranks must agree on (MPI 4.1, section 6.1).
#[derive(Debug, Default)]
pub(crate) struct CallSignature {
    pub root: Option<usize>,
    pub operation: Option<String>,
    pub sends: BlockTypes,
    pub receives: BlockTypes,
}

/// The blocks that a rank sends to others, or expects from them.
#[derive(Debug, Default)]
pub(crate) enum BlockTypes {
    #[default]
    Nothing,
    /// The same for every rank that it deals with.
    Each(BlockType),
    /// Their lengths by rank, and each rank at which their type changes, with the new type.
    Listed(Blocks, Vec<(usize, &'static ElementType)>),
}

impl BlockTypes {
    /// The block for a rank, or from it.
    pub(crate) fn of(&self, peer: usize) -> Option<BlockType> {
        match self {
            Self::Nothing => None,
            Self::Each(block_type) => Some(*block_type),
            Self::Listed(blocks, types) => (peer < blocks.listed_count()?).then(|| {
                let (_, element) = types[types.partition_point(|it| it.0 <= peer) - 1];
                BlockType { bytes: blocks.of(peer).len(), element }
            }),
        }
    }
}

/// The length and the type signature of one block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockType {
    pub bytes: usize,
    pub element: &'static ElementType,
}

impl CallSignature {
    pub(crate) fn moving(sends: BlockTypes, receives: BlockTypes) -> Self {
        Self { sends, receives, ..Self::default() }
    }

    pub(crate) fn root(self, root: usize) -> Self {
        Self { root: Some(root), ..self }
    }

    pub(crate) fn operation(self, name: String) -> Self {
        Self { operation: Some(name), ..self }
    }
}

/// One rank's link to the run's findings, and to the checker of collectives.
#[derive(Default)]
pub(crate) struct RankChecks {
    rank: WorldRank,
    notebook: Arc<Notebook>,
    /// Present if the run is checked.
    checker: Option<Arc<dyn CollectiveChecker>>,
    /// How many collectives it has declared in each context.
    sequences: RefCell<FxHashMap<u64, u64>>,
    /// How many in all, with those of communicators that are gone.
    declared: Cell<u64>,
}

impl RankChecks {
    pub(super) fn has_checker(&self) -> bool {
        self.checker.is_some()
    }

    pub(crate) fn new(
        rank: WorldRank,
        notebook: Arc<Notebook>,
        checker: Option<Arc<dyn CollectiveChecker>>,
    ) -> Self {
        Self { rank, notebook, checker, sequences: RefCell::default(), declared: Cell::new(0) }
    }

    /// The communicator of that context has been freed.
    pub(super) fn forget(&self, context: u64) {
        if self.checker.is_some() {
            self.sequences.borrow_mut().remove(&context);
        }
    }
}

impl Process {
    /// Whether the checks that cost something are on.
    #[inline]
    pub(crate) fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// Whether the user has left a kind of finding out.
    #[cfg(feature = "cli")]
    pub(crate) fn ignores(&self, kind: FindingKind) -> bool {
        self.checks.notebook.ignores(kind)
    }

    /// Records a finding about the call that the rank is in.
    pub(crate) fn note(&self, kind: FindingKind, text: impl Into<Text>) {
        let (call, at) = self.moment();
        self.note_of((call, at), kind, text);
    }

    /// Records a finding about an earlier [`Self::moment`].
    pub(crate) fn note_of(&self, (call, at): Moment, kind: FindingKind, text: impl Into<Text>) {
        self.checks.notebook.add(Note {
            kind,
            rank: self.checks.rank,
            call,
            at,
            text: text.into(),
        });
    }

    /// Notes a message that was delivered, as a real MPI would, although its type is another
    /// (MPI 4.1, section 3.3.1).
    #[inline]
    pub(super) fn compare_types(
        &self,
        header: &Header,
        sender: Option<WorldRank>,
        expected: &ElementType,
    ) {
        if let Some(names) = header.element.clash(expected, header.length) {
            self.note_clash(sender, names);
        }
    }

    #[cold]
    fn note_clash(&self, sender: Option<WorldRank>, [sent, expected]: [&str; 2]) {
        let text = sender.map_or_else(|| Text::from("the sender"), |it| Text::default().rank(it));
        let words = format!(" sent {sent}, and the receive expects {expected}");
        self.note(FindingKind::TypeMismatch, text.words(words));
    }

    /// In a checked run, a number that grows whenever the rank sends or joins a collective.
    pub(super) fn communications(&self) -> u64 {
        self.endpoint().sent() + self.checks.declared.get()
    }

    /// The user's call and the rank's clock.
    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        let mut endpoint = self.endpoint();
        (endpoint.entered(), endpoint.clock())
    }
}

/// A call, and when it was made.
pub(crate) type Moment = (UserCall, Instant);

impl Comm {
    /// [`Process::is_checked`].
    #[inline]
    pub(crate) fn is_checked(&self) -> bool {
        self.process.is_checked()
    }

    /// The state that all the rank's communicators share.
    #[inline]
    pub(crate) fn process(&self) -> &Process {
        &self.process
    }

    /// For findings that are made elsewhere than on the rank.
    pub(crate) fn notebook(&self) -> Arc<Notebook> {
        self.process.checks.notebook.clone()
    }

    /// Has a collective compared with the other ranks' calls, if the run is checked. Only the
    /// first that a user's call declares counts, so the collectives that it is made of do not.
    #[inline]
    pub(crate) fn declare(&self, name: &'static str, signature: impl FnOnce() -> CallSignature) {
        if self.is_checked() {
            self.submit(name, signature());
        }
    }

    #[cold]
    fn submit(&self, name: &'static str, signature: CallSignature) {
        let RankChecks { checker: Some(checker), sequences, .. } = &self.process.checks else {
            return;
        };
        let (mut call, at) = self.process.moment();
        if call.name.is_empty() {
            call.name = name;
        } else if !self.process.endpoint().declare() {
            return;
        }
        let mut declared = CollectiveCall { rank: self.rank, call, at, signature };
        let mut groups = [&self.group, &self.peers];
        if self.is_inter() {
            // Each group has a view of its own of the root and the counts.
            declared.signature = CallSignature {
                operation: declared.signature.operation,
                ..CallSignature::default()
            };
            if self.peers.world_rank(0) < self.group.world_rank(0) {
                groups.reverse();
                declared.rank += self.peers.size();
            }
        }
        let members = || match self.is_inter() {
            true => Group::listing(groups[0].world_ranks().chain(groups[1].world_ranks())),
            false => self.group(),
        };
        let mut sequences = sequences.borrow_mut();
        let sequence = sequences.entry(self.context).or_default();
        checker.declare(self.context, *sequence, &members, declared);
        *sequence += 1;
        self.process.checks.declared.update(|count| count + 1);
    }
}
