//! A buffer with a block for each of some ranks, and its packed bytes.

use std::borrow::Cow;

use crate::mpi::collective::blocks::Blocks;
use crate::mpi::{Amount, Comm, Memory, Share};

/// The blocks of a buffer.
#[derive(Clone)]
pub(crate) struct Spread {
    pub(super) pieces: Pieces,
    pub(super) lengths: Lengths,
}

/// Where the blocks lie.
#[derive(Clone)]
pub(super) enum Pieces {
    One(Memory),
    Many(Vec<Memory>),
    /// Blocks that follow one another with no gap, as bytes and as they were given.
    Joined(Memory, Vec<Memory>),
}

/// The bytes of each block.
#[derive(Clone)]
pub(super) enum Lengths {
    Equal { each: usize },
    Listed(Vec<usize>),
}

/// The packed bytes that an algorithm writes to: the buffer itself, or else a copy.
pub(super) struct Stage<'a> {
    pieces: &'a mut Pieces,
    copy: Option<Vec<u8>>,
}

impl Spread {
    /// A buffer that the call makes no use of on this rank.
    pub(crate) fn unused() -> Self {
        Self { pieces: Pieces::Many(Vec::new()), lengths: Lengths::Equal { each: 0 } }
    }

    #[inline]
    pub(crate) fn single(all: Memory) -> Self {
        let lengths = Lengths::Equal { each: all.size() };
        Self { pieces: Pieces::One(all), lengths }
    }

    /// `all`, in `blocks` equal parts.
    pub(crate) fn even(all: Memory, blocks: usize) -> Self {
        let lengths = Lengths::Equal { each: all.size() / blocks.max(1) };
        Self { pieces: Pieces::One(all), lengths }
    }

    /// `all`, in parts with these `counts` of its datatype.
    pub(crate) fn divided(all: Memory, counts: &[usize]) -> Self {
        let lengths = counts.iter().map(|count| count * all.datatype().size()).collect();
        Self { pieces: Pieces::One(all), lengths: Lengths::Listed(lengths) }
    }

    pub(crate) fn listed(blocks: Vec<Memory>) -> Self {
        let lengths = Lengths::Listed(blocks.iter().map(Memory::size).collect());
        match Memory::joined(&blocks) {
            Some(all) => Self { pieces: Pieces::Joined(all, blocks), lengths },
            None => Self { pieces: Pieces::Many(blocks), lengths },
        }
    }

    /// Whether its block `own` and the block `theirs` of `other` start at the same byte.
    pub(crate) fn aliases(&self, own: usize, other: &Self, theirs: usize) -> bool {
        self.start_of(own).is_some_and(|start| other.start_of(theirs) == Some(start))
    }

    fn start_of(&self, block: usize) -> Option<*const u8> {
        let before = match &self.lengths {
            Lengths::Equal { each } => block * each,
            Lengths::Listed(lengths) => lengths[..block].iter().sum(),
        };
        let bytes = match &self.pieces {
            Pieces::One(all) | Pieces::Joined(all, _) => all.contiguous()?.get(before..)?,
            Pieces::Many(blocks) => blocks.get(block)?.contiguous()?,
        };
        (self.lengths.of(block) > 0).then_some(bytes.as_ptr())
    }

    /// Its blocks, for the comparison between ranks.
    pub(super) fn share(&self) -> Share {
        let amount = |bytes, of: &Memory| Amount { bytes, element: of.datatype().element() };
        let whole = |block: &Memory| amount(block.size(), block);
        match (&self.pieces, &self.lengths) {
            (Pieces::One(all), Lengths::Equal { each }) => Share::Each(amount(*each, all)),
            (Pieces::Many(_), Lengths::Equal { .. }) => Share::Nothing,
            (Pieces::Many(blocks) | Pieces::Joined(_, blocks), _) => {
                Share::Listed(blocks.iter().map(whole).collect())
            }
            (Pieces::One(all), Lengths::Listed(lengths)) => {
                Share::Listed(lengths.iter().map(|&bytes| amount(bytes, all)).collect())
            }
        }
    }
}

impl Lengths {
    pub(super) fn of(&self, block: usize) -> usize {
        match self {
            Self::Equal { each } => *each,
            Self::Listed(lengths) => lengths[block],
        }
    }

    pub(super) fn listed(&self) -> Option<&[usize]> {
        if let Self::Listed(lengths) = self { Some(lengths) } else { None }
    }

    pub(super) fn blocks(&self) -> Blocks {
        self.listed().map_or_else(|| Blocks::equal(self.of(0)), Blocks::listed)
    }
}

impl Pieces {
    #[inline]
    pub(super) fn all(&self) -> &[Memory] {
        match self {
            Self::One(all) | Self::Joined(all, _) => std::slice::from_ref(all),
            Self::Many(blocks) => blocks,
        }
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        if let Self::One(all) | Self::Joined(all, _) = self { all.contiguous() } else { None }
    }

    /// Gaps between blocks are free, since a real MPI sends each block from where it lies.
    fn charge(&self, comm: &Comm) {
        self.all().iter().for_each(|it| comm.charge_packing(it.datatype(), it.count(), it.size()));
    }

    fn pack(&self) -> Vec<u8> {
        match self {
            Self::One(all) | Self::Joined(all, _) => all.pack(),
            Self::Many(blocks) => blocks.iter().map(Memory::packed).collect::<Vec<_>>().concat(),
        }
    }

    /// Its packed bytes, to read while `written` is staged.
    #[inline]
    pub(super) fn read(&self, comm: &Comm, written: &Self) -> Cow<'_, [u8]> {
        let is_apart = |ours: &&[u8]| {
            let (ours, theirs) =
                (ours.as_ptr_range(), written.contiguous().map(<[u8]>::as_ptr_range));
            theirs.is_none_or(|theirs| ours.end <= theirs.start || theirs.end <= ours.start)
        };
        self.contiguous().filter(is_apart).map(Cow::Borrowed).unwrap_or_else(|| {
            self.charge(comm);
            self.pack().into()
        })
    }

    /// Room for all its bytes.
    #[inline]
    pub(super) fn stage(&mut self) -> Stage<'_> {
        let size = || self.all().iter().map(Memory::size).sum();
        Stage { copy: self.contiguous().is_none().then(|| vec![0; size()]), pieces: self }
    }

    /// The same, holding what it holds now.
    #[inline]
    pub(super) fn stage_as_it_is(&mut self) -> Stage<'_> {
        Stage { copy: self.contiguous().is_none().then(|| self.pack()), pieces: self }
    }

    /// The same, holding the values of `source`, which has as many and may be itself.
    #[inline]
    pub(super) fn stage_from(&mut self, comm: &Comm, source: &Self) -> Stage<'_> {
        if self.contiguous().is_none() {
            return Stage { copy: Some(source.read(comm, self).into_owned()), pieces: self };
        }
        if self.contiguous().map(<[u8]>::as_ptr) != source.contiguous().map(<[u8]>::as_ptr) {
            let values = source.read(comm, self);
            self.stage().bytes().copy_from_slice(&values);
        }
        self.stage()
    }
}

impl Stage<'_> {
    #[inline]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match (&mut self.copy, &mut *self.pieces) {
            (Some(copy), _) => copy,
            (None, Pieces::One(all) | Pieces::Joined(all, _)) => {
                all.contiguous_mut().unwrap_or_default()
            }
            (None, Pieces::Many(_)) => &mut [],
        }
    }

    /// Charges for the copy, if it is one.
    #[inline]
    pub(super) fn charge(&self, comm: &Comm) {
        if self.copy.is_some() {
            self.pieces.charge(comm);
        }
    }

    /// Puts the bytes in their places.
    #[inline]
    pub(super) fn finish(self, comm: &Comm) {
        self.finish_where(comm, |_| true);
    }

    /// The same, leaving out pieces that nothing was `received` into.
    #[inline]
    pub(super) fn finish_where(self, comm: &Comm, received: impl Fn(usize) -> bool) {
        let Some(mut rest) = self.copy.as_deref() else { return };
        self.pieces.charge(comm);
        for (index, piece) in self.pieces.all().iter().enumerate() {
            let part = rest.split_off(..piece.size()).unwrap_or_default();
            if matches!(self.pieces, Pieces::One(_)) || received(index) {
                piece.unpack(part);
            }
        }
    }
}
