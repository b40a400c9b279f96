//! What kind of file a rank is to run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::arena::Arena;
use super::console::Console;
use super::counting::{Counting, Sites};
use super::endings::Endings;
use super::heap::{self, Heaps};
use super::image::Image;
use super::libraries::{Libraries, is_other_mpi};
use super::memory_map::Symbols;
use super::needs::{Kind, Need, needs_of};
use super::object::{LoadError, Object};
use super::process::{EntryPoints, RunState};
use super::program::Part;
use super::system::{Library, check_host};
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::observe::Compute;
use crate::runtime::Options;

const START: &str = "midplane_start_1";
const REBUILD: &str = "rebuild it with `midplane cc`, `midplane c++` or `midplane fortran`, or \
                       with the mpicc that `midplane wrappers FOLDER` writes";
pub(super) const OPEN_MPI: &str = "was built for Open MPI, whose binary interface midplane does not \
    have; rebuild it with the mpicc that `midplane wrappers FOLDER` writes, or take its build for MPICH";
/// Programs that run another, which is among their arguments.
const TOOLS: &str =
    "gdb valgrind strace ltrace perf heaptrack env time nice taskset numactl timeout stdbuf";
const SANITIZERS: [&str; 5] = ["libasan.", "libtsan.", "liblsan.", "libhwasan.", "libclang_rt."];
/// The pages of fewer ranks are not worth a thread to give them back.
const RANKS_A_RELEASER: usize = 256;

#[derive(Clone)]
pub(super) struct Executable {
    pub path: PathBuf,
    /// Present if midplane's wrappers have built it.
    pub wrapped: Option<Arc<Wrapped>>,
}

pub(super) struct Wrapped {
    /// Its image, or why there can be none.
    pub linked: Result<Linked, String>,
    pub needs: Vec<Need>,
    /// The libraries that must be loaded before all others.
    pub sanitizers: Vec<String>,
    pub needs_other_mpi: bool,
    /// Why the system's dynamic linker cannot load it, if it cannot.
    pub obstacle: Option<&'static str>,
}

/// A program and its private libraries, ready to be mapped.
pub(super) struct Linked {
    pub image: Image,
    pub sites: Sites,
    /// See [`Libraries::has_unlocked_openblas`].
    pub has_unlocked_openblas: bool,
    /// Those of the image's files.
    paths: Vec<PathBuf>,
    entry_points: EntryPoints,
}

fn refusal(path: &Path, problem: LoadError) -> Error {
    Error::Config(format!("cannot run {}: {problem}", path.display()))
}

fn has(bytes: &[u8], text: &[u8]) -> bool {
    memchr::memmem::find(bytes, text).is_some()
}

/// Whether a program that the wrappers have not built calls some MPI, itself or through a library
/// that is named for that.
fn uses_other_mpi(object: &Object) -> bool {
    object.calls_mpi() || names_other_mpi(object)
}

fn names_other_mpi(object: &Object) -> bool {
    object.needed.iter().any(|name| is_other_mpi(name) || name.contains("mpich"))
}

/// See [`Program::is_mpi`](super::Program::is_mpi).
pub(super) fn is_mpi(path: &Path) -> bool {
    let Ok(bytes) = fs::read(path) else { return false };
    // A truncated file has lost its section headers, but still names our symbols.
    let is_ours = bytes.starts_with(b"\x7fELF")
        && has(&bytes[..bytes.len().min(1 << 16)], b"midplane_rank\0");
    let Ok(object) = Object::parse(path, bytes) else { return is_ours };
    object.definition("midplane_leave").is_some()
        || uses_other_mpi(&object) && !has(&object.bytes, b"MIDPLANE_MACHINE")
}

/// Whether a file is an MPI program that the wrappers have not built.
pub(super) fn is_prebuilt(path: &Path) -> bool {
    let object = fs::read(path).ok().and_then(|bytes| Object::parse(path, bytes).ok());
    object.is_some_and(|it| it.definition("midplane_leave").is_none()) && is_mpi(path)
}

/// Whether a file of this name is a program that runs another.
pub(super) fn is_tool(path: &Path) -> bool {
    TOOLS.split(' ').any(|tool| path.file_name() == Some(tool.as_ref()))
}

impl Executable {
    /// Reads a compiled MPI program, or with `takes_any`, whatever the system can execute.
    pub(super) fn read(path: &Path, takes_any: bool) -> Result<Self> {
        let read = || -> Result<Self, LoadError> {
            check_host()?;
            let file = fs::canonicalize(path)?;
            let bytes = fs::read(&file)?;
            let other = Self { path: std::path::absolute(path)?, wrapped: None };
            let object = match bytes.starts_with(b"\x7fELF").then(|| Object::parse(&file, bytes)) {
                Some(Ok(object)) => object,
                _ if takes_any && !is_mpi(path) => return Ok(other),
                Some(Err(problem)) => return Err(format!("{problem}; {REBUILD}").into()),
                None => return Err(format!("it is not a compiled program; {REBUILD}").into()),
            };
            let is_open_mpi =
                |name: &String| name.starts_with("libmpi.so.") && !name.starts_with("libmpi.so.12");
            if object.definition(START).is_some() {
                Ok(Self { wrapped: Some(Wrapped::of(object)?.into()), path: file })
            } else if object.needed.iter().any(is_open_mpi) {
                Err(format!("it {OPEN_MPI}").into())
            } else if object.definition("midplane_leave").is_some()
                || object.needed.iter().any(|it| it.starts_with("libsimgrid."))
            {
                Err(format!("it was not built with this midplane's wrappers; {REBUILD}").into())
            } else if takes_any || names_other_mpi(&object) {
                Ok(other)
            } else {
                Err(format!("it was not built with midplane's wrappers, or for MPICH; {REBUILD}")
                    .into())
            }
        };
        read().map_err(|problem| refusal(path, problem))
    }

    /// The same for a word that may name no such program.
    pub(super) fn read_if_wrapped(path: &Path) -> Result<Option<Self>> {
        let executable = (path.is_file() && is_mpi(path)).then(|| Self::read(path, false));
        Ok(executable.transpose()?.filter(|it| it.wrapped.is_some()))
    }

    pub(super) fn is_tool(&self) -> bool {
        self.wrapped.is_none() && is_tool(&self.path)
    }

    pub(super) fn linked(&self) -> Option<&Linked> {
        self.wrapped.as_ref()?.linked.as_ref().ok()
    }
}

impl Wrapped {
    fn of(object: Object) -> Result<Self, LoadError> {
        let obstacle = if object.segments(elf::abi::PT_INTERP).next().is_some() {
            Some("link it with midplane's wrappers (for CMake, set CC=mpicc CXX=mpicxx FC=mpif90)")
        } else {
            object
                .definition("midplane_main")
                .is_none()
                .then_some("link it again with this midplane")
        };
        let is_sanitizer = |name: &&String| SANITIZERS.iter().any(|start| name.starts_with(start));
        let sanitizers: Vec<String> = object.needed.iter().filter(is_sanitizer).cloned().collect();
        let unloadable = |why: String, kind, sanitizers| Self {
            needs: vec![Need { kind, why: why.clone() }],
            linked: Err(why),
            sanitizers,
            needs_other_mpi: kind == Kind::OtherMpi,
            obstacle,
        };
        if !sanitizers.is_empty() {
            return Ok(unloadable(
                "is built with a sanitizer".into(),
                Kind::SystemLoader,
                sanitizers,
            ));
        }
        let libraries = Libraries::of(object, None)?;
        if let Some(name) = &libraries.other_mpi {
            return Ok(unloadable(format!("loads {name}"), Kind::OtherMpi, sanitizers));
        }
        let (needs, linked) = (needs_of(&libraries), Linked::of(&libraries));
        let needs_other_mpi = needs.iter().any(|need| need.kind == Kind::OtherMpi);
        match linked {
            // The system's dynamic linker has no such limits, but it cannot mend what is missing.
            Err(problem)
                if obstacle.is_some() || !libraries.private.iter().any(Object::has_static_tls) =>
            {
                Err(problem)
            }
            Err(_) => Ok(unloadable(
                "has thread-locals at a fixed place".into(),
                Kind::SystemLoader,
                sanitizers,
            )),
            Ok(linked) => {
                Ok(Self { linked: Ok(linked), needs, sanitizers, needs_other_mpi, obstacle })
            }
        }
    }

    pub(super) fn check_launchable(&self, name: &OsStr) -> Result<()> {
        let refuse = |advice| format!("the system must load it for this run, and cannot; {advice}");
        self.obstacle.map_or(Ok(()), |advice| Err(refusal(name.as_ref(), refuse(advice).into())))
    }
}

impl Linked {
    fn of(libraries: &Libraries) -> Result<Self, LoadError> {
        let [Some(start), Some(leave)] =
            [START, "midplane_leave"].map(|it| libraries.private[0].definition(it))
        else {
            return Err(format!("it was not built with this midplane's wrappers; {REBUILD}").into());
        };
        let image = Image::link(libraries)?;
        let paths = libraries.private.iter().map(|object| object.path.clone()).collect();
        Ok(Self {
            sites: Sites::of(&image),
            has_unlocked_openblas: libraries.has_unlocked_openblas(),
            image,
            paths,
            entry_points: EntryPoints { start, leave },
        })
    }

    /// The image of a program for a process of its own, which calls that rank's `library`.
    pub(super) fn in_process(path: &Path, library: Library) -> Result<Self> {
        let link =
            || Self::of(&Libraries::of(Object::parse(path, fs::read(path)?)?, Some(library))?);
        link().map_err(|problem| refusal(path, problem))
    }

    /// What counts it, if the run is counted.
    pub(super) fn counting(
        &self,
        machine: &Machine,
        options: &Options,
    ) -> Result<Option<Counting<'_>>> {
        let count = || Counting::new(&self.image, &self.sites, machine.core());
        (options.compute == Some(Compute::Counted)).then(count).transpose()
    }

    /// Maps so many `copies` of it, for the carrier that the options name.
    pub(super) fn run_state<'a>(
        &'a self,
        (counting, heaps): (Option<&'a Counting<'a>>, Option<Heaps>),
        (console, endings): (&'a Console<'a>, &'a Endings),
        part: &Part,
        (copies, options): (usize, &Options),
    ) -> Result<RunState<'a>> {
        let mut patches = match counting {
            Some(counting) => counting.patches(),
            None => heap::patches(&self.image).filter(|_| heaps.is_some()).collect(),
        };
        patches.extend(super::guards::patches(&self.image, options.carrier));
        let arena = Arena::map(&self.image, copies, &patches).map_err(|error| {
            let kib = self.image.size >> 10;
            Error::Config(format!(
                "cannot map {copies} copies of the program's {kib} KiB ({error}); use fewer ranks, \
                 or raise `ulimit -v`"
            ))
        })?;
        Ok(RunState {
            arena,
            heaps,
            counting,
            symbols: options.is_checked.then(|| Symbols::read(&self.image, &self.paths).into()),
            console,
            endings,
            entry_points: self.entry_points,
            argv: part.argv(),
            stack_size: options.stack_size,
            can_start_threads: part.executable.wrapped.as_ref().is_none_or(|wrapped| {
                wrapped.needs.iter().any(|need| need.kind.may_bring_threads())
            }),
            releasers: options.validate()?.min(copies / RANKS_A_RELEASER),
            streams: Default::default(),
        })
    }
}
