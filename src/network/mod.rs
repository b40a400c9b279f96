//! What networks offer to the layers above them.
//!
//! A [`Topology`] says where links lead, and a model says when data crosses them. Every model is a
//! [`Transport`] between nodes. Whatever else its hardware can do is a trait of its own, which
//! [`Network`] hands out.
//!
//! A model is a state machine without threads. Calls reach it in order of virtual time, and it
//! answers with [`Notice`]s, which may be dated in the future.

pub(crate) mod bgl;
pub(crate) mod cluster;
mod collectives;
pub(crate) mod custom;
mod fabric;
mod faults;
pub(crate) mod flow;
mod io;
mod isolated;
mod layout;
mod mode;
mod noise;
pub(crate) mod packet;
mod payload;
mod rdma;
pub(crate) mod rhinet;
mod topology;

use bytes::Bytes;

pub(crate) use collectives::{Arithmetic, Collectives, Estimate, Join, Number, Offload, Team};
pub(crate) use fabric::{Fabric, LinkSpeed, Routing};
pub(crate) use faults::{Faults, TimedFault};
pub(crate) use io::{DirectIo, IoDirection, IoPath, IoRequest, SharedIo};
pub(crate) use isolated::Isolated;
pub(crate) use layout::Layout;
pub use mode::NetworkMode;
pub(crate) use noise::Noise;
pub(crate) use payload::Payload;
pub(crate) use rdma::{Ends, Memory, Rdma, Span, WindowAddress};
pub use topology::{Axis, Dragonfly, DragonflyPlus, FatTree, Topology, Vertex};
pub(crate) use topology::{Grid, Hop, LinkClass, Port, Way, compact_box, node_at, xyz_of};

use crate::observe::{Cause, Counters};
use crate::sim::{Duration, Instant, NodeId, RequestId, WorkerPool, WorldRank};

/// Moves messages between nodes.
pub(crate) trait Transport: Send {
    /// Starts a transfer between two distinct nodes at `at`, which is not before the limit of the
    /// last `advance`.
    fn send(&mut self, at: Instant, transfer: Transfer);

    /// The network has nothing to do before this instant; [`Instant::NEVER`] when it is idle.
    fn due(&self) -> Instant;

    /// Does work that is due at or before `limit`. It may stop early, and does so once it has
    /// given notices, which are dated after the work that caused them.
    fn advance(&mut self, limit: Instant, notices: &mut Vec<Notice>);

    /// Roughly what a transfer takes on the idle network, between nodes as far apart as these.
    fn estimate(&mut self, from: NodeId, to: NodeId) -> Estimate;
}

/// A transport, and the optional hardware around it.
pub(crate) trait Network: Transport {
    /// Adds the network's totals.
    fn count(&self, counters: &mut Counters);

    /// The least time from the start of a transfer, or from when work was due, to the date of a notice
    /// that comes of it. It may change with the traffic, and holds until the first such date.
    ///
    /// A network that gives one never fails, and its results do not depend on the limits of `advance`.
    /// If it has [`Rdma`], that needs no registration, and a transfer is the same as a send. Without a
    /// lookahead, the protocol's events are not shared among host cores.
    fn lookahead(&self) -> Option<Duration> {
        None
    }

    /// Asks that the totals and [`Transport::due`] be right at every instant, for a caller that
    /// reads them during the run. Otherwise a model may put off work that nothing depends on yet.
    /// Comes before any traffic.
    fn keep_pace(&mut self) {}

    /// Says which ranks the run starts, before any traffic. Until then, all that fit do.
    fn start(&mut self, _: &Layout) {}

    /// Without them, every collective runs in software.
    fn collectives(&mut self) -> Option<&mut dyn Collectives> {
        None
    }

    /// Without it, the progress engine copies all data and serves RMA.
    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        None
    }

    /// Without it, file calls are refused, and printing takes no time.
    fn io(&mut self) -> Option<&mut dyn IoPath> {
        None
    }

    /// Without them, a run that is given a fault is refused.
    fn faults(&self) -> Option<&dyn Faults> {
        None
    }

    /// Without them, traces and reports show no links.
    fn link_loads(&mut self) -> Option<&mut dyn LinkLoads> {
        None
    }
}

/// How long each link of the [`Topology`] has been busy.
pub(crate) trait LinkLoads {
    /// Starts counting, in a network that saves the effort until then. Comes before any traffic.
    fn enable(&mut self) {}

    /// Tells of each link that has been used, in order: for how long in all, and until when.
    fn read(&self, read: &mut dyn FnMut(usize, Duration, Instant));
}

/// What a network is built for: one run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    pub seed: u64,
    pub network: NetworkMode,
    /// Bit errors on every link.
    pub noise: Option<Noise>,
    /// Earliest first.
    pub faults: Vec<TimedFault>,
    /// Whether a train of packets may move as one event. It changes only the host's time.
    pub packet_trains: bool,
    /// Host cores that stand idle while the network works.
    pub workers: WorkerPool,
}

/// One message from one node to another.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub from: NodeId,
    pub to: NodeId,
    /// The rank that it is for, which picks the NIC at that end. The token names the sender.
    pub receiver: WorldRank,
    /// The bytes to move, with those of the software's envelope.
    pub length: usize,
    /// The bytes after the envelope. Given when [`Faults::reads_payload`] asks for them.
    pub payload: Option<Bytes>,
    /// A short control message, which may pass bulk traffic.
    pub urgent: bool,
    /// Whether to give [`Notice::Sent`].
    pub report_sent: bool,
    /// Names the message for hashed random numbers; the same in every run.
    pub identity: u64,
    /// Comes back in notices.
    pub token: Token,
}

/// The sender's name for a transfer: its rank, and an entry of its own send queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Token {
    pub sender: WorldRank,
    pub entry: u32,
}

/// Something that has happened in a network, or is now certain to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Notice {
    /// The last byte of a transfer has left the sender's memory, and will not be read again.
    Sent { token: Token, at: Instant },
    /// The last byte of a transfer is in the receiver's memory.
    Arrived { token: Token, at: Instant },
    /// One member's part in a hardware collective is over. `data` is empty if it gets none.
    /// `cause` is the join that it had to wait for: the root's in a broadcast, or else the last.
    Finished { member: WorldRank, request: RequestId, at: Instant, data: Payload, cause: Cause },
    /// `member` joined a collective with other arguments than an earlier member. The run ends.
    Mismatch { member: WorldRank, at: Instant, problem: String },
    /// The hardware lost or damaged data beyond repair, at or near `node`. The run ends.
    Failed { node: NodeId, at: Instant, problem: String },
}
