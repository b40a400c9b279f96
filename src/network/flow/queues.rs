//! Transfers that wait at their source for earlier ones to leave.

use std::collections::VecDeque;

use super::plan::Queue;
use crate::sim::NONE;

/// The search for a transfer that may start looks no further into a queue than this.
const LOOKS_AHEAD: usize = 64;

/// Only the queues from which a flow is leaving take memory. Transfers are known by their numbers.
#[derive(Default)]
pub(super) struct Queues {
    /// By a queue's id, its place in `busy`, if it has one.
    places: Vec<u32>,
    busy: Vec<Busy>,
    /// Places that are not in use. They keep their vectors.
    spare: Vec<u32>,
}

#[derive(Default)]
struct Busy {
    /// The peers of its flows.
    leaving: Vec<u32>,
    /// Peers and transfers.
    waiting: VecDeque<(u32, u32)>,
}

impl Queues {
    #[inline]
    fn find(&mut self, queue: Queue) -> Option<&mut Busy> {
        self.busy.get_mut(*self.places.get(queue.id as usize)? as usize)
    }

    /// Says whether a transfer may start, and else keeps it.
    #[inline]
    pub(super) fn admit(&mut self, queue: Queue, transfer: u32) -> bool {
        let must_wait = |busy: &&mut Busy| {
            busy.leaving.len() >= queue.width || busy.leaving.contains(&queue.peer)
        };
        let Some(busy) = self.find(queue).filter(must_wait) else { return true };
        busy.waiting.push_back((queue.peer, transfer));
        false
    }

    #[inline]
    pub(super) fn enter(&mut self, queue: Queue) {
        let id = queue.id as usize;
        if id >= self.places.len() {
            self.places.resize(id + 1, NONE);
        }
        if self.places[id] == NONE {
            self.places[id] = self.spare.pop().unwrap_or_else(|| {
                self.busy.push(Busy::default());
                self.busy.len() as u32 - 1
            });
        }
        self.busy[self.places[id] as usize].leaving.push(queue.peer);
    }

    /// Ends what [`Self::enter`] began. Then call [`Self::next`] until it gives nothing.
    #[inline]
    pub(super) fn leave(&mut self, queue: Queue) {
        if let Some(busy) = self.find(queue) {
            busy.leaving.retain(|&other| other != queue.peer);
        }
    }

    /// The first transfer that waits and may now start.
    #[inline]
    pub(super) fn next(&mut self, queue: Queue) -> Option<u32> {
        let Busy { leaving, waiting } = self.find(queue)?;
        if leaving.is_empty() && waiting.is_empty() {
            self.spare.push(std::mem::replace(&mut self.places[queue.id as usize], NONE));
            return None;
        } else if leaving.len() >= queue.width {
            return None;
        }
        let place = waiting.iter().take(LOOKS_AHEAD).position(|(to, _)| !leaving.contains(to))?;
        waiting.remove(place).map(|(_, transfer)| transfer)
    }
}
