//! One rank's copies of pages, with their twins.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Sharing;
use super::diff::{BLOCK, MAX_PAGE, Mask, take};
use super::home::{Compare, FETCH, Home, MERGE, NO_COPY, SyncPoint};
use crate::error::{Error, Result};
use crate::mpi::{Comm, Origin, Work, fingerprint};
use crate::network::Span;
use crate::protocol::{Action, Backing, HandlerId, LocalAction};
use crate::sim::{hashed_random, may_fail};

/// A copy that goes unused for this many acquires is dropped, which frees its twin's memory.
const MAX_IDLE: u8 = 3;

pub(super) struct Cache<'c> {
    origin: Origin<'c>,
    /// The elements of the whole region.
    pub length: usize,
    element_size: usize,
    sharing: Sharing,
    /// Each rank is home to this many pages in a row.
    pages_a_home: usize,
    synchronised: SyncPoint,
    pages: BTreeMap<usize, Page>,
    /// The pages that were written since the last release.
    dirty: Vec<usize>,
    /// The locks that the rank holds.
    locks: BTreeSet<usize>,
}

struct Page {
    data: Box<[u8]>,
    /// The page before this rank wrote it. The emulated twin is made at the fetch; this one can
    /// wait for the first write.
    twin: Option<Box<[u8]>>,
    twin_on_nic: bool,
    /// Its home's version at the last fetch.
    version: u64,
    /// Acquires since then. Unless it is 0, the home must be asked before the copy is used.
    idle: u8,
}

impl<'c> Cache<'c> {
    /// Makes a region of `length` elements, of that size and type name. Every rank calls it.
    pub(super) fn open(
        comm: &'c Comm,
        call: &'static str,
        length: usize,
        (element_size, type_name): (usize, &str),
        sharing: Sharing,
    ) -> Result<Self> {
        let Sharing { page, whole_pages } = sharing;
        let refuse = |problem: String| Err(Error::InvalidArgument { call, problem });
        if element_size == 0 {
            return refuse("its elements have no size; use a type that has".into());
        } else if !(1..=MAX_PAGE).contains(&page) || !page.is_multiple_of(BLOCK) {
            return refuse(format!(
                "a page cannot have {page} bytes; use a multiple of {BLOCK}, up to {MAX_PAGE}"
            ));
        }
        let pages = length.saturating_mul(element_size).div_ceil(page);
        let pages_a_home = pages.div_ceil(comm.size()).max(1);
        let edge = |rank: usize| (rank * pages_a_home).min(pages);
        let own = edge(comm.rank())..edge(comm.rank() + 1);
        let fits = u32::try_from(pages).is_ok()
            && may_fail(|| Vec::<u8>::new().try_reserve_exact(pages_a_home * page)).is_ok();
        if !fits {
            let problem =
                "the host has no memory for a region that long; make it shorter".to_owned();
            return Err(Error::InvalidCount { call, problem });
        }
        let memory = Backing::Own(vec![0; own.len() * page]);
        let home = Box::new(Home::new(page, own, whole_pages));
        let (origin, _) = Origin::open(comm.into(), call, memory, Some(home))?;
        let arguments = [length as u64, page as u64, whole_pages.into(), fingerprint(type_name)];
        if origin.min_and_max(arguments)?.iter().any(|(least, greatest)| least != greatest) {
            let how = format!("in {call}, their lengths, types of element or `Sharing` differ");
            return Err(Error::CollectiveMismatch(how));
        }
        let (synchronised, pages, dirty, locks) = Default::default();
        Ok(Self {
            origin,
            length,
            element_size,
            sharing,
            pages_a_home,
            synchronised,
            pages,
            dirty,
            locks,
        })
    }

    pub(super) fn home_of_element(&self, index: usize) -> Result<usize> {
        Ok(self.locate("Shared::home", index, self.element_size)?
            / self.sharing.page
            / self.pages_a_home)
    }

    /// The first of so many `bytes` from the element at `offset`, once they are known to be inside.
    fn locate(&self, call: &'static str, offset: usize, bytes: usize) -> Result<usize> {
        let (count, length) = (bytes / self.element_size, self.length);
        if offset.saturating_add(count) > length {
            let problem =
                format!("{count} elements from offset {offset} do not fit a region of {length}");
            return Err(Error::InvalidCount { call, problem });
        }
        Ok(offset * self.element_size)
    }

    /// Fills `buffer` from the element at `offset` on.
    pub(super) fn read(&mut self, mut buffer: &mut [u8], offset: usize) -> Result<()> {
        let offset = self.locate("Shared::read", offset, buffer.len())?;
        self.fetch("Shared::read", offset..offset + buffer.len())?;
        for (number, bytes) in page_ranges(self.sharing.page, offset, buffer.len()) {
            let piece;
            (piece, buffer) = buffer.split_at_mut(bytes.len());
            piece.copy_from_slice(&self.pages[&number].data[bytes]);
        }
        Ok(())
    }

    pub(super) fn write(&mut self, mut data: &[u8], offset: usize) -> Result<()> {
        let offset = self.locate("Shared::write", offset, data.len())?;
        self.fetch("Shared::write", offset..offset + data.len())?;
        for (number, bytes) in page_ranges(self.sharing.page, offset, data.len()) {
            let page = self.pages.get_mut(&number).expect("it has just been fetched");
            if page.twin.is_none() {
                page.twin =
                    Some(if self.sharing.whole_pages { Box::default() } else { page.data.clone() });
                self.dirty.push(number);
            }
            let piece;
            (piece, data) = data.split_at(bytes.len());
            page.data[bytes].copy_from_slice(piece);
        }
        Ok(())
    }

    /// Brings the pages of those bytes up to date, from all their homes at once.
    fn fetch(&mut self, call: &'static str, bytes: Range<usize>) -> Result<()> {
        let numbers =
            page_ranges(self.sharing.page, bytes.start, bytes.len()).map(|(number, _)| number);
        let wanted: Vec<usize> = numbers
            .filter(|number| self.pages.get(number).is_none_or(|page| page.idle > 0))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let mut asked = Vec::new();
        for run in wanted.chunk_by(|a, b| a + 1 == *b && b % self.pages_a_home != 0) {
            let versions = run
                .iter()
                .map(|number| self.pages.get(number).map_or(NO_COPY, |page| page.version));
            let words = [run[0] as u64].into_iter().chain(versions);
            let request = [FETCH].into_iter().chain(words.flat_map(u64::to_le_bytes)).collect();
            let home = run[0] / self.pages_a_home;
            asked.push((run, self.origin.post_fetch(call, home, call_home(request))?));
        }
        self.origin.flush(call)?;
        for (run, reply) in asked {
            self.accept(run, &reply.take_result().unwrap_or_default());
        }
        Ok(())
    }

    /// Takes a home's reply. A twin that the NIC has no room for goes in the host's memory.
    fn accept(&mut self, numbers: &[usize], mut wire: &[u8]) {
        let (version, size) = (u64::from_le_bytes(take(&mut wire)), self.sharing.page);
        let has_twins = !self.sharing.whole_pages;
        let comm = &*self.origin.comm;
        let (capacity, used) = (comm.costs().twin_memory, &comm.process.twins);
        for &number in numbers {
            let page = self.pages.entry(number).or_insert_with(|| {
                let twin_on_nic = has_twins && used.get() + size <= capacity;
                used.set(used.get() + if twin_on_nic { size } else { 0 });
                Page { data: Box::default(), twin: None, twin_on_nic, version, idle: 0 }
            });
            (page.version, page.idle) = (version, 0);
            if take(&mut wire) != [0] {
                let data;
                (data, wire) = wire.split_at(size);
                page.data = data.into();
                if has_twins && !page.twin_on_nic {
                    let copy = Work::default().bytes(2.0 * size as f64);
                    comm.process.endpoint().overhead(copy.time(&comm.process));
                }
            }
        }
    }

    /// Sends this rank's changes to their homes, and waits until they are there.
    pub(super) fn release(&mut self, call: &'static str) -> Result<()> {
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.sort_unstable();
        let Sharing { page: size, whole_pages } = self.sharing;
        if !whole_pages && !dirty.is_empty() {
            self.compare(call, &dirty)?;
        }
        let pages_a_home = self.pages_a_home;
        for numbers in dirty.chunk_by(|a, b| a / pages_a_home == b / pages_a_home) {
            let SyncPoint { barriers, acquired } = self.synchronised;
            let words = [barriers, acquired.as_picos()].into_iter().flat_map(u64::to_le_bytes);
            let mut wire: Vec<u8> = [MERGE].into_iter().chain(words).collect();
            let bare = wire.len();
            for &number in numbers {
                let page = self.pages.get_mut(&number).expect("a changed page is kept");
                let twin = page.twin.take().unwrap_or_default();
                let mask =
                    if whole_pages { Mask::full(size) } else { Mask::between(&page.data, &twin) };
                if !mask.is_empty() {
                    wire.extend((number as u32).to_le_bytes());
                    mask.encode(&page.data, &mut wire);
                }
            }
            if wire.len() > bare {
                self.origin.post(call, numbers[0] / pages_a_home, call_home(wire))?;
            }
        }
        self.origin.flush(call)
    }

    /// Charges the comparing of pages with their twins.
    fn compare(&self, call: &'static str, numbers: &[usize]) -> Result<()> {
        let length = self.sharing.page;
        let span = |kind: u64, number: usize| {
            let start = Span::of_buffer(hashed_random(self.origin.window.0, [kind]), 0).address;
            Span { address: start + (number * length) as u64, length }
        };
        let in_host = numbers.iter().filter(|number| !self.pages[number].twin_on_nic);
        let handler = Box::new(Compare {
            pages: numbers.iter().map(|&number| span(0, number)).collect(),
            twins_in_host: in_host.map(|&number| span(1, number)).collect(),
            spilled: self.origin.comm.costs().twin_memory > 0,
        });
        self.origin.run_local(call, LocalAction::Run(handler)).map(drop)
    }

    pub(super) fn acquire(&mut self) -> Result<()> {
        self.release("Shared::acquire")?;
        self.synchronised.acquired = self.origin.comm.now();
        self.age(1);
        Ok(())
    }

    pub(super) fn barrier(&mut self) -> Result<()> {
        self.release("Shared::barrier")?;
        self.origin.barrier("Shared::barrier")?;
        self.synchronised.barriers += 1;
        self.age(1);
        Ok(())
    }

    /// The locks are dealt to the ranks in turn.
    pub(super) fn lock(&mut self, number: usize) -> Result<()> {
        const CALL: &str = "Shared::lock";
        if !self.locks.insert(number) {
            let problem = format!("this rank holds lock {number} already; call `unlock` first");
            return Err(Error::Epoch { call: CALL, problem });
        }
        self.release(CALL)?;
        self.origin.lock(CALL, number % self.origin.comm.size(), number, true)?;
        self.acquire()
    }

    pub(super) fn unlock(&mut self, number: usize) -> Result<()> {
        const CALL: &str = "Shared::unlock";
        if !self.locks.remove(&number) {
            let problem = format!("this rank does not hold lock {number}; call `lock` first");
            return Err(Error::Epoch { call: CALL, problem });
        }
        let released = self.release(CALL);
        self.origin.unlock(CALL, number % self.origin.comm.size(), number)?;
        released
    }

    /// Invalidates every copy, as so many acquires would. None may hold changes.
    fn age(&mut self, by: u8) {
        let used = &self.origin.comm.process.twins;
        self.pages.retain(|_, page| {
            page.idle += by;
            if page.idle >= MAX_IDLE && page.twin_on_nic {
                used.set(used.get() - self.sharing.page);
            }
            page.idle < MAX_IDLE
        });
    }
}

impl Drop for Cache<'_> {
    fn drop(&mut self) {
        self.age(MAX_IDLE);
    }
}

fn call_home(request: Vec<u8>) -> Action {
    Action::Call { handler: HandlerId::installed(0), data: request.into() }
}

/// The pages that `length` bytes from `offset` touch, each with the bytes inside it.
fn page_ranges(
    page: usize,
    offset: usize,
    length: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let end = offset + length;
    let numbers = if length == 0 { 0..0 } else { offset / page..end.div_ceil(page) };
    numbers.map(move |number| {
        (number, offset.saturating_sub(number * page)..page.min(end - number * page))
    })
}
