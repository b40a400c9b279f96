//! What the benchmarks share: their arguments, timing a whole process, and verdicts.

use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, fs, thread};

use serde_json::Value;
use wait4::Wait4;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What follows `--` on the command line.
pub struct Arguments {
    /// How many runs a median is taken of.
    pub runs: usize,
    /// The words that a measurement's name must all hold.
    pub filters: Vec<String>,
    /// Whether `--alone` was given.
    #[allow(dead_code, reason = "only one benchmark has a peer to leave out")]
    pub alone: bool,
}

impl Arguments {
    fn parse(mut words: impl Iterator<Item = String>) -> Option<Self> {
        let mut parsed = Self { runs: 3, filters: Vec::new(), alone: false };
        while let Some(word) = words.next() {
            match word.as_str() {
                "--bench" => {}
                "--runs" => parsed.runs = words.next()?.parse().ok().filter(|&runs| runs > 0)?,
                "--alone" => parsed.alone = true,
                unknown if unknown.starts_with('-') => return None,
                _ => parsed.filters.push(word),
            }
        }
        Some(parsed)
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.iter().all(|filter| name.contains(filter))
    }
}

/// Runs a benchmark. A failed run or a wrong answer is an error; a missed target is only shown.
pub fn main(usage: &str, body: fn(&Arguments) -> Result<()>) -> ExitCode {
    // `cargo test --all-targets` also starts benchmarks, unoptimised and without this flag.
    if !env::args().any(|word| word == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Some(arguments) = Arguments::parse(env::args().skip(1)) else {
        eprintln!("{usage}");
        return ExitCode::from(2);
    };
    match body(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// What a process cost the host, from its start to its exit.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub peak_mib: f64,
}

/// Runs the `midplane` command with `--json`, and gives its cost and what it printed.
#[allow(dead_code, reason = "the benchmark of speed reads a program's own output")]
pub fn midplane(arguments: &str) -> Result<(Cost, Value)> {
    let (cost, output) = measure(command().args(arguments.split_whitespace()).arg("--json"))?;
    Ok((cost, serde_json::from_str(&output)?))
}

/// The `midplane` command.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_midplane"));
    // The caller's settings would change what is measured.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("MIDPLANE_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command, and gives its cost and what it printed.
pub fn measure(command: &mut Command) -> Result<(Cost, String)> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut output = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut output)?;
    let end = child.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    if !end.status.success() {
        return Err(format!("{command:?} ended with {}", end.status).into());
    }
    let peak_mib = end.rusage.maxrss as f64 / f64::from(1 << 20);
    Ok((Cost { seconds, peak_mib }, output))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

pub fn at_least(value: f64, target: f64) -> String {
    format!("at least {target}: {}", verdict(value >= target))
}

pub fn at_most(value: f64, target: f64) -> String {
    format!("at most {target}: {}", verdict(value <= target))
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

/// Starts a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The host's processor, and how busy it is, which says how far to trust the figures.
pub fn host() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(env::consts::ARCH, |(_, name)| name.trim());
    let loads = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load = loads.split_whitespace().next().unwrap_or("unknown");
    format!("Host: {model}, {} cores, load average {load} at the start.", cores())
}
