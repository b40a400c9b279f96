//! MPI's files: opened by all ranks of a communicator, each with a view of its own.

use std::io::ErrorKind;
use std::path::Path;

use super::{RawFile, View, call_server};
use crate::error::{Error, Result};
use crate::mpi::{Comm, Datatype};
use crate::protocol::{Access, FileCall};

/// How a file is opened (MPI 4.1, section 14.2.1).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenMode {
    pub reads: bool,
    pub writes: bool,
    /// It is made if it is missing.
    pub creates: bool,
    /// It must be missing.
    pub is_exclusive: bool,
    /// The pointers start at its end.
    pub appends: bool,
    /// Closing removes it.
    pub deletes_on_close: bool,
}

/// One rank's handle of a file that a communicator has opened. The methods here are collective.
pub(crate) struct ParallelFile {
    pub raw: RawFile,
    /// A duplicate, whose context also names the shared pointer, which the file server keeps.
    pub comm: Comm,
    mode: OpenMode,
}

impl ParallelFile {
    /// Opens a file on all ranks of `comm`, or on none (MPI 4.1, section 14.2.1).
    pub(crate) fn open(comm: &Comm, path: &Path, mode: OpenMode) -> Result<Self> {
        let comm = comm.dup_for_library()?;
        if mode.creates {
            let create = FileCall::Make(path.into(), mode.is_exclusive);
            comm.on_rank_zero(|| call_server(&comm.process, "make", path, create).map(drop))?;
        }
        let access = if mode.writes { Access::Update } else { Access::Read };
        let file = match RawFile::open(&comm, path, access) {
            Ok(raw) => Self { raw, comm, mode },
            Err(error) => return comm.agree_on(Err(error)),
        };
        if mode.appends {
            file.raw.pointer.set(file.raw.size()?);
            if file.comm.rank() == 0 {
                file.set_shared_pointer(file.raw.pointer.get())?;
            }
        }
        file.comm.agree_on(Ok(()))?;
        Ok(file)
    }

    /// The collective part of closing (MPI 4.1, section 14.2.2). Each rank then drops the file.
    pub(crate) fn close(&self) -> Result<()> {
        self.comm.barrier()?;
        if self.mode.deletes_on_close {
            self.comm.on_rank_zero(|| self.comm.remove_file(&self.raw.path))?;
        }
        Ok(())
    }

    /// Sets its length, which only grows unless it `truncates` (MPI 4.1, sections 14.2.4 and
    /// 14.2.5).
    pub(crate) fn resize(&self, size: u64, truncates: bool) -> Result<()> {
        self.check_mode(true)?;
        self.comm.barrier()?;
        self.comm.on_rank_zero(|| match truncates || self.raw.size()? < size {
            true => self.raw.set_size(size),
            false => Ok(()),
        })
    }

    /// Brings what all ranks have written to the disk (MPI 4.1, section 14.6.1).
    pub(crate) fn sync(&self) -> Result<()> {
        self.comm.barrier()?;
        self.comm.on_rank_zero(|| self.raw.sync())
    }

    /// Sets each rank's view, and puts all pointers at the start (MPI 4.1, section 14.3). With no
    /// displacement, the view starts at the shared pointer.
    pub(crate) fn set_view(
        &self,
        call: &'static str,
        displacement: Option<u64>,
        [etype, filetype]: [&Datatype; 2],
        is_external32: bool,
    ) -> Result<()> {
        let refuse = |problem: &str| Err(Error::InvalidArgument { call, problem: problem.into() });
        let view = if etype.size() == 0 || !filetype.size().is_multiple_of(etype.size()) {
            refuse("the file's datatype must be made of whole elementary ones, which have a size")
        } else {
            let view = |displacement, datatype: &Datatype| match is_external32 {
                true => View::new(displacement, &datatype.external_layout()?, self.mode.writes),
                false => View::new(displacement, datatype, self.mode.writes),
            };
            view(0, etype).and(view(displacement.unwrap_or(0), filetype))
        };
        let mut view = self.comm.agree_on(view)?;
        let etype_size = if is_external32 { etype.external_size() } else { etype.size() };
        (view.etype_size, view.is_external32) = (etype_size as u64, is_external32);
        if displacement.is_none() {
            let shared = self.advance_shared_pointer(0)?;
            view.displacement = self.raw.view().locate(shared)?;
            self.comm.barrier()?;
        }
        self.comm.on_rank_zero(|| self.set_shared_pointer(0))?;
        self.raw.set_view(view);
        Ok(())
    }

    /// Refuses a write, or else a read, that the file is not open for.
    pub(super) fn check_mode(&self, writes: bool) -> Result<()> {
        let (verb, kind) = match writes {
            true if !self.mode.writes => ("write", ErrorKind::ReadOnlyFilesystem),
            false if !self.mode.reads => ("read", ErrorKind::PermissionDenied),
            _ => return Ok(()),
        };
        let message = format!(
            "cannot {verb} {}: it is not open for that; use MPI_MODE_RDWR",
            self.raw.path.display()
        );
        Err(Error::File { kind, message })
    }
}
