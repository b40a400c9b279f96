//! The command and the environment of a rank that the system loads.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::library::RankLibrary;
use crate::error::{Error, Result};
use crate::loader::executable::Executable;
use crate::loader::preload::diversions;
use crate::loader::program::Part;

/// Without these, output that goes to a pipe would be held back, and lose its place in time. The last
/// keeps the idle threads of a waiting rank off the host's cores.
const DEFAULTS: [(&str, &str); 3] = [
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    ("PYTHONUNBUFFERED", "1"),
    ("OMP_WAIT_POLICY", "passive"),
];

/// What each rank of a part executes.
pub(super) struct Launch {
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Launch {
    pub(super) fn of(part: &Part, library: &RankLibrary) -> Result<Self> {
        let variable = |name: &str| part.variable(name).unwrap_or_default();
        let mut launch = Self { words: Vec::new(), variables: part.variables.clone() };
        let mut preloads = vec![library.file().into_os_string()];
        let (mut is_wrapped, mut needs_stubs, mut is_diverted) = (false, false, false);
        let is_tool = part.executable.is_tool();
        // A name that is relative must still mean the program in another folder.
        let named = |word: &OsString| match part.folder.is_some() && word == &part.words[0] {
            true => part.executable.path.clone().into(),
            false => word.clone(),
        };
        for (index, word) in part.words.iter().enumerate() {
            let given =
                (is_tool && index > 0).then(|| Executable::read_if_wrapped(Path::new(word)));
            let given = given.transpose()?.flatten();
            let executable = if index == 0 { Some(&part.executable) } else { given.as_ref() };
            let Some(wrapped) = executable.and_then(|it| it.wrapped.as_ref()) else {
                launch.words.push(named(word));
                continue;
            };
            wrapped.check_launchable(word)?;
            is_wrapped = true;
            preloads.extend(wrapped.sanitizers.iter().map(OsString::from));
            let diverted = diversions(Path::new(word), &variable("LD_PRELOAD"))?;
            is_diverted = !diverted.is_empty();
            launch.set("MIDPLANE_DIVERT", diverted);
            // One of its libraries may have been built for another MPI.
            needs_stubs |= wrapped.needs_other_mpi || is_diverted;
            if part.is_debugger() && !launch.words.iter().any(|it| it == "--args") {
                launch.words.push("--args".into());
            }
            launch.words.extend([library.launcher().into(), named(word)]);
        }
        preloads.push(variable("LD_PRELOAD"));
        if needs_stubs || !is_wrapped {
            // glibc frees an auditor's memory with the wrong heap, if valgrind asks it to tidy up.
            let mut options = OsString::from("--run-libc-freeres=no ");
            options.push(variable("VALGRIND_OPTS"));
            launch.set("VALGRIND_OPTS", options);
            let stubs = library.stubs()?;
            launch.set("LD_AUDIT", joined([stubs.audit.into(), variable("LD_AUDIT")]));
            // The tool's `PMPI_` calls must not go back to the program's own stubs.
            preloads.extend(is_diverted.then(|| stubs.standard.into()));
        }
        if library.file().as_os_str().as_encoded_bytes().iter().any(|it| b" :".contains(it)) {
            let problem = "the dynamic linker cannot preload from a path with a space or a colon";
            return Err(Error::Config(format!("{problem}; name another folder in MIDPLANE_CACHE")));
        }
        launch.set("LD_PRELOAD", joined(preloads));
        launch.set(
            "ASAN_OPTIONS",
            joined(["verify_asan_link_order=0".into(), variable("ASAN_OPTIONS")]),
        );
        launch.set("MIDPLANE_LAUNCHER", library.launcher());
        for (name, value) in DEFAULTS.into_iter().filter(|it| part.variable(it.0).is_none()) {
            launch.set(name, value);
        }
        Ok(launch)
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    /// With `is_debugged`, it runs under gdb.
    pub(super) fn command(&self, part: &Part, is_debugged: bool) -> Command {
        let mut words: Vec<&OsStr> = self.words.iter().map(OsString::as_os_str).collect();
        let (gdb, is_gdb) = (debugger(), is_debugged || part.is_debugger());
        if is_debugged {
            words.splice(..0, [gdb.as_os_str(), "-quiet".as_ref(), "--args".as_ref()]);
        }
        if is_gdb {
            // A program that the wrappers have built is loaded only once it runs.
            words.splice(1..1, ["-iex", "set breakpoint pending on"].map(OsStr::new));
        }
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).envs(self.variables.iter().cloned());
        command
    }
}

fn debugger() -> PathBuf {
    env::var_os("MIDPLANE_GDB").filter(|it| !it.is_empty()).unwrap_or("gdb".into()).into()
}

/// A list with colons between its items.
fn joined(items: impl IntoIterator<Item = OsString>) -> OsString {
    items.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}
