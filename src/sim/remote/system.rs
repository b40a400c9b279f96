//! The system calls that reach another process's memory. Only Linux has them.

#![allow(unsafe_code, reason = "system calls")]

pub(super) use calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::fs::File;
    use std::io;
    use std::os::fd::FromRawFd;
    use std::ptr::without_provenance_mut;

    use libc::iovec;

    /// Linux moves a little under 2 GiB in one call.
    const MOST_BYTES: usize = 1 << 30;

    fn place(address: usize, length: usize) -> iovec {
        iovec { iov_base: without_provenance_mut(address), iov_len: length }
    }

    fn all_of(wanted: usize, moved: isize) -> io::Result<()> {
        match usize::try_from(moved) {
            Ok(moved) if moved == wanted => Ok(()),
            Ok(_) => Err(io::Error::from_raw_os_error(libc::EFAULT)),
            Err(_) => Err(io::Error::last_os_error()),
        }
    }

    pub fn read(pid: i32, address: usize, bytes: &mut [u8]) -> io::Result<()> {
        bytes.chunks_mut(MOST_BYTES).enumerate().try_for_each(|(index, part)| {
            let ours = iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
            let theirs = place(address + index * MOST_BYTES, part.len());
            // SAFETY: it writes only to `part`. The kernel checks the other process's addresses.
            all_of(part.len(), unsafe { libc::process_vm_readv(pid, &ours, 1, &theirs, 1, 0) })
        })
    }

    /// Spreads `bytes` over up to 1,024 places, each an address and a length.
    pub fn write(pid: i32, places: &[(usize, usize)], bytes: &[u8]) -> io::Result<()> {
        if let [(address, MOST_BYTES..)] = *places
            && let (first, rest @ [_, ..]) = bytes.split_at(MOST_BYTES)
        {
            write(pid, &[(address, first.len())], first)?;
            return write(pid, &[(address + first.len(), rest.len())], rest);
        }
        let ours = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let theirs: Vec<iovec> = places.iter().map(|it| place(it.0, it.1)).collect();
        // SAFETY: it only reads `bytes`. The kernel checks the other process's addresses.
        all_of(bytes.len(), unsafe {
            libc::process_vm_writev(pid, &ours, 1, theirs.as_ptr(), theirs.len() as _, 0)
        })
    }

    /// A new file that has no name in any folder, and so cannot be left behind.
    pub fn unnamed_file() -> io::Result<File> {
        // SAFETY: the name is a C string, and the descriptor is new, so nothing else owns it.
        match unsafe { libc::memfd_create(c"midplane".as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::io::{ErrorKind::Unsupported, Result};

    pub fn read(_: i32, _: usize, _: &mut [u8]) -> Result<()> {
        Err(Unsupported.into())
    }

    pub fn write(_: i32, _: &[(usize, usize)], _: &[u8]) -> Result<()> {
        Err(Unsupported.into())
    }

    pub fn unnamed_file() -> Result<std::fs::File> {
        Err(Unsupported.into())
    }
}
