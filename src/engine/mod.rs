//! Virtual time, event queues and the carriers that ranks run on. Knows nothing of networks.

mod draw;
mod time;

pub(crate) use draw::{draw, fraction};
pub(crate) use time::Rate;
pub use time::{Duration, Instant};
