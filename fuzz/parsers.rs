//! Feeds the parser whose letter is in the variable `PARSER`. An input is its text or its file.

#![no_main]
#![allow(dead_code, reason = "of the command, only the parsers are used")]

#[path = "../src/apps/mod.rs"]
mod apps;
#[path = "../src/cli/mod.rs"]
mod cli;
#[path = "../src/cli/programs/mpirun.rs"]
mod mpirun;
#[path = "../src/cli/analysis/scale/template.rs"]
mod template;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use clap::CommandFactory;
use midplane::foreign::Program;
use midplane::hybrid::{Blocks, Matrix, Net, Routines, Split};
use midplane::system::{JobsFile, Shape};
use midplane::{Algorithm, Carrier, Duration, Fault, FindingKind, Machine, Map, Options, Schedule};

fn parse<T: FromStr>(text: &str) {
    let _ = text.parse::<T>();
}

fn save(name: &str, contents: &[u8]) -> PathBuf {
    let folder = std::env::temp_dir().join(format!("midplane-fuzz-{}", std::process::id()));
    std::fs::create_dir_all(&folder).and(std::fs::write(folder.join(name), contents)).unwrap();
    folder.join(name)
}

/// Parses a command line, and runs nothing.
fn command_line<'a>(words: impl Iterator<Item = &'a str>) {
    thread_local!(static COMMAND: RefCell<clap::Command> = cli::Cli::command().into());
    // Any file that it names is then one of ours.
    std::env::set_current_dir(save("empty", b"").parent().unwrap()).unwrap();
    let mut words: Vec<_> = ["midplane"].into_iter().chain(words).map(OsString::from).collect();
    COMMAND.with_borrow_mut(|command| {
        if words.get(1).is_some_and(|name| name == "run") {
            let run = command.find_subcommand("run").unwrap();
            let Ok(flags) = mpirun::translate(run, &words.split_off(2)) else { return };
            words.extend(flags);
        }
        let _ = command.try_get_matches_from_mut(words);
    });
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parser = std::env::var("PARSER").ok().and_then(|letter| letter.bytes().next());
    let text = &*String::from_utf8_lossy(bytes);
    match parser.expect("PARSER holds a letter") {
        // A text with a slash would name one of the host's files.
        b'a' if !text.contains('/') => {
            if let Ok(machine) = text.parse::<Machine>() {
                let again = machine.to_string().parse::<Machine>().expect("its own text parses");
                assert_eq!(again.ranks(), machine.ranks());
            }
        }
        b'b' => parse::<Machine>(&save("machine.toml", bytes).to_string_lossy()),
        b'c' => {
            let Ok(map) = save("ranks.map", bytes).to_string_lossy().parse::<Map>() else { return };
            for (machine, ranks) in
                [("bgl:2x2x2,mode=vn", 16), ("bgl:4x4x4", 4), ("lumi:4,ppn=2", 8)]
            {
                let options = Options::new().ranks(ranks).map(map.clone());
                let _ = machine.parse::<Machine>().unwrap().map_file(&options);
            }
        }
        b'd' => drop(JobsFile::read(save("jobs.toml", bytes))),
        b'e' => {
            let _ = Net::parse(text, "net.xml", &Routines::standard()).map(|net| net.check(2));
        }
        b'f' => drop(Matrix::<f64>::read_market(save("matrix.mtx", bytes))),
        b'g' => drop(Program::load(save("program", bytes))),
        b'h' => {
            let _ = (midplane::parse_bytes(text), FindingKind::parse_ignored(text));
            let parsers: [fn(&str); 8] = [
                parse::<Algorithm>,
                parse::<Blocks>,
                parse::<Carrier>,
                parse::<Duration>,
                parse::<Fault>,
                parse::<Schedule>,
                parse::<Shape>,
                parse::<Split>,
            ];
            parsers.iter().for_each(|parse| parse(text));
        }
        b'i' => drop(apps::stencil::Weights::read(&save("weights.toml", bytes))),
        b'j' => drop(apps::measurements::read(&save("measured.txt", bytes))),
        b'k' if !text.contains('/') => command_line(text.split_ascii_whitespace()),
        b'l' => {
            save("hosts", bytes);
            command_line(["run", "-f", "hosts", "program"].into_iter());
        }
        b'm' => {
            let Some((ranks, word)) = text.split_once(' ') else { return };
            let values = template::Values::of(ranks.parse().unwrap_or(1));
            let _ = values.and_then(|values| values.fill(word.as_ref()));
        }
        _ => {}
    }
});
