//! Collectives that hardware carries out.
//!
//! [`Teams`] keeps the books for every network: who has joined what, whether they agree, and when
//! each may go on. A network adds only the timing of its own hardware.

mod instance;
mod members;
mod teams;

use bytemuck::{Pod, Zeroable};

pub(super) use members::Members;
pub(super) use teams::Teams;

use super::{Notice, Payload};
use crate::sim::{Duration, Instant, RequestId, WorldRank};

/// Hardware that serves collectives: a barrier network, a reduction tree, or multicast.
pub(crate) trait Collectives {
    /// Sets up whatever hardware can serve `members`, who are given in rank order. The caller fills
    /// in [`Team::point_to_point`].
    fn form_team(&mut self, members: &[WorldRank]) -> Team;

    /// One member has no more use for a team. The last one to leave frees its hardware.
    fn leave_team(&mut self, team: u32);

    /// One member enters, at `at`, a collective that its [`Team`] offers.
    fn join(&mut self, at: Instant, join: Join, notices: &mut Vec<Notice>);

    /// How long a global interrupt takes to stop every node.
    fn interrupt_time(&self) -> Duration {
        Duration::ZERO
    }
}

/// A rough cost. It only serves to choose an algorithm, and never reaches a clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Estimate {
    latency_picos: f32,
    picos_a_byte: f32,
}

impl Estimate {
    pub(crate) fn new(latency: Duration, picos_a_byte: f64) -> Self {
        Self { latency_picos: latency.as_picos() as f32, picos_a_byte: picos_a_byte as f32 }
    }

    pub(crate) fn picos_a_byte(self) -> f64 {
        self.picos_a_byte.into()
    }

    /// The picoseconds that moving `bytes` may take.
    pub(crate) fn picos(self, bytes: usize) -> f64 {
        f64::from(self.latency_picos) + f64::from(self.picos_a_byte) * bytes as f64
    }
}

/// The hardware that serves one set of ranks. It is plain data, so that one member can send
/// it to the others. The default offers nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Team {
    /// The network's name for the team. Has no meaning when nothing is offered.
    pub id: u32,
    /// A set of [`Team::WIRE`], [`Team::TREE`], [`Team::MULTICAST`] and [`Team::BUFFERED`].
    pub offers: u32,
    /// One pass over the tree: a broadcast, or an integer reduction.
    pub tree: Estimate,
    /// A broadcast by multicast.
    pub multicast: Estimate,
    /// One point-to-point message between members, without software costs.
    pub point_to_point: Estimate,
}

impl Team {
    /// Offers [`Offload::Wire`].
    pub(crate) const WIRE: u32 = 1;
    /// Offers [`Offload::TreeBroadcast`] and [`Offload::TreeReduce`].
    pub(crate) const TREE: u32 = 2;
    /// Offers [`Offload::Multicast`].
    pub(crate) const MULTICAST: u32 = 4;
    /// A multicast within the eager limit is kept for members that have not joined it yet.
    pub(crate) const BUFFERED: u32 = 8;

    pub(crate) fn offers(&self, what: u32) -> bool {
        self.offers & what != 0
    }
}

/// The numbers that a tree can combine, in the host's byte order. The field is the size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// Two's complement: 1, 2, 4, 8 or 16 bytes.
    Signed(u8),
    /// 1, 2, 4, 8 or 16 bytes.
    Unsigned(u8),
    /// IEEE 754: 4 or 8 bytes.
    Float(u8),
}

/// What a tree can do with numbers. Integer sums wrap. The bitwise three take no floats. A float
/// `Min` or `Max` is NaN if any operand is, and puts -0 below +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// The total.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
}

/// A collective for the hardware. All members must give the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offload {
    /// On a barrier network. Every member gives one byte, 0 or 1, and gets their OR once all have
    /// joined. A barrier gives and gets no data.
    Wire,
    /// A broadcast on a tree network: the root gives the data and the others get it.
    TreeBroadcast { root: WorldRank },
    /// A broadcast by multicast on the point-to-point network.
    Multicast { root: WorldRank },
    /// Every member gives data. The root gets the result; with no root, all do.
    TreeReduce { number: Number, arithmetic: Arithmetic, root: Option<WorldRank> },
}

impl Offload {
    /// The root, if this is a broadcast.
    #[inline]
    fn broadcast_root(self) -> Option<WorldRank> {
        match self {
            Self::TreeBroadcast { root } | Self::Multicast { root } => Some(root),
            Self::Wire | Self::TreeReduce { .. } => None,
        }
    }
}

/// One member's entry into a hardware collective.
#[derive(Clone, Debug)]
pub(crate) struct Join {
    pub team: u32,
    /// Counts the team's collectives. Joins with equal numbers belong to one collective.
    pub sequence: u64,
    pub member: WorldRank,
    pub offload: Offload,
    /// The length of every member's buffer, in bytes.
    pub length: usize,
    /// The name of the element type. Members must agree on it unless `length` is zero.
    pub element: &'static str,
    /// What this member gives; empty if it gives nothing. In a dry run, a reduction on hardware
    /// that takes any length has no data either, and its result is zeros.
    pub data: Payload,
    /// Comes back in [`Notice::Finished`].
    pub request: RequestId,
}
