//! Searching for the map of a user's program, which runs in other processes.

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;
use midplane::mapping::Traffic;
use midplane::{Duration, Error, Machine, Result};
use serde::{Deserialize, Serialize};

use super::Gain;
use crate::cli::analysis::timed;
use crate::cli::programs::mpirun;
use crate::cli::{Cli, Command, json, output, subprocess};

/// What is kept of the keys that only `run` has.
#[derive(Serialize, Deserialize)]
pub struct Own {
    #[serde(default, skip_serializing)]
    traffic: Vec<[u64; 4]>,
}

pub(super) struct Mapped {
    pub gain: Gain,
    /// The faster run.
    pub run: json::Run<Own>,
    pub text: String,
    /// Whether the inner command has asked for JSON.
    pub as_json: bool,
}

/// Runs `words`, which begin with `run`, before and after the search.
pub(super) fn map(words: &[OsString]) -> Result<Mapped> {
    let line = mpirun::respell([&["midplane".into()], words].concat())?;
    let Command::Run(args) = Cli::parse_from(line).command else {
        unreachable!("it begins with `run`")
    };
    let options = args.target.options(&args.flags)?;
    let (flags, program) = words.split_at(words.len() - args.target.words.len());
    let run = |flags: &[OsString], variable| {
        let json = (!args.flags.json).then_some("--json");
        let words = [&timed::with_flags(flags, json)[..], program].concat();
        timed::read::<Own>(&words, &subprocess::run(&words, variable)?)
    };

    let before = run(flags, Some(("MIDPLANE_TRAFFIC", "1".as_ref())))?;
    let traffic = Traffic::from_pairs(before.ranks, &before.own.traffic);
    let traffic = traffic.filter(|it| !it.pairs().is_empty()).ok_or_else(|| {
        Error::Config(
            "the program has recorded no message that a map could shorten; if it does send some, \
             rebuild it with this midplane"
                .into(),
        )
    })?;
    // `-ppn` may have changed the machine.
    let (machine, options) = (before.machine.parse::<Machine>()?, options.ranks(before.ranks));
    let found = machine.search_map(&traffic, &options)?;
    let remapped = options.clone().map(found.map);
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(machine.map_file(&remapped)?.as_bytes())?;
    let map = ["--map".as_ref(), file.path().as_os_str()];
    let after = run(&timed::with_flags(&without_map(flags), map), None)?;

    let times =
        [&before, &after].map(|it| Duration::from_picos((it.simulated_us * 1e6).round() as u64));
    let (run, options) = if times[1] < times[0] { (after, remapped) } else { (before, options) };
    let (hops, file) = ([found.hops_before, found.hops_after], machine.map_file(&options)?);
    let ranks = output::count(run.ranks as u64, "rank");
    let text = output::facts([
        ("machine", format!("{}, {ranks}", output::machine_name(&run.machine))),
        ("computation", run.compute.clone()),
        ("network", run.network.clone()),
    ]);
    Ok(Mapped { gain: Gain { times, hops, file }, run, text, as_json: args.flags.json })
}

fn without_map(flags: &[OsString]) -> Vec<OsString> {
    let is_kept = |&(at, word): &(usize, &OsString)| {
        let is_value = at > 0 && flags[at - 1] == "--map";
        !(is_value || word == "--map" || word.as_encoded_bytes().starts_with(b"--map="))
    };
    flags.iter().enumerate().filter(is_kept).map(|(_, word)| word.clone()).collect()
}
