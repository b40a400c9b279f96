//! The system's dynamic linker, and the host's other services to a loaded program.

#![allow(unsafe_code, reason = "the dynamic linker has only a C interface")]

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::glibc;
use crate::error::{Error, Result};

/// Refuses a host whose programs the loader cannot read.
pub(super) fn check_host() -> Result<()> {
    let problem = "C, C++ and Fortran programs run only on x86-64 Linux with glibc";
    let is_known = cfg!(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"));
    if is_known { Ok(()) } else { Err(Error::Config(problem.into())) }
}

/// A library that all ranks share. It is never closed, since it may have started threads.
#[derive(Clone, Copy)]
pub(super) struct Library(*mut c_void);

impl Library {
    pub(super) fn open(name: &OsStr) -> Result<Self, String> {
        let name = CString::new(name.as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string. Running the library's constructors is what the user asks.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        if handle.is_null() {
            // SAFETY: after a failure on this thread, `dlerror` gives a C string.
            return Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into());
        }
        Ok(Self(handle))
    }

    /// The library that an address lies in.
    pub(super) fn containing(address: usize) -> Option<Self> {
        // SAFETY: the record is plain data. If the call fills it, its name is a C string.
        let path = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            let is_known = libc::dladdr(std::ptr::without_provenance(address), &raw mut found) != 0;
            is_known.then(|| CStr::from_ptr(found.dli_fname))?
        };
        Self::open(OsStr::from_bytes(path.to_bytes())).ok()
    }

    /// The global scope: everything that midplane itself is linked with.
    pub(super) fn global() -> Self {
        Self(libc::RTLD_DEFAULT)
    }

    /// The file that it was loaded from. The global scope has none.
    pub(super) fn path(&self) -> PathBuf {
        if self.0 == libc::RTLD_DEFAULT {
            return PathBuf::new();
        }
        // SAFETY: the handle is open.
        unsafe { glibc::library_path(self.0) }
    }

    /// Lets libraries that are loaded later use its symbols.
    pub(super) fn make_global(&self) {
        let path = CString::new(self.path().as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: the path is a C string, and this loads nothing.
        unsafe {
            libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL)
        };
    }

    /// The address of a symbol that it defines itself, and not a library that it needs.
    pub(super) fn find_own(&self, name: &str) -> Option<usize> {
        let is_own = |&address: &usize| Self::containing(address).is_some_and(|it| it.0 == self.0);
        self.find(name, None).filter(|address| name.starts_with("midplane_") || is_own(address))
    }

    /// Whether it is, or needs, a serial build of OpenBLAS without locks, such as Debian's. Two
    /// threads that call that at once can get the same work buffer, and wrong numbers.
    pub(super) fn has_unlocked_openblas(&self) -> bool {
        let names = ["openblas_get_config", "openblas_get_config64_"];
        names.into_iter().filter_map(|name| self.find(name, None)).any(|address| {
            let function = std::ptr::with_exposed_provenance::<()>(address);
            // SAFETY: OpenBLAS declares it so, and it gives a C string.
            let words = unsafe {
                let config: extern "C" fn() -> *const c_char = std::mem::transmute(function);
                CStr::from_ptr(config()).to_string_lossy()
            };
            words.contains("SINGLE_THREADED") && !words.contains("USE_LOCKING")
        })
    }

    /// The address of a symbol.
    pub(super) fn find(&self, name: &str, version: Option<&str>) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is open, and the texts are C strings.
        let address = unsafe {
            match version {
                Some(version) => {
                    let version = CString::new(version).ok()?;
                    glibc::dlvsym(self.0, name.as_ptr(), version.as_ptr())
                }
                None => libc::dlsym(self.0, name.as_ptr()),
            }
        };
        (!address.is_null()).then(|| address.expose_provenance())
    }
}

/// The file of a library that this process has loaded.
pub(super) fn find_library(name: &Path) -> Option<PathBuf> {
    let name = CString::new(name.as_os_str().as_bytes()).ok()?;
    // SAFETY: the name is a C string, and this loads nothing.
    let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!handle.is_null()).then(|| Library(handle).path())
}

/// A new file of zeros, which takes memory only where it is written.
pub(super) fn file_in_memory(name: &CStr, length: usize) -> io::Result<File> {
    const MFD_CLOEXEC: u32 = 1;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { glibc::memfd_create(name.as_ptr(), MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(length as u64)?;
    Ok(file)
}

/// Raises the limit on open files as far as it may go, since all ranks' files count against it.
pub(super) fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to an `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

pub(super) fn user_id() -> u32 {
    // SAFETY: it takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

/// While it lives, whatever this process writes to standard output goes to standard error.
pub(super) struct StdoutRedirect(libc::c_int);

impl StdoutRedirect {
    pub(super) fn begin() -> Self {
        // SAFETY: descriptor 1 stays open, and only what it refers to changes.
        unsafe {
            let saved = libc::fcntl(1, libc::F_DUPFD_CLOEXEC, 3);
            libc::dup2(2, 1);
            Self(saved)
        }
    }
}

impl Drop for StdoutRedirect {
    fn drop(&mut self) {
        // SAFETY: the saved descriptor is this value's own, and a null stream means all streams.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::dup2(self.0, 1);
            libc::close(self.0);
        }
    }
}
