//! The functions through which an image's start-up code reaches the console and virtual time.

#![allow(unsafe_code, reason = "calls from C")]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::with_exposed_provenance_mut as pointer;
use std::slice;

use super::crash::{self, Crash};
use super::image::ObjectLayout;
use super::process::RankProcess;
use crate::sim::signal::write_unbuffered;
use crate::sim::{Duration, Instant};

/// `struct services` of start/start.h. Built programs depend on its layout.
#[repr(C)]
pub(super) struct Services {
    rank: *const RankProcess,
    image: *mut c_void,
    objects: *const ObjectLayout,
    object_count: usize,
    argv: *mut *mut c_char,
    argc: c_int,
    number: c_int,
    write: unsafe extern "C" fn(&RankProcess, c_int, *const u8, usize),
    read: unsafe extern "C" fn(&RankProcess, *mut u8, usize) -> isize,
    clock: unsafe extern "C" fn(&RankProcess) -> u64,
    sleep: unsafe extern "C" fn(&RankProcess, u64),
    adopt: unsafe extern "C" fn(&RankProcess, *mut c_void),
    kill: unsafe extern "C" fn(&RankProcess, c_int),
    quit: extern "C" fn(&RankProcess, c_int),
}

impl Services {
    /// `argv` ends with a null pointer. The result points to both arguments.
    pub(super) fn new(process: &RankProcess, argv: &mut [*mut c_char]) -> Self {
        let objects = &process.run().arena.image.objects;
        Self {
            rank: process,
            image: pointer(process.base),
            objects: objects.as_ptr(),
            object_count: objects.len(),
            argc: argv.len() as c_int - 1,
            argv: argv.as_mut_ptr(),
            number: process.rank as c_int,
            write,
            read,
            clock,
            sleep,
            adopt,
            kill,
            quit,
        }
    }
}

/// Writes to standard output or standard error.
///
/// # Safety
/// `bytes` points to `count` bytes.
unsafe extern "C" fn write(process: &RankProcess, fd: c_int, bytes: *const u8, count: usize) {
    if count > 0 {
        // SAFETY: the caller has promised it.
        let bytes = unsafe { slice::from_raw_parts(bytes, count) };
        match process.is_hosted() {
            true => write_unbuffered(fd, bytes),
            false => {
                process.console().write(process.time(), process.rank, usize::from(fd == 2), bytes)
            }
        }
    }
}

/// Reads standard input, which is empty on all ranks but the first.
///
/// # Safety
/// `bytes` has room for `count` bytes.
unsafe extern "C" fn read(process: &RankProcess, bytes: *mut u8, count: usize) -> isize {
    if process.is_hosted() {
        // SAFETY: the caller has promised it.
        return unsafe { libc::read(0, bytes.cast(), count) };
    } else if process.rank != 0 || count == 0 {
        return 0;
    }
    // SAFETY: the caller has promised it.
    let buffer = unsafe { slice::from_raw_parts_mut(bytes, count) };
    process.console().read(process.time(), buffer).map_or(-1, |count| count as isize)
}

/// The address of the function that every clock of the C library reads.
pub(super) fn clock_address() -> usize {
    (clock as *const ()).expose_provenance()
}

/// Virtual time, in nanoseconds.
///
/// # Safety
/// The caller is the rank's C code.
unsafe extern "C" fn clock(process: &RankProcess) -> u64 {
    if let Some(now) = process.time_of_other_thread() {
        return now.as_picos() / 1000;
    }
    // Under an explored schedule, `now` may give a later time than the rank's clock.
    let mut now = Instant::START;
    // SAFETY: this frame holds nothing with a destructor.
    unsafe { process.enter(|world| now = world.now()) };
    process.time().max(now).as_picos() / 1000
}

/// # Safety
/// The caller is the rank's C code.
unsafe extern "C" fn sleep(process: &RankProcess, nanos: u64) {
    // SAFETY: this frame holds nothing with a destructor.
    unsafe { process.enter(|world| world.sleep(Duration::from_picos(nanos.saturating_mul(1000)))) };
}

/// Takes over a `FILE`, to close it after the run.
///
/// # Safety
/// It is open, and nothing else closes it.
unsafe extern "C" fn adopt(process: &RankProcess, stream: *mut c_void) {
    process.run().streams.lock().push(stream.expose_provenance());
}

/// The rank has raised a signal that it does not handle.
///
/// # Safety
/// The caller is the rank's C code.
unsafe extern "C" fn kill(process: &RankProcess, signal: c_int) {
    let (crash, rank) = (Crash::new(signal, Some(process)), process.rank);
    if process.is_own_thread() {
        // SAFETY: this frame holds nothing with a destructor.
        unsafe { process.crash(crash) }
    }
    crash::exit_process(
        Some(process.console()),
        1,
        format_args!("a thread of rank {rank} {crash}"),
    );
}

/// Another thread than the rank's own has called `exit`. It cannot end that rank alone.
extern "C" fn quit(process: &RankProcess, code: c_int) {
    if process.is_hosted() {
        // SAFETY: the process is the rank's own, and its program has asked for this.
        unsafe { libc::exit(code) }
    }
    let rank = process.rank;
    let message =
        format_args!("a second thread of rank {rank} called exit({code}), which ends all");
    crash::exit_process(Some(process.console()), if code & 255 == 0 { 1 } else { code }, message);
}
