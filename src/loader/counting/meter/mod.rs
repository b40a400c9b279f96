//! Turns one thread's counts into time.
//!
//! A count of units runs out about every 320K instructions, at a site that is as likely to be hit
//! as it is to run. All the units since the last trap are charged at that site's rate.
//!
//! [`counts`] reads the counters, [`bursts`] finds the rates, [`library`] prices library calls, and
//! [`memory`] has the caches and the page faults.

mod bursts;
mod counts;
mod library;
mod memory;

use std::cell::RefCell;
use std::mem::offset_of;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Counting;
use super::bill::Bill;
use super::polling::Polling;
use super::rates::{Rate, Rates};
use super::recording::Places;
use super::thunks::{PARTS, plain_cycles};
use super::trap::{Frame, Local, Reason};
use crate::loader::heap::Heap;
use crate::node::Core;
use crate::node::timing::POINTS;
use crate::observe::Site;
use crate::sim::hashed_random;
use bursts::Tracing;
use counts::Counts;
use memory::Memory;

/// Fewer units between two MPI calls are too few to be timed by a burst.
const SHORT: u64 = 256;
/// The work after which a rank may be asked to end its turn, in instructions or cycles.
const SHORT_TURN: u64 = 8 << 10;

/// What every MPI call touches comes first.
#[repr(C)]
pub(super) struct Meter<'a> {
    /// The units that have been read and not billed, and those since the last MPI call.
    unbilled: u64,
    stretch: u64,
    /// Its work since the rank's last MPI call or turn.
    pub work: u64,
    /// Whether the next stop is only the end of a turn.
    pub is_preempted: bool,
    /// Whether a site has trapped since the last MPI call.
    has_trapped: bool,
    plain_cycles: f64,
    /// `rate`, against a plain instruction's.
    slowness: f64,
    tracing: Option<Box<Tracing<'a>>>,
    pub counts: Counts,
    pub bill: Bill,
    rates: Rates,
    /// Only a rank's own thread has it.
    pub polling: Option<Polling<'a>>,
    pub memory: Memory,
    pub counting: &'a Counting<'a>,
    /// The rate at the last trap.
    rate: Rate,
    /// The mean rate of the stretches that end at each MPI call, for those that have had no trap.
    stretches: FxHashMap<Site, Rate>,
    /// The last library call that has trapped.
    last_call: Option<(Site, &'static str)>,
}

impl<'a> Meter<'a> {
    /// How much of it every MPI call touches.
    pub(super) const HOT_BYTES: usize = offset_of!(Self, memory) + offset_of!(Memory, core);

    pub(super) fn new(
        counting: &'a Counting<'a>,
        core: Arc<Core>,
        heap: Heap,
        places: Places,
    ) -> Self {
        let plain_cycles = plain_cycles(&core);
        Self {
            unbilled: 0,
            stretch: 0,
            work: 0,
            is_preempted: false,
            has_trapped: false,
            plain_cycles,
            slowness: 1.0,
            tracing: None,
            counts: Counts::new(
                places.image.start,
                std::ptr::from_ref(counting).expose_provenance(),
            ),
            bill: Bill::new(core.clock, counting.image.program_size()),
            rates: Rates::new(),
            memory: Memory::new(core, heap, places, counting.image.data_size),
            polling: None,
            counting,
            rate: Rate { cycles: plain_cycles, memory: 0.0, points: None },
            stretches: FxHashMap::default(),
            last_call: None,
        }
    }

    /// Counts what this thread runs from now on. The meter must stay where it is until it stops.
    #[inline(always)]
    pub(super) fn start(cell: &RefCell<Self>) {
        cell.borrow_mut().counts.start(std::ptr::from_ref(cell).expose_provenance());
    }

    /// Stops counting, and bills all that has run. `site` is that of the MPI call that the program
    /// is making, if any. The result is the units since the last stop.
    #[inline]
    pub(super) fn stop(&mut self, site: Site) -> u64 {
        let (units, parts) = self.counts.stop();
        self.count_units(units);
        let (units, stretch) =
            (std::mem::take(&mut self.unbilled), std::mem::take(&mut self.stretch));
        if self.has_trapped || stretch >= SHORT {
            self.bill_long_stretch(units, site);
        } else {
            self.bill_plain(units, site);
        }
        if parts > 0 {
            self.bill_library(parts, site);
        }
        self.memory.bill_allocation(&mut self.bill, site);
        if !std::mem::take(&mut self.is_preempted) {
            self.rates.end_stretch();
        }
        (self.tracing, self.work) = (None, 0);
        stretch
    }

    /// Whether its rank could end its turn now.
    pub(super) fn has_run_long(&self) -> bool {
        let is_free = |polling: &Polling<'_>| !polling.is_probing();
        self.work >= SHORT_TURN
            && self.tracing.is_none()
            && self.polling.as_ref().is_some_and(is_free)
    }

    /// Handles a trap. The result is the thread's new words, and where the program goes on.
    pub(super) fn trap(&mut self, mut local: Local, frame: &mut Frame) -> (Local, usize) {
        let reason = frame.reason();
        let address = match reason {
            Reason::Leave => local.target,
            Reason::LeaveAt => local.base + local.target,
            _ => frame.resume(),
        };
        if let Some(polling) = self.polling.as_mut().filter(|polling| polling.is_probing())
            && let Some(resume) = polling.trap(self.counting, &mut local, frame, address)
        {
            return (local, resume);
        }
        // Library calls are billed at their own traps, unless the rank stops first.
        let units = self.counts.read_units(local.units);
        self.count_units(units);
        self.rates.earn(self.slowness);
        let resume = match reason {
            Reason::Site => self.at_site(&mut local, address),
            Reason::Leave | Reason::LeaveAt => self.trace_on(&mut local, address),
            Reason::Library | Reason::Routine => {
                self.at_call(&mut local, frame);
                None
            }
        };
        if resume.is_none() {
            self.counts.wind_units(&mut local, self.rates.units);
        }
        (local, resume.unwrap_or(address))
    }

    #[inline(always)]
    fn count_units(&mut self, units: u64) {
        (self.unbilled, self.stretch) = (self.unbilled + units, self.stretch + units);
        self.work += units;
        self.rates.count(units, self.slowness);
    }

    /// Counts so many parts of a cycle in library calls, and gives their cycles.
    fn count_library(&mut self, parts: u64) -> f64 {
        self.work += parts / PARTS as u64;
        parts as f64 / PARTS
    }

    /// Bills the library calls that have not trapped, under the name of the last that has.
    #[inline(never)]
    fn bill_library(&mut self, parts: u64, site: Site) {
        let (site, callee) = self.last_call.unwrap_or((site, "library functions"));
        let cycles = self.count_library(parts);
        self.bill.add(cycles, 0.0, site, Some(callee));
    }

    #[inline(always)]
    fn bill_plain(&mut self, units: u64, site: Site) {
        self.bill.add(units as f64 * self.plain_cycles, 0.0, site, None);
    }

    /// Bills the last units of a stretch that is long enough to have a rate of its own.
    #[inline(never)]
    fn bill_long_stretch(&mut self, units: u64, site: Site) {
        if std::mem::take(&mut self.has_trapped) {
            let mean = self.stretches.entry(site).or_insert_with(|| self.rate.clone());
            mean.blend(&self.rate, 0.25);
            self.bill_units(units, None, site);
        } else if let Some(mean) = self.stretches.get(&site) {
            self.bill_units(units, Some(mean.clone()), site);
        } else {
            self.bill_plain(units, site);
        }
    }

    /// Bills the units so far at the rate of a site, or at the last rate if that has none yet.
    fn bill_site(&mut self, site: u32) {
        match self.rates.of(site) {
            Some(rate) => self.rate.clone_from(rate),
            None => self.rate.points = None,
        }
        (self.has_trapped, self.slowness) = (true, self.rate.cycles / self.plain_cycles);
        let (units, site) =
            (std::mem::take(&mut self.unbilled), self.bill.site_at(site as usize + 1));
        self.bill_units(units, None, site);
        self.memory.bill_allocation(&mut self.bill, site);
    }

    /// Bills units at a rate, or at the last. They are placed at `site` if the rate has no points.
    fn bill_units(&mut self, units: u64, rate: Option<Rate>, site: Site) {
        let rate = rate.as_ref().unwrap_or(&self.rate);
        let point = hashed_random(1, [self.rates.units]) as usize % POINTS;
        let (site, library) = match rate.points.as_ref().map(|points| points[point] as usize) {
            Some(offset) => {
                (self.bill.site_at(offset + 1), self.counting.samples.library_at(offset))
            }
            None => (site, None),
        };
        self.bill.add(units as f64 * rate.cycles, rate.memory, site, library);
    }
}
