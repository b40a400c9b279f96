//! Calls that arrive as an entry's number and a list of words, from a rank in another process.
//!
//! Numbers and pointers both come from the entries' own declarations. So a new entry needs nothing
//! more to work there.

use std::mem::transmute;

use super::call::{Entry, Frame};
use super::pointers::FIRST_PAGE;
use super::{MODULES, Rank};

/// No entry has more arguments that are integers or pointers, or more that are `double`s.
const WORDS: usize = 15;
const REALS: usize = 2;

/// The names of all entries, in the order of their numbers.
pub(crate) fn entry_names() -> impl Iterator<Item = &'static str> {
    MODULES.iter().copied().flatten().map(|entry| entry.name)
}

fn entry(mut number: usize) -> Option<&'static Entry> {
    MODULES.iter().find_map(|entries| {
        let found = entries.get(number);
        number = number.wrapping_sub(entries.len());
        found
    })
}

/// What a stub has passed: `struct call` of the rank's library.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct IndirectCall {
    pub number: usize,
    /// The return address in the program.
    pub caller: usize,
    pub flags: usize,
    pub words: [usize; WORDS],
    pub reals: [f64; REALS],
}

/// Both of the registers that a result may be in.
#[repr(C)]
struct Results(usize, f64);

impl IndirectCall {
    /// Calls the entry, and gives its result both as an integer and as a `double`.
    ///
    /// # Safety
    /// As for any entry, with the addresses being those of the rank's process.
    pub(crate) unsafe fn make(&self, rank: &Rank) -> Option<(usize, f64)> {
        /// As with a callback, an entry ignores the arguments that it does not declare.
        #[rustfmt::skip]
        type Widest = unsafe extern "C" fn(
            &Frame<'_>, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
            usize, usize, usize, usize, f64, f64,
        ) -> Results;

        let (entry, mut words) = (entry(self.number)?, self.words);
        for (word, _) in words.iter_mut().zip(entry.pointers).filter(|(_, is_pointer)| **is_pointer)
        {
            // Null and sentinels such as `MPI_UNWEIGHTED` stay as they are.
            *word = if *word < FIRST_PAGE { *word } else { word.wrapping_add(rank.space) };
        }
        let frame = Frame { rank, caller: self.caller, flags: self.flags as i32 };
        let ([a, b, c, d, e, f, g, h, i, j, k, l, m, n, o], [x, y]) = (words, self.reals);
        let function = transmute::<*const (), Widest>(entry.address);
        let Results(word, real) =
            function(&frame, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, x, y);
        Some((word, real))
    }
}
