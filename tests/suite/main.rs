//! The integration tests, as one binary to keep link time down.

#[cfg(feature = "cli")]
mod allocations;
#[cfg(feature = "cli")]
mod bench;
mod buffer_limit;
#[cfg(feature = "cli")]
mod c_buffers;
#[cfg(feature = "cli")]
mod c_collectives;
#[cfg(feature = "cli")]
mod c_diagnosis;
#[cfg(feature = "cli")]
mod c_interface;
#[cfg(feature = "cli")]
mod c_windows;
#[cfg(feature = "cli")]
mod calibrate;
#[cfg(feature = "cli")]
mod callbacks;
mod carriers;
#[cfg(feature = "cli")]
mod checkpoints;
#[cfg(feature = "cli")]
mod cli;
mod clusters;
mod collectives;
mod communicators;
#[cfg(feature = "cli")]
mod compare;
mod control;
#[cfg(feature = "cli")]
mod counted;
mod crossbar;
#[cfg(feature = "hybrid")]
mod dense;
#[cfg(all(feature = "cli", feature = "hybrid"))]
mod dense_cli;
mod diagnosis;
mod docs;
mod examples;
mod explore;
#[cfg(feature = "cli")]
mod explore_cli;
mod failures;
mod faults;
mod files;
mod flows;
#[cfg(feature = "cli")]
mod folding;
#[cfg(feature = "cli")]
mod foreign;
#[cfg(feature = "cli")]
mod fortran;
mod grid;
#[cfg(feature = "cli")]
mod growth;
mod hardware;
#[cfg(feature = "cli")]
mod heaps;
mod included;
#[cfg(feature = "cli")]
mod jobs;
mod layers;
mod machines;
mod mapping;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod memory;
mod modes;
#[cfg(feature = "cli")]
mod mpirun;
#[cfg(feature = "native")]
mod native;
mod neighbours;
#[cfg(feature = "hybrid")]
mod nets;
mod network;
mod ordinary_rust;
#[cfg(feature = "cli")]
mod own_processes;
mod partitions;
mod pins;
mod point_to_point;
#[cfg(feature = "cli")]
mod prebuilt;
#[cfg(feature = "cli")]
mod processes;
mod promises;
mod report;
mod requests;
mod rhinet;
#[cfg(feature = "cli")]
mod scale;
mod shared;
#[cfg(feature = "cli")]
mod stencil;
mod support;
#[cfg(feature = "cli")]
mod toolchains;
#[cfg(feature = "cli")]
mod tools;
mod topologies;
mod trace;
mod user_algorithms;
#[cfg(feature = "cli")]
mod validate;
mod windows;
mod work;
mod workers;
