//! `midplane compare`.

mod cases;
mod plot;
mod table;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use midplane::{Error, Result};

use super::timed::{self, SweepJson, Timed};
use crate::cli::flags::at_least_one;
use crate::cli::{json, output, subprocess};
use cases::{Case, Variation};
use table::{Row, Table};

const EXAMPLES: &str = "\
Examples:
  midplane compare --vary torus.link=1x,2x bench alltoall --bytes 4K
  midplane compare --machine bgl:4x4x4 --machine rhinet2:64 --plot bcast.svg bench bcast
  midplane compare --map XYZT --map random --csv stencil
  midplane compare -n 8,64,512 --plot scaling.svg ./solver input.dat";

/// Run one program on several machines, maps, numbers of ranks or values of a parameter
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A machine to run on; may be repeated
    #[arg(long)]
    machine: Vec<String>,
    /// Numbers of ranks, such as 8,64,512, for a program of your own
    #[arg(short = 'n', value_name = "RANKS", value_delimiter = ',', value_parser = at_least_one::<NonZeroUsize>)]
    ranks: Vec<NonZeroUsize>,
    /// Where ranks sit; may be repeated
    #[arg(long, value_name = "ORDER|FILE")]
    map: Vec<String>,
    /// Values or multiples of a machine's parameter, as in torus.hop=50ns,2x; may be repeated
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<Variation>,
    /// Draw the times in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print the table as comma-separated values
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timed: Timed,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let plot = self.plot.as_deref().map(|path| output::picture_file(path, "--plot", "svg"));
        let plot = plot.transpose()?;
        let command = self.timed.words("compare")?;
        if command[0] != "run" && !self.ranks.is_empty() {
            let name = command[0].display();
            return Err(Error::Config(format!(
                "`{name}` uses the whole machine; for -n, give --machine in several sizes, or use `scale`"
            )));
        }
        let cases = cases::all(&self.machine, &self.ranks, &self.map, &self.vary)?;
        let mut rows = Vec::new();
        let spinner = subprocess::Spinner::new();
        for (done, case) in cases.iter().enumerate() {
            spinner.show(format_args!("{done}/{} runs", cases.len()));
            rows.extend(Row::all_of(case, measure(&command, case)?));
        }
        drop(spinner);
        let table = Table::new(rows);
        let title = subprocess::quoted(&command);
        if let Some(draft) = plot {
            draft.publish(|file| file.write_all(plot::svg(&title, &table).as_bytes()))?;
        }
        Ok(match (self.csv, self.json) {
            (true, _) => table.csv(command[0] == "run"),
            (_, true) => table.json(&title),
            _ => table.text(),
        })
    }
}

/// Runs one case in another process, and reads its JSON. Only a benchmark's has a sweep.
fn measure(command: &[OsString], case: &Case) -> Result<json::Run<Option<SweepJson>>> {
    let words = timed::with_flags(command, case.flags().into_iter().chain(["--json".into()]));
    timed::read(&words, &subprocess::run(&words, None)?)
}
