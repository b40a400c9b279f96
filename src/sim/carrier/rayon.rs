//! Whether the program has rayon in it.
//!
//! Rayon cannot be asked without depending on it, and asking would start its global pool. Nor can
//! threads be pinned only while they wait: that more than doubles the cost of a switch. So this
//! looks among the program's constants for the name of the variable that sizes the pool.

#![allow(unsafe_code, reason = "reading the program's own constants")]

use std::sync::LazyLock;

pub(super) fn is_linked() -> bool {
    static IS_LINKED: LazyLock<bool> = LazyLock::new(|| {
        // It is in lower case here, or this constant would be found.
        let name = std::hint::black_box("rayon_num_threads");
        is_beside(name, name.to_ascii_uppercase().as_bytes())
    });
    *IS_LINKED
}

/// Whether `wanted` is in the read-only segment that holds `constant`.
#[cfg(target_os = "linux")]
fn is_beside(constant: &'static str, wanted: &[u8]) -> bool {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" fn search(
        object: *mut libc::dl_phdr_info,
        _: usize,
        query: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the query that it was given.
        let (base, segments, (constant, wanted)) = unsafe {
            let libc::dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *object;
            let segments = std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into());
            (dlpi_addr as usize, segments, *query.cast::<(usize, &[u8])>())
        };
        let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let mut spans = loaded.map(|it| (base.wrapping_add(it.p_vaddr as _), it.p_memsz as usize));
        let span = spans.find(|&(start, length)| (start..start + length).contains(&constant));
        span.is_some_and(|(start, length)| {
            // SAFETY: the segment is mapped whole, and is readable since a constant is in it.
            let at =
                unsafe { libc::memmem(start as _, length, wanted.as_ptr().cast(), wanted.len()) };
            !at.is_null()
        })
        .into()
    }

    let mut query = (constant.as_ptr() as usize, wanted);
    // SAFETY: `search` takes the query as the type that it has here.
    unsafe { libc::dl_iterate_phdr(Some(search), (&raw mut query).cast()) != 0 }
}

/// Elsewhere it may be.
#[cfg(not(target_os = "linux"))]
fn is_beside(_: &'static str, _: &[u8]) -> bool {
    true
}
