//! A cluster's hardware around its interconnect: acknowledgements, a file system, and perhaps
//! barrier gates.

mod acknowledgements;
mod arithmetic;
mod barrier;

pub(crate) use acknowledgements::Acknowledgements;
pub(crate) use barrier::{BarrierConfig, BarrierGates};

use super::{
    Collectives, Ends, Estimate, Faults, IoPath, Layout, LinkLoads, Network, Notice, Rdma,
    SharedIo, Span, Transfer, Transport, WindowAddress,
};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId};

/// Adds to a model of the interconnect, which carries all messages.
pub(crate) struct Cluster {
    pub model: Box<dyn Network>,
    pub acknowledgements: Acknowledgements,
    pub io: SharedIo,
    pub barrier: Option<BarrierGates>,
    /// The NICs' latency, unless a fault can end the run. Every notice is of an arrival, or of the
    /// acknowledgement that follows one, so it comes at least that long before its date.
    pub lookahead: Option<Duration>,
}

impl Transport for Cluster {
    fn send(&mut self, at: Instant, mut transfer: Transfer) {
        self.acknowledgements.expect(&mut transfer);
        self.model.send(at, transfer);
    }

    fn due(&self) -> Instant {
        self.model.due()
    }

    fn advance(&mut self, limit: Instant, notices: &mut Vec<Notice>) {
        let first = notices.len();
        self.model.advance(limit, notices);
        self.acknowledgements.answer(notices, first);
    }

    fn estimate(&mut self, from: NodeId, to: NodeId) -> Estimate {
        self.model.estimate(from, to)
    }
}

impl Network for Cluster {
    fn count(&self, counters: &mut Counters) {
        self.model.count(counters);
        self.barrier.iter().for_each(|barrier| barrier.count(counters));
    }

    fn lookahead(&self) -> Option<Duration> {
        self.lookahead
    }

    fn start(&mut self, started: &Layout) {
        self.model.start(started);
    }

    fn collectives(&mut self) -> Option<&mut dyn Collectives> {
        Some(self.barrier.as_mut()?)
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn io(&mut self) -> Option<&mut dyn IoPath> {
        Some(&mut self.io)
    }

    fn faults(&self) -> Option<&dyn Faults> {
        self.model.faults()
    }

    fn link_loads(&mut self) -> Option<&mut dyn LinkLoads> {
        self.model.link_loads()
    }
}

impl Cluster {
    fn nics(&mut self) -> &mut dyn Rdma {
        self.model.rdma().expect("both models of a cluster have RDMA")
    }
}

impl Rdma for Cluster {
    fn register(&mut self, node: NodeId, buffer: Span) -> Duration {
        self.nics().register(node, buffer)
    }

    fn pin(&mut self, node: NodeId, start: WindowAddress, region: Span) -> Duration {
        self.nics().pin(node, start, region)
    }

    fn unpin(&mut self, node: NodeId, start: WindowAddress) {
        self.nics().unpin(node, start);
    }

    fn transfer(&mut self, at: Instant, mut transfer: Transfer, ends: Ends) {
        self.acknowledgements.expect(&mut transfer);
        self.nics().transfer(at, transfer, ends);
    }

    fn execute(&mut self, at: Instant, node: NodeId, cycles: u64, spans: &[Span]) -> Instant {
        self.nics().execute(at, node, cycles, spans)
    }
}
