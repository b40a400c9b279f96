//! Non-blocking operations (MPI 4.1, section 3.7), inside a scope that outlives none of their
//! buffers.
//!
//! The scope owns each [`RawRequest`], and the user's [`Request`] only names it. So forgetting a
//! request cannot leak a loan.

#![allow(unsafe_code, reason = "erasing the lifetime of what a scope ends before it returns")]

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use super::Request;
use crate::error::{Error, Result};
use crate::mpi::{
    Awaited, Comm, Completion, Element, RawRequest, RecvBuffer, SendBuffer, SendMode, Source,
    Status, Steps, Tag,
};
use crate::protocol::ElementType;
use crate::sim::Slab;

/// The call that reports name for the wait at the end.
const END_OF_SCOPE: &str = "the end of a scope";

/// Starts non-blocking operations: see [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env Comm,
    /// They really borrow for `'scope`, and the [`ScopeGuard`] drops them before that ends.
    requests: RefCell<Slab<Option<RawRequest<'static>>>>,
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// Gives up the requests that are left in a scope, on every way out of it.
struct ScopeGuard<'a>(RequestTable<'a>);

/// A scope's requests, as the user's handles reach them: by their slots.
#[derive(Clone, Copy)]
pub(super) struct RequestTable<'a> {
    pub comm: &'a Comm,
    slots: &'a RefCell<Slab<Option<RawRequest<'static>>>>,
}

impl Comm {
    /// Runs `body`, which can start non-blocking operations on this communicator.
    ///
    /// Their buffers stay borrowed until the scope ends. If `body` returns `Ok`, the scope first
    /// waits for every operation that is left. If it fails or panics, they are given up: sends
    /// go on from a copy, receives are withdrawn, and collectives stop where they are.
    ///
    /// ```
    /// let machine: midplane::Machine = "bgl:4x1x1".parse()?;
    /// let run = machine.run(|world| {
    ///     let (rank, size) = (world.rank(), world.size());
    ///     let (mine, mut theirs) = ([rank as u64; 500], [0u64; 500]);
    ///     world.scope(|scope| {
    ///         scope.irecv(&mut theirs, (rank + size - 1) % size, 0)?;
    ///         scope.isend(&mine, (rank + 1) % size, 0)?;
    ///         world.compute(midplane::Work::flops(1e5), || { /* overlaps the transfer */ });
    ///         Ok(())
    ///     })?;
    ///     Ok(theirs[0])
    /// })?;
    /// assert_eq!(run.results(), [3, 0, 1, 2]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// The compiler stops a buffer from being used in flight:
    ///
    /// ```compile_fail,E0506
    /// midplane::Machine::default().run(|world| {
    ///     let mut data = [1.0];
    ///     world.scope(|scope| {
    ///         scope.isend(&data, 1, 0)?;
    ///         data[0] = 2.0;
    ///         Ok(())
    ///     })
    /// });
    /// ```
    #[track_caller]
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        self.try_scope(body)
    }

    /// A [`scope`](Self::scope) whose body fails with an error of the program's own.
    #[track_caller]
    pub fn try_scope<'env, R, E: From<Error>>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let requests = RefCell::default();
        let scope = Scope { comm: self, requests, scope: PhantomData, env: PhantomData };
        let guard = ScopeGuard(scope.table());
        let result = body(&scope)?;
        let _call = self.enter(END_OF_SCOPE);
        guard.0.finish_all()?;
        Ok(result)
    }
}

impl Drop for ScopeGuard<'_> {
    fn drop(&mut self) {
        let occupied = self.0.occupied();
        if occupied.is_empty() {
            return;
        }
        // A task drops a user's operation, whose destructor may panic or use the scope.
        let _again = ScopeGuard(self.0);
        occupied.into_iter().for_each(|slot| drop(self.0.take(slot)));
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a [`send`](Comm::send).
    #[track_caller]
    pub fn isend<T: Element>(
        &'scope self,
        data: &'scope [T],
        to: usize,
        tag: i32,
    ) -> Result<Request<'scope>> {
        let _call = self.comm.enter("isend");
        self.start_send("isend", SendBuffer::slice(data), Some(to), tag, SendMode::Standard)
    }

    /// Starts a [`send_to`](Comm::send_to).
    #[track_caller]
    pub fn isend_to<T: Element>(
        &'scope self,
        data: &'scope [T],
        to: Option<usize>,
        tag: i32,
    ) -> Result<Request<'scope>> {
        let _call = self.comm.enter("isend_to");
        self.start_send("isend_to", SendBuffer::slice(data), to, tag, SendMode::Standard)
    }

    /// Starts an [`ssend`](Comm::ssend).
    #[track_caller]
    pub fn issend<T: Element>(
        &'scope self,
        data: &'scope [T],
        to: usize,
        tag: i32,
    ) -> Result<Request<'scope>> {
        let _call = self.comm.enter("issend");
        self.start_send("issend", SendBuffer::slice(data), Some(to), tag, SendMode::Synchronous)
    }

    /// Starts a [`recv`](Comm::recv).
    #[track_caller]
    pub fn irecv<T: Element>(
        &'scope self,
        buffer: &'scope mut [T],
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<'scope>> {
        let _call = self.comm.enter("irecv");
        self.start_receive("irecv", RecvBuffer::slice(buffer), from.into(), tag.into())
    }

    /// Starts a [`recv_vec`](Comm::recv_vec). Its data can be used as soon as it has been waited
    /// for, while the scope goes on.
    #[track_caller]
    pub fn irecv_vec<T: Element>(
        &'scope self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<'scope, (Vec<T>, Status)>> {
        let _call = self.comm.enter("irecv_vec");
        let buffer = RecvBuffer::unbounded(ElementType::of::<T>());
        let slot = self.post_receive("irecv_vec", buffer, from.into(), tag.into())?;
        Ok(Request::open(self.table(), slot, Completion::into_vec))
    }

    pub(in crate::mpi) fn comm(&self) -> &'scope Comm {
        self.comm
    }

    /// Starts a task, such as a collective's algorithm.
    pub(in crate::mpi) fn spawn(&'scope self, steps: Steps<'scope>) -> Request<'scope> {
        let slot = self.keep(RawRequest::boxed_task(self.comm, steps));
        Request::open(self.table(), slot, |done| done.status)
    }

    #[inline]
    pub(in crate::mpi) fn start_receive(
        &'scope self,
        call: &'static str,
        buffer: RecvBuffer<'scope>,
        from: Source,
        tag: Tag,
    ) -> Result<Request<'scope>> {
        let slot = self.post_receive(call, buffer, from, tag)?;
        Ok(Request::open(self.table(), slot, |done| done.status))
    }

    pub(in crate::mpi) fn start_send(
        &'scope self,
        call: &'static str,
        buffer: SendBuffer<'scope>,
        to: Option<usize>,
        tag: i32,
        mode: SendMode,
    ) -> Result<Request<'scope>> {
        let (send, status) = self.comm.start_send_to(call, buffer, (to, tag), mode)?;
        Ok(match send.id() {
            Some(_) => Request::open(self.table(), self.keep(send), |done| done.status),
            None => Request::sent(self.comm, status),
        })
    }

    fn post_receive(
        &self,
        call: &'static str,
        buffer: RecvBuffer<'scope>,
        from: Source,
        tag: Tag,
    ) -> Result<u32> {
        Ok(self.keep(self.comm.start_receive(call, buffer, from, tag)?))
    }

    /// Takes charge of a request, and gives its slot.
    fn keep(&self, request: RawRequest<'scope>) -> u32 {
        // SAFETY: only the lifetime changes. The request leaves this scope only to be finished or
        // dropped, at the latest by the `ScopeGuard`, while all that it borrows is still alive.
        let request =
            unsafe { std::mem::transmute::<RawRequest<'scope>, RawRequest<'static>>(request) };
        self.requests.borrow_mut().insert(Some(request))
    }

    fn table(&self) -> RequestTable<'_> {
        RequestTable { comm: self.comm, slots: &self.requests }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("comm", self.comm).finish_non_exhaustive()
    }
}

impl<'a> RequestTable<'a> {
    /// Looks at the request in a slot, if there is one.
    #[inline]
    pub(super) fn with<R>(self, slot: u32, look: impl FnOnce(&RawRequest<'a>) -> R) -> Option<R> {
        self.slots.borrow()[slot].as_ref().map(look)
    }

    pub(super) fn awaited(self, slot: u32) -> Awaited {
        self.with(slot, RawRequest::awaited).unwrap_or_default()
    }

    /// Ends an operation that has been waited for, and frees its slot.
    pub(super) fn finish(self, slot: u32) -> Result<Completion> {
        self.take(slot).map_or(Ok(Completion::default()), |mut request| request.finish())
    }

    fn finish_all(self) -> Result<()> {
        let occupied = self.occupied();
        let awaited = occupied.iter().map(|&slot| self.awaited(slot));
        self.comm.process.wait_for_all(END_OF_SCOPE, awaited)?;
        occupied.into_iter().try_for_each(|slot| self.finish(slot).map(drop))
    }

    fn occupied(self) -> Vec<u32> {
        let slots = self.slots.borrow();
        (0..).zip(slots.records()).filter(|(_, it)| it.is_some()).map(|(slot, _)| slot).collect()
    }

    fn take(self, slot: u32) -> Option<RawRequest<'a>> {
        let mut slots = self.slots.borrow_mut();
        slots[slot].take().inspect(|_| slots.free(slot))
    }
}
