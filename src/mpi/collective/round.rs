//! What collective algorithms are written on: messages, hardware and local work, in bytes.
//!
//! An algorithm is one `async fn`. In a blocking call its waits block, so it finishes in one poll.
//! In a non-blocking call they return to the rank, which polls it again from any later wait.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;

use super::byte::{Byte, incoming, outgoing};
use super::pacing::Pacing;
use crate::error::{Error, Result};
use crate::mpi::{
    CallSignature, Comm, RawRequest, RecvBuffer, Reduction, RequestKind, SendBuffer, SendMode, Work,
};
use crate::network::{Join, Offload, Payload, Team};
use crate::node::DataCosts;
use crate::protocol::{ElementType, Envelope};
use crate::sim::{Duration, RequestId, WorldRank, hashed_random};

/// One rank's part in one collective call.
#[derive(Clone, Copy)]
pub(crate) struct Round<'c> {
    comm: &'c Comm,
    call: &'static str,
    sequence: u64,
    blocking: bool,
    /// If it is paced, the round before it is that of its barrier.
    pub(super) pacing: Pacing,
    /// The type that its messages declare, so that ranks which disagree on it get an error.
    element: &'static ElementType,
    /// The ranks that take part in this phase of it, unless all do.
    part: Option<&'c Part<'c>>,
}

/// Some of a communicator's ranks, which an algorithm sees as if they were all, numbered from 0.
pub(super) struct Part<'a> {
    pub level: Level,
    ranks: &'a [u32],
    /// The caller's place among them.
    own: usize,
    /// A place, and the rank that has it instead of the one in `ranks`.
    replaced: Option<(usize, usize)>,
}

/// Which ranks a [`Part`] has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Level {
    /// Those of one node.
    Node,
    /// One of each node.
    Leaders,
}

impl<'a> Part<'a> {
    pub(super) fn new(level: Level, ranks: &'a [u32], own: usize) -> Self {
        Self { level, ranks, own, replaced: None }
    }

    pub(super) fn replacing(self, place: usize, rank: usize) -> Self {
        Self { replaced: Some((place, rank)), ..self }
    }

    pub(super) fn ranks(&self) -> &'a [u32] {
        self.ranks
    }

    fn rank_at(&self, place: usize) -> usize {
        match self.replaced {
            Some((replaced, rank)) if replaced == place => rank,
            _ => self.ranks[place] as usize,
        }
    }
}

/// Sends and receives of one round that are under way together.
pub(super) struct Batch<'a> {
    round: Round<'a>,
    /// In the order of starting, each with its length.
    requests: VecDeque<(RawRequest<'a>, usize)>,
}

impl Comm {
    /// Starts a blocking collective of the library's own.
    #[inline]
    pub(in crate::mpi) fn round(&self, call: &'static str) -> Round<'_> {
        self.declare(call, CallSignature::default);
        Round::new(self, call, true, &self.sequence)
    }

    /// Runs an algorithm whose rounds are blocking.
    #[inline]
    pub(in crate::mpi) fn block_on<T>(&self, steps: impl Future<Output = T>) -> T {
        match pin!(steps).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a blocking round waits within its poll"),
        }
    }
}

impl<'c> Round<'c> {
    /// A round on bytes, which takes the next number of `sequence`.
    #[inline]
    pub(in crate::mpi) fn new(
        comm: &'c Comm,
        call: &'static str,
        blocking: bool,
        sequence: &Cell<u64>,
    ) -> Self {
        let sequence = sequence.replace(sequence.get() + 1);
        Self {
            comm,
            call,
            sequence,
            blocking,
            pacing: Pacing::None,
            element: ElementType::of::<u8>(),
            part: None,
        }
    }

    /// The round that was taken just before this one.
    pub(super) fn previous(self) -> Self {
        Self { sequence: self.sequence - 1, ..self }
    }

    /// This round, for messages of type `element`.
    #[inline]
    pub(super) fn of(self, element: &'static ElementType) -> Self {
        Self { element, ..self }
    }

    /// This round, for messages of `T`s.
    #[inline]
    pub(super) fn typed<T: 'static>(self) -> Self {
        self.of(ElementType::of::<T>())
    }

    /// This round among the caller's group of an intercommunicator.
    pub(super) fn in_local_group(self) -> Self {
        Self { comm: self.comm.local.as_deref().unwrap_or(self.comm), ..self }
    }

    /// This round among some of its ranks. Phases need no tags of their own, since two ranks go
    /// through them in one order and their messages do not overtake.
    pub(super) fn among<'p>(self, part: &'p Part<'p>) -> Round<'p>
    where
        'c: 'p,
    {
        let Self { comm, call, sequence, blocking, pacing, element, .. } = self;
        Round { comm, call, sequence, blocking, pacing, element, part: Some(part) }
    }

    pub(super) fn level(&self) -> Option<Level> {
        self.part.map(|part| part.level)
    }

    /// The communicator's number for one of the round's ranks.
    #[inline]
    fn in_comm(&self, rank: usize) -> usize {
        self.part.map_or(rank, |part| part.rank_at(rank))
    }

    /// Refuses an intercommunicator.
    pub(super) fn check_intra(&self) -> Result<()> {
        self.comm.check_intra(self.call)
    }

    pub(in crate::mpi) fn comm(&self) -> &'c Comm {
        self.comm
    }

    pub(super) fn name(&self) -> &'static str {
        self.call
    }

    pub(in crate::mpi) fn rank(&self) -> usize {
        self.part.map_or(self.comm.rank(), |part| part.own)
    }

    pub(in crate::mpi) fn size(&self) -> usize {
        self.part.map_or(self.comm.size(), |part| part.ranks.len())
    }

    /// How many collectives came before this one on its communicator.
    pub(in crate::mpi) fn sequence(&self) -> u64 {
        self.sequence
    }

    pub(super) fn is_blocking(&self) -> bool {
        self.blocking
    }

    pub(super) fn element_size(&self) -> usize {
        self.element.size
    }
}

/// What a rank does between messages. It counts as time spent communicating.
impl Round<'_> {
    pub(in crate::mpi) fn charge(&self, work: Work) {
        self.comm.process.endpoint().overhead(work.time(&self.comm.process));
    }

    /// Charges one of the costs that only the clusters' libraries have.
    #[inline]
    pub(super) fn charge_library(&self, cost: impl FnOnce(&DataCosts) -> Duration) {
        if let Some(data) = &self.comm.costs().data {
            self.comm.process.endpoint().overhead(cost(data));
        }
    }

    pub(super) fn charge_copy(&self, bytes: usize) {
        self.comm.process.charge_copy(bytes);
    }

    pub(super) fn copy<B: Byte>(&self, from: &[B], to: &mut [B]) {
        self.charge_copy(from.len());
        to.copy_from_slice(from);
    }

    /// Sets `left` to `left` combined with `right`.
    pub(super) fn fold<B: Byte>(&self, op: &Reduction<'_>, left: &mut [B], right: &[B]) {
        self.comm.process.charge_reduction(left.len() / op.width(), left.len());
        if let Some((left, right)) = B::real_mut(left).zip(B::real(right)) {
            op.fold(left, right);
        }
    }

    /// Combines what came `from` another rank into `own`, lower ranks first, and may overwrite
    /// `theirs`. Partners run the same code on the same operands, so even their NaNs are equal.
    pub(super) fn merge<B: Byte>(
        &self,
        op: &Reduction<'_>,
        own: &mut [B],
        theirs: &mut [B],
        from: usize,
    ) {
        if self.rank() < from {
            self.fold(op, own, theirs);
        } else {
            self.fold(op, theirs, own);
            own.copy_from_slice(theirs);
        }
    }
}

/// Messages. Unlike a point-to-point message, each must fill its buffer (MPI 4.1, section 6.1).
impl<'c> Round<'c> {
    pub(super) async fn send<B: Byte>(&self, data: &[B], to: usize) -> Result<()> {
        self.finish(self.start_send(outgoing(data, self.element), to)?).await.map(drop)
    }

    pub(super) async fn recv<B: Byte>(&self, buffer: &mut [B], from: usize) -> Result<()> {
        let length = buffer.len();
        let mut receive = self.post_receive(incoming(buffer, self.element), from);
        self.wait(receive.id().into_iter()).await?;
        self.finish_exact(&mut receive, length).map(drop)
    }

    pub(super) async fn exchange<B: Byte>(
        &self,
        data: &[B],
        to: usize,
        buffer: &mut [B],
        from: usize,
    ) -> Result<()> {
        let length = buffer.len();
        let mut receive = self.post_receive(incoming(buffer, self.element), from);
        let mut send = self.start_send(outgoing(data, self.element), to)?;
        self.wait(send.id().into_iter().chain(receive.id())).await?;
        send.finish()?;
        self.finish_exact(&mut receive, length).map(drop)
    }

    /// Any number of sends and receives at once, for a user's algorithm. That could leak the
    /// future, so the protocol borrows no buffer: the host copies the data, which takes no virtual
    /// time.
    pub(super) async fn exchange_copies(
        &self,
        sends: &[(&[u8], usize)],
        receives: &mut [(&mut [u8], usize)],
    ) -> Result<()> {
        let post =
            |&(_, from): &(_, usize)| self.post_receive(RecvBuffer::unbounded(self.element), from);
        let mut posted: Vec<_> = receives.iter().map(post).collect();
        let start = |&(data, to): &(&[u8], usize)| {
            self.start_send(SendBuffer::shared(Payload::copy(data), self.element), to)
        };
        let mut started = sends.iter().map(start).collect::<Result<Vec<_>>>()?;
        self.wait(started.iter().chain(&posted).filter_map(RawRequest::id)).await?;
        started.iter_mut().try_for_each(|send| send.finish().map(drop))?;
        for (receive, (buffer, _)) in posted.iter_mut().zip(receives) {
            let data = self.finish_exact(receive, buffer.len())?;
            buffer.copy_from_slice(&data.unwrap_or_default());
        }
        Ok(())
    }

    /// Sends bytes that the receiver shares on the host. They cross the network all the same.
    pub(super) async fn send_shared(&self, data: Bytes, to: usize) -> Result<()> {
        let send = self.start_send(SendBuffer::shared(data.into(), self.element), to)?;
        self.finish(send).await.map(drop)
    }

    /// Receives a message of any length.
    pub(super) async fn recv_shared(&self, from: usize) -> Result<Bytes> {
        let receive = self.post_receive(RecvBuffer::unbounded(self.element), from);
        self.finish(receive).await.map(Bytes::from)
    }

    pub(super) fn batch<'a>(&self) -> Batch<'a>
    where
        'c: 'a,
    {
        Batch { round: *self, requests: VecDeque::new() }
    }

    /// Hands the collective to the hardware, at most once a round for each kind of `offload`.
    /// [`Self::finish`] gives its result.
    #[inline(always)]
    pub(super) fn offload(
        &self,
        offload: Offload,
        length: usize,
        data: Payload,
    ) -> RawRequest<'static> {
        let comm = self.comm;
        let id = comm.process.endpoint().join_collective(Join {
            team: comm.team.id,
            // A multicast follows a barrier of its own round.
            sequence: 2 * self.sequence + u64::from(matches!(offload, Offload::Multicast { .. })),
            member: comm.world_rank(),
            offload,
            length,
            element: (self.element.name)(),
            data,
            request: RequestId::default(),
        });
        RawRequest::new(&comm.process, id)
    }

    /// Finds hardware for the collectives of these groups.
    pub(in crate::mpi) async fn form_teams(
        &self,
        groups: Vec<Arc<[WorldRank]>>,
    ) -> Result<Vec<Team>> {
        let process = &self.comm.process;
        let id = process.endpoint().form_teams(groups);
        let mut request = RawRequest::new(process, id);
        self.wait([id].into_iter()).await?;
        let teams = process.endpoint().take_teams(id);
        request.finish().map(|_| teams)
    }

    #[inline]
    fn start_send<'a>(&self, buffer: SendBuffer<'a>, to: usize) -> Result<RawRequest<'a>> {
        let envelope = self.envelope(self.comm.rank());
        self.charge_library(|costs| costs.collective_send);
        self.comm.start_send(envelope, buffer, self.in_comm(to), SendMode::Standard)
    }

    #[inline]
    fn post_receive<'a>(&self, buffer: RecvBuffer<'a>, from: usize) -> RawRequest<'a> {
        self.comm.post_receive(self.envelope(self.in_comm(from)), buffer)
    }

    /// Collectives must match no point-to-point message (MPI 4.1, section 6.1), so they have a
    /// context of their own. The call's name goes into it, so that two different collectives never
    /// match, and so does the upper half of the sequence, which tells persistent ones apart.
    #[inline]
    fn envelope(&self, source: usize) -> Envelope {
        let name =
            self.call.bytes().fold(0, |word: u64, letter| word.rotate_left(5) ^ u64::from(letter));
        let tag = -1 - (self.sequence % i32::MAX as u64) as i32;
        let context = hashed_random(self.comm.context, [name.wrapping_add(self.sequence >> 32)]);
        Envelope { context, source: source as u32, tag }
    }

    #[inline]
    async fn wait(&self, ids: impl Iterator<Item = RequestId> + Clone) -> Result<()> {
        let process = &self.comm.process;
        if self.blocking {
            return process.wait_all(self.call, ids);
        }
        poll_fn(|_| process.poll_all(self.call, ids.clone())).await
    }

    /// Waits for a request, and gives the data that has come for it.
    #[inline]
    pub(super) async fn finish(&self, mut request: RawRequest<'_>) -> Result<Payload> {
        if let Some(id) = request.id() {
            self.wait(std::iter::once(id)).await?;
        }
        Ok(request.finish()?.data.unwrap_or_default())
    }

    /// [`Self::finish`] in a blocking round, which needs no future for it.
    #[inline(always)]
    pub(super) fn finish_now(&self, mut request: RawRequest<'_>) -> Result<Payload> {
        debug_assert!(self.blocking);
        Ok(request.wait(self.call)?.data.unwrap_or_default())
    }

    /// Ends a request that has been waited for. A receive must have got just `length` bytes.
    #[inline]
    fn finish_exact(&self, request: &mut RawRequest<'_>, length: usize) -> Result<Option<Payload>> {
        match request.finish() {
            Ok(done) if done.kind != RequestKind::Receive => Ok(done.data),
            Ok(done) if done.status.bytes() == length => {
                self.charge_library(|costs| costs.collective_receive);
                Ok(done.data)
            }
            Ok(done) => {
                let (status, size) = (done.status, done.status.element_size());
                Err(self.mismatch(status.source(), status.bytes() / size, length / size))
            }
            Err(Error::Truncated { from, sent, capacity, .. }) => {
                Err(self.mismatch(from, sent, capacity))
            }
            Err(other) => Err(other),
        }
    }

    #[cold]
    fn mismatch(&self, from: usize, sent: usize, expected: usize) -> Error {
        // The C interface moves every datatype as bytes.
        let unit = if self.call.starts_with("MPI_") { "bytes" } else { "elements" };
        let (call, rank) = (self.call, self.comm.rank());
        Error::CollectiveMismatch(format!(
            "in {call}, rank {from} sent rank {rank} {sent} {unit}, not {expected}"
        ))
    }
}

impl<'a> Batch<'a> {
    #[inline]
    pub(super) fn send<B: Byte>(&mut self, data: &'a [B], to: usize) -> Result<()> {
        let send = self.round.start_send(outgoing(data, self.round.element), to)?;
        self.requests.push_back((send, data.len()));
        Ok(())
    }

    #[inline]
    pub(super) fn recv<B: Byte>(&mut self, buffer: &'a mut [B], from: usize) {
        let length = buffer.len();
        let receive = self.round.post_receive(incoming(buffer, self.round.element), from);
        self.requests.push_back((receive, length));
    }

    /// How many sends and receives have been added, and not finished.
    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    /// Waits for the `count` that were added first.
    pub(super) async fn finish_oldest(&mut self, count: usize) -> Result<()> {
        let count = count.min(self.requests.len());
        self.round.wait(self.requests.range(..count).filter_map(|it| it.0.id())).await?;
        let mut oldest = self.requests.drain(..count);
        oldest.try_for_each(|(mut it, length)| self.round.finish_exact(&mut it, length).map(drop))
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        self.finish_oldest(usize::MAX).await
    }
}
