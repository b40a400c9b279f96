//! The flags with which the system's compilers make a program that can be loaded for each rank.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::cache::cached;
use super::linker_kind::LinkerKind;
use super::system::check_host;
use crate::abi::bindings::files;
use crate::error::{Error, Result};

/// The start-up code, which is linked into every program.
pub(super) const START: [(&str, &str); 10] = [
    ("services.h", include_str!("start/services.h")),
    ("start.h", include_str!("start/start.h")),
    ("clocks.c", include_str!("start/clocks.c")),
    ("descriptor.c", include_str!("start/descriptor.c")),
    ("direct.c", include_str!("start/direct.c")),
    ("getopt.c", include_str!("start/getopt.c")),
    ("linker.c", include_str!("start/linker.c")),
    ("process.c", include_str!("start/process.c")),
    ("state.c", include_str!("start/state.c")),
    ("streams.c", include_str!("start/streams.c")),
];
pub(super) const LIBRARY_FLAGS: [&str; 7] = [
    "-c",
    "-O1",
    "-fPIC",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-stack-protector",
    "-U_FORTIFY_SOURCE",
];
/// The start-up code defines the C library's names, and must stop exceptions: see start/process.c.
const START_FLAGS: [&str; 3] =
    ["-fno-builtin", "-fno-asynchronous-unwind-tables", "-fno-stack-clash-protection"];

/// A shared object needs no static TLS. Without `-pie`, a compiler that does not have it as its
/// default would add start-up code for a fixed address. The last three flags lower the number of
/// pages that each rank maps and writes.
const AS_SHARED_OBJECT: &str = "-pie -Wl,-shared -Wl,-Bsymbolic -Wl,-z,defs -Wl,--gc-sections \
                                -Wl,-z,norelro -Wl,-z,noseparate-code";
/// With mpif.h, one routine gets buffers of many types. gfortran allows that by itself before
/// version 10, and does not know this flag.
const ALLOW_MISMATCH: &str = "-fallow-argument-mismatch";

/// A language that midplane wraps a compiler for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// With `cc`, or the compiler that `MIDPLANE_CC` names.
    C,
    /// With `c++`, or `MIDPLANE_CXX`.
    Cxx,
    /// With `gfortran`, or `MIDPLANE_FC`.
    Fortran,
}

impl Language {
    fn variable_and_default(self) -> (&'static str, &'static str) {
        [("MIDPLANE_CC", "cc"), ("MIDPLANE_CXX", "c++"), ("MIDPLANE_FC", "gfortran")][self as usize]
    }

    /// The system's compiler.
    ///
    /// # Errors
    /// If it is not installed.
    pub fn compiler(self) -> Result<PathBuf> {
        check_host()?;
        let (variable, default) = self.variable_and_default();
        let name = PathBuf::from(
            env::var_os(variable).filter(|it| !it.is_empty()).unwrap_or(default.into()),
        );
        let folders = env::var_os("PATH").unwrap_or_default();
        let mut places = env::split_paths(&folders).map(|folder| folder.join(&name));
        let found = if name.components().count() > 1 {
            std::path::absolute(&name).ok().filter(|path| path.is_file())
        } else {
            places.find(|path| path.is_file()).and_then(|path| std::path::absolute(path).ok())
        };
        found.ok_or_else(|| {
            let name = name.display();
            Error::Config(format!(
                "there is no compiler `{name}`; install it, or name one in {variable}"
            ))
        })
    }

    /// The flags for compiling. The first use builds what they name, in the user's cache.
    ///
    /// # Errors
    /// If that fails.
    pub fn compile_flags(self) -> Result<Vec<OsString>> {
        let files = files();
        let headers: Vec<_> =
            files.iter().filter(|(name, _)| name.starts_with("include/")).collect();
        let include =
            cached("headers", &headers, |folder| write_files(folder, headers.iter().copied()))?;
        // Without the probes, a large array could reach past the guard into another rank's stack.
        let mut flags = vec![joined("-I", include.join("include")), "-fPIC".into()];
        flags.push("-fstack-clash-protection".into());
        if self == Self::Fortran {
            let module = module(&files)?;
            flags.push(joined("-I", &module));
            flags.extend(module.join(ALLOW_MISMATCH).exists().then(|| ALLOW_MISMATCH.into()));
        }
        Ok(flags)
    }

    /// The flags that give compiled code its counters, which [`Compute::Counted`](crate::Compute)
    /// needs. They make the compiler assemble through `midplane`, the path of the command.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    pub fn counting_flags(self, midplane: &Path) -> Result<Vec<OsString>> {
        let compiler = self.compiler()?;
        let file = fs::metadata(&compiler)?;
        let inputs = (midplane, &compiler, file.len(), file.modified().ok());
        let folder = cached("assembler", inputs, |folder| {
            let ask = |flag| Command::new(&compiler).arg(flag).output().map(|it| it.stdout);
            let assembler = ask("-print-prog-name=as")?;
            let assembler =
                Some(assembler.trim_ascii()).filter(|it| !it.is_empty()).unwrap_or(b"as");
            let words = [midplane.as_os_str().as_bytes(), b"assemble", assembler];
            let words = shlex::bytes::try_join(words).map_err(io::Error::other)?;
            let mut script =
                File::options().write(true).create_new(true).mode(0o755).open(folder.join("as"))?;
            script.write_all(&[b"#!/bin/sh\nexec ", &words[..], b" \"$@\"\n"].concat())?;
            if String::from_utf8_lossy(&ask("--version")?).contains("clang") {
                fs::write(folder.join("clang"), "")?;
            }
            Ok(())
        })?;
        // Clang has an assembler of its own, unless it is told otherwise.
        let is_clang = folder.join("clang").exists();
        // With `-fPIC` alone, the code would be slower than that of an ordinary executable.
        let flags = [joined("-B", folder), "-fno-semantic-interposition".into()].into_iter();
        Ok(flags.chain(is_clang.then(|| "-fno-integrated-as".into())).collect())
    }

    /// The flags for linking a shared library that calls MPI. They go after the user's.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    pub fn library_flags(self) -> Result<Vec<OsString>> {
        let files = files();
        let mut flags = Vec::new();
        if self == Self::Fortran {
            flags.extend([joined("-L", module(&files)?), "-lmidplane_module".into()]);
        }
        // Any compiler may link Fortran's objects, so its stubs are always there.
        let stubs = cached("stubs", (&files, LIBRARY_FLAGS), |folder| {
            write_files(folder, &files)?;
            let sources = files.iter().map(|(name, _)| name).filter(|name| name.ends_with(".c"));
            run(library_compiler(folder)?.arg("-Iinclude").args(sources))?;
            archive(folder, "libmidplane_mpi.a")
        })?;
        flags.extend([joined("-L", stubs), "-lmidplane_mpi".into()]);
        Ok(flags)
    }

    /// The flags for linking a program. When it is started by itself, it calls on `midplane`, the
    /// path of the command.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    pub fn program_flags(self, midplane: &Path) -> Result<Vec<OsString>> {
        self.start_flags(midplane, AS_SHARED_OBJECT, "-DMIDPLANE_SHARED")
    }

    /// The same for a program that has no library but the C library. Its image is smaller.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    #[doc(hidden)]
    pub fn closed_program_flags(self, midplane: &Path) -> Result<Vec<OsString>> {
        self.start_flags(midplane, AS_SHARED_OBJECT, "-DMIDPLANE_CLOSED")
    }

    /// The flags for linking a program whose build leaves out `-fPIC`, as CMake does. They give an
    /// ordinary executable, which can be loaded unless it has thread-locals.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    pub fn executable_flags(self, midplane: &Path) -> Result<Vec<OsString>> {
        self.start_flags(midplane, "-Wl,--export-dynamic", "-DMIDPLANE_EXECUTABLE")
    }

    /// The `flags` for linking a program, as the linker needs them that the compiler runs with `args`.
    ///
    /// # Errors
    /// As [`compiler`](Self::compiler).
    #[doc(hidden)]
    pub fn for_linker(self, flags: Vec<OsString>, args: &[OsString]) -> Result<Vec<OsString>> {
        let linker = LinkerKind::of(&self.compiler()?, args);
        let adapt = |flag: OsString| match flag.to_str().and_then(|it| linker.instead_of(it)) {
            Some(others) => others.iter().map(OsString::from).collect(),
            None => vec![flag],
        };
        Ok(flags.into_iter().flat_map(adapt).collect())
    }

    /// The flags for linking a program with one of gcc's sanitizers. They replace the objects that
    /// start those early, which only an executable may have. `midplane run` preloads the library.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    #[doc(hidden)]
    pub fn sanitizer_flags() -> Result<Vec<OsString>> {
        let files = ["libasan_preinit.o", "liblsan_preinit.o", "libtsan_preinit.o"]
            .map(|name| (name, "/* empty */"));
        Ok(vec![joined("-B", cached("sanitizers", files, |folder| write_files(folder, &files))?)])
    }

    fn start_flags(self, midplane: &Path, linker: &str, kind: &str) -> Result<Vec<OsString>> {
        let inputs = (START, LIBRARY_FLAGS, START_FLAGS, midplane, kind);
        let start = cached("start", inputs, |folder| {
            write_files(folder, &START)?;
            let bytes = midplane.as_os_str().as_bytes().iter();
            let path: String = bytes.map(|byte| format!("\\{byte:03o}")).collect();
            let sources = START.iter().map(|(name, _)| name).filter(|name| name.ends_with(".c"));
            let mut compiler = library_compiler(folder)?;
            run(compiler
                .args(START_FLAGS)
                .arg(kind)
                .arg(format!("-DMIDPLANE_PATH=\"{path}\""))
                .args(sources))?;
            // The linker must take all of it, for the private libraries. So it is one object.
            run(Command::new(Self::C.compiler()?)
                .current_dir(folder)
                .args(["-r", "-nostdlib", "-o", "all"])
                .args(objects(folder)?))?;
            let archive = start_archive(&fs::read(folder.join("all"))?);
            Ok(fs::write(folder.join("libmidplane_start.a"), archive)?)
        })?;
        let mut flags: Vec<OsString> = linker.split(' ').map(OsString::from).collect();
        flags.extend(self.library_flags()?);
        flags.extend([joined("-L", start), "-lmidplane_start".into()]);
        Ok(flags)
    }
}

/// An archive of one object, whose index has only names that no library asks for. CMake links
/// libraries with the flags of programs, and their `printf` must not fetch a second start-up.
fn start_archive(object: &[u8]) -> Vec<u8> {
    const NAMES: &[u8] = b"__libc_start_main\0midplane_start_1\0\0";
    let header = |name: &str, size: usize| {
        format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).into_bytes()
    };
    let index_size = 12 + NAMES.len();
    let object_at = 8 + 60 + index_size as u32;
    let index = [2, object_at, object_at].map(u32::to_be_bytes).concat();
    let padding = &b"\n"[..object.len() % 2];
    let (first, second) = (header("/", index_size), header("start.o/", object.len()));
    [b"!<arch>\n", &first[..], &index, NAMES, &second, object, padding].concat()
}

/// The folder of `mpi.mod`, which only the compiler that wrote it can read.
fn module(files: &[(String, String)]) -> Result<PathBuf> {
    let compiler = Language::Fortran.compiler()?;
    let file = fs::metadata(&compiler)?;
    let inputs = (files, &compiler, file.len(), file.modified().ok(), ALLOW_MISMATCH);
    cached("module", inputs, |folder| {
        write_files(folder, files)?;
        let probe = [ALLOW_MISMATCH, "-fsyntax-only", "-ffree-form", "-xf95", "/dev/null"];
        if run(Command::new(&compiler).args(probe)).is_ok() {
            fs::write(folder.join(ALLOW_MISMATCH), "")?;
        }
        let mut command = Command::new(&compiler);
        run(command.current_dir(folder).args(["-c", "-fPIC", "-Iinclude", "src/mpi.f90"]))?;
        archive(folder, "libmidplane_module.a")
    })
}

pub(super) fn library_compiler(folder: &Path) -> Result<Command> {
    let mut command = Command::new(Language::C.compiler()?);
    command.current_dir(folder).args(LIBRARY_FLAGS);
    Ok(command)
}

pub(super) fn write_files<'a, T: AsRef<str> + 'a>(
    folder: &Path,
    files: impl IntoIterator<Item = &'a (T, T)>,
) -> Result<()> {
    for (name, text) in files {
        let path = folder.join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text.as_ref())?;
    }
    Ok(())
}

fn objects(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut objects: Vec<_> = paths.filter(|path| path.extension() == Some("o".as_ref())).collect();
    objects.sort();
    Ok(objects)
}

pub(super) fn archive(folder: &Path, name: &str) -> Result<()> {
    run(Command::new("ar").current_dir(folder).args(["rcs", name]).args(objects(folder)?))
}

pub(super) fn run(command: &mut Command) -> Result<()> {
    let problem = match command.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    let program = command.get_program().display();
    Err(Error::Config(format!("`{program}` could not build midplane's MPI library: {problem}")))
}

fn joined(flag: &str, path: impl AsRef<OsStr>) -> OsString {
    [flag.as_ref(), path.as_ref()].into_iter().collect()
}
