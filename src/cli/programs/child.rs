//! Running a Rust program or a script as a child, with the flags in its environment.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use midplane::{Compute, Error, Result};

use super::run::Target;
use super::summary::Summary;
use crate::cli::flags::Flags;
use crate::cli::{INTERRUPTED, output};

/// Names a file to which each run adds a line `begin`, and if it ends well, its record.
pub const SUMMARY: &str = "MIDPLANE_SUMMARY";
const PROGRESS: &str = "MIDPLANE_PROGRESS";

/// The command that runs `target` under `flags`.
pub fn command(target: &Target, flags: &Flags) -> Result<Command> {
    let mut command = Command::new(std::path::absolute(target.path()?)?);
    command.args(&target.words[1..]).envs(flags.variables()).env("MIDPLANE_NATIVE", "0");
    command.envs(target.ranks.map(|ranks| ("MIDPLANE_RANKS", ranks.to_string())));
    command.envs(target.fold_memory.map(|bytes| ("MIDPLANE_FOLD_MEMORY", bytes.to_string())));
    target.wdir.iter().for_each(|folder| _ = command.current_dir(folder));
    let compute = target.compute()?;
    command.envs(compute.map(|mode| ("MIDPLANE_COMPUTE", mode.name())));
    if let Some(Compute::Measured(scale)) = compute {
        command.env("MIDPLANE_COMPUTE_SCALE", scale.to_string());
    }
    Ok(command)
}

/// Gives the summaries of the child's runs, and the code to exit with.
pub fn run(target: &Target, flags: &Flags, shows_progress: bool) -> Result<(Vec<Summary>, i32)> {
    // Check the flags here, where a bad one gets the exit code for bad arguments.
    target.options(flags)?.ranks_on(&flags.machine()?)?;
    let (name, file) = (target.words[0].display(), tempfile::NamedTempFile::new()?);
    let mut command = command(target, flags)?;
    if std::env::var_os(PROGRESS).is_none() {
        command.env(PROGRESS, if shows_progress { "1" } else { "0" });
    }
    if flags.json {
        command.stdout(io::stderr());
    }
    let status = command.env(SUMMARY, file.path()).status();
    let status = status.map_err(|error| {
        Error::Config(format!(
            "cannot run {name}: {error}; build a source file with `midplane cc` first"
        ))
    })?;
    let records = fs::read_to_string(file.path())?;
    if records.is_empty() && status.success() {
        return Err(Error::Config(format!(
            "{name} ran once, as a plain process, and started no ranks; rebuild it with `midplane \
             cc`, `midplane c++` or `midplane fortran`, or in Rust call `midplane::launch`; to start \
             it once for each rank, add --carrier processes"
        )));
    }
    let code = match (status.code(), status.signal()) {
        // Rust's code for a panic.
        (Some(101), _) => 1,
        (Some(code), _) => code,
        (_, Some(libc::SIGINT)) => INTERRUPTED.into(),
        _ => {
            output::note(format_args!("midplane: {name} ended with {status}"));
            1
        }
    };
    let summaries = records.split("begin\n").filter(|record| !record.is_empty());
    Ok((summaries.map(Summary::parse).collect(), code))
}

/// Tells the `midplane run` that started this process, if one did, that a run begins.
pub fn record_start() {
    append("begin\n");
}

/// Sends that parent the summary of a run that has ended well.
pub fn record_end(summary: &Summary) {
    append(&summary.record());
}

fn append(text: &str) {
    if let Some(Ok(mut file)) =
        std::env::var_os(SUMMARY).map(|it| OpenOptions::new().append(true).open(it))
    {
        let _ = file.write_all(text.as_bytes());
    }
}
