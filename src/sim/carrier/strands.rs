//! Coroutines that a rank runs itself, beside its own stack.

#![allow(unsafe_code, reason = "switching stacks")]

use std::io;

use corosensei::{Coroutine, Yielder};

use super::overflow::{self, OverflowWatch};
use super::stacks::{Stack, Stacks};
use crate::sim::WorldRank;

/// Guarded stacks, which take memory only as they are touched.
pub(crate) struct StrandStacks(Stacks, usize);

/// A function that can stop in the middle. It must have returned before this is dropped.
pub(crate) struct Strand<'a>(Coroutine<(), (), (), Stack<'a>>);

/// A running strand's way to stop, with `suspend(())`.
pub(crate) type Suspender = Yielder<(), ()>;

impl StrandStacks {
    pub(crate) fn reserve(count: usize, bytes: usize) -> io::Result<Self> {
        Stacks::reserve(count, bytes, 1).map(|stacks| Self(stacks, bytes))
    }

    /// A strand that has yet to begin. `body` must not unwind.
    ///
    /// # Safety
    /// No other strand has the stack of that index.
    pub(crate) unsafe fn spawn<'a>(
        &'a self,
        index: usize,
        body: impl FnOnce(&Suspender) + 'a,
    ) -> Strand<'a> {
        let stack = self.0.get(WorldRank::new(index as u32));
        stack.prepare();
        // SAFETY: the strand's type carries 'a through its stack, so it cannot outlive its borrows.
        Strand(unsafe { Coroutine::with_stack_unchecked(stack, |suspender, ()| body(suspender)) })
    }

    /// Runs the one rank of this process on the first stack, and watches that as a carrier would.
    pub(crate) fn run_rank(self, rank: usize, body: &mut dyn FnMut()) {
        let _watch = OverflowWatch::new(self.1);
        overflow::watch(WorldRank::new(rank as u32), self.1, self.0.get(WorldRank::new(0)).guard());
        // SAFETY: this function owns the stacks, and makes no other strand.
        unsafe { self.spawn(0, |_| body()) }.resume();
    }
}

impl Strand<'_> {
    /// Runs it until it stops, and says whether it has returned.
    pub(crate) fn resume(&mut self) -> bool {
        self.0.resume(()).as_return().is_some()
    }
}
