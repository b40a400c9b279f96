//! What short transfers and flows have done to each resource.

use crate::sim::{Duration, Instant};

/// Times are in picoseconds. The tables start as zeroed pages, which take no memory until written.
pub(super) struct Books {
    /// By resource: when it has served the short transfers that have started, and how long they
    /// have taken in all, which wraps around.
    packets: Vec<[u64; 2]>,
    /// By link, how long it has been busy and until when; empty if nobody watches.
    pub loads: Vec<[u64; 2]>,
}

impl Books {
    pub(super) fn new(resources: usize) -> Self {
        Self { packets: vec![[0; 2]; resources], loads: Vec::new() }
    }

    #[inline]
    pub(super) fn backlog(&self, resource: u32, now: Instant) -> Duration {
        Instant::from_picos(self.packets[resource as usize][0]) - now
    }

    #[inline]
    pub(super) fn taken(&self, resource: u32) -> u64 {
        self.packets[resource as usize][1]
    }

    /// Books a resource for a short transfer, and says until when.
    #[inline]
    pub(super) fn book(&mut self, resource: u32, now: Instant, picos: f64) -> Instant {
        let ([free_at, taken], picos) =
            (&mut self.packets[resource as usize], (picos + 0.5) as i64 as u64);
        *free_at = now.as_picos().max(*free_at).saturating_add(picos);
        *taken = taken.wrapping_add(picos);
        Instant::from_picos(*free_at)
    }

    /// Makes the last booking of a resource end later, since flows use it in between.
    pub(super) fn hold(&mut self, resource: u32, picos: f64) -> Instant {
        let [free_at, _] = &mut self.packets[resource as usize];
        *free_at = free_at.saturating_add((picos + 0.5) as u64);
        Instant::from_picos(*free_at)
    }

    #[inline]
    pub(super) fn note_load(&mut self, resource: u32, picos: f64, until: Instant) {
        if let Some([busy, last]) = self.loads.get_mut(resource as usize) {
            (*busy, *last) = (busy.saturating_add(picos as u64), until.as_picos().max(*last));
        }
    }
}
