//! The part of a file that a rank sees: a filetype, repeated from a displacement on (MPI 4.1,
//! section 14.3).

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};

use crate::error::{Error, Result};
use crate::mpi::Datatype;

pub(crate) struct View {
    pub displacement: u64,
    /// The bytes of the elementary datatype, which is the unit of MPI's offsets and pointers.
    pub(super) etype_size: u64,
    /// Whether values are stored in the representation "external32" (MPI 4.1, section 14.5.2).
    pub(super) is_external32: bool,
    /// No view has been set, so the rank sees every byte.
    pub(super) is_default: bool,
    /// The bytes that one filetype shows, and the bytes from one filetype to the next.
    size: u64,
    extent: u64,
    /// The filetype's runs of bytes, each with the number of bytes that it shows before them.
    runs: Vec<(u64, Range<u64>)>,
}

impl View {
    pub(super) fn whole_file() -> Self {
        Self {
            displacement: 0,
            etype_size: 1,
            is_external32: false,
            is_default: true,
            size: 1,
            extent: 1,
            runs: vec![(0, 0..1)],
        }
    }

    /// A view whose etype is a byte. Runs may overlap only in a view that never `writes`.
    pub(in crate::mpi) fn new(
        displacement: u64,
        filetype: &Datatype,
        writes: bool,
    ) -> Result<Self> {
        let (mut runs, mut size) = (Vec::<(u64, Range<u64>)>::new(), 0);
        let mut is_ordered = filetype.size() == 0 || filetype.extent() > 0;
        filetype.segments(1, |offset, length| {
            let (start, length) = (offset as u64, length as u64);
            let least =
                runs.last().map_or(0, |(_, last)| if writes { last.end } else { last.start });
            is_ordered &= offset >= 0 && least <= start;
            match runs.last_mut() {
                Some((_, last)) if last.end == start => last.end += length,
                _ => runs.push((size, start..start.saturating_add(length))),
            }
            size += length;
            if is_ordered { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if !is_ordered {
            let message = "a view's datatype goes backwards; its extent must be positive, and its \
                           offsets must rise from 0 or more, with no overlap if the file is written";
            return Err(Error::File { kind: ErrorKind::InvalidInput, message: message.to_owned() });
        }
        let extent = filetype.extent() as u64;
        Ok(Self { displacement, size, extent, runs, is_default: false, ..Self::whole_file() })
    }

    /// An offset in etypes, in bytes of the view.
    pub(super) fn bytes_in(&self, etypes: u64) -> Result<u64> {
        etypes.checked_mul(self.etype_size).ok_or_else(too_far)
    }

    /// The byte of the file at an offset in etypes (MPI 4.1, section 14.4.3).
    pub(crate) fn byte_offset(&self, etypes: u64) -> Result<u64> {
        self.locate(self.bytes_in(etypes)?)
    }

    /// The extent that a datatype has in the file (MPI 4.1, section 14.5.1).
    pub(crate) fn extent_of(&self, datatype: &Datatype) -> Result<isize> {
        match self.is_external32 {
            true => Ok(datatype.external_layout()?.extent()),
            false => Ok(datatype.extent()),
        }
    }

    /// Where in the file the byte at `position` of the view is.
    pub(super) fn locate(&self, position: u64) -> Result<u64> {
        Ok(self.extents(position, 1)?.first().map_or(self.displacement, |first| first.start))
    }

    /// The runs of the file that hold `length` bytes of the view, from `position` on.
    pub(super) fn extents(&self, position: u64, length: usize) -> Result<Vec<Range<u64>>> {
        let (mut extents, mut left) = (Vec::<Range<u64>>::new(), length as u64);
        if self.size == 0 {
            return Ok(extents);
        }
        let (mut copy, mut within) = (position / self.size, position % self.size);
        let mut index = self.runs.partition_point(|run| run.0 <= within) - 1;
        let has_no_gap = self.runs.len() == 1 && self.size == self.extent;
        while left > 0 {
            let (before, run) = &self.runs[index];
            let first = run.start + (within - before);
            let taken = if has_no_gap { left } else { left.min(run.end - first) };
            let start = u128::from(copy) * u128::from(self.extent)
                + u128::from(self.displacement)
                + u128::from(first);
            let end = i64::try_from(start + u128::from(taken)).map_err(|_| too_far())? as u64;
            match extents.last_mut() {
                Some(last) if last.end == end - taken => last.end = end,
                _ => extents.push(end - taken..end),
            }
            (left, within, index) = (left - taken, within + taken, index + 1);
            if index == self.runs.len() {
                (copy, within, index) = (copy + 1, 0, 0);
            }
        }
        Ok(extents)
    }

    /// How many bytes it shows of a file of `length` bytes.
    pub(super) fn visible_bytes(&self, length: u64) -> u64 {
        let Some(reach) = self.runs.iter().map(|(_, run)| run.end).max() else { return 0 };
        let length = length.saturating_sub(self.displacement);
        let whole = length.checked_sub(reach).map_or(0, |spare| spare / self.extent + 1);
        let shown = |copy: u64| -> u64 {
            let left = length.saturating_sub(copy.saturating_mul(self.extent));
            self.runs.iter().map(|(_, run)| left.clamp(run.start, run.end) - run.start).sum()
        };
        whole * self.size + (whole..).map(shown).take_while(|&bytes| bytes > 0).sum::<u64>()
    }
}

fn too_far() -> Error {
    let message = "the offset is beyond the largest that a file can have".to_owned();
    Error::File { kind: ErrorKind::FileTooLarge, message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_agrees_with_a_list_of_the_bytes_that_it_shows() {
        let blocks = Datatype::of::<u8>().indexed([(1, 2), (3, 1), (6, 3)]).unwrap();
        let view = View::new(5, &blocks.resized(0, 11).unwrap(), true).unwrap();
        let shown: Vec<u64> =
            (0..6).flat_map(|copy| [1, 2, 3, 6, 7, 8].map(|byte| 5 + 11 * copy + byte)).collect();
        for (position, length) in (0..14).flat_map(|at| (0..20).map(move |length| (at, length))) {
            let found: Vec<u64> =
                view.extents(position as u64, length).unwrap().into_iter().flatten().collect();
            assert_eq!(found, shown[position..][..length]);
        }
        for length in 0..60 {
            assert_eq!(view.visible_bytes(length), shown.partition_point(|&at| at < length) as u64);
        }
    }
}
