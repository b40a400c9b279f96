//! Finding buffers that are changed in flight, or that overlap, in a run that is checked. A program
//! must not modify a buffer until its operation is complete (MPI 4.1, section 3.7.2).
//!
//! The library never writes to a send buffer, so that is compared once, at the end. It writes to
//! a receive buffer only while the rank is in a call or waits for its turn, so that is compared
//! from each call's return to the next call. [`objects`] compares a buffer with its variable.

mod objects;
mod spans;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hasher;
use std::ops::{ControlFlow, Range};
use std::rc::{Rc, Weak};

use objects::{ComparedPointers, Lease};
use rustc_hash::{FxHashMap, FxHasher};
use spans::Spans;

use super::call::Call;
use super::error::Outcome;
use super::requests::Request;
use super::window::Window;
use crate::mpi::{Comm, Memory, Moment, Plan};
use crate::observe::{FindingKind, Text};
use crate::protocol::Segments;
use crate::sim::Instant;

/// Every call looks at this many windows and receive buffers, the newest, and at this much of each
/// end of a buffer.
const WATCHED: usize = 32;
const END_BYTES: usize = 2048;
/// Of a buffer with gaps, only this many pieces are compared with other buffers.
const MOST_PIECES: usize = 4096;
/// A buffer that overlaps many is reported with the newest among this many.
const MOST_OVERLAPS: usize = 64;

#[derive(Default)]
pub(super) struct BufferChecker {
    claims: RefCell<Claims>,
    /// The rank's turn when it last returned from a call.
    turn: Cell<Instant>,
    /// Its clock then.
    returned: Cell<Instant>,
    pointers: ComparedPointers,
    /// The windows over a variable or a block that is still there, oldest first. Each has whether
    /// the last call made it.
    windows: RefCell<Vec<(Weak<Window>, Lease, bool)>>,
}

/// The claims of a rank, which are numbered in the order of their making.
#[derive(Default)]
struct Claims {
    all: FxHashMap<u64, Claim>,
    count: u64,
    /// Those of the call under way, which have no owner yet.
    new: Vec<u64>,
    /// The others, by the address of their request, which only tells requests apart.
    owned: FxHashMap<usize, Vec<u64>>,
    writing: BTreeSet<u64>,
    /// Where those lie that read, and those that write.
    spans: [Spans; 2],
}

impl Claims {
    fn add(&mut self, claim: Claim) {
        self.count += 1;
        self.spans[usize::from(claim.writes)].insert(&claim.span, self.count);
        self.writing.extend(claim.writes.then_some(self.count));
        self.new.push(self.count);
        self.all.insert(self.count, claim);
    }

    fn remove(&mut self, number: u64) -> Option<Claim> {
        let claim = self.all.remove(&number)?;
        self.spans[usize::from(claim.writes)].remove(&claim.span, number);
        self.writing.remove(&number);
        Some(claim)
    }

    /// The newest claim that overlaps `claim`, where one of the two writes.
    fn clash(&self, claim: &Claim) -> Option<u64> {
        let near =
            self.spans[usize::from(!claim.writes)..].iter().flat_map(|it| it.near(&claim.span));
        let overlaps = |number: &u64| self.all[number].addresses.overlaps(&claim.addresses);
        near.filter(overlaps).take(MOST_OVERLAPS).max()
    }
}

/// The memory that an operation under way reads, or the memory that it writes.
struct Claim {
    made: Moment,
    writes: bool,
    parts: Vec<Memory>,
    addresses: Segments,
    /// From the first of its addresses to the last.
    span: Range<usize>,
    /// The hash of its contents when it was last known to be right.
    hash: u64,
    lease: Option<Lease>,
}

impl Claim {
    fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        let mut add = |bytes: &[u8]| hasher.write(bytes);
        match (&self.parts[..], self.writes) {
            ([first, .., last] | [first @ last], true) => {
                first.look(END_BYTES, &mut add);
                match last.start().map(|_| last.packed()) {
                    Some(bytes) => add(&bytes[bytes.len().saturating_sub(END_BYTES)..]),
                    None => last.look(END_BYTES, &mut add),
                }
            }
            (parts, _) => parts.iter().for_each(|part| part.look(usize::MAX, &mut add)),
        }
        hasher.finish()
    }

    fn check(&self, world: &Comm) {
        if self.fingerprint() != self.hash {
            let words =
                format!("its {} was written to in flight, before ", buffer_name(self.writes));
            let text = Text::from(words).call(world.process().moment().0);
            world.process().note_of(self.made, FindingKind::BufferChanged, text);
        }
    }
}

impl BufferChecker {
    /// Checks the receive buffers as the program makes a call, unless the event loop has run since
    /// the last one and may have filled them. It also looks for windows whose memory has ended.
    #[cold]
    pub(super) fn entering(&self, call: &Call<'_>) {
        let (world, mut windows) = (call.world(), self.windows.borrow_mut());
        let newest = windows.len().saturating_sub(WATCHED)..;
        let is_over = |(window, lease, is_new): &mut (Weak<Window>, Lease, bool)| {
            let is_at_once = std::mem::take(is_new);
            let Some(window) = window.upgrade() else { return true };
            let Some(text) = call.loss_of(lease, "memory") else { return false };
            window.raw.lose_memory(lease.made, text, self.returned.get(), is_at_once);
            true
        };
        windows.extract_if(newest, is_over).for_each(drop);
        if world.process().endpoint().turn() == self.turn.get() {
            let claims = self.claims.borrow();
            claims.writing.iter().rev().take(WATCHED).for_each(|it| claims.all[it].check(world));
        }
    }

    /// Hashes the receive buffers anew as a call returns, and forgets those of a blocking call.
    #[cold]
    pub(super) fn returning(&self, world: &Comm) {
        let claims = &mut *self.claims.borrow_mut();
        while let Some(number) = claims.new.pop() {
            claims.remove(number);
        }
        for number in claims.writing.iter().rev().take(WATCHED) {
            claims.all.entry(*number).and_modify(|claim| claim.hash = claim.fingerprint());
        }
        self.turn.set(world.process().endpoint().turn());
        self.returned.set(world.peek_clock());
    }

    pub(super) fn watch(&self, window: &Rc<Window>, lease: Lease) {
        self.windows.borrow_mut().push((Rc::downgrade(window), lease, true));
    }

    #[cold]
    fn hand_over(&self, request: &Request) {
        let Claims { all, new, owned, .. } = &mut *self.claims.borrow_mut();
        for number in new.drain(..) {
            all.entry(number).and_modify(|claim| claim.hash = claim.fingerprint());
            owned.entry(identity(request)).or_default().push(number);
        }
    }

    #[cold]
    fn end(&self, request: &Request, call: &Call<'_>) {
        let mut claims = self.claims.borrow_mut();
        let numbers = claims.owned.remove(&identity(request)).unwrap_or_default();
        for claim in numbers.into_iter().filter_map(|number| claims.remove(number)) {
            let loss =
                claim.lease.as_ref().and_then(|it| call.loss_of(it, buffer_name(claim.writes)));
            if let Some(text) = loss {
                call.world().process().note_of(claim.made, FindingKind::BufferFreed, text);
            } else if !claim.writes {
                claim.check(call.world());
            }
        }
    }

    /// After `MPI_Finalize` the program may free any buffer.
    pub(super) fn close(&self) {
        self.claims.take();
        self.windows.take();
    }
}

fn buffer_name(writes: bool) -> &'static str {
    if writes { "receive buffer" } else { "send buffer" }
}

fn identity(request: &Request) -> usize {
    std::ptr::from_ref(request).addr()
}

impl Call<'_> {
    /// Notes that the call starts an operation that reads a buffer, or one that `writes` it.
    #[inline]
    pub(super) fn claim(&self, buffer: &Memory, writes: bool) -> Outcome {
        if self.rank.is_checked { self.claim_whole(buffer, writes) } else { Ok(()) }
    }

    #[cold]
    fn claim_whole(&self, buffer: &Memory, writes: bool) -> Outcome {
        let lease = self.lease(buffer, writes)?;
        self.add_claim(std::slice::from_ref(buffer), lease, writes, false);
        Ok(())
    }

    /// Notes the buffers of a collective that the call starts.
    #[inline]
    pub(super) fn claim_for(&self, plan: &Plan) -> Outcome {
        if self.rank.is_checked { self.claim_both(plan) } else { Ok(()) }
    }

    /// A buffer whose blocks were given one by one has been [inspected](Self::inspect_blocks).
    #[cold]
    fn claim_both(&self, plan: &Plan) -> Outcome {
        let [read, written] = plan.buffers();
        for (buffer, parts, writes) in [(&plan.recv, written, true), (&plan.send, read, false)] {
            let lease = buffer.whole().map(|whole| self.lease(whole, writes)).transpose()?;
            self.add_claim(&parts, lease.flatten(), writes, !writes);
        }
        Ok(())
    }

    #[cold]
    fn add_claim(
        &self,
        parts: &[Memory],
        lease: Option<Lease>,
        writes: bool,
        may_be_in_place: bool,
    ) {
        let parts: Vec<Memory> = parts.iter().filter(|part| part.size() > 0).cloned().collect();
        let mut pieces = Vec::new();
        for part in &parts {
            part.datatype().segments(part.count(), |offset, length| {
                if pieces.len() == MOST_PIECES {
                    return ControlFlow::Break(());
                }
                let start = part.address().wrapping_add_signed(offset);
                pieces.push(start..start.saturating_add(length));
                ControlFlow::Continue(())
            });
        }
        let addresses = Segments::new(pieces);
        let process = self.world().process();
        if writes && addresses.overlap_each_other() {
            process.note(FindingKind::BuffersOverlap, "its receive buffer overlaps itself");
        }
        let around = |a: Range<usize>, b: Range<usize>| a.start..a.end.max(b.end);
        let Some(span) = addresses.iter().reduce(around) else { return };
        let claim =
            Claim { made: process.moment(), writes, parts, addresses, span, hash: 0, lease };
        let mut claims = self.rank.buffer_checker.claims.borrow_mut();
        if let Some(number) = claims.clash(&claim) {
            let other = &claims.all[&number];
            let text = match claims.new.contains(&number) {
                true if may_be_in_place => return,
                true => Text::from("its send and receive buffers overlap"),
                false => {
                    let (own, theirs) = (buffer_name(claim.writes), buffer_name(other.writes));
                    let words = format!("its {own} overlaps the {theirs} of ");
                    Text::from(words).call(other.made.0).words(", which is under way")
                }
            };
            process.note(FindingKind::BuffersOverlap, text);
        }
        claims.add(claim);
    }

    /// Keeps what the call has claimed until `request` ends.
    #[inline]
    pub(super) fn hand_claims_to(&self, request: &Request) {
        if self.rank.is_checked {
            self.rank.buffer_checker.hand_over(request);
        }
    }

    /// Checks and forgets the buffers of a request that the program has completed or freed.
    #[inline]
    pub(super) fn end_claims_of(&self, request: &Request) {
        if self.rank.is_checked {
            self.rank.buffer_checker.end(request, self);
        }
    }
}
