//! A rank as the origin of RMA operations on one window. It knows nothing of epochs.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use bytes::Bytes;

use super::in_flight::{Destination, InFlight};
use crate::error::{Error, Result};
use crate::mpi::{Backend, Comm, Op, RawRequest, collective};
use crate::protocol::{
    Action, Backing, LocalAction, Reason, RmaHandler, RmaOperation, SyncCommand,
};
use crate::sim::{RequestId, WindowId, WorldRank, hashed_random};

/// With this many operations in flight, or this many bytes of them, a rank waits for them all.
/// So it does while the run is over its limit on buffers.
const MAX_OPERATIONS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;

pub(crate) struct Origin<'c> {
    pub comm: WindowComm<'c>,
    pub window: WindowId,
    /// The operations that no flush has completed yet, oldest first.
    in_flight: RefCell<Vec<Rc<InFlight>>>,
    bytes_in_flight: Cell<usize>,
}

/// A window's communicator: in Rust the caller's, and in C a duplicate, as that may be freed first.
pub(crate) enum WindowComm<'c> {
    Borrowed(&'c Comm),
    Duplicate(Box<Comm>),
}

impl Deref for WindowComm<'_> {
    type Target = Comm;

    #[inline]
    fn deref(&self) -> &Comm {
        match self {
            Self::Borrowed(comm) => comm,
            Self::Duplicate(comm) => comm,
        }
    }
}

impl<'c> From<&'c Comm> for WindowComm<'c> {
    fn from(comm: &'c Comm) -> Self {
        Self::Borrowed(comm)
    }
}

/// A number that stands for a Rust type, so that ranks can check that they use the same.
pub(crate) fn fingerprint(type_name: &str) -> u64 {
    type_name.bytes().fold(0, |sum, letter| hashed_random(sum, [letter.into()]))
}

impl<'c> Origin<'c> {
    /// Opens this rank's part of a new window, and gives the result of [`LocalAction::Open`].
    /// Every rank calls it. The others' parts are open once [`Self::min_and_max`] has returned.
    pub(crate) fn open(
        comm: WindowComm<'c>,
        call: &'static str,
        memory: Backing,
        handler: Option<Box<dyn RmaHandler>>,
    ) -> Result<(Self, Bytes)> {
        // Keeps window ids apart from the other numbers that are derived from a context.
        const SALT: u64 = 0x6165_7261_2065_6874;
        let window = WindowId(hashed_random(comm.context, [comm.round(call).sequence(), SALT]));
        let (in_flight, bytes_in_flight) = Default::default();
        let origin = Self { comm, window, in_flight, bytes_in_flight };
        let result = origin.run_local(call, LocalAction::Open(memory, handler))?;
        Ok((origin, result))
    }

    /// The least and the greatest that any rank gives, for each of `values`.
    pub(crate) fn min_and_max<const N: usize>(&self, values: [u64; N]) -> Result<[(u64, u64); N]> {
        let mut pairs = values.map(|value| [!value, value]);
        self.comm.allreduce(pairs.as_flattened_mut(), Op::Max)?;
        Ok(pairs.map(|[inverted, greatest]| (!inverted, greatest)))
    }

    pub(crate) fn barrier(&self, call: &'static str) -> Result<()> {
        self.comm.block_on(collective::barrier(&self.comm.round(call)))
    }

    /// Checks a rank of the window, and gives its number in the world.
    pub(super) fn check_rank(&self, call: &'static str, rank: usize) -> Result<WorldRank> {
        match self.comm.size() {
            size if rank < size => Ok(self.world_rank(rank)),
            size => Err(Error::InvalidRank { call, rank, size }),
        }
    }

    pub(super) fn world_rank(&self, rank: usize) -> WorldRank {
        self.comm.group.world_rank(rank)
    }

    pub(super) fn operation(&self, target: usize, action: Action) -> RmaOperation {
        let (target, caller) = (self.world_rank(target), self.comm.rank() as u32);
        RmaOperation { window: self.window, target, caller, action, info: None }
    }

    /// Carries out an action, and gives its result. Those posted to `target` before it are then
    /// complete there too, since they keep their order.
    pub(crate) fn run(&self, call: &'static str, target: usize, action: Action) -> Result<Bytes> {
        self.wait_for(call, self.operation(target, action), Reason::Reply, target)
    }

    /// Carries out an operation that may never end. The report of a deadlock then says that the
    /// rank waits for `peer`, and why.
    pub(super) fn wait_for(
        &self,
        call: &'static str,
        operation: RmaOperation,
        reason: Reason,
        peer: usize,
    ) -> Result<Bytes> {
        let id = self.comm.process.endpoint().start_rma(operation, reason, self.world_rank(peer));
        self.result_of(call, id)
    }

    /// Carries out an action on this rank's own part, and gives its result.
    pub(crate) fn run_local(&self, call: &'static str, action: LocalAction) -> Result<Bytes> {
        let id = self.comm.process.endpoint().start_local_rma(self.window, action);
        self.result_of(call, id)
    }

    fn result_of(&self, call: &'static str, id: RequestId) -> Result<Bytes> {
        Ok(RawRequest::new(&self.comm.process, id).wait(call)?.data.unwrap_or_default().into())
    }

    /// Starts an action that [`Self::flush`] completes, and whose result does not matter.
    pub(crate) fn post(&self, call: &'static str, target: usize, action: Action) -> Result<()> {
        self.start(call, self.operation(target, action), Destination::Nowhere).map(drop)
    }

    /// Starts an action that [`Self::flush`] completes. It keeps its result until that is taken.
    pub(crate) fn post_fetch(
        &self,
        call: &'static str,
        target: usize,
        action: Action,
    ) -> Result<Rc<InFlight>> {
        self.start(call, self.operation(target, action), Destination::kept())
    }

    /// Starts an operation that [`Self::flush`] completes.
    pub(super) fn start(
        &self,
        call: &'static str,
        operation: RmaOperation,
        destination: Destination,
    ) -> Result<Rc<InFlight>> {
        let (process, target) = (&self.comm.process, operation.target);
        let bytes = operation.action.data().map_or(0, Bytes::len).max(destination.bytes());
        let is_within_limit = process.endpoint().buffer_rma(call, bytes)?;
        if self.in_flight.borrow().len() >= MAX_OPERATIONS
            || self.bytes_in_flight.get() >= MAX_BYTES
            || !is_within_limit
        {
            self.flush(call).inspect_err(|_| process.endpoint().unbuffer_rma(bytes))?;
        }
        self.bytes_in_flight.update(|total| total + bytes);
        let request = process.endpoint().start_rma(operation, Reason::Reply, target);
        let started = InFlight::new(process.clone(), request, target, bytes, destination);
        self.in_flight.borrow_mut().push(started.clone());
        Ok(started)
    }

    /// Completes all operations in flight. Gives the first error among them.
    pub(crate) fn flush(&self, call: &'static str) -> Result<()> {
        self.complete(call, Selection::ALL).map(drop)
    }

    /// Completes some operations, and says how many it has had to wait for.
    pub(super) fn complete(&self, call: &'static str, which: Selection) -> Result<usize> {
        let is_due = |it: &mut Rc<InFlight>| which.includes(it.target, it.fetches());
        let due: Vec<_> = self.in_flight.borrow_mut().extract_if(.., is_due).collect();
        let bytes = due.iter().map(|it| it.bytes).sum();
        self.bytes_in_flight.update(|total| total - bytes);
        let requests: Vec<RequestId> = due.iter().filter_map(|it| it.claim()).collect();
        self.comm.process.wait_all(call, requests.iter().copied())?;
        self.comm.process.endpoint().unbuffer_rma(bytes);
        due.iter().map(|it| it.finish()).fold(Ok(()), Result::and).map(|()| requests.len())
    }

    /// Lets the operations in flight go on, and drops their results.
    pub(super) fn abandon(&self) {
        self.in_flight.take();
        self.comm.process.endpoint().unbuffer_rma(self.bytes_in_flight.take());
    }

    /// Waits for the lock of that `number` at `target`.
    pub(crate) fn lock(
        &self,
        call: &'static str,
        target: usize,
        number: usize,
        exclusive: bool,
    ) -> Result<()> {
        let command = if exclusive { SyncCommand::LockExclusive } else { SyncCommand::LockShared };
        self.wait_for(call, self.operation(target, command.on(number)), Reason::Lock, target)?;
        Ok(())
    }

    /// Posts the release of a lock. It takes effect after all that was posted to `target` before.
    pub(crate) fn unlock(&self, call: &'static str, target: usize, number: usize) -> Result<()> {
        self.post(call, target, SyncCommand::Unlock.on(number))
    }
}

impl Drop for Origin<'_> {
    fn drop(&mut self) {
        self.comm.process.endpoint().close_window(self.window);
        self.comm.native_close_window(self.window);
    }
}

/// The operations that a synchronisation call completes. MPI 4.1, section 12.5.4.
#[derive(Clone, Copy)]
pub(super) struct Selection {
    /// Those to this rank, or to every rank.
    pub target: Option<WorldRank>,
    /// Only those that fetch data. The others' buffers are free at once, as their data is copied.
    pub only_local: bool,
}

impl Selection {
    pub(super) const ALL: Self = Self { target: None, only_local: false };

    pub(super) fn to(target: WorldRank) -> Self {
        Self { target: Some(target), only_local: false }
    }

    pub(super) fn includes(self, target: WorldRank, fetches: bool) -> bool {
        self.target.is_none_or(|own| own == target) && (fetches || !self.only_local)
    }
}
