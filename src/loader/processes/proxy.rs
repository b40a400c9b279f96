//! A rank's *proxy*: the fiber in midplane that makes the MPI calls of the rank's process.
//!
//! It runs the same entries as an image does, and so takes the same virtual time. To them it is the
//! [`Host`](crate::abi::Host), which passes callbacks and allocations back to the process.

#![allow(unsafe_code, reason = "calls of entries, and long jumps out of them")]

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration as HostTime, Instant as HostInstant};

use super::host::Lendings;
use super::hosted::{decode_pieces, decode_site};
use super::mailbox::{Mailbox, Order, Request, kind};
use super::threads::Scheduler;
use super::{Shared, procfs};
use crate::abi::{Ending, IndirectCall, Rank};
use crate::error::{Error, Result};
use crate::loader::engine::Engine;
use crate::loader::glibc::{call_with_setjmp, siglongjmp};
use crate::loader::jump::JmpBuf;
use crate::mpi::Comm;
use crate::observe::Site;
use crate::sim::remote::Space;
use crate::sim::{Duration, Instant};

/// A measured rank that has a shared window gives up its turn this often, since it may be spinning
/// on that.
const SLICE: HostTime = HostTime::from_micros(500);

/// Virtual time goes on without a rank that has slept for so long outside MPI.
const LONGEST_BLOCK: HostTime = HostTime::from_secs(1);

/// What a proxy has seen of a process that makes no call.
struct Silence {
    ran_at: HostInstant,
    looked_at: HostInstant,
    cpu_time: HostTime,
}

/// Why a proxy unwinds, beside the reasons that all ranks have.
pub(super) enum Interruption {
    /// Its process has ended, with this status of `waitpid`'s.
    Ended(i32),
    Failed(Error),
    /// The program has left a callback by an exception or a long jump. That ends the call around it.
    Abandoned,
}

impl Interruption {
    pub(super) fn unwind(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// What belongs to the call of one of the program's threads.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub slot: usize,
    pub thread: u64,
    pub mxcsr: u64,
    /// How many callbacks are under way, and how much of the slot's room their arguments take.
    pub depth: u64,
    pub lent: usize,
    /// Where [`Host::leave`](crate::abi::Host::leave) jumps to.
    landing: *const JmpBuf,
}

impl Context {
    pub(super) fn new(slot: usize) -> Self {
        Self { slot, thread: 0, mxcsr: 0, depth: 0, lent: 0, landing: ptr::null() }
    }
}

pub(super) struct Proxy {
    /// These three outlive every call that the proxy makes.
    run: *const Shared<'static>,
    world: *const Comm,
    state: Cell<*const Rank>,
    pub rank: usize,
    pub space: Space,
    pub context: Cell<Context>,
    ending: Cell<Option<Ending>>,
    pub lendings: RefCell<Lendings>,
    pub scheduler: OnceCell<Rc<Scheduler>>,
    /// The first thread to have called MPI.
    first_thread: OnceCell<u64>,
    /// Measured time that has been charged while it was still being computed, in nanoseconds.
    advance: Cell<u64>,
}

/// Serves the process of the rank that `world` belongs to, and gives its exit status.
pub(super) fn serve_rank(run: &Shared, world: &Comm) -> Result<i32> {
    let too_many = || Error::Config("there are too many processes; use fewer ranks".into());
    let (rank, space) = (world.rank(), Space::new().ok_or_else(too_many)?);
    run.console.lookahead.get_or_init(|| world.lookahead());
    world.process().set_space(space.tag());
    let proxy = Rc::new(Proxy {
        run: ptr::from_ref(run).cast(),
        world,
        state: Cell::new(ptr::null()),
        rank,
        space,
        context: Cell::new(Context::new(0)),
        ending: Cell::new(None),
        lendings: RefCell::default(),
        scheduler: OnceCell::new(),
        first_thread: OnceCell::new(),
        advance: Cell::new(0),
    });
    let state = Rank::new(world, proxy.clone());
    proxy.state.set(&raw const *state);
    world.process().endpoint().add_measured(0.0);
    world.set_charging(true);
    let Err(payload) = catch_unwind(AssertUnwindSafe(|| proxy.serve_all()));
    run.readers.drain(rank, proxy.mailbox(), run.console);
    run.console.close(world.peek_clock(), rank);
    let outcome = match payload.downcast().map(|it| *it) {
        Ok(Interruption::Ended(status)) => run.conclude((world, &state), status),
        Ok(Interruption::Failed(error)) => Err(error),
        Ok(Interruption::Abandoned) => unreachable!("a call is around every callback"),
        Err(payload) => {
            // The run is over, or has failed elsewhere. A bad buffer here may be the cause.
            run.note_failure(rank, world.peek_clock(), proxy.fault());
            resume_unwind(payload)
        }
    };
    if outcome.is_err() {
        run.expect_failure();
    }
    outcome
}

impl Proxy {
    pub(super) fn run(&self) -> &Shared<'_> {
        // SAFETY: see the field.
        unsafe { &*self.run.cast() }
    }

    pub(super) fn world(&self) -> &Comm {
        // SAFETY: see the field.
        unsafe { &*self.world }
    }

    pub(super) fn state(&self) -> &Rank {
        // SAFETY: see the field, which is set before the first call.
        unsafe { &*self.state.get() }
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        self.run().mailboxes.of(self.rank)
    }

    pub(super) fn change_context(&self, change: impl FnOnce(&mut Context)) {
        let mut context = self.context.get();
        change(&mut context);
        self.context.set(context);
    }

    /// It ends only by unwinding.
    fn serve_all(&self) -> std::convert::Infallible {
        loop {
            self.defer();
            let slot = self.await_request(u128::MAX);
            if self.may_interleave() {
                self.interleave();
            } else {
                self.context.set(Context::new(slot));
                self.serve();
            }
        }
    }

    /// Lets the worker serve other ranks while the process runs. The host then goes from one process
    /// to the next, and not back to the worker each time.
    fn defer(&self) {
        let (run, mailbox) = (self.run(), self.mailbox());
        if run.may_overlap {
            let has_company = self.world().process().endpoint().defer();
            // A side that spins would keep the other ranks from its core.
            mailbox.spins.store(if has_company { 0 } else { run.spins }, Relaxed);
        }
    }

    /// Waits for a request in one of `slots`, and says which has it.
    fn await_request(&self, slots: u128) -> usize {
        let (mailbox, mut silence, mut has_waited) = (self.mailbox(), None, false);
        let is_between_calls = slots == u128::MAX;
        loop {
            let rings = mailbox.rings();
            self.check_progress();
            if let asking @ 1.. = mailbox.asking() & slots {
                return asking.trailing_zeros() as usize;
            } else if std::mem::replace(&mut has_waited, true) && is_between_calls {
                self.give_way(&mut silence);
            }
            let may_spin = is_between_calls
                && self.run().is_measured
                && self.world().process().endpoint().has_shared_window();
            mailbox.wait(rings, may_spin.then_some(SLICE));
        }
    }

    /// Unwinds if the process has ended, or the run no longer waits for it.
    pub(super) fn check_progress(&self) {
        let run = self.run();
        let status = self.mailbox().status();
        if status == Some(libc::SIGINT) {
            // Ctrl-C reaches the ranks too, and perhaps sooner.
            run.watch.stop();
        }
        if run.watch.is_stopped() || status.is_none() && run.has_given_up_on(self.rank) {
            self.sleep_until(Instant::NEVER);
        }
        if let Some(status) = status {
            Interruption::Ended(status).unwind()
        }
    }

    fn sleep_until(&self, until: Instant) {
        let waited = self.world().process().endpoint().wait_any_until("sleep", &[], Some(until));
        waited.unwrap_or_else(|error| Interruption::Failed(error).unwind());
    }

    /// Lets other ranks have a turn, if the process has been silent for long. It may be waiting for
    /// one of them, by a spin or in the kernel.
    fn give_way(&self, silence: &mut Option<Silence>) {
        let (run, world, pid) = (self.run(), self.world(), self.mailbox().owner.load(SeqCst));
        let (now, cpu_time) = (HostInstant::now(), procfs::cpu_time(pid));
        let Some(last) = silence.as_mut().filter(|_| pid != 0) else {
            *silence = (pid != 0).then_some(Silence { ran_at: now, looked_at: now, cpu_time });
            return;
        };
        let spent = cpu_time.saturating_sub(std::mem::replace(&mut last.cpu_time, cpu_time));
        let passed = now - std::mem::replace(&mut last.looked_at, now);
        let mut until = world.peek_clock();
        run.readers.drain(self.rank, self.mailbox(), run.console);
        if !spent.is_zero() {
            last.ran_at = now;
            if !run.is_measured {
                return;
            }
            // Only one thread's time counts, however many run.
            let spent = spent.min(passed);
            self.advance.set(self.advance.get() + spent.as_nanos() as u64);
            world.process().endpoint().add_measured(spent.as_secs_f64());
            drop(world.enter_at("compute", Site::Unknown));
        } else if now - last.ran_at > LONGEST_BLOCK && procfs::may_await_a_rank(pid) {
            run.has_blocked_ranks.store(true, SeqCst);
            until += Duration::from_secs_f64(passed.as_secs_f64());
        } else {
            return;
        }
        self.sleep_until(until);
        self.publish();
    }

    /// Takes the request in the present slot, and charges what has come before it.
    fn take_request(&self) -> Request {
        let (run, mailbox, world) = (self.run(), self.mailbox(), self.world());
        let request = mailbox.take(self.context.get().slot);
        self.change_context(|it| (it.thread, it.mxcsr) = (request.thread, request.mxcsr));
        run.readers.drain(self.rank, mailbox, run.console);
        self.space.refresh(mailbox.owner.load(SeqCst), mailbox.is_watched.load(SeqCst) != 0);
        self.pay();
        if run.is_measured && request.depth == 0 && request.kind != kind::RETURN {
            let computed = request.computed.saturating_sub(self.advance.take());
            world.process().endpoint().add_measured(computed as f64 * 1e-9);
        }
        request
    }

    /// Charges the counted time that the process has left in its mailbox.
    fn pay(&self) {
        if let unpaid @ 1.. = self.mailbox().unpaid.swap(0, SeqCst) {
            self.world().charge_pieces(Duration::from_picos(unpaid), &[]);
        }
    }

    /// Serves the request in the present slot, up to its last answer.
    pub(super) fn serve(&self) {
        let (request, world) = (self.take_request(), self.world());
        let [first, second, third, ..] = request.call.words;
        let picos = |word: usize| Duration::from_picos(word as u64);
        let nanos = |word: u64| Duration::from_picos(word.saturating_mul(1000));
        let not_before = Instant::START + nanos(request.not_before);
        if not_before > world.peek_clock() && request.depth == 0 {
            self.sleep(not_before - world.peek_clock());
        }
        let mut result = (0, 0.0);
        match request.kind {
            kind::CALL => {
                if *self.first_thread.get_or_init(|| request.thread) != request.thread {
                    self.run().has_racing_threads.store(true, SeqCst);
                }
                let Some(made) = self.make(&request.call) else { return };
                result = made;
            }
            kind::READ_CLOCK => {
                // Under an explored schedule, `now` may give a later time than the rank's clock.
                result.0 = (world.now().max(world.peek_clock()).as_picos() / 1000) as usize;
            }
            kind::SLEEP => self.sleep(nanos(first as u64)),
            kind::BEGIN => {
                result.0 = 2 * world.ranks_on_node() as usize + usize::from(world.is_observed())
            }
            kind::CHARGE => {
                world.charge_pieces(picos(first), &decode_pieces(self.space.tag(), second, third))
            }
            kind::PREEMPT => world.preempt_at(decode_site(first)),
            kind::IDLE => {
                let limit = (second != usize::MAX).then(|| picos(second));
                result.0 = world.idle(picos(first), limit).as_picos() as usize;
            }
            _ => {}
        }
        self.answer(Order::Done, &[result.0], result.1);
    }

    fn sleep(&self, time: Duration) {
        match self.scheduler.get().filter(|scheduler| scheduler.is_in_strand()) {
            Some(scheduler) => scheduler.sleep(self.world(), time),
            None => Engine::sleep(self.world(), time),
        }
    }

    /// Calls an entry. There is no result if the program has abandoned the call.
    fn make(&self, call: &IndirectCall) -> Option<(usize, f64)> {
        type Making<'a> = (&'a IndirectCall, &'a Rank, Option<(usize, f64)>);

        unsafe extern "C" fn make(making: &mut Making<'_>) -> c_int {
            // SAFETY: the program keeps MPI's rules, and an address of its that is bad only fails.
            making.2 = unsafe { making.0.make(making.1) };
            0
        }

        let (mut making, outer) = ((call, self.state(), None), self.context.get());
        let (mut landing, mut stack_pointer) = (MaybeUninit::<JmpBuf>::uninit(), 0);
        let landing = landing.as_mut_ptr();
        self.context.set(Context { landing, ..outer });
        let arguments = [(&raw mut making).expose_provenance(); 8];
        // SAFETY: the function takes that one argument, and the landing outlives the call.
        unsafe {
            call_with_setjmp(
                landing.cast(),
                &raw mut stack_pointer,
                make as *const () as usize,
                &arguments,
            )
        };
        self.context.set(outer);
        let payload: Box<dyn Any + Send> = match self.ending.take() {
            None => {
                return Some(
                    making.2.unwrap_or_else(|| Interruption::Failed(foreign_library()).unwind()),
                );
            }
            // What a bad buffer has caused would mislead.
            Some(Ending::Failed(error)) => {
                Box::new(Interruption::Failed(self.fault().unwrap_or(error)))
            }
            Some(Ending::Unwinding(payload)) => payload,
        };
        match payload.downcast_ref() {
            Some(Interruption::Abandoned) => None,
            _ => resume_unwind(payload),
        }
    }

    /// Makes the present [`Self::make`] return.
    ///
    /// # Safety
    /// As for [`Host::leave`](crate::abi::Host::leave).
    pub(super) unsafe fn leave_entry(&self, ending: Ending) -> ! {
        self.ending.set(Some(ending));
        // SAFETY: `make` still runs, and the caller vouches for the frames below it.
        unsafe { siglongjmp(self.context.get().landing.cast(), 1) }
    }

    /// Why midplane could not reach the process's memory, unless that is since it has ended.
    fn fault(&self) -> Option<Error> {
        let (address, error) = self.space.fault()?;
        Some(Error::program(match error.raw_os_error()? {
            libc::ESRCH => return None,
            libc::EFAULT => format!(
                "it gave MPI the address {address:#x}, which is not its memory to use; look for a \
                 bad pointer, a count that is too large, or a buffer that was freed too early"
            ),
            _ => format!(
                "the host does not let midplane reach its memory ({error}); allow the system calls \
                 process_vm_readv and process_vm_writev"
            ),
        }))
    }

    /// Tells the process of the rank's state, for what it works out by itself.
    pub(super) fn publish(&self) {
        let (mailbox, world) = (self.mailbox(), self.world());
        mailbox.clock.store(world.peek_clock().as_picos(), SeqCst);
        mailbox.is_in_use.store(self.state().is_in_use().into(), SeqCst);
        mailbox.activity.store(world.activity(), SeqCst);
        mailbox.clock_reads.store(world.clock_reads(), SeqCst);
        mailbox.shares_memory.store(world.shares_memory().into(), SeqCst);
        mailbox.holds_others_up.store(world.holds_others_up().into(), SeqCst);
    }

    /// Wakes the present thread, which first makes the pending writes.
    fn answer(&self, order: Order, given: &[usize], real: f64) {
        let (mailbox, slot, mut words) = (self.mailbox(), self.context.get().slot, [0; 9]);
        words[..given.len()].copy_from_slice(given);
        self.publish();
        // The writes may be for another thread's call, which could return before this thread runs.
        if self.scheduler.get().is_some_and(|scheduler| scheduler.is_in_strand()) {
            self.space.flush();
        }
        loop {
            let (length, has_more) = mailbox.with_log(slot, |log| self.space.take_pending(log));
            if let Some(error) = self.fault() {
                Interruption::Failed(error).unwind()
            }
            if !has_more {
                return mailbox.answer(slot, order, (words, real), length);
            }
            mailbox.answer(slot, Order::Write, (words, real), length);
            self.await_request(1 << slot);
            mailbox.take(slot);
        }
    }

    /// Has the present thread do something, and gives the result. A callback may make calls.
    pub(super) fn order(&self, order: Order, words: &[usize]) -> usize {
        let Context { slot, depth, .. } = self.context.get();
        let depth = depth + u64::from(matches!(order, Order::CallBack));
        self.answer(order, words, 0.0);
        self.change_context(|context| context.depth = depth);
        loop {
            match self.scheduler.get().filter(|scheduler| scheduler.is_in_strand()) {
                Some(scheduler) => scheduler.await_program(),
                None => _ = self.await_request(1 << slot),
            }
            match self.mailbox().peek(slot) {
                request if request.depth < depth => Interruption::Abandoned.unwind(),
                Request { kind: kind::RETURN, .. } => break,
                _ => self.serve(),
            }
        }
        self.change_context(|context| context.depth -= u64::from(matches!(order, Order::CallBack)));
        self.take_request().call.words[0]
    }
}

fn foreign_library() -> Error {
    Error::program("it has called with the library of another midplane")
}
