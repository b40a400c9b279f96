//! Virtual time, event queues and the carriers that ranks run on. Knows nothing of networks.

mod calendar;
mod carrier;
mod crew;
mod draw;
mod prefetch;
mod slab;
mod time;
mod wheel;

pub(crate) use calendar::Calendar;
pub(crate) use carrier::{Plan, Seat, Turn, World, run_on_fibers, run_on_threads};
pub(crate) use crew::{Crew, Shifts};
pub(crate) use draw::{draw, fraction};
pub(crate) use prefetch::prefetch;
pub(crate) use slab::{NONE, Slab};
pub(crate) use time::Rate;
pub use time::{Duration, Instant};
pub(crate) use wheel::{Wheel, bits};
