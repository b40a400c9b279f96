//! Saving a program's state between two rounds of a loop, and going back to it.

#![allow(unsafe_code, reason = "reading and restoring the program's state")]

use std::ptr::with_exposed_provenance_mut as pointer;

use super::round::Round;
use crate::loader::counting::trap::{COUNTERS, Frame, Local, VECTOR_BYTES};
use crate::node::timing::Use;

/// The program's state between two rounds.
pub(super) struct State {
    pub address: usize,
    pub stack: usize,
    pub registers: [u64; 16],
    vectors: Box<[u8; VECTOR_BYTES]>,
    units: [i32; COUNTERS],
    /// Each byte that a round stores to, with its value.
    pub memory: Vec<(usize, u8)>,
}

impl State {
    /// The state after a round.
    pub(super) fn of(
        round: &Round<'_>,
        frame: &Frame,
        address: usize,
        units: [i32; COUNTERS],
    ) -> Self {
        let stack = frame.stack();
        let stores = round.accesses().filter(|it| matches!(it.0, Use::Store | Use::Update));
        // What lies a little below the stack pointer is dead, and the trap's frame is there now.
        let bytes = stores.flat_map(|it| it.1).filter(|&at| stack.wrapping_sub(at + 1) >= 1 << 20);
        // SAFETY: the round has just stored to each byte, and has freed nothing. The entry has
        // stored the vector registers.
        let (memory, vectors) = unsafe {
            (bytes.map(|at| (at, *pointer::<u8>(at))).collect(), Box::new(*frame.vectors))
        };
        Self { address, stack, registers: frame.registers, vectors, units, memory }
    }

    /// # Safety
    /// The frame is at the stack pointer of this state, and only the round has run since.
    pub(super) unsafe fn restore(&self, frame: &mut Frame, local: &mut Local) {
        (frame.registers, local.units) = (self.registers, self.units);
        // SAFETY: the caller has promised it.
        unsafe {
            *frame.vectors = *self.vectors;
            self.memory.iter().for_each(|&(at, value)| *pointer::<u8>(at) = value);
        }
    }
}
