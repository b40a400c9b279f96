//! A field's cells as arrays of the crate `ndarray`.

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension, ShapeBuilder, Slice};

use super::Field;
use crate::mpi::Element;

const FITS: &str = "a field has the cells of its padded block";

/// With the feature `ndarray`, for up to six axes. A view has the grid's axes in their order, and
/// counts from its own corner.
impl<T: Element, const N: usize> Field<'_, T, N>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    /// This rank's cells.
    ///
    /// ```
    /// use midplane::grid::Grid;
    /// use ndarray::{Zip, s};
    ///
    /// "bgl:2x2x1".parse::<midplane::Machine>()?.run(|world| {
    ///     let grid = Grid::builder([8, 6]).periodic([true; 2]).build(world)?;
    ///     let (mut u, mut slope) = (grid.field(|[x, _]| (x % 2) as f64), grid.field(|_| 0.0));
    ///     u.exchange()?;
    ///     let padded = u.padded_view();
    ///     Zip::from(slope.view_mut())
    ///         .and(padded.slice(s![2.., 1..-1]))
    ///         .and(u.view())
    ///         .for_each(|slope, east, here| *slope = east - here);
    ///     assert!(slope.iter().all(|([x, _], slope)| slope == [1.0, -1.0][x % 2]));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn view(&self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        let (own, mut view) = (self.grid.own_in_padded(), self.padded_view());
        view.slice_each_axis_inplace(|it| Slice::from(own[it.axis.index()].clone()));
        view
    }

    /// This rank's cells, to change.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>> {
        let (own, shape) = (self.grid.own_in_padded(), self.grid.padded().f());
        let mut view = ArrayViewMut::from_shape(shape, &mut self.cells).expect(FITS);
        view.slice_each_axis_inplace(|it| Slice::from(own[it.axis.index()].clone()));
        view
    }

    /// This rank's cells, inside their halo.
    pub fn padded_view(&self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        ArrayView::from_shape(self.grid.padded().f(), self.as_slice()).expect(FITS)
    }

    /// This rank's cells inside their halo, to change.
    pub fn padded_view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>> {
        ArrayViewMut::from_shape(self.grid.padded().f(), self.as_mut_slice()).expect(FITS)
    }
}
