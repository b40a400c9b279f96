//! A compiled program, loaded once and run as often as wanted.

#![allow(unsafe_code, reason = "running the program's code")]

use std::ffi::{CString, OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, fmt, thread};

use super::carrier::{self, Choice};
use super::console::{Console, RecordedInput, Sink};
use super::counting::shares;
use super::crash::ConsoleRegistration;
use super::endings::Endings;
use super::executable::{self, Executable};
use super::heap::Heaps;
use super::system::{StdoutRedirect, raise_file_limit};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::observe::Compute;
use crate::runtime::{Carrier, Options, Run};
use crate::sim::Instant;

const ONE_CORE: &str = "the ranks take turns on one host core, since they share a serial OpenBLAS \
    that has no locks; a threaded build of it, with OPENBLAS_NUM_THREADS=1, lets them use all";

/// A C, C++ or Fortran program that was built with midplane's wrappers, for MPICH, or for the
/// standard ABI.
///
/// Every run starts each rank afresh, and gives rank 0 the same standard input, unless the ranks are
/// [processes](crate::Carrier::Processes). Those are forked from this one.
///
/// # It runs arbitrary code in this process
/// [`load`](Self::load) and [`run`](Self::run) are safe functions, but Rust's guarantees end at
/// them. `load` opens the program's shared libraries, which runs their constructors, and `run`
/// executes its machine code. There is no sandbox: that code shares your address space and has all
/// your rights. A bad pointer in it, or a count that overruns a buffer, can corrupt any memory,
/// midplane's and yours included, and a crash in a shared library ends the whole process. `run`
/// also installs signal handlers, which stay.
///
/// Load only a program that you would link into your own. To keep its faults out of your process,
/// start `midplane run` as a child instead.
///
/// # Example
/// ```no_run
/// use std::sync::{Arc, Mutex};
/// use midplane::foreign::Program;
/// use midplane::{Machine, Options};
///
/// let program = Program::load("./halo")?.args(["2", "2", "2", "2048", "20"]);
/// let printed = Arc::new(Mutex::new(Vec::new()));
/// let options = Options::new().ranks(8).stack_size(8 << 20).output(printed.clone());
/// let run = program.run(&Machine::default(), &options)?;
/// assert_eq!(run.results(), [0; 8]);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Program {
    /// At least one.
    pub(super) parts: Vec<Part>,
    pub(super) compute: Option<Compute>,
    /// The rank that runs under gdb.
    pub(super) debugged: Option<usize>,
    errors: Option<Sink>,
    keeps_stdout_clear: bool,
    is_labelled: bool,
    input: Arc<RecordedInput>,
}

/// One of the programs that make up a world (MPI 4.1, section 11.5).
#[derive(Clone)]
pub(super) struct Part {
    pub executable: Executable,
    /// Its name as it was given, and its arguments.
    pub words: Vec<OsString>,
    /// How many ranks run it. The last part has all that are left.
    pub ranks: Option<usize>,
    pub variables: Vec<(OsString, OsString)>,
    pub folder: Option<PathBuf>,
}

impl Part {
    /// The words up to their first NULs, which is all that C would see.
    pub(super) fn argv(&self) -> Vec<CString> {
        let text =
            |word: &OsString| word.as_bytes().split(|&byte| byte == 0).next().map(CString::new);
        self.words.iter().map(|word| text(word).and_then(Result::ok).unwrap_or_default()).collect()
    }

    /// The value that its ranks have for a variable of the environment.
    pub(super) fn variable(&self, name: &str) -> Option<OsString> {
        let own = self.variables.iter().rfind(|variable| variable.0 == name);
        own.map(|variable| variable.1.clone()).or_else(|| env::var_os(name))
    }

    pub(super) fn is_debugger(&self) -> bool {
        self.executable.path.ends_with("gdb")
    }

    /// The file that calls MPI, as far as is known: its own, or the one that it is a tool for.
    pub(super) fn program_file(&self) -> PathBuf {
        let given = self.words[1..].iter().filter(|_| self.executable.is_tool()).map(Path::new);
        let mut programs = given.filter(|path| path.is_file() && executable::is_mpi(path));
        programs.next().unwrap_or(&self.executable.path).into()
    }
}

impl Program {
    /// Reads a program and its libraries. This runs the constructors of those that ranks share, so
    /// [the file must be trusted](Self#it-runs-arbitrary-code-in-this-process).
    ///
    /// # Errors
    /// If it cannot be read, or was built for no MPI that midplane can stand in for, or a library is
    /// missing.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), false)
    }

    /// Like [`load`](Self::load), but it takes whatever the system can execute, such as an
    /// interpreter that loads MPI later. Each rank executes that, in a process of its own.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn command(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, takes_any: bool) -> Result<Self> {
        let (executable, words) = (Executable::read(path, takes_any)?, vec![path.into()]);
        Ok(Self {
            parts: vec![Part {
                executable,
                words,
                ranks: None,
                variables: Vec::new(),
                folder: None,
            }],
            compute: None,
            debugged: None,
            errors: None,
            keeps_stdout_clear: false,
            is_labelled: false,
            input: Arc::default(),
        })
    }

    /// Whether a file is an MPI program, which [`load`](Self::load) will load or refuse with
    /// advice: it was built with the wrappers, or it calls some MPI and never
    /// [`launch`](crate::launch). This runs none of its code.
    pub fn is_mpi(path: impl AsRef<Path>) -> bool {
        executable::is_mpi(path.as_ref())
    }

    /// Whether a file is a program that runs another, as gdb and valgrind do.
    #[doc(hidden)]
    pub fn is_tool(path: &Path) -> bool {
        executable::is_tool(path)
    }

    /// Whether a file is an MPI program that the wrappers have not built.
    #[doc(hidden)]
    pub fn is_prebuilt(path: &Path) -> bool {
        executable::is_prebuilt(path)
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> &Path {
        &self.parts[0].executable.path
    }

    fn last_part(mut self, change: impl FnOnce(&mut Part)) -> Self {
        change(self.parts.last_mut().expect("a program has a part"));
        self
    }

    /// Adds arguments, which every rank gets.
    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.last_part(|part| part.words.extend(args.into_iter().map(|arg| arg.as_ref().into())))
    }

    /// Sets a variable in the ranks' environment.
    #[doc(hidden)]
    pub fn env(self, name: OsString, value: OsString) -> Self {
        self.last_part(|part| part.variables.push((name, value)))
    }

    /// The ranks' working folder.
    #[doc(hidden)]
    pub fn current_dir(self, folder: PathBuf) -> Self {
        self.last_part(|part| part.folder = Some(folder))
    }

    /// Gives this program so many `ranks`, and those that follow to `next`, in one world.
    #[doc(hidden)]
    pub fn followed_by(self, ranks: usize, next: Self) -> Self {
        let mut all = self.last_part(|part| part.ranks = Some(ranks));
        all.parts.extend(next.parts);
        all
    }

    /// Runs one rank under gdb, which gets this process's standard streams.
    #[doc(hidden)]
    pub fn debug(self, rank: usize) -> Self {
        Self { debugged: Some(rank), ..self }
    }

    /// Whether each line of output begins with its rank, as `[3] `.
    #[doc(hidden)]
    pub fn label_lines(self, is_labelled: bool) -> Self {
        Self { is_labelled, ..self }
    }

    /// Whether it was built with counters, which [`Compute::Counted`] needs.
    pub fn is_counted(&self) -> bool {
        self.parts
            .iter()
            .all(|part| part.executable.linked().is_some_and(|it| !it.sites.is_empty()))
    }

    /// What its computation costs. Default: what [`Options::compute`] says, or else
    /// [`Compute::Counted`]. In place of that, a program that [has no counters](Self::is_counted)
    /// runs with [`Compute::Free`], and one that the system loads is [measured](Compute::Measured).
    /// [`Run::compute`] says so.
    pub fn compute(self, compute: Compute) -> Self {
        Self { compute: Some(compute), ..self }
    }

    /// Where its standard error goes. Default: the host's. Its standard output goes where
    /// [`Options::output`] says.
    pub fn errors(self, errors: Arc<Mutex<dyn Write + Send>>) -> Self {
        Self { errors: Some(errors), ..self }
    }

    /// Whether, during a run, all that this process writes to its standard output goes to its
    /// standard error instead. That catches shared libraries and child processes too.
    pub fn keep_stdout_clear(self, keeps_stdout_clear: bool) -> Self {
        Self { keeps_stdout_clear, ..self }
    }

    /// Runs it on every rank. The results are the ranks' exit statuses.
    ///
    /// Unless the ranks are processes, the program's code runs in this one, and
    /// [can corrupt it](Self#it-runs-arbitrary-code-in-this-process).
    ///
    /// # Errors
    /// As [`Machine::run`]. `MPI_Abort` gives [`Error::Exit`], and so does a deadlock that follows
    /// a rank's exit with a status that is not 0. A crash in a shared library ends the process.
    pub fn run(&self, machine: &Machine, options: &Options) -> Result<Run<i32>> {
        let ranks = options.ranks_on(machine)?;
        if let Some(rank) = self.debugged.filter(|&rank| rank >= ranks) {
            return Err(Error::Config(format!(
                "there is no rank {rank} to debug; the last is {}",
                ranks - 1
            )));
        }
        let Choice { carrier, reason, has_images, compute } =
            carrier::choose(self, options, ranks)?;
        let (watch, file) =
            (options.watch.clone().unwrap_or_default(), self.parts[0].program_file());
        let mut options = options.clone().watch(watch.clone()).compute(compute).carrier(carrier);
        (options.program_file, options.carrier_reason) = (Some(file.clone()), reason);
        let is_unlocked =
            self.parts[0].executable.linked().is_some_and(|it| it.has_unlocked_openblas);
        let takes_turns = options.validate()? > 1 && is_unlocked && carrier != Carrier::Processes;
        if takes_turns {
            options = options.jobs(1);
        }
        raise_file_limit();
        let _redirect = self.keeps_stdout_clear.then(StdoutRedirect::begin);
        let output = options.sink.clone().map(|sink| sink.0);
        let is_captured = output.is_some();
        let mut console = Console::new([output, self.errors.clone()], &self.input, ranks);
        console.is_labelled = self.is_labelled;
        let (console, endings) = (&console, Endings::default());
        let _registration = ConsoleRegistration::new(console);
        for warning in
            options.fold_warning().into_iter().chain(takes_turns.then(|| ONE_CORE.into()))
        {
            let line = format!("midplane: warning: {warning}\n");
            console.write(Instant::START, 0, 1, line.as_bytes());
        }
        let (running, ended) = crossbeam_channel::bounded::<()>(0);
        let run = thread::scope(|scope| {
            let _running = running;
            let begin_streaming = || {
                // Without this thread the output only comes later.
                let builder = thread::Builder::new().name("output".into());
                let _ = (!is_captured)
                    .then(|| builder.spawn_scoped(scope, || console.stream(&watch, &ended)));
            };
            let (on, reports) = ((machine, &options), (console, &endings));
            match carrier {
                #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
                Carrier::Processes => {
                    super::processes::run(self, on, reports, has_images, &begin_streaming)
                }
                _ => self.run_images(on, reports, &begin_streaming),
            }
        });
        console.release_all();
        match (endings.explain(run, &file), console.write_error.get()) {
            (Err(Error::Interrupted { .. }), _) if console.is_unread() => Err(Error::File {
                kind: std::io::ErrorKind::BrokenPipe,
                message: "the reader of the program's output has gone".into(),
            }),
            (Ok(_), Some(why)) => {
                Err(Error::program(format!("cannot write the program's output: {why}")))
            }
            (run, _) => run,
        }
    }

    /// Runs it in this process. `begin` is called when all is ready.
    fn run_images(
        &self,
        (machine, options): (&Machine, &Options),
        reports: (&Console, &Endings),
        begin: &dyn Fn(),
    ) -> Result<Run<i32>> {
        let (part, ranks) = (&self.parts[0], options.ranks_on(machine)?);
        let linked = part.executable.linked().expect("a program without an image gets processes");
        let counting = linked.counting(machine, options)?;
        let heaps = Heaps::for_run(ranks, counting.iter(), options)?;
        let state =
            linked.run_state((counting.as_ref(), heaps), reports, part, (ranks, options))?;
        begin();
        // SAFETY: the arena is new, and was mapped for as many ranks as the run starts, once each.
        let mut run = machine.run_with(options, |world| unsafe { state.run_rank(world) })?;
        if let Some((heaps, counting)) = state.heaps.as_ref().zip(counting.as_ref()) {
            let (total, counts) = counting.samples();
            (run.uncounted, run.unmodelled) = (shares(total, counts), counting.unmodelled());
            heaps.check_capacity(&mut run, (machine, options), linked.image.data_size);
        }
        Ok(run)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.parts[0].words).finish()
    }
}
