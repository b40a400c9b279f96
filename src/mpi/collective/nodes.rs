//! Which of a communicator's ranks share a node.
//!
//! A table on every rank would take host memory that grows as the square of the ranks. So the first
//! rank that needs it makes it, and the others share it. A real library learns the same as it makes
//! the communicator, so it takes no virtual time here.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::estimate::Memo;
use crate::mpi::Comm;
use crate::sim::{NodeId, WorldRank};

/// A communicator's ranks by node. Nodes are numbered in the order of their lowest ranks.
#[derive(Debug)]
pub(crate) struct Nodes {
    /// The ranks of node 0 in rising order, then those of node 1...
    ranks: Vec<u32>,
    /// Where each node starts in `ranks`, then where the last one ends.
    starts: Vec<usize>,
    /// The node of each rank.
    node_of: Vec<u32>,
    /// The lowest rank of each node.
    pub leaders: Vec<u32>,
    /// How many ranks the fullest node has.
    pub fullest: usize,
    /// Whether each node has consecutive ranks.
    pub are_consecutive: bool,
}

/// The [`Nodes`] of a run's communicators, for as long as a rank holds them. The two groups of an
/// intercommunicator have one context, so the key also has the first member.
#[derive(Default)]
pub(crate) struct NodeTables {
    tables: Mutex<FxHashMap<(u64, WorldRank), Weak<Nodes>>>,
    /// The choices of algorithm that follow from them, which ranks share in the same way.
    pub(super) memo: Memo,
}

impl Nodes {
    /// From the node of each rank, in rank order.
    fn new(placement: impl Iterator<Item = NodeId>) -> Self {
        let mut numbers = FxHashMap::default();
        let number = |node| {
            let next = numbers.len() as u32;
            *numbers.entry(node).or_insert(next)
        };
        let node_of: Vec<u32> = placement.map(number).collect();
        let mut ranks: Vec<u32> = (0..node_of.len() as u32).collect();
        ranks.sort_by_key(|&rank| node_of[rank as usize]);
        let (mut starts, mut leaders, mut fullest) = (vec![0], Vec::new(), 0);
        for node in ranks.chunk_by(|&a, &b| node_of[a as usize] == node_of[b as usize]) {
            starts.push(starts[leaders.len()] + node.len());
            leaders.push(node[0]);
            fullest = fullest.max(node.len());
        }
        Self { are_consecutive: node_of.is_sorted(), ranks, starts, node_of, leaders, fullest }
    }

    pub(super) fn count(&self) -> usize {
        self.leaders.len()
    }

    /// Whether every node has as many ranks as the fullest.
    pub(super) fn are_even(&self) -> bool {
        self.count() * self.fullest == self.ranks.len()
    }

    /// All ranks, node by node.
    pub(super) fn ranks(&self) -> impl Iterator<Item = usize> {
        self.ranks.iter().map(|&rank| rank as usize)
    }

    pub(super) fn members(&self, node: usize) -> &[u32] {
        &self.ranks[self.starts[node]..self.starts[node + 1]]
    }

    /// The node of a rank, and its place among that node's members.
    pub(super) fn find(&self, rank: usize) -> (usize, usize) {
        let node = self.node_of[rank] as usize;
        (node, self.members(node).partition_point(|&member| (member as usize) < rank))
    }
}

impl NodeTables {
    fn of(&self, comm: &Comm) -> Arc<Nodes> {
        let (key, mut tables) = ((comm.context, comm.group.world_rank(0)), self.tables.lock());
        if let Some(nodes) = tables.get(&key).and_then(Weak::upgrade) {
            return nodes;
        }
        if tables.len() == tables.capacity() {
            tables.retain(|_, nodes| nodes.strong_count() > 0);
        }
        let placement = comm.group.world_ranks().map(|rank| comm.layout().node(rank));
        let nodes = Arc::new(Nodes::new(placement));
        tables.insert(key, Arc::downgrade(&nodes));
        nodes
    }
}

impl Comm {
    pub(super) fn nodes(&self) -> &Nodes {
        self.choices.nodes.get_or_init(|| self.process.node_tables.of(self))
    }
}
