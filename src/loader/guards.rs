//! The functions that change what all images of a process share. An image that calls one stops the
//! run, since its results could be wrong with no sign.

use super::crash::exit_process;
use super::glibc::keep_locale;
use super::image::Image;
use super::libraries::is_runtime;
use super::process::RankProcess;
use crate::runtime::Carrier;

pub(super) struct Guard {
    /// What the functions do, as it follows "the program".
    pub what: &'static str,
    names: &'static str,
    /// Whether a language's run-time library calls them only where the program asks for that.
    covers_runtimes: bool,
    /// Whether a thread for each rank keeps that state apart.
    pub is_of_thread: bool,
}

const fn of_process(what: &'static str, names: &'static str, covers_runtimes: bool) -> Guard {
    Guard { what, names, covers_runtimes, is_of_thread: false }
}

/// A name that ends with `*` stands for all that begin so.
const GUARDS: [Guard; 10] = [
    of_process(
        "changes its working folder",
        "chdir fchdir chroot _gfortran_chdir* _ZNSt10filesystem12current_pathERK*",
        true,
    ),
    of_process("changes its environment", "setenv unsetenv putenv clearenv", true),
    of_process("changes its locale", "setlocale _ZNSt6locale6globalERKS_", false),
    of_process(
        "changes its limits or its mask for files",
        "umask setrlimit setrlimit64 _gfortran_umask*",
        false,
    ),
    of_process(
        "changes its user or group",
        "setuid seteuid setreuid setresuid setgid setegid setregid setresgid setgroups initgroups",
        true,
    ),
    of_process(
        "uses timers or waits for signals",
        "alarm ualarm setitimer timer_create timerfd_create signalfd pause sigwait sigwaitinfo \
         sigtimedwait sigsuspend _gfortran_alarm*",
        true,
    ),
    of_process(
        "uses wide streams",
        "wprintf fwprintf vwprintf vfwprintf __wprintf_chk __fwprintf_chk wscanf __isoc99_wscanf \
         putwchar getwchar fputws fputwc putwc fwide _ZSt5wcout _ZSt5wcerr _ZSt5wclog _ZSt4wcin",
        false,
    ),
    of_process(
        "waits with a time limit",
        "pthread_cond_timedwait pthread_cond_clockwait pthread_mutex_timedlock pthread_mutex_clocklock \
         pthread_rwlock_timed* pthread_rwlock_clock* pthread_timedjoin_np pthread_clockjoin_np \
         sem_timedwait sem_clockwait cnd_timedwait mtx_timedlock",
        false,
    ),
    of_process("loads libraries as it runs", "dlopen dlmopen", false),
    Guard {
        what: "changes the state of its thread",
        names: "sigprocmask pthread_sigmask sigaltstack uselocale sched_setaffinity \
                pthread_setaffinity_np unshare setns setfsuid setfsgid",
        covers_runtimes: false,
        is_of_thread: true,
    },
];

fn index_of(function: &str) -> Option<usize> {
    let is_named =
        |name: &str| name.strip_suffix('*').map_or(function == name, |it| function.starts_with(it));
    GUARDS.iter().position(|guard| guard.names.split(' ').any(is_named))
}

/// The guard of a function or a variable, if it has one.
pub(super) fn guard_of(name: &str) -> Option<&'static Guard> {
    index_of(name).map(|index| &GUARDS[index])
}

/// What makes an image on that carrier stop at those functions.
pub(super) fn patches(image: &Image, carrier: Carrier) -> impl Iterator<Item = (usize, Vec<u8>)> {
    const STOPS: [extern "C" fn() -> !; GUARDS.len()] = [
        stop::<0>, stop::<1>, stop::<2>, stop::<3>, stop::<4>, stop::<5>, stop::<6>, stop::<7>,
        stop::<8>, stop::<9>,
    ];
    image.imports.iter().filter(move |_| carrier != Carrier::Processes).filter_map(move |import| {
        let index = index_of(&import.name)?;
        let in_runtime =
            image.files.iter().any(|(range, name)| range.contains(&import.at) && is_runtime(name));
        let guard = &GUARDS[index];
        let applies = (guard.covers_runtimes || !in_runtime)
            && !(guard.is_of_thread && carrier == Carrier::Threads);
        let stand_in = match &*import.name {
            "setlocale" => keep_locale as *const () as usize,
            _ => STOPS[index] as usize,
        };
        applies.then(|| (import.at, stand_in.to_le_bytes().to_vec()))
    })
}

extern "C" fn stop<const INDEX: usize>() -> ! {
    stop_at(&GUARDS[INDEX])
}

pub(super) fn stop_at(guard: &Guard) -> ! {
    RankProcess::with_current(|process| {
        let who = process.map_or("a thread of a rank".into(), |it| format!("rank {}", it.rank));
        let carrier = if guard.is_of_thread { "threads" } else { "processes" };
        let message = format_args!(
            "{who} {}, which this carrier cannot keep apart from other ranks; use --carrier {carrier}",
            guard.what
        );
        exit_process(process.map(RankProcess::console), 1, message)
    })
}
