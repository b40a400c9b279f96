//! A rank's progress engine: it carries out the rank's commands, and takes in its frames.

use super::context::{Context, Shared};
use super::event::{Event, Phase};
use super::frame::{Frame, MessageId};
use super::messages::PointToPoint;
use super::request::Buffer;
use super::rma::Rma;
use super::state::{Command, RankState};
use super::{Observation, io};
use crate::network::Payload;
use crate::observe::Cause;
use crate::sim::{Instant, NONE, RequestId, WindowId, WorldRank};

/// Everything of one rank's that the event loop holds.
#[repr(C, align(64))]
pub(super) struct ProgressEngine {
    /// Absent while the rank runs.
    pub state: Option<Box<RankState>>,
    pub queue: WorkQueue,
    /// When the processor that moves the rank's messages is free.
    pub processor: Instant,
    /// How many commands the rank has given.
    commands: u64,
    /// Made by the first operation.
    rma: Option<Box<Rma>>,
    pub messages: PointToPoint,
    rank: WorldRank,
    /// How many of its computations wait as events.
    pub computations: u32,
}

/// What an event is about, or what is on its way to another rank.
#[derive(Debug)]
pub(super) enum Work {
    /// An unused entry of the queue, with the next such.
    Free(u32),
    Command(Command),
    Arrived(Frame),
    /// It stays until the frame has arrived and `receipt` has completed, in either order.
    InFlight {
        to: WorldRank,
        frame: Option<Frame>,
        receipt: Option<RequestId>,
    },
}

/// One rank's work, by entry. The entry that was freed last is used first, as it is in the cache.
pub(super) struct WorkQueue {
    entries: Vec<Work>,
    free: u32,
}

impl WorkQueue {
    #[inline(always)]
    pub(super) fn insert(&mut self, work: Work) -> u32 {
        let entry = self.free;
        let Some(place @ &mut Work::Free(next)) = self.entries.get_mut(entry as usize) else {
            return self.grow(work);
        };
        // The old value is `Free`, which has nothing to drop.
        std::mem::forget(std::mem::replace(place, work));
        self.free = next;
        entry
    }

    #[inline(never)]
    fn grow(&mut self, work: Work) -> u32 {
        // Many ranks never need a second entry, and `push` would make room for four.
        self.entries.reserve_exact(usize::from(self.entries.len() < 2));
        self.entries.push(work);
        self.entries.len() as u32 - 1
    }

    #[inline(always)]
    fn remove(&mut self, entry: u32) -> Work {
        let next = std::mem::replace(&mut self.free, entry);
        std::mem::replace(&mut self.entries[entry as usize], Work::Free(next))
    }

    #[inline]
    pub(super) fn get(&self, entry: u32) -> Option<&Work> {
        self.entries.get(entry as usize)
    }

    /// All entries, the unused ones too.
    pub(super) fn entries(&self) -> &[Work] {
        &self.entries
    }

    /// The entry that the next work will take.
    #[inline]
    pub(super) fn next_free(&self) -> Option<&Work> {
        self.get(self.free)
    }
}

impl ProgressEngine {
    pub(super) fn new(rank: WorldRank, shares_core: bool) -> Self {
        Self {
            state: Some(Box::new(RankState::new(rank))),
            queue: WorkQueue { entries: Vec::new(), free: NONE },
            processor: Instant::START,
            commands: 0,
            rma: None,
            messages: PointToPoint::new(shares_core),
            rank,
            computations: 0,
        }
    }

    #[inline]
    pub(super) fn state(&mut self) -> &mut RankState {
        self.state.as_mut().expect("no rank runs while the event loop does")
    }

    #[inline(always)]
    pub(super) fn open<'a>(
        &'a mut self,
        shared: &'a mut Shared,
    ) -> (Context<'a>, &'a mut PointToPoint, &'a mut Option<Box<Rma>>) {
        let Self { state, queue, processor, rma, messages, rank, .. } = self;
        let state = state.as_mut().expect("no rank runs while the event loop does");
        (Context { rank: *rank, state, processor, queue, shared }, messages, rma)
    }

    /// Takes the rank's state back after its turn, and makes an event of each new command.
    #[inline]
    pub(super) fn accept(&mut self, mut state: Box<RankState>, shared: &mut Shared) {
        for (at, command) in state.commands.drain(..) {
            // A CTS takes its message's id, so that events are in the same order whether the rank
            // or its engine made the match.
            let (phase, id) = if let Command::Cts(cts) = &command {
                (Phase::Cts, cts.id)
            } else if let Command::BatchCompleted(target, batch) = &command {
                shared.completed_batches.push((*target, **batch, at));
                continue;
            } else {
                self.commands += 1;
                let is_send = matches!(command, Command::Send(_));
                let phase = if is_send { Phase::Send } else { Phase::Service };
                (phase, MessageId::new(self.rank, self.commands))
            };
            let is_computation = matches!(command, Command::Compute(_));
            let event = Event::new(phase, id, self.rank, self.queue.insert(Work::Command(command)));
            self.computations += u32::from(is_computation);
            // A computation uses no shared part, so a region can keep it.
            if is_computation { shared.events.push(at, event) } else { shared.queue(at, event) }
        }
        self.state = Some(state);
    }

    #[inline]
    pub(super) fn handle(&mut self, now: Instant, event: Event, shared: &mut Shared) {
        let (mut cx, messages, rma) = self.open(shared);
        let cx = &mut cx;
        match cx.queue.remove(event.entry) {
            Work::Command(Command::Send(message)) => messages.send(cx, now, event.id(), message),
            Work::Command(Command::Cts(cts)) => messages.send_cts(cx, now, cts),
            Work::Command(Command::Compute(span)) => {
                messages.compute(now, span);
                self.computations -= 1;
            }
            Work::Command(Command::Join(join)) => {
                let join = cx.state.spares.unbox_join(join);
                cx.shared.fabric.join(now, join, &mut cx.shared.notices);
            }
            Work::Command(Command::FormTeams { groups, request }) => {
                let teams = groups.iter().map(|members| cx.shared.fabric.form_team(members));
                cx.state.requests[request].buffer = Buffer::Teams(teams.collect());
                cx.complete(request, now);
            }
            Work::Command(Command::LeaveTeam(team)) => cx.shared.fabric.leave_team(team),
            Work::Command(Command::Io(call)) => io::advance(cx, now, call),
            Work::Command(Command::Rma(operation, request)) => {
                rma.get_or_insert_default().start(cx, now, *operation, request);
            }
            Work::Command(Command::LocalRma(action, request)) => {
                rma.get_or_insert_default().start_local(cx, now, *action, request);
            }
            Work::Arrived(Frame::RmaRequest(request)) => {
                rma.get_or_insert_default().take_request(cx, now, request);
            }
            Work::Arrived(Frame::RmaReply(reply)) => Rma::take_reply(cx, now, *reply),
            Work::Arrived(frame) => messages.take(cx, now, frame),
            Work::Command(Command::BatchCompleted(..)) | Work::Free(_) | Work::InFlight { .. } => {
                unreachable!("an event has its own entry")
            }
        }
    }

    /// The last byte of the frame in that entry will have left by `at`.
    #[inline]
    pub(super) fn frame_left(&mut self, entry: u32, at: Instant, shared: &mut Shared) {
        let (mut cx, ..) = self.open(shared);
        let Work::InFlight { frame, receipt, .. } = &mut cx.queue.entries[entry as usize] else {
            unreachable!("the network reports a transfer that is not under way");
        };
        let request = receipt.take().expect("the network reports a departure that nobody awaits");
        match frame {
            Some(frame) => PointToPoint::explain_departure(cx.state, request, frame),
            None => drop(cx.queue.remove(entry)),
        }
        cx.complete(request, at);
    }

    /// Gives up the frame in that entry, which the network has brought to its receiver.
    #[inline(always)]
    pub(super) fn take_frame(&mut self, entry: u32) -> (WorldRank, Frame) {
        let Work::InFlight { to, frame, receipt } = &mut self.queue.entries[entry as usize] else {
            unreachable!("the network reports a transfer that is not under way");
        };
        let taken = (*to, frame.take().expect("the network delivers a transfer twice"));
        if receipt.is_none() {
            // The frame is out, so nothing is left to drop.
            std::mem::forget(self.queue.remove(entry));
        }
        taken
    }

    /// A frame will be in this rank's memory by `at`.
    #[inline(always)]
    pub(super) fn frame_arrived(&mut self, frame: Frame, at: Instant, shared: &mut Shared) {
        let (mut cx, messages, _) = self.open(shared);
        let operation = match &frame {
            Frame::RmaRequest(request) => request.reply_to.id,
            Frame::RmaReply(reply) => reply.to.id,
            _ => return messages.arrive(&mut cx, at, frame),
        };
        let id = MessageId::new(operation.rank(), Event::RMA_COUNTS + operation.count());
        cx.schedule(at, Phase::Service, id, Work::Arrived(frame));
    }

    /// The rank's part in a hardware collective will be over by `at`.
    #[inline]
    pub(super) fn collective_finished(
        &mut self,
        (request, at): (RequestId, Instant),
        data: Payload,
        cause: Cause,
        shared: &mut Shared,
    ) {
        let (mut cx, ..) = self.open(shared);
        let cause = Cause { is_offloaded: true, ..cause };
        cx.state.observe(|| Observation::Resolved { request, cause, message: None });
        cx.digest(0, [cx.rank.into(), data.len() as u64, at.as_picos()]);
        cx.state.set_result(request, Ok(data));
        cx.complete(request, at);
    }

    /// Every rank has closed a window.
    #[cold]
    pub(super) fn free_window(&mut self, window: WindowId, shared: &mut Shared) {
        let (mut cx, _, rma) = self.open(shared);
        rma.iter_mut().for_each(|rma| rma.free_window(&mut cx, window));
    }
}
