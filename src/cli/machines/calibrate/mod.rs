//! `midplane calibrate`.

mod benchmarks;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use midplane::draft::Draft;
use midplane::{Machine, NetworkMode, Options, Provenance, Result, Watch};
use serde::Serialize;

use super::list::MachineJson;
use crate::apps::Progress;
use crate::apps::calibrate::{self, Fitter, ROUNDS};
use crate::cli::{flags, json, monitor, output};

const EXAMPLES: &str = "\
Examples:
  midplane calibrate --host -o host.toml
  midplane run --machine host.toml ./solver
  midplane calibrate --machine fattree:4,ppn=8 -o mine.toml osu_latency.txt osu_allreduce.txt
  midplane calibrate --machine mine.toml -o better.toml imb.txt@8,ppn=4";

/// Measure this computer, or fit a machine to the output of OSU or IMB runs, and write a machine file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Measure the cores that this process may use, with their caches, memory and libraries
    #[arg(long, required_unless_present = "machine")]
    #[arg(conflicts_with_all = ["machine", "measurements", "fit", "network", "jobs"])]
    host: bool,
    /// The machine to fit, as the job that the benchmarks ran on
    #[arg(long, value_name = "M", requires = "measurements", conflicts_with = "seconds")]
    machine: Option<String>,
    /// What OSU or IMB benchmarks printed, or a CSV table; FILE@8,ppn=4 is a run on another job
    #[arg(value_name = "OUTPUT")]
    measurements: Vec<String>,
    /// The parameters to fit [default: a few costs of the NIC, the memory and the library]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fit: Vec<String>,
    /// The model of the network to fit with [default: flow]
    #[arg(long, value_name = "packet|flow", value_parser = flags::network)]
    network: Option<NetworkMode>,
    /// Host cores to fit with [default: all, up to 4]
    #[arg(long, value_name = "N", value_parser = flags::at_least_one::<NonZeroUsize>)]
    jobs: Option<NonZeroUsize>,
    /// The machine file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// How long to measure; a busy computer needs longer
    #[arg(long, value_name = "N", default_value_t = 55)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=3600))]
    seconds: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Json {
    file: String,
    #[serde(flatten)]
    machine: MachineJson,
    #[serde(flatten)]
    fit: Option<benchmarks::Report>,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let draft = Draft::new(&self.output)?;
        match &self.machine {
            Some(machine) => self.fit(&machine.parse()?, draft),
            None => self.measure_host(draft),
        }
    }

    fn fit(&self, machine: &Machine, draft: Draft) -> Result<String> {
        let measured = benchmarks::read(&self.measurements, &self.output)?;
        let network = self.network.unwrap_or(NetworkMode::Flow);
        let (watch, progress) = (Watch::new(), Progress::new(ROUNDS));
        let fitter = Fitter {
            measured: &measured,
            source: &benchmarks::source(&measured),
            options: &Options::new().watch(watch.clone()).network(network),
            jobs: super::jobs(self.jobs),
            progress: &progress,
        };
        let fit =
            monitor::with_progress(&watch, &progress, "rounds", || fitter.fit(machine, &self.fit))?;
        draft.publish(|out| out.write_all(fit.machine.to_toml().as_bytes()))?;

        let file = self.output.display().to_string();
        let report = benchmarks::Report::new(&measured, &fit, network.name());
        if let doubts @ [_, ..] = &report.doubts()[..] {
            output::note(format_args!(
                "midplane: do not trust this fit yet: {}; check the links' rates, and each file's job",
                doubts.join("; ")
            ));
        }
        Ok(match self.json {
            true => json::render(&Json {
                file,
                machine: MachineJson::new(&fit.machine),
                fit: Some(report),
            }),
            false => report.as_text(file),
        })
    }

    fn measure_host(&self, draft: Draft) -> Result<String> {
        output::note(format_args!(
            "midplane: measuring this computer for about {} s; keep it otherwise idle",
            self.seconds.max(1)
        ));
        let machine = calibrate::this_computer(Duration::from_secs(self.seconds))?;
        draft.publish(|out| out.write_all(machine.to_toml().as_bytes()))?;

        let file = self.output.display().to_string();
        if self.json {
            return Ok(json::render(&Json {
                file,
                machine: MachineJson::new(&machine),
                fit: None,
            }));
        }
        let parameters = machine.parameters();
        let mut lines = vec![["parameter", "value", "unit", "fitted to"].map(String::from)];
        for it in &parameters {
            if let Provenance::Fitted(to) = it.status {
                lines.push([it.name.into(), it.value.to_string(), it.unit.into(), to.into()]);
            }
        }
        let fitted = lines.len() - 1;
        let facts = output::facts([
            (
                "file",
                format!("{file}, a node of {}", output::count(machine.ranks() as u64, "core")),
            ),
            ("parameters", format!("{fitted} fitted, {} assumed", parameters.len() - fitted)),
        ]);
        Ok(format!("{}\n{facts}", output::table(b"<><<", &lines)))
    }
}
