//! Derived datatypes: where the values of a message lie in memory (MPI 4.1, section 5.1).
//!
//! A datatype is a tree whose leaves are predefined types. Its type map is never written out.

mod arrays;
mod basic;
mod build;
mod cost;
mod external;
mod memory;
#[cfg(feature = "cli")]
mod placement;
mod section;
mod signature;
mod typed;
mod walk;

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

pub(crate) use arrays::Distribution;
pub(crate) use basic::{Basic, Family};
pub(crate) use memory::Memory;
#[cfg(feature = "cli")]
pub(super) use memory::MemoryList;
#[cfg(feature = "cli")]
pub(crate) use section::Section;

use crate::protocol::ElementType;

/// A pattern of values in memory, such as a column of a matrix or a face of a grid.
///
/// A message carries the values alone, in order, so its two sides may use different patterns.
///
/// ```
/// use midplane::{Datatype, Machine};
///
/// // A column of a matrix with 3 rows of 4.
/// let column = Datatype::of::<f64>().vector(3, 1, 4)?;
/// "bgl:2x1x1".parse::<Machine>()?.run(|world| {
///     if world.rank() == 0 {
///         let matrix: Vec<f64> = (0..12).map(f64::from).collect();
///         return world.send_typed(&matrix[1..], &column, 1, 0);
///     }
///     assert_eq!(world.recv_vec::<f64>(0, 0)?.0, [1.0, 5.0, 9.0]);
///     Ok(())
/// })?;
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Datatype(NodeRef);

/// Predefined types are not reference-counted, since all the host's cores would write to the count.
#[derive(Clone)]
enum NodeRef {
    Predefined(&'static Node),
    Derived(Arc<Node>),
}

impl Deref for NodeRef {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        match self {
            Self::Predefined(node) => node,
            Self::Derived(node) => node,
        }
    }
}

/// One constructor in the tree, with all that is known of the type that it makes.
struct Node {
    shape: Shape,
    size: usize,
    /// How many predefined values it holds. A pair counts as two.
    values: usize,
    /// Its lower and its upper bound, which space its repetitions (MPI 4.1, section 5.1.7).
    bounds: [isize; 2],
    /// Which of the bounds the user has set. Such a bound overrules the data beside it
    /// (MPI 4.1, section 5.1.6).
    marked: [bool; 2],
    /// Where its data starts and ends (MPI 4.1, section 5.1.8).
    true_bounds: [isize; 2],
    alignment: usize,
    /// Its values lie in order, with no gap.
    dense: bool,
    /// The type of all its values, if they have only one.
    basic: Option<Basic>,
    /// Its bounds were given, and do not follow from its parts.
    is_resized: bool,
    /// The type in whose extents its offsets and bounds were given, unless they were in bytes. They
    /// change with that extent in a file (MPI 4.1, section 14.5.1).
    unit: Option<Datatype>,
    /// Its type signature, which is worked out when a message first needs it.
    element: OnceLock<&'static ElementType>,
}

enum Shape {
    Basic(Basic),
    /// `count` copies of the block, `stride` bytes apart.
    Strided {
        count: usize,
        stride: isize,
        block: Block,
    },
    Listed(Vec<Block>),
}

/// `count` of a type, one after another, from `offset` bytes on.
#[derive(Clone)]
struct Block {
    offset: isize,
    count: usize,
    of: Datatype,
}

impl Datatype {
    #[inline]
    pub(crate) fn predefined(basic: Basic) -> Self {
        static NODES: [OnceLock<Node>; Basic::ALL.len()] = [const { OnceLock::new() }; _];
        Self(NodeRef::Predefined(NODES[basic as usize].get_or_init(|| Node::predefined(basic))))
    }

    /// The bytes of its values, without the gaps.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The bytes from one of it to the next, when it is repeated.
    #[inline]
    pub fn extent(&self) -> isize {
        self.0.bounds[1] - self.0.bounds[0]
    }

    /// Whether the two are copies of one datatype.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.0, &*other.0)
    }

    pub(crate) fn lower_bound(&self) -> isize {
        self.0.bounds[0]
    }

    /// The offsets of its first byte of data, and of the byte after its last.
    #[inline]
    pub(crate) fn true_bounds(&self) -> [isize; 2] {
        self.0.true_bounds
    }

    /// The true bounds of `count` of it, unless they overflow.
    pub(crate) fn span(&self, count: usize) -> Option<[isize; 2]> {
        if count == 0 || self.size() == 0 {
            return Some([0, 0]);
        }
        let last = isize::try_from(count - 1).ok()?.checked_mul(self.extent())?;
        let [low, high] = self.true_bounds();
        Some([low.checked_add(last.min(0))?, high.checked_add(last.max(0))?])
    }

    /// The predefined type that all of it is made of, if there is just one.
    #[inline]
    pub(crate) fn basic(&self) -> Option<Basic> {
        self.0.basic
    }

    /// Whether `count` of it have no gap and lie in order, from its true lower bound on.
    #[inline]
    pub(crate) fn is_contiguous(&self, count: usize) -> bool {
        self.0.dense && (count <= 1 || self.extent() == self.size() as isize)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datatype")
            .field("size", &self.size())
            .field("extent", &self.extent())
            .finish_non_exhaustive()
    }
}
