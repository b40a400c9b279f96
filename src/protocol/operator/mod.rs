//! The arithmetic of the predefined reductions (MPI 4.1, sections 6.9.2 and 6.9.4).
//!
//! Collectives and RMA accumulates both use it, from every language. It lies in this layer because
//! an accumulate is carried out by its target's progress engine.

mod float;

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable, pod_read_unaligned};

use crate::network::{Arithmetic, Number};
use float::{Real, with_real};

/// A built-in reduction, applied element by element.
///
/// Integer sums and products wrap. A float `Min` or `Max` is NaN if any operand is, and puts -0
/// below +0. The bitwise and logical operations take integers only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The total.
    Sum,
    /// The product.
    Prod,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// 1 if no operand is zero, else 0.
    And,
    /// 1 if some operand is not zero, else 0.
    Or,
    /// 1 if an odd number of operands are not zero, else 0.
    Xor,
}

impl Op {
    pub(crate) fn takes_floats(self) -> bool {
        matches!(self, Self::Sum | Self::Prod | Self::Min | Self::Max)
    }

    pub(crate) fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }
}

/// The type of a real number or an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    /// One that Rust has a type for.
    Number(Number),
    /// IEEE 754 binary16.
    #[cfg(feature = "cli")]
    Half,
    /// IEEE 754 binary128.
    #[cfg(feature = "cli")]
    Quad,
    /// C's `long double`.
    #[cfg(feature = "cli")]
    LongDouble,
}

/// A predefined reduction on a type that it is defined on. It is plain data, so it can travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Scalar(Op, Scalar),
    /// A sum or a product of complex numbers, whose two parts have that type.
    Complex(Op, Scalar),
    /// On packed pairs of a value and a location, which have these types.
    MinLoc(Scalar, Scalar),
    MaxLoc(Scalar, Scalar),
}

impl Operator {
    /// Whether its results depend on the direction of rounding.
    #[cfg(feature = "cli")]
    pub(crate) fn rounds(self) -> bool {
        let (Self::Scalar(op, scalar) | Self::Complex(op, scalar)) = self else { return false };
        matches!(op, Op::Sum | Op::Prod) && !scalar.is_integer()
    }

    /// The bytes of one packed operand.
    #[inline]
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Scalar(_, scalar) => scalar.size(),
            Self::Complex(_, part) => 2 * part.size(),
            Self::MinLoc(value, index) | Self::MaxLoc(value, index) => value.size() + index.size(),
        }
    }

    /// Combines each packed operand of `right` into the one at the same place in `left`. Neither
    /// need be aligned.
    pub(crate) fn apply(self, left: &mut [u8], right: &[u8]) {
        match self {
            Self::Scalar(op, Scalar::Number(Number::Signed(size))) => {
                apply_to_integers(op, size, true, left, right);
            }
            Self::Scalar(op, Scalar::Number(Number::Unsigned(size))) => {
                apply_to_integers(op, size, false, left, right);
            }
            Self::Scalar(op, real) | Self::Complex(op @ Op::Sum, real) => {
                with_real!(real, R => float::apply::<R>(op, left, right));
            }
            Self::Complex(_, part) => with_real!(part, R => float::multiply::<R>(left, right)),
            Self::MinLoc(value, index) => locate(Ordering::Less, value, index, left, right),
            Self::MaxLoc(value, index) => locate(Ordering::Greater, value, index, left, right),
        }
    }

    #[inline]
    pub(crate) fn is_logical(self) -> bool {
        matches!(self, Self::Scalar(op, _) if op.is_logical())
    }

    /// Turns the operands of a logical operator into 0 and 1, after which it is a bitwise one.
    /// Truth is the integer 1 in C and to gfortran.
    pub(crate) fn normalise(self, operands: &mut [u8]) {
        if let Self::Scalar(op, real) = self
            && op.is_logical()
            && !real.is_integer()
        {
            with_real!(real, R => float::normalise::<R>(operands));
        } else if self.is_logical() {
            let lowest = if cfg!(target_endian = "little") { 0 } else { self.width() - 1 };
            for operand in operands.chunks_exact_mut(self.width()) {
                let truth = operand.iter().any(|&byte| byte != 0);
                operand.fill(0);
                operand[lowest] = truth.into();
            }
        }
    }

    /// How a combining network does it to normalised operands, if one can.
    #[inline]
    pub(crate) fn in_hardware(self) -> Option<(Number, Arithmetic)> {
        // A sum of complex numbers is a sum of twice as many real ones.
        let (Self::Scalar(op, Scalar::Number(number)) | Self::Complex(op, Scalar::Number(number))) =
            self
        else {
            return None;
        };
        let arithmetic = match op {
            Op::Sum => Arithmetic::Sum,
            Op::Prod => return None,
            Op::And | Op::Or | Op::Xor if matches!(number, Number::Float(_)) => return None,
            Op::Min => Arithmetic::Min,
            Op::Max => Arithmetic::Max,
            Op::BitAnd | Op::And => Arithmetic::And,
            Op::BitOr | Op::Or => Arithmetic::Or,
            Op::BitXor | Op::Xor => Arithmetic::Xor,
        };
        Some((number, arithmetic))
    }
}

/// Evaluates `$body` with `$signed` and `$unsigned` naming the integer types of `$size` bytes.
macro_rules! with_integers {
    ($size:expr, $signed:ident, $unsigned:ident => $body:expr) => {
        with_integers!(@ $size, $signed, $unsigned, $body,
            1 i8 u8, 2 i16 u16, 4 i32 u32, 8 i64 u64, _ i128 u128)
    };
    (@ $size:expr, $signed:ident, $unsigned:ident, $body:expr, $($n:tt $s:ident $u:ident),*) => {
        match $size {$(
            $n => {
                type $signed = $s;
                type $unsigned = $u;
                $body
            }
        )*}
    };
}

impl Scalar {
    #[inline]
    fn is_integer(self) -> bool {
        matches!(self, Self::Number(Number::Signed(_) | Number::Unsigned(_)))
    }

    #[inline]
    fn size(self) -> usize {
        match self {
            Self::Number(Number::Signed(size) | Number::Unsigned(size) | Number::Float(size)) => {
                size.into()
            }
            #[cfg(feature = "cli")]
            Self::Half => 2,
            #[cfg(feature = "cli")]
            Self::Quad | Self::LongDouble => 16,
        }
    }

    fn compare(self, a: &[u8], b: &[u8]) -> Option<Ordering> {
        fn order<T: Pod + Ord>(a: &[u8], b: &[u8]) -> Ordering {
            pod_read_unaligned::<T>(a).cmp(&pod_read_unaligned(b))
        }
        match self {
            Self::Number(number @ (Number::Signed(size) | Number::Unsigned(size))) => {
                let is_signed = matches!(number, Number::Signed(_));
                Some(with_integers!(size, S, U => match is_signed {
                    true => order::<S>(a, b),
                    false => order::<U>(a, b),
                }))
            }
            real => with_real!(real, R => {
                R::load(pod_read_unaligned(a)).partial_cmp(&R::load(pod_read_unaligned(b)))
            }),
        }
    }
}

/// In two's complement, only the order of integers depends on whether they are signed.
fn apply_to_integers(op: Op, size: u8, is_signed: bool, left: &mut [u8], right: &[u8]) {
    with_integers!(size, S, U => match op {
        Op::Sum => pairwise(left, right, U::wrapping_add),
        Op::Prod => pairwise(left, right, U::wrapping_mul),
        Op::Min if is_signed => pairwise(left, right, S::min),
        Op::Max if is_signed => pairwise(left, right, S::max),
        Op::Min => pairwise(left, right, U::min),
        Op::Max => pairwise(left, right, U::max),
        Op::BitAnd => pairwise(left, right, |a: U, b| a & b),
        Op::BitOr => pairwise(left, right, |a: U, b| a | b),
        Op::BitXor => pairwise(left, right, |a: U, b| a ^ b),
        Op::And => pairwise(left, right, |a: U, b| U::from((a != 0) & (b != 0))),
        Op::Or => pairwise(left, right, |a: U, b| U::from((a != 0) | (b != 0))),
        Op::Xor => pairwise(left, right, |a: U, b| U::from((a != 0) ^ (b != 0))),
    });
}

/// Keeps the pairs whose value lies further towards `end`, and of equal values the lower location.
fn locate(end: Ordering, value: Scalar, index: Scalar, left: &mut [u8], right: &[u8]) {
    let (split, width) = (value.size(), value.size() + index.size());
    for (a, b) in left.chunks_exact_mut(width).zip(right.chunks_exact(width)) {
        let replaces = match value.compare(&b[..split], &a[..split]) {
            Some(Ordering::Equal) => {
                index.compare(&b[split..], &a[split..]) == Some(Ordering::Less)
            }
            order => order == Some(end),
        };
        if replaces {
            a.copy_from_slice(b);
        }
    }
}

/// Lets a slice of bytes at any address be read as values, in a loop that still vectorises.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Sets each `T` in `left` to `combine` of it and the `T` at the same place in `right`.
pub(crate) fn pairwise<T: Pod>(left: &mut [u8], right: &[u8], combine: impl Fn(T, T) -> T) {
    let Some(count) = left.len().min(right.len()).checked_div(size_of::<T>()) else { return };
    let length = count * size_of::<T>();
    let left: &mut [Unaligned<T>] = bytemuck::cast_slice_mut(&mut left[..length]);
    let right: &[Unaligned<T>] = bytemuck::cast_slice(&right[..length]);
    for (a, b) in left.iter_mut().zip(right) {
        a.0 = combine(a.0, b.0);
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::{cast_slice, pod_collect_to_vec};

    use super::*;

    const INT: Scalar = Scalar::Number(Number::Signed(4));
    const DOUBLE: Scalar = Scalar::Number(Number::Float(8));

    /// The result of `operator`, on operands that start at an odd address.
    fn applied<T: Pod>(operator: Operator, left: &[T], right: &[T]) -> Vec<T> {
        let [mut left, right] = [left, right].map(|values| [&[0u8], cast_slice(values)].concat());
        operator.apply(&mut left[1..], &right[1..]);
        pod_collect_to_vec(&left[1..])
    }

    #[test]
    fn integers_wrap_and_are_ordered_by_their_sign() {
        let (left, right) = ([i32::MAX, -1, 0], [2, 1, 6]);
        let on = |op, scalar| applied(Operator::Scalar(op, scalar), &left, &right);
        assert_eq!(on(Op::Sum, INT), [i32::MIN + 1, 0, 6]);
        assert_eq!(on(Op::Prod, INT), [-2, -1, 0]);
        assert_eq!(on(Op::Min, INT), [2, -1, 0]);
        assert_eq!(on(Op::Min, Scalar::Number(Number::Unsigned(4))), [2, 1, 0]);
    }

    #[test]
    fn a_logical_operator_takes_any_bit_as_truth_and_gives_0_or_1() {
        let on = |op| applied(Operator::Scalar(op, INT), &[256, 2, 0, 0], &[1, 0, 4, 0]);
        assert_eq!([Op::And, Op::Or, Op::Xor].map(on), [[1, 0, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0]]);
        let mut operands = [1 << 30, 0, -1];
        Operator::Scalar(Op::Or, INT).normalise(bytemuck::cast_slice_mut(&mut operands));
        assert_eq!(operands, [1, 0, 1]);
    }

    #[test]
    fn an_extreme_of_floats_keeps_nan_and_puts_minus_zero_below_zero() {
        let (left, right) = ([0.0, -0.0, f64::NAN, 1.0], [-0.0, 0.0, 1.0, f64::NAN]);
        for (op, zero) in [(Op::Min, -0.0f64), (Op::Max, 0.0)] {
            let result = applied(Operator::Scalar(op, DOUBLE), &left, &right);
            assert_eq!([result[0].to_bits(), result[1].to_bits()], [zero.to_bits(); 2]);
            assert!(result[2].is_nan() && result[3].is_nan());
        }
    }

    #[test]
    fn complex_numbers_add_and_multiply() {
        let on = |op| applied(Operator::Complex(op, DOUBLE), &[1.0, 2.0], &[3.0, 4.0]);
        assert_eq!([on(Op::Sum), on(Op::Prod)], [[4.0, 6.0], [-5.0, 10.0]]);
    }

    #[test]
    fn of_equal_values_the_lower_location_is_kept() {
        let on =
            |operator| applied(operator, &[[5, 1], [5, 9], [-3, 7]], &[[5, 2], [5, 2], [4, 0]]);
        assert_eq!(on(Operator::MinLoc(INT, INT)), [[5, 1], [5, 2], [-3, 7]]);
        assert_eq!(on(Operator::MaxLoc(INT, INT)), [[5, 1], [5, 2], [4, 0]]);
    }
}
