//! Locks, and the signals of `post` and `complete`, as handlers. Their state is on the interface.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::{Handler, Interface, copy_of};
use crate::error::Result;
use crate::protocol::Caller;

/// Assumed: finding a record, and changing it.
const CYCLES_A_STEP: u64 = 20;

/// The first word of a request. The second says which lock, or which rank.
#[derive(Clone, Copy)]
pub(super) enum Command {
    Shared,
    Exclusive,
    Release,
    Post,
    Complete,
    AwaitPost,
    AwaitComplete,
    /// Like `AwaitComplete`, but its reply is one byte if the signal has not come.
    TestComplete,
}

impl Command {
    pub(super) fn on(self, subject: usize) -> Bytes {
        copy_of(&[self as u64, subject as u64])
    }
}

/// The locks that are held, by number.
#[derive(Default)]
pub(super) struct Locks(BTreeMap<u64, Held>);

#[derive(Default)]
struct Held {
    holders: usize,
    exclusive: bool,
    /// In the order of asking, so that readers cannot starve a writer.
    waiting: VecDeque<(Caller, bool)>,
}

impl Handler<u8> for Locks {
    type Request = u64;
    type Reply = u8;

    fn handle(
        &mut self,
        interface: &mut Interface<'_, u8, u8>,
        caller: Caller,
        request: &[u64],
    ) -> Result<()> {
        let (command, number) = (request[0], request[1]);
        let lock = self.0.entry(number).or_default();
        interface.charge(CYCLES_A_STEP);
        if command == Command::Release as u64 {
            lock.holders -= 1;
            interface.reply(caller, &[]);
        } else {
            lock.waiting.push_back((caller, command == Command::Exclusive as u64));
        }
        while lock
            .waiting
            .front()
            .is_some_and(|next| lock.holders == 0 || !(lock.exclusive || next.1))
            && let Some((next, exclusive)) = lock.waiting.pop_front()
        {
            (lock.holders, lock.exclusive) = (lock.holders + 1, exclusive);
            interface.charge(CYCLES_A_STEP);
            interface.reply(next, &[]);
        }
        if lock.holders == 0 {
            self.0.remove(&number);
        }
        Ok(())
    }
}

/// A signal: whether it is a post, and the rank that gives it.
type Signal = (bool, u64);

#[derive(Default)]
pub(super) struct Signals {
    /// How many of each have come, and have not been awaited.
    come: BTreeMap<Signal, u64>,
    /// Only the host's own rank waits here.
    awaited: Option<(Signal, Caller)>,
}

impl Handler<u8> for Signals {
    type Request = u64;
    type Reply = u8;

    fn handle(
        &mut self,
        interface: &mut Interface<'_, u8, u8>,
        caller: Caller,
        request: &[u64],
    ) -> Result<()> {
        let is = |command: Command| request[0] == command as u64;
        let signal = (is(Command::Post) || is(Command::AwaitPost), request[1]);
        interface.charge(CYCLES_A_STEP);
        if is(Command::Post) || is(Command::Complete) {
            *self.come.entry(signal).or_default() += 1;
            interface.reply(caller, &[]);
        } else if is(Command::TestComplete) && self.come.get(&signal).is_none_or(|&come| come == 0)
        {
            interface.reply(caller, &[0]);
        } else {
            self.awaited = Some((signal, caller));
        }
        if let Some(count) = self.come.get_mut(&signal).filter(|count| **count > 0)
            && let Some((_, waiter)) = self.awaited.take_if(|(awaited, _)| *awaited == signal)
        {
            *count -= 1;
            interface.reply(waiter, &[]);
        }
        Ok(())
    }
}
