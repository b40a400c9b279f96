//! One rank's part of a field, with a margin for its neighbours' cells.

use std::ops::Range;

use super::kernel::Region;

/// The cells in a region.
pub fn volume(region: &Region) -> usize {
    region.iter().map(Range::len).product()
}

/// An array with x fastest. Regions count from its corner, margin included.
#[derive(Clone)]
pub struct Block<T> {
    pub shape: [usize; 3],
    pub cells: Vec<T>,
}

impl<T: Copy + Default> Block<T> {
    /// All zeros.
    pub fn new(shape: [usize; 3]) -> Self {
        Self { shape, cells: vec![T::default(); shape.iter().product()] }
    }

    /// Where cells `xs` of row (y, z) are in `cells`.
    pub fn row(&self, xs: &Range<usize>, y: usize, z: usize) -> Range<usize> {
        let start = self.shape[0] * (y + self.shape[1] * z);
        start + xs.start..start + xs.end
    }

    /// Copies a region that is not empty into `packed`, which has its size.
    pub fn pack(&self, region: &Region, packed: &mut [T]) {
        for (to, (y, z)) in packed.chunks_exact_mut(region[0].len()).zip(rows(region)) {
            to.copy_from_slice(&self.cells[self.row(&region[0], y, z)]);
        }
    }

    /// Copies `packed` into a region of its size, which is not empty.
    pub fn unpack(&mut self, region: &Region, packed: &[T]) {
        for (from, (y, z)) in packed.chunks_exact(region[0].len()).zip(rows(region)) {
            let row = self.row(&region[0], y, z);
            self.cells[row].copy_from_slice(from);
        }
    }
}

fn rows([_, ys, zs]: &Region) -> impl Iterator<Item = (usize, usize)> {
    zs.clone().flat_map(|z| ys.clone().map(move |y| (y, z)))
}
