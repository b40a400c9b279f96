//! The state that passes between a rank and its progress engine: requests and matching queues.

use std::sync::Arc;

use super::endpoint::Watched;
use super::frame::{Message, Timestamps};
use super::io::IoCall;
use super::matching::{Posted, Unexpected};
use super::polling::Polling;
use super::request::{Buffer, Kind, Request};
use super::schedule::ScheduleState;
use super::spares::Spares;
use super::working_set::WorkingSet;
use super::{Batch, Header, LocalAction, Observation, Observer, Observers, RmaOperation};
use crate::error::{Error, Result};
use crate::network::{Join, Payload};
use crate::observe::{Site, UserCall};
use crate::sim::{Duration, Instant, RequestId, Slab, WindowId, WorldRank};

/// What every turn touches comes first, in two cache lines.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct RankState {
    pub clock: Instant,
    /// Every completion dated before this is known.
    pub(super) settled: Instant,
    pub(super) pause: Pause,
    /// How many of the requests that it waits for are still open.
    pub(super) open: u32,
    /// The run is over, and the rank is to unwind.
    pub(super) stop: bool,
    pub(super) is_observed: bool,
    /// It takes turns with the other ranks of its node that do.
    pub(super) shares_memory: bool,
    /// Most ranks have their turns together with this one.
    pub(super) is_in_crowd: bool,
    /// What it has started since its last turn, with the times at which they take effect.
    pub(super) commands: Vec<(Instant, Command)>,
    pub(super) requests: Slab<Request, RequestId>,
    /// How many of its collectives are in a barrier because of the limit on buffers.
    pub(super) throttled_waits: usize,
    pub rank: WorldRank,
    /// Whether one of its observers does: see [`Observer::wants_gauges`].
    wants_gauges: bool,
    pub(super) spares: Spares,
    /// The call that it is in.
    pub(super) call: &'static str,
    /// How long it has computed.
    pub computing: Duration,
    /// The user's outermost call, of which `call` is a step.
    pub entered: UserCall,
    /// The probe that it waits in.
    pub(super) probe: Option<RequestId>,
    pub(super) posted: Posted<RequestId>,
    pub(super) unexpected: Unexpected<Arrival>,
    pub(super) working_set: WorkingSet,
    /// Present under a schedule.
    pub(super) schedule: Option<Box<ScheduleState>>,
    pub(super) observers: Observers,
    pub(super) polling: Polling,
    pub(super) watched: Option<Box<Watched>>,
    /// Where it was last seen to compute.
    pub(super) site: Site,
    /// It has seen all that others have stored in its memory only if it has run since this.
    pub(super) touched: Instant,
    /// If it shares memory: when its turn began, and the end of the round that follows its sleep.
    pub(super) began: Instant,
    pub(super) unchanged_until: Instant,
}

/// Why a rank has ended its turn.
#[derive(Debug)]
pub(super) enum Pause {
    /// It could go on, and lets the others catch up.
    Yield,
    /// It needs all the requests marked as awaited, and cannot go on before this instant.
    All(Instant),
    /// It needs virtual time to reach this instant, which an awaited request can bring forward.
    Until(Instant),
    /// It has returned.
    Exit(Option<Box<Error>>),
}

/// What a rank asks of its progress engine.
#[derive(Debug)]
pub(super) enum Command {
    Send(Box<Message>),
    /// A receive has matched an RTS that was waiting.
    Cts(Box<Message>),
    /// Enters a hardware collective.
    Join(Box<Join>),
    FormTeams {
        groups: Box<[Arc<[WorldRank]>]>,
        request: RequestId,
    },
    LeaveTeam(u32),
    /// A rank that moves its own messages computes for this long.
    Compute(Duration),
    Io(Box<IoCall>),
    /// With the request that it completes, if there is one.
    Rma(Box<RmaOperation>, Option<RequestId>),
    LocalRma(Box<(WindowId, LocalAction)>, Option<RequestId>),
    /// Goes to that rank's observers, and is no event.
    BatchCompleted(WorldRank, Box<Batch>),
}

/// A message that has come.
#[derive(Debug)]
pub(super) struct Arrival {
    pub message: Box<Message>,
    /// When the receiver can see it.
    pub at: Instant,
}

/// What has become of a message that has come.
pub(super) enum Delivery {
    /// It waits among the unexpected messages.
    Queued,
    /// This receive has its data, or this probe its header, and can complete.
    Matched(RequestId),
    /// It is an RTS and has matched, so it can go back as a CTS.
    Cleared(Box<Message>),
}

/// What a completion means for a rank that waits.
pub(super) enum Wakeup {
    /// It can run now, and will see its clock at this instant: nothing can change what it sees.
    Ready(Instant),
    /// It can run once virtual time has reached this instant.
    At(Instant),
}

impl RankState {
    pub(super) fn new(rank: WorldRank) -> Self {
        Self {
            rank,
            clock: Instant::START,
            settled: Instant::START,
            pause: Pause::Yield,
            open: 0,
            stop: false,
            is_observed: false,
            shares_memory: false,
            is_in_crowd: false,
            commands: Vec::new(),
            requests: Slab::default(),
            throttled_waits: 0,
            wants_gauges: false,
            spares: Spares::default(),
            call: "",
            computing: Duration::ZERO,
            entered: UserCall::default(),
            working_set: WorkingSet::default(),
            probe: None,
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            schedule: None,
            observers: Observers::default(),
            polling: Polling::default(),
            watched: None,
            site: Site::Unknown,
            touched: Instant::START,
            began: Instant::START,
            unchanged_until: Instant::START,
        }
    }

    #[inline]
    pub(crate) fn request(&self, id: RequestId) -> &Request {
        &self.requests[id]
    }

    /// Makes the record of a request that the rank starts at `at`.
    #[inline(always)]
    pub(super) fn start(
        &mut self,
        (kind, at): (Kind, Instant),
        peer: Option<WorldRank>,
        header: Header,
        buffer: impl Into<Buffer>,
    ) -> RequestId {
        let blank =
            || Request::new(Kind::Internal, Instant::START, None, Header::default(), Buffer::None);
        self.requests.overwrite(|| Request::new(kind, at, peer, header, buffer.into()), blank)
    }

    #[inline]
    pub(super) fn has_returned(&self) -> bool {
        matches!(self.pause, Pause::Exit(_))
    }

    pub(super) fn add_observer(&mut self, observer: Box<dyn Observer>) {
        self.is_observed = true;
        self.wants_gauges |= observer.wants_gauges();
        self.observers.add(observer);
    }

    /// Tells the rank's observers. With none, it costs one test.
    #[inline(always)]
    pub(super) fn observe<'a>(&mut self, observation: impl FnOnce() -> Observation<'a>) {
        if self.is_observed {
            let observation = observation();
            if self.wants_gauges || !observation.is_gauge() {
                self.tell(&observation);
            }
        }
    }

    #[inline(never)]
    fn tell(&mut self, observation: &Observation<'_>) {
        let mut observers = std::mem::take(&mut self.observers);
        observers.tell(self, observation);
        // What stood in for them is empty, so this saves only a call.
        std::mem::forget(std::mem::replace(&mut self.observers, observers));
    }

    /// Matches a message with the oldest receive that accepts it (MPI 4.1, section 3.5), or else
    /// queues it.
    #[inline(always)]
    pub(super) fn deliver(&mut self, arrival: Arrival) -> Delivery {
        let envelope = arrival.message.header.envelope;
        if let Some(receive) = self.posted.take(&envelope) {
            let cts = self.pair(receive, arrival.message);
            return cts.map_or(Delivery::Matched(receive), Delivery::Cleared);
        }
        let requests = &self.requests;
        let probe = self.probe.take_if(|probe| requests[*probe].header.envelope.accepts(&envelope));
        if let Some(probe) = probe {
            self.show(probe, arrival.message.header, arrival.message.times);
        }
        self.unexpected.push(envelope, arrival);
        probe.map_or(Delivery::Queued, Delivery::Matched)
    }

    /// Gives a message to a receive. An RTS comes back, as the CTS that answers it.
    #[inline(always)]
    pub(super) fn pair(
        &mut self,
        receive: RequestId,
        mut message: Box<Message>,
    ) -> Option<Box<Message>> {
        self.explain_receipt(receive, &message);
        let request = &mut self.requests[receive];
        request.accept(&message.header);
        if message.is_eager() {
            (request.message, request.was_buffered) = (Some(message), true);
            return None;
        }
        message.receive = Some(receive);
        Some(message)
    }

    /// Tells observers which message a receive gets, and what that has had to wait for.
    #[inline(always)]
    pub(super) fn explain_receipt(&mut self, receive: RequestId, message: &Message) {
        self.observe(|| Observation::Resolved {
            request: receive,
            cause: message.cause(),
            message: Some((message.id.rank(), message.times.sent)),
        });
    }

    /// Shows a probe the message that it has found, which stays in its queue.
    pub(super) fn show(&mut self, probe: RequestId, header: Header, times: Timestamps) {
        self.requests[probe].header = header;
        let cause = times.cause(header.length);
        self.observe(|| Observation::Resolved { request: probe, cause, message: None });
    }

    /// Leaves a request the data or the error that its rank will take.
    #[inline]
    pub(super) fn set_result(&mut self, id: RequestId, result: Result<Payload>) {
        match result {
            Ok(data) => match std::mem::take(&mut self.requests[id].buffer) {
                Buffer::Room(mut room) => room.fill(&data),
                _ => self.requests[id].buffer = Buffer::Shared(data),
            },
            Err(error) => self.requests[id].error = Some(Box::new(error)),
        }
    }

    /// A request completes at `at`, which may be in the future.
    #[inline]
    pub(super) fn complete(&mut self, id: RequestId, at: Instant) -> Option<Wakeup> {
        if let Some(watcher) = self.requests[id].watcher {
            self.report_watched(id, watcher);
        }
        let request = &mut self.requests[id];
        request.done = at.max(request.started);
        if request.abandoned {
            request.clear();
            self.requests.free(id);
            return None;
        } else if !std::mem::take(&mut request.awaited) {
            return None;
        }
        match &mut self.pause {
            Pause::All(resume) => {
                self.open -= 1;
                *resume = at.max(*resume);
                (self.open == 0).then_some(Wakeup::Ready(*resume))
            }
            Pause::Until(until) if at.max(self.clock) < *until => {
                *until = at.max(self.clock);
                Some(Wakeup::At(*until))
            }
            _ => None,
        }
    }
}
