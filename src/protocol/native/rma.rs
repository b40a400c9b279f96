//! RMA on a real MPI. Operations travel as frames, and the target serves them whenever it polls.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::engine::complete_with;
use super::frame::{kind, pack, unpack};
use super::{NativeEngine, abort};
use crate::error::{Error, Result};
use crate::network::{Number, Span, WindowAddress};
use crate::observe::Counters;
use crate::protocol::frame::MessageId;
use crate::protocol::rma::memory::Block;
use crate::protocol::rma::target::{ReplyTo, Target, TargetHost};
use crate::protocol::{
    Accumulate, Action, HandlerId, LocalAction, Op, Operator, RankState, RmaOperation, Scalar,
    Update,
};
use crate::sim::{Instant, RequestId, WindowId, WorldRank};

/// The first word of an encoded action.
const SIZE: u64 = 0;
const WRITE: u64 = 1;
const READ: u64 = 2;
const CALL: u64 = 3;
const COMBINE: u64 = 4;
const SWAP: u64 = 5;

/// In a frame, stands for no request.
const NO_REQUEST: u64 = u64::MAX;

/// Processes share no clock. With all operations at one instant, no write counts as a race.
const NOW: Instant = Instant::START;

/// The rank's parts of its windows.
pub(super) struct Windows {
    target: Target,
    host: Process,
    /// How many ranks have closed each window.
    closed: FxHashMap<WindowId, u64>,
    /// How many operations have come.
    operations: u64,
}

/// A real process, as its target sees it. Nothing is priced, since work takes real time here.
struct Process {
    rank: WorldRank,
    counters: Counters,
    /// Those that are ready to leave.
    replies: Vec<(ReplyTo, Result<Bytes>)>,
}

impl Windows {
    pub(super) fn new(rank: WorldRank) -> Self {
        let (target, closed, operations, counters, replies) = Default::default();
        Self { target, host: Process { rank, counters, replies }, closed, operations }
    }
}

impl NativeEngine {
    /// Tells every one of `members` that this rank has no more use for a window.
    pub(crate) fn close_window(
        &self,
        window: WindowId,
        members: impl ExactSizeIterator<Item = usize>,
    ) {
        let frame = pack([window.0, members.len() as u64], &[]);
        members.for_each(|member| self.send_frame(member as u32, kind::CLOSE, frame.clone()));
    }

    pub(super) fn start_rma(
        &self,
        state: &mut RankState,
        operation: RmaOperation,
        request: Option<RequestId>,
    ) {
        let RmaOperation { window, target, caller, action, .. } = operation;
        if target == state.rank {
            return self.serve(state, (target, request), window, |target, host, to| {
                target.perform(host, NOW, (to, caller), action);
            });
        }
        let Some(([a, b, c, d, e], data)) = encode(action) else {
            let problem = "this operation on a window works only on an emulated machine, not on a \
                           real MPI";
            return complete_with(state, request, Err(Error::Config(problem.to_owned())));
        };
        let words = [window.0, caller.into(), request.map_or(NO_REQUEST, u64::from), a, b, c, d, e];
        self.send_frame(target.get(), kind::RMA, pack(words, &data));
    }

    pub(super) fn start_local_rma(
        &self,
        state: &mut RankState,
        (window, action): (WindowId, LocalAction),
        request: Option<RequestId>,
    ) {
        self.serve(state, (state.rank, request), window, |target, host, to| {
            target.perform_local(host, NOW, to, action);
        });
    }

    pub(super) fn read_rma(&self, state: &mut RankState, from: u32, kind: i32, frame: Bytes) {
        let request_of = |word: u64| u32::try_from(word).ok().map(RequestId::new);
        match kind {
            kind::RMA => {
                let ([window, caller, request, action @ ..], data) = unpack::<8>(frame);
                let origin = (WorldRank::new(from), request_of(request));
                self.serve(state, origin, WindowId(window), |target, host, to| {
                    target.perform(host, NOW, (to, caller as u32), decode(action, data));
                });
            }
            kind::REPLY => match unpack(frame) {
                ([request, 0], data) => complete_with(state, request_of(request), Ok(data)),
                ([request, _], text) => {
                    let error = Error::program(String::from_utf8_lossy(&text));
                    complete_with(state, request_of(request), Err(error));
                }
            },
            _ => {
                let ([window, members], _) = unpack(frame);
                let window = WindowId(window);
                let Windows { target, host, closed, .. } = &mut *self.windows.borrow_mut();
                *closed.entry(window).or_default() += 1;
                if closed[&window] == members {
                    closed.remove(&window);
                    target.free(host, window);
                }
                self.has_windows.set(!target.is_empty());
            }
        }
    }

    /// Lets `perform` carry out one operation, and sends the replies that it makes.
    fn serve(
        &self,
        state: &mut RankState,
        (origin, request): (WorldRank, Option<RequestId>),
        window: WindowId,
        perform: impl FnOnce(&mut Target, &mut Process, ReplyTo),
    ) {
        let Windows { target, host, operations, .. } = &mut *self.windows.borrow_mut();
        *operations += 1;
        let id = MessageId::new(origin, *operations);
        let to = ReplyTo { id, request, window, buffer: None, bytes: 0 };
        perform(target, host, to);
        self.has_windows.set(!target.is_empty());
        for (ReplyTo { id, request, .. }, result) in host.replies.drain(..) {
            let (to, word) = (id.rank().get(), request.map_or(NO_REQUEST, u64::from));
            match result {
                result if id.rank() == state.rank => complete_with(state, request, result),
                Ok(data) => self.send_frame(to, kind::REPLY, pack([word, 0], &data)),
                Err(it) => {
                    self.send_frame(to, kind::REPLY, pack([word, 1], it.to_string().as_bytes()))
                }
            }
        }
    }
}

/// An action as words and data, if it is one that the Rust API sends to another rank.
fn encode(action: Action) -> Option<([u64; 5], Bytes)> {
    let (what, arguments, data) = match action {
        Action::Size => (SIZE, [0; 4], Bytes::new()),
        Action::Write { offset, data } => (WRITE, [offset, 0, 0, 0], data),
        Action::Read { offset, length } => (READ, [offset, length, 0, 0], Bytes::new()),
        Action::Call { handler, data } => (CALL, [handler.0, 0, 0, 0], data),
        Action::Accumulate(Accumulate { segments, update, fetches }, data) => {
            let [bytes] = &segments[..] else { return None };
            let (offset, fetches) = (bytes.start, usize::from(fetches));
            match update {
                Update::Combine(Operator::Scalar(op, Scalar::Number(number))) => {
                    let op = OPS.iter().position(|&other| other == op)?;
                    let number = numbers().position(|other| other == number)?;
                    (COMBINE, [offset, fetches, op, number], data)
                }
                Update::Swap { expected } => {
                    let both = [&data[..bytes.len()], &expected.unwrap_or_default()].concat();
                    (SWAP, [offset, fetches, bytes.len(), 0], both.into())
                }
                _ => return None,
            }
        }
        Action::Watch { .. } => return None,
    };
    let [a, b, c, d] = arguments.map(|argument| argument as u64);
    Some(([what, a, b, c, d], data))
}

fn decode([what, arguments @ ..]: [u64; 5], mut data: Bytes) -> Action {
    let [a, b, c, d] = arguments.map(|argument| argument as usize);
    let update = match what {
        SIZE => return Action::Size,
        WRITE => return Action::Write { offset: a, data },
        READ => return Action::Read { offset: a, length: b },
        CALL => return Action::Call { handler: HandlerId(a), data },
        COMBINE => {
            let number = numbers().nth(d).expect("the sender has found it in the same list");
            Update::Combine(Operator::Scalar(OPS[c], Scalar::Number(number)))
        }
        _ => Update::Swap { expected: Some(data.split_off(c)).filter(|rest| !rest.is_empty()) },
    };
    let segments = std::iter::once(a..a + data.len()).collect();
    Action::Accumulate(Accumulate { segments, update, fetches: b != 0 }, data)
}

const OPS: [Op; 10] = {
    use Op::*;
    [Sum, Prod, Min, Max, BitAnd, BitOr, BitXor, And, Or, Xor]
};

fn numbers() -> impl Iterator<Item = Number> {
    let kinds = |size| [Number::Signed(size), Number::Unsigned(size), Number::Float(size)];
    [1, 2, 4, 8, 16].into_iter().flat_map(kinds)
}

impl TargetHost for Process {
    fn rank(&self) -> WorldRank {
        self.rank
    }

    fn has_returned(&self) -> bool {
        false
    }

    fn counters(&mut self) -> &mut Counters {
        &mut self.counters
    }

    // A region stays until all ranks have sent word: see `NativeEngine::close_window`.
    fn count_user(&mut self, _: WindowId, _: bool) {}

    fn shared_block(
        &mut self,
        _: WindowId,
        _: &dyn Fn() -> Option<Arc<Block>>,
    ) -> Option<Arc<Block>> {
        None
    }

    fn pin(&mut self, at: Instant, _: WindowAddress, _: Span) -> Instant {
        at
    }

    fn unpin(&mut self, _: WindowAddress) {}

    fn copy(&mut self, at: Instant, _: usize) -> Instant {
        at
    }

    fn execute(&mut self, at: Instant, _: u64, _: &[Span]) -> Instant {
        at
    }

    fn reply(&mut self, _: Instant, to: ReplyTo, result: Result<Bytes>, _: Option<u64>) {
        self.replies.push((to, result));
    }

    fn fail(&mut self, _: Instant, error: Error) {
        abort(format_args!("rank {} failed: {error}", self.rank))
    }
}
