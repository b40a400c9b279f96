//! Generalised requests, which stand for an operation that the program carries out itself.

use super::{Progress, Request};
use crate::capi::call::{Call, entries};
use crate::capi::fault::{Class, Fault, Outcome};
use crate::capi::handles::{Handle, Kind};
use crate::capi::pointers::{Callback, Ptr, by_reference};
use crate::capi::status::Status;

#[derive(Clone, Copy)]
pub(in crate::capi) struct General {
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra: usize,
    fortran: bool,
    pub(super) complete: bool,
    /// The program has freed it, so it goes when it completes.
    freed: bool,
}

impl General {
    /// Calls one of the program's functions with its extra state and perhaps one more argument.
    fn call(mut self, function: Callback, second: Option<usize>) -> Outcome {
        let mut code = 0;
        let (extra, to_code) = (by_reference(&mut self.extra), by_reference(&mut code));
        match (function.value(), self.fortran) {
            (0, _) => {}
            (_, true) => drop(function.call([extra, second.unwrap_or(to_code), to_code])),
            _ => code = function.call([self.extra, second.unwrap_or(0)]),
        }
        Fault::from_callback(code, "function for a generalised request")
    }

    pub(super) fn query(self) -> Outcome<Status> {
        let mut status = Status::EMPTY;
        self.call(self.query, Some(by_reference(&mut status))).map(|()| status)
    }

    pub(super) fn free(self) -> Outcome {
        self.call(self.free, None)
    }

    pub(super) fn cancel(self) -> Outcome {
        let mut complete = usize::from(self.complete);
        let flag = if self.fortran { by_reference(&mut complete) } else { complete };
        self.call(self.cancel, Some(flag))
    }

    pub(super) fn free_early(
        self,
        call: &Call<'_>,
        request: &Request,
        handle: Ptr<Handle>,
    ) -> Outcome {
        Self { freed: true, ..self }.settle(call, request, handle.get()?)?;
        handle.set(Kind::Request.null())
    }

    fn settle(self, call: &Call<'_>, request: &Request, handle: Handle) -> Outcome {
        request.progress.replace(Progress::General(self));
        if self.complete && self.freed {
            call.rank.requests.remove(handle)?;
            self.free()?;
        }
        Ok(())
    }
}

impl Request {
    pub(super) fn general(&self) -> Option<General> {
        if let Progress::General(general) = *self.progress.borrow() { Some(general) } else { None }
    }
}

entries! {
    fn MPI_Grequest_start(
        call, query: Callback, free: Callback, cancel: Callback, extra: usize, result: Ptr<Handle>,
    ) {
        let fortran = call.is_fortran();
        let general = General { query, free, cancel, extra, fortran, complete: false, freed: false };
        call.issue(Request::new(None, Progress::General(general)), result)
    }

    fn MPI_Grequest_complete(call, handle: Handle) {
        let request = call.rank.requests.get(handle)?;
        match request.general() {
            Some(general) => General { complete: true, ..general }.settle(call, &request, handle),
            None => Class::Request.fail("the request was not made by MPI_Grequest_start"),
        }
    }
}
