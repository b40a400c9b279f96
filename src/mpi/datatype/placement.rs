//! Where a datatype puts its values, for comparing a buffer with the program's variables.

use std::ops::ControlFlow;

use super::{Basic, Datatype, Family, Shape};

type Visitor<'a, A, B> = &'a mut dyn FnMut(isize, A, B) -> ControlFlow<()>;

impl Datatype {
    /// Visits each run of values of one predefined type in `count` of it, with its offset and its
    /// length, until told to stop. A pair is two runs.
    pub(crate) fn placed_runs(&self, count: usize, visit: Visitor<'_, Basic, usize>) {
        let _ = self.walk_runs(0, count, visit);
    }

    fn walk_runs(
        &self,
        origin: isize,
        count: usize,
        visit: Visitor<'_, Basic, usize>,
    ) -> ControlFlow<()> {
        match self.basic() {
            _ if count == 0 || self.size() == 0 => return ControlFlow::Continue(()),
            Some(basic)
                if self.is_contiguous(count) && !matches!(basic.family(), Family::Pair(..)) =>
            {
                let start = origin.wrapping_add(self.true_bounds()[0]);
                return visit(start, basic, count * self.size() / basic.size());
            }
            _ => {}
        }
        self.placed_blocks(origin, count)
            .try_for_each(|(origin, block)| block.of.walk_runs(origin, block.count, visit))
    }

    /// Visits each block in `count` of it that a displacement of its own has placed, until told to
    /// stop. It gives the offset of the block's first value, and the bounds of all its repetitions.
    ///
    /// A displacement may be the distance between two variables, and so may a stride that is taken
    /// only once. Any other stride stays within one.
    pub(crate) fn block_spans(
        &self,
        count: usize,
        visit: &mut dyn FnMut(isize, [isize; 2]) -> ControlFlow<()>,
    ) {
        let _ = self.walk_spans(0, count, [0, 0], visit);
    }

    /// `spread` is how far the repetitions around it reach, down and up.
    fn walk_spans(
        &self,
        origin: isize,
        count: usize,
        spread: [isize; 2],
        visit: &mut dyn FnMut(isize, [isize; 2]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if count == 0 || self.size() == 0 {
            return ControlFlow::Continue(());
        }
        let repeat = |[low, high]: [isize; 2], count: usize, stride: isize| {
            let last = (count as isize - 1).saturating_mul(stride);
            [low.saturating_add(last.min(0)), high.saturating_add(last.max(0))]
        };
        let spread = repeat(spread, count, self.extent());
        match &self.0.shape {
            Shape::Basic(basic) => {
                let end = origin.wrapping_add(basic.size() as isize);
                visit(origin, [origin.wrapping_add(spread[0]), end.saturating_add(spread[1])])
            }
            Shape::Strided { count, stride, block } => {
                let origin = origin.wrapping_add(block.offset);
                if *count == 2 && stride.unsigned_abs() > block.count * block.of.size() {
                    block.of.walk_spans(origin, block.count, spread, visit)?;
                    return block.of.walk_spans(
                        origin.wrapping_add(*stride),
                        block.count,
                        spread,
                        visit,
                    );
                }
                block.of.walk_spans(origin, block.count, repeat(spread, *count, *stride), visit)
            }
            Shape::Listed(blocks) => blocks.iter().try_for_each(|block| {
                block.of.walk_spans(origin.wrapping_add(block.offset), block.count, spread, visit)
            }),
        }
    }
}
