//! What a call of a library function costs, since the instructions of libraries are not counted.
//!
//! [`price`] knows a function by its name alone. [`fixed`] lists those that always cost about the
//! same, and [`algebra`] those of BLAS and LAPACK, whose arguments [`routine`] reads.

mod algebra;
mod fixed;
mod routine;
#[cfg(test)]
mod tests;

pub(in crate::loader) use routine::Routine;

/// How a function is priced. Unless it says otherwise, it returns without calling the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::loader) enum Price {
    /// The same for every call.
    Fixed { unit: Unit, sixteenths: u32 },
    /// It streams through memory. Each field is the index of an integer argument: the number of
    /// bytes, and their addresses. A comparison may stop before that length.
    Bytes { length: usize, reads: Option<usize>, writes: Option<usize> },
    /// It reads as many bytes as its result says.
    Length,
    /// The cost follows from the arguments. What it calls back is not included.
    Routine { usage: Routine, calls_back: bool },
}

/// One ordinary instruction, or the entry of that name in the node's table of library calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::loader) enum Unit {
    Instruction,
    Exp,
    Log,
    Pow,
    Sin,
    Atan,
    Malloc,
}

/// What one call of a [`Routine`] does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::loader) struct Usage {
    /// Those that `flops` does not account for.
    pub instructions: f64,
    /// Operations in double precision. One in single precision counts half.
    pub flops: f64,
    /// The share of the rate of BLAS on large matrices that this shape reaches. It is above 0.
    pub efficiency: f64,
    pub ranges: [Range; 3],
    /// It has nothing to work on, so making it twice is the same as making it once.
    pub is_empty: bool,
}

/// An array that a call goes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::loader) struct Range {
    pub address: usize,
    /// How many bytes it touches: 0 if the range is unused.
    pub bytes: usize,
    /// The distance from its first byte to the end of its last.
    pub span: usize,
    pub is_written: bool,
}

/// The price of the function that a program imports by this name, if it is a known one.
pub(in crate::loader) fn price(name: &str) -> Option<Price> {
    let bytes = |length, reads, writes| Price::Bytes { length, reads, writes };
    // With _FORTIFY_SOURCE a program calls `__memcpy_chk`, which has one more argument at the end.
    let plain = name.strip_prefix("__").and_then(|it| it.strip_suffix("_chk")).unwrap_or(name);
    Some(match plain {
        "memcpy" | "memmove" | "mempcpy" | "__mempcpy" => bytes(2, Some(1), Some(0)),
        "memset" => bytes(2, None, Some(0)),
        "bcopy" => bytes(2, Some(0), Some(1)),
        "bzero" | "explicit_bzero" => bytes(1, None, Some(0)),
        "memcmp" | "bcmp" | "__memcmpeq" => bytes(2, Some(0), None),
        "strlen" | "strnlen" => Price::Length,
        "qsort" | "qsort_r" => Price::Routine { usage: Routine::SORT, calls_back: true },
        _ => fixed::price(plain)
            .or_else(|| Some(Price::Routine { usage: Routine::named(name)?, calls_back: false }))?,
    })
}
