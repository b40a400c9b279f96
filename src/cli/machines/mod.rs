//! The commands about the machines themselves: `machines`, `calibrate` and `validate`.

pub mod calibrate;
pub mod list;
pub mod validate;

/// How many runs go side by side. The largest take some hundreds of MiB each, and more than four
/// cores would gain little.
fn jobs(given: Option<std::num::NonZeroUsize>) -> usize {
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    given.map_or_else(cores, Into::into)
}
