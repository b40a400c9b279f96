//! The real MPI's blocking collectives. Each checks that its buffers are as long as it says.

#![allow(unsafe_code, reason = "calling a real MPI")]

use std::ffi::c_int;

use mpi_sys as ffi;

use super::Communicator;
use super::library::{IN_PLACE, check};
use crate::error::Result;
use crate::network::{Arithmetic, Number};

/// An operation that the real MPI has, with just the meaning that it has here.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    datatype: ffi::MPI_Datatype,
    op: ffi::MPI_Op,
    size: usize,
}

impl Reduction {
    /// There is none where a real MPI may give another result than [`Op`](crate::Op) promises:
    ///
    /// - MPI leaves open what the least and the greatest of floats are, with NaNs and signed zeros.
    /// - MPICH 4.0 takes those of unsigned integers as if they were signed.
    /// - Open MPI 4.1 and 5.0 add long arrays of 8 and 16 bits with instructions that saturate.
    ///
    /// C does not define a signed sum that overflows, so integers are added as unsigned ones, which
    /// wrap to the same bits.
    #[inline]
    pub(crate) fn new(number: Number, arithmetic: Arithmetic) -> Option<Self> {
        let is_extreme = matches!(arithmetic, Arithmetic::Min | Arithmetic::Max);
        let (Number::Signed(size) | Number::Unsigned(size) | Number::Float(size)) = number;
        let number = match number {
            Number::Signed(_) if !is_extreme => Number::Unsigned(size),
            other => other,
        };
        // SAFETY: these are constants.
        unsafe {
            let datatype = match number {
                Number::Unsigned(_) | Number::Float(_) if is_extreme => return None,
                Number::Unsigned(..4) if matches!(arithmetic, Arithmetic::Sum) => return None,
                Number::Signed(1) => ffi::RSMPI_INT8_T,
                Number::Signed(2) => ffi::RSMPI_INT16_T,
                Number::Signed(4) => ffi::RSMPI_INT32_T,
                Number::Signed(8) => ffi::RSMPI_INT64_T,
                Number::Unsigned(1) => ffi::RSMPI_UINT8_T,
                Number::Unsigned(2) => ffi::RSMPI_UINT16_T,
                Number::Unsigned(4) => ffi::RSMPI_UINT32_T,
                Number::Unsigned(8) => ffi::RSMPI_UINT64_T,
                Number::Float(4) => ffi::RSMPI_FLOAT,
                Number::Float(8) => ffi::RSMPI_DOUBLE,
                _ => return None,
            };
            let op = match arithmetic {
                Arithmetic::Sum => ffi::RSMPI_SUM,
                Arithmetic::Min => ffi::RSMPI_MIN,
                Arithmetic::Max => ffi::RSMPI_MAX,
                Arithmetic::And => ffi::RSMPI_BAND,
                Arithmetic::Or => ffi::RSMPI_BOR,
                Arithmetic::Xor => ffi::RSMPI_BXOR,
            };
            Some(Self { datatype, op, size: size.into() })
        }
    }
}

#[inline]
fn count(elements: usize) -> c_int {
    elements.try_into().expect("longer collectives take the library's own algorithms")
}

impl Communicator {
    /// The most bytes that the calls below take from or give to one rank.
    pub(crate) const LONGEST: usize = c_int::MAX as usize;

    #[inline]
    pub(crate) fn barrier(&self) -> Result<()> {
        // SAFETY: the handle is live.
        check("barrier", unsafe { ffi::MPI_Barrier(self.0) })
    }

    #[inline]
    pub(crate) fn bcast(&self, data: &mut [u8], root: usize) -> Result<()> {
        let (n, data) = (count(data.len()), data.as_mut_ptr().cast());
        // SAFETY: the count is that of `data`.
        check("bcast", unsafe {
            ffi::MPI_Bcast(data, n, ffi::RSMPI_UINT8_T, root as c_int, self.0)
        })
    }

    #[inline]
    pub(crate) fn allreduce(&self, data: &mut [u8], how: Reduction) -> Result<()> {
        let (n, data) = (count(data.len() / how.size), data.as_mut_ptr().cast());
        // SAFETY: the count is that of `data`.
        check("allreduce", unsafe {
            ffi::MPI_Allreduce(IN_PLACE, data, n, how.datatype, how.op, self.0)
        })
    }

    /// Gives the result at the root, in words so that it is aligned, and nothing elsewhere.
    pub(crate) fn reduce(&self, data: &[u8], how: Reduction, root: usize) -> Result<Vec<u64>> {
        // Not in place: MPICH 4.0 can crash on that with a root other than 0.
        let words = if self.rank_and_size().0 == root { data.len().div_ceil(8) } else { 0 };
        let mut result = vec![0u64; words];
        let (n, own, room) = (count(data.len() / how.size), data.as_ptr(), result.as_mut_ptr());
        // SAFETY: the count is that of `data`, and at the root `result` is at least as long.
        check("reduce", unsafe {
            ffi::MPI_Reduce(own.cast(), room.cast(), n, how.datatype, how.op, root as c_int, self.0)
        })?;
        Ok(result)
    }

    /// Gathers to `root`, or else to every rank.
    pub(crate) fn gather(&self, own: &[u8], all: &mut [u8], root: Option<usize>) -> Result<()> {
        let (rank, size) = self.rank_and_size();
        assert!(root.is_some_and(|root| root != rank) || all.len() == own.len() * size);
        let (n, own, all) = (count(own.len()), own.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: wherever `all` is used, it has a block for each rank.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            match root.map(|root| root as c_int) {
                Some(root) => {
                    check("gather", ffi::MPI_Gather(own, n, byte, all, n, byte, root, self.0))
                }
                None => check("allgather", ffi::MPI_Allgather(own, n, byte, all, n, byte, self.0)),
            }
        }
    }

    pub(crate) fn scatter(&self, all: &[u8], own: &mut [u8], root: usize) -> Result<()> {
        let (rank, size) = self.rank_and_size();
        assert!(root != rank || all.len() == own.len() * size);
        let (n, all, own) = (count(own.len()), all.as_ptr().cast(), own.as_mut_ptr().cast());
        // SAFETY: at the root, `all` has a block for each rank.
        check("scatter", unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            ffi::MPI_Scatter(all, n, byte, own, n, byte, root as c_int, self.0)
        })
    }

    pub(crate) fn alltoall(&self, send: &[u8], recv: &mut [u8]) -> Result<()> {
        assert_eq!(send.len(), recv.len());
        let n = count(send.len() / self.rank_and_size().1);
        let (send, recv) = (send.as_ptr().cast(), recv.as_mut_ptr().cast());
        // SAFETY: both buffers have a block for each rank.
        check("alltoall", unsafe {
            ffi::MPI_Alltoall(send, n, ffi::RSMPI_UINT8_T, recv, n, ffi::RSMPI_UINT8_T, self.0)
        })
    }
}
