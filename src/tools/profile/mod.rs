//! Why a run is slow: its trace, its critical path, and its report.
//!
//! [`Options::trace`](crate::Options::trace) and [`Options::report`](crate::Options::report) write
//! the files. With a report, [`Run::profile`](crate::Run::profile) also gives its figures.

// Each rank's `recorder` sends batches of entries to the `writer` thread. That encodes the `trace`
// as they come, and has `aggregate` add them up. At the end, the totals and the `critical_path`
// make a `Profile`, from which come the `bottlenecks` and the `page`. Both outputs divide each
// stretch of computation among `spots`, which `computation` sums by function and by line.

mod aggregate;
mod bottlenecks;
mod calls;
mod computation;
mod critical_path;
#[cfg(feature = "hybrid")]
mod hybrid;
mod page;
mod perfetto;
mod protobuf;
mod ranks;
mod recorder;
mod spots;
mod stacks;
mod stretches;
mod trace;
mod writer;

use std::fmt;
use std::sync::Arc;

pub use bottlenecks::Verdict;
pub use computation::{Bound, ComputeTime, Hotspot};
pub use page::{Curves, Page};
pub use ranks::Ranks;
pub(crate) use recorder::record;
pub(crate) use writer::{OutputFiles, Writer};

use crate::network::NetworkMode;
use crate::network::Topology;
use crate::observe::{Compute, Counters};
use crate::sim::{Duration, WorldRank};

/// What the trace and the report need to know about a run before it starts.
#[derive(Clone, Debug)]
pub(crate) struct RunInfo {
    pub machine: String,
    pub compute: Compute,
    pub network: NetworkMode,
    /// Says so if the times of computation are an estimate for another processor.
    pub estimate: Option<&'static str>,
    /// Says so if the ranks share their memory.
    pub fold_warning: Option<String>,
    /// The node of each rank.
    pub nodes: Vec<u32>,
    /// Present if the network reports the load on its links.
    pub links: Option<Topology>,
    /// From this length on, a message's bytes take longer than its fixed costs.
    pub long_message: usize,
}

/// The figures of a run's report.
#[derive(Clone)]
pub struct Profile {
    run: RunInfo,
    elapsed: Duration,
    failure: Option<String>,
    counters: Counters,
    splits: Vec<Split>,
    shares: Vec<Share>,
    computation: computation::Computation,
    path: critical_path::CriticalPath,
    matrix: aggregate::Matrix,
    /// How long each link was busy.
    busy: Vec<Duration>,
    regions: Vec<Region>,
}

/// One rank's time, from the start of the run until it returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// Its computation, as the mode of the run charges it.
    pub computing: Duration,
    /// It was blocked, and another rank had yet to do its part.
    pub waiting: Duration,
    /// It was blocked, and only the machine had work left: a message, a collective or a file call.
    pub transfer: Duration,
    /// The cost of its calls themselves.
    pub library: Duration,
}

/// What the critical path spends time on. It never waits: it passes to the rank that is late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Spent {
    /// Computation, as the mode of the run charges it.
    Computing,
    /// The cost of calls themselves.
    Library,
    /// Transfers so short that their fixed costs outweigh their bytes.
    Latency,
    /// Longer transfers.
    Bandwidth,
    /// File calls and printing.
    Files,
}

impl Spent {
    const ALL: [Self; 5] =
        [Self::Computing, Self::Library, Self::Latency, Self::Bandwidth, Self::Files];
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            ["computing", "library", "short transfers", "long transfers", "files"][*self as usize],
        )
    }
}

/// All the time of one kind that the critical path spends in one call of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// What the time is spent on.
    pub spent: Spent,
    /// The call's name; empty between calls. A transfer counts for the call that waits for it.
    pub call: &'static str,
    /// Its file and line, where known.
    pub place: Option<String>,
    /// The innermost [`region`](crate::Comm::region) around it.
    pub region: Option<String>,
    /// Its length in all.
    pub time: Duration,
    /// How many separate pieces of the path it is made of.
    pub pieces: u64,
}

/// The visits of all ranks to the regions of one name.
#[derive(Clone, Debug, Default)]
struct Region {
    name: Arc<str>,
    visits: u64,
    seconds: f64,
    /// The longest visit, with its rank.
    longest: (Duration, WorldRank),
}

impl Profile {
    /// Where each rank's time went, in rank order.
    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// The chain of work and transfers that the run's end had to wait for, longest share first.
    /// The shares add up to the run's time.
    pub fn critical_path(&self) -> &[Share] {
        &self.shares
    }

    /// How much of the critical path is each rank's computing, in rank order.
    pub fn critical_computing(&self) -> &[Duration] {
        &self.path.computing
    }

    /// How computation was charged.
    pub fn compute(&self) -> Compute {
        self.run.compute
    }

    /// Computation by function. Each library function that a function calls is listed apart from it.
    /// The longest comes first, by the greater of its two times.
    pub fn functions(&self) -> &[Hotspot] {
        &self.computation.functions
    }

    /// Computation by source line, in the same order. Code that was inlined counts for its own
    /// function and line, and declared work for the line that declares it.
    pub fn lines(&self) -> &[Hotspot] {
        &self.computation.lines
    }

    /// The links that carried a packet, busiest first: where from and to, and for how long.
    pub fn links(&self) -> impl Iterator<Item = (String, Duration)> {
        let name = |link| Some((self.run.links.as_ref()?.link_name(link), self.busy[link]));
        self.busiest().into_iter().filter_map(name)
    }

    /// The links that carried a packet, busiest first.
    fn busiest(&self) -> Vec<usize> {
        let used = (0..self.busy.len()).filter(|&link| self.busy[link] > Duration::ZERO);
        let mut links: Vec<usize> = used.collect();
        links.sort_by_key(|&link| std::cmp::Reverse(self.busy[link]));
        links
    }

    /// The time of that kind on the critical path.
    fn on_path(&self, spent: Spent) -> Duration {
        self.shares.iter().filter(|share| share.spent == spent).map(|share| share.time).sum()
    }

    /// A time as a fraction of the run's.
    fn fraction(&self, time: Duration) -> f64 {
        time.as_picos() as f64 / self.elapsed.as_picos().max(1) as f64
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").field("elapsed", &self.elapsed).finish_non_exhaustive()
    }
}
