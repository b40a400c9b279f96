//! One rank's side of the eager and rendezvous protocols (MPI 4.1, section 3.4).
//!
//! An eager message carries its data with its envelope. A rendezvous sends the envelope alone, as
//! an RTS. The receiver answers with a CTS once it has a matching receive, and the data follows.
//!
//! A send is cancelled by a *recall*, a message that follows its RTS. If the RTS still waits at the
//! receiver, that answers with a CTS that names no receive. A *late* recall is for a send that is
//! complete. It is an RTS itself, and is always answered so.

use bytes::Bytes;

use super::absence::Absences;
use super::context::{Context, Wire};
use super::engine::Work;
use super::event::Phase;
use super::frame::{Frame, Message, MessageId};
use super::sequence::Sequencer;
use super::state::{Arrival, Command, Delivery, RankState};
use super::{Header, Observation};
use crate::network::{Ends, Memory, Span};
use crate::sim::{Duration, Instant, RequestId, WorldRank, hashed_random};

#[repr(C)]
pub(super) struct PointToPoint {
    /// Present if the rank moves its own messages.
    absences: Option<Box<Absences>>,
    order: Sequencer<Box<Message>>,
}

/// The transfers of one message. The number is part of a transfer's identity.
#[derive(Clone, Copy)]
enum Step {
    Envelope = 0,
    Cts = 1,
    Data = 2,
}

impl Wire {
    /// A frame that has no data, or a start for one that has.
    #[inline]
    fn control(cx: &Context<'_>, to: WorldRank, id: MessageId, step: Step) -> Self {
        Self {
            to,
            length: cx.costs().envelope,
            payload: cx.wants_payload().then(Bytes::new),
            urgent: true,
            identity: id.bits().wrapping_mul(3).wrapping_add(step as u64),
            receipt: None,
            ends: None,
        }
    }
}

/// The bytes for faults to damage. The message of a dry run has none, so zeros stand in.
#[cold]
fn on_wire(data: &[u8], header: &Header) -> Bytes {
    if data.is_empty() { vec![0; header.length].into() } else { Bytes::copy_from_slice(data) }
}

/// Where the two buffers of a rendezvous are taken to be in the emulated hosts: a program has one
/// for each direction, peer, tag and length. The tags of collectives count the calls, so they are
/// all alike here.
fn buffer(header: &Header, peer: WorldRank, is_receive: bool) -> Span {
    let facts = [peer.into(), header.envelope.tag.max(-1) as u64, header.length as u64];
    Span::of_buffer(hashed_random(is_receive.into(), facts), header.length)
}

impl PointToPoint {
    pub(super) fn new(shares_core: bool) -> Self {
        Self { absences: shares_core.then(Box::default), order: Sequencer::default() }
    }

    /// Prefetches what a message to or from `peer` will touch here.
    #[inline(always)]
    pub(super) fn prefetch(&self, peer: WorldRank) {
        self.order.prefetch(peer);
    }

    pub(super) fn compute(&mut self, now: Instant, span: Duration) {
        self.absences.iter_mut().for_each(|absences| absences.leave(now, span));
    }

    /// Sends an eager message or an RTS.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        id: MessageId,
        mut message: Box<Message>,
    ) {
        let (to, length) = (message.to, message.header.length);
        (message.id, message.sequence) = (id, self.order.next_to(to));
        let mut wire = Wire::control(cx, to, id, Step::Envelope);
        if message.is_eager() {
            (wire.length, wire.urgent) = (wire.length + length, false);
            wire.payload.iter_mut().for_each(|it| *it = on_wire(&message.data, &message.header));
            wire.receipt = message.receipt;
        }
        let totals = &mut cx.shared.totals;
        totals.messages += 1;
        totals.bytes += length as u64;
        totals.rendezvous += u64::from(wire.urgent);
        cx.state.observe(|| Observation::MessageLeft { at: now, to, bytes: length });

        let (send_call, prepare) = (cx.costs().send_call, cx.costs().progress_send);
        let at = if wire.urgent && cx.shared.has_rdma && to != cx.rank {
            let registration = cx.register(buffer(&message.header, to, false));
            cx.occupy(now, prepare + registration)
        } else if self.absences.is_some() {
            // The rank's clock has paid already. Only matching in between makes it later.
            cx.occupy(now - send_call, send_call)
        } else {
            cx.occupy(now, prepare)
        };
        let at = at + cx.through_nic(to, |data| data.matching);
        self.transmit(cx, at, Frame::Envelope(message), wire);
    }

    /// Answers an RTS.
    pub(super) fn send_cts(&mut self, cx: &mut Context<'_>, now: Instant, cts: Box<Message>) {
        let sender = cts.id.rank();
        if let Some((absences, receive)) = self.absences.as_mut().zip(cts.receive) {
            absences.expect_data(receive, now);
        }
        let registration = match cx.shared.has_rdma && sender != cx.rank {
            true => cx.register(buffer(&cts.header, sender, true)),
            false => Duration::ZERO,
        };
        let at = cx.occupy(now, cx.costs().progress_send + registration);
        let wire = Wire::control(cx, sender, cts.id, Step::Cts);
        self.transmit(cx, at, Frame::Cts(cts), wire);
    }

    /// Answers a CTS. The data is copied once, from the sender's buffer to the receiver's.
    fn send_data(&mut self, cx: &mut Context<'_>, now: Instant, mut cts: Box<Message>) {
        let send = cts.rts.expect("a CTS answers an RTS");
        let request = &mut cx.state.requests[send];
        let Some(receive) = cts.receive else {
            request.end_recall(&cts);
            Self::explain_departure(cx.state, send, &Frame::Cts(cts));
            return cx.complete(send, now);
        };
        let to = request.peer.expect("a send has a destination");
        let data = std::mem::take(&mut request.buffer);
        let mut wire = Wire::control(cx, to, cts.id, Step::Data);
        (wire.length, wire.urgent, wire.receipt) = (cts.header.length, false, Some(send));
        wire.payload.iter_mut().for_each(|payload| *payload = on_wire(data.bytes(), &cts.header));
        if cx.shared.has_rdma {
            let [source, target] =
                [buffer(&cts.header, to, false), buffer(&cts.header, cx.rank, true)]
                    .map(|span| Memory::Buffer(span.address));
            wire.ends = Some(Ends { source, target, by_host: true });
        }
        cx.shared.copies.add(data, to, receive);
        let at = cx.occupy(now, cx.costs().progress_receive + cx.costs().progress_send);
        let at = at + cx.through_nic(to, |data| data.rendezvous);
        cts.cleared = now;
        self.transmit(cx, at, Frame::Data(cts), wire);
    }

    #[inline(always)]
    fn transmit(&mut self, cx: &mut Context<'_>, at: Instant, frame: Frame, wire: Wire) {
        if wire.to == cx.rank {
            self.loop_back(cx, at, frame, &wire);
        } else {
            cx.transmit(at, frame, wire);
        }
    }

    /// A rank's message to itself is a copy in memory.
    #[inline(never)]
    fn loop_back(&mut self, cx: &mut Context<'_>, at: Instant, frame: Frame, wire: &Wire) {
        let at = cx.copy(at, wire.length);
        if let Some(request) = wire.receipt {
            Self::explain_departure(cx.state, request, &frame);
            cx.complete(request, at);
        }
        self.arrive(cx, at, frame);
    }

    /// Tells observers what the send that `frame` completes has had to wait for.
    #[inline]
    pub(super) fn explain_departure(state: &mut RankState, request: RequestId, frame: &Frame) {
        if let Frame::Envelope(message) | Frame::Cts(message) | Frame::Data(message) = frame {
            let cause = || message.cause();
            state.observe(|| Observation::Resolved { request, cause: cause(), message: None });
        }
    }

    /// A frame will be in the rank's memory by `at`, which may be in the future.
    #[inline(always)]
    pub(super) fn arrive(&mut self, cx: &mut Context<'_>, at: Instant, frame: Frame) {
        let id = match frame {
            // Data needs nothing of the processor, and so no event.
            Frame::Data(message) if self.absences.is_none() => return finish(cx, at, message),
            Frame::Envelope(ref it) | Frame::Cts(ref it) | Frame::Data(ref it) => it.id,
            Frame::RmaRequest(_) | Frame::RmaReply(_) => unreachable!("they are not messages"),
        };
        cx.schedule(at, Phase::Arrive, id, Work::Arrived(frame));
    }

    /// A frame is in the rank's memory.
    #[inline(always)]
    pub(super) fn take(&mut self, cx: &mut Context<'_>, now: Instant, mut frame: Frame) {
        if let Some(absences) = &mut self.absences {
            let times = match frame {
                Frame::Data(message) => {
                    let stall = message.receive.map(|it| absences.stall(it, message.cleared));
                    // A NIC that does RDMA needs nothing of the rank.
                    let by_nic =
                        cx.shared.has_rdma && cx.shared.fabric.node(message.id.rank()) != cx.node();
                    let at = now + stall.filter(|_| !by_nic).unwrap_or_default();
                    return finish(cx, at, message);
                }
                Frame::Envelope(ref mut message) | Frame::Cts(ref mut message) => {
                    &mut message.times
                }
                Frame::RmaRequest(_) | Frame::RmaReply(_) => unreachable!("they are not messages"),
            };
            // A rank that computes answers nothing.
            if let Some(at) = absences.back_at(now) {
                let end = at - cx.costs().offload_call - Duration::from_picos(1);
                times.delayed_by = (cx.rank, end);
                return self.arrive(cx, at, frame);
            }
        }
        match frame {
            Frame::Envelope(message) => {
                let (sender, sequence) = (message.id.rank(), message.sequence);
                if !self.order.admit(sender, sequence) {
                    return self.order.hold(sender, sequence, message);
                }
                let mut next = Some(message);
                while let Some(message) = next {
                    self.deliver(cx, now, message);
                    next = self.order.release(sender);
                }
            }
            Frame::Cts(cts) => self.send_data(cx, now, cts),
            _ => unreachable!("no other frame of a message has an event"),
        }
    }

    /// Matches an eager message or an RTS, in its turn.
    #[inline(always)]
    fn deliver(&mut self, cx: &mut Context<'_>, now: Instant, message: Box<Message>) {
        let (id, bytes) = (message.id, message.header.length);
        let copy = match message.is_eager() {
            true => cx.through_nic(id.rank(), |data| data.copy_out(bytes)),
            false => Duration::ZERO,
        };
        let at = cx.occupy(now, cx.costs().progress_receive + copy);
        digest_delivery(cx, &message, at);
        if message.is_eager() {
            cx.state.observe(|| Observation::MessageArrived { at, bytes });
        }
        if let Some(send) = message.header.recalled() {
            match message.is_eager() {
                true => self.recall(cx, now, id.rank(), send),
                false => self.recall_late(cx, now, message),
            }
        } else {
            match cx.state.deliver(Arrival { message, at }) {
                Delivery::Queued => cx.rouse(at),
                Delivery::Matched(request) => cx.complete(request, at),
                Delivery::Cleared(mut cts) => {
                    match cts.cts_due(cx.state, now, cx.costs().send_call) {
                        at if at == now => self.send_cts(cx, now, cts),
                        at => cx.schedule(at, Phase::Cts, id, Work::Command(Command::Cts(cts))),
                    }
                }
            }
        }
    }

    /// `sender` wants to cancel its request `send`.
    #[cold]
    fn recall(&mut self, cx: &mut Context<'_>, now: Instant, sender: WorldRank, send: RequestId) {
        let recalled = cx.state.unexpected.take_where(|Arrival { message, .. }| {
            message.id.rank() == sender && message.rts == Some(send)
        });
        if let Some(Arrival { mut message, .. }) = recalled {
            message.receive = None;
            self.send_cts(cx, now, message);
        }
    }

    /// Drops the message that `recall` names, if it is still unexpected, and says what it has found.
    #[cold]
    fn recall_late(&mut self, cx: &mut Context<'_>, now: Instant, mut recall: Box<Message>) {
        let recalled = cx.state.unexpected.take_where(|Arrival { message, .. }| {
            message.id.rank() == recall.id.rank()
                && Header::late_recall(message.times.sent).envelope == recall.header.envelope
        });
        match recalled.map(|arrival| arrival.message) {
            None => recall.header = Header::default(),
            Some(message) if message.is_eager() => recall.header = message.header.dropped(),
            Some(mut rts) => {
                rts.receive = None;
                self.send_cts(cx, now, rts);
            }
        }
        recall.receive = None;
        self.send_cts(cx, now, recall);
    }
}

impl Message {
    /// When the CTS can leave, if the RTS is matched at `now`: no sooner than a send could after
    /// the receive was posted. If that is what decides, the receive was late, and it says so.
    #[inline]
    pub(super) fn cts_due(
        &mut self,
        state: &RankState,
        now: Instant,
        send_call: Duration,
    ) -> Instant {
        let posted = self.receive.map_or(Instant::START, |id| state.requests[id].started);
        if posted + send_call >= now {
            self.times.delayed_by = (state.rank, posted);
        }
        now.max(posted + send_call)
    }
}

/// The data of a rendezvous is in the receiver's buffer at `at`.
#[inline]
fn finish(cx: &mut Context<'_>, at: Instant, message: Box<Message>) {
    let receive = message.receive.expect("data goes to a receive");
    digest_delivery(cx, &message, at);
    cx.state.observe(|| Observation::MessageArrived { at, bytes: message.header.length });
    cx.state.explain_receipt(receive, &message);
    cx.state.spares.keep_message(message);
    cx.complete(receive, at);
}

#[inline]
fn digest_delivery(cx: &mut Context<'_>, message: &Message, at: Instant) {
    let Message { id, header, .. } = message;
    let address = u64::from(cx.rank) << 32 | u64::from(header.envelope.tag as u32);
    cx.digest(header.envelope.context, [id.bits(), address, header.length as u64, at.as_picos()]);
}
