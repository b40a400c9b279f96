//! Boxes of cells in an array whose first axis is fastest.

use std::array::from_fn;
use std::ops::Range;

/// A box of cells, by its range along each axis.
pub type Region<const N: usize> = [Range<usize>; N];

pub(super) fn volume<const N: usize>(region: &Region<N>) -> usize {
    region.iter().map(Range::len).product()
}

pub(super) fn contains<const N: usize>(region: &Region<N>, at: [usize; N]) -> bool {
    (0..N).all(|axis| region[axis].contains(&at[axis]))
}

/// The cells of one of the `blocks` into which an axis of `cells` is cut.
pub(super) fn span(cells: usize, blocks: usize, block: usize) -> Range<usize> {
    let start = |block: usize| block * (cells / blocks) + block.min(cells % blocks);
    start(block)..start(block + 1)
}

/// Where a cell is in an array of `shape`.
#[inline]
pub(super) fn index<const N: usize>(shape: [usize; N], at: [usize; N]) -> usize {
    (0..N).rev().fold(0, |index, axis| index * shape[axis] + at[axis])
}

/// The cells of a region, in the order of memory.
pub(super) fn points<const N: usize>(region: Region<N>) -> impl Iterator<Item = [usize; N]> {
    corners(region, 0)
}

/// The first cell of each part of a region that is whole along its first `axes`: of each row for 1,
/// and of each plane for 2.
#[inline]
pub(super) fn corners<const N: usize>(
    region: Region<N>,
    axes: usize,
) -> impl Iterator<Item = [usize; N]> {
    let first = (volume(&region) > 0).then(|| from_fn(|axis| region[axis].start));
    std::iter::successors(first, move |&(mut at): &[usize; N]| {
        for axis in axes..N {
            at[axis] += 1;
            if at[axis] < region[axis].end {
                return Some(at);
            }
            at[axis] = region[axis].start;
        }
        None
    })
}

/// The cells in a row of a region, and in a plane.
#[inline]
fn row_and_plane<const N: usize>(region: &Region<N>) -> (usize, usize) {
    (region[0].len(), region.iter().take(2).map(Range::len).product())
}

/// Copies a region of an array of `shape` into `packed`, which has its size.
pub(super) fn pack<T: Copy, const N: usize>(
    (cells, shape): (&[T], [usize; N]),
    region: Region<N>,
    packed: &mut [T],
) {
    let (width, plane) = row_and_plane(&region);
    for (corner, packed) in corners(region, 2).zip(packed.chunks_exact_mut(plane.max(1))) {
        let rows = cells[index(shape, corner)..].chunks(shape[0]);
        // A call to memcpy for each single cell would cost more than a stencil.
        if width == 1 {
            packed.iter_mut().zip(rows).for_each(|(to, row)| *to = row[0]);
        } else {
            for (to, row) in packed.chunks_exact_mut(width).zip(rows) {
                to.copy_from_slice(&row[..width]);
            }
        }
    }
}

/// Copies `packed` into a region of its size, of an array of `shape`.
pub(super) fn unpack<T: Copy, const N: usize>(
    (cells, shape): (&mut [T], [usize; N]),
    region: Region<N>,
    packed: &[T],
) {
    let (width, plane) = row_and_plane(&region);
    for (corner, packed) in corners(region, 2).zip(packed.chunks_exact(plane.max(1))) {
        let rows = cells[index(shape, corner)..].chunks_mut(shape[0]);
        if width == 1 {
            packed.iter().zip(rows).for_each(|(from, row)| row[0] = *from);
        } else {
            for (from, row) in packed.chunks_exact(width).zip(rows) {
                row[..width].copy_from_slice(from);
            }
        }
    }
}
