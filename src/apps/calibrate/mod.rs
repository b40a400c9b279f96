//! Fits a machine's parameters to measurements.

mod descent;
mod fit;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod host;

use std::time::Duration;

use midplane::{Machine, Result};

pub use self::fit::{Fit, Fitter, Measured, ROUNDS};

/// A parameter's value, and the measurement that it comes from.
#[derive(Clone, Debug)]
struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    /// Without a comma, which would end it in a machine's text.
    measurement: &'static str,
}

/// Measures this computer for about `time`, and describes it as a `node:N`.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub fn this_computer(time: Duration) -> Result<Machine> {
    let (cores, figures) = host::measure(time)?;
    with_figures(&format!("node:{cores}"), &figures)
}

/// The kernels are written for one processor, and read the system's files.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
pub fn this_computer(_: Duration) -> Result<Machine> {
    Err(midplane::Error::Config(
        "calibrate --host needs Linux on x86-64; here, edit the file that `midplane machines \
         node:8 --toml` prints"
            .into(),
    ))
}

/// The machine of `text` with the `figures`. One that its parameter cannot take comes from a
/// disturbed measurement, and the parameter stays as it was.
fn with_figures(text: &str, figures: &[Figure]) -> Result<Machine> {
    let mut text = text.to_owned();
    for Figure { name, value, unit, measurement } in figures {
        let longer = format!("{text},{name}={value}{unit} fitted to {measurement}");
        if longer.parse::<Machine>().is_ok() {
            text = longer;
        }
    }
    text.parse()
}

#[cfg(test)]
mod tests {
    use midplane::Provenance::{Assumed, Fitted};

    use super::{Figure, with_figures};

    #[test]
    fn an_impossible_figure_leaves_its_parameter_assumed() {
        let figure = |name: &str, value| Figure {
            name: name.into(),
            value,
            unit: "",
            measurement: "a loop",
        };
        let figures = [
            figure("core.issue", f64::NAN),
            figure("core.loads", 3.0),
            figure("core.stores", -1.0),
        ];
        let parameters = with_figures("node:2", &figures).unwrap().parameters();
        let found = |name| parameters.iter().find(|it| it.name == name).unwrap();
        assert_eq!(
            (found("core.loads").value, found("core.loads").status),
            (3.0, Fitted("a loop"))
        );
        assert_eq!([found("core.issue").status, found("core.stores").status], [Assumed; 2]);
    }
}
