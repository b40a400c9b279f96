//! Matched probes: a message is taken first, and given a buffer afterwards (MPI 4.1, sections 3.8.2
//! and 3.8.3).

use std::fmt;
use std::marker::PhantomData;

use crate::error::Result;
use crate::mpi::{Comm, Completion, Element, RawRequest, Source, Status, Tag};
use crate::protocol::ElementType;

/// A message of `T`s that no other receive can match any more. Dropping it discards the message.
pub struct Message<'a, T> {
    comm: &'a Comm,
    receive: RawRequest<'static>,
    status: Status,
    element: PhantomData<T>,
}

impl Comm {
    /// Waits for a message that matches, and takes it, like `MPI_Mprobe`.
    ///
    /// ```
    /// use midplane::{Any, Machine};
    ///
    /// "bgl:2x1x1".parse::<Machine>()?.run(|world| {
    ///     if world.rank() == 0 {
    ///         return world.send(&[3u16, 4, 5], 1, 0);
    ///     }
    ///     let message = world.mprobe::<u16>(Any, Any)?;
    ///     let mut buffer = vec![0; message.status().count()];
    ///     message.recv(&mut buffer)?;
    ///     assert_eq!(buffer, [3, 4, 5]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn mprobe<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Message<'_, T>> {
        let _call = self.enter("mprobe");
        Ok(self.matched(self.probe(from, tag)?))
    }

    /// Takes a message that matches, if one has come by now.
    #[track_caller]
    pub fn improbe<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Message<'_, T>>> {
        let _call = self.enter("improbe");
        Ok(self.iprobe(from, tag)?.map(|status| self.matched(status)))
    }

    fn matched<T: Element>(&self, found: Status) -> Message<'_, T> {
        let element = ElementType::of::<T>();
        let receive = match found {
            Status::NULL => RawRequest::null_receive(self),
            _ => self.match_message(found, element),
        };
        Message { comm: self, receive, status: found.or_typed(element), element: PhantomData }
    }
}

impl<T: Element> Message<'_, T> {
    /// Its source, its tag and its length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it into the start of `buffer`, with the errors of [`Comm::recv`].
    #[track_caller]
    pub fn recv(self, buffer: &mut [T]) -> Result<Status> {
        self.wait()?.copy_into(buffer)
    }

    /// Receives it into a new vector.
    #[track_caller]
    pub fn recv_vec(self) -> Result<Vec<T>> {
        Ok(self.wait()?.into_vec().0)
    }

    #[track_caller]
    fn wait(mut self) -> Result<Completion> {
        let _call = self.comm.enter("mrecv");
        self.receive.wait("mrecv")
    }
}

impl<T> fmt::Debug for Message<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("status", &self.status).finish_non_exhaustive()
    }
}
