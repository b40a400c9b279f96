//! `midplane cc`, `c++` and `fortran`: the system's compilers, with MPI.

use std::env::{self, current_exe};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;

use midplane::foreign::Language;
use midplane::{Error, Result};

/// With one of these, the compiler stops before it links.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
/// Flags that are dropped: each rank loads the program at its own address, which they would
/// prevent.
const DROPPED: [&str; 10] = [
    "-static",
    "-static-pie",
    "-pie",
    "-no-pie",
    "-fpie",
    "-fPIE",
    "-fno-pie",
    "-fno-PIE",
    "-fno-pic",
    "-fno-PIC",
];
const FOR_GPROF: [&str; 3] = ["-pg", "-p", "--profile"];
const NO_GPROF: &str = "gprof needs a program that the system starts, and would time the host, not \
                        the machine; build with -g in place of -pg, and `midplane run --report \
                        FILE` gives the time of each function";

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    after_help = "\
Examples:
  midplane cc -O2 halo.c -o halo
  midplane c++ -g solver.cpp -o solver
  midplane fortran -O2 heat.f90 -o heat
  midplane cc -show                  the command, without running it

MIDPLANE_CC, MIDPLANE_CXX and MIDPLANE_FC name other compilers than cc, c++ and gfortran.
The code gets counters, for `run --compute counted`, unless MIDPLANE_COUNTERS is 0."
)]
pub struct Args {
    /// The compiler's own arguments, or -show
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// What a build system asks of a wrapper, in MPICH's words or Open MPI's.
#[derive(Clone, Copy, PartialEq)]
enum Query {
    Command,
    CompileCommand,
    CompileFlags,
    LinkFlags,
    /// The values of the flags that start so.
    Values(&'static str),
    Version,
}

impl Query {
    fn parse(word: &OsStr) -> Option<Self> {
        Some(match word.to_str()?.strip_prefix('-')?.trim_start_matches('-') {
            "show" | "showme" | "link-info" | "link_info" => Self::Command,
            "compile-info" | "compile_info" => Self::CompileCommand,
            "showme:compile" | "show-compile-info" => Self::CompileFlags,
            "showme:link" | "show-link-info" => Self::LinkFlags,
            "showme:incdirs" => Self::Values("-I"),
            "showme:libdirs" => Self::Values("-L"),
            "showme:libs" => Self::Values("-l"),
            "showme:version" => Self::Version,
            _ => return None,
        })
    }
}

impl Args {
    pub fn run(self, language: Language) -> Result<String> {
        let query = self.args.iter().find_map(|word| Query::parse(word));
        let is_kept =
            |word: &OsString| Query::parse(word).is_none() && !DROPPED.iter().any(|it| word == it);
        let args: Vec<OsString> = self.args.into_iter().filter(is_kept).collect();
        let has = |flag: &str| args.iter().any(|word| word == flag);
        let has_input =
            args.iter().any(|word| word == "-" || !starts(word, "-") || starts(word, "-l"));
        // A command that is only shown may get more libraries later.
        let is_closed =
            has_input && query.is_none() && !args.iter().any(|it| may_name_a_library(it));
        let f08 = |flag: &str| -> Result<Option<OsString>> {
            let folder = language.f08_folder(query.is_none().then_some(&args))?;
            Ok(folder.map(|folder| [flag.as_ref(), folder.as_os_str()].into_iter().collect()))
        };
        let mpi_flags = || match query {
            _ if has("-shared") => language.library_flags(),
            Some(Query::LinkFlags | Query::Values(_)) => language.executable_flags(&current_exe()?),
            _ if is_closed && language == Language::C => {
                language.for_linker(language.closed_program_flags(&current_exe()?)?, &args)
            }
            _ => language.for_linker(language.program_flags(&current_exe()?)?, &args),
        };
        let link_flags = || -> Result<Vec<OsString>> {
            let f08 = f08("-L")?.map(|folder| vec![folder, "-lmidplane_f08".into()]);
            Ok([f08.unwrap_or_default(), mpi_flags()?].concat())
        };

        let compile_flags = || -> Result<Vec<OsString>> {
            let is_counted = env::var_os("MIDPLANE_COUNTERS").is_none_or(|it| it != "0");
            let counting =
                is_counted.then(|| language.counting_flags(&current_exe()?)).transpose()?;
            let f08 =
                if language == Language::Fortran { Vec::from_iter(f08("-I")?) } else { vec![] };
            Ok([language.compile_flags()?, f08, counting.unwrap_or_default()].concat())
        };

        let mut words = vec![language.compiler()?.into_os_string()];
        match query {
            Some(Query::Version) => return Ok(format!("midplane {}\n", env!("CARGO_PKG_VERSION"))),
            Some(Query::CompileFlags) => return Ok(line(&compile_flags()?)),
            Some(Query::LinkFlags) => return Ok(line(&link_flags()?)),
            Some(Query::Values(flag)) => {
                let flags = [compile_flags()?, link_flags()?].concat();
                let values =
                    flags.iter().filter_map(|it| Some(it.to_str()?.strip_prefix(flag)?.into()));
                return Ok(line(&values.collect::<Vec<_>>()));
            }
            // A query such as --version. Adding our library would make the compiler try to link.
            None if !has_input => words.extend(args),
            _ => {
                words.extend(compile_flags()?);
                words.extend(args.iter().cloned());
                if query != Some(Query::CompileCommand)
                    && !NO_LINK.into_iter().any(has)
                    && !has("-r")
                {
                    if query.is_none() && !has("-shared") && FOR_GPROF.into_iter().any(has) {
                        return Err(Error::Config(NO_GPROF.into()));
                    }
                    words.extend(link_flags()?);
                    if args.iter().any(|word| starts(word, "-fsanitize=")) {
                        words.extend(Language::sanitizer_flags()?);
                    }
                    words.extend(last_flags(&args).filter(|_| has_input && !has("-shared")));
                }
            }
        }
        if query.is_some() {
            return Ok(line(&words));
        }
        let error = Command::new(&words[0]).args(&words[1..]).exec();
        Err(Error::Config(format!("cannot run {}: {error}", words[0].display())))
    }
}

/// Linker flags that must follow the user's, and depend on them.
fn last_flags(args: &[OsString]) -> impl Iterator<Item = OsString> {
    // Force the start-up code in: the user's -lc would resolve the symbol that usually does.
    let start = "-Wl,-u,midplane_start_1";
    // If no library of the user's can call them, unused stubs are left out.
    let is_closed = !args.iter().any(|word| may_name_a_library(word));
    let hide = is_closed.then_some("-Wl,--exclude-libs,libmidplane_mpi.a:libmidplane_f08.a");
    [start].into_iter().chain(hide).map(OsString::from)
}

fn starts(word: &OsStr, start: &str) -> bool {
    word.as_encoded_bytes().starts_with(start.as_bytes())
}

fn may_name_a_library(word: &OsStr) -> bool {
    starts(word, "-l") && word != "-lm"
        || ["@", "--library", "-Xlinker"].iter().any(|start| starts(word, start))
        || starts(word, "-Wl,") && word.to_string_lossy().contains("-l")
        || word.to_string_lossy().contains(".so")
}

fn line(words: &[OsString]) -> String {
    words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ") + "\n"
}

/// Quotes a word for a shell, in the way that build systems can parse too.
pub fn quoted(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_+=/.,:@%".contains(c)) {
        return word.into();
    }
    // CMake finds a path only if the quotes start after its flag.
    let is_path_flag = word.starts_with("-I") || word.starts_with("-L");
    let (flag, rest) = word.split_at(if is_path_flag { 2 } else { 0 });
    let escape = |c: char| if "\"$`\\".contains(c) { format!("\\{c}") } else { c.to_string() };
    format!("{flag}\"{}\"", rest.chars().map(escape).collect::<String>())
}
