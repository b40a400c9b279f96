//! Running `midplane` itself as another process, so that a program's crash or exit ends only that.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::process::{Child, Command, Output, Stdio};

use indicatif::{ProgressBar, ProgressFinish};
use midplane::{Error, Result};

/// Of a failed run's standard error, this many lines are kept from each end.
const KEPT: usize = 20;

/// Runs `midplane` with `words` to its end, and keeps what it prints. `variable` is a name and a
/// value for its environment.
pub fn run(words: &[OsString], variable: Option<(&str, &OsStr)>) -> Result<Output> {
    command(words).and_then(|mut command| command.envs(variable).output()).map_err(cannot_start)
}

fn command(words: &[OsString]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(words).stdin(input().unwrap_or_else(|_| Stdio::null()));
    Ok(command)
}

fn cannot_start(error: io::Error) -> Error {
    Error::program(format!("cannot start another midplane: {error}"))
}

/// Standard input for one run. All runs must read the same, and only a file can be read again.
fn input() -> io::Result<Stdio> {
    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if !file.metadata()?.is_file() {
        return Ok(Stdio::null());
    }
    // A copy of the descriptor would share its offset with the runs beside this one.
    file = File::open("/dev/stdin").unwrap_or(file);
    file.rewind()?;
    Ok(file.into())
}

/// A `midplane` that runs beside this one. Dropping it ends it.
pub struct Running {
    child: Child,
    /// Its standard output and standard error. Unlike pipes, files need no reader meanwhile.
    printed: [File; 2],
}

impl Running {
    pub fn start(words: &[OsString]) -> Result<Self> {
        let scratch = || {
            tempfile::tempfile().map_err(|why| {
                let folder = std::env::temp_dir();
                Error::Config(format!(
                    "cannot make a file in {}: {why}; set TMPDIR to a folder",
                    folder.display()
                ))
            })
        };
        let printed = [scratch()?, scratch()?];
        let spawn = || {
            command(words)?.stdout(printed[0].try_clone()?).stderr(printed[1].try_clone()?).spawn()
        };
        Ok(Self { child: spawn().map_err(cannot_start)?, printed })
    }

    /// How it has ended, if it has.
    pub fn poll(&mut self) -> Result<Option<Output>> {
        let Some(status) = self.child.try_wait()? else { return Ok(None) };
        let mut texts = [Vec::new(), Vec::new()];
        for (file, text) in self.printed.iter_mut().zip(&mut texts) {
            file.rewind()?;
            file.read_to_end(text)?;
        }
        let [stdout, stderr] = texts;
        Ok(Some(Output { status, stdout, stderr }))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both do nothing if it has ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The standard error and the exit status of a run that failed; `None` if it succeeded.
pub fn failure(output: &Output) -> Option<String> {
    if output.status.success() {
        return None;
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let mut lines: Vec<_> = stderr.lines().map(|it| it.trim_start_matches("midplane: ")).collect();
    if lines.len() > 2 * KEPT {
        lines.splice(KEPT..lines.len() - KEPT, ["..."]);
    }
    let status = format!("({})", output.status);
    lines.push(&status);
    Some(lines.join("\n"))
}

/// The command as a shell must be given it.
pub fn quoted(words: &[OsString]) -> String {
    words.iter().fold("midplane".to_owned(), |line, word| format!("{line} {}", quote(word)))
}

fn quote(word: &OsStr) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=,.:/@%".contains(c);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        Some(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

/// Shows how far a series of runs has come, on a terminal.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn new() -> Self {
        Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, state: impl Display) {
        self.0.set_message(state.to_string());
    }

    /// Takes it off the terminal while `print` prints.
    pub fn hide_for<R>(&self, print: impl FnOnce() -> R) -> R {
        self.0.suspend(print)
    }
}
