//! The patterns of messages between two ranks, in one pair or in many at once.

use midplane::{Comm, DryCall, Result, Scope};

use super::timing::Barriers;
use super::{Sample, TimedLoop, payload};

/// How many messages `bandwidth` has in flight, as in OSU's benchmark.
pub(super) const WINDOW: usize = 64;

/// This rank and `other` bounce one message, and each adds one to its value. The lower one begins.
pub fn pingpong(world: &Comm, timed: &TimedLoop, other: usize) -> Result<Sample> {
    let is_initiator = world.rank() < other;
    let (mut buffer, bytes) = (timed.buffer::<u8>(1), timed.case.bytes);
    let mut count = 0u8;
    let receive = |buffer: &mut [u8], count: &mut u8, whole| {
        match timed.is_dry {
            true => world.dry_run::<u8>(DryCall::Recv { count: bytes, from: other, tag: 0 })?,
            false => world.recv(buffer, other, 0).map(drop)?,
        }
        // An empty message cannot carry the other side's increment.
        *count = count.wrapping_add(u8::from(!buffer.is_empty()));
        payload::check(buffer, *count, whole, other)
    };
    let sample = timed.measure(world, Barriers::Impossible, |_, last| {
        if !is_initiator {
            receive(&mut buffer, &mut count, last)?;
        }
        count = count.wrapping_add(1);
        payload::write(&mut buffer, count, last);
        match timed.is_dry {
            true => world.dry_run::<u8>(DryCall::Send { count: bytes, to: other, tag: 0 })?,
            false => world.send(&buffer, other, 0)?,
        }
        if is_initiator {
            receive(&mut buffer, &mut count, last)?;
        }
        Ok(0)
    })?;
    Ok(Sample { check: buffer.first().copied().unwrap_or(count).into(), ..sample })
}

/// Of this rank and `peer`, the lower starts a [`WINDOW`] of sends, and the other answers when it
/// has them all.
pub fn bandwidth(world: &Comm, timed: &TimedLoop, peer: usize) -> Result<Sample> {
    let (sends, held) = (world.rank() < peer, timed.held());
    let mut buffer = timed.buffer::<u8>(if sends { 1 } else { WINDOW });
    timed.measure(world, Barriers::Impossible, |step, last| {
        let (value, mut seen) = ((step + 1) as u8, [0u32]);
        if sends {
            payload::write(&mut buffer, value, last);
            world.scope(|scope| {
                (0..WINDOW).try_for_each(|_| start_send(scope, timed, &buffer, peer, 0))
            })?;
            return world.recv(&mut seen, peer, 1).map(|_| seen[0].into());
        }
        let mut rest = &mut buffer[..];
        world.scope(|scope| {
            (0..WINDOW).try_for_each(|_| start_receive(scope, timed, &mut rest, peer, 0))
        })?;
        for message in buffer.chunks_exact(held.max(1)) {
            payload::check(message, value, last, peer)?;
            seen[0] += u32::from(payload::value_at(message, 0));
        }
        world.send(&seen, peer, 1).map(|()| 0)
    })
}

/// This rank and `peer` each start a [`WINDOW`] of receives and one of sends, and wait for all.
pub fn bibandwidth(world: &Comm, timed: &TimedLoop, peer: usize) -> Result<Sample> {
    let (mut outgoing, mut incoming) = (timed.buffer::<u8>(1), timed.buffer::<u8>(WINDOW));
    timed.measure(world, Barriers::Impossible, |step, last| {
        let value = (step + 1) as u8;
        payload::write(&mut outgoing, value, last);
        let mut rest = &mut incoming[..];
        world.scope(|scope| {
            (0..WINDOW).try_for_each(|_| start_receive(scope, timed, &mut rest, peer, 0))?;
            (0..WINDOW).try_for_each(|_| start_send(scope, timed, &outgoing, peer, 0))
        })?;
        incoming.chunks_exact(timed.held().max(1)).try_fold(0, |seen, message| {
            payload::check(message, value, last, peer)?;
            Ok(seen + u64::from(payload::value_at(message, 0)))
        })
    })
}

pub(super) fn start_send<'s>(
    scope: &'s Scope<'s, '_>,
    timed: &TimedLoop,
    data: &'s [u8],
    to: usize,
    tag: i32,
) -> Result<()> {
    match timed.is_dry {
        true => scope.start_dry_run::<u8>(DryCall::Send { count: timed.case.bytes, to, tag }),
        false => scope.isend(data, to, tag),
    }
    .map(drop)
}

/// Receives into the start of `rest`, and takes that off it.
pub(super) fn start_receive<'s, 'b: 's>(
    scope: &'s Scope<'s, '_>,
    timed: &TimedLoop,
    rest: &mut &'b mut [u8],
    from: usize,
    tag: i32,
) -> Result<()> {
    let buffer = rest.split_off_mut(..timed.held()).expect("there is room for each message");
    match timed.is_dry {
        true => scope.start_dry_run::<u8>(DryCall::Recv { count: timed.case.bytes, from, tag }),
        false => scope.irecv(buffer, from, tag),
    }
    .map(drop)
}
