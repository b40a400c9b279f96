//! Finds when a loop that reads the clock will see its deadline.
//!
//! A round is run with later times, a block at a time and without its calls, and is then undone. A
//! search finds the last time at which the path is still the same. If the loop only scales, shifts
//! and compares the time, a deadline stays passed, and the search can take ever longer steps.
//! Otherwise a condition may come and go, and the steps stay short.

#![allow(unsafe_code, reason = "running the program's code, and undoing that")]

use std::ptr::with_exposed_provenance_mut as pointer;

use super::Step;
use super::round::{Round, callee_at};
use super::state::State;
use crate::loader::counting::Counting;
use crate::loader::counting::recording::Recording;
use crate::loader::counting::trap::{Frame, Local};
use crate::sim::Duration;

/// No deadline is sought further ahead.
const HORIZON: Duration = Duration::from_secs(10_000);
/// The longest of the short steps: this part of the wait so far, and this time.
const SHORT_STEP: (u64, Duration) = (32, Duration::from_micros(250));
/// So many rounds before a deadline are always run.
const MARGIN: u64 = 4;

/// How a loop has waited so far.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    /// Not zero.
    pub round_time: Duration,
    /// In rounds.
    pub waited: u64,
}

/// A bisection over how many rounds later a round is rehearsed.
pub(super) struct Search<'a> {
    round: Round<'a>,
    /// The state after that round.
    state: State,
    wait: Wait,
    /// The most that are known to leave the path as it is, the least that do not, and those tried.
    same: u64,
    changed: Option<u64>,
    tried: u64,
    /// Whether the loop's conditions are linear in the time.
    is_linear: bool,
    /// The blocks and returns that the rehearsal has passed. `None` while it is being undone.
    progress: Option<(usize, usize)>,
    /// Where traced code records itself. Nothing reads it.
    scratch: Recording<'a>,
}

impl<'a> Search<'a> {
    pub(super) fn new(round: Round<'a>, state: State, wait: Wait, is_linear: bool) -> Self {
        let scratch = Recording::default();
        Self {
            round,
            state,
            wait,
            same: 0,
            changed: None,
            tried: 1,
            is_linear,
            progress: None,
            scratch,
        }
    }

    /// Takes the next step of a rehearsal, which has come to `address`.
    ///
    /// A rehearsal starts by restoring the state. It then compares each block and each call with the
    /// round's, before it runs the block or repeats the call's result. At the first difference, or
    /// at the round's end, it narrows the search and moves the stack back, for the next to start.
    pub(super) fn step(
        &mut self,
        counting: &'a Counting<'a>,
        local: &mut Local,
        frame: &mut Frame,
        address: usize,
    ) -> Step {
        let (state, Wait { round_time, waited }) = (&self.state, self.wait);
        let later = |rounds: u64| round_time * rounds;
        // Short steps cost more, so they look no further ahead than the wait may well last.
        let horizon = if self.is_linear { HORIZON } else { later(8 * waited + 1000) };
        let (position, returned) = match self.progress {
            Some(progress) => progress,
            None => {
                // SAFETY: the stack pointer is back where it was, so the trap's frame is below all
                // that the program still needs.
                unsafe { state.restore(frame, local) };
                let is_close = self.changed.is_some_and(|it| it - self.same <= MARGIN);
                if is_close || later(self.same) > horizon {
                    let lasts = self.same.checked_sub(MARGIN).map(later);
                    let address = state.address;
                    return lasts
                        .map_or(Step::Failed(address), |_| Step::Proven { address, lasts });
                }
                self.round.returns[0].repeat(frame, later(self.tried));
                (0, 1)
            }
        };
        let Round { recording, returns } = &self.round;
        let is_same = if returns[returned].position == position {
            let call = returns[returned];
            let is_same = callee_at(counting, address) == Some(call.callee);
            if is_same && returned + 1 < returns.len() {
                call.repeat(frame, later(self.tried));
                self.progress = Some((position, returned + 1));
                // SAFETY: the call's return address is on top of the stack.
                local.target = unsafe { *pointer::<usize>(frame.stack()) };
                local.returning = frame.stack() + 8;
                return Step::Resume(counting.tracer.move_stack);
            }
            is_same
        } else {
            let is_same = address == local.base + recording.blocks[position].block.start as usize;
            let run = || self.scratch.go_on(&counting.tracer, local, (address, 1));
            if let Some(code) = is_same.then(run).flatten() {
                self.progress = Some((position + 1, returned));
                return Step::Resume(code);
            }
            false
        };
        match is_same {
            true => self.same = self.tried,
            false => self.changed = Some(self.tried),
        }
        let longest = SHORT_STEP.1.as_picos() / round_time.as_picos();
        let short_step = ((waited + self.same) / SHORT_STEP.0).min(longest).max(1);
        let step = if self.is_linear { self.same.max(16) } else { short_step };
        self.tried = self.changed.map_or(self.same + step, |it| it.midpoint(self.same));
        self.progress = None;
        (local.target, local.returning) = (state.address, state.stack);
        Step::Resume(counting.tracer.move_stack)
    }
}
