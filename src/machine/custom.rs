//! Machines whose network a user models.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use super::Provenance::Assumed;
use super::draft::Draft;
use super::family::Family;
use super::hardware::{self, Figure};
use super::settings::{Settings, Spec};
use super::units::Unit::{MegabytesASecond, Nanoseconds};
use super::{Located, Machine, Problem, number, quoted, software};
use crate::error::{Error, Result};
use crate::network::custom::{Custom, NetworkModel};
use crate::network::{DirectIo, Layout, Network, Setup, Topology};
use crate::node::{Node, Processors};

const MOST_RANKS_A_NODE: u32 = 1024;
/// As many as the largest machine that is built in.
const MOST_RANKS: usize = 1 << 21;

static TABLE: LazyLock<Vec<Spec>> = LazyLock::new(|| hardware::table(NODE, OWN));

const NODE: &[Figure] = &[
    ("node.clock", 2000.0, Assumed),
    ("node.flops", 16.0, Assumed),
    ("node.memory_bandwidth", 20_000.0, Assumed),
    ("core.vector", 16.0, Assumed),
    ("memory.core_bandwidth", 12_000.0, Assumed),
];

#[rustfmt::skip]
const OWN: &[Spec] = &[
    Spec::new("io.link", (1000.0, MegabytesASecond), 1.0..=1e5, Assumed,
        "a node's own link to the file server, each way"),
    Spec::new("io.latency", (50_000.0, Nanoseconds), 1.0..=1e9, Assumed,
        "from a node to the file server, or back"),

    software::SEND_CALL.at(200.0),
    software::RECEIVE_CALL.at(100.0),
    software::OFFLOAD_CALL.at(200.0),
    software::FINISH.at(100.0),
    software::POLL.at(50.0),
    software::MOVER_SEND.at(200.0),
    software::MOVER_RECEIVE.at(200.0),
    software::EAGER_LIMIT.at(2048.0),
    software::ENVELOPE,
];

type Factory = dyn Fn(&Topology, u64) -> Box<dyn NetworkModel> + Send + Sync;

struct CustomFamily {
    name: String,
    topology: Topology,
    ranks_a_node: u32,
    /// `Machine` is promised to be unwind safe. Each run gets a new model, so a panic in one run
    /// leaves nothing of ours broken for the next.
    factory: AssertUnwindSafe<Box<Factory>>,
}

impl Machine {
    /// A machine with a network of the caller's own. `topology` says where its links lead, and the
    /// [`NetworkModel`] says when transfers cross them. `model` gets the topology and the run's
    /// seed, and makes an idle network for each run.
    ///
    /// `text` is a name, and then options as in any machine's text: `ppn=N` for the ranks on each
    /// node, `bare`, and the [`parameters`](Self::parameters) of a node's hardware, `io.*` and
    /// `software.*`, whose defaults are assumed. The machine prints as that text, which does not
    /// parse back.
    ///
    /// All of MPI works on it. Collectives and RMA run in software, each node has a link of its own
    /// to the file server, and a run with a [`Fault`](crate::Fault) is refused.
    ///
    /// ```
    /// use midplane::custom::{NetworkModel, Reporter, Transfer};
    /// use midplane::topology::Topology;
    /// use midplane::{Duration, Instant, Machine, Op};
    ///
    /// /// Stores and forwards whole messages, at 1 GB/s and with 50 ns a hop.
    /// struct StoreAndForward {
    ///     topology: Topology,
    ///     free: Vec<Instant>,
    /// }
    ///
    /// impl NetworkModel for StoreAndForward {
    ///     fn send(&mut self, mut now: Instant, transfer: Transfer, reporter: &mut Reporter) {
    ///         for link in self.topology.route(transfer.from, transfer.to).unwrap() {
    ///             let start = now.max(self.free[link]);
    ///             self.free[link] = start + Duration::from_nanos(transfer.bytes as u64);
    ///             reporter.link_busy(link, start, self.free[link]);
    ///             now = self.free[link] + Duration::from_nanos(50);
    ///         }
    ///         reporter.arrived(transfer, now);
    ///     }
    ///
    ///     fn idle_time(&self, from: usize, to: usize, bytes: usize) -> Duration {
    ///         let hops = self.topology.distance(from, to).unwrap();
    ///         Duration::from_nanos((hops * (bytes + 50)) as u64)
    ///     }
    /// }
    ///
    /// let hypercube = Topology::mesh(&[2, 2, 2, 2])?;
    /// let machine = Machine::custom("hypercube,ppn=2", hypercube, |topology, _seed| {
    ///     let free = vec![Instant::START; topology.links()];
    ///     StoreAndForward { topology: topology.clone(), free }
    /// })?;
    /// let run = machine.run(|world| {
    ///     let mut sum = [1];
    ///     world.allreduce(&mut sum, Op::Sum).map(|()| sum[0])
    /// })?;
    /// assert_eq!(run.results(), [32; 32]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the text has no name or a bad option, or the machine would have over 2,097,152 ranks.
    pub fn custom<M: NetworkModel + 'static>(
        text: &str,
        topology: Topology,
        model: impl Fn(&Topology, u64) -> M + Send + Sync + 'static,
    ) -> Result<Self> {
        from_text(text, topology, Box::new(move |topology, seed| Box::new(model(topology, seed))))
            .map_err(|problem| Error::Config(format!("bad machine {}: {problem}", quoted(text))))
    }
}

fn from_text(text: &str, topology: Topology, factory: Box<Factory>) -> Result<Machine, Problem> {
    let (name, options) = text.split_once(',').unwrap_or((text, ""));
    let name = name.trim().to_owned();
    if name.is_empty() || name.contains(|c: char| c.is_control() || c == '=') {
        return Err("begin with a name, as in crossbar or crossbar,ppn=2".into());
    }
    let family =
        CustomFamily { name, topology, ranks_a_node: 1, factory: AssertUnwindSafe(factory) };
    let draft = Draft::new(family, Settings::new(&TABLE, "assumed")).with_options(options)?;
    draft.finish().map_err(|located| located.problem)
}

impl Family for CustomFamily {
    fn text(&self) -> String {
        match self.ranks_a_node {
            1 => self.name.clone(),
            ranks => format!("{},ppn={ranks}", self.name),
        }
    }

    fn options(&self) -> &'static str {
        "ppn=N"
    }

    fn set_option(&mut self, name: &str, value: Option<&str>) -> Result<bool, Problem> {
        if name == "ppn" {
            self.ranks_a_node = number(name, value.unwrap_or_default(), 1..=MOST_RANKS_A_NODE)?;
        }
        Ok(name == "ppn")
    }

    fn finish(&mut self, _: &Settings) -> Result<Topology, Located> {
        match self.topology.nodes() * self.ranks_a_node as usize {
            ranks if ranks > MOST_RANKS => {
                Err(format!("that is {ranks} ranks, and the most is {MOST_RANKS}; lower ppn")
                    .into())
            }
            _ => Ok(self.topology.clone()),
        }
    }

    fn node(&self, settings: &Settings, _: Option<&Processors>) -> Node {
        Node::new(self.ranks_a_node, software::costs(settings))
    }

    fn network(&self, settings: &Settings, _: &Layout, setup: &Setup) -> Result<Box<dyn Network>> {
        let model = (self.factory.0)(&self.topology, setup.seed);
        let (rate, latency) = (settings.bandwidth("io.link"), settings.duration("io.latency"));
        let io = DirectIo::new(self.topology.nodes(), rate, latency);
        Ok(Box::new(Custom::new(&self.name, model, &self.topology, io)))
    }

    fn has_flows(&self) -> bool {
        false
    }

    fn io_nodes(&self, _: &Settings) -> usize {
        self.topology.nodes()
    }

    fn ranks_option(&self, ranks: usize) -> Option<String> {
        Some(format!("ppn={ranks}"))
    }

    fn is_described_by_text(&self) -> bool {
        false
    }
}
