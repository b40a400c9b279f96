//! What an RMA operation does at its target. It knows no network and no clock: a [`TargetHost`]
//! prices the work and carries the replies.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::handler::Effects;
use super::memory::{Attachments, Block, Store};
use super::sync::{Locks, Signals};
use super::{Action, Backing, Caller, HandlerContext, HandlerId, Lease, LocalAction, RmaHandler};
use crate::error::{Error, Result};
use crate::network::{Span, WindowAddress};
use crate::observe::Counters;
use crate::protocol::frame::MessageId;
use crate::sim::{Instant, RequestId, WindowId, WorldRank};

/// The call that an error names when a target refuses an access.
pub(crate) const REFUSED_BY_TARGET: &str = "a one-sided operation";

/// In the emulated host, regions start on an edge of this size, in the order of their opening.
const ALIGNMENT: u64 = 4096;

/// Where an operation's reply goes. The target only gives it back.
#[derive(Clone, Copy, Debug)]
pub(in crate::protocol) struct ReplyTo {
    /// The origin, and the count of its operations.
    pub id: MessageId,
    pub request: Option<RequestId>,
    pub window: WindowId,
    /// The origin's buffer for a put or a get, in the emulated host.
    pub buffer: Option<Span>,
    /// What the operation moves: see [`Action::bytes`].
    pub bytes: usize,
}

/// The node that a [`Target`] is on. A method that gives an instant says when its work is done.
pub(in crate::protocol) trait TargetHost {
    fn rank(&self) -> WorldRank;
    /// Whether the rank's program has returned, and so taken away what memory it had lent.
    fn has_returned(&self) -> bool;
    fn counters(&mut self) -> &mut Counters;
    /// The rank has opened its region of a window, or has closed it.
    fn count_user(&mut self, window: WindowId, is_opening: bool);
    /// The memory that all ranks of a shared window have their regions in. The first to ask
    /// gets it from `make`.
    fn shared_block(
        &mut self,
        window: WindowId,
        make: &dyn Fn() -> Option<Arc<Block>>,
    ) -> Option<Arc<Block>>;
    /// Makes memory reachable for other ranks.
    fn pin(&mut self, at: Instant, start: WindowAddress, span: Span) -> Instant;
    fn unpin(&mut self, start: WindowAddress);
    /// Charges a copy within the rank's memory.
    fn copy(&mut self, at: Instant, bytes: usize) -> Instant;
    /// Charges a run of a handler.
    fn execute(&mut self, at: Instant, cycles: u64, spans: &[Span]) -> Instant;
    /// `source` is the address in the region that the data comes from, if it does.
    fn reply(&mut self, at: Instant, to: ReplyTo, result: Result<Bytes>, source: Option<u64>);
    /// Ends the run, for an error that has no caller to go to.
    fn fail(&mut self, at: Instant, error: Error);
}

/// One rank's regions.
#[derive(Default)]
pub(in crate::protocol) struct Target {
    regions: FxHashMap<WindowId, Region>,
    /// Where the last region ends in the emulated host's memory.
    top: u64,
    /// The calls that handlers have kept, to answer later.
    unanswered: FxHashMap<MessageId, ReplyTo>,
}

struct Region {
    memory: Store,
    /// In the emulated host.
    address: u64,
    is_dynamic: bool,
    attached: Attachments,
    handlers: Vec<Box<dyn RmaHandler>>,
    /// Its rank's [`Action::Watch`], with the offset and what was seen there.
    watch: Option<(ReplyTo, usize, Bytes)>,
}

/// The handler that is to serve an operation.
enum Server<'a> {
    Installed(HandlerId),
    Given(&'a mut dyn RmaHandler),
}

impl Region {
    /// Some of its bytes, and their address in the emulated host.
    fn locate(&mut self, offset: usize, length: usize) -> Result<(&mut [u8], u64)> {
        let fixed = (&mut self.memory[..], self.address);
        self.attached.locate(fixed, offset, length).ok_or_else(out_of_range)
    }
}

impl Target {
    #[allow(dead_code, reason = "only the engine for a real MPI calls it")]
    pub(in crate::protocol) fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    pub(super) fn is_dynamic(&self, window: WindowId) -> bool {
        self.regions.get(&window).is_some_and(|region| region.is_dynamic)
    }

    /// The fixed part of the rank's region, if that can be reached.
    pub(super) fn memory(&mut self, host: &impl TargetHost, window: WindowId) -> Option<&[u8]> {
        let region = self.region(host, window).ok()?;
        region.locate(0, region.memory.len()).ok().map(|(bytes, _)| &*bytes)
    }

    /// Carries out an operation. `caller` is its origin's rank in the window's communicator.
    pub(in crate::protocol) fn perform(
        &mut self,
        host: &mut impl TargetHost,
        at: Instant,
        (to, caller): (ReplyTo, u32),
        action: Action,
    ) {
        if let Err(error) = self.try_perform(host, at, (to, caller), action) {
            host.reply(at, to, Err(error), None);
        }
        if let Some(region) = self.regions.get_mut(&to.window) {
            region.attached.write_back();
        }
    }

    /// Carries out what the rank asks of its own region.
    pub(in crate::protocol) fn perform_local(
        &mut self,
        host: &mut impl TargetHost,
        at: Instant,
        to: ReplyTo,
        action: LocalAction,
    ) {
        if let Err(error) = self.try_local(host, at, to, action) {
            host.reply(at, to, Err(error), None);
        }
    }

    /// Frees the rank's region, once no rank can ask for it any more.
    pub(in crate::protocol) fn free(&mut self, host: &mut impl TargetHost, window: WindowId) {
        if let Some(region) = self.regions.remove(&window) {
            for offset in std::iter::once(0).chain(region.attached.starts()) {
                host.unpin(WindowAddress { window, offset });
            }
        }
    }

    fn region(&mut self, host: &impl TargetHost, window: WindowId) -> Result<&mut Region> {
        let region = self.regions.get_mut(&window).ok_or_else(out_of_range)?;
        if (region.memory.is_lent() || !region.attached.is_empty()) && host.has_returned() {
            let rank = host.rank();
            let problem = format!("rank {rank} has ended; free the window before any rank ends");
            return Err(Error::InvalidArgument { call: REFUSED_BY_TARGET, problem });
        }
        Ok(region)
    }

    /// If it gives an error, it has not replied.
    fn try_perform(
        &mut self,
        host: &mut impl TargetHost,
        mut at: Instant,
        (to, caller): (ReplyTo, u32),
        action: Action,
    ) -> Result<()> {
        let (window, is_remote) = (to.window, to.id.rank() != host.rank());
        let (mut data, mut source, mut moved) = (Bytes::new(), None, 0);
        match action {
            Action::Size => {
                data = self.region(host, window)?.memory.len().to_ne_bytes().to_vec().into();
            }
            Action::Write { offset, data } => {
                self.region(host, window)?.locate(offset, data.len())?.0.copy_from_slice(&data);
                host.counters().add("remote_writes", is_remote.into());
                moved = data.len();
            }
            Action::Read { offset, length } => {
                let (bytes, address) = self.region(host, window)?.locate(offset, length)?;
                (data, source, moved) = (Bytes::copy_from_slice(bytes), Some(address), length);
                host.counters().add("remote_reads", is_remote.into());
            }
            Action::Watch { offset, seen } => {
                let region = self.region(host, window)?;
                region.locate(offset, seen.len())?;
                region.watch = Some((to, offset, seen));
                self.check_watch(host, at, window);
                return Ok(());
            }
            Action::Call { handler, data } => {
                return self.run_handler(host, at, (to, caller), Server::Installed(handler), &data);
            }
            Action::Accumulate(mut access, data) => {
                return self.run_handler(host, at, (to, caller), Server::Given(&mut access), &data);
            }
        }
        if !is_remote && moved > 0 {
            at = host.copy(at, moved);
        }
        host.reply(at, to, Ok(data), source);
        self.check_watch(host, at, window);
        Ok(())
    }

    /// If it gives an error, it has not replied.
    fn try_local(
        &mut self,
        host: &mut impl TargetHost,
        mut at: Instant,
        to: ReplyTo,
        action: LocalAction,
    ) -> Result<()> {
        let (window, mut data) = (to.window, Bytes::new());
        match action {
            LocalAction::Open(memory, handler) => {
                (at, data) = self.open(host, at, window, memory, handler)?;
            }
            LocalAction::Attach(lease) => {
                let (start, address) = (WindowAddress { window, offset: lease.start() }, self.top);
                at = self.pin(host, at, start, lease.len());
                self.region(host, window)?.attached.insert(lease, address);
            }
            LocalAction::Detach(offset) => match self.region(host, window)?.attached.remove(offset)
            {
                true => host.unpin(WindowAddress { window, offset }),
                false => return Err(out_of_range()),
            },
            LocalAction::Install(handler) => self.region(host, window)?.handlers.push(handler),
            LocalAction::Run(mut handler) => {
                return self.run_handler(host, at, (to, 0), Server::Given(&mut *handler), &[]);
            }
            LocalAction::Close => host.count_user(window, false),
        }
        host.reply(at, to, Ok(data), None);
        Ok(())
    }

    /// Gives the time that the region is open, and the answer of [`LocalAction::Open`].
    fn open(
        &mut self,
        host: &mut impl TargetHost,
        at: Instant,
        window: WindowId,
        backing: Backing,
        handler: Option<Box<dyn RmaHandler>>,
    ) -> Result<(Instant, Bytes)> {
        host.count_user(window, true);
        let new = |block: Option<_>, offset, length| -> Result<_> {
            let lease = block.and_then(|block| Lease::within(block, offset, length));
            let lease = lease.ok_or_else(|| {
                Error::Config(format!("this host has no room for a window of {length} bytes"))
            })?;
            let start = Bytes::copy_from_slice(&lease.start().to_ne_bytes());
            Ok((Store::Leased(lease), start))
        };
        let is_dynamic = matches!(backing, Backing::Dynamic);
        let (memory, answer) = match backing {
            Backing::Dynamic => (Store::Own(Vec::new()), Bytes::new()),
            Backing::Own(bytes) => (Store::Own(bytes), Bytes::new()),
            Backing::Lent(lease) => (Store::Leased(lease), Bytes::new()),
            Backing::Fresh(length) => new(Block::new(length, false), 0, length)?,
            Backing::Part { offset, length, total, is_for_processes } => {
                let make = || Block::new(total, is_for_processes);
                new(host.shared_block(window, &make), offset, length)?
            }
        };
        let (address, attached) = (self.top, Attachments::beside(&memory));
        let at = self.pin(host, at, WindowAddress { window, offset: 0 }, memory.len());
        let built_in: [Box<dyn RmaHandler>; 2] =
            [Box::<Locks>::default(), Box::<Signals>::default()];
        let handlers = built_in.into_iter().chain(handler).collect();
        let region = Region { memory, address, is_dynamic, attached, handlers, watch: None };
        self.regions.insert(window, region);
        Ok((at, answer))
    }

    /// Puts new memory at the top of the emulated host's, and makes it reachable.
    fn pin(
        &mut self,
        host: &mut impl TargetHost,
        at: Instant,
        start: WindowAddress,
        length: usize,
    ) -> Instant {
        let span = Span { address: self.top, length };
        self.top += (length as u64).next_multiple_of(ALIGNMENT);
        host.pin(at, start, span)
    }

    /// Ends the rank's watch, if what it watches has changed.
    fn check_watch(&mut self, host: &mut impl TargetHost, at: Instant, window: WindowId) {
        let Some(Region { memory, watch, .. }) = self.regions.get_mut(&window) else { return };
        let changed = watch.take_if(|(_, offset, seen)| !memory[*offset..].starts_with(seen));
        if let Some((to, offset, seen)) = changed {
            host.reply(at, to, Ok(Bytes::copy_from_slice(&memory[offset..][..seen.len()])), None);
        }
    }

    /// If it gives an error, it has not replied to this caller.
    fn run_handler(
        &mut self,
        host: &mut impl TargetHost,
        now: Instant,
        (to, rank): (ReplyTo, u32),
        server: Server<'_>,
        request: &[u8],
    ) -> Result<()> {
        let Region { memory, address, attached, handlers, .. } = self.region(host, to.window)?;
        let handler = match server {
            Server::Given(handler) => handler,
            Server::Installed(id) => &mut **handlers.get_mut(id.0).ok_or_else(out_of_range)?,
        };
        let (mut done, counters) = (Effects::default(), host.counters());
        counters.add("handler_calls", 1);
        let (address, effects) = (*address, &mut done);
        let context = HandlerContext { memory, now, counters, address, attached, effects };
        let caller = Caller { rank, operation: to.id };
        let outcome = catch_unwind(AssertUnwindSafe(|| handler.serve(context, caller, request)));
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
                host.fail(now, Error::program(format!("its handler panicked: {text}")));
                return Ok(());
            }
        };
        let (at, mut own) = (host.execute(now, done.cycles, &done.spans), Some(to));
        for (Caller { operation, .. }, data, source) in done.replies {
            // A caller that has had an error in place of its reply is in neither place.
            let waiting = own.take_if(|own| own.id == operation);
            if let Some(to) = waiting.or_else(|| self.unanswered.remove(&operation)) {
                host.reply(at, to, Ok(data), source);
            }
        }
        self.check_watch(host, at, to.window);
        match (outcome, own) {
            (Ok(()), own) => self.unanswered.extend(own.map(|own| (own.id, own))),
            (Err(error), Some(_)) => return Err(error),
            (Err(error), None) => host.fail(now, error),
        }
        Ok(())
    }
}

#[cold]
pub(super) fn out_of_range() -> Error {
    let problem = "it is outside all that its target has registered".to_owned();
    Error::InvalidArgument { call: REFUSED_BY_TARGET, problem }
}
