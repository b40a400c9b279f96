//! The way from a program's code into midplane's and back, at any instruction, and the words that
//! each thread keeps for counting.
//!
//! Counters, thunks and traced code all leave by a *trap*: 32 bytes that step over the red zone,
//! call [`entry`], and then jump to where the handler has said. Every register is kept.

#![allow(unsafe_code, reason = "assembly that saves and restores the program's registers")]

use std::mem::offset_of;
use std::ptr::with_exposed_provenance_mut as pointer;

pub(super) use assembly::{call_on_stack, entry, local_offset, lookup, stack_pointer};

pub(super) const COUNTERS: usize = 4;

/// A thread's words, which generated code reaches through the segment register `fs`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Local {
    /// Each site counts one of these down, and traps when it is negative. With only one, every site
    /// would have to wait for the one before it.
    pub units: [i32; COUNTERS],
    /// Thunks count this one down, in sixteenths of a cycle.
    pub library: i32,
    /// The thunk that was last called, counting from 1.
    pub import: u64,
    /// Not 0 once the thread has asked an OpenMP runtime for work that goes to whoever is idle.
    pub shares_work: u64,
    /// The counts at the last sample of the host's time.
    pub sampled: [i32; COUNTERS],
    /// The address of the thread's meter while the program's code runs, or 0.
    pub meter: usize,
    /// The address of what the run's ranks share, for the sampler of uncounted code.
    pub counting: usize,
    /// For a wrapper: the function that it stands before, and where the call's seventh argument is.
    pub wrapped: [usize; 2],
    /// The address of the rank's image.
    pub base: usize,
    /// Where a trap or a lookup goes on.
    pub jump: usize,
    /// The rest is the tracer's. This is the address of its [`Directory`].
    pub directory: usize,
    pub blocks_left: u64,
    /// Where the next block records itself.
    pub cursor: usize,
    /// Where the program is going.
    pub target: usize,
    /// Where a library function, which returns to traced code, would have returned.
    pub returning: usize,
    pub spills: [usize; 2],
}

/// A thread's words while its meter is stopped, but for the counts. Other ranks may have the
/// thread meanwhile.
#[repr(C)]
pub(super) struct Parked {
    pub shares_work: u64,
    sampled: [i32; COUNTERS],
    base: usize,
    counting: usize,
    /// All of them, once the thread has been in traced code or in a wrapper.
    all: Option<Box<Local>>,
}

/// What [`lookup`] searches. Places in the code are offsets from the directory's own address.
#[repr(C)]
pub(super) struct Directory {
    /// The thunks that traced code calls without leaving the trace.
    pub leaves: usize,
    pub leaves_length: usize,
    /// The code that calls one, and the code that leaves for any other target.
    pub call_outside: usize,
    pub leave: usize,
    /// By the low half of a block's offset in the image: that offset above, and its code below.
    pub blocks: [std::sync::atomic::AtomicU64; 1 << 16],
}

/// Why code has trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Reason {
    /// A site has used up the count of units.
    Site,
    /// A thunk has used up the count of cycles.
    Library,
    /// A call has to be priced from its arguments.
    Routine,
    /// Traced code stops before the address in [`Local::target`].
    Leave,
    /// The same, with an offset in the image.
    LeaveAt,
}

/// What follows the call in a trap.
#[repr(C, packed)]
struct Tail {
    jump: [u8; 8],
    reason: Reason,
    /// From the start of this tail to where the program goes on if the handler has no other plan.
    resume: i32,
}

/// The program's state during a trap.
#[repr(C)]
pub(super) struct Frame {
    /// What `xsave` has stored.
    pub vectors: *mut [u8; VECTOR_BYTES],
    /// By their numbers in the encoding. The place of `rsp` is unused.
    pub registers: [u64; 16],
    pub flags: u64,
    tail: *const Tail,
}

/// Room for the x87, SSE, AVX and AVX-512 registers, which the mask selects.
pub(super) const VECTOR_BYTES: usize = 2688;
const VECTOR_MASK: u32 = 0xe7;
/// The bytes below the stack pointer that a function may use without moving it.
pub(super) const RED_ZONE: usize = 128;

impl Local {
    /// Nothing is counted on the thread.
    pub(super) const OFF: Self = Self {
        units: [i32::MAX; COUNTERS],
        library: i32::MAX,
        import: 0,
        shares_work: 0,
        sampled: [0; COUNTERS],
        meter: 0,
        counting: 0,
        wrapped: [0; 2],
        base: 0,
        jump: 0,
        directory: 0,
        blocks_left: 0,
        cursor: 0,
        target: 0,
        returning: 0,
        spills: [0; 2],
    };

    /// This thread's. They start as zeros.
    #[inline]
    fn current() -> *mut Self {
        pointer(assembly::thread_pointer().wrapping_add_signed(local_offset() as isize))
    }

    /// A copy of this thread's.
    #[inline]
    pub(super) fn read() -> Self {
        // SAFETY: the words are this thread's own, and zeros are a valid value.
        unsafe { *Self::current() }
    }

    /// Notes this thread's counts, and says whether they have stood still since the last time.
    pub(super) fn sample() -> bool {
        let local = Self::current();
        // SAFETY: the words are this thread's own.
        unsafe { (&raw mut (*local).sampled).replace((*local).units) == (*local).units }
    }

    /// Puts these in the place of the thread's, and gives those.
    #[inline]
    pub(super) fn install(self) -> Self {
        // SAFETY: the words are this thread's own, and zeros are a valid value.
        unsafe { Self::current().replace(self) }
    }
}

/// These run at every MPI call, and so move only the words that are in use.
impl Parked {
    pub(super) fn new(base: usize, counting: usize) -> Self {
        Self { shares_work: 0, sampled: [0; COUNTERS], base, counting, all: None }
    }

    /// Switches this thread's counting off, and gives its counts of units and of library calls.
    /// There are none if it was off already, as after a long jump out of a library.
    #[inline(always)]
    pub(super) fn park(&mut self) -> Option<([i32; COUNTERS], i32)> {
        let local = Local::current();
        // SAFETY: the words are this thread's own, and zeros are a valid value. The counts are read
        // one by one: a wider load would have to wait until their last stores are in the cache.
        unsafe {
            let units = std::array::from_fn(|at| (&raw const (*local).units[at]).read_volatile());
            let counts = ((*local).meter != 0).then_some((units, (*local).library));
            if counts.is_some() {
                (self.shares_work, self.sampled) = ((*local).shares_work, (*local).sampled);
                if (*local).directory | (*local).wrapped[0] != 0 {
                    self.park_all();
                }
            }
            ((*local).counting, (*local).meter) = (0, 0);
            ((*local).units, (*local).library) = (Local::OFF.units, Local::OFF.library);
            counts
        }
    }

    #[inline(never)]
    fn park_all(&mut self) {
        **self.all.get_or_insert_with(|| Box::new(Local::OFF)) = Local::OFF.install();
    }

    /// Gives this thread its words back, with these counts and the address of its meter.
    #[inline(always)]
    pub(super) fn restore(&self, units: [i32; COUNTERS], library: i32, meter: usize) {
        if let Some(all) = &self.all {
            all.install();
        }
        let local = Local::current();
        // SAFETY: the words are this thread's own.
        unsafe {
            ((*local).units, (*local).library, (*local).import) = (units, library, 0);
            ((*local).shares_work, (*local).sampled) = (self.shares_work, self.sampled);
            ((*local).base, (*local).counting, (*local).meter) = (self.base, self.counting, meter);
        }
    }
}

impl Frame {
    pub(super) fn reason(&self) -> Reason {
        // SAFETY: the trap's call has pushed the address of its tail.
        unsafe { (*self.tail).reason }
    }

    /// Where the program would have gone without the trap.
    pub(super) fn resume(&self) -> usize {
        // SAFETY: as above.
        self.tail.addr().wrapping_add_signed(unsafe { (*self.tail).resume } as isize)
    }

    /// The program's stack pointer.
    pub(super) fn stack(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance() + size_of::<Self>() + RED_ZONE
    }

    /// An integer argument of the call that has trapped in a thunk.
    ///
    /// # Safety
    /// The call has that many.
    pub(super) unsafe fn argument(&self, index: usize) -> usize {
        match ARGUMENTS.get(index) {
            Some(&register) => self.registers[usize::from(register)] as usize,
            // SAFETY: the others lie above the return address.
            None => unsafe { *pointer::<usize>(self.stack() + 8 * (index - 5)) },
        }
    }
}

/// The registers of the first arguments: `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
pub(super) const ARGUMENTS: [u8; 6] = [7, 6, 2, 1, 8, 9];

#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod assembly {
    use std::arch::{asm, global_asm, naked_asm};

    use super::*;

    // Rust's own thread-locals may lie at another distance from `fs` on each thread.
    global_asm!(
        ".pushsection .tbss.midplane_local,\"awT\",@nobits",
        ".balign 64",
        ".weak midplane_local",
        ".hidden midplane_local",
        ".type midplane_local,@object",
        "midplane_local: .zero {size}",
        ".popsection",
        size = const size_of::<Local>(),
    );

    /// From `fs` to the thread's [`Local`]. It is the same on all threads.
    #[inline]
    pub fn local_offset() -> i32 {
        let offset: isize;
        // SAFETY: it reads a word that the linker has filled in.
        unsafe {
            asm!("mov {}, qword ptr [rip + midplane_local@GOTTPOFF]", out(reg) offset,
                options(pure, nomem, nostack, preserves_flags));
        }
        offset as i32
    }

    #[inline]
    pub fn thread_pointer() -> usize {
        let address;
        // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
        unsafe {
            asm!("mov {}, fs:[0]", out(reg) address, options(readonly, nostack, preserves_flags))
        };
        address
    }

    #[inline(always)]
    pub fn stack_pointer() -> usize {
        let address;
        // SAFETY: it only reads the register.
        unsafe { asm!("mov {}, rsp", out(reg) address, options(nomem, nostack, preserves_flags)) };
        address
    }

    /// Saves a [`Frame`], and calls the handler with the floating-point state that Rust expects.
    ///
    /// # Safety
    /// The caller is a trap.
    #[unsafe(naked)]
    pub unsafe extern "C" fn entry() {
        naked_asm!(
            "pushfq",
            "push r15", "push r14", "push r13", "push r12", "push r11", "push r10", "push r9",
            "push r8", "push rdi", "push rsi", "push rbp", "push rax", "push rbx", "push rdx",
            "push rcx", "push rax", "push rax",
            "mov rbx, rsp", "sub rsp, {bytes}", "and rsp, -64", "mov [rbx], rsp",
            // `xrstor` wants zeros in the parts of the header that `xsave` does not write.
            "xor edx, edx",
            "mov [rsp + 512], rdx", "mov [rsp + 520], rdx", "mov [rsp + 528], rdx",
            "mov [rsp + 536], rdx", "mov [rsp + 544], rdx", "mov [rsp + 552], rdx",
            "mov [rsp + 560], rdx", "mov [rsp + 568], rdx",
            "mov eax, {mask}", "xsave64 [rsp]",
            "cld", "emms", "push 0x1f80", "ldmxcsr [rsp]", "pop rax",
            "mov rdi, rbx", "call {handler}",
            "mov rdx, qword ptr [rip + midplane_local@GOTTPOFF]", "mov fs:[rdx + {jump}], rax",
            "mov eax, {mask}", "xor edx, edx", "xrstor64 [rsp]",
            "lea rsp, [rbx + 8]",
            "pop rax", "pop rcx", "pop rdx", "pop rbx", "pop rbp", "pop rbp", "pop rsi", "pop rdi",
            "pop r8", "pop r9", "pop r10", "pop r11", "pop r12", "pop r13", "pop r14", "pop r15",
            "popfq", "ret {red_zone}",
            bytes = const VECTOR_BYTES,
            mask = const VECTOR_MASK,
            jump = const offset_of!(Local, jump),
            red_zone = const RED_ZONE,
            handler = sym crate::loader::counting::on_trap,
        )
    }

    /// Sets [`Local::jump`] to the traced code for [`Local::target`], and keeps every register.
    ///
    /// # Safety
    /// The caller is traced code that has stepped over the red zone.
    #[unsafe(naked)]
    pub unsafe extern "C" fn lookup() {
        naked_asm!(
            "push rax", "push rcx", "push rdx", "push rsi", "push rdi", "lahf", "seto al",
            "mov rdx, qword ptr [rip + midplane_local@GOTTPOFF]",
            "mov rsi, fs:[rdx + {directory}]",
            "mov rcx, fs:[rdx + {target}]", "sub rcx, fs:[rdx + {base}]",
            "movzx edi, cx", "mov rdi, [rsi + 8 * rdi + {blocks}]",
            "test edi, edi", "jz 2f",
            "push rdi", "shr rdi, 32", "cmp rdi, rcx", "pop rdi", "mov edi, edi", "je 3f",
            "2:", "mov rcx, fs:[rdx + {target}]", "sub rcx, [rsi + {leaves}]",
            "cmp rcx, [rsi + {leaves_length}]",
            "mov rdi, [rsi + {leave}]", "cmovb rdi, [rsi + {call_outside}]",
            "3:", "add rsi, rdi", "mov fs:[rdx + {jump}], rsi",
            "add al, 0x7f", "sahf", "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop rax",
            "ret {red_zone}",
            directory = const offset_of!(Local, directory),
            target = const offset_of!(Local, target),
            base = const offset_of!(Local, base),
            jump = const offset_of!(Local, jump),
            blocks = const offset_of!(Directory, blocks),
            leaves = const offset_of!(Directory, leaves),
            leaves_length = const offset_of!(Directory, leaves_length),
            leave = const offset_of!(Directory, leave),
            call_outside = const offset_of!(Directory, call_outside),
            red_zone = const RED_ZONE,
        )
    }

    /// Calls a C function with the stack pointer at `top`, so that the places of its variables do
    /// not depend on the frames above. It has no unwind table, so no exception gets past it.
    ///
    /// # Safety
    /// `top` is aligned to 16 bytes, and is a little below the stack pointer. There are `count`
    /// arguments, at least six, and the function accepts them or the first few.
    #[unsafe(naked)]
    pub unsafe extern "C" fn call_on_stack(
        function: usize,
        top: usize,
        arguments: *const usize,
        count: usize,
    ) -> usize {
        naked_asm!(
            "push rbp",
            "mov rbp, rsp",
            "mov r11, rdi",
            "mov rsp, rsi",
            "mov r10, rdx",
            "test cl, 1",
            "jz 2f",
            "push rax",
            "2:",
            "cmp rcx, 6",
            "jbe 3f",
            "push qword ptr [r10 + 8 * rcx - 8]",
            "dec rcx",
            "jmp 2b",
            "3:",
            "mov rdi, [r10]",
            "mov rsi, [r10 + 8]",
            "mov rdx, [r10 + 16]",
            "mov rcx, [r10 + 24]",
            "mov r8, [r10 + 32]",
            "mov r9, [r10 + 40]",
            "xor eax, eax",
            "call r11",
            "leave",
            "ret",
        )
    }
}

/// On other hosts no program gets loaded, and this only has to compile.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
mod assembly {
    pub fn local_offset() -> i32 {
        unreachable!("the host has been checked")
    }

    pub fn thread_pointer() -> usize {
        local_offset() as usize
    }

    pub use thread_pointer as stack_pointer;
    pub use thread_pointer as entry;
    pub use thread_pointer as lookup;

    pub unsafe fn call_on_stack(_: usize, _: usize, _: *const usize, _: usize) -> usize {
        thread_pointer()
    }
}
