//! The messages that fill a block's halo. Each goes straight to its block, so a step has one round.

use std::array::from_fn;
use std::ops::Range;

use super::boxes::{Region, points, span, volume};
use super::{Grid, Shape};

/// One message: a region of the padded block, and its place in the packed buffer.
pub(super) struct Transfer<const N: usize> {
    pub peer: usize,
    pub tag: i32,
    region: Region<N>,
    pub packed: Range<usize>,
    /// Its cells in one layer across the last axis.
    layer: usize,
}

impl<const N: usize> Transfer<N> {
    /// Its part in some layers, and that part's place in the packed buffer, if it has one there.
    #[inline]
    pub(super) fn within(&self, layers: &Range<usize>) -> Option<(Region<N>, Range<usize>)> {
        let own = &self.region[N - 1];
        let part = own.start.max(layers.start)..own.end.min(layers.end);
        let place = |layer: usize| self.packed.start + (layer - own.start) * self.layer;
        let packed = (!part.is_empty()).then(|| place(part.start)..place(part.end))?;
        let mut region = self.region.clone();
        region[N - 1] = part;
        Some((region, packed))
    }
}

/// A tag for each direction, since on a short ring several messages join the same two ranks. It has
/// a digit for each axis, which is `centre` plus the distance in blocks.
pub(super) struct Tags<const N: usize> {
    centre: usize,
}

impl<const N: usize> Tags<N> {
    pub(super) fn new(shape: &Shape<N>, blocks: [usize; N]) -> Self {
        let reach = |axis: usize| shape.halo[axis].div_ceil(shape.cells[axis] / blocks[axis]);
        // Where every MPI has tags enough, the digits are hexadecimal, and easy to read in a trace.
        let least = if N <= 3 { 8 } else { 1 };
        Self { centre: (0..N).map(|axis| reach(axis) + 1).fold(least, usize::max) }
    }

    pub(super) fn fit(&self) -> bool {
        (2 * self.centre).checked_pow(N as u32).is_some_and(|tags| tags <= i32::MAX as usize)
    }

    fn of(&self, offsets: [isize; N]) -> i32 {
        let centre = self.centre as isize;
        offsets.iter().fold(0, |tag, offset| 2 * centre * tag + centre + offset) as i32
    }
}

/// Along one axis: what goes to the block `offset` away, and where the halo takes what that block
/// sends back.
struct Overlap {
    offset: isize,
    send: Range<usize>,
    receive: Range<usize>,
}

impl<const N: usize> Grid<'_, N> {
    /// This rank's sends and its receives.
    pub(super) fn transfers(&self) -> [Vec<Transfer<N>>; 2] {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        let Some(cart) = &self.cart else { return [sends, receives] };
        let add = |list: &mut Vec<Transfer<N>>, peer, tag, region: Region<N>| {
            let start = list.last().map_or(0, |last| last.packed.end);
            let (packed, layer) = (start..start + volume(&region), region[N - 1].len());
            list.push(Transfer { peer, tag, layer: packed.len() / layer, region, packed });
        };
        let tags = Tags::new(&self.shape, self.blocks);
        let overlaps: [_; N] = from_fn(|axis| self.overlaps(axis));
        for choice in points(overlaps.each_ref().map(|along| 0..along.len())) {
            let chosen: [_; N] = from_fn(|axis| &overlaps[axis][choice[axis]]);
            let offsets = chosen.map(|overlap| overlap.offset);
            let crossed = offsets.iter().filter(|&&offset| offset != 0).count();
            if crossed == 0 || (crossed > 1 && !self.shape.has_corners) {
                continue;
            }
            let place: [_; N] = from_fn(|axis| self.at[axis] as isize + offsets[axis]);
            let peer = cart.rank_at(&place).expect("overlaps stop at a fixed edge");
            let (out, back) = (tags.of(offsets), tags.of(offsets.map(|offset| -offset)));
            add(&mut sends, peer, out, chosen.map(|overlap| overlap.send.clone()));
            add(&mut receives, peer, back, chosen.map(|overlap| overlap.receive.clone()));
        }
        [sends, receives]
    }

    /// The block itself, then the blocks within reach on each side. Where blocks are thinner than
    /// the halo these are several, and on a short ring one block can come up more than once.
    fn overlaps(&self, axis: usize) -> Vec<Overlap> {
        let (reach, width) = (self.shape.halo[axis], self.region[axis].len());
        let (at, blocks) = (self.at[axis] as isize, self.blocks[axis] as isize);
        let (low, high) = (reach, reach + width);
        let mut found = vec![Overlap { offset: 0, send: low..high, receive: low..high }];
        for side in [-1, 1] {
            let (mut offset, mut gap) = (side, 0);
            while gap < reach && (self.shape.periodic[axis] || (0..blocks).contains(&(at + offset)))
            {
                let block = (at + offset).rem_euclid(blocks) as usize;
                let theirs = span(self.shape.cells[axis], self.blocks[axis], block).len();
                let (given, taken) = (width.min(reach - gap), theirs.min(reach - gap));
                let (send, receive) = match side {
                    -1 => (low..low + given, low - gap - taken..low - gap),
                    _ => (high - given..high, high + gap..high + gap + taken),
                };
                found.push(Overlap { offset, send, receive });
                offset += side;
                gap += theirs;
            }
        }
        found
    }
}
