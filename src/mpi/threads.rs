//! What a rank in a process of its own adds to a [`Process`]: an address space, and threads that are
//! in calls at once (MPI 4.1, section 11.6).

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only C and Fortran have processes"))]

use std::rc::Rc;

use super::{Comm, Process, RawRequest};
use crate::error::Result;
use crate::sim::{Duration, Instant, RequestId};

/// A thread that cannot name what it waits for looks again after this part of its wait so far, and
/// no sooner than this.
const RETRIES: (u64, Duration) = (64, Duration::from_micros(1));

/// Lets the calls of a rank's threads take turns.
pub(crate) trait Threads {
    /// Runs the other threads' calls. It returns by the time that one of the requests is complete,
    /// or the clock is at `limit`, and may return sooner.
    fn block(&self, call: &'static str, requests: &[RequestId], limit: Instant) -> Result<()>;
}

/// While it lives, a call that must wait gives way to the other threads.
pub(crate) struct Interleaving(Rc<Process>, #[expect(dead_code)] RawRequest<'static>);

impl Comm {
    pub(crate) fn interleave(&self, threads: Rc<dyn Threads>) -> Interleaving {
        self.process.threads.replace(Some(threads));
        // With a task under way, every wait goes through `Process::wait_until`.
        Interleaving(self.process.clone(), RawRequest::task(self, std::future::pending()))
    }
}

impl Drop for Interleaving {
    fn drop(&mut self) {
        self.0.threads.take();
    }
}

impl Process {
    /// What makes an address of the program's one that midplane can follow, by addition.
    pub(crate) fn space(&self) -> usize {
        self.space.get()
    }

    pub(crate) fn set_space(&self, tag: usize) {
        self.space.set(tag);
    }

    pub(crate) fn threads(&self) -> Option<Rc<dyn Threads>> {
        self.threads.borrow().clone()
    }

    /// Lets time and the other threads go on until `find` gives something.
    pub(super) fn retry<T>(
        &self,
        threads: &dyn Threads,
        call: &'static str,
        mut find: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let began = self.endpoint().clock();
        loop {
            self.progress(call)?;
            if let Some(found) = find() {
                return Ok(found);
            }
            let now = self.endpoint().clock();
            threads.block(call, &[], now + ((now - began) / RETRIES.0).max(RETRIES.1))?;
        }
    }

    /// Waits for what only another thread can bring about. False if there is none that could.
    pub(crate) fn await_threads(
        &self,
        call: &'static str,
        is_over: impl Fn() -> bool,
    ) -> Result<bool> {
        let Some(threads) = self.threads() else { return Ok(false) };
        self.retry(&*threads, call, || is_over().then_some(true))
    }
}
