//! A run's entries as a trace: a track for each rank, and counters for the links.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::RunInfo;
use super::calls::Calls;
use super::perfetto::{Label, Perfetto};
use super::spots::Spots;
use super::stretches::Stretches;
use crate::network::{Topology, Vertex};
use crate::observe::{Entry, Load, UserCall};
use crate::sim::{Instant, WorldRank, hashed_random};

// The UUIDs of tracks. Those of the ranks follow, and then those of the links.
const RANKS: u64 = 1;
const LINKS: u64 = 2;
const BUSIEST: u64 = 3;
const MEAN: u64 = 4;
const FAILURE: u64 = 5;
const FIRST_RANK: u64 = 6;
const UNIT: Option<&str> = Some("% busy");
/// Bytes are written once there are this many, while they are still in the cache.
const BUFFER: usize = 64 << 10;

pub(super) struct Trace {
    file: File,
    out: Perfetto,
    /// By rank; none if it is left out.
    tracks: Vec<Option<Track>>,
    /// By the number of a call.
    labels: Vec<Option<Label>>,
    regions: FxHashMap<Arc<str>, Label>,
    stretches: Stretches,
    compute: Label,
    sent: Label,
    received: Label,
    links: Option<LinkTracks>,
}

/// The slices that are open on a rank's track.
#[derive(Clone, Copy, Default)]
struct Track {
    regions: u32,
    /// The name of the call.
    call: Option<&'static str>,
}

/// The counter tracks of the links.
struct LinkTracks {
    topology: Topology,
    /// By node: whether one of its ranks is traced.
    wanted: Vec<bool>,
    /// By link, what its counter shows; none until it has a track.
    shown: Vec<Option<u8>>,
    /// The links that do not show zero, and until when.
    raised: Vec<u32>,
    until: Instant,
}

impl Trace {
    /// `traced` is by rank.
    pub(super) fn new(file: File, traced: &[bool], run: &RunInfo) -> Self {
        let (mut out, nodes) = (Perfetto::new(), &run.nodes);
        let folded = if run.fold_warning.is_some() { ", folded memory: wrong numbers" } else { "" };
        out.group(
            RANKS,
            &format!("Ranks (computation: {}, network: {}{folded})", run.compute, run.network),
        );
        let mut wanted = vec![false; nodes.iter().max().map_or(0, |&last| last as usize + 1)];
        for rank in (0..traced.len()).filter(|&rank| traced[rank]) {
            let order = rank as u64;
            out.track(FIRST_RANK + order, &format!("rank {rank}"), [RANKS, order], None);
            wanted[nodes[rank] as usize] = true;
        }
        let links = run.links.clone().map(|topology| {
            out.group(LINKS, "Links");
            out.track(BUSIEST, "the busiest link", [LINKS, 0], UNIT);
            out.track(MEAN, "the mean of those in use", [LINKS, 1], UNIT);
            let (shown, raised) = (vec![None; topology.links()], Vec::new());
            // Links between the nodes of no rank may carry the ranks' packets too.
            if traced.iter().all(|&it| it) {
                wanted = vec![true; topology.nodes()];
            }
            LinkTracks { topology, wanted, shown, raised, until: Instant::START }
        });
        let [compute, sent, received] =
            ["compute", "message out", "message in"].map(|name| out.label(name, None));
        let tracks = traced.iter().map(|traced| traced.then(Track::default)).collect();
        let (labels, regions, stretches) = Default::default();
        Self { file, out, tracks, labels, regions, stretches, compute, sent, received, links }
    }

    pub(super) fn add(
        &mut self,
        rank: WorldRank,
        entries: &[Entry],
        calls: &mut Calls,
        spots: &mut Spots,
    ) -> io::Result<()> {
        let Some(mut open) = self.tracks[rank.index()] else { return Ok(()) };
        let track = FIRST_RANK + u64::from(rank);
        let flow = |from: WorldRank, at: Instant| hashed_random(from.into(), [at.as_picos()]);
        for entry in entries {
            // Slices must nest, so a call ends where a region begins or ends within it.
            if let Entry::Entered(at, _)
            | Entry::Left(at)
            | Entry::Began(at, _)
            | Entry::Ended(at)
            | Entry::Stopped { at, .. } = *entry
                && open.call.take().is_some()
            {
                self.out.end(track, at);
            }
            match *entry {
                Entry::Entered(at, call) => {
                    let label = self.label(calls.number(call), calls);
                    self.out.begin(track, at, label);
                    open.call = Some(call.name);
                }
                Entry::Began(at, ref name) => {
                    let label = self.regions.entry(name.clone());
                    let label = *label.or_insert_with(|| self.out.label(name, None));
                    self.out.begin(track, at, label);
                    open.regions += 1;
                }
                Entry::Ended(at) if open.regions > 0 => {
                    self.out.end(track, at);
                    open.regions -= 1;
                }
                Entry::Computed { from, until, ref pieces } => {
                    // A call that declares work is that slice already.
                    let needs_slice = open.call != Some("compute");
                    if needs_slice {
                        self.out.begin(track, from, self.compute);
                    }
                    if !pieces.is_empty() {
                        let parts = spots.divide(until - from, pieces, UserCall::default());
                        self.stretches.add(&mut self.out, (track, from), &parts, spots);
                    }
                    if needs_slice {
                        self.out.end(track, until);
                    }
                }
                Entry::Sent { at, to, tag, bytes } => {
                    let values = [Some(to.into()), Some(bytes as u64), tag.try_into().ok()];
                    let flow = self.tracks[to.index()].map(|_| flow(rank, at));
                    self.out.departure((track, at, self.sent), values, flow);
                }
                Entry::Received { at, from, sent } => {
                    let flow = self.tracks[from.index()].map(|_| flow(from, sent));
                    self.out.arrival((track, at, self.received), flow);
                }
                Entry::Stopped { at, .. } => {
                    (0..std::mem::take(&mut open.regions)).for_each(|_| self.out.end(track, at));
                }
                _ => {}
            }
        }
        self.tracks[rank.index()] = Some(open);
        self.write(BUFFER)
    }

    #[inline]
    fn label(&mut self, number: u32, calls: &Calls) -> Label {
        if self.labels.len() <= number as usize {
            self.labels.resize(number as usize + 1, None);
        }
        *self.labels[number as usize].get_or_insert_with(|| {
            self.out.label(calls.name(number), calls.place(number).as_deref())
        })
    }

    pub(super) fn add_load(&mut self, load: &Load) -> io::Result<()> {
        let first_link = FIRST_RANK + self.tracks.len() as u64;
        let Some(counters) = &mut self.links else { return Ok(()) };
        counters.reset_idle(&mut self.out, first_link, Some(load));
        let span = (load.until - load.from).as_picos().max(1) as f64;
        let (mut most, mut sum) = (0, 0);
        for &(link, busy) in &load.busy {
            // A packet counts when it starts, so an interval may seem over 100 % busy.
            let percent = (100.0 * busy.as_picos() as f64 / span).ceil().min(100.0) as u8;
            (most, sum) = (percent.max(most), sum + u64::from(percent));
            if !counters.is_wanted(link as usize) {
                continue;
            }
            let (uuid, order) = (first_link + u64::from(link), 2 + u64::from(link));
            let shown = counters.shown[link as usize].replace(percent);
            if shown.is_none() {
                self.out.track(
                    uuid,
                    &counters.topology.link_name(link as usize),
                    [LINKS, order],
                    UNIT,
                );
            }
            if shown != Some(percent) {
                self.out.count(uuid, load.from, percent.into());
            }
            counters.raised.push(link);
        }
        self.out.count(BUSIEST, load.from, most.into());
        self.out.count(MEAN, load.from, sum / load.busy.len() as u64);
        counters.until = load.until;
        self.write(BUFFER)
    }

    pub(super) fn finish(mut self, end: Instant, failure: Option<&str>) -> io::Result<()> {
        if let Some(counters) = &mut self.links {
            counters.reset_idle(&mut self.out, FIRST_RANK + self.tracks.len() as u64, None);
        }
        if let Some(text) = failure {
            self.out.group(FAILURE, "Failure");
            self.out.instant(FAILURE, end, text);
        }
        self.write(0)
    }

    /// Writes whole packets only, so the file is a trace whenever the process ends.
    #[inline]
    pub(super) fn write(&mut self, least: usize) -> io::Result<()> {
        if self.out.bytes().len() >= least {
            self.file.write_all(self.out.bytes())?;
            self.out.clear();
        }
        Ok(())
    }
}

impl LinkTracks {
    /// A link gets a track if the first node among its ends is wanted, or if it joins two switches.
    fn is_wanted(&self, link: usize) -> bool {
        match self.topology.ends(link) {
            Some([Vertex::Node(node), _] | [_, Vertex::Node(node)]) => {
                self.wanted.get(node) == Some(&true)
            }
            _ => true,
        }
    }

    /// Sets to zero the counters that the `next` load does not carry on without a gap.
    fn reset_idle(&mut self, out: &mut Perfetto, first_link: u64, next: Option<&Load>) {
        let next = next.filter(|next| next.from == self.until).map(|next| &next.busy);
        if next.is_none() {
            [BUSIEST, MEAN].into_iter().for_each(|track| out.count(track, self.until, 0));
        }
        for link in self.raised.drain(..) {
            if next.is_none_or(|busy| busy.binary_search_by_key(&link, |it| it.0).is_err()) {
                out.count(first_link + u64::from(link), self.until, 0);
                self.shown[link as usize] = Some(0);
            }
        }
    }
}
