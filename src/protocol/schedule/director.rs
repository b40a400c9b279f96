//! The director of a schedule: a timer that waits for a quiet machine, and then chooses a match.
//!
//! Only a view of all ranks can tell that the machine is quiet, so it stands outside their engines.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::held::{Candidates, ScheduleState};
use super::{Choice, Journal, Pick, Schedule, Sequence};
use crate::error::Error;
use crate::protocol::context::Shared;
use crate::protocol::ending::Culprit;
use crate::protocol::engine::{ProgressEngine, Work};
use crate::protocol::event::Phase;
use crate::protocol::request::Kind;
use crate::protocol::state::{Command, Pause, RankState};
use crate::protocol::{ANY_SOURCE, Envelope};
use crate::sim::{Duration, Instant, WorldRank};

/// Ticks fall on multiples of this, so that leaving out those with nothing to do changes nothing.
const TICK: u64 = Duration::from_micros(2).as_picos();
/// With nothing to direct for this long, they thin out to this, so that long messages stay cheap.
const IDLE_TICK: u64 = 256 * TICK;
/// A machine may never get quiet, as when a rank spins on a lock. A choice waits this many ticks.
const MOST_BUSY: u64 = 4096;
/// A receive that waits for a later message gives up after this many ticks,
const MOST_WAITING: u64 = 8 * MOST_BUSY;
/// or when ranks have done nothing but poll for this many rounds.
const MOST_POLLING: u64 = 1000;
/// Later messages are looked out for on behalf of this many choices a rank.
const MOST_WATCHED: usize = 256;

#[derive(Debug)]
pub(in crate::protocol) struct Director {
    schedule: Arc<Schedule>,
    journal: Journal,
    choices: usize,
    /// Ticks for which a match has been possible and not made.
    waited: u64,
    /// When a rank was last seen to hold a receive or to poll, in picoseconds.
    needed: u64,
    /// Rounds of polling for which the digest has been the same, and that digest.
    fruitless: (u64, u64),
    /// For each rank, the choices that a later message would have had a part in.
    watched: FxHashMap<WorldRank, Vec<Watched>>,
}

#[derive(Debug)]
struct Watched {
    choice: usize,
    pattern: Envelope,
    /// The sources that it had a message from.
    known: FxHashSet<u32>,
}

/// A held receive that could be matched now.
struct Offer {
    rank: WorldRank,
    position: usize,
    delay: u8,
    candidates: Candidates,
}

/// The whole machine at one tick.
struct Tick<'a> {
    now: Instant,
    engines: &'a mut [ProgressEngine],
    shared: &'a mut Shared,
}

fn scheduled(state: &mut RankState) -> &mut ScheduleState {
    state.schedule.as_mut().expect("a schedule is for every rank")
}

fn set_timer(shared: &mut Shared, picos: u64) {
    shared.set_timer(Instant::from_picos(picos), Phase::Director, WorldRank::new(0));
}

impl Director {
    /// Puts every rank under `schedule`. A plain one holds no receive, and so needs no director.
    pub(in crate::protocol) fn start(
        schedule: &Schedule,
        journal: Journal,
        engines: &mut [ProgressEngine],
        shared: &mut Shared,
    ) -> Option<Box<Self>> {
        let schedule = Arc::new(schedule.clone());
        for state in engines.iter_mut().map(ProgressEngine::state) {
            state.schedule = Some(Box::new(ScheduleState::new(schedule.clone(), state.rank)));
        }
        (!schedule.is_plain()).then(|| {
            shared.fabric.network.keep_pace();
            set_timer(shared, TICK);
            let (choices, waited, needed, fruitless, watched) = Default::default();
            Box::new(Self { schedule, journal, choices, waited, needed, fruitless, watched })
        })
    }

    #[cold]
    pub(in crate::protocol) fn tick(
        &mut self,
        now: Instant,
        engines: &mut [ProgressEngine],
        shared: &mut Shared,
    ) {
        let (mut parked, mut ahead, mut is_needed) = (Vec::new(), Instant::NEVER, false);
        for state in engines.iter_mut().map(ProgressEngine::state) {
            scheduled(state).sent.drain(..).for_each(|(to, sent)| self.note(to, sent));
            is_needed |= scheduled(state).held.first().is_some_and(|held| held.since <= now);
            if state.clock > now {
                ahead = ahead.min(state.clock);
            } else if scheduled(state).parked {
                parked.push(state.rank);
            }
        }
        // A message that has come may not be visible yet.
        let processors = engines.iter().map(|engine| engine.processor);
        let ahead = processors.filter(|&free| free > now).fold(ahead, Instant::min);
        let is_quiet = shared.is_quiet() && ahead == Instant::NEVER;
        self.waited += 1;
        let looks = is_quiet || !parked.is_empty() || self.waited.is_multiple_of(64);
        if looks && !self.direct(&mut Tick { now, engines, shared }, is_quiet, &parked) {
            return;
        }
        let next = shared.next_activity().min(ahead);
        let next = if next == Instant::NEVER { now } else { next.max(now) };
        let mut at = next.as_picos().next_multiple_of(TICK).max(now.as_picos() + TICK);
        if is_needed || !parked.is_empty() {
            self.needed = now.as_picos();
        } else if at > self.needed + IDLE_TICK {
            at = at.next_multiple_of(IDLE_TICK);
        }
        set_timer(shared, at);
    }

    /// Does the next thing that the schedule asks for. Says whether anything can still happen.
    fn direct(&mut self, tick: &mut Tick<'_>, is_quiet: bool, parked: &[WorldRank]) -> bool {
        if tick.match_uncontested() {
            return true;
        }
        let offers = tick.offers(self.schedule.sequence);
        if !offers.is_empty() {
            if is_quiet || self.waited >= MOST_BUSY {
                let is_alone = is_quiet && offers.len() == 1 && parked.is_empty();
                (self.waited, self.fruitless.0) = (0, 0);
                self.choose(tick, offers, is_alone);
            }
            return true;
        }
        let ((rounds, before), digest) = (self.fruitless, tick.shared.totals.digest);
        let rounds = if before == digest { rounds + u64::from(is_quiet) } else { 0 };
        self.fruitless = (rounds, digest);
        let is_stuck = is_quiet && parked.is_empty();
        let mut held = tick.engines.iter_mut().flat_map(|it| &mut scheduled(it.state()).held);
        match held.find(|held| !held.refused.is_empty()) {
            None => self.waited %= 64,
            Some(waiting) if is_stuck || rounds > MOST_POLLING || self.waited > MOST_WAITING => {
                waiting.refused.clear();
                self.journal.line(format_args!("moot"));
                if self.waited > MOST_WAITING {
                    self.journal.line(format_args!("cut"));
                }
                return true;
            }
            Some(_) => {}
        }
        if let (Some(&rank), Some(most)) = (parked.first(), self.schedule.polls)
            && rounds > most.saturating_add(MOST_POLLING)
        {
            let call = tick.engines[rank.index()].state().entered.name;
            self.journal.line(format_args!("stalled"));
            let problem =
                format!("it has polled in {call} {rounds} times, and nothing is in flight");
            tick.shared.fail(tick.now, rank, Error::program(problem));
        }
        for &rank in parked {
            let state = tick.engines[rank.index()].state();
            (scheduled(state).parked, state.pause) = (false, Pause::Until(tick.now));
            tick.shared.set_timer(tick.now, Phase::Wake, rank);
        }
        !is_stuck
    }

    /// With `is_alone`, nothing can happen before the first offer is taken.
    fn choose(&mut self, tick: &mut Tick<'_>, mut offers: Vec<Offer>, is_alone: bool) {
        let sequence = self.schedule.sequence;
        let least = offers.iter().map(|offer| offer.delay).min();
        offers.retain(|offer| Some(offer.delay) == least);
        offers.truncate(if sequence == Sequence::First { 1 } else { usize::MAX });
        for Offer { rank, position, candidates, .. } in offers {
            let Candidates { messages, is_contested } = candidates;
            let RankState { schedule: Some(own), unexpected, .. } =
                tick.engines[rank.index()].state()
            else {
                continue;
            };
            let pick = match sequence {
                Sequence::Random(_) => Pick::Take((own.random() % messages.len() as u64) as usize),
                Sequence::Newest => Pick::Take(messages.len() - 1),
                _ => *self.schedule.picks.get(&self.choices).unwrap_or(&Pick::Take(0)),
            };
            let held = &mut own.held[position];
            let (choice, pattern, count) = (self.choices, held.pattern, messages.len());
            let taken = match pick {
                Pick::Wait => None,
                Pick::Take(index) if index < count => Some(messages[index]),
                Pick::Take(index) => {
                    let error = Error::Config(format!(
                        "the schedule wants message {index} at choice {choice}, which has \
                         {count}; replay with the program, machine and arguments that it is from"
                    ));
                    return tick.shared.failure.offer(tick.now, Culprit::Rank(rank), error);
                }
            };
            if pattern.source == ANY_SOURCE {
                self.choices += 1;
                let arrival = taken.and_then(|it| unexpected.find(&it));
                let source = arrival.map(|it| it.message.id.rank().get());
                let (call, nth) = (self.journal.name(held.call), held.nth);
                self.journal.choice(&Choice { rank: rank.get(), nth, count, source, call });
                held.refused.extend(messages.iter().map(|message| message.source));
            }
            let Some(message) = taken else { continue };
            if sequence == Sequence::First && !is_alone {
                let watched = Watched { choice, pattern, known: std::mem::take(&mut held.refused) };
                self.watch(rank, watched, is_contested || !tick.shared.is_quiet());
            }
            tick.pair(rank, position, message);
        }
    }

    /// A rank has sent a message. An earlier choice might have waited for it.
    fn note(&mut self, to: WorldRank, message: Envelope) {
        let Some(watched) = self.watched.get_mut(&to) else { return };
        watched.retain(|Watched { choice, pattern, known }| {
            let is_late = pattern.accepts(&message) && !known.contains(&message.source);
            if is_late {
                self.journal.line(format_args!("late {choice}"));
            }
            !is_late
        });
    }

    /// With `may_be_sent`, a later message could be on its way already.
    fn watch(&mut self, rank: WorldRank, watched: Watched, may_be_sent: bool) {
        let list = self.watched.entry(rank).or_default();
        if may_be_sent || list.len() >= MOST_WATCHED {
            self.journal.line(format_args!("late {}", watched.choice));
        } else {
            list.push(watched);
        }
    }
}

impl Offer {
    fn of(state: &RankState, position: usize, now: Instant) -> Option<Self> {
        let (older, younger) = state.schedule.as_ref()?.held.split_at(position);
        let held = younger.first().filter(|held| held.since <= now)?;
        let mut candidates = Candidates::of(held.pattern, older, &state.unexpected, now);
        candidates.messages.retain(|message| !held.refused.contains(&message.source));
        let (rank, delay) = (state.rank, held.delay);
        (!candidates.messages.is_empty()).then_some(Self { rank, position, delay, candidates })
    }
}

impl Tick<'_> {
    /// Matches the receives that were held only behind older ones. Says whether there was one.
    fn match_uncontested(&mut self) -> bool {
        let mut any = false;
        for index in 0..self.engines.len() {
            let mut position = 0;
            while let Some(held) = scheduled(self.engines[index].state()).held.get(position) {
                let offer = match held.waits_for_quiet {
                    true => None,
                    false => Offer::of(self.engines[index].state(), position, self.now),
                };
                match offer {
                    Some(offer) => {
                        self.pair(offer.rank, position, offer.candidates.messages[0]);
                        any = true;
                    }
                    None => position += 1,
                }
            }
        }
        any
    }

    /// One offer for each rank; or, where choices are made one by one, the first two of all.
    fn offers(&self, sequence: Sequence) -> Vec<Offer> {
        let ranks = self.engines.iter().filter_map(|engine| engine.state.as_deref()).map(|state| {
            let positions = 0..state.schedule.as_ref().map_or(0, |own| own.held.len());
            positions.filter_map(|position| Offer::of(state, position, self.now))
        });
        match sequence {
            Sequence::Plain | Sequence::First => ranks.flatten().take(2).collect(),
            Sequence::Oldest => ranks.filter_map(|mut own| own.next()).collect(),
            Sequence::Newest => ranks.filter_map(|mut own| own.next_back()).collect(),
            Sequence::Random(_) => {
                ranks.filter_map(|own| own.take(8).min_by_key(|offer| offer.delay)).collect()
            }
        }
    }

    /// Gives a held receive or probe its message.
    fn pair(&mut self, rank: WorldRank, position: usize, message: Envelope) {
        let (mut cx, ..) = self.engines[rank.index()].open(self.shared);
        let id = scheduled(cx.state).held.remove(position).request;
        if cx.state.requests[id].kind == Kind::Probe {
            let message = &cx.state.unexpected.find(&message).expect("it was offered").message;
            cx.state.show(id, message.header, message.times);
            return cx.complete(id, self.now);
        }
        let arrival = cx.state.unexpected.take(&message).expect("it was offered");
        match cx.state.pair(id, arrival.message) {
            None => cx.complete(id, self.now),
            Some(mut cts) => {
                let at = cts.cts_due(cx.state, self.now, cx.costs().send_call);
                cx.schedule(at, Phase::Cts, cts.id, Work::Command(Command::Cts(cts)));
            }
        }
    }
}
