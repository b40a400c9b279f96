//! `midplane run`: a user's program, in any language.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{env, process};

use clap::CommandFactory;
use midplane::foreign::Program;
use midplane::{Compute, Error, Findings, Machine, Options, Result, parse_bytes};

use super::child;
use super::summary::Summary;
use crate::cli::flags::{Flags, at_least_one};
use crate::cli::{Cli, monitor, output};

/// What Linux gives a process.
const STACK_SIZE: usize = 8 << 20;

/// Run an MPI program in C, C++ or Fortran, or a Rust program that calls `launch`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  midplane cc -O2 halo.c -o halo
  midplane run --machine bgl:8x8x8 -n 512 ./halo 8 8 8 2048 20
  midplane run --machine rhinet2:16 target/release/examples/ring

The exit code is that of the lowest rank whose own is not 0, or the one given to MPI_Abort.")]
pub struct Args {
    /// Print no progress and no summary
    #[arg(long, short)]
    quiet: bool,
    /// The user started the program directly, and its start-up code has called this command.
    #[arg(long, hide = true)]
    direct: bool,
    /// Ignored: flags of Open MPI that scripts often pass to mpirun.
    #[arg(long, hide = true, alias = "allow-run-as-root", action = clap::ArgAction::Count)]
    oversubscribe: u8,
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
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub words: Vec<OsString>,
}

impl Target {
    /// The program's file. As in a shell, a bare name is sought on the PATH, and then here.
    pub fn path(&self) -> Result<PathBuf> {
        let name = Path::new(&self.words[0]);
        let folders = env::var_os("PATH").filter(|_| name.components().count() == 1);
        let places = folders.iter().flat_map(env::split_paths).map(|folder| folder.join(name));
        let here = if folders.is_some() { Path::new(".").join(name) } else { name.to_owned() };
        let missing = || Error::Config(format!("there is no program {}", name.display()));
        places.chain([here]).find(|path| path.is_file()).ok_or_else(missing)
    }

    /// The program, ready to run in this process; `None` for one to start as a child.
    pub fn load(&self) -> Result<Option<Program>> {
        let path = self.path()?;
        if !Program::is_mpi(&path) {
            return Ok(None);
        }
        Ok(Some(Program::load(path)?.args(&self.words[1..])))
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
        Ok(self.ranks.map(NonZeroUsize::get).into_iter().fold(options, Options::ranks))
    }
}

impl Args {
    pub fn run(self) -> Result<String> {
        let machine = self.flags.machine()?;
        let (summaries, code) = match self.target.load()? {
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
        let program = program.keep_stdout_clear(self.flags.json);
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
        let summary = Summary::of(machine, &run, wants_counters && !program.is_counted());
        child::record_end(&summary);
        Ok((vec![summary], first.map_or(0, |(_, status)| *status)))
    }
}

/// The command line, with mpirun's `-np` spelt as clap can read it.
pub fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = env::args_os().collect();
    if !words.iter().any(|word| word == "-np") {
        return words;
    }
    let cli = Cli::command();
    let Some(command) = words.get(1).and_then(|name| cli.find_subcommand(name)) else {
        return words;
    };
    let takes_value = |word: &str| {
        let mut valued = command.get_arguments().filter(|flag| flag.get_action().takes_values());
        word == "-n"
            || word == "--np"
            || valued
                .any(|flag| flag.get_long().is_some_and(|it| Some(it) == word.strip_prefix("--")))
    };
    let mut at = 2;
    // The program's own arguments stay as they are.
    while let Some(word) =
        words.get_mut(at).filter(|it| *it != "--" && it.as_encoded_bytes().starts_with(b"-"))
    {
        if word == "-np" && command.get_arguments().any(|flag| flag.get_id() == "words") {
            *word = "--np".into();
        }
        at += 1 + usize::from(word.to_str().is_some_and(takes_value));
    }
    words
}
