//! Proves that a loop changes nothing, and finds when it will see its deadline.
//!
//! Two rounds are traced, from the return of one of the loop's calls. What a round reads before it
//! writes it is *carried* from the round before. If both rounds take the same path, and leave all
//! that is carried as it was, then so will every later one, until a call gives another answer.
//!
//! The clock gives another answer every time. So a loop that reads it needs a [`rehearsal`] too.

mod rehearsal;
mod round;
mod state;

use super::Counting;
use super::trap::{Frame, Local, Reason};
use crate::sim::Duration;
use rehearsal::{Search, Wait};
use round::{Callee, Return, Round, Timed, callee_at};
use state::State;

/// A round with more instructions does work.
const LONGEST_ROUND: usize = 8192;

pub(super) enum Step {
    Resume(usize),
    /// The trap is none of the probe's.
    Ignored,
    /// The probe is over, and the program goes on at the address.
    Failed(usize),
    /// The same. Rounds will change nothing for as long as it `lasts`, or for ever.
    Proven {
        address: usize,
        lasts: Option<Duration>,
    },
}

enum Phase<'a> {
    /// Waiting for a site to trap.
    Armed,
    /// Looking for the call to start from, among so many more.
    Seeking(usize),
    First,
    Second(Round<'a>, State),
    Rehearsing(Search<'a>),
}

pub(super) struct Probe<'a> {
    calls: usize,
    pub reads_clock: bool,
    wait: Wait,
    phase: Phase<'a>,
    round: Round<'a>,
    /// The call that is under way.
    calling: Option<Callee>,
}

impl<'a> Probe<'a> {
    /// For a loop whose rounds have so many calls and take that long, and which has `waited`.
    pub(super) fn new(
        calls: usize,
        reads_clock: bool,
        round_time: Duration,
        waited: Duration,
    ) -> Self {
        let round_time = round_time.max(Duration::from_picos(1));
        Self {
            calls,
            reads_clock,
            wait: Wait { round_time, waited: waited.as_picos() / round_time.as_picos() },
            phase: Phase::Armed,
            round: Round::default(),
            calling: None,
        }
    }

    /// Handles a trap, after which the program would go on at `address`.
    pub(super) fn trap(
        &mut self,
        counting: &'a Counting<'a>,
        local: &mut Local,
        frame: &mut Frame,
        address: usize,
    ) -> Step {
        match (&mut self.phase, frame.reason()) {
            (Phase::Armed, Reason::Site) => {
                (self.phase, local.import, local.blocks_left) = (Phase::Seeking(self.calls), 0, 0);
            }
            (Phase::Armed, _) | (_, Reason::Site | Reason::Library | Reason::Routine) => {
                return Step::Ignored;
            }
            (Phase::Rehearsing(search), _) => return search.step(counting, local, frame, address),
            _ => self.round.recording.collect(local),
        }
        if let Some(callee) = self.calling.take() {
            local.import = 0;
            if let Some(step) = self.returned(callee, (counting, local), frame, address) {
                return step;
            }
        }
        self.calling = callee_at(counting, address);
        // Traced code also stops where it has not been translated yet, which differs between runs.
        let may_end = local.blocks_left == 0 || self.calling.is_some();
        // A library function may have state of its own.
        if may_end && (local.import != 0 || self.round.recording.instructions > LONGEST_ROUND) {
            return Step::Failed(address);
        }
        if self.calling.is_some() {
            // The block after the call will stop at once.
            self.round.recording.go_on(&counting.tracer, local, (address, 0));
            local.target = address;
            return Step::Resume(counting.tracer.call_outside);
        }
        let blocks = if may_end { 32 } else { local.blocks_left as usize };
        let code = self.round.recording.go_on(&counting.tracer, local, (address, blocks));
        code.map_or(Step::Failed(address), Step::Resume)
    }

    /// A call has returned to `address`. Without a result, tracing goes on.
    fn returned(
        &mut self,
        callee: Callee,
        (counting, local): (&'a Counting<'a>, &mut Local),
        frame: &mut Frame,
        address: usize,
    ) -> Option<Step> {
        let this = Return::of(callee, self.round.recording.blocks.len(), frame);
        self.round.returns.push(this);
        let made = self.round.returns.iter().filter(|it| it.callee != Callee::Yield).count();
        match &mut self.phase {
            _ if callee == Callee::Yield => return None,
            Phase::Seeking(0) => return Some(Step::Failed(address)),
            Phase::Seeking(left) if self.reads_clock && callee == Callee::Poll => {
                *left -= 1;
                return None;
            }
            Phase::First | Phase::Second(..) if made <= self.calls => return None,
            _ => {}
        }
        let next = Round { returns: vec![Return { position: 0, ..this }], ..Round::default() };
        let round = std::mem::replace(&mut self.round, next);
        let state = || State::of(&round, frame, address, local.units);
        match std::mem::replace(&mut self.phase, Phase::First) {
            Phase::First => {
                let state = state();
                self.phase = Phase::Second(round, state);
            }
            Phase::Second(first, before) => {
                let after = state();
                let timed = round.follow_the_time();
                let is_still = |it: &Timed| round.changes_nothing(&first, [&before, &after], it);
                let Some(Timed { is_linear, .. }) = timed.filter(is_still) else {
                    return Some(Step::Failed(address));
                };
                if !self.reads_clock {
                    return Some(Step::Proven { address, lasts: None });
                }
                let mut search = Search::new(round, after, self.wait, is_linear);
                let step = search.step(counting, local, frame, address);
                self.phase = Phase::Rehearsing(search);
                return Some(step);
            }
            _ => {}
        }
        None
    }
}
