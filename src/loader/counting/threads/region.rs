//! The time of a parallel region. Its barriers cut it into *phases*, and the rank is charged at the
//! end of each.

#![allow(unsafe_code, reason = "running the program's code on a team of threads")]

use std::cell::Cell;
use std::ptr;

use parking_lot::Mutex;

use super::openmp::call;
use super::{Meter, OpenMp, RankMeter, RankProcess, Share, ThreadMeter};
use super::{bill_waiting, meter_beside, run_counted, with_meter, with_rank};
use crate::loader::crash::exit_process;
use crate::sim::{Duration, Instant};

/// A thread's place in a region.
#[derive(Clone, Copy)]
struct Member {
    region: *const Region<'static>,
    /// How many of the region's barriers it has passed.
    phase: usize,
    /// Whether it is in a region within that one, whose barriers are not the region's.
    is_nested: bool,
    /// How many critical sections it is in, and what it had computed before the first.
    critical: (u32, Duration),
}

thread_local! {
    static MEMBER: Cell<Option<Member>> = const { Cell::new(None) };
}

/// The meters of a rank's threads between regions, by their numbers. They keep what they have learnt.
#[derive(Default)]
pub(super) struct Team<'a>(Vec<Option<ThreadMeter<'a>>>);

/// What the threads but the first have computed in a phase.
#[derive(Default)]
struct Phase {
    longest: Duration,
    sum: Duration,
    /// In critical sections, the first thread's included.
    critical: Duration,
    /// Whether work went to whichever thread was idle. Then none is taken to be the longest.
    is_balanced: bool,
}

/// A rank's outermost parallel region.
pub(super) struct Region<'a> {
    process: &'a RankProcess,
    rank: &'a RankMeter<'static>,
    openmp: &'a OpenMp,
    /// A meter that never runs, for the threads to copy.
    pattern: Meter<'static>,
    share: Share,
    team: Mutex<Team<'static>>,
    /// Threads may be in two phases at once.
    phases: Mutex<[Phase; 2]>,
    /// Only the first thread uses these: when it began its phase, what it had computed by then, and
    /// the size of the team.
    began: Cell<(Instant, Duration)>,
    size: Cell<u32>,
}

/// The start of a region, which may lie within another.
pub(super) struct Fork<'a> {
    /// The place that the threads get.
    member: Member,
    /// What each calls, and its arguments after those that the runtime gives.
    function: usize,
    arguments: &'a [usize],
}

/// Has `run` start a region and wait for it. It gets the address of a [`Fork`], or none if no rank
/// is counting this thread.
///
/// # Safety
/// The program's code has called the caller. If the rank ends in the region, the frames between
/// are skipped, and what they hold is leaked.
pub(super) unsafe fn in_region<T>(
    function: usize,
    arguments: &[usize],
    run: impl FnOnce(Option<usize>) -> T,
) -> T {
    let outer = MEMBER.get();
    let fork = |member| Fork { member, function, arguments };
    let address = |fork: &Fork<'_>| Some(ptr::from_ref(fork).expose_provenance());
    let result = with_rank(|rank| match (rank, outer) {
        (Some((process, rank)), Some(_)) if !rank.is_in_region.get() => exit_process(
            Some(process.console()),
            1,
            format_args!(
                "rank {} began a parallel region while another rank on its thread was in one, which \
                 OpenMP cannot tell apart; use --carrier threads",
                process.rank
            ),
        ),
        (_, Some(outer)) => run(address(&fork(Member { is_nested: true, ..outer }))),
        (Some((process, rank)), None) => {
            // SAFETY: the caller has promised it.
            let Some(region) = (unsafe { Region::begin(process, rank) }) else { return run(None) };
            let (at, critical) = (ptr::from_ref(&region).cast(), (0, Duration::ZERO));
            let result =
                run(address(&fork(Member { region: at, phase: 0, is_nested: false, critical })));
            // SAFETY: as above.
            unsafe { region.end(function) };
            result
        }
        (None, None) => run(None),
    });
    MEMBER.set(outer);
    result
}

impl Fork<'_> {
    /// Does this thread's part. `first` are the arguments that the runtime has given.
    ///
    /// # Safety
    /// The runtime calls it, in place of the program's function.
    pub(super) unsafe fn work(&self, first: &[usize]) {
        // SAFETY: a region outlives its threads' work.
        let region = unsafe { &*self.member.region };
        let Region { openmp, pattern, .. } = region;
        let (number, size) = ((openmp.thread_number)() as usize, (openmp.team_size)() as u32);
        let mut arguments = [first, self.arguments].concat();
        arguments.resize(arguments.len().max(6), 0);
        MEMBER.set(Some(self.member));
        let is_nested = self.member.is_nested;
        let core = || region.share.core(pattern.counting, size);
        // The runtime would run the last tasks after this has returned, where no meter sees them.
        let run = || {
            // SAFETY: the caller has promised it.
            unsafe { call(self.function, &arguments) };
            openmp.finish_tasks.inspect(|finish| finish());
        };
        if number == 0 {
            if !is_nested {
                region.size.set(size);
                region.rank.meter.borrow_mut().memory.set_core(core());
            }
            return run();
        }
        let kept = || region.team.lock().0.get_mut(number).and_then(Option::take);
        let new = || meter_beside(pattern, core(), pattern.memory.heap.for_thread(number - 1));
        let mut meter = (!is_nested).then(kept).flatten().unwrap_or_else(new);
        meter.get_mut().bill.is_open = pattern.bill.is_open;
        meter.get_mut().memory.live_elsewhere = pattern.memory.live_elsewhere;
        run_counted(&meter, run);
        region.deposit(meter.get_mut());
        MEMBER.set(None);
        if !is_nested {
            let team = &mut region.team.lock().0;
            team.resize_with(team.len().max(number + 1), || None);
            team[number] = Some(meter);
        }
    }
}

impl<'a> Region<'a> {
    /// Calls `act` with the region that this thread works in, unless it is in one within that.
    pub(super) fn with_current<T>(act: impl FnOnce(Option<&Region<'_>>) -> T) -> T {
        // SAFETY: a region outlives its threads' work.
        act(MEMBER.get().filter(|it| !it.is_nested).map(|it| unsafe { &*it.region }))
    }

    /// # Safety
    /// As for [`in_region`].
    unsafe fn begin(process: &'a RankProcess, rank: &'a RankMeter<'static>) -> Option<Self> {
        let openmp = rank.meter.borrow().counting.thunks.openmp.as_ref()?;
        rank.is_in_region.set(true);
        // SAFETY: the caller has promised it.
        unsafe { process.enter(|_| ()) };
        let (own, mut threads) = (rank.meter.borrow(), rank.threads.borrow_mut());
        let mut pattern =
            meter_beside(&own, own.memory.core.clone(), own.memory.heap.clone()).into_inner();
        pattern.memory.live_elsewhere = own.memory.heap.live() + own.memory.live_elsewhere;
        Some(Self {
            process,
            rank,
            openmp,
            pattern,
            share: threads.share,
            team: Mutex::new(std::mem::take(&mut threads.team)),
            phases: Mutex::default(),
            began: Cell::new((process.time(), own.bill.total)),
            size: Cell::new(1),
        })
    }

    /// # Safety
    /// As for [`in_region`].
    unsafe fn end(self, function: usize) {
        // SAFETY: the caller has promised it.
        unsafe { self.end_phase(function) };
        let meter = &mut *self.rank.meter.borrow_mut();
        meter.memory.set_core(self.pattern.memory.core);
        meter.memory.live_elsewhere = meter.memory.heap.live_elsewhere();
        self.rank.threads.borrow_mut().team = self.team.into_inner();
        self.rank.is_in_region.set(false);
    }

    pub(super) fn is_first_thread(&self) -> bool {
        self.process.is_own_thread()
    }

    /// Ends a phase at a barrier, for which `wait` waits.
    ///
    /// # Safety
    /// As for [`in_region`].
    pub(super) unsafe fn barrier(&self, wait: impl FnOnce() -> usize) -> usize {
        self.openmp.finish_tasks.inspect(|finish| finish());
        if !self.is_first_thread() {
            with_meter(|meter| self.deposit(meter));
        }
        let result = wait();
        if self.is_first_thread() {
            // SAFETY: the caller has promised it.
            unsafe { self.end_phase(0) };
        }
        MEMBER.set(MEMBER.get().map(|it| Member { phase: it.phase + 1, ..it }));
        result
    }

    /// This thread, which has `computed` so much, enters a critical section or leaves one. All of a
    /// program's sections are taken to exclude each other.
    pub(super) fn critical(&self, enters: bool, computed: Duration) {
        let Some(mut member) = MEMBER.get() else { return };
        member.critical = match (enters, member.critical) {
            (true, (0, _)) => (1, computed),
            (true, (depth, before)) => (depth + 1, before),
            (false, (depth @ 2.., before)) => (depth - 1, before),
            (false, (_, before)) => {
                self.in_phase(|phase| phase.critical += computed - before);
                (0, computed)
            }
        };
        MEMBER.set(Some(member));
    }

    fn in_phase<T>(&self, act: impl FnOnce(&mut Phase) -> T) -> T {
        act(&mut self.phases.lock()[MEMBER.get().map_or(0, |it| it.phase % 2)])
    }

    /// Hands in what another thread than the first has computed in its phase.
    fn deposit(&self, meter: &mut Meter<'_>) {
        let time = meter.bill.settle();
        self.in_phase(|phase| {
            (phase.longest, phase.sum) = (phase.longest.max(time), phase.sum + time);
            phase.is_balanced |= meter.counts.take_shares_work();
        });
    }

    /// Bills the rank until all threads would have ended the phase, which they have. The waiting is
    /// shown in `function`, or else where the rank has last computed.
    ///
    /// # Safety
    /// As for [`in_region`], on the rank's own thread.
    unsafe fn end_phase(&self, function: usize) {
        let Phase { longest, sum, critical, is_balanced } = self.in_phase(std::mem::take);
        let ((began, before), size) = (self.began.get(), self.size.get());
        let waiting = with_meter(|meter| {
            let is_balanced = meter.counts.take_shares_work() | is_balanced;
            let all = sum + (meter.bill.total - before);
            let cores = self.share.cores;
            let spread = all / u64::from(if is_balanced { cores.min(size) } else { cores });
            let time = spread.max(critical).max(if is_balanced { Duration::ZERO } else { longest });
            if is_balanced {
                // What this thread happened to get says nothing, so as much as is not yet charged
                // is taken back.
                meter.bill.limit((began + time).max(self.process.time()) - self.process.time());
            }
            let now = self.process.time() + meter.bill.time;
            let barrier =
                meter.bill.duration(if size > 1 { meter.memory.core.library.fork } else { 0.0 });
            now.max(began + time) - now + barrier
        });
        bill_waiting(self.rank, waiting.unwrap_or_default(), function);
        // SAFETY: the caller has promised it.
        unsafe { self.process.enter(|_| ()) };
        self.began.set((self.process.time(), self.rank.meter.borrow().bill.total));
    }
}
