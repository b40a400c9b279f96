//! The synchronisation calls, which open and end epochs (MPI 4.1, section 12.5).

use std::collections::BTreeSet;

use super::epoch::HeldLock;
use super::origin::Selection;
use super::origin_checker::OriginChecker;
use super::{Flavor, RawWindow};
use crate::error::Result;
use crate::observe::FindingKind;
use crate::protocol::{Reason, SyncCommand};

/// A window uses one of each rank's locks.
const WINDOW_LOCK: usize = 0;

impl RawWindow<'_> {
    /// Completes all ranks' operations. Nothing may use the window afterwards. MPI 4.1, section
    /// 12.2.5.
    pub(crate) fn free(&self, call: &'static str) -> Result<()> {
        self.epochs.borrow().check_closed(call)?;
        self.origin.flush(call)?;
        self.origin.barrier(call)?;
        self.check(OriginChecker::close);
        if self.flavor == Flavor::Shared && self.comm().size() > 1 {
            self.comm().process.endpoint().share_memory(false);
        }
        Ok(())
    }

    /// Waits until no rank uses a window that the program has not freed. Every rank calls it.
    pub(crate) fn finalize(&self, call: &'static str) -> Result<()> {
        if self.epochs.borrow().check_closed(call).is_err() {
            let text = "an epoch of a window is still open; end it, and free the window";
            self.comm().process.note(FindingKind::OutsideEpoch, text);
        }
        // The buffers of accesses that are still open may be gone.
        self.origin.abandon();
        self.origin.barrier(call).inspect(|()| self.check(OriginChecker::close))
    }

    /// The program may assert that the fence `ends` no epoch, or `opens` none. MPI 4.1, section
    /// 12.5.1.
    pub(crate) fn fence(&self, call: &'static str, ends: bool, opens: bool) -> Result<()> {
        self.epochs.borrow().check_fence(call, ends)?;
        self.check(|checker| {
            checker.check_fence(ends, opens);
            checker.release_buffers(None);
        });
        // The other ranks wait for this one, even if an access of its own was refused.
        let flushed = self.origin.flush(call);
        self.check(OriginChecker::enter_fence);
        self.origin.barrier(call)?;
        self.check(OriginChecker::end_active_epoch);
        self.epochs.borrow_mut().fence(opens);
        flushed
    }

    /// Opens an exposure epoch. MPI 4.1, section 12.5.2, has this call and the next three.
    pub(crate) fn post(&self, call: &'static str, origins: &[usize]) -> Result<()> {
        self.epochs.borrow().check_post(call)?;
        let origins = self.distinct_ranks(call, origins)?;
        self.signal(call, SyncCommand::Post, &origins)?;
        self.epochs.borrow_mut().posted(origins);
        Ok(())
    }

    /// Opens an access epoch, once every target has posted.
    pub(crate) fn start(&self, call: &'static str, targets: &[usize]) -> Result<()> {
        self.epochs.borrow().check_no_access(call)?;
        let targets = self.distinct_ranks(call, targets)?;
        for &target in &targets {
            self.take_signal(call, SyncCommand::AwaitPost, Reason::Post, target)?;
        }
        self.epochs.borrow_mut().started(targets);
        Ok(())
    }

    /// The signals follow the accesses, so a target that gets one has all the data.
    pub(crate) fn complete(&self, call: &'static str) -> Result<()> {
        let targets = self.epochs.borrow_mut().complete(call)?;
        self.check(|checker| {
            checker.release_buffers(None);
            checker.end_active_epoch();
        });
        self.signal(call, SyncCommand::Complete, &targets)?;
        self.origin.flush(call)
    }

    /// Says whether every origin of the last post has completed, which is so if it `blocks`.
    pub(crate) fn wait(&self, call: &'static str, blocks: bool) -> Result<bool> {
        let mut origins = self.epochs.borrow_mut().wait(call)?;
        let command = if blocks { SyncCommand::AwaitComplete } else { SyncCommand::TestComplete };
        while let Some(&origin) = origins.first() {
            // Tasks go on while it waits for its NIC, and that is more than a poll.
            let process = &self.comm().process;
            let before = (!process.has_tasks()).then(|| process.endpoint().tally());
            if !self.take_signal(call, command, Reason::Complete, origin)? {
                before.into_iter().for_each(|it| process.endpoint().count_as_poll(call, it));
                self.epochs.borrow_mut().posted(origins);
                return Ok(false);
            }
            origins.pop_first();
        }
        self.check(OriginChecker::end_exposure_epoch);
        Ok(true)
    }

    /// Waits for the lock, unless the program asserts `no_check`. MPI 4.1, section 12.5.3, has this
    /// call and the next three.
    pub(crate) fn lock(
        &self,
        call: &'static str,
        target: usize,
        exclusive: bool,
        no_check: bool,
    ) -> Result<()> {
        self.origin.check_rank(call, target)?;
        self.epochs.borrow().check_lock(call, target)?;
        self.take_lock(call, target, HeldLock { exclusive, no_check })
    }

    pub(crate) fn unlock(&self, call: &'static str, target: usize) -> Result<()> {
        let which = Selection::to(self.origin.check_rank(call, target)?);
        let lock = self.epochs.borrow_mut().unlock(call, target)?;
        self.release_lock(call, target, lock)?;
        self.complete_passive(call, which)
    }

    pub(crate) fn lock_all(&self, call: &'static str, no_check: bool) -> Result<()> {
        let lock = HeldLock { exclusive: false, no_check };
        self.epochs.borrow_mut().lock_all(call, lock)?;
        // The program's first load or store cannot be seen, so its own lock cannot wait for that.
        if self.flavor.is_addressable() { self.take_lock(call, self.rank(), lock) } else { Ok(()) }
    }

    pub(crate) fn unlock_all(&self, call: &'static str) -> Result<()> {
        let locks = self.epochs.borrow_mut().unlock_all(call)?;
        locks.into_iter().try_for_each(|(target, lock)| self.release_lock(call, target, lock))?;
        self.complete_passive(call, Selection::ALL)
    }

    /// Completes the operations on one rank or on all: at the target, or with `only_local` as far
    /// as the origin's buffers go. A Rust window allows it in any epoch. MPI 4.1, section 12.5.4.
    pub(crate) fn flush(
        &self,
        call: &'static str,
        target: Option<usize>,
        only_local: bool,
    ) -> Result<()> {
        let in_world = target.map(|target| self.origin.check_rank(call, target)).transpose()?;
        if self.flavor.is_addressable() {
            self.epochs.borrow().check_flush(call, target)?;
        }
        self.complete_passive(call, Selection { target: in_world, only_local })
    }

    /// Costs a poll. Afterwards the memory holds all that has come by the rank's clock.
    pub(crate) fn sync(&self, call: &'static str) -> Result<()> {
        self.comm().process.poll(call)
    }

    /// Checks that an epoch allows access to `target`. Under `lock_all`, it takes the lock.
    pub(super) fn begin_access(&self, call: &'static str, target: usize) -> Result<()> {
        self.origin.check_rank(call, target)?;
        let lock = self.epochs.borrow_mut().access(call, target, self.flavor.is_addressable())?;
        lock.map_or(Ok(()), |lock| self.take_lock(call, target, lock))
    }

    /// Completes operations without their targets' taking part.
    pub(super) fn complete_passive(&self, call: &'static str, which: Selection) -> Result<()> {
        self.check(|checker| checker.release_buffers(which.target));
        let waited_for = self.origin.complete(call, which);
        self.check(|checker| checker.completed(which));
        match waited_for? {
            // Time must pass, or a loop that watches its window would never see a change.
            0 if self.flavor.is_addressable() => self.sync(call),
            _ => Ok(()),
        }
    }

    fn take_lock(&self, call: &'static str, target: usize, lock: HeldLock) -> Result<()> {
        if !lock.no_check {
            self.origin.lock(call, target, WINDOW_LOCK, lock.exclusive)?;
        }
        self.epochs.borrow_mut().locked(target, lock);
        Ok(())
    }

    fn release_lock(&self, call: &'static str, target: usize, lock: HeldLock) -> Result<()> {
        if lock.no_check { Ok(()) } else { self.origin.unlock(call, target, WINDOW_LOCK) }
    }

    fn distinct_ranks(&self, call: &'static str, ranks: &[usize]) -> Result<BTreeSet<usize>> {
        ranks.iter().map(|&rank| self.origin.check_rank(call, rank).map(|_| rank)).collect()
    }

    fn signal(&self, call: &'static str, command: SyncCommand, to: &BTreeSet<usize>) -> Result<()> {
        to.iter().try_for_each(|&to| self.origin.post(call, to, command.on(self.rank())))
    }

    /// Asks this rank's own NIC for a signal `from` another rank. Says whether it has come.
    fn take_signal(
        &self,
        call: &'static str,
        command: SyncCommand,
        reason: Reason,
        from: usize,
    ) -> Result<bool> {
        let operation = self.origin.operation(self.rank(), command.on(from));
        Ok(self.origin.wait_for(call, operation, reason, from)?.is_empty())
    }
}
