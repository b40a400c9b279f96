//! The pipes that are the ranks' standard output and standard error.
//!
//! What a rank writes gets the time of its last answer. Its proxy empties its pipes before that time
//! moves, so the order of lines does not depend on the host. Meanwhile a thread empties them too, so
//! that none fills up.

#![allow(unsafe_code, reason = "descriptors")]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::mailbox::Mailbox;
use crate::loader::console::Console;
use crate::sim::Instant;

/// A rank that writes without end gets this many reads at a time. They take more than a pipe holds.
const MOST_READS: usize = 80;

/// midplane's ends.
pub(super) struct Readers {
    /// By rank. One whose writers have all gone is `None`.
    pipes: Vec<Mutex<[Option<PipeReader>; 2]>>,
    poller: OwnedFd,
    /// The poller also watches this pipe, for [`Self::wake`].
    alarm: (PipeReader, PipeWriter),
}

/// The ranks' ends, until they have been handed out.
pub(super) struct Writers {
    streams: Vec<Streams>,
    readers: Vec<RawFd>,
}

/// What one rank gets.
pub(super) struct Streams {
    /// Without them it keeps midplane's own, as a debugger must.
    pipes: Option<[PipeWriter; 2]>,
    has_input: bool,
}

/// Standard input goes to the rank that `has_terminal`, or else to the first.
pub(super) fn pipes(
    ranks: usize,
    has_terminal: &dyn Fn(usize) -> bool,
) -> io::Result<(Readers, Writers)> {
    // SAFETY: it takes only a flag, and the descriptor is new, so nothing else owns it.
    let poller = match unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) } {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { OwnedFd::from_raw_fd(descriptor) },
    };
    let mut readers = Readers { pipes: Vec::new(), poller, alarm: io::pipe()? };
    readers.watch(readers.alarm.0.as_raw_fd(), u64::MAX)?;
    let mut writers = Writers { streams: Vec::new(), readers: Vec::new() };
    let reads_input = (0..ranks).find(|&rank| has_terminal(rank)).unwrap_or(0);
    for rank in 0..ranks {
        let ((output, to_output), (errors, to_errors)) = (io::pipe()?, io::pipe()?);
        for pipe in [&output, &errors].map(AsRawFd::as_raw_fd) {
            readers.watch(pipe, rank as u64)?;
            writers.readers.push(pipe);
        }
        readers.pipes.push(Mutex::new([Some(output), Some(errors)]));
        let pipes = (!has_terminal(rank)).then_some([to_output, to_errors]);
        writers.streams.push(Streams { pipes, has_input: rank == reads_input });
    }
    Ok((readers, writers))
}

impl Writers {
    /// Gives the streams of these ranks. It closes this process's copies of all other ends, so that
    /// no rank inherits them.
    ///
    /// # Safety
    /// This is a forked process, which never uses or drops the [`Readers`].
    pub(super) unsafe fn keep_only(&mut self, ranks: Range<usize>) -> Vec<Streams> {
        // SAFETY: the caller has promised it.
        self.readers.drain(..).for_each(|pipe| _ = unsafe { libc::close(pipe) });
        std::mem::take(&mut self.streams).drain(ranks).collect()
    }
}

impl Streams {
    /// Makes them this process's standard streams.
    pub(super) fn install(&self) {
        let nothing = std::fs::File::open("/dev/null").ok().filter(|_| !self.has_input);
        let input = nothing.iter().map(|file| (file.as_raw_fd(), 0));
        for (from, to) in input.chain(self.pipes.iter().flatten().map(AsRawFd::as_raw_fd).zip(1..))
        {
            // SAFETY: the descriptor stays open, and only what it refers to changes.
            unsafe { libc::dup2(from, to) };
        }
    }
}

impl Readers {
    fn watch(&self, pipe: RawFd, rank: u64) -> io::Result<()> {
        let (poller, mut event) = (
            self.poller.as_raw_fd(),
            libc::epoll_event { events: libc::EPOLLIN as u32, u64: rank },
        );
        // SAFETY: both descriptors are open, and the call only reads the event.
        match unsafe { libc::epoll_ctl(poller, libc::EPOLL_CTL_ADD, pipe, &raw mut event) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// From now on, [`Self::ready`] does not wait.
    pub(super) fn wake(&self) {
        let _ = (&self.alarm.1).write(&[0]);
    }

    /// Passes on all that a rank has written so far.
    pub(super) fn drain(&self, rank: usize, mailbox: &Mailbox, console: &Console) {
        let pipes = &mut *self.pipes[rank].lock();
        for _ in 0..MOST_READS {
            let descriptors =
                pipes.each_ref().map(|pipe| pipe.as_ref().map_or(-1, AsRawFd::as_raw_fd));
            let mut watched =
                descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            // SAFETY: there are two records.
            match unsafe { libc::poll(watched.as_mut_ptr(), 2, 0) } {
                0 => return,
                ..0 => continue,
                _ => {}
            }
            let at = Instant::from_picos(mailbox.clock.load(SeqCst));
            for stream in (0..2).filter(|&stream| watched[stream].revents != 0) {
                self.read(&mut pipes[stream], |bytes| console.write(at, rank, stream, bytes));
            }
        }
    }

    /// Its buffer must not be part of every proxy's stack.
    #[inline(never)]
    fn read(&self, place: &mut Option<PipeReader>, take: impl FnOnce(&[u8])) {
        let (Some(pipe), mut bytes) = (place.as_mut(), vec![0; 16 << 10]) else { return };
        match pipe.read(&mut bytes) {
            Ok(0) => {
                let (poller, pipe) = (self.poller.as_raw_fd(), pipe.as_raw_fd());
                // SAFETY: both are open. Closing is not enough, as a forked process may have a copy.
                unsafe { libc::epoll_ctl(poller, libc::EPOLL_CTL_DEL, pipe, std::ptr::null_mut()) };
                *place = None;
            }
            Ok(count) => take(&bytes[..count]),
            Err(_) => {}
        }
    }

    /// Some of the ranks that have written, after waiting up to so many milliseconds for one.
    pub(super) fn ready(&self, millis: i32) -> impl Iterator<Item = usize> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; 64];
        // SAFETY: there is room for so many events.
        let count =
            unsafe { libc::epoll_wait(self.poller.as_raw_fd(), events.as_mut_ptr(), 64, millis) };
        events
            .into_iter()
            .take(count.max(0) as usize)
            .map(|event| event.u64 as usize)
            .filter(|&rank| rank != usize::MAX)
    }
}
