//! A node as a part: its ranks, what its processors and software cost, the path between its ranks,
//! and its cores and GPUs.

mod core;
mod costs;
mod data_costs;
mod interconnect;
mod processors;
mod shared_memory;
mod sockets;
#[cfg(feature = "cli")]
pub(crate) mod timing;
mod tuning;

pub(crate) use self::core::{Cache, Core, Divider, Library, Memory, Pipeline};
pub(crate) use costs::Costs;
pub(crate) use data_costs::{DataCosts, Streams};
pub(crate) use interconnect::Interconnect;
pub(crate) use processors::{Processors, Speed};
pub(crate) use shared_memory::MemoryPath;
pub(crate) use sockets::Sockets;
pub(crate) use tuning::{CollectiveTuning, IntegerTree, NodePath, SharedBus, TreeLimit};

/// One node of a machine. All of a machine's nodes are alike.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// How many ranks run on it.
    pub ranks: u32,
    /// The costs of a rank that has the node to itself, with a core to spare for its progress
    /// engine unless [`Costs::shares_core`] says otherwise.
    pub alone: Costs,
    /// How messages pass between its ranks.
    pub memory_path: LocalPath,
}

/// The two models of the path between a node's ranks.
#[derive(Clone, Debug)]
pub(crate) enum LocalPath {
    /// A queue for each sender, whichever cores the ranks have.
    Queues(MemoryPath),
    Sockets(Sockets),
}

impl Node {
    /// A node whose ranks pass messages at the speed of its memory.
    pub(crate) fn new(ranks: u32, alone: Costs) -> Self {
        Self { ranks, memory_path: LocalPath::Queues(MemoryPath::unpacketed(alone.memory)), alone }
    }

    /// The costs of each of its ranks. Several ranks share the memory's bandwidth, and leave no
    /// core spare, so each prepares its own messages. Blue Gene/L calls that virtual node mode.
    pub(crate) fn costs(&self) -> Costs {
        let alone = self.alone.clone();
        match self.ranks {
            1 if !alone.shares_core => alone,
            ranks => Costs {
                shares_core: true,
                send_call: alone.send_call + alone.progress_send,
                memory: match &alone.data {
                    Some(data) => data.streams(ranks).memory,
                    None => alone.memory.shared_by(ranks),
                },
                ..alone
            },
        }
    }
}
