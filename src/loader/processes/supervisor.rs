//! The processes that start the ranks, report their ends, and leave nothing behind.
//!
//! Each is a copy of midplane, forked before the run takes its memory, so that forking ranks from it is
//! cheap. It adopts whatever they start. When midplane ends, in whatever way, the kernel tells it,
//! and it kills them all.

#![allow(unsafe_code, reason = "fork, signals and waiting for children")]

use std::convert::Infallible;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, io, mem, process};

use rustc_hash::FxHashMap;

use super::mailbox::Mailboxes;
use super::output::Writers;

/// The status of a rank that the host has refused to fork. No real one is negative.
pub(super) const NOT_STARTED: i32 = -1;

/// Each rank inherits its supervisor's pipes and must close them, and one supervisor forks on one core.
const RANKS_A_SUPERVISOR: usize = 64;

/// Dropping it ends every process of the run, and waits for that.
pub(super) struct Supervisors(Vec<libc::pid_t>);

impl Supervisors {
    /// Calls `start` in a new process for each rank. They inherit what `prepare` has done, which
    /// leaves this process as it is. This thread must outlive the result.
    pub(super) fn start(
        mailboxes: &Mailboxes,
        mut writers: Writers,
        prepare: &dyn Fn(),
        start: &dyn Fn(usize) -> Infallible,
    ) -> io::Result<Self> {
        let (engine, mut all) = (process::id() as libc::pid_t, Self(Vec::new()));
        for first in (0..mailboxes.count).step_by(RANKS_A_SUPERVISOR) {
            let ranks = first..mailboxes.count.min(first + RANKS_A_SUPERVISOR);
            let body = || {
                prepare();
                // SAFETY: `fork` calls this in a new process, with all signals blocked.
                unsafe { supervise(engine, mailboxes, (ranks, &mut writers), start) }
            };
            all.0.push(fork(body)?);
        }
        Ok(all)
    }

    /// Whether one has ended too early, as when it is killed.
    pub(super) fn is_any_gone(&self) -> bool {
        let how = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: the record is plain data, and the call only fills it.
        self.0.iter().any(|&pid| unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, pid as _, &raw mut info, how) == 0 && info.si_pid() != 0
        })
    }
}

impl Drop for Supervisors {
    fn drop(&mut self) {
        // SAFETY: they are this process's own children, which have not been waited for.
        unsafe {
            self.0.iter().for_each(|&pid| _ = libc::kill(pid, libc::SIGTERM));
            for &pid in &self.0 {
                while libc::waitpid(pid, null_mut(), 0) < 0
                    && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
                {
                }
            }
        }
    }
}

/// Runs `body` in a new process, with all signals blocked.
fn fork(body: impl FnOnce()) -> io::Result<libc::pid_t> {
    // SAFETY: the child has only this thread. It takes no lock that another may have held but
    // the C library's, which are ready for that, and it never returns. Signals are blocked
    // across the fork, so that no handler of midplane's runs in it.
    unsafe {
        libc::fflush(null_mut());
        let (mut all, mut before) = mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let (pid, error) = (libc::fork(), io::Error::last_os_error());
        if pid == 0 {
            let _ = catch_unwind(AssertUnwindSafe(body));
            libc::_exit(0);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, null_mut());
        if pid < 0 { Err(error) } else { Ok(pid) }
    }
}

/// Has the kernel send `signal` when `parent` ends, and says whether it still lives.
fn follow(parent: libc::pid_t, signal: libc::c_int) -> bool {
    // SAFETY: both take only numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal) == 0 && libc::getppid() == parent }
}

/// # Safety
/// This is a new process, with all signals blocked.
unsafe fn supervise(
    engine: libc::pid_t,
    mailboxes: &Mailboxes,
    (own_ranks, writers): (Range<usize>, &mut Writers),
    start: &dyn Fn(usize) -> Infallible,
) {
    if !follow(engine, libc::SIGTERM) {
        return;
    }
    let (own, mut ranks) = (process::id() as libc::pid_t, FxHashMap::default());
    // SAFETY: the calls take numbers, and records that are plain data. With one thread, fork is safe.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"rank supervisor".as_ptr());
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // A rank that is woken must not take the core from its worker, which has more to wake.
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &mem::zeroed());
        }
        for (rank, streams) in own_ranks.clone().zip(writers.keep_only(own_ranks.clone())) {
            let mailbox = mailboxes.of(rank);
            match libc::fork() {
                0 if follow(own, libc::SIGKILL) => {
                    mailbox.child.store(process::id() as i32, SeqCst);
                    streams.install();
                    reset_signals();
                    let _ = catch_unwind(AssertUnwindSafe(|| start(rank)));
                    libc::_exit(1)
                }
                0 => libc::_exit(1),
                ..0 => {
                    (rank..own_ranks.end).for_each(|rank| mailboxes.of(rank).end(NOT_STARTED));
                    break;
                }
                pid => _ = ranks.insert(pid, mailbox),
            }
        }
        let mut awaited = mem::zeroed();
        libc::sigaddset(&raw mut awaited, libc::SIGCHLD);
        libc::sigaddset(&raw mut awaited, libc::SIGTERM);
        while libc::sigwaitinfo(&raw const awaited, null_mut()) != libc::SIGTERM {
            let mut status = 0;
            while let pid @ 1.. = libc::waitpid(-1, &raw mut status, libc::WNOHANG) {
                ranks.remove(&pid).inspect(|mailbox| mailbox.end(status));
            }
        }
        // Each child that dies may leave orphans, which become children in turn.
        let mut children: Vec<_> = ranks.keys().copied().collect();
        loop {
            children.iter().for_each(|&pid| _ = libc::kill(pid, libc::SIGKILL));
            children.iter().for_each(|&pid| _ = libc::waitpid(pid, null_mut(), 0));
            if libc::waitpid(-1, null_mut(), libc::WNOHANG) < 0 {
                break;
            }
            children = children_of(own);
        }
        // If midplane still runs, the signal was not its own, and its proxies are waiting.
        ranks.values().for_each(|mailbox| mailbox.end(libc::SIGKILL));
    }
}

/// Gives a rank the signals of a new process.
///
/// # Safety
/// Nothing in this process relies on midplane's handlers.
unsafe fn reset_signals() {
    let handled = [libc::SIGINT, libc::SIGTERM, libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS];
    // SAFETY: the caller has promised it, and an empty set is all zeros.
    unsafe {
        handled.into_iter().for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), null_mut());
    }
}

fn children_of(parent: libc::pid_t) -> Vec<libc::pid_t> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name comes in parentheses, and may hold anything. The state and the parent follow it.
        let rest = stat.rsplit(|&byte| byte == b')').next()?;
        let found = str::from_utf8(rest).ok()?.split_whitespace().nth(1)?.parse();
        (found == Ok(parent)).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
