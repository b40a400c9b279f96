//! A thread for each rank. A thread that blocks wakes the next one of its lane itself, and the
//! last one of a batch runs the world, so no scheduler thread stands in between.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

use parking_lot::Mutex;

use super::cores::Cores;
use super::overflow::Sentry;
use super::{Body, Crew, Plan, Seat, Turn, Turns, World, no_thread};

/// What the thread library takes of a stack for itself.
const STACK_EXTRA: usize = 64 << 10;

struct Shared<W: World> {
    plan: Plan,
    crew: Crew,
    /// Only the thread that finishes a batch locks it.
    world: Mutex<(Option<W>, Turns<W>)>,
    lanes: Vec<Mutex<Lane<W::Mail>>>,
    /// Lanes that have not finished the batch.
    busy: AtomicUsize,
    doors: Vec<Door<W::Mail>>,
    /// Not all threads could start, so none gets a turn.
    cancelled: AtomicBool,
}

#[repr(align(128))]
struct Lane<M> {
    /// The next turn is the last.
    to_run: Vec<Turn<M>>,
    done: Vec<Turn<M>>,
}

/// Where a thread waits for its mail.
struct Door<M> {
    mail: Mutex<Option<M>>,
    thread: OnceLock<Thread>,
}

impl<W: World> Shared<W> {
    fn give(&self, turn: Turn<W::Mail>) {
        let door = &self.doors[turn.rank as usize];
        *door.mail.lock() = Some(turn.mail);
        if let Some(thread) = door.thread.get() {
            thread.unpark();
        }
    }

    fn wait(&self, rank: u32) -> Option<W::Mail> {
        loop {
            let mail = self.doors[rank as usize].mail.lock().take();
            if mail.is_some() || self.cancelled.load(Ordering::Acquire) {
                return mail;
            }
            thread::park();
        }
    }

    /// Ends a turn, and starts whatever comes next.
    fn pass(&self, turn: Turn<W::Mail>) {
        let rank = turn.rank;
        let mut lane = self.lanes[self.plan.lane(rank)].lock();
        lane.done.push(turn);
        let next = lane.to_run.pop();
        drop(lane);
        if let Some(next) = next {
            self.give(next);
        } else if self.busy.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.start_batch(rank);
        }
    }

    fn start_batch(&self, caller: u32) {
        let mut guard = self.world.lock();
        let (Some(world), turns) = &mut *guard else { return };
        for lane in &self.lanes {
            turns.append(&mut lane.lock().done);
        }
        self.crew.follow(self.plan.lane(caller));
        self.crew.set_on_call(true);
        world.next_batch(turns);
        self.crew.set_on_call(false);
        // The caller goes first if it has a turn, which saves a switch.
        if let Some(own) = turns.iter().position(|turn| turn.rank == caller) {
            turns.swap(0, own);
        }
        for turn in turns.drain(..).rev() {
            self.lanes[self.plan.lane(turn.rank)].lock().to_run.push(turn);
        }
        drop(guard);
        // The caller's lane starts last: a thread on its core may take that core at once.
        let lanes =
            (1..=self.lanes.len()).map(|step| (self.plan.lane(caller) + step) % self.lanes.len());
        let firsts: Vec<_> =
            lanes.filter_map(|lane| self.lanes[lane].lock().to_run.pop()).collect();
        self.busy.store(firsts.len(), Ordering::Release);
        firsts.into_iter().for_each(|turn| self.give(turn));
    }
}

struct ThreadSeat<W: World> {
    shared: Arc<Shared<W>>,
    rank: u32,
}

impl<W: World> Seat<W::Mail> for ThreadSeat<W> {
    fn exchange(&self, mail: W::Mail) -> W::Mail {
        self.shared.pass(Turn { rank: self.rank, mail });
        self.shared.wait(self.rank).expect("a run that has started is never cancelled")
    }
}

/// Runs every rank on a thread named after it, and gives the world back when all have ended.
pub(crate) fn run_on_threads<W: World>(
    world: W,
    plan: Plan,
    crew: &Crew,
    body: Body<'_, W::Mail>,
) -> io::Result<W> {
    let lane = |_| Mutex::new(Lane { to_run: Vec::new(), done: Vec::new() });
    let door = |_| Door { mail: Mutex::new(None), thread: OnceLock::new() };
    let shared = Arc::new(Shared {
        plan,
        crew: crew.clone(),
        world: Mutex::new((Some(world), Vec::new())),
        lanes: (0..plan.lanes).map(lane).collect(),
        busy: AtomicUsize::new(0),
        doors: (0..plan.ranks).map(door).collect(),
        cancelled: AtomicBool::new(false),
    });
    let cores = Cores::claim(plan.lanes);
    let life = |rank: u32| {
        // A hand-off within one core is several times quicker than one across cores.
        cores.pin(plan.lane(rank));
        let Some(mail) = shared.wait(rank) else { return };
        let sentry = Sentry::post(plan.stack_bytes);
        sentry.watch_this_thread(rank, 2 * STACK_EXTRA);
        let mail = body(rank, Box::new(ThreadSeat { shared: shared.clone(), rank }), mail);
        shared.pass(Turn { rank, mail });
    };
    let (ended, end) = crossbeam_channel::bounded::<()>(0);
    let assist = |lane: usize| {
        cores.pin(lane);
        crew.assist(lane, &end);
    };
    thread::scope(|scope| {
        let _ended = ended;
        // The world can do without an assistant that the host refuses.
        for lane in (0..plan.lanes).filter(|_| plan.lanes > 1) {
            let builder = thread::Builder::new().name(format!("lane {lane}"));
            let _ = builder.spawn_scoped(scope, move || assist(lane));
        }
        let mut threads = Vec::with_capacity(plan.ranks);
        let started = (0..plan.ranks as u32).try_for_each(|rank| {
            let builder = thread::Builder::new().name(format!("rank {rank}"));
            let builder = builder.stack_size(plan.stack_bytes + STACK_EXTRA);
            let thread = builder.spawn_scoped(scope, move || life(rank))?;
            shared.doors[rank as usize].thread.get_or_init(|| thread.thread().clone());
            threads.push(thread);
            Ok(())
        });
        if started.is_ok() {
            shared.start_batch(0);
        } else {
            shared.cancelled.store(true, Ordering::Release);
            threads.iter().for_each(|thread| thread.thread().unpark());
        }
        // Joining, unlike leaving the scope, also waits for thread-locals to be dropped.
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        started.map_err(|error| no_thread(error, "use --carrier fibers, or lower --stack-size"))
    })?;
    // A rank may have leaked its seat, so the world is taken out from under the `Arc`.
    let world = shared.world.lock().0.take();
    Ok(world.expect("the world is taken once"))
}
