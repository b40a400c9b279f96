//! Rough times of the algorithms, in picoseconds. They only rank them, and never reach a clock.
//!
//! They rest on what all ranks agree on: the [`Job`], the communicator's size and [`Team`], and the
//! [`Costs`] that the machine's family gives. Nothing here knows which machine that is.

use super::nodes::Nodes;
use super::round::Level;
use super::{Algorithm, Collective, Round, table};
use crate::mpi::{Comm, Reduction};
use crate::network::{Arithmetic, Estimate, Number, Team};
use crate::node::{Costs, DataCosts, TreeLimit};
use crate::sim::Duration;

/// What the choice of algorithm depends on, beside the communicator.
#[derive(Clone, Copy, Debug, PartialEq)]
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

/// The terms that the estimates of the [`table`] are made of, for one job.
#[derive(Clone, Copy)]
pub(super) struct Estimator<'a> {
    pub job: Job,
    team: Team,
    costs: &'a Costs,
    size: usize,
    /// About how many messages share a link when all ranks send at once.
    link_sharing: f64,
    /// The communicator, unless the job is a phase among only some of its ranks.
    whole: Option<&'a Comm>,
}

impl<'a> Estimator<'a> {
    #[inline]
    pub(super) fn new(comm: &'a Comm, job: Job) -> Self {
        let (costs, size) = (comm.costs(), comm.size());
        let link_sharing = costs.collectives.link_sharing;
        Self { job, team: comm.team, costs, size, link_sharing, whole: Some(comm) }
    }

    /// For a job among the ranks of `round`.
    pub(super) fn of(round: &Round<'a>, job: Job) -> Self {
        let whole = Self::new(round.comm(), job);
        round.level().map_or(whole, |level| whole.at(level, round.size()))
    }

    /// For so many ranks of one node, or of different nodes. No hardware serves them.
    fn at(self, level: Level, size: usize) -> Self {
        let point_to_point = match level {
            Level::Leaders => self.team.point_to_point,
            Level::Node => {
                let nanos = self.costs.collectives.node_latency_nanos;
                Estimate::new(Duration::from_secs_f64(nanos * 1e-9), self.picos_a_copied_byte())
            }
        };
        // A cluster's rate within a node is already each rank's share.
        let is_shared = level == Level::Node && self.costs.collectives.is_modern;
        let link_sharing = if is_shared { 1.0 } else { self.link_sharing };
        Self {
            team: Team { point_to_point, ..Team::default() },
            size,
            link_sharing,
            whole: None,
            ..self
        }
    }

    /// For a step of a larger `round` that moves `bytes` as `collective` does.
    pub(super) fn within(round: &Round<'a>, collective: Collective, bytes: usize) -> Self {
        Self::of(round, Job::new(collective, bytes, round.is_blocking()))
    }

    /// The algorithm with the least estimate; the first listed, among equals.
    pub(super) fn best(&self) -> Algorithm {
        self.least().1
    }

    /// The estimate of an algorithm that can do the job, over the least.
    pub(super) fn slowdown(&self, algorithm: Algorithm) -> Option<f64> {
        let ratio = || table::estimate(self, algorithm) / self.least().0.max(1.0);
        self.obstacle(algorithm).is_none().then(ratio)
    }

    fn least(&self) -> (f64, Algorithm) {
        let algorithms = self.job.collective.algorithms();
        let mut best = (f64::INFINITY, algorithms[algorithms.len() - 1]);
        let may_run = |it: &&Algorithm| self.is_offered(**it) && self.obstacle(**it).is_none();
        for &algorithm in algorithms.iter().filter(may_run) {
            let estimate = table::estimate(self, algorithm);
            if estimate < best.0 {
                best = (estimate, algorithm);
            }
        }
        best
    }

    /// Whether the machine's library would choose `algorithm` of itself.
    fn is_offered(&self, algorithm: Algorithm) -> bool {
        match (self.job.collective, algorithm) {
            (_, Algorithm::Pairwise | Algorithm::RecursiveHalving | Algorithm::Hierarchical)
            | (Collective::Allgather, Algorithm::RecursiveDoubling) => {
                self.costs.collectives.is_modern
            }
            _ => true,
        }
    }

    /// The nodes, if there are several and one of them has several ranks.
    fn shared_nodes(&self) -> Option<&'a Nodes> {
        self.whole.map(Comm::nodes).filter(|nodes| nodes.count() > 1 && nodes.fullest > 1)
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
        (self.costs.offload_call + self.costs.finish).as_picos() as f64
    }

    pub(super) fn tree(&self) -> f64 {
        let passes =
            if self.job.is_float_sum { self.costs.collectives.float_sum_passes } else { 1 };
        self.offload() + f64::from(passes) * self.team.tree.picos(self.job.bytes)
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

    fn others(&self) -> f64 {
        (self.size - 1) as f64
    }

    /// How many doublings reach every rank.
    pub(super) fn steps(&self) -> f64 {
        f64::from(self.size.next_power_of_two().ilog2())
    }

    /// All the data, once along a binomial tree.
    pub(super) fn binomial(&self) -> f64 {
        self.steps() * self.message(self.bytes())
    }

    /// Every rank sends `bytes` at every step, so that messages share links.
    pub(super) fn shared_steps(&self, bytes: f64) -> f64 {
        let sharers = self.link_sharing * self.crowd();
        self.steps() * (self.message(sharers * bytes) + self.queueing())
    }

    /// Recursive doubling of all the data.
    pub(super) fn doubling(&self) -> f64 {
        self.shared_steps(self.bytes()) + self.steps() * self.combining() + self.pairing()
    }

    /// A rank's combining of all the data with another's. Only a modern library counts it.
    pub(super) fn combining(&self) -> f64 {
        let width = match self.job.number {
            _ if !self.costs.collectives.is_modern => return 0.0,
            Some(Number::Float(width) | Number::Signed(width) | Number::Unsigned(width)) => width,
            None => 8,
        };
        let bytes = self.job.bytes;
        self.costs.reduction(1, bytes / usize::from(width), bytes).as_picos() as f64
    }

    /// A reduction along a binomial tree.
    pub(super) fn binomial_reduction(&self) -> f64 {
        self.binomial() + self.steps() * self.combining()
    }

    /// Ranks beyond a power of two hand their data to a partner, and get the result back.
    pub(super) fn pairing(&self) -> f64 {
        if self.size.is_power_of_two() { 0.0 } else { self.message(self.bytes()) }
    }

    /// Messages that halve or double at each step, and add up to all blocks but one.
    pub(super) fn halving(&self) -> f64 {
        self.steps() * self.latency(self.bytes() / 4.0) + self.transit(self.block() * self.others())
    }

    /// [`Self::halving`] by every rank at once, so that messages share links.
    pub(super) fn shared_halving(&self) -> f64 {
        let sharers = self.link_sharing * self.crowd() - 1.0;
        self.halving()
            + sharers * self.transit(self.block() * self.others())
            + self.steps() * self.queueing()
    }

    /// [`Self::shared_halving`] that starts with the nearest partner. Where a node's ranks are
    /// consecutive, its first steps stay within the node, and each rank takes only its own share of
    /// the data into the network.
    pub(super) fn halving_outwards(&self) -> f64 {
        let nodes = if self.costs.collectives.is_modern { self.shared_nodes() } else { None };
        let Some(nodes) = nodes.filter(|nodes| nodes.are_consecutive) else {
            return self.shared_halving();
        };
        let job = Job { bytes: self.job.bytes / nodes.fullest, ..self.job };
        let between = Self { job, size: nodes.count(), ..*self };
        self.at(Level::Node, nodes.fullest).shared_halving() + between.shared_halving()
    }

    /// Each block goes once round a ring.
    pub(super) fn ring(&self) -> f64 {
        self.others() * self.message(self.block())
    }

    /// One rank sends a block to every other, or receives one from each.
    pub(super) fn one_to_all(&self) -> f64 {
        let overhead = self.costs.progress_send.max(self.costs.progress_receive);
        self.pipelined(
            overhead.as_picos() as f64 + self.library() / 2.0,
            self.costs.collectives.links_in_use,
        )
    }

    /// Every rank sends a block to every other, and receives one from each.
    pub(super) fn all_to_all(&self) -> f64 {
        let overhead = (self.costs.progress_send + self.costs.progress_receive).as_picos() as f64;
        self.pipelined((overhead + self.library()).max(self.queueing()), 1.0 / self.crowd())
    }

    /// The same, with one exchange at a time.
    pub(super) fn pairwise(&self) -> f64 {
        let (block, crowd) = (self.block(), self.crowd());
        self.others() * (self.latency(block) + crowd * self.transit(block) + self.queueing())
    }

    /// How many ranks share a NIC when all send at once, as far as the library knows.
    fn crowd(&self) -> f64 {
        let tuning = &self.costs.collectives;
        let nodes = if tuning.is_modern { self.shared_nodes() } else { None };
        nodes.map_or(1.0, |nodes| (nodes.fullest as f64 / f64::from(tuning.nics)).max(1.0))
    }

    /// How long a short message then waits for those of the others.
    fn queueing(&self) -> f64 {
        (self.crowd() - 1.0) * self.costs.collectives.nic_gap_nanos * 1e3
    }

    /// A copy within a rank's memory. Only a modern library counts it.
    pub(super) fn copy(&self, bytes: f64) -> f64 {
        if self.costs.collectives.is_modern { bytes * self.picos_a_copied_byte() } else { 0.0 }
    }

    fn picos_a_copied_byte(&self) -> f64 {
        self.costs.memory.time(2 << 20).as_picos() as f64 / f64::from(1 << 20)
    }

    /// A block for each other rank, limited by the progress engine's `overhead` or by the `links`.
    fn pipelined(&self, overhead: f64, links: f64) -> f64 {
        let block = self.block();
        let each = (overhead * self.trips(block)).max(self.transit(block) / links);
        self.latency(block) + self.others() * each
    }

    pub(super) fn message(&self, bytes: f64) -> f64 {
        self.latency(bytes) + self.transit(bytes)
    }

    /// A message's time without that of its bytes.
    fn latency(&self, bytes: f64) -> f64 {
        let Costs { send_call, finish, progress_send, progress_receive, .. } = *self.costs;
        let trip = (progress_send + progress_receive).as_picos() as f64
            + self.team.point_to_point.picos(0);
        (send_call + finish).as_picos() as f64 + self.library() + self.trips(bytes) * trip
    }

    /// What a cluster's library adds to each message of a collective, at both ends.
    fn library(&self) -> f64 {
        let both = |data: &DataCosts| data.collective_send + data.collective_receive;
        self.costs.data.as_deref().map_or(0.0, |data| both(data).as_picos() as f64)
    }

    /// A message beyond the eager limit takes an RTS and a CTS before its data.
    fn trips(&self, bytes: f64) -> f64 {
        if bytes > self.costs.eager_limit as f64 { 3.0 } else { 1.0 }
    }

    fn transit(&self, bytes: f64) -> f64 {
        self.team.point_to_point.picos(bytes as usize) - self.team.point_to_point.picos(0)
    }
}

/// The phases of the `hierarchical` algorithms, each by the best algorithm for it.
impl Estimator<'_> {
    fn phase(&self, level: Level, collective: Collective, bytes: usize) -> f64 {
        let Some(nodes) = self.shared_nodes() else { return f64::INFINITY };
        let size = if level == Level::Node { nodes.fullest } else { nodes.count() };
        Self { job: Job { collective, bytes, ..self.job }, ..self.at(level, size) }.least().0
    }

    pub(super) fn in_node(&self, collective: Collective, bytes: usize) -> f64 {
        self.phase(Level::Node, collective, bytes)
    }

    pub(super) fn among_leaders(&self, collective: Collective, bytes: usize) -> f64 {
        self.phase(Level::Leaders, collective, bytes)
    }

    /// The job once within each node, and once among the leaders.
    pub(super) fn on_both_levels(&self) -> f64 {
        let Job { collective, bytes, .. } = self.job;
        self.in_node(collective, bytes) + self.among_leaders(collective, bytes)
    }

    /// A reduction or a gather to each leader, the job among the leaders, and a broadcast.
    pub(super) fn through_leaders(&self, first: Collective) -> f64 {
        let Job { collective, bytes, .. } = self.job;
        let nodes = self.shared_nodes().map_or(1, Nodes::count);
        self.in_node(first, if first == Collective::Gather { bytes / nodes } else { bytes })
            + self.among_leaders(collective, bytes)
            + self.in_node(Collective::Bcast, bytes)
    }

    /// An all-to-all in which each leader gathers, sorts, swaps, sorts and scatters its node's data.
    pub(super) fn bundled(&self) -> f64 {
        let Some(nodes) = self.shared_nodes() else { return f64::INFINITY };
        let bytes = self.job.bytes.saturating_mul(nodes.fullest);
        let job = Job { bytes, ..self.job };
        let gather = Self { job, ..self.at(Level::Node, nodes.fullest) }.halving();
        let swap = if nodes.are_even() { Collective::Alltoall } else { Collective::Alltoallv };
        2.0 * (gather + self.copy(bytes as f64)) + self.among_leaders(swap, bytes)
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
