//! The exchange that fills a block's margin from the blocks around it.

use std::ops::Range;

use midplane::{Cart, Result};

use super::block::{Block, volume};
use super::decomposition::Decomposition;
use super::kernel::Region;
use super::model::{Cell, Footprint};

/// One message: a region of the block, and its place in the packed buffer.
pub struct Transfer {
    pub peer: usize,
    pub tag: i32,
    region: Region,
    pub packed: Range<usize>,
}

impl Transfer {
    /// Its part in some planes, and that part's place in the packed buffer, if it has one there.
    fn within(&self, planes: &Range<usize>) -> Option<(Region, Range<usize>)> {
        let [xs, ys, zs] = self.region.clone();
        let part = zs.start.max(planes.start)..zs.end.min(planes.end);
        let place = |z: usize| self.packed.start + (z - zs.start) * xs.len() * ys.len();
        let packed = (!part.is_empty()).then(|| place(part.start)..place(part.end))?;
        Some(([xs, ys, part], packed))
    }
}

/// The messages of one rank in one step, with their buffers.
pub struct Halo<T> {
    pub sends: Vec<Transfer>,
    pub receives: Vec<Transfer>,
    pub outgoing: Vec<T>,
    pub incoming: Vec<T>,
}

/// Along one axis: what goes to the block `offset` away, and where the margin takes what that
/// block sends back.
struct Overlap {
    offset: isize,
    send: Range<usize>,
    receive: Range<usize>,
}

/// The block itself, then the blocks within reach on each side. Where blocks are thinner than
/// the margin these are several, and on a short ring one block can come up more than once.
fn overlaps(
    decomposition: &Decomposition,
    footprint: Footprint,
    axis: usize,
    block: usize,
) -> Vec<Overlap> {
    let (reach, blocks) = (footprint.reach[axis], decomposition.blocks[axis] as isize);
    let width = decomposition.span(axis, block).len();
    let (low, high) = (reach, reach + width);
    let mut found = vec![Overlap { offset: 0, send: low..high, receive: low..high }];
    for side in [-1, 1] {
        let (mut offset, mut gap) = (side, 0);
        while gap < reach
            && (footprint.periodic || (0..blocks).contains(&(block as isize + offset)))
        {
            let theirs =
                decomposition.span(axis, (block as isize + offset).rem_euclid(blocks) as usize);
            let (given, taken) = (width.min(reach - gap), theirs.len().min(reach - gap));
            let (send, receive) = match side {
                -1 => (low..low + given, low - gap - taken..low - gap),
                _ => (high - given..high, high + gap..high + gap + taken),
            };
            found.push(Overlap { offset, send, receive });
            offset += side;
            gap += theirs.len();
        }
    }
    found
}

/// The tag of a direction. On a short ring, two messages of a step can join the same two ranks.
fn tag(offsets: [isize; 3]) -> i32 {
    offsets.iter().fold(0, |tag, &offset| 16 * tag + (offset + 8) as i32)
}

impl<T: Cell> Halo<T> {
    /// Plans the exchange of the block at `at`.
    pub fn new(
        cart: &Cart,
        decomposition: &Decomposition,
        footprint: Footprint,
        at: [usize; 3],
    ) -> Self {
        let [xs, ys, zs] = [0, 1, 2].map(|axis| overlaps(decomposition, footprint, axis, at[axis]));
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        let (mut sent, mut received) = (0, 0);
        let add = |list: &mut Vec<Transfer>, end: &mut usize, peer, tag, region: Region| {
            let start = std::mem::replace(end, *end + volume(&region));
            list.push(Transfer { peer, tag, region, packed: start..*end });
        };
        for z in &zs {
            for y in &ys {
                for x in &xs {
                    let offsets = [x, y, z].map(|overlap| overlap.offset);
                    let crossed = offsets.iter().filter(|&&offset| offset != 0).count();
                    if crossed == 0 || (crossed > 1 && !footprint.diagonal) {
                        continue;
                    }
                    let place = [0, 1, 2].map(|axis| at[axis] as isize + offsets[axis]);
                    let peer = cart.rank_at(&place).expect("overlaps stop at a wall");
                    let out = [x, y, z].map(|overlap| overlap.send.clone());
                    let back = [x, y, z].map(|overlap| overlap.receive.clone());
                    add(&mut sends, &mut sent, peer, tag(offsets), out);
                    add(&mut receives, &mut received, peer, tag(offsets.map(|by| -by)), back);
                }
            }
        }
        let (outgoing, incoming) = (vec![T::default(); sent], vec![T::default(); received]);
        Self { sends, receives, outgoing, incoming }
    }

    /// The memory traffic of packing and unpacking once: each cell is read and written.
    pub fn copied_bytes(&self) -> f64 {
        (2 * size_of::<T>() * (self.outgoing.len() + self.incoming.len())) as f64
    }

    /// Copies out what the neighbours need of some planes.
    pub fn pack(&mut self, block: &Block<T>, planes: Range<usize>) {
        for (region, packed) in self.sends.iter().filter_map(|send| send.within(&planes)) {
            block.pack(&region, &mut self.outgoing[packed]);
        }
    }

    /// Swaps the packed cells with the neighbours, and calls `meanwhile` while they travel.
    pub fn exchange(&mut self, cart: &Cart, meanwhile: impl FnOnce()) -> Result<()> {
        let (outgoing, mut rest) = (&self.outgoing, &mut self.incoming[..]);
        cart.scope(|scope| {
            for receive in &self.receives {
                let (buffer, others) = std::mem::take(&mut rest).split_at_mut(receive.packed.len());
                rest = others;
                scope.irecv(buffer, receive.peer, receive.tag)?;
            }
            for send in &self.sends {
                scope.isend(&outgoing[send.packed.clone()], send.peer, send.tag)?;
            }
            meanwhile();
            Ok(())
        })
    }

    /// Copies what arrived into the margin of some planes.
    pub fn unpack(&self, block: &mut Block<T>, planes: Range<usize>) {
        for (region, packed) in self.receives.iter().filter_map(|it| it.within(&planes)) {
            block.unpack(&region, &self.incoming[packed]);
        }
    }
}
