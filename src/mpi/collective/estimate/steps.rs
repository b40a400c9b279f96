//! The messages that each algorithm in software has to wait for, one after another.

use super::path::{Path, Pattern};
use super::{Estimator, picos};
use crate::mpi::collective::algorithms::direct::STRIDE;

/// When all ranks send to all, queues form and links idle, so the bytes take this much longer than
/// on evenly loaded links.
const CONTENTION: f64 = 1.2;

/// What the ranks of a binomial tree do.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Down,
    Up,
    /// Up, and each combines what it gets with its own.
    Combined,
}

/// 1, 2, 4... below `end`.
fn distances(end: usize) -> impl Iterator<Item = usize> {
    (0..end.next_power_of_two().ilog2()).map(|step| 1 << step)
}

/// Binomial trees.
impl Estimator<'_> {
    /// A tree of so many `ranks` from the `first`, in which a subtree's message has the `bytes` for its
    /// ranks. The top keeps a power of two of them, and hands the rest to a child.
    fn tree_of(&self, first: usize, ranks: usize, flow: Flow, bytes: &dyn Fn(usize) -> f64) -> f64 {
        if ranks <= 1 {
            return 0.0;
        }
        let (half, together) = (ranks.next_power_of_two() / 2, self.ranks_a_node());
        let (path, length) = (self.branch(first, half), bytes(ranks - half));
        let kept = self.tree_of(first, half, flow, bytes);
        // Equal halves take as long, unless they are a few nodes whose borders lie differently.
        let is_even = together.is_power_of_two() || together == self.size || half > 2 * together;
        let given = match ranks == 2 * half && is_even {
            true => kept,
            false => self.tree_of(first + half, ranks - half, flow, bytes),
        };
        let gap = if flow == Flow::Down { path.send_gap(length) } else { path.receive_gap(length) };
        let combining = if flow == Flow::Combined { self.combining(length) } else { 0.0 };
        (given + path.message(length)).max(kept + gap) + combining
    }

    pub(in crate::mpi::collective) fn binomial(&self) -> f64 {
        self.tree_of(0, self.size, Flow::Down, &|_| self.bytes())
    }

    pub(in crate::mpi::collective) fn binomial_reduction(&self) -> f64 {
        self.tree_of(0, self.size, Flow::Combined, &|_| self.bytes())
    }

    pub(in crate::mpi::collective) fn scatter(&self) -> f64 {
        self.tree_of(0, self.size, Flow::Down, &|ranks| ranks as f64 * self.block())
    }

    pub(in crate::mpi::collective) fn gather(&self) -> f64 {
        self.tree_of(0, self.size, Flow::Up, &|ranks| ranks as f64 * self.block())
    }
}

/// Hypercubes. Ranks beyond a power of two hand their data to a neighbour, and get the result back.
impl Estimator<'_> {
    pub(super) fn vertices(&self) -> usize {
        1 << self.size.ilog2()
    }

    /// A swap over each distance, of the blocks of so many `vertices`. The first ones have two.
    fn swaps(&self, combines: bool, vertices: impl Fn(usize) -> usize) -> f64 {
        let ranks = |vertices: usize| vertices + vertices.min(self.size - self.vertices());
        let step = |distance: usize| {
            let bytes = self.block() * ranks(vertices(distance)) as f64;
            let combining = if combines { self.combining(bytes) } else { 0.0 };
            self.step(ranks(distance), Pattern::Swap, bytes) + combining
        };
        distances(self.vertices()).map(step).sum()
    }

    /// How many vertices' blocks are swapped over `distance`, if each step has half of the last's.
    fn halved(&self, distance: usize) -> usize {
        self.vertices() / (2 * distance)
    }

    /// One message between each rank beyond the power of two and its neighbour.
    fn pairing(&self, bytes: f64) -> f64 {
        if self.size.is_power_of_two() { 0.0 } else { self.branch(0, 1).message(bytes) }
    }

    /// That message with all the data, which the neighbour combines with its own.
    fn entering(&self) -> f64 {
        if self.size.is_power_of_two() {
            0.0
        } else {
            self.pairing(self.bytes()) + self.combining(self.bytes())
        }
    }

    pub(in crate::mpi::collective) fn doubling(&self) -> f64 {
        self.entering() + self.swaps(true, |_| self.vertices()) + self.pairing(self.bytes())
    }

    /// Halving from the nearest partner on, and then doubling back.
    pub(in crate::mpi::collective) fn halving_and_back(&self) -> f64 {
        let half = |distance| self.halved(distance);
        self.entering()
            + self.swaps(true, half)
            + self.swaps(false, half)
            + self.pairing(self.bytes())
    }

    /// Halving from the nearest partner on, and one more swap that brings each block to its rank.
    pub(in crate::mpi::collective) fn halving_outwards(&self) -> f64 {
        let (vertices, far) = (self.vertices(), self.path(self.size / 2, Pattern::Swap));
        let mirror = if vertices > 2 { far.exchange(self.bytes() / vertices as f64) } else { 0.0 };
        self.entering()
            + self.swaps(true, |distance| self.halved(distance))
            + mirror
            + self.pairing(self.block())
    }

    /// Halving from the farthest partner on.
    pub(in crate::mpi::collective) fn halving_inwards(&self) -> f64 {
        self.entering() + self.swaps(true, |distance| distance) + self.pairing(self.block())
    }

    pub(in crate::mpi::collective) fn doubling_allgather(&self) -> f64 {
        self.pairing(self.block())
            + self.swaps(false, |distance| distance)
            + self.pairing(self.bytes())
    }
}

/// Shifts round the ranks.
impl Estimator<'_> {
    /// An exchange over each of the distances 1, 2, 4..., of so many `blocks`, and as many `copies`.
    fn shifts(&self, blocks: impl Fn(usize) -> usize, copies: f64) -> f64 {
        let step = |distance| {
            let bytes = blocks(distance) as f64 * self.block();
            self.step(distance, Pattern::Shift, bytes) + copies * self.copy(bytes)
        };
        distances(self.size).map(step).sum()
    }

    pub(in crate::mpi::collective) fn dissemination(&self) -> f64 {
        distances(self.size).map(|distance| self.step(distance, Pattern::Shift, 1.0)).sum()
    }

    pub(in crate::mpi::collective) fn bruck_allgather(&self) -> f64 {
        self.shifts(|distance| distance.min(self.size - distance), 0.0) + self.copy(self.bytes())
    }

    /// At each distance, the blocks go whose way has that bit set. They are packed and unpacked.
    pub(in crate::mpi::collective) fn bruck_alltoall(&self) -> f64 {
        let blocks =
            |bit: usize| self.size / (2 * bit) * bit + (self.size % (2 * bit)).saturating_sub(bit);
        self.shifts(blocks, 2.0) + 2.0 * self.copy(self.bytes())
    }

    /// An exchange over every distance. Each power of two stands for those up to the next.
    pub(in crate::mpi::collective) fn pairwise(&self) -> f64 {
        // On a grid, most distances lead along every axis, a quarter of its length on average.
        let axes = self.comm.layout().topology().axes().iter();
        let load = axes.map(|axis| (f64::from(axis.length) / 4.0).max(1.0)).reduce(f64::max);
        let diagonal = load.filter(|_| self.ranks_a_node() < self.size).map_or(0.0, |load| {
            self.remote(self.ranks_a_node() as f64, load, true).exchange(self.block())
        });
        let steps = |distance: usize| {
            let step = self.step(distance, Pattern::Shift, self.block()).max(diagonal);
            distance.min(self.size - distance) as f64 * step
        };
        // Ranks drift apart, so that messages of different steps meet on fixed routes.
        let is_long = !self.path(1, Pattern::Shift).is_eager(self.block());
        let collides = is_long && self.costs.collectives.head_of_line.is_some();
        distances(self.size).map(steps).sum::<f64>() * if collides { CONTENTION } else { 1.0 }
    }

    /// Each block goes once round a ring.
    pub(in crate::mpi::collective) fn ring(&self) -> f64 {
        // The last rank of a node pays for a send through the NIC at every step.
        let (block, path) = (self.block(), self.path(1, Pattern::Shift));
        let calls = self.posting() + path.sending(block) + path.taking();
        self.others() * self.step(1, Pattern::Shift, block).max(calls)
    }

    pub(in crate::mpi::collective) fn ring_reduction(&self) -> f64 {
        self.ring() + self.others() * self.combining(self.block())
    }
}

/// Messages that go straight to their ranks, many at a time. They take as long as the part that has
/// the most to do, and one message's way.
impl<'a> Estimator<'a> {
    fn others(&self) -> f64 {
        (self.size - 1) as f64
    }

    fn posting(&self) -> f64 {
        picos(self.costs.receive_call)
    }

    /// The sum of a `cost` over a rank's partners, on its `[local, remote]` paths.
    fn over_partners(&self, paths: [Path<'a>; 2], cost: impl Fn(Path) -> f64) -> f64 {
        let together = self.ranks_a_node();
        (together - 1) as f64 * cost(paths[0]) + (self.size - together) as f64 * cost(paths[1])
    }

    /// The time of the busiest link, or of the memory, for a block to or from each partner.
    fn wires(&self, [local, remote]: [Path<'a>; 2], slowdown: f64) -> [f64; 2] {
        let (together, block) = (self.ranks_a_node(), self.block());
        [
            (together - 1) as f64 * local.wire(block),
            slowdown * (self.size - together) as f64 * remote.wire_among_many(block),
        ]
    }

    /// One message on the longer path, and all but its share of the time that a part is `busy`.
    fn pipelined(&self, [local, remote]: [Path<'a>; 2], busy: f64) -> f64 {
        let path = if self.ranks_a_node() == self.size { local } else { remote };
        path.message(self.block()) + busy * (1.0 - 1.0 / self.others().max(1.0))
    }

    /// A progress engine's work for a send. On the rank's own core, it has the call's too.
    fn engine_send(&self, path: Path) -> f64 {
        path.preparing(self.block())
            + if self.costs.shares_core { picos(self.costs.send_call) } else { 0.0 }
    }

    /// The library's work on all but one of the messages that have come, after the wait for them.
    fn late_taking(&self) -> f64 {
        (self.others() - 1.0).max(0.0) * (self.local(1.0).taking() - picos(self.costs.finish))
    }

    /// One rank sends a block to every other.
    pub(in crate::mpi::collective) fn one_to_all(&self) -> f64 {
        let paths = [self.local(1.0), self.remote(1.0, 0.0, false)];
        let [memory, links] = self.wires(paths, 1.0);
        // A cluster's receivers do the copying within a node, each for itself.
        let memory = if self.costs.data.is_some() { 0.0 } else { memory };
        let clock = self.over_partners(paths, |path| path.sending(self.block()));
        let engine = self.over_partners(paths, |path| self.engine_send(path));
        self.pipelined(paths, memory.max(links).max(clock).max(engine))
    }

    /// One rank receives a block from every other.
    pub(in crate::mpi::collective) fn all_to_one(&self) -> f64 {
        let paths = [self.local(1.0), self.remote(1.0, 0.0, false)];
        let [memory, links] = self.wires(paths, 1.0);
        let memory = if self.costs.data.is_some() { memory } else { 0.0 };
        let engine = self.over_partners(paths, |path| path.matching(self.block()));
        // Blocks come in no order, so with a full window the first wait lasts until nearly all have
        // come, and the other results are taken only then.
        let is_windowed = self.size > self.costs.collectives.window;
        let untaken = if is_windowed { (self.size - 1).saturating_sub(STRIDE) } else { 0 };
        let late = self.late_taking() + untaken as f64 * picos(self.costs.finish);
        let clock = self.others() * (self.posting() + paths[0].taking());
        clock.max(self.pipelined(paths, memory.max(links).max(engine)) + late)
    }

    /// How much longer the bytes take than on evenly loaded links, when all ranks send to all at once.
    fn contention(&self) -> f64 {
        let Some(delay) = self.costs.collectives.head_of_line else { return CONTENTION };
        let links = self.comm.layout().topology().distance(self.node(0), self.node(self.size / 2));
        let long = 1.0 - self.costs.eager_limit as f64 / self.block().max(1.0);
        1.0 + delay * links.unwrap_or(0) as f64 * long.max(0.0)
    }

    /// Every rank sends a block to every other, and receives one from each.
    pub(in crate::mpi::collective) fn all_to_all(&self) -> f64 {
        // Under uniform traffic, a link of a ring of k nodes carries k / 8 of what a node sends, and
        // the middle one of a line k / 4 (Dally and Towles, Interconnection Networks, section 5.2).
        let axes = self.comm.layout().topology().axes().iter();
        let loads =
            axes.map(|it| f64::from(it.length) / if it.wraps && it.length > 2 { 8.0 } else { 4.0 });
        let (together, block) = (self.ranks_a_node() as f64, self.block());
        // That counts what stays within the node, and the blocks that are left all leave it.
        let load =
            loads.fold(0.0, f64::max) * self.size as f64 / (self.size as f64 - together).max(1.0);
        let paths = [self.local(together), self.remote(together, load, true)];
        let [memory, links] = self.wires(paths, self.contention());
        let clock = self.over_partners(paths, |path| {
            self.posting() + path.sending(block) + picos(self.costs.finish)
        });
        let engine =
            self.over_partners(paths, |path| self.engine_send(path) + path.matching(block));
        let first = [self.local(1.0), self.remote(1.0, 0.0, false)];
        self.pipelined(first, memory.max(links).max(clock).max(engine)) + self.late_taking()
    }
}
