//! The memory of a rank that runs in a process of its own.
//!
//! A *remote address* is an address in such a process, with a tag in its high bits that names the
//! process's [`Space`]. The tag sets the top bit, which no address in this process has. So a pointer
//! or a buffer carries its owner along, and one test of its sign tells the two kinds apart.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only C and Fortran have processes"))]

mod block;
mod system;

use std::sync::Arc;

pub(crate) use block::SharedBlock;
use parking_lot::{Mutex, MutexGuard, RwLock};

const ADDRESS_BITS: u32 = 47;
const REMOTE: usize = 1 << 63;
const MOST_SPACES: usize = 1 << (63 - ADDRESS_BITS);

const PAGE: usize = 4096;
const CACHED_PAGES: usize = 4;
/// A longer read or write is worth a system call of its own.
const SHORT: usize = 2048;
/// No more pending writes, or bytes of them, than this are kept.
const MOST_PENDING: (usize, usize) = (1024, 1 << 20);

static SPACES: RwLock<Vec<Option<Arc<Mutex<State>>>>> = RwLock::new(Vec::new());

#[inline(always)]
pub(crate) fn is_remote(address: usize) -> bool {
    address & REMOTE != 0
}

/// The address as its own process knows it.
#[inline]
pub(crate) fn untagged(address: usize) -> usize {
    if is_remote(address) { address % (1 << ADDRESS_BITS) } else { address }
}

/// Calls `act` with the space of a remote address, and the address within it.
fn with_space(address: usize, act: impl FnOnce(&mut State, usize)) {
    let space = SPACES.read().get((address & !REMOTE) >> ADDRESS_BITS).cloned().flatten();
    if let Some(space) = space {
        act(&mut space.lock(), untagged(address));
    }
}

/// Reads memory that its process leaves alone during the present call. An access that fails is
/// reported by [`Space::fault`].
#[cold]
pub(crate) fn read(address: usize, bytes: &mut [u8]) {
    with_space(address, |space, address| space.read(address, bytes));
}

/// Reads memory as it is now, whatever its process is doing.
#[cold]
pub(crate) fn read_fresh(address: usize, bytes: &mut [u8]) {
    with_space(address, |space, address| space.read_directly(address, bytes));
}

/// Writes memory that its process does not look at before the present call returns.
#[cold]
pub(crate) fn write(address: usize, bytes: &[u8]) {
    with_space(address, |space, address| space.write(address, bytes));
}

/// Writes memory at once.
#[cold]
pub(crate) fn write_through(address: usize, bytes: &[u8]) {
    with_space(address, |space, address| {
        space.write(address, bytes);
        space.flush();
    });
}

/// The memory of one process.
///
/// A system call for each `int` would cost more than the rest of an MPI call. So short reads fetch a
/// whole page, and short writes are *pending* until the process itself makes them, as it wakes.
pub(crate) struct Space {
    number: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    pid: i32,
    /// Each with its address. They have the pending writes in them.
    pages: Vec<(usize, Box<[u8; PAGE]>)>,
    /// How many pages have been fetched since they were last forgotten.
    fetched: usize,
    /// The address and the length of each pending write, oldest first, and their bytes in a row.
    pending: Vec<(usize, usize)>,
    data: Vec<u8>,
    /// Whether a tool in the process must see even long writes.
    is_watched: bool,
    fault: Option<(usize, std::io::Error)>,
}

impl Space {
    /// There is none if this process has used up the tags.
    pub(crate) fn new() -> Option<Self> {
        let (mut spaces, state) = (SPACES.write(), Arc::<Mutex<State>>::default());
        let number = spaces.iter().position(Option::is_none).unwrap_or(spaces.len());
        if number == spaces.len() {
            // With the last tag, a small negative number would look like a remote address.
            (number + 1 < MOST_SPACES).then(|| spaces.push(None))?;
        }
        spaces[number] = Some(state.clone());
        Some(Self { number, state })
    }

    /// What turns one of its addresses into a remote one, by addition.
    pub(crate) fn tag(&self) -> usize {
        REMOTE | self.number << ADDRESS_BITS
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The process `pid` has run, so what was read of it is out of date. If it `is_watched`, as by
    /// valgrind, it makes all writes itself.
    pub(crate) fn refresh(&self, pid: i32, is_watched: bool) {
        let state = &mut *self.state();
        (state.pid, state.is_watched, state.fetched) = (pid, is_watched, 0);
    }

    /// Makes the pending writes.
    pub(crate) fn flush(&self) {
        self.state().flush();
    }

    /// Moves pending writes into `log`, for the process to make: each is an address, a length and
    /// the bytes, padded to whole words. Gives the log's length, and whether any writes are left.
    pub(crate) fn take_pending(&self, log: &mut [u8]) -> (usize, bool) {
        const HEAD: usize = 2 * size_of::<usize>();
        let state = &mut *self.state();
        if !state.is_watched && state.data.len() + (HEAD + 8) * state.pending.len() > log.len() {
            state.flush();
        }
        let (mut end, mut taken, mut whole) = (0, 0, 0);
        for (address, length) in &mut state.pending {
            let part = (*length).min(log.len().saturating_sub(end + HEAD) & !7);
            if part == 0 {
                break;
            }
            log[end..][..HEAD].copy_from_slice(bytemuck::bytes_of(&[*address, part]));
            log[end + HEAD..][..part].copy_from_slice(&state.data[taken..][..part]);
            (end, taken) = (end + HEAD + part.next_multiple_of(8), taken + part);
            (*address, *length) = (*address + part, *length - part);
            whole += usize::from(*length == 0);
        }
        state.pending.drain(..whole);
        state.data.drain(..taken);
        (end, !state.pending.is_empty())
    }

    /// The first access that has failed: its address, and why.
    pub(crate) fn fault(&self) -> Option<(usize, std::io::Error)> {
        self.state().fault.take()
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        SPACES.write()[self.number] = None;
    }
}

/// Copies what two ranges of memory have in common. Each is given with its address.
fn overlay((start, to): (usize, &mut [u8]), (address, from): (usize, &[u8])) {
    let (low, high) = (start.max(address), (start + to.len()).min(address + from.len()));
    if low < high {
        to[low - start..high - start].copy_from_slice(&from[low - address..high - address]);
    }
}

impl State {
    fn note(&mut self, address: usize, outcome: std::io::Result<()>) {
        if let Err(error) = outcome {
            self.fault.get_or_insert((address, error));
        }
    }

    fn read_directly(&mut self, address: usize, bytes: &mut [u8]) {
        let outcome = system::read(self.pid, address, bytes);
        self.note(address, outcome);
        let mut data = &self.data[..];
        for &(at, length) in &self.pending {
            overlay((address, bytes), (at, data.split_off(..length).unwrap_or_default()));
        }
    }

    fn read(&mut self, address: usize, bytes: &mut [u8]) {
        if bytes.len() > SHORT {
            return self.read_directly(address, bytes);
        }
        for start in (address / PAGE * PAGE..address + bytes.len()).step_by(PAGE) {
            let known = self.pages.iter().take(self.fetched).position(|page| page.0 == start);
            let index = known.unwrap_or_else(|| self.fetch(start));
            overlay((address, bytes), (start, &*self.pages[index].1));
        }
    }

    fn fetch(&mut self, start: usize) -> usize {
        let (index, mut pages) = (self.fetched % CACHED_PAGES, std::mem::take(&mut self.pages));
        if index == pages.len() {
            pages.push((0, Box::new([0; PAGE])));
        }
        pages[index].0 = start;
        self.read_directly(start, &mut *pages[index].1);
        (self.pages, self.fetched) = (pages, self.fetched + 1);
        index
    }

    fn write(&mut self, address: usize, bytes: &[u8]) {
        for (start, page) in self.pages.iter_mut().take(self.fetched) {
            overlay((*start, &mut **page), (address, bytes));
        }
        if bytes.len() > SHORT && !self.is_watched {
            self.flush();
            let outcome = system::write(self.pid, &[(address, bytes.len())], bytes);
            return self.note(address, outcome);
        }
        match self.pending.last_mut() {
            _ if bytes.is_empty() => {}
            Some((start, length)) if *start + *length == address => *length += bytes.len(),
            _ => self.pending.push((address, bytes.len())),
        }
        self.data.extend_from_slice(bytes);
        let is_full = self.pending.len() >= MOST_PENDING.0 || self.data.len() >= MOST_PENDING.1;
        if is_full && !self.is_watched {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let (mut pending, mut data) =
            (std::mem::take(&mut self.pending), std::mem::take(&mut self.data));
        let mut rest = &data[..];
        for places in pending.chunks(MOST_PENDING.0) {
            let bytes = rest.split_off(..places.iter().map(|it| it.1).sum()).unwrap_or_default();
            let outcome = system::write(self.pid, places, bytes);
            self.note(places[0].0, outcome);
        }
        pending.clear();
        data.clear();
        (self.pending, self.data) = (pending, data);
    }
}
