//! The predefined datatypes of C, C++ and Fortran (MPI 4.1, section 3.2.2).

/// What kind of value a predefined type holds, which decides the operations on it
/// (MPI 4.1, section 6.9.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Signed,
    Unsigned,
    /// An IEEE float of the type's size.
    Float,
    /// C's `long double`.
    LongDouble,
    /// Two IEEE floats.
    Complex,
    LongDoubleComplex,
    Logical,
    Character,
    Byte,
    Packed,
    /// A value and an index, for `MPI_MINLOC` and `MPI_MAXLOC`. Packed, there is no gap between
    /// them or after them.
    Pair(Basic, Basic),
    /// One of MPI-1's two markers of a bound.
    Marker,
}

/// Each row has a type's name, its handle in the standard ABI, its size and its family.
macro_rules! basics {
    ($($basic:ident $name:literal $code:literal $size:literal $family:expr;)*) => {
        /// A predefined datatype, with the sizes of 64-bit Linux.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Basic { $($basic),* }

        impl Basic {
            pub(crate) const ALL: &[Self] = &[$(Self::$basic),*];

            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$basic => $name),* }
            }

            /// Its number in MPI's standard ABI.
            pub(crate) const fn code(self) -> usize {
                match self { $(Self::$basic => $code),* }
            }

            #[inline(always)]
            pub(crate) const fn from_code(code: usize) -> Option<Self> {
                match code { $($code => Some(Self::$basic),)* _ => None }
            }

            /// The bytes of one, when packed.
            pub(crate) const fn size(self) -> usize {
                match self { $(Self::$basic => $size),* }
            }

            pub(crate) const fn family(self) -> Family {
                use Family::*;
                match self { $(Self::$basic => $family),* }
            }
        }
    };
}

basics! {
    Aint "MPI_AINT" 0x201 8 Signed;
    Count "MPI_COUNT" 0x202 8 Signed;
    Offset "MPI_OFFSET" 0x203 8 Signed;
    Packed "MPI_PACKED" 0x207 1 Packed;
    Short "MPI_SHORT" 0x208 2 Signed;
    Int "MPI_INT" 0x209 4 Signed;
    Long "MPI_LONG" 0x20a 8 Signed;
    LongLong "MPI_LONG_LONG_INT" 0x20b 8 Signed;
    UnsignedShort "MPI_UNSIGNED_SHORT" 0x20c 2 Unsigned;
    Unsigned "MPI_UNSIGNED" 0x20d 4 Unsigned;
    UnsignedLong "MPI_UNSIGNED_LONG" 0x20e 8 Unsigned;
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" 0x20f 8 Unsigned;
    Float "MPI_FLOAT" 0x210 4 Float;
    FloatComplex "MPI_C_COMPLEX" 0x212 8 Complex;
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" 0x213 8 Complex;
    Double "MPI_DOUBLE" 0x214 8 Float;
    DoubleComplex "MPI_C_DOUBLE_COMPLEX" 0x216 16 Complex;
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" 0x217 16 Complex;
    Logical "MPI_LOGICAL" 0x218 4 Logical;
    Integer "MPI_INTEGER" 0x219 4 Signed;
    Real "MPI_REAL" 0x21a 4 Float;
    Complex "MPI_COMPLEX" 0x21b 8 Complex;
    DoublePrecision "MPI_DOUBLE_PRECISION" 0x21c 8 Float;
    FortranDoubleComplex "MPI_DOUBLE_COMPLEX" 0x21d 16 Complex;
    Character "MPI_CHARACTER" 0x21e 1 Character;
    LongDouble "MPI_LONG_DOUBLE" 0x220 16 LongDouble;
    LongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" 0x224 32 LongDoubleComplex;
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" 0x225 32 LongDoubleComplex;
    FloatInt "MPI_FLOAT_INT" 0x228 8 Pair(Basic::Float, Basic::Int);
    DoubleInt "MPI_DOUBLE_INT" 0x229 12 Pair(Basic::Double, Basic::Int);
    LongInt "MPI_LONG_INT" 0x22a 12 Pair(Basic::Long, Basic::Int);
    TwoInt "MPI_2INT" 0x22b 8 Pair(Basic::Int, Basic::Int);
    ShortInt "MPI_SHORT_INT" 0x22c 6 Pair(Basic::Short, Basic::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" 0x22d 20 Pair(Basic::LongDouble, Basic::Int);
    TwoReal "MPI_2REAL" 0x230 8 Pair(Basic::Real, Basic::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" 0x231 16
        Pair(Basic::DoublePrecision, Basic::DoublePrecision);
    TwoInteger "MPI_2INTEGER" 0x232 8 Pair(Basic::Integer, Basic::Integer);
    Bool "MPI_C_BOOL" 0x238 1 Logical;
    CxxBool "MPI_CXX_BOOL" 0x239 1 Logical;
    WideChar "MPI_WCHAR" 0x23c 4 Character;
    Int8 "MPI_INT8_T" 0x240 1 Signed;
    Uint8 "MPI_UINT8_T" 0x241 1 Unsigned;
    Char "MPI_CHAR" 0x243 1 Character;
    SignedChar "MPI_SIGNED_CHAR" 0x244 1 Signed;
    UnsignedChar "MPI_UNSIGNED_CHAR" 0x245 1 Unsigned;
    Byte "MPI_BYTE" 0x247 1 Byte;
    Int16 "MPI_INT16_T" 0x248 2 Signed;
    Uint16 "MPI_UINT16_T" 0x249 2 Unsigned;
    Int32 "MPI_INT32_T" 0x250 4 Signed;
    Uint32 "MPI_UINT32_T" 0x251 4 Unsigned;
    Int64 "MPI_INT64_T" 0x258 8 Signed;
    Uint64 "MPI_UINT64_T" 0x259 8 Unsigned;
    Logical1 "MPI_LOGICAL1" 0x2c0 1 Logical;
    Integer1 "MPI_INTEGER1" 0x2c1 1 Signed;
    Logical2 "MPI_LOGICAL2" 0x2c8 2 Logical;
    Integer2 "MPI_INTEGER2" 0x2c9 2 Signed;
    Real2 "MPI_REAL2" 0x2ca 2 Float;
    Logical4 "MPI_LOGICAL4" 0x2d0 4 Logical;
    Integer4 "MPI_INTEGER4" 0x2d1 4 Signed;
    Real4 "MPI_REAL4" 0x2d2 4 Float;
    Complex4 "MPI_COMPLEX4" 0x2d3 4 Complex;
    Logical8 "MPI_LOGICAL8" 0x2d8 8 Logical;
    Integer8 "MPI_INTEGER8" 0x2d9 8 Signed;
    Real8 "MPI_REAL8" 0x2da 8 Float;
    Complex8 "MPI_COMPLEX8" 0x2db 8 Complex;
    Logical16 "MPI_LOGICAL16" 0x2e0 16 Logical;
    Integer16 "MPI_INTEGER16" 0x2e1 16 Signed;
    Real16 "MPI_REAL16" 0x2e2 16 Float;
    Complex16 "MPI_COMPLEX16" 0x2e3 16 Complex;
    Complex32 "MPI_COMPLEX32" 0x2eb 32 Complex;
    LowerBound "MPI_LB" 0x2fe 0 Marker;
    UpperBound "MPI_UB" 0x2ff 0 Marker;
}

impl Basic {
    /// The size of the numbers that it is made of.
    pub(crate) const fn alignment(self) -> usize {
        match self.family() {
            Family::Complex | Family::LongDoubleComplex => self.size() / 2,
            Family::Pair(value, index) if value.size() < index.size() => index.size(),
            Family::Pair(value, _) => value.size(),
            Family::Marker => 1,
            _ => self.size(),
        }
    }
}
