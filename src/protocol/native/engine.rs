//! The progress engine of a rank on a real MPI. It carries out the rank's commands as real calls,
//! and matches what arrives in the rank's own queues, as an emulated engine does.
//!
//! It needs no sequence numbers, since the real MPI keeps messages in order (MPI 4.1, section 3.5).
//! The clock in the rank's state only orders completions. [`NativeEngine::now`] has the time.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::communicator::{MatchedMessage, RealRequest, RealStatus};
use super::counters::ArrivalCounters;
use super::frame::{kind, pack, unpack};
use super::rma::Windows;
use super::{Channel, Communicator, Session};
use crate::error::Result;
use crate::network::{Payload, Team};
use crate::protocol::eager::EagerData;
use crate::protocol::frame::Message;
use crate::protocol::io::FileServer;
use crate::protocol::state::{Arrival, Command, Delivery, Pause};
use crate::protocol::{Buffer, ElementType, Endpoint, Envelope, Header, Kind, RankState};
use crate::sim::{Duration, Instant, RequestId, Slab, WorldRank, YieldHandle};

/// After this many polls in vain, a rank offers its core to others between polls.
const EAGER_POLLS: u32 = 64;

/// One rank's access to the real MPI. The session comes last, so that it ends last.
pub(crate) struct NativeEngine {
    in_flight: RefCell<InFlight>,
    channels: RefCell<FxHashMap<u64, Weak<Channel>>>,
    files: RefCell<FileServer>,
    pub(super) windows: RefCell<Windows>,
    /// Whether it has windows, which others may need at any time.
    pub(super) has_windows: Cell<bool>,
    idle_polls: Cell<u32>,
    started: std::time::Instant,
    pub rank: usize,
    pub size: usize,
    /// The least rank that shares memory with this one.
    pub node: u32,
    counters: Rc<ArrivalCounters>,
    /// Carries what has no channel: see [`super::frame`].
    frames: Communicator,
    /// Carries the data of the messages whose RTSs are frames.
    bodies: Communicator,
    session: Session,
}

/// A matched message, with the channel that must outlive it.
type Held = (MatchedMessage, Option<Rc<Channel>>);

#[derive(Default)]
struct InFlight {
    /// Each with the request that it completes, if there is one.
    sends: Vec<(RealRequest<Bytes>, Option<RequestId>)>,
    receives: Vec<(RealRequest<Vec<u8>>, Option<RequestId>)>,
    /// The messages that the rank knows as RTSs, by the request ids in those. Each keeps its
    /// channel alive.
    matched: Slab<Option<Held>, RequestId>,
}

impl NativeEngine {
    /// Every process of the job calls it.
    pub(crate) fn open(session: Session) -> Rc<Self> {
        let (frames, bodies) = (Communicator::world(&session), Communicator::world(&session));
        let ((rank, size), counters) =
            (frames.rank_and_size(), Rc::new(ArrivalCounters::new(&bodies)));
        let (in_flight, channels, files, has_windows, idle_polls) = Default::default();
        let (windows, started) =
            (RefCell::new(Windows::new(WorldRank::new(rank as u32))), std::time::Instant::now());
        Rc::new(Self {
            in_flight,
            channels,
            files,
            windows,
            has_windows,
            idle_polls,
            started,
            rank,
            size,
            node: frames.first_on_node(),
            counters,
            frames,
            bodies,
            session,
        })
    }

    /// The state and the handle that the rank's endpoint is made of.
    pub(crate) fn endpoint_parts(
        self: &Rc<Self>,
    ) -> (Box<RankState>, Box<dyn YieldHandle<Box<RankState>>>) {
        (Box::new(RankState::new(WorldRank::new(self.rank as u32))), Box::new(self.clone()))
    }

    /// The real time since the engine was opened.
    pub(crate) fn now(&self) -> Instant {
        Instant::START + self.started.elapsed().into()
    }

    #[inline]
    pub(crate) fn tag_limit(&self) -> i32 {
        self.session.tag_limit
    }

    /// A channel for `members`, or for the world. All of them call it, and it blocks until they do.
    pub(crate) fn channel(&self, context: u64, members: Option<&[u32]>) -> Option<Rc<Channel>> {
        let channel = Rc::new(match members {
            None => {
                Channel::world(Communicator::world(&self.session), context, self.counters.clone())
            }
            Some(members) => Channel::new(&self.bodies, members, context, self.counters.clone())?,
        });
        let mut channels = self.channels.borrow_mut();
        channels.retain(|_, channel| channel.strong_count() > 0);
        channels.insert(context, Rc::downgrade(&channel));
        Some(channel)
    }

    /// Whether the rank can block in the real MPI: nothing here needs it to poll.
    #[inline]
    pub(crate) fn is_idle(&self, endpoint: &mut Endpoint) -> bool {
        let state = endpoint.state();
        state.commands.is_empty()
            && state.posted.values().next().is_none()
            && !self.has_windows.get()
    }

    /// Whether a message that matches has been taken out of the real queue already.
    #[inline]
    pub(crate) fn has_unexpected(&self, endpoint: &mut Endpoint, pattern: &Envelope) -> bool {
        endpoint.state().unexpected.find(pattern).is_some()
    }

    /// Whether a request is a send that is not complete.
    pub(crate) fn is_sending(&self, endpoint: &mut Endpoint, request: RequestId) -> bool {
        let request = &endpoint.state().requests[request];
        request.kind == Kind::Send && request.done == Instant::NEVER
    }

    /// Issues what the rank has started.
    pub(crate) fn flush(&self, endpoint: &mut Endpoint) {
        self.issue(endpoint.state());
    }

    /// Serves the other ranks until all have returned. Then it takes the messages that nobody
    /// has received, so that their sends end.
    pub(crate) fn finish(&self, mut state: Box<RankState>) {
        self.issue(&mut state);
        let mut all_returned = self.frames.start_barrier();
        while all_returned.test().is_none() {
            self.poll(&mut state);
        }
        let mut all_sent = None;
        loop {
            self.poll(&mut state);
            let mut in_flight = self.in_flight.borrow_mut();
            for (matched, _) in (0..in_flight.matched.records().count())
                .filter_map(|id| in_flight.matched[RequestId::new(id as u32)].take())
            {
                matched.receive();
            }
            if in_flight.sends.is_empty()
                && in_flight.receives.is_empty()
                && all_sent.get_or_insert_with(|| self.frames.start_barrier()).test().is_some()
            {
                return;
            }
        }
    }

    fn issue(&self, state: &mut RankState) {
        let mut commands = std::mem::take(&mut state.commands);
        for (_, command) in commands.drain(..) {
            match command {
                Command::Send(message) => self.send(state, message),
                Command::Cts(cts) => self.fetch(&cts),
                Command::FormTeams { groups, request } => {
                    state.requests[request].buffer =
                        Buffer::Teams(vec![Team::default(); groups.len()]);
                    complete(state, Some(request));
                }
                Command::Io(call) => {
                    let request = call.request;
                    let answer = self.files.borrow_mut().serve_here(*call);
                    complete_with(state, request, answer.map(Bytes::from));
                }
                Command::Rma(operation, request) => self.start_rma(state, *operation, request),
                Command::LocalRma(action, request) => self.start_local_rma(state, *action, request),
                other => unreachable!("only emulated hardware takes {other:?}"),
            }
        }
        state.commands = commands;
    }

    /// The data is always the engine's own, as a real send cannot be withdrawn when a loan ends.
    fn send(&self, state: &mut RankState, mut message: Box<Message>) {
        let Message { header, to, rts, receipt, .. } = *message;
        let Envelope { context, source, tag } = header.envelope;
        let (peer, to, synchronous) = (to, to.get(), rts.is_some());
        let (data, request): (Bytes, _) = match rts {
            None => (message.data.take().into(), receipt),
            Some(id) => {
                (std::mem::take(&mut state.requests[id].buffer).into_shared().into(), Some(id))
            }
        };
        state.spares.keep_message(message);
        let words = [context, source.into(), tag as u64];
        let channel = self.channels.borrow().get(&context).and_then(Weak::upgrade);
        let mut transfer = match channel.filter(|_| tag >= 0) {
            Some(channel) => channel.real.start_send(data, channel.rank_of(peer), tag, synchronous),
            None if synchronous => {
                self.send_frame(to, kind::RTS, pack(words, &[]));
                self.bodies.start_send(data, to, 0, true)
            }
            None => self.frames.start_send(pack(words, &data), to, kind::MESSAGE, false),
        };
        match transfer.test() {
            Some(_) => complete(state, request),
            // A real MPI may keep even a short message until it is received, so a rank that waited
            // for its eager ones to leave could wait for ever.
            None if !synchronous => {
                complete(state, request);
                self.in_flight.borrow_mut().sends.push((transfer, None));
            }
            None => self.in_flight.borrow_mut().sends.push((transfer, request)),
        }
    }

    pub(super) fn send_frame(&self, to: u32, kind: i32, frame: Bytes) {
        let mut transfer = self.frames.start_send(frame, to, kind, false);
        if transfer.test().is_none() {
            self.in_flight.borrow_mut().sends.push((transfer, None));
        }
    }

    /// Starts to receive a message that has met its receive.
    fn fetch(&self, cts: &Message) {
        let (message, request) = (cts.rts.expect("a CTS answers an RTS"), cts.receive);
        let mut in_flight = self.in_flight.borrow_mut();
        in_flight.matched.free(message);
        if let Some((matched, _channel)) = in_flight.matched[message].take() {
            in_flight.receives.push((matched.start_receive(), request));
        }
    }

    /// Takes in at most one frame and all messages on channels, and notes what is complete.
    fn poll(&self, state: &mut RankState) {
        let (before, mut has_news) = (state.clock, false);
        if let Some(matched) = self.frames.take() {
            has_news = true;
            let RealStatus { source, tag, .. } = matched.1;
            self.read_frame(state, source, tag, matched.receive().into());
        }
        for channel in self.channels.borrow().values().filter_map(Weak::upgrade) {
            // All that has come, so that one poll is enough to see a message that is there.
            while let Some(matched) = channel.real.take() {
                has_news = true;
                let RealStatus { source, tag, length } = matched.1;
                let envelope = Envelope { context: channel.context, source, tag };
                self.deliver(state, envelope, length, self.as_rts(matched, Some(channel.clone())));
            }
        }
        let InFlight { sends, receives, .. } = &mut *self.in_flight.borrow_mut();
        sends
            .retain_mut(|(send, request)| send.test().map(|_| complete(state, *request)).is_none());
        receives.retain_mut(|(receive, request)| {
            receive.test().map(|data| complete_with(state, *request, Ok(data.into()))).is_none()
        });
        let is_idle = !has_news && state.clock == before;
        self.idle_polls.set(if is_idle { self.idle_polls.get().saturating_add(1) } else { 0 });
        if self.idle_polls.get() > EAGER_POLLS {
            std::thread::yield_now();
        }
    }

    /// A real message stays in the real MPI until a receive matches it, so to the rank it is an
    /// RTS.
    fn as_rts(&self, matched: MatchedMessage, channel: Option<Rc<Channel>>) -> Message {
        let held = self.in_flight.borrow_mut().matched.insert(Some((matched, channel)));
        Message { rts: Some(held), ..Message::default() }
    }

    fn read_frame(&self, state: &mut RankState, from: u32, kind: i32, frame: Bytes) {
        if !matches!(kind, kind::MESSAGE | kind::RTS) {
            return self.read_rma(state, from, kind, frame);
        }
        let ([context, source, tag], data) = unpack(frame);
        let envelope = Envelope { context, source: source as u32, tag: tag as i32 };
        if kind == kind::MESSAGE {
            let (length, data) = (data.len(), EagerData::Held(data.into()));
            return self.deliver(state, envelope, length, Message { data, ..Message::default() });
        }
        let matched = self.bodies.take_from(from);
        self.deliver(state, envelope, matched.1.length, self.as_rts(matched, None));
    }

    fn deliver(&self, state: &mut RankState, envelope: Envelope, length: usize, body: Message) {
        let header = Header { envelope, length, element: ElementType::UNTYPED };
        let message = Box::new(Message { header, ..body });
        match state.deliver(Arrival { message, at: state.clock }) {
            Delivery::Queued => {}
            Delivery::Matched(request) => complete(state, Some(request)),
            Delivery::Cleared(cts) => self.fetch(&cts),
        }
    }
}

impl YieldHandle<Box<RankState>> for Rc<NativeEngine> {
    fn suspend(&self, mut state: Box<RankState>) -> Box<RankState> {
        self.issue(&mut state);
        let is_waiting = |state: &RankState| match state.pause {
            Pause::All(_) => state.open > 0,
            Pause::Until(until) => until == Instant::NEVER,
            _ => false,
        };
        self.poll(&mut state);
        while is_waiting(&state) {
            self.poll(&mut state);
        }
        state.pause = Pause::Yield;
        state
    }
}

/// Completes a request, if there is one, with data or an error.
pub(super) fn complete_with(state: &mut RankState, id: Option<RequestId>, result: Result<Bytes>) {
    id.into_iter().zip([result]).for_each(|(id, it)| state.set_result(id, it.map(Payload::from)));
    complete(state, id);
}

fn complete(state: &mut RankState, id: Option<RequestId>) {
    if let Some(id) = id {
        state.clock += Duration::from_picos(1);
        state.complete(id, state.clock);
    }
}
