//! A thread for each rank. A thread that blocks wakes the next one of its worker itself, and the
//! last one of a batch runs the scheduler. So no other thread stands in between.
//!
//! Waking a thread on another core takes far longer, and on a busy host a whole time slice. While
//! that loses more than the other cores gain, all ranks are *gathered* on one worker.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cores::Cores;
use super::gathering::{Gathering, Span};
use super::overflow::OverflowWatch;
use super::{Body, Plan, Scheduler, Turn, Turns, WorkerPool, YieldHandle, thread_refused};
use crate::sim::WorldRank;

/// What the thread library takes of a stack for itself.
const STACK_EXTRA: usize = 64 << 10;
/// A batch that lasts this long is worth every core, even on a busy host.
const LONG_BATCH: Duration = Duration::from_millis(20);

struct Shared<S: Scheduler> {
    plan: Plan,
    pool: WorkerPool,
    cores: Cores,
    /// It is locked to start a batch, or to spread one.
    batches: Mutex<Batches<S>>,
    workers: Vec<Mutex<Worker<S::State>>>,
    /// How many workers have not finished the batch.
    busy: AtomicUsize,
    mailboxes: Vec<Mailbox<S::State>>,
    /// Not all threads could start, so none gets a turn.
    cancelled: AtomicBool,
}

struct Batches<S: Scheduler> {
    scheduler: Option<S>,
    turns: Turns<S>,
    /// Present if there are several workers.
    gathering: Option<Gathering>,
}

/// One worker's share of a batch.
#[repr(align(128))]
struct Worker<M> {
    /// The next turn is the last.
    to_run: Vec<Turn<M>>,
    done: Vec<Turn<M>>,
    /// When its first turn began, and its last ended.
    span: Option<Span>,
}

/// Where a thread waits for its turn.
struct Mailbox<M> {
    /// Its state, its worker for this turn, and whether it is to note when that worker begins.
    turn: Mutex<Option<(M, usize, bool)>>,
    thread: OnceLock<Thread>,
    /// The worker to whose core the thread is pinned.
    worker: AtomicUsize,
}

impl<S: Scheduler> Shared<S> {
    /// Starts a turn, by waking its rank.
    fn give(&self, turn: Turn<S::State>, worker: usize, is_first: bool) {
        let mailbox = &self.mailboxes[turn.rank.index()];
        *mailbox.turn.lock() = Some((turn.state, worker, is_first && self.workers.len() > 1));
        if let Some(thread) = mailbox.thread.get() {
            thread.unpark();
        }
    }

    /// Blocks until the rank's next turn. Gives nothing if the run is cancelled.
    fn wait(&self, rank: WorldRank) -> Option<S::State> {
        let mailbox = &self.mailboxes[rank.index()];
        loop {
            let turn = mailbox.turn.lock().take();
            if let Some((state, worker, is_first)) = turn {
                if is_first {
                    let now = Instant::now();
                    self.workers[worker].lock().span = Some(now..now);
                }
                if mailbox.worker.swap(worker, Ordering::Relaxed) != worker {
                    self.cores.pin(worker);
                }
                return Some(state);
            } else if self.cancelled.load(Ordering::Acquire) {
                return None;
            }
            thread::park();
        }
    }

    /// Ends a turn, and starts whatever comes next.
    fn pass(&self, turn: Turn<S::State>) {
        let rank = turn.rank;
        let own = self.mailboxes[rank.index()].worker.load(Ordering::Relaxed);
        let mut worker = self.workers[own].lock();
        worker.done.push(turn);
        if let Some(next) = worker.to_run.pop() {
            drop(worker);
            return self.give(next, own, false);
        }
        worker.span.iter_mut().for_each(|span| span.end = Instant::now());
        drop(worker);
        if self.busy.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.start_batch(rank, own);
        }
    }

    /// Runs the scheduler on the thread of rank `caller`, on worker `own`, and starts the next batch.
    fn start_batch(&self, caller: WorldRank, own: usize) {
        let mut guard = self.batches.lock();
        let Batches { scheduler: Some(scheduler), turns, gathering } = &mut *guard else { return };
        for (index, worker) in self.workers.iter().enumerate() {
            let mut worker = worker.lock();
            turns.append(&mut worker.done);
            if let Some((gathering, span)) = gathering.as_mut().zip(worker.span.take()) {
                gathering.note(index, span);
            }
        }
        self.pool.set_leader(Some(own));
        scheduler.next_batch(turns);
        self.pool.set_leader(None);
        // The caller goes first if it has a turn, which saves a switch.
        if let Some(own) = turns.iter().position(|turn| turn.rank == caller) {
            turns.swap(0, own);
        }
        let home = gathering.as_mut().and_then(|gathering| gathering.next_batch(Instant::now()));
        for turn in turns.drain(..).rev() {
            let worker = home.unwrap_or_else(|| self.plan.worker_of(turn.rank));
            self.workers[worker].lock().to_run.push(turn);
        }
        // The caller's worker starts last: a thread on its core may take that core at once.
        let firsts =
            self.firsts((1..=self.workers.len()).map(|it| (own + it) % self.workers.len()));
        drop(guard);
        firsts.into_iter().for_each(|(turn, worker)| self.give(turn, worker, true));
    }

    /// Takes the first turn of each of those idle workers that has one, and counts them as busy.
    fn firsts(&self, workers: impl Iterator<Item = usize>) -> Vec<(Turn<S::State>, usize)> {
        let first = |worker: usize| Some((self.workers[worker].lock().to_run.pop()?, worker));
        let firsts: Vec<_> = workers.filter_map(first).collect();
        self.busy.fetch_add(firsts.len(), Ordering::AcqRel);
        firsts
    }

    /// If the ranks are gathered and their batch is long, deals the turns that have not begun to all
    /// workers.
    fn spread_long_batch(&self) {
        let Some(mut batches) = self.batches.try_lock() else { return };
        let gathering = batches.gathering.as_mut();
        let Some(home) = gathering.and_then(|it| it.end_if_longer(LONG_BATCH)) else { return };
        // If that worker has turns to run, it cannot finish the batch while it is locked.
        let mut gathered = self.workers[home].lock();
        for (count, turn) in std::mem::take(&mut gathered.to_run).into_iter().enumerate() {
            match (home + 1 + count) % self.workers.len() {
                worker if worker == home => gathered.to_run.push(turn),
                worker => self.workers[worker].lock().to_run.push(turn),
            }
        }
        let firsts = self.firsts((0..self.workers.len()).filter(|&worker| worker != home));
        drop((gathered, batches));
        firsts.into_iter().for_each(|(turn, worker)| self.give(turn, worker, true));
    }
}

struct ThreadHandle<S: Scheduler> {
    shared: Arc<Shared<S>>,
    rank: WorldRank,
}

impl<S: Scheduler> YieldHandle<S::State> for ThreadHandle<S> {
    fn suspend(&self, state: S::State) -> S::State {
        self.shared.pass(Turn { rank: self.rank, state });
        self.shared.wait(self.rank).expect("a run that has started is never cancelled")
    }
}

/// Runs every rank on a thread named after it, and gives the scheduler back when all have ended.
pub(crate) fn run_on_threads<S: Scheduler>(
    scheduler: S,
    plan: Plan,
    pool: &WorkerPool,
    body: Body<'_, S::State>,
) -> io::Result<S> {
    let worker = |_| Mutex::new(Worker { to_run: Vec::new(), done: Vec::new(), span: None });
    let mailbox = |rank| Mailbox {
        turn: Mutex::new(None),
        thread: OnceLock::new(),
        worker: AtomicUsize::new(plan.worker_of(WorldRank::new(rank))),
    };
    let gathering = (plan.workers > 1).then(|| Gathering::new(plan));
    let shared = Arc::new(Shared {
        plan,
        pool: pool.clone(),
        cores: Cores::claim_for_ranks(plan.workers),
        batches: Mutex::new(Batches { scheduler: Some(scheduler), turns: Vec::new(), gathering }),
        workers: (0..plan.workers).map(worker).collect(),
        busy: AtomicUsize::new(0),
        mailboxes: (0..plan.ranks as u32).map(mailbox).collect(),
        cancelled: AtomicBool::new(false),
    });
    let run_rank = |rank: WorldRank| {
        // A hand-off within one core is several times quicker than one across cores.
        shared.cores.pin(plan.worker_of(rank));
        let Some(state) = shared.wait(rank) else { return };
        let overflow = OverflowWatch::new(plan.stack_bytes);
        overflow.watch_this_thread(rank, 2 * STACK_EXTRA);
        let state = body(rank, Box::new(ThreadHandle { shared: shared.clone(), rank }), state);
        shared.pass(Turn { rank, state });
    };
    let help = |worker: usize| {
        shared.cores.pin(worker);
        pool.serve(worker, true);
    };
    let (ended, end) = crossbeam_channel::bounded::<()>(0);
    let watch = || {
        while end.recv_timeout(LONG_BATCH).is_err_and(|why| why.is_timeout()) {
            shared.spread_long_batch();
        }
    };
    pool.set_leader(None);
    thread::scope(|scope| {
        let _ends = (ended, pool.close_on_drop());
        // Without these threads the run is only slower.
        if plan.workers > 1 {
            for worker in 0..plan.workers {
                let builder = thread::Builder::new().name(format!("helper {worker}"));
                let _ = builder.spawn_scoped(scope, move || help(worker));
            }
            let _ = thread::Builder::new().name("spreader".into()).spawn_scoped(scope, watch);
        }
        let mut threads = Vec::with_capacity(plan.ranks);
        let started = (0..plan.ranks as u32).map(WorldRank::new).try_for_each(|rank| {
            let builder = thread::Builder::new().name(format!("rank {rank}"));
            let builder = builder.stack_size(plan.stack_bytes + STACK_EXTRA);
            let thread = builder.spawn_scoped(scope, move || run_rank(rank))?;
            shared.mailboxes[rank.index()].thread.get_or_init(|| thread.thread().clone());
            threads.push(thread);
            Ok(())
        });
        if started.is_ok() {
            shared.start_batch(WorldRank::new(0), 0);
        } else {
            shared.cancelled.store(true, Ordering::Release);
            threads.iter().for_each(|thread| thread.thread().unpark());
        }
        // Joining, unlike leaving the scope, also waits for thread-locals to be dropped.
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        started
            .map_err(|error| thread_refused(error, "use --carrier fibers, or lower --stack-size"))
    })?;
    // A rank may have leaked its handle, so the scheduler is taken out from under the `Arc`.
    let scheduler = shared.batches.lock().scheduler.take();
    Ok(scheduler.expect("the scheduler is taken once"))
}
