//! The module `mpi_f08` and its stubs. They take seconds to build, so that waits until some command
//! may use them. From then on they are in the cache, and every command gets them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{cached, existing};
use super::toolchain::{LIBRARY_FLAGS, Language, archive, library_compiler, run, write_files};
use crate::abi::bindings::{F08_INPUTS, f08_files};
use crate::error::Result;

impl Language {
    /// The folder of `mpi_f08.mod` and `libmidplane_f08.a`, unless a command with `args` cannot need
    /// them. With no `args`, it is for a build system, whose commands are not known.
    ///
    /// # Errors
    /// As [`compile_flags`](Self::compile_flags).
    #[doc(hidden)]
    pub fn f08_folder(self, args: Option<&[OsString]>) -> Result<Option<PathBuf>> {
        let Ok(compiler) = Self::Fortran.compiler() else { return Ok(None) };
        let file = fs::metadata(&compiler)?;
        let inputs = (F08_INPUTS, LIBRARY_FLAGS, &compiler, file.len(), file.modified().ok());
        let built = existing("f08", inputs)?;
        // The other compilers only link Fortran's objects, so the module is there if those use it.
        if self != Self::Fortran {
            return Ok(built.filter(|_| args.is_some()));
        } else if built.is_some() || args.is_some_and(|args| !may_use_f08(args)) {
            return Ok(built);
        }
        let folder = cached("f08", inputs, |folder| {
            write_files(folder, &f08_files())?;
            let version = Command::new(&compiler).arg("-dumpversion").output()?.stdout;
            let major = String::from_iter(
                version.iter().map(|&it| char::from(it)).take_while(char::is_ascii_digit),
            );
            let define = (!major.is_empty()).then(|| format!("-DGFORTRAN_VERSION={major}"));
            run(library_compiler(folder)?.args(define).arg("src/f08.c"))?;
            let flags = ["-c", "-O1", "-fPIC", "-ffunction-sections", "src/mpi_f08.f90"];
            run(Command::new(&compiler).current_dir(folder).args(flags))?;
            archive(folder, "libmidplane_f08.a")
        })?;
        Ok(Some(folder))
    }
}

/// Whether a source, a file that one includes, an object or a static library names the module or
/// one of its procedures. What cannot be looked at counts as doing so.
fn may_use_f08(args: &[OsString]) -> bool {
    let words = || args.iter().map(|word| word.as_bytes());
    if words().any(|word| word == b"-" || word.starts_with(b"@") || names_f08(word)) {
        return true;
    }
    let named = words()
        .map(|word| path(word.strip_prefix(b"-I").or(word.strip_prefix(b"-L")).unwrap_or(word)));
    let (folders, mut files): (Vec<_>, Vec<_>) = named.partition(|path| path.is_dir());
    for name in words().filter_map(|word| word.strip_prefix(b"-l")) {
        files.extend(
            folders.iter().map(|folder| folder.join(path(&[b"lib", name, b".a"].concat()))),
        );
    }
    let mut seen = BTreeSet::new();
    while let Some(file) = files.pop() {
        let Some(file) = file.canonicalize().ok().filter(|file| seen.insert(file.clone())) else {
            continue;
        };
        // To read a pipe would take its text from the compiler.
        let Some(text) = file.is_file().then(|| fs::read(&file).ok()).flatten() else {
            return true;
        };
        if names_f08(&text) {
            return true;
        }
        for name in text.split(|&byte| byte == b'\n').filter_map(included) {
            let places = file.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
            match places.map(|folder| folder.join(&name)).find(|place| place.is_file()) {
                Some(found) => files.push(found),
                None if name == Path::new("mpif.h") => {}
                None => return true,
            }
        }
    }
    false
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn names_f08(text: &[u8]) -> bool {
    text.windows(4).any(|four| matches!(four, [b'_', b'f' | b'F', b'0', b'8']))
}

/// The name of the file that a line includes, for Fortran or for the preprocessor.
fn included(line: &[u8]) -> Option<PathBuf> {
    let line = line.trim_ascii_start();
    let (word, rest) =
        line.strip_prefix(b"#").unwrap_or(line).trim_ascii_start().split_at_checked(7)?;
    let name = rest.split(|byte| b"'\"<>".contains(byte)).nth(1).unwrap_or(rest);
    word.eq_ignore_ascii_case(b"include").then(|| path(name))
}
