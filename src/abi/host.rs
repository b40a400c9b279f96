//! What the entries need from whatever runs a rank's C, C++ or Fortran code.

use std::any::Any;
use std::cell::Cell;
use std::path::PathBuf;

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
    /// What they point to is valid.
    unsafe fn call_back(&self, function: usize, arguments: &[Argument; 8]) -> i32;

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

    // The rest differs only for a rank in a process of its own.

    /// An address at which the program can read a variable's present value.
    fn show(&self, variable: &Cell<isize>) -> usize {
        variable.as_ptr().expose_provenance()
    }

    /// Lets the program reach the memory of a shared window, and says where. `block` is its start.
    fn map_shared(&self, block: usize) -> Option<usize> {
        Some(block)
    }

    /// Undoes [`Self::map_shared`], which has given `address`.
    fn unmap_shared(&self, _address: usize) {}

    /// The file that the program means by a name.
    fn resolve(&self, name: PathBuf) -> PathBuf {
        name
    }

    /// A number for the thread that is calling, if any of the rank's threads may call.
    fn thread(&self) -> Option<u64> {
        None
    }

    /// False if the program is known to have one thread for good.
    fn can_start_threads(&self) -> bool {
        true
    }

    /// Several threads may be in calls at once, from now on.
    fn allow_threads(&self) {}

    /// Which of the run's programs this is: `MPI_APPNUM`.
    fn part(&self) -> usize {
        0
    }
}

/// An argument of one of the program's functions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Argument {
    pub value: usize,
    /// If the value points into memory of midplane's, the address and the length of that.
    pub lent: (usize, usize),
}

impl Argument {
    /// The address at an offset from the start of `bytes`.
    pub(super) fn within((bytes, offset): (&mut [u8], isize)) -> Self {
        let start = bytes.as_mut_ptr().expose_provenance();
        Self { value: start.wrapping_add_signed(offset), lent: (start, bytes.len()) }
    }
}

impl From<usize> for Argument {
    fn from(value: usize) -> Self {
        Self { value, lent: (0, 0) }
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
