//! The patterns of messages between two ranks, in one pair or in many at once.

use std::ops::Range;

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

/// Of this rank and `peer`, the lower streams to the other.
pub fn bandwidth(world: &Comm, timed: &TimedLoop, peer: usize) -> Result<Sample> {
    stream(world, timed, peer..peer + 1, world.rank() < peer)
}

/// Rank 0 streams to all the others if the fan is `outward`, and else they stream to it.
pub fn fan(world: &Comm, timed: &TimedLoop, outward: bool) -> Result<Sample> {
    match world.rank() {
        0 => stream(world, timed, 1..world.size(), outward),
        _ => stream(world, timed, 0..1, !outward),
    }
}

/// A rank that `sends` starts a [`WINDOW`] of sends to each of its `peers`. The other side answers
/// when it has all its messages.
fn stream(world: &Comm, timed: &TimedLoop, peers: Range<usize>, sends: bool) -> Result<Sample> {
    let messages = || peers.clone().flat_map(|peer| [peer; WINDOW]);
    let mut buffer = timed.buffer::<u8>(if sends { 1 } else { WINDOW * peers.len() });
    timed.measure(world, Barriers::Impossible, |step, last| {
        let (value, mut seen) = ((step + 1) as u8, vec![0u32; peers.len()]);
        if sends {
            payload::write(&mut buffer, value, last);
            world.scope(|scope| {
                messages().try_for_each(|to| start_send(scope, timed, &buffer, to, 0))
            })?;
            for (from, seen) in peers.clone().zip(seen.chunks_mut(1)) {
                world.recv(seen, from, 1)?;
            }
        } else {
            let mut rest = &mut buffer[..];
            world.scope(|scope| {
                messages().try_for_each(|from| start_receive(scope, timed, &mut rest, from, 0))
            })?;
            for (from, message) in messages().zip(buffer.chunks_exact(timed.held().max(1))) {
                payload::check(message, value, last, from)?;
                seen[from - peers.start] += u32::from(payload::value_at(message, 0));
            }
            peers.clone().zip(&seen).try_for_each(|(to, &seen)| world.send(&[seen], to, 1))?;
        }
        Ok(seen.into_iter().map(u64::from).sum())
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
