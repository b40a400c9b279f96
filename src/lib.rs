//! An MPI-style message-passing runtime over emulated hardware.
//!
//! A [`Machine`] runs one closure on every rank. The ranks talk through a [`Comm`], their packets
//! cross emulated networks, and the [`Run`] gives their results and the time that the machine would
//! have taken. [`launch`] does the same on whatever machine the environment names.
//!
//! ```
//! use midplane::Machine;
//!
//! let run = "bgl:8x1x1".parse::<Machine>()?.run(|world| {
//!     let (rank, size) = (world.rank(), world.size());
//!     let mut left = [0];
//!     world.sendrecv(&[rank], (rank + 1) % size, 0, &mut left, (rank + size - 1) % size, 0)?;
//!     Ok(left[0])
//! })?;
//! assert_eq!(run.results(), [7, 0, 1, 2, 3, 4, 5, 6]);
//! println!("{} on the emulated machine", run.elapsed());
//! # Ok::<(), midplane::Error>(())
//! ```
//!
//! # Layers
//!
//! From the bottom up, each using only those below:
//!
//! - `engine`: virtual time, event queues, and the threads or fibers that ranks run on.
//! - `fabric` and `observe`: what every network offers, and what a run records.
//! - `bgl`, `rhinet` and `hybrid`: the hardware, part by part, with no knowledge of MPI.
//! - `machine`: machine texts and files, and where ranks sit.
//! - `protocol`: matching, eager and rendezvous transfer, and ordering.
//! - `mpi`: communicators, requests and collective algorithms.
//! - `runtime`: building a machine, starting its ranks and gathering the outcome.

mod bgl;
mod engine;
mod error;
mod fabric;
#[cfg(feature = "hybrid")]
pub mod hybrid;
mod machine;
mod mpi;
mod observe;
mod protocol;
mod rhinet;
mod runtime;
mod shared;
mod system;

pub use bgl::Midplane;
pub use engine::{Duration, Instant};
pub use error::{Error, Result, Waiting};
pub use machine::{Machine, Map, Parameter, Provenance, parse_bytes};
pub use mpi::{
    Algorithm, Any, Cart, Collective, Comm, Element, Fetch, File, Group, Handler, Installed,
    Interface, Lock, Numeric, Op, Operation, Request, Scope, Source, Status, Tag, UserOp, Window,
    Work, dims_create, wait_all, wait_any,
};
pub use observe::{Activity, Counters, RankState, RankTime, Reading, Watch};
pub use observe::{Pair, Traffic};
pub use protocol::{Access, Caller};
pub use runtime::{
    Carrier, Fault, Launched, LogEntry, Options, Run, ServiceNode, ServiceReport, Severity, launch,
};
pub use runtime::{Delivery, Network, Remap};
pub use shared::{Shared, Sharing};
pub use system::{
    Attempt, Cable, Floor, Job, JobEntry, JobRecord, JobsFile, Launch, Partition, Policy, Queue,
    Refusal, Schedule, Shape,
};

/// The crate whose `Pod` trait says what an [`Element`] is.
pub use bytemuck;

/// The Rust in the manual runs as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/collectives.md")]
    mod collectives {}
    #[doc = include_str!("../docs/faults-and-control.md")]
    mod faults_and_control {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/mapping.md")]
    mod mapping {}
    #[doc = include_str!("../docs/one-sided.md")]
    mod one_sided {}
    #[doc = include_str!("../docs/partitions.md")]
    mod partitions {}
    #[cfg(feature = "hybrid")]
    #[doc = include_str!("../docs/hybrid.md")]
    mod hybrid {}
    #[cfg(feature = "hybrid")]
    #[doc = include_str!("../docs/nets.md")]
    mod nets {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/validation.md")]
    mod validation {}
}
