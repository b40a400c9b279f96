//! Rough times of the algorithms, in picoseconds. They only rank them, and never reach a clock.
//!
//! They rest on what all ranks agree on: the [`Job`], where the communicator's ranks lie, its
//! [`Team`], and the [`Costs`] that the machine's family gives. Nothing here knows which machine that
//! is. `path` prices one message, and `steps` adds up those that an algorithm has to wait for.

mod path;
mod steps;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::nodes::Nodes;
use super::round::Level;
use super::{Algorithm, Collective, Round, table};
use crate::mpi::{Comm, Reduction};
use crate::network::{Arithmetic, Number, Team};
use crate::node::{Costs, TreeLimit};
use crate::sim::{Duration, WorldRank};

/// What the choice of algorithm depends on, beside the communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Job {
    pub collective: Collective,
    /// The length of the longest buffer: for a gather, that of all blocks together.
    pub bytes: usize,
    pub blocking: bool,
    commutes: bool,
    /// Whether a combining network knows the operation, if there is one.
    fits_hardware: bool,
    is_float_sum: bool,
    /// What it combines, if it knows.
    number: Option<Number>,
}

impl Job {
    #[inline]
    pub(super) fn new(collective: Collective, bytes: usize, blocking: bool) -> Self {
        let (commutes, fits_hardware, is_float_sum) = (true, true, false);
        Self { collective, bytes, blocking, commutes, fits_hardware, is_float_sum, number: None }
    }

    #[inline]
    pub(super) fn reducing_by(self, op: &Reduction<'_>) -> Self {
        let in_hardware = op.in_hardware();
        let is_float_sum = matches!(in_hardware, Some((Number::Float(_), Arithmetic::Sum)));
        let (fits_hardware, number) = (in_hardware.is_some(), in_hardware.map(|it| it.0));
        Self { commutes: op.commutes(), fits_hardware, is_float_sum, number, ..self }
    }

    fn exceeds(&self, limit: TreeLimit) -> bool {
        let most = match self.number {
            Some(Number::Float(width)) => limit.floats * usize::from(width),
            Some(Number::Signed(width) | Number::Unsigned(width)) => {
                limit.integers * usize::from(width)
            }
            None => limit.bytes,
        };
        self.bytes > most.min(limit.bytes)
    }

    /// Whether every algorithm is known to give the same bits.
    pub(super) fn is_exact(&self) -> bool {
        self.fits_hardware && !self.is_float_sum
    }
}

/// The best algorithms that a run has found lately. All ranks of a communicator would find the same,
/// so the first spares the others the work.
#[derive(Default)]
pub(super) struct Memo(RwLock<FxHashMap<Question, Algorithm>>);

/// All that [`Estimator::best`] depends on. The two groups of an intercommunicator have one context,
/// so the first member tells them apart.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    comm: (u64, WorldRank),
    offers: u32,
    level: Option<Level>,
    size: usize,
    job: Job,
}

impl Memo {
    /// It starts again when it holds this many.
    const MOST: usize = 4096;

    fn answer(&self, question: Question, find: impl FnOnce() -> Algorithm) -> Algorithm {
        if let Some(&known) = self.0.read().get(&question) {
            return known;
        }
        let (best, mut known) = (find(), self.0.write());
        if known.len() >= Self::MOST {
            known.clear();
        }
        known.insert(question, best);
        best
    }
}

/// The terms that the estimates of the [`table`] are made of, for one job.
#[derive(Clone, Copy)]
pub(super) struct Estimator<'a> {
    pub job: Job,
    comm: &'a Comm,
    team: Team,
    costs: &'a Costs,
    size: usize,
    /// If the job is a phase among only some of the communicator's ranks.
    level: Option<Level>,
}

impl<'a> Estimator<'a> {
    #[inline]
    pub(super) fn new(comm: &'a Comm, job: Job) -> Self {
        Self { job, comm, team: comm.team, costs: comm.costs(), size: comm.size(), level: None }
    }

    /// For a job among the ranks of `round`.
    pub(super) fn of(round: &Round<'a>, job: Job) -> Self {
        let whole = Self::new(round.comm(), job);
        round.level().map_or(whole, |level| whole.at(level, round.size()))
    }

    /// For so many ranks of one node, or of different nodes. No hardware serves them.
    fn at(self, level: Level, size: usize) -> Self {
        let team = Team { point_to_point: self.team.point_to_point, ..Team::default() };
        Self { team, size, level: Some(level), ..self }
    }

    /// For a step of a larger `round` that moves `bytes` as `collective` does.
    pub(super) fn within(round: &Round<'a>, collective: Collective, bytes: usize) -> Self {
        Self::of(round, Job::new(collective, bytes, round.is_blocking()))
    }

    /// The algorithm with the least estimate; the first listed, among equals.
    pub(super) fn best(&self) -> Algorithm {
        let Self { job, comm, team, size, level, .. } = *self;
        if let [only] = job.collective.algorithms() {
            return *only;
        }
        let comm_id = (comm.context, comm.group.world_rank(0));
        let question = Question { comm: comm_id, offers: team.offers, level, size, job };
        comm.process.node_tables.memo.answer(question, || self.least().1)
    }

    /// The estimate of an algorithm that can do the job, over the least.
    pub(super) fn slowdown(&self, algorithm: Algorithm) -> Option<f64> {
        let ratio = || table::estimate(self, algorithm) / self.least().0.max(1.0);
        self.obstacle(algorithm).is_none().then(ratio)
    }

    fn least(&self) -> (f64, Algorithm) {
        let algorithms = self.job.collective.algorithms();
        let mut best = (f64::INFINITY, algorithms[algorithms.len() - 1]);
        for &algorithm in algorithms.iter().filter(|&&it| self.obstacle(it).is_none()) {
            let estimate = table::estimate(self, algorithm);
            if estimate < best.0 {
                best = (estimate, algorithm);
            }
        }
        best
    }

    /// Which of the communicator's ranks share a node, on a machine where any can.
    fn nodes(&self) -> Option<&'a Nodes> {
        self.costs.shares_core.then(|| self.comm.nodes())
    }

    /// The nodes, if the job has several and one of them has several ranks.
    fn shared_nodes(&self) -> Option<&'a Nodes> {
        self.nodes().filter(|nodes| self.level.is_none() && nodes.count() > 1 && nodes.fullest > 1)
    }

    /// Why `algorithm` cannot do the job.
    pub(super) fn obstacle(&self, algorithm: Algorithm) -> Option<&'static str> {
        let Self { job, team, costs, .. } = self;
        Some(match algorithm {
            Algorithm::Wire if !team.offers(Team::WIRE) => {
                "no barrier network serves this communicator"
            }
            // The wire has no tags, so it could match calls that were started in different orders.
            Algorithm::Wire if !job.blocking => "the barrier network serves only blocking calls",
            Algorithm::Tree if !team.offers(Team::TREE) => {
                "the tree network has no route for this communicator"
            }
            Algorithm::Tree if !job.fits_hardware => {
                "the tree network does neither products nor user operations"
            }
            Algorithm::Tree if costs.collectives.tree_limit.is_some_and(|it| job.exceeds(it)) => {
                "the call is longer than this machine's hardware takes"
            }
            Algorithm::Multicast if !team.offers(Team::MULTICAST) => costs.collectives.no_multicast,
            Algorithm::Ring if !job.commutes => "a ring needs a commutative operation",
            Algorithm::RecursiveHalving if !job.commutes => {
                "recursive halving needs a commutative operation"
            }
            Algorithm::Hierarchical => match self.shared_nodes() {
                None => "it needs several nodes, and several ranks on one of them",
                Some(nodes) if !job.commutes && !nodes.are_consecutive => {
                    "an operation that does not commute needs consecutive ranks on each node"
                }
                Some(_) => return None,
            },
            _ => return None,
        })
    }

    /// Whether a multicast of the job's data may start before the ranks are ready for it.
    pub(super) fn is_multicast_buffered(&self) -> bool {
        self.team.offers(Team::BUFFERED) && self.job.bytes <= self.costs.eager_limit
    }

    /// Entering a collective in hardware, and taking its result.
    pub(super) fn offload(&self) -> f64 {
        picos(self.costs.offload_call + self.costs.finish)
    }

    pub(super) fn tree(&self) -> f64 {
        let Job { bytes, number, is_float_sum, collective, .. } = self.job;
        let Some(tree) = self.costs.collectives.integer_tree else {
            return self.offload() + self.team.tree.picos(bytes);
        };
        // Each rank of a node gives its own operand to the node's one link.
        let givers = if collective == Collective::Bcast { 1 } else { self.ranks_a_node() };
        let pass = |bytes: usize| self.team.tree.picos(bytes.saturating_mul(givers));
        let floats =
            if let Some(Number::Float(width)) = number { bytes / usize::from(width) } else { 0 };
        let conversion = floats as f64 * picos(tree.conversion);
        self.offload()
            + match is_float_sum {
                true => {
                    3.0 * conversion
                        + tree.float_sum_bytes.map(|each| pass(floats * each)).iter().sum::<f64>()
                }
                false => 2.0 * conversion + pass(bytes),
            }
    }

    /// A multicast, with the barrier that it may need.
    pub(super) fn multicast(&self) -> f64 {
        let barrier = Self { job: Job::new(Collective::Barrier, 0, self.job.blocking), ..*self };
        let wait = match self.is_multicast_buffered() {
            true => 0.0,
            false => table::estimate(&barrier, barrier.best()),
        };
        self.offload() + wait + self.team.multicast.picos(self.job.bytes)
    }

    pub(super) fn bytes(&self) -> f64 {
        self.job.bytes as f64
    }

    /// The bytes of one rank's block.
    pub(super) fn block(&self) -> f64 {
        self.bytes() / self.size as f64
    }

    /// How many of the job's ranks the fullest node has.
    fn ranks_a_node(&self) -> usize {
        match self.level {
            None => self.nodes().map_or(1, |nodes| nodes.fullest),
            Some(Level::Node) => self.size,
            Some(Level::Leaders) => 1,
        }
    }

    /// A rank's copy within its memory.
    fn copy(&self, bytes: f64) -> f64 {
        picos(self.costs.copy(self.neighbours(), bytes as usize))
    }

    /// A rank's combining of two buffers of that length, in a job that reduces.
    fn combining(&self, bytes: f64) -> f64 {
        let width = match self.job.number {
            Some(Number::Float(width) | Number::Signed(width) | Number::Unsigned(width)) => width,
            None => 8,
        };
        let bytes = bytes as usize;
        picos(self.costs.reduction(self.neighbours(), bytes / usize::from(width), bytes))
    }

    /// How many ranks share a node's caches and memory.
    fn neighbours(&self) -> u32 {
        self.nodes().map_or(1, |nodes| nodes.fullest as u32)
    }
}

fn picos(time: Duration) -> f64 {
    time.as_picos() as f64
}

/// The phases of the `hierarchical` algorithms, each by the best algorithm for it.
impl Estimator<'_> {
    fn phase(&self, level: Level, collective: Collective, bytes: usize) -> Self {
        let size = self
            .shared_nodes()
            .map_or(1, |it| if level == Level::Node { it.fullest } else { it.count() });
        Self { job: Job { collective, bytes, ..self.job }, ..self.at(level, size) }
    }

    fn best_phase(&self, level: Level, collective: Collective) -> f64 {
        self.phase(level, collective, self.job.bytes).least().0
    }

    /// A binomial reduction within each node, a barrier among the leaders, and a binomial broadcast.
    pub(super) fn barrier_of_leaders(&self) -> f64 {
        let node = self.phase(Level::Node, Collective::Reduce, 1);
        node.binomial_reduction()
            + self.best_phase(Level::Leaders, Collective::Barrier)
            + node.binomial()
    }

    /// The job once within each node, and once among the leaders.
    pub(super) fn on_both_levels(&self) -> f64 {
        [Level::Node, Level::Leaders]
            .map(|level| self.best_phase(level, self.job.collective))
            .iter()
            .sum()
    }

    /// A reduction or a gather to each leader, the job among the leaders, and a broadcast.
    pub(super) fn through_leaders(&self, first: Collective) -> f64 {
        let nodes = self.shared_nodes().map_or(1, Nodes::count);
        let first = match first {
            Collective::Gather => self.phase(Level::Node, first, self.job.bytes / nodes).gather(),
            _ => self.best_phase(Level::Node, first),
        };
        first
            + self.best_phase(Level::Leaders, self.job.collective)
            + self.best_phase(Level::Node, Collective::Bcast)
    }

    /// An all-to-all in which each leader gathers, sorts, swaps, sorts and scatters its node's data.
    pub(super) fn bundled(&self) -> f64 {
        let Some(nodes) = self.shared_nodes() else { return f64::INFINITY };
        let bytes = self.job.bytes.saturating_mul(nodes.fullest);
        let node = self.phase(Level::Node, Collective::Gather, bytes);
        let swap = if nodes.are_even() { Collective::Alltoall } else { Collective::Alltoallv };
        node.gather()
            + node.scatter()
            + 2.0 * self.copy(bytes as f64)
            + self.phase(Level::Leaders, swap, bytes).least().0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mpi::{Numeric, Op};

    #[test]
    fn a_limit_counts_floats_integers_and_bytes_apart() {
        const LIMIT: TreeLimit = TreeLimit { floats: 3, integers: 6, bytes: 48 };
        fn most<T: Numeric>() -> usize {
            let op = Reduction::of::<T>("allreduce", Op::Sum).unwrap();
            let job = |count| Job::new(Collective::Allreduce, count * size_of::<T>(), true);
            (1..).take_while(|&count| !job(count).reducing_by(&op).exceeds(LIMIT)).count()
        }
        assert_eq!([most::<f32>(), most::<f64>()], [3, 3]);
        assert_eq!([most::<u8>(), most::<i64>(), most::<i128>()], [6, 6, 3]);
        let bcast = |bytes| Job::new(Collective::Bcast, bytes, true).exceeds(LIMIT);
        assert_eq!([bcast(48), bcast(49)], [false, true]);
    }
}
