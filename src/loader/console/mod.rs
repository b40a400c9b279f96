//! The ranks' standard streams. Whole lines come out in order of virtual time, and then of rank.

mod backlog;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration as HostTime;

use backlog::{Backlog, Key, Piece};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;

use crate::observe::{Watch, status_line};
use crate::sim::{Duration, Instant};

/// How often the lines whose order is certain are printed.
const PERIOD: HostTime = HostTime::from_millis(20);
/// Text without a newline is printed in pieces of this size.
const LONGEST_LINE: usize = 1 << 20;
/// Lines are written to the host's streams in batches of about this size.
const BATCH: usize = 64 << 10;
/// A key that comes after every line.
const END: Key = (Instant::NEVER, usize::MAX, 0);

pub(super) type Sink = Arc<std::sync::Mutex<dyn Write + Send>>;

/// What has been read of standard input, so that every run of a program can read the same.
pub(super) type RecordedInput = Mutex<Vec<u8>>;

pub(super) struct Console<'a> {
    state: Mutex<State>,
    /// Where standard output and standard error go, if not to the host's.
    sinks: [Option<Sink>; 2],
    input: &'a RecordedInput,
    ranks: usize,
    /// Whether each line begins with its rank.
    pub is_labelled: bool,
    /// How far a rank's clock can be behind the machine's. Known once the run has begun.
    pub lookahead: OnceLock<Duration>,
    /// The first reason why output was lost.
    pub write_error: OnceLock<io::Error>,
    /// Whether the reader of one of the host's streams has gone, as `head` does.
    is_unread: AtomicBool,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// The unfinished lines, by rank and stream.
    open: BTreeMap<(usize, usize), Vec<u8>>,
    /// The rank that has left each of the host's streams in the middle of a line.
    midline: [Option<usize>; 2],
    /// How many bytes of standard input this run has read.
    read: usize,
}

impl<'a> Console<'a> {
    pub(super) fn new(sinks: [Option<Sink>; 2], input: &'a RecordedInput, ranks: usize) -> Self {
        Self {
            state: Mutex::default(),
            sinks,
            input,
            ranks,
            is_labelled: false,
            lookahead: OnceLock::new(),
            write_error: OnceLock::new(),
            is_unread: AtomicBool::new(false),
        }
    }

    /// `stream` is 0 for standard output, and 1 for standard error.
    pub(super) fn write(&self, at: Instant, rank: usize, stream: usize, bytes: &[u8]) {
        let mut state = self.state.lock();
        let mut text = state.open.remove(&(rank, stream)).unwrap_or_default();
        let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
        let whole = last_newline.map(|at| text.len() + at + 1);
        text.extend_from_slice(bytes);
        if let Some(whole) = whole.or((text.len() >= LONGEST_LINE).then_some(text.len())) {
            let rest = text.split_off(whole);
            state.backlog.push(at, rank, stream, std::mem::replace(&mut text, rest));
        }
        if !text.is_empty() {
            state.open.insert((rank, stream), text);
        }
    }

    /// Queues a rank's unfinished lines as they are.
    pub(super) fn close(&self, at: Instant, rank: usize) {
        let mut state = self.state.lock();
        for stream in 0..2 {
            if let Some(text) = state.open.remove(&(rank, stream)) {
                state.backlog.push(at, rank, stream, text);
            }
        }
    }

    /// Reads rank 0's standard input: first what has been recorded, then the host's.
    pub(super) fn read(&self, at: Instant, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut input, from) = (self.input.lock(), self.state.lock().read);
        if from == input.len() {
            if io::stdin().is_terminal() {
                // A prompt must be printed before the read blocks, even without its newline.
                self.close(at, 0);
                self.release((at, 1, 0));
            }
            let count = io::stdin().read(buffer)?;
            input.extend_from_slice(&buffer[..count]);
        }
        let count = (&input[from..]).read(buffer)?;
        self.state.lock().read += count;
        Ok(count)
    }

    /// Prints lines while the run goes on, until the sender of `ended` is dropped.
    pub(super) fn stream(&self, watch: &Watch, ended: &Receiver<()>) {
        while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            if self.ranks == 1 || watch.is_stopped() {
                self.release_all();
            } else if let Some(&lookahead) = self.lookahead.get() {
                // No rank can still print before this, and rank 0 goes first at any instant.
                self.release((watch.now() - lookahead, 1, 0));
            }
            if self.is_unread() {
                watch.stop();
            }
        }
    }

    pub(super) fn is_unread(&self) -> bool {
        self.is_unread.load(Relaxed)
    }

    pub(super) fn release_all(&self) {
        self.release(END);
    }

    /// Prints the lines that come before a key.
    fn release(&self, before: Key) {
        let State { backlog, midline, .. } = &mut *self.state.lock();
        let (mut batch, mut batch_stream) = (Vec::new(), 0);
        let released = backlog.release(before, &mut |Piece { rank, stream, text }| {
            if stream != batch_stream
                || batch.len() >= BATCH && batch.ends_with(b"\n")
                || batch.len() >= LONGEST_LINE
            {
                self.emit(batch_stream, &batch);
                batch.clear();
                batch_stream = stream;
            }
            if midline[stream].is_some_and(|other| other != rank) {
                batch.push(b'\n');
            }
            let mut goes_on = midline[stream] == Some(rank);
            midline[stream] = (!text.ends_with(b"\n")).then_some(rank);
            if !self.is_labelled {
                return batch.extend_from_slice(text);
            }
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                if !std::mem::take(&mut goes_on) {
                    _ = write!(batch, "[{rank}] ");
                }
                batch.extend_from_slice(line);
            }
        });
        self.emit(batch_stream, &batch);
        if let Err(error) = released {
            _ = self.write_error.set(error);
        }
    }

    /// Writes to a stream's sink. A closed pipe stops the run, as SIGPIPE would a real one.
    fn emit(&self, stream: usize, bytes: &[u8]) {
        let put = |to: &mut dyn Write| match to.write_all(bytes).and_then(|()| to.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.is_unread.store(true, Relaxed);
            }
            Err(error) => _ = self.write_error.set(error),
            Ok(()) => {}
        };
        match &self.sinks[stream] {
            _ if bytes.is_empty() => {}
            Some(sink) => put(&mut *sink.lock().unwrap_or_else(PoisonError::into_inner)),
            None if stream == 0 => status_line::make_way(bytes, || put(&mut io::stdout())),
            None => status_line::make_way(bytes, || put(&mut io::stderr())),
        }
    }

    /// Gives `put` all the text that is not printed yet. For a signal handler: it does not allocate,
    /// and gives up if the console stays locked for a second.
    pub(super) fn flush_from_handler(&self, mut put: impl FnMut(usize, &[u8])) {
        let state = (0..200).find_map(|_| {
            self.state.try_lock().or_else(|| {
                std::thread::sleep(HostTime::from_millis(5));
                None
            })
        });
        let Some(mut state) = state else { return };
        let mut midline: Option<(usize, usize, usize)> = None;
        let mut show = |Piece { rank, stream, text }: Piece| {
            // The caller will never read its sink, so captured text goes to standard error.
            let to = if self.sinks[stream].is_some() { 1 } else { stream };
            if let Some((.., unfinished)) = midline.filter(|&it| it != (rank, stream, to)) {
                put(unfinished, b"\n");
            }
            midline = (!text.ends_with(b"\n")).then_some((rank, stream, to));
            put(to, text);
        };
        _ = state.backlog.show(END, &mut show);
        for (&(rank, stream), text) in &state.open {
            show(Piece { rank, stream, text });
        }
        if let Some((.., unfinished)) = midline {
            put(unfinished, b"\n");
        }
        // The lock stays held, so that no other thread prints these lines again.
        std::mem::forget(state);
    }
}
