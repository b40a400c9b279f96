//! What a program needs that fibers cannot give it, as far as its imports and libraries show.
//!
//! On fibers each rank has its own variables, thread-locals, thread keys, `errno` and floating-point
//! state. A program needs more only if it reaches state that the kernel or a shared library keeps.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use elf::abi;

use super::guards::guard_of;
use super::libraries::{Libraries, is_other_mpi, is_runtime};
use super::object::Object;
use super::system::Library;

const OPENMP: &str = "GOMP_ omp_ __kmpc_";
/// How the names of functions begin that start threads. The last two are `std::thread`'s, in
/// libstdc++ and in libc++.
const STARTS_THREADS: &str =
    "pthread_create thrd_create _ZNSt6thread15_M_start_thread _ZNSt3__115__thread_struct";
/// Those that may use the state of the calling thread. That includes `pthread_once`, which keeps a
/// record with the thread while its function runs.
const USES_THREAD: &str = "pthread_ thrd_ tss_ call_once __pthread_register_cancel gettid tgkill \
                           syscall prctl arch_prctl sched_setscheduler __h_errno_location \
                           __res_state inet_ntoa";
/// Those among them that use only the object that they are given. The start-up code compares
/// `pthread_self` to tell a rank's thread from those that it starts.
const HARMLESS: &str =
    "pthread_mutex_ pthread_cond_ pthread_rwlock_ pthread_spin_ pthread_self pthread_equal";
/// Shared libraries whose state is either reached through functions that are named here or guarded,
/// or is safe to share.
const KNOWN_LIBRARIES: &str = "libc. libm. libmvec. libdl. librt. libpthread. libutil. ld-linux \
                               libquadmath. libgcc_s. libopenblas libblas. libcblas. liblapack. \
                               liblapacke. libmkl libgomp. libomp. libiomp";
/// In an image, an exception cannot leave a callback.
const MAKE_HANDLERS: [&str; 5] = [
    "MPI_Comm_create_errhandler",
    "MPI_Errhandler_create",
    "MPI_File_create_errhandler",
    "MPI_Session_create_errhandler",
    "MPI_Win_create_errhandler",
];
/// In an image, a handler gets only the signals that its rank raises.
const SET_SIGNALS: [&str; 3] = ["sigaction", "signal", "__sysv_signal"];
/// The variables that the compiler's own start-up files put into every library.
const STARTUP_BYTES: u64 = 16;

/// From the least that a program can need to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A thread of its own.
    Thread,
    /// It starts threads, which can call MPI only from a process.
    Threads,
    /// The same, and its runtime keeps a rank's team with its thread, so fibers would go wrong.
    OpenMp,
    /// A process, if it comes to do something at which an image stops, as at the
    /// [guards](super::guards).
    Guarded,
    /// A process, for something that no guard can see.
    Process,
    /// The same as `Guarded`. Its libraries may also fail in an image, since they cannot see its symbols.
    PrefersSystem,
    /// A process in which the system's dynamic linker has loaded all of it.
    SystemLoader,
    /// The same, with MPICH's ABI beside midplane's.
    OtherMpi,
}

impl Kind {
    /// Whether a program with this need may start threads, itself or in a library that we cannot see into.
    pub(super) fn may_bring_threads(self) -> bool {
        !matches!(self, Self::Thread | Self::Guarded)
    }
}

#[derive(Clone)]
pub(super) struct Need {
    pub kind: Kind,
    /// What the program does, as it follows "the program".
    pub why: String,
}

pub(super) fn needs_of(libraries: &Libraries) -> Vec<Need> {
    // The languages' run-time libraries import much that they use only if the program asks.
    let own = || libraries.private.iter().filter(|it| !is_runtime(&file_name(&it.path)));
    let imports = own().flat_map(|it| &it.symbols).filter(|symbol| symbol.value.is_none());
    let names: BTreeSet<&str> = imports.map(|symbol| symbol.name.as_str()).collect();
    let mut needs: Vec<Need> = names.iter().copied().filter_map(need_of_import).collect();
    if names.contains("__cxa_throw") && own().any(|it| it.calls(&MAKE_HANDLERS, &[])) {
        needs.push(Need { kind: Kind::Guarded, why: "may throw from an error handler".into() });
    }
    if own().any(|it| it.calls(&SET_SIGNALS, &[&SET_SIGNALS[..], &["raise"]].concat())) {
        needs.push(Need { kind: Kind::Guarded, why: "handles signals".into() });
    }
    // The start-up code of earlier wrappers has this text itself.
    let looks_for_itself =
        |it: &Object| memchr::memmem::find(&it.bytes, b"/proc/self/exe").is_some();
    if libraries.private[0].definition("midplane_main").is_some() && own().any(looks_for_itself) {
        needs.push(Need { kind: Kind::Process, why: "looks for its own file in /proc".into() });
    }
    needs.extend(needs_of_shared(libraries.shared_files()));
    needs
}

fn need_of_import(name: &str) -> Option<Need> {
    let (kind, why) = match guard_of(name) {
        Some(guard) if guard.is_of_thread => (Kind::Thread, format!("calls {name}")),
        Some(guard) if name.starts_with("dl") => (Kind::PrefersSystem, guard.what.into()),
        // These are inside the C++ library, where no guard is.
        Some(guard) if name.starts_with("_ZSt") || name.starts_with("_ZNSt6locale") => {
            (Kind::Process, guard.what.into())
        }
        Some(guard) => (Kind::Guarded, guard.what.into()),
        None if is_among(name, OPENMP) => (Kind::OpenMp, "uses OpenMP".into()),
        None if is_among(name, STARTS_THREADS) => (Kind::Threads, "starts threads".into()),
        None if is_among(name, USES_THREAD) && !is_among(name, HARMLESS) => {
            (Kind::Thread, format!("calls {name}"))
        }
        None => return None,
    };
    Some(Need { kind, why })
}

fn is_among(name: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| name.starts_with(start))
}

fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The needs that come of libraries that all ranks would share, and of those that they need.
fn needs_of_shared(mut files: Vec<PathBuf>) -> Vec<Need> {
    let (mut needs, mut next) = (Vec::new(), 0);
    while let Some(file) = files.get(next).cloned() {
        next += 1;
        let name = file_name(&file);
        if is_among(&name, KNOWN_LIBRARIES) {
            continue;
        }
        let mut add = |kind, which: &str| {
            needs.push(Need { kind, why: format!("loads {name}, which {which}") })
        };
        // One that cannot be read is taken to have state.
        let object = fs::read(&file).ok().and_then(|bytes| Object::parse(&file, bytes).ok());
        if object.as_ref().is_none_or(has_state) {
            add(Kind::Process, "keeps state");
        }
        for needed in object.iter().flat_map(|object| &object.needed) {
            if is_other_mpi(needed) {
                add(Kind::OtherMpi, "was built for another MPI");
            } else if is_runtime(needed) && !needed.starts_with("libgcc_s.") {
                // An image has its own, and exceptions and streams would not cross between the two.
                add(Kind::PrefersSystem, "must share the program's run-time library");
            } else {
                // It is loaded already, so the dynamic linker finds it by this name.
                let file =
                    Library::open(needed.as_ref()).map_or_else(|_| needed.into(), |it| it.path());
                if !files.contains(&file) {
                    files.push(file);
                }
            }
        }
    }
    needs
}

fn has_state(library: &Object) -> bool {
    let mut imports = library.symbols.iter().filter(|symbol| symbol.value.is_none());
    library.segments(abi::PT_TLS).next().is_some()
        || library.variable_bytes() > STARTUP_BYTES
        || imports.any(|symbol| need_of_import(&symbol.name).is_some())
}
