//! Communicators whose ranks form a directed graph (MPI 4.1, sections 8.5.3 and 8.5.4).

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use super::Comm;
use crate::error::{Error, Result};
use crate::sim::hashed_random;

/// Whom a rank receives from and sends to in a neighbourhood collective, block by block.
pub(crate) struct Neighbours {
    /// `None` is beyond the edge of a grid.
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// They come in pairs, below and above on each axis of a grid. What is sent down arrives from
    /// above, which matters where both are one rank (MPI 4.1, section 8.6).
    pub is_cartesian: bool,
}

/// A communicator in which each rank has neighbours that it receives from and sends to.
///
/// ```
/// let run = "bgl:4x1x1".parse::<midplane::Machine>()?.run(|world| {
///     let ahead = |by| (world.rank() + by) % 4;
///     let graph = world.graph(&[ahead(3), ahead(2)], &[ahead(1), ahead(2)])?;
///     let mut heard = [0; 2];
///     graph.neighbour_allgather(&[world.rank()], &mut heard)?;
///     Ok(heard)
/// })?;
/// assert_eq!(run.results(), [[3, 2], [0, 3], [1, 0], [2, 1]]);
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Graph {
    comm: Comm,
    neighbours: Rc<Neighbours>,
}

/// One end of an edge: the rank there, and the edge's weight.
pub(crate) type End = (usize, i32);

impl Neighbours {
    pub(crate) fn of_graph(
        sources: impl IntoIterator<Item = usize>,
        destinations: impl IntoIterator<Item = usize>,
    ) -> Self {
        let sources = sources.into_iter().map(Some).collect();
        Self {
            sources,
            destinations: destinations.into_iter().map(Some).collect(),
            is_cartesian: false,
        }
    }
}

impl Comm {
    /// A graph in which this rank has edges from `sources` and to `destinations`. Both ends must
    /// list each edge, and there may be several between two ranks. This is a collective call, and
    /// the ranks keep their numbers.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Graph> {
        let _call = self.enter("graph");
        let (call, size) = ("graph", self.size());
        self.check_intra(call)?;
        if let Some(&rank) = sources.iter().chain(destinations).find(|&&rank| rank >= size) {
            return Err(Error::InvalidRank { call, rank, size });
        }
        let neighbours = Neighbours::of_graph(sources.to_vec(), destinations.to_vec());
        Ok(Graph { comm: self.dup()?, neighbours: neighbours.into() })
    }

    /// The communicator of `MPI_Graph_create`, which has the first ranks. `ends` says where each
    /// node's `edges` end. This is a collective call, in which all ranks give the whole graph.
    pub(crate) fn create_graph(&self, ends: &[usize], edges: &[usize]) -> Result<Option<Comm>> {
        if ends.is_empty() {
            return Ok(None);
        }
        let arguments =
            ends.iter().chain(edges).fold(0, |hash, &word| hashed_random(hash, [word as u64]));
        self.reorder("graph", arguments, || (0..ends.len() as u32).collect())
    }

    /// Sends each edge (source, destination and weight), which any rank may give, to its two ends.
    /// Gives this rank's sources and destinations. This is a collective call.
    pub(crate) fn distribute_edges(&self, edges: &[(usize, usize, i32)]) -> Result<[Vec<End>; 2]> {
        // A record's rank, then the list that it is for, the edge's other end and its weight.
        let mut records: Vec<(usize, [i32; 3])> = Vec::new();
        for &(from, to, weight) in edges {
            records.extend([(to, [0, from as i32, weight]), (from, [1, to as i32, weight])]);
        }
        records.sort_by_key(|record| record.0);
        let (mut send_counts, mut recv_counts) = (vec![0; self.size()], vec![0; self.size()]);
        records.iter().for_each(|record| send_counts[record.0] += 1);
        self.alltoall(&send_counts, &mut recv_counts)?;
        let records: Vec<[i32; 3]> = records.into_iter().map(|record| record.1).collect();
        let mut heard = vec![[0; 3]; recv_counts.iter().sum()];
        self.alltoallv(&records, &send_counts, &mut heard, &recv_counts)?;
        let mut ends = [Vec::new(), Vec::new()];
        for [list, rank, weight] in heard {
            ends[list as usize].push((rank as usize, weight));
        }
        Ok(ends)
    }
}

impl Graph {
    /// The ranks that have an edge to this one.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.neighbours.sources.iter().flatten().copied()
    }

    /// The ranks that this one has an edge to.
    pub fn destinations(&self) -> impl Iterator<Item = usize> {
        self.neighbours.destinations.iter().flatten().copied()
    }

    pub(super) fn neighbours(&self) -> Rc<Neighbours> {
        self.neighbours.clone()
    }
}

impl Deref for Graph {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("sources", &self.sources().collect::<Vec<_>>())
            .field("destinations", &self.destinations().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
