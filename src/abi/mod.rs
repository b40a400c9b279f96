//! The entry points of C and Fortran programs. They check and convert; `mpi` has the meaning.
//!
//! A program links generated stubs, each of which calls the entry of its name with a frame
//! and the arguments of the C function. An entry is written with `entries!`.
//!
//! # Safety
//! Every entry is an `unsafe fn` with the same contract: its caller keeps MPI's rules for the
//! function. So each pointer is valid for the length that the other arguments give, for as long as
//! the standard lets the library use it. Nothing can check that, and every access here rests on it.
//!
//! The accesses themselves are all in `pointers`. One that takes a length is an `unsafe fn`, and so
//! is each helper that passes a pointer and its length on. Such a helper only hands its own
//! contract down, so it has no `unsafe` block. Any other use of `unsafe` has one, with its reason.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "the C boundary")]

mod attributes;
pub(crate) mod bindings;
mod buffer_check;
mod buffered;
mod call;
mod collective;
mod comm;
mod communicator;
mod constants;
mod datatype;
mod environment;
mod error;
mod file;
mod group;
mod handlers;
mod handles;
mod host;
mod indirect;
mod info;
mod leaks;
mod memory_map;
mod op;
mod point_to_point;
mod pointers;
mod ports;
mod rank;
mod regions;
mod requests;
mod sections;
mod session;
mod status;
mod tool_interface;
mod topology;
mod window;
mod work;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use call::Entry;
pub(crate) use host::{Argument, Ending, Host, RankHeap};
pub(crate) use indirect::{IndirectCall, entry_names};
pub(crate) use memory_map::{
    Class, Declaration, Form, Lifetime, MemoryMap, Object, ObjectKind, Type,
};
pub(crate) use rank::Rank;

const MODULES: &[&[Entry]] = &[
    attributes::ENTRIES,
    buffered::ENTRIES,
    collective::moving::ENTRIES,
    collective::neighbourhood::ENTRIES,
    collective::reducing::ENTRIES,
    comm::ENTRIES,
    communicator::ENTRIES,
    datatype::build::ENTRIES,
    datatype::decode::ENTRIES,
    datatype::packing::ENTRIES,
    datatype::ENTRIES,
    environment::CLOCKS,
    environment::ENTRIES,
    group::ENTRIES,
    file::access::ENTRIES,
    file::ENTRIES,
    handlers::ENTRIES,
    info::ENTRIES,
    op::ENTRIES,
    point_to_point::ENTRIES,
    ports::ENTRIES,
    regions::ENTRIES,
    requests::completion::ENTRIES,
    requests::generalized::ENTRIES,
    requests::partitioned::ENTRIES,
    requests::ENTRIES,
    sections::ENTRIES,
    session::ENTRIES,
    status::ENTRIES,
    tool_interface::ENTRIES,
    topology::cart::ENTRIES,
    topology::graph::ENTRIES,
    topology::ENTRIES,
    window::access::ENTRIES,
    window::epochs::ENTRIES,
    window::ENTRIES,
    work::ENTRIES,
];

/// Each entry's name, and how many arguments follow its frame. The compiler copies them out, so
/// that the unit tests hold no entry's address, and need not compile all that the entries call.
#[cfg(test)]
pub(crate) fn entries() -> impl Iterator<Item = (&'static str, usize)> {
    static SIGNATURES: [Option<(&str, usize)>; 1024] = {
        let (mut all, mut count, mut modules) = ([None; _], 0, MODULES);
        while let [module, later @ ..] = modules {
            let mut entries = *module;
            while let [entry, rest @ ..] = entries {
                all[count] = Some((entry.name, entry.arity));
                (count, entries) = (count + 1, rest);
            }
            modules = later;
        }
        all
    };
    SIGNATURES.into_iter().flatten()
}

/// The entry of that name.
pub(crate) fn symbol(name: &str) -> Option<*const ()> {
    // Not a `LazyLock`: all that a static refers to is compiled, even where nothing uses it.
    static BY_NAME: OnceLock<FxHashMap<&str, (usize, usize)>> = OnceLock::new();
    let by_name = BY_NAME.get_or_init(|| {
        let places = MODULES.iter().enumerate().flat_map(|(module, entries)| {
            entries.iter().enumerate().map(move |(index, entry)| (entry.name, (module, index)))
        });
        places.collect()
    });
    by_name.get(name).map(|&(module, index)| MODULES[module][index].address)
}
