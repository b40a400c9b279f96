//! The jobs that make the rows of `bench`.

use std::ops::Range;

use midplane::draft::Draft;
use midplane::{Machine, Result, Run};

use super::rows::Listing;
use crate::apps::Progress;
use crate::apps::bench::{Attempt, Bench};
use crate::cli::flags::Flags;

/// A benchmark under way.
pub struct Sweep<'a> {
    pub bench: &'a Bench,
    pub machine: &'a Machine,
    pub listing: Listing,
    /// The jobs that have given rows so far, as one run.
    pub total: Option<Run<Vec<Attempt>>>,
}

impl Sweep<'_> {
    /// Gives each row a job of its own, on a machine that has just booted, so that no row depends on
    /// what an earlier one has left in TLBs, queues or the ranks' clocks.
    pub fn run(&mut self, flags: &mut Flags) -> Result<()> {
        let (all, progress) = (self.bench.cases(), Progress::new(self.bench.iterations()));
        // An outer command follows one job, and a trace or a report shows one.
        if !flags.outer.is_standalone() || all.len() == 1 {
            self.measure(all, flags, &progress)?;
            return self.total.iter().try_for_each(|run| self.add_curves(run, flags));
        }
        let files = (flags.trace.take(), flags.report.take());
        for path in [&files.0, &files.1].into_iter().flatten().filter(|path| !path.exists()) {
            Draft::new(path)?;
        }
        for case in all.clone() {
            if !self.measure(case..case + 1, flags, &progress)? {
                return Ok(());
            }
        }
        (flags.trace, flags.report) = files;
        if flags.trace.is_some() || flags.report.is_some() {
            progress.restart();
            self.add_curves(&self.job(all, flags, &progress)?, flags)?;
        }
        Ok(())
    }

    fn job(
        &self,
        cases: Range<usize>,
        flags: &Flags,
        progress: &Progress,
    ) -> Result<Run<Vec<Attempt>>> {
        let program = |world: &_| self.bench.run(world, cases.clone(), progress);
        flags.run(self.machine, progress, "iterations", program)
    }

    /// Lists what one job gives, and says whether anyone still reads the rows.
    fn measure(&mut self, cases: Range<usize>, flags: &Flags, progress: &Progress) -> Result<bool> {
        let run = self.job(cases.clone(), flags, progress)?;
        let lines = self.bench.lines(cases, run.results())?;
        match &mut self.total {
            Some(total) => total.append(&run),
            None => self.total = Some(run),
        }
        self.listing.add(lines)
    }

    /// The run has written its report, but the rows are known only now.
    fn add_curves(&self, run: &Run<Vec<Attempt>>, flags: &Flags) -> Result<()> {
        let Some((path, profile)) = flags.report.as_ref().zip(run.profile()) else { return Ok(()) };
        let page = profile.page().with_curves(&self.listing.curves());
        Draft::new(path)?.publish(|file| write!(file, "{page}"))
    }
}
