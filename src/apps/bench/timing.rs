//! How the iterations of a row are timed.

use midplane::{Algorithm, Comm, Duration, Element, Instant, Result};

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
    /// Only two ranks take part, so no method can have any.
    Impossible,
}

/// The iterations of one case, on one rank.
pub(super) struct TimedLoop<'a> {
    pub case: &'a Case,
    pub method: Method,
    pub warms_up: bool,
    /// Whether calls are made as dry runs, with no buffers.
    pub is_dry: bool,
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

    /// Times [`Self::repeat`] by the method. What the timed steps give adds up to the check.
    pub(super) fn measure(
        &self,
        world: &Comm,
        barriers: Barriers,
        mut step: impl FnMut(u64, bool) -> Result<u64>,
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
                world.barrier()?;
            }
            Ok(())
        })?;
        if !is_alone {
            if barriers == Barriers::AfterAll {
                world.barrier()?;
            }
            sample.elapsed = world.now() - start;
        }
        Ok(sample)
    }
}
