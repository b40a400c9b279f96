//! A stack of records for each rank, kept on disk once there are many.
//!
//! They are all pushed before any is popped. The file is a run of chunks, each of which names the
//! one below it on its stack, so memory holds one chunk for a rank at most.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use bytemuck::{Pod, Zeroable};
use tempfile::SpooledTempFile;

use crate::sim::WorldRank;

const IN_MEMORY: usize = 16 << 20;
const LONGEST_CHUNK: usize = 32;
/// If chunks are read from near one another, this much before each is read with it.
const READ_BEHIND: u64 = 32 << 10;

/// Where a chunk is in the file, and how many records it has. The bottom of a stack has none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Chunk {
    offset: u64,
    records: u64,
}

pub(super) struct Stacks<T> {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    /// By rank: the records that have been read back, and the chunk below them.
    tops: Vec<(Vec<T>, Chunk)>,
    /// The part of the file that was read last, with its offset.
    window: (u64, Vec<u8>),
}

impl<T: Pod> Stacks<T> {
    pub(super) fn new(ranks: usize) -> Self {
        let file = BufWriter::with_capacity(64 << 10, SpooledTempFile::new(IN_MEMORY));
        let tops = vec![(Vec::new(), Chunk::default()); ranks];
        Self { file, length: 0, tops, window: (0, Vec::new()) }
    }

    pub(super) fn push(&mut self, rank: WorldRank, records: &[T]) -> io::Result<()> {
        for records in records.chunks(LONGEST_CHUNK) {
            let chunk = Chunk { offset: self.length, records: records.len() as u64 };
            let below = std::mem::replace(&mut self.tops[rank.index()].1, chunk);
            self.file.write_all(bytemuck::bytes_of(&below))?;
            self.file.write_all(bytemuck::cast_slice(records))?;
            self.length += (size_of::<Chunk>() + size_of_val(records)) as u64;
        }
        Ok(())
    }

    pub(super) fn pop(&mut self, rank: WorldRank) -> io::Result<Option<T>> {
        let (records, below) = &mut self.tops[rank.index()];
        if records.is_empty() && below.records > 0 {
            let ((start, window), from) = (&mut self.window, below.offset);
            let end = from + size_of::<Chunk>() as u64 + below.records * size_of::<T>() as u64;
            if from < *start || end > *start + window.len() as u64 {
                let is_near = from.abs_diff(*start) < READ_BEHIND / 8;
                *start = from.saturating_sub(if is_near { READ_BEHIND } else { 0 });
                window.resize((end - *start) as usize, 0);
                self.file.seek(SeekFrom::Start(*start))?;
                self.file.get_mut().read_exact(window)?;
            }
            let bytes = &window[(from - *start) as usize..(end - *start) as usize];
            let (head, rest) = bytes.split_at(size_of::<Chunk>());
            records.resize(below.records as usize, T::zeroed());
            bytemuck::cast_slice_mut(records).copy_from_slice(rest);
            *below = bytemuck::pod_read_unaligned(head);
        }
        Ok(records.pop())
    }
}
