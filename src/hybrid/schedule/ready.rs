//! The tasks that are ready, in queues of tasks that are alike.
//!
//! A choice looks only at the ends of the queues, so its cost does not grow with the tasks.

use std::collections::{BTreeMap, BTreeSet};

use super::Seat;

/// What the tasks of one queue share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Likeness {
    pub on_cpu: bool,
    pub on_gpu: bool,
    pub seat: Option<Seat>,
    pub kind: u32,
    /// The logarithm of their cost.
    pub size: u32,
}

/// A task that is ready. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub key: u64,
    pub task: usize,
    pub likeness: Likeness,
}

#[derive(Default)]
pub(super) struct Ready(BTreeMap<Likeness, BTreeSet<(u64, usize)>>);

impl Ready {
    pub(super) fn insert(&mut self, Entry { key, task, likeness }: Entry) {
        self.0.entry(likeness).or_default().insert((key, task));
    }

    pub(super) fn remove(&mut self, Entry { key, task, likeness }: Entry) {
        let queue = self.0.get_mut(&likeness).expect("the entry came from it");
        queue.remove(&(key, task));
        if queue.is_empty() {
            self.0.remove(&likeness);
        }
    }

    /// The queues that `wanted` accepts, none of them empty.
    pub(super) fn queues(
        &self,
        wanted: impl Fn(&Likeness) -> bool,
    ) -> impl Iterator<Item = impl DoubleEndedIterator<Item = Entry> + ExactSizeIterator> {
        self.0.iter().filter(move |(likeness, _)| wanted(likeness)).map(|(&likeness, queue)| {
            queue.iter().map(move |&(key, task)| Entry { key, task, likeness })
        })
    }

    pub(super) fn first(&self, wanted: impl Fn(&Likeness) -> bool) -> Option<Entry> {
        self.queues(wanted).filter_map(|mut queue| queue.next()).min()
    }
}
