//! Attributes, which a program caches on communicators, datatypes and windows. MPI 4.1, section 7.7.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::call::{Call, entries};
use super::constants::{ANY_SOURCE, PROC_NULL, constant};
use super::error::{CallError, Class, Outcome};
use super::handles::{Handle, Kind};
use super::host::Host;
use super::pointers::{Callback, Ptr, by_reference};

const TAG_UB: i32 = constant!(TAG_UB);
const IO: i32 = constant!(IO);
const HOST: i32 = constant!(HOST);
const WTIME_IS_GLOBAL: i32 = constant!(WTIME_IS_GLOBAL);
const APPNUM: i32 = constant!(APPNUM);
const LASTUSEDCODE: i32 = constant!(LASTUSEDCODE);
const UNIVERSE_SIZE: i32 = constant!(UNIVERSE_SIZE);

/// The numbers of the program's keys start here, above the predefined ones.
const FIRST_KEY: i32 = 1024;
/// `MPI_COMM_NULL_COPY_FN`, `MPI_COMM_NULL_DELETE_FN`, and their like for other objects.
const NULL_FUNCTION: usize = constant!(COMM_NULL_COPY_FN) as usize;
/// `MPI_COMM_DUP_FN` and its like.
const DUP_FUNCTION: usize = constant!(COMM_DUP_FN) as usize;

/// The language of a call, which decides how values and callbacks are passed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    C,
    Fortran,
    /// MPI-1's calls, whose values are plain `INTEGER`s.
    OldFortran,
}

impl Language {
    fn of(call: &Call<'_>) -> Self {
        match (call.is_old_fortran(), call.is_fortran()) {
            (true, _) => Self::OldFortran,
            (_, true) => Self::Fortran,
            _ => Self::C,
        }
    }
}

struct Key {
    number: i32,
    kind: Kind,
    language: Language,
    copy: Callback,
    delete: Callback,
    extra: usize,
    /// What calls the two functions.
    host: Rc<dyn Host>,
}

impl Key {
    /// Calls its copy or delete function, and gives the error code. C takes the inputs by value
    /// and returns the code. Fortran takes all by reference, with the code last.
    ///
    /// # Safety
    /// As for [`Callback::call`]. Only a copy function has outputs: the new value and a flag.
    unsafe fn call(
        &self,
        function: Callback,
        mut inputs: [usize; 4],
        outputs: Option<(&mut isize, &mut i32)>,
    ) -> i32 {
        let outputs = outputs.map(|(value, flag)| [by_reference(value), by_reference(flag)]);
        let mut code = 0;
        let to_code = by_reference(&mut code);
        let rest =
            outputs.map_or([to_code, 0.into(), 0.into()], |[value, flag]| [value, flag, to_code]);
        // A Fortran INTEGER is the low half of its `usize`.
        let is_c = self.language == Language::C;
        let [a, b, c, d] =
            if is_c { inputs.map(Into::into) } else { inputs.each_mut().map(by_reference) };
        let result = function.call(&*self.host, [a, b, c, d, rest[0], rest[1], rest[2]]);
        if is_c { result } else { code }
    }
}

#[derive(Default)]
pub(super) struct Keys {
    /// The keys that are not freed. A freed one lives on in its attributes. MPI 4.1, section 7.7.2.
    open: RefCell<BTreeMap<i32, Rc<Key>>>,
    /// The freed keys that attributes may still use.
    lingering: RefCell<BTreeMap<i32, Weak<Key>>>,
    /// How many keys have been made.
    made: Cell<i32>,
    /// The values of predefined attributes, which C reads through a pointer.
    predefined: RefCell<BTreeMap<i32, Rc<Cell<isize>>>>,
}

/// It is behind an `Rc` so that it has an address: C gets a pointer to what Fortran has set.
struct Attribute {
    key: Rc<Key>,
    value: Cell<isize>,
    set_by: Language,
}

impl Attribute {
    /// The value that a call or a callback in `language` gets. MPI 4.1, section 19.3.7.
    fn as_seen_by(&self, language: Language) -> usize {
        match (self.set_by, language) {
            (Language::C, _) | (_, Language::Fortran | Language::OldFortran) => {
                self.value.get() as usize
            }
            _ => self.key.host.show(&self.value),
        }
    }

    /// Calls the key's delete function.
    fn delete(&self, object: Handle) -> Outcome {
        let key = &*self.key;
        if key.delete.value() == NULL_FUNCTION {
            return Ok(());
        }
        let inputs = [object.0, key.number as usize, self.as_seen_by(key.language), key.extra];
        // SAFETY: it is a function, and these are the arguments of one that deletes.
        let code = unsafe { key.call(key.delete, inputs, None) };
        CallError::from_callback(code, "function for deleting an attribute")
    }

    /// Calls the key's copy function, and gives the attribute for a duplicate of `object`, if any.
    fn copy(&self, object: Handle) -> Outcome<Option<Self>> {
        let key = &*self.key;
        match key.copy.value() {
            NULL_FUNCTION => return Ok(None),
            DUP_FUNCTION => {
                return Ok(Some(Self {
                    key: self.key.clone(),
                    value: self.value.clone(),
                    ..*self
                }));
            }
            _ => {}
        }
        let (mut new, mut keep) = (0, 0);
        let inputs = [object.0, key.number as usize, key.extra, self.as_seen_by(key.language)];
        // SAFETY: it is a function, and these are the arguments of one that copies.
        let code = unsafe { key.call(key.copy, inputs, Some((&mut new, &mut keep))) };
        CallError::from_callback(code, "function for copying an attribute")?;
        let value = if key.language == Language::OldFortran { new as i32 as isize } else { new };
        Ok((keep != 0).then(|| Self {
            key: self.key.clone(),
            value: value.into(),
            set_by: key.language,
        }))
    }
}

/// One object's attributes, oldest first. No borrow is held while a callback runs.
#[derive(Default)]
pub(super) struct Attributes(RefCell<Vec<Rc<Attribute>>>);

impl Attributes {
    fn find(&self, number: i32) -> Option<Rc<Attribute>> {
        self.0.borrow().iter().find(|attribute| attribute.key.number == number).cloned()
    }

    /// Sets an attribute, after deleting its old value. MPI 4.1, section 7.7.2.
    pub(super) fn set(
        &self,
        call: &Call<'_>,
        (kind, object): (Kind, Handle),
        number: i32,
        value: isize,
    ) -> Outcome {
        let key = call.key(kind, number)?;
        self.delete(call, (kind, object), number)?;
        self.0.borrow_mut().push(Rc::new(Attribute {
            key,
            value: value.into(),
            set_by: Language::of(call),
        }));
        Ok(())
    }

    pub(super) fn get(
        &self,
        call: &Call<'_>,
        kind: Kind,
        number: i32,
        value: Ptr<usize>,
        flag: Ptr<i32>,
    ) -> Outcome {
        let found = self.find(number);
        if found.is_none() {
            call.key(kind, number)?;
        }
        flag.set(found.is_some().into())?;
        found.map_or(Ok(()), |found| value.set(found.as_seen_by(Language::of(call))))
    }

    pub(super) fn delete(
        &self,
        call: &Call<'_>,
        (kind, object): (Kind, Handle),
        number: i32,
    ) -> Outcome {
        match self.find(number) {
            Some(attribute) => self.remove(&attribute, object),
            None => call.key(kind, number).map(drop),
        }
    }

    fn remove(&self, attribute: &Rc<Attribute>, object: Handle) -> Outcome {
        attribute.delete(object)?;
        self.0.borrow_mut().retain(|other| !Rc::ptr_eq(other, attribute));
        Ok(())
    }

    /// Deletes them all, since `object` is being freed. The newest goes first, which `MPI_Finalize`
    /// requires for `MPI_COMM_SELF`. MPI 4.1, section 11.2.4.
    pub(super) fn clear(&self, object: Handle) -> Outcome {
        let newest = || self.0.borrow().last().cloned();
        std::iter::from_fn(newest).try_for_each(|attribute| self.remove(&attribute, object))
    }

    /// Gives `copy` those that their keys pass on to a duplicate of `object`.
    pub(super) fn copy_to(&self, object: Handle, copy: &Self) -> Outcome {
        let all = self.0.borrow().clone();
        all.iter().try_for_each(|attribute| {
            let copied = attribute.copy(object)?;
            copy.0.borrow_mut().extend(copied.map(Rc::new));
            Ok(())
        })
    }
}

impl Call<'_> {
    fn key(&self, kind: Kind, number: i32) -> Outcome<Rc<Key>> {
        let key = self.rank.keys.open.borrow().get(&number).filter(|key| key.kind == kind).cloned();
        key.ok_or_else(|| {
            Class::Keyval.error(format!("{number} is no key that was made for a {}", kind.noun()))
        })
    }

    pub(super) fn create_key(
        &self,
        kind: Kind,
        [copy, delete]: [Callback; 2],
        extra: usize,
    ) -> i32 {
        let (keys, language) = (&self.rank.keys, Language::of(self));
        let number = FIRST_KEY + keys.made.replace(keys.made.get() + 1);
        let key = Key { number, kind, language, copy, delete, extra, host: self.rank.host.clone() };
        keys.open.borrow_mut().insert(number, Rc::new(key));
        number
    }

    /// A key lasts until its last attribute is deleted, and may be freed again until then. Libraries
    /// rely on that when they free a key in its own delete function.
    pub(super) fn free_key(&self, kind: Kind, number: Ptr<i32>) -> Outcome {
        let (given, mut lingering) = (number.get()?, self.rank.keys.lingering.borrow_mut());
        if !lingering.get(&given).and_then(Weak::upgrade).is_some_and(|key| key.kind == kind) {
            let key = Rc::downgrade(&self.key(kind, given)?);
            self.rank.keys.open.borrow_mut().remove(&given);
            if lingering.len().is_power_of_two() {
                lingering.retain(|_, key| key.strong_count() > 0);
            }
            lingering.extend((key.strong_count() > 0).then_some((given, key)));
        }
        number.set(0)
    }

    /// The value of one of a communicator's predefined attributes. MPI 4.1, section 9.1.2.
    fn predefined_attribute(&self, number: i32) -> Option<usize> {
        let value = match number {
            TAG_UB => i32::MAX,
            IO => ANY_SOURCE,
            HOST => PROC_NULL,
            WTIME_IS_GLOBAL => 1,
            APPNUM => self.rank.host.part() as i32,
            LASTUSEDCODE => self.rank.codes.borrow().last(),
            UNIVERSE_SIZE => self.world().size() as i32,
            _ => return None,
        };
        let mut values = self.rank.keys.predefined.borrow_mut();
        let place = values.entry(number).or_default();
        place.set(value as isize);
        Some(if self.is_fortran() { value as usize } else { self.rank.host.show(place) })
    }
}

entries! {
    fn MPI_Comm_create_keyval(call, copy: Callback, delete: Callback, key: Ptr<i32>, extra: usize) {
        key.set(call.create_key(Kind::Comm, [copy, delete], extra))
    }

    fn MPI_Comm_free_keyval(call, key: Ptr<i32>) {
        call.free_key(Kind::Comm, key)
    }

    fn MPI_Comm_set_attr(call, comm: Handle, key: i32, value: isize) {
        call.comm(comm)?.attributes.set(call, (Kind::Comm, comm), key, value)
    }

    fn MPI_Comm_get_attr(call, comm: Handle, key: i32, value: Ptr<usize>, flag: Ptr<i32>) {
        let comm = call.comm(comm)?;
        match call.predefined_attribute(key) {
            Some(predefined) => value.set(predefined).and(flag.set(1)),
            None => comm.attributes.get(call, Kind::Comm, key, value, flag),
        }
    }

    fn MPI_Comm_delete_attr(call, comm: Handle, key: i32) {
        call.comm(comm)?.attributes.delete(call, (Kind::Comm, comm), key)
    }

    fn MPI_Type_create_keyval(call, copy: Callback, delete: Callback, key: Ptr<i32>, extra: usize) {
        key.set(call.create_key(Kind::Datatype, [copy, delete], extra))
    }

    fn MPI_Type_free_keyval(call, key: Ptr<i32>) {
        call.free_key(Kind::Datatype, key)
    }

    fn MPI_Type_set_attr(call, datatype: Handle, key: i32, value: isize) {
        call.type_object(datatype)?.attributes.set(call, (Kind::Datatype, datatype), key, value)
    }

    fn MPI_Type_get_attr(call, datatype: Handle, key: i32, value: Ptr<usize>, flag: Ptr<i32>) {
        call.type_object(datatype)?.attributes.get(call, Kind::Datatype, key, value, flag)
    }

    fn MPI_Type_delete_attr(call, datatype: Handle, key: i32) {
        call.type_object(datatype)?.attributes.delete(call, (Kind::Datatype, datatype), key)
    }
}
