//! Blue Gene/L's torus, tree and barrier networks.

mod barrier;
mod config;
mod meeting;
mod networks;
mod roster;
#[cfg(test)]
mod tests;
mod torus;
mod tree;

pub(crate) use config::{Config, TorusConfig, TreeConfig};
pub(crate) use networks::Networks;

/// The most nodes that a machine can have. The tree's float sum leaves room for this many terms.
pub(crate) const MOST_NODES: u32 = 1 << 20;
