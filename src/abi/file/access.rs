//! Reading and writing files, in all of MPI's forms (MPI 4.1, section 14.4).

use super::offset;
use crate::abi::call::{Call, entries};
use crate::abi::error::{Class, Outcome};
use crate::abi::handles::Handle;
use crate::abi::pointers::{Address, Ptr};
use crate::abi::requests::{End, Request};
use crate::abi::status::Status;
use crate::mpi::{CallSignature, Position};

/// Where an access is, as the program has said.
enum Place {
    At(i64),
    Pointer(Position),
}

impl Call<'_> {
    /// The call's name says whether it writes, and whether it is collective. The first half of a
    /// split collective has no `end`.
    ///
    /// # Safety
    /// `start`, `count` and `datatype` describe the call's buffer.
    unsafe fn move_data(
        &self,
        file: Handle,
        place: Place,
        (start, count, datatype): (Address, i64, Handle),
        end: Option<End>,
    ) -> Outcome {
        let file = self.file(file)?;
        let memory = self.memory(start, count, datatype)?;
        let position = match place {
            Place::At(etypes) => Position::At(offset(etypes)?),
            Place::Pointer(position) => position,
        };
        if matches!(position, Position::At(_) | Position::Individual) {
            file.check_seekable()?;
        }
        if end.is_none() && file.split.borrow().is_some() {
            return Class::Io.fail("a split collective has begun on this file; end that first");
        }
        if self.name.contains("_all") {
            file.inner.comm.declare(self.name, CallSignature::default);
        }
        let writes = self.name.contains("write");
        self.inspect(&memory, !writes)?;
        let started = file.inner.transfer(self.name, position, memory, writes)?;
        match end {
            Some(end) => self.conclude(Request::new(None, started), end),
            None => {
                file.split.replace(Some(started));
                Ok(())
            }
        }
    }

    fn end_split(&self, file: Handle, status: Ptr<Status>) -> Outcome {
        match self.file(file)?.split.take() {
            Some(mut started) => status.report(started.wait(self.name)?),
            None => Class::Io.fail("no split collective has begun on this file; begin one first"),
        }
    }
}

/// Declares the entries of each shape. One that uses a file pointer is followed by its `Position`.
macro_rules! forms {
    (
        blocking at: $($at:ident)*; blocking: $($own:ident $pointer:ident),*;
        immediate at: $($i_at:ident)*; immediate: $($i_own:ident $i_pointer:ident),*;
        begin at: $($b_at:ident)*; begin: $($b_own:ident $b_pointer:ident),*;
        end: $($end:ident)*;
    ) => {
        entries! {
            $(fn $at(call, file: Handle, at: i64, data: Address, n: i64, of: Handle, s: Ptr<Status>) {
                call.move_data(file, Place::At(at), (data, n, of), Some(End::Status(s)))
            })*
            $(fn $own(call, file: Handle, data: Address, n: i64, of: Handle, s: Ptr<Status>) {
                let place = Place::Pointer(Position::$pointer);
                call.move_data(file, place, (data, n, of), Some(End::Status(s)))
            })*
            $(fn $i_at(call, file: Handle, at: i64, data: Address, n: i64, of: Handle, r: Ptr<Handle>) {
                call.move_data(file, Place::At(at), (data, n, of), Some(End::Request(r)))
            })*
            $(fn $i_own(call, file: Handle, data: Address, n: i64, of: Handle, r: Ptr<Handle>) {
                let place = Place::Pointer(Position::$i_pointer);
                call.move_data(file, place, (data, n, of), Some(End::Request(r)))
            })*
            $(fn $b_at(call, file: Handle, at: i64, data: Address, n: i64, of: Handle) {
                call.move_data(file, Place::At(at), (data, n, of), None)
            })*
            $(fn $b_own(call, file: Handle, data: Address, n: i64, of: Handle) {
                call.move_data(file, Place::Pointer(Position::$b_pointer), (data, n, of), None)
            })*
            $(fn $end(call, file: Handle, _data: Address, status: Ptr<Status>) {
                call.end_split(file, status)
            })*
        }
    };
}

forms! {
    blocking at: MPI_File_read_at MPI_File_write_at MPI_File_read_at_all MPI_File_write_at_all;
    blocking:
        MPI_File_read Individual, MPI_File_write Individual,
        MPI_File_read_all Individual, MPI_File_write_all Individual,
        MPI_File_read_shared Shared, MPI_File_write_shared Shared,
        MPI_File_read_ordered Ordered, MPI_File_write_ordered Ordered;
    immediate at: MPI_File_iread_at MPI_File_iwrite_at MPI_File_iread_at_all MPI_File_iwrite_at_all;
    immediate:
        MPI_File_iread Individual, MPI_File_iwrite Individual,
        MPI_File_iread_all Individual, MPI_File_iwrite_all Individual,
        MPI_File_iread_shared Shared, MPI_File_iwrite_shared Shared;
    begin at: MPI_File_read_at_all_begin MPI_File_write_at_all_begin;
    begin:
        MPI_File_read_all_begin Individual, MPI_File_write_all_begin Individual,
        MPI_File_read_ordered_begin Ordered, MPI_File_write_ordered_begin Ordered;
    end:
        MPI_File_read_at_all_end MPI_File_write_at_all_end MPI_File_read_all_end
        MPI_File_write_all_end MPI_File_read_ordered_end MPI_File_write_ordered_end;
}
