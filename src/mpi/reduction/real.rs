//! Complex numbers, and the floats that Rust has no type for, which are worked out in software.

use std::cmp::Ordering;

use rustc_apfloat::Float;
pub(super) use rustc_apfloat::ieee::{Half, Quad};

use crate::mpi::Op;

#[cfg(target_arch = "x86_64")]
pub(super) type LongDouble = rustc_apfloat::ieee::X87DoubleExtended;
#[cfg(not(target_arch = "x86_64"))]
pub(super) type LongDouble = Quad;

/// Calls a generic function with the type of the floats of `$size` bytes in a `Basic`.
macro_rules! with_real {
    ($basic:expr, $size:expr, $module:ident::$function:ident, $arguments:tt) => {
        match ($basic.family(), $size) {
            (Family::LongDouble | Family::LongDoubleComplex, _) => {
                $module::$function::<real::LongDouble> $arguments
            }
            (_, 2) => $module::$function::<real::Half> $arguments,
            (_, 4) => $module::$function::<f32> $arguments,
            (_, 8) => $module::$function::<f64> $arguments,
            _ => $module::$function::<real::Quad> $arguments,
        }
    };
}
pub(super) use with_real;

/// A float, as it lies in memory.
pub(super) trait Real: Copy + PartialOrd + std::ops::Neg<Output = Self> {
    const SIZE: usize;
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! in_hardware {
    ($($type:ty),*) => {$(
        impl Real for $type {
            const SIZE: usize = size_of::<Self>();

            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }

            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_ne_bytes());
            }

            fn plus(self, other: Self) -> Self {
                self + other
            }

            fn times(self, other: Self) -> Self {
                self * other
            }
        }
    )*};
}

macro_rules! in_software {
    ($($type:ty: $bits:ty),*) => {$(
        impl Real for $type {
            const SIZE: usize = size_of::<$bits>();

            /// The bytes that pad an x87 number to 16 may hold anything.
            fn read(bytes: &[u8]) -> Self {
                let bits = u128::from(bytemuck::pod_read_unaligned::<$bits>(bytes));
                Self::from_bits(bits & (u128::MAX >> (128 - Self::BITS)))
            }

            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&(self.to_bits() as $bits).to_ne_bytes());
            }

            fn plus(self, other: Self) -> Self {
                (self + other).value
            }

            fn times(self, other: Self) -> Self {
                (self * other).value
            }
        }
    )*};
}

in_hardware!(f32, f64);
in_software!(Half: u16, Quad: u128);
#[cfg(target_arch = "x86_64")]
in_software!(LongDouble: u128);

pub(super) fn compare<R: Real>(a: &[u8], b: &[u8]) -> Option<Ordering> {
    R::read(a).partial_cmp(&R::read(b))
}

/// A sum, a product, or an extreme, which is NaN if an operand is.
pub(super) fn fold<R: Real>(op: Op, left: &mut [u8], right: &[u8]) {
    for (place, other) in left.chunks_exact_mut(R::SIZE).zip(right.chunks_exact(R::SIZE)) {
        let (a, b) = (R::read(place), R::read(other));
        let result = match (op, a.partial_cmp(&b)) {
            (Op::Prod, _) => a.times(b),
            (Op::Sum, _) | (_, None) => a.plus(b),
            (Op::Min, Some(Ordering::Greater)) | (Op::Max, Some(Ordering::Less)) => b,
            _ => a,
        };
        result.write(place);
    }
}

/// A sum or a product.
pub(super) fn fold_complex<R: Real>(op: Op, left: &mut [u8], right: &[u8]) {
    if op == Op::Sum {
        return fold::<R>(op, left, right);
    }
    for (place, other) in left.chunks_exact_mut(2 * R::SIZE).zip(right.chunks_exact(2 * R::SIZE)) {
        let (real, imaginary) = place.split_at_mut(R::SIZE);
        let (a, b) = (R::read(real), R::read(imaginary));
        let (c, d) = (R::read(&other[..R::SIZE]), R::read(&other[R::SIZE..]));
        a.times(c).plus(-b.times(d)).write(real);
        a.times(d).plus(b.times(c)).write(imaginary);
    }
}
