//! How ranks reach each other: through memory within a node, and through the network beyond it.

use super::shared_memory::SharedMemory;
use super::sockets::CoreCopies;
use super::{LocalPath, Node};
use crate::network::{Ends, Faults, Join, Layout, Network, Notice, Team, Transfer};
use crate::sim::{Duration, Instant, NodeId, WorldRank};

/// A machine's nodes, and the network between them.
pub(crate) struct Interconnect {
    /// Start transfers with [`Self::send`], which knows the ones that stay within a node.
    pub network: Box<dyn Network>,
    layout: Layout,
    /// The ranks that the run has started.
    started: Layout,
    /// Whether any two of those are on one node.
    shares_nodes: bool,
    memory: LocalMessages,
    /// What a NIC takes to fetch a transfer of more than `inline` bytes from memory.
    fetch: Duration,
    inline: usize,
    reads_payload: bool,
}

/// The state of a [`LocalPath`].
enum LocalMessages {
    Queues(SharedMemory),
    Sockets(Box<CoreCopies>),
}

impl Interconnect {
    pub(crate) fn new(node: &Node, layout: Layout, network: Box<dyn Network>) -> Self {
        let reads_payload = network.faults().is_some_and(Faults::reads_payload);
        let memory = match node.memory_path.clone() {
            LocalPath::Queues(path) => LocalMessages::Queues(SharedMemory::new(path)),
            LocalPath::Sockets(sockets) => {
                LocalMessages::Sockets(Box::new(CoreCopies::new(sockets, layout.clone())))
            }
        };
        let data = node.alone.data.as_ref();
        let (fetch, inline) = data.map_or((Duration::ZERO, usize::MAX), |it| (it.fetch, it.inline));
        let (started, shares_nodes) = (layout.clone(), true);
        Self { network, started, shares_nodes, layout, memory, fetch, inline, reads_payload }
    }

    /// Says that only the first `ranks` run, and gives their layout. It comes before any traffic.
    pub(crate) fn start(&mut self, ranks: usize) -> Layout {
        self.started = self.layout.first(ranks);
        self.shares_nodes = self.started.most_ranks_a_node() > 1;
        self.network.start(&self.started);
        if let LocalMessages::Sockets(copies) = &mut self.memory {
            copies.start(self.started.clone());
        }
        self.started.clone()
    }

    /// How many ranks run on a rank's node.
    pub(crate) fn ranks_beside(&self, rank: WorldRank) -> u32 {
        self.started.ranks_on(self.node(rank))
    }

    /// Every rank that the machine has room for, whether the run starts it or not.
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn node(&self, rank: WorldRank) -> NodeId {
        self.layout.node(rank)
    }

    /// Whether transfers must come with their bytes, because faults can damage them on the way.
    #[inline]
    pub(crate) fn reads_payload(&self) -> bool {
        self.reads_payload
    }

    /// [`Network::lookahead`], which here also holds for transfers within a node.
    pub(crate) fn lookahead(&self) -> Option<Duration> {
        let local = match &self.memory {
            _ if !self.shares_nodes => return self.network.lookahead(),
            LocalMessages::Queues(queues) => queues.least_time(),
            LocalMessages::Sockets(copies) => copies.least_time(),
        };
        Some(self.network.lookahead()?.min(local))
    }

    /// Starts a transfer. With `ends`, NICs that can do RDMA move it without a copy.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        at: Instant,
        transfer: Transfer,
        ends: Option<Ends>,
        notices: &mut Vec<Notice>,
    ) {
        if transfer.from == transfer.to {
            let Transfer { token, receiver, length, report_sent, .. } = transfer;
            let at = match &mut self.memory {
                LocalMessages::Queues(queues) => queues.pass(token.sender, at, length),
                LocalMessages::Sockets(copies) => copies.pass([token.sender, receiver], at, length),
            };
            notices.extend(report_sent.then_some(Notice::Sent { token, at }));
            return notices.push(Notice::Arrived { token, at });
        }
        let at = if transfer.length > self.inline { at + self.fetch } else { at };
        match ends.and_then(|ends| Some((self.network.rdma()?, ends))) {
            Some((rdma, ends)) => rdma.transfer(at, transfer, ends),
            None => self.network.send(at, transfer),
        }
    }

    /// The hardware that serves collectives among `members`, if any does. They are given in rank
    /// order, and there is at least one.
    pub(crate) fn form_team(&mut self, members: &[WorldRank]) -> Team {
        let (from, to) = (self.node(members[0]), self.node(members[members.len() / 2]));
        let point_to_point = self.network.estimate(from, to);
        let served = self.network.collectives().map(|hardware| hardware.form_team(members));
        Team { point_to_point, ..served.unwrap_or_default() }
    }

    pub(crate) fn leave_team(&mut self, team: u32) {
        if let Some(hardware) = self.network.collectives() {
            hardware.leave_team(team);
        }
    }

    /// See [`Collectives::join`](crate::network::Collectives::join).
    #[inline]
    pub(crate) fn join(&mut self, at: Instant, join: Join, notices: &mut Vec<Notice>) {
        let hardware = self.network.collectives().expect("the team offers this collective");
        hardware.join(at, join, notices)
    }

    /// When the first part dies that the machine cannot do without, and its name.
    pub(crate) fn first_death(&self) -> Option<(Instant, String)> {
        self.network.faults()?.first_death()
    }

    /// How long a global interrupt takes to stop every node.
    pub(crate) fn interrupt_time(&mut self) -> Duration {
        self.network.collectives().map_or(Duration::ZERO, |hardware| hardware.interrupt_time())
    }
}
