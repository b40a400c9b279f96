//! Blue Gene/L's torus, tree and barrier networks.

mod config;

pub(crate) use config::{Config, TorusConfig, TreeConfig};
