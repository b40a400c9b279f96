//! C, C++ and Fortran programs: building them, and making each rank a process of its own, as far
//! as it can tell.
//!
//! [`toolchain`] has a program linked as a shared object, with the start-up code of `start/`.
//! [`object`] reads it, and [`libraries`] finds those libraries that must be private to a rank.
//! [`image`] links them into one image, and [`arena`] maps a copy of that for each rank.
//! [`process`] runs a rank in its copy, as the [`Host`](crate::abi::Host) of its MPI calls.
//!
//! From what an [`executable`] [`needs`], [`carrier`] decides whether images are safe for it, and
//! [`guards`] stop them where they are not. The other way is real [`processes`].
//!
//! [`instrument`] leaves places for counters in the program as it is compiled. In a counted run,
//! [`counting`] uses them to give computation its time, with [`prices`] for library functions, and a
//! [`heap`] for each rank. In a checked run, a [`memory_map`] says what its buffers lie in.

mod arena;
mod cache;
mod carrier;
mod console;
mod counting;
mod crash;
mod endings;
mod engine;
mod executable;
mod f08;
mod float;
mod glibc;
mod guards;
mod heap;
mod image;
mod instrument;
mod jump;
mod libraries;
mod linker_kind;
mod memory_map;
mod needs;
mod object;
mod preload;
mod prices;
mod process;
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod processes;
mod program;
mod services;
mod system;
mod toolchain;

pub use instrument::assemble;
pub use program::Program;
pub use toolchain::Language;
