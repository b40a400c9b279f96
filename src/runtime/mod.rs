//! Building a machine, starting its ranks, and gathering the outcome.

mod explore;
mod failure;
mod fault;
mod host;
mod launch;
#[cfg(feature = "native")]
mod native;
mod network;
#[cfg(feature = "hybrid")]
mod node;
mod options;
mod outcome;
mod panics;
pub mod partitions;
mod profiling;
mod progress;
mod regions;
mod remap;
mod run;
mod sampler;
mod service;
#[cfg(test)]
mod tests;
mod traffic;

pub use explore::{Bug, Exploration, Problem, Search, Trial};
pub use failure::{Failure, try_launch};
pub use fault::Fault;
pub use host::spare_memory;
#[cfg(feature = "cli")]
pub(crate) use host::{most_file_bytes, most_threads};
pub use launch::{Launched, is_native, launch};
pub use network::{Delivery, Network};
pub use options::{Carrier, Options};
pub use outcome::Run;
pub use regions::RegionTime;
pub use remap::Remap;
pub use service::{LogEntry, ServiceNode, ServiceReport, Severity};
