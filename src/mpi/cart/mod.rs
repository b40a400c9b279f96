//! Communicators whose ranks form a grid.

mod dims;
mod folding;
mod placement;

use std::fmt;
use std::ops::Deref;

pub use dims::dims_create;

use super::Comm;
use super::split::{Wish, by_colour};
use crate::engine::draw;
use crate::error::{Error, Result};

/// A communicator whose ranks form a grid, numbered with the **first** axis fastest.
///
/// ```
/// let run = "bgl:4x2x2".parse::<midplane::Machine>()?.run(|world| {
///     let mut dims = [0, 0];
///     midplane::dims_create(world.size(), &mut dims)?;
///     let grid = world.cart(&dims, &[true, false], true)?.expect("every rank has a place");
///     let (Some(west), Some(east)) = grid.shift(0, 1)? else { unreachable!("the axis wraps") };
///     let mut theirs = [0];
///     grid.sendrecv(&[grid.coords()[0]], east, 0, &mut theirs, west, 0)?;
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

/// The lengths of a grid's axes, and which of them wrap round.
struct Grid {
    dims: Vec<usize>,
    periodic: Vec<bool>,
}

impl Grid {
    fn size(&self) -> usize {
        self.dims.iter().product()
    }

    fn coords(&self, rank: usize) -> impl Iterator<Item = usize> {
        self.dims.iter().scan(rank, |rest, &length| {
            let coordinate = *rest % length;
            *rest /= length;
            Some(coordinate)
        })
    }

    /// A place along an axis, brought into the grid if the axis wraps.
    fn wrap(&self, axis: usize, place: i128) -> Option<usize> {
        let length = self.dims[axis] as i128;
        let inside = self.periodic[axis] || (0..length).contains(&place);
        inside.then(|| place.rem_euclid(length) as usize)
    }

    fn neighbour(&self, rank: usize, axis: usize, by: i128) -> Option<usize> {
        let stride: usize = self.dims[..axis].iter().product();
        let here = rank / stride % self.dims[axis];
        self.wrap(axis, here as i128 + by).map(|there| rank - here * stride + there * stride)
    }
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
        let refuse = |problem| Err(Error::InvalidArgument { call: "cart", problem });
        let (axes, flags, ranks) = (dims.len(), periodic.len(), self.size());
        if axes != flags {
            return refuse(format!("{axes} axes have {flags} periodic flags; give one for each"));
        }
        match dims.iter().fold(1, |size: usize, &length| size.saturating_mul(length)) {
            0 => {
                return refuse(format!(
                    "the grid {dims:?} has an empty axis; `dims_create` fills in zeros"
                ));
            }
            size if size > ranks => {
                return refuse(format!("the grid {dims:?} needs more than the {ranks} ranks here"));
            }
            _ => {}
        }
        let grid = Grid { dims: dims.to_vec(), periodic: periodic.to_vec() };
        let arguments =
            dims.iter().zip(periodic).fold(reorder.into(), |hash, (&length, &wraps)| {
                draw(hash, [length as u64, wraps.into()])
            });
        let comm = self.reorder("cart", arguments, || match reorder {
            true => placement::place(&grid, self.layout(), &self.group),
            false => (0..grid.size() as u32).collect(),
        })?;
        Ok(comm.map(|comm| Cart::new(comm, grid)))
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
        if coords.len() != self.coords.len() {
            return None;
        }
        coords.iter().enumerate().rev().try_fold(0, |rank, (axis, &place)| {
            Some(rank * self.grid.dims[axis] + self.grid.wrap(axis, place as i128)?)
        })
    }

    /// This rank's source and destination when data moves `by` places along `axis`. Beyond the
    /// edge of an axis that does not wrap, there is none.
    pub fn shift(&self, axis: usize, by: isize) -> Result<(Option<usize>, Option<usize>)> {
        let axes = self.coords.len();
        if axis >= axes {
            let problem = format!("there is no axis {axis}; this grid has {axes}, counted from 0");
            return Err(Error::InvalidArgument { call: "shift", problem });
        }
        let at = |by| self.grid.neighbour(self.rank(), axis, by);
        Ok((at(-(by as i128)), at(by as i128)))
    }

    /// The line, plane or block through this rank that has the axes to `keep`. This is a
    /// collective call.
    #[track_caller]
    pub fn sub(&self, keep: &[bool]) -> Result<Cart> {
        let _call = self.enter("sub");
        let (axes, flags) = (self.coords.len(), keep.len());
        if axes != flags {
            let problem = format!("{axes} axes have {flags} flags; give one for each");
            return Err(Error::InvalidArgument { call: "sub", problem });
        }
        let axes = |kept| (0..axes).filter(move |&axis| keep[axis] == kept);
        let colour =
            axes(false).fold(0, |colour, axis| colour * self.dims()[axis] + self.coords[axis]);
        // Equal keys leave the ranks in order, so the key is free to show that they agree.
        let key = keep.iter().fold(0, |hash, &kept| draw(hash, [kept.into()])) as i64;
        let comm =
            self.regroup("sub", Wish { colour: colour as u64, key }, |wishes| {
                match wishes.iter().position(|wish| wish.key != key) {
                    None => Ok(by_colour(wishes)),
                    Some(rank) => Err(Error::CollectiveMismatch(format!(
                        "ranks 0 and {rank} keep different axes in sub"
                    ))),
                }
            })?;
        let dims = axes(true).map(|axis| self.dims()[axis]).collect();
        let periodic = axes(true).map(|axis| self.periodic()[axis]).collect();
        Ok(Self::new(comm.expect("every rank has a colour"), Grid { dims, periodic }))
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
