//! Building and running the C, C++ and Fortran programs of `tests/programs/`.
//!
//! `let Some(program) = foreign::build("ring.c") else { return };` and then
//! `program.run("bgl:2x2x2", 4, &[]).success()` gives what it printed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

/// A built program, in a folder of its own, which is also where it runs.
pub struct Built {
    pub folder: TempDir,
    pub path: PathBuf,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ran {
    /// The exit code, or -1 after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut assert_cmd::Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Asserts that it succeeded, and gives its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Whether a program is installed. If not the test is skipped, or under CI it fails.
pub fn has(tool: &str) -> bool {
    let is_there = std::process::Command::new(tool).arg("--version").output().is_ok();
    if !is_there {
        assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped: no {tool}\n").as_bytes(),
        );
    }
    is_there
}

/// A command that has the tests' own cache, and none of the caller's settings.
pub fn command(program: impl AsRef<Path>) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new(program.as_ref());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("MIDPLANE_") {
            command.env_remove(name);
        }
    }
    command.env("MIDPLANE_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
    command.timeout(Duration::from_secs(300));
    command
}

pub fn midplane() -> assert_cmd::Command {
    command(env!("CARGO_BIN_EXE_midplane"))
}

/// A file of `tests/programs/`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Builds a file of `tests/programs/`, in the language of its ending. `None` without a compiler.
pub fn build(name: &str) -> Option<Built> {
    build_with(name, &[])
}

/// The same, with more arguments for the compiler.
pub fn build_with(name: &str, flags: &[&str]) -> Option<Built> {
    let (wrapper, compiler) = match name.rsplit('.').next() {
        Some("c") => ("cc", "cc"),
        Some("cpp") => ("c++", "c++"),
        _ => ("fortran", "gfortran"),
    };
    if !has(compiler) {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let mut command = midplane();
    command.current_dir(&folder).args([wrapper, "-g"]).arg(source(name)).arg("-o").arg(&path);
    Ran::of(command.args(flags).arg("-lm")).success();
    Some(Built { folder, path })
}

impl Built {
    /// `midplane run --quiet FLAGS program ARGS`, where `flags` is split at spaces.
    pub fn command(&self, flags: &str, args: &[&str]) -> assert_cmd::Command {
        let mut command = midplane();
        command.current_dir(&self.folder).args(["run", "--quiet"]).args(flags.split_whitespace());
        command.arg(&self.path).args(args);
        command
    }

    pub fn run_with(&self, flags: &str, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(flags, args))
    }

    /// Runs it on both carriers, which must agree in all that they print.
    #[track_caller]
    pub fn run(&self, machine: &str, ranks: usize, args: &[&str]) -> Ran {
        let [fibers, threads] = ["fibers", "threads"].map(|carrier| {
            self.run_with(&format!("--machine {machine} -n {ranks} --carrier {carrier}"), args)
        });
        assert_eq!(fibers, threads, "the carriers differ");
        fibers
    }
}
