//! A machine's point-to-point network by itself, with no ranks and no MPI.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use super::{Options, host};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::network::{Notice, Token, Transfer};
use crate::node::Interconnect;
use crate::observe::{Counters, Watch};
use crate::sim::{Instant, Slab, WorkerPool, WorldRank};

/// The most bytes of one send. Noisy links need them in the host's memory.
const LONGEST: usize = 1 << 30;

/// Raw packets: a machine's point-to-point network, driven from one loop.
///
/// Packets carry no envelope, and nothing is matched or put in order. The only software that
/// they pay for is the writing and reading of each packet, which `bare` makes free. Endpoints are
/// numbered as ranks are.
///
/// ```
/// use midplane::{Machine, Options};
///
/// let mut network = "bgl:8x8x8,bare".parse::<Machine>()?.network(&Options::new())?;
/// network.send(0, 3, 16)?; // from, to, bytes
/// network.send(0, 8, 16)?;
/// let near = network.next_delivery()?.unwrap();
/// let far = network.next_delivery()?.unwrap();
/// assert_eq!((near.to, far.to), (8, 3));
/// assert_eq!((far.arrived - near.arrived).to_string(), "200.000 ns"); // two more hops
/// assert_eq!(network.next_delivery()?, None);
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Network {
    fabric: Interconnect,
    endpoints: usize,
    now: Instant,
    sends: u64,
    under_way: Slab<Delivery>,
    /// The arrivals that are certain: when, of which send, and its record.
    arrivals: BinaryHeap<Reverse<(Instant, u64, u32)>>,
    notices: Vec<Notice>,
    watch: Watch,
    /// When a part dies, and its name. The clock cannot pass that.
    death: Option<(Instant, String)>,
}

/// What one [`Network::send`] sent has all come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// How many sends came before that one.
    pub number: u64,
    /// The endpoint that sent it.
    pub from: usize,
    /// The endpoint that has it.
    pub to: usize,
    /// Its payload.
    pub bytes: usize,
    /// When it was sent. It may then have waited to enter the network.
    pub sent: Instant,
    /// When its last byte was in the receiver's memory.
    pub arrived: Instant,
}

impl Machine {
    /// The machine's idle network, for raw packets. Of the options it takes the seed, the map,
    /// the faults, the model of the network, the watch and `packet_runs`.
    pub fn network(&self, options: &Options) -> Result<Network> {
        host::check_memory(self.ranks(), self.host_bytes())?;
        let setup = options.network_setup(WorkerPool::default());
        let layout = self.layout(options.map.as_ref(), self.ranks(), options.seed)?;
        let mut fabric = self.below_mpi().build(layout, &setup)?;
        fabric.network.keep_pace();
        Ok(Network {
            death: fabric.first_death(),
            fabric,
            endpoints: self.ranks(),
            now: Instant::START,
            sends: 0,
            under_way: Slab::default(),
            arrivals: BinaryHeap::new(),
            notices: Vec::new(),
            watch: options.watch.clone().unwrap_or_default(),
        })
    }
}

impl Network {
    /// The network's clock. Only waiting for a delivery moves it.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// An endpoint's node in the machine's [`topology`](Machine::topology); `None` if there is no
    /// such endpoint.
    pub fn node(&self, endpoint: usize) -> Option<usize> {
        (endpoint < self.endpoints)
            .then(|| self.fabric.node(WorldRank::new(endpoint as u32)).index())
    }

    /// The group of the system that an endpoint is in: its dragonfly group, its pod, or its Tofu
    /// unit. A system without groups is group 0. `None` if there is no such endpoint.
    pub fn group(&self, endpoint: usize) -> Option<usize> {
        let topology = self.fabric.layout().topology();
        Some(topology.group_of(topology.system_node(self.node(endpoint)? as u32)) as usize)
    }

    /// Sends `bytes`, at most 1 GiB, in as few packets as hold them, and gives the send's
    /// [`number`](Delivery::number). Packets wait at their source for as long as they must.
    pub fn send(&mut self, from: usize, to: usize, bytes: usize) -> Result<u64> {
        let refuse = |problem| Err(Error::InvalidArgument { call: "send", problem });
        if from.max(to) >= self.endpoints {
            let (wrong, last) = (from.max(to), self.endpoints - 1);
            return refuse(format!("there is no endpoint {wrong}; this network has 0 to {last}"));
        } else if from == to {
            return refuse(format!("endpoint {from} cannot send to itself; choose another"));
        } else if bytes > LONGEST {
            return refuse(format!("{bytes} bytes are more than 1 GiB; send them in pieces"));
        }
        let (number, now) = (self.sends, self.now);
        self.sends += 1;
        let (sender, receiver) = (WorldRank::new(from as u32), WorldRank::new(to as u32));
        let delivery = Delivery { number, from, to, bytes, sent: now, arrived: now };
        let transfer = Transfer {
            from: self.fabric.node(sender),
            to: self.fabric.node(receiver),
            receiver,
            length: bytes,
            payload: self.fabric.reads_payload().then(|| vec![0; bytes].into()),
            urgent: false,
            report_sent: false,
            identity: number,
            token: Token { sender, entry: self.under_way.insert(delivery) },
        };
        self.fabric.send(now, transfer, None, &mut self.notices);
        self.take_notices().map(|()| number)
    }

    /// Moves the clock to the next delivery, and gives it; `None` if nothing is under way.
    pub fn next_delivery(&mut self) -> Result<Option<Delivery>> {
        self.advance(Instant::NEVER)
    }

    /// Moves the clock to the next delivery, and gives it. If nothing comes by `limit`, it moves the
    /// clock there and gives `None`.
    pub fn next_delivery_by(&mut self, limit: Instant) -> Result<Option<Delivery>> {
        let delivery = self.advance(limit)?;
        if delivery.is_none() {
            self.now = self.now.max(limit);
        }
        Ok(delivery)
    }

    /// Totals of packets, hops and retransmissions so far.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.fabric.network.count(&mut counters);
        counters
    }

    fn advance(&mut self, limit: Instant) -> Result<Option<Delivery>> {
        loop {
            let first = self.arrivals.peek().map_or(Instant::NEVER, |entry| entry.0.0);
            let (due, stop) = (self.fabric.network.due(), first.min(limit));
            if due > stop || due == Instant::NEVER {
                if let Some((at, part)) = &self.death
                    && *at < stop
                    && stop < Instant::NEVER
                {
                    return Err(Error::Died { part: part.clone(), at: *at });
                }
                let entry = if first <= limit { self.arrivals.pop() } else { None };
                return Ok(entry.map(|Reverse((arrived, _, record))| {
                    self.now = arrived;
                    self.under_way.free(record);
                    Delivery { arrived, ..self.under_way[record] }
                }));
            }
            if self.watch.reach(due) {
                return Err(Error::Interrupted { at: due });
            }
            self.fabric.network.advance(stop, &mut self.notices);
            self.take_notices()?;
        }
    }

    fn take_notices(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for notice in self.notices.drain(..) {
            match notice {
                Notice::Arrived { token, at } => {
                    self.arrivals.push(Reverse((
                        at,
                        self.under_way[token.entry].number,
                        token.entry,
                    )));
                }
                Notice::Failed { problem, .. } => {
                    outcome = outcome.and(Err(Error::Hardware(problem)));
                }
                _ => {}
            }
        }
        outcome
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("endpoints", &self.endpoints)
            .field("now", &self.now)
            .finish_non_exhaustive()
    }
}
