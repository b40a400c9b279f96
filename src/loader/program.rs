//! A compiled program, loaded once and run as often as wanted.

#![allow(unsafe_code, reason = "running the program's code")]

use std::ffi::{CString, OsStr};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, fs, thread};

use super::arena::Arena;
use super::carrier::{self, ThreadNeed};
use super::console::{Console, RecordedInput, Sink};
use super::counting::{Counting, Sites};
use super::crash::ConsoleRegistration;
use super::heap::{self, Heaps};
use super::image::Image;
use super::libraries::Libraries;
use super::memory_map::Symbols;
use super::object::{LoadError, Object};
use super::process::{EntryPoints, RunState};
use super::system::{StdoutRedirect, check_host, raise_file_limit};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::observe::{Compute, Lines, Site};
use crate::runtime::{Carrier, Options, Run};
use crate::sim::Instant;

const START: &str = "midplane_start_1";
/// The pages of fewer ranks are not worth a thread to give them back.
const RANKS_A_RELEASER: usize = 256;
const REBUILD: &str = "rebuild it with `midplane cc`, `midplane c++` or `midplane fortran`, or \
                       with the mpicc that `midplane wrappers FOLDER` writes";

/// A C, C++ or Fortran program that was built with midplane's wrappers.
///
/// Every run starts each rank afresh, and gives rank 0 the same standard input.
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
    path: PathBuf,
    image: Arc<Image>,
    /// Those of the image's files.
    paths: Vec<PathBuf>,
    sites: Arc<Sites>,
    entry_points: EntryPoints,
    thread_need: Option<ThreadNeed>,
    argv: Vec<CString>,
    compute: Option<Compute>,
    errors: Option<Sink>,
    keeps_stdout_clear: bool,
    input: Arc<RecordedInput>,
}

impl Program {
    /// Reads a program and its libraries. This runs the constructors of those that ranks share, so
    /// [the file must be trusted](Self#it-runs-arbitrary-code-in-this-process).
    ///
    /// # Errors
    /// If it cannot be read, or was not built with the wrappers, or a library is missing.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path)
            .map_err(|problem| Error::Config(format!("cannot run {}: {problem}", path.display())))
    }

    fn read(path: &Path) -> Result<Self, LoadError> {
        check_host()?;
        let file = fs::canonicalize(path)?;
        let bytes = fs::read(&file)?;
        if !bytes.starts_with(b"\x7fELF") {
            return Err(format!("it is not a compiled program; {REBUILD}").into());
        }
        let object =
            Object::parse(&file, bytes).map_err(|problem| format!("{problem}; {REBUILD}"))?;
        let [Some(start), Some(leave)] = [START, "midplane_leave"].map(|it| object.definition(it))
        else {
            return Err(format!("it was not built with this midplane's wrappers; {REBUILD}").into());
        };
        let libraries = Libraries::of(object)?;
        let image = Arc::new(Image::link(&libraries)?);
        Ok(Self {
            argv: vec![c_string(path.as_os_str())],
            path: file,
            paths: libraries.private.iter().map(|object| object.path.clone()).collect(),
            sites: Arc::new(Sites::of(&image)),
            thread_need: ThreadNeed::of(&libraries, &image),
            image,
            entry_points: EntryPoints { start, leave },
            compute: None,
            errors: None,
            keeps_stdout_clear: false,
            input: Arc::default(),
        })
    }

    /// Whether a file is an MPI program, which [`load`](Self::load) will load or refuse with
    /// advice: it was built with the wrappers, or it calls some MPI and never
    /// [`launch`](crate::launch). This runs none of its code.
    pub fn is_mpi(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let Ok(bytes) = fs::read(path) else { return false };
        let has = |bytes: &[u8], text: &[u8]| bytes.windows(text.len()).any(|part| part == text);
        let is_elf = bytes.starts_with(b"\x7fELF");
        // A truncated file has lost its section headers, but still names our symbols.
        let is_ours = is_elf && has(&bytes[..bytes.len().min(1 << 16)], b"midplane_rank\0");
        let Ok(object) = Object::parse(path, bytes) else { return is_ours };
        object.definition("midplane_leave").is_some()
            || object.calls_mpi() && !has(&object.bytes, b"MIDPLANE_MACHINE")
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds arguments, which every rank gets.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(args.into_iter().map(|arg| c_string(arg.as_ref())));
        self
    }

    /// Whether it was built with counters, which [`Compute::Counted`] needs.
    pub fn is_counted(&self) -> bool {
        !self.sites.is_empty()
    }

    /// What its computation costs. Default: what [`Options::compute`] says, or else
    /// [`Compute::Counted`]. A program that [has no counters](Self::is_counted) runs with
    /// [`Compute::Free`] in place of that, and [`Run::compute`] says so.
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
    /// The program's code runs in this process, and
    /// [can corrupt it](Self#it-runs-arbitrary-code-in-this-process).
    ///
    /// # Errors
    /// As [`Machine::run`]. `MPI_Abort` gives [`Error::Exit`], and so does a deadlock that follows
    /// a rank's exit with a status that is not 0. A crash in a shared library ends the process.
    pub fn run(&self, machine: &Machine, options: &Options) -> Result<Run<i32>> {
        let compute = match self.compute.or(options.compute) {
            None | Some(Compute::Counted) if self.is_counted() => Compute::Counted,
            Some(measured @ Compute::Measured(_)) => measured,
            _ => Compute::Free,
        };
        let watch = options.watch.clone().unwrap_or_default();
        let mut options = options.clone().watch(watch.clone()).compute(compute);
        options.program_file = Some(self.path.clone());
        let (ranks, jobs) = (options.ranks_on(machine)?, options.validate()?);
        let count = || Counting::new(&self.image, &self.sites, machine.core());
        let counting = (compute == Compute::Counted).then(count).transpose()?;
        let has_openmp = counting.as_ref().is_some_and(Counting::has_openmp);
        let has_heaps = counting.is_some() || options.folds_from.is_some() || options.is_checked;
        let heaps = has_heaps.then(|| Heaps::new(ranks, has_openmp, options.folds_from));
        let heaps = heaps.transpose()?;
        let patches = match &counting {
            Some(counting) => counting.patches(),
            None => heap::patches(&self.image).filter(|_| has_heaps).collect(),
        };
        let arena = Arena::map(&self.image, ranks, &patches).map_err(|error| {
            let kib = self.image.size >> 10;
            Error::Config(format!(
                "cannot map {ranks} copies of the program's {kib} KiB ({error}); use fewer ranks, \
                 or raise `ulimit -v`"
            ))
        })?;
        raise_file_limit();
        let _redirect = self.keeps_stdout_clear.then(StdoutRedirect::begin);
        let output = options.sink.clone().map(|sink| sink.0);
        let is_captured = output.is_some();
        let console = &Console::new([output, self.errors.clone()], &self.input, ranks);
        let _registration = ConsoleRegistration::new(console);
        if let Some(warning) = options.fold_warning() {
            let line = format!("midplane: warning: {warning}\n");
            console.write(Instant::START, 0, 1, line.as_bytes());
        }
        let state = RunState {
            arena,
            heaps,
            counting: counting.as_ref(),
            symbols: options.is_checked.then(|| Symbols::read(&self.image, &self.paths).into()),
            console,
            entry_points: self.entry_points,
            argv: &self.argv,
            stack_size: options.stack_size,
            releasers: jobs.min(ranks / RANKS_A_RELEASER),
            streams: Default::default(),
            crashes: Default::default(),
            first_exit: Default::default(),
        };
        if options.carrier == Carrier::Auto {
            (options.carrier, options.carrier_reason) =
                carrier::choose(self.thread_need.as_ref(), ranks);
        }
        let (running, ended) = crossbeam_channel::bounded::<()>(0);
        let mut run = thread::scope(|scope| {
            if !is_captured {
                // Without this thread the output only comes later.
                let builder = thread::Builder::new().name("output".into());
                let _ = builder.spawn_scoped(scope, || console.stream(&watch, &ended));
            }
            let _running = running;
            // SAFETY: the arena is new, and was mapped for as many ranks as the run starts, once each.
            machine.run_with(&options, |world| unsafe { state.run_rank(world) })
        });
        console.release_all();
        if let (Ok(run), Some(heaps), Some(counting)) = (&mut run, &state.heaps, &counting) {
            (run.uncounted, run.unmodelled) = (counting.uncounted(), counting.unmodelled());
            let (data, end) = (self.image.data_size, Instant::START + run.elapsed());
            if let Some(warning) = heaps.overfull_node((machine, &options), data, end) {
                run.add_finding(warning, &options);
            }
        }
        let first_exit = *state.first_exit.lock();
        match (run, first_exit) {
            (Err(Error::Deadlock { .. }), Some((at, rank, code))) => {
                let how = format!("it exited with status {code}, and other ranks wait for it");
                Err(Error::Rank { rank, at, cause: Box::new(Error::Exit { code, how }) })
            }
            (Err(Error::Rank { rank, at, mut cause }), _) => {
                let crash = state.crashes.lock().iter().copied().find(|crash| crash.0 == rank);
                // A site is a return address, so the line is looked up one byte before it.
                let line = |(_, offset)| Lines::new(Some(&self.path)).of(Site::Address(offset + 1));
                if let (Error::Program(text), Some(line)) = (&mut *cause, crash.and_then(line)) {
                    *text += &format!(" ({line})");
                }
                Err(Error::Rank { rank, at, cause })
            }
            (Ok(_), _) if console.write_error.get().is_some() => {
                let why = console.write_error.get().map(ToString::to_string).unwrap_or_default();
                Err(Error::program(format!("cannot write the program's output: {why}")))
            }
            (run, _) => run,
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.argv).finish()
    }
}

/// The text up to its first NUL, which is all that C would see.
fn c_string(text: &OsStr) -> CString {
    let bytes = text.as_bytes().split(|&byte| byte == 0).next().unwrap_or_default();
    CString::new(bytes).unwrap_or_default()
}
