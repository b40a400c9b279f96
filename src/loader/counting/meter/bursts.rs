//! Tracing what runs after a trap, for the rates of its sites or for the model's caches.

use std::cell::RefCell;

use super::{Meter, SHORT};
use crate::loader::counting::rates::Plan;
use crate::loader::counting::recording::Recording;
use crate::loader::counting::trap::Local;
use crate::node::timing::Scratch;

/// Every so many traps, a few blocks are traced for their addresses alone.
const GLANCE_EVERY: u64 = 2;
const GLANCE_BLOCKS: usize = 6;
/// A burst ends where so many instructions have had no site: that code is not counted.
const LONGEST_UNCOUNTED: usize = 1000;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Why code is being traced.
enum Purpose {
    Burst(Plan),
    Glance,
}

pub(super) struct Tracing<'a> {
    purpose: Purpose,
    recording: Recording<'a>,
    /// The site that has trapped. Its units wait for what the trace shows.
    site: u32,
}

impl<'a> Meter<'a> {
    /// A site's count has run out. The result is traced code to go on in.
    pub(super) fn at_site(&mut self, local: &mut Local, address: usize) -> Option<usize> {
        local.import = 0;
        // A library function that traced code has called may call the program.
        if self.stretch < SHORT || self.tracing.is_some() || !self.bill.is_open {
            return None;
        }
        let site = (address - local.base) as u32;
        let is_large = self.memory.footprint() > self.memory.core.caches[1].bytes;
        let purpose = match self.rates.plan(site) {
            Some(plan) => Purpose::Burst(plan),
            None if is_large && self.counts.traps.is_multiple_of(GLANCE_EVERY) => Purpose::Glance,
            None => {
                self.bill_site(site);
                return None;
            }
        };
        let length = if let Purpose::Burst(plan) = purpose { plan.length } else { 96 };
        let mut tracing =
            Box::new(Tracing { purpose, recording: Recording::with_capacity(length), site });
        let code = tracing.recording.go_on(&self.counting.tracer, local, (address, GLANCE_BLOCKS));
        match code {
            Some(_) => self.tracing = Some(tracing),
            None => self.bill_site(site),
        }
        code
    }

    /// Traced code has stopped before `address`. The result is more of it to go on in.
    pub(super) fn trace_on(&mut self, local: &mut Local, address: usize) -> Option<usize> {
        let tracing = self.tracing.as_mut()?;
        let Tracing { purpose, recording, .. } = &mut **tracing;
        recording.collect(local);
        // It also stops where code has not been translated yet. That differs between runs, and so
        // must change nothing.
        let blocks = match (local.blocks_left as usize, purpose) {
            (left @ 1.., _) => left,
            (0, Purpose::Glance) => 0,
            (0, _) if recording.uncounted_tail() > LONGEST_UNCOUNTED => 0,
            (0, Purpose::Burst(plan)) => {
                let each = recording.instructions / recording.blocks.len().max(1) + 1;
                (plan.length.saturating_sub(recording.instructions)).div_ceil(each).min(256)
            }
        };
        if blocks > 0
            && let Some(code) = recording.go_on(&self.counting.tracer, local, (address, blocks))
        {
            return Some(code);
        }
        let tracing = self.tracing.take()?;
        self.end_trace(*tracing);
        None
    }

    fn end_trace(&mut self, Tracing { purpose, mut recording, site }: Tracing<'a>) {
        let (now, explains, traced) =
            (self.rates.units, self.bill.explains, recording.instructions);
        if recording.uncounted_tail() > LONGEST_UNCOUNTED {
            recording.drop_tail();
        }
        let trace = recording.trace(&self.memory.places);
        self.memory.touch(&trace.addresses);
        match purpose {
            Purpose::Glance => self.memory.model().glance(&trace, now),
            Purpose::Burst(plan) => {
                let (model, what) = (self.memory.model(), (plan.detail, explains));
                let timing = SCRATCH.with_borrow_mut(|it| model.time(&trace, now, what, it));
                self.rates.spend(plan, traced);
                timing.inspect(|timing| self.rates.learn(plan, &recording.blocks, timing));
            }
        }
        self.bill_site(site);
    }
}
