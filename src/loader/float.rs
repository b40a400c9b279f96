//! The floating-point environment: rounding, traps, and the flags of exceptions.
//!
//! The processor has one for each thread. A rank's own is loaded only while the program's code runs,
//! so ranks that share a thread keep theirs apart, and midplane's code has the default that Rust
//! requires.

#![allow(unsafe_code, reason = "the processor's control registers")]

use std::cell::Cell;

/// The flags of the six exceptions, in MXCSR and in the x87's status word.
const FLAGS: u32 = 0x3f;
/// The bits of MXCSR that give the direction of rounding; all clear for nearest.
const ROUNDING: u32 = 0x6000;
/// The state of a new process: round to nearest, no traps, no flags.
const DEFAULT_MXCSR: u32 = 0x1f80;
const DEFAULT_X87: [u16; 2] = [0x37f, 0];

#[inline]
pub(super) fn rounds_to_nearest(mxcsr: u32) -> bool {
    mxcsr & ROUNDING == 0
}

/// A rank's environment, while it is not in the processor.
pub(super) struct FloatState {
    /// For `float` and `double`.
    mxcsr: Cell<u32>,
    /// For `long double`: the control word, and the flags of the status word. midplane does not use
    /// the x87, so these stay in the processor until another rank runs on the thread.
    x87: Cell<[u16; 2]>,
}

impl FloatState {
    pub(super) fn new() -> Self {
        Self { mxcsr: Cell::new(DEFAULT_MXCSR), x87: Cell::new(DEFAULT_X87) }
    }

    /// Takes the thread's MXCSR, and leaves the default rounding and traps in its place.
    #[inline]
    pub(super) fn save(&self) {
        self.mxcsr.set(registers::mxcsr());
        if self.mxcsr.get() & !FLAGS != DEFAULT_MXCSR {
            // SAFETY: this is the environment that Rust assumes.
            unsafe { registers::set_mxcsr(DEFAULT_MXCSR) };
        }
    }

    /// Whether that MXCSR rounds to nearest.
    #[inline]
    pub(super) fn rounds_to_nearest(&self) -> bool {
        rounds_to_nearest(self.mxcsr.get())
    }

    /// Puts that MXCSR back.
    ///
    /// # Safety
    /// No floating-point arithmetic of Rust's runs on this thread before the next [`Self::save`].
    #[inline]
    pub(super) unsafe fn restore(&self) {
        // SAFETY: the value came from the register, and the caller has promised the rest.
        unsafe { registers::set_mxcsr(self.mxcsr.get()) };
    }

    /// Takes the x87 over from the rank that has run last on the thread, unless that has ended.
    #[inline]
    pub(super) fn take_x87_from(&self, last: Option<&Self>) {
        let loaded = registers::x87();
        last.inspect(|last| last.x87.set(loaded));
        if loaded != self.x87.get() {
            // SAFETY: the values came from these registers, which Rust's code does not use.
            unsafe { registers::set_x87(self.x87.get()) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    #[inline]
    pub fn mxcsr() -> u32 {
        let mut value = 0;
        // SAFETY: it only writes to `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    pub unsafe fn set_mxcsr(value: u32) {
        // SAFETY: the caller vouches for the value.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack, readonly)) };
    }

    #[inline]
    pub fn x87() -> [u16; 2] {
        let (mut control, status): (u16, u16);
        control = 0;
        // SAFETY: it only writes to the two variables.
        unsafe {
            asm!("fnstcw [{}]", "fnstsw ax", in(reg) &raw mut control, out("ax") status,
                options(nostack, preserves_flags));
        }
        [control, status & super::FLAGS as u16]
    }

    /// The status word can be written only as a part of the whole environment.
    #[cold]
    pub unsafe fn set_x87([control, flags]: [u16; 2]) {
        const NO_REGISTER_IN_USE: u32 = 0xffff;
        let environment = [control.into(), flags.into(), NO_REGISTER_IN_USE, 0, 0, 0, 0];
        // SAFETY: this is the layout of `fldenv`, and no x87 register is in use at a call. `fnclex`
        // drops a trap that another rank has left pending.
        unsafe {
            asm!("fnclex", "fldenv [{}]", in(reg) &raw const environment, options(nostack, readonly));
        }
    }
}

/// On other hosts no program gets loaded, and this only has to compile.
#[cfg(not(target_arch = "x86_64"))]
mod registers {
    pub fn mxcsr() -> u32 {
        unreachable!("the host has been checked")
    }

    pub fn x87() -> [u16; 2] {
        unreachable!("the host has been checked")
    }

    pub unsafe fn set_mxcsr(_: u32) {}
    pub unsafe fn set_x87(_: [u16; 2]) {}
}
