//! Arithmetic on real and complex floats. Those that Rust has no type for are done in software.

use std::cmp::Ordering;
use std::ops::Neg;

use bytemuck::Pod;

use super::{Op, pairwise};

/// Evaluates `$body` with `$real` naming the [`Real`] type of a `Scalar`, which must be a float.
macro_rules! with_real {
    ($scalar:expr, $real:ident => $body:expr) => {
        match $scalar {
            Scalar::Number(Number::Float(4)) => with_real!(@ $real = f32, $body),
            Scalar::Number(_) => with_real!(@ $real = f64, $body),
            #[cfg(feature = "cli")]
            Scalar::Half => with_real!(@ $real = rustc_apfloat::ieee::Half, $body),
            #[cfg(feature = "cli")]
            Scalar::Quad => with_real!(@ $real = rustc_apfloat::ieee::Quad, $body),
            #[cfg(feature = "cli")]
            Scalar::LongDouble => with_real!(@ $real = float::LongDouble, $body),
        }
    };
    (@ $real:ident = $type:ty, $body:expr) => {{
        type $real = $type;
        $body
    }};
}
pub(super) use with_real;

pub(super) trait Real: Copy + PartialOrd + Neg<Output = Self> {
    /// The number as it lies in memory.
    type Bits: Pod;

    /// 1 or 0.
    fn from_truth(truth: bool) -> Self;
    fn load(bits: Self::Bits) -> Self;
    fn store(self) -> Self::Bits;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The one of the two that lies further towards `end`, or NaN if either is NaN.
    fn extreme(self, other: Self, end: Ordering) -> Self;
}

macro_rules! in_hardware {
    ($($type:ty),*) => {$(
        impl Real for $type {
            type Bits = Self;

            fn from_truth(truth: bool) -> Self {
                u8::from(truth).into()
            }

            fn load(bits: Self) -> Self {
                bits
            }

            fn store(self) -> Self {
                self
            }

            fn plus(self, other: Self) -> Self {
                self + other
            }

            fn times(self, other: Self) -> Self {
                self * other
            }

            /// It puts -0 below +0, so that the order of the operands never matters.
            fn extreme(self, other: Self, end: Ordering) -> Self {
                match self.is_nan() || other.is_nan() {
                    true => Self::NAN,
                    false if self.total_cmp(&other) == end => self,
                    false => other,
                }
            }
        }
    )*};
}

in_hardware!(f32, f64);

#[cfg(all(feature = "cli", target_arch = "x86_64"))]
pub(super) type LongDouble = rustc_apfloat::ieee::X87DoubleExtended;
#[cfg(all(feature = "cli", not(target_arch = "x86_64")))]
pub(super) type LongDouble = rustc_apfloat::ieee::Quad;

#[cfg(feature = "cli")]
mod software {
    use rustc_apfloat::Float;
    use rustc_apfloat::ieee::{Half, Quad, X87DoubleExtended};

    use super::{Ordering, Real};

    macro_rules! in_software {
        ($($type:ty: $bits:ty),*) => {$(
            impl Real for $type {
                type Bits = $bits;

                fn from_truth(truth: bool) -> Self {
                    Self::from_u128(truth.into()).value
                }

                /// The bytes that pad an x87 number to 16 may hold anything.
                fn load(bits: $bits) -> Self {
                    Self::from_bits(u128::from(bits) & (u128::MAX >> (128 - Self::BITS)))
                }

                fn store(self) -> $bits {
                    self.to_bits() as $bits
                }

                fn plus(self, other: Self) -> Self {
                    (self + other).value
                }

                fn times(self, other: Self) -> Self {
                    (self * other).value
                }

                fn extreme(self, other: Self, end: Ordering) -> Self {
                    match other.partial_cmp(&self) {
                        None => self.plus(other),
                        Some(order) if order == end => other,
                        Some(_) => self,
                    }
                }
            }
        )*};
    }

    in_software!(Half: u16, Quad: u128, X87DoubleExtended: u128);
}

pub(super) fn apply<R: Real>(op: Op, left: &mut [u8], right: &[u8]) {
    fn each<R: Real>(left: &mut [u8], right: &[u8], combine: impl Fn(R, R) -> R) {
        pairwise(left, right, |a, b| combine(R::load(a), R::load(b)).store());
    }
    match op {
        Op::Sum => each(left, right, R::plus),
        Op::Prod => each(left, right, R::times),
        Op::Min => each(left, right, |a: R, b| a.extreme(b, Ordering::Less)),
        Op::Max => each(left, right, |a: R, b| a.extreme(b, Ordering::Greater)),
        Op::And | Op::Or | Op::Xor => each(left, right, |a: R, b| {
            let trues = [a, b].into_iter().filter(|&it| it != R::from_truth(false)).count();
            R::from_truth(matches!((op, trues), (Op::And | Op::Or, 2) | (Op::Or | Op::Xor, 1)))
        }),
        _ => unreachable!("no operator has {op:?} on floats"),
    }
}

/// Turns every operand that is not zero into 1.
pub(super) fn normalise<R: Real>(operands: &mut [u8]) {
    let copy = operands.to_vec();
    apply::<R>(Op::Or, operands, &copy);
}

/// The product of complex numbers.
pub(super) fn multiply<R: Real>(left: &mut [u8], right: &[u8]) {
    pairwise(left, right, |first: [R::Bits; 2], second| {
        let ([a, b], [c, d]) = (first.map(R::load), second.map(R::load));
        [a.times(c).plus(-b.times(d)).store(), a.times(d).plus(b.times(c)).store()]
    });
}
