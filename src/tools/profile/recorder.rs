//! The observer behind traces and reports: it logs what a rank did, and what ended each wait.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::observe::{Batch, BatchChannel, Cause, Entry, Load, Piece, Site, UserCall};
use crate::protocol::{Action, EventLoop, Kind, Observation, Observer, RankState};
use crate::sim::{Duration, Instant, RequestId, WorldRank};

/// All recorders together hold about this many entries before they pass them on.
const KEPT: usize = 1 << 19;
/// The limits on one recorder's share of those.
const KEPT_BY_ONE: RangeInclusive<usize> = 6..=26;
/// All recorders together hold about this many pieces, of computations that may yet go on.
const OPEN_PIECES: usize = 1 << 21;
/// The entries, pieces and loads of one batch.
const BATCH: usize = 4096;

/// The call that stands for a program's own code when nothing is known of its place.
const UNPLACED: UserCall = UserCall { name: "compute", site: Site::Unknown };

/// Gives each of the `ranks` a recorder, and samples the load on the `links`; both go to `channel`.
/// `poll` is what one poll costs. Call it before the run.
pub(crate) fn record(
    event_loop: &mut EventLoop,
    channel: BatchChannel,
    ranks: usize,
    links: usize,
    poll: Duration,
) {
    let (has_waits, kept) =
        (channel.wants_waits, (KEPT / ranks).clamp(*KEPT_BY_ONE.start(), *KEPT_BY_ONE.end()));
    let outbox = Arc::new(Mutex::new(Outbox { channel, batch: Batch::default(), extra: 0 }));
    event_loop.observe(|_| Recorder {
        outbox: outbox.clone(),
        kept,
        open_pieces: OPEN_PIECES / ranks,
        poll,
        has_waits,
        entries: Vec::new(),
        pieces: 0,
        is_unplaced: false,
        resolved: Vec::new(),
        spin: None,
    });
    event_loop.sample_links(links, Box::new(move |load| outbox.lock().add_load(load)));
}

/// Gathers batches. Only the event loop uses it, so their order is the same in every run.
struct Outbox {
    channel: BatchChannel,
    batch: Batch,
    /// How many pieces and links' loads the batch has.
    extra: usize,
}

impl Outbox {
    fn add_entries(&mut self, rank: WorldRank, entries: &mut Vec<Entry>, pieces: usize) {
        self.batch.ranks.push((rank, entries.len()));
        self.extra += pieces;
        self.batch.entries.append(entries);
        self.send_if_full();
    }

    fn add_load(&mut self, load: Load) {
        self.extra += load.busy.len();
        self.batch.loads.push(load);
        self.send_if_full();
    }

    fn send_if_full(&mut self) {
        if self.batch.entries.len() + self.extra >= BATCH {
            self.send();
        }
    }

    fn send(&mut self) {
        self.extra = 0;
        let spare = self.channel.spares.try_recv().unwrap_or_default();
        // If the other end has failed, it says so itself when the run is over.
        let _ = self.channel.sender.send(std::mem::replace(&mut self.batch, spare));
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.send();
    }
}

struct Recorder {
    outbox: Arc<Mutex<Outbox>>,
    kept: usize,
    /// Its share of [`OPEN_PIECES`].
    open_pieces: usize,
    poll: Duration,
    /// Whether [`Entry::Waited`] is wanted.
    has_waits: bool,
    entries: Vec<Entry>,
    /// How many pieces they have.
    pieces: usize,
    /// The rank is in [`UNPLACED`], which is recorded as time between calls.
    is_unplaced: bool,
    /// By request.
    resolved: Vec<Option<Resolved>>,
    spin: Option<Spin>,
}

/// A time in which the rank has done nothing but poll and read its clock.
#[derive(Clone, Copy)]
struct Spin {
    from: Instant,
    until: Instant,
    last_poll: Instant,
    /// What the loop's own instructions have taken.
    looping: Duration,
}

/// What is known about the completion of a request.
#[derive(Clone, Copy)]
struct Resolved {
    /// Request ids are reused, so this tells whether it is still the same request.
    started: Instant,
    cause: Cause,
    /// Of a receive: who sent its message, and when.
    message: Option<(WorldRank, Instant)>,
}

impl Observer for Recorder {
    fn observe(&mut self, rank: &RankState, observation: &Observation<'_>) {
        let now = rank.clock;
        match *observation {
            Observation::Entered if rank.entered == UNPLACED => self.is_unplaced = true,
            Observation::Left if self.is_unplaced => self.is_unplaced = false,
            Observation::Entered => self.entries.push(Entry::Entered(now, rank.entered)),
            // Calls that take no time, such as asking for one's rank, would only be clutter.
            Observation::Left => match self.entries.last() {
                Some(Entry::Entered(start, _)) if *start == now => _ = self.entries.pop(),
                _ => self.entries.push(Entry::Left(now)),
            },
            Observation::RegionBegan(name) => self.entries.push(Entry::Began(now, name.into())),
            Observation::RegionEnded => self.entries.push(Entry::Ended(now)),
            Observation::Computed(cost, pieces) if cost > Duration::ZERO => {
                // Less than a poll's worth of the program's code between two polls is no work.
                if let Some(spin) = self.spin_until(now - cost)
                    && (self.is_unplaced || rank.entered.name.is_empty())
                    && now - spin.last_poll <= self.poll
                {
                    self.spin = Some(Spin { until: now, looping: spin.looping + cost, ..spin });
                }
                self.computed(now - cost, now, pieces);
            }
            Observation::Polled { from, for_request } => {
                let first = Spin { from, until: now, last_poll: now, looping: Duration::ZERO };
                let spin = self.spin_until(from).or(for_request.then_some(first));
                self.spin = spin.map(|spin| Spin { until: now, last_poll: now, ..spin });
            }
            Observation::SendStarted { to, header, .. } => {
                let (tag, bytes) = (header.envelope.tag, header.length);
                self.entries.push(Entry::Sent { at: now, to, tag, bytes });
            }
            Observation::RmaStarted { target, action } if action.bytes() > 0 => {
                let is_get = matches!(action, Action::Read { .. });
                let (from, to) = if is_get { (target, rank.rank) } else { (rank.rank, target) };
                self.entries.push(Entry::Moved { from, to, bytes: action.bytes() });
            }
            Observation::WaitedForAll { from, requests, finish } => {
                self.waited_for_all(rank, from, requests, finish);
            }
            Observation::WaitedForAny { from, requests } => {
                let first = requests.iter().min_by_key(|&&id| rank.request(id).done);
                if let Some(&first) = first.filter(|&&id| rank.request(id).done <= now) {
                    let cause = self.cause(rank, first);
                    self.waited(from, rank.request(first).done, now, cause);
                }
            }
            Observation::Sighted { at, cause } => self.waited(now, at, now, cause),
            Observation::Resolved { request, cause, message } => {
                if self.resolved.len() <= request.index() {
                    self.resolved.resize(request.index() + 1, None);
                }
                let started = rank.request(request).started;
                self.resolved[request.index()] = Some(Resolved { started, cause, message });
            }
            Observation::Suspended => self.pass_on(rank.rank),
            Observation::Stopped(at) => {
                self.entries.push(Entry::Stopped { at, clock: now });
                self.outbox.lock().add_entries(rank.rank, &mut self.entries, self.pieces);
            }
            _ => {}
        }
    }

    fn wants_gauges(&self) -> bool {
        false
    }
}

impl Recorder {
    /// A computation that follows another with nothing between them joins its stretch.
    fn computed(&mut self, from: Instant, now: Instant, more: &[Piece]) {
        match self.entries.last_mut() {
            Some(Entry::Computed { until, pieces, .. }) if *until == from => {
                *until = now;
                self.pieces -= pieces.len();
                pieces.extend_from_slice(more);
                merge(pieces);
                self.pieces += pieces.len();
            }
            _ => {
                self.pieces += more.len();
                self.entries.push(Entry::Computed { from, until: now, pieces: more.to_vec() });
            }
        }
    }

    /// Passes the entries on if they are many. A stretch that may go on stays, if there is room.
    fn pass_on(&mut self, rank: WorldRank) {
        let open = match self.entries.last() {
            Some(Entry::Computed { pieces, .. }) if pieces.len() <= self.open_pieces => {
                Some(pieces.len())
            }
            _ => None,
        };
        if self.entries.len() + self.pieces > self.kept + open.map_or(0, |pieces| 1 + pieces) {
            let (last, staying) = (self.entries.pop_if(|_| open.is_some()), open.unwrap_or(0));
            self.outbox.lock().add_entries(rank, &mut self.entries, self.pieces - staying);
            self.entries.extend(last);
            self.pieces = staying;
        }
    }

    /// The polling that has gone on until `until`, if some has.
    fn spin_until(&self, until: Instant) -> Option<Spin> {
        self.spin.filter(|spin| spin.until == until)
    }

    fn resolved(&mut self, rank: &RankState, id: RequestId) -> Option<&mut Resolved> {
        let known = self.resolved.get_mut(id.index())?.as_mut();
        known.filter(|known| known.started == rank.request(id).started)
    }

    /// A request that nothing has resolved has needed no other rank. File calls are like that.
    fn cause(&mut self, rank: &RankState, id: RequestId) -> Cause {
        let request = rank.request(id);
        let own = Cause::new(rank.rank, request.started, 0);
        let own = Cause { is_file: request.kind == Kind::File, ..own };
        self.resolved(rank, id).map_or(own, |known| known.cause)
    }

    fn waited_for_all(
        &mut self,
        rank: &RankState,
        from: Instant,
        requests: &[RequestId],
        finish: Duration,
    ) {
        if let Some(&last) = requests.iter().max_by_key(|&&id| rank.request(id).done) {
            let done = rank.request(last).done;
            // Otherwise taking the other results lasted longer than the wait for this one.
            if done <= from || rank.clock <= done + finish {
                let cause = self.cause(rank, last);
                self.waited(from, done, rank.clock, cause);
            }
        }
        for &id in requests {
            if let Some((from, sent)) = self.resolved(rank, id).and_then(|it| it.message.take()) {
                self.entries.push(Entry::Received { at: rank.clock, from, sent });
            }
        }
    }

    fn waited(&mut self, from: Instant, done: Instant, until: Instant, cause: Cause) {
        let spin = self.spin_until(from);
        let (from, looping) = spin.map_or((from, Duration::ZERO), |it| (it.from, it.looping));
        if self.has_waits && done > from {
            self.spin = None;
            self.entries.push(Entry::Waited { from, done, until, cause, looping });
        }
    }
}

/// Adds up the pieces of one site, so that they do not grow with a stretch's length.
fn merge(pieces: &mut Vec<Piece>) {
    let key = |piece: &Piece| (piece.site, piece.callee, piece.memory.is_some());
    pieces.sort_by_key(key);
    pieces.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            kept.time += next.time;
            kept.memory = kept.memory.zip(next.memory).map(|(kept, next)| kept + next);
        }
        is_same
    });
}
