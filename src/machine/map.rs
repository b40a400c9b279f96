//! Which rank runs on which node.

use std::fmt;
use std::str::FromStr;

use super::quoted;
use crate::engine::draw;
use crate::error::{Error, Result};

/// How ranks are placed on a machine's nodes.
///
/// An order such as `XYZT` (the default) or `ZYX` counts ranks along its first axis fastest. `T`
/// is the core within a node, and comes last if it is left out. `random` shuffles the ranks by
/// the run's seed.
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
    Random,
}

const AXES: [char; 4] = ['X', 'Y', 'Z', 'T'];

impl Map {
    /// The node of each rank, with one rank a node. Nodes are numbered with x fastest.
    pub(super) fn nodes(&self, shape: [u32; 3], seed: u64) -> Vec<u32> {
        let [x, y, z] = shape;
        let ranks = 0..x * y * z;
        match self.0 {
            Rule::Order(order) => {
                let (lengths, strides) = ([x, y, z, 1], [1, x, x * y, 0]);
                let node = |mut rest: u32| {
                    order.iter().fold(0, |node, &axis| {
                        let coordinate = rest % lengths[axis];
                        rest /= lengths[axis];
                        node + coordinate * strides[axis]
                    })
                };
                ranks.map(node).collect()
            }
            Rule::Random => {
                const SUBJECT: u64 = u64::from_le_bytes(*b"rank map");
                let mut nodes: Vec<u32> = ranks.collect();
                for last in (1..nodes.len() as u64).rev() {
                    nodes.swap(last as usize, (draw(seed, [SUBJECT, last]) % (last + 1)) as usize);
                }
                nodes
            }
        }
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
        }
        if letters.len() == 3 {
            letters.push('T');
        }
        if letters.len() != 4 || !AXES.iter().all(|&axis| letters.contains(axis)) {
            return Err(Error::Config(format!(
                "bad map {}: write `random`, or an order with each of X, Y and Z once, such as \
                 XYZT or ZYX (map files are not in this version)",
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
        match self.0 {
            Rule::Order(order) => f.pad(&order.iter().map(|&axis| AXES[axis]).collect::<String>()),
            Rule::Random => f.pad("random"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(map: &str, shape: [u32; 3], seed: u64) -> Vec<u32> {
        map.parse::<Map>().unwrap().nodes(shape, seed)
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
