//! How the ranks of a run have ended, as far as that explains the run's failure.

use std::path::Path;

use parking_lot::Mutex;

use crate::abi::Rank;
use crate::error::{Error, Result};
use crate::mpi::Comm;
use crate::observe::{Lines, Site};
use crate::runtime::Run;
use crate::sim::Instant;

#[derive(Default)]
pub(super) struct Endings {
    /// Each rank that has crashed in the program's own file, with the offset of the instruction.
    pub crashes: Mutex<Vec<(usize, u64)>>,
    /// The first rank to end with a status that is not 0: when, which, and the status.
    first_exit: Mutex<Option<(Instant, usize, i32)>>,
}

impl Endings {
    /// The rank has exited with `status`, which is also the result.
    pub(super) fn exit(&self, world: &Comm, mpi_state: &Rank, status: i32) -> i32 {
        // A rank that exits with an error is not also reported for a missing `MPI_Finalize`.
        match status {
            0 => mpi_state.finish(),
            _ => self.note_exit(world.peek_clock(), world.rank(), status),
        }
        status
    }

    pub(super) fn note_exit(&self, at: Instant, rank: usize, status: i32) {
        let (exit, mut first) = ((at, rank, status), self.first_exit.lock());
        if status != 0 {
            *first = Some(first.map_or(exit, |first| first.min(exit)));
        }
    }

    /// Blames a deadlock on a rank's exit, and gives a crash its line in `file`.
    pub(super) fn explain(self, run: Result<Run<i32>>, file: &Path) -> Result<Run<i32>> {
        match (run, self.first_exit.into_inner()) {
            (Err(Error::Deadlock { .. }), Some((at, rank, code))) => {
                let how = format!("it exited with status {code}, and other ranks wait for it");
                Err(Error::Rank { rank, at, cause: Box::new(Error::Exit { code, how }) })
            }
            (Err(Error::Rank { rank, at, mut cause }), _) => {
                let crash = self.crashes.into_inner().into_iter().find(|crash| crash.0 == rank);
                // A site is a return address, so the line is looked up one byte before it.
                let line = |(_, offset)| Lines::new(Some(file)).of(Site::Address(offset + 1));
                if let (Error::Program(text), Some(line)) = (&mut *cause, crash.and_then(line)) {
                    *text += &format!(" ({line})");
                }
                Err(Error::Rank { rank, at, cause })
            }
            (run, _) => run,
        }
    }
}
