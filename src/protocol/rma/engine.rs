//! An RMA operation's way to its target and back.
//!
//! The operations of one origin take effect at one target in the order of their starts. MPI asks
//! that only of accumulates (MPI 4.1, section 12.7.2); locks and signals here rely on it too.

use std::sync::Arc;

use bytes::Bytes;

use super::memory::Block;
use super::target::{ReplyTo, Target, TargetHost};
use super::{Action, LocalAction, RmaOperation};
use crate::error::{Error, Result};
use crate::network::{Ends, Memory, Span, WindowAddress};
use crate::observe::{Cause, Counters};
use crate::protocol::Observation;
use crate::protocol::context::{Context, Wire};
use crate::protocol::frame::{Frame, MessageId};

use crate::protocol::sequence::Sequencer;
use crate::sim::{Duration, Instant, RequestId, WindowId, WorldRank, hashed_random};

/// An operation on its way to its target.
#[derive(Debug)]
pub(in crate::protocol) struct RmaRequest {
    pub reply_to: ReplyTo,
    /// Counts the operations from its origin to its target.
    sequence: u32,
    started: Instant,
    operation: RmaOperation,
}

/// An operation's result on its way back.
#[derive(Debug)]
pub(in crate::protocol) struct RmaReply {
    pub to: ReplyTo,
    target: WorldRank,
    result: Result<Bytes>,
    /// The operation that led to it: its own, or another that released it, as an unlock does.
    cause: Cause,
}

/// One rank's RMA state, as an origin and as a target.
#[derive(Default)]
pub(in crate::protocol) struct Rma {
    /// How many operations the rank has started.
    operations: u64,
    order: Sequencer<Box<RmaRequest>>,
    target: Target,
}

impl Rma {
    #[inline(never)]
    pub(in crate::protocol) fn start(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        operation: RmaOperation,
        request: Option<RequestId>,
    ) {
        let RmaOperation { window, target, ref action, .. } = operation;
        // A program is taken to use one buffer for each window, direction, place and length.
        let buffer = |direction: u64, offset: usize| {
            // An offset in a dynamic window is an address of the real host, which must not show.
            let place = if self.target.is_dynamic(window) { 0 } else { offset as u64 };
            let facts = [direction, target.into(), place, action.bytes() as u64];
            Span::of_buffer(hashed_random(window.0, facts), action.bytes())
        };
        let (buffer, source, destination) = match *action {
            Action::Write { offset, .. } => {
                let (buffer, place) = (buffer(0, offset), WindowAddress { window, offset });
                (Some(buffer), Memory::Buffer(buffer.address), Memory::Window(place))
            }
            Action::Read { offset, .. } => (Some(buffer(1, offset)), Memory::Nic, Memory::Nic),
            _ => (None, Memory::Library, Memory::Nic),
        };
        self.operations += 1;
        let (id, data) = (MessageId::new(cx.rank, self.operations), action.data().cloned());
        let reply_to = ReplyTo { id, request, window, buffer, bytes: action.bytes() };
        if target == cx.rank {
            return self.perform(
                cx,
                now,
                RmaRequest { reply_to, sequence: 0, started: now, operation },
            );
        }
        let mut at = now;
        if let Some(buffer) = buffer.filter(|_| cx.shared.has_rdma) {
            let registration = cx.register(buffer);
            at = cx.occupy(now, registration);
        }
        let sequence = self.order.next_to(target);
        let request = RmaRequest { reply_to, sequence, started: now, operation };
        let ends = Ends { source, target: destination, by_host: true };
        let frame = Frame::RmaRequest(Box::new(request));
        transmit(cx, at, (target, id), frame, data.unwrap_or_default(), ends);
    }

    #[inline(never)]
    pub(in crate::protocol) fn start_local(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        (window, action): (WindowId, LocalAction),
        request: Option<RequestId>,
    ) {
        self.operations += 1;
        let id = MessageId::new(cx.rank, self.operations);
        // Every run of a handler is part of the digest.
        if matches!(action, LocalAction::Run(_)) {
            cx.digest(!window.0, [cx.rank.into(), cx.rank.into(), 0, now.as_picos()]);
        }
        let to = ReplyTo { id, request, window, buffer: None, bytes: 0 };
        let cause = Cause::new(cx.rank, now, 0);
        self.target.perform_local(&mut Node { cx, cause }, now, to, action);
    }

    /// Another rank's operation has come.
    #[inline(never)]
    pub(in crate::protocol) fn take_request(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        request: Box<RmaRequest>,
    ) {
        let origin = request.reply_to.id.rank();
        if !self.order.admit(origin, request.sequence) {
            return self.order.hold(origin, request.sequence, request);
        }
        let mut next = Some(request);
        while let Some(request) = next {
            let at = receive(cx, now);
            self.perform(cx, at, *request);
            next = self.order.release(origin);
        }
    }

    #[inline(never)]
    pub(in crate::protocol) fn take_reply(cx: &mut Context<'_>, now: Instant, reply: RmaReply) {
        let at = receive(cx, now);
        complete(cx, at, reply);
    }

    pub(in crate::protocol) fn free_window(&mut self, cx: &mut Context<'_>, window: WindowId) {
        self.target.free(&mut Node { cx, cause: Cause::default() }, window);
        cx.state.observe(|| Observation::WindowFreed(window));
    }

    fn perform(&mut self, cx: &mut Context<'_>, at: Instant, request: RmaRequest) {
        let RmaRequest { reply_to, started, operation, .. } = request;
        let RmaOperation { window, caller, action, info, .. } = operation;
        let origin = reply_to.id.rank();
        if let Some(data) = action.data() {
            cx.digest(!window.0, [origin.into(), cx.rank.into(), data.len() as u64, at.as_picos()]);
            cx.touch(origin, at);
        }
        let node = &mut Node { cx, cause: Cause::new(origin, started, 0) };
        if let Some(info) = &info
            && let Some(memory) = self.target.memory(node, window)
        {
            node.cx.state.observe(|| Observation::BeforeAccess { info, memory });
        }
        self.target.perform(node, at, (reply_to, caller), action);
        if let Some(info) = &info
            && let Some(memory) = self.target.memory(node, window)
        {
            node.cx.state.observe(|| Observation::AfterAccess { info, memory });
        }
    }
}

/// Hands a request or a reply to the NIC, or else to the message processor.
fn transmit(
    cx: &mut Context<'_>,
    mut at: Instant,
    (to, operation): (WorldRank, MessageId),
    frame: Frame,
    data: Bytes,
    ends: Ends,
) {
    let mut wire = Wire {
        to,
        length: data.len(),
        urgent: data.is_empty(),
        payload: cx.wants_payload().then_some(data),
        identity: hashed_random(operation.bits(), [cx.rank.into()]),
        receipt: None,
        ends: Some(ends),
    };
    if !cx.shared.has_rdma {
        wire.length += cx.costs().envelope;
        at = cx.occupy(at, cx.costs().progress_send);
    }
    cx.transmit(at, frame, wire);
}

/// When a frame that came at `now` has been taken in. With RDMA that needs no processor.
fn receive(cx: &mut Context<'_>, now: Instant) -> Instant {
    if cx.shared.has_rdma { now } else { cx.occupy(now, cx.costs().progress_receive) }
}

/// An operation's result is at its origin.
fn complete(cx: &mut Context<'_>, at: Instant, RmaReply { to, target, result, cause }: RmaReply) {
    let Some(request) = to.request else { return };
    let length = result.as_ref().map_or(0, Bytes::len) as u64;
    cx.digest(to.window.0, [cx.rank.into(), target.into(), length, at.as_picos()]);
    cx.state.observe(|| Observation::Resolved { request, cause, message: None });
    cx.state.set_result(request, result.map(Into::into));
    cx.complete(request, at);
}

/// The emulated node, as its target sees it during one operation.
struct Node<'a, 'b> {
    cx: &'a mut Context<'b>,
    /// That operation's start.
    cause: Cause,
}

impl TargetHost for Node<'_, '_> {
    fn rank(&self) -> WorldRank {
        self.cx.rank
    }

    fn has_returned(&self) -> bool {
        self.cx.state.has_returned()
    }

    fn counters(&mut self) -> &mut Counters {
        &mut self.cx.shared.totals.rma
    }

    fn count_user(&mut self, window: WindowId, is_opening: bool) {
        let windows = &mut self.cx.shared.windows;
        if is_opening { windows.open(window, self.cx.rank) } else { windows.close(window) }
    }

    fn shared_block(
        &mut self,
        window: WindowId,
        make: &dyn Fn() -> Option<Arc<Block>>,
    ) -> Option<Arc<Block>> {
        self.cx.shared.windows.block(window, make)
    }

    fn pin(&mut self, at: Instant, start: WindowAddress, span: Span) -> Instant {
        let node = self.cx.node();
        let cost = self.cx.rdma().map_or(Duration::ZERO, |rdma| rdma.pin(node, start, span));
        self.cx.occupy(at, cost)
    }

    fn unpin(&mut self, start: WindowAddress) {
        let node = self.cx.node();
        self.cx.rdma().into_iter().for_each(|rdma| rdma.unpin(node, start));
    }

    fn copy(&mut self, at: Instant, bytes: usize) -> Instant {
        self.cx.copy(at, bytes)
    }

    fn execute(&mut self, at: Instant, cycles: u64, spans: &[Span]) -> Instant {
        let node = self.cx.node();
        if let Some(rdma) = self.cx.rdma() {
            return rdma.execute(at, node, cycles, spans);
        }
        let (costs, bytes) = (self.cx.costs(), spans.iter().map(|span| span.length as u64).sum());
        self.cx.occupy(at, costs.clock.time(cycles) + costs.memory.time(bytes))
    }

    fn reply(&mut self, at: Instant, to: ReplyTo, result: Result<Bytes>, source: Option<u64>) {
        let cause = Cause::new(self.cause.rank, self.cause.at, to.bytes);
        let (origin, data) = (to.id.rank(), result.as_ref().cloned().unwrap_or_default());
        let reply = RmaReply { to, target: self.cx.rank, result, cause };
        if origin == self.cx.rank {
            return complete(self.cx, at, reply);
        }
        let (source, target) = match data.is_empty() {
            // The origin polls its NIC for a bare acknowledgement.
            true => (Memory::Nic, Memory::Nic),
            false => (
                source.map_or(Memory::Nic, Memory::Region),
                to.buffer.map_or(Memory::Library, |buffer| Memory::Buffer(buffer.address)),
            ),
        };
        let (frame, ends) =
            (Frame::RmaReply(Box::new(reply)), Ends { source, target, by_host: false });
        transmit(self.cx, at, (origin, to.id), frame, data, ends);
    }

    fn fail(&mut self, at: Instant, error: Error) {
        self.cx.shared.fail(at, self.cx.rank, error);
    }
}
