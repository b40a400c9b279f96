//! The part of a file that a rank sees: a datatype, repeated from some byte on.

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};

use crate::error::{Error, Result};
use crate::mpi::Datatype;

pub(crate) struct View {
    pub displacement: u64,
    /// The bytes that one tile shows, and the bytes from one tile to the next.
    size: u64,
    extent: u64,
    /// A tile's runs of bytes, each with the number of bytes that it shows before them.
    runs: Vec<(u64, Range<u64>)>,
}

impl View {
    /// Runs may overlap only in a view that never `writes`.
    pub(crate) fn new(displacement: u64, tile: &Datatype, writes: bool) -> Result<Self> {
        let (mut runs, mut size) = (Vec::<(u64, Range<u64>)>::new(), 0);
        let mut is_ordered = tile.size() == 0 || tile.extent() > 0;
        tile.segments(1, |offset, length| {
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
        Ok(Self { displacement, size, extent: tile.extent() as u64, runs })
    }

    /// Where in the file the byte at `position` of the view is.
    pub(crate) fn place(&self, position: u64) -> Result<u64> {
        Ok(self.extents(position, 1)?.first().map_or(self.displacement, |first| first.start))
    }

    /// The runs of the file that hold `length` bytes of the view, from `position` on.
    pub(crate) fn extents(&self, position: u64, length: usize) -> Result<Vec<Range<u64>>> {
        let (mut extents, mut left) = (Vec::<Range<u64>>::new(), length as u64);
        if self.size == 0 {
            return Ok(extents);
        }
        let (mut tile, mut within) = (position / self.size, position % self.size);
        let mut index = self.runs.partition_point(|run| run.0 <= within) - 1;
        let has_no_gap = self.runs.len() == 1 && self.size == self.extent;
        while left > 0 {
            let (before, run) = &self.runs[index];
            let first = run.start + (within - before);
            let taken = if has_no_gap { left } else { left.min(run.end - first) };
            let start = u128::from(tile) * u128::from(self.extent)
                + u128::from(self.displacement)
                + u128::from(first);
            let end = i64::try_from(start + u128::from(taken)).map_err(|_| too_far())? as u64;
            match extents.last_mut() {
                Some(last) if last.end == end - taken => last.end = end,
                _ => extents.push(end - taken..end),
            }
            (left, within, index) = (left - taken, within + taken, index + 1);
            if index == self.runs.len() {
                (tile, within, index) = (tile + 1, 0, 0);
            }
        }
        Ok(extents)
    }

    /// How many bytes it shows of a file of `length` bytes.
    pub(crate) fn shown_of(&self, length: u64) -> u64 {
        let Some(reach) = self.runs.iter().map(|(_, run)| run.end).max() else { return 0 };
        let length = length.saturating_sub(self.displacement);
        let whole = length.checked_sub(reach).map_or(0, |spare| spare / self.extent + 1);
        let shown = |tile: u64| -> u64 {
            let left = length.saturating_sub(tile.saturating_mul(self.extent));
            self.runs.iter().map(|(_, run)| left.clamp(run.start, run.end) - run.start).sum()
        };
        whole * self.size + (whole..).map(shown).take_while(|&bytes| bytes > 0).sum::<u64>()
    }
}

pub(super) fn too_far() -> Error {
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
            (0..6).flat_map(|tile| [1, 2, 3, 6, 7, 8].map(|byte| 5 + 11 * tile + byte)).collect();
        for (position, length) in (0..14).flat_map(|at| (0..20).map(move |length| (at, length))) {
            let found: Vec<u64> =
                view.extents(position as u64, length).unwrap().into_iter().flatten().collect();
            assert_eq!(found, shown[position..][..length]);
        }
        for length in 0..60 {
            assert_eq!(view.shown_of(length), shown.partition_point(|&at| at < length) as u64);
        }
    }
}
