//! A buffer as MPI describes it: an address, a count and a datatype (MPI 4.1, section 5.1.11).

#![allow(unsafe_code, reason = "buffers that a datatype describes")]

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::ptr::{copy, with_exposed_provenance_mut};

use super::Datatype;
#[cfg(feature = "cli")]
use crate::mpi::interned::{Interned, Interner};
use crate::sim::remote::{self, is_remote};

/// Memory that its owner has lent for the length of an operation.
///
/// Its address may be [remote]. Its bytes are then copied in and out, as those with gaps are.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    /// Not a pointer, since with `MPI_BOTTOM` it is 0 and the datatype's offsets are the addresses
    /// (MPI 4.1, section 5.1.12).
    address: usize,
    count: usize,
    datatype: Datatype,
}

impl Memory {
    /// # Safety
    /// The bytes that it describes must stay valid while it or a copy is used, be writable if it is
    /// written to, and meanwhile not be used in a way that MPI forbids for the operation. Their
    /// number must fit an `isize`.
    #[inline]
    pub(crate) unsafe fn new(address: usize, count: usize, datatype: Datatype) -> Self {
        Self { address, count, datatype }
    }

    /// The bytes of `parts` as one, if each is contiguous and starts where the last has ended.
    pub(crate) fn joined(parts: &[Self]) -> Option<Self> {
        let (mut address, mut count) = (None, 0);
        for part in parts.iter().filter(|part| part.size() > 0) {
            let start = part.start()?;
            if *address.get_or_insert(start) + count != start {
                return None;
            }
            count += part.size();
        }
        let datatype = Datatype::predefined(super::Basic::Byte);
        Some(Self { address: address.unwrap_or(0), count, datatype })
    }

    /// Some of its `count` values.
    #[cfg(feature = "cli")]
    pub(crate) fn part(&self, first: usize, count: usize) -> Self {
        assert!(first + count <= self.count, "a part lies inside its buffer");
        let offset = (first as isize).wrapping_mul(self.datatype.extent());
        Self { address: self.address.wrapping_add_signed(offset), count, ..self.clone() }
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(crate) fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The bytes of its values, without the gaps.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline]
    fn at(&self, offset: isize) -> *mut u8 {
        with_exposed_provenance_mut(self.address.wrapping_add_signed(offset))
    }

    /// The address of its first byte, if it is contiguous.
    #[inline]
    pub(crate) fn start(&self) -> Option<usize> {
        let first = || self.address.wrapping_add_signed(self.datatype.true_bounds()[0]);
        self.datatype.is_contiguous(self.count).then(first)
    }

    #[inline]
    fn raw_bytes(&self) -> Option<*mut [u8]> {
        let start = match self.size() {
            0 => std::ptr::dangling_mut(),
            _ => with_exposed_provenance_mut(self.start().filter(|&start| !is_remote(start))?),
        };
        Some(std::ptr::slice_from_raw_parts_mut(start, self.size()))
    }

    /// Its bytes where they are, if it is contiguous and in this process.
    #[inline]
    pub(crate) fn contiguous(&self) -> Option<&[u8]> {
        // SAFETY: its maker keeps the bytes valid and unchanged.
        self.raw_bytes().map(|bytes| unsafe { &*bytes })
    }

    /// Its bytes where they are, to write to, if it is contiguous.
    #[inline]
    pub(crate) fn contiguous_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: its maker keeps the bytes valid, and uses them for nothing else.
        self.raw_bytes().map(|bytes| unsafe { &mut *bytes })
    }

    /// Sets it from `other`, which may be the same memory. It does nothing unless both are
    /// contiguous.
    #[inline]
    pub(crate) fn copy_contiguous_from(&self, other: &Self) {
        if let (Some(to), Some(from)) = (self.raw_bytes(), other.raw_bytes()) {
            // SAFETY: their makers keep both valid, and no reference to either is made.
            unsafe { copy(from.cast::<u8>(), to.cast::<u8>(), to.len().min(from.len())) };
        }
    }

    /// Its values in order, copied only if they have gaps.
    pub(crate) fn packed(&self) -> Cow<'_, [u8]> {
        self.contiguous().map_or_else(|| self.pack().into(), Cow::Borrowed)
    }

    /// A copy of its values, in order.
    pub(crate) fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.size());
        self.datatype.segments(self.count, |offset, length| {
            if is_remote(self.at(offset).addr()) {
                let filled = packed.len();
                packed.resize(filled + length, 0);
                remote::read(self.at(offset).addr(), &mut packed[filled..]);
                return ControlFlow::Continue(());
            }
            // SAFETY: the segment is among the bytes that its maker keeps valid.
            packed
                .extend_from_slice(unsafe { std::slice::from_raw_parts(self.at(offset), length) });
            ControlFlow::Continue(())
        });
        packed
    }

    /// Shows `visit` its first `limit` bytes, piece by piece.
    pub(crate) fn look(&self, mut limit: usize, mut visit: impl FnMut(&[u8])) {
        self.datatype.segments(self.count, |offset, length| {
            if is_remote(self.at(offset).addr()) {
                let mut copy = vec![0; length.min(limit)];
                remote::read(self.at(offset).addr(), &mut copy);
                visit(&copy);
            } else {
                // SAFETY: the segment is among the bytes that its maker keeps valid.
                visit(unsafe { std::slice::from_raw_parts(self.at(offset), length.min(limit)) });
            }
            limit = limit.saturating_sub(length);
            if limit == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    /// Sets its first values from `packed`, as far as both go.
    pub(crate) fn unpack(&self, mut packed: &[u8]) {
        self.datatype.segments(self.count, |offset, length| {
            let (part, rest) = packed.split_at(length.min(packed.len()));
            if is_remote(self.at(offset).addr()) {
                remote::write(self.at(offset).addr(), part);
            } else {
                // SAFETY: the segment is among the bytes that its maker keeps valid and writable.
                unsafe { copy(part.as_ptr(), self.at(offset), part.len()) };
            }
            packed = rest;
            if rest.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
}

/// Many pieces of [`Memory`]. Ranks whose pieces lie alike in their buffers share the list.
#[cfg(feature = "cli")]
#[derive(Clone)]
pub(crate) struct MemoryList {
    base: usize,
    /// The address of each, counted from `base`, and its count.
    pieces: Interned<[usize; 2]>,
    /// The datatypes in order, each with how many pieces in a row have it.
    datatypes: Vec<(Datatype, usize)>,
}

#[cfg(feature = "cli")]
impl MemoryList {
    pub(crate) fn new(parts: &[Memory]) -> Self {
        static PIECES: Interner<[usize; 2]> = Interner::new();
        let base = parts.first().map_or(0, Memory::address);
        let pieces = parts.iter().map(|part| [part.address.wrapping_sub(base), part.count]);
        let runs = parts.chunk_by(|a, b| a.datatype.is_same(&b.datatype));
        let datatypes = runs.map(|run| (run[0].datatype.clone(), run.len())).collect();
        Self { base, pieces: PIECES.intern(pieces.collect()), datatypes }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Memory> {
        let datatypes = self.datatypes.iter().flat_map(|(it, run)| std::iter::repeat_n(it, *run));
        self.pieces.iter().zip(datatypes).map(|(&[offset, count], datatype)| Memory {
            address: self.base.wrapping_add(offset),
            count,
            datatype: datatype.clone(),
        })
    }
}
