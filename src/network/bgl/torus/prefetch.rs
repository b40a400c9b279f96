//! Fetching into the cache what the next wakes will touch. It changes nothing but the host's time.
//!
//! It guesses without branches, as a wrong guess costs less than a mispredicted branch.

use std::hint::select_unpredictable;
use std::mem::offset_of;

use super::router::{INJECTION, QUEUES, Router};
use super::shard::Shard;
use crate::sim::prefetch_lines;

/// A window of this many wakes is run in the order of the routers, and prefetched.
pub(super) const BUSY_WINDOW: usize = 16;

/// How many wakes ahead each step is taken.
const ROUTER: usize = 4;
const HEADS: usize = 2;
const FLOWS: usize = 1;
/// How many of the heads that ask for an output are fetched.
const RIVALS: usize = 4;

/// Where an element would be in a table that begins with `first`, whether it is there or not.
#[inline(always)]
fn address<T>(first: Option<&T>, index: u32) -> usize {
    let start = first.map_or(0, |first| std::ptr::from_ref(first).addr());
    start.wrapping_add((index as usize).wrapping_mul(size_of::<T>()))
}

/// The first output that a router's wake is for.
#[inline(always)]
fn first_output(router: &Router) -> usize {
    router.due_outputs(router.wake).trailing_zeros() as usize % 8
}

impl Shard {
    /// A wake goes from the router to its packets and neighbours, and from the packets to their
    /// flows. Each step is taken here a few wakes before the next.
    #[inline(always)]
    pub(super) fn prefetch(&self, nodes: &[u32]) {
        let router = |ahead: usize| nodes.get(ahead).and_then(|&it| self.routers.get(it as usize));
        let packet = |id: u32| address(self.packets.get(0), id);
        if let Some(router) = router(ROUTER) {
            prefetch_lines(std::ptr::from_ref(router).addr(), size_of::<Router>() / 64);
        }
        if let Some(router) = router(HEADS) {
            // A link's credits fill one line, and so do its queues.
            let beyond = |link: usize| address(self.routers.first(), router.neighbours[link % 8]);
            let line = |table: usize, link: usize| table + 64 * link;
            let output = first_output(router);
            prefetch_lines(beyond(output), offset_of!(Router, neighbours) / 64);
            prefetch_lines(beyond(output) + line(offset_of!(Router, queues), output), 1);
            let mut wanted = router.wanted[output];
            for _ in 0..RIVALS {
                let queue = wanted.trailing_zeros() as usize % QUEUES;
                prefetch_lines(packet(router.queues[queue].head), 1);
                let sender = beyond((queue / 4) ^ 1);
                prefetch_lines(sender + line(offset_of!(Router, credits), queue / 4), 1);
                let rest = wanted & wanted.wrapping_sub(1);
                wanted = select_unpredictable(rest == 0, wanted, rest);
            }
        }
        if let Some(router) = router(FLOWS) {
            let wanted = router.wanted[first_output(router)];
            for queue in [wanted.trailing_zeros() as usize % QUEUES, (wanted | 1).ilog2() as usize]
            {
                if let Some(head) = self.packets.get(router.queues[queue].head) {
                    let source = address(self.sources.get(0), head.index);
                    let sink = address(self.sinks.first(), head.flow);
                    prefetch_lines(packet(head.next), 1);
                    prefetch_lines(select_unpredictable(queue >= INJECTION, source, sink), 1);
                }
            }
        }
    }
}
