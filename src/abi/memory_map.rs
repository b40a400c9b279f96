//! What a [`Host`](super::Host) can tell a checked run about a rank's variables and heap blocks.
//!
//! A finding may rest on any answer. So where a host is in doubt, it says that it does not know.

use std::ops::Range;
use std::sync::Arc;

/// Every method is called from an entry, on the thread that has made the call.
pub(crate) trait MemoryMap {
    /// The variable, block or frame that an address lies in.
    fn object_at(&self, address: usize) -> Option<Object>;

    /// What the caller's pointers to exactly this address say of the memory there. It is empty
    /// unless the call's statement names one of them.
    fn pointers_to(&self, address: usize) -> Vec<Declaration>;

    /// Whether an object that lived at an earlier call is certain to be gone.
    fn has_ended(&self, lifetime: &Lifetime) -> bool;
}

/// A piece of memory that a buffer must not leave.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub range: Range<usize>,
    pub kind: ObjectKind,
    /// The variables that may hold the address which was asked for. A compiler can give one place
    /// to several, so a value is wrong only if it suits none of them.
    pub declarations: Vec<Declaration>,
    pub lifetime: Lifetime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Variable(Arc<str>),
    Block,
    /// A function's part of the stack, up to its return address.
    Frame,
    /// A part of the heap that is in no block.
    VacantHeap,
    /// A part of the stack that is in no frame.
    VacantStack,
    Unmapped,
}

/// How a host knows an object again.
#[derive(Clone, Debug)]
pub(crate) enum Lifetime {
    Static,
    /// A later block at the same address has another number.
    Block {
        start: usize,
        number: u64,
    },
    /// A frame ends at its return address. A variable of an inner scope also has the code that it
    /// lives in, if that can be trusted.
    Frame {
        end: usize,
        return_address: usize,
        scope: Option<Arc<[Range<usize>]>>,
    },
}

/// A name, and the type that it gives to the memory from `start` on.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub name: Arc<str>,
    pub start: usize,
    pub of: Arc<Type>,
}

/// A type of the program's language, as far as it matters to a message.
#[derive(Debug)]
pub(crate) struct Type {
    /// In bytes. An array's may depend on the run.
    pub size: Option<usize>,
    pub form: Form,
}

#[derive(Debug)]
pub(crate) enum Form {
    /// It may hold anything: characters, a union, or a type that is not understood.
    Opaque,
    Scalar(Arc<str>, Class),
    /// With what it points to, if that is known.
    Pointer(Option<Arc<Type>>),
    /// Of any number of dimensions. A complex number is an array of two.
    Array(Arc<Type>),
    /// The members' names, offsets and types.
    Record(Vec<(Arc<str>, usize, Arc<Type>)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    /// An integer whose sign the program has not chosen: an enumeration, a truth value, an address.
    Integer,
    Float,
}

/// Scalars of one type that follow each other in a [`Type`].
pub(super) struct Scalars<'a> {
    pub name: &'a str,
    pub class: Class,
    /// The bytes of each.
    pub size: usize,
    /// Their offsets.
    pub range: Range<usize>,
}

impl Type {
    /// What lies at an offset. Padding, and a part that may hold anything, give `None`.
    pub(super) fn scalars_at(&self, offset: usize) -> Option<Scalars<'_>> {
        let range = 0..self.size.unwrap_or(isize::MAX as usize);
        let (start, inner) = match &self.form {
            _ if !range.contains(&offset) => return None,
            Form::Opaque => return None,
            Form::Scalar(name, class) => {
                return Some(Scalars { name, class: *class, size: range.end, range });
            }
            Form::Pointer(_) => {
                return Some(Scalars { name: "a pointer", class: Class::Integer, size: 8, range });
            }
            Form::Array(element) => (offset - offset.checked_rem(element.size?)?, element),
            Form::Record(members) => members.iter().find_map(|(_, start, of)| {
                (offset.checked_sub(*start)? < of.size?).then_some((*start, of))
            })?,
        };
        let found = inner.scalars_at(offset - start)?;
        let fills_array = matches!(self.form, Form::Array(_)) && found.range == (0..inner.size?);
        let within = start + found.range.start..start + found.range.end;
        Some(Scalars { range: if fills_array { range } else { within }, ..found })
    }
}
