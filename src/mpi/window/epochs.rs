//! The three ways to say when a window may be accessed: fence, lock, and post with start.

use std::collections::BTreeSet;

use super::Window;
use super::area::SIGNALS;
use super::locks::Command;
use crate::error::{Error, Result};
use crate::mpi::Element;
use crate::protocol::{Action, Reason};

/// A window has one lock on each rank.
const THE_LOCK: usize = 0;

/// How a rank holds a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lock {
    /// Together with any others that share it.
    Shared,
    /// Alone.
    Exclusive,
}

/// The epochs that one rank is in.
#[derive(Default)]
pub(super) struct Epochs {
    fenced: bool,
    locked: BTreeSet<usize>,
    /// After `lock_all`, which takes each lock when it is first needed.
    all: bool,
    started: Option<BTreeSet<usize>>,
    posted: Option<BTreeSet<usize>>,
}

impl Epochs {
    /// Checks that no epoch is open but a fence's.
    pub(super) fn check_idle(&self, call: &'static str) -> Result<()> {
        self.check_no_access(call)?;
        self.check_not_posted(call)
    }

    fn check_not_posted(&self, call: &'static str) -> Result<()> {
        require(call, self.posted.is_none(), "the window is still posted; call `wait` first")
    }

    fn check_no_access(&self, call: &'static str) -> Result<()> {
        self.check_may_lock(call)?;
        require(call, self.locked.is_empty(), "a lock is still held; call `unlock` first")
    }

    fn check_may_lock(&self, call: &'static str) -> Result<()> {
        require(call, !self.all, "all ranks are locked; call `unlock_all` first")?;
        require(call, self.started.is_none(), "an access is started; call `complete` first")
    }
}

fn require(call: &'static str, holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Epoch { call, problem: problem.to_owned() }) }
}

/// # Epochs
///
/// An access outside an epoch, or an epoch inside another, fails with [`Error::Epoch`].
impl<T: Element> Window<'_, T> {
    /// Completes all ranks' operations, and opens an epoch in which each may access every other.
    /// Every rank calls it.
    pub fn fence(&self) -> Result<()> {
        self.epochs.borrow().check_idle("fence")?;
        self.area.flush("fence", None)?;
        self.area.meet("fence")?;
        self.epochs.borrow_mut().fenced = true;
        Ok(())
    }

    /// Waits for the lock of `target`, and opens an epoch of access to it. Ranks get the lock in
    /// the order in which their requests arrive.
    ///
    /// ```
    /// use midplane::{Lock, Machine, Window};
    ///
    /// let run = "rhinet2:6".parse::<Machine>()?.run(|world| {
    ///     let (window, mut count) = (Window::new(world, &[0u32])?, [0]);
    ///     window.lock(0, Lock::Exclusive)?;
    ///     window.get(&mut count, 0, 0)?;
    ///     window.put(&[count[0] + 1], 0, 0)?;
    ///     window.unlock(0)?;
    ///     window.free()
    /// })?;
    /// assert_eq!(run.results()[0], [6]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn lock(&self, target: usize, lock: Lock) -> Result<()> {
        self.area.check_rank("lock", target)?;
        self.epochs.borrow().check_may_lock("lock")?;
        let is_new = !self.epochs.borrow().locked.contains(&target);
        require("lock", is_new, "this rank holds that lock already; call `unlock` first")?;
        self.take_lock("lock", target, lock)
    }

    /// Completes this rank's operations on `target`, and gives up its lock.
    pub fn unlock(&self, target: usize) -> Result<()> {
        self.area.check_rank("unlock", target)?;
        self.epochs.borrow().check_may_lock("unlock")?;
        let was_held = self.epochs.borrow_mut().locked.remove(&target);
        require("unlock", was_held, "this rank does not hold that lock; call `lock` first")?;
        self.area.unlock("unlock", target, THE_LOCK)?;
        self.area.flush("unlock", Some(target))
    }

    /// Opens an epoch of access to every rank, under shared locks. Each is taken at the first
    /// access to its rank.
    pub fn lock_all(&self) -> Result<()> {
        let mut epochs = self.epochs.borrow_mut();
        epochs.check_no_access("lock_all")?;
        (epochs.all, epochs.fenced) = (true, false);
        Ok(())
    }

    /// Completes this rank's operations, and ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        let was_open = std::mem::take(&mut self.epochs.borrow_mut().all);
        require("unlock_all", was_open, "the ranks are not all locked; call `lock_all` first")?;
        let locked = std::mem::take(&mut self.epochs.borrow_mut().locked);
        locked
            .into_iter()
            .try_for_each(|target| self.area.unlock("unlock_all", target, THE_LOCK))?;
        self.area.flush("unlock_all", None)
    }

    /// Opens this rank's part to `origins`, each of which must [`start`](Self::start) on it.
    ///
    /// ```
    /// use midplane::{Machine, Window};
    ///
    /// let run = "bgl:3x1x1".parse::<Machine>()?.run(|world| {
    ///     let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    ///     let window = Window::new(world, &[0])?;
    ///     window.post(&[previous])?;
    ///     window.start(&[next])?;
    ///     window.put(&[world.rank()], next, 0)?;
    ///     window.complete()?;
    ///     window.wait()?;
    ///     window.to_vec()
    /// })?;
    /// assert_eq!(run.results(), [[2], [0], [1]]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn post(&self, origins: &[usize]) -> Result<()> {
        self.epochs.borrow().check_not_posted("post")?;
        let origins = self.ranks("post", origins)?;
        origins.iter().try_for_each(|&origin| self.signal("post", Command::Post, origin))?;
        self.epochs.borrow_mut().posted = Some(origins);
        Ok(())
    }

    /// Waits until each of `targets` has [`post`](Self::post)ed to this rank, and opens an epoch
    /// of access to them.
    pub fn start(&self, targets: &[usize]) -> Result<()> {
        self.epochs.borrow().check_no_access("start")?;
        let targets = self.ranks("start", targets)?;
        self.await_signals("start", Command::AwaitPost, Reason::Post, &targets)?;
        let mut epochs = self.epochs.borrow_mut();
        (epochs.started, epochs.fenced) = (Some(targets), false);
        Ok(())
    }

    /// Completes this rank's operations, and ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let targets = self.epochs.borrow_mut().started.take();
        require("complete", targets.is_some(), "no access is started; call `start` first")?;
        targets
            .into_iter()
            .flatten()
            .try_for_each(|to| self.signal("complete", Command::Complete, to))?;
        self.area.flush("complete", None)
    }

    /// Waits until every origin of the last [`post`](Self::post) has [`complete`](Self::complete)d.
    pub fn wait(&self) -> Result<()> {
        let origins = self.epochs.borrow_mut().posted.take();
        require("wait", origins.is_some(), "the window is not posted; call `post` first")?;
        self.await_signals(
            "wait",
            Command::AwaitComplete,
            Reason::Complete,
            &origins.unwrap_or_default(),
        )
    }

    /// Checks that an epoch allows access to `target`.
    pub(super) fn enter(&self, call: &'static str, target: usize) -> Result<()> {
        self.area.check_rank(call, target)?;
        let epochs = self.epochs.borrow();
        let is_started = epochs.started.as_ref().is_some_and(|targets| targets.contains(&target));
        if epochs.fenced || is_started || epochs.locked.contains(&target) {
            return Ok(());
        } else if !epochs.all {
            let problem =
                format!("no epoch is open on rank {target}; call `fence`, `lock` or `start` first");
            return Err(Error::Epoch { call, problem });
        }
        drop(epochs);
        self.take_lock(call, target, Lock::Shared)
    }

    fn take_lock(&self, call: &'static str, target: usize, lock: Lock) -> Result<()> {
        self.area.lock(call, target, THE_LOCK, lock == Lock::Exclusive)?;
        let mut epochs = self.epochs.borrow_mut();
        epochs.locked.insert(target);
        epochs.fenced = false;
        Ok(())
    }

    /// A rank that is listed twice counts once.
    fn ranks(&self, call: &'static str, ranks: &[usize]) -> Result<BTreeSet<usize>> {
        ranks.iter().map(|&rank| self.area.check_rank(call, rank).map(|()| rank)).collect()
    }

    fn signal(&self, call: &'static str, command: Command, to: usize) -> Result<()> {
        self.area.post(
            call,
            to,
            Action::Call { service: SIGNALS, data: command.on(self.rank()) },
            None,
        )
    }

    fn await_signals(
        &self,
        call: &'static str,
        command: Command,
        reason: Reason,
        from: &BTreeSet<usize>,
    ) -> Result<()> {
        from.iter().try_for_each(|&from| {
            let action = Action::Call { service: SIGNALS, data: command.on(from) };
            self.area.wait_for(call, self.rank(), action, reason, from).map(drop)
        })
    }
}
