//! The pointers that a program passes.
//!
//! A value of these types comes from an entry's caller, or from an `unsafe fn` here. The entry's
//! contract makes it null, which is checked, or valid for what its parameter declares. So to read or
//! write one value or one C string is safe. How long an array or a buffer is, only other arguments
//! say, so every function that takes a length or an index is unsafe.
//!
//! The pointers of a rank in another process are [remote]. That is all that the entries see of it.

#![deny(unsafe_op_in_unsafe_fn, reason = "each access has its own reason")]

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::{ManuallyDrop, MaybeUninit};

use super::call::Call;
use super::constants::UNDEFINED;
use super::constants::constant;
use super::error::{Class, Outcome};
use super::handles::{Handle, Kind};
use super::host::{Argument, Host};
use crate::mpi::{Basic, Datatype, Memory};
use crate::protocol::ElementType;
use crate::sim::remote::{self, is_remote};

/// No program has data in the first page, or at a negative address such as a section's.
pub(super) const FIRST_PAGE: usize = 4096;

/// What every type of argument is, but for those here that say otherwise.
pub(super) trait NoPointer {
    const IS_POINTER: bool = false;
}

impl<T> NoPointer for T {}

#[cold]
fn null<T>() -> Outcome<T> {
    Class::Arg.fail("a pointer is NULL; pass the address of a variable or an array")
}

/// Checks a count. `what` names it in the error.
#[inline]
pub(super) fn count(value: impl Into<i64>, what: &str) -> Outcome<usize> {
    let value = value.into();
    usize::try_from(value)
        .or_else(|_| Class::Count.fail(format!("{what} is {value}; use 0 or more")))
}

/// One value or an array of them, to read or to write. It must not be kept beyond the call.
#[repr(transparent)]
pub(super) struct Ptr<T>(*mut T);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T: Copy> Ptr<T> {
    pub(super) const IS_POINTER: bool = true;

    /// Lets `body` treat a value as if the program had passed its address.
    ///
    /// # Safety
    /// `body` does not keep the pointer.
    pub(super) unsafe fn lend<R>(mut value: T, body: impl FnOnce(Self) -> R) -> R {
        body(Self(&raw mut value))
    }

    #[inline]
    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// For comparing with sentinels such as `MPI_UNWEIGHTED`.
    pub(super) fn address(self) -> usize {
        self.0.expose_provenance()
    }

    /// Fails now if it is null, before a call does what cannot be undone.
    #[inline]
    pub(super) fn check(self) -> Outcome {
        if self.is_null() { null() } else { Ok(()) }
    }

    /// An element of the array. Null stays null.
    ///
    /// # Safety
    /// It is null, or the array has more than `index` elements.
    #[inline]
    pub(super) unsafe fn at(self, index: usize) -> Self {
        if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    #[inline]
    pub(super) fn get(self) -> Outcome<T> {
        // SAFETY: a `Ptr` that is not null points to a value.
        if self.is_here() { Ok(unsafe { self.0.read_unaligned() }) } else { self.get_remote() }
    }

    /// Whether it is neither null nor remote.
    #[inline(always)]
    fn is_here(self) -> bool {
        self.0.addr() as isize > 0
    }

    #[cold]
    fn get_remote(self) -> Outcome<T> {
        self.check()?;
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: the bytes are the value's own. The types that programs pass are plain integers,
        // or records of them, so any bytes are a value.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>());
            remote::read(self.0.addr(), bytes);
            Ok(value.assume_init())
        }
    }

    #[cold]
    fn set_remote(self, value: T) -> Outcome {
        // SAFETY: the types that programs pass have no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts((&raw const value).cast(), size_of::<T>()) };
        self.check().map(|()| remote::write(self.0.addr(), bytes))
    }

    #[inline]
    pub(super) fn set(self, value: T) -> Outcome {
        if !self.is_here() {
            return self.set_remote(value);
        }
        // SAFETY: a `Ptr` that is not null points to a value.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// A copy of the first `length` elements. An empty array may be null.
    ///
    /// # Safety
    /// It is null, or the array has `length` elements.
    pub(super) unsafe fn read(self, length: usize) -> Outcome<Vec<T>> {
        // SAFETY: each index is below the length.
        (0..length).map(|index| unsafe { self.at(index) }.get()).collect()
    }

    /// The bytes of an array whose elements have no padding.
    ///
    /// # Safety
    /// It is null, or the array has `length` elements, which do not change while the result is used.
    pub(super) unsafe fn bytes<'a>(self, length: usize) -> Outcome<Cow<'a, [u8]>> {
        self.check()?;
        if is_remote(self.0.addr()) {
            let mut copy = vec![0; length * size_of::<T>()];
            remote::read(self.0.addr(), &mut copy);
            return Ok(copy.into());
        }
        // SAFETY: the caller has promised it.
        Ok(unsafe { std::slice::from_raw_parts(self.0.cast::<u8>(), length * size_of::<T>()) }
            .into())
    }

    /// # Safety
    /// It is null, or the array has an element for each of `values`.
    pub(super) unsafe fn write(self, values: impl IntoIterator<Item = T>) -> Outcome {
        // SAFETY: there is an element for each value.
        (0..).zip(values).try_for_each(|(index, value)| unsafe { self.at(index) }.set(value))
    }
}

/// A `Ptr` to `int`s in a plain call, and to `MPI_Count`s or `MPI_Aint`s in a `_c` one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Wide(*mut u8);

impl Wide {
    pub(super) const IS_POINTER: bool = true;

    /// # Safety
    /// It is null, or the array has more than `index` elements.
    pub(super) unsafe fn get_at(self, call: &Call<'_>, index: usize) -> Outcome<i64> {
        // SAFETY: the stub's flag gives the elements' width, and the caller vouches for the index.
        unsafe {
            match call.is_wide() {
                true => Ptr(self.0.cast::<i64>()).at(index).get(),
                false => Ptr(self.0.cast::<i32>()).at(index).get().map(i64::from),
            }
        }
    }

    /// # Safety
    /// It is null, or the array has `length` elements.
    pub(super) unsafe fn read(self, call: &Call<'_>, length: usize) -> Outcome<Vec<i64>> {
        // SAFETY: each index is below the length.
        (0..length).map(|index| unsafe { self.get_at(call, index) }).collect()
    }

    /// A value that does not fit becomes `MPI_UNDEFINED`.
    pub(super) fn set(self, call: &Call<'_>, value: i64) -> Outcome {
        match call.is_wide() {
            true => Ptr(self.0.cast()).set(value),
            false => Ptr(self.0.cast()).set(i32::try_from(value).unwrap_or(UNDEFINED)),
        }
    }
}

/// A C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Text(*mut c_char);

impl Text {
    pub(super) const IS_POINTER: bool = true;

    pub(super) fn bytes(self) -> Outcome<Vec<u8>> {
        if is_remote(self.0.addr()) {
            let bytes = (0..).map(|index| Ptr(self.0.cast::<u8>().wrapping_add(index)).get());
            return bytes.take_while(|byte| !matches!(byte, Ok(0))).collect();
        }
        // SAFETY: a `Text` that is not null points to a C string.
        Ptr(self.0).check().map(|()| unsafe { CStr::from_ptr(self.0) }.to_bytes().to_vec())
    }

    pub(super) fn read(self) -> Outcome<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// Writes as much of `text` as fits `room` bytes with the final zero, and gives its length.
    ///
    /// # Safety
    /// It is null, or has `room` bytes.
    pub(super) unsafe fn write(self, text: impl AsRef<[u8]>, room: usize) -> Outcome<i32> {
        let text = text.as_ref();
        let text = &text[..text.len().min(room.saturating_sub(1))];
        // SAFETY: it writes at most `room` bytes.
        unsafe { Ptr(self.0.cast()).write(text.iter().copied().chain([0]).take(room)) }?;
        Ok(text.len() as i32)
    }
}

/// The start of a buffer, which a count and a datatype describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Address(usize);

impl Address {
    #[inline]
    pub(super) fn is_in_place(self) -> bool {
        self.0 == constant!(IN_PLACE) as usize
    }

    pub(super) fn value(self) -> usize {
        self.0
    }

    /// Another place in the same buffer.
    #[inline]
    pub(super) fn offset(self, bytes: isize) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    /// The buffer of `count` values of `datatype` that starts here. Null is refused.
    ///
    /// # Safety
    /// The program has passed such a buffer, and the result is used only while MPI lets the library
    /// use that. The program must leave it alone meanwhile.
    #[inline(always)]
    pub(super) unsafe fn memory(
        self,
        call: &Call<'_>,
        count: usize,
        datatype: Datatype,
    ) -> Outcome<Memory> {
        self.check(count, &datatype)?;
        // SAFETY: the caller has promised it.
        Ok(unsafe { Memory::new(self.0.wrapping_add(call.rank.space), count, datatype) })
    }

    /// Whether a buffer of `count` values of `datatype` can start here. Gives its size.
    #[inline(always)]
    fn check(self, count: usize, datatype: &Datatype) -> Outcome<usize> {
        let Some(size) = count.checked_mul(datatype.size()).filter(|&size| size < 1 << 62) else {
            return Class::Count.fail("the count is more than memory can hold");
        };
        if size > 0
            && (self.0 as isize).wrapping_add(datatype.true_bounds()[0]) < FIRST_PAGE as isize
        {
            return Class::Buffer.fail(match self.is_in_place() {
                true => "this buffer cannot be MPI_IN_PLACE; pass the address of the data",
                false => "a buffer is NULL and its count is not 0; pass the address of the data",
            });
        }
        Ok(size)
    }
}

/// A buffer of a predefined datatype, with no gaps. Unlike a [`Memory`] it has no destructor.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    bytes: *mut [u8],
    pub element: &'static ElementType,
}

impl Plain {
    /// # Safety
    /// As for [`Address::memory`].
    #[inline(always)]
    pub(super) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller has promised it.
        unsafe { &*self.bytes }
    }

    /// # Safety
    /// As for [`Address::memory`], of a buffer that the call writes.
    #[inline(always)]
    pub(super) unsafe fn bytes_mut<'a>(self) -> &'a mut [u8] {
        // SAFETY: the caller has promised it.
        unsafe { &mut *self.bytes }
    }

    /// Sets it from `other`, which may be the same memory.
    ///
    /// # Safety
    /// As for [`Self::bytes_mut`], and for [`Self::bytes`] of `other`.
    #[inline(always)]
    pub(super) unsafe fn copy_from(self, other: Self) {
        let length = self.bytes.len().min(other.bytes.len());
        // SAFETY: the caller has promised it, and no reference to either is made.
        unsafe { self.bytes.cast::<u8>().copy_from(other.bytes.cast(), length) };
    }
}

impl Call<'_> {
    /// The buffer that these arguments describe, if it is valid and [`Plain`], and no check has to
    /// watch it. Otherwise the call takes [`Self::memory`], which says what is wrong.
    #[inline(always)]
    pub(super) fn plain(&self, start: Address, length: i64, datatype: Handle) -> Option<Plain> {
        let basic = Basic::from_code(datatype.0).filter(|_| !self.rank.describes_buffers)?;
        let (count, datatype) =
            (usize::try_from(length).ok()?, ManuallyDrop::new(Datatype::predefined(basic)));
        let size = start.check(count, &datatype).ok()?;
        let start = match size {
            0 => std::ptr::dangling_mut(),
            _ if !datatype.is_contiguous(count) => return None,
            _ => std::ptr::with_exposed_provenance_mut(start.0),
        };
        let bytes = std::ptr::slice_from_raw_parts_mut(start, size);
        Some(Plain { bytes, element: datatype.element() })
    }

    /// Checks the three arguments that describe a buffer.
    ///
    /// # Safety
    /// As for [`Address::memory`].
    #[inline(always)]
    pub(super) unsafe fn memory(
        &self,
        start: Address,
        length: i64,
        datatype: Handle,
    ) -> Outcome<Memory> {
        // Like MPICH, it takes a null datatype for no values.
        let is_void = length == 0 && datatype == Kind::Datatype.null();
        let datatype = if is_void { Handle(Basic::Byte.code()) } else { datatype };
        // SAFETY: the caller has promised it.
        unsafe { self.buffer(start, count(length, "the count")?, self.committed(datatype)?) }
    }
}

/// One of the program's functions, or a small number that stands for a predefined one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Callback(usize);

impl Callback {
    pub(super) fn value(self) -> usize {
        self.0
    }

    /// Calls it with up to eight arguments, each an integer or a pointer. They travel in registers
    /// or on the caller's stack, so a function that takes fewer ignores the rest. The result of a
    /// `void` function means nothing.
    ///
    /// This unwinds if the rank ends in the function, so no destructor may call it.
    ///
    /// # Safety
    /// It is a function, not a predefined number, and these are the arguments that MPI gives one of
    /// its kind.
    pub(super) unsafe fn call<const N: usize>(
        self,
        host: &dyn Host,
        arguments: [Argument; N],
    ) -> i32 {
        let mut all = [Argument::default(); 8];
        all[..N].copy_from_slice(&arguments);
        // SAFETY: the caller has promised it.
        unsafe { host.call_back(self.0, &all) }
    }
}

/// A variable's address, as an argument of a [`Callback`].
pub(super) fn by_reference<T>(variable: &mut T) -> Argument {
    let address = std::ptr::from_mut(variable).expose_provenance();
    Argument { value: address, lent: (address, size_of::<T>()) }
}

/// Memory for the program to own, aligned to at least `alignment`, a power of two.
pub(super) fn allocate(host: &dyn Host, bytes: usize, alignment: usize) -> Outcome<Address> {
    let (size, alignment) = (bytes.max(1), alignment.max(16));
    let start = match host.heap() {
        Some(heap) => heap.allocate(size, alignment, false),
        None => {
            let mut start = std::ptr::null_mut();
            // SAFETY: it only writes to `start`.
            let error = unsafe { libc::posix_memalign(&mut start, alignment, size) };
            (error == 0).then(|| start.expose_provenance())
        }
    };
    start.map_or_else(|| no_memory(bytes), |start| Ok(Address(start)))
}

pub(super) fn no_memory<T>(bytes: usize) -> Outcome<T> {
    Class::NoMem.fail(format!("the host cannot give {bytes} bytes"))
}

/// Frees what [`allocate`] has given.
///
/// # Safety
/// `start` is null, or came from `allocate` and is not in use or freed.
pub(super) unsafe fn release(host: &dyn Host, start: Address) {
    // SAFETY: the caller has promised it.
    unsafe {
        match host.heap() {
            Some(heap) => heap.release(start.0),
            None => libc::free(std::ptr::with_exposed_provenance_mut(start.0)),
        }
    }
}
