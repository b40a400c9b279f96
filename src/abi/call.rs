//! What every MPI call of a program goes through: the checks before it, and its error handler.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::error::{CallError, Class, Outcome};
use super::handlers::Handler;
use super::handles::Handle;
use super::host::Ending;
use super::rank::{InitState, Rank};
use crate::mpi::Comm;
use crate::observe::{FindingKind, Site};

/// What a stub passes first: C's `struct midplane_call`.
#[repr(C)]
pub(super) struct Frame<'a> {
    pub rank: &'a Rank,
    /// The return address in the program.
    pub caller: usize,
    pub flags: i32,
}

/// The bits of a frame's flags, as bindings/call.h gives them.
pub(super) const LARGE_COUNT: i32 = 1;
pub(super) const FORTRAN: i32 = 2;
pub(super) const MPI1_ATTRIBUTES: i32 = 4;

/// An entry point.
pub(super) struct Entry {
    pub name: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test compares it with the stubs"))]
    pub arity: usize,
    pub address: *const (),
    /// Whether each of its first arguments is a pointer that the entry follows.
    pub pointers: &'static [bool],
}

/// Declares entry points, and lists them in the module's `ENTRIES`.
///
/// Each is `fn MPI_Name(call, argument: Type, ...) { body }`, where `call` is a [`Call`] and the
/// body gives an [`Outcome`]. With `anytime` before the body, the call is allowed before
/// `MPI_Init` and after `MPI_Finalize` (MPI 4.1, section 11.4.1). With `often` the entry is inlined
/// into one function, since each return after a switch of stacks is mispredicted.
/// The body may call `unsafe` functions under the contract that the module `abi` gives.
macro_rules! entries {
    ($(fn $name:ident($call:ident $(, $argument:ident: $type:ty)* $(,)?) $($mode:ident)?
        $body:block)*) => {
        $(
            #[allow(non_snake_case)]
            unsafe extern "C" fn $name(frame: &$crate::abi::call::Frame<'_> $(, $argument: $type)*) -> i32 {
                $crate::abi::call::serve!(frame, stringify!($name), |$call| $body, $($mode)?)
            }
        )*

        pub(in $crate::abi) const ENTRIES: &[$crate::abi::call::Entry] = &[$(
            $crate::abi::call::Entry {
                name: stringify!($name),
                arity: <[&str]>::len(&[$(stringify!($argument)),*]),
                address: $name as *const (),
                pointers: {
                    #[allow(unused_imports, reason = "some entries have only pointers, or nothing")]
                    use $crate::abi::pointers::NoPointer;
                    &[$(<$type>::IS_POINTER),*]
                },
            }
        ),*];
    };
}
pub(super) use entries;

macro_rules! serve {
    ($frame:ident, $name:expr, $body:expr,) => {
        $frame.serve($name, false, &$body)
    };
    ($frame:ident, $name:expr, $body:expr, anytime) => {
        $frame.serve($name, true, &$body)
    };
    ($frame:ident, $name:expr, $body:expr, often) => {
        $frame.serve_inline($name, false, $body)
    };
}
pub(super) use serve;

/// A call under way.
pub(super) struct Call<'a> {
    pub rank: &'a Rank,
    pub name: &'static str,
    pub site: Site,
    flags: i32,
    /// The object whose handler gets an error, with that handler. MPI 4.1, section 9.3.
    error_handler: OnceCell<(Handle, Handler)>,
}

impl Frame<'_> {
    /// [`Self::serve_inline`], compiled once.
    ///
    /// # Safety
    /// As for `serve_inline`.
    #[inline(never)]
    pub(super) unsafe fn serve(
        &self,
        name: &'static str,
        anytime: bool,
        body: &dyn Fn(&Call<'_>) -> Outcome,
    ) -> i32 {
        self.serve_inline(name, anytime, body)
    }

    /// Runs an entry's body, and gives the code to return.
    ///
    /// # Safety
    /// The caller is an entry that the program has called, and holds no value with a destructor,
    /// since this does not return if the rank ends.
    #[inline(always)]
    pub(super) unsafe fn serve_inline(
        &self,
        name: &'static str,
        anytime: bool,
        body: impl FnOnce(&Call<'_>) -> Outcome,
    ) -> i32 {
        let rank = self.rank;
        let site = rank.host.offset(self.caller).map_or(Site::Unknown, Site::Address);
        let call = Call { rank, name, site, flags: self.flags, error_handler: OnceCell::new() };
        let outermost = !rank.calling.replace(true);
        let served = catch_unwind(AssertUnwindSafe(|| {
            rank.host.entering(site);
            let _entered = rank.world().enter_at(name, site);
            if !anytime
                && rank.init_state.get() != InitState::Initialised
                && !rank.sessions.are_open()
            {
                return Err(call.not_initialised());
            }
            if rank.is_checked && outermost {
                rank.buffer_checker.entering(&call);
            }
            let fail = |error: CallError| Ending::Failed(error.into_error(name));
            let outcome = match body(&call) {
                Err(error) if error.is_abort() => return Err(fail(error)),
                outcome => outcome,
            };
            if outermost && rank.has_freed_requests() {
                call.finish_freed_requests().map_err(fail)?;
            }
            if rank.is_checked && outermost {
                rank.buffer_checker.returning(rank.world());
            }
            outcome.map_or_else(|error| call.raise(error), |()| Ok(0))
        }));
        rank.calling.set(!outermost);
        match served.unwrap_or_else(|panic| Err(Ending::Unwinding(panic))) {
            Ok(code) => {
                rank.host.returning();
                code
            }
            // SAFETY: all that has a destructor lived inside `catch_unwind`, and is gone. The
            // caller vouches for the entry's own frame.
            Err(ending) => unsafe { rank.host.leave(ending) },
        }
    }
}

impl<'a> Call<'a> {
    /// The world, for calls that concern the rank and no communicator.
    #[inline]
    pub(super) fn world(&self) -> &'a Comm {
        self.rank.world()
    }

    /// Whether it is a `_c` name, whose counts behind pointers have 64 bits. MPI 4.1, section 19.2.
    #[inline]
    pub(super) fn is_wide(&self) -> bool {
        self.flags & LARGE_COUNT != 0
    }

    pub(super) fn is_fortran(&self) -> bool {
        self.flags & FORTRAN != 0
    }

    /// Whether it is one of MPI-1's Fortran calls for attributes, which hold plain integers.
    pub(super) fn is_old_fortran(&self) -> bool {
        self.flags & MPI1_ATTRIBUTES != 0
    }

    /// Sends an error of this call to an object's handler, unless the call has named another first.
    #[inline]
    pub(super) fn use_handler(&self, object: Handle, handler: Handler) {
        let _ = self.error_handler.set((object, handler));
    }

    #[cold]
    fn not_initialised(&self) -> Ending {
        let problem = match self.rank.init_state.get() {
            InitState::Uninitialised if self.rank.sessions.were_used() => {
                "it was called after MPI_Session_finalize; call that last"
            }
            InitState::Uninitialised => "it was called before MPI_Init; call that first",
            _ => "it was called after MPI_Finalize; call that last",
        };
        self.fatal(Class::Other.error(problem))
    }

    /// Ends the rank, with a finding that gives the line. A function that midplane lacks is no bug
    /// of the program's, and gets no finding.
    fn fatal(&self, error: CallError) -> Ending {
        let is_unsupported = error.code() == Class::UnsupportedOperation as i32;
        let error = error.into_error(self.name);
        if !is_unsupported {
            let text = error.to_string();
            let problem = text.strip_prefix(&format!("{}: ", self.name)).unwrap_or(&text);
            self.world().process().note(FindingKind::FailedCall, problem.to_owned());
        }
        Ending::Failed(error)
    }

    /// Calls the error handler, and gives the code to return unless the error is fatal.
    #[cold]
    fn raise(&self, error: CallError) -> Result<i32, Ending> {
        let (object, handler) =
            self.error_handler.get().copied().unwrap_or_else(|| self.rank.default_handler());
        let code = error.code();
        match handler.invoke(self, object, code) {
            true => Ok(code),
            false => Err(self.fatal(error)),
        }
    }
}
