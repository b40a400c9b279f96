//! The target's half of the RMA checker: it finds the conflicts among the accesses that come to one
//! rank's part of a window, and between them and that rank's own stores (MPI 4.1, section 12.7).
//!
//! Two accesses are reported only if neither was complete when the other was made. Nothing can
//! have ordered those, so the report does not depend on knowing how ranks synchronise.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::observe::{FindingKind, Note, Notebook, Text};
use crate::protocol::{AccessInfo, Epoch, Observation, Observer, RankState, Segments, Usage};
use crate::sim::{Instant, WindowId, WorldRank};

/// An access, or its buffer, is compared with this many before it.
pub(super) const HISTORY: usize = 256;

/// One rank's checkers, which observe its progress engine.
#[derive(Default)]
pub(super) struct TargetCheckers(pub FxHashMap<WindowId, TargetChecker>);

impl Observer for TargetCheckers {
    fn observe(&mut self, _: &RankState, observation: &Observation<'_>) {
        match *observation {
            Observation::BeforeAccess { info, memory } => {
                if let Some(checker) = self.0.get_mut(&info.batch.window) {
                    checker.before(info, memory);
                }
            }
            Observation::AfterAccess { info, memory } => {
                if let Some(checker) = self.0.get_mut(&info.batch.window) {
                    checker.after(info, memory);
                }
            }
            Observation::BatchCompleted(batch, at) => {
                let history = self.0.get_mut(&batch.window).map(|checker| &mut checker.history);
                for old in history.into_iter().flatten().filter(|old| old.info.batch == batch) {
                    old.completed = at;
                }
            }
            Observation::WindowFreed(window) => drop(self.0.remove(&window)),
            _ => {}
        }
    }
}

pub(super) struct TargetChecker {
    rank: WorldRank,
    notebook: Arc<Notebook>,
    /// Each access is atomic, and one rank's keep their order, as in a Rust window.
    is_ordered: bool,
    history: VecDeque<PastAccess>,
    fences: u64,
    /// The memory as it would be if its rank had not stored to it since it last entered a fence.
    shadow: Option<Vec<u8>>,
    /// What the rank is known to have stored to since then.
    stored: Vec<Range<usize>>,
    /// What it stored to in the epoch before. Accesses of that epoch may still arrive.
    stored_before: Segments,
    /// When the latest access that has come was made.
    last_access: Option<Instant>,
    /// If the rank's memory has ended, and no access has come since: what to say of it.
    lost: Option<Note>,
}

struct PastAccess {
    info: AccessInfo,
    /// When its origin knew it to be complete. A fence or a `complete` leaves it at never, since
    /// there the epoch decides.
    completed: Instant,
}

impl TargetChecker {
    pub(super) fn new(rank: WorldRank, notebook: Arc<Notebook>, is_ordered: bool) -> Self {
        let (history, fences, shadow, stored, stored_before, last_access, lost) =
            Default::default();
        Self {
            rank,
            notebook,
            is_ordered,
            history,
            fences,
            shadow,
            stored,
            stored_before,
            last_access,
            lost,
        }
    }

    /// An access is about to take effect on `memory`.
    fn before(&mut self, new: &AccessInfo, memory: &[u8]) {
        self.last_access = self.last_access.max(Some(new.at));
        self.report_lost(FindingKind::BufferFreed, ", and is accessed afterwards");
        for PastAccess { info: old, .. } in self.history.iter().filter(|it| self.conflict(it, new))
        {
            let text = Text::from("its access to the window of ").rank(self.rank);
            let text = text.words(" conflicts with ").call(old.call);
            self.report(
                new,
                match old.batch.origin == new.batch.origin {
                    true => text.words(", its own; complete one before making the other"),
                    false => text.words(" of ").rank(old.batch.origin).words(
                        "; put them in two epochs or under exclusive locks, or accumulate in both",
                    ),
                },
            );
        }
        if self.fences > 0 && new.epoch == Epoch::Fence(self.fences - 1) {
            self.compare_with_stores(new);
        }
        if new.usage.writes() {
            new.segments.iter().for_each(|segment| self.find_stores(memory, segment));
        }
    }

    /// An access has taken effect on `memory`.
    fn after(&mut self, info: &AccessInfo, memory: &[u8]) {
        for segment in info.segments.iter().filter(|_| info.usage.writes()) {
            if let Some(copy) = self.shadow.as_mut().and_then(|it| it.get_mut(segment.clone())) {
                copy.copy_from_slice(&memory[segment]);
            }
        }
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(PastAccess { info: info.clone(), completed: Instant::NEVER });
    }

    /// The rank enters a fence. If it `has_sent` anything since the last, a message may have put
    /// its stores before the others' accesses, so they are not held against it.
    pub(super) fn enter_fence(&mut self, memory: Option<&[u8]>, has_sent: bool) {
        if let Some(memory) = memory {
            self.find_stores(memory, 0..memory.len());
            memory.clone_into(self.shadow.get_or_insert_default());
        }
        let stored = std::mem::take(&mut self.stored);
        self.stored_before = if has_sent { Segments::default() } else { Segments::new(stored) };
        for old in self.history.iter().filter(|old| old.info.epoch == Epoch::Fence(self.fences)) {
            self.compare_with_stores(&old.info);
        }
        self.fences += 1;
    }

    /// The rank's memory, which was there at `seen`, has ended, as `note` says. `is_at_once` is
    /// whether it did so before the rank's first call after making the window.
    #[cfg(feature = "cli")]
    pub(super) fn lose_memory(&mut self, note: Note, seen: Instant, is_at_once: bool) {
        self.lost = Some(note);
        if self.last_access > Some(seen) {
            self.report_lost(FindingKind::BufferFreed, ", and is accessed afterwards");
        } else if is_at_once {
            self.report_lost(
                FindingKind::BufferFreed,
                ", the first call after the window was made",
            );
        }
    }

    /// No access can come any more.
    pub(super) fn close(&mut self) {
        self.report_lost(FindingKind::WindowFreedLate, "; free the window first");
    }

    fn report_lost(&mut self, kind: FindingKind, words: &'static str) {
        if let Some(note) = self.lost.take() {
            self.notebook.add(Note { kind, text: note.text.words(words), ..note });
        }
    }

    /// All the origins that the rank has posted to have completed.
    pub(super) fn end_exposure_epoch(&mut self) {
        self.history.retain(|old| old.info.epoch != Epoch::Started);
    }

    fn conflict(&self, PastAccess { info: old, completed }: &PastAccess, new: &AccessInfo) -> bool {
        let is_possible = match (old.batch.origin == new.batch.origin, new.epoch) {
            (true, _) => !self.is_ordered,
            (false, Epoch::ExclusiveLock) => false,
            // Under locks, a program may well poll with gets.
            (false, Epoch::SharedLock) if self.is_ordered => {
                [old.usage, new.usage] == [Usage::Writes; 2]
            }
            (false, _) => true,
        };
        is_possible
            && old.epoch == new.epoch
            && old.usage.clashes(new.usage)
            && *completed > new.at
            && old.segments.overlaps(&new.segments)
    }

    /// Notes the bytes of `segment` in which `memory` differs from its shadow.
    fn find_stores(&mut self, memory: &[u8], segment: Range<usize>) {
        let shadow = self.shadow.as_ref().and_then(|shadow| shadow.get(segment.clone()));
        let Some(shadow) = shadow.filter(|it| **it != memory[segment.clone()]) else { return };
        for (at, _) in segment.zip(shadow).filter(|&(at, &was)| memory[at] != was) {
            match self.stored.last_mut() {
                Some(last) if last.end == at => last.end += 1,
                _ => self.stored.push(at..at + 1),
            }
        }
    }

    fn compare_with_stores(&self, access: &AccessInfo) {
        if access.segments.overlaps(&self.stored_before) {
            let text = Text::default().rank(self.rank).words(
                " stores to the same bytes of its window between the same two fences; put a fence \
                 between the store and the access",
            );
            self.report(access, text);
        }
    }

    fn report(&self, &AccessInfo { batch, call, at, .. }: &AccessInfo, text: Text) {
        let rank = batch.origin;
        self.notebook.add(Note { kind: FindingKind::AccessConflict, rank, call, at, text });
    }
}
