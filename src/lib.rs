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
//!     let mut left = [0usize];
//!     world.sendrecv(&[rank], (rank + 1) % size, 0, &mut left, (rank + size - 1) % size, 0)?;
//!     Ok(left[0])
//! })?;
//! assert_eq!(run.results(), [7, 0, 1, 2, 3, 4, 5, 6]);
//! println!("{} on the emulated machine", run.elapsed());
//! # Ok::<(), midplane::Error>(())
//! ```

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "parts of the lower layers serve only `abi`")
)]

#[cfg(feature = "cli")]
mod abi;
mod error;
#[cfg(feature = "hybrid")]
pub mod hybrid;
#[cfg(feature = "cli")]
mod loader;
mod machine;
mod mpi;
mod network;
mod node;
mod observe;
mod protocol;
mod runtime;
mod sim;
// Public only for the pictures of the command, which is a crate of its own.
#[doc(hidden)]
pub mod svg;
mod tools;

pub use error::{Error, Result, Waiting};
pub use machine::{Machine, Map, Parameter, Provenance, parse_bytes};
pub use mpi::shared::{Shared, Sharing};
pub use mpi::{
    Algorithm, Any, Cart, Collective, Comm, Datatype, DryCall, Element, Fetch, File, Graph, Group,
    Intercomm, Lock, MaxLoc, Message, MinLoc, Numeric, Op, Operation, Persistent, Request, Root,
    Scope, Source, Status, Tag, UserOp, Window, Work, dims_create, wait_all, wait_any,
};
pub use network::NetworkMode;
pub use observe::{Compute, Counters, Finding, FindingKind, Findings, RankTime, Watch};
pub use protocol::{Access, Schedule};
pub use runtime::RegionTime;
pub use runtime::partitions as system;
pub use runtime::{Carrier, Failure, Fault, Launched, Options, Run, is_native, launch, try_launch};
pub use sim::{Duration, Instant};
pub use tools::profile;

/// Collective algorithms of the program's own: see [`UserAlgorithm`](algorithm::UserAlgorithm).
pub mod algorithm {
    pub use crate::mpi::{Blocks, Context, Reducer, UserAlgorithm};
}

/// The service node: booting, the event log, and reading or halting a run.
pub mod control {
    pub use crate::observe::{Activity, RankState, Reading};
    pub use crate::runtime::{LogEntry, ServiceNode, ServiceReport, Severity};
}

/// A network of the user's own, and a machine built round it: see [`Machine::custom`].
pub mod custom {
    pub use crate::network::custom::{NetworkModel, Reporter, Transfer};
}

/// Running a program under many schedules: see [`Machine::explore`].
pub mod explore {
    pub use crate::runtime::{Bug, Exploration, Problem, Search, Trial};
}

/// Programs in C, C++ and Fortran: building them, and running them on a [`Machine`].
#[cfg(feature = "cli")]
pub mod foreign {
    #[doc(hidden)]
    pub use crate::loader::assemble;
    pub use crate::loader::{Language, Program};
    pub use crate::observe::{Compute, Uncounted};
}

/// A grid of cells that is cut among the ranks, for stencils: see [`Grid`](grid::Grid).
pub mod grid {
    pub use crate::mpi::grid::{Around, Field, Grid, GridBuilder, Halo, Region};
}

/// Protocol handlers, which run on a node's network interface.
pub mod handler {
    pub use crate::mpi::{Handler, Installed, Interface};
    pub use crate::protocol::Caller;

    /// The older path of a file's mode, [`crate::Access`].
    pub use crate::protocol::Access;
}

/// A run's traffic, and the search for a better map.
pub mod mapping {
    pub use crate::observe::{Pair, Traffic};
    pub use crate::runtime::Remap;
}

/// The point-to-point network alone, with no ranks and no MPI.
pub mod raw {
    pub use crate::runtime::{Delivery, Network};
}

/// Where a network's links lead: see [`Machine::topology`].
pub mod topology {
    pub use crate::network::{Axis, Dragonfly, DragonflyPlus, FatTree, Topology, Vertex};
}

/// The command's output files, which are written as the library's own are.
#[doc(hidden)]
pub mod draft {
    pub use crate::observe::Draft;
}

/// The host's memory, as the command needs to know it.
#[doc(hidden)]
pub mod host {
    pub use crate::runtime::spare_memory;
    pub use crate::sim::Allocator;
}

/// The command's input files, which are read as the library's own are.
#[doc(hidden)]
pub mod text_file {
    pub use crate::machine::text_file::read;
    pub use crate::machine::{Located, toml_file::read_toml};
}

/// The crate whose `Pod` trait says what an [`Element`] is.
pub use bytemuck;

/// The Rust in the manual runs as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/collectives.md")]
    mod collectives {}
    #[doc = include_str!("../docs/explore.md")]
    mod explore {}
    #[doc = include_str!("../docs/extending.md")]
    mod extending {}
    #[doc = include_str!("../docs/diagnosis.md")]
    mod diagnosis {}
    #[doc = include_str!("../docs/faults-and-control.md")]
    mod faults_and_control {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/mapping.md")]
    mod mapping {}
    #[doc = include_str!("../docs/native.md")]
    mod native {}
    #[doc = include_str!("../docs/networks.md")]
    mod networks {}
    #[doc = include_str!("../docs/one-sided.md")]
    mod one_sided {}
    #[doc = include_str!("../docs/partitions.md")]
    mod partitions {}
    #[doc = include_str!("../docs/profiling.md")]
    mod profiling {}
    #[cfg(feature = "hybrid")]
    #[doc = include_str!("../docs/hybrid.md")]
    mod hybrid {}
    #[cfg(feature = "hybrid")]
    #[doc = include_str!("../docs/nets.md")]
    mod nets {}
    #[doc = include_str!("../docs/stencils.md")]
    mod stencils {}
    #[doc = include_str!("../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../docs/validation.md")]
    mod validation {}
}
