//! Chooses a cut that suits the machine's shape, and says where a checkpoint's blocks lie.

use std::ops::Range;

/// A grid cut into `blocks` along each axis. No block is empty, and widths differ by at most one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decomposition {
    pub grid: [usize; 3],
    pub blocks: [usize; 3],
}

impl Decomposition {
    /// The cut that promises the shortest step for at most `ranks` ranks.
    ///
    /// A cut with the machine's own shape keeps neighbours one hop apart, and one that uses every
    /// rank is what users expect, so each wins unless it is clearly worse.
    pub fn choose(grid: [usize; 3], ranks: usize, machine: Option<[usize; 3]>) -> Self {
        let mut best = (f64::INFINITY, Self { grid, blocks: [1; 3] });
        let mut consider = |blocks: [usize; 3], penalty: f64| {
            let decomposition = Self { grid, blocks };
            if (0..3).all(|axis| blocks[axis] <= grid[axis])
                && decomposition.cost() * penalty < best.0
            {
                best = (decomposition.cost() * penalty, decomposition);
            }
        };
        if let Some(shape) = machine {
            let ranks_a_node = (ranks / shape.iter().product::<usize>()).max(1);
            for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
                for shared in (0..3).rev() {
                    let mut blocks = order.map(|axis| shape[axis]);
                    blocks[shared] *= ranks_a_node;
                    if blocks.iter().product::<usize>() == ranks {
                        consider(blocks, 1.0);
                    }
                }
            }
        }
        for x in 1..=ranks.min(grid[0]) {
            for y in 1..=(ranks / x).min(grid[1]) {
                let z = (ranks / (x * y)).min(grid[2]);
                consider([x, y, z], if x * y * z == ranks { 1.25 } else { 1.5 });
            }
        }
        best.1
    }

    /// The cells of the largest block and of its faces, which weigh more as they cross a link.
    fn cost(&self) -> f64 {
        let widths = [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.blocks[axis]) as f64);
        let volume: f64 = widths.iter().product();
        let faces = |axis: usize| (self.blocks[axis] - 1).min(2) as f64 * volume / widths[axis];
        volume + (0..3).map(faces).sum::<f64>()
    }

    /// How many ranks get a block.
    pub fn ranks(&self) -> usize {
        self.blocks.iter().product()
    }

    /// The cells along `axis` of the blocks at that coordinate.
    pub fn span(&self, axis: usize, block: usize) -> Range<usize> {
        let (cells, blocks) = (self.grid[axis], self.blocks[axis]);
        let start = |block: usize| block * (cells / blocks) + block.min(cells % blocks);
        start(block)..start(block + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_takes_the_shape_of_the_machine_when_the_grid_allows() {
        let cut = |grid, shape: [usize; 3]| {
            Decomposition::choose(grid, shape.iter().product(), Some(shape)).blocks
        };
        assert_eq!(cut([128; 3], [8, 8, 8]), [8, 8, 8]);
        assert_eq!(cut([256; 3], [64, 32, 32]), [64, 32, 32]);
        assert_eq!(cut([100, 90, 77], [4, 4, 4]), [4, 4, 4]);
        assert_eq!(cut([1024, 1024, 1], [8, 8, 8]), [16, 32, 1]);
        assert_eq!(cut([1, 1, 1], [8, 8, 8]), [1, 1, 1]);
    }

    #[test]
    fn blocks_tile_the_grid_and_none_is_empty() {
        for ranks in 1..70 {
            let decomposition = Decomposition::choose([13, 2, 5], ranks, None);
            assert!(decomposition.ranks() <= ranks);
            for axis in 0..3 {
                let spans =
                    (0..decomposition.blocks[axis]).map(|block| decomposition.span(axis, block));
                assert!(spans.clone().all(|span| !span.is_empty()));
                assert!(spans.flatten().eq(0..decomposition.grid[axis]));
            }
        }
    }
}
