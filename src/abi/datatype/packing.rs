//! Packing data into a buffer of bytes, and out of one (MPI 4.1, sections 5.2 and 5.3).

use crate::abi::call::{Call, entries};
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::Handle;
use crate::abi::pointers::{Address, Ptr, Text, Wide, count};
use crate::mpi::{Basic, Datatype, Memory};

/// The `bytes` from `position` on in a packed buffer of `size`.
///
/// # Safety
/// The buffer at `start` has `size` bytes.
unsafe fn packed_range(
    call: &Call<'_>,
    start: Address,
    size: i64,
    position: i64,
    bytes: usize,
) -> Outcome<Memory> {
    let (size, position) = (count(size, "the buffer's size")?, count(position, "the position")?);
    if position.saturating_add(bytes) > size {
        return Class::Truncate
            .fail(format!("{bytes} bytes from position {position} do not fit a buffer of {size}"));
    }
    call.buffer(start.offset(position as isize), bytes, Datatype::predefined(Basic::Byte))
}

fn external_size(call: &Call<'_>, datarep: Text, n: i64, datatype: Handle) -> Outcome<usize> {
    if datarep.bytes()? != b"external32" {
        return Class::UnsupportedDatarep.fail("the representation must be \"external32\"");
    }
    Ok(count(n, "the count")?.saturating_mul(call.datatype(datatype)?.external_size()))
}

entries! {
    fn MPI_Pack(
        call, buf: Address, n: i64, of: Handle, packed: Address, size: i64, position: Wide,
        comm: Handle,
    ) {
        let (comm, data, at) =
            (call.comm(comm)?, call.memory(buf, n, of)?, position.get_at(call, 0)?);
        let place = packed_range(call, packed, size, at, data.size())?;
        call.inspect_copy(&data, &place)?;
        place.unpack(&data.packed());
        comm.comm.process().charge_copy(data.size());
        position.set(call, at + data.size() as i64)
    }

    fn MPI_Unpack(
        call, packed: Address, size: i64, position: Wide, buf: Address, n: i64, of: Handle,
        comm: Handle,
    ) {
        let (comm, data, at) =
            (call.comm(comm)?, call.memory(buf, n, of)?, position.get_at(call, 0)?);
        let place = packed_range(call, packed, size, at, data.size())?;
        call.inspect_copy(&place, &data)?;
        data.unpack(&place.packed());
        comm.comm.process().charge_copy(data.size());
        position.set(call, at + data.size() as i64)
    }

    fn MPI_Pack_size(call, n: i64, of: Handle, comm: Handle, size: Wide) {
        call.comm(comm)?;
        let bytes = count(n, "the count")?.saturating_mul(call.datatype(of)?.size());
        size.set(call, i64::try_from(bytes).unwrap_or(i64::MAX))
    }

    fn MPI_Pack_external(
        call, datarep: Text, buf: Address, n: i64, of: Handle, packed: Address, size: i64,
        position: Ptr<i64>,
    ) {
        let (bytes, data) = (external_size(call, datarep, n, of)?, call.memory(buf, n, of)?);
        let place = packed_range(call, packed, size, position.get()?, bytes)?;
        call.inspect_copy(&data, &place)?;
        place.unpack(&data.datatype().to_external(data.count(), &data.packed())?);
        call.world().process().charge_copy(bytes);
        position.set(position.get()? + bytes as i64)
    }

    fn MPI_Unpack_external(
        call, datarep: Text, packed: Address, size: i64, position: Ptr<i64>, buf: Address, n: i64,
        of: Handle,
    ) {
        let (bytes, data) = (external_size(call, datarep, n, of)?, call.memory(buf, n, of)?);
        let place = packed_range(call, packed, size, position.get()?, bytes)?;
        call.inspect_copy(&place, &data)?;
        data.unpack(&data.datatype().out_of_external(data.count(), &place.packed()));
        call.world().process().charge_copy(bytes);
        position.set(position.get()? + bytes as i64)
    }

    fn MPI_Pack_external_size(call, datarep: Text, n: i64, of: Handle, size: Ptr<i64>) {
        size.set(external_size(call, datarep, n, of)? as i64)
    }
}
