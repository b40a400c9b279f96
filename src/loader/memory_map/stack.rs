//! The frames of a rank's program, as seen from an MPI call.
//!
//! The system's unwinder passes midplane's own frames, and stops at the first in the image, which it
//! has no tables for. From there on the image's own are used (DWARF 5, section 6.4).

#![allow(unsafe_code, reason = "the system's unwinder, and reading a rank's memory")]

use std::ffi::{c_int, c_void};
use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};

use super::expression::{Context, Expression};
use super::file::File;
use super::variables::Function;
use super::{Slice, Symbols};

/// DWARF's numbers for `rbx`, `rbp` and `r12` to `r15`, which a call leaves as they were.
const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
const STACK_POINTER: u16 = 7;
const ENCODING: gimli::Encoding =
    gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

/// A file's `.eh_frame_hdr` and `.eh_frame`.
pub(super) struct UnwindTables {
    index: Vec<u8>,
    frames: Vec<u8>,
    bases: BaseAddresses,
}

/// A function's state while it is in a call.
#[derive(Clone, Copy, Default)]
struct Registers {
    /// Where that call returns to.
    next: usize,
    stack_pointer: usize,
    preserved: [Option<usize>; 6],
}

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub file: &'a File,
    pub function: Option<&'a Function>,
    /// The address in that file of a byte of the call that it is making.
    pub instruction: usize,
    /// Its return address is the word below this.
    pub end: usize,
    pub return_address: usize,
    registers: Registers,
    readable: &'a Readable,
}

/// The memory of the running rank that is certain to be mapped.
pub(super) struct Readable {
    pub image: Range<usize>,
    /// From the frame of an entry, up to the start of the rank's program.
    stack: Range<usize>,
}

/// The frames of the program, from the innermost outwards.
pub(super) struct Frames<'a> {
    symbols: &'a Symbols,
    readable: &'a Readable,
    next: Option<Registers>,
    context: UnwindContext<usize>,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

impl Readable {
    /// `stack` is the part of a rank's stack that it may have used. A caller on another stack, such
    /// as that of the program's own coroutine, gets none of it.
    ///
    /// # Safety
    /// Both ranges are mapped while the result is in use, but for the stack below the caller.
    pub(super) unsafe fn new(image: Range<usize>, stack: &Range<usize>) -> Self {
        let here = (&raw const image).addr();
        Self { image, stack: if stack.contains(&here) { here..stack.end } else { 0..0 } }
    }

    /// Only a heap block, and nothing else.
    ///
    /// # Safety
    /// It stays allocated while the result is in use.
    pub(super) unsafe fn block(block: Range<usize>) -> Self {
        Self { image: block, stack: 0..0 }
    }

    /// Reads a number of up to 8 bytes.
    pub(super) fn load(&self, address: usize, bytes: usize) -> Option<usize> {
        let (end, mut word) = (address.checked_add(bytes)?, [0; 8]);
        [&self.image, &self.stack].iter().find(|it| it.start <= address && end <= it.end)?;
        for (byte, address) in word.iter_mut().zip(address..end) {
            // SAFETY: it is mapped. The program may never have set it, or have a thread that writes
            // to it, so the compiler must assume nothing.
            *byte = unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
        Some(usize::from_le_bytes(word))
    }

    /// The registers of the innermost frame in the image, which is that of an MPI call's stub.
    fn stub(&self) -> Option<Registers> {
        type Search<'a> = (&'a Range<usize>, Option<Registers>);
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        unsafe extern "C" fn visit(context: *mut c_void, search: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes its context, which has the place of every preserved
            // register, and the argument below.
            unsafe {
                let ((image, found), next) =
                    (&mut *search.cast::<Search<'_>>(), _Unwind_GetIP(context));
                if !image.contains(&next) {
                    return GO_ON;
                }
                let preserved = PRESERVED.map(|it| Some(_Unwind_GetGR(context, it.into())));
                *found =
                    Some(Registers { next, stack_pointer: _Unwind_GetCFA(context), preserved });
            }
            STOP
        }
        let mut search: Search<'_> = (&self.image, None);
        // SAFETY: `visit` takes an argument of this type.
        unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
        search.1
    }
}

impl UnwindTables {
    /// Each section comes with its address.
    pub(super) fn new(index: (u64, &[u8]), frames: (u64, &[u8])) -> Self {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.0).set_eh_frame(frames.0);
        Self { index: index.1.into(), frames: frames.1.into(), bases }
    }
}

impl<'a> Frames<'a> {
    pub(super) fn new(symbols: &'a Symbols, readable: &'a Readable) -> Self {
        Self { symbols, readable, next: readable.stub(), context: UnwindContext::new() }
    }

    /// The stack pointer of the next frame.
    pub(super) fn stack_pointer(&self) -> Option<usize> {
        self.next.map(|it| it.stack_pointer)
    }

    /// Passes the remaining frames, and says whether they lead to the start-up code, which has no
    /// unwind tables. Those of a callback or a coroutine lead out of the image.
    pub(super) fn reach_the_start(mut self) -> bool {
        self.by_ref().for_each(drop);
        self.next.is_some_and(|it| self.readable.image.contains(&it.next))
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        let (registers, readable) = (self.next?, self.readable);
        let (file, instruction) =
            self.symbols.file_at(registers.next.checked_sub(readable.image.start + 1)?)?;
        let UnwindTables { index, frames, bases } = file.unwind_tables.as_ref()?;
        let index = EhFrameHdr::new(index, LittleEndian).parse(bases, 8).ok()?;
        let frames = EhFrame::new(frames, LittleEndian);
        let (context, at) = (&mut self.context, instruction as u64);
        let table = index.table()?;
        let row =
            table.unwind_info_for_address(&frames, bases, context, at, EhFrame::cie_from_offset);
        let row = row.ok()?;

        // From here on a failure loses the way, and does not show that the start has been reached.
        self.next = None;
        let function = file.variables.function_at(instruction);
        let mut frame =
            Frame { file, function, instruction, end: 0, return_address: 0, registers, readable };
        let evaluate = |expression: &UnwindExpression<usize>, frame: &Frame<'_>| {
            let raw = expression.get::<Slice<'_>, _>(&frames).ok()?;
            Expression::parse(raw, ENCODING, &|_| None)?.evaluate(frame)
        };
        frame.end = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                frame.register(register.0)?.wrapping_add(*offset as usize)
            }
            CfaRule::Expression(expression) => evaluate(expression, &frame)?,
        };
        (frame.end > registers.stack_pointer).then_some(())?;
        frame.return_address = readable.load(frame.end - 8, 8)?;
        let preserved = PRESERVED.map(|number| match row.register(gimli::Register(number)) {
            None | Some(RegisterRule::SameValue) => frame.register(number),
            Some(RegisterRule::Offset(offset)) => {
                readable.load(frame.end.wrapping_add(offset as usize), 8)
            }
            Some(RegisterRule::Expression(place)) => readable.load(evaluate(&place, &frame)?, 8),
            Some(_) => None,
        });
        self.next =
            Some(Registers { next: frame.return_address, stack_pointer: frame.end, preserved });
        Some(frame)
    }
}

impl Frame<'_> {
    /// Its part of the stack, without the return address.
    pub(super) fn range(&self) -> Range<usize> {
        self.registers.stack_pointer..self.end - 8
    }
}

impl Context for Frame<'_> {
    fn file_start(&self) -> usize {
        self.readable.image.start + self.file.range.start
    }

    fn register(&self, number: u16) -> Option<usize> {
        match number {
            STACK_POINTER => Some(self.registers.stack_pointer),
            _ => self.registers.preserved[PRESERVED.iter().position(|&it| it == number)?],
        }
    }

    fn frame_base(&self) -> Option<usize> {
        // Without its function, an expression for the base cannot refer to itself.
        self.function?.frame_base.at(self.instruction)?.evaluate(&Self { function: None, ..*self })
    }

    fn frame_end(&self) -> Option<usize> {
        Some(self.end)
    }

    fn load(&self, address: usize, bytes: usize) -> Option<usize> {
        self.readable.load(address, bytes)
    }
}
