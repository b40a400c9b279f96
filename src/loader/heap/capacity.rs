//! Whether what the ranks have allocated would fit in the memory of their nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Heaps;
use crate::machine::Machine;
use crate::observe::{Finding, FindingKind};
use crate::runtime::{Options, Run};
use crate::sim::Instant;

impl Heaps {
    /// Adds the warning of [`Self::overfull_node`] to a run, if there is one.
    pub(in crate::loader) fn check_capacity(
        &self,
        run: &mut Run<i32>,
        on: (&Machine, &Options),
        data: usize,
    ) {
        if let Some(warning) = self.overfull_node(on, data, Instant::START + run.elapsed()) {
            run.add_finding(warning, on.1);
        }
    }

    /// A warning about the fullest node, if it is too full. Each rank also has `data` bytes of
    /// variables, and the run has ended `at` that time.
    fn overfull_node(
        &self,
        (machine, options): (&Machine, &Options),
        data: usize,
        at: Instant,
    ) -> Option<Finding> {
        let ranks = 0..self.0.allocators.len() / self.0.each;
        let peaks: Vec<u64> = ranks.map(|rank| (self.of(rank).peak() + data) as u64).collect();
        let memory = machine.core().memory.bytes;
        if peaks.iter().sum::<u64>() <= memory {
            return None;
        }
        let nodes = options.nodes_on(machine).ok()?;
        let (rank, text) = fullest(&peaks, &nodes, memory)?;
        let kind = FindingKind::MemoryExceeded;
        Some(Finding { kind, is_error: false, ranks: vec![rank], call: None, line: None, at, text })
    }
}

/// The largest rank of the fullest node and what to say of it, if that needs more than `memory`.
pub(super) fn fullest(peaks: &[u64], nodes: &[u32], memory: u64) -> Option<(usize, String)> {
    let mut by_node = BTreeMap::<u32, Vec<usize>>::new();
    (0..peaks.len())
        .zip(nodes)
        .for_each(|(rank, &node)| by_node.entry(node).or_default().push(rank));
    let sum = |ranks: &[usize]| ranks.iter().map(|&rank| peaks[rank]).sum::<u64>();
    let ranks = by_node.values().min_by_key(|ranks| (Reverse(sum(ranks)), ranks[0]))?;
    let rank = *ranks.iter().min_by_key(|&&rank| Reverse(peaks[rank]))?;
    let mib = |bytes: u64| bytes.div_ceil(1 << 20);
    let together = match ranks.len() {
        1 => String::new(),
        count => {
            format!(", and the peaks of its node's {count} ranks add up to {} MiB", mib(sum(ranks)))
        }
    };
    let text = format!(
        "it allocated {} MiB at its peak{together}, but a node has {} MiB; use more nodes or a \
         smaller problem",
        mib(peaks[rank]),
        memory >> 20
    );
    (sum(ranks) > memory).then_some((rank, text))
}
