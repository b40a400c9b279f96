//! The header of a checkpoint: twelve little-endian words of 64 bits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use midplane::{Error, Result};

use super::decomposition::Decomposition;
use super::{Kind, checksum};

const MAGIC: u64 = u64::from_le_bytes(*b"MIDPLCKP");
const FORMAT: u64 = 1;
/// A kind is stored as its place in this list.
const KINDS: [Option<Kind>; 5] =
    [Some(Kind::Heat2d), Some(Kind::Heat3d), Some(Kind::Wave3d), Some(Kind::Life), None];

/// The bytes that a checkpoint has for each cell.
pub fn saved_bytes(kind: Option<Kind>) -> usize {
    match kind {
        Some(Kind::Life) => 1,
        Some(Kind::Heat2d | Kind::Heat3d) | None => 8,
        Some(Kind::Wave3d) => 16,
    }
}

/// What a checkpoint holds.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// There is none for a field of the user's own weights.
    pub kind: Option<Kind>,
    /// The grid, and the blocks that it was written in.
    pub decomposition: Decomposition,
    /// The steps that have been done.
    pub step: u64,
    /// The checksum of all the cells that follow.
    pub checksum: u64,
}

impl Header {
    pub const BYTES: usize = 96;

    pub fn encode(&self) -> Vec<u8> {
        let kind = KINDS.iter().position(|&kind| kind == self.kind).expect("every kind is listed");
        let mut words = vec![MAGIC, FORMAT, kind as u64];
        words.extend(
            self.decomposition
                .grid
                .iter()
                .chain(&self.decomposition.blocks)
                .map(|&length| length as u64),
        );
        words.extend([self.step, self.checksum]);
        words.push(checksum::row(0, words.iter().copied()));
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// Reads it on the host, so that a file that will not do is refused before the run.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let length = File::open(path).and_then(|file| {
            (&file).take(Self::BYTES as u64).read_to_end(&mut bytes)?;
            Ok(file.metadata()?.len())
        });
        let header =
            length.map_err(|error| error.to_string()).and_then(|n| Self::decode(&bytes, n));
        header
            .map_err(|why| Error::Config(format!("cannot restart from {}: {why}", path.display())))
    }

    fn decode(bytes: &[u8], length: u64) -> Result<Self, String> {
        const DAMAGED: &str = "it is damaged; use another checkpoint, or start afresh";
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let [kind, x, y, z, i, j, k, step, checksum, check] = match words[..] {
            [MAGIC, FORMAT, ref rest @ ..] => rest.try_into().map_err(|_| DAMAGED)?,
            [MAGIC, other, ..] => {
                return Err(format!("it has format {other}, and this version reads {FORMAT}"));
            }
            _ => return Err("it is no checkpoint of `midplane stencil`".into()),
        };
        let [grid, blocks] = [[x, y, z], [i, j, k]].map(|lengths| lengths.map(|n| n as usize));
        let is_sound = check == checksum::row(0, words[..11].iter().copied())
            && (0..3).all(|axis| (1..=grid[axis]).contains(&blocks[axis]));
        let kind = *KINDS.get(kind as usize).filter(|_| is_sound).ok_or(DAMAGED)?;
        let data = [x, y, z].into_iter().fold(saved_bytes(kind) as u64, u64::saturating_mul);
        match data.saturating_add(Self::BYTES as u64) {
            due if due != length => {
                Err(format!("it has {length} bytes and not {due}, so {DAMAGED}"))
            }
            _ => Ok(Self { kind, decomposition: Decomposition { grid, blocks }, step, checksum }),
        }
    }
}
