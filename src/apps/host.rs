//! Refuses a program whose data would not fit the host's memory, or the emulated node's.

use std::fs::read_to_string;
use std::path::Path;

use midplane::host::spare_memory;
use midplane::{Error, Machine, Result};

/// Assumed where the system does not say.
const ASSUMED_MEMORY: f64 = (64u64 << 30) as f64;

/// Fails unless `bytes` more fit in memory. It is a float so that no product can overflow.
pub fn require_memory(bytes: f64, what: &str, advice: &str) -> Result<()> {
    let available = spare_memory().map_or(ASSUMED_MEMORY, |bytes| bytes as f64);
    if bytes <= available {
        return Ok(());
    }
    let gib = |bytes: f64| match bytes / (1u64 << 30) as f64 {
        gib if gib < 1e6 => format!("{gib:.1} GiB"),
        gib => format!("{gib:.1e} GiB"),
    };
    Err(Error::Config(format!(
        "{what} needs about {} of memory and this host has {} to spare; {advice}",
        gib(bytes),
        gib(available)
    )))
}

/// Fails unless `bytes` fit the memory that one rank has on the emulated machine.
pub fn require_rank_memory(machine: &Machine, bytes: f64, what: &str, advice: &str) -> Result<()> {
    match machine.rank_memory() {
        Some(available) if bytes > available as f64 => Err(Error::Config(format!(
            "{what} needs {:.0} MiB on each rank, and a rank of {machine} has {:.0} MiB; {advice}, \
             or raise node.memory",
            (bytes / f64::from(1 << 20)).ceil(),
            available as f64 / f64::from(1 << 20)
        ))),
        _ => Ok(()),
    }
}

/// The number on the line of a system file that starts with `label`.
pub(super) fn number_after(file: impl AsRef<Path>, label: &str) -> Option<f64> {
    let text = read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
