//! Handles, and the tables of the opaque objects that they stand for. MPI 4.1, section 2.5.1.

use std::cell::RefCell;
use std::rc::Rc;

use super::call::Call;
use super::constants::constant;
use super::error::{CallError, Class, Outcome};
use crate::observe::UserCall;

/// An integer handle, stored in the pointer type that the ABI requires. Those below 4,096 are
/// predefined. The others hold a kind, a generation and a slot of a table. The generation counts
/// the slot's uses, so that a freed handle is noticed. All fit a Fortran `INTEGER`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

impl Handle {
    pub(super) const WORLD: Self = Self(constant!(COMM_WORLD) as usize);
    pub(super) const SELF: Self = Self(constant!(COMM_SELF) as usize);
}

const SLOT_BITS: u32 = 21;
const GENERATION_BITS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Comm = 1,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Message,
    Op,
    Request,
    Win,
    Session,
}

impl Kind {
    /// Its null handle, that handle's name, its own name and the class of a bad handle.
    const fn description(self) -> (usize, &'static str, &'static str, Class) {
        macro_rules! row {
            ($null:ident, $noun:literal, $class:expr) => {
                (constant!($null) as usize, concat!("MPI_", stringify!($null)), $noun, $class)
            };
        }
        match self {
            Self::Comm => row!(COMM_NULL, "communicator", Class::Comm),
            Self::Datatype => row!(DATATYPE_NULL, "datatype", Class::Type),
            Self::Errhandler => row!(ERRHANDLER_NULL, "error handler", Class::Errhandler),
            Self::File => row!(FILE_NULL, "file", Class::File),
            Self::Group => row!(GROUP_NULL, "group", Class::Group),
            Self::Info => row!(INFO_NULL, "info object", Class::Info),
            Self::Message => row!(MESSAGE_NULL, "message", Class::Request),
            Self::Op => row!(OP_NULL, "operation", Class::Op),
            Self::Request => row!(REQUEST_NULL, "request", Class::Request),
            Self::Session => row!(SESSION_NULL, "session", Class::Session),
            Self::Win => row!(WIN_NULL, "window", Class::Win),
        }
    }

    pub(super) const fn null(self) -> Handle {
        Handle(self.description().0)
    }

    pub(super) const fn noun(self) -> &'static str {
        self.description().2
    }

    /// The error for a `handle` that is not one of the program's own objects of this kind.
    #[cold]
    pub(super) fn refuse(self, handle: Handle) -> CallError {
        let (null, null_name, noun, class) = self.description();
        class.error(if handle.0 == null {
            format!("the {noun} is {null_name}; pass one that exists")
        } else if handle.0 >> (SLOT_BITS + GENERATION_BITS) == self as usize {
            format!("the {noun} has been freed; free it only after its last use")
        } else if (null..null + 0x100).contains(&handle.0) {
            format!("this predefined {noun} cannot be used here")
        } else {
            format!(
                "the argument is no {noun}; check that it has been set, and the arguments' order"
            )
        })
    }
}

/// A rank's objects of one kind.
pub(super) struct Table<T> {
    kind: Kind,
    inner: RefCell<Slots<T>>,
}

struct Slots<T> {
    all: Vec<Slot<T>>,
    free: Vec<u32>,
}

struct Slot<T> {
    handle: Handle,
    object: Option<Rc<T>>,
    made: UserCall,
}

impl<T> Table<T> {
    pub(super) const fn new(kind: Kind) -> Self {
        Self { kind, inner: RefCell::new(Slots { all: Vec::new(), free: Vec::new() }) }
    }

    #[inline]
    pub(super) fn insert(&self, call: &Call<'_>, object: impl Into<Rc<T>>) -> Outcome<Handle> {
        let slots = &mut *self.inner.borrow_mut();
        let (object, made) = (Some(object.into()), UserCall { name: call.name, site: call.site });
        let kind = (self.kind as usize) << (SLOT_BITS + GENERATION_BITS);
        if let Some(index) = slots.free.pop() {
            let slot = &mut slots.all[index as usize];
            let rest = (slot.handle.0 + (1 << SLOT_BITS)) % (1 << (SLOT_BITS + GENERATION_BITS));
            *slot = Slot { handle: Handle(kind | rest), object, made };
            return Ok(slot.handle);
        }
        if slots.all.len() == 1 << SLOT_BITS {
            let (most, noun) = (1 << SLOT_BITS, self.kind.noun());
            return Class::Other
                .fail(format!("a rank can have {most} of a kind; free each {noun}"));
        }
        let handle = Handle(kind | slots.all.len());
        slots.all.push(Slot { handle, object, made });
        Ok(handle)
    }

    #[inline]
    pub(super) fn get(&self, handle: Handle) -> Outcome<Rc<T>> {
        let slots = self.inner.borrow();
        let slot = slots.all.get(handle.0 % (1 << SLOT_BITS)).filter(|it| it.handle == handle);
        slot.and_then(|slot| slot.object.clone()).ok_or_else(|| self.kind.refuse(handle))
    }

    #[inline]
    pub(super) fn remove(&self, handle: Handle) -> Outcome<Rc<T>> {
        let (slots, index) = (&mut *self.inner.borrow_mut(), handle.0 % (1 << SLOT_BITS));
        let slot = slots.all.get_mut(index).filter(|slot| slot.handle == handle);
        let object =
            slot.and_then(|it| it.object.take()).ok_or_else(|| self.kind.refuse(handle))?;
        slots.free.push(index as u32);
        Ok(object)
    }

    /// The objects that have not been freed, each with the call that made it.
    pub(super) fn alive(&self) -> Vec<(Rc<T>, UserCall)> {
        let slots = self.inner.borrow();
        slots.all.iter().filter_map(|slot| Some((slot.object.clone()?, slot.made))).collect()
    }
}
