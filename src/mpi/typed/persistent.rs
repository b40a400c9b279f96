//! Sends and receives that are set up once, and started many times (MPI 4.1, section 3.9).

use std::fmt;

use crate::error::{Error, Result};
use crate::mpi::element::bytes_of;
use crate::mpi::{
    Any, Comm, Element, RawRequest, RecvBuffer, RequestKind, SendBuffer, SendMode, Source, Status,
    Tag,
};
use crate::network::Payload;
use crate::protocol::ElementType;

/// A send or a receive that owns its buffer, like the request of `MPI_Send_init`.
///
/// It needs no scope, so it can live in a struct. Dropping it gives up what it has started.
///
/// ```
/// "bgl:2x1x1".parse::<midplane::Machine>()?.run(|world| {
///     let other = 1 - world.rank();
///     let mut out = world.send_init(vec![0], other, 0)?;
///     let mut back = world.recv_init(vec![0], other, 0)?;
///     for step in 0..3 {
///         out.buffer_mut()[0] = step;
///         back.start()?;
///         out.start()?;
///         out.wait()?;
///         back.wait()?;
///         assert_eq!(back.buffer(), [step]);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), midplane::Error>(())
/// ```
pub struct Persistent<'a, T> {
    comm: &'a Comm,
    buffer: Vec<T>,
    transfer: Transfer,
    /// It never borrows `buffer`, which the user may reach, or leak, at any time.
    request: RawRequest<'static>,
}

#[derive(Clone, Copy)]
enum Transfer {
    Send(Option<usize>, i32),
    Receive(Source, Tag),
}

impl Comm {
    /// Sets up a send of `buffer`.
    pub fn send_init<T: Element>(
        &self,
        buffer: Vec<T>,
        to: usize,
        tag: i32,
    ) -> Result<Persistent<'_, T>> {
        self.send_init_to(buffer, Some(to), tag)
    }

    /// Sets up a [`send_to`](Self::send_to) of `buffer`.
    pub fn send_init_to<T: Element>(
        &self,
        buffer: Vec<T>,
        to: Option<usize>,
        tag: i32,
    ) -> Result<Persistent<'_, T>> {
        self.persistent("send_init", buffer, Transfer::Send(to, tag))
    }

    /// Sets up a receive into `buffer`.
    pub fn recv_init<T: Element>(
        &self,
        buffer: Vec<T>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Persistent<'_, T>> {
        self.persistent("recv_init", buffer, Transfer::Receive(from.into(), tag.into()))
    }

    fn persistent<T>(
        &self,
        call: &'static str,
        buffer: Vec<T>,
        transfer: Transfer,
    ) -> Result<Persistent<'_, T>> {
        let (peer, tag) = match transfer {
            Transfer::Send(to, tag) => (to.map_or(Any.into(), Source::from), tag.into()),
            Transfer::Receive(Source::NULL, tag) => (Any.into(), tag),
            Transfer::Receive(from, tag) => (from, tag),
        };
        self.pattern(call, peer, tag)?;
        Ok(Persistent { comm: self, buffer, transfer, request: RawRequest::inactive(self) })
    }
}

impl<T: Element> Persistent<'_, T> {
    /// The buffer. A receive changes it in [`wait`](Self::wait) or [`test`](Self::test).
    pub fn buffer(&self) -> &[T] {
        &self.buffer
    }

    /// The buffer, to change. A send takes what it holds in [`start`](Self::start).
    pub fn buffer_mut(&mut self) -> &mut [T] {
        &mut self.buffer
    }

    /// Starts it.
    ///
    /// # Errors
    /// If it has been started, and not waited for since.
    #[track_caller]
    pub fn start(&mut self) -> Result<()> {
        let (comm, _call) = (self.comm, self.comm.enter("start"));
        if let Some(problem) = self.request.start_problem() {
            return Err(Error::InvalidArgument { call: "start", problem: problem.into() });
        }
        let element = ElementType::of::<T>();
        self.request = match self.transfer {
            Transfer::Receive(from, tag) => {
                comm.start_receive("start", RecvBuffer::unbounded(element), from, tag)?
            }
            Transfer::Send(to, tag) => {
                let copy = SendBuffer::shared(Payload::copy(bytes_of(&self.buffer)), element);
                comm.start_send_to("start", copy, (to, tag), SendMode::Standard)?.0
            }
        };
        Ok(())
    }

    /// Blocks until it is complete. Only a receive that was started gives a status.
    #[track_caller]
    pub fn wait(&mut self) -> Result<Option<Status>> {
        let _call = self.comm.enter("wait");
        let done = self.request.wait("wait")?;
        (done.kind == RequestKind::Receive).then(|| done.copy_into(&mut self.buffer)).transpose()
    }

    /// If it is complete by now, does what [`wait`](Self::wait) does, so that it can be started
    /// again, and gives a status. That is all zeros unless it is a receive that was started.
    /// Each call takes a little virtual time, so a loop that polls ends.
    #[track_caller]
    pub fn test(&mut self) -> Result<Option<Status>> {
        let _call = self.comm.enter("test");
        self.comm.process.poll("test")?;
        self.request.is_done().then(|| self.wait().map(Option::unwrap_or_default)).transpose()
    }
}

impl<T> fmt::Debug for Persistent<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent")
            .field("active", &self.request.is_active())
            .finish_non_exhaustive()
    }
}
