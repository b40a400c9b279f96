//! Sends, receives and probes (MPI 4.1, chapter 3).

use std::cell::Cell;
use std::rc::Rc;

use super::call::{Call, entries};
use super::communicator::Communicator;
use super::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL, constant};
use super::error::{Class, Outcome};
use super::handles::{Handle, Kind};
use super::pointers::{Address, Ptr};
use super::requests::{End, Request};
use super::status::Status;
use crate::mpi::{Any, Comm, Memory, RawRequest, RecvBuffer, SendBuffer, SendMode, Source, Tag};
use crate::protocol::ElementType;

/// `MPI_MESSAGE_NO_PROC`: what a matched probe of `MPI_PROC_NULL` gives (MPI 4.1, section 3.8.2).
const NO_PROC: Handle = Handle(constant!(MESSAGE_NO_PROC) as usize);

/// A message that a matched probe has taken.
pub(super) struct Message {
    comm: Rc<Communicator>,
    receive: Cell<Option<RawRequest<'static>>>,
}

/// Checks a rank of the communicator or window, of that `kind`, which has `size` of them.
/// `MPI_PROC_NULL` is none (MPI 4.1, section 3.10).
#[inline]
pub(super) fn rank_or_null(rank: i32, size: usize, kind: Kind) -> Outcome<Option<usize>> {
    match usize::try_from(rank) {
        Ok(rank) if rank < size => Ok(Some(rank)),
        _ if rank == PROC_NULL => Ok(None),
        _ => Class::Rank.fail(format!(
            "there is no rank {rank}; this {} has ranks 0 to {}",
            kind.noun(),
            size - 1
        )),
    }
}

#[inline]
fn peer(comm: &Comm, rank: i32) -> Outcome<Option<usize>> {
    rank_or_null(rank, comm.peers().size(), Kind::Comm)
}

#[inline]
pub(super) fn plain_tag(tag: i32) -> Outcome<i32> {
    if tag >= 0 { Ok(tag) } else { Class::Tag.fail(format!("the tag is {tag}; use 0 or more")) }
}

/// Checks what a receive or a probe asks for.
#[inline(always)]
fn pattern(comm: &Comm, source: i32, tag: i32) -> Outcome<Option<(Source, Tag)>> {
    let tag = if tag == ANY_TAG { Any.into() } else { plain_tag(tag)?.into() };
    let source =
        if source == ANY_SOURCE { Some(Any.into()) } else { peer(comm, source)?.map(Source::from) };
    Ok(source.map(|source| (source, tag)))
}

/// A send or a receive whose arguments have been checked.
struct Transfer {
    comm: Rc<Communicator>,
    memory: Memory,
    direction: Direction,
}

/// The peer is absent if it is `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
enum Direction {
    Send(Option<usize>, i32, SendMode),
    Receive(Option<(Source, Tag)>),
}

/// The arguments that all sends and receives have: buffer, count, type, peer, tag, communicator.
type Arguments = (Address, i64, Handle, i32, i32, Handle);

impl Transfer {
    /// # Safety
    /// The first three `arguments` describe one buffer of the call.
    #[inline(always)]
    unsafe fn send(call: &Call<'_>, mode: SendMode, arguments: Arguments) -> Outcome<Self> {
        let (start, count, datatype, to, tag, comm) = arguments;
        let (comm, memory) = (call.comm(comm)?, call.memory(start, count, datatype)?);
        let direction = Direction::Send(peer(&comm.comm, to)?, plain_tag(tag)?, mode);
        Ok(Self { direction, comm, memory })
    }

    /// # Safety
    /// The first three `arguments` describe one buffer of the call.
    #[inline(always)]
    unsafe fn receive(call: &Call<'_>, arguments: Arguments) -> Outcome<Self> {
        let (start, count, datatype, from, tag, comm) = arguments;
        let (comm, memory) = (call.comm(comm)?, call.memory(start, count, datatype)?);
        Ok(Self { direction: Direction::Receive(pattern(&comm.comm, from, tag)?), comm, memory })
    }

    #[inline]
    fn has_null_peer(&self) -> bool {
        matches!(self.direction, Direction::Send(None, ..) | Direction::Receive(None))
    }

    fn start(&self, call: &Call<'_>) -> Outcome<RawRequest<'static>> {
        let (comm, memory) = (&*self.comm.comm, &self.memory);
        Ok(match self.direction {
            Direction::Send(Some(to), tag, SendMode::Buffered) => self.buffer(call, to, tag)?,
            Direction::Send(Some(to), tag, mode) => {
                if mode != SendMode::Replace {
                    call.claim(memory, false)?;
                }
                let envelope = comm.envelope(call.name, to, tag)?;
                let send = comm.start_send(envelope, SendBuffer::memory(memory), to, mode)?;
                if send.id().is_some() { send } else { RawRequest::just_sent(comm, to) }
            }
            Direction::Receive(Some((from, tag))) => {
                call.claim(memory, true)?;
                let pattern = comm.pattern(call.name, from, tag)?;
                comm.post_receive(pattern, RecvBuffer::memory(memory.clone()))
            }
            _ => RawRequest::complete(comm),
        })
    }

    /// A buffered send takes the buffer of its communicator, or else of that one's session, or else
    /// of the process (MPI 4.1, section 3.6). For the program it is then complete.
    #[inline(never)]
    fn buffer(&self, call: &Call<'_>, to: usize, tag: i32) -> Outcome<RawRequest<'static>> {
        call.claim(&self.memory, false)?;
        let session = call.rank.sessions.find(self.comm.session);
        let nearer = [Some(&self.comm.attached), session.as_ref().map(|it| &it.attached)];
        let attached = nearer.into_iter().flatten().find(|it| it.is_present());
        let mut space = attached.unwrap_or(&call.rank.attached).space.borrow_mut();
        if space.send(&self.comm.comm, call.name, &self.memory, to, tag)? {
            return Ok(RawRequest::just_sent(&self.comm.comm, to));
        }
        Class::Buffer.fail(format!(
            "there is no room for {} bytes; give MPI_Buffer_attach a larger buffer",
            self.memory.size()
        ))
    }

    fn block(self, call: &Call<'_>) -> Outcome<Status> {
        let done = self.start(call)?.wait(call.name)?;
        Ok(if self.has_null_peer() { Status::NULL_PEER } else { done.into() })
    }

    #[inline]
    fn issue(self, call: &Call<'_>, result: Ptr<Handle>) -> Outcome {
        result.check()?;
        let (raw, has_null_peer) = (self.start(call)?, self.has_null_peer());
        call.issue(Request::new(Some(self.comm), raw).of_message(has_null_peer), result)
    }

    fn prepare(self, call: &Call<'_>, result: Ptr<Handle>) -> Outcome {
        let has_null_peer = self.has_null_peer();
        let request = Request::persistent(self.comm.clone(), move |call| self.start(call));
        call.issue(request.of_message(has_null_peer), result)
    }
}

impl Call<'_> {
    /// A blocking send. One of a plain buffer needs no [`Transfer`].
    ///
    /// # Safety
    /// The first three `arguments` describe one buffer of the call.
    #[inline(always)]
    unsafe fn send(&self, mode: SendMode, arguments: Arguments) -> Outcome {
        let (start, count, datatype, to, tag, comm) = arguments;
        let comm = self.comm(comm)?;
        if mode != SendMode::Buffered
            && let Some(plain) = self.plain(start, count, datatype)
            && let Some(to) = peer(&comm.comm, to)?
        {
            let send = (plain.bytes(), to, plain_tag(tag)?);
            let synchronous = mode == SendMode::Synchronous;
            return Ok(comm.comm.send_blocking(self.name, send, plain.element, synchronous)?);
        }
        self.send_any(mode, arguments)
    }

    /// # Safety
    /// As for [`Self::send`].
    #[inline(never)]
    unsafe fn send_any(&self, mode: SendMode, arguments: Arguments) -> Outcome {
        Transfer::send(self, mode, arguments)?.block(self).map(drop)
    }

    /// A blocking receive. One into a plain buffer needs no [`Transfer`].
    ///
    /// # Safety
    /// As for [`Self::send`].
    #[inline(always)]
    unsafe fn receive(&self, arguments: Arguments, status: Ptr<Status>) -> Outcome {
        let (start, count, datatype, from, tag, comm) = arguments;
        let comm = self.comm(comm)?;
        if let Some(plain) = self.plain(start, count, datatype)
            && let Some((from, tag)) = pattern(&comm.comm, from, tag)?
        {
            let receive = (plain.bytes_mut(), from, tag);
            let done = comm.comm.receive_blocking(self.name, receive, plain.element);
            return status.report(done.map_err(|error| status.report_failure(error))?);
        }
        self.receive_any(arguments, status)
    }

    /// # Safety
    /// As for [`Self::send`].
    #[inline(never)]
    unsafe fn receive_any(&self, arguments: Arguments, status: Ptr<Status>) -> Outcome {
        let done = Transfer::receive(self, arguments)?.block(self);
        status.report(done.map_err(|error| status.report_failure(error))?)
    }

    /// Sends and receives as one operation (MPI 4.1, section 3.2.7).
    ///
    /// # Safety
    /// `send` and `receive` each begin with one buffer of the call.
    unsafe fn sendrecv(
        &self,
        mode: SendMode,
        send: Arguments,
        receive: Arguments,
        end: End,
    ) -> Outcome {
        let (send, receive) =
            (Transfer::send(self, mode, send)?, Transfer::receive(self, receive)?);
        let (receiving, sending) = if mode == SendMode::Replace {
            // The send must have its copy before the receive can fill the buffer.
            let sending = send.start(self)?;
            (receive.start(self)?, sending)
        } else {
            (receive.start(self)?, send.start(self)?)
        };
        let pair = RawRequest::pair(receiving, sending);
        self.conclude(Request::new(Some(send.comm), pair).of_message(receive.has_null_peer()), end)
    }

    /// Probes; without a `flag` it waits. With a `message`, it is a matched probe
    /// (MPI 4.1, sections 3.8.1 and 3.8.2).
    fn probe(
        &self,
        (source, tag, comm): (i32, i32, Handle),
        flag: Option<Ptr<i32>>,
        message: Option<Ptr<Handle>>,
        status: Ptr<Status>,
    ) -> Outcome {
        let comm = self.comm(comm)?;
        let Some((from, tag)) = pattern(&comm.comm, source, tag)? else {
            flag.map_or(Ok(()), |flag| flag.set(1))?;
            message.map_or(Ok(()), |message| message.set(NO_PROC))?;
            return status.report(Status::NULL_PEER);
        };
        let found = comm.comm.find_message(from, tag, flag.is_none())?;
        flag.map_or(Ok(()), |flag| flag.set(found.is_some().into()))?;
        let Some(found) = found else { return Ok(()) };
        if let Some(message) = message {
            message.check()?;
            let receive = Cell::new(Some(comm.comm.match_message(found, ElementType::of::<u8>())));
            message.set(self.rank.messages.insert(self, Message { comm, receive })?)?;
        }
        status.report(found)
    }

    /// Gives a matched message its buffer (MPI 4.1, section 3.8.3).
    fn receive_matched(&self, handle: Ptr<Handle>, buffer: Memory, end: End) -> Outcome {
        let message = Some(handle.get()?).filter(|&message| message != NO_PROC);
        let message = message.map(|message| self.rank.messages.remove(message)).transpose()?;
        handle.set(Kind::Message.null())?;
        let Some((mut receive, comm)) =
            message.and_then(|it| Some((it.receive.take()?, it.comm.clone())))
        else {
            let request = Request::new(None, RawRequest::complete(self.world()));
            return self.conclude(request.of_message(true), end);
        };
        self.use_handler(comm.handle.get(), comm.handler.get());
        self.claim(&buffer, true)?;
        receive.set_buffer(buffer);
        self.conclude(Request::new(Some(comm), receive).of_message(false), end)
    }
}

/// Declares each mode's blocking, immediate and persistent send beside the other entries.
macro_rules! with_sends {
    ($($mode:ident: $blocking:ident $immediate:ident $persistent:ident;)* => $($others:tt)*) => {
        entries! {
            $(
                fn $blocking(call, buf: Address, n: i64, of: Handle, to: i32, tag: i32, comm: Handle) often {
                    call.send(SendMode::$mode, (buf, n, of, to, tag, comm))
                }

                fn $immediate(
                    call, buf: Address, n: i64, of: Handle, to: i32, tag: i32, comm: Handle,
                    result: Ptr<Handle>,
                ) {
                    Transfer::send(call, SendMode::$mode, (buf, n, of, to, tag, comm))?.issue(call, result)
                }

                fn $persistent(
                    call, buf: Address, n: i64, of: Handle, to: i32, tag: i32, comm: Handle,
                    result: Ptr<Handle>,
                ) {
                    Transfer::send(call, SendMode::$mode, (buf, n, of, to, tag, comm))?.prepare(call, result)
                }
            )*
            $($others)*
        }
    };
}

with_sends! {
    Standard: MPI_Send MPI_Isend MPI_Send_init;
    Standard: MPI_Rsend MPI_Irsend MPI_Rsend_init;
    Synchronous: MPI_Ssend MPI_Issend MPI_Ssend_init;
    Buffered: MPI_Bsend MPI_Ibsend MPI_Bsend_init;
    =>

    fn MPI_Recv(
        call, buf: Address, n: i64, of: Handle, from: i32, tag: i32, comm: Handle,
        status: Ptr<Status>,
    ) often {
        call.receive((buf, n, of, from, tag, comm), status)
    }

    fn MPI_Irecv(
        call, buf: Address, n: i64, of: Handle, from: i32, tag: i32, comm: Handle,
        result: Ptr<Handle>,
    ) {
        Transfer::receive(call, (buf, n, of, from, tag, comm))?.issue(call, result)
    }

    fn MPI_Recv_init(
        call, buf: Address, n: i64, of: Handle, from: i32, tag: i32, comm: Handle,
        result: Ptr<Handle>,
    ) {
        Transfer::receive(call, (buf, n, of, from, tag, comm))?.prepare(call, result)
    }

    fn MPI_Sendrecv(
        call, data: Address, sent: i64, send_type: Handle, to: i32, send_tag: i32,
        buf: Address, n: i64, of: Handle, from: i32, tag: i32, comm: Handle, status: Ptr<Status>,
    ) {
        let send = (data, sent, send_type, to, send_tag, comm);
        call.sendrecv(SendMode::Standard, send, (buf, n, of, from, tag, comm), End::Status(status))
    }

    fn MPI_Isendrecv(
        call, data: Address, sent: i64, send_type: Handle, to: i32, send_tag: i32,
        buf: Address, n: i64, of: Handle, from: i32, tag: i32, comm: Handle, result: Ptr<Handle>,
    ) {
        let send = (data, sent, send_type, to, send_tag, comm);
        call.sendrecv(SendMode::Standard, send, (buf, n, of, from, tag, comm), End::Request(result))
    }

    fn MPI_Sendrecv_replace(
        call, buf: Address, n: i64, of: Handle, to: i32, send_tag: i32, from: i32, tag: i32,
        comm: Handle, status: Ptr<Status>,
    ) {
        let send = (buf, n, of, to, send_tag, comm);
        call.sendrecv(SendMode::Replace, send, (buf, n, of, from, tag, comm), End::Status(status))
    }

    fn MPI_Isendrecv_replace(
        call, buf: Address, n: i64, of: Handle, to: i32, send_tag: i32, from: i32, tag: i32,
        comm: Handle, result: Ptr<Handle>,
    ) {
        let send = (buf, n, of, to, send_tag, comm);
        call.sendrecv(SendMode::Replace, send, (buf, n, of, from, tag, comm), End::Request(result))
    }

    fn MPI_Probe(call, from: i32, tag: i32, comm: Handle, status: Ptr<Status>) {
        call.probe((from, tag, comm), None, None, status)
    }

    fn MPI_Iprobe(call, from: i32, tag: i32, comm: Handle, flag: Ptr<i32>, status: Ptr<Status>) {
        call.probe((from, tag, comm), Some(flag), None, status)
    }

    fn MPI_Mprobe(call, from: i32, tag: i32, comm: Handle, message: Ptr<Handle>, status: Ptr<Status>) {
        call.probe((from, tag, comm), None, Some(message), status)
    }

    fn MPI_Improbe(
        call, from: i32, tag: i32, comm: Handle, flag: Ptr<i32>, message: Ptr<Handle>,
        status: Ptr<Status>,
    ) {
        call.probe((from, tag, comm), Some(flag), Some(message), status)
    }

    fn MPI_Mrecv(call, buf: Address, n: i64, of: Handle, message: Ptr<Handle>, status: Ptr<Status>) {
        call.receive_matched(message, call.memory(buf, n, of)?, End::Status(status))
    }

    fn MPI_Imrecv(call, buf: Address, n: i64, of: Handle, message: Ptr<Handle>, result: Ptr<Handle>) {
        call.receive_matched(message, call.memory(buf, n, of)?, End::Request(result))
    }
}
