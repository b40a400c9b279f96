//! The commands that build and run a user's program: `cc`, `c++`, `fortran`, `wrappers` and `run`.

pub mod assemble;
mod child;
pub mod compile;
pub mod mpirun;
pub mod run;
pub mod summary;
pub mod wrappers;
