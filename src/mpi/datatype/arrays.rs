//! Parts of arrays with several dimensions. The last dimension varies fastest.
//! MPI 4.1, sections 5.1.3 and 5.1.4.

use super::Datatype;
use super::build::too_large;
use crate::error::{Error, Result};

/// How one dimension of an array is distributed over processes, and which of them is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Distribution {
    pub length: usize,
    /// How many consecutive elements go to one process. It is not 0.
    pub block: usize,
    pub processes: usize,
    pub process: usize,
}

impl Datatype {
    /// A box inside an array of this type. Each dimension, the slowest first, gives the array's
    /// length and the box's range. Its extent is the whole array.
    ///
    /// ```
    /// let corner = midplane::Datatype::of::<u8>().subarray(&[(3, 1..3), (3, 0..2)])?;
    /// assert_eq!(corner.pack(b"abcdefghi")?, b"degh");
    /// # Ok::<(), midplane::Error>(())
    /// ```
    pub fn subarray(&self, dimensions: &[(usize, std::ops::Range<usize>)]) -> Result<Self> {
        dimensions.iter().rev().try_fold(self.clone(), |row, (length, range)| {
            if range.start > range.end || range.end > *length {
                let problem = format!("the range {range:?} is not inside a length of {length}");
                return Err(Error::InvalidArgument { call: "subarray", problem });
            }
            row.indexed([(signed(range.start)?, range.len())])?.spanning(&row, *length)
        })
    }

    /// One process's part of a block-cyclic array, as in High Performance Fortran.
    pub(crate) fn distributed(&self, dimensions: &[Distribution]) -> Result<Self> {
        dimensions.iter().rev().try_fold(self.clone(), |row, dimension| {
            let Distribution { length, block, processes, process } = *dimension;
            let (first, cycle) = (block.saturating_mul(process), block.saturating_mul(processes));
            let left = length.saturating_sub(first);
            let whole = left / cycle + usize::from(left % cycle >= block);
            let rest = if left % cycle < block { left % cycle } else { 0 };
            let blocks = row.vector(whole, block, signed(cycle.min(length))?)?;
            let first = row.bytes_in(signed(first.min(length))?)?;
            let last = row.bytes_in(signed(length - rest)?)?;
            Self::structure([(first, 1, blocks), (last, rest, row.clone())])?.spanning(&row, length)
        })
    }

    /// This type, which is made of `row`s, with the extent of `length` of them.
    fn spanning(&self, row: &Self, length: usize) -> Result<Self> {
        Ok(self.resized(0, row.bytes_in(signed(length)?)?)?.in_extents_of(row))
    }
}

fn signed(count: usize) -> Result<isize> {
    isize::try_from(count).map_err(|_| too_large())
}
