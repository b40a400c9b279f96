//! Which ranks still use each window.
//!
//! A Rust window is dropped without waiting for the other ranks, so its regions must stay until the
//! last has closed it. That takes no message and no virtual time: it only frees the host's memory,
//! and the NICs' translations.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::memory::Block;
use crate::sim::{WindowId, WorldRank};

#[derive(Default)]
pub(in crate::protocol) struct WindowDirectory {
    windows: FxHashMap<WindowId, Entry>,
    /// The regions of windows that all ranks have closed.
    to_free: Vec<(WorldRank, WindowId)>,
}

#[derive(Default)]
struct Entry {
    members: Vec<WorldRank>,
    closed: usize,
    /// What its regions are parts of, if they share their memory.
    block: Option<Arc<Block>>,
}

impl WindowDirectory {
    pub(super) fn open(&mut self, window: WindowId, rank: WorldRank) {
        self.windows.entry(window).or_default().members.push(rank);
    }

    /// The memory of a shared window. The first rank to ask makes it, if the host has room.
    pub(super) fn block(
        &mut self,
        window: WindowId,
        make: &dyn Fn() -> Option<Arc<Block>>,
    ) -> Option<Arc<Block>> {
        let block = &mut self.windows.get_mut(&window)?.block;
        *block = block.take().or_else(make);
        block.clone()
    }

    pub(super) fn close(&mut self, window: WindowId) {
        let Some(entry) = self.windows.get_mut(&window) else { return };
        entry.closed += 1;
        if entry.closed == entry.members.len() {
            self.to_free.extend(entry.members.iter().map(|&rank| (rank, window)));
            self.windows.remove(&window);
        }
    }

    #[inline]
    pub(in crate::protocol) fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    #[inline]
    pub(in crate::protocol) fn next_to_free(&mut self) -> Option<(WorldRank, WindowId)> {
        self.to_free.pop()
    }
}
