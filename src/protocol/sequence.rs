//! Sequence numbers. Packets overtake one another, and messages must not (MPI 4.1, section 3.5).

use rustc_hash::FxHashMap;

use crate::sim::{WorldRank, prefetch_start};

/// This many peers are found without hashing, which covers the six faces of a halo.
const NEAR: usize = 6;

/// A dense table for this many ranks is a page, and is worth that once there are a few dozen peers.
const SMALL: usize = 512;

/// One rank's ends of ordered streams, one for each peer that it has ever talked to.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Sequencer<T> {
    near: [Option<(WorldRank, Counts)>; NEAR],
    /// What has overtaken something, by its sender and number.
    early: Option<Box<FxHashMap<(WorldRank, u32), T>>>,
    far: FxHashMap<WorldRank, Counts>,
    /// By rank. It takes over from `far` when that has most ranks, as after an all-to-all.
    dense: Vec<Counts>,
}

/// Both wrap around.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    sent: u32,
    received: u32,
}

impl<T> Default for Sequencer<T> {
    fn default() -> Self {
        Self { near: [None; NEAR], early: None, far: FxHashMap::default(), dense: Vec::new() }
    }
}

impl<T> Sequencer<T> {
    #[inline]
    fn counts(&mut self, peer: WorldRank) -> &mut Counts {
        let Self { near, far, dense, .. } = self;
        if let Some(entry) = near.iter_mut().find(|entry| entry.is_none_or(|(own, _)| own == peer))
        {
            return &mut entry.get_or_insert((peer, Counts::default())).1;
        }
        if peer.index() >= dense.len() && far.len() == far.capacity() && !far.contains_key(&peer) {
            make_dense(far, dense);
        }
        dense.get_mut(peer.index()).unwrap_or_else(|| far.entry(peer).or_default())
    }

    /// Prefetches a peer's counts, if they are in the dense table.
    #[inline(always)]
    pub(super) fn prefetch(&self, peer: WorldRank) {
        self.dense.get(peer.index()).map(std::slice::from_ref).map(prefetch_start);
    }

    /// The number for the next thing that is sent to `peer`.
    #[inline]
    pub(super) fn next_to(&mut self, peer: WorldRank) -> u32 {
        let sent = &mut self.counts(peer).sent;
        std::mem::replace(sent, sent.wrapping_add(1))
    }

    /// Whether `sequence` is next from `peer`. If so it counts as taken; if not, [`Self::hold`] it.
    #[inline]
    pub(super) fn admit(&mut self, peer: WorldRank, sequence: u32) -> bool {
        let received = &mut self.counts(peer).received;
        let is_next = *received == sequence;
        *received = received.wrapping_add(is_next.into());
        is_next
    }

    #[inline(never)]
    pub(super) fn hold(&mut self, peer: WorldRank, sequence: u32, item: T) {
        self.early.get_or_insert_default().insert((peer, sequence), item);
    }

    /// Takes what is next from `peer`, if that has been held.
    #[inline]
    pub(super) fn release(&mut self, peer: WorldRank) -> Option<T> {
        if self.early.as_ref()?.is_empty() {
            return None;
        }
        let next = self.counts(peer).received;
        let item = self.early.as_mut()?.remove(&(peer, next))?;
        self.admit(peer, next);
        Some(item)
    }
}

/// Moves a full hash table into `dense`, if that is small, or takes less memory than doubling the table.
#[cold]
fn make_dense(far: &mut FxHashMap<WorldRank, Counts>, dense: &mut Vec<Counts>) {
    let ranks = far.keys().max().map_or(dense.len(), |last| last.index() + 1);
    if ranks - dense.len() <= (3 * far.len()).max(if far.len() > 24 { SMALL } else { 0 }) {
        dense.reserve_exact(ranks - dense.len());
        dense.resize(ranks, Counts::default());
        std::mem::take(far).into_iter().for_each(|(peer, counts)| dense[peer.index()] = counts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn shuffled_streams_come_out_in_the_order_of_sending() {
        let (mut sender, mut receiver) = (Sequencer::<()>::default(), Sequencer::default());
        let peer = |step: u64| WorldRank::new(hashed_random(1, [step]) as u32 % 20);
        let mut items: Vec<_> = (0..2000).map(|n| (peer(n), sender.next_to(peer(n)), n)).collect();
        items.sort_by_key(|&(.., step)| step + hashed_random(2, [step]) % 300);
        let (mut taken, mut held) = (vec![Vec::new(); 20], 0);
        for (peer, sequence, step) in items {
            if receiver.admit(peer, sequence) {
                taken[peer.index()].push(step);
                taken[peer.index()].extend(std::iter::from_fn(|| receiver.release(peer)));
            } else {
                receiver.hold(peer, sequence, step);
                held += 1;
            }
        }
        assert!(held > 500 && taken.iter().all(|steps| steps.is_sorted()));
        assert_eq!(taken.concat().len(), 2000);
    }

    #[test]
    fn counts_survive_the_move_to_a_dense_table_which_only_many_peers_cause() {
        for (peers, stride) in [(4096, 1), (64, 1000)] {
            let mut order = Sequencer::<()>::default();
            for (round, step) in (0..3).flat_map(|round| (0..peers).map(move |step| (round, step)))
            {
                assert_eq!(order.next_to(WorldRank::new(step * 1237 % peers * stride)), round);
            }
            let (dense, far) = (order.dense.len(), order.far.len());
            assert!(if stride == 1 { far < 64 } else { dense == 0 }, "{dense} and {far}");
        }
    }
}
