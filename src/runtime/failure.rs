//! Programs that fail with an error type of their own.

use std::fmt;

use parking_lot::Mutex;

use super::{Launched, Options, Run, launch};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::mpi::Comm;
use crate::sim::Instant;

/// Why a run failed whose ranks return errors of type `E`: see [`Machine::try_run`].
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Failure<E> {
    /// A rank returned an error. Of several, this is the first in virtual time.
    #[non_exhaustive]
    Rank {
        /// Its number in the world.
        rank: usize,
        /// When it returned.
        at: Instant,
        /// What it returned.
        error: E,
    },
    /// The run failed in another way, such as a deadlock, a panic or a bad option.
    Run(Error),
}

impl<E> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

/// The alternate form makes an error of `anyhow` or `eyre` show its causes.
impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank { rank, at, error } => write!(f, "rank {rank} failed at {at}: {error:#}"),
            Self::Run(error) => error.fmt(f),
        }
    }
}

/// Shows the message, because this is what `main` and `unwrap` print.
impl<E: fmt::Display> fmt::Debug for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<E: fmt::Display> std::error::Error for Failure<E> {}

impl Machine {
    /// Like [`run`](Self::run), for a program with an error type of its own, such as
    /// `anyhow::Error`. The caller gets the error back whole, with its rank.
    ///
    /// A closure must name its error type, since `?` alone does not tell the compiler.
    ///
    /// ```
    /// use midplane::{Failure, Machine};
    ///
    /// let outcome = "bgl:3x1x1".parse::<Machine>()?.try_run(|world| -> anyhow::Result<u32> {
    ///     world.barrier()?;
    ///     Ok(["1", "2", "three"][world.rank()].parse()?)
    /// });
    /// let Err(Failure::Rank { rank: 2, error, .. }) = outcome else { unreachable!() };
    /// assert!(error.is::<std::num::ParseIntError>());
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn try_run<T: Send, E: fmt::Display + Send>(
        &self,
        program: impl Fn(&Comm) -> Result<T, E> + Sync,
    ) -> Result<Run<T>, Failure<E>> {
        self.try_run_with(&Options::new(), program)
    }

    /// Like [`try_run`](Self::try_run), with [`Options`].
    pub fn try_run_with<T: Send, E: fmt::Display + Send>(
        &self,
        options: &Options,
        program: impl Fn(&Comm) -> Result<T, E> + Sync,
    ) -> Result<Run<T>, Failure<E>> {
        let errors = Errors(Mutex::default());
        let run = self.run_with(options, |world| errors.keep(world, program(world)));
        run.map_err(|error| errors.failure(error))
    }
}

/// Like [`launch`], for a program with an error type of its own: see [`Machine::try_run`]. On a real
/// MPI, a rank that fails prints its error and ends the job.
pub fn try_launch<T: Send, E: fmt::Display + Send>(
    program: impl Fn(&Comm) -> Result<T, E> + Sync,
) -> Result<Launched<T>, Failure<E>> {
    let errors = Errors(Mutex::default());
    let launched = launch(|world| errors.keep(world, program(world)));
    launched.map_err(|error| errors.failure(error))
}

/// The ranks' own errors, while the run knows only their texts.
struct Errors<E>(Mutex<Vec<(usize, E)>>);

impl<E: fmt::Display> Errors<E> {
    fn keep<T>(&self, world: &Comm, result: Result<T, E>) -> Result<T> {
        result.map_err(|error| {
            let text = Error::Program(format!("{error:#}"));
            self.0.lock().push((world.rank(), error));
            text
        })
    }

    /// Puts the rank's own error back, if that is what ended the run.
    fn failure(self, ending: Error) -> Failure<E> {
        if let Error::Rank { rank, at, ref cause } = ending
            && matches!(**cause, Error::Program(_))
            && let Some((_, error)) = self.0.into_inner().into_iter().find(|it| it.0 == rank)
        {
            return Failure::Rank { rank, at, error };
        }
        Failure::Run(ending)
    }
}
