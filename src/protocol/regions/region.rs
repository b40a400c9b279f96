//! One region: what its worker does, with no regard to the others.

use std::collections::VecDeque;

use crate::network::Transfer;
use crate::protocol::context::Shared;
use crate::protocol::engine::ProgressEngine;
use crate::protocol::event::{Event, Phase};
use crate::protocol::frame::Frame;
use crate::protocol::turns::{self, Batch, Turns};
use crate::protocol::{notices, prefetch};
use crate::sim::{Duration, Instant, Turn, WorldRank};

/// Its engines are lent to it, and are numbered from its first rank.
#[repr(align(128))]
pub(super) struct Region {
    first: usize,
    /// What its events see as the parts that no rank owns. It has the region's own queue and sums, and
    /// an [`Outbox`] in the place of a network.
    pub shared: Shared,
    /// On their way from the ranks, or to them.
    pub turns: Turns,
    /// The frames that have come from other regions, each with its receiver and its time.
    pub inbox: Vec<(WorldRank, Frame, Instant)>,
    /// What its copies that wait will take, in events.
    pub copying: usize,
}

/// What a region's events leave for the event loop.
pub(in crate::protocol) struct Outbox {
    /// The last, in their order, of the events that have been handled in this window.
    cause: (Instant, Event),
    pub(super) transfers: VecDeque<Departure>,
    /// For the ranks of other regions.
    pub frames: Vec<(WorldRank, Frame, Instant)>,
    /// Those that only the event loop can handle.
    pub events: Vec<(Instant, Event)>,
}

/// A transfer that the network has yet to hear of.
pub(super) struct Departure {
    pub cause: (Instant, Event),
    pub at: Instant,
    pub transfer: Transfer,
}

impl Outbox {
    #[inline]
    pub(in crate::protocol) fn send(&mut self, at: Instant, transfer: Transfer) {
        self.transfers.push_back(Departure { cause: self.cause, at, transfer });
    }
}

impl Region {
    /// The region that begins with rank `first`, in a run of so many ranks.
    pub(super) fn new(whole: &Shared, first: usize, ranks: usize) -> Self {
        let outbox = Outbox {
            cause: (Instant::START, Event::timer(Phase::Arrive, WorldRank::new(0))),
            transfers: VecDeque::new(),
            frames: Vec::new(),
            events: Vec::new(),
        };
        let shared = whole.for_region(ranks, outbox);
        Self { first, shared, turns: Vec::new(), inbox: Vec::new(), copying: 0 }
    }

    #[inline]
    pub(super) fn outbox(&mut self) -> &mut Outbox {
        self.shared.outbox.as_mut().expect("a region has an outbox")
    }

    /// Moves what the region has found to the parts that it stands in for.
    pub(super) fn report(&mut self, whole: &mut Shared) {
        self.outbox().events.drain(..).for_each(|(at, event)| whole.events.push(at, event));
        let Shared { ready, totals, copies, completed_batches, .. } = &mut self.shared;
        whole.ready.take_over(ready);
        whole.totals.take_over(totals);
        whole.copies.writes.append(&mut copies.writes);
        whole.completed_batches.append(completed_batches);
    }

    /// Takes back the states in `turns`, but for those that concern more than their own rank.
    pub(super) fn accept(&mut self, engines: &mut [ProgressEngine], time_limit: Duration) {
        let mut others = Vec::new();
        let mut returned = self.turns.drain(..);
        while let Some(Turn { rank, state }) = returned.next() {
            prefetch::for_turns(returned.as_slice(), self.first, engines);
            if turns::is_ordinary(&state, time_limit) {
                turns::await_next(&state, &mut self.shared);
                engines[rank.index() - self.first].accept(state, &mut self.shared);
            } else {
                others.push(Turn { rank, state });
            }
        }
        drop(returned);
        self.turns.append(&mut others);
    }

    pub(super) fn hand_out(&mut self, engines: &mut [ProgressEngine], batch: Batch) {
        batch.hand_out(&mut self.shared.ready.woken, self.first, engines, &mut self.turns);
    }

    pub(super) fn take_notices(&mut self, engines: &mut [ProgressEngine]) {
        notices::pass_on(self.first, engines, &mut self.shared);
    }

    pub(super) fn take_frames(&mut self, engines: &mut [ProgressEngine]) {
        for (to, frame, at) in self.inbox.drain(..) {
            engines[to.index() - self.first].frame_arrived(frame, at, &mut self.shared);
        }
    }

    pub(super) fn finish_copies(&mut self, engines: &mut [ProgressEngine]) {
        self.copying = 0;
        self.shared.copies.finish(self.first, engines);
    }

    /// Handles the region's events before `end`.
    pub(super) fn run_until(&mut self, end: Instant, engines: &mut [ProgressEngine]) {
        while self.shared.events.next() < end
            && let Some((now, event)) = self.shared.events.pop()
        {
            prefetch::for_events(&self.shared.events, self.first, engines);
            // An event may cause one that sorts before it, and which then follows it at once.
            let cause = &mut self.outbox().cause;
            *cause = (now, event).max(*cause);
            let engine = &mut engines[event.rank.index() - self.first];
            match event.phase() {
                Phase::Wake => turns::wake(now, engine.state(), &mut self.shared),
                _ => engine.handle(now, event, &mut self.shared),
            }
        }
    }
}
