//! The file server, which carries out calls on the host's real files.

use std::collections::BTreeMap;
use std::io;

use super::call::{FileCall, IoCall, ListIo};
use super::descriptors::{Descriptors, Sink};
use crate::observe::Counters;

#[derive(Default)]
pub(in crate::protocol) struct FileServer {
    files: Descriptors,
    /// Shared file pointers (MPI 4.1, section 14.4.4).
    pointers: BTreeMap<u64, u64>,
    /// Published names, with their values.
    #[cfg(feature = "cli")]
    names: BTreeMap<Vec<u8>, Vec<u8>>,
    calls: u64,
    read: u64,
    written: u64,
}

impl FileServer {
    /// Sends the ranks' standard output there, and not to the host's.
    pub(in crate::protocol) fn print_to(&mut self, sink: Option<Sink>) {
        self.files.sink = sink;
    }

    /// Carries out one piece. Gives the bytes that go back, and whether that was the last.
    pub(super) fn serve(&mut self, call: &mut IoCall, piece: usize) -> io::Result<(usize, bool)> {
        self.calls += 1;
        let (files, outward) = (&mut self.files, call.outward(piece));
        let (number, is_last) = match &mut call.call {
            FileCall::Read { file, offset, length } => {
                let got = files.read(*file, *offset, piece.min(*length), &mut call.answer)?;
                (*offset, *length) = (*offset + got as u64, *length - got);
                self.read += got as u64;
                return Ok((got, got < piece || *length == 0));
            }
            FileCall::Write { file, offset, data } => {
                let end = files.write(*file, *offset, &data.split_to(outward))?;
                *offset = offset.and(Some(end));
                self.written += outward as u64;
                (end, data.is_empty())
            }
            FileCall::Print { data, is_error } => {
                files.print(&data.split_to(outward), *is_error)?;
                self.written += outward as u64;
                (0, data.is_empty())
            }
            FileCall::Open(path, access) => (files.open(path, *access)?, true),
            FileCall::Make(path, is_new) => Descriptors::make(path, *is_new).map(|()| (0, true))?,
            FileCall::ListIo(listed) => {
                listed.outward -= outward;
                if listed.outward == 0 && !listed.extents.is_empty() {
                    self.carry_out(listed, &mut call.answer)?;
                }
                let back = listed.back.min(piece);
                listed.back -= back;
                return Ok((back, listed.outward + listed.back == 0));
            }
            FileCall::Advance { pointer, by } => {
                let pointer = self.pointers.entry(*pointer).or_default();
                (std::mem::replace(pointer, pointer.saturating_add(*by)), true)
            }
            FileCall::Point { pointer, to } => {
                (self.pointers.insert(*pointer, *to).unwrap_or(0), true)
            }
            #[cfg(feature = "cli")]
            FileCall::Name(asked) => {
                call.answer = self.names.get(&asked.name).cloned().unwrap_or_default();
                if call.answer == asked.old && asked.new.is_empty() {
                    self.names.remove(&asked.name);
                } else if call.answer == asked.old {
                    self.names.insert(asked.name.clone(), asked.new.clone());
                }
                return Ok((call.answer.len(), true));
            }
            FileCall::Length(file) => (files.descriptor(*file)?.metadata()?.len(), true),
            FileCall::SetLength(file, length) => {
                files.descriptor(*file)?.set_len(*length).map(|()| (0, true))?
            }
            FileCall::Sync(file) => files.descriptor(*file)?.sync_all().map(|()| (0, true))?,
            FileCall::Rename(from, to) => files.rename(from, to.as_deref()).map(|()| (0, true))?,
            FileCall::Close(file) => {
                files.close(*file);
                (0, true)
            }
        };
        call.answer = number.to_le_bytes().into();
        Ok((0, is_last))
    }

    /// Carries out a whole call in the rank's own process, and gives the answer.
    #[allow(dead_code, reason = "only the engine for a real MPI calls it")]
    pub(in crate::protocol) fn serve_here(
        &mut self,
        mut call: IoCall,
    ) -> crate::error::Result<Vec<u8>> {
        let served = match call.call {
            // Other processes may be appending too. A file that takes no lock is written without.
            FileCall::Write { file, offset: None, .. } => {
                let _ = self.files.descriptor(file).and_then(|file| file.lock());
                let served = self.serve(&mut call, usize::MAX);
                let _ = self.files.descriptor(file).and_then(|file| file.unlock());
                served
            }
            _ => self.serve(&mut call, usize::MAX),
        };
        served.map(|_| call.answer).map_err(super::file_error)
    }

    /// A read stops at the file's end.
    fn carry_out(&mut self, listed: &mut ListIo, answer: &mut Vec<u8>) -> io::Result<()> {
        for extent in std::mem::take(&mut listed.extents) {
            let length = (extent.end - extent.start) as usize;
            if let Some(data) = &mut listed.data {
                self.files.write(listed.file, Some(extent.start), &data.split_to(length))?;
                self.written += length as u64;
            } else if self.files.read(listed.file, extent.start, length, answer)? < length {
                break;
            }
        }
        listed.back = answer.len();
        self.read += answer.len() as u64;
        Ok(())
    }

    /// A run that made no call has no counters for it.
    pub(in crate::protocol) fn count(&self, counters: &mut Counters) {
        if self.calls > 0 {
            counters.add("io_calls", self.calls);
            counters.add("io_bytes_read", self.read);
            counters.add("io_bytes_written", self.written);
        }
    }
}
