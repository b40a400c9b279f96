//! Turns a fault in a rank's stack guard into a message that names the rank.

#![allow(unsafe_code, reason = "a signal handler")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{mem, ptr};

use crate::sim::WorldRank;
use crate::sim::signal::{Signals, exit_with};

/// Rust gives a thread a signal stack of 8 KiB, which may lie just below the thread's guard page.
/// An overflow can then leave the stack pointer inside it, and the handler with half of it.
const HANDLER_STACK: usize = 64 << 10;

static SIGNALS: Signals<2> = Signals::new();

#[derive(Clone, Copy)]
struct Watched {
    rank: WorldRank,
    stack_bytes: usize,
    guard: (usize, usize),
}

const NOTHING: Watched = Watched { rank: WorldRank::new(0), stack_bytes: 0, guard: (0, 0) };

thread_local! {
    static WATCHED: Cell<Watched> = const { Cell::new(NOTHING) };
}

/// The rank that this thread ran last. A signal handler may ask.
pub(crate) fn running_rank() -> Option<usize> {
    let Watched { rank, stack_bytes, .. } = WATCHED.get();
    (stack_bytes > 0).then_some(rank.index())
}

/// The size of that rank's stack, if a fault at `address` means that it has overflowed.
pub(crate) fn overflowed(address: usize) -> Option<usize> {
    let Watched { stack_bytes, guard, .. } = WATCHED.get();
    (guard.0..guard.1).contains(&address).then_some(stack_bytes)
}

/// From now on, a fault in `guard` is an overflow of `rank`. The thread needs an [`OverflowWatch`].
#[inline]
pub(super) fn watch(rank: WorldRank, stack_bytes: usize, guard: Range<usize>) {
    WATCHED.set(Watched { rank, stack_bytes, guard: (guard.start, guard.end) });
}

/// Lets the signal handler recognise an overflow on the thread that made this.
pub(super) struct OverflowWatch {
    stack_bytes: usize,
    _handler_stack: Vec<u8>,
    /// The thread's signal stack from before. Its pointer keeps this value on one thread.
    previous: libc::stack_t,
}

impl OverflowWatch {
    pub(super) fn new(stack_bytes: usize) -> Self {
        // SAFETY: the handler reads a thread-local that has no destructor, and takes no lock.
        unsafe { SIGNALS.install([libc::SIGSEGV, libc::SIGBUS], on_fault, 0) };
        let mut handler_stack = Vec::<u8>::with_capacity(HANDLER_STACK);
        // SAFETY: `stack_t` is plain data. The new stack stays allocated until `drop` has
        // withdrawn it, on this same thread.
        let previous = unsafe {
            let (mut stack, mut previous): (libc::stack_t, libc::stack_t) = mem::zeroed();
            (stack.ss_sp, stack.ss_size) = (handler_stack.as_mut_ptr().cast(), HANDLER_STACK);
            libc::sigaltstack(&raw const stack, &raw mut previous);
            previous
        };
        Self { stack_bytes, _handler_stack: handler_stack, previous }
    }

    /// Watches the thread's own stack, whose guard lies within `slack` of its nominal end.
    pub(super) fn watch_this_thread(&self, rank: WorldRank, slack: usize) {
        let here = (&raw const rank).addr();
        watch(rank, self.stack_bytes, here.saturating_sub(self.stack_bytes + slack)..here);
    }
}

impl Drop for OverflowWatch {
    fn drop(&mut self) {
        WATCHED.set(NOTHING);
        if self.previous.ss_flags & libc::SS_DISABLE != 0 {
            // Some systems check the size even of a stack that is disabled.
            self.previous.ss_size = HANDLER_STACK;
        }
        // SAFETY: this puts back what the thread had, which lasts as long as the thread.
        unsafe { libc::sigaltstack(&raw const self.previous, ptr::null_mut()) };
    }
}

/// # Safety
/// The caller is the kernel, for a handler with `SA_SIGINFO`.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: for these signals, the kernel's record holds the address of the fault.
    let address = unsafe { (*info).si_addr() }.addr();
    if let (Some(rank), Some(stack_bytes)) = (running_rank(), overflowed(address)) {
        let kib = stack_bytes >> 10;
        let message = format_args!(
            "rank {rank} overflowed its stack of {kib} KiB; raise --stack-size \
             (`Options::stack_size`, MIDPLANE_STACK_SIZE)"
        );
        exit_with(1, Some(message));
    }
    SIGNALS.pass_on(signal);
}
