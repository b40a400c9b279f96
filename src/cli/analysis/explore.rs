//! `midplane explore`.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use clap::CommandFactory;
use midplane::explore::{Search, Trial};
use midplane::{Error, Result, Schedule};
use serde::Serialize;

use crate::cli::flags::{Flags, at_least_one};
use crate::cli::programs::{mpirun, run};
use crate::cli::{Cli, json, output, subprocess};

const EXAMPLES: &str = "\
Examples:
  midplane explore -n 4 ./solver input.dat
  midplane explore -n 4 --check --runs 5000 ./solver input.dat
  midplane explore -n 64 --ignore-output target/debug/examples/sort

The exit code is 1 if something is found.";

/// The flags of the search itself, which no run gets.
const OWN: [&str; 4] = ["runs", "ignore-output", "json", "schedule"];
/// The flags that write files, which only the replay gets.
const FOR_REPLAY: [&str; 3] = ["trace", "trace-ranks", "report"];

/// Run a program under many legal schedules, to find deadlocks, failures and results that differ
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The most schedules to try
    #[arg(long, value_name = "N", default_value = "500", value_parser = at_least_one::<NonZeroUsize>)]
    runs: NonZeroUsize,
    /// Let standard output differ between schedules, and look only for deadlocks and failures
    #[arg(long)]
    ignore_output: bool,
    #[command(flatten)]
    target: run::Target,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Serialize)]
struct Json<'a> {
    machine: String,
    ranks: usize,
    runs: usize,
    matchings: usize,
    complete: bool,
    inconclusive: usize,
    bug: Option<Bug<'a>>,
}

#[derive(Serialize)]
struct Bug<'a> {
    problem: String,
    details: &'a str,
    causes: &'a [String],
    schedule: String,
    /// The command that repeats the run.
    replay: String,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let machine = self.flags.machine()?;
        let ranks = self.target.options(&self.flags)?.ranks_on(&machine)?;
        let search = Search::new().runs(self.runs.get()).seed(self.flags.seed());
        let search = search.compare_results(!self.ignore_output);
        let only = self.flags.schedule.clone().filter(|schedule| !schedule.is_plain());
        let search = only.into_iter().fold(search, Search::only);

        let journal = tempfile::NamedTempFile::new()?;
        let (spinner, mut runs) = (subprocess::Spinner::new(), 0);
        let found = search.drive(&mut |schedule| {
            runs += 1;
            spinner.show(format_args!("run {runs}: {schedule}"));
            journal.as_file().set_len(0)?;
            let mut words = self.command(schedule, &[&OWN[..], &FOR_REPLAY].concat());
            words.insert(1, "--quiet".into());
            let ended =
                subprocess::run(&words, Some(("MIDPLANE_JOURNAL", journal.path().as_os_str())))?;
            let [kept, printed] = [&std::fs::read(journal.path())?, &ended.stdout]
                .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            match subprocess::failure(&ended) {
                Some(refusal) if kept.is_empty() && ended.status.code() == Some(2) => {
                    Err(Error::Config(refusal))
                }
                failure => Ok(Trial::new(kept, printed, failure)),
            }
        })?;
        drop((spinner, journal));

        let bug = found.bug().map(|bug| Bug {
            problem: bug.problem.to_string(),
            details: &bug.details,
            causes: &bug.causes,
            schedule: bug.schedule.to_string(),
            replay: subprocess::quoted(&self.command(&bug.schedule, &OWN)),
        });
        let text = match (self.flags.json, bug) {
            (true, bug) => json::render(&Json {
                machine: machine.to_string(),
                ranks,
                runs: found.runs(),
                matchings: found.matchings(),
                complete: found.is_complete(),
                inconclusive: found.inconclusive(),
                bug,
            }),
            (_, Some(bug)) => format!("{found}replay: {}\n", bug.replay),
            (_, None) => found.to_string(),
        };
        if found.bug().is_some() {
            output::print(&text)?;
            std::process::exit(1);
        }
        Ok(text)
    }

    /// The words of `midplane run` under a schedule: this process's own, without some flags.
    fn command(&self, schedule: &Schedule, without: &[&str]) -> Vec<OsString> {
        let cli = Cli::command();
        let known = cli.find_subcommand("explore").into_iter().flat_map(|it| it.get_arguments());
        let valued: Vec<_> = known.filter(|flag| flag.get_action().takes_values()).collect();
        let given = mpirun::respell(std::env::args_os().collect()).unwrap_or_default();
        let mut flags = given[2..given.len() - self.target.words.len()].iter();
        let mut words = vec!["run".into(), "--schedule".into(), schedule.to_string().into()];
        while let Some(word) = flags.next() {
            let long = word.to_str().and_then(|word| word.strip_prefix("--"));
            let has_value = long.is_some() && valued.iter().any(|flag| flag.get_long() == long);
            let value = if has_value { flags.next() } else { None };
            if !long.and_then(|long| long.split('=').next()).is_some_and(|it| without.contains(&it))
            {
                words.extend([word].into_iter().chain(value).cloned());
            }
        }
        [words, self.target.words.clone()].concat()
    }
}
