//! The patterns of one-sided access. One untimed iteration first takes the locks, registers the
//! buffers and warms the TLBs.

use midplane::{Comm, Duration, Element, Error, Op, Result, Window};

use super::pairs::WINDOW;
use super::{Pattern, Sample, TimedLoop, payload};

/// Rank 0 and `peer` take turns: each puts a message into the other's window, once it has seen
/// the last byte of its own change.
pub fn put(world: &Comm, timed: &TimedLoop, peer: usize) -> Result<Sample> {
    let is_initiator = world.rank() == 0;
    let other = if is_initiator { peer } else { 0 };
    let mut buffer = buffer_of_two(world, timed, peer);
    payload::fill(&mut buffer, 0);
    let window = Window::new(world, &buffer)?;
    let Some(&(mut seen)) = buffer.last() else {
        return window.free().map(|_| Sample::new(Duration::ZERO, 0));
    };
    let (end, mut count) = (buffer.len() - 1, 0u8);
    let mut bounce = |whole| {
        if !is_initiator {
            seen = window.wait_while(seen, end)?;
        }
        count = count.wrapping_add(1);
        payload::write(&mut buffer, count, whole);
        window.put(&buffer, other, 0)?;
        if is_initiator {
            seen = window.wait_while(seen, end)?;
        }
        Ok(())
    };
    window.lock_all()?;
    bounce(false)?;
    let start = world.now();
    timed.repeat(|_, last| bounce(last))?;
    let elapsed = world.now() - start;
    window.unlock_all()?;
    payload::verify(&window.free()?, count, other)?;
    Ok(Sample::new(elapsed, count.into()))
}

/// Rank 0 gets the window of `peer`, again and again: one get at a time, or else a `stream`.
pub fn get(world: &Comm, timed: &TimedLoop, peer: usize, stream: bool) -> Result<Sample> {
    const VALUE: u8 = 7;
    let mut buffer = buffer_of_two(world, timed, peer);
    payload::fill(&mut buffer, if world.rank() == peer { VALUE } else { 0 });
    let window = Window::new(world, &buffer)?;
    let elapsed = in_epoch(world, timed, &window, &[0], |last| {
        if stream {
            let gets: Result<Vec<_>> =
                (0..WINDOW).map(|_| window.iget(buffer.len(), peer, 0)).collect();
            return gets?
                .into_iter()
                .try_for_each(|it| payload::check(&it.wait()?, VALUE, last, peer));
        }
        payload::write(&mut buffer, 0, last);
        window.get(&mut buffer, peer, 0)?;
        payload::check(&buffer, VALUE, last, peer)
    })?;
    window.free().map(|_| Sample::new(elapsed, VALUE.into()))
}

/// Rank 0 puts one message, or a [`WINDOW`] of them, into the window of `peer`, and flushes. In
/// [`Pattern::PutBibandwidth`], `peer` does the same to rank 0.
pub fn put_and_flush(
    world: &Comm,
    timed: &TimedLoop,
    peer: usize,
    pattern: Pattern,
) -> Result<Sample> {
    let (mut buffer, mut count) = (buffer_of_two(world, timed, peer), 0u8);
    let window = Window::new(world, &buffer)?;
    let origins: &[usize] = if pattern == Pattern::PutBibandwidth { &[0, peer] } else { &[0] };
    if origins.len() > 1 {
        world.barrier()?;
    }
    let other = if world.rank() == 0 { peer } else { 0 };
    let puts = if pattern.is_stream() { WINDOW } else { 1 };
    let elapsed = in_epoch(world, timed, &window, origins, |last| {
        count = count.wrapping_add(1);
        payload::write(&mut buffer, count, last);
        (0..puts).try_for_each(|_| window.put(&buffer, other, 0))?;
        window.flush(other)
    })?;
    let (left, calls) = (window.free()?, calls(timed) as u8);
    if origins.contains(&other) {
        payload::verify(&left, calls, other)?;
    }
    Ok(Sample::new(elapsed, calls.into()))
}

/// Rank 0 adds one to each byte of the window of `peer`. Either it `fetches` the old bytes, or it
/// flushes.
pub fn accumulate(world: &Comm, timed: &TimedLoop, peer: usize, fetches: bool) -> Result<Sample> {
    let (mut buffer, mut count) = (buffer_of_two(world, timed, peer), 0u8);
    let window = Window::new(world, &buffer)?;
    buffer.fill(1);
    let elapsed = in_epoch(world, timed, &window, &[0], |_| {
        if fetches {
            check_sums(&window.get_accumulate(&buffer, peer, 0, Op::Sum)?, count)?;
            count = count.wrapping_add(1);
            return Ok(());
        }
        window.accumulate(&buffer, peer, 0, Op::Sum)?;
        window.flush(peer)
    })?;
    let (sums, right) = (window.free()?, calls(timed) as u8);
    if world.rank() == peer {
        check_sums(&sums, right)?;
    }
    Ok(Sample::new(elapsed, right.into()))
}

fn check_sums(sums: &[u8], right: u8) -> Result<()> {
    match sums.iter().find(|&&sum| sum != right) {
        Some(sum) => Err(Error::program(format!("a sum is {sum}, and should be {right}"))),
        None => Ok(()),
    }
}

/// Rank 0 counts up a number in the window of `peer`, by fetch-and-op or by compare-and-swap.
pub fn atomic(world: &Comm, timed: &TimedLoop, peer: usize, pattern: Pattern) -> Result<Sample> {
    let (window, mut count) = (Window::new(world, &[0u64])?, 0);
    let elapsed = in_epoch(world, timed, &window, &[0], |_| {
        let old = match pattern {
            Pattern::FetchAndOp => window.fetch_and_op(1, peer, 0, Op::Sum)?,
            _ => window.compare_and_swap(count, count + 1, peer, 0)?,
        };
        if old != count {
            return Err(Error::program(format!("the number was {old}, and should be {count}")));
        }
        count += 1;
        Ok(())
    })?;
    window.free().map(|_| Sample::new(elapsed, count))
}

/// Room for a message at rank 0 and at `peer`, and none at the others.
fn buffer_of_two(world: &Comm, timed: &TimedLoop, peer: usize) -> Vec<u8> {
    vec![0; if [0, peer].contains(&world.rank()) { timed.case.bytes } else { 0 }]
}

/// How often [`in_epoch`] calls its step.
fn calls(timed: &TimedLoop) -> u64 {
    timed.case.iterations.wrapping_add(1)
}

/// Times the steps that the `origins` take within one epoch, while the others do nothing. A step is
/// told whether it is the last.
fn in_epoch<T: Element>(
    world: &Comm,
    timed: &TimedLoop,
    window: &Window<T>,
    origins: &[usize],
    mut step: impl FnMut(bool) -> Result<()>,
) -> Result<Duration> {
    if !origins.contains(&world.rank()) {
        return Ok(Duration::ZERO);
    }
    window.lock_all()?;
    step(false)?;
    let start = world.now();
    timed.repeat(|_, last| step(last))?;
    let elapsed = world.now() - start;
    window.unlock_all().map(|()| elapsed)
}
