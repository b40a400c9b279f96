//! How long each link has been busy. It is counted only for a trace or a report.

use super::Torus;
use super::geometry::link_id;
use super::shard::Shard;
use crate::network::LinkLoads;
use crate::sim::{Duration, Instant};

/// One shard's part.
#[derive(Debug, Default)]
pub(super) struct Load {
    /// By node and direction; empty if nobody watches.
    pub busy: Vec<[Duration; 6]>,
    /// What `busy` was for the active routers when the steady state's reference was taken.
    reference: Vec<[Duration; 6]>,
}

impl Load {
    pub(super) fn new(nodes: usize) -> Self {
        Self { busy: vec![[Duration::ZERO; 6]; nodes], reference: Vec::new() }
    }

    pub(super) fn take_reference(&mut self, active: &[u32]) {
        self.reference.clear();
        self.reference.extend(active.iter().filter_map(|&node| self.busy.get(node as usize)));
    }

    /// What has happened since the reference happens that many `times` more.
    pub(super) fn repeat(&mut self, active: &[u32], times: u32) {
        for (&node, before) in active.iter().zip(&self.reference) {
            for (busy, &before) in self.busy[node as usize].iter_mut().zip(before) {
                *busy += (*busy - before) * times.into();
            }
        }
    }
}

impl LinkLoads for Torus {
    fn enable(&mut self) {
        self.settings.is_watched = true;
        self.keep_pace();
    }

    fn read(&self, read: &mut dyn FnMut(usize, Duration, Instant)) {
        for Shard { first, load, routers, .. } in self.shards.iter().map(|shard| &**shard) {
            let links = load.busy.as_flattened().iter().enumerate();
            for (link, &busy) in links.filter(|(_, busy)| **busy > Duration::ZERO) {
                read(link_id(*first, 0) as usize + link, busy, routers[link / 6].free_at[link % 6]);
            }
        }
    }
}
