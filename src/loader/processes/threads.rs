//! `MPI_THREAD_MULTIPLE`: the calls of a rank's threads, each on a strand of its proxy.
//!
//! A call that must wait gives way to the others. When all wait, the rank's other threads decide
//! what comes next, since each may yet make a call that the waiting ones need:
//!
//! - If each sleeps until another wakes it, the rank waits as any does, and a deadlock is known.
//! - Otherwise virtual time goes on in steps, at the pace of the host's.

#![allow(unsafe_code, reason = "strands")]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration as HostTime, Instant as HostInstant};

use super::mailbox::SLOTS;
use super::procfs::{Others, has_threads, others};
use super::proxy::{Context, Interruption, Proxy};
use crate::error::{Error, Result};
use crate::mpi::{Comm, Threads};
use crate::observe::{Site, UserCall};
use crate::protocol::Stop;
use crate::sim::{Duration, Instant, RequestId, Strand, StrandStacks, Suspender};

const STACK_BYTES: usize = 512 << 10;
/// The shortest and the longest that the host waits for a thread, before virtual time goes on.
const PATIENCE: [HostTime; 2] = [HostTime::from_micros(50), HostTime::from_millis(10)];

/// What a strand has stopped for.
enum Wait {
    /// The end of a callback, or a call from within it.
    Program,
    /// One of the requests, or the limit.
    Machine { call: &'static str, requests: Vec<RequestId>, limit: Instant },
}

pub(super) struct Scheduler {
    stacks: StrandStacks,
    /// That of the strand that runs, or null.
    suspender: Cell<*const Suspender>,
    wait: RefCell<Option<Wait>>,
    /// What a strand has unwound with. The others must then unwind too.
    failure: RefCell<Option<Box<dyn Any + Send>>>,
    /// How long to wait for a thread that runs. One that only spins makes this shorter.
    patience: Cell<HostTime>,
}

/// One thread's call.
struct Call<'a> {
    strand: Strand<'a>,
    context: Context,
    entered: UserCall,
    is_calling: bool,
    wait: Option<Wait>,
}

impl Scheduler {
    pub(super) fn is_in_strand(&self) -> bool {
        !self.suspender.get().is_null()
    }

    fn suspend(&self, wait: Wait) {
        let suspender = self.suspender.replace(ptr::null());
        self.wait.replace(Some(wait));
        // SAFETY: it is set only while its strand runs, and only strands call this.
        unsafe { &*suspender }.suspend(());
        self.suspender.set(suspender);
        if self.failure.borrow().is_some() {
            resume_unwind(Box::new(Stop));
        }
    }

    /// Returns when the strand's slot has a request.
    pub(super) fn await_program(&self) {
        self.suspend(Wait::Program);
    }

    /// A thread sleeps, and the others go on.
    pub(super) fn sleep(&self, world: &Comm, time: Duration) {
        let _call = world.enter_at("sleep", Site::Unknown);
        let limit = world.peek_clock() + time;
        while world.peek_clock() < limit {
            self.suspend(Wait::Machine { call: "sleep", requests: Vec::new(), limit });
        }
    }
}

impl Threads for Scheduler {
    fn block(&self, call: &'static str, requests: &[RequestId], limit: Instant) -> Result<()> {
        self.suspend(Wait::Machine { call, requests: requests.to_vec(), limit });
        Ok(())
    }
}

impl Proxy {
    /// Whether another thread could call while this one's call is under way.
    pub(super) fn may_interleave(&self) -> bool {
        let mailbox = self.mailbox();
        mailbox.is_threaded.load(SeqCst) != 0
            && mailbox.may_have_threads.load(SeqCst) != 0
            && has_threads(mailbox.owner.load(SeqCst))
    }

    /// Serves requests until no thread is in a call.
    pub(super) fn interleave(&self) {
        let scheduler = self.scheduler.get_or_init(|| {
            let stacks = StrandStacks::reserve(SLOTS, STACK_BYTES);
            let refused =
                |error: std::io::Error| Interruption::Failed(Error::Config(error.to_string()));
            Rc::new(Scheduler {
                stacks: stacks.unwrap_or_else(|error| refused(error).unwind()),
                suspender: Cell::new(ptr::null()),
                wait: RefCell::default(),
                failure: RefCell::default(),
                patience: Cell::new(PATIENCE[1]),
            })
        });
        let _interleaving = self.world().interleave(scheduler.clone());
        let mut calls = Vec::new();
        if let Err(payload) =
            catch_unwind(AssertUnwindSafe(|| self.schedule(scheduler, &mut calls)))
        {
            scheduler.failure.replace(Some(payload));
        }
        // Any that are left have to unwind.
        calls.iter_mut().for_each(|call| _ = self.resume(scheduler, call));
        if let Some(payload) = scheduler.failure.take() {
            resume_unwind(payload)
        }
    }

    /// Returns when no call is left, or one has failed.
    fn schedule<'a>(&'a self, scheduler: &'a Scheduler, calls: &mut Vec<Call<'a>>) {
        let (mailbox, world) = (self.mailbox(), self.world());
        let mut step = HostTime::ZERO;
        loop {
            let rings = mailbox.rings();
            self.check_progress();
            let (mut asking, before) = (mailbox.asking(), (world.activity(), world.peek_clock()));
            let (has_news, count) = (asking != 0, calls.len());
            let is_due = |call: &Call<'_>, asking: u128| {
                !matches!(call.wait, Some(Wait::Program)) || asking >> call.context.slot & 1 != 0
            };
            let due = asking;
            calls.iter().for_each(|call| asking &= !(1 << call.context.slot));
            calls.extend(
                (0..SLOTS)
                    .filter(|slot| asking >> slot & 1 != 0)
                    .map(|slot| self.begin(scheduler, slot)),
            );
            calls.retain_mut(|call| !(is_due(call, due) && self.resume(scheduler, call)));
            if calls.is_empty() || scheduler.failure.borrow().is_some() {
                return;
            }
            // One call's progress may be what an earlier one waits for.
            if has_news || calls.len() != count || before != (world.activity(), world.peek_clock())
            {
                step = if has_news { HostTime::ZERO } else { step };
                continue;
            }
            self.wait(scheduler, calls, rings, &mut step);
        }
    }

    fn begin<'a>(&'a self, scheduler: &'a Scheduler, slot: usize) -> Call<'a> {
        let body = move |suspender: &Suspender| {
            scheduler.suspender.set(suspender);
            if scheduler.failure.borrow().is_none()
                && let Err(payload) = catch_unwind(AssertUnwindSafe(|| self.serve()))
            {
                scheduler.failure.borrow_mut().get_or_insert(payload);
            }
            scheduler.suspender.set(ptr::null());
        };
        // SAFETY: a slot has one call at a time.
        let strand = unsafe { scheduler.stacks.spawn(slot, body) };
        Call {
            strand,
            context: Context::new(slot),
            entered: UserCall::default(),
            is_calling: false,
            wait: None,
        }
    }

    /// Runs a call until it stops, and says whether it is over.
    fn resume(&self, scheduler: &Scheduler, call: &mut Call<'_>) -> bool {
        let process = self.world().process();
        self.context.set(call.context);
        self.state().swap_calling(call.is_calling);
        process.endpoint().swap_entered(call.entered);
        let is_over = call.strand.resume();
        call.entered = process.endpoint().swap_entered(UserCall::default());
        call.is_calling = self.state().swap_calling(false);
        (call.context, call.wait) = (self.context.get(), scheduler.wait.take());
        // Another thread must not be left to make this one's writes.
        self.space.flush();
        is_over
    }

    /// Waits for a thread or for the machine, when no call can go on. `step` is how long the host
    /// has last waited in vain.
    fn wait(&self, scheduler: &Scheduler, calls: &[Call<'_>], rings: u32, step: &mut HostTime) {
        let (mailbox, world) = (self.mailbox(), self.world());
        let (mut requests, mut limit, mut blocked, mut named) =
            (Vec::new(), Instant::NEVER, Vec::new(), None);
        for call in calls {
            if let Some(Wait::Machine { call: name, requests: own, limit: until }) = &call.wait {
                requests.extend(own);
                limit = limit.min(*until);
                blocked.push(call.context.thread);
                named = named.or(Some((*name, call.entered)));
            }
        }
        let Some((name, entered)) = named else {
            mailbox.wait(rings, None);
            return;
        };
        let (pid, began) = (mailbox.owner.load(SeqCst), HostInstant::now());
        let others = loop {
            let others = others(pid, &blocked);
            let patience = match others {
                Others::Asleep => HostTime::ZERO,
                Others::Waiting => *step,
                Others::Running => scheduler.patience.get().max(*step),
            };
            let left = patience.saturating_sub(began.elapsed());
            // A thread that runs may fall asleep, which rings no bell.
            let look = if others == Others::Running { left.min(2 * PATIENCE[0]) } else { left };
            if mailbox.rings() != rings || !left.is_zero() && mailbox.wait(rings, Some(look)) {
                scheduler.patience.set((2 * scheduler.patience.get()).min(PATIENCE[1]));
                return;
            } else if left.is_zero() {
                break others;
            }
        };
        if others == Others::Running {
            scheduler.patience.set((scheduler.patience.get() / 4).max(PATIENCE[0]));
        }
        if others != Others::Asleep {
            self.run().has_racing_threads.store(true, SeqCst);
            let stride = (*step).max(PATIENCE[0]);
            limit = limit.min(world.peek_clock() + Duration::from_secs_f64(stride.as_secs_f64()));
            *step = (2 * *step).clamp(PATIENCE[0], PATIENCE[1]);
        }
        self.run().readers.drain(self.rank, mailbox, self.run().console);
        let mut endpoint = world.process().endpoint();
        endpoint.swap_entered(entered);
        let waited = endpoint.wait_any_until(name, &requests, Some(limit));
        endpoint.swap_entered(UserCall::default());
        drop(endpoint);
        waited.unwrap_or_else(|error| Interruption::Failed(error).unwind());
        self.publish();
    }
}
