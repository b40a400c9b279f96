//! Refusing a run that the host cannot hold, before it takes the memory.

use std::fs::read_to_string;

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
/// A thread maps a stack and a signal stack, each with a guard, and the program needs some too.
const MAPPINGS_PER_THREAD: usize = 5;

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

/// About how many ranks can have a thread each, if the host says.
pub(crate) fn most_threads() -> Option<usize> {
    let mappings = number("/proc/sys/vm/max_map_count").map(|count| count / MAPPINGS_PER_THREAD);
    let tasks = ["/proc/sys/kernel/threads-max", "/proc/sys/kernel/pid_max"].map(number);
    tasks.into_iter().flatten().map(|tasks| tasks / 2).chain(mappings).min()
}

/// Under `ulimit -v`, what is only reserved counts too, and an allocation that fails aborts.
fn check_addresses(ranks: usize, need: usize) -> Result<()> {
    let Some(limit) = address_limit() else { return Ok(()) };
    let free = limit.saturating_sub(field("/proc/self/status", "VmSize:").unwrap_or(0) << 10);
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
    match free_memory() {
        Some(free) if need > free => Err(Error::Config(format!(
            "a machine of {ranks} ranks needs at least {} MiB, and this host has {} MiB to give; \
             choose a smaller machine",
            need >> 20,
            free >> 20
        ))),
        _ => Ok(()),
    }
}

/// The least of the free memory, the control group's limit and the limit on addresses.
fn free_memory() -> Option<usize> {
    let available = field("/proc/meminfo", "MemAvailable:").map(|kib| kib << 10);
    let groups =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].map(number);
    [available, address_limit()].into_iter().chain(groups).flatten().min()
}

fn address_limit() -> Option<usize> {
    field("/proc/self/limits", "Max address space")
}

/// The first number on the line of a file that starts with `name`.
fn field(path: &str, name: &str) -> Option<usize> {
    let text = read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn number(path: &str) -> Option<usize> {
    read_to_string(path).ok()?.trim().parse().ok()
}
