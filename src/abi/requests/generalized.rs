//! Generalized requests, which stand for an operation that the program carries out itself (MPI 4.1,
//! section 13.2).

use super::{Origin, Request};
use crate::abi::call::{Call, entries};
use crate::abi::error::{CallError, Class, Outcome};
use crate::abi::handles::{Handle, Kind};
use crate::abi::host::Argument;
use crate::abi::pointers::{Callback, Ptr, by_reference};
use crate::abi::status::Status;
use crate::mpi::RawRequest;

/// The program's callbacks for one request, and how far it has come.
#[derive(Clone, Copy)]
pub(super) struct Generalized {
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra: usize,
    complete: bool,
    /// The program has freed it, so it goes when it completes.
    freed: bool,
}

impl Generalized {
    /// Calls one of the program's functions with its extra state and perhaps one more argument.
    /// They are always C's: the Fortran stub puts C functions in front of its callbacks.
    ///
    /// # Safety
    /// `second` is what `function` takes after the extra state, if it takes anything.
    unsafe fn call(self, call: &Call<'_>, function: Callback, second: Argument) -> Outcome {
        let host = &*call.rank.host;
        let code = if function.value() == 0 {
            0
        } else {
            function.call(host, [self.extra.into(), second])
        };
        CallError::from_callback(code, "function for a generalised request")
    }

    pub(super) fn is_complete(self) -> bool {
        self.complete
    }

    pub(super) fn query(self, call: &Call<'_>) -> Outcome<Status> {
        let mut status = Status::EMPTY;
        // SAFETY: a query function takes a status to fill.
        unsafe { self.call(call, self.query, by_reference(&mut status)) }.map(|()| status)
    }

    pub(super) fn free(self, call: &Call<'_>) -> Outcome {
        // SAFETY: a free function takes nothing more.
        unsafe { self.call(call, self.free, 0.into()) }
    }

    pub(super) fn cancel(self, call: &Call<'_>) -> Outcome {
        // SAFETY: a cancel function takes a flag.
        unsafe { self.call(call, self.cancel, usize::from(self.complete).into()) }
    }

    pub(super) fn free_early(
        self,
        call: &Call<'_>,
        request: &Request,
        handle: Ptr<Handle>,
    ) -> Outcome {
        Self { freed: true, ..self }.update(call, request, handle.get()?)?;
        handle.set(Kind::Request.null())
    }

    /// Stores the new state, and ends the request once it is both complete and freed.
    fn update(self, call: &Call<'_>, request: &Request, handle: Handle) -> Outcome {
        request.origin.set(Origin::Generalized(self));
        if self.complete && self.freed {
            call.rank.requests.remove(handle)?;
            self.free(call)?;
        }
        Ok(())
    }
}

impl Request {
    pub(super) fn generalized(&self) -> Option<Generalized> {
        if let Origin::Generalized(it) = self.origin.get() { Some(it) } else { None }
    }
}

entries! {
    fn MPI_Grequest_start(
        call, query: Callback, free: Callback, cancel: Callback, extra: usize, result: Ptr<Handle>,
    ) {
        let generalized = Generalized { query, free, cancel, extra, complete: false, freed: false };
        let request = Request::new(None, RawRequest::complete(call.world()));
        request.origin.set(Origin::Generalized(generalized));
        call.issue(request, result)
    }

    fn MPI_Grequest_complete(call, handle: Handle) {
        let request = call.rank.requests.get(handle)?;
        match request.generalized() {
            Some(it) => Generalized { complete: true, ..it }.update(call, &request, handle),
            None => Class::Request.fail("the request was not made by MPI_Grequest_start"),
        }
    }
}
