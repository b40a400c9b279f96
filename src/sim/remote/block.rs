//! Memory that this process and others map at once.

#![allow(unsafe_code, reason = "mapping memory")]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use parking_lot::Mutex;

use super::system::unnamed_file;

/// The end and the descriptor of each block that lives, by its start.
static BLOCKS: Mutex<BTreeMap<usize, (usize, RawFd)>> = Mutex::new(BTreeMap::new());

/// Zeros that take room only as they are touched. Another process maps them through this process's
/// descriptor, in `/proc`. They are gone with the last process that has them.
pub(crate) struct SharedBlock {
    file: File,
    addresses: Range<usize>,
}

impl SharedBlock {
    pub(crate) fn new(length: usize) -> io::Result<Self> {
        let (file, length) = (unnamed_file()?, length.max(1));
        file.set_len(length as u64)?;
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping, at an address of the kernel's choice, aliases nothing.
        let start =
            unsafe { libc::mmap(null_mut(), length, access, libc::MAP_SHARED, descriptor, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start.expose_provenance();
        BLOCKS.lock().insert(start, (start + length, descriptor));
        Ok(Self { file, addresses: start..start + length })
    }

    pub(crate) fn start(&self) -> usize {
        self.addresses.start
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    /// The addresses and the descriptor of the block that starts at `start`.
    pub(crate) fn at(start: usize) -> Option<(Range<usize>, RawFd)> {
        BLOCKS.lock().get(&start).map(|&(end, descriptor)| (start..end, descriptor))
    }
}

impl Drop for SharedBlock {
    fn drop(&mut self) {
        BLOCKS.lock().remove(&self.start());
        // SAFETY: this is the whole mapping, and whatever used it has borrowed the block.
        unsafe { libc::munmap(with_exposed_provenance_mut(self.start()), self.addresses.len()) };
    }
}
