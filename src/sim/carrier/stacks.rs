//! Fibers' stacks: one mapping, committed page by page as it is touched, with a guard below each.

#![allow(unsafe_code, reason = "mapping and guarding memory")]

use std::io;
use std::ops::Range;

use corosensei::stack::StackPointer;

use crate::sim::{WorldRank, release_pages};

/// One page would do for Rust, which probes every page of a large frame. C may skip some.
const GUARD: usize = 64 << 10;
/// Linux 6.13 and later: a guard that lives in the page tables and costs no mapping.
#[cfg(target_os = "linux")]
const MADV_GUARD_INSTALL: libc::c_int = 102;
/// Without that, a guard splits the mapping, and a process commonly gets 65,530 of those. So only
/// this many stacks keep their guard. The others are guarded only while they run.
const PERMANENT_GUARDS: usize = 8_192;
/// The pages of fewer stacks are not worth a thread to give them back.
const STACKS_A_RELEASER: usize = 256;

/// The stacks of one run.
#[derive(Debug)]
pub(super) struct Stacks {
    start: usize,
    count: usize,
    stride: usize,
    /// How many stacks, from the first, are always guarded.
    permanent: usize,
    /// Guards live in the page tables, and each worker installs those of its own stacks.
    is_advised: bool,
    workers: usize,
}

/// One fiber's stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stack<'a> {
    stacks: &'a Stacks,
    index: usize,
}

/// Keeps a stack guarded while its fiber runs.
pub(super) struct Guarded<'a>(Option<Stack<'a>>);

impl Stacks {
    pub(super) fn reserve(count: usize, bytes: usize, workers: usize) -> io::Result<Self> {
        // The variable lets tests take the path of older kernels.
        let may_advise = std::env::var_os("MIDPLANE_GUARD_BY_MPROTECT").is_none();
        // SAFETY: the call only gives a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        // Stacks lie an odd number of pages apart, or their tops would share a few sets of the TLB.
        let stride = (GUARD + bytes).next_multiple_of(GUARD.max(2 * page)) + page;
        let explain = |error: io::Error| {
            let mib = count.saturating_mul(stride) >> 20;
            let advice = "lower --stack-size, or raise `ulimit -v`";
            let text = format!(
                "cannot reserve {mib} MiB of addresses for {count} stacks ({error}); {advice}"
            );
            io::Error::new(error.kind(), text)
        };
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        let length = count.saturating_mul(stride);
        // SAFETY: a new anonymous mapping, at an address of the kernel's choice, aliases nothing.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, kind | libc::MAP_NORESERVE, -1, 0)
        };
        if start == libc::MAP_FAILED {
            return Err(explain(io::Error::last_os_error()));
        }
        let mut stacks = Self {
            start: start.expose_provenance(),
            count,
            stride,
            permanent: count,
            is_advised: false,
            workers,
        };
        stacks.keep_pages_small();
        stacks.is_advised = may_advise && stacks.all().take(1).all(Stack::install_guard);
        if !stacks.is_advised {
            stacks.permanent = count.min(PERMANENT_GUARDS);
            let protect = |stack: Stack<'_>| stack.protect(libc::PROT_NONE);
            stacks.all().take(stacks.permanent).try_for_each(protect).map_err(explain)?;
        }
        Ok(stacks)
    }

    #[inline]
    pub(super) fn get(&self, rank: WorldRank) -> Stack<'_> {
        assert!(rank.index() < self.count);
        Stack { stacks: self, index: rank.index() }
    }

    fn all(&self) -> impl Iterator<Item = Stack<'_>> {
        (0..self.count).map(|index| Stack { stacks: self, index })
    }

    /// With huge pages, touching the top of a stack would commit 2 MiB.
    fn keep_pages_small(&self) {
        #[cfg(target_os = "linux")]
        // SAFETY: the range is this mapping, and the advice changes no contents.
        unsafe {
            libc::madvise(pointer(self.start), self.count * self.stride, libc::MADV_NOHUGEPAGE);
        }
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let all = self.start..self.start + self.count * self.stride;
        let releasers = self.workers.min(self.count / STACKS_A_RELEASER);
        // SAFETY: this is the whole mapping, and every fiber on it borrowed `self`, so is gone.
        unsafe {
            if releasers > 1 {
                release_pages(std::slice::from_ref(&all), releasers);
            }
            libc::munmap(pointer(all.start), all.len());
        }
    }
}

impl<'a> Stack<'a> {
    /// The addresses that an overflow of this stack hits.
    #[inline]
    pub(super) fn guard(self) -> Range<usize> {
        let bottom = self.stacks.start + self.index * self.stacks.stride;
        bottom..bottom + GUARD
    }

    /// Call before the stack is first used.
    pub(super) fn prepare(self) {
        if self.stacks.is_advised && !self.install_guard() {
            self.lose_guard(io::Error::last_os_error());
        }
    }

    /// Running unguarded could corrupt a neighbour, and other workers cannot be unwound.
    #[cold]
    fn lose_guard(self, error: io::Error) -> ! {
        eprintln!("midplane: cannot guard the stack of rank {}: {error}", self.index);
        std::process::exit(1);
    }

    /// Call before running on the stack, and keep the result until it is left again.
    #[inline]
    pub(super) fn enter(self) -> Guarded<'a> {
        if self.index < self.stacks.permanent {
            return Guarded(None);
        }
        if let Err(error) = self.protect(libc::PROT_NONE) {
            self.lose_guard(error);
        }
        Guarded(Some(self))
    }

    #[cfg(target_os = "linux")]
    fn install_guard(self) -> bool {
        // SAFETY: the guard lies within the mapping, and holds no data.
        unsafe { libc::madvise(pointer(self.guard().start), GUARD, MADV_GUARD_INSTALL) == 0 }
    }

    #[cfg(not(target_os = "linux"))]
    fn install_guard(self) -> bool {
        false
    }

    fn protect(self, access: libc::c_int) -> io::Result<()> {
        // SAFETY: the guard lies within the mapping, and holds no data.
        match unsafe { libc::mprotect(pointer(self.guard().start), GUARD, access) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Guarded<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(stack) = self.0 {
            // If this fails the guard stays, which is harmless.
            let _ = stack.protect(libc::PROT_READ | libc::PROT_WRITE);
        }
    }
}

// SAFETY: the range is mapped, aligned and far above the least size. It has a guard at its limit
// whenever its fiber runs (see `prepare` and `enter`), and each rank gets one fiber, so nothing else uses it.
unsafe impl corosensei::stack::Stack for Stack<'_> {
    #[inline]
    fn base(&self) -> StackPointer {
        // The first kilobytes of a stack are its busiest: keep them within one page.
        let stagger = self.index % 8 * 64;
        self.limit().saturating_add(self.stacks.stride - stagger)
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.guard().start).expect("a mapping is never at address zero")
    }
}

fn pointer(address: usize) -> *mut libc::c_void {
    std::ptr::with_exposed_provenance_mut(address)
}
