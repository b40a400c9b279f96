//! One call of a collective, from its checked arguments to its end.

use std::cell::Cell;

use super::algorithms::hardware;
use super::byte::Byte;
use super::pacing::{self, Pacing};
use super::{Algorithm, Arguments, Round, setup, table};
use crate::error::Result;
use crate::mpi::Steps;
use crate::mpi::{Backend, CallSignature, Comm};
use crate::protocol::{Collectives, ElementType};

/// A call that fails its checks takes no round, so the rank stays in step and may call again.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub comm: &'a Comm,
    pub name: &'static str,
    pub blocking: bool,
    /// The counter that numbers its round: the communicator's own, or a persistent collective's.
    pub sequence: &'a Cell<u64>,
    /// The type of the values in its buffers. It is bytes for C and Fortran.
    pub element: &'static ElementType,
}

impl<'a> Call<'a> {
    #[inline]
    pub(in crate::mpi) fn new<T: 'static>(
        comm: &'a Comm,
        name: &'static str,
        blocking: bool,
    ) -> Self {
        Self { comm, name, blocking, sequence: &comm.sequence, element: ElementType::of::<T>() }
    }

    /// Carries out a blocking call.
    pub(in crate::mpi) fn run(&self, arguments: Arguments<'_>) -> Result<()> {
        self.run_inline(arguments)
    }

    /// [`Self::run`], compiled into a caller that knows which collective it is.
    #[inline(always)]
    pub(super) fn run_inline(&self, mut arguments: Arguments<'_>) -> Result<()> {
        if let Some(done) = self.comm.native_collective(self, &mut arguments) {
            return done;
        }
        self.run_here(arguments)
    }

    /// Carries out a blocking call by one of our own algorithms, even beside a real MPI.
    #[inline(always)]
    pub(super) fn run_here<B: Byte>(&self, mut arguments: Arguments<'_, B>) -> Result<()> {
        let (round, algorithm) = self.begin(&arguments)?;
        match &mut arguments {
            // Many programs do these at every step, and they are over in microseconds. The general
            // future would take the host longer than all the rest, and another page of stack.
            Arguments::Barrier { flag: None } if algorithm == Algorithm::Wire => {
                hardware::wire_barrier_now(&round)
            }
            Arguments::Bcast { data, root }
                if matches!(algorithm, Algorithm::Tree | Algorithm::Multicast)
                    && round.pacing == Pacing::None =>
            {
                hardware::bcast_now(&round, algorithm, data, *root)
            }
            Arguments::Allreduce { data, op }
                if algorithm == Algorithm::Tree && !op.is_logical() =>
            {
                debug_assert!(round.pacing == Pacing::None, "an allreduce synchronises by itself");
                hardware::allreduce_now(&round, data, op)
            }
            arguments => complete_now(&round, algorithm, arguments),
        }
    }

    /// Starts a non-blocking call, and gives the steps that remain (MPI 4.1, section 6.12).
    pub(in crate::mpi) fn start<B: Byte>(
        &self,
        mut arguments: Arguments<'a, B>,
    ) -> Result<Steps<'a>> {
        let (round, algorithm) = self.begin(&arguments)?;
        Ok(Box::pin(async move { complete(&round, algorithm, &mut arguments).await }))
    }

    /// Chooses the algorithm and takes the round. That must not wait, since ranks match their
    /// collectives by the order in which they call them (MPI 4.1, section 6.14).
    #[inline(always)]
    pub(super) fn begin<B: Byte>(
        &self,
        arguments: &Arguments<'_, B>,
    ) -> Result<(Round<'a>, Algorithm)> {
        let job = arguments.job(self.comm.size(), self.blocking);
        let algorithm = self.choose(job)?;
        self.declare(|| arguments.signature(self.element));
        let pacing = self.pacing(&job, algorithm);
        let mut round = self.round();
        if pacing != Pacing::None {
            round = Round::new(self.comm, self.name, self.blocking, self.sequence).of(self.element);
            round.pacing = pacing;
        }
        if matches!(arguments, Arguments::Alltoall { .. } | Arguments::Alltoallv { .. }) {
            round.charge(self.comm.costs().alltoall_call.into());
        }
        if self.comm.costs().data.is_some() && algorithm != Algorithm::Tree {
            enter_software(&round, arguments);
        }
        Ok((round, algorithm))
    }

    #[inline]
    pub(super) fn round(&self) -> Round<'a> {
        if self.is_scheduled(Collectives::Synchronising) {
            self.synchronise();
        }
        Round::new(self.comm, self.name, self.blocking, self.sequence).of(self.element)
    }

    /// See [`Comm::declare`]. A persistent collective is declared once, when it is made.
    #[inline]
    pub(super) fn declare(&self, signature: impl FnOnce() -> CallSignature) {
        if self.comm.is_checked() && !self.is_persistent() {
            self.comm.declare(self.name, signature);
        }
    }

    #[inline]
    pub(super) fn is_persistent(&self) -> bool {
        !std::ptr::eq(self.sequence, &self.comm.sequence)
    }

    /// Whether the run has a schedule that asks for collectives of that `manner`.
    #[inline]
    pub(super) fn is_scheduled(&self, manner: Collectives) -> bool {
        self.comm.process.endpoint().collectives() == Some(manner)
    }

    /// A barrier ahead of the call. Any collective may synchronise, and a correct program must not
    /// deadlock if it does (MPI 4.1, section 6.14).
    #[cold]
    fn synchronise(&self) {
        if self.blocking && !self.comm.is_inter() {
            // Whatever fails here fails in the call itself too.
            let _ = self.comm.block_on(setup::barrier(&self.comm.round(self.name)));
        }
    }
}

/// [`complete`] in a blocking round. Its large future takes stack only here.
#[inline(never)]
fn complete_now<B: Byte>(
    round: &Round<'_>,
    algorithm: Algorithm,
    arguments: &mut Arguments<'_, B>,
) -> Result<()> {
    round.comm().block_on(complete(round, algorithm, arguments))
}

/// What a cluster's library does before the first message of a collective in software. Where every
/// rank reduces, it works on a copy of the operand, as it must unless the call is in place.
fn enter_software<B: Byte>(round: &Round<'_>, arguments: &Arguments<'_, B>) {
    round.charge_library(|costs| costs.collective_call);
    match arguments {
        Arguments::Allreduce { data, .. } => round.charge_copy(data.len()),
        Arguments::ReduceScatter { data, .. } => round.charge_copy(data.len()),
        _ => {}
    }
}

/// What is left of a call after [`Call::begin`].
#[inline]
pub(super) async fn complete<B: Byte>(
    round: &Round<'_>,
    algorithm: Algorithm,
    arguments: &mut Arguments<'_, B>,
) -> Result<()> {
    if round.pacing != Pacing::None {
        Box::pin(pacing::synchronise(round)).await?;
    }
    arguments.normalise();
    table::run(round, algorithm, arguments).await?;
    // The tree delivers a reduce-scatter's block itself, at no further cost.
    if let Arguments::ReduceScatter { data, blocks, recv, .. } = arguments
        && algorithm != Algorithm::Tree
    {
        round.copy(&data[blocks.of(round.rank())], recv);
    }
    Ok(())
}
