//! Cartesian grids.

use super::{Shape, write, wrong_kind};
use crate::abi::call::{Call, entries};
use crate::abi::communicator::Communicator;
use crate::abi::constants::{PROC_NULL, UNDEFINED};
use crate::abi::error::{CallError, Class, Outcome};
use crate::abi::group::rank_in;
use crate::abi::handles::Handle;
use crate::abi::pointers::Ptr;
use crate::mpi::{Comm, Grid, dims_of_least_spread};

impl Call<'_> {
    fn with_grid(
        &self,
        comm: Handle,
        body: impl FnOnce(&Communicator, &Grid) -> Outcome,
    ) -> Outcome {
        let comm = self.comm(comm)?;
        match &comm.topology()?.shape {
            Shape::Cart(grid) => body(&comm, grid),
            _ => wrong_kind("Cartesian"),
        }
    }
}

/// The lengths of the axes, of which none may be below `least`.
///
/// # Safety
/// `dims` has `axes` elements.
unsafe fn lengths(axes: i32, dims: Ptr<i32>, least: i32) -> Outcome<Vec<usize>> {
    let Ok(axes) = usize::try_from(axes) else {
        return Class::Dims.fail(format!("a grid cannot have {axes} axes"));
    };
    let check = |length: i32| match length >= least {
        true => Ok(length as usize),
        false => Class::Dims.fail(format!("an axis has the length {length}; use {least} or more")),
    };
    dims.read(axes)?.into_iter().map(check).collect()
}

/// A flag for each axis, in the grid's order.
///
/// # Safety
/// `given` has `axes` elements.
unsafe fn flags(axes: usize, given: Ptr<i32>) -> Outcome<Vec<bool>> {
    Ok(given.read(axes)?.into_iter().rev().map(|flag| flag != 0).collect())
}

/// # Safety
/// Both arrays have `axes` elements.
unsafe fn grid(comm: &Comm, axes: i32, dims: Ptr<i32>, periodic: Ptr<i32>) -> Outcome<Grid> {
    let mut dims = lengths(axes, dims, 1)?;
    if dims.iter().copied().fold(1, usize::saturating_mul) > comm.size() {
        let ranks = comm.size();
        return Class::Arg
            .fail(format!("the grid {dims:?} needs more than the {ranks} ranks here"));
    }
    dims.reverse();
    Ok(Grid::new(&dims, &flags(dims.len(), periodic)?, comm.size())?)
}

/// Writes a value for each axis, which come in the grid's order.
///
/// # Safety
/// The array has `room` elements.
unsafe fn write_axes(array: Ptr<i32>, room: i32, values: impl Iterator<Item = usize>) -> Outcome {
    let values: Vec<usize> = values.collect();
    if i64::from(room) < values.len() as i64 {
        return Class::Arg.fail(format!("the grid has {} axes, and an array {room}", values.len()));
    }
    write(array, room, values.into_iter().rev())
}

entries! {
    // MPI 4.1, section 8.5.2.
    fn MPI_Dims_create(_call, ranks: i32, axes: i32, dims: Ptr<i32>) {
        let mut lengths = lengths(axes, dims, 0)?;
        if ranks < 1 {
            return Class::Arg.fail(format!("a grid cannot have {ranks} ranks; use 1 or more"));
        }
        let filled = dims_of_least_spread(ranks as usize, &mut lengths);
        filled.map_err(|it| CallError::from(it).with_class(Class::Dims))?;
        write(dims, axes, lengths)
    }

    // MPI 4.1, section 8.5.1.
    fn MPI_Cart_create(
        call, comm: Handle, axes: i32, dims: Ptr<i32>, periodic: Ptr<i32>, reorder: i32,
        result: Ptr<Handle>,
    ) {
        let parent = call.topology_parent(comm, result)?;
        let grid = grid(&parent.comm, axes, dims, periodic)?;
        let Some(comm) = grid.lay(&parent.comm, reorder != 0)? else { return Ok(()) };
        call.give_topology(&parent, (comm, Shape::Cart(grid)), result)
    }

    // MPI 4.1, section 8.5.8.
    fn MPI_Cart_map(
        call, comm: Handle, axes: i32, dims: Ptr<i32>, periodic: Ptr<i32>, rank: Ptr<i32>,
    ) {
        let parent = call.comm(comm)?;
        parent.check_intra()?;
        let placed = grid(&parent.comm, axes, dims, periodic)?.placed(&parent.comm);
        let place = placed.iter().position(|&old| old as usize == parent.comm.rank());
        rank.set(place.map_or(UNDEFINED, |place| place as i32))
    }

    // Every rank is in some part: if no axis is kept, alone. MPI 4.1, section 8.5.7.
    fn MPI_Cart_sub(call, comm: Handle, keep: Ptr<i32>, result: Ptr<Handle>) {
        call.parent(comm, result)?;
        call.with_grid(comm, |parent, grid| {
            let (comm, part) = grid.sub(&parent.comm, &flags(grid.dims.len(), keep)?)?;
            call.give_topology(parent, (comm, Shape::Cart(part)), result)
        })
    }

    // MPI 4.1, section 8.5.5.
    fn MPI_Cartdim_get(call, comm: Handle, axes: Ptr<i32>) {
        call.with_grid(comm, |_, grid| axes.set(grid.dims.len() as i32))
    }

    fn MPI_Cart_get(
        call, comm: Handle, room: i32, dims: Ptr<i32>, periodic: Ptr<i32>, coords: Ptr<i32>,
    ) {
        call.with_grid(comm, |comm, grid| {
            write_axes(dims, room, grid.dims.iter().copied())?;
            write_axes(periodic, room, grid.periodic.iter().map(|&wraps| wraps.into()))?;
            write_axes(coords, room, grid.coords(comm.comm.rank()))
        })
    }

    fn MPI_Cart_coords(call, comm: Handle, rank: i32, room: i32, coords: Ptr<i32>) {
        call.with_grid(comm, |comm, grid| {
            write_axes(coords, room, grid.coords(rank_in(comm.comm.size(), rank)?))
        })
    }

    fn MPI_Cart_rank(call, comm: Handle, coords: Ptr<i32>, rank: Ptr<i32>) {
        call.with_grid(comm, |_, grid| {
            let given = coords.read(grid.dims.len())?;
            match grid.rank_at(&given.iter().rev().map(|&it| it as isize).collect::<Vec<_>>()) {
                Some(found) => rank.set(found as i32),
                None => Class::Arg.fail(format!("{given:?} is beyond an edge that does not wrap")),
            }
        })
    }

    // MPI 4.1, section 8.5.6.
    fn MPI_Cart_shift(call, comm: Handle, axis: i32, by: i32, from: Ptr<i32>, to: Ptr<i32>) {
        call.with_grid(comm, |comm, grid| {
            let axes = grid.dims.len();
            let Some(axis) = usize::try_from(axis).ok().filter(|&axis| axis < axes) else {
                return Class::Arg.fail(format!("there is no axis {axis}; the grid has {axes}"));
            };
            let ranks = grid.shift(comm.comm.rank(), axes - 1 - axis, by as isize)?;
            let named = |rank: Option<usize>| rank.map_or(PROC_NULL, |rank| rank as i32);
            from.set(named(ranks.0)).and(to.set(named(ranks.1)))
        })
    }
}
