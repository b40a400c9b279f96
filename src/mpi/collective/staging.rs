//! A buffer that datatypes describe, and its packed bytes, which are all that algorithms see.

use std::borrow::Cow;

use super::Blocks;
use crate::mpi::datatype::MemoryList;
use crate::mpi::{BlockType, BlockTypes, Comm, Datatype, Memory};

/// A buffer with a block for each of some ranks.
#[derive(Clone)]
pub(crate) struct BlockBuffer {
    parts: Parts,
    /// Where the blocks lie among its packed bytes.
    pub(super) blocks: Blocks,
}

/// Where the blocks lie in memory.
#[derive(Clone)]
enum Parts {
    Unused,
    /// They follow one another, in one datatype.
    One(Memory),
    /// They were given one by one, but are contiguous: these are their bytes.
    Joined(Memory, Types),
    /// Those that are not empty.
    Many(Box<MemoryList>, Types),
}

/// Each block at which the datatype changes, with the new one.
type Types = Vec<(usize, Datatype)>;

/// The packed bytes that an algorithm writes to: the buffer itself if it is contiguous, or a copy.
pub(super) struct Staged<'a> {
    buffer: &'a mut BlockBuffer,
    copy: Option<Vec<u8>>,
}

impl BlockBuffer {
    /// A buffer that is not significant on this rank.
    #[inline]
    pub(crate) fn unused() -> Self {
        Self { parts: Parts::Unused, blocks: Blocks::equal(0) }
    }

    #[inline]
    pub(crate) fn single(all: Memory) -> Self {
        Self::even(all, 1)
    }

    /// `all`, as so many equal `blocks`.
    #[inline]
    pub(crate) fn even(all: Memory, blocks: usize) -> Self {
        Self { blocks: Blocks::equal(all.size() / blocks.max(1)), parts: Parts::One(all) }
    }

    /// `all`, as blocks with these `counts` of values of that `size`.
    pub(crate) fn divided(all: Memory, counts: &[usize], size: usize) -> Self {
        let blocks = Blocks::listed(counts.iter().map(|count| count * size));
        Self { parts: Parts::One(all), blocks }
    }

    /// A buffer of `size` blocks, from `parts` with their rising numbers. Any block but the first
    /// may be left out, and is then empty and of the datatype before it.
    pub(crate) fn listed(size: usize, parts: Vec<(usize, Memory)>) -> Self {
        let (mut lengths, mut types) = (vec![0; size], Types::new());
        for (block, part) in &parts {
            lengths[*block] = part.size();
            if types.last().is_none_or(|(_, last)| !last.is_same(part.datatype())) {
                types.push((*block, part.datatype().clone()));
            }
        }
        let filled: Vec<_> = parts.into_iter().map(|it| it.1).filter(|it| it.size() > 0).collect();
        let parts = match Memory::joined(&filled) {
            Some(all) => Parts::Joined(all, types),
            None => Parts::Many(Box::new(MemoryList::new(&filled)), types),
        };
        Self { parts, blocks: Blocks::listed(lengths.into_iter()) }
    }

    /// Whether its block `own` and the block `theirs` of `other` start at the same byte.
    pub(crate) fn aliases(&self, own: usize, other: &Self, theirs: usize) -> bool {
        self.start_of(own).is_some_and(|start| other.start_of(theirs) == Some(start))
    }

    fn start_of(&self, block: usize) -> Option<usize> {
        if self.blocks.of(block).is_empty() {
            return None;
        }
        match &self.parts {
            Parts::Many(parts, _) => {
                let index = self.filled().binary_search(&(block as u32)).ok()?;
                parts.iter().nth(index)?.start()
            }
            Parts::One(all) | Parts::Joined(all, _) => {
                let offset = Some(self.blocks.start(block)).filter(|&it| it <= all.size());
                Some(all.start()? + offset?)
            }
            Parts::Unused => None,
        }
    }

    /// Those of its listed blocks that are not empty.
    fn filled(&self) -> Vec<u32> {
        self.blocks.filled(self.blocks.listed_count().unwrap_or(0))
    }

    /// Its memory, if that was given as one count of one datatype.
    pub(crate) fn whole(&self) -> Option<&Memory> {
        if let Parts::One(all) = &self.parts { Some(all) } else { None }
    }

    pub(super) fn is_unused(&self) -> bool {
        matches!(self.parts, Parts::Unused)
    }

    /// Its blocks, for the comparison between ranks.
    pub(super) fn block_types(&self) -> BlockTypes {
        let types = match &self.parts {
            Parts::Unused => return BlockTypes::Nothing,
            Parts::One(all) if !self.blocks.is_listed() => {
                let (bytes, element) = (self.blocks.of(0).len(), all.datatype().element());
                return BlockTypes::Each(BlockType { bytes, element });
            }
            Parts::One(all) => vec![(0, all.datatype().element())],
            Parts::Joined(_, types) | Parts::Many(_, types) => {
                types.iter().map(|(block, datatype)| (*block, datatype.element())).collect()
            }
        };
        BlockTypes::Listed(self.blocks.clone(), types)
    }

    pub(super) fn memory(&self) -> Cow<'_, [Memory]> {
        match &self.parts {
            Parts::Unused => Cow::default(),
            Parts::One(all) | Parts::Joined(all, _) => std::slice::from_ref(all).into(),
            Parts::Many(parts, _) => parts.iter().collect(),
        }
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        let (Parts::One(all) | Parts::Joined(all, _)) = &self.parts else { return None };
        all.contiguous()
    }

    /// Charges for packing or unpacking it. Gaps between blocks are free, since a real MPI sends
    /// each block from where it lies.
    fn charge(&self, comm: &Comm) {
        for part in self.memory().iter() {
            comm.process.charge_packing(part.datatype(), part.count(), part.size());
        }
    }

    fn pack(&self) -> Vec<u8> {
        match &*self.memory() {
            [only] => only.pack(),
            parts => parts.iter().map(Memory::packed).collect::<Vec<_>>().concat(),
        }
    }

    /// Its packed bytes, to read while `written` is staged. They are a copy if the two overlap.
    #[inline]
    pub(super) fn read(&self, comm: &Comm, written: &Self) -> Cow<'_, [u8]> {
        let is_disjoint = |ours: &&[u8]| {
            let (ours, theirs) =
                (ours.as_ptr_range(), written.contiguous().map(<[u8]>::as_ptr_range));
            theirs.is_none_or(|theirs| ours.end <= theirs.start || theirs.end <= ours.start)
        };
        self.contiguous().filter(is_disjoint).map(Cow::Borrowed).unwrap_or_else(|| {
            self.charge(comm);
            self.pack().into()
        })
    }

    /// Stages it, to be overwritten.
    #[inline]
    pub(super) fn stage(&mut self) -> Staged<'_> {
        let size = || self.memory().iter().map(Memory::size).sum();
        Staged { copy: self.contiguous().is_none().then(|| vec![0; size()]), buffer: self }
    }

    /// Stages it with the values that it has now.
    #[inline]
    pub(super) fn stage_current(&mut self) -> Staged<'_> {
        Staged { copy: self.contiguous().is_none().then(|| self.pack()), buffer: self }
    }

    /// Stages it with the values of `source`, which has as many and may be the same memory.
    #[inline]
    pub(super) fn stage_from(&mut self, comm: &Comm, source: &Self) -> Staged<'_> {
        let copy = match (&self.parts, &source.parts) {
            _ if self.contiguous().is_none() => Some(source.read(comm, self).into_owned()),
            (Parts::One(to), Parts::One(from)) if from.contiguous().is_some() => {
                to.copy_contiguous_from(from);
                None
            }
            _ => {
                let values = source.read(comm, self);
                self.stage().bytes().copy_from_slice(&values);
                None
            }
        };
        Staged { copy, buffer: self }
    }

    /// Stages so many `bytes` in place of an unused buffer. They are thrown away.
    pub(super) fn stage_scratch(&mut self, bytes: usize) -> Staged<'_> {
        Staged { copy: Some(vec![0; bytes]), buffer: self }
    }
}

impl Staged<'_> {
    #[inline]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match (&mut self.copy, &mut self.buffer.parts) {
            (Some(copy), _) => copy,
            (None, Parts::One(all) | Parts::Joined(all, _)) => {
                all.contiguous_mut().unwrap_or_default()
            }
            (None, Parts::Unused | Parts::Many(..)) => &mut [],
        }
    }

    /// Charges for the copy, if it is one.
    #[inline]
    pub(super) fn charge(&self, comm: &Comm) {
        if self.copy.is_some() {
            self.buffer.charge(comm);
        }
    }

    /// Unpacks only those of its `blocks` that were `received`. The program may have written to the
    /// others since it was staged.
    pub(super) fn finish_some(self, comm: &Comm, blocks: usize, received: impl Fn(usize) -> bool) {
        let (Some(copy), Parts::One(all) | Parts::Joined(all, _)) =
            (&self.copy, &self.buffer.parts)
        else {
            return self.finish(comm, received);
        };
        self.charge(comm);
        let ranges = (0..blocks).filter(|&it| received(it)).map(|it| self.buffer.blocks.of(it));
        for bytes in ranges.filter(|it| !it.is_empty()) {
            let size = all.size() / all.count();
            all.part(bytes.start / size, bytes.len() / size).unpack(&copy[bytes]);
        }
    }

    /// Unpacks a copy into the buffer, but for the separate blocks that were not `received`.
    #[inline]
    pub(super) fn finish(self, comm: &Comm, received: impl Fn(usize) -> bool) {
        let Some(mut rest) = self.copy.as_deref() else { return };
        self.charge(comm);
        let (parts, filled) = (self.buffer.memory(), self.buffer.filled());
        for (index, part) in parts.iter().enumerate() {
            let packed = rest.split_off(..part.size()).unwrap_or_default();
            if !matches!(self.buffer.parts, Parts::Many(..)) || received(filled[index] as usize) {
                part.unpack(packed);
            }
        }
    }
}
