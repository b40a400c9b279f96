//! Reads the arguments of a call, and works out what the call does.

#![allow(unsafe_code, reason = "Fortran passes sizes by address")]

use std::ptr::with_exposed_provenance as pointer;

use super::algebra::{Class, Layout, Operand, ROWS, Row, Shape};
use super::{Range, Usage};

/// The instructions of `qsort` for each comparison, without the comparator's own. Assumed.
const SORT_STEP: f64 = 18.0;
/// The bytes that a routine without arithmetic, such as `dcopy`, moves with one instruction.
const BYTES_MOVED: f64 = 16.0;

/// A function whose cost follows from its arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::loader) struct Routine(Option<Algebra>);

/// One form of a routine of BLAS or LAPACK.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Algebra {
    /// The index in [`ROWS`].
    row: u8,
    is_single: bool,
    is_complex: bool,
    is_cblas: bool,
}

impl Routine {
    pub(super) const SORT: Self = Self(None);

    /// The routine of BLAS or LAPACK that has this name in Fortran or in CBLAS.
    pub(super) fn named(name: &str) -> Option<Self> {
        // A build with 64-bit integers adds a suffix. The low half of each is all that is read.
        let name = name.strip_suffix("64_").unwrap_or(name);
        let (name, is_cblas) = match name.strip_prefix("cblas_") {
            Some(name) => (name.strip_suffix("_sub").unwrap_or(name), true),
            None => (name.strip_suffix('_').unwrap_or(name), false),
        };
        // Most names start with the letter of their type. These have a second letter before or
        // after it, for the type of the result or of a scalar.
        let (letter, stem) = match (name.split_at_checked(1)?, name.split_at_checked(2)?) {
            (("i", rest), _) => rest.split_at_checked(1)?,
            (_, ("sc" | "dz", stem @ ("nrm2" | "asum"))) => (&name[1..2], stem),
            (_, ("cs" | "zd", "scal" | "rot")) => (&name[..1], &name[1..]),
            (usual, _) => usual,
        };
        if !matches!(letter, "s" | "d" | "c" | "z") || name.starts_with('i') != (stem == "amax") {
            return None;
        }
        let row = ROWS.iter().position(|row| row.stems.split(' ').any(|it| it == stem))? as u8;
        let (is_single, is_complex) = (matches!(letter, "s" | "c"), matches!(letter, "c" | "z"));
        Some(Self(Some(Algebra { row, is_single, is_complex, is_cblas })))
    }

    /// What a call does. `arguments` gives the call's integers and pointers by index, first those
    /// in registers and then those on the stack. A float that is passed by value has no index.
    ///
    /// # Safety
    /// They are the arguments of a call of this routine that is about to be made.
    pub(in crate::loader) unsafe fn usage(self, arguments: &dyn Fn(usize) -> usize) -> Usage {
        match self.0 {
            // SAFETY: the caller has promised it.
            Some(algebra) => algebra.usage(unsafe { algebra.read(arguments) }),
            None => sort(arguments(0), arguments(1), arguments(2)),
        }
    }
}

/// glibc's `qsort` is a merge sort, which makes about n log2 n comparisons.
fn sort(address: usize, count: usize, size: usize) -> Usage {
    let levels = usize::BITS - count.saturating_sub(1).leading_zeros();
    // Elements of over 32 bytes are sorted by address.
    let step = SORT_STEP + (size.min(32) / 8) as f64;
    let bytes = count.saturating_mul(size);
    let mut ranges = [Range::default(); 3];
    ranges[0] = Range { address, bytes, span: bytes, is_written: true };
    let instructions = 100.0 + count as f64 * f64::from(levels) * step;
    Usage { instructions, flops: 0.0, efficiency: 1.0, ranges, is_empty: false }
}

/// The arguments of a call that does some work.
#[derive(Default)]
struct Call {
    shape: Shape,
    is_row_major: bool,
    addresses: [usize; 3],
    /// The leading dimension or the increment of each array, if it has one.
    strides: [Option<usize>; 3],
    /// The mean of the reciprocals of the sizes that the inner loops run over.
    smallness: f64,
}

impl Algebra {
    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.row)]
    }

    /// `None` if the routine returns at once: its result has no rows or no columns, a size is
    /// negative, or it is asked how much workspace it needs.
    ///
    /// # Safety
    /// As for [`Routine::usage`].
    unsafe fn read(self, arguments: &dyn Fn(usize) -> usize) -> Option<Call> {
        let row = self.row();
        let integer = |value: usize| match self.is_cblas {
            true => Some(value as i32),
            // SAFETY: Fortran passes the address of an integer.
            false => (value != 0).then(|| unsafe { pointer::<i32>(value).read_unaligned() }),
        };
        let option = |value: usize| match (self.is_cblas, value as i32) {
            // CblasNoTrans, CblasConjNoTrans and CblasLeft.
            (true, 111 | 114) => Some(b'N'),
            (true, 141) => Some(b'L'),
            (true, _) => Some(b'?'),
            // SAFETY: Fortran passes the address of a character.
            _ => (value != 0).then(|| unsafe { pointer::<u8>(value).read() }.to_ascii_uppercase()),
        };
        let has_layout = self.is_cblas && row.class != Class::VECTOR;
        let is_row_major = has_layout && arguments(0) as i32 == 101;
        let mut call = Call { is_row_major, ..Call::default() };
        let (shape, mut loops) = (&mut call.shape, 0.0);
        shape.parts = if self.is_complex { 2.0 } else { 1.0 };
        let has_index = |letter: &u8| match letter {
            b'.' => !self.is_cblas,
            b'*' => !self.is_cblas || self.is_complex,
            b'?' => !self.is_complex,
            _ => true,
        };
        for (index, letter) in row.arguments.bytes().filter(has_index).enumerate() {
            let value = || arguments(index + usize::from(has_layout));
            match letter {
                b'A'..=b'C' => call.addresses[usize::from(letter - b'A')] = value(),
                b'a'..=b'c' => {
                    let stride = integer(value())?.unsigned_abs() as usize;
                    call.strides[usize::from(letter - b'a')] = Some(stride);
                }
                b's' => shape.is_left = option(value())? == b'L',
                b't' => shape.transposes_a = option(value())? != b'N',
                b'T' => shape.transposes_b = option(value())? != b'N',
                b'j' => shape.wants_vectors |= option(value())? != b'N',
                b'm' | b'n' | b'k' | b'r' | b'l' | b'u' | b'w' => {
                    let size = f64::from(u32::try_from(integer(value())?).ok()?);
                    match letter {
                        b'm' | b'n' if size == 0.0 => return None,
                        b'm' => shape.m = size,
                        b'n' => shape.n = size,
                        b'k' | b'r' => shape.k = size,
                        b'l' => shape.lower = size,
                        b'u' => shape.upper = size,
                        _ => {}
                    }
                    if matches!(letter, b'm' | b'n' | b'k') {
                        call.smallness += 1.0 / size.max(1.0);
                        loops += 1.0;
                    }
                }
                _ => {}
            }
        }
        call.smallness /= f64::max(loops, 1.0);
        Some(call)
    }

    fn usage(self, call: Option<Call>) -> Usage {
        let Row { class, work, .. } = *self.row();
        let (instructions, ranges) = (class.instructions, [Range::default(); 3]);
        let Some(call) = call else {
            return Usage { instructions, flops: 0.0, efficiency: 1.0, ranges, is_empty: true };
        };
        let (operations, operands) = work(&call.shape);
        let size = (if self.is_single { 4 } else { 8 }) << usize::from(self.is_complex);
        let ranges = [0, 1, 2].map(|index| call.range(index, operands[index], size));
        // A complex multiplication and addition take eight real operations, in place of two.
        let parts = call.shape.parts;
        let flops = operations.max(0.0) * parts * parts * if self.is_single { 0.5 } else { 1.0 };
        let moved = if flops == 0.0 { ranges.iter().map(|it| it.bytes as f64).sum() } else { 0.0 };
        // Vector instructions need elements that lie side by side.
        let is_strided = |index: usize| call.strides[index].is_some_and(|stride| stride != 1);
        let is_scalar = class == Class::VECTOR && (0..3).any(is_strided);
        let rate = if is_scalar { class.rate.min(Class::SCALAR_RATE) } else { class.rate };
        Usage {
            instructions: instructions + moved / if is_scalar { size as f64 } else { BYTES_MOVED },
            flops,
            efficiency: rate / (1.0 + class.half_size * call.smallness),
            ranges,
            is_empty: false,
        }
    }
}

impl Call {
    /// The memory of an operand whose elements have this size.
    fn range(&self, index: usize, operand: Operand, size: usize) -> Range {
        let Operand { rows, columns, layout, is_written } = operand;
        let (length, lines) = match layout {
            Layout::Full if self.is_row_major => (columns as usize, rows as usize),
            _ => (rows as usize, columns as usize),
        };
        if length == 0 || lines == 0 {
            return Range::default();
        }
        let stride = self.strides[index].unwrap_or(length);
        let span = (lines - 1).saturating_mul(stride).saturating_add(length).saturating_mul(size);
        let elements = match layout {
            Layout::Triangle => length.saturating_mul(length + 1) / 2,
            _ => length.saturating_mul(lines),
        };
        let bytes = elements.saturating_mul(size).min(span);
        Range { address: self.addresses[index], bytes, span, is_written }
    }
}
