//! An MPI-style message-passing runtime over emulated hardware.

mod bgl;
mod engine;
mod error;
mod fabric;
mod observe;

pub use engine::{Duration, Instant};
pub use error::{Error, Result, Waiting};
pub use observe::Counters;
