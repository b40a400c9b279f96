//! Calls that take and give one value, where the others fill a slice.

use std::slice;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::{decode, encode, nothing};
use crate::error::{Error, Result};
use crate::mpi::{
    Comm, Completion, Element, Operation, RawRequest, RecvBuffer, SendBuffer, SendMode, Source,
    Status, Tag,
};
use crate::protocol::ElementType;

/// The type of a value's message, which no receive of a slice takes.
static ENCODED: ElementType = ElementType { size: 1, name: || "serde value", signature: &[] };

/// # Values
///
/// These move anything that serde can write, such as a number, a `bool`, a `String` or an enum. It
/// travels as MessagePack, with the names of its fields, and each side pays for a copy of that. So
/// send bulk data as slices.
///
/// Both sides must use one type, but what is borrowed can be received as owned: a `&str` as a
/// `String`, or a slice as a `Vec`. A value's `serialize` may be called twice.
impl Comm {
    /// Sends a value to a rank, or to `None`, as [`send`](Self::send) does a slice.
    ///
    /// ```
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// enum Order { Solve { file: String, is_last: bool }, Stop }
    ///
    /// let order = Order::Solve { file: "wing.mesh".into(), is_last: true };
    /// "bgl:2x1x1".parse::<midplane::Machine>()?.run(|world| {
    ///     if world.rank() == 0 {
    ///         return world.send_value(&order, 1, 0);
    ///     }
    ///     let (received, _status) = world.recv_value::<Order>(0, 0)?;
    ///     assert_eq!(received, order);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `send`; and if the value has a `Some(None)` or a `Some(())` in it, which the format
    /// cannot tell from `None`.
    #[track_caller]
    pub fn send_value<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<()> {
        let (call, _entered) = ("send_value", self.enter("send_value"));
        let bytes = self.encode(call, value)?;
        self.start_encoded(call, bytes, to.into(), tag)?.wait(call).map(drop)
    }

    /// Receives a value. An `Option<T>` takes a `T` too, and is `None` if `from` is.
    ///
    /// # Errors
    /// If the message is no value, or was sent as another type.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let (call, _entered) = ("recv_value", self.enter("recv_value"));
        let mut receive = self.post_encoded(call, from.into(), tag.into())?;
        self.received(call, receive.wait(call)?)
    }

    /// Sends a value and receives one at once, as [`sendrecv`](Self::sendrecv) does slices.
    #[track_caller]
    pub fn sendrecv_value<T: Serialize + ?Sized, U: DeserializeOwned>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<(U, Status)> {
        let (call, _entered) = ("sendrecv_value", self.enter("sendrecv_value"));
        let (bytes, to) = (self.encode(call, value)?, to.into());
        // A receive takes its message with it, so it must not be posted if the send will fail.
        self.pattern(call, to.unwrap_or(0).into(), send_tag.into())?;
        let receive = self.post_encoded(call, from.into(), recv_tag.into())?;
        let send = self.start_encoded(call, bytes, to, send_tag)?;
        self.received(call, RawRequest::pair(receive, send).wait(call)?)
    }

    /// Gives every rank the root's value. The other ranks pass `None`.
    ///
    /// ```
    /// let run = "bgl:3x1x1".parse::<midplane::Machine>()?.run(|world| {
    ///     let name = world.bcast_value((world.rank() == 0).then(|| "wing".to_owned()), 0)?;
    ///     world.allgather_value(&format!("{name}.{}", world.rank()))
    /// })?;
    /// assert_eq!(run.results()[2], ["wing.0", "wing.1", "wing.2"]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn bcast_value<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        let (call, _entered) = ("bcast_value", self.enter("bcast_value"));
        self.check_root(call, root)?;
        let mut bytes = match value {
            _ if self.rank() != root => Vec::new(),
            Some(value) => self.encode(call, &value)?,
            None => {
                let problem = "the root has no value to send; pass `Some` there".into();
                return Err(Error::InvalidArgument { call, problem });
            }
        };
        let mut length = [bytes.len()];
        self.bcast(&mut length, root)?;
        bytes.resize(length[0], 0);
        self.bcast(&mut bytes, root)?;
        self.decode(call, &bytes, root)
    }

    /// Gives the root every rank's value, in rank order, and the others `None`.
    #[track_caller]
    pub fn gather_value<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let (call, _entered) = ("gather_value", self.enter("gather_value"));
        self.check_root(call, root)?;
        let (own, is_root) = (self.encode(call, value)?, self.rank() == root);
        let mut lengths = vec![0; if is_root { self.size() } else { 0 }];
        self.gather(&[own.len()], &mut lengths, root)?;
        let mut all = vec![0; lengths.iter().sum()];
        self.gatherv(&own, &mut all, &lengths, root)?;
        is_root.then(|| self.decode_each(call, &all, &lengths)).transpose()
    }

    /// Gives every rank every rank's value, in rank order.
    #[track_caller]
    pub fn allgather_value<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let (call, _entered) = ("allgather_value", self.enter("allgather_value"));
        let (own, mut lengths) = (self.encode(call, value)?, vec![0; self.size()]);
        self.allgather(&[own.len()], &mut lengths)?;
        let mut all = vec![0; lengths.iter().sum()];
        self.allgatherv(&own, &mut all, &lengths)?;
        self.decode_each(call, &all, &lengths)
    }

    /// Gives rank `r` the root's `values[r]`. The others' `values` are ignored.
    #[track_caller]
    pub fn scatter_value<T: Serialize + DeserializeOwned>(
        &self,
        values: &[T],
        root: usize,
    ) -> Result<T> {
        let (call, _entered) = ("scatter_value", self.enter("scatter_value"));
        self.check_root(call, root)?;
        let (mut all, mut lengths) = (Vec::new(), Vec::new());
        if self.rank() == root {
            let (count, size) = (values.len(), self.size());
            if count != size {
                let problem = format!("there are {count} values for {size} ranks; give one each");
                return Err(Error::InvalidCount { call, problem });
            }
            for value in values {
                let start = all.len();
                encode(call, value, &mut all)?;
                lengths.push(all.len() - start);
            }
            self.process.charge_copy(all.len());
        }
        let mut length = [0];
        self.scatter(&lengths, &mut length, root)?;
        let mut own = vec![0; length[0]];
        self.scatterv(&all, &lengths, &mut own, root)?;
        self.decode(call, &own, root)
    }

    fn encode<T: Serialize + ?Sized>(&self, call: &'static str, value: &T) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        encode(call, value, &mut bytes)?;
        self.process.charge_copy(bytes.len());
        Ok(bytes)
    }

    fn decode<T: DeserializeOwned>(
        &self,
        call: &'static str,
        bytes: &[u8],
        from: usize,
    ) -> Result<T> {
        self.process.charge_copy(bytes.len());
        decode(call, bytes, from)
    }

    fn decode_each<T: DeserializeOwned>(
        &self,
        call: &'static str,
        mut all: &[u8],
        lengths: &[usize],
    ) -> Result<Vec<T>> {
        let each = lengths.iter().enumerate().map(|(rank, &length)| {
            let bytes = all.split_off(..length).expect("the lengths add up to the whole");
            self.decode(call, bytes, rank)
        });
        each.collect()
    }

    fn received<T: DeserializeOwned>(
        &self,
        call: &'static str,
        Completion { data, status, .. }: Completion,
    ) -> Result<(T, Status)> {
        let value = match status {
            Status::NULL => nothing().ok_or_else(|| {
                let problem = "there is no rank to receive from; receive an `Option` there".into();
                Error::InvalidArgument { call, problem }
            }),
            _ => self.decode(call, &data.unwrap_or_default(), status.source()),
        };
        Ok((value?, status))
    }

    fn start_encoded(
        &self,
        call: &'static str,
        bytes: Vec<u8>,
        to: Option<usize>,
        tag: i32,
    ) -> Result<RawRequest<'static>> {
        let buffer = SendBuffer::shared(bytes.into(), &ENCODED);
        Ok(self.start_send_to(call, buffer, (to, tag), SendMode::Standard)?.0)
    }

    fn post_encoded(
        &self,
        call: &'static str,
        from: Source,
        tag: Tag,
    ) -> Result<RawRequest<'static>> {
        self.start_receive(call, RecvBuffer::unbounded(&ENCODED), from, tag)
    }
}

/// # Reductions of one element
///
/// Each is the call of the same name on a slice of one. For a `bool`, see [`any`](Self::any) and
/// [`all`](Self::all).
impl Comm {
    /// Gives every rank all ranks' values, combined.
    ///
    /// ```
    /// use midplane::{Machine, Op};
    ///
    /// let machine: Machine = "bgl:4x1x1".parse()?;
    /// let run = machine.run(|world| world.allreduce_value(world.rank(), Op::Sum))?;
    /// assert_eq!(run.results(), [6; 4]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn allreduce_value<T: Element>(&self, mut value: T, op: impl Operation<T>) -> Result<T> {
        self.allreduce(slice::from_mut(&mut value), op).map(|()| value)
    }

    /// Gives the root all ranks' values, combined, and the others `None`.
    #[track_caller]
    pub fn reduce_value<T: Element>(
        &self,
        mut value: T,
        op: impl Operation<T>,
        root: usize,
    ) -> Result<Option<T>> {
        self.reduce(slice::from_mut(&mut value), op, root)?;
        Ok((self.rank() == root).then_some(value))
    }
}
