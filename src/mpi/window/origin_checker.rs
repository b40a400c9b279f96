//! The origin's half of the RMA checker (MPI 4.1, section 12.7). It watches the buffers of open
//! accesses, and tells each target what [its half](super::target_checker) needs to find conflicts.
//! None of it takes virtual time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::access::segments;
use super::origin::Selection;
use super::target_checker::{HISTORY, TargetChecker, TargetCheckers};
use super::{Flavor, Origin};
use crate::mpi::{Memory, Moment, Process};
use crate::observe::{FindingKind, Text};
use crate::protocol::{AccessInfo, Batch, Epoch, RmaOperation, Segments, Usage};
use crate::sim::{WindowId, WorldRank};

pub(super) struct OriginChecker {
    process: Rc<Process>,
    rank: WorldRank,
    window: WindowId,
    /// The rank's own part, if the program's stores to it are to be found.
    watched: RefCell<Option<Memory>>,
    /// The open accesses, by their target and by whether they fetch.
    open: RefCell<BTreeMap<(WorldRank, bool), Batch>>,
    /// How many batches it has begun.
    batches: Cell<u64>,
    buffers: RefCell<Vec<OpenBuffer>>,
    /// [`Process::communications`] when the last epoch with active targets ended.
    sends: Cell<u64>,
    /// Absent for a window of Rust's, whose fences may have locks between them.
    last_fence: Option<Cell<LastFence>>,
}

/// Whether a fence opens an epoch depends on what follows it (MPI 4.1, section 12.5.1). A lock after
/// one is right if that fence is there to end an epoch.
#[derive(Clone, Copy)]
enum LastFence {
    /// There is none, or it is known to have opened no epoch.
    Closed,
    /// It cannot have ended an epoch, so it is there to open one.
    Opening,
    /// It may have ended an epoch, and may open the next.
    Between,
    /// It is there to open an epoch, and then this access was made in another.
    Overlapped(Moment),
}

/// A buffer that an open access uses.
struct OpenBuffer {
    target: WorldRank,
    started: Moment,
    segments: Segments,
    /// Absent if the access writes to it.
    source: Option<Checksum>,
}

impl OpenBuffer {
    /// Whether one line of the program sends the same bytes from both, to the same rank.
    fn is_same_source(&self, other: &Self) -> bool {
        let facts = |it: &Self| Some((it.target, it.source.as_ref()?.hash, it.started.0));
        facts(self).is_some_and(|own| Some(own) == facts(other))
            && self.segments.iter().eq(other.segments.iter())
    }
}

/// Tells whether the program has changed a buffer since an access was started.
struct Checksum {
    started: Moment,
    buffer: Memory,
    hash: u64,
}

impl Checksum {
    fn new(process: &Process, buffer: &Memory) -> Self {
        let hash = FxBuildHasher.hash_one(buffer.packed());
        Self { started: process.moment(), buffer: buffer.clone(), hash }
    }

    fn verify(&self, process: &Process) {
        if FxBuildHasher.hash_one(self.buffer.packed()) != self.hash {
            let text = "its buffer was changed before the access was complete; end the epoch or \
                        flush first";
            process.note_of(self.started, FindingKind::BufferChanged, text);
        }
    }
}

/// What is left to check when the result of an access is delivered.
pub(super) struct ResultCheck {
    checksum: Checksum,
    /// If it has a request, it is a batch of its own, at this target.
    batch: Option<(WorldRank, Batch)>,
}

impl ResultCheck {
    pub(super) fn complete(&self, process: &Process) {
        self.checksum.verify(process);
        if let Some((target, batch)) = self.batch {
            process.endpoint().report_completion(target, batch);
        }
    }
}

impl OriginChecker {
    /// Sets up both halves for a new window, if the run is checked.
    pub(super) fn new(
        origin: &Origin<'_>,
        flavor: Flavor,
        watched: Option<Memory>,
    ) -> Option<Box<Self>> {
        let Origin { ref comm, window, .. } = *origin;
        comm.is_checked().then(|| {
            let (process, rank) = (comm.process.clone(), origin.world_rank(comm.rank()));
            let own = TargetChecker::new(rank, comm.notebook(), !flavor.is_addressable());
            process.endpoint().observer::<TargetCheckers>().0.insert(window, own);
            let (open, batches, buffers, sends) = Default::default();
            let watched = RefCell::new(watched);
            let last_fence = flavor.is_addressable().then_some(Cell::new(LastFence::Closed));
            Box::new(Self {
                process,
                rank,
                window,
                watched,
                open,
                batches,
                buffers,
                sends,
                last_fence,
            })
        })
    }

    /// Describes an access that the rank is starting.
    pub(super) fn describe(
        &self,
        target: WorldRank,
        epoch: Epoch,
        usage: Usage,
        fetches: bool,
        segments: &[Range<usize>],
    ) -> Box<AccessInfo> {
        let ((call, at), segments) = (self.process.moment(), Segments::new(segments.into()));
        if let Some(last) = self.last_fence.as_ref().filter(|_| !matches!(epoch, Epoch::Fence(_))) {
            last.update(|last| match last {
                LastFence::Opening => LastFence::Overlapped((call, at)),
                LastFence::Overlapped(_) => last,
                LastFence::Closed | LastFence::Between => LastFence::Closed,
            });
        }
        let mut open = self.open.borrow_mut();
        let batch = *open.entry((target, fetches)).or_insert_with(|| self.new_batch());
        Box::new(AccessInfo { batch, call, at, usage, segments, epoch })
    }

    fn new_batch(&self) -> Batch {
        self.batches.update(|count| count + 1);
        Batch { window: self.window, origin: self.rank, number: self.batches.get() }
    }

    /// An access will write to `result`. If it `has_request`, the program may learn from that that
    /// this access is complete, and no other.
    pub(super) fn check_result(
        &self,
        operation: &mut RmaOperation,
        result: &Memory,
        has_request: bool,
    ) -> Box<ResultCheck> {
        let batch = operation.info.as_mut().filter(|_| has_request).map(|info| {
            info.batch = self.new_batch();
            (operation.target, info.batch)
        });
        Box::new(ResultCheck { checksum: Checksum::new(&self.process, result), batch })
    }

    /// An access reads `length` bytes of `data`, and writes as many of `result`. Until it is
    /// complete, nothing else may write the first or touch the second: MPI 4.1, section 12.3.
    pub(super) fn use_buffers(
        &self,
        target: WorldRank,
        length: usize,
        data: Option<&Memory>,
        result: Option<&Memory>,
    ) {
        let started = self.process.moment();
        let open = |buffer: &Memory, source| {
            let start = buffer.address() as isize;
            let segments =
                Segments::new(segments(buffer.datatype(), buffer.count(), start, length));
            OpenBuffer { target, started, segments, source }
        };
        let data = data.map(|data| open(data, Some(Checksum::new(&self.process, data))));
        let new: Vec<_> = data.into_iter().chain(result.map(|it| open(it, None))).collect();
        let mut buffers = self.buffers.borrow_mut();
        for old in buffers.iter().rev().take(HISTORY) {
            let clashes = |new: &OpenBuffer| {
                (old.source.is_none() || new.source.is_none())
                    && old.segments.overlaps(&new.segments)
            };
            if new.iter().any(clashes) {
                let text = Text::from("its buffer is still in use by ").call(old.started.0);
                let text = text.words("; end the epoch or flush first");
                self.process.note(FindingKind::BuffersOverlap, text);
            }
        }
        for new in new {
            // A loop may send from one buffer for all of a long epoch, which needs only one record.
            if !buffers.iter().rev().take(HISTORY).any(|old| old.is_same_source(&new)) {
                buffers.push(new);
            }
        }
    }

    /// The program begins to complete its accesses to one rank, or to all.
    pub(super) fn release_buffers(&self, target: Option<WorldRank>) {
        let is_due = |buffer: &mut OpenBuffer| target.is_none_or(|target| buffer.target == target);
        for buffer in self.buffers.borrow_mut().extract_if(.., is_due) {
            buffer.source.iter().for_each(|source| source.verify(&self.process));
        }
    }

    /// The program now knows that those accesses are complete.
    pub(super) fn completed(&self, which: Selection) {
        self.open.borrow_mut().retain(|&(target, fetches), batch| {
            let is_complete = which.includes(target, fetches);
            if is_complete {
                self.process.endpoint().report_completion(target, *batch);
            }
            !is_complete
        });
    }

    /// Checks a fence that may end an epoch if it `ends`, and open one if it `opens`. A rank's access
    /// epochs on one window must not overlap: MPI 4.1, section 12.5.
    pub(super) fn check_fence(&self, ends: bool, opens: bool) {
        let Some(last) = &self.last_fence else { return };
        if let (LastFence::Overlapped(access), true) = (last.get(), ends) {
            let text = Text::from("its epoch lies within a fence's, which ends with ");
            let text =
                text.call(self.process.moment().0).words("; use one kind of epoch at a time");
            self.process.note_of(access, FindingKind::EpochsOverlap, text);
        }
        last.update(|last| match last {
            _ if !opens => LastFence::Closed,
            LastFence::Opening | LastFence::Between if ends => LastFence::Between,
            _ => LastFence::Opening,
        });
    }

    /// The rank has come to a fence, and its own accesses are complete.
    pub(super) fn enter_fence(&self) {
        let has_sent = self.process.communications() != self.sends.get();
        let watched = self.watched.borrow();
        let memory = watched.as_ref().and_then(Memory::contiguous);
        self.at_target(|checker| checker.enter_fence(memory, has_sent));
    }

    /// A fence or a `complete` has ended the access epoch. Its targets know that without a report.
    pub(super) fn end_active_epoch(&self) {
        self.open.borrow_mut().clear();
        self.sends.set(self.process.communications());
    }

    pub(super) fn end_exposure_epoch(&self) {
        self.at_target(TargetChecker::end_exposure_epoch);
    }

    /// See [`RawWindow::lose_memory`](super::RawWindow::lose_memory).
    #[cfg(feature = "cli")]
    pub(super) fn lose_memory(
        &self,
        (call, at): Moment,
        text: Text,
        seen: crate::sim::Instant,
        is_at_once: bool,
    ) {
        let note = crate::observe::Note {
            kind: FindingKind::BufferFreed,
            rank: self.rank,
            call,
            at,
            text,
        };
        self.watched.take();
        self.at_target(|checker| checker.lose_memory(note, seen, is_at_once));
    }

    /// All ranks are done with the window.
    pub(super) fn close(&self) {
        self.at_target(TargetChecker::close);
    }

    /// Does something to this rank's other half.
    fn at_target(&self, step: impl FnOnce(&mut TargetChecker)) {
        let mut endpoint = self.process.endpoint();
        if let Some(checker) = endpoint.observer::<TargetCheckers>().0.get_mut(&self.window) {
            step(checker);
        }
    }
}
