//! The libraries that a rank's process loads. They are C, which the system's compiler builds into the
//! user's cache at their first use.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::abi::bindings::libraries;
use crate::abi::entry_names;
use crate::error::Result;
use crate::loader::cache::cached;
use crate::loader::executable::OPEN_MPI;
use crate::loader::toolchain::{Language, START, run, write_files};

const SOURCES: [(&str, &str); 4] = [
    ("library/library.h", include_str!("library/library.h")),
    ("library/client.c", include_str!("library/client.c")),
    ("library/clocks.c", include_str!("library/clocks.c")),
    ("library/launch.c", include_str!("library/launch.c")),
];
const AUDIT: &str = include_str!("library/audit.c");
const LAUNCHER: &str = "int midplane_launch(int, char **);\n\
                        int main(int argc, char **argv) { return midplane_launch(argc, argv); }\n";
/// Makes a library of stubs turn its process's clocks to virtual time.
const ENABLING: &str = "void midplane_enable(void);\n\
    __attribute__((visibility(\"default\"))) const char midplane_has_stubs = 1;\n\
    __attribute__((constructor)) static void enable(void) { midplane_enable(); }\n";

/// The folder of the library that every rank has, and of the launcher.
pub(super) struct RankLibrary(PathBuf);

impl RankLibrary {
    pub(super) fn build() -> Result<Self> {
        let jumps = jumps();
        let folder = cached("rank", (SOURCES, START, LAUNCHER, &jumps), |folder| {
            write_files(folder, &SOURCES)?;
            write_files(&folder.join("start"), &START)?;
            write_files(folder, &[("jumps.s", &*jumps), ("launcher.c", LAUNCHER)])?;
            let sources = SOURCES.iter().map(|it| it.0).filter(|name| name.ends_with(".c"));
            run(shared_library(folder, "libmidplane_rank.so")?
                .args(["-O2", "-Wl,-Bsymbolic-functions", "-Wl,-z,now", "jumps.s"])
                .args(sources)
                .args(["-ldl", "-lpthread", "-lrt"]))?;
            // It has no symbols, so that a debugger's `main` is the program's.
            run(compiler(folder)?
                .args(["-s", "launcher.c", "-o", "launcher", "-L.", "-lmidplane_rank"])
                .arg("-Wl,-rpath,$ORIGIN"))
        });
        folder.map(Self)
    }

    pub(super) fn file(&self) -> PathBuf {
        self.0.join("libmidplane_rank.so")
    }

    /// The program that has the system load one that the wrappers have built.
    pub(super) fn launcher(&self) -> PathBuf {
        self.0.join("launcher")
    }

    /// The MPI libraries for programs that were built for another MPI.
    pub(super) fn stubs(&self) -> Result<Stubs> {
        let files = libraries();
        let folder = cached("libraries", (&files, ENABLING, &self.0), |folder| {
            write_files(folder, &files)?;
            fs::write(folder.join("enabling.c"), ENABLING)?;
            for (name, flags) in [("standard", &[][..]), ("mpich", &["-fvisibility=hidden"])] {
                // Optimising would take long, and gain nothing beside the switch to midplane.
                run(shared_library(folder, &format!("libmidplane_{name}.so"))?
                    .args(flags)
                    .args([
                        "-O0",
                        "-Wl,-Bsymbolic-functions",
                        "enabling.c",
                        &format!("src/{name}.c"),
                    ])
                    .arg(self.file())
                    .args(["-Xlinker", "-rpath", "-Xlinker"])
                    .arg(&self.0))?;
            }
            Ok(())
        })?;
        let audit = cached("audit", (AUDIT, OPEN_MPI, &folder), |draft| {
            fs::write(draft.join("audit.c"), AUDIT)?;
            run(shared_library(draft, "audit.so")?
                .args(["-O1", "-nostdlib", "-fno-builtin", "-fno-stack-protector", "audit.c"])
                .arg(define("FOLDER", folder.as_os_str().as_encoded_bytes()))
                .arg(define("OPEN_MPI", format!("the program {OPEN_MPI}").as_bytes())))
        })?;
        Ok(Stubs {
            standard: folder.join("libmidplane_standard.so"),
            audit: audit.join("audit.so"),
        })
    }
}

pub(super) struct Stubs {
    /// The library of the standard ABI.
    pub standard: PathBuf,
    /// For `LD_AUDIT`: it has the dynamic linker take that one or MPICH's, as a program asks.
    pub audit: PathBuf,
}

/// The names that a program's stubs and start-up code leave for the loader of images to bind.
fn jumps() -> String {
    let function = |name: &str, body: String| {
        format!(".globl {name}\n.type {name},@function\n{name}: {body}\n")
    };
    let entries = entry_names().enumerate().map(|(number, name)| {
        function(
            &format!("midplane_{name}"),
            format!("movq ${number},(%rdi); jmp midplane_forward"),
        )
    });
    let lines = START.iter().flat_map(|(_, text)| text.lines());
    let real: BTreeSet<_> =
        lines.filter_map(|it| it.strip_prefix("DECLARE_REAL(")?.strip_suffix(");")).collect();
    let real = real.iter().map(|name| {
        function(&format!("midplane_real_{name}"), format!(".weak {name}; jmp {name}@PLT"))
    });
    let code: String = entries.chain(real).collect();
    format!(".text\n{code}.section .note.GNU-stack,\"\",@progbits\n")
}

fn define(name: &str, text: &[u8]) -> String {
    let text: String = text.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("-D{name}=\"{text}\"")
}

fn compiler(folder: &Path) -> Result<Command> {
    let mut command = Command::new(Language::C.compiler()?);
    command.current_dir(folder).args(["-fPIC", "-U_FORTIFY_SOURCE", "-Wl,--no-as-needed"]);
    Ok(command)
}

fn shared_library(folder: &Path, name: &str) -> Result<Command> {
    let mut command = compiler(folder)?;
    command.args(["-shared", &format!("-Wl,-soname,{name}"), "-o", name]);
    Ok(command)
}
