//! midplane's host time and memory beside those of SimGrid's SMPI, on the programs in
//! `workloads/`. Both compile those sources, are timed as whole processes, in turns, and must print
//! the same check.

mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use support::{Arguments, Cost, Result, at_least, at_most, median, table};

const USAGE: &str = "\
usage: cargo bench --bench speed [-- [WORD...] [--runs N] [--alone]]
  WORD      measure only the rows that hold every word, such as `halo 8x8x8 fibers`
  --runs N  take the median of N runs (3)
  --alone   leave SMPI out";

const WORKLOADS_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads");

/// One run of one program.
struct Workload {
    shape: &'static str,
    /// A program of `workloads/`, with its arguments.
    command: &'static str,
    /// What the program prints under any correct MPI.
    check: f64,
    /// The least speed-up to reach with fibers.
    target: f64,
    /// Whether it is measured with a thread for each node too.
    threads: bool,
}

#[rustfmt::skip]
const WORKLOADS: [Workload; 7] = [
    workload("2x2x2", "pingpong 8 200000", 128., 30., true),
    workload("2x2x2", "pingpong 1048576 2000", 160., 1., false),
    workload("8x8x8", "allreduce 1 200", 307194., 30., true),
    workload("8x8x8", "halo 8 8 8 2048 20", 26413800., 20., true),
    workload("8x8x8", "bcast 65536 20", 107520., 3., true),
    workload("8x8x8", "alltoall 256 2", 8407616807., 2., true),
    workload("16x16x16", "halo 16 16 16 2048 2", 21218400., 100., false),
];

/// Each carrier, with the geometric mean of the speed-ups that it is to reach.
const CARRIERS: [(&str, f64); 2] = [("fibers", 10.0), ("threads", 2.0)];

/// SMPI runs a workload only once if it takes longer than this.
const PATIENCE_SECONDS: f64 = 15.0;

/// With fibers and this many nodes or more, midplane is to take half of SMPI's memory at most.
const LARGE_NODES: usize = 512;

const fn workload(
    shape: &'static str,
    command: &'static str,
    check: f64,
    target: f64,
    threads: bool,
) -> Workload {
    Workload { shape, command, check, target, threads }
}

impl Workload {
    fn name(&self) -> String {
        format!("{}, `{}`", self.shape, self.command)
    }

    fn nodes(&self) -> usize {
        self.shape.split('x').flat_map(str::parse::<usize>).product()
    }

    fn runs_on(&self, carrier: &str) -> bool {
        carrier == "fibers" || self.threads
    }

    fn verify(&self, tool: &str, check: Option<f64>) -> Result<()> {
        if check == Some(self.check) {
            return Ok(());
        }
        let printed = check.map_or("no check".into(), |check| check.to_string());
        Err(format!("{}: {tool} printed {printed} instead of {}", self.name(), self.check).into())
    }

    /// Compiles the program as `smpi-run` does, and gives its file.
    fn compile(&self) -> Result<PathBuf> {
        let name = self.command.split(' ').next().unwrap_or_default();
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let source = format!("{WORKLOADS_FOLDER}/{name}.c");
        support::measure(support::command().args(["cc", "-O2", &source, "-o"]).arg(&program))?;
        Ok(program)
    }

    fn midplane(&self, program: &Path, carrier: &str) -> Result<Cost> {
        let machine = format!("bgl:{}", self.shape);
        let mut command = support::command();
        command.args(["run", "--quiet", "--machine", &machine, "--carrier", carrier]).arg(program);
        let (cost, text) = support::measure(command.args(self.command.split(' ').skip(1)))?;
        self.verify("midplane", field(&text, "check="))?;
        Ok(cost)
    }

    /// The script times `smpirun` alone, so compiling the program does not count.
    fn smpi(&self) -> Result<Cost> {
        let output = Command::new("bash")
            .arg(format!("{WORKLOADS_FOLDER}/smpi-run"))
            .arg(self.shape)
            .args(self.command.split(' '))
            .output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match (field(&text, "host_seconds="), field(&text, "peak_kb=")) {
            (Some(seconds), Some(peak_kb)) if output.status.success() => {
                self.verify("SMPI", field(&text, "check="))?;
                Ok(Cost { seconds, peak_mib: peak_kb / 1024.0 })
            }
            _ => Err(format!("{}: SMPI ended with {}\n{text}", self.name(), output.status).into()),
        }
    }
}

fn field(text: &str, key: &str) -> Option<f64> {
    text.split_whitespace().find_map(|word| word.strip_prefix(key)?.parse().ok())
}

/// Every run of one workload.
struct Measured {
    workload: &'static Workload,
    smpi: Vec<Cost>,
    /// In the order of [`CARRIERS`].
    ours: [Vec<Cost>; 2],
}

fn measure(
    workload: &'static Workload,
    arguments: &Arguments,
    with_smpi: bool,
) -> Result<Option<Measured>> {
    let wanted = CARRIERS.map(|(carrier, _)| {
        workload.runs_on(carrier) && arguments.selects(&format!("{} {carrier}", workload.name()))
    });
    if !wanted.contains(&true) {
        return Ok(None);
    }
    eprintln!("measuring {}", workload.name());
    let program = workload.compile()?;
    let mut measured = Measured { workload, smpi: Vec::new(), ours: Default::default() };
    for _ in 0..arguments.runs {
        for (index, (carrier, _)) in CARRIERS.into_iter().enumerate() {
            if wanted[index] {
                measured.ours[index].push(workload.midplane(&program, carrier)?);
            }
        }
        if with_smpi && measured.smpi.first().is_none_or(|first| first.seconds < PATIENCE_SECONDS) {
            measured.smpi.push(workload.smpi()?);
        }
    }
    Ok(Some(measured))
}

fn typical(costs: &[Cost]) -> Option<Cost> {
    (!costs.is_empty()).then(|| Cost {
        seconds: median(costs.iter().map(|cost| cost.seconds)),
        peak_mib: median(costs.iter().map(|cost| cost.peak_mib)),
    })
}

fn report(index: usize, measured: &[Measured]) {
    let (carrier, mean_target) = CARRIERS[index];
    let rows: Vec<_> =
        measured.iter().filter_map(|row| Some((row, typical(&row.ours[index])?))).collect();
    if rows.is_empty() {
        return;
    }
    let title = format!("With {carrier}");
    if rows.iter().any(|(row, _)| row.smpi.is_empty()) {
        table(&title, &["workload", "midplane s", "midplane MiB"]);
        for (row, ours) in rows {
            println!("| {} | {:.3} | {:.0} |", row.workload.name(), ours.seconds, ours.peak_mib);
        }
        return;
    }
    let time = ["workload", "SMPI s", "midplane s", "speed-up", "target"];
    table(&title, &[time, ["SMPI MiB", "midplane MiB", "share", "target", "SMPI runs"]].concat());
    let mut log_sum = 0.0;
    for (Measured { workload, smpi, .. }, ours) in &rows {
        let theirs = typical(smpi).expect("SMPI ran");
        let (speed_up, share) = (theirs.seconds / ours.seconds, ours.peak_mib / theirs.peak_mib);
        log_sum += speed_up.ln();
        let fibers = carrier == "fibers";
        let time_target = fibers.then(|| at_least(speed_up, workload.target));
        let memory_target =
            (fibers && workload.nodes() >= LARGE_NODES).then(|| at_most(share, 0.5));
        println!(
            "| {} | {:.2} | {:.3} | {speed_up:.2} | {} | {:.0} | {:.0} | {share:.2} | {} | {} |",
            workload.name(),
            theirs.seconds,
            ours.seconds,
            time_target.unwrap_or_default(),
            theirs.peak_mib,
            ours.peak_mib,
            memory_target.unwrap_or_default(),
            smpi.len(),
        );
    }
    // The target is for the mean of all the rows, so a part of them gets no mean.
    if rows.len() == WORKLOADS.iter().filter(|workload| workload.runs_on(carrier)).count() {
        let mean = (log_sum / rows.len() as f64).exp();
        println!("| geometric mean | | | {mean:.2} | {} | | | | | |", at_least(mean, mean_target));
    }
}

fn smpi_version() -> Option<String> {
    let version = |program| Command::new(program).arg("--version").output().ok();
    version("/usr/bin/time")?;
    let text = String::from_utf8(version("smpirun")?.stdout).ok()?;
    Some(text.lines().next().unwrap_or("SimGrid").trim().into())
}

fn compare(arguments: &Arguments) -> Result<()> {
    let host = support::host();
    let alone = arguments.alone;
    let smpi = if alone { None } else { smpi_version() };
    if smpi.is_none() && !alone {
        eprintln!(
            "SMPI or GNU time is missing, so midplane is measured alone. \
             On Debian or Ubuntu: apt-get install libsimgrid-dev time"
        );
    }
    let mut measured = Vec::new();
    for workload in &WORKLOADS {
        measured.extend(measure(workload, arguments, smpi.is_some())?);
    }
    if measured.is_empty() {
        let names = WORKLOADS.each_ref().map(Workload::name).join("\n  ");
        return Err(format!("no row holds all of those words; the rows are\n  {names}").into());
    }
    println!("{host} Whole processes, median of {}.", arguments.runs);
    if let Some(version) = smpi {
        println!("Beside {version}, which runs once where it takes over {PATIENCE_SECONDS} s.");
    }
    (0..CARRIERS.len()).for_each(|index| report(index, &measured));
    Ok(())
}

fn main() -> ExitCode {
    support::main(USAGE, compare)
}
