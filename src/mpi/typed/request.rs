//! Waiting for non-blocking operations, and testing them (MPI 4.1, sections 3.7.3 and 3.7.5).

use std::fmt;

use super::scope::RequestTable;
use crate::error::{Error, Result};
use crate::mpi::{Awaited, Comm, Completion, Process, RawRequest, Status};
use crate::observe::Site;

/// A non-blocking operation, which gives a `T` when it is waited for.
///
/// Dropping a request that a scope has started does not stop its operation: the end of the scope
/// waits for that. Dropping one that [owns its buffer](Comm::isend) lets a send go on, and withdraws
/// a receive. If that has already matched, its message is lost: [`cancel`](Self::cancel) loses none.
pub struct Request<'scope, T = Status> {
    comm: &'scope Comm,
    /// It comes before `convert`, so that a loan ends before the buffer is dropped.
    state: State<'scope>,
    /// Makes the result. It holds the buffer of a request that owns one.
    convert: Box<dyn FnOnce(Completion) -> T + 'scope>,
}

enum State<'scope> {
    /// A scope has it, in this slot.
    Scoped(RequestTable<'scope>, u32),
    Owned(Box<RawRequest<'static>>),
    Finished(Result<Completion>),
}

impl<'scope> Request<'scope> {
    /// A send that was complete at once, and so takes no slot.
    pub(super) fn sent(comm: &'scope Comm, status: Status) -> Self {
        let state = State::Finished(Ok(Completion { status, ..Completion::default() }));
        Self { comm, state, convert: Box::new(|done| done.status) }
    }

    /// A request that belongs to no scope.
    pub(super) fn owned(comm: &'scope Comm, request: RawRequest<'static>) -> Self {
        Self { comm, state: State::Owned(request.into()), convert: Box::new(|done| done.status) }
    }
}

impl<'scope, T> Request<'scope, T> {
    pub(super) fn open(
        table: RequestTable<'scope>,
        slot: u32,
        convert: impl FnOnce(Completion) -> T + 'scope,
    ) -> Self {
        Self { comm: table.comm, state: State::Scoped(table, slot), convert: Box::new(convert) }
    }

    /// The same request, whose result goes through `change` when it is waited for. That gives
    /// requests of different kinds one type, so that they can share a [`wait_any`].
    ///
    /// ```
    /// use midplane::{Machine, wait_any};
    ///
    /// enum Done { Sent, Text(Vec<u8>), Barrier }
    ///
    /// "bgl:2x1x1".parse::<Machine>()?.run(|world| {
    ///     let other = 1 - world.rank();
    ///     world.scope(|scope| {
    ///         let mut requests = vec![
    ///             scope.isend(b"hello", other, 0)?.map(|_| Done::Sent),
    ///             scope.irecv_vec(other, 0)?.map(|(text, _)| Done::Text(text)),
    ///             scope.ibarrier()?.map(|_| Done::Barrier),
    ///         ];
    ///         while !requests.is_empty() {
    ///             if let (_, Done::Text(text)) = wait_any(&mut requests)? {
    ///                 assert_eq!(text, b"hello");
    ///             }
    ///         }
    ///         Ok(())
    ///     })
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn map<U>(self, change: impl FnOnce(T) -> U + 'scope) -> Request<'scope, U>
    where
        T: 'scope,
    {
        let Self { comm, state, convert } = self;
        Request { comm, state, convert: Box::new(|done| change(convert(done))) }
    }

    /// Blocks until the operation is complete.
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        let _call = self.comm.enter("wait");
        self.block("wait")?;
        self.finish()
    }

    /// Withdraws a receive that has not matched, or a send that still waits for its receive, and
    /// gives `None`. If it is too late for that, it waits for the operation and gives its result
    /// (MPI 4.1, section 3.8.4).
    #[track_caller]
    pub fn cancel(self) -> Result<Option<T>> {
        let _call = self.comm.enter("cancel");
        if let Some(id) = self.state.with(RawRequest::id).flatten() {
            self.comm.cancel("cancel", id)?;
        }
        self.block("cancel")?;
        Ok(Some(self.state.finish()?).filter(|done| !done.is_cancelled).map(self.convert))
    }

    /// The status, if the operation is complete by now; [`wait`](Self::wait) then returns at once.
    /// Each call takes a little virtual time, so a loop that polls ends.
    #[track_caller]
    pub fn test(&mut self) -> Result<Option<Status>> {
        let _call = self.comm.enter("test");
        self.process().poll("test")?;
        if !matches!(self.state, State::Finished(_)) && self.process().is_done(self.awaited()) {
            self.block("test")?;
            let open = std::mem::replace(&mut self.state, State::Finished(Err(Error::Stopped)));
            self.state = State::Finished(open.finish());
        }
        match &self.state {
            State::Finished(Ok(done)) => Ok(Some(done.status)),
            State::Finished(Err(error)) => Err(error.clone()),
            _ => Ok(None),
        }
    }

    fn process(&self) -> &'scope Process {
        &self.comm.process
    }

    fn awaited(&self) -> Awaited {
        self.state.with(RawRequest::awaited).unwrap_or_default()
    }

    fn block(&self, call: &'static str) -> Result<()> {
        self.process().wait_for_all(call, std::iter::once(self.awaited()))
    }

    fn finish(self) -> Result<T> {
        self.state.finish().map(self.convert)
    }
}

impl<'scope> State<'scope> {
    /// Looks at the operation, unless it has been finished.
    fn with<R>(&self, look: impl FnOnce(&RawRequest<'scope>) -> R) -> Option<R> {
        match self {
            Self::Scoped(table, slot) => table.with(*slot, look),
            Self::Owned(request) => Some(look(request)),
            Self::Finished(_) => None,
        }
    }

    /// Ends an operation that has been waited for.
    fn finish(self) -> Result<Completion> {
        match self {
            Self::Scoped(table, slot) => table.finish(slot),
            Self::Owned(mut request) => request.finish(),
            Self::Finished(result) => result,
        }
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Blocks until all the operations are complete, and gives their results in the same order.
#[track_caller]
pub fn wait_all<'scope, T>(
    requests: impl IntoIterator<Item = Request<'scope, T>>,
) -> Result<Vec<T>> {
    let requests: Vec<_> = requests.into_iter().collect();
    let (comm, site) = (requests.first().map(|first| first.comm), Site::caller());
    let _call = comm.map(|comm| comm.enter_at("wait_all", site));
    if let Some(first) = requests.first() {
        first.process().wait_for_all("wait_all", requests.iter().map(Request::awaited))?;
    }
    // All are finished, even after one that failed, so that none is charged twice.
    let results: Vec<_> = requests.into_iter().map(Request::finish).collect();
    results.into_iter().collect()
}

/// Blocks until one of the operations is complete, and removes the one that was first. Gives the
/// position that it had, and its result. The others keep their order. A call takes time in
/// proportion to their number. [`Request::map`] lets requests of different kinds share the list.
///
/// ```
/// use midplane::{Duration, Machine, wait_any};
///
/// "bgl:3x1x1".parse::<Machine>()?.run(|world| {
///     if world.rank() > 0 {
///         world.charge(Duration::from_micros(100 / world.rank() as u64));
///         return world.send(&[world.rank()], 0, 0);
///     }
///     world.scope(|scope| {
///         let mut requests = vec![scope.irecv_vec::<usize>(1, 0)?, scope.irecv_vec(2, 0)?];
///         let (position, (data, _)) = wait_any(&mut requests)?;
///         assert_eq!((position, data), (1, vec![2]));
///         Ok(())
///     })
/// })?;
/// # Ok::<(), midplane::Error>(())
/// ```
#[track_caller]
pub fn wait_any<T>(requests: &mut Vec<Request<'_, T>>) -> Result<(usize, T)> {
    let call = "wait_any";
    let Some(process) = requests.first().map(Request::process) else {
        let problem = "there is no request to wait for; check for an empty list first".to_owned();
        return Err(Error::InvalidCount { call, problem });
    };
    let _call = process.enter(call, Site::caller());
    process.wait_for_any(call, requests.iter().map(Request::awaited))?;
    let position = process.earliest(requests.iter().map(Request::awaited)).unwrap_or(0);
    Ok((position, requests.remove(position).wait()?))
}
