//! How the iterations of a row are timed.

use std::cell::Cell;

use midplane::{Algorithm, Comm, Duration, Element, Instant, Request, Result};
use serde::Serialize;

use super::Case;
use crate::apps::Progress;

/// How calls are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Rank 0 times the whole loop
    Loop,
    /// After a warm-up, every rank times each call alone between barriers
    Osu,
}

/// Where a pattern has barriers when its whole loop is timed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Barriers {
    /// Nowhere, since its own calls keep the ranks in step.
    Needless,
    /// After each call, or some ranks would run ahead and the time would be a throughput.
    AfterEach,
    AfterAll,
    /// Ranks work in pairs, so no method has any.
    Impossible,
}

/// The barriers that a row's time includes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Included {
    #[default]
    None,
    /// One after each call.
    Each,
    /// One after the last call.
    Last,
}

/// The iterations of one case, on one rank.
pub(super) struct TimedLoop<'a> {
    pub case: &'a Case,
    pub method: Method,
    pub warms_up: bool,
    /// Whether calls are made as dry runs, with no buffers.
    pub is_dry: bool,
    pub is_nonblocking: bool,
    /// How long the rank computes between the start of a non-blocking call and its wait.
    pub computing: &'a Cell<Duration>,
    pub progress: Option<&'a Progress>,
}

/// What one rank saw of one case.
#[derive(Default)]
pub struct Sample {
    pub(super) elapsed: Duration,
    pub(super) check: u64,
    pub(super) algorithm: Option<Algorithm>,
    /// When the rank entered a barrier that is under test, just before it `started`.
    pub(super) entered: Option<Instant>,
    pub(super) started: Instant,
    pub(super) included: Included,
    pub(super) overlap: Option<Overlapped>,
}

/// One rank's mean times for a non-blocking call.
#[derive(Clone, Copy)]
pub(super) struct Overlapped {
    /// Of the call alone. The rank then computes for as long.
    pub pure: Duration,
    /// Of the call with that computing between its start and its wait.
    pub overall: Duration,
}

impl Sample {
    pub(super) fn new(elapsed: Duration, check: u64) -> Self {
        Self { elapsed, check, ..Self::default() }
    }
}

impl TimedLoop<'_> {
    /// The bytes that the host holds of one message. A dry run holds none, so that filling and
    /// checking its buffers does nothing.
    pub(super) fn held(&self) -> usize {
        if self.is_dry { 0 } else { self.case.bytes }
    }

    /// Room for so many messages.
    pub(super) fn buffer<T: Element>(&self, messages: usize) -> Vec<T> {
        vec![T::zeroed(); messages * self.held() / size_of::<T>()]
    }

    /// Calls `step` for each iteration, with its number and whether it is the last.
    pub(super) fn repeat(&self, mut step: impl FnMut(u64, bool) -> Result<()>) -> Result<()> {
        for iteration in 0..self.case.iterations {
            step(iteration, iteration + 1 == self.case.iterations)?;
            if let Some(progress) = self.progress {
                progress.advance();
            }
        }
        Ok(())
    }

    /// Computes, if overlap is being measured, and then waits for a non-blocking call.
    pub(super) fn complete(&self, world: &Comm, request: Request<'_>) -> Result<()> {
        if self.computing.get() > Duration::ZERO {
            world.charge(self.computing.get());
        }
        request.wait().map(drop)
    }

    /// Times [`Self::repeat`] by the method. What the timed steps give adds up to the check.
    pub(super) fn measure(
        &self,
        world: &Comm,
        barriers: Barriers,
        mut step: impl FnMut(u64, bool) -> Result<u64>,
    ) -> Result<Sample> {
        let mut sample = self.time(world, barriers, &mut step)?;
        if self.is_nonblocking {
            let mut mean = |computing| {
                self.computing.set(computing);
                let alone = Self { method: Method::Osu, progress: None, ..*self };
                alone.time(world, barriers, &mut step).map(|it| it.elapsed / self.case.iterations)
            };
            let pure = match self.method {
                Method::Osu => sample.elapsed / self.case.iterations,
                Method::Loop => mean(Duration::ZERO)?,
            };
            sample.overlap = Some(Overlapped { pure, overall: mean(pure)? });
        }
        Ok(sample)
    }

    fn time(
        &self,
        world: &Comm,
        barriers: Barriers,
        step: &mut dyn FnMut(u64, bool) -> Result<u64>,
    ) -> Result<Sample> {
        let mut sample = Sample { started: world.now(), ..Sample::default() };
        let (mut start, is_osu) = (sample.started, self.method == Method::Osu);
        let is_alone = is_osu && barriers != Barriers::Impossible;
        if is_osu {
            // Emulated times have no noise, and one call warms all that a model keeps.
            if self.warms_up {
                step(0, false)?;
            }
            if is_alone {
                world.barrier()?;
            }
            start = world.now();
        }
        self.repeat(|iteration, last| {
            sample.check += step(iteration, last)?;
            sample.algorithm = world.last_algorithm();
            if is_alone {
                sample.elapsed += world.now() - start;
                world.barrier()?;
                start = world.now();
            } else if barriers == Barriers::AfterEach {
                sample.included = Included::Each;
                world.barrier()?;
            }
            Ok(())
        })?;
        if !is_alone {
            if barriers == Barriers::AfterAll {
                sample.included = Included::Last;
                world.barrier()?;
            }
            sample.elapsed = world.now() - start;
        }
        Ok(sample)
    }
}
