//! Error handlers, and the program's own error codes. MPI 4.1, sections 9.3 and 9.5.

use std::collections::BTreeMap;

use super::call::{Call, entries};
use super::constants::constant;
use super::error::{CallError, Class, Outcome};
use super::handles::{Handle, Kind, Table};
use super::pointers::{Callback, Ptr, Text, by_reference};
use crate::error::Error;

const LAST_PREDEFINED: i32 = constant!(ERR_LASTCODE);
const MAX_ERROR_STRING: usize = constant!(MAX_ERROR_STRING) as usize;

/// What happens when a call on an object fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handler {
    Fatal,
    Abort,
    Return,
    User(Handle, Callback),
}

/// The program's handlers, each with the kind of object that it is for. None is ever removed, since
/// a freed handler still serves the objects that have it. MPI 4.1, section 9.3.5.
pub(super) type UserHandlers = Table<(Kind, Callback)>;

impl Handler {
    pub(super) fn handle(self) -> Handle {
        match self {
            Self::Fatal => Handle(constant!(ERRORS_ARE_FATAL) as usize),
            Self::Abort => Handle(constant!(ERRORS_ABORT) as usize),
            Self::Return => Handle(constant!(ERRORS_RETURN) as usize),
            Self::User(handle, _) => handle,
        }
    }

    /// Handles an error, and says whether the program goes on. A Fortran handler takes the same
    /// arguments as one in C, since its `INTEGER` is the low half of the handle.
    pub(super) fn invoke(self, call: &Call<'_>, mut object: Handle, mut code: i32) -> bool {
        if let Self::User(_, function) = self {
            let arguments = [by_reference(&mut object), by_reference(&mut code)];
            // SAFETY: `create_handler` has ruled out null, and these are a handler's arguments.
            unsafe { function.call(&*call.rank.host, arguments) };
        }
        !matches!(self, Self::Fatal | Self::Abort)
    }
}

impl Call<'_> {
    /// Looks up a handler for an object of `kind`.
    pub(super) fn handler(&self, handle: Handle, kind: Kind) -> Outcome<Handler> {
        let predefined = [Handler::Fatal, Handler::Abort, Handler::Return];
        if let Some(handler) = predefined.into_iter().find(|handler| handler.handle() == handle) {
            return Ok(handler);
        }
        match *self.rank.handlers.get(handle)? {
            (own, function) if own == kind => Ok(Handler::User(handle, function)),
            (own, _) => Class::Arg.fail(format!("the handler was made for a {}", own.noun())),
        }
    }

    pub(super) fn create_handler(&self, kind: Kind, function: Callback) -> Outcome<Handle> {
        if function.value() == 0 {
            return Class::Arg.fail("the handler's function is NULL");
        }
        self.rank.handlers.insert(self, (kind, function))
    }

    /// Raises `code` for the program, as `MPI_Comm_call_errhandler` does. MPI 4.1, section 9.5.
    pub(super) fn call_handler(&self, object: Handle, handler: Handler, code: i32) -> Outcome {
        if handler.invoke(self, object, code) {
            return Ok(());
        }
        let text = self.rank.codes.borrow().text(code).unwrap_or_default();
        let problem = format!("the program raised the error code {code} ({text})");
        Err(CallError::new(code, Error::InvalidArgument { call: "", problem }))
    }
}

/// The codes that the program has added, each with its class and its text.
#[derive(Default)]
pub(super) struct Codes(BTreeMap<i32, (i32, String)>);

impl Codes {
    pub(super) fn last(&self) -> i32 {
        self.0.last_key_value().map_or(LAST_PREDEFINED, |entry| *entry.0)
    }

    fn add(&mut self, class: Option<i32>) -> i32 {
        let code = self.last() + 1;
        self.0.insert(code, (class.unwrap_or(code), String::new()));
        code
    }

    fn text(&self, code: i32) -> Option<String> {
        Class::text(code).or_else(|| Some(&self.0.get(&code)?.1)).map(str::to_owned)
    }

    fn class(&self, code: i32) -> Outcome<i32> {
        let own = || self.0.get(&code).map(|entry| entry.0);
        Class::text(code).map(|_| code).or_else(own).ok_or_else(|| unknown(code))
    }

    fn describe(&mut self, code: i32, text: String) -> Outcome {
        self.0.get_mut(&code).ok_or_else(|| unknown(code))?.1 = text;
        Ok(())
    }

    /// A code must have lost its text, and a class its codes too. MPI 4.1, section 9.5.
    fn remove(&mut self, code: i32) -> Outcome {
        let (_, text) = self.0.get(&code).ok_or_else(|| unknown(code))?;
        if !text.is_empty() {
            return Class::Other.fail(format!("{code} still has a string; remove that first"));
        }
        if let Some((member, _)) = self.0.iter().find(|(it, entry)| **it != code && entry.0 == code)
        {
            return Class::Other
                .fail(format!("the class still has the code {member}; remove that first"));
        }
        self.0.remove(&code);
        Ok(())
    }
}

fn unknown(code: i32) -> CallError {
    Class::Arg.error(format!("{code} is no error code that can be used here"))
}

entries! {
    fn MPI_Comm_create_errhandler(call, function: Callback, result: Ptr<Handle>) {
        result.set(call.create_handler(Kind::Comm, function)?)
    }

    fn MPI_Comm_set_errhandler(call, comm: Handle, handler: Handle) {
        call.comm(comm)?.handler.set(call.handler(handler, Kind::Comm)?);
        Ok(())
    }

    fn MPI_Comm_get_errhandler(call, comm: Handle, result: Ptr<Handle>) {
        result.set(call.comm(comm)?.handler.get().handle())
    }

    fn MPI_Comm_call_errhandler(call, comm: Handle, code: i32) {
        call.call_handler(comm, call.comm(comm)?.handler.get(), code)
    }

    fn MPI_Errhandler_free(call, handler: Ptr<Handle>) anytime {
        if call.rank.handlers.get(handler.get()?).is_err() {
            call.handler(handler.get()?, Kind::Comm)?;
        }
        handler.set(Kind::Errhandler.null())
    }

    fn MPI_Error_class(call, code: i32, class: Ptr<i32>) anytime {
        class.set(call.rank.codes.borrow().class(code)?)
    }

    fn MPI_Error_string(call, code: i32, text: Text, length: Ptr<i32>) anytime {
        let known = call.rank.codes.borrow().text(code).ok_or_else(|| unknown(code))?;
        length.set(text.write(known, MAX_ERROR_STRING)?)
    }

    fn MPI_Add_error_class(call, class: Ptr<i32>) anytime {
        class.set(call.rank.codes.borrow_mut().add(None))
    }

    fn MPI_Add_error_code(call, class: i32, code: Ptr<i32>) anytime {
        let class = call.rank.codes.borrow().class(class)?;
        code.set(call.rank.codes.borrow_mut().add(Some(class)))
    }

    fn MPI_Add_error_string(call, code: i32, text: Text) anytime {
        call.rank.codes.borrow_mut().describe(code, text.read()?)
    }

    fn MPI_Remove_error_class(call, class: i32) anytime {
        call.rank.codes.borrow_mut().remove(class)
    }

    fn MPI_Remove_error_code(call, code: i32) anytime {
        call.rank.codes.borrow_mut().remove(code)
    }

    fn MPI_Remove_error_string(call, code: i32) anytime {
        call.rank.codes.borrow_mut().describe(code, String::new())
    }

    // It ends the whole run, whichever communicator is given. MPI 4.1, section 11.4.2.
    fn MPI_Abort(_call, _comm: Handle, code: i32) anytime {
        Err(Error::Exit { code, how: format!("it called MPI_Abort with code {code}") }.into())
    }
}
