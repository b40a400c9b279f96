//! Partitioned requests (MPI 4.1, chapter 4).

use std::rc::Rc;

use super::{Origin, Request, Starter};
use crate::abi::call::{Call, entries};
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::{Handle, Kind};
use crate::abi::point_to_point::{plain_tag, rank_or_null};
use crate::abi::pointers::{Address, Ptr, count};
use crate::abi::status::Status;
use crate::mpi::{PartitionedReceive, PartitionedSend, Partitions, RawRequest};

pub(super) struct Partitioned {
    partitions: usize,
    side: Side,
}

/// The operation is absent if the peer is `MPI_PROC_NULL`.
enum Side {
    Send(Option<PartitionedSend>),
    Receive(Option<Rc<PartitionedReceive>>),
}

/// The buffer, the number of partitions, the count of each, and the datatype.
type Buffer = (Address, i32, i64, Handle);

impl Partitioned {
    pub(super) fn has_unready(&self) -> bool {
        matches!(&self.side, Side::Send(Some(send)) if send.has_unready())
    }

    fn check_partition(&self, given: i32) -> Outcome<usize> {
        let (all, index) = (self.partitions, usize::try_from(given).ok());
        let refuse =
            || Class::Arg.error(format!("there is no partition {given} among these {all}"));
        index.filter(|&index| index < all).ok_or_else(refuse)
    }
}

impl Starter for Partitioned {
    fn start(&self, call: &Call<'_>) -> Outcome<RawRequest<'static>> {
        match &self.side {
            // Its request is replaced when the last partition is ready.
            Side::Send(Some(send)) => send.start()?,
            Side::Receive(Some(receive)) => {
                call.claim(receive.memory(), true)?;
                return Ok(receive.start(call.name));
            }
            Side::Send(None) | Side::Receive(None) => {}
        }
        Ok(RawRequest::complete(call.world()))
    }

    fn as_partitioned(&self) -> Option<&Partitioned> {
        Some(self)
    }
}

impl Request {
    pub(super) fn partitioned(&self) -> Option<&Partitioned> {
        self.starter.as_ref()?.as_partitioned()
    }

    /// Adds the envelope of a partitioned receive to a status that counts its bytes.
    pub(super) fn partitioned_status(&self, counted: Status) -> Status {
        match self.partitioned().map(|it| &it.side) {
            Some(Side::Receive(Some(receive))) => {
                let (source, tag) = receive.envelope();
                counted.with_envelope(source, tag)
            }
            Some(Side::Receive(None)) => Status::NULL_PEER,
            _ => counted,
        }
    }
}

impl Call<'_> {
    /// # Safety
    /// The first argument describes the call's buffer.
    unsafe fn prepare_partitioned(
        &self,
        (start, partitions, each, datatype): Buffer,
        (peer, tag, sends): (i32, i32, bool),
        [comm, info]: [Handle; 2],
        result: Ptr<Handle>,
    ) -> Outcome {
        let (comm, _hints) = (self.comm(comm)?, self.info(info)?);
        let partitions = count(partitions, "the number of partitions")?;
        let total = (count(each, "the count")? as i64).saturating_mul(partitions as i64);
        let whole = self.memory(start, total, datatype)?;
        let step = (each as isize).wrapping_mul(self.committed(datatype)?.extent());
        let part = |index| self.memory(start.offset(step.wrapping_mul(index)), each, datatype);
        let listed = start.is_section().then(|| (0..partitions as isize).map(part).collect());
        let buffer = Partitions { whole, count: partitions, listed: listed.transpose()? };
        let (peer, tag) =
            (rank_or_null(peer, comm.comm.peers().size(), Kind::Comm)?, plain_tag(tag)?);
        result.check()?;
        let (on, pairings) = (&comm.comm, &comm.pairings);
        let side =
            match sends {
                true => {
                    Side::Send(peer.map(|to| PartitionedSend::new(on, pairings, (to, tag), buffer)))
                }
                false => Side::Receive(peer.map(|from| {
                    Rc::new(PartitionedReceive::new(on, pairings, (from, tag), buffer))
                })),
            };
        let request = Request::with_starter(comm, Box::new(Partitioned { partitions, side }));
        request.origin.set(Origin::Partitioned);
        self.issue(request, result)
    }

    /// Sends some partitions, or none if one of them does not exist. MPI 4.1, section 4.2.1.
    fn mark_ready(&self, handle: Handle, given: &mut dyn Iterator<Item = i32>) -> Outcome {
        let request = self.rank.requests.get(handle)?;
        request.use_handler(self);
        let Some(all @ Partitioned { side: Side::Send(send), .. }) = request.partitioned() else {
            return Class::Request.fail("the request was not made by MPI_Psend_init");
        };
        if !request.is_active() {
            return Class::Request.fail("the request has not been started");
        }
        let partitions = given.map(|it| all.check_partition(it)).collect::<Outcome<Vec<_>>>()?;
        let Some(send) = send else { return Ok(()) };
        for partition in partitions {
            self.claim(&send.mark_ready(self.name, partition)?, false)?;
            self.hand_claims_to(&request);
            if !send.has_unready() {
                request.raw.replace(send.completion(self.name));
            }
        }
        Ok(())
    }
}

entries! {
    fn MPI_Psend_init(
        call, buf: Address, partitions: i32, each: i64, of: Handle, to: i32, tag: i32,
        comm: Handle, info: Handle, result: Ptr<Handle>,
    ) {
        call.prepare_partitioned((buf, partitions, each, of), (to, tag, true), [comm, info], result)
    }

    fn MPI_Precv_init(
        call, buf: Address, partitions: i32, each: i64, of: Handle, from: i32, tag: i32,
        comm: Handle, info: Handle, result: Ptr<Handle>,
    ) {
        call.prepare_partitioned((buf, partitions, each, of), (from, tag, false), [comm, info], result)
    }

    fn MPI_Pready(call, partition: i32, request: Handle) {
        call.mark_ready(request, &mut std::iter::once(partition))
    }

    fn MPI_Pready_range(call, low: i32, high: i32, request: Handle) {
        call.mark_ready(request, &mut (low..=high))
    }

    fn MPI_Pready_list(call, length: i32, partitions: Ptr<i32>, request: Handle) {
        call.mark_ready(request, &mut partitions.read(count(length, "the length")?)?.into_iter())
    }

    // A null or inactive request has nothing to wait for. MPI 4.1, section 4.2.2.
    fn MPI_Parrived(call, request: Handle, partition: i32, flag: Ptr<i32>) {
        if request == Kind::Request.null() {
            return flag.set(1);
        }
        let request = call.rank.requests.get(request)?;
        request.use_handler(call);
        let Some(all @ Partitioned { side: Side::Receive(receive), .. }) = request.partitioned() else {
            return Class::Request.fail("the request was not made by MPI_Precv_init");
        };
        let partition = all.check_partition(partition)?;
        if let Some(receive) = receive.as_ref().filter(|_| request.is_active()) {
            if !receive.has_arrived(call.name, partition)? {
                return flag.set(0);
            }
            // Part of the buffer is the program's again, so a change to it is no mistake.
            call.end_claims_of(&request);
        }
        flag.set(1)
    }
}
