//! Turns a rank's crash into a failure that names the rank and the signal.
//!
//! A fault in the rank's own code holds none of the host's locks, so only that rank ends, and the
//! run fails as usual. After a fault in a shared library the process prints what it can, and ends.

#![allow(unsafe_code, reason = "a signal handler")]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Once, OnceLock};
use std::{fmt, io, ptr};

use super::console::Console;
use super::glibc::interrupted_at;
use super::heap::Heap;
use super::process::RankProcess;
use crate::abi::Host;
use crate::sim::signal::{Signals, exit_with, write_unbuffered};
use crate::sim::{EXIT, overflowed, running_rank};

const SIGNALS: [(c_int, &str); 7] = [
    (libc::SIGSEGV, "SIGSEGV (segmentation fault)"),
    (libc::SIGBUS, "SIGBUS (bus error)"),
    (libc::SIGFPE, "SIGFPE (arithmetic error)"),
    (libc::SIGILL, "SIGILL (illegal instruction)"),
    (libc::SIGTRAP, "SIGTRAP (trap)"),
    (libc::SIGABRT, "SIGABRT (abort)"),
    (libc::SIGTERM, "SIGTERM (terminated)"),
];
/// Signals that can end only a rank that is a process.
const OTHER_SIGNALS: [(c_int, &str); 3] = [
    (libc::SIGKILL, "SIGKILL (killed, perhaps since the host ran out of memory)"),
    (libc::SIGALRM, "SIGALRM (alarm)"),
    (libc::SIGPIPE, "SIGPIPE (broken pipe)"),
];

static HANDLED: Signals<{ SIGNALS.len() }> = Signals::new();
/// The console of a run under way, for a signal that comes to a thread without a rank.
static CONSOLE: AtomicPtr<Console> = AtomicPtr::new(ptr::null_mut());
static EXITING: AtomicBool = AtomicBool::new(false);
/// In a process that is one rank's own, this takes the place of [`exit_process`].
pub(super) static EXIT_OWN_PROCESS: OnceLock<fn(c_int, fmt::Arguments) -> !> = OnceLock::new();

/// How a rank died.
#[derive(Clone, Copy)]
pub(super) struct Crash {
    pub signal: c_int,
    /// The size of its stack, if it overflowed that.
    pub overflow: Option<usize>,
    /// The offset of the instruction in the program's file, if it is there.
    pub offset: Option<u64>,
    /// The size of an allocation that had failed before, or 0.
    pub refused: usize,
    /// Whether the rank has no heap to say that, and its last error was a lack of memory.
    pub lacked_memory: bool,
}

impl Crash {
    pub(super) fn new(signal: c_int, process: Option<&RankProcess>) -> Self {
        let refused = process.and_then(|it| it.heap.as_ref()).map_or(0, Heap::refused);
        let lacked_memory = process.is_some_and(|it| it.heap.is_none())
            && io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
        Self { signal, overflow: None, offset: None, refused, lacked_memory }
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { signal, overflow, .. } = *self;
        match (overflow, SIGNALS.iter().chain(&OTHER_SIGNALS).find(|(known, _)| *known == signal)) {
            (Some(bytes), _) => {
                write!(
                    f,
                    "overflowed its stack of {} KiB (SIGSEGV); raise --stack-size",
                    bytes >> 10
                )
            }
            (_, Some((_, name))) => write!(f, "was killed by signal {signal}, {name}"),
            _ => write!(f, "was killed by signal {signal}"),
        }?;
        match self.refused {
            0 if self.lacked_memory => write!(f, ", after the host had refused it memory"),
            0 => return Ok(()),
            bytes => write!(f, ", after the host had refused it {bytes} bytes of memory"),
        }?;
        f.write_str(
            "; use fewer ranks or a smaller problem, try --fold-memory, or raise `ulimit -v`, which \
             counts folded blocks too",
        )
    }
}

/// While it lives, a signal that ends the process first prints what its console holds.
pub(super) struct ConsoleRegistration<'a>(&'a Console<'a>);

impl<'a> ConsoleRegistration<'a> {
    pub(super) fn new(console: &'a Console<'a>) -> Self {
        EXIT.get_or_init(|| |code, message| exit_process(None, code, message));
        CONSOLE.store(ptr::from_ref(console).cast_mut().cast(), SeqCst);
        Self(console)
    }
}

impl Drop for ConsoleRegistration<'_> {
    fn drop(&mut self) {
        let own = ptr::from_ref(self.0).cast_mut().cast();
        let _ = CONSOLE.compare_exchange(own, ptr::null_mut(), SeqCst, SeqCst);
        // A handler may be reading the console, and will end the process.
        while EXITING.load(SeqCst) {
            std::thread::park();
        }
    }
}

/// Installs the handlers, once. Call it on a rank, so that they replace the carrier's own.
pub(super) fn install_handlers() {
    static INSTALL: Once = Once::new();
    // The handler may leave by a long jump, which would not unblock the signal: so `SA_NODEFER`.
    // SAFETY: both functions live as long as the process, and neither allocates.
    INSTALL.call_once(|| unsafe {
        libc::atexit(on_exit);
        HANDLED.install(SIGNALS.map(|(signal, _)| signal), on_signal, libc::SA_NODEFER);
    });
}

/// The same in a process that is one rank's own, where a signal from outside acts as on any process.
pub(super) fn install_in_own_process() {
    static FAULTS: Signals<4> = Signals::new();
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
    // SAFETY: as in `install_handlers`.
    unsafe { FAULTS.install(faults, on_signal, libc::SA_NODEFER) };
}

/// # Safety
/// The caller is the kernel, for a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes both records.
    let (address, instruction) = unsafe { ((*info).si_addr().addr(), interrupted_at(context)) };
    let overflow = overflowed(address).filter(|_| signal == libc::SIGSEGV);
    let mut crash = Crash { overflow, ..RankProcess::with_current(|it| Crash::new(signal, it)) };
    RankProcess::with_current(|process| match (process, running_rank()) {
        (None, _) if CONSOLE.load(SeqCst).is_null() => HANDLED.pass_on(signal),
        _ if signal == libc::SIGTERM => {
            exit_process(None, 128 + signal, format_args!("the run {crash}"))
        }
        (Some(process), _)
            if !process.is_in_call() && process.own_instruction(instruction).is_some() =>
        {
            crash.offset = process.own_instruction(instruction).and_then(|it| process.offset(it));
            // SAFETY: the signal has interrupted the program's own code, on the rank's thread, and
            // this handler holds nothing with a destructor.
            unsafe { process.crash(crash) }
        }
        (Some(process), Some(rank))
            if !process.is_in_call() && signal == libc::SIGSEGV && address == instruction =>
        {
            // Unlike GNU ld, lld and mold do not make the stack executable for a trampoline.
            let message = format_args!(
                "rank {rank} {crash}, by a jump to memory that is not code; look for a bad \
                 pointer, or if it passes an inner procedure as an argument, link with \
                 -Wl,-z,execstack"
            );
            exit_process(Some(process.console()), 1, message)
        }
        (Some(process), Some(rank)) if !process.is_in_call() => {
            // A counter's trap also runs on the rank's stack, and may be the first to overflow it.
            let place = if overflow.is_some() { "" } else { "in a shared library, " };
            exit_process(Some(process.console()), 1, format_args!("{place}rank {rank} {crash}"))
        }
        // The event loop runs on the thread of the rank that yielded last, and copies all ranks'
        // messages there. So the bad buffer need not be this rank's.
        (_, Some(rank)) => {
            let advice =
                if overflow.is_some() { "" } else { "; look for a bad buffer, on any rank" };
            let message = format_args!("in an MPI call, rank {rank} {crash}{advice}");
            exit_process(process.map(RankProcess::console), 1, message)
        }
        _ if EXIT_OWN_PROCESS.get().is_some() => {
            exit_process(None, 1, format_args!("one of its threads {crash}"))
        }
        _ => exit_process(None, 1, format_args!("a thread that is no rank {crash}")),
    });
}

/// Explains the end of the process if a library that all ranks share, such as LAPACK, has called
/// the host's `exit`.
extern "C" fn on_exit() {
    RankProcess::with_current(|process| {
        if let Some(process) = process.filter(|it| !it.is_in_call() && !it.is_hosted()) {
            // SAFETY: a null stream means all streams.
            unsafe { libc::fflush(ptr::null_mut()) };
            let rank = process.rank;
            exit_process(
                Some(process.console()),
                1,
                format_args!("a shared library called exit on rank {rank}"),
            );
        }
    });
}

/// Prints the held output and a message, and ends the process. It does not allocate, so a signal
/// handler may call it.
pub(super) fn exit_process(console: Option<&Console>, code: c_int, message: fmt::Arguments) -> ! {
    if let Some(exit) = EXIT_OWN_PROCESS.get() {
        exit(code, message);
    } else if EXITING.swap(true, SeqCst) {
        // Another rank has crashed too, and gets some time to say so.
        std::thread::sleep(std::time::Duration::from_secs(3));
        exit_with(code, None);
    }
    // SAFETY: now that `EXITING` is set, a registered console is never dropped.
    let registered = unsafe { CONSOLE.load(SeqCst).cast::<Console>().as_ref() };
    if let Some(console) = console.or(registered) {
        console.flush_from_handler(|stream, text| write_unbuffered(stream as c_int + 1, text));
    }
    exit_with(code, Some(message))
}
