//! What the host says that a rank's process is doing.

#![allow(unsafe_code, reason = "another process's CPU clock")]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use libc::{
    SYS_accept, SYS_accept4, SYS_connect, SYS_fcntl, SYS_flock, SYS_futex, SYS_msgrcv, SYS_open,
    SYS_openat, SYS_pause, SYS_read, SYS_recvfrom, SYS_recvmsg, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
};

/// The system calls in which a process may be waiting for another rank.
const MAY_AWAIT_RANKS: [i64; 15] = [
    SYS_pause,
    SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait,
    SYS_flock,
    SYS_fcntl,
    SYS_open,
    SYS_openat,
    SYS_accept,
    SYS_accept4,
    SYS_connect,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_msgrcv,
    SYS_semop,
    SYS_semtimedop,
];

/// What a rank's threads that are in no call are doing. The last that applies to any of them counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Others {
    /// They sleep until another thread wakes them.
    Asleep,
    /// One waits for a time, or for something outside the process.
    Waiting,
    Running,
}

enum Doing {
    Running,
    /// It sleeps in a system call of this number, with these arguments.
    Call(i64, Vec<u64>),
    Unknown,
}

impl Doing {
    fn of(pid: i32, thread: u64) -> Self {
        let text =
            fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).unwrap_or_default();
        let mut words = text.split_whitespace();
        let argument = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        match words.next() {
            Some("running") => Self::Running,
            Some(number) => number
                .parse()
                .map_or(Self::Unknown, |it| Self::Call(it, words.filter_map(argument).collect())),
            None => Self::Unknown,
        }
    }

    /// Whether it waits on a futex with no time limit.
    fn awaits_a_thread(&self) -> bool {
        matches!(self, Self::Call(number, arguments) if *number == SYS_futex && arguments.get(3) == Some(&0))
    }
}

pub(super) fn has_threads(pid: i32) -> bool {
    // The folder has a link for each thread, and two more.
    fs::metadata(format!("/proc/{pid}/task")).is_ok_and(|folder| folder.nlink() > 3)
}

/// What the threads of a process are doing, but for the `blocked` ones.
pub(super) fn others(pid: i32, blocked: &[u64]) -> Others {
    let (before, mut found) = (cpu_time(pid), Others::Asleep);
    let Ok(entries) = fs::read_dir(format!("/proc/{pid}/task")) else { return Others::Waiting };
    let threads = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for thread in threads.filter(|thread| !blocked.contains(thread)) {
        match Doing::of(pid, thread) {
            Doing::Running => return Others::Running,
            doing if doing.awaits_a_thread() => {}
            _ => found = Others::Waiting,
        }
    }
    // If one has run meanwhile, it may have woken another that was seen asleep.
    if cpu_time(pid) == before { found } else { Others::Running }
}

/// Whether a process sleeps in a way that another rank could end. One that reads its standard input
/// or from a child does not, nor one that a debugger has.
pub(super) fn may_await_a_rank(pid: i32) -> bool {
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let is_blocked = match Doing::of(pid, pid as u64) {
        doing if doing.awaits_a_thread() => others(pid, &[]) == Others::Asleep,
        Doing::Call(number, arguments) if number == SYS_read => {
            arguments.first() != Some(&0) && read(&format!("task/{pid}/children")).is_empty()
        }
        Doing::Call(number, _) => MAY_AWAIT_RANKS.contains(&number),
        _ => false,
    };
    is_blocked && read("status").contains("\nTracerPid:\t0\n")
}

pub(super) fn cpu_time(pid: i32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only fills its record.
    unsafe {
        if libc::clock_getcpuclockid(pid, &raw mut clock) == 0 {
            libc::clock_gettime(clock, &raw mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
