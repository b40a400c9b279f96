//! Which rank runs on which node.

mod compact;
mod listing;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::compact::flat_box;
use self::listing::Listing;
use super::quoted;
use crate::error::{Error, Result};
use crate::network::Topology;
use crate::sim::hashed_random;

/// How ranks are placed on a machine's nodes.
///
/// An order such as `XYZT` (the default) or `ZYX` counts ranks along its first axis fastest. `T`
/// is the core within a node, and comes last if it is left out. `compact` fills nodes one by one,
/// within a box that just holds the run's ranks. `random` shuffles the ranks by the run's seed.
/// Any other text is the path of a map file, with a line `x y z t` for each rank.
///
/// ```
/// let map: midplane::Map = "zyx".parse()?;
/// assert_eq!(map.to_string(), "ZYXT");
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map(Rule);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Rule {
    /// Indices into [`AXES`], fastest first.
    Order([usize; 4]),
    Compact,
    Random,
    Listed(Arc<Listing>),
}

const AXES: [char; 4] = ['X', 'Y', 'Z', 'T'];

/// The places that a machine has for ranks.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a> {
    pub topology: &'a Topology,
    /// How many of the places the run uses.
    pub ranks: u32,
    /// The ranks on each node.
    pub cores: u32,
    /// The option that would put more ranks on a node, for a user whose map needs that.
    pub option: Option<&'a str>,
}

impl Map {
    /// The map that users write as `compact`.
    pub(crate) fn compact() -> Self {
        Self(Rule::Compact)
    }

    /// The node of each of the machine's ranks, even of those that the run leaves out.
    pub(super) fn nodes(&self, slots: Slots, seed: u64) -> Result<Vec<u32>> {
        let ([x, y, z], cores) = (slots.topology.xyz_shape(), slots.cores);
        let ranks = 0..x * y * z * cores;
        match &self.0 {
            Rule::Order(order) => {
                let (lengths, strides) = ([x, y, z, cores], [1, x, x * y, 0]);
                let node = |mut rest: u32| {
                    order.iter().fold(0, |node, &axis| {
                        let coordinate = rest % lengths[axis];
                        rest /= lengths[axis];
                        node + coordinate * strides[axis]
                    })
                };
                Ok(ranks.map(node).collect())
            }
            Rule::Compact => Ok(compact::nodes(slots)),
            Rule::Random => {
                const SUBJECT: u64 = u64::from_le_bytes(*b"rank map");
                let mut nodes: Vec<u32> = ranks.map(|rank| rank / cores).collect();
                for last in (1..nodes.len() as u64).rev() {
                    nodes.swap(
                        last as usize,
                        (hashed_random(seed, [SUBJECT, last]) % (last + 1)) as usize,
                    );
                }
                Ok(nodes)
            }
            Rule::Listed(listing) => listing.nodes(slots),
        }
    }

    /// The 24 orders of the axes and the core.
    pub(super) fn orders() -> impl Iterator<Item = Self> {
        let lists = (0..256).map(|code| [6, 4, 2, 0].map(|shift| code >> shift & 3));
        let orders = lists.filter(|list| (0..4).all(|axis| list.contains(&axis)));
        orders.map(|order| Self(Rule::Order(order)))
    }

    /// The map that puts each rank on its node of `nodes`.
    pub(crate) fn listing(shape: [u32; 3], nodes: &[u32]) -> Self {
        Self(Rule::Listed(Arc::new(Listing::of("the searched map", shape, nodes))))
    }

    /// The text of the map file that puts each rank on its node of `nodes`.
    pub(crate) fn file_text(shape: [u32; 3], nodes: &[u32]) -> String {
        Listing::of("", shape, nodes).to_text()
    }
}

impl Default for Map {
    fn default() -> Self {
        Self(Rule::Order([0, 1, 2, 3]))
    }
}

impl FromStr for Map {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut letters = text.trim().to_ascii_uppercase();
        if letters == "RANDOM" {
            return Ok(Self(Rule::Random));
        } else if letters == "COMPACT" {
            return Ok(Self::compact());
        }
        if letters.len() == 3 {
            letters.push('T');
        }
        if letters.len() != 4 || !AXES.iter().all(|&axis| letters.contains(axis)) {
            let path = Path::new(text.trim());
            if path.exists() || text.contains(['.', '/']) {
                return Ok(Self(Rule::Listed(Arc::new(Listing::read(path)?))));
            }
            return Err(Error::Config(format!(
                "bad map {}: write `compact`, `random`, an order with each of X, Y and Z once, \
                 such as XYZT or ZYX, or the path of a map file",
                quoted(text)
            )));
        }
        let mut order = [0, 1, 2, 3];
        order.sort_by_key(|&axis| letters.find(AXES[axis]));
        Ok(Self(Rule::Order(order)))
    }
}

impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Rule::Listed(listing) => f.pad(&listing.name),
            Rule::Order(order) => f.pad(&order.iter().map(|&axis| AXES[axis]).collect::<String>()),
            Rule::Compact => f.pad("compact"),
            Rule::Random => f.pad("random"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(map: &str, shape: [u32; 3], seed: u64) -> Vec<u32> {
        let topology = &Topology::torus(&shape.map(|length| length as usize)).unwrap();
        let slots = Slots { topology, ranks: shape.iter().product(), cores: 1, option: None };
        map.parse::<Map>().unwrap().nodes(slots, seed).unwrap()
    }

    #[test]
    fn the_first_letter_of_an_order_runs_fastest() {
        assert_eq!(nodes("TXYZ", [2, 3, 1], 0), [0, 1, 2, 3, 4, 5]);
        assert_eq!(nodes("YXZ", [2, 3, 1], 0), [0, 2, 4, 1, 3, 5]);
        assert_eq!(nodes("ZXY", [2, 2, 2], 0), [0, 4, 1, 5, 2, 6, 3, 7]);
    }

    #[test]
    fn a_random_map_is_a_permutation_that_follows_the_seed() {
        let mut first = nodes("random", [4, 3, 5], 1);
        assert_eq!(first, nodes("random", [4, 3, 5], 1));
        assert_ne!(first, nodes("random", [4, 3, 5], 2));
        first.sort_unstable();
        assert!(first.into_iter().eq(0..60));
    }
}
