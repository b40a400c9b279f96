//! What scripts expect of `mpirun`: the flags of MPICH's and Open MPI's, and commands that start once
//! for each rank.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use clap::CommandFactory;
use midplane::foreign::Program;
use midplane::{Error, Result};

use crate::cli::Cli;

/// What one of their flags becomes.
#[derive(Clone, Copy)]
enum Meaning {
    /// This flag of midplane's, which takes a value.
    Valued(&'static str),
    Label,
    /// `NAME VALUE` or `NAME=VALUE`, for this flag of midplane's.
    Variable(&'static str),
    /// `NAME=VALUE`, or a `NAME` that the ranks inherit anyway.
    Export,
    Hosts,
    HostFile,
    Version,
    /// Nothing, with so many values. The machine's own description decides such things.
    Ignored(usize),
}

/// Each may have one dash or two.
const FLAGS: [(&str, Meaning); 13] = [
    ("np c n", Meaning::Valued("--ranks")),
    ("ppn perhost npernode N", Meaning::Valued("--ppn")),
    ("wdir wd", Meaning::Valued("--wdir")),
    ("l prepend-rank tag-output", Meaning::Label),
    ("env", Meaning::Variable("--env")),
    ("genv", Meaning::Variable("--genv")),
    ("x", Meaning::Export),
    ("host hosts H", Meaning::Hosts),
    ("hostfile machinefile f", Meaning::HostFile),
    ("version V info", Meaning::Version),
    (
        "oversubscribe allow-run-as-root use-hwthread-cpus report-bindings display-map genvall envall",
        Meaning::Ignored(0),
    ),
    ("bind-to map-by rank-by launcher iface genvlist envlist prefix", Meaning::Ignored(1)),
    ("mca gmca prtemca", Meaning::Ignored(2)),
];

/// Interpreters whose programs load an MPI library as they run.
const INTERPRETERS: [&str; 5] = ["python", "pypy", "pytest", "julia", "Rscript"];
/// So much of a script is searched for the programs that it starts.
const SCRIPT_BYTES: u64 = 64 << 10;

/// A command line, with those flags spelt as midplane's.
pub fn respell(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let runs = |name: &&OsString| ["run", "explore"].iter().any(|it| name == it);
    let cli = words.get(1).filter(runs).map(|name| (Cli::command(), name));
    match cli.as_ref().and_then(|(cli, name)| cli.find_subcommand(name)) {
        Some(command) => match translate(command, &words[2..])? {
            version if version == ["--version"] => Ok([&words[..1], &version].concat()),
            rest => Ok([&words[..2], &rest].concat()),
        },
        None => Ok(words),
    }
}

/// The same for the words that follow a `command`'s name. The program's own stay as they are.
pub fn translate(command: &clap::Command, mut words: &[OsString]) -> Result<Vec<OsString>> {
    let mut result = Vec::<OsString>::new();
    while let [word, rest @ ..] = words
        && let Some(flag) = word.to_str().filter(|it| it.starts_with('-') && *it != "--")
    {
        words = rest;
        let name = flag.trim_start_matches('-');
        let (name, attached) =
            name.split_once('=').map_or((name, None), |(name, value)| (name, Some(value)));
        let mut attached = attached.map(OsString::from);
        let mut value = || {
            let value = attached.take().or_else(|| words.split_off_first().cloned());
            value.ok_or_else(|| Error::Config(format!("{flag} needs a value")))
        };
        let is_long = |it: &&clap::Arg| flag.starts_with("--") && it.get_long() == Some(name);
        let own = command.get_arguments().find(is_long).filter(|_| !matches!(name, "env" | "genv"));
        let meaning = FLAGS.iter().find(|(names, _)| names.split(' ').any(|it| it == name));
        match meaning.map(|it| it.1).filter(|_| own.is_none()) {
            Some(Meaning::Valued(own)) => result.extend([own.into(), value()?]),
            Some(Meaning::Label) => result.push("--label".into()),
            Some(Meaning::Variable(own)) => {
                let mut setting = value()?;
                if !setting.as_encoded_bytes().contains(&b'=') {
                    setting.extend(["=".as_ref(), &*value()?]);
                }
                result.extend([own.into(), setting]);
            }
            Some(Meaning::Export) => {
                let setting = Some(value()?).filter(|it| it.as_encoded_bytes().contains(&b'='));
                result.extend(setting.into_iter().flat_map(|setting| ["--genv".into(), setting]));
            }
            Some(Meaning::Hosts) => result.extend(slots(value()?.to_string_lossy().split(','))?),
            Some(Meaning::HostFile) => {
                let path = value()?;
                let unread = |error| {
                    Error::Config(format!("cannot read the hosts in {}: {error}", path.display()))
                };
                result.extend(slots(fs::read_to_string(&path).map_err(unread)?.lines())?);
            }
            Some(Meaning::Version) => return Ok(vec!["--version".into()]),
            Some(Meaning::Ignored(count)) => (0..count).try_for_each(|_| value().map(drop))?,
            None if flag.starts_with("--") || is_short(command, flag) => {
                result.push(word.clone());
                if own
                    .is_some_and(|it| it.get_action().takes_values() && !it.is_require_equals_set())
                    && !flag.contains('=')
                {
                    result.extend(value().ok());
                }
            }
            None => {
                return Err(Error::Config(format!(
                    "there is no flag {flag}; `midplane run --help` lists them"
                )));
            }
        }
    }
    Ok([&result, words].concat())
}

/// Whether a word is one short flag of midplane's. To clap, `-host` would be `-h` and three more.
fn is_short(command: &clap::Command, flag: &str) -> bool {
    let is_count =
        flag.strip_prefix("-n").is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let mut shorts = command.get_arguments().filter_map(clap::Arg::get_short).chain(['h']);
    is_count || shorts.any(|short| flag == format!("-{short}"))
}

/// The flags for hosts such as `a`, `a:4` or `a slots=4`. Their names mean nothing here.
fn slots<'a>(hosts: impl Iterator<Item = &'a str>) -> Result<Vec<OsString>> {
    let hosts =
        hosts.filter_map(|line| line.split('#').next()).map(str::trim).filter(|it| !it.is_empty());
    let flag = |host: &str| {
        let words = || host.split_whitespace();
        let given = words().find_map(|word| word.strip_prefix("slots="));
        let given = given.or_else(|| Some(words().next()?.split_once(':')?.1));
        let refuse = |_| Error::Config(format!("the host {host:?} has no whole number of slots"));
        let slots: u32 = given.map_or(Ok(0), str::parse).map_err(refuse)?;
        Ok(format!("--slots={slots}").into())
    };
    hosts.map(flag).collect()
}

/// Parses `NAME=VALUE`.
pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

/// Starts this command afresh, unless it has these variables already. Images share midplane's
/// environment, and the dynamic linker and some libraries read theirs only as a process starts.
pub fn start_again_with<'a>(variables: impl Iterator<Item = &'a (String, String)>) -> Result<()> {
    let last: std::collections::BTreeMap<_, _> =
        variables.map(|(name, value)| (name, value)).collect();
    if last.iter().all(|(name, value)| env::var_os(name).is_some_and(|it| it == value.as_str())) {
        return Ok(());
    }
    Err(Command::new(env::current_exe()?).args(env::args_os().skip(1)).envs(last).exec().into())
}

/// A program that the wrappers have built calls on midplane when it is started directly. If a rank's
/// script has started it, it is to be that rank.
pub fn become_rank_if_started_as_one(words: &[OsString]) -> Result<()> {
    let launcher =
        env::var_os("MIDPLANE_LAUNCHER").filter(|_| env::var_os("MIDPLANE_MAILBOX").is_some());
    launcher.map_or(Ok(()), |launcher| Err(Command::new(launcher).args(words).exec().into()))
}

/// Whether a command that is no MPI program itself is to start once for each rank. It does if that
/// `is_asked` for, or if it leads to a program that only a real process can run.
pub fn is_per_rank(path: &Path, arguments: &[OsString], is_asked: bool) -> bool {
    let mut start = Vec::new();
    let _ = fs::File::open(path).and_then(|file| file.take(SCRIPT_BYTES).read_to_end(&mut start));
    let is_script = start.starts_with(b"#!");
    if is_asked {
        let calls_launch =
            |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"MIDPLANE_MACHINE").is_some();
        return is_script || !fs::read(path).is_ok_and(calls_launch);
    }
    let given: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let is_shell = ["sh", "bash", "dash", "zsh"].iter().any(|it| path.ends_with(it));
    let given = if is_script || is_shell || Program::is_tool(path) {
        given.join(" ")
    } else {
        String::new()
    };
    let text = if is_script { String::from_utf8_lossy(&start) } else { "".into() };
    // A script may use Python for anything. It is the ranks' only if the script becomes it.
    let is_final = |line: &&str| line.starts_with("#!") || line.trim_start().starts_with("exec ");
    let mut last_lines = text.lines().filter(is_final).chain([&*given]).flat_map(names_in);
    let programs =
        names_in(&text).chain(names_in(&given)).filter(|it| it.is_file() && Program::is_mpi(it));
    let (prebuilt, wrapped): (Vec<_>, Vec<_>) = programs.partition(|it| Program::is_prebuilt(it));
    match wrapped[..] {
        _ if is_interpreter(path) => true,
        [] => !prebuilt.is_empty() || last_lines.any(is_interpreter),
        // A program that the wrappers have built starts all its ranks by itself.
        _ => ["gdb", "valgrind"].iter().any(|it| path.ends_with(it)),
    }
}

/// The words of a shell's text.
fn names_in(text: &str) -> impl Iterator<Item = &Path> {
    text.split(|c: char| c.is_whitespace() || "\"';!".contains(c)).map(Path::new)
}

fn is_interpreter(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}
