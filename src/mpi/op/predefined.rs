//! The predefined operations of C and Fortran, and the datatypes that each is defined on.

use crate::mpi::{Basic, Family, Op};
use crate::network::Number;
use crate::protocol::{Operator, Scalar};

/// A predefined `MPI_Op`.
pub(crate) struct Predefined {
    pub name: &'static str,
    /// Its handle in MPI's standard ABI.
    code: usize,
    pub kind: OpKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpKind {
    Arithmetic(Op),
    MinLoc,
    MaxLoc,
    Replace,
    NoOp,
}

static ALL: [Predefined; 14] = {
    use {Op::*, OpKind::*};
    const fn op(name: &'static str, code: usize, kind: OpKind) -> Predefined {
        Predefined { name, code, kind }
    }
    [
        op("MPI_SUM", 0x21, Arithmetic(Sum)),
        op("MPI_MIN", 0x22, Arithmetic(Min)),
        op("MPI_MAX", 0x23, Arithmetic(Max)),
        op("MPI_PROD", 0x24, Arithmetic(Prod)),
        op("MPI_BAND", 0x28, Arithmetic(BitAnd)),
        op("MPI_BOR", 0x29, Arithmetic(BitOr)),
        op("MPI_BXOR", 0x2a, Arithmetic(BitXor)),
        op("MPI_LAND", 0x30, Arithmetic(And)),
        op("MPI_LOR", 0x31, Arithmetic(Or)),
        op("MPI_LXOR", 0x32, Arithmetic(Xor)),
        op("MPI_MINLOC", 0x38, MinLoc),
        op("MPI_MAXLOC", 0x39, MaxLoc),
        op("MPI_REPLACE", 0x3c, Replace),
        op("MPI_NO_OP", 0x3d, NoOp),
    ]
};

impl Predefined {
    #[inline]
    pub(crate) fn from_code(code: usize) -> Option<&'static Self> {
        ALL.iter().find(|op| op.code == code)
    }

    /// Whether only the accumulating calls take it. MPI 4.1, section 12.3.4.
    pub(crate) fn is_only_for_rma(&self) -> bool {
        matches!(self.kind, OpKind::Replace | OpKind::NoOp)
    }

    /// Its arithmetic on values of `basic`, if it has any there. MPI 4.1, sections 6.9.2 and 6.9.4.
    #[inline]
    pub(crate) fn on(&self, basic: Basic) -> Option<Operator> {
        use {Family::*, Op::*};
        let op = match (self.kind, basic.family()) {
            (OpKind::Arithmetic(op), _) => op,
            (OpKind::MinLoc, Pair(value, index)) => {
                return Some(Operator::MinLoc(scalar(value), scalar(index)));
            }
            (OpKind::MaxLoc, Pair(value, index)) => {
                return Some(Operator::MaxLoc(scalar(value), scalar(index)));
            }
            _ => return None,
        };
        let is_defined = match basic.family() {
            Signed | Unsigned => true,
            // The standard leaves `char` out, and every implementation takes it as an integer.
            Character => basic != Basic::WideChar,
            // It leaves out logical operations on floats too, but MPICH takes `MPI_LXOR`.
            Float | LongDouble => op.takes_floats() || op.is_logical(),
            Logical => op.is_logical(),
            Byte => matches!(op, BitAnd | BitOr | BitXor),
            Complex | LongDoubleComplex => {
                return matches!(op, Sum | Prod).then(|| Operator::Complex(op, scalar(basic)));
            }
            Packed | Pair(..) | Marker => false,
        };
        is_defined.then(|| Operator::Scalar(op, scalar(basic)))
    }
}

/// The type of a value of `basic`, or of each of its parts if it is complex.
#[inline]
fn scalar(basic: Basic) -> Scalar {
    let size = basic.size() as u8;
    let float = |size| match size {
        2 => Scalar::Half,
        16 => Scalar::Quad,
        _ => Scalar::Number(Number::Float(size)),
    };
    match basic.family() {
        Family::Float => float(size),
        Family::Complex => float(size / 2),
        Family::LongDouble | Family::LongDoubleComplex => Scalar::LongDouble,
        Family::Signed => Scalar::Number(Number::Signed(size)),
        Family::Character if std::ffi::c_char::MIN != 0 => Scalar::Number(Number::Signed(size)),
        _ => Scalar::Number(Number::Unsigned(size)),
    }
}
