//! The carrier on which each rank is a process.
//!
//! MPI stays in midplane, where each rank has a [`proxy`] on a fiber. The process has only a thin
//! [`library`], which passes each call through its [`mailbox`]. The entries reach its memory by
//! [remote addresses](crate::sim::remote), and its callbacks through the proxy as their [`host`].
//!
//! A [`supervisor`] forks the processes. Each then executes a [`command`], or runs an image that is
//! [`hosted`] there. [`output`] has their streams, [`threads`] interleaves their calls, and
//! [`ending`] says what their ends mean. [`inspection`] serves `--check`.

#![allow(unsafe_code, reason = "the start of a forked process")]

mod command;
mod ending;
mod host;
mod hosted;
mod inspection;
mod library;
mod mailbox;
mod output;
mod procfs;
mod proxy;
mod supervisor;
mod threads;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant as HostInstant;
use std::{env, io, process, thread};

use parking_lot::Mutex;

use super::console::Console;
use super::endings::Endings;
use super::executable::Linked;
use super::heap::Heaps;
use super::program::{Part, Program};
use super::system::Library;
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::observe::{Compute, Watch};
use crate::runtime::{Options, Run};
use crate::sim::Instant;
use crate::sim::signal::exit_with;
use command::Launch;
use library::RankLibrary;
use mailbox::Mailboxes;
use output::Readers;
use supervisor::Supervisors;

/// How often a side of a mailbox looks for the other's word before it sleeps, if each has a core.
const SPINS: u32 = 300;

/// What the proxies of one run share.
struct Shared<'a> {
    mailboxes: &'a Mailboxes,
    readers: Readers,
    console: &'a Console<'a>,
    endings: &'a Endings,
    watch: Watch,
    /// By rank.
    roles: Vec<Role>,
    hosts_images: bool,
    is_measured: bool,
    /// Whether more processes may compute at once than there are workers. That would take more cores
    /// than `--jobs` allows, or let measured ranks spoil each other's caches. With one job, ranks must
    /// not race at all.
    may_overlap: bool,
    /// [`SPINS`], unless the host has only one core.
    spins: u32,
    has_racing_threads: AtomicBool,
    /// Whether virtual time has gone on without a rank that was asleep outside MPI.
    has_blocked_ranks: AtomicBool,
    /// When it became clear that the run will fail, and whether it has stopped waiting since.
    doomed_at: OnceLock<HostInstant>,
    has_given_up: AtomicBool,
    /// Failures of ranks that never had another turn in which to report them.
    failures: Mutex<Vec<(Instant, usize, Error)>>,
}

#[derive(Clone, Copy)]
struct Role {
    /// Which of the run's programs it runs.
    part: usize,
    /// Whether that is the file whose lines the run's reports give.
    has_lines: bool,
}

/// Runs each rank in a process. With `hosts_images`, all parts were built by the wrappers, and can
/// be linked into images. `begin` is called after the fork, so it may start threads.
pub(super) fn run(
    program: &Program,
    (machine, options): (&Machine, &Options),
    (console, endings): (&Console, &Endings),
    hosts_images: bool,
    begin: &dyn Fn(),
) -> Result<Run<i32>> {
    let (parts, ranks) = (&program.parts, options.ranks_on(machine)?);
    let roles = parts.iter().enumerate().flat_map(|(index, part)| {
        let role = Role { part: index, has_lines: part.program_file() == parts[0].program_file() };
        std::iter::repeat_n(role, part.ranks.unwrap_or(ranks))
    });
    let roles: Vec<Role> = roles.take(ranks).collect();
    let library = RankLibrary::build()?;

    let loaded = hosts_images.then(|| Library::open(library.file().as_os_str()));
    let loaded = loaded.transpose().map_err(Error::Config)?;
    let functions = loaded.as_ref().map(hosted::Functions::of);
    let link = |part: &Part| Some(Linked::in_process(&part.executable.path, loaded?));
    let images: Vec<Linked> = parts.iter().filter_map(link).collect::<Result<_>>()?;
    let count = |image| Linked::counting(image, machine, options);
    let countings: Vec<_> = images.iter().map(count).collect::<Result<_>>()?;
    let heaps = hosts_images.then(|| Heaps::for_run(ranks, countings.iter().flatten(), options));
    let heaps = heaps.transpose()?.flatten();
    let states = images.iter().zip(&countings).zip(parts).map(|((image, counting), part)| {
        image.run_state((counting.as_ref(), heaps.clone()), (console, endings), part, (1, options))
    });
    let states: Vec<_> = states.collect::<Result<_>>()?;
    let launches = parts.iter().filter(|_| !hosts_images).map(|part| Launch::of(part, &library));
    let launches: Vec<Launch> = launches.collect::<Result<_>>()?;

    let refused = |error: io::Error| {
        Error::Config(format!(
            "the host has no room for {ranks} processes ({error}); use fewer ranks, or raise \
             `ulimit -n`, `-u` or `-v`"
        ))
    };
    let mailboxes = &Mailboxes::new(ranks).map_err(refused)?;
    let is_measured = matches!(options.compute, Some(Compute::Measured(_)));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let may_overlap = !is_measured && options.validate()? >= cores.max(2);
    let spins = if cores > 1 { SPINS } else { 0 };
    for (rank, mailbox) in mailboxes.all().enumerate() {
        mailbox.engine.store(process::id() as i32, SeqCst);
        mailbox.number.store(rank as u32, SeqCst);
        mailbox.is_measured.store(is_measured.into(), SeqCst);
        mailbox.is_charging.store(1, SeqCst);
        mailbox.spins.store(spins, SeqCst);
    }
    let is_debugged = |rank| program.debugged == Some(rank);
    let has_terminal = |rank: usize| is_debugged(rank) || parts[roles[rank].part].is_debugger();
    let (readers, writers) = output::pipes(ranks, &has_terminal).map_err(refused)?;
    let start = |rank: usize| -> Infallible {
        let (index, part) = (roles[rank].part, &parts[roles[rank].part]);
        let fail = |what: String, error: io::Error| -> Infallible {
            mailboxes.of(rank).leave_last_words(format_args!("refusal {what}: {error}"));
            exit_with(1, None)
        };
        if let Some(Err(error)) = part.folder.as_ref().map(env::set_current_dir) {
            return fail(format!("rank {rank} cannot enter its folder"), error);
        }
        if let Some(functions) = &functions {
            // SAFETY: this is the rank's new process, which never returns to midplane's frames.
            unsafe {
                close_inherited();
                mailboxes.keep_only(rank);
                hosted::run(
                    &states[index],
                    (functions, &part.executable.path),
                    (rank, mailboxes.of(rank)),
                )
            }
        }
        allow_stack(options.stack_size);
        let mut command = launches[index].command(part, is_debugged(rank));
        command.env("MIDPLANE_MAILBOX", mailboxes.place_of(rank));
        let error =
            command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", ranks.to_string()).exec();
        fail(format!("cannot start {}", command.get_program().display()), error)
    };
    // A plugin may call MPI. Done before the forks, this spares each rank some page faults.
    let prepare = || loaded.iter().for_each(Library::make_global);
    let supervisors = Supervisors::start(mailboxes, writers, &prepare, &start).map_err(refused)?;
    begin();

    let shared = Shared {
        mailboxes,
        readers,
        console,
        endings,
        watch: options.watch.clone().unwrap_or_default(),
        roles: roles.clone(),
        hosts_images,
        is_measured,
        may_overlap,
        spins,
        has_blocked_ranks: AtomicBool::new(false),
        has_racing_threads: AtomicBool::new(false),
        doomed_at: OnceLock::new(),
        has_given_up: AtomicBool::new(false),
        failures: Mutex::default(),
    };
    let run = shared.attended(&supervisors, || {
        machine.run_with(options, |world| proxy::serve_rank(&shared, world))
    });
    let mut run = shared.explain(run);
    drop(supervisors);
    shared.flush_output();
    if let Ok(run) = &mut run {
        shared.gather_reports(run, heaps.as_ref());
        let data = images.iter().map(|linked| linked.image.data_size).max();
        heaps
            .iter()
            .zip(data)
            .for_each(|(heaps, data)| heaps.check_capacity(run, (machine, options), data));
    }
    run
}

/// Closes all but the standard streams, as an `exec` would close midplane's descriptors.
///
/// # Safety
/// Nothing that owns one is used or dropped afterwards.
unsafe fn close_inherited() {
    // SAFETY: the caller has promised it.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) < 0 {
            (3..libc::getdtablesize()).for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
}

/// Raises the limit on this process's stack to `bytes`, as far as it may go.
fn allow_stack(bytes: usize) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to an `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_STACK, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(bytes as u64).min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_STACK, &raw const limit);
        }
    }
}
