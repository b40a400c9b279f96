//! Communicators whose ranks form a grid.

mod dims;
mod folding;
mod grid;
mod placement;

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

pub use dims::dims_create;
#[cfg(feature = "cli")]
pub(crate) use dims::dims_of_least_spread;
pub(crate) use grid::Grid;

use super::{Comm, Neighbours};
use crate::error::{Error, Result};

/// A communicator whose ranks form a grid, numbered with the **first** axis fastest.
///
/// ```
/// let run = "bgl:4x2x2".parse::<midplane::Machine>()?.run(|world| {
///     let mut dims = [0, 0];
///     midplane::dims_create(world.size(), &mut dims)?;
///     let grid = world.cart(&dims, &[true, false], true)?.expect("every rank has a place");
///     let (west, east) = grid.shift(0, 1)?;
///     let mut theirs = [0];
///     grid.sendrecv_to(&[grid.coords()[0]], east, 0, &mut theirs, west, 0)?;
///     Ok((theirs[0] + 1) % 4 == grid.coords()[0])
/// })?;
/// assert_eq!(run.results(), [true; 16]);
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Cart {
    comm: Comm,
    grid: Grid,
    coords: Vec<usize>,
}

impl Comm {
    /// A grid with `dims` ranks along its axes, of which the `periodic` ones wrap round. This is
    /// a collective call, and ranks that the grid has no room for get `None`.
    ///
    /// With `reorder`, the ranks are renumbered so that neighbours in the grid are near on the
    /// machine: one hop apart wherever the grid can be laid or folded on it. Without, they keep
    /// their numbers.
    #[track_caller]
    pub fn cart(&self, dims: &[usize], periodic: &[bool], reorder: bool) -> Result<Option<Cart>> {
        let _call = self.enter("cart");
        let grid = Grid::new(dims, periodic, self.size())?;
        Ok(grid.lay(self, reorder)?.map(|comm| Cart::new(comm, grid)))
    }
}

impl Cart {
    fn new(comm: Comm, grid: Grid) -> Self {
        Self { coords: grid.coords(comm.rank()).collect(), comm, grid }
    }

    /// The number of ranks along each axis.
    pub fn dims(&self) -> &[usize] {
        &self.grid.dims
    }

    /// Whether each axis wraps round.
    pub fn periodic(&self) -> &[bool] {
        &self.grid.periodic
    }

    /// This rank's place along each axis.
    pub fn coords(&self) -> &[usize] {
        &self.coords
    }

    /// The place of `rank` along each axis.
    pub fn coords_of(&self, rank: usize) -> Result<Vec<usize>> {
        match self.size() {
            size if rank >= size => Err(Error::InvalidRank { call: "coords_of", rank, size }),
            _ => Ok(self.grid.coords(rank).collect()),
        }
    }

    /// The rank at `coords`, which wrap round on periodic axes. There is none beyond the edge of
    /// another axis, or unless there is one coordinate for each axis.
    pub fn rank_at(&self, coords: &[isize]) -> Option<usize> {
        self.grid.rank_at(coords)
    }

    /// This rank's source and destination when data moves `by` places along `axis`. Beyond the
    /// edge of an axis that does not wrap, there is none. Any receive takes the source as it is, and
    /// [`send_to`](Comm::send_to) and its relatives take the destination.
    pub fn shift(&self, axis: usize, by: isize) -> Result<(Option<usize>, Option<usize>)> {
        self.grid.shift(self.rank(), axis, by)
    }

    /// The line, plane or block through this rank that has the axes to `keep`. This is a
    /// collective call.
    #[track_caller]
    pub fn sub(&self, keep: &[bool]) -> Result<Cart> {
        let _call = self.enter("sub");
        self.grid.sub(self, keep).map(|(comm, grid)| Self::new(comm, grid))
    }

    pub(super) fn neighbours(&self) -> Rc<Neighbours> {
        self.grid.neighbours(self.rank(), 0..self.dims().len()).into()
    }
}

impl Deref for Cart {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl fmt::Debug for Cart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cart")
            .field("dims", &self.dims())
            .field("periodic", &self.periodic())
            .field("coords", &self.coords)
            .finish_non_exhaustive()
    }
}
