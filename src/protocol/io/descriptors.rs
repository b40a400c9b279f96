//! The host's real files and streams, behind the numbers that ranks know.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// Every rank of a large machine may hold a file, and hosts commonly allow 256 or 1,024. So ranks
/// share descriptors, and the oldest are closed until they are needed again.
const MOST_DESCRIPTORS: usize = 128;

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// To read. It must exist.
    Read,
    /// To read and write. It must exist.
    Update,
    /// To read and write. It is made if it is missing, and emptied if not.
    Create,
    /// Like `Update`, but it is made if it is missing, and every write goes to its end.
    Append,
}

/// Where the ranks' standard output goes, if not to the host's.
#[derive(Clone)]
pub(crate) struct Sink(pub Arc<Mutex<dyn Write + Send>>);

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sink")
    }
}

/// A name, and whether it is open for writing.
type Key = (PathBuf, bool);

/// A file's device and inode, where the host has such.
type Identity = Option<(u64, u64)>;

struct Opened {
    key: Key,
    identity: Identity,
    users: usize,
    /// Absent while it is closed to make room.
    descriptor: Option<File>,
}

#[derive(Default)]
pub(super) struct Descriptors {
    pub sink: Option<Sink>,
    files: BTreeMap<u64, Opened>,
    /// The files that their names still lead to.
    named: BTreeMap<Key, u64>,
    /// Those among them that have had a descriptor, oldest first.
    held: VecDeque<u64>,
    opened: u64,
}

impl Descriptors {
    pub(super) fn open(&mut self, path: &Path, access: Access) -> io::Result<u64> {
        let key = (std::path::absolute(path)?, access != Access::Read);
        let makes = matches!(access, Access::Create | Access::Append);
        let descriptor =
            options(&key).create(makes).truncate(access == Access::Create).open(path)?;
        let identity = identify(&descriptor)?;
        // The name may have passed to another file under another spelling, or outside the run.
        if self.named.get(&key).is_some_and(|id| self.files[id].identity != identity) {
            self.named.remove(&key);
        }
        let id = *self.named.entry(key.clone()).or_insert(self.opened);
        if id == self.opened {
            self.opened += 1;
            self.make_room(id);
        }
        let descriptor = Some(descriptor);
        self.files.entry(id).or_insert(Opened { key, identity, users: 0, descriptor }).users += 1;
        Ok(id)
    }

    pub(super) fn make(path: &Path, is_new: bool) -> io::Result<()> {
        OpenOptions::new().append(true).create(true).create_new(is_new).open(path).map(drop)
    }

    pub(super) fn close(&mut self, id: u64) {
        let Some(file) = self.files.get_mut(&id) else { return };
        file.users -= 1;
        if file.users == 0 {
            if self.named.get(&file.key) == Some(&id) {
                self.named.remove(&file.key);
            }
            self.files.remove(&id);
        }
    }

    pub(super) fn descriptor(&mut self, id: u64) -> io::Result<&mut File> {
        if self.files[&id].descriptor.is_none() {
            self.make_room(id);
        }
        let Opened { key, identity, descriptor, .. } =
            self.files.get_mut(&id).expect("a rank holds it");
        match descriptor {
            Some(file) => Ok(file),
            None => match options(key).open(&key.0)? {
                file if identify(&file)? == *identity => Ok(descriptor.insert(file)),
                _ => Err(io::ErrorKind::StaleNetworkFileHandle.into()),
            },
        }
    }

    fn make_room(&mut self, newcomer: u64) {
        if self.held.len() >= MOST_DESCRIPTORS
            && let Some(oldest) = self.held.pop_front()
            && let Some(file) = self.files.get_mut(&oldest)
            && self.named.get(&file.key) == Some(&oldest)
        {
            file.descriptor = None;
        }
        self.held.push_back(newcomer);
    }

    /// Adds up to `length` bytes to `data`, and says how many.
    pub(super) fn read(
        &mut self,
        id: u64,
        offset: u64,
        length: usize,
        data: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let file = self.descriptor(id)?;
        file.seek(SeekFrom::Start(offset))?;
        data.reserve(length);
        file.take(length as u64).read_to_end(data)
    }

    /// With no offset it writes at the end. Gives the offset after the data.
    pub(super) fn write(&mut self, id: u64, offset: Option<u64>, data: &[u8]) -> io::Result<u64> {
        let file = self.descriptor(id)?;
        let start = file.seek(offset.map_or(SeekFrom::End(0), SeekFrom::Start))?;
        file.write_all(data)?;
        Ok(start + data.len() as u64)
    }

    /// Gives a file a new name, or none. Ranks that have it open keep it, as under POSIX.
    pub(super) fn rename(&mut self, from: &Path, to: Option<&Path>) -> io::Result<()> {
        let (from, to) = (std::path::absolute(from)?, to.map(std::path::absolute).transpose()?);
        let keys = |path: &PathBuf| [(path.clone(), false), (path.clone(), true)];
        let loser = to.as_ref().unwrap_or(&from);
        // Without a name a file cannot be opened again, so it keeps its descriptor from now on.
        for key in keys(loser).into_iter().filter(|_| to.as_ref() != Some(&from)) {
            if let Some(&id) = self.named.get(&key) {
                self.descriptor(id)?;
                self.named.remove(&key);
            }
        }
        let Some(to) = to else { return fs::remove_file(from) };
        fs::rename(&from, &to)?;
        for key in keys(&from) {
            if let Some(id) = self.named.remove(&key)
                && let Some(file) = self.files.get_mut(&id)
            {
                file.key.0.clone_from(&to);
                self.named.insert(file.key.clone(), id);
            }
        }
        Ok(())
    }

    /// Fails once the reader has gone, as `head` does, so that the program need not run on.
    pub(super) fn print(&mut self, data: &[u8], is_error: bool) -> io::Result<()> {
        let put = |to: &mut dyn Write| to.write_all(data).and_then(|()| to.flush());
        match &self.sink {
            _ if is_error => put(&mut io::stderr()),
            Some(sink) => put(&mut *sink.0.lock().unwrap_or_else(PoisonError::into_inner)),
            None => put(&mut io::stdout()),
        }
    }
}

fn identify(file: &File) -> io::Result<Identity> {
    match file.metadata()? {
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        #[cfg(unix)]
        metadata => Ok(Some((metadata.dev(), metadata.ino()))),
        #[cfg(not(unix))]
        _ => Ok(None),
    }
}

fn options((_, writes): &Key) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(*writes);
    options
}
