//! One rank in its image, from its start-up code to its exit status.

#![allow(unsafe_code, reason = "calls into and out of C")]

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{self, with_exposed_provenance_mut as pointer};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::arena::{Arena, make_stack_executable};
use super::console::Console;
use super::counting::{Counting, RankMeter};
use super::crash::{self, Crash};
use super::endings::Endings;
use super::engine::Engine;
use super::float::FloatState;
use super::heap::{Heap, Heaps};
use super::jump::{Callbacks, JmpBuf, LongJump};
use super::memory_map::{RankMemory, Symbols};
use super::services::Services;
use crate::abi::{Argument, Ending, Host, MemoryMap, Rank, RankHeap};
use crate::error::{Error, Result};
use crate::mpi::Comm;
use crate::observe::Site;
use crate::sim::{Instant, release_pages, running_rank};

thread_local! {
    /// The rank whose code this thread ran last, while that rank lives.
    static CURRENT: Cell<*const RankProcess> = const { Cell::new(ptr::null()) };
}

/// Where two functions of start/process.c are in the image.
#[derive(Clone, Copy)]
pub(super) struct EntryPoints {
    /// `midplane_start_1`, which runs the program and returns its exit status.
    pub start: usize,
    /// `midplane_leave`, which makes that return at once, by a long jump.
    pub leave: usize,
}

/// What the ranks of one run share.
pub(super) struct RunState<'a> {
    pub arena: Arena<'a>,
    /// Only a counted, folded or checked run has them. In others the ranks share the C library's heap.
    pub heaps: Option<Heaps>,
    pub counting: Option<&'a Counting<'a>>,
    /// Only a checked run has them.
    pub symbols: Option<Arc<Symbols>>,
    pub console: &'a Console<'a>,
    pub endings: &'a Endings,
    pub entry_points: EntryPoints,
    pub argv: Vec<CString>,
    pub stack_size: usize,
    /// Whether the program, or a library that it loads, may start threads.
    pub can_start_threads: bool,
    /// How many threads give the ranks' pages back after the run.
    pub releasers: usize,
    /// The `FILE`s of the ranks' standard streams, oldest first.
    pub streams: Mutex<Vec<usize>>,
}

impl Drop for RunState<'_> {
    fn drop(&mut self) {
        // The C library searches its streams from the newest, so any other order takes long.
        for &stream in self.streams.get_mut().iter().rev() {
            // SAFETY: each was handed over once, its rank has ended, and its image is still mapped.
            unsafe { libc::fclose(pointer(stream)) };
        }
        if self.releasers > 1 {
            let heaps = self.heaps.iter().filter_map(Heaps::ranges).flatten();
            let ranges: Vec<_> = heaps.chain([self.arena.images()]).collect();
            // SAFETY: the ranks have ended, and both are about to be unmapped.
            unsafe { release_pages(&ranges, self.releasers) };
        }
    }
}

/// The process that a running rank seems to be. The program's other threads touch none of its cells.
pub(super) struct RankProcess {
    /// Both outlive the rank's C code, and only that uses a `RankProcess`.
    run: *const RunState<'static>,
    /// Null if the rank is *hosted* in a process of its own. It then has a `link` to its proxy.
    world: *const Comm,
    link: Option<&'static dyn Engine>,
    /// Whether a hosted rank is in a call that its library passes on.
    is_forwarding: Cell<bool>,
    pub rank: usize,
    /// The address of its image.
    pub base: usize,
    /// The extent of the program's own file in that.
    program_size: usize,
    /// See [`RunState::heaps`].
    pub heap: Option<Heap>,
    /// Only a counted run has it.
    pub meter: Option<Box<RankMeter<'static>>>,
    /// What [`this_thread`] gives on its own thread, and that thread's `errno`.
    thread: usize,
    errno: *mut c_int,
    /// What the program had when it last called midplane.
    saved_errno: Cell<c_int>,
    float: FloatState,
    /// Whether midplane's code runs, and not the program's. In a callback it is false.
    is_in_call: Cell<bool>,
    callbacks: Callbacks,
    /// The clock as the rank last read it, for its other threads.
    picos: AtomicU64,
    ending: Cell<Option<Ending>>,
    crash: Cell<Option<Crash>>,
    /// Only a checked run has it.
    memory: Option<Box<RankMemory>>,
}

impl RunState<'_> {
    /// Runs the rank that `world` belongs to, and gives its exit status.
    ///
    /// # Safety
    /// The arena was mapped for this rank, and the rank has not run in it before.
    pub(super) unsafe fn run_rank(&self, world: &Comm) -> Result<i32> {
        // SAFETY: the caller has promised it.
        let (process, mpi_state) = unsafe { self.prepare(world, (&raw const world).addr()) };
        // SAFETY: as above.
        let status = unsafe { self.start(&process, || world.set_charging(true)) };
        self.conclude(world, (&process, &mpi_state), status)
    }

    /// The same in a process that is the rank's own, whose MPI is at the other end of `link`.
    ///
    /// # Safety
    /// The arena has one image, which nothing has run in.
    pub(super) unsafe fn run_hosted(
        &self,
        rank: usize,
        link: &'static dyn Engine,
    ) -> Result<i32, Crash> {
        crash::install_in_own_process();
        self.counting.inspect(|counting| counting.resume_sampling());
        // Its other threads may use it until the process ends.
        let process = &*Box::leak(Box::new(RankProcess {
            link: Some(link),
            ..self.new_process(link, [rank, 0], (&raw const link).addr())
        }));
        // SAFETY: the caller has promised it. The stubs get their entries from the rank's library.
        let status = unsafe {
            self.arena.relocate(0, 0);
            self.start(process, || ())
        };
        process.stop_meter(link);
        link.settle();
        process.crash.get().map_or(Ok(status), Err)
    }

    /// Runs the program, after `begin`, and gives what its start-up code returns.
    ///
    /// # Safety
    /// The process's image has been relocated, and has not run.
    #[inline(always)]
    unsafe fn start(&self, process: &RankProcess, begin: impl FnOnce()) -> c_int {
        // In a deeper frame this would miss the top of the stack, where `main` will run.
        if self.arena.image.has_executable_stack {
            // SAFETY: the carrier has given this rank a stack of that size, and little is in use.
            unsafe { make_stack_executable(self.stack_size) };
        }
        // A program may write to its arguments, so each rank has a copy.
        let mut arguments: Vec<Vec<u8>> =
            self.argv.iter().map(|argument| argument.to_bytes_with_nul().into()).collect();
        let pointers = arguments.iter_mut().map(|argument| argument.as_mut_ptr().cast());
        let mut argv: Vec<*mut c_char> = pointers.chain([ptr::null_mut()]).collect();
        let services = Services::new(process, &mut argv);
        // SAFETY: the image is this rank's own. The entry is `midplane_start_1`, whose name
        // vouches for its type, and all that `services` points to lives until it has returned.
        let status = unsafe {
            let entry = pointer::<c_void>(process.base + self.entry_points.start);
            let start = mem::transmute::<*mut c_void, extern "C" fn(&Services) -> c_int>(entry);
            begin();
            match &process.meter {
                Some(meter) => {
                    let call =
                        (entry.expose_provenance(), (&raw const services).expose_provenance());
                    meter.run(call, self.stack_size, || process.returning()) as c_int
                }
                None => {
                    process.returning();
                    start(&services)
                }
            }
        };
        process.float.save();
        CURRENT.set(ptr::null());
        status
    }

    /// Makes the rank's process and its image ready. The frame of `run_rank` takes memory for as long
    /// as the rank lives, so this and [`Self::conclude`] have their own.
    ///
    /// # Safety
    /// As for [`Self::run_rank`], whose frame `top` is in.
    #[inline(never)]
    unsafe fn prepare(&self, world: &Comm, top: usize) -> (Rc<RankProcess>, Box<Rank>) {
        let rank = world.rank();
        self.console.lookahead.get_or_init(|| world.lookahead());
        crash::install_handlers();
        let process = Rc::new(RankProcess { world, ..self.new_process(world, [rank; 2], top) });
        let mpi_state = Rank::new(world, process.clone());
        process.meter.iter().for_each(|meter| meter.keep_warm(world));
        // SAFETY: the image is this rank's own.
        unsafe { self.arena.relocate(rank, ptr::from_ref::<Rank>(&mpi_state).expose_provenance()) };
        (process, mpi_state)
    }

    /// The process of a rank that has the arena's `image` of that number. It has no way to MPI yet.
    /// Its program will run on the stack below `top`.
    fn new_process(
        &self,
        world: &dyn Engine,
        [rank, image]: [usize; 2],
        top: usize,
    ) -> RankProcess {
        let (base, heap) =
            (self.arena.base(image), self.heaps.as_ref().map(|heaps| heaps.of(rank)));
        // SAFETY: the run outlives the rank's code, and only that uses the meter.
        let counting = self.counting.map(|it| unsafe { &*ptr::from_ref(it).cast::<Counting>() });
        let meter =
            counting.zip(heap.clone()).map(|it| RankMeter::new(it.0, world, base, it.1).into());
        let memory = self.symbols.clone().map(|symbols| {
            // The frames above `top` have taken a little of the stack.
            let stack = top - self.stack_size + (self.stack_size / 2).min(64 << 10)..top;
            // SAFETY: both are this rank's, and only its own calls use the result.
            Box::new(unsafe { RankMemory::new(symbols, base, stack, heap.clone()) })
        });
        RankProcess {
            run: ptr::from_ref(self).cast(),
            world: ptr::null(),
            link: None,
            is_forwarding: Cell::new(false),
            rank,
            base,
            program_size: self.arena.image.program_size(),
            heap,
            meter,
            thread: this_thread(),
            // SAFETY: it takes nothing, and cannot fail.
            errno: unsafe { super::glibc::errno_location() },
            saved_errno: Cell::new(0),
            float: FloatState::new(),
            is_in_call: Cell::new(false),
            callbacks: Callbacks::new(),
            picos: AtomicU64::new(0),
            ending: Cell::new(None),
            crash: Cell::new(None),
            memory,
        }
    }

    /// The outcome of a rank whose start-up code has returned `status`.
    #[inline(never)]
    fn conclude(
        &self,
        world: &Comm,
        (process, mpi_state): (&RankProcess, &Rank),
        status: c_int,
    ) -> Result<i32> {
        let rank = process.rank;
        process.stop_meter(world);
        Heap::clear_current();
        self.console.close(world.peek_clock(), rank);
        match (process.ending.take(), process.crash.get()) {
            (Some(Ending::Unwinding(payload)), _) => resume_unwind(payload),
            (Some(Ending::Failed(error)), _) => return Err(error),
            (None, Some(crash)) => {
                self.endings.crashes.lock().extend(crash.offset.map(|offset| (rank, offset)));
                return Err(Error::program(format_args!("it {crash}")));
            }
            (None, None) => world.set_charging(false),
        }
        Ok(self.endings.exit(world, mpi_state, status))
    }
}

/// A number that no other living thread has.
#[inline]
fn this_thread() -> usize {
    CURRENT.with(|current| ptr::from_ref(current).addr())
}

impl RankProcess {
    /// Calls `act` with the rank that this thread is running, if it is known.
    pub(super) fn with_current<T>(act: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: a rank clears the pointer before it ends, and never leaves its thread.
        let process = unsafe { CURRENT.get().as_ref() };
        act(process.filter(|process| Some(process.rank) == running_rank()))
    }

    /// What an image calls in place of `longjmp`. The module `jump` says why.
    ///
    /// # Safety
    /// The caller is the program's code, and keeps C's rules for `longjmp`.
    pub(super) unsafe extern "C" fn long_jump(target: &JmpBuf, value: c_int) -> ! {
        let jump = LongJump { target: *target, value };
        // SAFETY: these frames hold nothing with a destructor. A thread that is no rank's own
        // runs no callback, so it has no other Rust frames.
        Self::with_current(|process| unsafe {
            match process {
                Some(process) => process.callbacks.jump(jump),
                None => jump.take(),
            }
        })
    }

    pub(super) fn run(&self) -> &RunState<'_> {
        // SAFETY: see the field.
        unsafe { &*self.run.cast() }
    }

    pub(super) fn is_own_thread(&self) -> bool {
        this_thread() == self.thread
    }

    /// Its communicator, if the caller is the rank's own thread.
    fn world(&self) -> Option<&Comm> {
        // SAFETY: see the field.
        unsafe { self.world.as_ref() }.filter(|_| self.is_own_thread())
    }

    /// The same, or the link that a hosted rank has in its place.
    fn engine(&self) -> Option<&dyn Engine> {
        self.link.filter(|_| self.is_own_thread()).or_else(|| Some(self.world()?))
    }

    /// Whether it has a real process to itself.
    pub(super) fn is_hosted(&self) -> bool {
        self.link.is_some()
    }

    /// The time, if the caller is another thread of a hosted rank.
    pub(super) fn time_of_other_thread(&self) -> Option<Instant> {
        self.link.filter(|_| !self.is_own_thread())?.now_elsewhere()
    }

    /// The program has ended.
    fn stop_meter(&self, world: &dyn Engine) {
        match (&self.meter, self.crash.get()) {
            (Some(meter), Some(Crash { overflow: Some(_), .. })) => meter.end_in_overflow(),
            (Some(meter), _) => meter.end(world),
            (None, _) => {}
        }
    }

    /// A hosted rank's library is about to pass on a call that returns to `caller`. All that runs
    /// here meanwhile is the program's callbacks, which are not counted.
    pub(super) fn begin_forwarding(&self, caller: usize) {
        self.entering(self.offset(caller).map_or(Site::Unknown, Site::Address));
        self.is_forwarding.set(true);
        self.resume_program();
    }

    /// The call is over. `is_charging` is as [`Host::set_charging`] was last told.
    pub(super) fn end_forwarding(&self, is_charging: bool) {
        self.suspend_program();
        self.is_forwarding.set(false);
        self.meter.iter().for_each(|meter| meter.set_charging(is_charging));
        self.returning();
    }

    /// [`Host::entering`], where the rank's communicator is out of reach.
    #[cold]
    fn entering_elsewhere(&self, site: Site) {
        let Some(link) = self.link else {
            let message = format_args!(
                "a second thread of rank {} has called MPI, which this carrier cannot serve; use \
                 --carrier processes",
                self.rank
            );
            crash::exit_process(Some(self.console()), 1, message)
        };
        // SAFETY: it is this thread's `errno`.
        self.saved_errno.set(unsafe { *self.errno });
        self.meter.iter().for_each(|meter| meter.pause(link, site));
    }

    pub(super) fn console(&self) -> &Console<'_> {
        self.run().console
    }

    pub(super) fn is_in_call(&self) -> bool {
        self.is_in_call.get()
    }

    /// The address in its image of an instruction that is there, or is a traced copy of one there.
    pub(super) fn own_instruction(&self, address: usize) -> Option<usize> {
        let traced = || Some(self.base + self.run().counting?.traced_offset(address)?);
        let is_own = address.wrapping_sub(self.base) < self.run().arena.image.size;
        is_own.then_some(address).or_else(traced)
    }

    /// The rank's clock. Reading it takes no virtual time.
    pub(super) fn time(&self) -> Instant {
        if let Some(world) = self.engine() {
            self.picos.store(world.peek_clock().as_picos(), Relaxed);
        }
        Instant::from_picos(self.picos.load(Relaxed))
    }

    /// Runs `call` as an MPI entry runs its body: other ranks may run meanwhile, and if it unwinds
    /// the rank ends. On the program's other threads it does nothing.
    ///
    /// # Safety
    /// The program's code has called the caller, whose frame holds no value with a destructor.
    pub(super) unsafe fn enter(&self, call: impl FnOnce(&dyn Engine)) {
        let Some(world) = self.engine() else { return };
        if self.is_forwarding.get() {
            return call(world);
        }
        let body = || {
            self.entering(Site::Unknown);
            call(world);
            world.settle();
        };
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(()) => self.returning(),
            // SAFETY: the caller has promised it, and `call` has been consumed.
            Err(payload) => unsafe { self.leave(Ending::Unwinding(payload)) },
        }
    }

    /// Ends the rank's turn in the middle of its computation, if it is time for that.
    ///
    /// # Safety
    /// As for [`Self::enter`].
    pub(super) unsafe fn offer_turn(&self) {
        if let Some((meter, world)) = self.meter.as_ref().zip(self.engine())
            && meter.should_yield(world)
        {
            let site = meter.site();
            // SAFETY: the caller has promised it.
            unsafe { self.enter(|world| world.preempt_at(site)) };
        }
    }

    /// Ends the rank, which fails the run.
    ///
    /// # Safety
    /// As for [`Self::exit`].
    pub(super) unsafe fn crash(&self, crash: Crash) -> ! {
        self.crash.set(Some(crash));
        // SAFETY: the caller has promised it.
        unsafe { self.exit() }
    }

    /// Makes `midplane_start_1` return.
    ///
    /// # Safety
    /// The caller runs on the rank's own thread, and no Rust frame below the program's innermost
    /// one holds a value with a destructor.
    unsafe fn exit(&self) -> ! {
        let entry = pointer::<c_void>(self.base + self.run().entry_points.leave);
        // SAFETY: this is `midplane_leave`. Its jump goes through `long_jump`, which unwinds the
        // MPI calls around any callbacks. The caller vouches for the other Rust frames.
        unsafe { mem::transmute::<*mut c_void, extern "C" fn() -> !>(entry)() }
    }

    /// Keeps the reason why the rank ends, or gives the jump that has unwound an MPI call.
    fn record(&self, ending: Ending) -> Option<LongJump> {
        if let Ending::Unwinding(payload) = &ending
            && let Some(&jump) = payload.downcast_ref()
        {
            return Some(jump);
        }
        self.ending.set(Some(ending));
        None
    }

    /// The program's code is about to run. On fibers, other ranks may have had the thread.
    fn resume_program(&self) {
        let last = CURRENT.replace(self);
        self.heap.iter().for_each(Heap::make_current);
        self.is_in_call.set(false);
        if self.is_own_thread() {
            if !ptr::eq(last, self) {
                // SAFETY: a rank clears the pointer before it ends, and never leaves its thread.
                self.float.take_x87_from(unsafe { last.as_ref() }.map(|last| &last.float));
            }
            // SAFETY: the callers go on to the program's code with no arithmetic of their own, and
            // it comes back by `suspend_program` or at the rank's end.
            unsafe { self.float.restore() };
        }
    }

    /// The program's code has called midplane's, or a callback has ended.
    fn suspend_program(&self) {
        self.is_in_call.set(true);
        if self.is_own_thread() {
            self.float.save();
        }
    }
}

impl Host for RankProcess {
    fn entering(&self, site: Site) {
        self.suspend_program();
        let Some(world) = self.world() else { return self.entering_elsewhere(site) };
        if self.callbacks.is_empty() {
            // SAFETY: it is this thread's `errno`.
            self.saved_errno.set(unsafe { *self.errno });
            if let Some(meter) = &self.meter {
                meter.pause(world, site);
            }
        }
    }

    fn returning(&self) {
        self.resume_program();
        if self.callbacks.is_empty() && self.is_own_thread() {
            if let Some(meter) = &self.meter {
                meter.resume();
            }
            // SAFETY: it is this thread's `errno`.
            unsafe { *self.errno = self.saved_errno.get() };
        }
    }

    fn set_charging(&self, is_on: bool) {
        self.world().inspect(|world| world.set_charging(is_on));
        self.meter.iter().for_each(|meter| meter.set_charging(is_on));
    }

    unsafe fn leave(&self, ending: Ending) -> ! {
        let jump = self.record(ending);
        self.returning();
        // SAFETY: the caller vouches for its frames, and `ending` has left this one. The target of
        // a jump is above the callback that it came from, so it is above this entry too.
        unsafe {
            match jump {
                Some(jump) => self.callbacks.jump(jump),
                None => self.exit(),
            }
        }
    }

    unsafe fn call_back(&self, function: usize, arguments: &[Argument; 8]) -> i32 {
        let arguments = &arguments.map(|argument| argument.value);
        self.resume_program();
        // SAFETY: the caller has promised it.
        let result = unsafe { self.callbacks.call(function, arguments) };
        self.suspend_program();
        result.unwrap_or_else(|jump| resume_unwind(jump))
    }

    fn can_start_threads(&self) -> bool {
        self.run().can_start_threads
    }

    fn heap(&self) -> Option<&dyn RankHeap> {
        self.heap.as_ref().map(|heap| heap as _)
    }

    fn memory_map(&self) -> Option<&dyn MemoryMap> {
        self.memory.as_deref().map(|memory| memory as _)
    }

    fn rounds_to_nearest(&self) -> bool {
        self.float.rounds_to_nearest()
    }

    fn offset(&self, address: usize) -> Option<u64> {
        let offset = address.wrapping_sub(self.base);
        (offset < self.program_size).then_some(offset as u64)
    }
}
