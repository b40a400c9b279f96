//! Request handles: making, starting, cancelling and freeing them.

pub(super) mod completion;
mod freed;
pub(super) mod generalized;
mod long_lists;
pub(super) mod partitioned;
mod spares;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub(super) use freed::FreedRequests;
use generalized::Generalized;
pub(super) use long_lists::LongLists;
use partitioned::Partitioned;
pub(super) use spares::SpareRequests;

use super::call::{Call, entries};
use super::communicator::Communicator;
use super::error::{Class, Outcome};
use super::handles::{Handle, Kind};
use super::pointers::{Ptr, count};
use super::status::Status;
use crate::mpi::{Awaited, RawRequest};

/// The operation of a persistent request.
trait Starter {
    /// Starts it once more.
    fn start(&self, call: &Call<'_>) -> Outcome<RawRequest<'static>>;

    fn as_partitioned(&self) -> Option<&Partitioned> {
        None
    }
}

impl<F: Fn(&Call<'_>) -> Outcome<RawRequest<'static>>> Starter for F {
    fn start(&self, call: &Call<'_>) -> Outcome<RawRequest<'static>> {
        self(call)
    }
}

/// What an `MPI_Request` stands for.
pub(super) struct Request {
    raw: RefCell<RawRequest<'static>>,
    /// Present if it is persistent.
    starter: Option<Box<dyn Starter>>,
    /// The communicator whose handler gets its errors.
    comm: Option<Rc<Communicator>>,
    origin: Cell<Origin>,
}

/// What has made a request.
#[derive(Clone, Copy)]
enum Origin {
    /// A send or a receive, which alone can be cancelled.
    Message {
        /// Its peer is `MPI_PROC_NULL`, which gives a status of its own.
        has_null_peer: bool,
    },
    Generalized(Generalized),
    Partitioned,
    /// A collective, an RMA operation or a file access.
    Other,
}

impl Request {
    /// A request that has started. Its errors go to `comm`, or else to the default handler.
    #[inline]
    pub(super) fn new(comm: Option<Rc<Communicator>>, raw: RawRequest<'static>) -> Self {
        Self { raw: RefCell::new(raw), starter: None, comm, origin: Cell::new(Origin::Other) }
    }

    /// A request that `MPI_Start` starts, any number of times (MPI 4.1, sections 3.9 and 6.13).
    pub(super) fn persistent(
        comm: Rc<Communicator>,
        start: impl Fn(&Call<'_>) -> Outcome<RawRequest<'static>> + 'static,
    ) -> Self {
        Self::with_starter(comm, Box::new(start))
    }

    fn with_starter(comm: Rc<Communicator>, starter: Box<dyn Starter>) -> Self {
        let raw = RawRequest::inactive(&comm.comm);
        Self { starter: Some(starter), ..Self::new(Some(comm), raw) }
    }

    /// Marks it as a send or a receive.
    #[inline]
    pub(super) fn of_message(self, has_null_peer: bool) -> Self {
        self.origin.set(Origin::Message { has_null_peer });
        self
    }

    pub(super) fn is_active(&self) -> bool {
        self.raw.borrow().is_active()
    }

    fn is_message(&self) -> bool {
        matches!(self.origin.get(), Origin::Message { .. })
    }

    #[inline]
    fn awaited(&self) -> Awaited {
        self.raw.borrow().awaited()
    }

    /// Whether it cannot complete until the program itself makes some other call for it.
    #[inline]
    fn awaits_the_program(&self) -> bool {
        match self.origin.get() {
            Origin::Generalized(generalized) => !generalized.is_complete(),
            Origin::Partitioned => self.partitioned().is_some_and(Partitioned::has_unready),
            Origin::Message { .. } | Origin::Other => false,
        }
    }

    /// Whether it is complete by the rank's clock. Poll or catch up first.
    fn is_done(&self) -> bool {
        !self.awaits_the_program() && self.raw.borrow().is_done()
    }

    /// The status of a request that has been waited for. It becomes inactive, unless this `peeks`.
    #[inline]
    fn status(&self, call: &Call<'_>, peeks: bool) -> Outcome<Status> {
        let done =
            if peeks { self.raw.borrow_mut().peek() } else { self.raw.borrow_mut().finish() }?;
        match self.origin.get() {
            Origin::Generalized(generalized) => generalized.query(call),
            Origin::Message { has_null_peer: true } => Ok(Status::NULL_PEER),
            Origin::Partitioned => Ok(self.partitioned_status(done.into())),
            _ => Ok(done.into()),
        }
    }

    fn use_handler(&self, call: &Call<'_>) {
        if let Some(comm) = &self.comm {
            call.use_handler(comm.handle.get(), comm.handler.get());
        }
    }
}

/// How the program learns that a call's operation is complete.
pub(super) enum End {
    /// The call waits, and fills in this status.
    Status(Ptr<Status>),
    /// The call returns at once, with a request.
    Request(Ptr<Handle>),
}

impl Call<'_> {
    /// Waits for an operation that has started, or gives the program its request.
    pub(super) fn conclude(&self, mut request: Request, end: End) -> Outcome {
        match end {
            End::Status(status) => {
                let done = request.raw.get_mut().wait(self.name);
                let done = done.map_err(|error| status.report_failure(error))?;
                match request.origin.get() {
                    Origin::Message { has_null_peer: true } => status.report(Status::NULL_PEER),
                    _ => status.report(done),
                }
            }
            End::Request(result) => self.issue(request, result),
        }
    }

    /// Gives the program a handle for `request`.
    #[inline]
    pub(super) fn issue(&self, request: Request, result: Ptr<Handle>) -> Outcome {
        result.check()?;
        let request = self.rank.spare_requests.share(request);
        self.hand_claims_to(&request);
        result.set(self.rank.requests.insert(self, request)?)
    }

    fn start(&self, handle: Handle) -> Outcome {
        let request = self.rank.requests.get(handle)?;
        request.use_handler(self);
        let Some(starter) = &request.starter else {
            return Class::Request
                .fail("the request is not persistent; make it with an `_init` call");
        };
        if let Some(problem) = request.raw.borrow().start_problem() {
            return Class::Request.fail(problem);
        }
        self.rank.long_lists.touch(handle);
        request.raw.replace(starter.start(self)?);
        self.hand_claims_to(&request);
        Ok(())
    }
}

entries! {
    fn MPI_Start(call, request: Ptr<Handle>) {
        call.start(request.get()?)
    }

    fn MPI_Startall(call, length: i32, requests: Ptr<Handle>) {
        (0..count(length, "the count")?).try_for_each(|index| call.start(requests.at(index).get()?))
    }

    fn MPI_Cancel(call, request: Ptr<Handle>) {
        call.rank.long_lists.touch(request.get()?);
        let request = call.rank.requests.get(request.get()?)?;
        request.use_handler(call);
        let id = request.raw.borrow().id();
        match request.origin.get() {
            Origin::Generalized(generalized) => generalized.cancel(call),
            Origin::Partitioned => Class::Request.fail("a partitioned request cannot be cancelled"),
            Origin::Other => Class::Request.fail("only sends and receives can be cancelled"),
            _ if !request.is_active() => Class::Request.fail("the request has not been started"),
            _ => {
                id.map_or(Ok(()), |id| call.world().cancel(call.name, id))?;
                let recall = request.raw.borrow().recall()?;
                recall.into_iter().for_each(|recall| drop(request.raw.replace(recall)));
                Ok(())
            }
        }
    }

    // An operation that is under way goes on (MPI 4.1, section 3.7.3), but a collective's request
    // must not be freed (section 6.12).
    fn MPI_Request_free(call, handle: Ptr<Handle>) {
        let request = call.rank.requests.get(handle.get()?)?;
        request.use_handler(call);
        if let Some(generalized) = request.generalized() {
            return generalized.free_early(call, &request, handle);
        }
        if request.is_active() && !request.is_message() && request.comm.is_some() {
            let what = if request.partitioned().is_some() { "partitioned" } else { "collective's" };
            return Class::Request.fail(format!("a {what} request cannot be freed; wait for it"));
        }
        call.rank.long_lists.touch(handle.get()?);
        call.rank.requests.remove(handle.get()?)?;
        call.end_claims_of(&request);
        if !request.raw.borrow().outlives_drop() {
            call.rank.freed.add(call.world().process(), request);
        }
        handle.set(Kind::Request.null())
    }
}
