//! The carriers: the threads or fibers that ranks run on.
//!
//! A run alternates between two phases. The [`Scheduler`] handles events until some ranks must run,
//! and gives each its state. Those ranks then run side by side, until each hands its state back.
//! Which ranks are in a batch depends on virtual time alone, so neither the carrier nor the number
//! of host cores can change a result. A rank's state is moved to and fro, and never shared.
//!
//! Each rank belongs to one *worker*, which stands for a host core. A worker's ranks take turns.

mod cores;
mod fibers;
mod gathering;
mod overflow;
mod rayon;
mod stacks;
#[cfg(feature = "cli")]
mod strands;
mod thread_locals;
mod threads;

use std::io;

use super::{WorkerPool, WorldRank};

#[cfg(feature = "hybrid")]
pub(crate) use cores::Cores;
pub(super) use cores::{Avoidance, current_core};
pub(crate) use fibers::run_on_fibers;
#[cfg(feature = "cli")]
pub(crate) use overflow::{overflowed, running_rank};
#[cfg(feature = "cli")]
pub(crate) use strands::{Strand, StrandStacks, Suspender};
pub(crate) use threads::run_on_threads;

/// A rank with its state, on the way from the scheduler to the rank, or back.
#[derive(Debug)]
pub(crate) struct Turn<M> {
    pub rank: WorldRank,
    pub state: M,
}

/// The event loop, which decides which ranks run next.
pub(crate) trait Scheduler: Send + 'static {
    type State: Send + 'static;

    /// Takes back the turns of the last batch, in any order, and leaves the next batch in their
    /// place. The first batch has every rank. An empty one means that every rank has returned.
    fn next_batch(&mut self, turns: &mut Vec<Turn<Self::State>>);

    /// Prefetches a state, or, some turns later, the memory that it points to.
    fn prefetch(state: &Self::State, pointees: bool);
}

type Turns<S> = Vec<Turn<<S as Scheduler>::State>>;

/// A running rank's way to wait.
pub(crate) trait YieldHandle<M> {
    /// Hands the state to the scheduler, and waits for the rank's next turn.
    fn suspend(&self, state: M) -> M;

    /// Lets other turns of this batch go on, while the rank waits for something on the host. Says
    /// whether there were any. The rank's own turn does not end.
    fn defer(&self) -> bool {
        false
    }
}

/// Runs one rank, from its first state to its last. It must not unwind.
pub(crate) type Body<'a, M> = &'a (dyn Fn(WorldRank, Box<dyn YieldHandle<M>>, M) -> M + Sync);

/// From this many ranks on, each worker has one range of them. Fewer are dealt out in small blocks,
/// which evens out programs in which only some ranks compute.
const LEAST_FOR_REGIONS: usize = 256;

/// How many ranks there are, and what they get of the host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    ranks: usize,
    stack_bytes: usize,
    workers: usize,
    /// Ranks go to workers in blocks of this many, since neighbours communicate most.
    block: u32,
    /// Whether the ranks' own code runs in other processes, which take the workers' cores for that.
    pub has_processes: bool,
}

impl Plan {
    pub(crate) fn new(ranks: usize, jobs: usize, stack_bytes: usize) -> Self {
        let workers = jobs.clamp(1, ranks);
        let fair = ranks.div_ceil(workers);
        let plan = Self { ranks, stack_bytes, workers, block: fair as u32, has_processes: false };
        if ranks >= LEAST_FOR_REGIONS || workers == 1 {
            return Self { workers: ranks.div_ceil(fair), ..plan };
        }
        // The largest block, up to 32, with which the busiest worker is within 1/8 of a fair share.
        let busiest = |block: usize| {
            ranks / (block * workers) * block + (ranks % (block * workers)).min(block)
        };
        let block = [32, 16, 8, 4, 2].into_iter().find(|&block| busiest(block) <= fair + fair / 8);
        Self { block: block.unwrap_or(1) as u32, ..plan }
    }

    /// If each worker has one range of ranks, its *region*: the size of all but the last.
    pub(super) fn region_ranks(&self) -> Option<usize> {
        (self.ranks >= LEAST_FOR_REGIONS && self.workers > 1).then_some(self.block as usize)
    }

    /// How many ranks of its worker come before `rank`.
    #[inline]
    fn index_in_worker(&self, rank: WorldRank) -> usize {
        match rank.get() {
            rank if rank < self.block => rank as usize,
            rank => {
                (rank / self.block / self.workers as u32 * self.block + rank % self.block) as usize
            }
        }
    }

    pub(super) fn workers(&self) -> usize {
        self.workers
    }

    #[inline]
    pub(super) fn worker_of(&self, rank: WorldRank) -> usize {
        match rank.get() {
            rank if rank < self.block => 0,
            rank => (rank / self.block % self.workers as u32) as usize,
        }
    }
}

/// The error for a thread that the host would not start.
fn thread_refused(error: io::Error, advice: &str) -> io::Error {
    io::Error::new(error.kind(), format!("the host refused another thread ({error}); {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives every rank a turn until its counter is used up, but for one rank in three each batch.
    struct Countdown {
        batches: usize,
        waiting: Vec<Turn<u32>>,
        returned: Vec<WorldRank>,
    }

    impl Scheduler for Countdown {
        type State = u32;

        fn next_batch(&mut self, turns: &mut Vec<Turn<u32>>) {
            self.returned
                .extend(turns.extract_if(.., |turn| turn.state == 0).map(|turn| turn.rank));
            self.waiting.append(turns);
            while turns.is_empty() && !self.waiting.is_empty() {
                let batch = self.batches;
                let is_due =
                    |turn: &mut Turn<u32>| batch == 0 || turn.rank.index() % 3 != batch % 3;
                turns.extend(self.waiting.extract_if(.., is_due));
                self.batches += 1;
            }
        }

        fn prefetch(_: &u32, _: bool) {}
    }

    #[test]
    fn both_carriers_run_every_rank_to_its_end_on_its_own_stack() {
        let ranks: Vec<WorldRank> = (0..11).map(WorldRank::new).collect();
        let body = |rank: WorldRank, handle: Box<dyn YieldHandle<u32>>, mut left: u32| {
            let own = [rank; 100];
            while left > 1 {
                let sent = left - 1;
                left = handle.suspend(sent);
                assert_eq!((left, std::hint::black_box(&own)), (sent, &[rank; 100]));
            }
            0
        };
        for (jobs, run) in [1, 3].into_iter().flat_map(|jobs| {
            [run_on_fibers::<Countdown>, run_on_threads::<Countdown>].map(|run| (jobs, run))
        }) {
            let plan = Plan::new(ranks.len(), jobs, 64 << 10);
            let waiting = ranks.iter().map(|&rank| Turn { rank, state: 1 + 7 * rank.get() });
            let start = Countdown { batches: 0, waiting: waiting.collect(), returned: Vec::new() };
            let mut end = run(start, plan, &WorkerPool::new(plan), &body).unwrap();
            end.returned.sort_unstable();
            assert_eq!(end.returned, ranks);
        }
    }

    #[test]
    fn ranks_are_spread_evenly_over_workers() {
        for ranks in 1..400 {
            for jobs in 1..10 {
                let plan = Plan::new(ranks, jobs, 0);
                let mut loads = vec![0; plan.workers];
                (0..ranks).for_each(|rank| loads[plan.worker_of(WorldRank::new(rank as u32))] += 1);
                let fair = ranks.div_ceil(jobs);
                assert!(loads.iter().all(|&load| load <= fair + fair / 8), "{loads:?}");
            }
        }
    }
}
