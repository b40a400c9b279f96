//! Refusing a run that the host cannot hold, before it takes the memory, and stopping one that
//! outgrows it.

mod guard;
mod limits;

pub(super) use guard::guarded;
#[cfg(feature = "cli")]
pub(crate) use limits::most_file_bytes;
pub(crate) use limits::most_threads;
pub use limits::spare_memory;

use super::Carrier;
use crate::error::{Error, Result};
use crate::sim::limit_heaps;

/// The least that a rank takes: the top of its stack, page tables, and the protocol's records.
const FIBER_BYTES: usize = 16 << 10;
/// A thread also has a kernel stack.
const THREAD_BYTES: usize = 48 << 10;
/// The addresses that a stack takes beyond its size: guards, and a stack for signals.
const STACK_OVERHEAD: usize = 128 << 10;
/// Under a limit on addresses, the allocator gets another heap for each this many spare bytes.
const ADDRESSES_PER_HEAP: usize = 512 << 20;

/// Checks a run against the host's limits on threads, memory and address space. A limit that
/// cannot be read is taken to allow it.
pub(super) fn check_room(
    ranks: usize,
    carrier: Carrier,
    stack_bytes: usize,
    fabric_bytes: usize,
) -> Result<()> {
    if carrier == Carrier::Threads
        && let Some(most) = most_threads().filter(|&most| ranks > most)
    {
        return Err(Error::Config(format!(
            "{ranks} ranks cannot each have a thread: this host has room for about {most}; use \
             fewer, or --carrier fibers"
        )));
    }
    let each = if carrier == Carrier::Threads { THREAD_BYTES } else { FIBER_BYTES };
    let need = fabric_bytes + ranks * each;
    check_memory(ranks, need)?;
    check_addresses(ranks, need + ranks * (stack_bytes + STACK_OVERHEAD))
}

/// Under `ulimit -v`, what is only reserved counts too, and an allocation that fails aborts.
fn check_addresses(ranks: usize, need: usize) -> Result<()> {
    let Some(free) = limits::spare_addresses() else { return Ok(()) };
    let Some(spare) = free.checked_sub(need) else {
        return Err(Error::Config(format!(
            "{ranks} ranks and their stacks need {} MiB of addresses, and {} MiB are left; lower \
             --stack-size, or raise `ulimit -v`",
            need.div_ceil(1 << 20),
            free >> 20
        )));
    };
    limit_heaps((1 + spare / ADDRESSES_PER_HEAP).min(64) as i32);
    Ok(())
}

/// Checks that the host has the bytes that a machine of `ranks` needs.
pub(super) fn check_memory(ranks: usize, need: usize) -> Result<()> {
    match spare_memory() {
        Some(free) if need > free => Err(Error::Config(format!(
            "a machine of {ranks} ranks needs at least {} MiB, and this host has {} MiB to give; \
             choose a smaller machine",
            need >> 20,
            free >> 20
        ))),
        _ => Ok(()),
    }
}
