//! The calls that only x86-64 Linux with glibc has. On other hosts no program gets loaded, and
//! they only have to compile.

#![allow(unsafe_code, reason = "calls of the C library")]

use std::ffi::{CStr, c_char, c_int};

pub(super) use calls::*;

use super::guards;

#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod calls {
    use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    pub use libc::{__errno_location as errno_location, dlvsym, malloc_usable_size, memfd_create};

    unsafe extern "C" {
        fn _setjmp(buffer: *mut c_void) -> c_int;
        pub fn siglongjmp(buffer: *const c_void, value: c_int) -> !;
    }

    /// Fills `buffer` by `_setjmp`, stores the stack pointer that it holds, and calls `function`.
    /// A long jump to `buffer` makes this return too.
    ///
    /// It is assembly because Rust cannot call a function that returns twice. It has no unwind
    /// table, so a C++ exception that `function` lets out ends in `std::terminate`, and never
    /// reaches a Rust frame.
    ///
    /// # Safety
    /// Both pointers are valid for writes, the first of a `jmp_buf`. `function` is the address of a
    /// C function that accepts these arguments, or the first few.
    #[unsafe(naked)]
    pub unsafe extern "C" fn call_with_setjmp(
        buffer: *mut c_void,
        stack_pointer: *mut usize,
        function: usize,
        arguments: &[usize; 8],
    ) -> c_int {
        std::arch::naked_asm!(
            // The third push aligns the stack to 16 bytes.
            "push rbx", "push r12", "push rax",
            "mov rbx, rcx", "mov r12, rdx", "mov [rsi], rsp",
            "call {setjmp}",
            "test eax, eax", "jnz 2f",
            "push qword ptr [rbx + 56]", "push qword ptr [rbx + 48]",
            "mov r9, [rbx + 40]", "mov r8, [rbx + 32]", "mov rcx, [rbx + 24]",
            "mov rdx, [rbx + 16]", "mov rsi, [rbx + 8]", "mov rdi, [rbx]",
            // `eax` is 0, which tells a variadic function that no argument is a float.
            "call r12",
            "add rsp, 16",
            "2:", "pop rcx", "pop r12", "pop rbx", "ret",
            setjmp = sym _setjmp,
        )
    }

    /// The public head of glibc's `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }

    /// The file that a library was loaded from.
    ///
    /// # Safety
    /// The handle is an open library's.
    pub unsafe fn library_path(handle: *mut c_void) -> PathBuf {
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: this request stores a pointer to a record that lives as long as the library,
        // and has a C string for its name.
        unsafe {
            if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
                return PathBuf::new();
            }
            OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes()).into()
        }
    }

    /// The name, the base and the program headers of each object that is loaded.
    ///
    /// # Safety
    /// None. It is unsafe like its stand-in for other hosts.
    pub unsafe fn loaded_objects() -> Vec<(CString, usize, Vec<u8>)> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: the record describes a loaded object, and `all` is the list below.
            unsafe {
                let (info, all) = (&*info, &mut *all.cast::<Vec<(CString, usize, Vec<u8>)>>());
                let size = usize::from(info.dlpi_phnum) * size_of::<libc::Elf64_Phdr>();
                let headers = std::slice::from_raw_parts(info.dlpi_phdr.cast::<u8>(), size);
                let name = CStr::from_ptr(info.dlpi_name).to_owned();
                all.push((name, info.dlpi_addr as usize, headers.to_vec()));
            }
            0
        }
        let mut all: Vec<(CString, usize, Vec<u8>)> = Vec::new();
        // SAFETY: `add` takes a list of this type.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
        all
    }

    /// The instruction that a signal has interrupted.
    ///
    /// # Safety
    /// The context is the one that its handler got.
    pub unsafe fn interrupted_at(context: *mut c_void) -> usize {
        // SAFETY: the caller has promised it.
        let context = unsafe { &*context.cast::<libc::ucontext_t>() };
        context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
    }
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
mod calls {
    use std::ffi::{c_char, c_int, c_void};

    macro_rules! absent {
        ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {$(
            pub unsafe fn $name($(_: $argument),*) -> $result {
                unreachable!("the host has been checked")
            }
        )*};
    }

    absent! {
        errno_location() -> *mut c_int;
        siglongjmp(*const c_void, c_int) -> !;
        call_with_setjmp(*mut c_void, *mut usize, usize, &[usize; 8]) -> c_int;
        dlvsym(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
        memfd_create(*const c_char, u32) -> c_int;
        library_path(*mut c_void) -> std::path::PathBuf;
        malloc_usable_size(*mut c_void) -> usize;
        loaded_objects() -> Vec<(std::ffi::CString, usize, Vec<u8>)>;
        interrupted_at(*mut c_void) -> usize;
    }
}

/// `setlocale`, for a program that only asks for its locale, or sets the one that it starts with.
pub(super) unsafe extern "C" fn keep_locale(category: c_int, name: *const c_char) -> *const c_char {
    // SAFETY: the program gives a string or null, as to the C library's function.
    if !name.is_null() && ![c"C", c"POSIX"].contains(&unsafe { CStr::from_ptr(name) }) {
        guards::stop_at(guards::guard_of("setlocale").expect("it has a guard"));
    }
    // SAFETY: without a name, it changes nothing.
    unsafe { libc::setlocale(category, std::ptr::null()) }
}
