//! Where each access of a burst finds its line.
//!
//! L1, L2 and the TLB are simulated line by line, from empty. A line that the burst touches for the
//! first time is *cold*: where it was depends on what ran before.

use rustc_hash::{FxHashMap, FxHashSet};

use super::residency::Residency;
use super::{NOWHERE, Trace, Use};
use crate::node::Core;

/// The level of a line that no cache holds. L1 is level 0.
pub(super) const MEMORY: u8 = 3;
/// A larger cache is simulated with this many sets, which no burst fills.
const MOST_SETS: u64 = 4096;
/// Most accesses hit one of so many lines that their set has used last.
const FEW_WAYS: usize = 8;
/// A prefetcher forgets a stream after so many other misses. Assumed.
const STREAM_MEMORY: u32 = 96;
/// How many of a burst's last cold lines are samples for the coarse caches.
const SAMPLES: usize = 128;
const HASH: u64 = 0x9e37_79b9_7f4a_7c15;

/// What has asked for a line.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Request {
    /// The access itself.
    #[default]
    Demand,
    /// A prefetcher that has seen the instruction's constant stride.
    Stride,
    /// A prefetcher that runs ahead of adjacent lines, as far as the end of their page.
    Stream,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    pub level: u8,
    pub request: Request,
    pub misses_tlb: bool,
}

/// A set-associative cache that replaces the least recently used line.
#[derive(Default)]
struct Sets {
    /// Each set's lines, the most recent first.
    lines: Vec<u64>,
    ways: usize,
    count: u64,
}

impl Sets {
    fn reset(&mut self, lines: u64, ways: u32) {
        self.ways = lines.min(ways.into()) as usize;
        self.count = (lines / u64::from(ways)).clamp(1, MOST_SETS);
        self.lines.clear();
        self.lines.resize(self.count as usize * self.ways, 0);
    }

    /// Whether it held the line, which it does afterwards.
    #[inline]
    fn access(&mut self, index: u64, line: u64) -> bool {
        let is_power = self.count.is_power_of_two();
        let set = if is_power { index & (self.count - 1) } else { index % self.count };
        let set = &mut self.lines[set as usize * self.ways..][..self.ways];
        let (first, rest) = set.split_at_mut(self.ways.min(FEW_WAYS));
        let mut moved = line;
        for way in first {
            moved = std::mem::replace(way, moved);
            if moved == line {
                return true;
            }
        }
        !rest.is_empty() && push_front(rest, moved, line)
    }
}

/// Puts `first` at the front of some ways, in the place of `line` or else of the last. Says whether
/// `line` was there. For many ways, a search and one move are quicker than moving each in turn.
fn push_front(ways: &mut [u64], first: u64, line: u64) -> bool {
    let place = ways.contains(&line).then(|| ways.iter().position(|&it| it == line)).flatten();
    ways.copy_within(..place.unwrap_or(ways.len() - 1), 1);
    ways[0] = first;
    place.is_some()
}

/// The misses of one instruction.
#[derive(Clone, Copy, Default)]
struct Stream {
    address: u64,
    stride: i64,
    /// How many were cold, and the first and last of those: the address, and the instruction count.
    cold: u32,
    first: (u64, u32),
    last: (u64, u32),
    /// If it follows another stream through the same array, the bytes that all streams touch in
    /// between.
    reuse: Option<f64>,
}

impl Stream {
    fn progress(&self) -> f64 {
        self.last.0.wrapping_sub(self.first.0) as i64 as f64
    }

    fn duration(&self) -> f64 {
        f64::from(self.last.1 - self.first.1).max(1.0)
    }
}

/// An access whose line or page is cold.
struct Cold {
    index: u32,
    stream: u32,
    address: u64,
    is_line: bool,
    is_page: bool,
    /// Whether it goes on from an earlier access, and so is part of a pass through an array.
    is_sweep: bool,
}

#[derive(Default)]
pub(super) struct Caches {
    pub outcomes: Vec<Outcome>,
    l1: Sets,
    l2: Sets,
    tlb: Sets,
    lines: FxHashSet<u64>,
    pages: FxHashSet<u64>,
    /// Lines that have missed L1 lately: each with the count of misses, and the length of its run.
    recent: Vec<(u64, u32, u32)>,
    misses: u32,
    streams: Vec<Stream>,
    stream_of: FxHashMap<u32, u32>,
    cold: Vec<Cold>,
    instructions: u32,
}

impl Caches {
    /// Finds the outcome of every access, with cold lines in memory for now.
    pub(super) fn replay(&mut self, core: &Core, trace: &Trace<'_>) {
        let (shift, [l1, l2, _]) = (core.line.trailing_zeros(), core.caches);
        self.l1.reset(l1.bytes >> shift, l1.ways);
        self.l2.reset(l2.bytes >> shift, l2.ways);
        self.tlb.reset(core.memory.tlb_entries.into(), 8);
        self.lines.clear();
        self.pages.clear();
        self.streams.clear();
        self.stream_of.clear();
        self.cold.clear();
        self.recent.clear();
        self.recent.resize(512, (0, 0, 0));
        self.outcomes.clear();
        self.outcomes.resize(trace.addresses.len(), Outcome::default());
        (self.misses, self.instructions) = (0, 0);
        let mut index = 0;
        for block in &trace.blocks {
            for access in &block.accesses {
                let address = trace.addresses[index];
                let is_placed = address != NOWHERE && access.usage != Use::Count;
                if is_placed && !self.l1.access(address >> shift, address >> shift) {
                    self.outcomes[index] = self.miss(core, index as u32, access.offset, address);
                }
                index += 1;
            }
            self.instructions += block.operations.len() as u32;
        }
    }

    /// An access of the instruction at `offset` that has missed L1.
    fn miss(&mut self, core: &Core, index: u32, offset: u32, address: u64) -> Outcome {
        let line = address >> core.line.trailing_zeros();
        let page = address >> core.memory.page.trailing_zeros();
        let run = self.extend_run(line);
        let number = *self.stream_of.entry(offset).or_insert(self.streams.len() as u32);
        self.streams.resize(self.stream_of.len(), Stream::default());
        let stream = &mut self.streams[number as usize];
        let stride = address.wrapping_sub(stream.address) as i64;
        let is_steady = stride == stream.stride;
        (stream.address, stream.stride) = (address, stride);
        let longest = u64::from(core.memory.prefetch_stride);
        let is_streamed = longest > 0 && run >= core.memory.prefetch_start;
        let lines_a_page = core.memory.page >> core.line.trailing_zeros();
        let request = match stride.unsigned_abs() {
            _ if is_streamed => Request::Stream,
            stride if is_steady && stride > core.line.into() && stride <= longest => {
                Request::Stride
            }
            _ => Request::Demand,
        };

        // L2 is indexed by physical addresses, and pages lie anywhere.
        let frame = (page.wrapping_mul(HASH) >> 40).wrapping_mul(lines_a_page);
        let is_in_l2 = self.l2.access(frame | line & (lines_a_page - 1), line);
        let is_line = !is_in_l2 && self.lines.insert(line);
        // A stream finds its next page in the same line of the page table.
        let misses_tlb = !self.tlb.access(page.wrapping_mul(HASH) >> 40, page) && !is_streamed;
        let is_page = misses_tlb && self.pages.insert(page);
        if is_line {
            stream.last = (address, self.instructions);
            stream.first = if stream.cold == 0 { stream.last } else { stream.first };
            stream.cold += 1;
        }
        if is_line || is_page {
            let is_sweep = run >= 1 || is_steady;
            self.cold.push(Cold { index, stream: number, address, is_line, is_page, is_sweep });
        }
        let evicted_to = if core.caches[2].bytes > 0 && !is_line { 2 } else { MEMORY };
        Outcome { level: if is_in_l2 { 1 } else { evicted_to }, request, misses_tlb }
    }

    /// How many adjacent lines have missed one after the other, before this one.
    fn extend_run(&mut self, line: u64) -> u32 {
        self.misses += 1;
        let slot = |line: u64| (line.wrapping_mul(HASH) >> 55) as usize;
        let run_at = |neighbour: u64| match self.recent[slot(neighbour)] {
            (it, when, run) if it == neighbour && self.misses - when < STREAM_MEMORY => run + 1,
            _ => 0,
        };
        let run = run_at(line - 1).max(run_at(line + 1));
        self.recent[slot(line)] = (line, self.misses, run);
        run
    }

    /// Decides where the cold lines were, from the access `timed` on, and lets the coarse caches
    /// see the burst.
    pub(super) fn place_cold_lines(
        &mut self,
        core: &Core,
        residency: &mut Residency,
        now: u64,
        timed: u32,
    ) {
        self.find_followers(core);
        let before = residency.levels.clone();
        let mut last = NOWHERE;
        // The lines of a sweep lie side by side, so a few stand for all.
        let samples =
            self.cold.iter().rev().enumerate().filter(|(at, it)| !it.is_sweep || at % 13 == 0);
        for (_, cold) in samples.take(SAMPLES).collect::<Vec<_>>().into_iter().rev() {
            if std::mem::replace(&mut last, cold.address >> 12) != last {
                residency.touch(cold.address, now);
            }
        }
        let hold_all = residency.hold_all();
        let touched = self.lines.len() as f64 * f64::from(core.line);
        for cold in self.cold.iter().filter(|cold| cold.index >= timed) {
            let stream = &self.streams[cold.stream as usize];
            // An instruction that takes turns among arrays seems to leap, but each of them crawls.
            let (progress, own) = (stream.progress().abs(), f64::from(stream.cold * core.line));
            let bytes = if progress > 2.0 * touched { own / 32.0 } else { progress.max(own) };
            let speed = cold.is_sweep.then(|| bytes / stream.duration());
            let holds = |level: usize, speed| {
                hold_all[level] || before[level].holds(cold.address, speed, now)
            };
            let outcome = &mut self.outcomes[cold.index as usize];
            outcome.misses_tlb &= !cold.is_page || !holds(2, None);
            if cold.is_line {
                let follows = |bytes: u64| stream.reuse.is_some_and(|reuse| reuse <= bytes as f64);
                let has =
                    |level: &usize| follows(core.caches[*level].bytes) || holds(level - 1, speed);
                outcome.level = (1..3).find(has).map_or(MEMORY, |level| level as u8);
            }
        }
    }

    /// Finds the streams that follow another at a distance longer than the burst, as a stencil's
    /// planes do. They move alike, at the same time. One that is further behind than two granules
    /// of the last cache is more likely in another array, and is left to the coarse caches.
    fn find_followers(&mut self, core: &Core) {
        let line = f64::from(core.line);
        let touched = self.lines.len() as f64 * line;
        let is_long = |stream: &Stream| {
            (4.0 * line..=2.0 * touched).contains(&stream.progress().abs())
                && stream.duration() > 0.5 * f64::from(self.instructions)
        };
        let long: Vec<Stream> = self.streams.iter().copied().filter(is_long).take(128).collect();
        let furthest = core.caches[1].bytes.max(core.caches[2].bytes) as f64 / 32.0;
        let reuse = |stream: &Stream| {
            let speed = stream.progress() / stream.duration();
            let alike = long
                .iter()
                .filter(|it| (it.progress() / it.duration() - speed).abs() < 0.25 * speed.abs());
            let leads = alike.map(|it| it.last.0.wrapping_sub(stream.last.0) as i64 as f64);
            let leads = leads.map(|lead| lead * speed.signum());
            let lead =
                leads.filter(|lead| (4.0 * line..furthest).contains(lead)).reduce(f64::min)?;
            Some(lead / stream.progress().abs() * touched)
        };
        let reuses =
            self.streams.iter().map(|it| Some(it).filter(|it| is_long(it)).and_then(reuse));
        for (index, reuse) in reuses.collect::<Vec<_>>().into_iter().enumerate() {
            self.streams[index].reuse = reuse;
        }
    }
}
