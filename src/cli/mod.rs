//! The command line.
//!
//! Each folder holds a group of commands, and the files beside this one hold what they share. A
//! command is one file with an `Args` that has a `run`, one variant of [`Command`], and one arm of
//! [`Command::run`]. It also needs a section in `docs/commands.md`: see `help/manual.rs`.

mod analysis;
mod colours;
mod findings;
mod flags;
mod help;
#[cfg(feature = "hybrid")]
mod hybrid;
mod json;
mod machines;
mod monitor;
mod nested;
mod output;
mod partitions;
mod programs;
mod range;
mod subprocess;
mod workloads;

use std::process::ExitCode;

use analysis::{compare, explore, map, scale};
use clap::{Parser, Subcommand};
use help::completions;
#[cfg(feature = "hybrid")]
use hybrid::{dense, net};
use machines::{calibrate, list, validate};
use midplane::foreign::Language;
#[cfg(feature = "hybrid")]
use midplane::hybrid::Method;
use midplane::{Error, Result};
use partitions::{control, floor, jobs};
use programs::{assemble, compile, mpirun, run, wrappers};
use workloads::{bench, stencil};

const EXAMPLES: &str = "\
Examples:
  midplane stencil                           3-D heat on 512 emulated Blue Gene/L nodes
  midplane bench pingpong                    latency and bandwidth between neighbours
  midplane bench bcast --algorithm all       the broadcast algorithms side by side
  midplane bench barrier --machine bgl:full  all 65,536 nodes
  midplane cc -O2 halo.c -o halo             compile an MPI program
  midplane run -n 64 ./halo 4 4 4 2048 20    and run it
  midplane explore -n 4 ./solver             bugs that only sometimes happen
  midplane scale -n 8..512 ./solver          how it scales
  midplane machines bgl:rack                 every parameter of a machine
  midplane validate                          the emulation beside published measurements

Exit codes: 0 success, 1 the program failed, 2 bad arguments or input, 130 interrupted.";

/// The exit code of a process that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// Runs message-passing programs on parallel machines that are emulated packet by packet
#[derive(Parser)]
#[command(name = "midplane", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Stencil(stencil::Args),
    Bench(bench::Args),
    Run(run::Args),
    /// Compile and link an MPI program in C
    Cc(compile::Args),
    /// Compile and link an MPI program in C++
    #[command(name = "c++")]
    Cxx(compile::Args),
    /// Compile and link an MPI program in Fortran
    Fortran(compile::Args),
    Assemble(assemble::Args),
    Wrappers(wrappers::Args),
    Explore(explore::Args),
    Compare(compare::Args),
    Scale(scale::Args),
    Map(map::Args),
    /// Multiply matrices on a node of cores and GPUs
    #[cfg(feature = "hybrid")]
    Gemm(dense::Args),
    /// Factor a positive definite matrix on a node of cores and GPUs
    #[cfg(feature = "hybrid")]
    Cholesky(dense::Args),
    /// Factor a matrix by LU with partial pivoting on a node of cores and GPUs
    #[cfg(feature = "hybrid")]
    Lu(dense::Args),
    /// Factor a matrix by QR on a node of cores and GPUs
    #[cfg(feature = "hybrid")]
    Qr(dense::Args),
    #[cfg(feature = "hybrid")]
    Net(net::Args),
    Machines(list::Args),
    Calibrate(calibrate::Args),
    Validate(validate::Args),
    Jobs(jobs::Args),
    Floor(floor::Args),
    Control(control::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<String> {
        match self {
            Command::Stencil(args) => args.run(),
            Command::Bench(args) => args.run(),
            Command::Run(args) => args.run(),
            Command::Cc(args) => args.run(Language::C),
            Command::Cxx(args) => args.run(Language::Cxx),
            Command::Fortran(args) => args.run(Language::Fortran),
            Command::Assemble(args) => args.run(),
            Command::Wrappers(args) => args.run(),
            Command::Explore(args) => args.run(),
            Command::Compare(args) => args.run(),
            Command::Scale(args) => args.run(),
            Command::Map(args) => args.run(),
            #[cfg(feature = "hybrid")]
            Command::Gemm(args) => args.run(Method::Gemm),
            #[cfg(feature = "hybrid")]
            Command::Cholesky(args) => args.run(Method::Cholesky),
            #[cfg(feature = "hybrid")]
            Command::Lu(args) => args.run(Method::Lu),
            #[cfg(feature = "hybrid")]
            Command::Qr(args) => args.run(Method::Qr),
            #[cfg(feature = "hybrid")]
            Command::Net(args) => args.run(),
            Command::Machines(args) => args.run(),
            Command::Calibrate(args) => args.run(),
            Command::Validate(args) => args.run(),
            Command::Jobs(args) => args.run(),
            Command::Floor(args) => args.run(),
            Command::Control(args) => args.run(),
            Command::Completions(args) => args.run(),
        }
    }
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let words = mpirun::respell(std::env::args_os().collect());
    let text = words.and_then(|words| Cli::parse_from(words).command.run());
    let outcome =
        text.and_then(|text| output::print(&text)).and_then(|()| findings::fail_on_errors());
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Whoever has closed the pipe, as `head` does, has all that it wants.
    if matches!(error, Error::File { kind: std::io::ErrorKind::BrokenPipe, .. }) {
        return ExitCode::SUCCESS;
    }
    let (code, shown) = match error.cause() {
        cause @ Error::Config(_) => (2, cause),
        Error::Interrupted { .. } => (INTERRUPTED, &error),
        Error::Exit { code, .. } => ((*code as u8).max(1), &error),
        _ => (1, &error),
    };
    output::note(format_args!("midplane: {shown}"));
    ExitCode::from(code)
}
