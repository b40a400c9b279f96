//! Comparing the ranks' calls of each collective, outside the emulated machine. They must agree
//! in order, root, operation and type signature (MPI 4.1, sections 6.1 and 6.14).

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::mpi::{BlockType, BlockTypes, CollectiveCall, CollectiveChecker, Group};
use crate::observe::{FindingKind, Note, Ranks, Text, UserCall};
use crate::sim::{Instant, WorldRank};

/// The collectives that some of their ranks have called and others not yet, by context.
#[derive(Default)]
pub(super) struct CollectiveLog(Mutex<BTreeMap<u64, CommCalls>>);

/// The calls on one communicator that are yet to be compared.
struct CommCalls {
    group: Group,
    open: BTreeMap<u64, Vec<CollectiveCall>>,
    /// The first collective whose calls disagree. Those after it mostly do so because of it.
    first_error: Option<(u64, Vec<Note>)>,
}

/// The first collective of a communicator that some of its ranks never called.
pub(super) struct Absence {
    pub present: Vec<(WorldRank, UserCall, Instant)>,
    /// Ranks of the world, in order.
    pub missing: Vec<usize>,
}

impl Absence {
    pub(super) fn note(&self, kind: FindingKind, notes: &mut Vec<Note>) {
        let text = Text::from(format!("{} never joined this collective", Ranks(&self.missing)));
        let note = |&(rank, call, at): &_| Note { kind, rank, call, at, text: text.clone() };
        notes.extend(self.present.iter().map(note));
    }
}

impl CollectiveChecker for CollectiveLog {
    fn declare(
        &self,
        context: u64,
        sequence: u64,
        members: &dyn Fn() -> Group,
        declared: CollectiveCall,
    ) {
        let mut comms = self.0.lock();
        let open = || CommCalls { group: members(), open: BTreeMap::new(), first_error: None };
        let comm = comms.entry(context).or_insert_with(open);
        let calls = comm.open.entry(sequence).or_default();
        calls.push(declared);
        if calls.len() == comm.group.size() {
            let mut calls = comm.open.remove(&sequence).unwrap_or_default();
            comm.compare(sequence, &mut calls);
            if comm.open.is_empty() && comm.first_error.is_none() {
                comms.remove(&context);
            }
        }
    }
}

impl CollectiveLog {
    /// Notes the calls that disagree, and gives those that are missing.
    pub(super) fn close(&self, notes: &mut Vec<Note>) -> Vec<Absence> {
        let mut absences = Vec::new();
        for mut comm in std::mem::take(&mut *self.0.lock()).into_values() {
            let mut open = std::mem::take(&mut comm.open);
            open.iter_mut().for_each(|(&sequence, calls)| comm.compare(sequence, calls));
            let group = &comm.group;
            if let Some((_, first_error)) = comm.first_error {
                notes.extend(first_error);
            } else if let Some((_, calls)) = open.pop_first() {
                let is_missing =
                    |rank: &usize| calls.binary_search_by_key(rank, |it| it.rank).is_err();
                let missing = (0..group.size()).filter(is_missing);
                let mut missing: Vec<_> =
                    missing.map(|rank| group.world_rank(rank).index()).collect();
                missing.sort_unstable();
                let present = calls.iter().map(|it| (group.world_rank(it.rank), it.call, it.at));
                absences.push(Absence { present: present.collect(), missing });
            }
        }
        absences
    }
}

impl CommCalls {
    fn compare(&mut self, sequence: u64, calls: &mut [CollectiveCall]) {
        calls.sort_by_key(|call| call.rank);
        if self.first_error.as_ref().is_some_and(|(first, _)| *first < sequence) {
            return;
        }
        let note = |Mismatch { own, other, own_text, other_text }| {
            let text =
                Text::from(format!("{own_text}, but ")).rank(self.group.world_rank(other.rank));
            let text = match other_text {
                None => text.words(" calls ").call(other.call),
                Some(other_text) if own.call == other.call => text.words(format!(" {other_text}")),
                Some(other_text) => text.words(format!(" {other_text} in ")).call(other.call),
            };
            let (kind, rank) = (FindingKind::CollectiveMismatch, self.group.world_rank(own.rank));
            Note { kind, rank, call: own.call, at: own.at, text }
        };
        let notes: Vec<Note> = mismatches(sequence, calls).into_iter().map(note).collect();
        if !notes.is_empty() {
            self.first_error = Some((sequence, notes));
        }
    }
}

/// Two calls that disagree, and what each of them gives. Without `other_text`, they are different
/// collectives altogether.
struct Mismatch<'a> {
    own: &'a CollectiveCall,
    other: &'a CollectiveCall,
    own_text: String,
    other_text: Option<String>,
}

/// The disagreements of the first kind that there are any of.
fn mismatches(sequence: u64, calls: &[CollectiveCall]) -> Vec<Mismatch<'_>> {
    let number = sequence + 1;
    let mut found = minority(
        calls,
        |it| Some(it.call.name),
        |_, _| (format!("this is its collective number {number} on the communicator"), None),
    );
    if found.is_empty() {
        found = minority(
            calls,
            |it| it.signature.root,
            |own, other| (format!("the root is {own}"), Some(format!("gives {other}"))),
        );
    }
    if found.is_empty() {
        found = minority(
            calls,
            |it| it.signature.operation.as_ref(),
            |own, other| (format!("the operation is {own}"), Some(format!("gives {other}"))),
        );
    }
    let is_listed = |blocks: &BlockTypes| matches!(blocks, BlockTypes::Listed(..));
    if !found.is_empty() {
        found
    } else if calls
        .iter()
        .any(|it| is_listed(&it.signature.sends) || is_listed(&it.signature.receives))
    {
        unequal_pairs(calls)
    } else {
        unequal_blocks(calls)
    }
}

/// The calls whose `term` is not that of the majority.
fn minority<'a, T: PartialEq + Copy>(
    calls: &'a [CollectiveCall],
    term: impl Fn(&'a CollectiveCall) -> Option<T>,
    words: impl Fn(T, T) -> (String, Option<String>),
) -> Vec<Mismatch<'a>> {
    let given = calls.iter().filter_map(|call| Some((call, term(call)?)));
    let Some((other, usual)) = majority(given.clone(), |a, b| a.1 == b.1) else {
        return Vec::new();
    };
    let mismatch = |(own, given)| {
        let (own_text, other_text) = words(given, usual);
        Mismatch { own, other, own_text, other_text }
    };
    given.filter(|(_, given)| *given != usual).map(mismatch).collect()
}

/// The first of the items that more than half are like, or else the first of all (Boyer and Moore).
fn majority<T: Copy>(
    items: impl Iterator<Item = T> + Clone,
    same: impl Fn(T, T) -> bool,
) -> Option<T> {
    let first = items.clone().next()?;
    let (candidate, _) = items.clone().fold((first, 0), |(candidate, lead), item| match lead {
        0 => (item, 1),
        _ => (candidate, if same(candidate, item) { lead + 1 } else { lead - 1 }),
    });
    let mut alike = items.clone().filter(|&item| same(candidate, item));
    let (earliest, others) = (alike.next(), alike.count());
    earliest.filter(|_| 2 * (others + 1) > items.count()).or(Some(first))
}

/// Where no rank lists its counts, all blocks are alike.
fn unequal_blocks(calls: &[CollectiveCall]) -> Vec<Mismatch<'_>> {
    let blocks = calls.iter().flat_map(|call| {
        let both = [&call.signature.sends, &call.signature.receives];
        both.into_iter().filter_map(move |blocks| Some((call, blocks.of(0)?)))
    });
    let Some((other, usual)) = majority(blocks.clone(), |a, b| agree(a.1, b.1)) else {
        return Vec::new();
    };
    let mismatch = |(own, given): (_, BlockType)| Mismatch {
        own,
        other,
        own_text: format!("it gives {}", describe(given)),
        other_text: Some(format!("gives {}", describe(usual))),
    };
    blocks.filter(|(_, given)| !agree(*given, usual)).map(mismatch).collect()
}

/// For each receiver, the first sender that it disagrees with.
fn unequal_pairs(calls: &[CollectiveCall]) -> Vec<Mismatch<'_>> {
    let senders: Vec<_> =
        calls.iter().filter(|it| !matches!(it.signature.sends, BlockTypes::Nothing)).collect();
    let receivers = calls.iter().filter(|it| !matches!(it.signature.receives, BlockTypes::Nothing));
    let mismatch = |own: &CollectiveCall, other: &CollectiveCall| {
        let expected = own.signature.receives.of(other.rank)?;
        let sent = other.signature.sends.of(own.rank).filter(|&sent| !agree(sent, expected))?;
        Some((
            format!("it expects {}", describe(expected)),
            Some(format!("sends {}", describe(sent))),
        ))
    };
    let first = |own| {
        senders.iter().find_map(|&other| {
            mismatch(own, other).map(|(own_text, other_text)| Mismatch {
                own,
                other,
                own_text,
                other_text,
            })
        })
    };
    receivers.filter_map(first).collect()
}

fn agree(a: BlockType, b: BlockType) -> bool {
    a.bytes == b.bytes && a.element.clash(b.element, a.bytes).is_none()
}

fn describe(BlockType { bytes, element }: BlockType) -> String {
    element.describe(bytes)
}
