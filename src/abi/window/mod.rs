//! Windows: making and freeing them, and their attributes (MPI 4.1, section 12.2).

pub(super) mod access;
pub(super) mod epochs;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::attributes::Attributes;
use super::call::{Call, entries};
use super::communicator::Name;
use super::constants::constant;
use super::error::{CallError, Class, Outcome};
use super::handlers::Handler;
use super::handles::{Handle, Kind};
use super::info::Info;
use super::point_to_point::rank_or_null;
use super::pointers::{Address, Callback, Ptr, Text, Wide, no_memory};
use crate::error::Error;
use crate::mpi::{Flavor, RawWindow};
use crate::protocol::REFUSED_BY_TARGET;

/// MPI's hints for windows, with their defaults. None changes what a window does. MPI 4.1, sections
/// 12.2.1 and 12.2.3.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
];

const WIN_BASE: i32 = constant!(WIN_BASE);
const WIN_MODEL: i32 = constant!(WIN_MODEL);
const UNIFIED: isize = constant!(WIN_UNIFIED) as isize;

pub(super) struct Window {
    pub raw: RawWindow<'static>,
    /// Creation is collective, so these times put windows in the same order on all ranks.
    created: crate::sim::Instant,
    /// That of its communicator.
    session: Handle,
    handler: Cell<Handler>,
    name: Name,
    attributes: Attributes,
    info: RefCell<Info>,
    /// The predefined attributes, from `MPI_WIN_BASE` on. C reads all but that through a pointer.
    /// MPI 4.1, section 12.2.6.
    predefined: [Cell<isize>; 5],
    /// Its memory, if `MPI_Win_allocate` has taken that from the rank's own heap.
    block: Option<usize>,
    /// Where the memory of a shared window starts for midplane, and for the program.
    shared: Option<[usize; 2]>,
}

/// The address at which the program finds a part of a window: see [`Window::shared`].
fn as_seen(shared: Option<[usize; 2]>, base: usize) -> usize {
    shared.map_or(base, |[ours, theirs]| base - ours + theirs)
}

/// Gives a window's error its class (MPI 4.1, section 12.6.2). The entries have checked the counts
/// themselves, so `InvalidCount` here means an access outside the window.
fn window_error(error: Error) -> CallError {
    match error {
        Error::InvalidCount { .. } | Error::InvalidArgument { call: REFUSED_BY_TARGET, .. } => {
            CallError::from(error).with_class(Class::RmaRange)
        }
        Error::Config(_) => CallError::from(error).with_class(Class::NoMem),
        other => other.into(),
    }
}

/// Checks memory that the program offers to other ranks, and gives its size.
fn checked_size(memory: Flavor, size: isize) -> Outcome<usize> {
    if size < 0 {
        return Class::Size.fail(format!("the size is {size}; use 0 or more"));
    } else if size > 0 && memory == Flavor::Created(0) {
        return Class::Base
            .fail("the base is NULL and the size is not 0; pass the memory's address");
    }
    Ok(size as usize)
}

/// The memory of a window, or of a part that is attached to one. MPI 4.1, section 12.2.1.
fn contiguous(base: Address) -> Outcome<Flavor> {
    match base.is_section() {
        true => Class::Base.fail("the array section has gaps; pass a contiguous array"),
        false => Ok(Flavor::Created(base.value())),
    }
}

impl Call<'_> {
    /// Looks up a window, which gets the call's errors.
    fn window(&self, handle: Handle) -> Outcome<Rc<Window>> {
        let window = self.rank.windows.get(handle)?;
        self.use_handler(handle, window.handler.get());
        Ok(window)
    }

    /// Gives the base of the rank's part.
    ///
    /// # Safety
    /// The `size` bytes of [`Flavor::Created`] must be valid until the window is freed.
    unsafe fn make_window(
        &self,
        flavor: Flavor,
        size: isize,
        unit: i64,
        [info, comm]: [Handle; 2],
        result: Ptr<Handle>,
    ) -> Outcome<usize> {
        let comm = self.comm(comm)?;
        let (size, info) = (checked_size(flavor, size)?, self.info(info)?);
        result.check()?;
        if unit <= 0 {
            return Class::Disp.fail(format!("the displacement unit is {unit}; use 1 or more"));
        } else if comm.comm.is_inter() {
            return Class::Comm.fail("a window needs an intracommunicator; merge this one first");
        }
        let lease = match flavor {
            Flavor::Created(base) => self.lease_bytes((base, size), "memory")?,
            _ => None,
        };
        let heap = self.rank.host.heap().filter(|_| flavor == Flavor::Allocated);
        let block =
            heap.map(|heap| heap.allocate(size, 1, true).map_or_else(|| no_memory(size), Ok));
        let block = block.transpose()?;
        let memory = block.map_or(flavor, Flavor::Created);
        // SAFETY: this function asks the same of its caller, and a block is freed with its window.
        let raw = unsafe { RawWindow::new(&comm.comm, self.name, memory, size, unit as usize) };
        let raw = raw.map_err(|error| match error {
            Error::InvalidArgument { .. } => CallError::from(error).with_class(Class::RmaShared),
            other => window_error(other),
        })?;
        let code = match flavor {
            Flavor::Created(_) => constant!(WIN_FLAVOR_CREATE),
            Flavor::Allocated | Flavor::Typed => constant!(WIN_FLAVOR_ALLOCATE),
            Flavor::Dynamic => constant!(WIN_FLAVOR_DYNAMIC),
            Flavor::Shared => constant!(WIN_FLAVOR_SHARED),
        };
        let mut shared = None;
        if flavor == Flavor::Shared {
            let ours = raw.shared_query(self.name, Some(0))?.base;
            let theirs = self.rank.host.map_shared(ours).map_or_else(|| no_memory(size), Ok)?;
            shared = Some([ours, theirs]);
        }
        let base = as_seen(shared, raw.parts.own.base);
        let created = self.world().process().moment().1;
        let predefined =
            [base as isize, unit as isize, size as isize, code as isize, UNIFIED].map(Cell::new);
        let (handler, info) = (Cell::new(Handler::Fatal), RefCell::new(info));
        let (name, attributes) = Default::default();
        let window = Window {
            raw,
            created,
            session: comm.session,
            handler,
            name,
            attributes,
            info,
            predefined,
            block,
            shared,
        };
        let handle = self.rank.windows.insert(self, window)?;
        if let Some(lease) = lease {
            self.rank.buffer_checker.watch(&self.rank.windows.get(handle)?, lease);
        }
        result.set(handle).map(|()| base)
    }

    fn dynamic_window(&self, handle: Handle) -> Outcome<Rc<Window>> {
        match self.window(handle)? {
            window if window.raw.flavor == Flavor::Dynamic => Ok(window),
            _ => Class::RmaFlavor.fail("the window must come from MPI_Win_create_dynamic"),
        }
    }

    /// Waits for the ranks that can still reach this rank's memory, which is about to go away.
    pub(super) fn finalize_windows(&self) -> Outcome {
        let mut windows = self.rank.windows.alive();
        windows.sort_by_key(|(window, _)| window.created);
        windows
            .iter()
            .try_for_each(|(window, _)| window.raw.finalize(self.name).map_err(window_error))
    }
}

entries! {
    fn MPI_Win_create(
        call, base: Address, size: isize, unit: i64, info: Handle, comm: Handle, win: Ptr<Handle>,
    ) {
        call.comm(comm)?;
        call.make_window(contiguous(base)?, size, unit, [info, comm], win).map(drop)
    }

    fn MPI_Win_allocate(
        call, size: isize, unit: i64, info: Handle, comm: Handle, base: Ptr<usize>, win: Ptr<Handle>,
    ) {
        base.set(call.make_window(Flavor::Allocated, size, unit, [info, comm], win)?)
    }

    fn MPI_Win_allocate_shared(
        call, size: isize, unit: i64, info: Handle, comm: Handle, base: Ptr<usize>, win: Ptr<Handle>,
    ) {
        base.set(call.make_window(Flavor::Shared, size, unit, [info, comm], win)?)
    }

    fn MPI_Win_create_dynamic(call, info: Handle, comm: Handle, win: Ptr<Handle>) {
        call.make_window(Flavor::Dynamic, 0, 1, [info, comm], win).map(drop)
    }

    fn MPI_Win_shared_query(
        call, win: Handle, rank: i32, size: Ptr<usize>, unit: Wide, base: Ptr<usize>,
    ) {
        let window = call.window(win)?;
        let part = window.raw.shared_query(call.name, window.target(rank)?)?;
        size.set(part.size)?;
        unit.set(call, part.unit as i64)?;
        base.set(as_seen(window.shared, part.base))
    }

    fn MPI_Win_attach(call, win: Handle, base: Address, size: isize) {
        let window = call.dynamic_window(win)?;
        let size = checked_size(contiguous(base)?, size)?;
        call.lease_bytes((base.value(), size), "memory")?;
        // SAFETY: MPI obliges the program to keep the memory until it detaches it.
        let attached = unsafe { window.raw.attach(call.name, base.value(), size) };
        attached.map_err(|error| CallError::from(error).with_class(Class::RmaAttach))
    }

    fn MPI_Win_detach(call, win: Handle, base: Address) {
        call.dynamic_window(win)?.raw.detach(call.name, base.value()).map_err(window_error)
    }

    fn MPI_Win_free(call, win: Ptr<Handle>) {
        let handle = win.get()?;
        let window = call.window(handle)?;
        window.raw.free(call.name).map_err(window_error)?;
        window.attributes.clear(handle)?;
        call.rank.windows.remove(handle)?;
        if let Some((heap, block)) = call.rank.host.heap().zip(window.block) {
            heap.release(block);
        }
        window.shared.inspect(|&[_, theirs]| call.rank.host.unmap_shared(theirs));
        win.set(Kind::Win.null())
    }

    fn MPI_Win_get_group(call, win: Handle, group: Ptr<Handle>) {
        let window = call.window(win)?;
        call.give_group(window.raw.comm().group(), window.session, group)
    }

    fn MPI_Win_set_name(call, win: Handle, name: Text) {
        call.window(win)?.name.set(name)
    }

    fn MPI_Win_get_name(call, win: Handle, name: Text, length: Ptr<i32>) {
        match win == Kind::Win.null() {
            true => Name::default().get("MPI_WIN_NULL", name, length),
            false => call.window(win)?.name.get("", name, length),
        }
    }

    fn MPI_Win_set_info(call, win: Handle, info: Handle) {
        call.window(win)?.info.borrow_mut().update(&call.info(info)?);
        Ok(())
    }

    fn MPI_Win_get_info(call, win: Handle, result: Ptr<Handle>) {
        let (window, mut hints) = (call.window(win)?, Info::default());
        for (key, default) in HINTS {
            hints.set(key, window.info.borrow().get(key).unwrap_or(default));
        }
        result.set(call.adopt_info(hints)?)
    }

    fn MPI_Win_create_keyval(call, copy: Callback, delete: Callback, key: Ptr<i32>, extra: usize) {
        key.set(call.create_key(Kind::Win, [copy, delete], extra))
    }

    fn MPI_Win_free_keyval(call, key: Ptr<i32>) {
        call.free_key(Kind::Win, key)
    }

    fn MPI_Win_set_attr(call, win: Handle, key: i32, value: isize) {
        call.window(win)?.attributes.set(call, (Kind::Win, win), key, value)
    }

    fn MPI_Win_get_attr(call, win: Handle, key: i32, value: Ptr<usize>, flag: Ptr<i32>) {
        let window = call.window(win)?;
        if !(WIN_BASE..=WIN_MODEL).contains(&key) {
            return window.attributes.get(call, Kind::Win, key, value, flag);
        }
        let attribute = &window.predefined[(key - WIN_BASE) as usize];
        flag.set(1)?;
        match key == WIN_BASE || call.is_fortran() {
            true => value.set(attribute.get() as usize),
            false => value.set(call.rank.host.show(attribute)),
        }
    }

    fn MPI_Win_delete_attr(call, win: Handle, key: i32) {
        call.window(win)?.attributes.delete(call, (Kind::Win, win), key)
    }

    fn MPI_Win_create_errhandler(call, function: Callback, result: Ptr<Handle>) {
        result.set(call.create_handler(Kind::Win, function)?)
    }

    fn MPI_Win_set_errhandler(call, win: Handle, handler: Handle) {
        call.window(win)?.handler.set(call.handler(handler, Kind::Win)?);
        Ok(())
    }

    fn MPI_Win_get_errhandler(call, win: Handle, result: Ptr<Handle>) {
        result.set(call.window(win)?.handler.get().handle())
    }

    fn MPI_Win_call_errhandler(call, win: Handle, code: i32) {
        call.call_handler(win, call.window(win)?.handler.get(), code)
    }
}

impl Window {
    /// Checks a target's rank. It gives none for `MPI_PROC_NULL`.
    fn target(&self, rank: i32) -> Outcome<Option<usize>> {
        rank_or_null(rank, self.raw.comm().size(), Kind::Win)
    }
}
