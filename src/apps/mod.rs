//! The programs that come with the `midplane` command. They use the library's public API alone.

pub mod bench;
pub mod calibrate;
mod host;
mod machine_text;
pub mod measurements;
mod progress;
mod random;
mod side_by_side;
pub mod stencil;
pub mod traffic;
pub mod validate;

#[cfg(feature = "hybrid")]
pub use host::require_memory;
pub use progress::Progress;
use random::SplitMix64;

/// A kind or a pattern, as the command line spells it.
pub fn name_of(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// The middle value, or the mean of the two in the middle.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}
