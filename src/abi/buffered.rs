//! The buffer that a program attaches for its buffered sends (MPI 4.1, section 3.6).

use std::cell::{Cell, RefCell};

use super::call::{Call, entries};
use super::constants::constant;
use super::error::{Class, Outcome};
use super::handles::Handle;
use super::pointers::{Address, Ptr, Wide, count};
use super::requests::Request;
use crate::mpi::BufferSpace;

/// The address `MPI_BUFFER_AUTOMATIC`, which asks for space without limit.
const AUTOMATIC: usize = constant!(BUFFER_AUTOMATIC) as usize;

/// The program's memory only sets how much may wait: the copies are the library's own.
#[derive(Default)]
pub(super) struct Attached {
    /// Its address and its size, which detaching gives back.
    buffer: Cell<Option<(usize, usize)>>,
    pub space: RefCell<BufferSpace>,
}

impl Attached {
    pub(super) fn is_present(&self) -> bool {
        self.buffer.get().is_some()
    }

    pub(super) fn attach(&self, call: &Call<'_>, start: Address, size: i64) -> Outcome {
        if self.is_present() {
            return Class::Buffer.fail("a buffer is attached already; detach it first");
        }
        let automatic = start.value() == AUTOMATIC;
        let size = if automatic { 0 } else { count(size, "the size")? };
        call.lease_bytes((start.value(), size), "buffer")?;
        self.buffer.set(Some((start.value(), size)));
        self.space.replace(BufferSpace::new(if automatic { usize::MAX } else { size }));
        Ok(())
    }

    /// Waits until every message has left.
    pub(super) fn flush(&self, call: &Call<'_>) -> Outcome {
        Ok(BufferSpace::flush(&self.space, call.world(), call.name)?)
    }

    /// Gives a request that completes when the messages that wait now have left.
    pub(super) fn start_flush(&self, call: &Call<'_>, result: Ptr<Handle>) -> Outcome {
        let started = self.space.borrow().start_flush(call.world(), call.name);
        call.issue(Request::new(None, started), result)
    }

    pub(super) fn detach(&self, call: &Call<'_>, start: Ptr<usize>, size: Wide) -> Outcome {
        self.flush(call)?;
        self.space.take();
        let (address, bytes) = self.buffer.take().unwrap_or_default();
        start.set(address).and(size.set(call, bytes as i64))
    }
}

entries! {
    fn MPI_Buffer_attach(call, start: Address, size: i64) {
        call.rank.attached.attach(call, start, size)
    }

    fn MPI_Buffer_detach(call, start: Ptr<usize>, size: Wide) {
        call.rank.attached.detach(call, start, size)
    }

    fn MPI_Buffer_flush(call) {
        call.rank.attached.flush(call)
    }

    fn MPI_Buffer_iflush(call, result: Ptr<Handle>) {
        call.rank.attached.start_flush(call, result)
    }

    fn MPI_Comm_attach_buffer(call, comm: Handle, start: Address, size: i64) {
        call.comm(comm)?.attached.attach(call, start, size)
    }

    fn MPI_Comm_detach_buffer(call, comm: Handle, start: Ptr<usize>, size: Wide) {
        call.comm(comm)?.attached.detach(call, start, size)
    }

    fn MPI_Comm_flush_buffer(call, comm: Handle) {
        call.comm(comm)?.attached.flush(call)
    }

    fn MPI_Comm_iflush_buffer(call, comm: Handle, result: Ptr<Handle>) {
        call.comm(comm)?.attached.start_flush(call, result)
    }
}
