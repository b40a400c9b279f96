//! A long list of requests in the order of their completion (MPI 4.1, section 3.7.5).
//!
//! A loop that completes `n` requests one by one makes `n` calls. If each looked at every request,
//! the loop would cost `n` squared. So the protocol reports the completions of the listed requests,
//! and a call looks only at those.

use std::collections::{BTreeMap, BTreeSet};

use super::{Awaited, Process};
use crate::error::Result;
use crate::protocol::Watcher;
use crate::sim::{Instant, RequestId};

#[derive(Default)]
pub(crate) struct CompletionQueue {
    /// By position in the list.
    entries: Vec<Entry>,
    /// The positions of those whose time of completion is known, the earliest first.
    known: BTreeSet<(Instant, usize)>,
    /// The positions of the others.
    open: BTreeMap<RequestId, usize>,
    irregular: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Inactive,
    Known(Instant, Option<RequestId>),
    Open(RequestId),
    /// It has several parts, or is listed twice.
    Irregular,
}

impl Entry {
    fn of(process: &Process, request: Listed) -> Self {
        match request {
            Listed::Inactive => Self::Inactive,
            Listed::Active(awaited) => match awaited.single() {
                None => Self::Irregular,
                Some(None) => Self::Known(Instant::START, None),
                Some(Some(id)) => match process.endpoint().done_at(id) {
                    Instant::NEVER => Self::Open(id),
                    at => Self::Known(at, Some(id)),
                },
            },
            Listed::Generalized => Self::Irregular,
        }
    }
}

/// What a position of the list holds.
#[derive(Clone, Copy)]
pub(crate) enum Listed {
    Inactive,
    Active(Awaited),
    /// The program itself completes it.
    Generalized,
}

impl CompletionQueue {
    /// Forgets what a position has held.
    pub(crate) fn clear(&mut self, position: usize) {
        let Some(entry) = self.entries.get_mut(position) else { return };
        match std::mem::replace(entry, Entry::Inactive) {
            Entry::Inactive => {}
            Entry::Known(at, _) => _ = self.known.remove(&(at, position)),
            Entry::Open(id) => _ = self.open.remove(&id),
            Entry::Irregular => self.irregular -= 1,
        }
    }

    /// Says what a position holds now, and gives whether that is a change. Clear the position that
    /// a request has moved from first.
    pub(crate) fn set(&mut self, process: &Process, position: usize, request: Listed) -> bool {
        self.entries.resize(self.entries.len().max(position + 1), Entry::Inactive);
        let mut entry = Entry::of(process, request);
        if entry == self.entries[position] {
            return false;
        }
        self.clear(position);
        match entry {
            Entry::Inactive => {}
            Entry::Known(at, _) => _ = self.known.insert((at, position)),
            Entry::Open(id) if !self.open.contains_key(&id) => {
                self.open.insert(id, position);
                process.endpoint().watch(id, Watcher::List);
            }
            Entry::Open(_) | Entry::Irregular => {
                (entry, self.irregular) = (Entry::Irregular, self.irregular + 1);
            }
        }
        self.entries[position] = entry;
        true
    }

    /// Clears the position of a request that has just completed, and gives it, if it has one.
    pub(crate) fn take(&mut self, completed: RequestId) -> Option<usize> {
        self.open.get(&completed).copied().inspect(|&position| self.clear(position))
    }

    /// Whether it knows the order of all its requests. If not, they must be looked at one by one.
    pub(crate) fn is_regular(&self) -> bool {
        self.irregular == 0
    }

    /// The positions of those that are complete by `now`, the earliest first. Ties go to the lowest.
    pub(crate) fn done_by(&self, now: Instant) -> impl Iterator<Item = usize> {
        self.known.iter().take_while(move |(at, _)| *at <= now).map(|(_, position)| *position)
    }

    /// An active request: the next to complete, as far as is known.
    pub(crate) fn next(&self) -> Option<usize> {
        self.known.first().map(|it| it.1).or_else(|| self.open.values().next().copied())
    }

    /// Waits until [`Self::next`] is complete, or any request that is watched.
    pub(crate) fn wait(&self, process: &Process, call: &'static str) -> Result<()> {
        match self.next().map(|position| self.entries[position]) {
            Some(Entry::Known(_, Some(id)) | Entry::Open(id)) => {
                process.endpoint().wait_for_watched(call, id)
            }
            _ => Ok(()),
        }
    }
}
