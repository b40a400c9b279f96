//! An MPI-style message-passing runtime over emulated hardware.

mod bgl;
mod engine;
mod error;
mod fabric;
mod hybrid;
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
pub use protocol::{Access, Caller};
pub use runtime::{
    Carrier, Fault, Launched, LogEntry, Options, Run, ServiceNode, ServiceReport, Severity, launch,
};
pub use runtime::{Delivery, Network};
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
    #[doc = include_str!("../docs/partitions.md")]
    mod partitions {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
}
