//! An operation from `MPI_Op_create` (MPI 4.1, section 6.9.5). Its function expects the operands
//! laid out as their datatype says, so they are unpacked for it.

use std::ops::{ControlFlow, Range};

use crate::mpi::Datatype;

/// The most bytes that the program's function gets at a time, unless one operand is longer.
const CHUNK: usize = 1 << 20;
/// Room on both sides of the operands, since a function may touch the padding of its structs.
const MARGIN: usize = 256;
const ALIGNMENT: usize = 64;

/// A program's own operation on one datatype.
pub(crate) struct CallbackOp {
    pub(super) datatype: Datatype,
    pub(super) commutes: bool,
    function: Function,
}

/// Gets two buffers and their count, and combines the first into the second.
type Function = Box<dyn Fn([Operands<'_>; 2], usize)>;

/// Some bytes, and where in them the offset 0 of their datatype is, or would be.
type Operands<'a> = (&'a mut [u8], isize);

/// Operands, with the gaps of their datatype.
struct Unpacked<'a> {
    datatype: &'a Datatype,
    count: usize,
    bytes: Vec<u8>,
    /// Where the datatype's offset 0 is in `bytes`, or would be.
    origin: isize,
}

impl CallbackOp {
    /// `function` is only ever given two buffers that hold that many of `datatype`.
    pub(crate) fn new(datatype: Datatype, commutes: bool, function: Function) -> Self {
        Self { datatype, commutes, function }
    }

    /// Combines each packed operand of `right` into the one at the same place in `left`.
    pub(super) fn apply(&self, left: &mut [u8], right: &[u8]) {
        let size = self.datatype.size().max(1);
        let step = (CHUNK / self.datatype.extent().unsigned_abs().max(size)).max(1) * size;
        for (left, right) in left.chunks_mut(step).zip(right.chunks(step)) {
            let [mut first, mut second] =
                [&*left, right].map(|it| Unpacked::new(&self.datatype, it));
            (self.function)([first.operands(), second.operands()], left.len() / size);
            for_each_segment(second.datatype, second.count, second.origin, |place, part| {
                left[part].copy_from_slice(&second.bytes[place]);
            });
        }
    }
}

impl<'a> Unpacked<'a> {
    fn new(datatype: &'a Datatype, packed: &[u8]) -> Self {
        let count = packed.len() / datatype.size();
        let [low, high] = datatype.span(count).expect("the program's buffer spans as much");
        let mut bytes = vec![0; high.abs_diff(low) + 2 * MARGIN + ALIGNMENT];
        let mut origin = MARGIN as isize - low;
        let address = bytes.as_ptr().addr().wrapping_add_signed(origin);
        origin += (address.wrapping_neg() % ALIGNMENT) as isize;
        for_each_segment(datatype, count, origin, |place, part| {
            bytes[place].copy_from_slice(&packed[part])
        });
        Self { datatype, count, bytes, origin }
    }

    fn operands(&mut self) -> Operands<'_> {
        (&mut self.bytes, self.origin)
    }
}

/// Visits each contiguous segment, with its range in the unpacked bytes and in the packed ones.
fn for_each_segment(
    datatype: &Datatype,
    count: usize,
    origin: isize,
    mut visit: impl FnMut(Range<usize>, Range<usize>),
) {
    let mut done = 0;
    datatype.segments(count, |offset, length| {
        let start = (origin + offset) as usize;
        visit(start..start + length, done..done + length);
        done += length;
        ControlFlow::Continue(())
    });
}
