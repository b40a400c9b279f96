//! A command that is timed in other processes, once for each case of a comparison or a study.

use std::ffi::OsString;
use std::process::Output;

use clap::CommandFactory;
use midplane::{Error, NetworkMode, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::cli::{Cli, json, subprocess};

/// The commands that time one run.
const TIMED: [&str; 7] = ["run", "stencil", "bench", "gemm", "cholesky", "lu", "qr"];

/// The command, and the flags that go to each of its runs.
#[derive(clap::Args)]
pub struct Timed {
    /// What a program's computation costs, in every run [default: as for `run`]
    #[arg(long, value_name = "MODE", value_parser = ["counted", "measured", "free"])]
    pub compute: Option<String>,
    /// The model of the network, in every run [default: packet]
    #[arg(long, value_name = "packet|flow")]
    network: Option<NetworkMode>,
    /// A program and its arguments; or a command with its own flags, such as `stencil --steps 5`
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// What is read of the JSON of `bench` and `bench traffic`.
#[derive(Deserialize)]
pub struct SweepJson {
    pub rows: Vec<Point>,
}

#[derive(Deserialize)]
pub struct Point {
    pub bytes: usize,
    pub algorithm: String,
    pub latency_us: f64,
}

impl Timed {
    /// The words after `midplane`. `outer` is the command that runs them.
    pub fn words(&self, outer: &str) -> Result<Vec<OsString>> {
        let words = with_command(&self.command, outer)?;
        let name = words[0].to_string_lossy();
        let problem = if !TIMED.contains(&&*name) {
            format!("`{name}` does not time one run; use a program, or {}", TIMED.join(", "))
        } else if name != "run" && self.compute.is_some() {
            format!("`{name}` declares what its computation costs; leave out --compute")
        } else {
            let network = self.network.iter().flat_map(|mode| ["--network", mode.name()]);
            let compute = self.compute.iter().flat_map(|mode| ["--compute", mode.as_str()]);
            return Ok(with_flags(&words, network.chain(compute)));
        };
        Err(Error::Config(problem))
    }
}

/// The words after `midplane`, where a program's name stands for `run` and the name.
pub fn with_command(words: &[OsString], outer: &str) -> Result<Vec<OsString>> {
    let words = if words.len() > 1 && words[0] == "midplane" { &words[1..] } else { words };
    let name = words[0].to_string_lossy();
    if name.starts_with('-') {
        return Err(Error::Config(format!(
            "{outer} has no flag {name}; put it after the command, as in `run {name} ...`"
        )));
    }
    let run = Cli::command().find_subcommand(&*name).is_none().then(|| "run".into());
    Ok(run.into_iter().chain(words.iter().cloned()).collect())
}

/// Adds flags to a command. What follows a program's name is its own, and the flags of `bench`
/// follow its pattern.
pub fn with_flags(
    words: &[OsString],
    flags: impl IntoIterator<Item = impl Into<OsString>>,
) -> Vec<OsString> {
    let (head, tail) = words.split_at(if words[0] == "run" { 1 } else { words.len() });
    head.iter()
        .cloned()
        .chain(flags.into_iter().map(Into::into))
        .chain(tail.iter().cloned())
        .collect()
}

/// Reads the JSON that `words` have printed, or says why they have failed.
pub fn read<T: DeserializeOwned>(words: &[OsString], output: &Output) -> Result<json::Run<T>> {
    let shown = subprocess::quoted(words);
    if let Some(failure) = subprocess::failure(output) {
        let problem = format!("`{shown}` failed:\n{failure}");
        let is_usage = output.status.code() == Some(2);
        return Err(if is_usage { Error::Config(problem) } else { Error::program(problem) });
    }
    serde_json::from_slice(&output.stdout)
        .map_err(|_| Error::program(format!("`{shown}` has not said how long it took")))
}
