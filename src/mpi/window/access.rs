//! Put and get.

use std::fmt;
use std::marker::PhantomData;

use super::{Area, Slot, Window, copy_of};
use crate::error::{Error, Result};
use crate::mpi::Element;
use crate::mpi::element::{bytes_of_mut, to_vec};
use crate::protocol::{Action, Usage};

/// # Put and get
///
/// An access outside the target's part fails at once with [`Error::OutsideWindow`], and changes
/// nothing.
impl<T: Element> Window<'_, T> {
    /// Starts to write `data` into the target's part. It is there once the epoch has ended, or
    /// after [`flush`](Self::flush).
    #[track_caller]
    pub fn put(&self, data: &[T], target: usize, offset: usize) -> Result<()> {
        let _call = self.frame.area.comm.enter("put");
        let offset = self.admit("put", target, offset, data.len(), Usage::Writes)?;
        self.frame.area.post("put", target, Action::Write { offset, data: copy_of(data) }, None)
    }

    /// Fills `buffer` from the target's part, and waits for that.
    #[track_caller]
    pub fn get(&self, buffer: &mut [T], target: usize, offset: usize) -> Result<()> {
        let _call = self.frame.area.comm.enter("get");
        let offset = self.admit("get", target, offset, buffer.len(), Usage::Reads)?;
        let action = Action::Read { offset, length: size_of_val(buffer) };
        bytes_of_mut(buffer).copy_from_slice(&self.frame.area.fetch("get", target, action)?);
        Ok(())
    }

    /// Starts to get `count` elements, so that several gets can overlap.
    ///
    /// ```
    /// use midplane::{Machine, Window};
    ///
    /// "bgl:3x1x1".parse::<Machine>()?.run(|world| {
    ///     let window = Window::new(world, &[10 * world.rank()])?;
    ///     window.fence()?;
    ///     let (first, last) = (window.iget(1, 0, 0)?, window.iget(1, 2, 0)?);
    ///     window.fence()?;
    ///     assert_eq!([first.wait()?, last.wait()?], [[0], [20]]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn iget(&self, count: usize, target: usize, offset: usize) -> Result<Fetch<'_, T>> {
        let _call = self.frame.area.comm.enter("iget");
        let offset = self.admit("iget", target, offset, count, Usage::Reads)?;
        let (action, slot) =
            (Action::Read { offset, length: count * size_of::<T>() }, Slot::default());
        self.frame.area.post("iget", target, action, Some(slot.clone()))?;
        Ok(Fetch { area: &self.frame.area, target, slot, element: PhantomData })
    }

    /// Waits until all that this rank has started on `target` is complete there.
    #[track_caller]
    pub fn flush(&self, target: usize) -> Result<()> {
        let _call = self.frame.area.comm.enter("flush");
        self.frame.flush("flush", Some(target), false)
    }

    /// The same for every target.
    #[track_caller]
    pub fn flush_all(&self) -> Result<()> {
        let _call = self.frame.area.comm.enter("flush_all");
        self.frame.flush("flush_all", None, false)
    }

    /// Checks an access, and gives its first byte.
    pub(super) fn admit(
        &self,
        call: &'static str,
        target: usize,
        offset: usize,
        count: usize,
        usage: Usage,
    ) -> Result<usize> {
        self.frame.enter(call, target)?;
        let first = self.locate(call, target, offset, count)?;
        let bytes = first..first + count * size_of::<T>();
        self.frame.describe(target, usage, false, &[bytes]);
        Ok(first)
    }
}

/// The data that [`Window::iget`] has asked for.
#[must_use = "`wait` gives the data"]
pub struct Fetch<'w, T> {
    area: &'w dyn Flush,
    target: usize,
    slot: Slot,
    element: PhantomData<T>,
}

/// Hides the communicator's lifetime from a [`Fetch`].
trait Flush {
    fn flush_to(&self, target: usize) -> Result<()>;
}

impl Flush for Area<'_> {
    fn flush_to(&self, target: usize) -> Result<()> {
        let flushed = self.flush("Fetch::wait", Some(target));
        self.scrutinise(|scrutiny| scrutiny.end(Some(target), false));
        flushed
    }
}

impl<T: Element> Fetch<'_, T> {
    /// Gives the elements. It waits only if the epoch has not ended yet.
    pub fn wait(self) -> Result<Vec<T>> {
        let data = match self.slot.take() {
            None => self.area.flush_to(self.target).map(|()| self.slot.take())?,
            there => there,
        };
        data.map(|data| to_vec(&data)).ok_or(Error::Stopped)
    }
}

impl<T> fmt::Debug for Fetch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetch").field("target", &self.target).finish_non_exhaustive()
    }
}
