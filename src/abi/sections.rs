//! Buffers that are sections of Fortran arrays, with gaps (MPI 4.1, section 19.1.12).
//!
//! A stub of the module `mpi_f08` describes such a section just before its call, and passes an
//! address that stands for it. That lies where no memory can be, and has room for an offset. So all
//! entries take sections, and count displacements in them as in any buffer.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::call::{Call, entries};
use super::error::{CallError, Class, Outcome};
use super::pointers::{Address, Ptr, count};
use crate::mpi::{Datatype, Memory, Section};

/// Such an address has these top two bits, then the section's number, and then a signed offset.
const MARK: usize = 0b10 << 62;
const OFFSET_BITS: u32 = 48;
const NUMBERS: usize = 1 << (62 - OFFSET_BITS);
const NO_OFFSET: usize = 1 << (OFFSET_BITS - 1);
/// A call has two sections at most, but other threads may describe theirs before it begins.
const MOST_KEPT: usize = 256;

/// The sections that a rank has described of late, the newest last.
#[derive(Default)]
pub(super) struct Sections {
    recent: RefCell<VecDeque<(usize, Address, Section)>>,
    described: Cell<usize>,
}

impl Address {
    #[inline(always)]
    pub(super) fn is_section(self) -> bool {
        self.value() >> 62 == MARK >> 62
    }
}

impl Call<'_> {
    /// [`Address::memory`], for a buffer that may be a section. The result then has a count of 1
    /// and a datatype of its own, with the same values in the same order.
    ///
    /// # Safety
    /// As for [`Address::memory`].
    #[inline(always)]
    pub(super) unsafe fn buffer(
        &self,
        start: Address,
        count: usize,
        of: Datatype,
    ) -> Outcome<Memory> {
        if start.is_section() {
            self.section(start, count, of)
        } else {
            start.memory(self, count, of)
        }
    }

    /// # Safety
    /// As for [`Address::memory`].
    #[cold]
    unsafe fn section(&self, start: Address, count: usize, datatype: Datatype) -> Outcome<Memory> {
        let number = (start.value() >> OFFSET_BITS) % NUMBERS;
        let offset = (start.value() % (1 << OFFSET_BITS)) as isize - NO_OFFSET as isize;
        let recent = self.rank.sections.recent.borrow();
        let Some((_, base, section)) = recent.iter().rfind(|known| known.0 == number) else {
            return Class::Buffer.fail("the buffer's address is not valid");
        };
        if count == 0 {
            return base.memory(self, 0, datatype);
        }
        let selected = section.select(offset, count, &datatype);
        base.memory(
            self,
            1,
            selected.map_err(|error| CallError::from(error).with_class(Class::Buffer))?,
        )
    }
}

entries! {
    // Each axis is a length and a stride in bytes.
    fn MPIX_Array_section(
        call, base: Address, element_size: i64, rank: i32, axes: Ptr<[i64; 2]>, result: Ptr<usize>,
    ) anytime {
        let axes = axes.read(count(rank, "the rank")?)?.into_iter();
        let axes = axes.map(|[length, stride]| (length as usize, stride as isize));
        let section = Section::new(count(element_size, "the size")?, axes);
        let Sections { recent, described } = &call.rank.sections;
        let (number, mut recent) = (described.replace((described.get() + 1) % NUMBERS), recent.borrow_mut());
        if recent.len() == MOST_KEPT {
            recent.pop_front();
        }
        recent.push_back((number, base, section));
        result.set(MARK | number << OFFSET_BITS | NO_OFFSET)
    }
}
