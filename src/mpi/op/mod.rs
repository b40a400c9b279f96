//! Reduction operations (MPI 4.1, section 6.9).
//!
//! This file has the forms that a Rust program names, and `predefined` and `callback` have those of
//! C and Fortran. Each becomes a [`Reduction`], which is all that the collectives know. The
//! arithmetic itself is the protocol's [`Operator`].

#[cfg(feature = "cli")]
mod callback;
#[cfg(feature = "cli")]
mod predefined;
mod reduction;

use std::fmt;

use num_complex::Complex;

#[cfg(feature = "cli")]
pub(crate) use callback::CallbackOp;
#[cfg(feature = "cli")]
pub(crate) use predefined::{OpKind, Predefined};
pub(crate) use reduction::Reduction;

use super::Element;
use crate::error::{Error, Result};
use crate::network::Number;
pub use crate::protocol::Op;
use crate::protocol::{Operator, Scalar};

/// Reduces pairs `[value, location]` to the least value, and the least location that has it.
///
/// ```
/// let run = "bgl:4x1x1".parse::<midplane::Machine>()?.run(|world| {
///     let mut best = [[[2.5, 0.5, 0.5, 7.0][world.rank()], world.rank() as f64]];
///     world.allreduce(&mut best, midplane::MinLoc)?;
///     Ok(best[0])
/// })?;
/// assert_eq!(run.results(), [[0.5, 1.0]; 4]);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinLoc;

/// Reduces pairs `[value, location]` to the greatest value, and the least location that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxLoc;

/// A reduction of the program's own. It must be associative, and the same on every rank.
///
/// ```
/// use midplane::{Machine, UserOp};
///
/// // Each rank has one digit, as [value, scale]. Joining digits does not commute.
/// let join = UserOp::new(|a: [u64; 2], b: [u64; 2]| [a[0] * b[1] + b[0], a[1] * b[1]]);
/// let run = "bgl:5x1x1".parse::<Machine>()?.run(|world| {
///     let mut digits = [[world.rank() as u64 + 1, 10]];
///     world.allreduce(&mut digits, &join)?;
///     Ok(digits[0][0])
/// })?;
/// assert_eq!(run.results(), [12345; 5]);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct UserOp<F> {
    combine: F,
    commutes: bool,
}

impl<F> UserOp<F> {
    /// An operation that is applied in rank order: its first operand comes from the lower ranks.
    pub fn new<T: Element>(combine: F) -> Self
    where
        F: Fn(T, T) -> T,
    {
        Self { combine, commutes: false }
    }

    /// An operation whose operands may come in any order, which lets more algorithms run.
    pub fn commutative<T: Element>(combine: F) -> Self
    where
        F: Fn(T, T) -> T,
    {
        Self { combine, commutes: true }
    }
}

impl<F> fmt::Debug for UserOp<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserOp").field("commutes", &self.commutes).finish_non_exhaustive()
    }
}

/// What can reduce elements of type `T`: an [`Op`] if `T` is a number, a complex number or an array
/// of those, and else a [`&UserOp`](UserOp).
///
/// An `Op` combines arrays place by place. The complex numbers are those of the crate `num-complex`,
/// and have `Sum` and `Prod`. A network that sums reals sums both kinds too.
#[diagnostic::on_unimplemented(note = "pass an `Op` for numbers, or a `&UserOp` for any element")]
pub trait Operation<T>: Bind<T> {}

impl<T: Operand> Operation<T> for Op {}
impl<T: Element, F: Fn(T, T) -> T> Operation<T> for &UserOp<F> {}

/// Binds an operation to elements of type `T`. It cannot be named outside, which seals
/// [`Operation`].
pub trait Bind<T> {
    /// Fails in the name of `call` if the operation is not defined on `T`.
    fn bind<'a>(&self, call: &'static str) -> Result<Reduction<'a>>
    where
        Self: 'a;
}

impl<T: Operand> Bind<T> for Op {
    #[inline]
    fn bind<'a>(&self, call: &'static str) -> Result<Reduction<'a>>
    where
        Self: 'a,
    {
        T::reduction(*self, call)
    }
}

/// What an [`Op`] reduces. It cannot be named outside.
#[diagnostic::on_unimplemented(
    note = "an `Op` reduces numbers, complex numbers and arrays of them; use a `&UserOp` for others"
)]
pub trait Operand {
    /// The arithmetic of `op` on it. Fails in the name of `call` if there is none.
    fn reduction(op: Op, call: &'static str) -> Result<Reduction<'static>>;
}

impl<T: Numeric> Operand for T {
    #[inline]
    fn reduction(op: Op, call: &'static str) -> Result<Reduction<'static>> {
        op.on::<T>(call).map(Reduction::built_in)
    }
}

impl<T: Operand, const N: usize> Operand for [T; N] {
    #[inline]
    fn reduction(op: Op, call: &'static str) -> Result<Reduction<'static>> {
        T::reduction(op, call)
    }
}

macro_rules! complex {
    ($($part:ty),*) => {$(
        impl Operand for Complex<$part> {
            fn reduction(op: Op, call: &'static str) -> Result<Reduction<'static>> {
                op.on_complex(<$part>::NUMBER, call).map(Reduction::built_in)
            }
        }
    )*};
}

complex!(f32, f64);

macro_rules! locating {
    ($($name:ident),*) => {$(
        impl<T: Numeric + PartialOrd> Operation<[T; 2]> for $name {}

        impl<T: Numeric> Bind<[T; 2]> for $name {
            fn bind<'a>(&self, _: &'static str) -> Result<Reduction<'a>>
            where
                Self: 'a,
            {
                let scalar = Scalar::Number(T::NUMBER);
                Ok(Reduction::built_in(Operator::$name(scalar, scalar)))
            }
        }
    )*};
}

locating!(MinLoc, MaxLoc);

impl<T: Element, F: Fn(T, T) -> T> Bind<T> for &UserOp<F> {
    fn bind<'a>(&self, _: &'static str) -> Result<Reduction<'a>>
    where
        Self: 'a,
    {
        Ok(Reduction::closure(&self.combine, self.commutes))
    }
}

impl Op {
    /// This operation on numbers of type `T`. Fails in the name of `call` if it is not defined.
    #[inline]
    pub(super) fn on<T: Numeric>(self, call: &'static str) -> Result<Operator> {
        match T::NUMBER {
            Number::Float(_) if !self.takes_floats() => {
                Err(self.refuse(call, std::any::type_name::<T>()))
            }
            number => Ok(Operator::Scalar(self, Scalar::Number(number))),
        }
    }

    fn on_complex(self, part: Number, call: &'static str) -> Result<Operator> {
        if matches!(self, Self::Sum | Self::Prod) {
            return Ok(Operator::Complex(self, Scalar::Number(part)));
        }
        let problem = format!("Op::{self:?} takes no complex numbers; they have Sum and Prod");
        Err(Error::InvalidArgument { call, problem })
    }

    #[cold]
    fn refuse(self, call: &'static str, element: &str) -> Error {
        let problem = format!(
            "Op::{self:?} takes integers, not `{element}`; floats have Sum, Prod, Min and Max"
        );
        Error::InvalidArgument { call, problem }
    }
}

/// The primitive integers and floats, which every [`Op`] is defined on.
#[diagnostic::on_unimplemented(
    note = "an `Op` reduces numbers; use a `&UserOp` for other elements"
)]
pub trait Numeric: Element + Primitive {}

/// Says which number a type is. It cannot be named outside, which seals [`Numeric`].
pub trait Primitive {
    /// Its kind and its size.
    const NUMBER: Number;
}

macro_rules! numeric {
    ($kind:ident: $($type:ty),*) => {$(
        impl Numeric for $type {}

        impl Primitive for $type {
            const NUMBER: Number = Number::$kind(size_of::<Self>() as u8);
        }
    )*};
}

numeric!(Signed: i8, i16, i32, i64, i128, isize);
numeric!(Unsigned: u8, u16, u32, u64, u128, usize);
numeric!(Float: f32, f64);
