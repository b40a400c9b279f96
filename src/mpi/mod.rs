//! MPI's meaning: communicators, requests and collective algorithms. Names no machine.

mod address;
mod collective;
mod comm;
mod element;
mod group;
mod pending;
mod point_to_point;
mod process;
mod request;
mod round;
mod scope;
mod status;
mod work;

pub use address::{Any, Source, Tag};
pub use comm::Comm;
pub use element::Element;
pub(crate) use process::Process;
pub use request::{Request, wait_all, wait_any};
pub use scope::Scope;
pub use status::Status;
pub use work::Work;
