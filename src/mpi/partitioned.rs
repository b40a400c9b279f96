//! Partitioned sends and receives (MPI 4.1, chapter 4).
//!
//! Each of the sender's partitions is an ordinary message, which leaves when the program says that
//! it is ready. So it takes the time of any message of its size, and overlaps what the sender still
//! computes. The receiver may divide its buffer otherwise. It learns the sender's [`Layout`] from
//! one more message, at the first start, and then posts a receive for each of those partitions.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::creation::salt;
use super::{Comm, Memory, RawRequest, RecvBuffer, SendBuffer, SendMode};
use crate::error::{Error, Result};
use crate::network::Payload;
use crate::protocol::{ElementType, Envelope};
use crate::sim::hashed_random;

/// How many partitioned operations a rank has made on one communicator, by direction, peer and
/// tag. Sends and receives pair up in the order of their making (MPI 4.1, section 4.2.3), and have
/// no wildcards, so both sides arrive at the same number with no message.
#[derive(Default)]
pub(crate) struct Pairings(RefCell<FxHashMap<(bool, usize, i32), u64>>);

/// A buffer of `count` partitions of one size.
pub(crate) struct Partitions {
    pub whole: Memory,
    pub count: usize,
    /// Each of them, unless they are equal parts of the whole's count.
    pub listed: Option<Vec<Memory>>,
}

impl Partitions {
    fn get(&self, index: usize) -> Memory {
        let each = self.whole.count() / self.count;
        self.listed
            .as_ref()
            .map_or_else(|| self.whole.part(index * each, each), |all| all[index].clone())
    }
}

/// The messages between one send and its receive, which nothing else can match.
struct Channel {
    comm: Rc<Comm>,
    peer: usize,
    /// The envelope of the layout's message.
    envelope: Envelope,
}

/// How the sender has divided its buffer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Layout {
    partitions: usize,
    bytes_each: usize,
}

impl Channel {
    fn new(comm: &Rc<Comm>, pairings: &Pairings, key: (bool, usize, i32)) -> Self {
        let (sends, peer, tag) = key;
        let number = *pairings.0.borrow_mut().entry(key).and_modify(|it| *it += 1).or_default();
        let context = hashed_random(comm.context, [salt::PARTITIONED, number]);
        let source = if sends { comm.rank } else { peer } as u32;
        Self { comm: comm.clone(), peer, envelope: Envelope { context, source, tag } }
    }

    /// The envelope of one of the sender's partitions. Messages with one envelope keep their order,
    /// so a later start's cannot be taken for an earlier one's.
    fn envelope_of(&self, partition: usize) -> Envelope {
        let context = hashed_random(self.envelope.context, [partition as u64]);
        Envelope { context, ..self.envelope }
    }
}

/// The sender's side. MPI 4.1, section 4.2.
pub(crate) struct PartitionedSend {
    channel: Channel,
    buffer: Partitions,
    has_sent_layout: Cell<bool>,
    /// For each partition, whether it has been sent since the last start.
    is_ready: RefCell<Vec<bool>>,
    unready: Cell<usize>,
    sends: RefCell<Vec<RawRequest<'static>>>,
}

impl PartitionedSend {
    pub(crate) fn new(
        comm: &Rc<Comm>,
        pairings: &Pairings,
        (to, tag): (usize, i32),
        buffer: Partitions,
    ) -> Self {
        let (has_sent_layout, unready, sends) = Default::default();
        let channel = Channel::new(comm, pairings, (true, to, tag));
        let is_ready = vec![false; buffer.count].into();
        Self { channel, buffer, has_sent_layout, is_ready, unready, sends }
    }

    /// Begins a round, in which no partition is ready yet.
    pub(crate) fn start(&self) -> Result<()> {
        let partitions = self.buffer.count;
        self.is_ready.borrow_mut().fill(false);
        self.unready.set(partitions);
        if !self.has_sent_layout.replace(true) {
            let layout =
                Layout { partitions, bytes_each: self.buffer.whole.size() / partitions.max(1) };
            let data = Payload::copy(bytemuck::bytes_of(&layout));
            self.send(self.channel.envelope, SendBuffer::shared(data, ElementType::of::<u8>()))?;
        }
        Ok(())
    }

    /// Sends a partition, and gives its memory.
    pub(crate) fn mark_ready(&self, call: &'static str, partition: usize) -> Result<Memory> {
        if std::mem::replace(&mut self.is_ready.borrow_mut()[partition], true) {
            let problem = format!("partition {partition} is ready already; mark it once a start");
            return Err(Error::InvalidArgument { call, problem });
        }
        self.unready.set(self.unready.get() - 1);
        let part = self.buffer.get(partition);
        self.send(self.channel.envelope_of(partition), SendBuffer::memory(&part))?;
        Ok(part)
    }

    fn send(&self, envelope: Envelope, data: SendBuffer<'static>) -> Result<()> {
        let Channel { comm, peer, .. } = &self.channel;
        let send = comm.start_send(envelope, data, *peer, SendMode::Standard)?;
        self.sends.borrow_mut().extend(send.id().is_some().then_some(send));
        Ok(())
    }

    pub(crate) fn has_unready(&self) -> bool {
        self.unready.get() > 0
    }

    /// Once all partitions are ready: a request that completes when they have all left.
    pub(crate) fn completion(&self, call: &'static str) -> RawRequest<'static> {
        let sends = self.sends.take();
        RawRequest::task(&self.channel.comm, async move {
            for mut send in sends {
                send.wait_in_task(call).await?;
            }
            Ok(())
        })
    }
}

/// The receiver's side. MPI 4.1, section 4.2.
pub(crate) struct PartitionedReceive {
    channel: Channel,
    buffer: Partitions,
    /// The sender's, once its message has come.
    layout: Cell<Option<Layout>>,
    /// This round's receive for each of the sender's partitions.
    receives: RefCell<Vec<RawRequest<'static>>>,
    /// What has come, if the sender's partitions cannot be received in place.
    staged: RefCell<Option<Staged>>,
}

/// The packed bytes of a round whose messages end inside values of the receiver's datatype.
struct Staged {
    bytes: Vec<u8>,
    /// For each of the receiver's partitions, whether it has been copied to the buffer.
    is_unpacked: Vec<bool>,
}

impl PartitionedReceive {
    pub(crate) fn new(
        comm: &Rc<Comm>,
        pairings: &Pairings,
        (from, tag): (usize, i32),
        buffer: Partitions,
    ) -> Self {
        let (layout, receives, staged) = Default::default();
        let channel = Channel::new(comm, pairings, (false, from, tag));
        Self { channel, buffer, layout, receives, staged }
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.buffer.whole
    }

    /// The source and the tag.
    pub(crate) fn envelope(&self) -> (usize, i32) {
        (self.channel.peer, self.channel.envelope.tag)
    }

    /// Begins a round. Its request completes when all partitions have come, and counts their bytes.
    pub(crate) fn start(self: &Rc<Self>, call: &'static str) -> RawRequest<'static> {
        let this = self.clone();
        RawRequest::counting_task(&self.channel.comm, async move { this.receive(call).await })
    }

    async fn receive(&self, call: &'static str) -> Result<usize> {
        let Channel { comm, envelope, .. } = &self.channel;
        let layout = match self.layout.get() {
            Some(layout) => layout,
            None => {
                let room = RecvBuffer::unbounded(ElementType::of::<u8>());
                let done = comm.post_receive(*envelope, room).wait_in_task(call).await?;
                bytemuck::pod_read_unaligned(&done.data.unwrap_or_default())
            }
        };
        self.layout.set(Some(layout));
        self.post(layout);
        for index in 0..layout.partitions {
            // `has_arrived` may finish it between two polls.
            let open = || self.receives.borrow()[index].id();
            poll_fn(|_| comm.process.poll_all(call, open().into_iter())).await?;
            self.finish(layout, index)?;
        }
        (0..self.buffer.count).for_each(|partition| self.unpack(partition));
        self.staged.take();
        let (sent, capacity) = (layout.partitions * layout.bytes_each, self.buffer.whole.size());
        let (from, tag) = self.envelope();
        if sent > capacity { Err(Error::Truncated { from, tag, sent, capacity }) } else { Ok(sent) }
    }

    /// Posts the receives of a round. They take all messages, even if those do not fit the buffer,
    /// so that the sender is not left waiting.
    fn post(&self, Layout { partitions, bytes_each }: Layout) {
        let (datatype, sent) = (self.buffer.whole.datatype(), partitions * bytes_each);
        let is_in_place =
            sent <= self.buffer.whole.size() && bytes_each.is_multiple_of(datatype.size());
        let each = bytes_each.checked_div(datatype.size()).unwrap_or(0);
        let receive = |index| {
            let room = match is_in_place {
                true => RecvBuffer::memory(self.buffer.whole.part(index * each, each)),
                false => RecvBuffer::unbounded(datatype.element()),
            };
            self.channel.comm.post_receive(self.channel.envelope_of(index), room)
        };
        self.receives.replace((0..partitions).map(receive).collect());
        let staged =
            || Staged { bytes: vec![0; sent], is_unpacked: vec![false; self.buffer.count] };
        self.staged.replace((!is_in_place).then(staged));
    }

    /// Ends the receive of one of the sender's partitions, which has been waited for.
    fn finish(&self, layout: Layout, index: usize) -> Result<()> {
        let data = self.receives.borrow_mut()[index].finish()?.data;
        if let (Some(data), Some(staged)) = (data, &mut *self.staged.borrow_mut()) {
            staged.bytes[index * layout.bytes_each..][..data.len()].copy_from_slice(&data);
        }
        Ok(())
    }

    /// Where one of the receiver's partitions lies among the packed bytes, of which `sent` come.
    fn bytes_of(&self, partition: usize, sent: usize) -> Range<usize> {
        let each = self.buffer.whole.size() / self.buffer.count;
        (partition * each).min(sent)..((partition + 1) * each).min(sent)
    }

    /// Copies one of the receiver's partitions to the buffer, if it was staged. All of it has come.
    fn unpack(&self, partition: usize) {
        if let Some(Staged { bytes, is_unpacked }) = &mut *self.staged.borrow_mut()
            && !std::mem::replace(&mut is_unpacked[partition], true)
        {
            let packed = &bytes[self.bytes_of(partition, bytes.len())];
            self.channel.comm.process.charge_copy(packed.len());
            self.buffer.get(partition).unpack(packed);
        }
    }

    /// Whether one of the receiver's partitions is in the buffer, in a round that has been started.
    /// It costs a poll. MPI 4.1, section 4.2.2.
    pub(crate) fn has_arrived(&self, call: &'static str, partition: usize) -> Result<bool> {
        let process = &self.channel.comm.process;
        process.poll(call)?;
        let Some(layout) = self.layout.get() else { return Ok(false) };
        let (shares, each) = match layout.bytes_each {
            // Empty partitions must be marked ready too, so they count as equal parts of a whole.
            0 => (
                partition * layout.partitions..(partition + 1) * layout.partitions,
                self.buffer.count,
            ),
            each => (self.bytes_of(partition, layout.partitions * each), each),
        };
        let messages = shares.start / each..shares.end.div_ceil(each);
        if !self.receives.borrow()[messages.clone()].iter().all(RawRequest::is_done) {
            return Ok(false);
        }
        for index in messages {
            let open = self.receives.borrow()[index].id();
            if let Some(id) = open {
                process.endpoint().wait_all(call, std::iter::once(id))?;
                self.finish(layout, index)?;
            }
        }
        self.unpack(partition);
        Ok(true)
    }
}
