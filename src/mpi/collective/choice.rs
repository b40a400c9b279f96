//! Which algorithm runs: the one that is forced, or else the one with the least estimate.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use super::estimate::{Estimator, Job};
use super::nodes::Nodes;
use super::{Algorithm, Call, Collective, UserAlgorithm};
use crate::error::{Error, Result};
use crate::mpi::Comm;
use crate::protocol::Collectives;

const COLLECTIVES: usize = Collective::ALL.len();

/// What every new communicator starts with, by collective.
#[derive(Clone, Debug, Default)]
pub(crate) struct Presets {
    forced: [Option<Algorithm>; COLLECTIVES],
    added: [Option<UserAlgorithm>; COLLECTIVES],
}

impl Presets {
    pub(crate) fn add(&mut self, algorithm: UserAlgorithm) {
        let index = algorithm.collective() as usize;
        self.added[index] = Some(algorithm);
    }

    pub(crate) fn force(&mut self, collective: Collective, algorithm: Option<Algorithm>) {
        self.forced[collective as usize] = algorithm;
    }

    /// Refuses an algorithm that is forced on a collective which does not have it.
    pub(crate) fn validate(&self) -> Result<()> {
        let mut slots = Collective::ALL.iter().zip(self.forced).zip(&self.added);
        slots.try_for_each(|((&collective, forced), added)| {
            check_known(collective, forced, added.is_some()).map_err(Error::Config)
        })
    }
}

fn check_known(
    collective: Collective,
    algorithm: Option<Algorithm>,
    has_user_algorithm: bool,
) -> Result<(), String> {
    let known = collective.algorithms();
    match algorithm {
        Some(Algorithm::User) if has_user_algorithm => Ok(()),
        Some(Algorithm::User) => Err(format!(
            "{collective} has no algorithm of yours; give one to `add_algorithm` first"
        )),
        Some(other) if !known.contains(&other) => Err(format!(
            "{collective} has no algorithm `{other}`; it has {}",
            Algorithm::list(known)
        )),
        _ => Ok(()),
    }
}

/// What is forced on one communicator, and what ran last.
#[derive(Debug, Default)]
pub(crate) struct Choices {
    presets: RefCell<Option<Arc<Presets>>>,
    forced: [Cell<Option<Algorithm>>; COLLECTIVES],
    last: Cell<Option<Algorithm>>,
    /// Recent jobs, with their best algorithms. Programs repeat their calls, and the estimates cost
    /// the host a good part of a short one. The four commonest collectives have a slot each.
    recent: [Cell<Option<(Job, Algorithm)>>; 4],
    /// How many calls in a row have not synchronised its ranks.
    pub(super) lead: Cell<usize>,
    /// Which of its ranks share a node, once a call has had to know.
    pub(super) nodes: OnceCell<Arc<Nodes>>,
}

impl Choices {
    pub(crate) fn new(presets: Option<Arc<Presets>>) -> Self {
        let forced = presets.as_ref().map_or([None; _], |presets| presets.forced).map(Cell::new);
        Self { presets: presets.into(), forced, ..Self::default() }
    }

    /// Those of a communicator that is made from this one.
    pub(in crate::mpi) fn inherited(&self) -> Self {
        Self::new(self.presets.borrow().clone())
    }

    pub(super) fn user_algorithm(&self, collective: Collective) -> Option<UserAlgorithm> {
        self.presets.borrow().as_ref()?.added[collective as usize].clone()
    }

    #[inline]
    pub(in crate::mpi) fn forced(&self, collective: Collective) -> Option<Algorithm> {
        self.forced[collective as usize].get()
    }

    #[inline]
    fn recent(&self, job: Job) -> &Cell<Option<(Job, Algorithm)>> {
        &self.recent[job.collective as usize % self.recent.len()]
    }

    #[inline]
    pub(in crate::mpi) fn set_last(&self, algorithm: Option<Algorithm>) {
        self.last.set(algorithm);
    }
}

impl Comm {
    /// Makes later calls of `collective` on this communicator use `algorithm`, or with `None`
    /// the one that is expected to be fastest. Every rank must force the same.
    ///
    /// A call that the algorithm cannot serve fails with [`Error::InvalidArgument`], which says
    /// why. New communicators start with only what [`Options::force`](crate::Options::force) says.
    ///
    /// ```
    /// use midplane::{Algorithm, Collective, Machine};
    ///
    /// "bgl:2x2x2".parse::<Machine>()?.run(|world| {
    ///     world.force(Collective::Bcast, Some(Algorithm::Binomial))?;
    ///     world.bcast(&mut [0u8; 100], 0)?;
    ///     assert_eq!(world.last_algorithm(), Some(Algorithm::Binomial));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn force(&self, collective: Collective, algorithm: Option<Algorithm>) -> Result<()> {
        check_known(collective, algorithm, self.choices.user_algorithm(collective).is_some())
            .map_err(|problem| Error::InvalidArgument { call: "force", problem })?;
        self.choices.forced[collective as usize].set(algorithm);
        Ok(())
    }

    /// Makes `algorithm` the [`Algorithm::User`] of its collective, on this communicator and on
    /// those that are made from it later. It runs only where it is [forced](Self::force).
    pub fn add_algorithm(&self, algorithm: UserAlgorithm) {
        Arc::make_mut(self.choices.presets.borrow_mut().get_or_insert_default()).add(algorithm);
    }

    /// About how many times longer than the best one `algorithm` takes, for a blocking call whose
    /// longest buffer has `bytes`. `None` if it cannot run. `bench` skips hopeless ones by it.
    #[doc(hidden)]
    pub fn slowdown(
        &self,
        collective: Collective,
        algorithm: Algorithm,
        bytes: usize,
    ) -> Option<f64> {
        Estimator::new(self, Job::new(collective, bytes, true)).slowdown(algorithm)
    }

    /// The algorithm of the collective that this rank last started on this communicator.
    pub fn last_algorithm(&self) -> Option<Algorithm> {
        self.choices.last.get()
    }
}

impl Call<'_> {
    /// The algorithm that is forced, or else the best. It is noted as the last to run.
    #[inline(always)]
    pub(super) fn choose(&self, job: Job) -> Result<Algorithm> {
        let choices = &self.comm.choices;
        let algorithm = match (choices.forced(job.collective), choices.recent(job).get()) {
            (None, Some((earlier, best))) if earlier == job => best,
            (forced, _) => self.choose_anew(job, forced)?,
        };
        choices.set_last(Some(algorithm));
        Ok(algorithm)
    }

    #[inline(never)]
    fn choose_anew(&self, job: Job, forced: Option<Algorithm>) -> Result<Algorithm> {
        self.comm.check_intra(self.name)?;
        let estimator = Estimator::new(self.comm, job);
        if let Some(forced) = forced {
            let refuse = |obstacle| Err(self.cannot_force(forced, obstacle));
            return estimator.obstacle(forced).map_or(Ok(forced), refuse);
        }
        let best = self.least_synchronising(job).unwrap_or_else(|| estimator.best());
        self.comm.choices.recent(job).set(Some((job, best)));
        Ok(best)
    }

    /// A portable program may not assume that a collective synchronises (MPI 4.1, section 6.14). A
    /// schedule that tests this gets the algorithm that lets ranks leave soonest, unless that would
    /// change how a result is rounded.
    fn least_synchronising(&self, job: Job) -> Option<Algorithm> {
        match job.collective {
            _ if !self.is_scheduled(Collectives::Loose) => None,
            Collective::Bcast | Collective::Reduce if job.is_exact() => Some(Algorithm::Binomial),
            Collective::Gather | Collective::Scatter => Some(Algorithm::Direct),
            _ => None,
        }
    }

    #[cold]
    fn cannot_force(&self, forced: Algorithm, obstacle: &str) -> Error {
        let problem =
            format!("the algorithm `{forced}` cannot run, as {obstacle}; force another, or none");
        Error::InvalidArgument { call: self.name, problem }
    }
}
