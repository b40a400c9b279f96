//! Making datatypes out of others, and working out their bounds (MPI 4.1, section 5.1.2).

use std::sync::{Arc, OnceLock};

use super::{Basic, Block, Datatype, Family, Node, NodeRef, Shape};
use crate::error::{Error, Result};

pub(super) fn too_large() -> Error {
    let problem = "it would span more than 2^62 bytes; check its counts and strides".to_owned();
    Error::InvalidCount { call: "a datatype", problem }
}

/// Half the range is kept free, so that no difference of two bounds overflows.
fn narrow(wide: i128) -> Result<isize> {
    if wide.unsigned_abs() < 1 << 62 { Ok(wide as isize) } else { Err(too_large()) }
}

impl Datatype {
    /// `count` of this type, one after another.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        self.strided(1, count, 0)
    }

    /// `count` blocks of `length` of this type, whose starts are `stride` of it apart.
    pub fn vector(&self, count: usize, length: usize, stride: isize) -> Result<Self> {
        Ok(self.strided(count, length, self.bytes_in(stride)?)?.in_extents_of(self))
    }

    /// Blocks of this type, each given as its start and its length, both counted in this type.
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (isize, usize)>) -> Result<Self> {
        let place = |(start, length)| Ok((self.bytes_in(start)?, length, self.clone()));
        let blocks = blocks.into_iter().map(place).collect::<Result<Vec<_>>>()?;
        Ok(Self::structure(blocks)?.in_extents_of(self))
    }

    /// Fields, each given as its offset in bytes, its count and its type.
    pub fn structure(fields: impl IntoIterator<Item = (isize, usize, Self)>) -> Result<Self> {
        let blocks = fields.into_iter().map(|(offset, count, of)| Block { offset, count, of });
        Node::new(Shape::Listed(blocks.filter(|block| block.count > 0).collect())).map(Self::from)
    }

    /// The same values, with the next of it `extent` bytes further on. MPI 4.1, section 5.1.7.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self> {
        let block = Block { offset: 0, count: 1, of: self.clone() };
        let upper_bound = narrow(lower_bound as i128 + extent as i128)?;
        let (bounds, marked) = ([narrow(lower_bound as i128)?, upper_bound], [true; 2]);
        Ok(Node { bounds, marked, is_resized: true, ..Node::new(Shape::Listed(vec![block]))? }
            .into())
    }

    /// A vector whose stride is in bytes.
    pub(crate) fn strided(&self, count: usize, length: usize, stride: isize) -> Result<Self> {
        if count == 0 || length == 0 {
            return Self::structure([]);
        }
        let block = Block { offset: 0, count: length, of: self.clone() };
        Node::new(Shape::Strided { count, stride, block }).map(Self::from)
    }

    /// This new type, with its extent rounded up to its alignment as a C compiler pads a struct,
    /// unless the user has set a bound (MPI 4.1, section 5.1.6).
    pub(crate) fn padded(self) -> Self {
        let NodeRef::Derived(mut node) = self.0 else { return self };
        if let Some(node) = Arc::get_mut(&mut node).filter(|node| node.marked == [false; 2]) {
            let extent = (node.bounds[1] - node.bounds[0]) as usize;
            node.bounds[1] = node.bounds[0] + extent.next_multiple_of(node.alignment) as isize;
        }
        Self(NodeRef::Derived(node))
    }

    /// This new type, with a note that its offsets and bounds were given in extents of `unit`.
    pub(crate) fn in_extents_of(mut self, unit: &Self) -> Self {
        if let NodeRef::Derived(node) = &mut self.0
            && let Some(node) = Arc::get_mut(node)
        {
            node.unit = Some(unit.clone());
        }
        self
    }

    /// The extent of `count` of it.
    pub(crate) fn bytes_in(&self, count: isize) -> Result<isize> {
        narrow(count as i128 * self.extent() as i128)
    }
}

impl From<Node> for Datatype {
    fn from(node: Node) -> Self {
        Self(NodeRef::Derived(Arc::new(node)))
    }
}

/// One bound of a type, from those of its parts. It is the greatest, and one that the user has set
/// beats any other. A lower bound is held negated.
#[derive(Clone, Copy, Default)]
struct Bound(Option<(bool, i128)>);

impl Bound {
    fn add(&mut self, marked: bool, offset: i128) {
        self.0 = self.0.max(Some((marked, offset)));
    }
}

impl Node {
    pub(super) fn predefined(basic: Basic) -> Self {
        let size = basic.size();
        let mut node = Self {
            shape: Shape::Basic(basic),
            size,
            values: size.min(1),
            bounds: [0, size as isize],
            marked: [basic == Basic::LowerBound, basic == Basic::UpperBound],
            true_bounds: [0, size as isize],
            alignment: basic.alignment(),
            dense: true,
            basic: (size > 0).then_some(basic),
            is_resized: false,
            unit: None,
            element: OnceLock::new(),
        };
        if let Family::Pair(value, index) = basic.family() {
            let second = value.size().next_multiple_of(index.size());
            let end = second + index.size();
            let block = |offset, of| Block { offset, count: 1, of: Datatype::predefined(of) };
            node.shape = Shape::Listed(vec![block(0, value), block(second as isize, index)]);
            node.bounds[1] = end.next_multiple_of(node.alignment) as isize;
            (node.true_bounds[1], node.dense, node.values) = (end as isize, end == size, 2);
        }
        node
    }

    pub(super) fn new(shape: Shape) -> Result<Self> {
        let (copies, stride, blocks) = shape.parts();
        let reach = narrow((narrow(copies as i128)? - 1) as i128 * stride as i128)? as i128;
        let [mut low, mut high, mut true_low, mut true_high] = [Bound::default(); 4];
        let (mut size, mut values, mut alignment) = (0, 0, 1);
        let (mut dense, mut end, mut basic) = (true, None, None);
        for block in blocks {
            let (of, count) = (&*block.of.0, narrow(block.count as i128)?);
            let last = block.of.bytes_in(count - 1)? as i128;
            let first = block.offset as i128 + last.min(0) + reach.min(0);
            let last = block.offset as i128 + last.max(0) + reach.max(0);
            if of.size > 0 || of.marked != [false; 2] {
                low.add(of.marked[0], -(first + of.bounds[0] as i128));
                high.add(of.marked[1], last + of.bounds[1] as i128);
            }
            if of.size == 0 {
                continue;
            }
            true_low.add(false, -(first + of.true_bounds[0] as i128));
            true_high.add(false, last + of.true_bounds[1] as i128);
            let bytes = narrow(count as i128 * of.size as i128)? as i128;
            let start = block.offset as i128 + of.true_bounds[0] as i128;
            dense &= block.of.is_contiguous(block.count) && end.is_none_or(|end| end == start);
            end = Some(start + bytes);
            basic = if size == 0 || basic == of.basic { of.basic } else { None };
            size = narrow(size + bytes)? as i128;
            values += block.count * of.values;
            alignment = alignment.max(of.alignment);
        }
        let pair = |low: Bound, high: Bound| -> Result<[isize; 2]> {
            Ok([narrow(-low.0.unwrap_or_default().1)?, narrow(high.0.unwrap_or_default().1)?])
        };
        Ok(Self {
            size: narrow(size * copies as i128)? as usize,
            values: values * copies,
            bounds: pair(low, high)?,
            marked: [low, high].map(|bound| bound.0.is_some_and(|bound| bound.0)),
            true_bounds: pair(true_low, true_high)?,
            alignment,
            dense: dense && (copies == 1 || stride as i128 == size),
            basic,
            is_resized: false,
            unit: None,
            element: OnceLock::new(),
            shape,
        })
    }
}

impl Shape {
    /// Every derived shape is some copies, a stride apart, of a list of blocks.
    pub(super) fn parts(&self) -> (usize, isize, &[Block]) {
        match self {
            Self::Basic(_) => (1, 0, &[]),
            Self::Strided { count, stride, block } => {
                (*count, *stride, std::slice::from_ref(block))
            }
            Self::Listed(blocks) => (1, 0, blocks),
        }
    }
}
