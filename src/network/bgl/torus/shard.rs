//! A range of routers that one host core can run for a window, with no regard to the others.

use rustc_hash::FxHashMap;

use super::fast_forward::SteadyState;
use super::geometry::Geometry;
use super::link_faults::LinkFault;
use super::load::Load;
use super::multicast::Broadcast;
use super::packet::{Content, FlowKey, Packet, Sink, Source};
use super::prefetch::BUSY_WINDOW;
use super::router::Router;
use super::timing::Timing;
use super::train::{TRAIN, Trains};
use crate::network::Noise;
use crate::sim::{Duration, Instant, Slab, Wheel, prefer_huge_pages};

/// What all routers have in common.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub geometry: Geometry,
    pub timing: Timing,
    /// Whether there are trains and lone messages.
    pub takes_shortcuts: bool,
    /// See [`Timing::train_backlog`].
    pub train_backlog: Option<Duration>,
    pub adaptive: bool,
    pub queue_an_axis: bool,
    pub least_chunks: u8,
    /// The tokens of an empty channel.
    pub tokens: i16,
    /// The room that a new packet needs on a dynamic channel.
    pub entry_room: i16,
    pub seed: u64,
    pub noise: Option<Noise>,
    /// By link, then by time.
    pub faults: Vec<LinkFault>,
    /// Whether to count the load on each link.
    pub is_watched: bool,
}

/// Within a shard, nodes are numbered from its first, so all others have numbers past its last.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct Shard {
    pub settings: Settings,
    pub first: u32,
    pub routers: Vec<Router>,
    pub packets: Slab<Packet>,
    pub sources: Slab<Source>,
    /// By transfer. One that is not under way is all zeros.
    pub sinks: Vec<Sink>,
    /// Every shard has each broadcast, under the same number.
    pub broadcasts: Slab<Broadcast>,
    /// The data of each flow under way, from which the CRCs of a damaged packet are computed. Every
    /// shard has a copy. It is empty unless links are noisy or slow.
    pub contents: FxHashMap<FlowKey, Content>,
    /// Routers by when they wake, and trains by when they end. One that was due earlier after all
    /// leaves a stale entry.
    pub wheel: Wheel<u32>,
    pub trains: Trains,
    /// From then on, the packets that have been delivered make no difference to others.
    pub quiet_from: Instant,
    pub steady_state: SteadyState,
    pub totals: Totals,
    pub load: Load,
    /// What has come from outside, to be taken in by the core that runs the shard.
    pub inbox: Vec<Crossing>,
    /// Nothing in the inbox takes effect before this.
    pub inbox_due: Instant,
    pub outbox: Vec<Crossing>,
    pub reports: Vec<Report>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub packets: u64,
    pub hops: u64,
    pub retransmissions: u64,
}

/// Something for a node of another shard, by its number in the whole torus.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crossing {
    pub node: u32,
    /// The queue that it concerns; for tokens, the one that they come from.
    pub queue: u8,
    pub item: Item,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Item {
    Packet(Packet),
    Tokens(i16, Instant),
    Flow(Packet, Source),
}

/// What a shard has to tell.
#[derive(Clone, Copy, Debug)]
pub(super) enum Report {
    Sent {
        flow: u32,
        at: Instant,
    },
    Arrived {
        flow: u32,
        at: Instant,
    },
    Deposit {
        broadcast: u32,
        node: u32,
        at: Instant,
    },
    /// A damaged packet passed both CRCs.
    Corrupted {
        node: u32,
        at: Instant,
    },
}

impl Shard {
    pub(super) fn new(settings: &Settings, nodes: std::ops::Range<u32>) -> Self {
        let (geometry, first) = (settings.geometry, nodes.start);
        let router = |node| {
            let neighbour = |link| geometry.neighbour(node, link).wrapping_sub(first);
            Router::new(geometry.place(node), neighbour, settings.tokens)
        };
        let mut routers = Vec::with_capacity(nodes.len());
        prefer_huge_pages(&routers);
        routers.extend(nodes.map(router));
        Self {
            settings: settings.clone(),
            first,
            steady_state: SteadyState::new(routers.len()),
            load: Load::new(if settings.is_watched { routers.len() } else { 0 }),
            routers,
            packets: Slab::default(),
            sources: Slab::default(),
            sinks: Vec::new(),
            broadcasts: Slab::default(),
            contents: FxHashMap::default(),
            wheel: Wheel::new(settings.timing.window()),
            trains: Trains::default(),
            quiet_from: Instant::START,
            totals: Totals::default(),
            inbox: Vec::new(),
            inbox_due: Instant::NEVER,
            outbox: Vec::new(),
            reports: Vec::new(),
        }
    }

    /// Nothing happens in this shard before this.
    #[inline]
    pub(super) fn earliest(&self) -> Instant {
        self.wheel.earliest().min(self.inbox_due)
    }

    /// About how many things there are to do before `stop`. It is zero only if there are none.
    #[inline]
    pub(super) fn workload(&self, stop: Instant) -> usize {
        let wakes = if self.wheel.earliest() < stop { self.wheel.first_len().max(1) } else { 0 };
        wakes + if self.earliest() < stop { self.inbox.len() } else { 0 }
    }

    #[inline]
    pub(super) fn post(&mut self, crossing: Crossing) {
        let (Item::Packet(Packet { arrival: at, .. })
        | Item::Flow(Packet { arrival: at, .. }, _)
        | Item::Tokens(_, at)) = crossing.item;
        self.inbox_due = self.inbox_due.min(at);
        self.inbox.push(crossing);
    }

    #[cold]
    pub(super) fn export(&mut self, node: u32, queue: usize, item: Item) {
        self.outbox.push(Crossing {
            node: node.wrapping_add(self.first),
            queue: queue as u8,
            item,
        });
    }

    #[inline(never)]
    pub(super) fn empty_inbox(&mut self) {
        let mut inbox = std::mem::take(&mut self.inbox);
        for Crossing { node, queue, item } in inbox.drain(..) {
            let (node, queue) = (node - self.first, queue.into());
            match item {
                Item::Packet(packet) => {
                    let id = self.packets.insert(packet);
                    self.enqueue(node, queue, id);
                }
                Item::Tokens(tokens, at) => self.refund(node, queue, tokens, at),
                Item::Flow(packet, source) => self.open(node, queue, packet, source),
            }
        }
        (self.inbox, self.inbox_due) = (inbox, Instant::NEVER);
    }

    /// Runs the routers that wake before `stop`, in the window that ends at `end`.
    pub(super) fn run_until(&mut self, stop: Instant, end: Instant) {
        if !self.inbox.is_empty() {
            self.empty_inbox();
        }
        while self.wheel.earliest() < stop {
            let first = self.wheel.earliest();
            let (lone, mut many) = match self.wheel.take_lone() {
                Some(node) => (Some(node), Vec::new()),
                None => (None, self.wheel.take()),
            };
            let is_busy = many.len() >= BUSY_WINDOW;
            if is_busy {
                many.sort_unstable();
                many.dedup();
            }
            let nodes = if lone.is_some() { lone.as_slice() } else { &many };
            if !self.trains.is_empty() {
                self.end_trains(nodes, first, end);
            }
            for (index, &node) in nodes.iter().enumerate().filter(|(_, node)| **node < TRAIN) {
                if is_busy {
                    self.prefetch(&nodes[index..]);
                }
                let router = &mut self.routers[node as usize];
                if router.wake < stop {
                    let now = std::mem::replace(&mut router.wake, Instant::NEVER);
                    self.steady_state.touch(node);
                    self.switch(node, now);
                } else if router.wake < end {
                    self.wheel.push(router.wake, node);
                }
            }
            self.wheel.recycle(many);
        }
    }
}
