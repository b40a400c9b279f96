//! The event loop: events in order of virtual time, and the ranks that they wake.
//!
//! It is conservative. A rank that is ready at `t` can cause no event before `t + lookahead`,
//! since starting anything costs at least that. Events are handled up to the least such bound,
//! the *horizon*; then all the ranks that are ready by then run as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::context::Shared;
use super::deadlock::{self, RankSnapshot};
use super::ending::{Culprit, Ending, Summary};
use super::engine::ProgressEngine;
use super::event::{Event, Phase};
use super::links::LinkSampler;
use super::regions::{Regions, WORTH_DIVIDING};
use super::schedule::Director;
use super::state::{Pause, RankState};
use super::supervisor::Supervisor;
use super::turns::{self, Batch, Turns};
use super::{
    Journal, Observation, Observer, Observers, Schedule, Sink, notices, polling, prefetch, sharing,
};
use crate::error::Error;
use crate::node::{Costs, Interconnect};
use crate::observe::{Load, Site, Watch};
use crate::sim::{Duration, Instant, Scheduler, Turn, WorkerPool, WorldRank};

/// A rank that has run ahead by this many computations, each of them an event, waits for the rest.
const MOST_COMPUTATIONS: u32 = 1 << 12;

/// What a run may not exceed.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub time: Duration,
    pub watch: Watch,
}

pub(crate) struct EventLoop {
    pub(super) engines: Vec<ProgressEngine>,
    pub(super) shared: Shared,
    /// Present if the workers share the events.
    regions: Option<Box<Regions>>,
    limits: Limits,
    links: Option<Box<LinkSampler>>,
    supervisor: Box<Supervisor>,
    director: Option<Box<Director>>,
    /// Some observer wants to hear of the ranks' turns in a repeatable order.
    is_observed: bool,
    /// The least rank that has passed the time limit, and where it was.
    overdue: Option<(WorldRank, Site)>,
    /// Present once the run is over, and ranks only unwind.
    stopped: Option<Stopped>,
}

#[derive(Default)]
struct Stopped {
    snapshots: Vec<RankSnapshot>,
    observers: Vec<Observers>,
    at: Instant,
}

impl EventLoop {
    pub(crate) fn new(
        fabric: Interconnect,
        costs: Arc<Costs>,
        ranks: usize,
        limits: Limits,
        pool: WorkerPool,
    ) -> Self {
        let engine = |rank| ProgressEngine::new(WorldRank::new(rank), costs.shares_core);
        let engines = (0..ranks as u32).map(engine).collect();
        let shared = Shared::new(fabric, costs, ranks as u32, pool.clone());
        Self {
            engines,
            regions: Regions::new(&shared, ranks, pool),
            shared,
            limits,
            links: None,
            supervisor: Box::default(),
            director: None,
            is_observed: false,
            overdue: None,
            stopped: None,
        }
    }

    // The next five are called before the run. Whatever watches or steers the whole machine needs
    // the events in one queue, and so does away with the regions.

    /// Gives every rank an observer. They come back in [`Ending::observers`].
    pub(crate) fn observe<T: Observer>(&mut self, mut observer: impl FnMut(WorldRank) -> T) {
        (self.is_observed, self.regions) = (true, None);
        for (rank, engine) in (0..).zip(&mut self.engines) {
            engine.state().add_observer(Box::new(observer(WorldRank::new(rank))));
        }
    }

    /// Has `sink` told of the load on that many links, as the run goes on.
    pub(crate) fn sample_links(&mut self, links: usize, sink: Box<dyn FnMut(Load) + Send>) {
        self.regions = None;
        self.links = (links > 0).then(|| Box::new(LinkSampler::new(links, sink)));
    }

    /// Reads the counters at rising `instants`, and ends the run at `end` if it still goes on.
    pub(crate) fn supervise(&mut self, instants: Arc<[Instant]>, end: Option<(Instant, Error)>) {
        self.regions.take_if(|_| !instants.is_empty() || end.is_some());
        *self.supervisor = Supervisor::new(instants, end, &mut self.shared);
    }

    /// Follows `schedule`, and writes what it chooses in `journal`.
    pub(crate) fn follow(&mut self, schedule: &Schedule, journal: Journal) {
        self.regions = None;
        self.director = Director::start(schedule, journal, &mut self.engines, &mut self.shared);
    }

    /// Sends the ranks' standard output there, and not to the host's.
    pub(crate) fn print_to(&mut self, sink: Option<Sink>) {
        self.shared.files.print_to(sink);
    }

    pub(crate) fn finish(mut self) -> Ending {
        let Stopped { snapshots, observers, at } = self.stopped.take().unwrap_or_default();
        let counters = self.shared.counters();
        let states = || self.engines.iter().filter_map(|engine| engine.state.as_deref());
        let polls = states().filter_map(|state| Some(state.schedule.as_ref()?.polls)).max();
        let outcome = match self.shared.failure.take() {
            Some(error) => Err(error),
            None => Ok(Summary::new(states(), self.shared.totals.digest, counters.clone())),
        };
        let (readings, polls) = (self.supervisor.into_readings(), polls.unwrap_or(0));
        let overdue = self.overdue.unwrap_or_default().1;
        if let Some(regions) = &self.regions {
            regions.free(self.engines);
        }
        Ending { outcome, at, counters, snapshots, observers, readings, polls, overdue }
    }

    /// Takes a rank's state back after its turn.
    #[inline]
    fn accept(&mut self, rank: WorldRank, mut state: Box<RankState>) {
        state.observe(|| Observation::Suspended);
        let (shared, clock, limit) = (&mut self.shared, state.clock, self.limits.time);
        let is_overdue = clock.since_start() > limit;
        if state.shares_memory {
            shared.sharing.accept(shared.fabric.node(rank), &state);
        }
        match &mut state.pause {
            Pause::Yield if is_overdue => {}
            Pause::Yield | Pause::All(_) | Pause::Until(_) => turns::await_next(&state, shared),
            Pause::Exit(failure) => {
                if let Some(error) = failure.take() {
                    shared.failure.offer(clock, Culprit::Rank(rank), *error);
                }
            }
        }
        if is_overdue {
            shared.fail(Instant::START + limit, rank, Error::TimeLimit { limit, line: None });
            if self.overdue.is_none_or(|(least, _)| rank < least) {
                let call = Some(state.entered.site).filter(|&site| site != Site::Unknown);
                self.overdue = Some((rank, call.unwrap_or(state.site)));
            }
        }
        self.engines[rank.index()].accept(state, shared);
    }

    /// Handles events until ranks must run, or none is left. After a failure it goes only as far
    /// as that, to see whether another rank fails earlier.
    #[inline]
    pub(super) fn advance(&mut self) {
        while let Some((target, batch, at)) = self.shared.completed_batches.pop() {
            self.engines[target.index()].state().observe(|| Observation::BatchCompleted(batch, at));
        }
        // With regions, notices wait until their turn in virtual time, so that many go together.
        let mut first_notice = Instant::NEVER;
        loop {
            let Self { shared, regions, engines, .. } = self;
            let stop = shared.ready.horizon.min(shared.failure.just_after());
            let in_regions = regions.as_ref().map_or(Instant::NEVER, |regions| regions.next());
            let own = shared.events.next();
            let (next, due) = (own.min(in_regions).min(first_notice), shared.fabric.network.due());
            if due <= next && due < stop {
                if self.limits.watch.reach(due) {
                    return;
                }
                self.limits.watch.note_traffic(shared.totals.messages, shared.totals.bytes);
                if let Some(links) = self.links.as_mut().filter(|links| due >= links.due) {
                    links.read(&mut *shared.fabric.network, due);
                }
                let (known, last) = (shared.notices.len(), stop - Duration::from_picos(1));
                shared.fabric.network.advance(next.min(last), &mut shared.notices);
                if regions.is_some() {
                    first_notice = first_notice.min(notices::earliest(&shared.notices[known..]));
                    continue;
                }
            } else if !shared.notices.is_empty() {
                // They are passed on below.
            } else if in_regions <= own
                && in_regions < stop
                && let Some(regions) = regions
            {
                regions.run_window(stop, engines, shared);
                first_notice = notices::earliest(&shared.notices);
                continue;
            } else if own < stop
                && let Some((at, event)) = shared.events.pop()
            {
                if shared.events.upcoming(1).is_some() {
                    prefetch::for_events(&shared.events, 0, engines);
                }
                self.handle(at, event);
            } else {
                return;
            }
            if !self.shared.notices.is_empty() {
                self.take_notices();
                first_notice = Instant::NEVER;
            }
        }
    }

    #[inline]
    fn handle(&mut self, now: Instant, event: Event) {
        let Self { engines, shared, .. } = self;
        match event.phase() {
            Phase::Supervisor => self.supervisor.tick(now, engines, shared),
            Phase::Director => {
                self.director.iter_mut().for_each(|it| it.tick(now, engines, shared))
            }
            Phase::Wake => turns::wake(now, engines[event.rank.index()].state(), shared),
            phase => {
                engines[event.rank.index()].handle(now, event, shared);
                while phase == Phase::Service
                    && let Some((rank, window)) = shared.windows.next_to_free()
                {
                    engines[rank.index()].free_window(window, shared);
                }
                if phase == Phase::Service && !shared.sharing.stores.is_empty() {
                    sharing::publish(engines, shared);
                }
            }
        }
    }

    #[inline]
    fn take_notices(&mut self) {
        let Self { engines, shared, regions, .. } = self;
        match regions {
            Some(regions) if shared.notices.len() >= WORTH_DIVIDING => {
                regions.take_notices(engines, shared);
            }
            _ => notices::pass_on(0, engines, shared),
        }
    }

    #[inline]
    fn finish_copies(&mut self) {
        let Self { engines, shared, regions, .. } = self;
        match regions {
            Some(regions) if shared.copies.writes.len() >= WORTH_DIVIDING => {
                regions.finish_copies(engines, shared);
            }
            _ => shared.copies.finish(0, engines),
        }
    }

    /// Tells the ranks that have been woken in a poll for how long they can go on polling alone.
    #[inline(never)]
    fn bound_polls(&mut self) {
        let Self { engines, shared: Shared { ready, windows, .. }, .. } = self;
        // What a rank sees of a window depends on how far the event loop has come.
        for rank in ready.polling.drain(..).filter(|_| windows.is_empty()) {
            let bound = polling::quiet_until(rank, engines, ready.lookahead);
            engines[rank.index()].state().polling.quiet_until = bound.unwrap_or_default();
        }
    }

    #[inline]
    fn step(&mut self, turns: &mut Turns) {
        if self.is_observed {
            // Ranks come back in an order that depends on the host.
            turns.sort_unstable_by_key(|turn| turn.rank);
        }
        if let Some(regions) = self.regions.as_mut().filter(|_| turns.len() >= WORTH_DIVIDING) {
            regions.accept(turns, self.limits.time, (&mut self.engines, &mut self.shared));
        }
        let mut returned = turns.drain(..);
        while let Some(Turn { rank, state }) = returned.next() {
            prefetch::for_turns(returned.as_slice(), 0, &self.engines);
            self.accept(rank, state);
        }
        drop(returned);
        if !self.shared.sharing.stores.is_empty() {
            sharing::publish(&mut self.engines, &mut self.shared);
        }
        let ready = &mut self.shared.ready;
        ready.horizon = ready.horizon.min(ready.yielded_horizon);
        self.advance();
        self.finish_copies();
        if !self.shared.ready.polling.is_empty() {
            self.bound_polls();
        }
        let Shared { ready, failure, .. } = &mut self.shared;
        if self.limits.watch.is_stopped() {
            failure.force(Error::Interrupted { at: self.limits.watch.now() });
            return self.stop(turns, Vec::new());
        }
        let settled = std::mem::replace(&mut ready.horizon, Instant::NEVER);
        match failure.at() {
            Some(at) if ready.is_empty() || settled > at + ready.lookahead => {
                self.stop(turns, Vec::new());
            }
            None if ready.is_empty() => {
                let snapshots = deadlock::snapshots(&mut self.engines);
                if let Some(error) = deadlock::error(&snapshots) {
                    failure.offer(Instant::NEVER, Culprit::Deadlock, error);
                }
                self.stop(turns, snapshots);
            }
            at => self.hand_out(turns, settled.min(at.unwrap_or(Instant::NEVER))),
        }
    }

    /// Makes the next batch. All that completes before `settled` is known.
    #[inline]
    fn hand_out(&mut self, turns: &mut Turns, settled: Instant) {
        self.limits.watch.reach(settled);
        if !self.shared.sharing.is_unused() {
            self.hold_back(settled);
        }
        let ready = &mut self.shared.ready;
        if ready.woken.is_empty() {
            std::mem::swap(&mut ready.woken, &mut ready.yielded);
            ready.yielded_horizon = Instant::NEVER;
            self.hold_back(settled);
        }
        let Self { engines, shared, regions, .. } = self;
        let woken = &mut shared.ready.woken;
        let batch = Batch { settled, is_crowd: 2 * woken.len() > engines.len() };
        match regions {
            Some(regions) if woken.len() >= WORTH_DIVIDING => {
                regions.hand_out(turns, batch, (engines, shared));
            }
            _ => batch.hand_out(woken, 0, engines, turns),
        }
    }

    /// Defers those of the woken ranks that are too far ahead, or must let another of their node go
    /// first. The rank that is furthest behind is never among them.
    #[inline(never)]
    fn hold_back(&mut self, settled: Instant) {
        let Shared { ready, sharing, fabric, .. } = &mut self.shared;
        let mut woken = std::mem::take(&mut ready.woken);
        woken.retain(|&rank| {
            let engine = &self.engines[rank.index()];
            let Some(state) = engine.state.as_deref() else { return true };
            let must_wait = engine.computations > MOST_COMPUTATIONS && state.clock > settled
                || state.shares_memory
                    && !sharing.allows(fabric.node(rank), state, &self.engines, settled);
            if must_wait {
                ready.defer(rank, state.resumes_at());
            }
            !must_wait
        });
        ready.woken = woken;
    }

    /// Ends the run, and gives every rank that has not returned a last turn, to unwind in.
    #[cold]
    fn stop(&mut self, turns: &mut Turns, snapshots: Vec<RankSnapshot>) {
        if let Some(mut links) = self.links.take() {
            links.read(&mut *self.shared.fabric.network, Instant::NEVER);
        }
        let states = || self.engines.iter().filter_map(|engine| engine.state.as_deref());
        let latest = states().map(|state| state.clock).max().unwrap_or_default();
        let all_returned = states().all(RankState::has_returned);
        let at = self.supervisor.conclude(latest, all_returned, &mut self.shared.failure);
        let mut observers = Vec::new();
        for (rank, engine) in (0..).map(WorldRank::new).zip(&mut self.engines) {
            if let Some(state) = engine.state.as_mut().filter(|_| self.is_observed) {
                let is_waiting = matches!(state.pause, Pause::All(_) | Pause::Until(_));
                let at = if is_waiting { latest } else { state.clock };
                state.observe(|| Observation::Stopped(at));
                observers.push(std::mem::take(&mut state.observers));
            }
            if let Some(mut state) = engine.state.take_if(|state| !state.has_returned()) {
                state.stop = true;
                turns.push(Turn { rank, state });
            }
        }
        self.stopped = Some(Stopped { snapshots, observers, at });
    }

    /// Takes back the ranks that have unwound. One may have been blocked in a destructor while it
    /// panicked, and that panic is the true cause of a deadlock.
    fn reap(&mut self, turns: &mut Turns) {
        for Turn { rank, state } in turns.drain(..) {
            if let Pause::Exit(Some(error)) = state.pause
                && let Error::Panic { at, .. } = *error
            {
                self.shared.failure.offer(at, Culprit::Rank(rank), *error);
            }
        }
    }
}

impl Scheduler for EventLoop {
    type State = Box<RankState>;

    #[inline]
    fn prefetch(state: &Box<RankState>, what_it_holds: bool) {
        prefetch::for_turn(state, what_it_holds);
    }

    fn next_batch(&mut self, turns: &mut Turns) {
        if self.stopped.is_some() {
            return self.reap(turns);
        }
        // Ranks are suspended on borrowed data, so even a bug here must let them unwind.
        if catch_unwind(AssertUnwindSafe(|| self.step(turns))).is_err() {
            self.shared.failure.force(Error::program(
                "midplane itself has failed; run with RUST_BACKTRACE=1, and report it",
            ));
            (self.links, self.is_observed) = (None, false);
            self.stop(turns, Vec::new());
        }
    }
}
