//! Reading and writing a [`ParallelFile`], and its pointers (MPI 4.1, section 14.4).

use std::io::SeekFrom;

use bytes::Bytes;

use super::ParallelFile;
use super::file::explain;
use crate::error::{Error, Result};
use crate::mpi::{Memory, Op, RawRequest};
use crate::protocol::FileCall;

/// Where in its view a rank reads or writes (MPI 4.1, section 14.4.1).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    /// An explicit offset, in etypes.
    At(u64),
    /// At the rank's own pointer.
    Individual,
    Shared,
    /// At the shared pointer, in the order of the ranks. Every rank takes part.
    Ordered,
}

impl ParallelFile {
    /// Starts to write `memory`, or to read into it. All of it takes effect at one instant.
    pub(crate) fn transfer(
        &self,
        call: &'static str,
        position: Position,
        memory: Memory,
        writes: bool,
    ) -> Result<RawRequest<'static>> {
        self.check_mode(writes)?;
        let (view, datatype) = (self.raw.view(), memory.datatype().clone());
        let (etype_size, is_external32) = (view.etype_size, view.is_external32);
        let each = if is_external32 { datatype.external_size() } else { datatype.size() };
        let length = each * memory.count();
        if !(length as u64).is_multiple_of(etype_size) {
            let problem = format!(
                "{length} bytes are no whole number of the view's elementary type, which has \
                 {etype_size}"
            );
            return Err(Error::InvalidCount { call, problem });
        }
        let converted = (writes && is_external32)
            .then(|| datatype.to_external(memory.count(), &memory.packed()))
            .transpose();
        // A write that fails moves no pointer, but the other ranks of an ordered one wait for it.
        let start = self.reserve(position, if converted.is_ok() { length as u64 } else { 0 })?;
        let converted = converted?;
        let extents = view.extents(start, length)?;
        if extents.is_empty() {
            return Ok(RawRequest::complete(&self.comm));
        }
        let process = self.comm.process.clone();
        if is_external32 || !datatype.is_contiguous(memory.count()) {
            process.charge_copy(length);
        }
        let data = writes.then(|| Bytes::from(converted.unwrap_or_else(|| memory.pack())));
        let (listed, path) = (FileCall::listed(self.raw.id, extents, data), self.raw.path.clone());
        Ok(RawRequest::counting_task(&self.comm, async move {
            let id = process.endpoint().start_file_call(listed);
            let done = RawRequest::new(&process, id).wait_in_task(call).await;
            let verb = if writes { "write" } else { "read" };
            let data = done.map_err(|error| explain(error, verb, &path))?.data.unwrap_or_default();
            if writes {
                return Ok(memory.size());
            }
            let converted =
                is_external32.then(|| datatype.out_of_external(data.len().div_ceil(each), &data));
            let packed = converted.as_deref().unwrap_or(&data);
            memory.unpack(packed);
            Ok(packed.len())
        }))
    }

    /// The byte of the view at which an access of `length` bytes starts. It moves the pointer on.
    fn reserve(&self, position: Position, length: u64) -> Result<u64> {
        let pointer = &self.raw.pointer;
        match position {
            Position::At(etypes) => self.raw.view().bytes_in(etypes),
            Position::Individual => Ok(pointer.replace(pointer.get().saturating_add(length))),
            Position::Shared => self.advance_shared_pointer(length),
            Position::Ordered => {
                let (mut end, mut start, last) = ([length], [0], self.comm.size() - 1);
                self.comm.scan(&mut end, Op::Sum)?;
                if self.comm.rank() == last {
                    start = [self.advance_shared_pointer(end[0])?];
                }
                self.comm.bcast(&mut start, last)?;
                Ok(start[0].saturating_add(end[0] - length))
            }
        }
    }

    /// Where the rank's own pointer or the `shared` one is, in etypes.
    pub(crate) fn position(&self, shared: bool) -> Result<u64> {
        let bytes = if shared { self.advance_shared_pointer(0)? } else { self.raw.pointer.get() };
        Ok(bytes / self.raw.view().etype_size)
    }

    /// Moves a pointer, in etypes. For the shared one it is collective (MPI 4.1, section 14.4.4).
    pub(crate) fn seek(&self, call: &'static str, to: SeekFrom, shared: bool) -> Result<()> {
        let target = || match self.raw.seek_target(to, || self.position(shared))? {
            Some(etypes) => self.raw.view().bytes_in(etypes),
            None => {
                let problem = "that is before the start of the view".to_owned();
                Err(Error::InvalidArgument { call, problem })
            }
        };
        if !shared {
            return target().map(|position| self.raw.pointer.set(position));
        }
        self.comm.barrier()?;
        self.comm.on_rank_zero(|| self.set_shared_pointer(target()?))
    }

    /// Gives the shared pointer as it was.
    pub(super) fn advance_shared_pointer(&self, by: u64) -> Result<u64> {
        self.raw.ask("seek in", FileCall::Advance { pointer: self.comm.context, by })
    }

    pub(super) fn set_shared_pointer(&self, to: u64) -> Result<()> {
        self.raw.ask("seek in", FileCall::Point { pointer: self.comm.context, to }).map(drop)
    }
}
