//! `midplane scale`.

mod page;
mod table;
mod template;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Output;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use midplane::{Error, Machine, Result};

use self::table::Table;
use self::template::Values;
use super::timed::{self, Timed};
use crate::cli::flags::at_least_one;
use crate::cli::range::Doubling;
use crate::cli::subprocess::{Running, Spinner};
use crate::cli::{INTERRUPTED, output};

const EXAMPLES: &str = "\
Examples:
  midplane scale -n 8..512 --report strong.html ./solver input.dat
  midplane scale -n 8,64,512 --weak --region solve ./solver --cells '{1000*n}'
  midplane scale -n 16..128 --machine 'lumi:{n}' --machine 'rhinet2:{n}' stencil --grid 128

In a machine or an argument, {n} is the number of ranks, {x} {y} {z} are the sides of a box of
that many, and {p} {q} those of a rectangle. Braces may hold arithmetic, as in {64*cbrt(n)}.";

/// The machine of a command that uses all of it, unless the user names one.
const BOX_OF_RANKS: &str = "bgl:{x}x{y}x{z}";
/// How often the runs are looked at.
const PERIOD: Duration = Duration::from_millis(5);

/// Study how a program scales, strongly or weakly, with the number of ranks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Numbers of ranks, such as 8,27,64, or 8..512 for numbers that double
    #[arg(short = 'n', value_name = "RANKS", required = true, value_delimiter = ',', value_parser = counts)]
    ranks: Vec<Doubling>,
    /// The problem grows with the ranks, so that the ideal time is constant
    #[arg(long)]
    weak: bool,
    /// A machine to run on, such as lumi:64 or 'lumi:{n}'; may be repeated
    #[arg(long)]
    machine: Vec<String>,
    /// Time only the regions of this name
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// How many runs go side by side [default: one for each core; 1 with --compute measured]
    #[arg(long, value_name = "N", value_parser = at_least_one::<NonZeroUsize>)]
    jobs: Option<NonZeroUsize>,
    /// Write one page of HTML with the plots and the table
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the table as comma-separated values
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    timed: Timed,
}

fn counts(text: &str) -> Result<Doubling, String> {
    Doubling::parse(text, "number", |end| at_least_one(end).map(NonZeroUsize::get))
}

/// One run.
struct Case {
    /// Its machine as the user wrote it, which names its curve.
    series: String,
    machine: String,
    words: Vec<OsString>,
}

/// A case whose rows are yet to be printed.
enum Started {
    Running(Running),
    Ended(Output),
}

/// Why a study has stopped.
#[derive(PartialEq)]
enum End {
    Complete,
    Interrupted,
    /// The pipe of its output has closed.
    Unread,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let report =
            self.report.as_deref().map(|path| output::picture_file(path, "--report", "html"));
        let (report, command) = (report.transpose()?, self.timed.words("scale")?);
        let cases = self.cases(&command)?;
        let mut table = Table::new(&self, &command, &cases);
        let ended = self.measure(&cases, &mut table);
        // What has finished is kept, however the rest has gone.
        if let Some(draft) = report.filter(|_| !table.rows.is_empty()) {
            draft.publish(|file| write!(file, "{}", page::of(&table)))?;
        }
        let is_interrupted = ended? == End::Interrupted;
        let closing = match (self.json, self.csv) {
            (true, _) => table.json(is_interrupted),
            (_, true) => String::new(),
            _ => table.footing(),
        };
        if is_interrupted {
            output::print(&closing)?;
            output::note("midplane: interrupted");
            std::process::exit(INTERRUPTED.into());
        }
        Ok(closing)
    }

    /// Every run. All are checked here, so that a mistake in the last shows before any starts.
    fn cases(&self, command: &[OsString]) -> Result<Vec<Case>> {
        let mut counts: Vec<usize> = self.ranks.iter().flat_map(|it| it.0.clone()).collect();
        counts.sort_unstable();
        counts.dedup();
        let (name, refuse) = (command[0].display(), |problem: String| Err(Error::Config(problem)));
        if counts.len() < 2 {
            return refuse("a study needs several numbers of ranks, as in -n 8..512".into());
        } else if !["run", "stencil", "bench"].iter().any(|it| command[0] == *it) {
            return refuse(format!("`{name}` has no ranks; use `compare` with several --machine"));
        } else if command[0] == "bench" && self.region.is_some() {
            return refuse("`bench` times its own calls; leave out --region".into());
        }
        let is_program = command[0] == "run";
        let mut machines = self.machine.clone();
        if machines.is_empty() {
            let named = env::var("MIDPLANE_MACHINE").ok().filter(|it| !it.trim().is_empty());
            let usual =
                if is_program { Machine::default().to_string() } else { BOX_OF_RANKS.into() };
            machines.push(named.unwrap_or(usual));
        }
        let mut cases = Vec::new();
        for (series, &ranks) in machines.iter().flat_map(|it| counts.iter().map(move |n| (it, n))) {
            let values = Values::of(ranks)?;
            let text = values.fill(series.as_ref())?.display().to_string();
            let room = text.parse::<Machine>()?.ranks();
            if room < ranks || room > ranks && !is_program {
                let whole = if is_program { "" } else { ", and the command uses them all" };
                return refuse(format!(
                    "{text} has {room} ranks{whole}, so -n cannot be {ranks}; let the machine \
                     follow them, as in --machine '{BOX_OF_RANKS}' or 'lumi:{{n}}'"
                ));
            }
            let mut flags = vec!["--json".to_owned(), "--machine".into(), text.clone()];
            flags
                .extend(is_program.then(|| ["-n".into(), ranks.to_string()]).into_iter().flatten());
            flags.extend(self.region.is_some().then(|| "--regions".into()));
            let words = command.iter().map(|word| values.fill(word)).collect::<Result<Vec<_>>>()?;
            let words = timed::with_flags(&words, flags);
            cases.push(Case { series: series.clone(), machine: text, words });
        }
        Ok(cases)
    }

    /// Runs the cases side by side, and prints each one's rows once those before it have theirs.
    fn measure(&self, cases: &[Case], table: &mut Table) -> Result<End> {
        let interrupted = Arc::new(AtomicBool::new(false));
        let flag = interrupted.clone();
        // Without a handler Ctrl-C still ends the study, only without its page.
        let _ = ctrlc::set_handler(move || flag.store(true, Relaxed));
        let (jobs, spinner) = (self.jobs(), Spinner::new());
        let (mut waiting, mut started) = (cases.iter(), VecDeque::<Started>::new());
        for (done, case) in cases.iter().enumerate() {
            spinner.show(format_args!("{done}/{} runs", cases.len()));
            let output = loop {
                let mut running = 0;
                for run in &mut started {
                    let Started::Running(child) = run else { continue };
                    match child.poll()? {
                        Some(output) => *run = Started::Ended(output),
                        None => running += 1,
                    }
                }
                if let Some(Started::Ended(output)) = started.front() {
                    break output;
                } else if interrupted.load(Relaxed) {
                    return Ok(End::Interrupted);
                }
                for next in waiting.by_ref().take(jobs - running) {
                    started.push_back(Started::Running(Running::start(&next.words)?));
                }
                thread::sleep(PERIOD);
            };
            // Ctrl-C on a terminal reaches the runs too, and may end one before it is seen here.
            if !output.status.success() {
                thread::sleep(PERIOD);
                if interrupted.load(Relaxed) {
                    return Ok(End::Interrupted);
                }
            }
            let text = table.add(case, timed::read(&case.words, output)?)?;
            started.pop_front();
            if !self.json && !spinner.hide_for(|| output::print_part(&text))? {
                return Ok(End::Unread);
            }
        }
        Ok(End::Complete)
    }

    fn jobs(&self) -> usize {
        // Runs that compete for the host's caches would measure each other.
        let compute = self.timed.compute.clone().or_else(|| env::var("MIDPLANE_COMPUTE").ok());
        let cores =
            thread::available_parallelism().ok().filter(|_| compute.as_deref() != Some("measured"));
        self.jobs.or(cores).map_or(1, NonZeroUsize::get)
    }
}
