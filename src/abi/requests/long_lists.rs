//! What is remembered of long arrays of requests between calls, so that a loop which completes them
//! does not look at every request in every call. It changes no result and no time.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::abi::call::Call;
use crate::abi::error::Outcome;
use crate::abi::handles::{Handle, Kind};
use crate::abi::pointers::Ptr;
use crate::mpi::{CompletionQueue, Listed};
use crate::protocol::Watcher;

/// A shorter array costs less to look through than to remember.
pub(super) const LONG: usize = 64;
/// How many arrays are remembered.
const MOST_ARRAYS: usize = 4;
/// So many bytes of an array are compared with its copy at once.
const STRETCH: usize = 2048;

#[derive(Default)]
pub(in crate::abi) struct LongLists(RefCell<Vec<LongList>>);

#[derive(Default)]
struct LongList {
    address: usize,
    /// The request that last kept a test of all from succeeding.
    obstacle: Option<usize>,
    /// The array as it was at the last call for any or some, since the program may change it.
    copy: Vec<u8>,
    /// Absent until two such calls in a row have found the array much the same.
    index: Option<Index>,
}

#[derive(Default)]
struct Index {
    queue: CompletionQueue,
    positions: FxHashMap<usize, usize>,
    /// The positions that must be looked at again.
    stale: Vec<usize>,
}

/// The list of the array at `address`, which becomes the most recent and last.
fn recall(lists: &mut Vec<LongList>, address: usize) -> &mut LongList {
    let list = match lists.iter().position(|list| list.address == address) {
        Some(known) => lists.remove(known),
        None => LongList { address, ..LongList::default() },
    };
    lists.drain(..lists.len().saturating_sub(MOST_ARRAYS - 1));
    lists.push(list);
    lists.last_mut().expect("it has just been added")
}

fn handle_at(copy: &[u8], position: usize) -> Option<Handle> {
    copy.as_chunks().0.get(position).map(|bytes| Handle(usize::from_ne_bytes(*bytes)))
}

impl LongList {
    /// Brings the copy up to `array`, and notes the positions that have changed.
    fn compare(&mut self, array: &[u8]) {
        const WIDTH: usize = size_of::<Handle>();
        let (old, new) = (self.copy.len() / WIDTH, array.len() / WIDTH);
        let mut changed = Vec::from_iter(old.min(new)..old.max(new));
        let stretches = self.copy.chunks(STRETCH).zip(array.chunks(STRETCH)).enumerate();
        for (stretch, (was, is)) in stretches.filter(|(_, (was, is))| was != is) {
            let pairs = was.as_chunks::<WIDTH>().0.iter().zip(is.as_chunks().0);
            let positions = (stretch * STRETCH / WIDTH..).zip(pairs);
            changed.extend(positions.filter(|(_, (was, is))| was != is).map(|it| it.0));
        }
        if changed.len() > new / 4 {
            self.index = None;
            return array.clone_into(&mut self.copy);
        }
        let fresh = || Index { stale: (0..new).collect(), ..Index::default() };
        let index = self.index.get_or_insert_with(fresh);
        for handle in changed.iter().filter_map(|&position| handle_at(&self.copy, position)) {
            index.positions.remove(&handle.0);
        }
        self.copy.resize(array.len(), 0);
        for start in changed.iter().filter(|&&position| position < new).map(|it| it * WIDTH) {
            self.copy[start..][..WIDTH].copy_from_slice(&array[start..][..WIDTH]);
        }
        index.stale.extend(changed);
    }
}

impl Index {
    /// Looks at the request in a position, and says whether it has changed.
    fn look(&mut self, call: &Call<'_>, copy: &[u8], position: usize) -> Outcome<bool> {
        let mut listed = Listed::Inactive;
        if let Some(handle) = handle_at(copy, position).filter(|&it| it != Kind::Request.null()) {
            let request = call.rank.requests.get(handle)?;
            self.positions.insert(handle.0, position);
            if request.generalized().is_some() || request.partitioned().is_some() {
                listed = Listed::Generalized;
            } else if request.is_active() {
                listed = Listed::Active(request.awaited());
            }
        }
        Ok(self.queue.set(call.world().process(), position, listed))
    }

    /// Takes in all news. Requests that other calls have ended are found as they come to the front.
    fn update(&mut self, call: &Call<'_>, copy: &[u8]) -> Outcome {
        let stale = std::mem::take(&mut self.stale);
        stale.iter().for_each(|&position| self.queue.clear(position));
        stale.into_iter().try_for_each(|position| self.look(call, copy, position).map(drop))?;
        while let Some(next) = self.queue.next()
            && self.look(call, copy, next)?
        {}
        Ok(())
    }
}

impl LongLists {
    /// Says that a request is being started, cancelled or freed.
    #[inline]
    pub(super) fn touch(&self, handle: Handle) {
        for list in self.0.borrow_mut().iter_mut() {
            let Some(Index { positions, stale, .. }) = &mut list.index else { continue };
            stale.extend(positions.remove(&handle.0));
        }
    }

    /// Whether a test of all the requests of an array is known to fail. It resumes the search where
    /// the last test of that array ended, so each request is passed once.
    ///
    /// # Safety
    /// `handles` has `length` elements.
    pub(super) unsafe fn has_obstacle(
        &self,
        call: &Call<'_>,
        handles: Ptr<Handle>,
        length: usize,
    ) -> Outcome<bool> {
        let mut lists = self.0.borrow_mut();
        let list = recall(&mut lists, handles.address());
        let last = list.obstacle.take();
        for position in last.unwrap_or(0)..length {
            let handle = handles.at(position).get()?;
            if handle != Kind::Request.null() {
                let request = call.rank.requests.get(handle)?;
                if request.is_active() && !request.is_done() {
                    list.obstacle = Some(position);
                    // The first test must check all the handles.
                    return Ok(last.is_some());
                }
            }
        }
        Ok(false)
    }

    /// The rising positions of up to `most` requests of an array that have completed first. If none
    /// has, it `waits` for one, or else gives one that is active, if there is any. The rank must have
    /// caught up. Without a result, the caller must look through the array itself.
    ///
    /// # Safety
    /// `handles` has `length` elements.
    pub(super) unsafe fn first_done(
        &self,
        call: &Call<'_>,
        (handles, length): (Ptr<Handle>, usize),
        most: usize,
        waits: bool,
    ) -> Outcome<Option<Vec<usize>>> {
        let mut lists = self.0.borrow_mut();
        recall(&mut lists, handles.address()).compare(&handles.bytes(length)?);
        search(&mut lists, call, most, waits).inspect_err(|_| lists.clear())
    }
}

/// [`LongLists::first_done`] for the last of `lists`.
fn search(
    lists: &mut [LongList],
    call: &Call<'_>,
    most: usize,
    waits: bool,
) -> Outcome<Option<Vec<usize>>> {
    let process = call.world().process();
    loop {
        let completed = process.endpoint().take_watched(Watcher::List);
        for Index { queue, stale, .. } in lists.iter_mut().filter_map(|list| list.index.as_mut()) {
            stale.extend(completed.iter().filter_map(|&id| queue.take(id)));
        }
        let Some((LongList { copy, index: Some(index), .. }, others)) = lists.split_last_mut()
        else {
            return Ok(None);
        };
        index.update(call, copy)?;
        if !index.queue.is_regular() {
            return Ok(None);
        }
        let now = process.endpoint().clock();
        let mut done: Vec<usize> = index.queue.done_by(now).take(most).collect();
        if done.is_empty() && waits && index.queue.next().is_some() {
            // The wait would be for their requests too, and a deadlock would say so.
            let mut indexes = others.iter_mut().filter_map(|list| list.index.as_mut());
            if indexes.any(|other| other.queue.next().is_some()) {
                return Ok(None);
            }
            index.queue.wait(process, call.name)?;
            process.endpoint().catch_up(call.name)?;
            continue;
        }
        let mut has_changed = false;
        for &position in &done {
            has_changed |= index.look(call, copy, position)?;
        }
        if !has_changed {
            done.extend(index.queue.next().filter(|_| done.is_empty()));
            done.sort_unstable();
            return Ok(Some(done));
        }
    }
}
