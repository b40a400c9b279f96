//! What the user asks of a benchmark, and the checks of it.

use midplane::{Algorithm, Error, Machine, Result};

use super::{Method, Pattern, Summand};
use crate::apps::{host, name_of};

/// Which algorithms to set side by side.
#[derive(Clone, Debug)]
pub enum Algorithms {
    /// Each one that can do the job on the machine.
    All,
    /// These, where `auto` stands for the library's pick.
    Named(Vec<String>),
}

/// What the user asks for. Whatever is left empty gets a default.
pub struct Request {
    pub pattern: Pattern,
    pub sizes: Vec<usize>,
    pub iterations: Option<u64>,
    pub peer: Option<usize>,
    pub algorithms: Algorithms,
    pub method: Method,
    /// Whether [`Method::Osu`] makes a call before those that it times.
    pub warms_up: bool,
    pub summand: Option<Summand>,
    /// Whether to leave out the data.
    pub timing_only: bool,
}

impl Request {
    /// Rank 0's partner, in a pattern that has one.
    pub(super) fn peer(&self, ranks: usize) -> Result<usize> {
        let needs_two =
            self.pattern.has_peer() || self.pattern.has_pairs() || self.pattern.is_fan();
        match (self.pattern.has_peer(), self.peer.unwrap_or(1)) {
            _ if needs_two && ranks < 2 => refuse(
                "this pattern needs two ranks and this machine has one; try --machine bgl:2x1x1",
            ),
            (true, peer) if peer == 0 || peer >= ranks => refuse(format!(
                "--peer cannot be {peer}; rank 0 can play against ranks 1 to {}",
                ranks - 1
            )),
            (true, peer) => Ok(peer),
            _ if self.peer.is_some() => refuse(
                "only pingpong and the other patterns of two ranks have a peer; leave --peer out",
            ),
            _ => Ok(0),
        }
    }

    /// The algorithm to force in each row of a size.
    pub(super) fn forced(&self, machine: &Machine) -> Result<Vec<Option<Algorithm>>> {
        let known = self.pattern.collective().map_or(&[][..], |collective| collective.algorithms());
        let names = match &self.algorithms {
            Algorithms::All if known.is_empty() => return Ok(vec![None]),
            Algorithms::All => {
                // An attempt that is refused still takes time, so one that must be is not made.
                let shares_nodes = (2..machine.ranks()).contains(&machine.topology().nodes());
                let may_run = |it: &Algorithm| shares_nodes || *it != Algorithm::Hierarchical;
                return Ok(known.iter().copied().filter(may_run).map(Some).collect());
            }
            Algorithms::Named(names) => names,
        };
        let find = |name: &String| {
            let name = name.trim();
            match known.iter().find(|&known| name.parse().is_ok_and(|it: Algorithm| it == *known)) {
                Some(&algorithm) => Ok(Some(algorithm)),
                None if name.eq_ignore_ascii_case("auto") => Ok(None),
                None if known.is_empty() => {
                    refuse("this pattern has no algorithms to choose from; leave --algorithm out")
                }
                None => refuse(format!(
                    "this pattern has no algorithm {name:?}; use `all` alone, or any of auto, {}",
                    known.iter().map(Algorithm::to_string).collect::<Vec<_>>().join(", ")
                )),
            }
        };
        names.iter().map(find).collect()
    }

    /// The sizes to sweep, once the host is known to have room for each.
    pub(super) fn sizes(
        &self,
        machine: &Machine,
        forced: &[Option<Algorithm>],
    ) -> Result<Vec<usize>> {
        let sizes = match &self.sizes[..] {
            [] => self.pattern.default_sizes(machine),
            sizes => sizes.to_vec(),
        };
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let summand = self.summand.unwrap_or_default();
        let unaligned = sizes.iter().find(|bytes| !bytes.is_multiple_of(summand.bytes()));
        match (self.pattern, unaligned) {
            (Pattern::Barrier, _) if largest > 0 => {
                return refuse("a barrier carries no data; leave --bytes out");
            }
            (Pattern::Put, _) if sizes.contains(&0) => {
                return refuse("the target cannot see a put of no bytes; use --bytes 1 or more");
            }
            (pattern, _) if pattern.is_atomic() && sizes.iter().any(|&bytes| bytes != 8) => {
                return refuse("this pattern works on one number of 8 bytes; leave --bytes out");
            }
            (pattern, Some(bytes)) if pattern.is_sum() => {
                let (name, size) = (name_of(&summand), summand.bytes());
                return refuse(format!(
                    "this pattern sums numbers of type {name}, so --bytes cannot be {bytes}; use \
                     a multiple of {size}"
                ));
            }
            (pattern, _) if self.summand.is_some() && !pattern.is_sum() => {
                return refuse("this pattern sums no vectors; leave --type out");
            }
            _ if self.pattern.is_io() && machine.io_nodes() == 0 => {
                return refuse(format!("{machine} has no I/O nodes; try --machine bgl:8x8x8"));
            }
            _ => {}
        }
        // Of `all`, one that does not fit is skipped.
        let required = if matches!(self.algorithms, Algorithms::All) { &[None] } else { forced };
        required
            .iter()
            .try_for_each(|&forced| self.require_host_memory(largest, forced, machine))?;
        let buffers = largest as f64 * self.pattern.buffers(machine.ranks()) as f64;
        host::require_rank_memory(machine, buffers, "this pattern", "choose fewer --bytes")?;
        Ok(sizes)
    }

    pub(super) fn require_host_memory(
        &self,
        bytes: usize,
        forced: Option<Algorithm>,
        machine: &Machine,
    ) -> Result<()> {
        let (ranks, can_be_dry) = (machine.ranks(), self.pattern.has_dry_run());
        let (held, advice) = match (can_be_dry, self.timing_only) {
            (true, true) => (0, "choose a smaller --machine"),
            (true, false) => {
                (bytes, "add --timing-only, or choose fewer --bytes or a smaller --machine")
            }
            (false, _) => (bytes, "choose fewer --bytes or a smaller --machine"),
        };
        host::require_memory(
            self.pattern.host_bytes(held, ranks) + self.pattern.host_records(forced, ranks),
            &format!("this pattern, with {bytes} bytes on {ranks} ranks,"),
            advice,
        )
    }
}

fn refuse<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Config(problem.into()))
}
