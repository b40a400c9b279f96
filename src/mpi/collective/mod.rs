//! Collective operations (MPI 4.1, chapter 6), each written once, on bytes.
//!
//! A binding checks what its language can get wrong, and makes the call's [`Arguments`]: [`checks`]
//! does that for Rust's slices, and [`plan`] for the datatypes of C and Fortran. A [`Call`] then
//! chooses an algorithm and runs it, at once or as a task. [`table`] lists the algorithms, each of
//! which is one `async fn` on a [`Round`]. Nothing below the bindings is generic in the element
//! type, so it is compiled once for bytes, and once for the blanks of a [dry run](dry_run).

mod algorithms;
mod arguments;
mod blocks;
mod byte;
mod call;
mod checks;
mod choice;
mod dry_run;
mod estimate;
mod names;
mod nodes;
mod pacing;
#[cfg(feature = "cli")]
mod plan;
mod round;
pub(super) mod setup;
#[cfg(feature = "cli")]
mod staging;
mod table;
mod user;

pub(super) use algorithms::intercomm;
pub use algorithms::intercomm::Root;
pub(super) use arguments::{Arguments, Operand};
pub use blocks::Blocks;
pub(super) use call::Call;
pub(crate) use choice::{Choices, Presets};
pub use dry_run::DryCall;
pub use names::{Algorithm, Collective};
pub(crate) use nodes::NodeTables;
#[cfg(feature = "cli")]
pub(crate) use plan::{Plan, PlanKind};
pub(super) use round::Round;
pub(super) use setup::barrier;
#[cfg(feature = "cli")]
pub(crate) use staging::BlockBuffer;
pub use user::{Context, Reducer, UserAlgorithm};
