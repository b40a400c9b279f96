//! What a run records about itself.

mod counters;
mod rank_time;
mod reading;
mod site;
mod traffic;
mod watch;

pub use counters::Counters;
pub use rank_time::RankTime;
pub use reading::{Activity, RankState, Reading};
pub(crate) use site::{Site, UserCall};
pub(crate) use traffic::Ledger;
pub use traffic::{Pair, Traffic};
pub use watch::Watch;
