//! The Rust API: slices, lifetimes and scopes, over a core that works in bytes and datatypes.

mod collective;
mod encoding;
mod file;
mod intercomm_collective;
mod matched;
mod neighbourhood;
mod owned;
mod persistent;
mod point_to_point;
mod request;
mod scope;
mod value;
mod window;

pub use file::File;
pub use matched::Message;
pub use persistent::Persistent;
pub use request::{Request, wait_all, wait_any};
pub use scope::Scope;
pub use window::{Fetch, Handler, Installed, Interface, Lock, Window};
