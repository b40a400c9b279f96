//! The cells of a grid: one rank's block, inside its halo.

use std::array::from_fn;
use std::cell::RefCell;
use std::fmt;
use std::ops::{Index, IndexMut};

use super::boxes::{self, Region, corners, points, volume};
use super::{Grid, Halo, Shape};
use crate::error::Result;
use crate::mpi::{Element, Work};

/// A value in each cell of a [`Grid`]. A rank holds its own block, and indexes that by the
/// coordinates of the whole grid.
///
/// All ranks must exchange and update a grid's fields in the same order.
pub struct Field<'g, T, const N: usize> {
    pub(super) grid: &'g Grid<'g, N>,
    pub(super) cells: Vec<T>,
    /// Where an update writes. It has the same fixed edges as `cells`, or else is empty.
    next: Vec<T>,
    /// It is borrowed while the user's code reads the field during an exchange.
    halo: RefCell<Halo<'g, T, N>>,
    /// Whether an exchange has filled the ghosts since the last update.
    has_ghosts: bool,
}

impl<const N: usize> Grid<'_, N> {
    /// A field in which each of this rank's cells has the `value` of its coordinates. Its fixed
    /// edges are zero.
    pub fn field<T: Element>(&self, mut value: impl FnMut([usize; N]) -> T) -> Field<'_, T, N> {
        let mut cells = bytemuck::zeroed_vec(self.padded().iter().product());
        for (at, index) in self.own_cells() {
            cells[index] = value(at);
        }
        Field {
            grid: self,
            cells,
            next: Vec::new(),
            halo: Halo::new(self).into(),
            has_ghosts: false,
        }
    }

    /// Each of this rank's cells, with its place in the padded block.
    fn own_cells(&self) -> impl Iterator<Item = ([usize; N], usize)> {
        let rows = corners(self.region(), 1).map(|first| (first, self.place(first)));
        rows.flat_map(|(mut at, index)| {
            self.region[0].clone().zip(index..).map(move |(x, index)| {
                at[0] = x;
                (at, index)
            })
        })
    }

    /// Where one of this rank's cells is in the padded block.
    #[inline]
    #[track_caller]
    fn place(&self, at: [usize; N]) -> usize {
        let region = &self.region;
        assert!(boxes::contains(region, at), "the cell {at:?} is not in this rank's {region:?}");
        let local = from_fn(|axis| at[axis] - region[axis].start + self.shape.halo[axis]);
        boxes::index(self.padded(), local)
    }

    /// This rank's cells, in the coordinates of the padded block.
    pub(super) fn own_in_padded(&self) -> Region<N> {
        let start = |axis| if self.cart.is_some() { self.shape.halo[axis] } else { 0 };
        from_fn(|axis| start(axis)..start(axis) + self.region[axis].len())
    }
}

impl<T: Element, const N: usize> Field<'_, T, N> {
    /// Gives each ghost beyond a fixed edge the `value` of its coordinates, which it then keeps.
    /// Along that axis they are negative, or at least the number of cells.
    pub fn set_edges(&mut self, mut value: impl FnMut([isize; N]) -> T) {
        let grid = self.grid;
        let Shape { cells, halo, periodic, .. } = grid.shape;
        for (local, cell) in points(grid.padded().map(|length| 0..length)).zip(self.as_mut_slice())
        {
            let at = from_fn(|axis| {
                let at = (grid.region[axis].start + local[axis]) as isize - halo[axis] as isize;
                if periodic[axis] { at.rem_euclid(cells[axis] as isize) } else { at }
            });
            if (0..N).any(|axis| !(0..cells[axis] as isize).contains(&at[axis])) {
                *cell = value(at);
            }
        }
    }

    /// One step of a stencil: each cell becomes what `stencil` makes of the old cells around it.
    ///
    /// The halo is exchanged while the inner cells are computed. `work` is the cost of one cell.
    #[track_caller]
    pub fn update(
        &mut self,
        work: impl Into<Work>,
        mut stencil: impl FnMut(Around<'_, T, N>) -> T,
    ) -> Result<()> {
        let (grid, work, mut next) = (self.grid, work.into(), std::mem::take(&mut self.next));
        if next.is_empty() {
            next.clone_from(&self.cells);
        }
        let mut sweep = |field: &Self, regions: &[Region<N>]| {
            grid.comm.compute(work.times(regions.iter().map(volume).sum()), || {
                regions.iter().for_each(|region| field.sweep(region, &mut next, &mut stencil));
            });
        };
        self.exchange_while(|field| sweep(field, &[grid.inner()]))?;
        sweep(self, &grid.border());
        self.next = std::mem::replace(&mut self.cells, next);
        self.has_ghosts = false;
        Ok(())
    }

    fn sweep(
        &self,
        region: &Region<N>,
        next: &mut [T],
        stencil: &mut impl FnMut(Around<'_, T, N>) -> T,
    ) {
        for first in corners(region.clone(), 1) {
            let mut around = self.centred_on(first);
            for cell in &mut next[around.index..][..region[0].len()] {
                *cell = stencil(around);
                around.index += 1;
                around.at[0] += 1;
            }
        }
    }

    /// Fills the halo from the neighbours' cells.
    #[track_caller]
    pub fn exchange(&mut self) -> Result<()> {
        self.exchange_while(|_| ())
    }

    /// Fills the halo, and calls `meanwhile` while the cells travel. That can read around the
    /// [inner](Grid::inner) cells, and exchange other fields.
    #[track_caller]
    pub fn exchange_while<R>(&mut self, meanwhile: impl FnOnce(&Self) -> R) -> Result<R> {
        self.has_ghosts = false;
        let (comm, mut halo) = (self.grid.comm, self.halo.borrow_mut());
        let copying = Work::default().bytes(halo.copied_bytes() / 2.0);
        comm.compute(copying, || halo.pack(&self.cells, ..));
        let result = comm.region("halo", || halo.exchange(|| meanwhile(self)))?;
        comm.compute(copying, || halo.unpack(&mut self.cells, ..));
        self.has_ghosts = true;
        Ok(result)
    }

    /// The cells around one of this rank's. Ghosts are as the last exchange left them.
    ///
    /// # Panics
    /// If the cell is another rank's; or if it is not an inner one, and there has been no exchange
    /// since the field was made or updated.
    #[inline]
    #[track_caller]
    pub fn around(&self, at: [usize; N]) -> Around<'_, T, N> {
        let around = self.centred_on(at);
        assert!(
            self.has_ghosts || boxes::contains(&self.grid.inner(), at),
            "the cell {at:?} has ghosts around it that are not filled; exchange the field first"
        );
        around
    }

    #[inline]
    #[track_caller]
    fn centred_on(&self, at: [usize; N]) -> Around<'_, T, N> {
        let (Shape { halo, has_corners, .. }, padded) = (self.grid.shape, self.grid.padded());
        Around { cells: &self.cells, index: self.grid.place(at), at, padded, halo, has_corners }
    }

    /// This rank's cells with their coordinates, in the order of memory.
    pub fn iter(&self) -> impl Iterator<Item = ([usize; N], T)> {
        self.grid.own_cells().map(|(at, index)| (at, self.cells[index]))
    }

    /// The block with its halo: an array of [`Grid::padded`], with the first axis fastest.
    pub fn as_slice(&self) -> &[T] {
        &self.cells
    }

    /// The block with its halo, to change.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        self.next.clear();
        &mut self.cells
    }

    /// Gives the whole field, with the first axis fastest, to the rank `root` of the communicator
    /// that the grid was built on. This is a collective call on that.
    #[track_caller]
    pub fn gather(&self, root: usize) -> Result<Option<Vec<T>>> {
        let (grid, comm) = (self.grid, self.grid.comm);
        let _call = comm.enter("gather");
        let is_root = comm.rank() == root;
        let mut bounds = vec![[[0; 2]; N]; if is_root { comm.size() } else { 0 }];
        comm.gather(&[grid.region().map(|span| [span.start, span.end])], &mut bounds, root)?;
        let regions = || bounds.iter().map(|bounds| bounds.map(|[start, end]| start..end));
        let counts: Vec<_> = regions().map(|region| volume(&region)).collect();

        let mut own = bytemuck::zeroed_vec(volume(&grid.region));
        boxes::pack((&self.cells, grid.padded()), grid.own_in_padded(), &mut own);
        let mut blocks = bytemuck::zeroed_vec(counts.iter().sum());
        comm.gatherv(&own, &mut blocks, &counts, root)?;
        let (mut whole, mut rest) = (bytemuck::zeroed_vec(blocks.len()), &blocks[..]);
        for (region, &count) in regions().zip(&counts) {
            let block = rest.split_off(..count).expect("the counts add up to the whole");
            boxes::unpack((&mut whole, grid.cells()), region, block);
        }
        Ok(is_root.then_some(whole))
    }
}

/// One of this rank's cells, by its coordinates in the whole grid. It panics on another rank's.
impl<T, const N: usize> Index<[usize; N]> for Field<'_, T, N> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: [usize; N]) -> &T {
        &self.cells[self.grid.place(at)]
    }
}

impl<T, const N: usize> IndexMut<[usize; N]> for Field<'_, T, N> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: [usize; N]) -> &mut T {
        &mut self.cells[self.grid.place(at)]
    }
}

impl<T, const N: usize> fmt::Debug for Field<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Field").field("grid", self.grid).finish_non_exhaustive()
    }
}

/// The cells around one, by their offsets from it: `u[[0, 0]]` is the cell, and `u[[-1, 0]]` the one
/// before it along the first axis.
///
/// It panics on an offset that the grid's halo does not cover.
#[derive(Clone, Copy)]
pub struct Around<'a, T, const N: usize> {
    cells: &'a [T],
    index: usize,
    at: [usize; N],
    padded: [usize; N],
    halo: [usize; N],
    has_corners: bool,
}

impl<T, const N: usize> Around<'_, T, N> {
    /// The coordinates of the cell in the middle.
    #[inline]
    pub fn at(&self) -> [usize; N] {
        self.at
    }
}

impl<T, const N: usize> Index<[isize; N]> for Around<'_, T, N> {
    type Output = T;

    /// Inlined, the checks of a constant offset leave the loop over a row.
    #[inline(always)]
    #[track_caller]
    fn index(&self, offset: [isize; N]) -> &T {
        let (mut distance, mut crossed) = (0, 0);
        for axis in (0..N).rev() {
            if offset[axis].unsigned_abs() > self.halo[axis] {
                outside(offset, "is beyond the halo; widen that with `halo`");
            }
            distance = distance * self.padded[axis] as isize + offset[axis];
            crossed += usize::from(offset[axis] != 0);
        }
        if crossed > 1 && !self.has_corners {
            outside(offset, "is diagonal; build the grid with `corners(true)`");
        }
        &self.cells[self.index.wrapping_add_signed(distance)]
    }
}

#[cold]
#[track_caller]
fn outside<const N: usize>(offset: [isize; N], why: &str) -> ! {
    panic!("the offset {offset:?} {why}")
}

impl<T, const N: usize> fmt::Debug for Around<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Around").field("at", &self.at).finish_non_exhaustive()
    }
}
