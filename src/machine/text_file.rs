//! Reading a text file that a user has written, in any editor.

use std::io::Read;
use std::path::Path;

use super::Problem;

/// The text of a file of at most `mib` MiB, whatever byte order mark and line ends it has.
pub fn read(path: &Path, mib: u64) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > mib << 20 {
        return Err(format!("it is longer than {mib} MiB, the most that such a file can be"));
    }
    Ok(decode(bytes))
}

/// The [tidy] text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub(crate) fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    tidy(match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // A byte of another encoding is harmless in a comment, and no name or number matches it.
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    })
}

/// Drops a byte order mark, and makes plain the line ends, and the no-break spaces that text
/// copied from a web page has.
pub(crate) fn tidy(mut text: String) -> String {
    for (odd, plain) in [("\u{feff}", ""), ("\r\n", "\n"), ("\r", "\n"), ("\u{a0}", " ")] {
        if text.contains(odd) {
            text = text.replace(odd, plain);
        }
    }
    text
}
