//! `midplane run`: a user's program, in any language.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{env, process};

use clap::{CommandFactory, Parser};
use midplane::foreign::Program;
use midplane::{Carrier, Compute, Error, Findings, Machine, Options, Result, parse_bytes};

use super::summary::Summary;
use super::{child, mpirun};
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::{monitor, output};

/// What Linux gives a process.
const STACK_SIZE: usize = 8 << 20;

/// Run an MPI program in C, C++, Fortran or Python, or a Rust program that calls `launch`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  midplane cc -O2 halo.c -o halo
  midplane run --machine bgl:8x8x8 -n 512 ./halo 8 8 8 2048 20
  midplane run --machine rhinet2:16 target/release/examples/ring
  midplane run -n 4 python solver.py
  midplane run -n 1 ./master : -n 7 ./worker

It also takes the flags that scripts pass to mpirun: see docs/processes.md.
The exit code is that of the lowest rank whose own is not 0, or the one given to MPI_Abort.")]
pub struct Args {
    /// Print no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    /// The user started the program directly, and its start-up code has called this command.
    #[arg(long, hide = true)]
    direct: bool,
    /// Begin each line of output with its rank; also -l
    #[arg(long)]
    label: bool,
    /// Run this rank under gdb, which gets the terminal
    #[arg(long, value_name = "RANK")]
    gdb: Option<usize>,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub flags: Flags,
}

/// A user's command line, and what is particular to running one.
#[derive(clap::Args)]
pub struct Target {
    /// How many ranks to start; also -np [default: all that the machine has]
    #[arg(short = 'n', long, alias = "np", value_name = "N", value_parser = at_least_one::<NonZeroUsize>)]
    pub ranks: Option<NonZeroUsize>,
    /// What computation costs: its instructions on the node, the host's CPU time, which no run repeats, or nothing [default: counted if the program was built with counting, else free]
    #[arg(long, value_parser = ["counted", "measured", "free"])]
    #[arg(env = "MIDPLANE_COMPUTE", hide_env_values = true)]
    compute: Option<String>,
    /// How many times slower than the host a node computes, with --compute measured [default: 1]
    #[arg(long, value_name = "FACTOR", env = "MIDPLANE_COMPUTE_SCALE", hide_env_values = true)]
    compute_scale: Option<f64>,
    /// Have the ranks share every allocation of this size or more, 256K if none is given, to run a job that is larger than the host's memory. The program's numbers are then wrong
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "256K")]
    pub fold_memory: Option<usize>,
    /// Set a variable for the ranks of this program; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = mpirun::setting)]
    env: Vec<(String, String)>,
    /// The same, for all the programs of the run.
    #[arg(long, hide = true, value_parser = mpirun::setting)]
    genv: Vec<(String, String)>,
    /// The working folder of this program's ranks
    #[arg(long, value_name = "FOLDER")]
    pub wdir: Option<PathBuf>,
    /// How many ranks a node is to have.
    #[arg(long, hide = true, value_parser = at_least_one::<NonZeroUsize>)]
    ppn: Option<NonZeroUsize>,
    /// The slots of each host that was named, where 0 stands for no number.
    #[arg(long, hide = true)]
    slots: Vec<usize>,
    /// The program and its arguments; after a colon, further flags and another program
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub words: Vec<OsString>,
}

/// What follows a colon.
#[derive(Parser)]
#[command(name = "midplane run ... :", no_binary_name = true)]
struct Later {
    #[command(flatten)]
    target: Target,
}

impl Target {
    /// The program's file. As in a shell, a bare name is sought on the PATH, and then here.
    pub fn path(&self) -> Result<PathBuf> {
        let name = Path::new(&self.words[0]);
        let folders = env::var_os("PATH").filter(|_| name.components().count() == 1);
        let places = folders.iter().flat_map(env::split_paths).map(|folder| folder.join(name));
        let here = if folders.is_some() { Path::new(".").join(name) } else { name.to_owned() };
        let there =
            self.wdir.iter().filter_map(|folder| std::path::absolute(folder.join(name)).ok());
        let missing = || Error::Config(format!("there is no program {}", name.display()));
        places.chain(there).chain([here]).find(|path| path.is_file()).ok_or_else(missing)
    }

    /// Takes the programs that follow colons out of its words.
    fn split_off_later(&mut self) -> Result<Vec<Self>> {
        let words = std::mem::take(&mut self.words);
        let mut pieces = words.split(|word| word == ":");
        self.words = pieces.next().unwrap_or_default().to_vec();
        if self.words.is_empty() {
            return Err(Error::Config("there is no program before the colon".into()));
        }
        let parse = |piece: &[OsString]| {
            let words = mpirun::translate(&Later::command(), piece)?;
            Ok(Later::try_parse_from(words).unwrap_or_else(|error| error.exit()).target)
        };
        pieces.map(parse).collect()
    }

    /// How many ranks `-n` or the hosts ask for.
    fn asked_ranks(&self) -> Option<NonZeroUsize> {
        let each = |&slots: &usize| self.ppn.map_or(slots.max(1), NonZeroUsize::get);
        self.ranks.or(NonZeroUsize::new(self.slots.iter().map(each).sum()))
    }

    /// The program, ready to run; `None` for one to start once, as a child. With `is_per_rank`, any
    /// command that is no Rust program of midplane's starts once for each rank.
    fn load(&self, is_per_rank: bool) -> Result<Option<Program>> {
        let path = self.path()?;
        let program = if Program::is_mpi(&path) {
            Program::load(path)?
        } else if mpirun::is_per_rank(&path, &self.words[1..], is_per_rank) {
            Program::command(path)?
        } else {
            return Ok(None);
        };
        let program = self.wdir.iter().cloned().fold(program, Program::current_dir);
        Ok(Some(program.args(&self.words[1..])))
    }

    /// The mode that the user has asked for, if any.
    pub fn compute(&self) -> Result<Option<Compute>> {
        match (self.compute.as_deref(), self.compute_scale) {
            (Some("measured"), scale) => Ok(Some(Compute::Measured(scale.unwrap_or(1.0)))),
            (_, Some(_)) => Err(Error::Config("--compute-scale needs --compute measured".into())),
            (Some("counted"), _) => Ok(Some(Compute::Counted)),
            (mode, _) => Ok(mode.map(|_| Compute::Free)),
        }
    }

    /// The options of a loaded program: the flags, over the variables, over the defaults.
    pub fn options(&self, flags: &Flags) -> Result<Options> {
        self.options_over(Options::new(), flags)
    }

    fn options_over(&self, defaults: Options, flags: &Flags) -> Result<Options> {
        let options = flags.apply_to(defaults.stack_size(STACK_SIZE).environment()?);
        let options = self.compute()?.into_iter().fold(options, Options::compute);
        let options = self.fold_memory.into_iter().fold(options, Options::fold_memory);
        Ok(self.asked_ranks().map(NonZeroUsize::get).into_iter().fold(options, Options::ranks))
    }
}

impl Args {
    /// The programs of the command line as one, and their ranks in `target`.
    fn load(&mut self, later: &[Target]) -> Result<Option<Program>> {
        if later.is_empty() {
            let is_per_rank = self.gdb.is_some() || self.flags.carrier == Some(Carrier::Processes);
            self.target.ranks = self.target.asked_ranks();
            return self.target.load(is_per_rank);
        }
        let (mut world, mut total) = (None::<(Program, usize)>, 0usize);
        for part in [&self.target].into_iter().chain(later) {
            let alone = || {
                Error::Config(format!(
                    "{} cannot share a run with another program",
                    part.words[0].display()
                ))
            };
            let program = part.load(true)?.ok_or_else(alone)?;
            let program = part
                .env
                .iter()
                .fold(program, |it, (name, value)| it.env(name.into(), value.into()));
            let ranks = part.asked_ranks().map_or(1, NonZeroUsize::get);
            total = total.saturating_add(ranks);
            world = Some(match world {
                Some((before, last)) => (before.followed_by(last, program), ranks),
                None => (program, ranks),
            });
        }
        self.target.ranks = NonZeroUsize::new(total);
        Ok(world.map(|(program, _)| program))
    }

    pub fn run(mut self) -> Result<String> {
        if self.direct {
            mpirun::become_rank_if_started_as_one(&self.target.words)?;
        }
        let later = if self.direct { Vec::new() } else { self.target.split_off_later()? };
        let of_all = [&self.target].into_iter().chain(&later).flat_map(|part| &part.genv);
        mpirun::start_again_with(
            of_all.chain(self.target.env.iter().filter(|_| later.is_empty())),
        )?;
        if let Some(ranks) = self.target.ppn {
            self.flags.place_on_nodes(ranks.get())?;
        }
        let machine = self.flags.machine()?;
        let (summaries, code) = match self.load(&later)? {
            Some(program) => self.run_here(&machine, program)?,
            None => child::run(&self.target, &self.flags, !self.quiet)?,
        };
        let asked = self.target.compute()?;
        if !(self.flags.json || self.quiet || self.direct) {
            summaries.iter().for_each(|summary| output::note(summary.text(asked).trim_end()));
        } else if asked.is_some() && env::var_os(child::SUMMARY).is_none() {
            // No summary will say that a mode was not to be had.
            let caveat = summaries.iter().find_map(|summary| summary.caveat(asked));
            caveat.iter().for_each(|caveat| output::note(format_args!("midplane: {caveat}")));
        }
        if let Some(last) = summaries.last().filter(|_| self.flags.json) {
            output::print(&last.json())?;
        }
        if code != 0 {
            process::exit(code);
        }
        Ok(String::new())
    }

    fn run_here(&self, machine: &Machine, program: Program) -> Result<(Vec<Summary>, i32)> {
        // A program started directly is a singleton of one rank (MPI 4.1, section 11.10.2), unless
        // a script under `midplane run` has started it.
        let is_alone = self.direct && env::var_os(child::SUMMARY).is_none();
        let defaults = if is_alone { Options::new().ranks(1) } else { Options::new() };
        let defaults = defaults.progress(!(self.quiet || self.direct));
        let watch = &self.flags.outer.watch;
        let options = self.target.options_over(defaults, &self.flags)?.watch(watch.clone());
        child::record_start();
        monitor::stop_on_interrupt(watch.clone());
        let found = Findings::new();
        let program = program.keep_stdout_clear(self.flags.json).label_lines(self.label);
        let program = self.gdb.into_iter().fold(program, Program::debug);
        let run = program.run(machine, &options.findings(found.clone()));
        self.flags.show_findings(&found, run.as_ref().err());
        let run = run?;
        let mut failed = run.results().iter().enumerate().filter(|(_, status)| **status != 0);
        let first = failed.next();
        if let Some((rank, status)) = first.filter(|_| !is_alone) {
            let others = match failed.count() as u64 {
                0 => String::new(),
                count => format!(", and {} not with 0", output::count(count, "other")),
            };
            output::note(format_args!("midplane: rank {rank} exited with status {status}{others}"));
        }
        let wants_counters = matches!(self.target.compute()?, None | Some(Compute::Counted));
        let summary =
            Summary::of(machine, &run, wants_counters && run.compute() != Compute::Counted);
        child::record_end(&summary);
        Ok((vec![summary], first.map_or(0, |(_, status)| *status)))
    }
}
