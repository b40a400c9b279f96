//! An image in a process of its own, which is how a program there gets counted.
//!
//! The process is a fork of midplane. It runs the same image under the same meter as the other
//! carriers do, so its times are theirs. Only the entries differ: they are those of the rank's library.

#![allow(unsafe_code, reason = "calls into and out of the rank's library")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, with_exposed_provenance as pointer};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::inspection::Writer;
use super::mailbox::{Mailbox, kind};
use crate::abi::{Host, MemoryMap, RankHeap};
use crate::loader::counting::interned;
use crate::loader::crash;
use crate::loader::engine::Engine;
use crate::loader::heap::Heap;
use crate::loader::process::{RankProcess, RunState};
use crate::loader::system::Library;
use crate::observe::{Piece, Site};
use crate::sim::{Duration, Instant, StrandStacks, remote};

/// A piece as it crosses: its site, the address and length of its callee, its time, and its memory's.
type PieceWords = [usize; 5];
/// Stands for `None`.
const NOTHING: usize = usize::MAX;

/// The rank of this process.
static RANK: OnceLock<(&Mailbox, Option<Heap>)> = OnceLock::new();

/// `struct hooks` of library/library.h.
#[repr(C)]
struct Hooks {
    entering: extern "C" fn(usize),
    returning: extern "C" fn(),
    allocate: Option<extern "C" fn(usize, usize, c_int) -> usize>,
    release: Option<unsafe extern "C" fn(usize)>,
    inspect: unsafe extern "C" fn(*const usize, usize) -> *const usize,
}

/// What the host of an image calls in the rank's library.
#[derive(Clone, Copy)]
pub(super) struct Functions {
    host: extern "C" fn(&Mailbox, &Hooks, *const c_char),
    request: extern "C" fn(c_int, &[usize; 4]) -> usize,
    now: extern "C" fn() -> u64,
}

impl Functions {
    pub(super) fn of(library: &Library) -> Self {
        let function = |name| library.find(name, None).expect("the library has it");
        let all = ["midplane_host", "midplane_request", "midplane_now"].map(function);
        let [host, request, now] = all.map(pointer::<c_void>);
        // SAFETY: the functions have these types in library/library.h and library/client.c.
        #[expect(clippy::missing_transmute_annotations, reason = "the fields give the types")]
        unsafe {
            Self { host: transmute(host), request: transmute(request), now: transmute(now) }
        }
    }
}

/// The way from the image to its rank's proxy.
struct Link {
    mailbox: &'static Mailbox,
    functions: Functions,
    /// The answer to [`kind::BEGIN`].
    surroundings: usize,
}

/// Runs the rank, and ends the process.
///
/// # Safety
/// This is the rank's own new process, and `state` was made for it, with the library of `functions`.
pub(super) unsafe fn run(
    state: &RunState<'_>,
    (functions, file): (&Functions, &Path),
    (rank, mailbox): (usize, &Mailbox),
) -> ! {
    // SAFETY: the process ends in this function, so the mailbox and the link last as long as it does.
    unsafe {
        let mailbox = &*ptr::from_ref(mailbox);
        let (_, heap) = RANK.get_or_init(|| (mailbox, state.heaps.as_ref().map(|it| it.of(rank))));
        crash::EXIT_OWN_PROCESS.get_or_init(|| fail);
        let (base, file) =
            (state.arena.base(0), CString::new(file.as_os_str().as_bytes()).unwrap_or_default());
        mailbox.program[0].store(base, SeqCst);
        mailbox.program[1].store(base + state.arena.image.program_size(), SeqCst);
        let hooks = Hooks {
            entering,
            returning,
            allocate: heap.is_some().then_some(allocate),
            release: heap.is_some().then_some(release),
            inspect,
        };
        (functions.host)(mailbox, &hooks, file.as_ptr());
        let surroundings = (functions.request)(kind::BEGIN as c_int, &[0; 4]);
        let link = Link { mailbox, functions: *functions, surroundings };
        let stacks = StrandStacks::reserve(1, state.stack_size);
        let stacks = stacks.unwrap_or_else(|error| fail(1, format_args!("{error}")));
        stacks.run_rank(rank, &mut || match state.run_hosted(rank, &*ptr::from_ref(&link)) {
            Ok(status) => {
                mailbox.leave_last_words(format_args!("{}", report(state, heap.as_ref())));
                libc::exit(status)
            }
            Err(crash) => {
                let offset =
                    crash.offset.map(|offset| format!("offset {offset}\n")).unwrap_or_default();
                mailbox.leave_last_words(format_args!("{offset}failure it {crash}"));
                libc::_exit(1)
            }
        });
        unreachable!("the process has ended")
    }
}

/// What only this process knows of its counting, as lines of a name and a value.
fn report(state: &RunState<'_>, heap: Option<&Heap>) -> String {
    let mut text = format!("peak {}\n", heap.map_or(0, Heap::peak));
    if let Some(counting) = state.counting {
        let (samples, uncounted) = counting.samples();
        let _ = writeln!(text, "samples {samples}");
        counting.unmodelled().iter().for_each(|way| _ = writeln!(text, "unmodelled {way}"));
        uncounted.iter().for_each(|(name, count)| _ = writeln!(text, "uncounted {count} {name}"));
    }
    text
}

/// Ends the rank with a message for its proxy. A signal handler may call it.
fn fail(_: c_int, message: fmt::Arguments) -> ! {
    RANK.get().inspect(|(mailbox, _)| mailbox.leave_last_words(format_args!("failure {message}")));
    // SAFETY: it takes only a number.
    unsafe { libc::_exit(1) }
}

extern "C" fn entering(caller: usize) {
    RankProcess::with_current(|process| _ = process.map(|it| it.begin_forwarding(caller)));
}

extern "C" fn returning() {
    let is_charging = RANK.get().is_some_and(|(mailbox, _)| mailbox.is_charging.load(SeqCst) != 0);
    RankProcess::with_current(|process| _ = process.map(|it| it.end_forwarding(is_charging)));
}

fn heap() -> Option<&'static Heap> {
    RANK.get()?.1.as_ref()
}

extern "C" fn allocate(size: usize, alignment: usize, is_zeroed: c_int) -> usize {
    heap().and_then(|heap| heap.allocate(size, alignment, is_zeroed != 0)).unwrap_or(0)
}

/// # Safety
/// As for [`RankHeap::release`].
unsafe extern "C" fn release(block: usize) {
    // SAFETY: the caller has promised it.
    heap().inspect(|heap| unsafe { heap.release(block) });
}

/// Gives null if nothing is known, as on another thread than the rank's own.
///
/// # Safety
/// The question has that many words.
unsafe extern "C" fn inspect(question: *const usize, length: usize) -> *const usize {
    static ANSWERS: Mutex<Option<Writer>> = Mutex::new(None);
    // SAFETY: the caller has promised it.
    let question = unsafe { std::slice::from_raw_parts(question, length) };
    let answer =
        |map: &dyn MemoryMap| ANSWERS.lock().get_or_insert_default().answer(map, question).as_ptr();
    RankProcess::with_current(|process| {
        process.and_then(Host::memory_map).map_or(ptr::null(), answer)
    })
}

fn encode_site(site: Site) -> usize {
    if let Site::Address(offset) = site { offset as usize } else { NOTHING }
}

pub(super) fn decode_site(word: usize) -> Site {
    if word == NOTHING { Site::Unknown } else { Site::Address(word as u64) }
}

fn encode_time(time: Option<Duration>) -> usize {
    time.map_or(NOTHING, |time| time.as_picos() as usize)
}

/// The pieces at an address in the process that has that `tag`.
pub(super) fn decode_pieces(tag: usize, address: usize, count: usize) -> Vec<Piece> {
    let mut all = vec![PieceWords::default(); count];
    remote::read(tag + address, bytemuck::cast_slice_mut(&mut all));
    let time = |word: usize| (word != NOTHING).then(|| Duration::from_picos(word as u64));
    let piece = |[site, name, length, whole, memory]: PieceWords| {
        let callee = (length > 0).then(|| {
            let mut bytes = vec![0; length];
            remote::read(tag + name, &mut bytes);
            interned(&String::from_utf8_lossy(&bytes))
        });
        Piece {
            site: decode_site(site),
            callee,
            time: time(whole).unwrap_or_default(),
            memory: time(memory),
        }
    };
    all.into_iter().map(piece).collect()
}

impl Link {
    fn ask(&self, kind: u64, words: [usize; 4]) -> usize {
        (self.functions.request)(kind as c_int, &words)
    }
}

impl Engine for Link {
    /// Most charges come just before a request, and travel with that.
    fn charge_pieces(&self, cost: Duration, pieces: &[Piece]) {
        if pieces.is_empty()
            && self.mailbox.unpaid.compare_exchange(0, cost.as_picos(), SeqCst, SeqCst).is_ok()
        {
            return;
        }
        let encode = |&Piece { site, callee, time, memory }: &Piece| {
            let (name, length) =
                callee.map_or((0, 0), |it| (it.as_ptr().expose_provenance(), it.len()));
            [encode_site(site), name, length, encode_time(Some(time)), encode_time(memory)]
        };
        let all: Vec<PieceWords> = pieces.iter().map(encode).collect();
        self.ask(
            kind::CHARGE,
            [encode_time(Some(cost)), all.as_ptr().expose_provenance(), all.len(), 0],
        );
    }

    fn settle(&self) {
        if self.mailbox.unpaid.load(SeqCst) > 0 {
            self.ask(kind::CATCH_UP, [0; 4]);
        }
    }

    fn preempt_at(&self, site: Site) {
        self.ask(kind::PREEMPT, [encode_site(site), 0, 0, 0]);
    }

    fn idle(&self, period: Duration, limit: Option<Duration>) -> Duration {
        Duration::from_picos(
            self.ask(kind::IDLE, [encode_time(Some(period)), encode_time(limit), 0, 0]) as u64,
        )
    }

    fn now(&self) -> Instant {
        Instant::from_picos(1000 * self.ask(kind::READ_CLOCK, [0; 4]) as u64)
    }

    fn now_elsewhere(&self) -> Option<Instant> {
        Some(Instant::from_picos(1000 * (self.functions.now)()))
    }

    fn sleep(&self, time: Duration) {
        self.ask(kind::SLEEP, [time.as_picos() as usize / 1000, 0, 0, 0]);
    }

    fn peek_clock(&self) -> Instant {
        Instant::from_picos(self.mailbox.clock.load(SeqCst) + self.mailbox.unpaid.load(SeqCst))
    }

    fn activity(&self) -> u64 {
        self.mailbox.activity.load(SeqCst)
    }

    fn clock_reads(&self) -> u64 {
        self.mailbox.clock_reads.load(SeqCst)
    }

    fn holds_others_up(&self) -> bool {
        self.mailbox.holds_others_up.load(SeqCst) != 0
    }

    fn shares_memory(&self) -> bool {
        self.mailbox.shares_memory.load(SeqCst) != 0
    }

    fn is_observed(&self) -> bool {
        self.surroundings % 2 == 1
    }

    fn ranks_on_node(&self) -> u32 {
        (self.surroundings / 2) as u32
    }
}
