//! Reading the files of matrices and nets, and quoting their text in messages.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};
use crate::machine::text_file::decode;

/// A line's number, and what is wrong there.
pub(super) type LineError = (usize, String);

pub(super) fn located(file: impl Display, (line, problem): LineError) -> Error {
    Error::Config(format!("{file}, line {line}: {problem}"))
}

/// A file of at most `most` bytes, with `\n` for every line end. `kind` names it in errors.
/// `opening` sees the first lines before the rest is read, and says what is wrong with them.
pub(super) fn load(
    path: &Path,
    kind: &str,
    most: u64,
    opening: fn(&str) -> Option<&'static str>,
) -> Result<String> {
    let refuse =
        |why: String| Error::Config(format!("cannot read the {kind} {}: {why}", path.display()));
    let too_long = || refuse(format!("it is longer than {} MiB, which is the limit", most >> 20));
    let mut file = File::open(path).map_err(|error| refuse(error.to_string()))?;
    if file.metadata().is_ok_and(|facts| facts.len() > most) {
        return Err(too_long());
    }
    let mut bytes = Vec::new();
    let mut read = |bytes: &mut Vec<u8>, count: u64| {
        (&mut file).take(count).read_to_end(bytes).map_err(|error| refuse(error.to_string()))
    };
    read(&mut bytes, 1 << 16)?;
    if let Some(problem) = opening(&decode(bytes.clone())) {
        return Err(refuse(problem.into()));
    }
    read(&mut bytes, most)?;
    if bytes.len() as u64 > most { Err(too_long()) } else { Ok(decode(bytes)) }
}

/// A user's text for a message: short, and without control characters.
pub(super) fn quoted(text: &str) -> String {
    const MAX_LENGTH: usize = 60;
    let shown: String =
        text.chars().take(MAX_LENGTH).map(|c| if c.is_control() { '?' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(MAX_LENGTH).is_some() { "..." } else { "" })
}
