//! An operation as the collectives apply it: to packed bytes, whatever their type and language.

use std::marker::PhantomData;
#[cfg(feature = "cli")]
use std::rc::Rc;

use bytemuck::TransparentWrapper;

#[cfg(feature = "cli")]
use super::CallbackOp;
use super::Operation;
use crate::error::Result;
use crate::mpi::{Element, Memory};
use crate::network::{Arithmetic, Number};
use crate::protocol::{Operator, pairwise};

/// An operation, bound to the type of its operands.
#[derive(Clone)]
pub struct Reduction<'a>(Kind<'a>);

#[derive(Clone)]
enum Kind<'a> {
    /// With its name in C, unless the program is in Rust.
    Predefined(Operator, Option<&'static str>),
    Closure {
        combine: &'a dyn FoldBytes,
        width: usize,
        commutes: bool,
    },
    #[cfg(feature = "cli")]
    Callback(Rc<CallbackOp>),
}

trait FoldBytes {
    fn fold(&self, left: &mut [u8], right: &[u8]);
}

/// A Rust closure that knows the type of its operands, so that a reference to it can forget both
/// without an allocation.
#[derive(TransparentWrapper)]
#[repr(transparent)]
#[transparent(F)]
struct Typed<F, T>(F, PhantomData<T>);

impl<T: Element, F: Fn(T, T) -> T> FoldBytes for Typed<F, T> {
    fn fold(&self, left: &mut [u8], right: &[u8]) {
        pairwise(left, right, &self.0);
    }
}

impl<'a> Reduction<'a> {
    /// `op` on elements of type `T`. Fails in the name of `call` if it is not defined on them.
    #[inline]
    pub(crate) fn of<T>(call: &'static str, op: impl Operation<T> + 'a) -> Result<Self> {
        op.bind(call)
    }

    #[inline]
    pub(super) fn built_in(operator: Operator) -> Self {
        Self(Kind::Predefined(operator, None))
    }

    pub(super) fn closure<T: Element, F: Fn(T, T) -> T>(combine: &'a F, commutes: bool) -> Self {
        let combine = Typed::<F, T>::wrap_ref(combine);
        Self(Kind::Closure { combine, width: size_of::<T>().max(1), commutes })
    }

    /// One of C's and Fortran's, which reports call `name`.
    #[inline]
    pub(crate) fn predefined(operator: Operator, name: &'static str) -> Self {
        Self(Kind::Predefined(operator, Some(name)))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn callback(op: CallbackOp) -> Self {
        Self(Kind::Callback(op.into()))
    }

    /// Sets each packed operand of `left` to itself combined with the one at the same place in
    /// `right`, in that order. Neither need be aligned.
    pub(crate) fn fold(&self, left: &mut [u8], right: &[u8]) {
        match &self.0 {
            Kind::Predefined(operator, _) => operator.apply(left, right),
            Kind::Closure { combine, .. } => combine.fold(left, right),
            #[cfg(feature = "cli")]
            Kind::Callback(op) => op.apply(left, right),
        }
    }

    /// Sets `result` to `operand` combined with it, in that order. MPI 4.1, section 6.9.7.
    pub(crate) fn apply(&self, operand: &Memory, result: &Memory) {
        let mut left = operand.pack();
        self.fold(&mut left, &result.pack());
        result.unpack(&left);
    }

    /// The bytes of one packed operand, and at least 1. An algorithm cuts data only between them.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        match &self.0 {
            Kind::Predefined(operator, _) => operator.width(),
            Kind::Closure { width, .. } => *width,
            #[cfg(feature = "cli")]
            Kind::Callback(op) => op.datatype.size().max(1),
        }
    }

    /// Whether the operands may be swapped.
    #[inline]
    pub(crate) fn commutes(&self) -> bool {
        match &self.0 {
            Kind::Predefined(..) => true,
            Kind::Closure { commutes, .. } => *commutes,
            #[cfg(feature = "cli")]
            Kind::Callback(op) => op.commutes,
        }
    }

    /// What a report calls it. The ranks of a collective must agree on this.
    pub(crate) fn name(&self) -> String {
        match self.0 {
            Kind::Predefined(_, Some(name)) => name.into(),
            Kind::Predefined(Operator::Scalar(op, _) | Operator::Complex(op, _), _) => {
                format!("{op:?}")
            }
            Kind::Predefined(Operator::MinLoc(..), _) => "MinLoc".into(),
            Kind::Predefined(Operator::MaxLoc(..), _) => "MaxLoc".into(),
            _ => "one of the program's own".into(),
        }
    }

    /// Whether [`Self::normalise`] changes operands.
    #[inline]
    pub(crate) fn is_logical(&self) -> bool {
        self.operator().is_some_and(Operator::is_logical)
    }

    /// Turns the operands of a logical operation into 0 and 1. Hardware needs that, and so does a
    /// result that is one rank's operand alone.
    pub(crate) fn normalise(&self, operands: &mut [u8]) {
        self.operator().into_iter().for_each(|operator| operator.normalise(operands));
    }

    /// How a combining network does it to normalised operands, if one can.
    #[inline]
    pub(crate) fn in_hardware(&self) -> Option<(Number, Arithmetic)> {
        self.operator()?.in_hardware()
    }

    #[inline]
    fn operator(&self) -> Option<Operator> {
        if let Kind::Predefined(operator, _) = self.0 { Some(operator) } else { None }
    }
}
