//! Waiting for requests and testing them (MPI 4.1, sections 3.7.3, 3.7.5 and 3.7.6).

use std::rc::Rc;

use super::Request;
use super::long_lists::LONG;
use crate::abi::call::{Call, entries};
use crate::abi::constants::UNDEFINED;
use crate::abi::error::{CallError, Class, Outcome};
use crate::abi::handles::{Handle, Kind};
use crate::abi::pointers::{Ptr, count};
use crate::abi::status::Status;

/// How a call treats its requests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Wait,
    Test,
    /// It tests, and leaves them active: `MPI_Request_get_status`.
    Peek,
}

/// The array of requests that a call was given.
struct List<'a> {
    call: &'a Call<'a>,
    mode: Mode,
    handles: Ptr<Handle>,
    length: usize,
    /// Those that are active, with their positions.
    active: Vec<(usize, Rc<Request>)>,
}

impl<'a> List<'a> {
    /// # Safety
    /// `handles` has `length` elements.
    unsafe fn new(
        call: &'a Call<'a>,
        mode: Mode,
        length: i32,
        handles: Ptr<Handle>,
    ) -> Outcome<Self> {
        let list = Self::without_poll(call, mode, length, handles)?;
        if mode != Mode::Wait {
            call.world().process().poll(call.name)?;
        }
        Ok(list)
    }

    /// A list for a call that ends at most `most` requests. Of a long array it has only those that
    /// complete first, or else one that is still active.
    ///
    /// # Safety
    /// As for [`Self::new`].
    unsafe fn of_first(
        call: &'a Call<'a>,
        mode: Mode,
        length: i32,
        handles: Ptr<Handle>,
        most: usize,
    ) -> Outcome<Self> {
        let (process, waits) = (call.world().process(), mode == Mode::Wait);
        // Tasks must go on during a wait, and may run the program's own code.
        if length < LONG as i32 || waits && process.has_tasks() || !process.endpoint().can_watch() {
            return Self::new(call, mode, length, handles);
        }
        if waits { process.progress(call.name) } else { process.poll(call.name) }?;
        let array = (handles, length as usize);
        let Some(positions) = call.rank.long_lists.first_done(call, array, most, waits)? else {
            return Self::without_poll(call, mode, length, handles);
        };
        let entry = |index| Ok((index, call.rank.requests.get(handles.at(index).get()?)?));
        let active = positions.into_iter().map(entry).collect::<Outcome<_>>()?;
        Ok(Self { call, mode, handles, length: length as usize, active })
    }

    /// Tests all the requests of an array, and ends them if all are complete.
    ///
    /// # Safety
    /// As for [`Self::new`] and [`Self::all`].
    unsafe fn test_all(
        call: &'a Call<'a>,
        mode: Mode,
        (length, handles): (i32, Ptr<Handle>),
        flag: Ptr<i32>,
        statuses: Ptr<Status>,
    ) -> Outcome {
        if length < LONG as i32 {
            return Self::new(call, mode, length, handles)?.all(Some(flag), statuses);
        }
        call.world().process().poll(call.name)?;
        if call.rank.long_lists.has_obstacle(call, handles, length as usize)? {
            call.world().process().endpoint().has_polled_for(length as usize);
            return flag.set(0);
        }
        Self::without_poll(call, mode, length, handles)?.all(Some(flag), statuses)
    }

    /// # Safety
    /// As for [`Self::new`].
    unsafe fn without_poll(
        call: &'a Call<'a>,
        mode: Mode,
        length: i32,
        handles: Ptr<Handle>,
    ) -> Outcome<Self> {
        let length = count(length, "the count")?;
        let mut active = call.rank.spare_requests.list(length.min(1 << 16));
        for index in 0..length {
            let handle = handles.at(index).get()?;
            if handle != Kind::Request.null() {
                active.push((index, call.rank.requests.get(handle)?));
            }
        }
        active.retain(|(_, request)| request.is_active());
        Ok(Self { call, mode, handles, length, active })
    }

    fn wait_for(&self, requests: &[(usize, Rc<Request>)]) -> Outcome {
        let is_ready = || !requests.iter().any(|(_, request)| request.awaits_the_program());
        if !is_ready() && !self.call.world().process().await_threads(self.call.name, is_ready)? {
            return Err(never_completed());
        }
        let awaited = requests.iter().map(|(_, request)| request.awaited());
        Ok(self.call.world().process().wait_for_all(self.call.name, awaited)?)
    }

    /// Keeps only those that are complete. A wait goes on until there is one.
    fn keep_done(&mut self) -> Outcome {
        if self.mode == Mode::Wait {
            if self.active.iter().any(|(_, request)| request.awaits_the_program()) {
                let is_ready = || self.active.iter().any(|(_, request)| request.is_done());
                self.call.world().process().await_threads(self.call.name, is_ready)?;
            }
            self.active.retain(|(_, request)| !request.awaits_the_program());
            if self.active.is_empty() {
                return Err(never_completed());
            }
            let awaited = self.active.iter().map(|(_, request)| request.awaited());
            self.call.world().process().wait_for_any(self.call.name, awaited)?;
        }
        self.active.retain(|(_, request)| request.is_done());
        Ok(())
    }

    /// Ends a request that has been waited for, and gives its status.
    fn end(&self, (index, request): &(usize, Rc<Request>)) -> Outcome<Status> {
        self.call.end_claims_of(request);
        let mut status = request.status(self.call, self.mode == Mode::Peek);
        if self.mode != Mode::Peek {
            self.call.world().process().endpoint().act();
            if request.starter.is_none() {
                // SAFETY: the index is below the length that `new` was promised.
                let handle = unsafe { self.handles.at(*index) };
                self.call.rank.requests.remove(handle.get()?)?;
                handle.set(Kind::Request.null())?;
            }
            status = request.generalized().map_or(Ok(()), |it| it.free(self.call)).and(status);
        }
        status.inspect_err(|_| request.use_handler(self.call))
    }

    /// Ends all the active ones. `place` says which status each gets, of `statuses` in all.
    ///
    /// # Safety
    /// `to` is null or has `statuses` elements, and `place` gives less than that.
    unsafe fn end_all(
        &self,
        to: Ptr<Status>,
        statuses: usize,
        place: impl Fn(usize) -> usize,
    ) -> Outcome {
        self.wait_for(&self.active)?;
        let mut errors = Vec::new();
        for (position, entry) in self.active.iter().enumerate() {
            match self.end(entry) {
                Ok(status) => to.at(place(position)).report_success(status)?,
                Err(error) => {
                    errors.push((place(position), to.at(place(position)).report_failure(error)));
                }
            }
        }
        let Some((_, first)) = errors.first() else { return Ok(()) };
        if !to.is_null() {
            let codes = errors.iter().map(|(index, error)| (*index, error.code()));
            for (index, code) in (0..statuses).map(|index| (index, 0)).chain(codes) {
                to.at(index).change(|mut status| {
                    status.error = code;
                    status
                })?;
            }
        }
        Err(first.clone().with_class(Class::InStatus))
    }

    /// Ends all of them, or none if it is a test and one is not complete.
    ///
    /// # Safety
    /// `statuses` is null, or has an element for each request.
    unsafe fn all(self, flag: Option<Ptr<i32>>, statuses: Ptr<Status>) -> Outcome {
        if let Some(flag) = flag {
            let done = self.active.iter().all(|(_, request)| request.is_done());
            flag.set(done.into())?;
            if !done {
                return Ok(());
            }
        }
        if !statuses.is_null() && self.active.len() < self.length {
            statuses.write(std::iter::repeat_n(Status::EMPTY, self.length))?;
        }
        self.end_all(statuses, self.length, |position| self.active[position].0)
    }

    /// Ends the one that was complete first, and gives its position.
    fn any(
        mut self,
        index: Option<Ptr<i32>>,
        flag: Option<Ptr<i32>>,
        status: Ptr<Status>,
    ) -> Outcome {
        let say = |position: i32, done: bool| {
            index.map_or(Ok(()), |index| index.set(position))?;
            flag.map_or(Ok(()), |flag| flag.set(done.into()))
        };
        say(UNDEFINED, self.active.is_empty())?;
        if self.active.is_empty() {
            return if status.is_null() { Ok(()) } else { status.set(Status::EMPTY) };
        }
        if self.mode != Mode::Wait || self.active.len() > 1 {
            self.keep_done()?;
        }
        let awaited = self.active.iter().map(|(_, request)| request.awaited());
        let Some(first) = self.call.world().process().earliest(awaited) else { return Ok(()) };
        let first = &self.active[first];
        self.wait_for(std::slice::from_ref(first))?;
        say(first.0 as i32, true)?;
        status.report(self.end(first).map_err(|error| status.report_failure(error))?)
    }

    /// Ends those that are complete, and gives their positions.
    ///
    /// # Safety
    /// `indices` has an element for each request, and so has `statuses` unless it is null.
    unsafe fn some(mut self, done: Ptr<i32>, indices: Ptr<i32>, statuses: Ptr<Status>) -> Outcome {
        if self.active.is_empty() {
            return done.set(UNDEFINED);
        }
        self.keep_done()?;
        done.set(self.active.len() as i32)?;
        indices.write(self.active.iter().map(|entry| entry.0 as i32))?;
        self.end_all(statuses, self.active.len(), |position| position)
    }
}

impl Drop for List<'_> {
    fn drop(&mut self) {
        self.call.rank.spare_requests.keep(std::mem::take(&mut self.active));
    }
}

fn never_completed() -> CallError {
    Class::Request.error(
        "the wait would never end; first call MPI_Grequest_complete, or MPI_Pready for every partition",
    )
}

entries! {
    fn MPI_Wait(call, request: Ptr<Handle>, status: Ptr<Status>) {
        List::new(call, Mode::Wait, 1, request)?.any(None, None, status)
    }

    fn MPI_Test(call, request: Ptr<Handle>, flag: Ptr<i32>, status: Ptr<Status>) often {
        let handle = request.get()?;
        let tested = (handle != Kind::Request.null()).then(|| call.rank.requests.get(handle));
        let tested = tested.transpose()?;
        call.world().process().poll(call.name)?;
        // Most tests fail, and those need no list.
        if tested.is_some_and(|tested| tested.is_active() && !tested.is_done()) {
            return flag.set(0);
        }
        List::without_poll(call, Mode::Test, 1, request)?.any(None, Some(flag), status)
    }

    fn MPI_Request_get_status(call, request: Handle, flag: Ptr<i32>, status: Ptr<Status>) {
        Ptr::lend(request, |request| List::new(call, Mode::Peek, 1, request)?.any(None, Some(flag), status))
    }

    fn MPI_Waitall(call, length: i32, requests: Ptr<Handle>, statuses: Ptr<Status>) {
        List::new(call, Mode::Wait, length, requests)?.all(None, statuses)
    }

    fn MPI_Testall(call, length: i32, requests: Ptr<Handle>, flag: Ptr<i32>, statuses: Ptr<Status>) {
        List::test_all(call, Mode::Test, (length, requests), flag, statuses)
    }

    fn MPI_Request_get_status_all(
        call, length: i32, requests: Ptr<Handle>, flag: Ptr<i32>, statuses: Ptr<Status>,
    ) {
        List::test_all(call, Mode::Peek, (length, requests), flag, statuses)
    }

    fn MPI_Waitany(call, length: i32, requests: Ptr<Handle>, index: Ptr<i32>, status: Ptr<Status>) {
        List::of_first(call, Mode::Wait, length, requests, 1)?.any(Some(index), None, status)
    }

    fn MPI_Testany(
        call, length: i32, requests: Ptr<Handle>, index: Ptr<i32>, flag: Ptr<i32>,
        status: Ptr<Status>,
    ) {
        List::of_first(call, Mode::Test, length, requests, 1)?.any(Some(index), Some(flag), status)
    }

    fn MPI_Request_get_status_any(
        call, length: i32, requests: Ptr<Handle>, index: Ptr<i32>, flag: Ptr<i32>,
        status: Ptr<Status>,
    ) {
        List::of_first(call, Mode::Peek, length, requests, 1)?.any(Some(index), Some(flag), status)
    }

    fn MPI_Waitsome(
        call, length: i32, requests: Ptr<Handle>, done: Ptr<i32>, indices: Ptr<i32>,
        statuses: Ptr<Status>,
    ) {
        List::of_first(call, Mode::Wait, length, requests, usize::MAX)?.some(done, indices, statuses)
    }

    fn MPI_Testsome(
        call, length: i32, requests: Ptr<Handle>, done: Ptr<i32>, indices: Ptr<i32>,
        statuses: Ptr<Status>,
    ) {
        List::of_first(call, Mode::Test, length, requests, usize::MAX)?.some(done, indices, statuses)
    }

    fn MPI_Request_get_status_some(
        call, length: i32, requests: Ptr<Handle>, done: Ptr<i32>, indices: Ptr<i32>,
        statuses: Ptr<Status>,
    ) {
        List::of_first(call, Mode::Peek, length, requests, usize::MAX)?.some(done, indices, statuses)
    }
}
