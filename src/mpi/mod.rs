//! MPI's meaning: communicators, requests and collective algorithms. Names no machine.

mod address;
mod cart;
mod collective;
mod comm;
mod element;
mod entry;
mod file;
mod group;
mod op;
mod pending;
mod point_to_point;
mod process;
mod request;
mod round;
mod scope;
mod split;
mod status;
mod window;
mod work;

pub use address::{Any, Source, Tag};
pub use cart::{Cart, dims_create};
pub use collective::{Algorithm, Collective};
pub use comm::Comm;
pub use element::Element;
pub(crate) use entry::Entered;
pub use file::File;
pub use group::Group;
pub use op::{Numeric, Op, Operation, UserOp};
pub(crate) use process::Process;
pub use request::{Request, wait_all, wait_any};
use round::{Batch, Round};
pub use scope::Scope;
pub use status::Status;
pub(crate) use window::{Area, Slot};
pub use window::{Fetch, Handler, Installed, Interface, Lock, Window};
pub use work::Work;
