//! The one kind of request, under the Rust API, the C and Fortran entries, collectives and RMA.
//!
//! A [`RawRequest`] may hold a loan of a buffer, which ends when it is finished or dropped. Leaking
//! one would leave the loan dangling, so none that borrows is ever given to a user: they live on
//! the library's stack frames, in its futures, and in scopes.

#![allow(unsafe_code, reason = "a task may borrow for as long as its request does")]

use std::cell::Cell;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::rc::Rc;

use super::process::TaskId;
use super::{Comm, Memory, Process, Status, Steps};
use crate::error::Result;
use crate::network::Payload;
use crate::sim::{Instant, RequestId};

/// An operation under way, whose buffers are borrowed for `'a` (MPI 4.1, section 3.7.1).
///
/// Dropping it gives the operation up: a send goes on from a copy, a receive is withdrawn, and a
/// task stops where it is.
pub(crate) struct RawRequest<'a> {
    process: Rc<Process>,
    state: State<'a>,
    buffers: PhantomData<&'a mut [u8]>,
}

enum State<'a> {
    /// It has been finished, or it is persistent and has not been started.
    Inactive,
    /// It was complete as soon as it started, and has nothing to report.
    Complete,
    /// The same, for a send whose message can still be recalled. It began at that instant.
    #[cfg(feature = "cli")]
    Sent { to: crate::sim::WorldRank, at: Instant },
    /// A request of the protocol. A receive that a datatype describes keeps its buffer here.
    Protocol { id: RequestId, kind: RequestKind, memory: Option<Memory> },
    /// Steps that advance whenever the rank waits or polls, and the bytes that they have moved.
    Task { id: TaskId, bytes: Option<Rc<Cell<usize>>> },
    /// A receive and a send that complete as one.
    Pair(Box<[RawRequest<'a>; 2]>),
    /// It has ended, and stays active: see [`RawRequest::peek`].
    Peeked(Box<Result<Completion>>),
}

/// What a request stands for, which says how to read its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Send,
    Receive,
    /// A collective, an RMA operation or a file call. Only a file call has a count of bytes.
    #[default]
    Other,
}

/// What a request gives when it is finished.
#[derive(Clone, Debug, Default)]
pub(crate) struct Completion {
    pub kind: RequestKind,
    pub status: Status,
    pub is_cancelled: bool,
    /// What has arrived, unless it has gone into a buffer.
    pub data: Option<Payload>,
}

/// What a request waits for. A wait runs user code, such as a reduction's operation, which may
/// use the table that owns the request. So waits take these copies, and borrow no request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Awaited {
    requests: [Option<RequestId>; 2],
    task: Option<TaskId>,
}

impl Awaited {
    /// The protocol's request that it waits for, if any, unless it has several parts.
    #[cfg(feature = "cli")]
    pub(crate) fn single(self) -> Option<Option<RequestId>> {
        (self.task.is_none() && self.requests[1].is_none()).then_some(self.requests[0])
    }

    fn requests(self) -> impl Iterator<Item = RequestId> + Clone {
        self.requests.into_iter().flatten()
    }
}

impl RawRequest<'static> {
    /// Takes charge of a request of the protocol that borrows nothing.
    #[inline]
    pub(crate) fn new(process: &Rc<Process>, id: RequestId) -> Self {
        Self::protocol(process, id, RequestKind::Other, None)
    }

    /// An operation that was complete at once.
    #[inline]
    pub(crate) fn complete(comm: &Comm) -> Self {
        Self::with_state(&comm.process, State::Complete)
    }

    /// A receive from no rank (MPI 4.1, section 3.10).
    pub(super) fn null_receive(comm: &Comm) -> Self {
        let (kind, status) = (RequestKind::Receive, Status::NULL);
        let done = Completion { kind, status, ..Completion::default() };
        Self::with_state(&comm.process, State::Peeked(Box::new(Ok(done))))
    }

    /// The send that the rank has just started, and that is complete for it.
    #[cfg(feature = "cli")]
    #[inline]
    pub(crate) fn just_sent(comm: &Comm, to: usize) -> Self {
        let (to, at) = (comm.peers.world_rank(to), comm.process.endpoint().clock());
        Self::with_state(&comm.process, State::Sent { to, at })
    }

    /// For one from [`Self::just_sent`], starts what takes its place: a request that is cancelled if
    /// no receive has matched the message yet (MPI 4.1, section 3.8.4).
    #[cfg(feature = "cli")]
    pub(crate) fn recall(&self) -> Result<Option<Self>> {
        match self.state {
            // Sends that cost nothing cannot be told apart by their instants.
            State::Sent { to, at } if self.process.costs.send_call > Default::default() => {
                let id = self.process.endpoint().recall_late(to, at)?;
                Ok(Some(Self::protocol(&self.process, id, RequestKind::Send, None)))
            }
            _ => Ok(None),
        }
    }

    /// A persistent request that has not been started (MPI 4.1, section 3.9).
    pub(crate) fn inactive(comm: &Comm) -> Self {
        Self::with_state(&comm.process, State::Inactive)
    }

    /// Starts a task whose result is the number of bytes that it has moved.
    pub(crate) fn counting_task(
        comm: &Comm,
        steps: impl Future<Output = Result<usize>> + 'static,
    ) -> Self {
        let bytes = Rc::new(Cell::new(0));
        let count = bytes.clone();
        let id = comm.process.spawn(Box::pin(async move { steps.await.map(|it| count.set(it)) }));
        Self::with_state(&comm.process, State::Task { id, bytes: Some(bytes) })
    }
}

impl<'a> RawRequest<'a> {
    #[inline]
    fn with_state(process: &Rc<Process>, state: State<'a>) -> Self {
        Self { process: process.clone(), state, buffers: PhantomData }
    }

    /// Takes charge of a request of the protocol whose loan, if it has one, is for `'a`.
    #[inline]
    pub(super) fn protocol(
        process: &Rc<Process>,
        id: RequestId,
        kind: RequestKind,
        memory: Option<Memory>,
    ) -> Self {
        Self::with_state(process, State::Protocol { id, kind, memory })
    }

    /// Starts steps that go on whenever the rank waits or polls, and takes the first at once.
    pub(crate) fn task(comm: &Comm, steps: impl Future<Output = Result<()>> + 'a) -> Self {
        Self::boxed_task(comm, Box::pin(steps))
    }

    /// [`Self::task`], for steps that are boxed already.
    pub(crate) fn boxed_task(comm: &Comm, steps: Steps<'a>) -> Self {
        // SAFETY: only the lifetime changes. The request, which lives for at most `'a` and is never
        // leaked, removes the task from the rank when it is finished or dropped. If the first poll
        // panics, the unwinding drops the steps instead.
        let steps = unsafe { std::mem::transmute::<Steps<'a>, Steps<'static>>(steps) };
        Self::with_state(&comm.process, State::Task { id: comm.process.spawn(steps), bytes: None })
    }

    /// Joins a receive and a send into one request, which has the status of the receive
    /// (`MPI_Isendrecv`; MPI 4.1, section 3.7.2).
    pub(crate) fn pair(receive: Self, send: Self) -> Self {
        let process = receive.process.clone();
        Self { process, state: State::Pair(Box::new([receive, send])), buffers: PhantomData }
    }

    /// The protocol's request, if it is one that has not been finished.
    #[inline]
    pub(crate) fn id(&self) -> Option<RequestId> {
        if let State::Protocol { id, .. } = self.state { Some(id) } else { None }
    }

    #[inline]
    pub(crate) fn awaited(&self) -> Awaited {
        match &self.state {
            State::Task { id, .. } => Awaited { task: Some(*id), ..Awaited::default() },
            State::Pair(pair) => Awaited { requests: [pair[0].id(), pair[1].id()], task: None },
            _ => Awaited { requests: [self.id(), None], task: None },
        }
    }

    /// Whether it has been started, and not finished since (MPI 4.1, section 3.7.3).
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        !matches!(self.state, State::Inactive)
    }

    /// Why a persistent request cannot be started now, if it cannot (MPI 4.1, section 3.9).
    pub(crate) fn start_problem(&self) -> Option<&'static str> {
        self.is_active().then_some("the request is still active; wait for it first")
    }

    /// Whether it is complete by the rank's clock. Poll or catch up first.
    pub(crate) fn is_done(&self) -> bool {
        self.process.is_done(self.awaited())
    }

    /// Whether dropping it would let its operation run to the end all the same.
    pub(crate) fn outlives_drop(&self) -> bool {
        match &self.state {
            State::Protocol { kind, .. } => *kind == RequestKind::Send,
            State::Task { .. } => false,
            State::Pair(pair) => pair.iter().all(Self::outlives_drop),
            _ => true,
        }
    }

    /// Gives its buffer to the receive that a matched probe has posted (MPI 4.1, section 3.8.3).
    pub(crate) fn set_buffer(&mut self, buffer: Memory) {
        if let State::Protocol { memory, .. } = &mut self.state {
            *memory = Some(buffer);
        }
    }

    /// Blocks until it is complete, and finishes it.
    // Each return after a switch of stacks is mispredicted, so there should be few.
    #[inline(always)]
    pub(crate) fn wait(&mut self, call: &'static str) -> Result<Completion> {
        match self.state {
            State::Protocol { id, .. } => self.process.wait_all(call, std::iter::once(id))?,
            State::Task { .. } | State::Pair(_) => self.wait_for_parts(call)?,
            _ => {}
        }
        self.finish()
    }

    #[inline(never)]
    fn wait_for_parts(&self, call: &'static str) -> Result<()> {
        self.process.wait_for_all(call, std::iter::once(self.awaited()))
    }

    /// [`Self::wait`] for a request of the protocol, inside a task, which must not block.
    pub(crate) async fn wait_in_task(&mut self, call: &'static str) -> Result<Completion> {
        poll_fn(|_| self.process.poll_all(call, self.id().into_iter())).await?;
        self.finish()
    }

    /// Ends an operation that has been waited for, and leaves the request inactive.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Result<Completion> {
        match std::mem::replace(&mut self.state, State::Inactive) {
            State::Inactive | State::Complete => Ok(Completion::default()),
            #[cfg(feature = "cli")]
            State::Sent { .. } => Ok(Completion::default()),
            State::Protocol { id, kind, memory } => {
                let outcome = self.process.endpoint().retire(id)?;
                if let Some(memory) = &memory {
                    let expected = memory.datatype().element();
                    self.process.compare_types(&outcome.header, outcome.peer, expected);
                }
                let (status, is_cancelled) =
                    (Status::of(&outcome.header), outcome.header.is_cancelled());
                if let (Some(data), Some(memory)) = (&outcome.data, &memory) {
                    self.unpack(data, status, memory)?;
                    return Ok(Completion { kind, status, is_cancelled, data: None });
                }
                Ok(Completion { kind, status, is_cancelled, data: outcome.data })
            }
            other => self.finish_parts(other),
        }
    }

    #[inline(never)]
    fn finish_parts(&self, state: State<'a>) -> Result<Completion> {
        match state {
            State::Task { id, bytes } => {
                self.process.remove(id)?;
                let status = Status::of_bytes(bytes.map_or(0, |bytes| bytes.get()));
                Ok(Completion { status, ..Completion::default() })
            }
            State::Pair(mut pair) => pair[1].finish().and(pair[0].finish()),
            State::Peeked(result) => *result,
            _ => unreachable!("`finish` has handled the other states"),
        }
    }

    #[inline(never)]
    fn unpack(&self, data: &[u8], status: Status, memory: &Memory) -> Result<()> {
        status.check_fits(memory.size())?;
        self.process.charge_packing(memory.datatype(), memory.count(), data.len());
        memory.unpack(data);
        Ok(())
    }

    /// Ends an operation that has been waited for, but leaves the request active, to give the same
    /// result again (MPI 4.1, section 3.7.6).
    pub(crate) fn peek(&mut self) -> Result<Completion> {
        let result = self.finish();
        self.state = State::Peeked(Box::new(result.clone()));
        result
    }
}

impl Drop for RawRequest<'_> {
    #[inline]
    fn drop(&mut self) {
        match self.state {
            State::Protocol { id, .. } => self.process.endpoint().abandon(id),
            State::Task { id, .. } => drop(self.process.remove(id)),
            _ => {}
        }
    }
}

/// Completing several requests (MPI 4.1, section 3.7.5).
impl Process {
    /// Blocks until all the requests are complete, so that they can be finished.
    pub(crate) fn wait_for_all(
        &self,
        call: &'static str,
        requests: impl Iterator<Item = Awaited> + Clone,
    ) -> Result<()> {
        for task in requests.clone().filter_map(|request| request.task) {
            self.wait_until(call, |_| self.task_done_at(task) < Instant::NEVER)?;
        }
        self.wait_all(call, requests.flat_map(Awaited::requests))
    }

    /// Blocks until one of the requests is complete. There must be one, and it must still be
    /// waited for, which charges the taking of its result.
    pub(crate) fn wait_for_any(
        &self,
        call: &'static str,
        requests: impl Iterator<Item = Awaited> + Clone,
    ) -> Result<()> {
        self.wait_until(call, |open| {
            let parts = requests.clone().flat_map(Awaited::requests);
            open.extend(parts.filter(|&id| !self.endpoint().is_done(id)));
            requests.clone().any(|request| self.is_done(request))
        })
    }

    /// The position of the request that completes first in virtual time. Ties go to the lowest.
    pub(crate) fn earliest(&self, requests: impl Iterator<Item = Awaited>) -> Option<usize> {
        requests.map(|request| self.done_at(request)).zip(0..).min().map(|(_, position)| position)
    }

    /// Whether a request is complete by the rank's clock. Poll or catch up first.
    pub(crate) fn is_done(&self, request: Awaited) -> bool {
        self.done_at(request) <= self.endpoint().clock()
    }

    /// When it completes, as far as is known. One that waits for nothing counts as earliest.
    fn done_at(&self, request: Awaited) -> Instant {
        let parts = request.requests().map(|id| self.endpoint().done_at(id));
        parts.chain(request.task.map(|id| self.task_done_at(id))).max().unwrap_or(Instant::START)
    }
}
