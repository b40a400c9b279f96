//! The patterns that repeat one collective, other than sums.

use midplane::{Comm, DryCall, Duration, Numeric, Op, Result};

use super::timing::Barriers;
use super::{Method, Pattern, Sample, TimedLoop, payload};

/// Ranks come to the opening barrier spread over this long, so that one let through early shows.
const STAGGER: Duration = Duration::from_micros(20);

/// Barriers, back to back.
pub fn barrier(world: &Comm, timed: &TimedLoop) -> Result<Sample> {
    // A skew can last through any number of barriers, and would show in the time of each alone.
    if timed.method == Method::Loop {
        world.charge(STAGGER * world.rank() as u64 / world.size() as u64);
    }
    let entered = Some(world.now());
    world.barrier()?;
    let sample = timed.measure(world, Barriers::Needless, |_, _| {
        match timed.is_nonblocking {
            true => world.scope(|scope| timed.complete(world, scope.ibarrier()?)),
            false => world.barrier(),
        }
        .map(|()| 1)
    })?;
    Ok(Sample { entered, ..sample })
}

/// Rank 0 broadcasts, then all meet at a barrier.
pub fn bcast(world: &Comm, timed: &TimedLoop) -> Result<Sample> {
    let (rank, mut buffer) = (world.rank(), timed.buffer::<u8>(1));
    let watched = rank.checked_rem(buffer.len());
    world.barrier()?;
    let sample = timed.measure(world, Barriers::AfterEach, |step, last| {
        let value = (step + 1) as u8;
        if rank == 0 {
            payload::fill(&mut buffer, value);
        }
        let data = &mut buffer[..];
        match (timed.is_dry, timed.is_nonblocking) {
            (true, _) => {
                dry::<u8>(world, timed, DryCall::Bcast { count: timed.case.bytes, root: 0 })
            }
            (_, true) => world.scope(|scope| timed.complete(world, scope.ibcast(data, 0)?)),
            _ => world.bcast(data, 0),
        }?;
        payload::check(&buffer, value, last, 0)?;
        Ok(watched.map_or(0, |at| payload::value_at(&buffer, at).into()))
    })?;
    with_total_check(world, sample)
}

/// Blocks of bytes go between ranks: from all to all, from all to rank 0, or from rank 0 to all.
pub fn exchange(world: &Comm, timed: &TimedLoop, pattern: Pattern) -> Result<Sample> {
    let (rank, size, held, count) = (world.rank(), world.size(), timed.held(), timed.case.bytes);
    let at_root = if rank == 0 { size } else { 0 };
    // How many blocks this rank has to send, and how many it receives.
    let (sent, received, barriers) = match pattern {
        Pattern::Gather | Pattern::Gatherv => (1, at_root, Barriers::AfterEach),
        Pattern::Scatter | Pattern::Scatterv => (at_root, 1, Barriers::AfterEach),
        Pattern::Allgather | Pattern::Allgatherv => (1, size, Barriers::AfterAll),
        _ => (size, size, Barriers::AfterAll),
    };
    let personal = matches!(
        pattern,
        Pattern::Scatter | Pattern::Scatterv | Pattern::Alltoall | Pattern::Alltoallv
    );
    let value = |from: usize, to: usize| ((3 * from + if personal { to } else { 0 }) % 251) as u8;
    let span = |rank: usize| rank * held..(rank + 1) * held;
    let (mut outgoing, mut incoming) = (timed.buffer::<u8>(sent), timed.buffer::<u8>(received));
    for (to, block) in outgoing.chunks_exact_mut(held.max(1)).enumerate() {
        payload::fill(block, value(rank, to));
    }
    let counted = match pattern {
        Pattern::Allgatherv | Pattern::Alltoallv => size,
        Pattern::Gatherv | Pattern::Scatterv => at_root,
        _ => 0,
    };
    let (counts, outgoing) = (&vec![count; counted][..], &outgoing[..]);
    let dry_call = match pattern {
        Pattern::Gather => DryCall::Gather { count, root: 0 },
        Pattern::Scatter => DryCall::Scatter { count, root: 0 },
        Pattern::Gatherv => DryCall::Gatherv { count, counts, root: 0 },
        Pattern::Scatterv => DryCall::Scatterv { count, counts, root: 0 },
        Pattern::Allgather => DryCall::Allgather { count },
        Pattern::Allgatherv => DryCall::Allgatherv { counts },
        Pattern::Alltoallv => DryCall::Alltoallv { send_counts: counts, recv_counts: counts },
        _ => DryCall::Alltoall { count },
    };
    let call = |incoming: &mut [u8]| match pattern {
        _ if timed.is_dry => dry::<u8>(world, timed, dry_call),
        _ if timed.is_nonblocking => world.scope(|scope| {
            let request = match pattern {
                Pattern::Gather => scope.igather(outgoing, incoming, 0),
                Pattern::Scatter => scope.iscatter(outgoing, incoming, 0),
                Pattern::Gatherv => scope.igatherv(outgoing, incoming, counts, 0),
                Pattern::Scatterv => scope.iscatterv(outgoing, counts, incoming, 0),
                Pattern::Allgather => scope.iallgather(outgoing, incoming),
                Pattern::Allgatherv => scope.iallgatherv(outgoing, incoming, counts),
                Pattern::Alltoallv => scope.ialltoallv(outgoing, counts, incoming, counts),
                _ => scope.ialltoall(outgoing, incoming),
            };
            timed.complete(world, request?)
        }),
        Pattern::Gatherv => world.gatherv(outgoing, incoming, counts, 0),
        Pattern::Scatterv => world.scatterv(outgoing, counts, incoming, 0),
        Pattern::Gather => world.gather(outgoing, incoming, 0),
        Pattern::Scatter => world.scatter(outgoing, incoming, 0),
        Pattern::Allgather => world.allgather(outgoing, incoming),
        Pattern::Allgatherv => world.allgatherv(outgoing, incoming, counts),
        Pattern::Alltoallv => world.alltoallv(outgoing, counts, incoming, counts),
        _ => world.alltoall(outgoing, incoming),
    };
    world.barrier()?;
    let mut sample = timed.measure(world, barriers, |step, _| {
        let Some(from) = (rank as u64 + step + 1).checked_rem(received as u64) else {
            return call(&mut incoming).map(|()| 0);
        };
        // The data never changes, so one block is overwritten first to show that it comes again.
        let from = from as usize;
        payload::write(&mut incoming[span(from)], !value(from, rank), false);
        call(&mut incoming)?;
        payload::check(&incoming[span(from)], value(from, rank), false, from).map(|()| 0)
    })?;
    for (from, block) in incoming.chunks_exact(held.max(1)).enumerate() {
        payload::verify(block, value(from, rank), from)?;
        sample.check += (from as u64 + 1) * u64::from(payload::value_at(block, held - 1));
    }
    with_total_check(world, sample)
}

/// A collective with no data, in the pattern's blocking or non-blocking form.
pub(super) fn dry<T: Numeric>(world: &Comm, timed: &TimedLoop, call: DryCall) -> Result<()> {
    match timed.is_nonblocking {
        true => world.scope(|scope| timed.complete(world, scope.start_dry_run::<T>(call)?)),
        false => world.dry_run::<T>(call),
    }
}

/// Makes rank 0's check the sum of all ranks' checks.
pub(super) fn with_total_check(world: &Comm, sample: Sample) -> Result<Sample> {
    let mut sum = [sample.check];
    world.reduce(&mut sum, Op::Sum, 0)?;
    Ok(Sample { check: sum[0], ..sample })
}
