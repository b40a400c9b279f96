//! Hints about memory, to the processor, the kernel and the allocator. None changes a result.

#![allow(unsafe_code, reason = "a processor instruction and system calls")]

/// Prefetches the first two cache lines at `value`.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_lines(std::ptr::from_ref(value).addr(), 2);
}

/// Prefetches the first few cache lines of a buffer. The processor fetches the rest as it is copied.
#[inline(always)]
pub(crate) fn prefetch_start<T>(buffer: &[T]) {
    prefetch_bytes(buffer.as_ptr().addr(), size_of_val(buffer));
}

/// The same for so many bytes at any address.
#[inline(always)]
pub(crate) fn prefetch_bytes(address: usize, bytes: usize) {
    if bytes > 0 {
        prefetch_lines(address, (address % 64 + bytes).div_ceil(64).min(6));
    }
}

/// Prefetches that many cache lines, from any address at all.
#[inline(always)]
pub(crate) fn prefetch_lines(address: usize, lines: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..lines {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address + 64 * line)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, lines);
}

/// Asks for huge pages under a large table that is read at random. In a virtual machine above all,
/// small pages cost such a table more in address translation than in cache misses.
#[allow(clippy::ptr_arg, reason = "the spare capacity counts too")]
pub(crate) fn prefer_huge_pages<T>(table: &Vec<T>) {
    const HUGE: usize = 2 << 20;
    let (start, bytes) = (table.as_ptr().cast::<u8>(), table.capacity() * size_of::<T>());
    if bytes >= 4 * HUGE {
        // The whole of a mapping must get the advice, or it could no longer grow in place.
        let lead = start.addr() % 4096;
        #[cfg(target_os = "linux")]
        // SAFETY: the range is mapped, and the advice changes no contents.
        unsafe {
            libc::madvise(
                start.wrapping_sub(lead).cast_mut().cast(),
                lead + bytes,
                libc::MADV_HUGEPAGE,
            );
        }
        #[cfg(not(target_os = "linux"))]
        let _ = lead;
    }
}

/// Gives the pages of these ranges back to the kernel, with `threads` sharing the work. Unmapping
/// them would do that on one, which for many ranks takes a large part of a short run.
///
/// # Safety
/// The ranges are private mappings of the caller's, whose contents are no longer needed.
pub(crate) unsafe fn release_pages(ranges: &[std::ops::Range<usize>], threads: usize) {
    let release = |share: usize| {
        for range in ranges {
            let edge = |share| range.start + (range.len() / 4096 * share / threads) * 4096;
            let start = std::ptr::with_exposed_provenance_mut(edge(share));
            // SAFETY: the caller has promised it.
            unsafe { libc::madvise(start, edge(share + 1) - edge(share), libc::MADV_DONTNEED) };
        }
    };
    std::thread::scope(|scope| {
        for share in 1..threads {
            // Unmapping does the share of a thread that the host refuses.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || release(share));
        }
        release(0);
    });
}

/// Lets the allocator have at most that many heaps. glibc reserves 64 MiB of addresses for each,
/// and makes eight for every core, which can use up all that `ulimit -v` allows.
pub(crate) fn limit_heaps(most: libc::c_int) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes the allocator's lock, and only sets a number.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, most);
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let _ = most;
}
