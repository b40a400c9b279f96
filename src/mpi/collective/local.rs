//! What a rank does between messages, charged to its clock.

use crate::mpi::op::Fold;
use crate::mpi::{Element, Round, Work};

pub(super) fn scratch<T: Element>(length: usize) -> Vec<T> {
    vec![T::zeroed(); length]
}

/// Charges for reading `data` and writing it elsewhere.
pub(super) fn charge_copy<T>(round: &Round<'_>, data: &[T]) {
    round.charge(Work::flops(0.0).bytes(2.0 * size_of_val(data) as f64));
}

pub(super) fn copy<T: Element>(round: &Round<'_>, from: &[T], to: &mut [T]) {
    charge_copy(round, from);
    to.copy_from_slice(from);
}

/// Sets `left` to `left` combined with `right`.
pub(super) fn fold<T>(round: &Round<'_>, op: &dyn Fold<T>, left: &mut [T], right: &[T]) {
    let operands = left.len() / op.width();
    round.charge(Work::flops(operands as f64).bytes(3.0 * size_of_val(left) as f64));
    op.fold(left, right);
}

/// Combines what came `from` another rank into `own`, lower ranks first, and spoils `theirs`.
/// Partners run the same code on the same operands, so even their NaNs are equal.
pub(super) fn merge<T: Element>(
    round: &Round<'_>,
    op: &dyn Fold<T>,
    own: &mut [T],
    theirs: &mut [T],
    from: usize,
) {
    if round.rank() < from {
        fold(round, op, own, theirs);
    } else {
        fold(round, op, theirs, own);
        own.copy_from_slice(theirs);
    }
}
