//! Which carrier `auto` means for a program.
//!
//! Fibers are the faster, but a worker's ranks share its thread. Each still has its own
//! thread-locals, thread keys, `errno` and floating-point state. So a program needs threads only if
//! it reaches other state that the kernel or a shared library keeps for each thread.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use elf::abi;

use super::image::Image;
use super::libraries::{Libraries, is_runtime};
use super::object::Object;
use super::system::Library;
use crate::runtime::{Carrier, most_threads};

const OPENMP: &str = "GOMP_ omp_ __kmpc_";
/// How the names of functions begin that start threads. The last is `std::thread`'s.
const STARTS_THREADS: &str = "pthread_create thrd_create _ZNSt6thread15_M_start_thread";
/// Those that use the state of the calling thread, or load code that may. That includes
/// `pthread_once`, which keeps a record with the thread while its function runs.
const USES_THREAD: &str = "pthread_ thrd_ tss_ call_once __pthread_register_cancel gettid tgkill \
                           syscall prctl arch_prctl unshare setns setfsuid setfsgid \
                           sched_setaffinity sched_setscheduler sigprocmask sigaltstack sigwait \
                           sigtimedwait sigsuspend uselocale setlocale __h_errno_location \
                           __res_state inet_ntoa dlopen dlmopen setuid seteuid setreuid setresuid \
                           setgid setegid setregid setresgid setgroups initgroups";
/// Those among them that use only the object that they are given.
const LOCKS: &str = "pthread_mutex_ pthread_cond_ pthread_rwlock_ pthread_spin_";
/// Shared libraries whose functions are either named above or leave nothing with the thread.
const KNOWN_LIBRARIES: &str = "libc. libm. libmvec. libdl. librt. libpthread. libutil. ld-linux \
                               libquadmath. libgcc_s. libopenblas libblas. libcblas. liblapack.";

/// Why a program's ranks should each have a thread.
#[derive(Clone)]
pub(super) enum ThreadNeed {
    /// A runtime keeps a rank's team with its thread, so on fibers the program would go wrong.
    OpenMp,
    /// The program may go wrong. The text says what it does.
    Possible(String),
}

impl ThreadNeed {
    pub(super) fn of(libraries: &Libraries, image: &Image) -> Option<Self> {
        // The languages' run-time libraries import much that they use only if the program asks.
        let is_asked_for =
            |at| image.files.iter().any(|(range, name)| range.contains(at) && !is_runtime(name));
        let imports = image.imports.iter().filter(|import| is_asked_for(&import.at));
        let names: BTreeSet<&str> = imports.map(|import| import.name.as_str()).collect();
        if names.iter().any(|name| is_among(name, OPENMP)) {
            return Some(Self::OpenMp);
        }
        // The start-up code compares `pthread_self` to tell a rank's thread from those it starts.
        let is_harmless = |name: &str| matches!(name, "pthread_self" | "pthread_equal");
        let text = if names.iter().any(|name| is_among(name, STARTS_THREADS)) {
            "starts threads".to_owned()
        } else if let Some(name) = names.iter().find(|it| uses_thread(it) && !is_harmless(it)) {
            format!("calls {name}")
        } else {
            let name = library_with_thread_state(libraries.shared_files())?;
            format!("loads {name}, which keeps state for each thread")
        };
        Some(Self::Possible(text))
    }
}

/// The carrier for so many ranks of a program, and the reason if the user should know it.
pub(super) fn choose(need: Option<&ThreadNeed>, ranks: usize) -> (Carrier, Option<String>) {
    match need {
        None => (Carrier::Fibers, None),
        Some(ThreadNeed::OpenMp) => (Carrier::Threads, Some("the program uses OpenMP".into())),
        Some(ThreadNeed::Possible(what)) if most_threads().is_none_or(|most| ranks <= most) => {
            (Carrier::Threads, Some(format!("the program {what}")))
        }
        Some(ThreadNeed::Possible(what)) => {
            let reason = format!(
                "the host has no room for {ranks} threads; the program {what}, and ranks share \
                 the state of a thread, so check its results on fewer ranks"
            );
            (Carrier::Fibers, Some(reason))
        }
    }
}

fn is_among(name: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| name.starts_with(start))
}

fn uses_thread(function: &str) -> bool {
    is_among(function, USES_THREAD) && !is_among(function, LOCKS)
}

/// The first of these libraries, or of those that they need, that has thread-locals or uses its
/// thread. One that cannot be read is taken to.
fn library_with_thread_state(mut files: Vec<PathBuf>) -> Option<String> {
    let mut next = 0;
    while let Some(file) = files.get(next) {
        next += 1;
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if is_among(&name, KNOWN_LIBRARIES) {
            continue;
        }
        let object = fs::read(file).ok().and_then(|bytes| Object::parse(file, bytes).ok());
        let Some(object) = object.filter(|object| !has_thread_state(object)) else {
            return Some(name);
        };
        for needed in &object.needed {
            // It is loaded already, so the dynamic linker finds it by this name.
            let file =
                Library::open(needed.as_ref()).map_or_else(|_| needed.into(), |it| it.path());
            if !files.contains(&file) {
                files.push(file);
            }
        }
    }
    None
}

fn has_thread_state(library: &Object) -> bool {
    let mut imports = library.symbols.iter().filter(|symbol| symbol.value.is_none());
    library.segments(abi::PT_TLS).next().is_some()
        || imports.any(|symbol| uses_thread(&symbol.name))
}
