//! Dense linear algebra on a node of cores and GPUs, scheduled by coloured Petri nets.
//!
//! The GPUs are emulated. The arithmetic is real and runs on the host, while time is virtual; on
//! `hybrid:host`, the same nets run on the computer's own cores in real time.
//!
//! - [`Dense`] multiplies and factors matrices.
//! - A [`Net`] says which [`Routine`] may work on which blocks, and when. A [`Node`] runs it on
//!   [`Tiled`] matrices under a [`Policy`], and gives a [`Report`].

mod dense;
mod gantt;
mod graph;
mod kernels;
mod market;
mod matrix;
mod net;
mod node;
mod report;
mod routine;
mod schedule;
mod text;
mod tiles;

pub use dense::{Blocks, Dense, Method, Solution, Split};
pub use matrix::{Matrix, Real};
pub use net::{Census, Net};
pub use node::Node;
pub use report::{Activity, Processor, Report, Span, Usage};
pub use routine::{Call, Class, Routine, Routines};
pub use schedule::Policy;
pub use tiles::{Tiled, Tiling};
