//! Collective operations.
//!
//! A [`Call`] checks its arguments, chooses an algorithm and gives one future. `blocking` runs
//! that future to its end, and `immediate` hands it to a scope, so nothing is written twice.

mod across;
mod algorithm;
mod binomial;
mod blocking;
mod blocks;
mod bruck;
mod butterfly;
mod call;
mod choice;
#[cfg(feature = "cli")]
pub(crate) mod described;
mod direct;
mod hardware;
mod immediate;
mod intercomm;
mod local;
mod moving;
#[cfg(feature = "native")]
mod native;
mod neighbourhood;
mod reducing;
mod ring;
mod setup;
mod steered;

pub use across::Root;
pub use algorithm::{Algorithm, Collective};
use call::Call;
pub(crate) use choice::Choices;
pub(super) use setup::{announce, collect, deal, meet, relay, share, survey, trade};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/collectives.md")]
struct Manual;
