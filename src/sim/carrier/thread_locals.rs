//! A set of thread-locals that any thread can take on for a while.
//!
//! Code keeps the addresses of thread-locals, such as `errno`, across the calls in which its fiber is
//! suspended. So a fiber must always run with the same set, and no two threads may use that at once.
//! Here each set belongs to a thread that only sleeps, and whoever runs the fibers switches its
//! thread pointer to that one's. To the C library and to Rust's, it then is that thread.

#![allow(unsafe_code, reason = "switching the thread pointer")]

pub(super) use host::{Owner, ThreadLocals, can_switch};

#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod host {
    use std::arch::asm;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::sync::atomic::Ordering::{Acquire, Release};
    use std::sync::atomic::{AtomicU32, AtomicUsize};
    use std::{mem, ptr, thread};

    use rustix::thread::futex;

    /// In `AT_HWCAP2`: programs may set their thread pointer, as they can from Linux 5.9.
    const FSGSBASE: libc::c_ulong = 2;

    pub(in crate::sim) fn can_switch() -> bool {
        // SAFETY: the call only reads a table.
        unsafe { libc::getauxval(libc::AT_HWCAP2) & FSGSBASE != 0 }
    }

    /// The thread that a set belongs to.
    #[derive(Default)]
    pub(in crate::sim) struct Owner {
        /// Its thread pointer, from when it leaves the set alone until somebody takes that.
        pointer: AtomicUsize,
        is_released: AtomicU32,
    }

    impl Owner {
        /// Lends the calling thread's set until the [`ThreadLocals`] are dropped. Needs
        /// [`can_switch`], and somebody to call [`Self::borrow`].
        pub(in crate::sim) fn lend(&self) {
            // SAFETY: the set of signals is plain data. A handler would use the thread-locals.
            unsafe {
                let mut all: libc::sigset_t = mem::zeroed();
                libc::sigfillset(&raw mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, ptr::null_mut());
            }
            self.pointer.store(Registers::get().thread_pointer, Release);
            // A bare system call, since every other way to sleep uses thread-locals.
            while self.is_released.load(Acquire) == 0 {
                let _ = futex::wait(&self.is_released, futex::Flags::PRIVATE, 0, None);
            }
        }

        /// Waits until a thread has called [`Self::lend`].
        pub(in crate::sim) fn borrow(&self) -> ThreadLocals<'_> {
            loop {
                match self.pointer.swap(0, Acquire) {
                    0 => thread::yield_now(),
                    thread_pointer => {
                        let registers = Registers { thread_pointer, ..Registers::get() };
                        return ThreadLocals { owner: self, registers };
                    }
                }
            }
        }
    }

    /// The sole use of one thread's thread-locals, and of its floating-point environment.
    pub(in crate::sim) struct ThreadLocals<'a> {
        owner: &'a Owner,
        registers: Registers,
    }

    impl ThreadLocals<'_> {
        /// Does `work` with these in the place of the calling thread's own.
        // The compiler takes a function's thread pointer to be constant. So this one uses no
        // thread-local, and neither its caller nor its callee is merged with it.
        #[inline(never)]
        pub(in crate::sim) fn enter(&mut self, work: &mut (dyn FnMut() + Send)) {
            #[inline(never)]
            fn call(work: &mut dyn FnMut()) -> thread::Result<()> {
                catch_unwind(AssertUnwindSafe(work))
            }
            let own = Registers::get();
            // SAFETY: the owner sleeps, and `&mut self` keeps other threads out. As `work` is `Send`,
            // it holds nothing of the caller's thread-locals that another thread could not use.
            unsafe { self.registers.set(own) };
            let outcome = call(work);
            self.registers = Registers::get();
            // SAFETY: they are this thread's own.
            unsafe { own.set(self.registers) };
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
        }
    }

    impl Drop for ThreadLocals<'_> {
        fn drop(&mut self) {
            self.owner.is_released.store(1, Release);
            let _ = futex::wake(&self.owner.is_released, futex::Flags::PRIVATE, 1);
        }
    }

    /// What a thread has of its own and keeps across calls, besides its stack.
    #[derive(Clone, Copy)]
    struct Registers {
        thread_pointer: usize,
        mxcsr: u32,
        /// The control word, and the flags of exceptions from the status word.
        x87: [u16; 2],
    }

    impl Registers {
        #[inline(always)]
        fn get() -> Self {
            const X87_FLAGS: u16 = 0x3f;
            let (mut mxcsr, mut control) = (0u32, 0u16);
            let (thread_pointer, status): (usize, u16);
            // SAFETY: these read registers into locals. The first word at the thread pointer is that
            // pointer itself, by the ELF ABI for thread-local storage.
            unsafe {
                asm!(
                    "mov {}, fs:0", "stmxcsr [{}]", "fnstcw [{}]", "fnstsw ax",
                    out(reg) thread_pointer, in(reg) &raw mut mxcsr, in(reg) &raw mut control,
                    out("ax") status, options(nostack, preserves_flags),
                );
            }
            Self { thread_pointer, mxcsr, x87: [control, status & X87_FLAGS] }
        }

        /// # Safety
        /// [`can_switch`] holds, and no other thread uses the thread-locals. The thread's registers
        /// are `current` now.
        #[inline(always)]
        unsafe fn set(self, current: Self) {
            const NO_REGISTER_IN_USE: u32 = 0xffff;
            // SAFETY: the caller has promised it, and a thread has had these values. The x87's status
            // can be set only with its whole environment, and none of its registers is in use at a call.
            unsafe {
                asm!("wrfsbase {}", in(reg) self.thread_pointer, options(nostack, preserves_flags));
                if self.mxcsr != current.mxcsr {
                    asm!("ldmxcsr [{}]", in(reg) &raw const self.mxcsr, options(nostack, readonly));
                }
                if self.x87 != current.x87 {
                    let [control, status] = self.x87.map(u32::from);
                    let all = [control, status, NO_REGISTER_IN_USE, 0, 0, 0, 0];
                    asm!("fnclex", "fldenv [{}]", in(reg) &raw const all, options(nostack, readonly));
                }
            }
        }
    }
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
mod host {
    pub(in crate::sim) fn can_switch() -> bool {
        false
    }

    #[derive(Default)]
    pub(in crate::sim) struct Owner(());

    pub(in crate::sim) struct ThreadLocals<'a>(std::marker::PhantomData<&'a Owner>);

    impl Owner {
        pub(in crate::sim) fn lend(&self) {}

        pub(in crate::sim) fn borrow(&self) -> ThreadLocals<'_> {
            unreachable!("this host cannot switch thread-locals")
        }
    }

    impl ThreadLocals<'_> {
        pub(in crate::sim) fn enter(&mut self, _: &mut (dyn FnMut() + Send)) {
            unreachable!("this host cannot switch thread-locals")
        }
    }
}
