//! The choice of a packet's path, at its source.

use super::faults::LinkFaults;
use super::links::Links;
use super::nics::Stream;
use crate::network::{Fabric, Hop, LinkClass, Port, Routing, Way};
use crate::sim::{Instant, hashed_random};

/// Every path counts as having this many full packets in its backlog. So a detour of twice the hops
/// is taken only when the minimal path's backlog is longer than that.
pub(super) const BIAS: u64 = 2;
/// How many further paths are tried round a dead link: minimal ones, then detours too, and then
/// those between other ports of the two nodes.
const OTHER_PATHS: [u64; 3] = [32, 256, 512];

/// A path as packets follow it, with the sink at its end. Its hops name slots of [`Links`].
#[derive(Default)]
pub(super) struct Route {
    pub hops: Vec<Hop>,
    /// The packets on it, and one more while its stream has bytes left.
    pub users: u32,
}

/// Chooses paths, and keeps the last one.
pub(super) struct Router {
    seed: u64,
    pub path: Vec<Hop>,
    candidate: Vec<Hop>,
}

/// What a choice depends on.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub fabric: &'a Fabric,
    pub links: &'a Links,
    pub faults: &'a LinkFaults,
    pub now: Instant,
}

impl Router {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, path: Vec::new(), candidate: Vec::new() }
    }

    /// Sets `path` for a stream's next packet, and says which way it goes; `None` if every path
    /// that was tried has a dead link.
    pub(super) fn choose(&mut self, stream: &Stream, view: View<'_>) -> Option<Way> {
        let [from, to] = stream.ports;
        let choice = match view.fabric.routing {
            Routing::Static => 0,
            Routing::Hashed => hashed_random(self.seed, [stream.identity]) | 1,
            Routing::Minimal | Routing::Adaptive => match self.least_loaded(stream, view) {
                Some(way) => return Some(way),
                None => 0,
            },
        };
        view.fabric.topology.path(from, to, Way::Minimal, choice, &mut self.path);
        if view.is_alive(&self.path) {
            Some(Way::Minimal)
        } else {
            self.avoid_dead(stream.ports, stream.identity, view)
        }
    }

    /// UGAL: the candidate with the least product of its longest backlog and its hops.
    fn least_loaded(&mut self, stream: &Stream, view: View<'_>) -> Option<Way> {
        let ([from, to], Fabric { topology, payload, header, .. }) = (stream.ports, view.fabric);
        let bias = BIAS * u64::from(payload + header);
        let (mut best, mut is_held_up) = (None, true);
        for (index, &way) in (0..).zip(view.fabric.routing.candidates()) {
            // Packets that are only on their way are no reason for a detour.
            if way == Way::Detour && !is_held_up {
                break;
            }
            // On an idle network a short message takes the static route, and so always one time.
            let choice = match (stream.packets, index) {
                (0, 0) => 0,
                _ => hashed_random(self.seed, [stream.identity, stream.packets, index]) | 1,
            };
            topology.path(from, to, way, choice, &mut self.candidate);
            if !view.is_alive(&self.candidate) {
                continue;
            }
            // All candidates share the links of the two NICs, so those tell nothing.
            let is_inner = |hop: &Hop| topology.link_class(hop.link as usize) != LinkClass::Node;
            let mut inner = &self.candidate[..];
            inner = &inner[usize::from(!is_inner(&inner[0]))..];
            inner =
                &inner[..inner.len() - usize::from(inner.last().is_some_and(|it| !is_inner(it)))];
            let links = || inner.iter().filter_map(|hop| view.links.find(hop.link));
            let queue = links().map(|link| link.backlog).max().unwrap_or(0);
            let cost = (queue + bias) * inner.len() as u64;
            if best.is_none_or(|(least, _)| cost < least) {
                best = Some((cost, way));
                is_held_up = way == Way::Detour || links().any(|link| link.is_behind);
                std::mem::swap(&mut self.path, &mut self.candidate);
                if queue == 0 && way == Way::Minimal {
                    break;
                }
            }
        }
        best.map(|(_, way)| way)
    }

    #[cold]
    pub(super) fn avoid_dead(
        &mut self,
        ports: [Port; 2],
        identity: u64,
        view: View<'_>,
    ) -> Option<Way> {
        let [minimal, same_ports, all] = OTHER_PATHS;
        (0..all).find_map(|attempt| {
            let choice = hashed_random(self.seed, [identity, attempt]) | 1;
            let is_minimal = attempt < minimal || (attempt >= same_ports && attempt % 2 == 0);
            let way = if is_minimal { Way::Minimal } else { Way::Detour };
            let [from, to] = [0, 1].map(|end| match attempt < same_ports {
                true => ports[end],
                false => Port { nic: hashed_random(choice, [end as u64]) as u32, ..ports[end] },
            });
            view.fabric.topology.path(from, to, way, choice, &mut self.path);
            view.is_alive(&self.path).then_some(way)
        })
    }
}

impl View<'_> {
    #[inline]
    pub(super) fn is_alive(&self, path: &[Hop]) -> bool {
        !self.faults.any_dead(self.now)
            || path.iter().all(|hop| !self.faults.condition(hop.link, self.now).is_dead)
    }
}
