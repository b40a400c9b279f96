//! MPI's semantics: communicators, datatypes, requests, collectives, RMA and files. It names no
//! machine.
//!
//! Each concept is implemented once, in bytes and datatypes. [`typed`] is the Rust API over that,
//! and the layer `abi` is the C and Fortran API over it.

mod backend;
mod blocking;
mod buffer;
mod buffered;
mod cart;
mod collective;
mod comm;
#[cfg(feature = "cli")]
mod completion_queue;
mod creation;
mod datatype;
mod diagnosis;
mod element;
mod graph;
pub(crate) mod grid;
mod group;
mod intercomm;
mod interned;
mod io;
mod metering;
#[cfg(feature = "native")]
mod native;
mod op;
#[cfg(feature = "cli")]
mod partitioned;
mod point_to_point;
#[cfg(feature = "cli")]
mod ports;
mod process;
mod region;
mod regroup;
mod request;
pub(crate) mod shared;
mod status;
mod threads;
mod typed;
mod user_call;
mod wildcard;
mod window;
mod work;

use backend::Backend;
pub(crate) use buffer::{RecvBuffer, SendBuffer};
pub(crate) use buffered::BufferSpace;
pub(crate) use cart::Grid;
#[cfg(feature = "cli")]
pub(crate) use cart::dims_of_least_spread;
pub use cart::{Cart, dims_create};
pub use collective::{
    Algorithm, Blocks, Collective, Context, DryCall, Reducer, Root, UserAlgorithm,
};
#[cfg(feature = "cli")]
pub(crate) use collective::{BlockBuffer, Plan, PlanKind};
pub(crate) use collective::{NodeTables, Presets};
pub use comm::Comm;
#[cfg(feature = "cli")]
pub(crate) use completion_queue::{CompletionQueue, Listed};
pub use datatype::Datatype;
#[cfg(feature = "cli")]
pub(crate) use datatype::Section;
pub(crate) use datatype::{Basic, Distribution, Family, Memory};
pub(crate) use diagnosis::{
    BlockType, BlockTypes, CallSignature, CollectiveCall, CollectiveChecker, Moment, RankChecks,
};
pub use element::Element;
pub use graph::Graph;
pub(crate) use graph::{End, Neighbours};
pub use group::Group;
pub use intercomm::Intercomm;
pub(crate) use io::{OpenMode, ParallelFile, Position};
pub(crate) use op::Reduction;
#[cfg(feature = "cli")]
pub(crate) use op::{CallbackOp, OpKind, Predefined};
pub use op::{MaxLoc, MinLoc, Numeric, Op, Operation, UserOp};
#[cfg(feature = "cli")]
pub(crate) use partitioned::{Pairings, PartitionedReceive, PartitionedSend, Partitions};
pub(crate) use point_to_point::SendMode;
#[cfg(feature = "cli")]
pub(crate) use ports::Ports;
pub(crate) use process::{Process, Steps};
pub(crate) use request::{Awaited, Completion, RawRequest, RequestKind};
pub use status::Status;
pub(crate) use threads::Threads;
pub use typed::{
    Fetch, File, Handler, Installed, Interface, Lock, Message, Persistent, Request, Scope, Window,
    wait_all, wait_any,
};
pub use wildcard::{Any, Source, Tag};
#[cfg(feature = "cli")]
pub(crate) use window::{Effect, Flavor, RawWindow, Transfer};
use window::{Origin, fingerprint};
pub use work::Work;
