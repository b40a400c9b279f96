//! What a run records about itself.

mod counters;

pub use counters::Counters;
