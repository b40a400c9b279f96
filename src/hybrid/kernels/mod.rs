//! The arithmetic. Every call into faer's kernels is in this file, so each is compiled once.

pub(super) mod householder;
mod standard;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::matmul::triangular;
pub(super) use faer::linalg::matmul::triangular::BlockStructure as Part;
use faer::linalg::triangular_solve as solve;
use faer::{Accum, ColRef, MatMut, MatRef, Par};
pub(super) use standard::standard;

use super::routine::{Body, Routine};

/// An operand of a product, and the part of it that counts.
pub(super) type Factor<'a, T> = (MatRef<'a, T>, Part);

pub(super) fn whole<V>(view: V) -> (V, Part) {
    (view, Part::Rectangular)
}

/// What a product does to its destination.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Set,
    SetNegated,
    Add,
    Subtract,
}

/// The kernels of one precision. Users cannot name it, which seals [`Real`](super::Real).
#[doc(hidden)]
pub trait Kernels: Sized {
    fn multiply(
        to: (MatMut<'_, Self>, Part),
        update: Update,
        a: Factor<'_, Self>,
        b: Factor<'_, Self>,
    );

    /// Replaces `b` by the solution of `lower` X = `b`. A `unit` diagonal is not read.
    fn solve_lower(lower: MatRef<'_, Self>, unit: bool, b: MatMut<'_, Self>);

    /// Fails with the first column whose pivot is not positive.
    fn cholesky(a: MatMut<'_, Self>) -> Result<(), usize>;

    /// Gives, for each row of the factors, the row of `a` that it stands for.
    fn lu(a: MatMut<'_, Self>) -> Vec<usize>;

    /// The Euclidean norm, without overflow on the way.
    fn length(entries: &[Self]) -> f64;

    fn body(routine: &Routine) -> Option<&Body<Self>>;
}

macro_rules! kernels {
    ($real:ty, $body:ident) => {
        impl Kernels for $real {
            #[inline(never)]
            fn multiply(
                to: (MatMut<'_, Self>, Part),
                update: Update,
                a: Factor<'_, Self>,
                b: Factor<'_, Self>,
            ) {
                let (old, sign) = match update {
                    Update::Set => (Accum::Replace, 1.0),
                    Update::SetNegated => (Accum::Replace, -1.0),
                    Update::Add => (Accum::Add, 1.0),
                    Update::Subtract => (Accum::Add, -1.0),
                };
                triangular::matmul(to.0, to.1, old, a.0, a.1, b.0, b.1, sign, Par::Seq);
            }

            #[inline(never)]
            fn solve_lower(lower: MatRef<'_, Self>, unit: bool, b: MatMut<'_, Self>) {
                if unit {
                    solve::solve_unit_lower_triangular_in_place(lower, b, Par::Seq);
                } else {
                    solve::solve_lower_triangular_in_place(lower, b, Par::Seq);
                }
            }

            #[inline(never)]
            fn cholesky(a: MatMut<'_, Self>) -> Result<(), usize> {
                let (par, tuning) = (Par::Seq, Default::default());
                let mut room =
                    MemBuffer::new(llt::cholesky_in_place_scratch::<Self>(a.nrows(), par, tuning));
                llt::cholesky_in_place(a, Default::default(), par, MemStack::new(&mut room), tuning)
                    .map(drop)
                    .map_err(|llt::LltError::NonPositivePivot { index }| index)
            }

            #[inline(never)]
            fn lu(a: MatMut<'_, Self>) -> Vec<usize> {
                let ((rows, columns), par, tuning) = (a.shape(), Par::Seq, Default::default());
                let mut room = MemBuffer::new(lu::lu_in_place_scratch::<usize, Self>(
                    rows, columns, par, tuning,
                ));
                let (mut order, mut inverse) = (vec![0; rows], vec![0; rows]);
                lu::lu_in_place(a, &mut order, &mut inverse, par, MemStack::new(&mut room), tuning);
                order
            }

            #[inline(never)]
            fn length(entries: &[Self]) -> f64 {
                ColRef::from_slice(entries).norm_l2().into()
            }

            fn body(routine: &Routine) -> Option<&Body<Self>> {
                routine.$body.as_ref()
            }
        }
    };
}

kernels!(f32, single);
kernels!(f64, double);
