//! Requests that the program has freed before they were complete (MPI 4.1, section 3.7.3). Each call
//! ends those that are complete by its return, at a cost that does not grow with the others.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Request;
use crate::abi::call::Call;
use crate::abi::error::Outcome;
use crate::mpi::Process;
use crate::protocol::Watcher;
use crate::sim::{Instant, RequestId};

/// A request with its place in the order of freeing, which is the order in which they are ended.
type Numbered = (u64, Rc<Request>);

#[derive(Default)]
pub(in crate::abi) struct FreedRequests {
    /// Those whose completion the protocol will report.
    watched: RefCell<FxHashMap<RequestId, Numbered>>,
    /// Those that every call looks at: their time of completion is known, or they have several parts.
    others: RefCell<Vec<Numbered>>,
    freed: Cell<u64>,
    ended: Cell<u64>,
}

impl FreedRequests {
    #[inline]
    pub(in crate::abi) fn is_empty(&self) -> bool {
        self.freed == self.ended
    }

    pub(super) fn add(&self, process: &Process, request: Rc<Request>) {
        let id = request.awaited().single().flatten();
        let numbered = (self.freed.replace(self.freed.get() + 1), request);
        match id.filter(|&id| process.endpoint().done_at(id) == Instant::NEVER) {
            Some(id) => {
                process.endpoint().watch(id, Watcher::Freed);
                self.watched.borrow_mut().insert(id, numbered);
            }
            None => self.others.borrow_mut().push(numbered),
        }
    }

    /// Takes out those that are complete by the rank's clock.
    fn take_done(&self, process: &Process) -> Vec<Numbered> {
        let (mut watched, mut others) = (self.watched.borrow_mut(), self.others.borrow_mut());
        let reported = process.endpoint().take_watched(Watcher::Freed);
        others.extend(reported.iter().filter_map(|id| watched.remove(id)));
        let mut done: Vec<_> = others.extract_if(.., |it| it.1.is_done()).collect();
        done.sort_by_key(|it| it.0);
        self.ended.update(|ended| ended + done.len() as u64);
        done
    }
}

impl Call<'_> {
    /// Ends those freed requests that are complete by now, which fills their buffers.
    #[cold]
    pub(in crate::abi) fn finish_freed_requests(&self) -> Outcome {
        let process = self.world().process();
        process.progress(self.name)?;
        let mut done = self.rank.freed.take_done(process).into_iter();
        Ok(done.try_for_each(|it| it.1.raw.borrow_mut().wait(self.name).map(drop))?)
    }
}
