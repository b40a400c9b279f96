//! Put, get and the accumulating calls (MPI 4.1, section 12.3).

use super::window_error;
use crate::abi::call::{Call, entries};
use crate::abi::constants::constant;
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::Handle;
use crate::abi::op::operator;
use crate::abi::pointers::{Address, Ptr, count};
use crate::abi::requests::Request;
use crate::mpi::{
    Basic, Datatype, Effect, Family, Memory, OpKind, Predefined, RawRequest, Transfer,
};
use crate::protocol::Update;

const NO_OP: Handle = Handle(constant!(NO_OP) as usize);

/// A buffer of the origin's: its start, its count and its datatype.
type Buffer = (Address, i64, Handle);

/// A rank, a displacement, a count and a datatype.
type Target = (i32, isize, i64, Handle);

enum Access {
    Put(Buffer),
    Get(Buffer),
    Accumulate(Buffer, Handle),
    /// The data, the result and the operation.
    Fetch(Buffer, Buffer, Handle),
    /// The new value, the value that must be there, and the result.
    Swap([Address; 3]),
}

impl Call<'_> {
    /// # Safety
    /// The buffers of `access` are valid until the access is complete.
    unsafe fn access(
        &self,
        win: Handle,
        access: Access,
        (rank, displacement, length, handle): Target,
        request: Option<Ptr<Handle>>,
    ) -> Outcome {
        let window = self.window(win)?;
        request.map_or(Ok(()), Ptr::check)?;
        let (count, datatype) = (count(length, "the target's count")?, self.committed(handle)?);
        let Some(size) = count.checked_mul(datatype.size()) else {
            return Class::Count.fail(format!("a count of {count} is more than a window can hold"));
        };
        let started = match window.target(rank)? {
            None => RawRequest::complete(self.world()),
            Some(target) => {
                let (effect, data, result) = self.decode(access, (handle, &datatype), size)?;
                let sent = data.as_ref().map_or(size, Memory::size);
                let room = result.as_ref().map_or(size, Memory::size);
                if sent > size.min(room) {
                    return Class::Truncate.fail(format!(
                        "it moves {sent} bytes to a place that holds {}; give counts that agree",
                        size.min(room)
                    ));
                }
                if matches!(effect, Effect::Accumulate(_)) {
                    data.iter()
                        .chain(&result)
                        .try_for_each(|own| check_same_type(own, &datatype))?;
                }
                data.iter().try_for_each(|data| self.inspect(data, false))?;
                result.iter().try_for_each(|result| self.inspect(result, true))?;
                let transfer =
                    Transfer { target, displacement, count, datatype, effect, data, result };
                window.raw.transfer(self.name, transfer, request.is_some()).map_err(window_error)?
            }
        };
        request.map_or(Ok(()), |request| self.issue(Request::new(None, started), request))
    }

    /// What an access does to the target's values, the buffer that it reads, and the one it writes.
    ///
    /// # Safety
    /// The buffers of `access` are valid for as long as the result is used.
    unsafe fn decode(
        &self,
        access: Access,
        (handle, datatype): (Handle, &Datatype),
        size: usize,
    ) -> Outcome<(Effect, Option<Memory>, Option<Memory>)> {
        let memory = |(start, count, datatype)| self.memory(start, count, datatype).map(Some);
        Ok(match access {
            Access::Put(data) => (Effect::Put, memory(data)?, None),
            Access::Get(result) => (Effect::Get, None, memory(result)?),
            Access::Accumulate(_, NO_OP) => {
                return Class::Op.fail("MPI_NO_OP is only for the calls that fetch");
            }
            Access::Accumulate(data, op) => (accumulate(op, datatype, size)?, memory(data)?, None),
            Access::Fetch(_, result, NO_OP) => {
                (Effect::Accumulate(Update::Keep), None, memory(result)?)
            }
            Access::Fetch(data, result, op) => {
                (accumulate(op, datatype, size)?, memory(data)?, memory(result)?)
            }
            Access::Swap([new, expected, result]) => {
                use Family::{Byte, Character, Logical, Signed, Unsigned};
                let family = Basic::from_code(handle.0).map(Basic::family);
                if !matches!(family, Some(Signed | Unsigned | Logical | Byte | Character)) {
                    return Class::Type.fail("it takes a predefined integer, logical or byte type");
                }
                let expected = Some(self.memory(expected, 1, handle)?.pack().into());
                (
                    Effect::Accumulate(Update::Swap { expected }),
                    memory((new, 1, handle))?,
                    memory((result, 1, handle))?,
                )
            }
        })
    }
}

/// An accumulate takes a predefined operation, on values of one type: MPI 4.1, section 12.3.4.
/// As in MPICH, any will do if the target's `size` is 0.
fn accumulate(op: Handle, datatype: &Datatype, size: usize) -> Outcome<Effect> {
    let Some(op) = Predefined::from_code(op.0) else {
        return Class::Op.fail("it takes only a predefined operation, such as MPI_SUM");
    };
    let update = match datatype.basic() {
        _ if op.kind == OpKind::Replace || size == 0 => Ok(Update::Replace),
        Some(basic) => operator(op, basic).map(Update::Combine),
        None => Class::Type.fail("the target's datatype must be made of one predefined type"),
    };
    update.map(Effect::Accumulate)
}

/// An accumulating call combines values, so both sides must read the bytes alike.
fn check_same_type(own: &Memory, target: &Datatype) -> Outcome {
    match (own.datatype().basic(), target.basic()) {
        (Some(one), Some(other))
            if own.size() > 0 && (one.family(), one.size()) != (other.family(), other.size()) =>
        {
            let (one, other) = (one.name(), other.name());
            Class::Type.fail(format!("the origin has {one} and the target {other}; use one type"))
        }
        _ => Ok(()),
    }
}

entries! {
    fn MPI_Put(
        call, data: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, win: Handle,
    ) {
        call.access(win, Access::Put((data, count, datatype)), (rank, at, length, layout), None)
    }

    fn MPI_Rput(
        call, data: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, win: Handle, request: Ptr<Handle>,
    ) {
        let access = Access::Put((data, count, datatype));
        call.access(win, access, (rank, at, length, layout), Some(request))
    }

    fn MPI_Get(
        call, result: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, win: Handle,
    ) {
        call.access(win, Access::Get((result, count, datatype)), (rank, at, length, layout), None)
    }

    fn MPI_Rget(
        call, result: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, win: Handle, request: Ptr<Handle>,
    ) {
        let access = Access::Get((result, count, datatype));
        call.access(win, access, (rank, at, length, layout), Some(request))
    }

    fn MPI_Accumulate(
        call, data: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, op: Handle, win: Handle,
    ) {
        let access = Access::Accumulate((data, count, datatype), op);
        call.access(win, access, (rank, at, length, layout), None)
    }

    fn MPI_Raccumulate(
        call, data: Address, count: i64, datatype: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, op: Handle, win: Handle,
        request: Ptr<Handle>,
    ) {
        let access = Access::Accumulate((data, count, datatype), op);
        call.access(win, access, (rank, at, length, layout), Some(request))
    }

    fn MPI_Get_accumulate(
        call, data: Address, count: i64, datatype: Handle, result: Address, room: i64, form: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, op: Handle, win: Handle,
    ) {
        let access = Access::Fetch((data, count, datatype), (result, room, form), op);
        call.access(win, access, (rank, at, length, layout), None)
    }

    fn MPI_Rget_accumulate(
        call, data: Address, count: i64, datatype: Handle, result: Address, room: i64, form: Handle,
        rank: i32, at: isize, length: i64, layout: Handle, op: Handle, win: Handle,
        request: Ptr<Handle>,
    ) {
        let access = Access::Fetch((data, count, datatype), (result, room, form), op);
        call.access(win, access, (rank, at, length, layout), Some(request))
    }

    fn MPI_Fetch_and_op(
        call, data: Address, result: Address, datatype: Handle,
        rank: i32, at: isize, op: Handle, win: Handle,
    ) {
        let access = Access::Fetch((data, 1, datatype), (result, 1, datatype), op);
        call.access(win, access, (rank, at, 1, datatype), None)
    }

    fn MPI_Compare_and_swap(
        call, new: Address, expected: Address, result: Address, datatype: Handle,
        rank: i32, at: isize, win: Handle,
    ) {
        call.access(win, Access::Swap([new, expected, result]), (rank, at, 1, datatype), None)
    }
}
