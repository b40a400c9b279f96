//! `midplane map`.

mod program;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use midplane::draft::Draft;
use midplane::{Comm, Duration, Error, Machine, Options, Result, Run};
use parking_lot::Mutex;
use serde::Serialize;

use super::timed;
use crate::apps::Progress;
use crate::cli::nested::{Nested, Outer};
use crate::cli::{json, output};

const EXAMPLES: &str = "\
Examples:
  midplane map --out halo.map bench halo --bytes 16K --map random
  midplane bench halo --bytes 16K --map halo.map
  midplane map --out solver.map run -n 64 --machine bgl:4x4x4 ./solver input.dat";

/// Record a run's traffic, search for a better map, run again with it, and write it to a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The map file to write [default: none, which only shows the gain]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// A program and its arguments; or a command with its own flags, such as `run -n 64 ./solver`
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

/// Replaces the inner command's run with two, around a search for a map, and keeps the gain.
#[derive(Clone, Default)]
pub struct MapSearch(Arc<Mutex<Option<Gain>>>);

/// Each pair is before and after.
struct Gain {
    times: [Duration; 2],
    hops: [f64; 2],
    file: String,
}

impl MapSearch {
    /// Runs before and after the search, and gives the faster run.
    pub fn run<T: Send>(
        &self,
        machine: &Machine,
        options: Options,
        progress: &Progress,
        program: impl Fn(&Comm) -> Result<T> + Sync,
    ) -> Result<Run<T>> {
        let before = machine.run_with(&options.clone().record_traffic(true), &program)?;
        let found = machine.search_map(before.traffic().expect("it was recorded"), &options)?;
        let remapped = options.clone().map(found.map);
        progress.restart();
        let after = machine.run_with(&remapped, &program)?;
        let times = [before.elapsed(), after.elapsed()];
        let (run, options) =
            if times[1] < times[0] { (after, remapped) } else { (before, options) };
        let (hops, file) = ([found.hops_before, found.hops_after], machine.map_file(&options)?);
        *self.0.lock() = Some(Gain { times, hops, file });
        Ok(run)
    }
}

#[derive(Serialize)]
struct Json<T> {
    /// The faster of the two runs.
    #[serde(flatten)]
    run: json::Run<T>,
    map: GainJson,
}

#[derive(Serialize)]
struct GainJson {
    before_us: f64,
    after_us: f64,
    hops_before: f64,
    hops_after: f64,
    improved: bool,
    file: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<String> {
        let draft = self.out.as_deref().map(Draft::new).transpose()?;
        let words = timed::with_command(&self.command, "map")?;
        if words[0] == "run" {
            let program::Mapped { gain, run, text, as_json } = program::map(&words)?;
            return self.conclude(draft, gain, (text, run), as_json);
        }
        let words: Vec<_> = words.iter().map(|word| word.display().to_string()).collect();
        let (mut command, search) = (Nested::parse(&words)?, MapSearch::default());
        let as_json = command.flags().json;
        let outcome =
            command.run(Outer { map_search: Some(search.clone()), ..Outer::default() })?;
        let unmapped = || Error::Config("this command runs no ranks that a map could move".into());
        let gain = search.0.lock().take().ok_or_else(unmapped)?;
        self.conclude(draft, gain, (outcome.text, outcome.json), as_json)
    }

    /// Writes the map, and gives the faster run with the gain. `as_json` is the inner command's wish.
    fn conclude<T: Serialize>(
        self,
        draft: Option<Draft>,
        Gain { times: [before, after], hops, file }: Gain,
        (text, run): (String, json::Run<T>),
        as_json: bool,
    ) -> Result<String> {
        if let Some(draft) = draft {
            draft.publish(|out| out.write_all(file.as_bytes()))?;
        }

        let path = self.out.map(|path| path.display().to_string());
        if as_json || self.json {
            let map = GainJson {
                before_us: before.as_micros_f64(),
                after_us: after.as_micros_f64(),
                hops_before: hops[0],
                hops_after: hops[1],
                improved: after < before,
                file: path,
            };
            return Ok(json::render(&Json { run, map }));
        }
        let gain = match after < before {
            true => format!(
                "{:.1} % less time",
                100.0 * (before - after).as_secs_f64() / before.as_secs_f64()
            ),
            false => "none, so the first map stays".to_owned(),
        };
        let facts = [
            ("first map", format!("{before}, {:.2} hops a byte", hops[0])),
            ("searched map", format!("{after}, {:.2} hops a byte", hops[1])),
            ("gain", gain),
            ("map file", path.unwrap_or_else(|| "not written; give --out FILE".into())),
        ];
        Ok(format!("{text}\n{}", output::facts(facts)))
    }
}
