//! Feeds every parser. An input's first byte picks one, and the rest is its text or its file.

#![no_main]

use std::path::PathBuf;
use std::str::FromStr;

use midplane::foreign::Program;
use midplane::hybrid::{Blocks, Matrix, Net, Routines, Split};
use midplane::system::{JobsFile, Shape};
use midplane::{Algorithm, Carrier, Duration, Fault, Machine, Map, Schedule};

fn parse<T: FromStr>(text: &str) {
    let _ = text.parse::<T>();
}

fn save(name: &str, contents: &[u8]) -> PathBuf {
    let folder = std::env::temp_dir().join(format!("midplane-fuzz-{}", std::process::id()));
    std::fs::create_dir_all(&folder).and(std::fs::write(folder.join(name), contents)).unwrap();
    folder.join(name)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&parser, bytes)) = input.split_first() else { return };
    let text = &*String::from_utf8_lossy(bytes);
    match parser {
        // A text with a slash would name one of the host's files.
        b'a' if !text.contains('/') => {
            if let Ok(machine) = text.parse::<Machine>() {
                let again = machine.to_string().parse::<Machine>().expect("its own text parses");
                assert_eq!(again.ranks(), machine.ranks());
            }
        }
        b'b' => parse::<Machine>(&save("machine.toml", bytes).to_string_lossy()),
        b'c' => parse::<Map>(&save("ranks.map", bytes).to_string_lossy()),
        b'd' => drop(JobsFile::read(save("jobs.toml", bytes))),
        b'e' => {
            let _ = Net::parse(text, "net.xml", &Routines::standard()).map(|net| net.check(2));
        }
        b'f' => drop(Matrix::<f64>::read_market(save("matrix.mtx", bytes))),
        b'g' => drop(Program::load(save("program", bytes))),
        b'h' => {
            let _ = midplane::parse_bytes(text);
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
        _ => {}
    }
});
