//! The calls that ranks make to the file server.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

use super::Access;
use crate::sim::RequestId;

/// The bytes that describe one run of a file in list I/O: an offset and a length.
const EXTENT: usize = 16;

/// What a rank asks of the file server. Reads are answered with data, the rest with a number.
#[derive(Debug)]
pub(crate) enum FileCall {
    Open(PathBuf, Access),
    /// Makes a file if it is missing. With `true`, it is an error if it exists.
    Make(PathBuf, bool),
    Read {
        file: u64,
        offset: u64,
        length: usize,
    },
    /// With no offset, at the end. The answer is the offset after the data.
    Write {
        file: u64,
        offset: Option<u64>,
        data: Bytes,
    },
    ListIo(Box<ListIo>),
    /// Moves a pointer that ranks share, which starts at 0. The answer is where it was.
    Advance {
        pointer: u64,
        by: u64,
    },
    /// Sets such a pointer. The answer is where it was.
    Point {
        pointer: u64,
        to: u64,
    },
    Length(u64),
    SetLength(u64, u64),
    Sync(u64),
    Close(u64),
    /// With no new name, the file is removed.
    Rename(PathBuf, Option<PathBuf>),
    Print {
        data: Bytes,
        is_error: bool,
    },
    /// A call to the job's name service (MPI 4.1, section 11.9.4), which has the same path.
    #[cfg(feature = "cli")]
    Name(Box<NameCall>),
}

/// Reads a name's value, and replaces it with `new` if it is `old`. The answer is the value that it
/// had. An empty value stands for a name that is not published.
#[cfg(feature = "cli")]
#[derive(Debug)]
pub(crate) struct NameCall {
    pub name: Vec<u8>,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// List I/O: a read or a write of several runs of a file. It is atomic: the server carries it out in one
/// step, once all of the call has come.
#[derive(Debug)]
pub(crate) struct ListIo {
    pub(super) file: u64,
    pub(super) extents: Vec<Range<u64>>,
    /// What to write, if it is no read.
    pub(super) data: Option<Bytes>,
    /// The bytes that have yet to go to the server, and to come back.
    pub(super) outward: usize,
    pub(super) back: usize,
}

impl FileCall {
    /// Whether a machine with no path to a file server serves it at no cost, so that programs run
    /// on every machine.
    pub(super) fn needs_no_path(&self) -> bool {
        match self {
            Self::Print { .. } => true,
            #[cfg(feature = "cli")]
            Self::Name(_) => true,
            _ => false,
        }
    }

    pub(crate) fn listed(file: u64, extents: Vec<Range<u64>>, data: Option<Bytes>) -> Self {
        // The header has room for the first run.
        let outward =
            EXTENT * extents.len().saturating_sub(1) + data.as_ref().map_or(0, Bytes::len);
        Self::ListIo(Box::new(ListIo { file, extents, data, outward, back: 0 }))
    }
}

/// A call under way. A long one goes in pieces, each answered before the next sets out.
#[derive(Debug)]
pub(in crate::protocol) struct IoCall {
    /// What is left of it.
    pub(super) call: FileCall,
    /// Absent if nobody waits for the answer.
    pub request: Option<RequestId>,
    /// Its next event is the arrival of a piece at the server, and not the start of one.
    pub(super) at_server: bool,
    pub(super) answer: Vec<u8>,
}

impl IoCall {
    pub(in crate::protocol) fn new(call: FileCall, request: Option<RequestId>) -> Box<Self> {
        Box::new(Self { call, request, at_server: false, answer: Vec::new() })
    }

    /// The bytes that its next piece takes to the server.
    pub(super) fn outward(&self, piece: usize) -> usize {
        let name = |path: &PathBuf| path.file_name().map_or(0, |name| name.len());
        match &self.call {
            FileCall::Write { data, .. } | FileCall::Print { data, .. } => data.len().min(piece),
            FileCall::ListIo(listed) => listed.outward.min(piece),
            // Folders do not count, so that times do not depend on where the host keeps files.
            FileCall::Open(path, _) | FileCall::Make(path, _) | FileCall::Rename(path, _) => {
                name(path)
            }
            #[cfg(feature = "cli")]
            FileCall::Name(call) => call.name.len() + call.old.len() + call.new.len(),
            _ => 0,
        }
    }
}
