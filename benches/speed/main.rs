//! midplane's host time and memory beside those of SimGrid's SMPI, on the programs in
//! `workloads/`. Both compile those sources, are timed as whole processes, in turns, and must print
//! the same check. midplane has its default settings, with packets and then with flows.
//! Last, its ranks are processes.

mod floor;
#[path = "../support/mod.rs"]
mod support;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use support::{Arguments, Cost, Result, at_least, at_most, median, table};

const USAGE: &str = "\
usage: cargo bench --bench speed [-- [WORD...] [--runs N] [--alone]]
  WORD      measure only the rows that hold every word, such as `halo 8x8x8 flows` or `processes`
  --runs N  take the median of N runs (3)
  --alone   leave SMPI out";

const WORKLOADS_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads");

/// One run of one program.
struct Workload {
    /// A torus of Blue Gene/L as `XxYxZ`, or a cluster as `shape:nodes`.
    platform: &'static str,
    /// A program of `workloads/`, with its arguments.
    command: &'static str,
    /// What the program prints under any correct MPI.
    check: f64,
    /// The least speed-up to reach, in the order of [`MODELS`].
    targets: [Option<f64>; 2],
}

const WORKLOADS: [Workload; 9] = [
    on_torus("2x2x2", "pingpong 8 200000", 128., [25., 30.]),
    on_torus("2x2x2", "pingpong 1048576 2000", 160., [2., 2.]),
    on_torus("8x8x8", "allreduce 1 200", 307194., [50., 50.]),
    on_torus("8x8x8", "halo 8 8 8 2048 20", 26413800., [18., 40.]),
    on_torus("8x8x8", "bcast 65536 20", 107520., [6., 8.]),
    on_torus("8x8x8", "alltoall 256 2", 8407616807., [1.2, 4.]),
    on_torus("16x16x16", "halo 16 16 16 2048 2", 21218400., [130., 200.]),
    on_cluster("dragonfly:512", "halo 8 8 8 2048 20", 26413800., 10.),
    on_cluster("fattree:512", "halo 8 8 8 2048 20", 26413800., 10.),
];

/// A way to run midplane.
struct Model {
    name: &'static str,
    flags: &'static [&'static str],
    /// The geometric mean of the speed-ups on the tori that it is to reach.
    target: f64,
}

const MODELS: [Model; 2] = [
    Model { name: "packets", flags: &[], target: 12. },
    Model { name: "flows", flags: &["--network", "flow"], target: 18. },
];

/// It runs the workloads on [`PROCESSES_PLATFORM`], and the target is for their mean.
const PROCESSES: Model =
    Model { name: "processes", flags: &["--carrier", "processes"], target: 1. };
const PROCESSES_PLATFORM: &str = "8x8x8";

/// SMPI runs a workload only once if it takes longer than this.
const PATIENCE_SECONDS: f64 = 15.0;

/// With this many nodes or more, midplane is to take half of SMPI's memory at most.
const LARGE_NODES: usize = 512;

/// Has this executable do the floor of the workload that it names, so that its pages are new.
const FLOOR_VARIABLE: &str = "SPEED_FLOOR";

const fn on_torus(
    platform: &'static str,
    command: &'static str,
    check: f64,
    [packets, flows]: [f64; 2],
) -> Workload {
    Workload { platform, command, check, targets: [Some(packets), Some(flows)] }
}

const fn on_cluster(
    platform: &'static str,
    command: &'static str,
    check: f64,
    flows: f64,
) -> Workload {
    Workload { platform, command, check, targets: [None, Some(flows)] }
}

impl Workload {
    fn name(&self) -> String {
        format!("{}, `{}`", self.platform, self.command)
    }

    fn is_on_torus(&self) -> bool {
        !self.platform.contains(':')
    }

    fn nodes(&self) -> usize {
        self.platform.split(['x', ':']).flat_map(str::parse::<usize>).product()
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

    fn midplane(&self, program: &Path, model: &Model) -> Result<Cost> {
        let family = if self.is_on_torus() { "bgl:" } else { "" };
        let mut command = support::command();
        command.args(["run", "--quiet", "--machine", &format!("{family}{}", self.platform)]);
        command.args(model.flags).arg(program).args(self.command.split(' ').skip(1));
        let (cost, text) = support::measure(&mut command)?;
        self.verify("midplane", field(&text, "check="))?;
        Ok(cost)
    }

    fn floor(&self) -> Result<Cost> {
        let mut command = Command::new(env::current_exe()?);
        Ok(support::measure(command.env(FLOOR_VARIABLE, self.name()))?.0)
    }

    /// The script times `smpirun` alone, so compiling the program does not count.
    fn smpi(&self) -> Result<Cost> {
        let output = Command::new("bash")
            .arg(format!("{WORKLOADS_FOLDER}/smpi-run"))
            .arg(self.platform)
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
    floor: Vec<Cost>,
    /// In the order of [`MODELS`].
    ours: [Vec<Cost>; 2],
    processes: Vec<Cost>,
}

fn measure(
    workload: &'static Workload,
    arguments: &Arguments,
    with_smpi: bool,
) -> Result<Option<Measured>> {
    let selects = |model: Model| arguments.selects(&format!("{} {}", workload.name(), model.name));
    let wanted = MODELS.map(selects);
    let with_processes = workload.platform == PROCESSES_PLATFORM && selects(PROCESSES);
    if !wanted.contains(&true) && !with_processes {
        return Ok(None);
    }
    eprintln!("measuring {}", workload.name());
    let program = workload.compile()?;
    let (smpi, floor, ours, processes) = Default::default();
    let mut measured = Measured { workload, smpi, floor, ours, processes };
    if with_processes {
        // The first run may have to build the ranks' library.
        workload.midplane(&program, &PROCESSES)?;
    }
    for _ in 0..arguments.runs {
        for (index, model) in MODELS.iter().enumerate().filter(|(index, _)| wanted[*index]) {
            measured.ours[index].push(workload.midplane(&program, model)?);
        }
        if with_processes {
            measured.processes.push(workload.midplane(&program, &PROCESSES)?);
        }
        measured.floor.push(workload.floor()?);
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
    let model = &MODELS[index];
    let costs = |row: &Measured| Some((typical(&row.ours[index])?, typical(&row.floor)?.seconds));
    let rows: Vec<_> = measured.iter().filter_map(|row| Some((row, costs(row)?))).collect();
    if rows.is_empty() {
        return;
    }
    let title = format!("With {}", model.name);
    if rows.iter().any(|(row, _)| row.smpi.is_empty()) {
        table(&title, &["workload", "midplane s", "floor s", "midplane MiB"]);
        for (row, (Cost { seconds, peak_mib }, floor)) in rows {
            println!("| {} | {seconds:.3} | {floor:.3} | {peak_mib:.0} |", row.workload.name());
        }
        return;
    }
    let time = ["workload", "SMPI s", "midplane s", "floor s", "speed-up", "target"];
    let memory = ["SMPI MiB", "midplane MiB", "share", "target", "SMPI runs"];
    table(&title, &[&time[..], &memory].concat());
    let mut speed_ups = Vec::new();
    for (Measured { workload, smpi, .. }, (ours, floor)) in rows {
        let theirs = typical(smpi).expect("SMPI ran");
        let (speed_up, share) = (theirs.seconds / ours.seconds, ours.peak_mib / theirs.peak_mib);
        speed_ups.extend(workload.is_on_torus().then_some(speed_up));
        let time_target = workload.targets[index].map(|target| at_least(speed_up, target));
        let memory_target = (workload.nodes() >= LARGE_NODES).then(|| at_most(share, 0.5));
        println!(
            "| {} | {:.2} | {:.3} | {floor:.3} | {speed_up:.2} | {} | {:.0} | {:.0} | {share:.2} | {} | {} |",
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
    // The target is for the mean of all the tori's rows, so a part of them gets no mean.
    if speed_ups.len() == WORKLOADS.iter().filter(|workload| workload.is_on_torus()).count() {
        let mean = geometric_mean(&speed_ups);
        let verdict = at_least(mean, model.target);
        println!("| geometric mean on the tori | | | | {mean:.2} | {verdict} | | | | | |");
    }
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// It leaves memory out, since a [`Cost`] has that of only one process.
fn report_processes(measured: &[Measured]) {
    let rows: Vec<_> =
        measured.iter().filter_map(|row| Some((row, typical(&row.processes)?.seconds))).collect();
    if rows.is_empty() {
        return;
    }
    table("With processes", &["workload", "SMPI s", "midplane s", "speed-up", "target"]);
    let mut speed_ups = Vec::new();
    for (Measured { workload, smpi, .. }, ours) in rows {
        let name = workload.name();
        let Some(Cost { seconds: theirs, .. }) = typical(smpi) else {
            println!("| {name} | | {ours:.3} | | |");
            continue;
        };
        speed_ups.push(theirs / ours);
        println!("| {name} | {theirs:.2} | {ours:.3} | {:.2} | |", theirs / ours);
    }
    if speed_ups.len() == WORKLOADS.iter().filter(|it| it.platform == PROCESSES_PLATFORM).count() {
        let mean = geometric_mean(&speed_ups);
        println!("| geometric mean | | | {mean:.2} | {} |", at_least(mean, PROCESSES.target));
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
    println!("A floor is the page faults of the program's buffers and one copy of each message.");
    if let Some(version) = smpi {
        println!("Beside {version}, which runs once where it takes over {PATIENCE_SECONDS} s.");
    }
    (0..MODELS.len()).for_each(|index| report(index, &measured));
    report_processes(&measured);
    Ok(())
}

fn main() -> ExitCode {
    let named = env::var(FLOOR_VARIABLE).unwrap_or_default();
    if let Some(workload) = WORKLOADS.iter().find(|workload| workload.name() == named) {
        floor::run(workload.command, workload.nodes(), support::cores());
        return ExitCode::SUCCESS;
    }
    support::main(USAGE, compare)
}
