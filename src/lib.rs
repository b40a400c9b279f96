//! An MPI-style message-passing runtime over emulated hardware.

mod bgl;
mod engine;
mod error;
mod fabric;
mod machine;
mod observe;

pub use engine::{Duration, Instant};
pub use error::{Error, Result, Waiting};
pub use machine::{Machine, Map, Parameter, Provenance, parse_bytes};
pub use observe::Counters;
