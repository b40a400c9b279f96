//! What each site's units cost, as the bursts have shown, and when another burst is worth it.
//!
//! All sizes and budgets here count the program's instructions, so that no host time reaches them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tracer::Translated;
use crate::node::timing::{POINTS, Timing};

/// The most instructions of a burst that only warm the caches up, and the most that are scheduled.
const MOST_WARM: u64 = 24 << 10;
const MOST_DETAIL: u64 = 2 << 10;
/// What one of each takes the host, in plain instructions of a program that runs untraced.
const WARM_COST: f64 = 50.0;
const DETAIL_COST: f64 = 300.0;
/// The share of the host's time that bursts may add: early in a run, and from then on.
const EARLY_SHARE: f64 = 0.25;
const LATE_SHARE: f64 = 0.03;
const EARLY: u64 = 100_000_000;
/// The budget that is kept for a new phase of the program.
const RESERVE: f64 = 40e6;
/// Slow code leaves the host time for more bursts, up to so many times as many.
const MOST_SLOWNESS: f64 = 32.0;
/// About how many bursts the mean of a run rests on, and that of a stretch.
const RUN_MEMORY: f64 = 12.0;
const RECENT_MEMORY: f64 = 2.5;
/// Means that differ by less than this factor may do so by chance. Such noise would make equal
/// ranks wait for each other.
const CHANGE: f64 = 1.35;
/// The traps of a stretch at which its rates are checked.
const CHECKS: [u64; 3] = [2, 6, 24];

/// The cost of one unit of a count.
#[derive(Clone)]
pub(super) struct Rate {
    pub cycles: f64,
    /// The share of them that memory takes.
    pub memory: f64,
    /// Offsets of instructions, among which the time is spread evenly.
    pub points: Option<Arc<[u32; POINTS]>>,
}

impl Rate {
    /// Moves it towards another by a share of the way.
    pub(super) fn blend(&mut self, other: &Self, share: f64) {
        let parts = [self.cycles * (1.0 - share), other.cycles * share];
        self.cycles = parts[0] + parts[1];
        self.memory = (self.memory * parts[0] + other.memory * parts[1]) / self.cycles;
        if share >= 0.05 {
            self.points.clone_from(&other.points);
        }
    }
}

/// A mean of the rates of bursts.
#[derive(Default)]
struct Mean {
    rate: Option<Rate>,
    /// The site's units in those bursts. Old ones fade.
    evidence: f64,
}

impl Mean {
    fn add(&mut self, rate: &Rate, evidence: f64, kept: f64) {
        self.evidence = self.evidence * kept + evidence;
        self.rate.get_or_insert_with(|| rate.clone()).blend(rate, evidence / self.evidence);
    }
}

/// One site. A function may be fast in one call and slow in the next, so what the current stretch
/// between two MPI calls has shown comes before the mean of the whole run, if they clearly differ.
#[derive(Default)]
struct Record {
    run: Mean,
    /// With the number of the stretch.
    recent: (Mean, u64),
    /// How often it has trapped, and the count at which it wants a burst again.
    traps: u64,
    due: u64,
}

/// A burst to make. Its lengths are in instructions.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub length: usize,
    pub detail: usize,
    /// It comes early in a stretch, and so is no fair sample of the whole run.
    is_check: bool,
}

pub(super) struct Rates {
    /// By the offset of the instruction after each site.
    records: FxHashMap<u32, Record>,
    /// All units so far, and those that the budgets have been paid for.
    pub units: u64,
    earned_for: u64,
    /// What is left for fair samples, and for checks.
    budget: f64,
    check_budget: f64,
    /// The number of the stretch, and its traps.
    stretch: u64,
    traps: u64,
}

impl Rates {
    pub(super) fn new() -> Self {
        let records = FxHashMap::default();
        Self {
            records,
            units: 0,
            earned_for: 0,
            budget: 2e5,
            check_budget: 0.0,
            stretch: 1,
            traps: 0,
        }
    }

    /// Counts units, each of which has taken as long as `slowness` plain instructions. Call
    /// [`Self::earn`] before that changes.
    #[inline]
    pub(super) fn count(&mut self, units: u64, slowness: f64) {
        if self.units < EARLY && self.units + units >= EARLY {
            self.earn(slowness);
        }
        self.units += units;
    }

    /// Adds what the units since the last call have earned to the budgets.
    #[inline(never)]
    pub(super) fn earn(&mut self, slowness: f64) {
        let units = self.units - std::mem::replace(&mut self.earned_for, self.units);
        let share = if self.units < EARLY { EARLY_SHARE } else { LATE_SHARE };
        let earned = share * units as f64 * slowness.clamp(1.0, MOST_SLOWNESS);
        self.budget = (self.budget + earned).min(RESERVE);
        self.check_budget = (self.check_budget + earned / 3.0).min(RESERVE / 2.0);
    }

    /// The program makes an MPI call, or reads its clock.
    #[inline]
    pub(super) fn end_stretch(&mut self) {
        (self.stretch, self.traps) = (self.stretch + 1, 0);
    }

    pub(super) fn of(&self, site: u32) -> Option<&Rate> {
        let Record { run, recent: (recent, stretch), .. } = self.records.get(&site)?;
        let mean = run.rate.as_ref()?;
        let is_current = *stretch == self.stretch && recent.evidence >= run.evidence / 32.0;
        let differs = |it: &&Rate| it.cycles.max(mean.cycles) > CHANGE * it.cycles.min(mean.cycles);
        recent.rate.as_ref().filter(|_| is_current).filter(differs).or(Some(mean))
    }

    /// Notes a trap at a site, and plans a burst if one is due.
    ///
    /// An unknown site gets one as long as any budget is left. A known one gets another whenever its
    /// traps have doubled. What remains is spent at even intervals, wherever the program then is.
    /// A few more check the start of a stretch.
    pub(super) fn plan(&mut self, site: u32) -> Option<Plan> {
        let record = self.records.entry(site).or_default();
        (record.traps, self.traps) = (record.traps + 1, self.traps + 1);
        let needed = match record.traps {
            2.. if record.run.rate.is_none() => -RESERVE / 4.0,
            _ if record.run.evidence < 32.0 => 0.0,
            traps if traps >= record.due => (self.units as f64 / 32.0).min(RESERVE / 8.0),
            _ => RESERVE * 7.0 / 8.0,
        };
        let is_check = self.budget <= needed;
        if !is_check {
            record.due = 2 * record.traps;
        } else if !CHECKS.contains(&self.traps) || self.check_budget <= 0.0 {
            return None;
        }
        // A short run must not pay for long bursts.
        let detail = (self.units / 64).clamp(384, MOST_DETAIL);
        let length = detail + (self.units / 256).clamp(128, MOST_WARM);
        Some(Plan { length: length as usize, detail: detail as usize, is_check })
    }

    /// Pays for a burst.
    pub(super) fn spend(&mut self, plan: Plan, instructions: usize) {
        let detail = plan.detail.min(instructions) as f64;
        let budget = if plan.is_check { &mut self.check_budget } else { &mut self.budget };
        *budget -= 3e4 + WARM_COST * instructions as f64 + DETAIL_COST * detail;
    }

    /// Gives the rate of a burst to the sites in it, each as far as it has run there.
    pub(super) fn learn(&mut self, plan: Plan, blocks: &[&Translated], timing: &Timing) {
        let length: usize = blocks.iter().map(|it| it.block.operations.len()).sum();
        // The first half of a long burst has not been timed, so it is weak evidence.
        let timed = if length > 4 * plan.detail { length / 2 } else { 0 };
        let (mut at, mut units, mut sites) = (0, 0.0, Vec::<(u32, f64)>::new());
        let (mut places, mut place) = (FxHashMap::default(), 0);
        // The instructions that the timed units stand for. A burst starts just past a site, whose
        // units it does not hold, and may end before those of its last site have all run.
        let (mut first, mut end) = (None, length);
        for translated in blocks {
            if translated.weight > 0 {
                let (site, weight) =
                    (translated.block.operations[0].offset, f64::from(translated.weight));
                if sites.get(place).is_none_or(|it| it.0 != site) {
                    place = *places.entry(site).or_insert(sites.len());
                    sites.resize(places.len(), (site, 0.0));
                }
                sites[place].1 += if at < timed { weight / 8.0 } else { weight };
                if at >= timed {
                    units += weight;
                    first = first.or(Some(at));
                    end = length.max(at + usize::from(translated.weight));
                }
            }
            at += translated.block.operations.len();
        }
        let Some(first) = first else { return };
        // Instructions that no site stands for, as in a short library function, are paid for here.
        let cycles = timing.cycles * (end - first) as f64 / units;
        let rate = Rate { cycles, memory: timing.memory, points: Some(Arc::new(timing.points)) };
        let kept = |memory: f64| 1.0 - (length as f64 / plan.length as f64).min(1.0) / memory;
        for (site, evidence) in sites {
            let record = self.records.entry(site).or_default();
            if record.recent.1 != self.stretch {
                record.recent = (Mean::default(), self.stretch);
            }
            record.recent.0.add(&rate, evidence, kept(RECENT_MEMORY));
            if plan.is_check && record.run.rate.is_some() {
                continue;
            }
            record.run.add(&rate, evidence, kept(RUN_MEMORY));
            if evidence >= 128.0 {
                record.due = record.due.max(2 * record.traps + 1);
            }
        }
    }
}
