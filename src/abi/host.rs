//! What the entries need from whatever runs a rank's C, C++ or Fortran code.

use std::any::Any;

use super::MemoryMap;
use crate::error::Error;
use crate::observe::Site;

/// Runs one rank's code, and moves control between it and the entries.
pub(crate) trait Host {
    /// The program has called an entry at `site`, perhaps from one of its callbacks. This may unwind.
    fn entering(&self, site: Site);

    /// The entry is about to return to the program.
    fn returning(&self);

    /// Stops charging for the program's own computation, or goes on. The program is in an entry,
    /// and the two alternate.
    fn set_charging(&self, is_on: bool);

    /// Leaves an entry without returning to its caller.
    ///
    /// # Safety
    /// The caller runs in an entry that the rank's own thread has called, and no Rust frame from
    /// that entry down holds a value with a destructor, since a long jump skips those frames.
    unsafe fn leave(&self, ending: Ending) -> !;

    /// Calls one of the program's functions from an entry. If the function does not return, because
    /// the rank ends in it or it calls `longjmp`, this unwinds. The entry must then catch the
    /// payload, and pass it to [`leave`](Self::leave).
    ///
    /// # Safety
    /// `function` is the address of a C function that accepts these arguments, or the first few.
    unsafe fn call_back(&self, function: usize, arguments: &[usize; 8]) -> i32;

    /// Whether the program has left its rounding as it starts.
    fn rounds_to_nearest(&self) -> bool;

    /// Where an address of the rank's code lies in the program's file.
    fn offset(&self, address: usize) -> Option<u64>;

    /// The rank's own heap, unless it shares the C library's.
    fn heap(&self) -> Option<&dyn RankHeap>;

    /// What is known of the rank's variables and blocks. Without it, a checked run does not compare
    /// buffers with them.
    fn memory_map(&self) -> Option<&dyn MemoryMap> {
        None
    }
}

/// Where a rank's `malloc` gets its memory.
pub(crate) trait RankHeap {
    /// The address of a new block, unless memory has run out. `alignment` is a power of two.
    fn allocate(&self, size: usize, alignment: usize, is_zeroed: bool) -> Option<usize>;

    /// # Safety
    /// The address is 0, or that of a block which is no longer used.
    unsafe fn release(&self, block: usize);
}

/// Why an entry does not return.
pub(crate) enum Ending {
    /// A fatal error, or `MPI_Abort`.
    Failed(Error),
    /// The entry has caught this payload, since unwinding must not reach the program's frames.
    Unwinding(Box<dyn Any + Send>),
}
