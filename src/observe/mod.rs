//! What a run records about itself.

mod counters;
mod rank_time;
mod reading;
mod watch;

pub use counters::Counters;
pub use rank_time::RankTime;
pub use reading::{Activity, RankState, Reading};
pub use watch::Watch;
