//! Virtual time, event queues and the carriers that ranks run on. Knows nothing of networks.

mod allocator;
mod calendar;
mod carrier;
mod cpu_time;
mod ids;
mod memory;
mod random;
pub(crate) mod remote;
pub(crate) mod signal;
mod slab;
mod time;
mod wheel;
mod workers;

pub use allocator::Allocator;
#[cfg(feature = "cli")]
pub(crate) use allocator::EXIT;
pub(crate) use allocator::{exit_out_of_memory, may_fail};
pub(crate) use calendar::Calendar;
#[cfg(feature = "hybrid")]
pub(crate) use carrier::Cores;
pub(crate) use carrier::{Plan, Scheduler, Turn, YieldHandle, run_on_fibers, run_on_threads};
#[cfg(feature = "cli")]
pub(crate) use carrier::{Strand, StrandStacks, Suspender, overflowed, running_rank};
pub(crate) use cpu_time::thread_seconds;
pub(crate) use ids::{NodeId, RequestId, WindowId, WorldRank};
pub(crate) use memory::{
    limit_heaps, prefer_huge_pages, prefetch, prefetch_bytes, prefetch_lines, prefetch_start,
    release_pages,
};
pub(crate) use random::{fraction, hashed_random};
pub(crate) use slab::{NONE, Slab, push_with};
pub(crate) use time::Rate;
pub use time::{Duration, Instant};
pub(crate) use wheel::{Wheel, bits};
pub(crate) use workers::WorkerPool;
