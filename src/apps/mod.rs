//! The programs that come with the `midplane` command. They use the library's public API alone.

pub mod bench;
mod host;
mod progress;
pub mod stencil;

pub use progress::Progress;
