//! The tool information interface (MPI 4.1, section 15.3).
//!
//! An MPI chooses its own variables and events, and midplane offers none: its settings are those of
//! the run, and its counts are in the run's report. So a tool that asks finds empty lists, and
//! goes on.

use std::cell::{Cell, RefCell};

use super::call::{Call, entries};
use super::constants::constant;
use super::error::{CallError, Outcome};
use super::handlers::Handler;
use super::handles::Handle;
use super::pointers::Ptr;
use crate::error::Error;

/// What a rank's tools have begun.
#[derive(Default)]
pub(super) struct Tools {
    /// How many calls of `MPI_T_init_thread` have not been ended.
    users: Cell<u64>,
    /// For each session of performance variables, from handle 1 on, whether it is still open.
    sessions: RefCell<Vec<bool>>,
}

impl Call<'_> {
    /// These calls return their errors, and never call a handler (MPI 4.1, section 15.3.10).
    fn refuse_tool(&self, code: i32) -> Outcome {
        self.use_handler(Handle::default(), Handler::Return);
        Err(CallError::new(code, Error::program("the tool interface has refused a call")))
    }

    fn check_tools(&self) -> Outcome {
        match self.rank.tools.users.get() {
            0 => self.refuse_tool(constant!(T_ERR_NOT_INITIALIZED)),
            _ => Ok(()),
        }
    }

    fn answer_tool<T: Copy>(&self, result: Ptr<T>, value: T) -> Outcome {
        result.set(value).or_else(|_| self.refuse_tool(constant!(T_ERR_INVALID)))
    }

    fn check_tool_session(&self, session: usize) -> Outcome {
        self.check_tools()?;
        match self.rank.tools.sessions.borrow().get(session.wrapping_sub(1)) {
            Some(true) => Ok(()),
            _ => self.refuse_tool(constant!(T_ERR_INVALID_SESSION)),
        }
    }

    /// Starts, stops or resets variables. Only `MPI_T_PVAR_ALL_HANDLES` is valid, and names none.
    fn control_variables(&self, session: usize, handle: usize) -> Outcome {
        self.check_tool_session(session)?;
        match handle == constant!(T_PVAR_ALL_HANDLES) as usize {
            true => Ok(()),
            false => self.refuse_tool(constant!(T_ERR_INVALID_HANDLE)),
        }
    }
}

/// Declares the calls that count, and under its error each call that needs an item to exist.
macro_rules! with_empty_lists {
    (
        counts: $($count:ident)*;
        $($code:ident: $($name:ident($($argument:ident)*))*;)* => $($others:tt)*
    ) => {
        entries! {
            $(fn $count(call, count: Ptr<i32>) anytime {
                call.check_tools().and_then(|()| call.answer_tool(count, 0))
            })*
            $($(fn $name(call $(, $argument: usize)*) anytime {
                call.check_tools().and_then(|()| call.refuse_tool(constant!($code)))
            })*)*
            $($others)*
        }
    };
}

with_empty_lists! {
    counts:
        MPI_T_category_changed MPI_T_category_get_num MPI_T_cvar_get_num MPI_T_event_get_num
        MPI_T_pvar_get_num MPI_T_source_get_num;
    T_ERR_INVALID_NAME:
        MPI_T_category_get_index(_a _b)
        MPI_T_cvar_get_index(_a _b)
        MPI_T_event_get_index(_a _b)
        MPI_T_pvar_get_index(_a _b _c);
    T_ERR_INVALID_INDEX:
        MPI_T_category_get_categories(_a _b _c)
        MPI_T_category_get_cvars(_a _b _c)
        MPI_T_category_get_events(_a _b _c)
        MPI_T_category_get_info(_a _b _c _d _e _f _g _h)
        MPI_T_category_get_num_events(_a _b)
        MPI_T_category_get_pvars(_a _b _c)
        MPI_T_cvar_get_info(_a _b _c _d _e _f _g _h _i _j)
        MPI_T_cvar_handle_alloc(_a _b _c _d)
        MPI_T_event_get_info(_a _b _c _d _e _f _g _h _i _j _k _l)
        MPI_T_event_handle_alloc(_a _b _c _d)
        MPI_T_pvar_get_info(_a _b _c _d _e _f _g _h _i _j _k _l _m)
        MPI_T_pvar_handle_alloc(_a _b _c _d _e)
        MPI_T_source_get_info(_a _b _c _d _e _f _g _h _i)
        MPI_T_source_get_timestamp(_a _b);
    T_ERR_INVALID_HANDLE:
        MPI_T_cvar_handle_free(_a)
        MPI_T_cvar_read(_a _b)
        MPI_T_cvar_write(_a _b)
        MPI_T_enum_get_info(_a _b _c _d)
        MPI_T_enum_get_item(_a _b _c _d _e)
        MPI_T_event_callback_get_info(_a _b _c)
        MPI_T_event_callback_set_info(_a _b _c)
        MPI_T_event_copy(_a _b)
        MPI_T_event_get_source(_a _b)
        MPI_T_event_get_timestamp(_a _b)
        MPI_T_event_handle_free(_a _b _c)
        MPI_T_event_handle_get_info(_a _b)
        MPI_T_event_handle_set_info(_a _b)
        MPI_T_event_read(_a _b _c)
        MPI_T_event_register_callback(_a _b _c _d _e)
        MPI_T_event_set_dropped_handler(_a _b)
        MPI_T_pvar_handle_free(_a _b)
        MPI_T_pvar_read(_a _b _c)
        MPI_T_pvar_readreset(_a _b _c)
        MPI_T_pvar_write(_a _b _c);
    =>

    fn MPI_T_init_thread(call, required: i32, provided: Ptr<i32>) anytime {
        call.answer_tool(provided, call.thread_level_for(required))?;
        call.rank.tools.users.update(|users| users + 1);
        Ok(())
    }

    fn MPI_T_finalize(call) anytime {
        call.check_tools().map(|()| call.rank.tools.users.update(|users| users - 1))
    }

    fn MPI_T_pvar_session_create(call, session: Ptr<usize>) anytime {
        let mut sessions = call.rank.tools.sessions.borrow_mut();
        call.check_tools().and_then(|()| call.answer_tool(session, sessions.len() + 1))?;
        sessions.push(true);
        Ok(())
    }

    fn MPI_T_pvar_session_free(call, session: Ptr<usize>) anytime {
        call.check_tool_session(session.get().unwrap_or(0))?;
        call.rank.tools.sessions.borrow_mut()[session.get()? - 1] = false;
        session.set(constant!(T_PVAR_SESSION_NULL) as usize)
    }

    fn MPI_T_pvar_start(call, session: usize, handle: usize) anytime {
        call.control_variables(session, handle)
    }

    fn MPI_T_pvar_stop(call, session: usize, handle: usize) anytime {
        call.control_variables(session, handle)
    }

    fn MPI_T_pvar_reset(call, session: usize, handle: usize) anytime {
        call.control_variables(session, handle)
    }
}
