//! A grid of cells that is cut into a block for each rank, with the halos that a stencil reads.

mod boxes;
mod builder;
mod field;
mod halo;
mod plan;
#[cfg(feature = "ndarray")]
mod views;

use std::array::from_fn;
use std::fmt;

pub use boxes::Region;
pub use builder::GridBuilder;
pub use field::{Around, Field};
pub use halo::Halo;

use super::{Cart, Comm};

/// How a grid of `N` axes is cut among ranks, as one of them sees it. Its [`Field`]s hold the cells.
///
/// Each rank has one *block*, inside a *halo* of ghost cells that are copies of its neighbours'.
/// Coordinates are those of the whole grid, and in memory the **first** axis is fastest.
///
/// ```
/// use midplane::grid::Grid;
/// use midplane::{Machine, Work};
///
/// let run = "bgl:3x1x1".parse::<Machine>()?.run(|world| {
///     let grid = Grid::builder([7]).periodic([true]).build(world)?;
///     let mut row = grid.field(|[x]| u32::from(x == 0));
///     for _ in 0..3 {
///         row.update(Work::flops(1.0), |u| u[[-1]] + u[[0]])?;
///     }
///     row.gather(0)
/// })?;
/// assert_eq!(run.results()[0], Some(vec![1, 3, 3, 1, 0, 0, 0]));
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Grid<'c, const N: usize> {
    comm: &'c Comm,
    /// A rank with no block has none.
    cart: Option<Cart>,
    shape: Shape<N>,
    blocks: [usize; N],
    /// This rank's place among the blocks.
    at: [usize; N],
    region: Region<N>,
}

/// What the user says of a grid, however it is cut.
#[derive(Clone, Copy, Debug)]
struct Shape<const N: usize> {
    cells: [usize; N],
    halo: [usize; N],
    has_corners: bool,
    periodic: [bool; N],
}

impl<const N: usize> Grid<'_, N> {
    /// Begins a grid with that many cells along each axis. Unless it is told otherwise, its halo is
    /// one cell wide and has no corners, and its edges are fixed.
    pub fn builder(cells: [usize; N]) -> GridBuilder<N> {
        GridBuilder::new(Shape { cells, halo: [1; N], has_corners: false, periodic: [false; N] })
    }

    /// The cells along each axis of the whole grid.
    pub fn cells(&self) -> [usize; N] {
        self.shape.cells
    }

    /// The blocks along each axis. Their widths differ by at most one, and the wider come first.
    pub fn blocks(&self) -> [usize; N] {
        self.blocks
    }

    /// This rank's cells. There are none if there are fewer blocks than ranks, and it has no block.
    pub fn region(&self) -> Region<N> {
        self.region.clone()
    }

    /// This rank's cells that read no other block's, and so can be updated during an exchange.
    pub fn inner(&self) -> Region<N> {
        from_fn(|axis| {
            let (own, at) = (&self.region[axis], self.at[axis]);
            let depth = |has_neighbour: bool| match has_neighbour || self.shape.periodic[axis] {
                true => self.shape.halo[axis],
                false => 0,
            };
            let start = (own.start + depth(at > 0)).min(own.end);
            start..own.end.saturating_sub(depth(at + 1 < self.blocks[axis])).max(start)
        })
    }

    /// This rank's other cells, in regions that do not overlap.
    pub fn border(&self) -> Vec<Region<N>> {
        let (inner, mut rest, mut border) = (self.inner(), self.region(), Vec::new());
        // The first axis comes last, so that the other slabs have whole rows.
        for axis in (0..N).rev() {
            let (own, inner) = (&self.region[axis], &inner[axis]);
            for slab in [own.start..inner.start, inner.end..own.end] {
                rest[axis] = slab;
                border.extend((boxes::volume(&rest) > 0).then(|| rest.clone()));
            }
            rest[axis] = inner.clone();
        }
        border
    }

    /// The lengths of this rank's block with its halo on both sides, as it lies in memory.
    pub fn padded(&self) -> [usize; N] {
        let length = |axis: usize| self.region[axis].len() + 2 * self.shape.halo[axis];
        if self.cart.is_some() { from_fn(length) } else { [0; N] }
    }

    /// The ranks that have a block, if this one has. The exchanges send their messages on it, so
    /// [`dup`](Comm::dup) it for messages of your own.
    pub fn cart(&self) -> Option<&Cart> {
        self.cart.as_ref()
    }
}

impl<const N: usize> fmt::Debug for Grid<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grid")
            .field("cells", &self.shape.cells)
            .field("blocks", &self.blocks)
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}
