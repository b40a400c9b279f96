//! The linkers, which differ in how they can be told to make a program a shared object.
//!
//! The compiler is told to link a position-independent executable, so that it adds what it gives
//! to programs alone, such as the entry point and the start-up code of `-ffast-math`. The linker
//! is then told `-shared`. Only GNU ld simply takes the last of the two.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

/// How the flags start with which a user chooses a linker.
const CHOOSERS: [&str; 3] = ["-fuse-ld=", "--ld-path=", "-B"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkerKind {
    Gnu,
    Gold,
    Lld,
    Mold,
}

impl LinkerKind {
    /// The linker that `compiler` runs, given `args`. It is asked each time, since a script, a
    /// configuration file or `mold -run` may choose it too.
    pub(super) fn of(compiler: &Path, args: &[OsString]) -> Self {
        let chooses = |word: &&OsString| {
            CHOOSERS.iter().any(|it| word.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        let mut command = Command::new(compiler);
        for (at, word) in args.iter().enumerate().filter(|(_, word)| chooses(word)) {
            command.arg(word).args(args.get(at + 1).filter(|_| word == "-B"));
        }
        // If this fails, so will the real link, which says why.
        let output = command.arg("-Wl,--version").stdin(Stdio::null()).output();
        let text = output.map(|it| it.stdout).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let names = [("GNU gold", Self::Gold), ("LLD ", Self::Lld), ("mold ", Self::Mold)];
        names.into_iter().find(|(name, _)| text.contains(name)).map_or(Self::Gnu, |it| it.1)
    }

    /// The flags that do for this linker what `flag` does for GNU ld, if they differ.
    pub(super) fn instead_of(self, flag: &str) -> Option<&'static [&'static str]> {
        Some(match (self, flag) {
            (Self::Lld, "-pie") => &["-pie", "-Wl,--no-pie"],
            (Self::Mold, "-pie") => &["-pie", "-Wl,--no-pie", "-Wl,--no-dynamic-linker"],
            // gold cannot take back the compiler's choice of a dynamic linker.
            (Self::Gold, "-pie") => &["-shared", "-l:Scrt1.o"],
            (Self::Gold, "-Wl,-z,noseparate-code") => &[],
            _ => return None,
        })
    }
}
