//! One rank: its endpoint, and its tasks, which progress while it waits (MPI 4.1, section 2.9).
//!
//! A task is a future that the rank polls itself: a non-blocking collective, file access or RMA
//! operation.

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::{NodeTables, RankChecks, Threads};
use crate::error::{Error, Result};
use crate::network::Layout;
use crate::node::{Costs, Processors};
use crate::protocol::Endpoint;
use crate::sim::{Instant, RequestId, Slab};

/// The code of a task.
pub(crate) type Steps<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// A task in its own rank's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TaskId(u32);

enum Task {
    Waiting(Steps<'static>),
    /// It is being polled, or has been removed.
    Taken,
    Done(Instant, Result<()>),
}

/// What all the communicators of one rank share. What every call touches comes first.
#[repr(C)]
pub(crate) struct Process {
    /// The tasks that are not done, oldest first.
    running: RefCell<Vec<TaskId>>,
    /// Whether `checks` has a checker.
    pub(super) is_checked: bool,
    endpoint: RefCell<Endpoint>,
    pub(super) costs: Arc<Costs>,
    pub(super) layout: Arc<Layout>,
    /// How many ranks share its node's caches and memory.
    pub(super) ranks_beside: u32,
    /// Shared by all ranks of the run.
    pub(super) node_tables: Arc<NodeTables>,
    /// The bytes of its NIC's memory that hold twins of shared pages.
    pub(super) twins: Cell<usize>,
    /// The cores and GPUs of its node, if that is hybrid.
    #[cfg_attr(not(feature = "hybrid"), allow(dead_code))]
    pub(super) processors: Option<Arc<Processors>>,
    pub(super) checks: RankChecks,
    tasks: RefCell<Slab<Task>>,
    /// The requests that those tasks wait for.
    interests: RefCell<Vec<RequestId>>,
    /// The tag of its program's [addresses](crate::sim::remote), or 0.
    pub(super) space: Cell<usize>,
    /// Present while several of its program's threads may be in calls.
    pub(super) threads: RefCell<Option<Rc<dyn Threads>>>,
}

impl Process {
    pub(crate) fn new(
        endpoint: Endpoint,
        costs: Arc<Costs>,
        layout: Arc<Layout>,
        node_tables: Arc<NodeTables>,
    ) -> Self {
        let (twins, tasks, running, interests) = Default::default();
        Self {
            ranks_beside: endpoint.ranks_beside(),
            endpoint: RefCell::new(endpoint),
            costs,
            layout,
            node_tables,
            processors: None,
            checks: RankChecks::default(),
            is_checked: false,
            twins,
            tasks,
            running,
            interests,
            space: Cell::new(0),
            threads: RefCell::new(None),
        }
    }

    /// See [`Endpoint::keep_warm`].
    pub(crate) fn keep_warm<T: ?Sized>(&self, part: &T, bytes: usize) {
        self.endpoint().keep_warm(part, bytes);
    }

    /// Has the rank's turns prefetch its own first fields.
    pub(super) fn keep_itself_warm(&self) {
        self.keep_warm(self, std::mem::offset_of!(Self, endpoint) + Endpoint::HOT_BYTES);
    }

    pub(crate) fn with_processors(self, processors: Option<Arc<Processors>>) -> Self {
        Self { processors, ..self }
    }

    pub(crate) fn with_checks(self, checks: RankChecks) -> Self {
        Self { is_checked: checks.has_checker(), checks, ..self }
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> RefMut<'_, Endpoint> {
        self.endpoint.borrow_mut()
    }

    /// Waits for requests of the protocol, so that they can be retired.
    #[inline(always)]
    pub(super) fn wait_all(
        &self,
        call: &'static str,
        ids: impl Iterator<Item = RequestId> + Clone,
    ) -> Result<()> {
        if self.has_tasks() {
            ids.clone().try_for_each(|id| self.wait_beside_tasks(call, id))?;
        }
        self.endpoint().wait_all(call, ids)
    }

    #[inline(never)]
    fn wait_beside_tasks(&self, call: &'static str, id: RequestId) -> Result<()> {
        self.wait_until(call, |ids| {
            ids.push(id);
            self.endpoint().is_done(id)
        })
    }

    /// Keeps tasks going until `is_over` holds. If it does not, it must add to its argument the
    /// requests whose completion could change that.
    pub(super) fn wait_until(
        &self,
        call: &'static str,
        mut is_over: impl FnMut(&mut Vec<RequestId>) -> bool,
    ) -> Result<()> {
        loop {
            self.progress(call)?;
            let mut ids = self.interests.take();
            if is_over(&mut ids) {
                return Ok(());
            }
            match self.threads() {
                Some(threads) => threads.block(call, &ids, Instant::NEVER)?,
                None => self.endpoint().wait_any(call, &ids)?,
            }
            self.interests.replace(ids);
        }
    }

    /// Costs a poll, and brings all requests and tasks up to the rank's clock.
    pub(crate) fn poll(&self, call: &'static str) -> Result<()> {
        self.endpoint().poll(call)?;
        if self.has_tasks() { self.progress(call) } else { Ok(()) }
    }

    /// For a task: ready once all the requests are complete by the rank's clock.
    pub(super) fn poll_all(
        &self,
        call: &'static str,
        ids: impl Iterator<Item = RequestId> + Clone,
    ) -> Poll<Result<()>> {
        let mut endpoint = self.endpoint();
        if ids.clone().any(|id| endpoint.done_at(id) == Instant::NEVER) {
            endpoint.catch_up(call)?;
        }
        match ids.clone().find(|&id| !endpoint.is_done(id)) {
            None => Poll::Ready(endpoint.wait_all(call, ids)),
            Some(open) => {
                self.interests.borrow_mut().push(open);
                Poll::Pending
            }
        }
    }

    /// Starts a task, and takes it as far as it can go at once.
    pub(super) fn spawn(&self, steps: Steps<'static>) -> TaskId {
        let id = TaskId(self.tasks.borrow_mut().insert(Task::Waiting(steps)));
        if !self.advance(id) {
            self.running.borrow_mut().push(id);
        }
        id
    }

    #[inline]
    pub(crate) fn has_tasks(&self) -> bool {
        !self.running.borrow().is_empty()
    }

    /// When a task ended; [`Instant::NEVER`] until then.
    pub(super) fn task_done_at(&self, id: TaskId) -> Instant {
        if let Task::Done(at, _) = self.tasks.borrow()[id.0] { at } else { Instant::NEVER }
    }

    /// Removes a task, and gives its result. One that is not done is abandoned.
    pub(super) fn remove(&self, id: TaskId) -> Result<()> {
        self.running.borrow_mut().retain(|&other| other != id);
        let task = std::mem::replace(&mut self.tasks.borrow_mut()[id.0], Task::Taken);
        self.tasks.borrow_mut().free(id.0);
        if let Task::Done(_, result) = task { result } else { Ok(()) }
    }

    /// Advances every task, and costs no poll. Afterwards all that has completed by the rank's
    /// clock is known, so no result depends on how far the rank had run ahead of the event loop.
    pub(crate) fn progress(&self, call: &'static str) -> Result<()> {
        self.interests.borrow_mut().clear();
        let mut position = 0;
        while let Some(id) = self.running_at(position) {
            if self.advance(id) {
                self.running.borrow_mut().retain(|&other| other != id);
            } else {
                position += 1;
            }
        }
        self.endpoint().catch_up(call)
    }

    fn running_at(&self, position: usize) -> Option<TaskId> {
        self.running.borrow().get(position).copied()
    }

    /// Polls a task, with nothing borrowed, since it runs user operations. Says if it is done.
    fn advance(&self, id: TaskId) -> bool {
        let mut task = std::mem::replace(&mut self.tasks.borrow_mut()[id.0], Task::Taken);
        if let Task::Waiting(steps) = &mut task {
            let poll = || steps.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            let polled = catch_unwind(AssertUnwindSafe(poll));
            let now = self.endpoint().clock();
            match polled {
                Ok(Poll::Pending) => {}
                Ok(Poll::Ready(result)) => task = Task::Done(now, result),
                Err(panic) => {
                    // The rank may catch the panic, and wait for the task again.
                    let error = Error::program("the operation of a collective has panicked");
                    self.tasks.borrow_mut()[id.0] = Task::Done(now, Err(error));
                    resume_unwind(panic);
                }
            }
        }
        self.tasks.borrow_mut()[id.0] = task;
        self.task_done_at(id) < Instant::NEVER
    }
}
