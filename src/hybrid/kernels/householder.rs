//! Block reflectors, I - V T V', in LAPACK's form: V is unit lower trapezoidal, T upper triangular.
//!
//! faer's own QR drops columns that it finds negligible, which would leave blocks of other shapes.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};

use super::Part::{TriangularLower, TriangularUpper, UnitTriangularLower, UnitTriangularUpper};
use super::{Update, whole};
use crate::error::Result;
use crate::hybrid::{Matrix, Real};

/// Replaces a panel that is no wider than tall by R and V, and fills `t`. Halving the columns
/// (Elmroth and Gustavson) puts nearly all of the work into products.
pub(in crate::hybrid) fn factor<T: Real>(a: MatMut<'_, T>, mut t: MatMut<'_, T>) -> Result<()> {
    if a.ncols() == 1 {
        let column = a.col_mut(0).try_as_col_major_mut().expect("matrices are stored by columns");
        t[(0, 0)] = reflect(column.as_slice_mut());
        return Ok(());
    }
    let (half, width) = (a.ncols() / 2, a.ncols());
    let (mut left, mut right) = a.split_at_col_mut(half);
    let (mut first, mut corner, _, mut second) = t.split_at_mut(half, half);
    factor(left.rb_mut(), first.rb_mut())?;
    let mut work = Matrix::zeros(half, width - half)?;
    project(corner.rb_mut(), left.rb(), right.rb());
    T::multiply(
        whole(work.view_mut()),
        Update::Set,
        (first.rb().transpose(), TriangularLower),
        whole(corner.rb()),
    );
    subtract(right.rb_mut(), left.rb(), work.view());

    let mut right = right.get_mut(half.., ..);
    factor(right.rb_mut(), second.rb_mut())?;
    project(corner.rb_mut().transpose_mut(), right.rb(), left.rb().get(half.., ..));
    T::multiply(
        whole(work.view_mut()),
        Update::Set,
        (first.rb(), TriangularUpper),
        whole(corner.rb()),
    );
    T::multiply(
        whole(corner),
        Update::SetNegated,
        whole(work.view()),
        (second.rb(), TriangularUpper),
    );
    Ok(())
}

/// `to` = V' `c`.
pub(in crate::hybrid) fn project<T: Real>(
    mut to: MatMut<'_, T>,
    v: MatRef<'_, T>,
    c: MatRef<'_, T>,
) {
    let ((head, tail), (top, bottom)) = (v.split_at_row(v.ncols()), c.split_at_row(v.ncols()));
    T::multiply(
        whole(to.rb_mut()),
        Update::Set,
        (head.transpose(), UnitTriangularUpper),
        whole(top),
    );
    T::multiply(whole(to), Update::Add, whole(tail.transpose()), whole(bottom));
}

/// `c` -= V `w`.
pub(in crate::hybrid) fn subtract<T: Real>(c: MatMut<'_, T>, v: MatRef<'_, T>, w: MatRef<'_, T>) {
    let ((head, tail), (top, bottom)) = (v.split_at_row(v.ncols()), c.split_at_row_mut(v.ncols()));
    T::multiply(whole(top), Update::Subtract, (head, UnitTriangularLower), whole(w));
    T::multiply(whole(bottom), Update::Subtract, whole(tail), whole(w));
}

/// Turns a column into its length and the reflector that zeroes the rest. Gives the factor tau.
fn reflect<T: Real>(column: &mut [T]) -> T {
    let (head, tail) = column.split_first_mut().expect("a panel is no wider than tall");
    let (alpha, rest): (f64, f64) = ((*head).into(), T::length(tail));
    if rest == 0.0 {
        return T::zeroed();
    }
    // Not `hypot`, whose last bit depends on the C library.
    let scale = alpha.abs().max(rest);
    let beta = -(scale * ((alpha / scale).powi(2) + (rest / scale).powi(2)).sqrt()).copysign(alpha);
    let divisor = T::from_f64(alpha - beta);
    tail.iter_mut().for_each(|entry| *entry = *entry / divisor);
    *head = T::from_f64(beta);
    T::from_f64((beta - alpha) / beta)
}
