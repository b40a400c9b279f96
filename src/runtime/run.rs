//! Running a program on a machine.

use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::panics::{Unwound, contain, forget_printed};
use super::regions::{self, RegionTimer};
use super::service::Supervision;
use super::traffic::{self, TrafficCounter};
use super::{Carrier, Options, Run, host, profiling, progress};
use crate::error::{Error, Result};
use crate::machine::{Machine, flat_box};
use crate::mpi::{Comm, NodeTables, Process};
use crate::network::NetworkMode;
use crate::observe::Lines;
use crate::protocol::{
    BufferLedger, CallSites, Ending, Endpoint, EventLoop, Limits, RankState, Summary,
};
use crate::sim::{Plan, WorkerPool, WorldRank, YieldHandle, run_on_fibers, run_on_threads};
use crate::tools::check::Diagnosis;

impl Machine {
    /// Runs `program` once on every rank, and gathers what each returns.
    ///
    /// The program may borrow from its caller, and several runs can go on at once.
    ///
    /// ```
    /// use midplane::{Machine, Op};
    ///
    /// let machine: Machine = "bgl:4x2x2".parse()?;
    /// let run = machine.run(|world| {
    ///     let mut sum = [world.rank()];
    ///     world.allreduce(&mut sum, Op::Sum)?;
    ///     Ok(sum[0])
    /// })?;
    /// assert_eq!(run.results(), [120; 16]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// A rank that fails or panics ends the run. Of several, the error names the first in virtual
    /// time; the other ranks unwind from their next call. A deadlock is reported at once.
    pub fn run<T: Send>(&self, program: impl Fn(&Comm) -> Result<T> + Sync) -> Result<Run<T>> {
        self.run_with(&Options::new(), program)
    }

    /// Like [`run`](Self::run), with [`Options`].
    pub fn run_with<T: Send>(
        &self,
        options: &Options,
        program: impl Fn(&Comm) -> Result<T> + Sync,
    ) -> Result<Run<T>> {
        // This is compiled for every program, so it has no channel and no sort, which are large.
        let results = Mutex::new(Vec::new());
        let run = self.execute(options, &|world| {
            let (result, mut results) = (program(world)?, results.lock());
            while results.len() <= world.rank() {
                results.push(None);
            }
            results[world.rank()] = Some(result);
            Ok(())
        })?;
        let results = results.into_inner().into_iter().flatten().collect();
        Ok(run.with_results(results))
    }

    /// Not generic, so that it is compiled once.
    fn execute(
        &self,
        options: &Options,
        program: &(dyn Fn(&Comm) -> Result<()> + Sync),
    ) -> Result<Run<()>> {
        let started = std::time::Instant::now();
        let (ranks, jobs) = (options.ranks_on(self)?, options.validate()?);
        let carrier = options.carrier.resolve(ranks);
        if carrier == Carrier::Processes && options.program_file.is_none() {
            let problem = "the ranks of a Rust program cannot be processes; use threads or fibers";
            return Err(Error::Config(problem.into()));
        }
        host::check_room(ranks, carrier, options.stack_size, self.host_bytes())?;

        let mut plan = Plan::new(ranks, jobs, options.stack_size);
        plan.has_processes = carrier == Carrier::Processes;
        let pool = WorkerPool::new(plan);
        let mut fabric =
            self.build(options.layout_on(self)?, &options.network_setup(pool.clone()))?;
        let team = fabric.form_team(&(0..ranks as u32).map(WorldRank::new).collect::<Vec<_>>());
        let (costs, layout) = (Arc::new(self.costs()), Arc::new(fabric.start(ranks)));
        let watch = options.watch.clone().unwrap_or_default();
        let has_packets = options.network == NetworkMode::Packet;
        watch.may_suggest_flows(has_packets && self.has_flows() && options.faults.is_empty());
        let limits = Limits { time: options.time_limit, watch: watch.clone() };
        let supervision = Supervision::new(self, options, &mut fabric)?;
        let links = options.output_files.any()?.then(|| profiling::watch_links(&mut fabric));

        let mut event_loop = EventLoop::new(fabric, costs.clone(), ranks, limits, pool.clone());
        event_loop.print_to(options.sink.clone());
        supervision.begin(&mut event_loop);
        if options.record_traffic {
            event_loop.observe(|_| TrafficCounter::default());
        }
        if options.times_regions {
            event_loop.observe(|_| RegionTimer::default());
        }
        let diagnosis = Diagnosis::new(options.is_checked, &options.ignored);
        if options.is_checked {
            event_loop.observe(|_| CallSites::default());
        }
        let parts = (&*costs, &*layout, team);
        let writer =
            links.map(|links| profiling::begin((self, options), parts, links, &mut event_loop));
        let (writer, journal) = (writer.transpose()?, options.begin_journal()?);
        journal.iter().for_each(|journal| event_loop.follow(&options.schedule, journal.clone()));

        forget_printed();
        let processors = self.processors().map(Arc::new);
        let node_tables = Arc::new(NodeTables::default());
        let lookahead = costs.send_call.min(costs.offload_call);
        let ledgers =
            [(); 2].map(|()| Arc::new(BufferLedger::new(options.buffer_limit, ranks, lookahead)));
        let is_rust = options.program_file.is_none();
        let start_rank = |rank, handle, state| {
            let endpoint = Endpoint::new(state, handle, costs.clone())
                .with_ledgers(ledgers.clone())
                .with_compute(options.compute_mode())
                .with_layout(layout.clone());
            let process =
                Process::new(endpoint, costs.clone(), layout.clone(), node_tables.clone());
            let process = process.with_checks(diagnosis.for_rank(rank));
            Rc::new(process.with_processors(processors.clone()))
        };
        let run_rank = |rank: WorldRank, handle: Box<dyn YieldHandle<_>>, state: Box<RankState>| {
            let process = in_own_frame(|| start_rank(rank, handle, state));
            let rank = rank.index();
            let world = || Comm::world(process.clone(), rank, team);
            let end = contain(|| {
                let world = in_own_frame(|| world().with_presets(options.algorithms.clone()));
                // The loader says where the code of a C or Fortran program begins and ends.
                let set_charging = |is_on| is_rust.then(|| world.set_charging(is_on));
                set_charging(true);
                let result = program(&world);
                set_charging(false);
                result
            });
            let failure = |at| match end {
                Ok(Ok(())) | Err(Unwound::Stopped) => None,
                Ok(Err(cause)) => Some(Error::Rank { rank, at, cause: Box::new(cause) }),
                Err(Unwound::Panicked(message)) => Some(Error::Panic { rank, at, message }),
            };
            in_own_frame(|| process.endpoint().exit(failure))
        };
        let run = || match carrier {
            // A process has a proxy here, which makes its calls.
            Carrier::Fibers | Carrier::Processes => {
                run_on_fibers(event_loop, plan, &pool, &run_rank)
            }
            _ => run_on_threads(event_loop, plan, &pool, &run_rank),
        };
        let (event_loop, shortage) = host::guarded((options, jobs), &watch, || {
            if options.shows_progress { progress::shown(&watch, !is_rust, run) } else { run() }
        });
        let mut ending = event_loop.map_err(|error| Error::Config(error.to_string()))?.finish();
        if let (Err(error @ Error::Interrupted { .. }), Some(shortage)) =
            (&mut ending.outcome, shortage)
        {
            *error = shortage;
        }
        ending.blame_limit(options.buffer_limit);

        let lines = Lines::new(options.program_file.as_deref());
        if let Err(Error::Rank { cause, .. }) = &mut ending.outcome
            && let Error::TimeLimit { line, .. } = &mut **cause
        {
            *line = lines.of(ending.overdue);
        }
        let found = diagnosis.conclude(&ending.snapshots, ending.outcome.is_ok(), &lines);
        options.findings.iter().for_each(|findings| findings.add(&found));
        if let Ok(Summary { findings, .. }) | Err(Error::Deadlock { findings, .. }) =
            &mut ending.outcome
        {
            *findings = found;
        }
        if let Some(journal) = journal {
            journal.end(ending.polls, ending.outcome.as_ref().map(|it| &it.findings[..]));
            ending.outcome.iter_mut().for_each(|it| it.elapsed += options.schedule.skew());
        }
        let service = supervision.report(&ending, &layout);
        let Ending { outcome: mut summary, counters, observers, .. } = ending;
        summary.iter_mut().for_each(|summary| summary.traffic = traffic::gather(&observers));
        let regions = regions::gather(&observers);
        // The trace and the report are complete only once their recorders are gone.
        drop(observers);
        let profile = writer.map(|writer| writer.finish(counters, summary.as_ref().err()));
        let (summary, profile) = (summary?, profile.transpose()?.flatten().map(Box::new));
        Ok(Run {
            results: Vec::new(),
            summary,
            regions,
            service,
            profile,
            compute: options.compute_mode(),
            network: options.network,
            uncounted: Vec::new(),
            unmodelled: Vec::new(),
            flat_box: options.map.is_none().then(|| flat_box(&layout)).flatten(),
            fold_warning: options.fold_warning(),
            carrier,
            carrier_reason: options.carrier_reason.clone(),
            host_time: started.elapsed(),
        })
    }
}

/// Keeps the variables of `work` out of the caller's frame, which takes memory for as long as its
/// rank lives.
#[inline(never)]
fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
    work()
}
