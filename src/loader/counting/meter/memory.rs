//! What one thread's memory costs: its caches, its page faults, and the clearing of new blocks.

use std::sync::Arc;

use crate::loader::counting::bill::Bill;
use crate::loader::counting::faults::Faults;
use crate::loader::counting::recording::Places;
use crate::loader::heap::Heap;
use crate::loader::prices::Range;
use crate::node::Core;
use crate::node::timing::{Model, NOWHERE};
use crate::observe::Site;

#[repr(C)]
pub(in crate::loader::counting) struct Memory {
    pub heap: Heap,
    /// Only a rank's own thread has them.
    pub faults: Option<Faults>,
    /// The core, with the share of the node's caches and bandwidth that the thread has.
    pub core: Arc<Core>,
    /// What the rank's other heaps held when its threads last met.
    pub live_elsewhere: usize,
    /// The bytes of the program's variables.
    variables: usize,
    pub places: Places,
    /// Made when it is first needed.
    model: Option<Box<Model>>,
}

impl Memory {
    pub(super) fn new(core: Arc<Core>, heap: Heap, places: Places, variables: usize) -> Self {
        Self { heap, faults: None, core, live_elsewhere: 0, variables, places, model: None }
    }

    /// Changes the thread's share of the node.
    pub(in crate::loader::counting) fn set_core(&mut self, core: Arc<Core>) {
        self.model.iter_mut().for_each(|model| model.set_core(core.clone()));
        self.core = core;
    }

    pub(super) fn footprint(&self) -> u64 {
        (self.heap.live() + self.live_elsewhere + self.variables) as u64
    }

    pub(super) fn model(&mut self) -> &mut Model {
        let footprint = self.footprint();
        let model = self.model.get_or_insert_with(|| Box::new(Model::new(self.core.clone())));
        model.set_footprint(footprint);
        model
    }

    /// Notes the first of a trace's addresses as touched.
    pub(super) fn touch(&mut self, addresses: &[u64]) {
        if let Some(faults) = self.faults.as_mut().filter(|faults| faults.is_watching()) {
            faults.follow(&self.heap);
            let placed = addresses.iter().filter(|&&address| address >= Places::FIRST);
            placed.take(64).for_each(|&address| faults.touch(address, 1));
        }
    }

    /// The cycles that a library call takes to go through a `range`, and those that it would
    /// take with all of it in L1. `now` counts units.
    pub(super) fn sweep(&mut self, range: &Range, now: u64) -> [f64; 2] {
        let start = Some(self.places.of(range.address)).filter(|&it| it != NOWHERE);
        // A size that is out of range is about to crash the program, or is never reached.
        let [bytes, span] = [range.bytes, range.span].map(|it| (it as u64).min(1 << 40));
        if let Some((faults, start)) = self.faults.as_mut().zip(start) {
            faults.follow(&self.heap);
            faults.touch(start, bytes);
        }
        let start = start.unwrap_or(Places::ELSEWHERE);
        self.model().sweep(start..start + span, bytes, now)
    }

    /// Bills what allocating has cost beside the calls themselves.
    #[inline(always)]
    pub(super) fn bill_allocation(&mut self, bill: &mut Bill, site: Site) {
        if self.faults.as_ref().is_some_and(|it| it.are_due() || self.heap.has_untaken()) {
            self.bill_new_memory(bill, site);
        }
    }

    #[inline(never)]
    fn bill_new_memory(&mut self, bill: &mut Bill, site: Site) {
        let Some(faults) = &mut self.faults else { return };
        faults.follow(&self.heap);
        let (fresh, cleared, memory) = (faults.take(), self.heap.take_zeroed(), &self.core.memory);
        if fresh > 0 {
            let cycles = fresh as f64 / memory.page as f64 * memory.page_fault;
            bill.add(cycles, 1.0, site, Some("page faults"));
        }
        if cleared > 0 {
            let level = self.core.caches.iter().position(|it| self.footprint() <= it.bytes);
            let cycles = 2.0 * cleared as f64 / self.core.bandwidth(level.unwrap_or(3));
            bill.add(cycles, 1.0, site, Some("calloc and realloc"));
        }
    }
}
