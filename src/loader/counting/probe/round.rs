//! One traced round of a loop: what it carries from the round before, and what follows from the
//! clock.

#![allow(unsafe_code, reason = "reading and setting the result of a call")]

use rustc_hash::FxHashSet;

use super::state::State;
use crate::loader::counting::Counting;
use crate::loader::counting::recording::Recording;
use crate::loader::counting::trap::Frame;
use crate::loader::services;
use crate::node::timing::{Kind, NO_REGISTER, Use};
use crate::sim::Duration;

/// The registers that a call keeps: `rbx`, `rbp`, and `r12` to `r15`.
const KEPT: u16 = 0xf028;
/// In the model's numbers, the registers that hold a call's result: `rax` and `xmm0`.
const RESULTS: u64 = 1 | 1 << 16;
const INTEGERS: u64 = 0xffff;
/// Where `xsave` puts `xmm0`, and the byte that says which parts it has stored.
const XMM0: usize = 160;
const STORED_PARTS: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Callee {
    /// It gives seconds in `xmm0`.
    Seconds,
    /// It gives nanoseconds in `rax`.
    Nanoseconds,
    Poll,
    /// It only lets other threads run.
    Yield,
}

/// A call that has returned.
#[derive(Clone, Copy)]
pub(super) struct Return {
    pub callee: Callee,
    /// How many blocks of the round came before it.
    pub position: usize,
    pub rax: u64,
    pub xmm0: f64,
}

/// From one return of a call to the next.
#[derive(Default)]
pub(super) struct Round<'a> {
    pub recording: Recording<'a>,
    /// The first is the one that it starts with.
    pub returns: Vec<Return>,
}

/// What follows from the clock's value after a round.
pub(super) struct Timed {
    pub registers: u64,
    pub bytes: FxHashSet<usize>,
    /// Whether the round has only scaled, shifted and compared it.
    pub is_linear: bool,
}

pub(super) fn callee_at(counting: &Counting<'_>, address: usize) -> Option<Callee> {
    let thunks = &counting.thunks;
    let is_yield =
        || thunks.callees.iter().any(|it| it.thunk == address && it.name == "sched_yield");
    match address {
        _ if Some(address) == thunks.wall_clock => Some(Callee::Seconds),
        _ if address == services::clock_address() => Some(Callee::Nanoseconds),
        _ if thunks.polls.binary_search(&address).is_ok() => Some(Callee::Poll),
        _ => (address >= thunks.leaves.end && is_yield()).then_some(Callee::Yield),
    }
}

impl Return {
    /// The result of a call that has just returned, after so many blocks of a round.
    pub(super) fn of(callee: Callee, position: usize, frame: &Frame) -> Self {
        // SAFETY: the entry has stored the vector registers there.
        let xmm0 = unsafe { frame.vectors.byte_add(XMM0).cast::<f64>().read() };
        Self { callee, position, rax: frame.registers[0], xmm0 }
    }

    /// Gives the program the call's result again. A clock's is so much later.
    pub(super) fn repeat(&self, frame: &mut Frame, later: Duration) {
        let (nanos, seconds) = match self.callee {
            Callee::Nanoseconds => (later.as_picos() / 1000, 0.0),
            Callee::Seconds => (0, later.as_secs_f64()),
            _ => (0, 0.0),
        };
        frame.registers[0] = self.rax.wrapping_add(nanos);
        // SAFETY: the entry restores the vector registers from there, the SSE ones if bit 1 is set.
        unsafe {
            frame.vectors.byte_add(XMM0).cast::<f64>().write(self.xmm0 + seconds);
            (*frame.vectors)[STORED_PARTS] |= 2;
        }
    }
}

impl Round<'_> {
    /// Each access, with the bytes that it has touched.
    pub(super) fn accesses(&self) -> impl Iterator<Item = (Use, std::ops::Range<usize>)> {
        let accesses = self.recording.blocks.iter().flat_map(|it| &it.block.accesses);
        let bytes = |at: u64, count: u16| at as usize..at as usize + usize::from(count);
        accesses
            .zip(&self.recording.addresses)
            .map(move |(it, &at)| (it.usage, bytes(at, it.bytes)))
    }

    /// Whether this round has done just what the one before it did. The states are those after each.
    pub(super) fn changes_nothing(
        &self,
        first: &Self,
        [before, after]: [&State; 2],
        timed: &Timed,
    ) -> bool {
        let path = |round: &Self| {
            round.recording.blocks.iter().map(|it| it.block.start).collect::<Vec<_>>()
        };
        let blocks = &self.recording.blocks;
        if blocks.iter().any(|it| it.is_opaque)
            || path(self) != path(first)
            || self.recording.addresses != first.recording.addresses
            || (before.address, before.stack) != (after.address, after.stack)
        {
            return false;
        }
        let (mut stored, mut carried) = (FxHashSet::default(), FxHashSet::default());
        for (usage, bytes) in self.accesses() {
            carried
                .extend(bytes.clone().filter(|byte| usage != Use::Store && !stored.contains(byte)));
            stored.extend(bytes.filter(|_| usage != Use::Load));
        }
        let (read, _) = blocks
            .iter()
            .fold((0, 0), |(read, written), it| (read | it.read & !written, written | it.written));
        let registers = || (0..16).filter(|number| read & KEPT & 1 << number != 0);
        registers()
            .all(|it| before.registers[it] == after.registers[it] && timed.registers >> it & 1 == 0)
            && (before.memory.iter().zip(&after.memory))
                .filter(|(it, _)| carried.contains(&it.0))
                .all(|(old, new)| old == new && !timed.bytes.contains(&old.0))
    }

    /// `None` if an address follows from the clock, since no rehearsal could then be undone.
    pub(super) fn follow_the_time(&self) -> Option<Timed> {
        let mut is_linear = true;
        let (mut registers, mut bytes, mut accesses) =
            (0u64, FxHashSet::default(), self.accesses());
        for (position, translated) in self.recording.blocks.iter().enumerate() {
            for call in self.returns.iter().filter(|it| it.position == position) {
                let is_clock = matches!(call.callee, Callee::Seconds | Callee::Nanoseconds);
                registers = registers & u64::from(KEPT) | if is_clock { RESULTS } else { 0 };
            }
            for operation in &translated.block.operations {
                let set = |list: &[u8]| {
                    list.iter().fold(0, |set, it| set | 1 << it) & !(1 << NO_REGISTER)
                };
                if registers & set(&operation.address) != 0 {
                    return None;
                }
                let mut operands = (registers & set(&operation.sources)).count_ones();
                for (usage, range) in accesses.by_ref().take(operation.accesses.into()) {
                    let is_loaded =
                        usage != Use::Store && range.clone().any(|it| bytes.contains(&it));
                    operands += u32::from(is_loaded);
                    for byte in range.filter(|_| usage != Use::Load) {
                        _ = if operands > 0 { bytes.insert(byte) } else { bytes.remove(&byte) };
                    }
                }
                let results = set(&operation.results);
                registers = if operands > 0 { registers | results } else { registers & !results };
                // A branch has no result, and an integer may be the time cut to a whole number.
                is_linear &= match operation.kind {
                    _ if operands == 0 || results == 0 => true,
                    Kind::Move => operation.is_float,
                    Kind::FloatAdd => results & INTEGERS == 0,
                    Kind::FloatMultiply | Kind::MultiplyAdd => operands == 1,
                    _ => false,
                };
            }
        }
        Some(Timed { registers, bytes, is_linear })
    }
}
