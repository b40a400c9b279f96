//! The event loop's work, divided among the workers by *regions* of ranks.
//!
//! A region is the ranks of one worker, with their progress engines and a queue of their events.
//! Within a *window* of virtual time, no event of one rank can reach another rank, so the regions
//! handle theirs side by side. What they ask of the network is noted, and then told to it in the
//! order in which a single queue would have. So the results are those of one worker.
//!
//! The event loop keeps its own queue too. That has the events that use a part which no rank owns,
//! each of which ends a window, and all that come of work too small to divide.

mod region;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::context::Shared;
use super::engine::{ProgressEngine, Work};
use super::event::{Event, Phase};
use super::notices;
use super::state::Command;
use super::turns::{Batch, Turns};
use crate::sim::{Duration, Instant, WorkerPool, WorldRank};
pub(super) use region::Outbox;
use region::Region;

/// Fewer turns, notices or copies than this are not worth dividing.
pub(super) const WORTH_DIVIDING: usize = 32;
/// Regions work side by side if that takes this many of those, or events, off the busiest core.
const WORTH_SHARING: usize = 12;
/// A copy of this many bytes takes as long as an event.
const BYTES_AN_EVENT: usize = 2048;

pub(super) struct Regions {
    regions: Vec<Region>,
    /// The ranks of every region but the last.
    size: u32,
    pool: WorkerPool,
    /// The time of the first event of any region.
    next: Instant,
}

impl Regions {
    /// The pool's regions, if it has any and the machine allows them.
    pub(super) fn new(shared: &Shared, ranks: usize, pool: WorkerPool) -> Option<Box<Self>> {
        let size = pool.region_ranks()?;
        let notice_delay = shared.fabric.lookahead()?;
        let region = |first| Region::new(shared, first, ranks);
        (reach(shared, notice_delay) > Duration::ZERO).then(|| {
            let regions = (0..ranks).step_by(size).map(region).collect();
            Box::new(Self { regions, size: size as u32, pool, next: Instant::NEVER })
        })
    }

    /// The time of the first event of any region.
    #[inline]
    pub(super) fn next(&self) -> Instant {
        self.next
    }

    #[inline]
    fn of(&mut self, rank: WorldRank) -> &mut Region {
        &mut self.regions[(rank.get() / self.size) as usize]
    }

    /// Has each region that has a load do its work on its engines, and collects what has come of it.
    fn work(
        &mut self,
        (engines, shared): (&mut [ProgressEngine], &mut Shared),
        load: &dyn Fn(&Region) -> usize,
        work: &(dyn Fn(&mut Region, &mut [ProgressEngine]) + Sync),
    ) {
        let parts = self.regions.iter_mut().zip(engines.chunks_mut(self.size as usize));
        let mut parts: Vec<_> = parts.map(|(region, own)| (load(region), region, own)).collect();
        self.pool.for_each(&mut parts, |part| part.0, WORTH_SHARING, |part| work(part.1, part.2));
        for (_, region, _) in parts.into_iter().filter(|part| part.0 > 0) {
            region.report(shared);
        }
        self.find_next();
    }

    fn find_next(&mut self) {
        let nexts = self.regions.iter().map(|region| region.shared.events.next());
        self.next = nexts.min().unwrap_or(Instant::NEVER);
    }

    /// Takes back the ranks' states after their turns. It leaves in `turns` those that concern more
    /// than their own rank.
    pub(super) fn accept(
        &mut self,
        turns: &mut Turns,
        time_limit: Duration,
        machine: (&mut [ProgressEngine], &mut Shared),
    ) {
        turns.drain(..).for_each(|turn| self.of(turn.rank).turns.push(turn));
        self.work(machine, &|it| it.turns.len(), &|it, engines| it.accept(engines, time_limit));
        self.regions.iter_mut().for_each(|region| turns.append(&mut region.turns));
    }

    /// Gives a turn to every rank that has been woken.
    pub(super) fn hand_out(
        &mut self,
        turns: &mut Turns,
        batch: Batch,
        (engines, shared): (&mut [ProgressEngine], &mut Shared),
    ) {
        shared.ready.woken.drain(..).for_each(|rank| self.of(rank).shared.ready.woken.push(rank));
        let load = |region: &Region| region.shared.ready.woken.len();
        self.work((engines, shared), &load, &|region, engines| region.hand_out(engines, batch));
        self.regions.iter_mut().for_each(|region| turns.append(&mut region.turns));
    }

    /// Passes on the network's notices: first at the senders, and then at the receivers.
    pub(super) fn take_notices(&mut self, engines: &mut [ProgressEngine], shared: &mut Shared) {
        for notice in shared.notices.extract_if(.., |notice| notices::rank(notice).is_some()) {
            let rank = notices::rank(&notice).expect("the others stay");
            self.of(rank).shared.notices.push(notice);
        }
        notices::pass_on(0, engines, shared);
        self.work((engines, shared), &|it| it.shared.notices.len(), &Region::take_notices);
        for index in 0..self.regions.len() {
            let mut frames = std::mem::take(&mut self.regions[index].outbox().frames);
            frames.drain(..).for_each(|frame| self.of(frame.0).inbox.push(frame));
            self.regions[index].outbox().frames = frames;
        }
        self.work((engines, shared), &|region| region.inbox.len(), &Region::take_frames);
    }

    /// Does [`Copies::finish`](super::copies::Copies::finish), in the receivers' regions.
    pub(super) fn finish_copies(&mut self, engines: &mut [ProgressEngine], shared: &mut Shared) {
        for write in shared.copies.writes.drain(..) {
            let region = self.of(write.1);
            region.copying += 1 + write.0.bytes().len() / BYTES_AN_EVENT;
            region.shared.copies.writes.push(write);
        }
        self.work((engines, shared), &|region| region.copying, &Region::finish_copies);
    }

    /// Frees the engines of a run that is over, each region's on a thread of its own.
    pub(super) fn free(&self, mut engines: Vec<ProgressEngine>) {
        std::thread::scope(|scope| {
            for region in (1..self.regions.len()).rev() {
                let own = engines.split_off(region * self.size as usize);
                // If the host refuses the thread, they are freed here.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || drop(own));
            }
            drop(engines);
        });
    }

    /// Handles the events of the next window, which begins with one of a region's and ends by `stop`.
    /// The network has nothing to do until after its beginning, and no notice is waiting.
    pub(super) fn run_window(
        &mut self,
        stop: Instant,
        engines: &mut [ProgressEngine],
        shared: &mut Shared,
    ) {
        let notice_delay = shared.fabric.lookahead().unwrap_or_default();
        let first_notice = shared.fabric.network.due() + notice_delay;
        let latest = stop.min(self.next + reach(shared, notice_delay)).min(first_notice);
        let end = self.absorb(latest, engines, shared);
        if end <= self.next {
            return self.give_up_instant(shared);
        }
        let load = |region: &Region| region.shared.events.about_before(end);
        self.work((engines, shared), &load, &|region, engines| region.run_until(end, engines));
        self.send_transfers(shared);
        run_network(end - Duration::from_picos(1), shared);
        assert!(notices::earliest(&shared.notices) >= end, "the network's lookahead is too long");
    }

    /// Moves the event loop's own events before `end` to their regions, up to the first that no region
    /// can handle. Gives the time of that, or else `end`.
    fn absorb(&mut self, end: Instant, engines: &[ProgressEngine], shared: &mut Shared) -> Instant {
        while shared.events.next() < end
            && let Some((at, event)) = shared.events.pop()
        {
            if !stays_at_its_rank(event, engines) {
                shared.events.push(at, event);
                return at;
            }
            self.of(event.rank).shared.events.push(at, event);
        }
        end
    }

    /// Moves the regions' first events to the event loop's queue, which handles them one by one.
    fn give_up_instant(&mut self, shared: &mut Shared) {
        for Region { shared: Shared { events, .. }, .. } in &mut self.regions {
            while events.next() == self.next
                && let Some((at, event)) = events.pop()
            {
                shared.events.push(at, event);
            }
        }
        self.find_next();
    }

    /// Starts the window's transfers in the order of their events, each when the network has come as
    /// far as that event.
    fn send_transfers(&mut self, shared: &mut Shared) {
        let head = |(index, region): (usize, &mut Region)| {
            Some(Reverse((region.outbox().transfers.front()?.cause, index)))
        };
        let mut heads: BinaryHeap<_> =
            self.regions.iter_mut().enumerate().filter_map(head).collect();
        while let Some(Reverse((_, index))) = heads.pop() {
            let (region, rival) = (&mut self.regions[index], heads.peek().map(|it| it.0.0));
            let transfers = &mut region.outbox().transfers;
            while transfers.front().is_some_and(|it| rival.is_none_or(|rival| it.cause <= rival))
                && let Some(departure) = transfers.pop_front()
            {
                run_network(departure.cause.0, shared);
                shared.fabric.send(departure.at, departure.transfer, None, &mut shared.notices);
            }
            heads.extend(head((index, region)));
        }
    }
}

/// The least time from an event to anything that it causes at another rank. `notice_delay` is the
/// network's part in that.
fn reach(shared: &Shared, notice_delay: Duration) -> Duration {
    let costs = &shared.costs;
    let to_send = if costs.shares_core { Duration::ZERO } else { costs.progress_send };
    shared.ready.lookahead.min(to_send + notice_delay)
}

/// Has the network do all its work that is due by `limit`.
#[inline]
fn run_network(limit: Instant, shared: &mut Shared) {
    while shared.fabric.network.due() <= limit {
        shared.fabric.network.advance(limit, &mut shared.notices);
    }
}

/// Whether an event needs nothing but its rank's engine, and a way to start transfers.
fn stays_at_its_rank(event: Event, engines: &[ProgressEngine]) -> bool {
    match event.phase() {
        Phase::Arrive | Phase::Cts | Phase::Send | Phase::Wake => true,
        Phase::Service => {
            let work = engines[event.rank.index()].queue.get(event.entry);
            matches!(work, Some(Work::Command(Command::Compute(_))))
        }
        Phase::Supervisor | Phase::Director => false,
    }
}
