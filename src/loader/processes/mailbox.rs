//! The shared memory through which a rank's process and its proxy talk. library/library.h mirrors it.
//!
//! A thread takes a *slot* for the length of a call. It writes a request there, sets the slot's bit
//! in `asking`, and rings the bell. The answer is an *order*: that the call is done, or something to
//! do first, such as a callback. Each side writes a slot only while the other waits.

#![allow(unsafe_code, reason = "shared memory and futexes")]

use std::cell::UnsafeCell;
use std::io;
use std::ptr::{null, with_exposed_provenance};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration as HostTime;

use crate::abi::IndirectCall;
use crate::sim::remote::SharedBlock;

/// So many of a rank's threads can be in calls at once.
pub(super) const SLOTS: usize = 128;
pub(super) const LENT_BYTES: usize = 4096;
const LOG_BYTES: usize = 3584;
const TEXT_BYTES: usize = 3072;

const ANSWERED: u32 = 0;
/// The thread has given up spinning, and must be woken.
const ASLEEP: u32 = 2;

/// What a rank asks for. Its arguments are the first words of the call.
pub(super) mod kind {
    pub const CALL: u64 = 0;
    /// It has carried out an order, with this result.
    pub const RETURN: u64 = 1;
    pub const READ_CLOCK: u64 = 2;
    /// For so many nanoseconds.
    pub const SLEEP: u64 = 3;
    /// Nothing, but that its time so far be charged.
    pub const CATCH_UP: u64 = 4;
    // The rest come from the host of an image.
    /// Gives how many ranks its node has, twice over, and 1 more if the rank is observed.
    pub const BEGIN: u64 = 5;
    /// The time, and the address and the count of its pieces.
    pub const CHARGE: u64 = 6;
    /// The site.
    pub const PREEMPT: u64 = 7;
    /// The period and the limit.
    pub const IDLE: u64 = 8;
}

#[derive(Clone, Copy)]
#[repr(u64)]
pub(super) enum Order {
    /// The result, as a word and as a real.
    Done,
    /// Nothing but the writes that come with every order.
    Write,
    /// The function, and its eight arguments.
    CallBack,
    /// The size, the alignment, whether to clear it, and whether the program will own it.
    Allocate,
    Release,
    /// The descriptor of a [`SharedBlock`], and its length.
    Map,
    /// The address and the length.
    Unmap,
    /// The address and the length of a question for [`inspection`](super::inspection).
    Inspect,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Request {
    pub kind: u64,
    /// How many callbacks the thread is in.
    pub depth: u64,
    /// The kernel's number for it.
    pub thread: u64,
    pub mxcsr: u64,
    /// Its CPU time since its last call, if that is measured, in nanoseconds.
    pub computed: u64,
    /// The time that it has slept until by itself, in nanoseconds.
    pub not_before: u64,
    pub call: IndirectCall,
}

#[repr(C)]
struct Answer {
    order: u64,
    log_length: u64,
    words: [usize; 9],
    real: f64,
}

#[repr(C, align(512))]
struct Log([u8; LOG_BYTES]);

#[repr(C)]
pub(super) struct Slot {
    state: AtomicU32,
    request: UnsafeCell<Request>,
    answer: UnsafeCell<Answer>,
    /// Writes for the thread to make: see `Space::take_pending`.
    log: UnsafeCell<Log>,
    /// Room for what a callback's arguments point to.
    pub lent: UnsafeCell<[u8; LENT_BYTES]>,
}

/// A short call touches only its first page.
#[repr(C, align(4096))]
pub(super) struct Mailbox {
    /// Counts requests, and all else that the proxy should wake for.
    bell: AtomicU32,
    is_awaited: AtomicU32,
    asking: [AtomicU64; SLOTS / 64],
    /// The process ids of midplane, of what it has started, and of the process that calls MPI.
    pub engine: AtomicI32,
    pub child: AtomicI32,
    pub owner: AtomicI32,
    /// As `waitpid` has given it, once the child `has_ended`.
    status: AtomicI32,
    has_ended: AtomicU32,
    /// Whether valgrind or a sanitizer must see all that is written to its memory.
    pub is_watched: AtomicU32,
    pub is_measured: AtomicU32,
    /// Whether the level of thread support is `MPI_THREAD_MULTIPLE`.
    pub is_threaded: AtomicU32,
    /// How often either side looks for the other's word before it sleeps.
    pub spins: AtomicU32,
    pub number: AtomicU32,
    /// Where the rank has this mailbox, and its program's own file.
    pub address: AtomicUsize,
    pub program: [AtomicUsize; 2],
    /// The rank's state at the last answer.
    pub clock: AtomicU64,
    pub activity: AtomicU64,
    pub clock_reads: AtomicU64,
    /// Counted time that comes before the next request, in picoseconds.
    pub unpaid: AtomicU64,
    pub shares_memory: AtomicU32,
    pub holds_others_up: AtomicU32,
    pub is_charging: AtomicU32,
    /// False if the process has never had a second thread, as of its last request.
    pub may_have_threads: AtomicU32,
    /// The host's core that each side was last on. A spin there would only keep that side waiting.
    proxy_core: AtomicI32,
    rank_core: AtomicI32,
    /// Whether MPI has begun and not ended.
    pub is_in_use: AtomicU32,
    slots: [Slot; SLOTS],
    /// What the host of an image has to say at its end, and the length of that.
    last_words: (AtomicUsize, UnsafeCell<[u8; TEXT_BYTES]>),
}

// SAFETY: the cells are written only by the side whose turn it is, and hold only plain numbers.
unsafe impl Sync for Mailbox {}

const _: () = assert!(size_of::<Mailbox>() == 4096 + SLOTS * 8192);

/// The mailboxes of a run, by rank.
pub(super) struct Mailboxes {
    block: SharedBlock,
    pub count: usize,
}

impl Mailboxes {
    pub(super) fn new(count: usize) -> io::Result<Self> {
        SharedBlock::new(count * size_of::<Mailbox>()).map(|block| Self { block, count })
    }

    pub(super) fn of(&self, rank: usize) -> &Mailbox {
        assert!(rank < self.count);
        // SAFETY: the block has so many, and zeros are a valid one.
        unsafe { &*with_exposed_provenance::<Mailbox>(self.block.start()).add(rank) }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Mailbox> {
        (0..self.count).map(|rank| self.of(rank))
    }

    /// Where a rank's process finds its own: the value of `MIDPLANE_MAILBOX`.
    pub(super) fn place_of(&self, rank: usize) -> String {
        let (engine, file) = (self.of(rank).engine.load(SeqCst), self.block.descriptor());
        format!("{engine}:{file}:{}", rank * size_of::<Mailbox>())
    }

    /// Puts the other ranks' mailboxes out of the reach of a stray pointer.
    ///
    /// # Safety
    /// This is the forked process of `rank`, which uses no other from now on.
    pub(super) unsafe fn keep_only(&self, rank: usize) {
        let own = std::ptr::from_ref(self.of(rank)).cast_mut();
        // SAFETY: both ranges are within the block, and the caller has promised the rest.
        unsafe {
            libc::munmap(own.sub(rank).cast(), rank * size_of::<Mailbox>());
            libc::munmap(own.add(1).cast(), (self.count - rank - 1) * size_of::<Mailbox>());
        }
    }
}

fn current_core() -> i32 {
    // SAFETY: it takes nothing.
    unsafe { libc::sched_getcpu() }
}

fn futex(word: &AtomicU32, operation: i32, value: u32, limit: Option<HostTime>) {
    let limit = limit
        .map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
    let limit = limit.as_ref().map_or(null(), std::ptr::from_ref);
    // SAFETY: the call only reads the word and the limit.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, limit) };
}

impl Mailbox {
    pub(super) fn slot(&self, index: usize) -> &Slot {
        &self.slots[index]
    }

    /// Read this before looking for news, and give it to [`Self::wait`] if there is none.
    pub(super) fn rings(&self) -> u32 {
        self.bell.load(SeqCst)
    }

    pub(super) fn ring(&self) {
        self.bell.fetch_add(1, SeqCst);
        futex(&self.bell, libc::FUTEX_WAKE, 1, None);
    }

    /// Waits until the bell has rung more than `rings` times, or for `limit`. Says whether it has.
    pub(super) fn wait(&self, rings: u32, limit: Option<HostTime>) -> bool {
        let shares_core = self.rank_core.load(Relaxed) == current_core();
        for _ in 0..if shares_core { 0 } else { self.spins.load(Relaxed) } {
            if self.rings() != rings {
                return true;
            }
            std::hint::spin_loop();
        }
        self.is_awaited.store(1, SeqCst);
        if self.rings() == rings {
            futex(&self.bell, libc::FUTEX_WAIT, rings, limit);
        }
        self.is_awaited.store(0, SeqCst);
        self.rings() != rings
    }

    /// Whether its proxy sleeps until it rings.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited.load(SeqCst) != 0
    }

    /// The slots that have a request, a bit for each.
    pub(super) fn asking(&self) -> u128 {
        u128::from(self.asking[0].load(SeqCst)) | u128::from(self.asking[1].load(SeqCst)) << 64
    }

    /// The request in a slot that is asking.
    pub(super) fn peek(&self, index: usize) -> Request {
        // SAFETY: any bytes are a request.
        unsafe { self.slot(index).request.get().read_volatile() }
    }

    /// The same, which is then no longer listed.
    pub(super) fn take(&self, index: usize) -> Request {
        self.asking[index / 64].fetch_and(!(1 << (index % 64)), SeqCst);
        self.peek(index)
    }

    /// Wakes the thread of a slot whose request has been taken.
    pub(super) fn answer(
        &self,
        index: usize,
        order: Order,
        (words, real): ([usize; 9], f64),
        log_length: usize,
    ) {
        let slot = self.slot(index);
        self.proxy_core.store(current_core(), Relaxed);
        let answer = Answer { order: order as u64, log_length: log_length as u64, words, real };
        // SAFETY: the thread waits, and reads this only after the swap.
        unsafe { slot.answer.get().write(answer) };
        if slot.state.swap(ANSWERED, SeqCst) == ASLEEP {
            futex(&slot.state, libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Lets `fill` write the log of a slot whose request has been taken.
    pub(super) fn with_log<T>(&self, index: usize, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the thread waits for its answer, and only its proxy writes here.
        fill(unsafe { &mut (*self.slot(index).log.get()).0 })
    }

    pub(super) fn end(&self, status: i32) {
        self.status.store(status, SeqCst);
        self.has_ended.store(1, SeqCst);
        self.ring();
    }

    /// How the child has ended, as `waitpid` gives it.
    pub(super) fn status(&self) -> Option<i32> {
        (self.has_ended.load(SeqCst) != 0).then(|| self.status.load(SeqCst))
    }

    /// Leaves as much of a text as fits. It does not allocate, so a signal handler may call it.
    pub(super) fn leave_last_words(&self, text: std::fmt::Arguments) {
        // SAFETY: only the rank writes them, and the proxy reads them after it has ended.
        let mut room = io::Cursor::new(unsafe { &mut (&mut *self.last_words.1.get())[..] });
        let _ = io::Write::write_fmt(&mut room, text);
        self.last_words.0.store(room.position() as usize, SeqCst);
    }

    pub(super) fn last_words(&self) -> String {
        // SAFETY: any bytes will do.
        let bytes = unsafe { self.last_words.1.get().read_volatile() };
        String::from_utf8_lossy(&bytes[..self.last_words.0.load(SeqCst).min(TEXT_BYTES)]).into()
    }
}
