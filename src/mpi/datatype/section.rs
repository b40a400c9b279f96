//! Sections of Fortran arrays as buffers. A count and a datatype describe a section as if its
//! elements lay one after another (MPI 4.1, section 19.1.12). Here they become one datatype that
//! says where the values really are, so the section is never copied for the call's sake.

use super::{Basic, Datatype, Family};
use crate::error::{Error, Result};

/// The shape of a section, which starts at offset 0.
pub(crate) struct Section {
    /// The bytes that lie together with no gap.
    run: usize,
    /// How often each axis repeats those before it, and how many bytes apart.
    axes: Vec<(usize, isize)>,
}

/// The blocks of a structure: offsets, counts and types.
type Blocks = Vec<(isize, usize, Datatype)>;

fn refuse<T>(problem: String) -> Result<T> {
    Err(Error::InvalidArgument { call: "an array section", problem })
}

impl Section {
    /// Each of `axes`, the fastest first, is a length and a stride in bytes.
    pub(crate) fn new(element_size: usize, axes: impl Iterator<Item = (usize, isize)>) -> Self {
        let mut section = Self { run: element_size, axes: Vec::new() };
        for (length, stride) in axes.filter(|axis| axis.0 != 1) {
            match section.axes.is_empty() && stride == section.run as isize {
                true => section.run *= length,
                false => section.axes.push((length, stride)),
            }
        }
        section
    }

    /// The bytes of the elements along its first `axes`.
    fn size(&self, axes: usize) -> usize {
        self.run * self.axes[..axes].iter().map(|axis| axis.0).product::<usize>()
    }

    /// Where `count` of `datatype` are that start `offset` bytes into its elements.
    pub(crate) fn select(
        &self,
        offset: isize,
        count: usize,
        datatype: &Datatype,
    ) -> Result<Datatype> {
        let size = self.size(self.axes.len());
        let is_inside = |end: isize| end.checked_add(offset).is_some_and(|it| it as usize <= size);
        if !datatype.span(count).is_some_and(|ends| ends.into_iter().all(is_inside)) {
            return refuse(format!(
                "the count reaches beyond the {size} bytes of the array section"
            ));
        }
        let mut blocks = Vec::new();
        self.add_values(offset, count, datatype, &mut blocks)?;
        Datatype::structure(blocks)
    }

    fn add_values(
        &self,
        offset: isize,
        count: usize,
        of: &Datatype,
        to: &mut Blocks,
    ) -> Result<()> {
        if count == 0 || of.size() == 0 {
            return Ok(());
        }
        let start = (offset + of.true_bounds()[0]) as usize;
        // The two values of a pair may lie on both sides of a gap.
        let is_whole = |basic: &Basic| {
            !matches!(basic.family(), Family::Pair(..))
                || [start, self.run].iter().all(|it| it.is_multiple_of(basic.size()))
                    && Datatype::predefined(*basic).is_contiguous(2)
        };
        if let Some(basic) = of.basic().filter(is_whole).filter(|_| of.is_contiguous(count)) {
            return self.add_range(
                self.axes.len(),
                0,
                [start, start + count * of.size()],
                basic,
                to,
            );
        }
        let (copies, stride, parts) = of.0.shape.parts();
        for origin in (0..count as isize).map(|index| offset + index * of.extent()) {
            for origin in (0..copies as isize).map(|copy| origin + copy * stride) {
                for part in parts {
                    self.add_values(origin + part.offset, part.count, &part.of, to)?;
                }
            }
        }
        Ok(())
    }

    /// Adds a range of the bytes of the elements along the first `axes`, which start at `origin`. It
    /// is part of one row, then whole rows, and then part of another, so the blocks are few.
    fn add_range(
        &self,
        axes: usize,
        origin: isize,
        [mut start, end]: [usize; 2],
        basic: Basic,
        to: &mut Blocks,
    ) -> Result<()> {
        let Some(inner) = axes.checked_sub(1) else {
            let count = values_in(end - start, basic)?;
            to.push((origin + start as isize, count, Datatype::predefined(basic)));
            return Ok(());
        };
        let (size, stride) = (self.size(inner), self.axes[inner].1);
        while start < end {
            let (origin, within) = (origin + (start / size) as isize * stride, start % size);
            let rows = if within == 0 { (end - start) / size } else { 0 };
            let length = if rows > 0 { rows * size } else { (end - start).min(size - within) };
            if rows > 0 {
                to.push((origin, 1, self.row(inner, basic)?.strided(rows, 1, stride)?));
            } else {
                self.add_range(inner, origin, [within, within + length], basic, to)?;
            }
            start += length;
        }
        Ok(())
    }

    /// All the elements along the first `axes`, as values of `basic`.
    fn row(&self, axes: usize, basic: Basic) -> Result<Datatype> {
        let run = Datatype::predefined(basic).contiguous(values_in(self.run, basic)?)?;
        self.axes[..axes]
            .iter()
            .try_fold(run, |row, &(length, stride)| row.strided(length, 1, stride))
    }
}

fn values_in(bytes: usize, basic: Basic) -> Result<usize> {
    match bytes.is_multiple_of(basic.size()) {
        true => Ok(bytes / basic.size()),
        false => refuse(format!(
            "a gap in the array section cuts an {} in two; use the array's own type",
            basic.name()
        )),
    }
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use super::*;
    use crate::sim::hashed_random;

    fn bytes_of(datatype: &Datatype, count: usize) -> Vec<isize> {
        let mut bytes = Vec::new();
        datatype.segments(count, |offset, length| {
            bytes.extend(offset..offset + length as isize);
            ControlFlow::Continue(())
        });
        bytes
    }

    #[test]
    fn a_datatype_selects_the_bytes_of_a_section_that_it_would_of_a_copy() {
        let int = Datatype::predefined(Basic::Int);
        let types =
            [int.clone(), int.vector(2, 2, 3).unwrap(), Datatype::predefined(Basic::TwoInt)];
        let mut selected = 0;
        for case in 0..2000 {
            let pick = |what: u64, below: u64| (hashed_random(5, [case, what]) % below) as isize;
            let axes = [(0, 4), (2, 64), (4, 1024)].map(|(what, unit)| {
                (1 + pick(what, 5) as usize, [1, 2, -1][pick(what + 1, 3) as usize] * unit)
            });
            let places =
                axes.iter().fold(vec![0, 1, 2, 3], |row: Vec<isize>, &(length, stride)| {
                    (0..length as isize)
                        .flat_map(|at| row.iter().map(move |it| it + at * stride))
                        .collect()
                });
            let (offset, count) = (4 * pick(6, 9), 1 + pick(7, 20) as usize);
            let datatype = &types[pick(8, 3) as usize];
            let place = |byte: &isize| places.get((byte + offset) as usize).copied();
            let expected: Option<Vec<_>> = bytes_of(datatype, count).iter().map(place).collect();
            let found = Section::new(4, axes.into_iter()).select(offset, count, datatype).ok();
            selected += usize::from(found.is_some());
            assert_eq!(found.map(|found| bytes_of(&found, 1)), expected, "case {case}");
        }
        assert!(selected > 300, "{selected}");
    }
}
