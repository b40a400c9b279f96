//! `MPI_Status` (MPI 4.1, section 3.2.5).

use super::call::entries;
use super::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL, UNDEFINED};
use super::error::{CallError, Outcome};
use super::handles::Handle;
use super::pointers::{Ptr, Wide, count};
use crate::mpi::{Completion, RequestKind};

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub(super) struct Status {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    cancelled: i32,
    bytes: u64,
    spare: [i32; 2],
}

impl Status {
    /// The status of a null or inactive request (MPI 4.1, section 3.7.3).
    pub(super) const EMPTY: Self =
        Self { source: ANY_SOURCE, tag: ANY_TAG, error: 0, cancelled: 0, bytes: 0, spare: [0; 2] };

    /// The status of a receive from `MPI_PROC_NULL` (MPI 4.1, section 3.10).
    pub(super) const NULL_PEER: Self = Self { source: PROC_NULL, ..Self::EMPTY };

    /// The same, for a message from `source` with `tag`.
    pub(super) fn with_envelope(self, source: usize, tag: i32) -> Self {
        Self { source: source as i32, tag, ..self }
    }

    pub(super) fn with_bytes(bytes: usize) -> Self {
        Self { bytes: bytes as u64, ..Self::EMPTY }
    }
}

impl From<Completion> for Status {
    #[inline]
    fn from(done: Completion) -> Self {
        match done.kind {
            _ if done.is_cancelled => Self { cancelled: 1, ..Self::EMPTY },
            RequestKind::Receive => done.status.into(),
            RequestKind::Send => Self::EMPTY,
            RequestKind::Other => Self::with_bytes(done.status.bytes()),
        }
    }
}

impl From<crate::mpi::Status> for Status {
    #[inline]
    fn from(message: crate::mpi::Status) -> Self {
        Self {
            source: message.source() as i32,
            tag: message.tag(),
            ..Self::with_bytes(message.bytes())
        }
    }
}

impl Ptr<Status> {
    /// Fills it, unless it is `MPI_STATUS_IGNORE`. Its error field is left alone, since only
    /// calls that complete several requests may set that (MPI 4.1, section 3.2.5).
    #[inline]
    pub(super) fn report(self, status: impl Into<Status>) -> Outcome {
        if self.is_null() {
            Ok(())
        } else {
            self.change(|old| Status { error: old.error, ..status.into() })
        }
    }

    /// [`Self::report`], for a call that completes several requests. Programs read the error field
    /// after those even if they succeed, since MPICH sets it.
    #[inline]
    pub(super) fn report_success(self, status: Status) -> Outcome {
        if self.is_null() { Ok(()) } else { self.set(Status { error: 0, ..status }) }
    }

    /// Passes on the error of a receive. One that is truncated has matched a message all the same,
    /// and the status says which (MPI 4.1, section 3.2.5). None of its data has been stored.
    #[cold]
    pub(super) fn report_failure(self, error: impl Into<CallError>) -> CallError {
        let error = error.into();
        if let Some((source, tag)) = error.truncated_message() {
            let _ = self.report(Status::EMPTY.with_envelope(source, tag));
        }
        error
    }

    #[inline]
    pub(super) fn change(self, change: impl FnOnce(Status) -> Status) -> Outcome {
        self.set(change(self.get()?))
    }
}

entries! {
    fn MPI_Get_count(call, status: Ptr<Status>, datatype: Handle, result: Wide) {
        let (bytes, size) = (status.get()?.bytes as usize, call.datatype(datatype)?.size());
        let whole = bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0) as i64);
        result.set(call, whole.unwrap_or(UNDEFINED.into()))
    }

    fn MPI_Get_elements(call, status: Ptr<Status>, datatype: Handle, result: Wide) {
        let values = call.datatype(datatype)?.values_in(status.get()?.bytes as usize);
        result.set(call, values.map_or(UNDEFINED.into(), |values| values as i64))
    }

    fn MPI_Status_set_elements(call, status: Ptr<Status>, datatype: Handle, values: i64) {
        let bytes = call.datatype(datatype)?.bytes_of(count(values, "the count")?) as u64;
        status.change(|old| Status { bytes, ..old })
    }

    fn MPI_Test_cancelled(_call, status: Ptr<Status>, flag: Ptr<i32>) {
        flag.set((status.get()?.cancelled != 0).into())
    }

    fn MPI_Status_set_cancelled(_call, status: Ptr<Status>, cancelled: i32) {
        status.change(|old| Status { cancelled, ..old })
    }

    fn MPI_Status_get_source(_call, status: Ptr<Status>, source: Ptr<i32>) {
        source.set(status.get()?.source)
    }

    fn MPI_Status_get_tag(_call, status: Ptr<Status>, tag: Ptr<i32>) {
        tag.set(status.get()?.tag)
    }

    fn MPI_Status_get_error(_call, status: Ptr<Status>, error: Ptr<i32>) {
        error.set(status.get()?.error)
    }

    fn MPI_Status_set_source(_call, status: Ptr<Status>, source: i32) {
        status.change(|old| Status { source, ..old })
    }

    fn MPI_Status_set_tag(_call, status: Ptr<Status>, tag: i32) {
        status.change(|old| Status { tag, ..old })
    }

    fn MPI_Status_set_error(_call, status: Ptr<Status>, error: i32) {
        status.change(|old| Status { error, ..old })
    }
}
