//! Published measurements, and programs that repeat them on the emulation.
//!
//! A family of machines is one file of [`Row`]s, and one line of [`rows`].

mod bgl;
mod clusters;
#[cfg(feature = "hybrid")]
mod hybrid;
mod io;
mod known_misses;
mod outcome;
mod rhinet;
mod row;
mod stand_ins;
mod transpose;

use midplane::raw::Network;
use midplane::{Comm, Error, Machine, Options, Result, Run};

pub use self::clusters::rows_of_table;
pub use self::outcome::{Outcome, THRESHOLD, Verdict, median_error};
pub use self::row::{Case, Qualifier, Role, Row};
use super::{Progress, side_by_side};

/// Every measurement, of every machine.
pub fn rows() -> Vec<Row> {
    let families = [
        bgl::rows,
        io::rows,
        transpose::rows,
        stand_ins::rows,
        rhinet::rows,
        #[cfg(feature = "hybrid")]
        hybrid::rows,
        clusters::rows,
    ];
    families.into_iter().flat_map(|rows| rows()).collect()
}

/// The machine of one row, ready to be measured.
pub struct Setup {
    pub machine: Machine,
    pub options: Options,
}

impl Setup {
    /// Runs a program on the machine.
    pub fn run<T: Send>(&self, program: impl Fn(&Comm) -> Result<T> + Sync) -> Result<Run<T>> {
        self.machine.run_with(&self.options, program)
    }

    /// The machine's network, for raw packets.
    pub fn network(&self) -> Result<Network> {
        self.machine.network(&self.options)
    }
}

/// Measures `rows`, `jobs` at a time. Each of `changes`, such as `torus.hop=50ns`, goes to the
/// machines that have that parameter.
pub fn measure<'a>(
    rows: &'a [Row],
    changes: &[String],
    options: &Options,
    jobs: usize,
    progress: &Progress,
) -> Result<Vec<Outcome<'a>>> {
    let machines = machines(rows, changes)?;
    let options = side_by_side::on_one_core(options);
    let work = |index: usize| {
        let row = &rows[index];
        let setup = Setup { machine: machines[index].clone(), options: options.clone() };
        let reading = (row.measure)(&setup).map_err(|error| match error {
            Error::Config(problem) => Error::Config(format!("{}: {problem}", row.name)),
            other => other,
        })?;
        let ours = *reading.as_ref().unwrap_or(&f64::NAN);
        Ok(Outcome { row, machine: setup.machine, ours, not_run: reading.err() })
    };
    side_by_side::map(rows.len(), jobs, &work, &|| progress.advance()).into_iter().collect()
}

/// The machine of each row, with those of `changes` that apply to it.
fn machines(rows: &[Row], changes: &[String]) -> Result<Vec<Machine>> {
    let mut machines: Vec<Machine> =
        rows.iter().map(|row| row.machine.parse()).collect::<Result<_>>()?;
    for change in changes {
        let name = change.split('=').next().unwrap_or_default().trim();
        let mut used = false;
        for machine in &mut machines {
            if machine.parameters().iter().any(|known| known.name.eq_ignore_ascii_case(name)) {
                *machine = format!("{machine},{change}").parse()?;
                used = true;
            }
        }
        if !used {
            return Err(Error::Config(format!(
                "no machine of these rows has a parameter {name:?}; `midplane machines MACHINE` \
                 lists them"
            )));
        }
    }
    Ok(machines)
}
