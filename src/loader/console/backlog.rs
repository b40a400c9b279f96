//! The text that waits to be printed, since a rank could still print something earlier.
//!
//! That can be all of a run's output, as when printing takes no virtual time. So what does not fit
//! a few MiB goes to a temporary file, in sorted runs that are merged as they are printed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::runtime::most_file_bytes;
use crate::sim::Instant;

/// The most that lines take in memory, each counted with its records.
const MOST_IN_MEMORY: usize = 4 << 20;
const RECORDS: usize = 128;
/// How much of a run is read at a time.
const BLOCK: usize = 4096;

/// The order of lines: the virtual time, the rank, and a sequence number.
pub(super) type Key = (Instant, usize, u64);
/// What stands before a text in the file: its key, its stream and its length.
type Heading = [u64; 5];

/// A text, or a part of one, which its next part follows at once.
pub(super) struct Piece<'a> {
    pub rank: usize,
    pub stream: usize,
    pub text: &'a [u8],
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Each text with its stream.
    lines: BTreeMap<Key, (usize, Vec<u8>)>,
    /// What they have taken since the last try to move them to the file.
    bytes: usize,
    /// The last sequence number.
    count: u64,
    spilled: Option<Spilled>,
}

struct Spilled {
    file: File,
    length: u64,
    runs: Vec<Run>,
    /// The next heading of each run that has one, with that run.
    next: BinaryHeap<Reverse<(Heading, usize)>>,
}

struct Run {
    /// The part of the file that has not been read.
    unread: std::ops::Range<u64>,
    /// What has been read, and how much of it has been taken.
    block: Vec<u8>,
    taken: usize,
}

fn heading(&(at, rank, count): &Key, stream: usize, length: usize) -> Heading {
    [at.as_picos(), rank as u64, count, stream as u64, length as u64]
}

impl Backlog {
    pub(super) fn push(&mut self, at: Instant, rank: usize, stream: usize, text: Vec<u8>) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + RECORDS + text.len());
        self.lines.insert((at, rank, self.count), (stream, text));
        if self.bytes > MOST_IN_MEMORY {
            self.bytes = 0;
            // Without room for a file, the lines stay in memory.
            if self.spill().is_ok() {
                self.lines.clear();
            }
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let spilled = match &mut self.spilled {
            Some(spilled) => spilled,
            none => {
                let (file, next) = (tempfile::tempfile()?, BinaryHeap::new());
                none.insert(Spilled { file, length: 0, runs: Vec::new(), next })
            }
        };
        let mut bytes = Vec::new();
        for (key, (stream, text)) in &self.lines {
            bytes.extend_from_slice(bytemuck::bytes_of(&heading(key, *stream, text.len())));
            bytes.extend_from_slice(text);
        }
        if most_file_bytes().is_some_and(|most| spilled.length as usize + bytes.len() > most) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        spilled.file.write_all_at(&bytes, spilled.length)?;
        let unread = spilled.length..spilled.length + bytes.len() as u64;
        spilled.length = unread.end;
        spilled.runs.push(Run { unread, block: Vec::with_capacity(BLOCK), taken: 0 });
        spilled.queue_next(spilled.runs.len() - 1)
    }

    /// Gives up the texts that come before a key, in order. It fails if the file cannot be read.
    pub(super) fn release(&mut self, before: Key, put: &mut dyn FnMut(Piece)) -> io::Result<()> {
        let outcome = self.show(before, put);
        while let Some(first) = self.lines.first_entry().filter(|first| *first.key() < before) {
            self.bytes = self.bytes.saturating_sub(RECORDS + first.remove().1.len());
        }
        self.spilled.take_if(|spilled| spilled.next.is_empty());
        outcome
    }

    /// [`Self::release`] for a signal handler, after which the backlog is of no use. It neither
    /// allocates nor frees.
    pub(super) fn show(&mut self, before: Key, put: &mut dyn FnMut(Piece)) -> io::Result<()> {
        let mut outcome = Ok(());
        let mut merge = |before: &Key, put: &mut dyn FnMut(Piece)| {
            if let Some(Err(error)) = self.spilled.as_mut().map(|it| it.release(before, put)) {
                outcome = Err(error);
            }
        };
        for (key, (stream, text)) in self.lines.range(..before) {
            merge(key, put);
            put(Piece { rank: key.1, stream: *stream, text });
        }
        merge(&before, put);
        outcome
    }
}

impl Spilled {
    fn release(&mut self, before: &Key, put: &mut dyn FnMut(Piece)) -> io::Result<()> {
        while let Some(&Reverse((next, run))) = self.next.peek()
            && next < heading(before, 0, 0)
        {
            self.next.pop();
            let [_, rank, _, stream, length] = next.map(|word| word as usize);
            self.runs[run]
                .read(&self.file, length, &mut |text| put(Piece { rank, stream, text }))?;
            self.queue_next(run)?;
        }
        Ok(())
    }

    fn queue_next(&mut self, number: usize) -> io::Result<()> {
        let (run, mut next) = (&mut self.runs[number], Heading::default());
        if !run.unread.is_empty() || run.taken < run.block.len() {
            let mut rest = bytemuck::bytes_of_mut(&mut next);
            run.read(&self.file, rest.len(), &mut |bytes| {
                rest.split_off_mut(..bytes.len()).unwrap_or_default().copy_from_slice(bytes);
            })?;
            self.next.push(Reverse((next, number)));
        }
        Ok(())
    }
}

impl Run {
    /// Gives `take` its next `length` bytes, in parts.
    fn read(
        &mut self,
        file: &File,
        mut length: usize,
        take: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        while length > 0 {
            if self.taken == self.block.len() {
                self.block.resize(BLOCK.min((self.unread.end - self.unread.start) as usize), 0);
                file.read_exact_at(&mut self.block, self.unread.start)?;
                (self.taken, self.unread.start) = (0, self.unread.start + self.block.len() as u64);
            }
            let part = length.min(self.block.len() - self.taken);
            take(&self.block[self.taken..][..part]);
            (self.taken, length) = (self.taken + part, length - part);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::hashed_random;

    #[test]
    fn text_comes_out_in_order_however_much_of_it_has_waited() {
        let (mut backlog, mut expected, mut printed) = (Backlog::default(), Vec::new(), Vec::new());
        let mut put = |it: Piece| printed.extend(it.text.iter().map(|&byte| (it.stream, byte)));
        for line in 0..4000 {
            let draw = |what, below| hashed_random(what, [line]) % below;
            let (at, rank) = (line / 1000 * 10 + draw(0, 30), draw(1, 5) as usize);
            let text = vec![line as u8; 1 + draw(2, 9000) as usize];
            expected.push((at, rank, line, text.clone()));
            backlog.push(Instant::from_picos(at), rank, rank % 2, text);
            assert!(backlog.lines.len() < 1000);
            if line == 3000 {
                assert!(backlog.spilled.as_ref().unwrap().runs.len() > 2);
                backlog.release((Instant::from_picos(25), 0, 0), &mut put).unwrap();
            }
        }
        backlog.release((Instant::NEVER, 0, 0), &mut put).unwrap();
        expected.sort();
        let bytes = expected.iter().flat_map(|it| it.3.iter().map(|&byte| (it.1 % 2, byte)));
        assert!(bytes.eq(printed) && backlog.spilled.is_none());
    }
}
