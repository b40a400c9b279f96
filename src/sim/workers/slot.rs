//! Where the leader offers a part of a job to one helper, and where either waits for the other.

#![allow(unsafe_code, reason = "a job that lives on the leader's stack")]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Job;

/// How long a thread with nothing to do spins before it sleeps. Waking it costs tens of microseconds.
pub(super) const SPIN_TIME: Duration = Duration::from_micros(500);
/// From then on it yields between spins, in case the thread that it waits for needs its core.
pub(super) const YIELD_AFTER: Duration = Duration::from_micros(50);

/// The slot has no part, or one that the helper has begun. Any other state is an offer, with its
/// [`Terms`] in the last two bits and its date, in nanoseconds, in the others.
const EMPTY: u64 = 0;
const TAKEN: u64 = 4;

/// When a helper should take a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) enum Terms {
    /// The part is known to be worth another core.
    AtOnce = 1,
    /// Only if the leader does not get to it soon. The offer wakes nobody, so it costs little.
    IfSlow = 2,
    /// No other thread can do it.
    HelperOnly = 3,
}

/// What a helper is doing.
#[derive(Clone, Copy)]
pub(super) enum Presence {
    Awake = 0,
    /// It sleeps, and wants to be woken for work.
    Listening = 1,
    /// It sleeps, and would be of no use for short work.
    Away = 2,
}

/// A part that waits for a thread.
#[derive(Clone, Copy)]
pub(super) struct Offer(u64);

impl Offer {
    pub(super) fn has_terms(self, terms: Terms) -> bool {
        self.0 & 3 == terms as u64
    }

    pub(super) fn date(self) -> Duration {
        Duration::from_nanos(self.0 >> 2)
    }
}

#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Slot {
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    part: AtomicUsize,
    presence: AtomicU8,
    leader_sleeps: AtomicBool,
    for_helper: Bell,
    for_leader: Bell,
}

/// Wakes a thread, or keeps it from falling asleep next time.
#[derive(Default)]
struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    fn ring(&self) {
        *self.has_rung.lock() = true;
        self.ringing.notify_one();
    }

    /// Says whether it has rung.
    fn wait(&self, limit: Duration) -> bool {
        let mut has_rung = self.has_rung.lock();
        self.ringing.wait_while_for(&mut has_rung, |has_rung| !*has_rung, limit);
        std::mem::take(&mut has_rung)
    }
}

/// The leader's side.
impl Slot {
    /// # Safety
    /// The slot is empty, and the job lives until [`Self::await_helper`] has returned.
    pub(super) unsafe fn offer(&self, job: &Job<'_>, part: usize, terms: Terms, date: Duration) {
        self.job.store(std::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.part.store(part, Relaxed);
        let offer = (date.as_nanos() as u64) << 2 | terms as u64;
        if terms == Terms::IfSlow {
            return self.state.store(offer, Release);
        }
        // A helper notes its presence before it looks for offers, so one of the two sees the other.
        self.state.store(offer, SeqCst);
        match self.presence.load(SeqCst) == Presence::Awake as u8 {
            false if terms == Terms::HelperOnly => self.ring(),
            false => self.call(),
            true => {}
        }
    }

    /// Takes back a part that the helper has not begun, if another thread may do it.
    pub(super) fn withdraw(&self) -> Option<usize> {
        let Offer(offer) = self.offered().filter(|offer| !offer.has_terms(Terms::HelperOnly))?;
        self.state.compare_exchange(offer, EMPTY, Acquire, Relaxed).ok()?;
        Some(self.part.load(Relaxed))
    }

    /// Waits until the slot is empty.
    #[inline]
    pub(super) fn await_helper(&self) {
        if self.state.load(Acquire) != EMPTY {
            self.await_slowly();
        }
    }

    fn await_slowly(&self) {
        let (is_empty, began) = (|| self.state.load(SeqCst) == EMPTY, Instant::now());
        while !spin_until(is_empty) {
            match began.elapsed() {
                waited if waited < YIELD_AFTER => {}
                waited if waited < SPIN_TIME => std::thread::yield_now(),
                _ => {
                    self.leader_sleeps.store(true, SeqCst);
                    while !is_empty() {
                        self.for_leader.wait(Duration::MAX);
                    }
                    self.leader_sleeps.store(false, Relaxed);
                }
            }
        }
    }

    pub(super) fn listens(&self) -> bool {
        self.presence.load(Relaxed) == Presence::Listening as u8
    }

    /// Wakes the helper if it listens.
    pub(super) fn call(&self) {
        let (listening, awake) = (Presence::Listening as u8, Presence::Awake as u8);
        if self.listens()
            && self.presence.compare_exchange(listening, awake, SeqCst, Relaxed).is_ok()
        {
            self.ring();
        }
    }

    pub(super) fn ring(&self) {
        self.for_helper.ring();
    }
}

/// The helper's side.
impl Slot {
    #[inline]
    pub(super) fn offered(&self) -> Option<Offer> {
        Some(self.state.load(SeqCst)).filter(|state| state & 3 != 0).map(Offer)
    }

    /// Does the part that is offered, unless the leader has withdrawn it. Says whether it has.
    pub(super) fn take(&self, Offer(offer): Offer) -> bool {
        if self.state.compare_exchange(offer, TAKEN, Acquire, Relaxed).is_err() {
            return false;
        }
        // SAFETY: the leader has stored the job before the offer, and keeps it until the slot is empty.
        unsafe { &*self.job.load(Relaxed) }.run(self.part.load(Relaxed));
        self.state.store(EMPTY, SeqCst);
        if self.leader_sleeps.load(SeqCst) {
            self.for_leader.ring();
        }
        true
    }

    pub(super) fn set_presence(&self, presence: Presence) {
        self.presence.store(presence as u8, SeqCst);
    }

    /// Sleeps for at most `limit`, and says whether the leader has rung.
    pub(super) fn sleep(&self, limit: Duration) -> bool {
        self.for_helper.wait(limit)
    }
}

/// Spins for about a microsecond at most, and says whether the condition has come true.
#[inline]
pub(super) fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..32).any(|_| {
        let is_met = condition();
        if !is_met {
            std::hint::spin_loop();
        }
        is_met
    })
}
