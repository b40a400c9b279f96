//! The ends of ranks' processes, and what they mean for the run.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration as HostTime, Instant as HostInstant};

use super::Shared;
use super::mailbox::{Mailbox, SLOTS, kind};
use super::supervisor::{NOT_STARTED, Supervisors};
use crate::abi::{Rank, entry_names};
use crate::error::{Error, Result};
use crate::loader::counting::{interned, shares};
use crate::loader::crash::Crash;
use crate::loader::heap::Heaps;
use crate::mpi::Comm;
use crate::runtime::Run;
use crate::sim::Instant;

/// How often the run as a whole is looked at, in milliseconds.
const PERIOD: i32 = 50;
/// A run that is sure to fail waits so long for ranks that may fail earlier in virtual time.
const GRACE: HostTime = HostTime::from_secs(3);

/// The value of each line of a process's last words that has this name.
fn values<'a>(words: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    words.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

/// Whether a thread waits for its call of `MPI_Abort` to be served.
fn is_aborting(mailbox: &Mailbox) -> bool {
    let asking = mailbox.asking();
    let mut requests =
        (0..SLOTS).filter(|slot| asking >> slot & 1 != 0).map(|slot| mailbox.peek(slot));
    requests
        .any(|it| it.kind == kind::CALL && entry_names().nth(it.call.number) == Some("MPI_Abort"))
}

impl Shared<'_> {
    /// Why a rank has failed that has ended with this status of `waitpid`'s, unless it has exited.
    fn failure(&self, rank: usize, status: i32) -> Option<Error> {
        let words = self.mailboxes.of(rank).last_words();
        if status == NOT_STARTED {
            let advice = "use fewer ranks, or raise `ulimit -u`";
            Some(Error::Config(format!("the host has refused a process for rank {rank}; {advice}")))
        } else if let Some(text) = values(&words, "refusal").next() {
            Some(Error::Config(text.into()))
        } else if let Some(text) = values(&words, "failure").next() {
            let offsets = values(&words, "offset").filter_map(|it| Some((rank, it.parse().ok()?)));
            self.endings.crashes.lock().extend(offsets.filter(|_| self.roles[rank].has_lines));
            Some(Error::program(text))
        } else {
            let crash = || Crash::new(libc::WTERMSIG(status), None);
            libc::WIFSIGNALED(status).then(|| Error::program(format_args!("it {}", crash())))
        }
    }

    /// The outcome of a rank whose process has ended.
    pub(super) fn conclude(&self, (world, state): (&Comm, &Rank), status: i32) -> Result<i32> {
        if let Some(error) = self.failure(world.rank(), status) {
            return Err(error);
        }
        world.set_charging(false);
        // Ranks that poll for this one would never be in a deadlock.
        if status != 0 && state.is_in_use() {
            self.expect_failure();
        }
        Ok(self.endings.exit(world, state, libc::WEXITSTATUS(status)))
    }

    pub(super) fn expect_failure(&self) {
        self.doomed_at.get_or_init(HostInstant::now);
    }

    pub(super) fn note_failure(&self, rank: usize, at: Instant, error: Option<Error>) {
        self.failures.lock().extend(error.map(|error| (at, rank, error)));
    }

    /// Whether the run will fail, and waits no longer for what this rank computes.
    pub(super) fn has_given_up_on(&self, rank: usize) -> bool {
        self.has_given_up.load(SeqCst) && !is_aborting(self.mailboxes.of(rank))
    }

    /// Calls `run`, and meanwhile takes the ranks' output and looks for reasons to stop.
    pub(super) fn attended(
        &self,
        supervisors: &Supervisors,
        run: impl FnOnce() -> Result<Run<i32>>,
    ) -> Result<Run<i32>> {
        /// Ends the other thread, also if `run` panics.
        struct Running<'a>(&'a AtomicBool, &'a Shared<'a>);

        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.store(false, SeqCst);
                self.1.readers.wake();
            }
        }

        let is_running = AtomicBool::new(true);
        let attend = || {
            let mut looked = HostInstant::now();
            while is_running.load(SeqCst) {
                for rank in self.readers.ready(PERIOD) {
                    self.readers.drain(rank, self.mailboxes.of(rank), self.console);
                }
                if looked.elapsed().as_millis() >= PERIOD as u128 {
                    self.look(supervisors);
                    looked = HostInstant::now();
                }
            }
        };
        thread::scope(|scope| {
            thread::Builder::new().name("ranks' output".into()).spawn_scoped(scope, attend)?;
            let _running = Running(&is_running, self);
            run()
        })
    }

    /// A proxy that waits for its process keeps others from their turns. So this thread finds the
    /// ranks that have failed, and wakes those proxies in the end.
    fn look(&self, supervisors: &Supervisors) {
        let is_orphaned = supervisors.is_any_gone();
        for mailbox in self.mailboxes.all() {
            match mailbox.status() {
                None if is_orphaned => mailbox.end(libc::SIGKILL),
                None if is_aborting(mailbox) => self.expect_failure(),
                Some(status) if status != 0 && mailbox.is_in_use.load(SeqCst) != 0 => {
                    self.expect_failure()
                }
                Some(status) if !libc::WIFEXITED(status) => self.expect_failure(),
                // So its proxy learns that it has been waiting for long.
                None if mailbox.is_awaited() => mailbox.ring(),
                _ => {}
            }
        }
        let is_overdue = self.doomed_at.get().is_some_and(|since| since.elapsed() > GRACE);
        if (is_overdue || self.watch.is_stopped()) && !self.has_given_up.swap(true, SeqCst) {
            self.mailboxes.all().for_each(Mailbox::ring);
        }
    }

    /// A deadlock may come of a rank that has failed while it was waiting. The ranks must still live.
    pub(super) fn explain(&self, run: Result<Run<i32>>) -> Result<Run<i32>> {
        if !matches!(run, Err(Error::Deadlock { .. })) {
            return run;
        }
        for (rank, mailbox) in self.mailboxes.all().enumerate() {
            let at = Instant::from_picos(mailbox.clock.load(SeqCst));
            let Some(status) = mailbox.status().filter(|&status| status != 0) else { continue };
            self.note_failure(rank, at, self.failure(rank, status));
            self.endings.note_exit(at, rank, libc::WEXITSTATUS(status));
        }
        match self.failures.lock().drain(..).min_by_key(|&(at, rank, _)| (at, rank)) {
            Some((at, rank, cause)) => Err(Error::Rank { rank, at, cause: Box::new(cause) }),
            None => run,
        }
    }

    /// Takes what is left in the pipes, once no process is.
    pub(super) fn flush_output(&self) {
        for (rank, mailbox) in self.mailboxes.all().enumerate() {
            self.readers.drain(rank, mailbox, self.console);
            self.console.close(Instant::from_picos(mailbox.clock.load(SeqCst)), rank);
        }
    }

    /// Adds what only the processes knew to a run that has ended well.
    pub(super) fn gather_reports(&self, run: &mut Run<i32>, heaps: Option<&Heaps>) {
        let (mut samples, mut uncounted) = (0, BTreeMap::<String, u64>::new());
        for (rank, mailbox) in self.mailboxes.all().enumerate() {
            let words = mailbox.last_words();
            let number =
                |name| values(&words, name).next().and_then(|it| it.parse().ok()).unwrap_or(0);
            heaps.inspect(|heaps| heaps.of(rank).set_peak(number("peak")));
            samples += number("samples") as u64;
            for (count, name) in values(&words, "uncounted").filter_map(|it| it.split_once(' ')) {
                *uncounted.entry(name.into()).or_default() += count.parse().unwrap_or(0);
            }
            for way in values(&words, "unmodelled").map(interned) {
                if !run.unmodelled.contains(&way) {
                    run.unmodelled.push(way);
                }
            }
        }
        run.uncounted = shares(samples, uncounted.into_iter().collect());
        run.unmodelled.extend(
            self.has_racing_threads.load(SeqCst).then_some("threads that race to call MPI"),
        );
        run.unmodelled
            .extend(self.has_blocked_ranks.load(SeqCst).then_some("ranks that wait outside MPI"));
        if self.mailboxes.all().all(|mailbox| mailbox.owner.load(SeqCst) == 0) {
            let line = "midplane: warning: no rank has called MPI; a program must load its MPI as a shared library\n";
            self.console.write(Instant::NEVER, 0, 1, line.as_bytes());
        }
    }
}
