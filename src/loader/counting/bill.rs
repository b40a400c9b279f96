//! The computation that a thread has done and not yet been charged for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::observe::{Piece, Site};
use crate::sim::Duration;

/// What every MPI call touches comes first.
#[repr(C)]
pub(super) struct Bill {
    picos_a_cycle: f64,
    pub time: Duration,
    /// All that it has ever held.
    pub total: Duration,
    /// Where another thread can read that, in picoseconds.
    pub shown: Option<Arc<AtomicU64>>,
    /// Where the thread last computed.
    pub site: Site,
    /// Whether something watches the rank, and so wants `pieces`.
    pub explains: bool,
    /// False while the program leaves a kernel out of its time.
    pub is_open: bool,
    /// Where the time went.
    pub pieces: Vec<Piece>,
    /// The extent of the program's own file in the image.
    program_size: usize,
}

impl Bill {
    pub(super) fn new(clock: f64, program_size: usize) -> Self {
        Self {
            picos_a_cycle: 1e12 / clock,
            program_size,
            time: Duration::ZERO,
            total: Duration::ZERO,
            shown: None,
            pieces: Vec::new(),
            explains: false,
            is_open: true,
            site: Site::Unknown,
        }
    }

    /// The site of an offset in the image that is one past the first byte of an instruction.
    pub(super) fn site_at(&self, offset: usize) -> Site {
        if offset < self.program_size { Site::Address(offset as u64) } else { Site::Unknown }
    }

    #[inline]
    pub(super) fn duration(&self, cycles: f64) -> Duration {
        Duration::from_picos((cycles * self.picos_a_cycle + 0.5) as u64)
    }

    /// Adds cycles, of which memory has taken a share.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        cycles: f64,
        memory: f64,
        site: Site,
        callee: Option<&'static str>,
    ) {
        let memory = self.explains.then(|| self.duration(cycles * memory));
        self.add_piece(Piece { site, callee, time: self.duration(cycles), memory });
    }

    #[inline(always)]
    pub(super) fn add_piece(&mut self, piece: Piece) {
        if !self.is_open || piece.time == Duration::ZERO {
            return;
        }
        (self.time, self.total) = (self.time + piece.time, self.total + piece.time);
        if let Some(shown) = &self.shown {
            shown.store(self.total.as_picos(), Relaxed);
        }
        if piece.site != Site::Unknown {
            self.site = piece.site;
        }
        if self.explains {
            self.explain(piece);
        }
    }

    #[inline(never)]
    fn explain(&mut self, piece: Piece) {
        let is_same = |it: &&mut Piece| (it.site, it.callee) == (piece.site, piece.callee);
        match self.pieces.iter_mut().rev().take(32).find(is_same) {
            Some(known) => {
                known.time += piece.time;
                known.memory = known.memory.zip(piece.memory).map(|(a, b)| a + b);
            }
            None => self.pieces.push(piece),
        }
    }

    /// Cuts it down to `most`, with every piece in proportion.
    pub(super) fn limit(&mut self, most: Duration) {
        if self.time <= most {
            return;
        }
        let share = most.as_picos() as f64 / self.time.as_picos() as f64;
        let cut = |time: Duration| Duration::from_picos((time.as_picos() as f64 * share) as u64);
        for piece in &mut self.pieces {
            (piece.time, piece.memory) = (cut(piece.time), piece.memory.map(cut));
        }
        (self.total, self.time) = (self.total - (self.time - most), most);
    }

    /// Empties it, and gives its time.
    #[inline]
    pub(super) fn settle(&mut self) -> Duration {
        self.pieces.clear();
        std::mem::take(&mut self.time)
    }
}
