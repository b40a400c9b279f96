//! The hardware of a cluster's network, which the packet model and the flow model both time.

use super::{Hop, LinkClass, Topology, Way};
use crate::sim::Duration;

/// The wire of one link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LinkSpeed {
    pub bytes_a_second: f64,
    pub latency: Duration,
}

/// How a NIC chooses among the paths of [`Topology::path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Routing {
    /// Two ports always use the same minimal path.
    Static,
    /// A hash picks one of the minimal paths.
    Hashed,
    /// The load picks one of the minimal paths.
    Minimal,
    /// The load picks the path. Where the topology has detours, this is UGAL.
    Adaptive,
}

impl Routing {
    /// Whether the load picks the path.
    #[inline]
    pub(crate) fn is_adaptive(self) -> bool {
        matches!(self, Self::Minimal | Self::Adaptive)
    }

    /// The paths that are weighed for a packet, if it does.
    #[inline]
    pub(crate) fn candidates(self) -> &'static [Way] {
        match self {
            Self::Adaptive => &[Way::Minimal, Way::Minimal, Way::Detour, Way::Detour],
            _ => &[Way::Minimal; 2],
        }
    }
}

/// A network's links, switches and NICs.
#[derive(Clone, Debug)]
pub(crate) struct Fabric {
    /// The job. Its [`system`](Topology::system) has the other nodes too.
    pub topology: Topology,
    /// By [`LinkClass`].
    pub links: [LinkSpeed; 3],
    /// For each switch, or each node that forwards.
    pub switch_latency: Duration,
    /// The most bytes of data in a packet.
    pub payload: u32,
    /// The bytes that each packet adds.
    pub header: u32,
    /// The bytes that a link's far end holds for each virtual channel.
    pub buffer: u32,
    pub routing: Routing,
    /// A node's NICs.
    pub nics: u32,
    /// How many NICs one long message is striped over.
    pub rails: u32,
    /// The bytes from which a message is striped.
    pub stripe_from: usize,
    /// Of each NIC, each way.
    pub nic_bytes_a_second: f64,
    /// At each end.
    pub nic_latency: Duration,
    /// Between the messages of one NIC.
    pub nic_gap: Duration,
    /// Of the processor that runs RMA handlers.
    pub nic_cycles_a_second: f64,
    /// The share of their NICs' rate at which the system's other nodes send to random others.
    pub background: f64,
}

impl Fabric {
    /// The wire of a link.
    pub(crate) fn speed(&self, link: usize) -> LinkSpeed {
        let class: LinkClass = self.topology.link_class(link);
        self.links[class as usize]
    }

    /// From core to core along an idle path, without the time of any bytes.
    pub(crate) fn latency(&self, path: &[Hop]) -> Duration {
        self.nic_latency * 2
            + path.iter().map(|hop| self.speed(hop.link as usize).latency).sum()
            + self.switch_latency * (path.len() as u64).saturating_sub(1)
    }
}
