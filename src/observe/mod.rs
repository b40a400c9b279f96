//! What a run records about itself.

mod counters;
mod rank_time;
mod watch;

pub use counters::Counters;
pub use rank_time::RankTime;
pub use watch::Watch;
