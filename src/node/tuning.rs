//! What a family of machines tells the MPI library, so that it can tune its collectives.

use crate::sim::Duration;

/// The figures by which collective algorithms are chosen and paced. The defaults suit a network
/// with one link at each node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CollectiveTuning {
    /// What floating-point numbers cost on a combining network that knows only integers.
    pub integer_tree: Option<IntegerTree>,
    /// About how many links a rank uses when it talks to many others at once.
    pub links_in_use: f64,
    /// The most sends and receives that a rank keeps in flight: enough to load all its links.
    pub window: usize,
    /// The window in an all-to-all of long blocks. There the links are the limit, and only a mix of
    /// nearly all peers loads them evenly.
    pub wide_window: usize,
    /// Blocks are long from this many bytes, on average.
    pub long_block: usize,
    /// Ends the message "the algorithm `multicast` cannot run, as".
    pub no_multicast: &'static str,
    /// The most that a combining network takes in one call, if it serves only short ones. Its team
    /// offers `Team::TREE` all the same, and longer calls run in software.
    pub tree_limit: Option<TreeLimit>,
    /// How many NICs the ranks of a node share.
    pub nics: u32,
    /// How many of them carry one message of `stripe_from` bytes or more.
    pub rails: u32,
    pub stripe_from: usize,
    /// About how long a NIC is busy with a short message, in nanoseconds.
    pub nic_gap_nanos: f64,
    /// The bytes that a NIC takes from one message before the next has a turn.
    pub nic_packet: usize,
    /// Where a pair of nodes has only one route, a long message that waits for a link holds up those
    /// behind it. In an all-to-all, each link of a route then adds about this share of its time.
    pub head_of_line: Option<f64>,
    pub shared_bus: Option<SharedBus>,
    pub node: NodePath,
}

/// A combining network that knows only integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct IntegerTree {
    /// Turning one floating-point number into an integer, or back.
    pub conversion: Duration,
    /// The bytes of each number in the two passes of a sum: its exponent, and then its mantissa.
    pub float_sum_bytes: [usize; 2],
}

/// A bus between a host and its NIC that both directions share, one whole packet at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SharedBus {
    /// The host's writing of a command, which can carry `inline` bytes.
    pub command: Duration,
    pub inline: usize,
    /// Setting up a DMA transfer.
    pub burst: Duration,
    pub packet_bytes: usize,
}

impl SharedBus {
    /// What a message of that length takes beyond its bytes, in the mean of its two ends.
    pub(crate) fn setup(&self, length: usize) -> Duration {
        (self.command + self.burst * if length > self.inline { 2 } else { 1 }) / 2
    }
}

/// About what a message takes within a node, without the software.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NodePath {
    pub latency_nanos: f64,
    /// Between one pair of ranks.
    pub picos_a_byte: f64,
    /// Of the node's memory, if all pairs share its bandwidth; or else zero.
    pub memory_picos_a_byte: f64,
}

/// The longest calls that a combining network serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TreeLimit {
    /// The elements of a reduction of floating-point numbers.
    pub floats: usize,
    /// The elements of a reduction of integers.
    pub integers: usize,
    /// The bytes of any call.
    pub bytes: usize,
}

impl Default for CollectiveTuning {
    fn default() -> Self {
        Self {
            integer_tree: None,
            links_in_use: 1.0,
            window: 48,
            wide_window: 4096,
            long_block: 512,
            no_multicast: "no multicast covers this communicator's nodes",
            tree_limit: None,
            nics: 1,
            rails: 1,
            stripe_from: usize::MAX,
            nic_gap_nanos: 20.0,
            nic_packet: 0,
            head_of_line: None,
            shared_bus: None,
            node: NodePath { latency_nanos: 200.0, picos_a_byte: 100.0, memory_picos_a_byte: 0.0 },
        }
    }
}
