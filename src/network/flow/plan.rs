//! What the flow model needs to know of a machine's hardware.

use super::books::Books;
use super::solver::Solver;
use crate::network::Transfer;
use crate::sim::{Duration, Instant};

/// A network's parts as *resources*: links, NICs, buses, each of which does one thing at a time.
/// The links have the topology's numbers, and the others follow.
pub(crate) trait Hardware {
    /// What it must know of a transfer beyond the [`Transfer`].
    type Extra;

    /// A transfer of fewer packets is *short*, and no flow. That is far cheaper for the host. It is less
    /// exact where packets are long, as a transfer of a few then outlasts changes in the traffic.
    const SHORTEST_FLOW: u64 = 2;

    /// The queue in which a transfer waits at its source. An urgent one passes it.
    fn queue(&self, transfer: &Transfer) -> Queue;

    /// Fills in an empty plan for a transfer that starts now.
    fn plan(&mut self, transfer: &Transfer, extra: &Self::Extra, usage: Usage<'_>, plan: &mut Plan);

    /// When a transfer whose last packet has come by `at` is in the receiver's memory.
    fn land(&mut self, _transfer: &Transfer, _extra: &Self::Extra, at: Instant) -> Instant {
        at
    }
}

/// Transfers that leave in the order in which they were sent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Queue {
    /// A small number: there is a table up to the largest.
    pub id: u64,
    /// Of those for one peer, only one is leaving at a time.
    pub peer: u32,
    /// How many of them, each for another peer, may take turns packet by packet.
    pub width: usize,
}

/// How busy the resources are, for the choice among paths.
#[derive(Clone, Copy)]
pub(crate) struct Usage<'a> {
    pub(super) solver: &'a Solver,
    pub(super) books: &'a Books,
    pub now: Instant,
}

impl Usage<'_> {
    /// The share of a resource that flows use.
    #[inline]
    pub(crate) fn utilisation(self, resource: u32) -> f64 {
        if self.solver.is_blank() { 0.0 } else { self.solver.utilisation(resource) }
    }

    /// The picoseconds for which short transfers have booked a resource.
    #[inline]
    pub(crate) fn backlog(self, resource: u32) -> f64 {
        self.books.backlog(resource, self.now).as_picos() as i64 as f64
    }

    /// The packets in a picosecond that a further flow would get from an even share of a resource,
    /// if each takes `picos` of it.
    #[inline]
    pub(crate) fn even_share(self, resource: u32, picos: f64) -> f64 {
        self.solver.even_share(resource, picos)
    }

    /// The picoseconds in which a further packet, which takes `picos` of a resource, would get through.
    #[inline]
    pub(crate) fn time_through(self, resource: u32, picos: f64) -> f64 {
        let turn =
            if self.solver.is_blank() { picos } else { 1.0 / self.even_share(resource, picos) };
        turn + self.backlog(resource)
    }
}

/// What one transfer takes.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Resources, each with the picoseconds that the whole transfer keeps it busy.
    pub(super) demands: Vec<(u32, f64)>,
    /// Flows on one bottleneck get equally many packets through.
    pub packets: u64,
    /// The links that they cross, in all.
    pub hops: u64,
    /// On an idle network: until the last byte has left, and until it has arrived.
    pub sent: Duration,
    pub arrived: Duration,
    /// The part of `arrived` that fills a pipeline, and that passes anyway while a flow is slowed.
    pub overlap: Duration,
    /// Why it cannot be carried. The run ends.
    pub failure: Option<String>,
}

impl Plan {
    /// Adds to what the transfer needs of a resource.
    #[inline]
    pub(crate) fn demand(&mut self, resource: u32, picos: f64) {
        if picos > 0.0 {
            self.demands.push((resource, picos));
        }
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = u32> {
        self.demands.iter().map(|demand| demand.0)
    }

    /// Leaves one demand for each resource, and gives the longest: the flow's time when alone.
    pub(crate) fn longest_demand(&mut self) -> Duration {
        self.demands.sort_by_key(|demand| demand.0);
        self.demands.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 += if is_same { next.1 } else { 0.0 };
            is_same
        });
        let longest = self.demands.iter().map(|demand| demand.1).fold(0.0, f64::max);
        Duration::from_picos((longest + 0.5) as u64)
    }
}

/// The time of one stage of a pipeline for a transfer's packets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub full: Duration,
    /// The last packet may be shorter.
    pub last: Duration,
}

impl Stage {
    #[inline]
    pub(crate) fn total(self, packets: u64) -> Duration {
        self.full * (packets - 1) + self.last
    }

    #[inline]
    pub(crate) fn picos(self, packets: u64) -> f64 {
        self.total(packets).as_picos() as f64
    }

    /// How long packets take through stages, each of which finishes a packet before it passes it on.
    pub(crate) fn pipeline(stages: &[Self], packets: u64) -> Duration {
        let (mut first, mut slowest, mut done) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
        for stage in stages {
            if packets > 1 {
                (first, slowest) = (first + stage.full, slowest.max(stage.full));
                done = done.max(first + slowest * (packets - 2));
            }
            done += stage.last;
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn a_pipeline_takes_what_its_packets_take_one_by_one() {
        for seed in 0..200 {
            let time = |key: u64| Duration::from_picos(hashed_random(seed, [key]) % 100);
            let stages = [0, 2, 4, 6].map(|key| Stage { full: time(key), last: time(key + 1) });
            let (packets, mut free) = (1 + seed % 7, [Duration::ZERO; 4]);
            for packet in 1..=packets {
                let mut at = Duration::ZERO;
                for (stage, free) in stages.iter().zip(&mut free) {
                    at = at.max(*free) + if packet == packets { stage.last } else { stage.full };
                    *free = at;
                }
            }
            assert_eq!(Stage::pipeline(&stages, packets), free[3]);
        }
    }
}
