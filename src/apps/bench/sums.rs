//! The patterns that sum vectors.

use midplane::{Comm, DryCall, Error, Numeric, Op, Result};

use super::collectives::{dry, with_total_check};
use super::timing::Barriers;
use super::{Pattern, Sample, TimedLoop};

/// The type of the numbers that are summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Summand {
    #[default]
    F64,
    F32,
    I32,
    U8,
}

impl Summand {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::U8 => 1,
        }
    }
}

pub fn sum(world: &Comm, timed: &TimedLoop, pattern: Pattern, summand: Summand) -> Result<Sample> {
    match summand {
        Summand::F64 => sum_of::<f64>(world, timed, pattern),
        Summand::F32 => sum_of::<f32>(world, timed, pattern),
        Summand::I32 => sum_of::<i32>(world, timed, pattern),
        Summand::U8 => sum_of::<u8>(world, timed, pattern),
    }
}

/// Element k of rank r in step i is (r + i + k) % 7, so its sum depends on (i + k) % 7 alone. Even
/// an `f32` holds that exactly, up to five million ranks. A sum of bytes wraps.
fn sum_of<T: Numeric + From<u8> + Into<f64>>(
    world: &Comm,
    timed: &TimedLoop,
    pattern: Pattern,
) -> Result<Sample> {
    let (rank, size, op) = (world.rank(), world.size(), Op::Sum);
    let summed = if pattern == Pattern::Scan { rank + 1 } else { size };
    let sums: [f64; 7] = std::array::from_fn(|phase| {
        let sum = 21 * (summed / 7) + (0..summed % 7).map(|rank| (rank + phase) % 7).sum::<usize>();
        (if size_of::<T>() == 1 { sum % 256 } else { sum }) as f64
    });
    let terms: [T; 14] = std::array::from_fn(|at| T::from(at as u8 % 7));
    let scatters = pattern == Pattern::ReduceScatter;
    let mut values = timed.buffer::<T>(if scatters { size } else { 1 });
    let mut block = timed.buffer::<T>(scatters.into());
    let count = timed.case.bytes / size_of::<T>();
    let (dry_call, barriers) = match pattern {
        Pattern::Reduce => (DryCall::Reduce { count, op, root: 0 }, Barriers::AfterEach),
        Pattern::Scan => (DryCall::Scan { count, op }, Barriers::AfterEach),
        Pattern::ReduceScatter => (DryCall::ReduceScatter { count, op }, Barriers::Needless),
        _ => (DryCall::Allreduce { count, op }, Barriers::Needless),
    };
    world.barrier()?;
    let sample = timed.measure(world, barriers, |step, last| {
        let phase = (step % 7) as usize;
        let period = &terms[(rank + phase) % 7..][..7];
        let (sevens, tail) = values.as_chunks_mut::<7>();
        sevens.iter_mut().for_each(|seven| seven.copy_from_slice(period));
        tail.iter_mut().zip(period).for_each(|(value, term)| *value = *term);
        let values = &mut values[..];
        match pattern {
            _ if timed.is_dry => dry::<T>(world, timed, dry_call),
            _ if timed.is_nonblocking => world.scope(|scope| {
                let request = match pattern {
                    Pattern::Reduce => scope.ireduce(&mut *values, op, 0),
                    Pattern::Scan => scope.iscan(&mut *values, op),
                    Pattern::ReduceScatter => scope.ireduce_scatter(&*values, &mut block, op),
                    _ => scope.iallreduce(&mut *values, op),
                };
                timed.complete(world, request?)
            }),
            Pattern::Reduce => world.reduce(values, op, 0),
            Pattern::Scan => world.scan(values, op),
            Pattern::ReduceScatter => world.reduce_scatter(values, &mut block, op),
            _ => world.allreduce(values, op),
        }?;
        let (result, first) = if scatters { (&block[..], rank * count) } else { (&*values, 0) };
        if result.is_empty() || (pattern == Pattern::Reduce && rank > 0) {
            return Ok(0);
        }
        let got = |at: usize| -> f64 { result[at].into() };
        let right = |at: usize| sums[(phase + first + at) % 7];
        let watched = (step % result.len() as u64) as usize;
        let mut checked = if last { 0..result.len() } else { watched..watched + 1 };
        if let Some(at) = checked.find(|&at| got(at) != right(at)) {
            let (got, right) = (got(at), right(at));
            return Err(Error::program(format!("sum {at} is {got}, and should be {right}")));
        }
        Ok(got(watched) as u64)
    })?;
    match pattern {
        Pattern::Scan | Pattern::ReduceScatter => with_total_check(world, sample),
        _ => Ok(sample),
    }
}
