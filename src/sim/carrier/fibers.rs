//! Ranks as stackful coroutines. A worker's fibers run one after another, with one set of thread-locals.
//!
//! The first worker's thread runs the scheduler, and leads the pool. Where the host lets it take on
//! another worker's thread-locals, it also runs that worker's share of a batch if the share is short,
//! or the worker's helper is late.

#![allow(unsafe_code, reason = "switching stacks")]

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;
use std::{io, thread};

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::overflow::{self, OverflowWatch};
use super::stacks::{Stack, Stacks};
use super::thread_locals::{self, Owner, ThreadLocals};
use super::{Body, Plan, Scheduler, Turn, Turns, WorkerPool, YieldHandle, thread_refused};
use crate::sim::workers::Terms;
use crate::sim::{WorldRank, prefetch_lines};

/// A batch of this many turns is worth several cores, however short they are.
const WORTH_SHARING: usize = 64;

/// So many of a worker's turns may be deferred at once.
const MOST_DEFERRED: usize = 32;

/// How many turns ahead a fiber's state and stack are prefetched.
const AHEAD: usize = 3;
/// How many cache lines of its stack.
const STACK_LINES: usize = 24;

thread_local! {
    /// The approximate stack pointer of the fiber that was suspended last, for prefetching.
    static SUSPENDED_AT: Cell<usize> = const { Cell::new(0) };
    /// How many deferred turns are being resumed together.
    static DEFERRED: Cell<usize> = const { Cell::new(0) };
}

/// A fiber that defers its turn keeps its state, so it passes none and gets none back.
type FiberYielder<M> = Yielder<Option<M>, Option<M>>;

struct FiberHandle<M> {
    /// Set only while the fiber runs.
    yielder: Rc<Cell<Option<NonNull<FiberYielder<M>>>>>,
}

impl<M> YieldHandle<M> for FiberHandle<M> {
    #[inline]
    fn suspend(&self, state: M) -> M {
        self.switch(Some(state)).expect("a turn begins with a state")
    }

    fn defer(&self) -> bool {
        self.switch(None);
        DEFERRED.get() > 1
    }
}

impl<M> FiberHandle<M> {
    #[inline(always)]
    fn switch(&self, state: Option<M>) -> Option<M> {
        let yielder = self.yielder.take().expect("a communicator was used outside its own rank");
        SUSPENDED_AT.set((&raw const yielder).addr());
        // SAFETY: the pointer is set only while its fiber is alive and not suspended, and a handle
        // cannot leave its thread. So this code runs on that fiber, whose yielder is valid.
        let state = unsafe { yielder.as_ref() }.suspend(state);
        self.yielder.set(Some(yielder));
        state
    }
}

type Fiber<'a, M> = Coroutine<Option<M>, Option<M>, M, Stack<'a>>;

/// One worker's fibers.
struct Fibers<'a, S: Scheduler> {
    plan: Plan,
    body: Body<'a, S::State>,
    stacks: &'a Stacks,
    /// In rank order, each with its last `SUSPENDED_AT`.
    fibers: Vec<(Option<Fiber<'a, S::State>>, usize)>,
    /// The turns of the current batch that are over.
    ran: Turns<S>,
    /// The ranks whose turns have begun, and have been deferred.
    deferred: Vec<WorldRank>,
}

// SAFETY: what keeps a fiber on its thread is the thread-locals that its stack may refer to. A
// `Worker` either brings its own along, or is only ever run by one thread: see `lead`.
unsafe impl<S: Scheduler> Send for Fibers<'_, S> {}

#[repr(align(128))]
struct Worker<'a, S: Scheduler> {
    fibers: Fibers<'a, S>,
    /// Without them, its fibers use those of the one thread that runs them.
    thread_locals: Option<ThreadLocals<'a>>,
    /// Its turns of the current batch.
    share: Turns<S>,
}

impl<S: Scheduler> Worker<'_, S> {
    #[inline(always)]
    fn run(&mut self, turns: &mut Turns<S>) {
        match &mut self.thread_locals {
            Some(thread_locals) => thread_locals.enter(&mut || self.fibers.run(turns)),
            None => self.fibers.run(turns),
        }
    }

    fn run_share(&mut self) {
        let mut share = std::mem::take(&mut self.share);
        self.run(&mut share);
        self.share = share;
    }
}

/// Runs the scheduler and its batches until every rank has returned.
fn lead<S: Scheduler>(scheduler: &mut S, workers: &mut [Worker<'_, S>], pool: &WorkerPool) {
    let plan = workers[0].fibers.plan;
    let can_take_over = workers[1..].iter().all(|worker| worker.thread_locals.is_some());
    let mut turns = Vec::new();
    loop {
        scheduler.next_batch(&mut turns);
        let Some(first) = turns.first().map(|turn| plan.worker_of(turn.rank)) else { return };
        if (first == 0 || can_take_over)
            && turns[1..].iter().all(|turn| plan.worker_of(turn.rank) == first)
        {
            workers[first].run(&mut turns);
            continue;
        }
        let terms = match turns.len() {
            _ if !can_take_over => Terms::HelperOnly,
            WORTH_SHARING.. => Terms::AtOnce,
            _ => Terms::IfSlow,
        };
        turns.drain(..).for_each(|turn| workers[plan.worker_of(turn.rank)].share.push(turn));
        pool.share(workers, |worker| !worker.share.is_empty(), terms, Worker::run_share);
        workers.iter_mut().for_each(|worker| turns.append(&mut worker.share));
    }
}

impl<S: Scheduler> Fibers<'_, S> {
    #[inline(always)]
    fn run(&mut self, turns: &mut Turns<S>) {
        let mut rest = turns.drain(..);
        while let Some(Turn { rank, state }) = rest.next() {
            if rest.len() > 0 {
                self.prefetch(rest.as_slice());
            }
            let index = self.plan.index_in_worker(rank);
            if index >= self.fibers.len() {
                self.fibers.resize_with(index + 1, || (None, 0));
            }
            self.resume(rank, index, Some(state));
            if !self.deferred.is_empty()
                && (self.deferred.len() >= MOST_DEFERRED || rest.len() == 0)
            {
                self.finish_deferred();
            }
        }
        drop(rest);
        std::mem::swap(turns, &mut self.ran);
    }

    #[inline(always)]
    fn resume(&mut self, rank: WorldRank, index: usize, state: Option<S::State>) {
        let stack = self.stacks.get(rank);
        overflow::watch(rank, self.plan.stack_bytes, stack.guard());
        let _guarded = stack.enter();
        let (fiber, suspended_at) = &mut self.fibers[index];
        let fiber = fiber.get_or_insert_with(|| spawn(rank, stack, self.body));
        match fiber.resume(state) {
            CoroutineResult::Yield(Some(state)) | CoroutineResult::Return(state) => {
                *suspended_at = SUSPENDED_AT.get();
                self.ran.push(Turn { rank, state });
            }
            CoroutineResult::Yield(None) => self.deferred.push(rank),
        }
    }

    /// The latest goes first. What the others wait for has then come too, so the thread sleeps once.
    #[cold]
    fn finish_deferred(&mut self) {
        while !self.deferred.is_empty() {
            DEFERRED.set(self.deferred.len());
            for rank in std::mem::take(&mut self.deferred).into_iter().rev() {
                self.resume(rank, self.plan.index_in_worker(rank), None);
            }
        }
    }

    fn prefetch(&self, turns: &[Turn<S::State>]) {
        if let Some(far) = turns.get(AHEAD) {
            S::prefetch(&far.state, false);
            if let Some(&(_, suspended_at @ 256..)) =
                self.fibers.get(self.plan.index_in_worker(far.rank))
            {
                prefetch_lines(suspended_at - 128, STACK_LINES);
            }
        }
        S::prefetch(&turns[0].state, true);
    }
}

fn spawn<'a, M: 'static>(rank: WorldRank, stack: Stack<'a>, body: Body<'a, M>) -> Fiber<'a, M> {
    let run_rank = move |yielder: &FiberYielder<M>, state: Option<M>| {
        let state = state.expect("a turn begins with a state");
        let yielder = Rc::new(Cell::new(Some(NonNull::from(yielder))));
        let state = body(rank, Box::new(FiberHandle { yielder: yielder.clone() }), state);
        yielder.set(None);
        state
    };
    stack.prepare();
    // SAFETY: the closure borrows `body` for 'a, and the fiber's type carries 'a through its
    // stack, so the fiber cannot be resumed after that borrow ends.
    unsafe { Coroutine::with_stack_unchecked(stack, run_rank) }
}

/// Runs every rank as a fiber, and gives the scheduler back when all have ended.
pub(crate) fn run_on_fibers<S: Scheduler>(
    mut scheduler: S,
    plan: Plan,
    pool: &WorkerPool,
    body: Body<'_, S::State>,
) -> io::Result<S> {
    let stacks = &Stacks::reserve(plan.ranks, plan.stack_bytes, plan.workers)?;
    // The variable is for programs that need their kernel thread, and lets tests take that path.
    let may_switch =
        thread_locals::can_switch() && std::env::var_os("MIDPLANE_KEEP_THREADS").is_none();
    let owners: Vec<Owner> = (0..plan.workers).map(|_| Owner::default()).collect();
    let refused = |error| thread_refused(error, "lower --jobs");
    let named = |job: &str, index: usize| thread::Builder::new().name(format!("{job} {index}"));
    thread::scope(|scope| {
        let _closing = pool.close_on_drop();
        let mut others = Vec::new();
        let mut workers = Vec::new();
        for (index, owner) in owners.iter().enumerate() {
            let mut thread_locals = None;
            if index > 0 {
                let help = move || {
                    let _overflow = OverflowWatch::new(plan.stack_bytes);
                    pool.serve(index, false);
                };
                let helper = named(if may_switch { "helper" } else { "worker" }, index);
                others.push(helper.spawn_scoped(scope, help).map_err(refused)?);
            }
            if index > 0 && may_switch {
                let lender = named("worker", index).spawn_scoped(scope, || owner.lend());
                others.push(lender.map_err(refused)?);
                thread_locals = Some(owner.borrow());
            }
            let (fibers, ran, deferred) = Default::default();
            let fibers = Fibers { plan, body, stacks, fibers, ran, deferred };
            workers.push(Worker { fibers, thread_locals, share: Vec::new() });
        }
        let leader = named("worker", 0).spawn_scoped(scope, move || {
            let (_overflow, _closing) =
                (OverflowWatch::new(plan.stack_bytes), pool.close_on_drop());
            lead(&mut scheduler, &mut workers, pool);
            scheduler
        });
        // Joining, unlike leaving the scope, also waits for thread-locals to be dropped.
        let scheduler = leader.map_err(refused)?.join();
        let ends = others.into_iter().try_for_each(|thread| thread.join());
        Ok(ends.and(scheduler).unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
