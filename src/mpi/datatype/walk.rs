//! Traversing a datatype's bytes and values, in the order of its type map.

use std::ops::ControlFlow;

use super::{Basic, Block, Datatype, Shape};

impl Datatype {
    /// Visits each contiguous segment of `count` of it, as an offset and a length, until told to
    /// stop. Segments that touch are not always joined.
    pub(crate) fn segments(
        &self,
        count: usize,
        mut visit: impl FnMut(isize, usize) -> ControlFlow<()>,
    ) {
        let _ = self.walk(0, count, &mut visit);
    }

    fn walk(
        &self,
        origin: isize,
        count: usize,
        visit: &mut impl FnMut(isize, usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if count == 0 || self.size() == 0 {
            return ControlFlow::Continue(());
        }
        let (start, size) = (self.true_bounds()[0], self.size());
        if self.is_contiguous(count) {
            return visit(origin.wrapping_add(start), count * size);
        }
        if self.0.dense {
            let mut origins = self.origins(origin, count);
            return origins.try_for_each(|origin| visit(origin.wrapping_add(start), size));
        }
        self.placed_blocks(origin, count)
            .try_for_each(|(origin, block)| block.of.walk(origin, block.count, visit))
    }

    /// Where each of `count` of it begins, if the first begins at `origin`.
    fn origins(&self, origin: isize, count: usize) -> impl Iterator<Item = isize> {
        let extent = self.extent();
        (0..count as isize).map(move |index| origin.wrapping_add(index.wrapping_mul(extent)))
    }

    /// The blocks that `count` of it are made of, each with where it begins.
    pub(super) fn placed_blocks(
        &self,
        origin: isize,
        count: usize,
    ) -> impl Iterator<Item = (isize, &Block)> {
        let (copies, stride, blocks) = self.0.shape.parts();
        self.origins(origin, count)
            .flat_map(move |origin| {
                (0..copies as isize).map(move |copy| origin.wrapping_add(copy * stride))
            })
            .flat_map(|origin| blocks.iter().map(move |it| (origin.wrapping_add(it.offset), it)))
    }

    /// Visits each run of values of one predefined type, with their number. A pair is two runs.
    pub(super) fn runs(
        &self,
        count: usize,
        visit: &mut impl FnMut(Basic, usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match self.basic() {
            _ if self.size() == 0 || count == 0 => return ControlFlow::Continue(()),
            Some(basic) if basic.size() * self.0.values == self.size() => {
                return visit(basic, count * self.0.values);
            }
            _ => {}
        }
        let (copies, _, blocks) = self.0.shape.parts();
        if let [only] = blocks {
            return only.of.runs(count * copies * only.count, visit);
        }
        (0..count).try_for_each(|_| blocks.iter().try_for_each(|it| it.of.runs(it.count, visit)))
    }

    /// How many predefined values the first `bytes` of a message of it hold, unless they end
    /// inside one. It is `MPI_Get_elements` (MPI 4.1, section 5.1.11).
    pub(crate) fn values_in(&self, bytes: usize) -> Option<usize> {
        let Some(whole) = bytes.checked_div(self.size()) else { return (bytes == 0).then_some(0) };
        let (mut values, mut left) = (whole * self.0.values, bytes % self.size());
        let (copies, _, blocks) = self.0.shape.parts();
        for block in blocks {
            let taken = left.min(copies * block.count * block.of.size());
            values += block.of.values_in(taken)?;
            left -= taken;
        }
        (left == 0).then_some(values)
    }

    /// The bytes that the first `values` predefined values of a message of it take.
    pub(crate) fn bytes_of(&self, values: usize) -> usize {
        let Some(whole) = values.checked_div(self.0.values) else { return 0 };
        let (mut bytes, mut left) = (whole.saturating_mul(self.size()), values % self.0.values);
        if matches!(self.0.shape, Shape::Basic(_)) {
            return bytes;
        }
        let (copies, _, blocks) = self.0.shape.parts();
        for block in blocks {
            let taken = left.min(copies * block.count * block.of.0.values);
            bytes = bytes.saturating_add(block.of.bytes_of(taken));
            left -= taken;
        }
        bytes
    }
}
