//! Sessions, by which each part of a program starts and ends its own use of MPI, with or without
//! `MPI_Init` (MPI 4.1, section 11.3). All these calls are local, and take no virtual time.

use std::cell::Cell;
use std::rc::Rc;

use super::buffered::Attached;
use super::call::{Call, entries};
use super::constants::constant;
use super::error::{Class, Outcome};
use super::handlers::Handler;
use super::handles::{Handle, Kind, Table};
use super::info::Info;
use super::pointers::{Address, Callback, Ptr, Text, Wide};
use super::rank::InitState;
use crate::mpi::Group;

/// The names of the process sets. MPI 4.1, section 11.3.2.
const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// The values of the hint `thread_level`.
const THREAD_LEVELS: [(&str, i32); 4] = [
    ("MPI_THREAD_SINGLE", constant!(THREAD_SINGLE)),
    ("MPI_THREAD_FUNNELED", constant!(THREAD_FUNNELED)),
    ("MPI_THREAD_SERIALIZED", constant!(THREAD_SERIALIZED)),
    ("MPI_THREAD_MULTIPLE", constant!(THREAD_MULTIPLE)),
];

pub(super) struct Session {
    handler: Cell<Handler>,
    thread_level: i32,
    pub attached: Attached,
}

/// One rank's sessions.
pub(super) struct Sessions {
    table: Table<Session>,
    open: Cell<u32>,
    were_used: Cell<bool>,
}

impl Sessions {
    pub(super) fn new() -> Self {
        Self { table: Table::new(Kind::Session), open: Cell::new(0), were_used: Cell::new(false) }
    }

    pub(super) fn are_open(&self) -> bool {
        self.open.get() > 0
    }

    pub(super) fn were_used(&self) -> bool {
        self.were_used.get()
    }

    /// The session of a handle, unless that is null or has been finalised.
    pub(super) fn find(&self, handle: Handle) -> Option<Rc<Session>> {
        self.are_open().then(|| self.table.get(handle).ok())?
    }
}

/// The level of thread support that the hints ask for. With none it is the highest, as in MPICH.
fn required_level(hints: &Info) -> Outcome<i32> {
    let Some(name) = hints.get("thread_level") else { return Ok(constant!(THREAD_MULTIPLE)) };
    match THREAD_LEVELS.into_iter().find(|level| level.0 == name) {
        Some((_, level)) => Ok(level),
        None => Class::InfoValue
            .fail(format!("{name:?} is no thread_level; use a name such as MPI_THREAD_FUNNELED")),
    }
}

impl Call<'_> {
    /// Looks up a session, which gets the call's errors.
    fn session(&self, handle: Handle) -> Outcome<Rc<Session>> {
        let session = self.rank.sessions.table.get(handle)?;
        self.use_handler(handle, session.handler.get());
        Ok(session)
    }

    /// The members of a process set. As in other MPIs, the case of its name does not matter.
    fn process_set(&self, session: Handle, name: Text) -> Outcome<Group> {
        let (name, world) = (self.session(session).and(name.read())?, self.world());
        match PROCESS_SETS.iter().position(|known| known.eq_ignore_ascii_case(&name)) {
            Some(0) => Ok(world.group()),
            Some(_) => Ok(world.group().strided(world.rank(), 1, 1)),
            None => Class::Arg
                .fail(format!("{name:?} is no process set; use {}", PROCESS_SETS.join(" or "))),
        }
    }
}

entries! {
    // MPI 4.1, section 11.3.1.
    fn MPI_Session_init(call, info: Handle, handler: Handle, result: Ptr<Handle>) anytime {
        let (sessions, handler) = (&call.rank.sessions, call.handler(handler, Kind::Session)?);
        call.use_handler(Kind::Session.null(), handler);
        result.set(Kind::Session.null())?;
        let thread_level = call.thread_level_for(required_level(&call.info(info)?)?);
        let session = Session { handler: handler.into(), thread_level, attached: Attached::default() };
        result.set(sessions.table.insert(call, session)?)?;
        sessions.open.set(sessions.open.get() + 1);
        sessions.were_used.set(true);
        call.rank.thread_level.set(call.rank.thread_level.get().max(thread_level));
        Ok(())
    }

    fn MPI_Session_finalize(call, session: Ptr<Handle>) {
        let (sessions, handle) = (&call.rank.sessions, session.get()?);
        call.session(handle)?.attached.flush(call)?;
        if sessions.open.get() == 1 && call.rank.init_state.get() != InitState::Initialised {
            call.close_library()?;
        }
        sessions.table.remove(handle)?;
        sessions.open.set(sessions.open.get() - 1);
        session.set(Kind::Session.null())
    }

    // MPI 4.1, section 11.3.3.
    fn MPI_Session_get_info(call, session: Handle, result: Ptr<Handle>) {
        let (level, mut hints) = (call.session(session)?.thread_level, Info::default());
        for (name, _) in THREAD_LEVELS.into_iter().filter(|known| known.1 == level) {
            hints.set("thread_level", name);
        }
        hints.set("mpi_memory_alloc_kinds", "mpi,system");
        result.set(call.adopt_info(hints)?)
    }

    fn MPI_Session_get_num_psets(call, session: Handle, info: Handle, count: Ptr<i32>) {
        call.session(session).and(call.info(info))?;
        count.set(PROCESS_SETS.len() as i32)
    }

    fn MPI_Session_get_nth_pset(
        call, session: Handle, info: Handle, index: i32, length: Ptr<i32>, name: Text,
    ) {
        call.session(session).and(call.info(info))?;
        let (Some(found), Ok(room)) = (PROCESS_SETS.get(index as usize), length.get()?.try_into())
        else {
            let last = PROCESS_SETS.len() - 1;
            return Class::Arg.fail(format!("use a number from 0 to {last}, and a length of 0 or more"));
        };
        name.write(found, room)?;
        length.set(found.len() as i32 + 1)
    }

    fn MPI_Session_get_pset_info(call, session: Handle, name: Text, result: Ptr<Handle>) {
        let mut facts = Info::default();
        facts.set("mpi_size", &call.process_set(session, name)?.size().to_string());
        result.set(call.adopt_info(facts)?)
    }

    // MPI 4.1, section 7.3.2.
    fn MPI_Group_from_session_pset(call, session: Handle, name: Text, result: Ptr<Handle>) {
        let group = call.process_set(session, name);
        call.give_group(result.set(Kind::Group.null()).and(group)?, session, result)
    }

    // MPI 4.1, section 9.3.4.
    fn MPI_Session_create_errhandler(call, function: Callback, result: Ptr<Handle>) anytime {
        result.set(call.create_handler(Kind::Session, function)?)
    }

    fn MPI_Session_set_errhandler(call, session: Handle, handler: Handle) {
        call.session(session)?.handler.set(call.handler(handler, Kind::Session)?);
        Ok(())
    }

    fn MPI_Session_get_errhandler(call, session: Handle, result: Ptr<Handle>) {
        result.set(call.session(session)?.handler.get().handle())
    }

    fn MPI_Session_call_errhandler(call, session: Handle, code: i32) {
        call.call_handler(session, call.session(session)?.handler.get(), code)
    }

    // MPI 4.1, section 3.6.
    fn MPI_Session_attach_buffer(call, session: Handle, start: Address, size: i64) {
        call.session(session)?.attached.attach(call, start, size)
    }

    fn MPI_Session_detach_buffer(call, session: Handle, start: Ptr<usize>, size: Wide) {
        call.session(session)?.attached.detach(call, start, size)
    }

    fn MPI_Session_flush_buffer(call, session: Handle) {
        call.session(session)?.attached.flush(call)
    }

    fn MPI_Session_iflush_buffer(call, session: Handle, result: Ptr<Handle>) {
        call.session(session)?.attached.start_flush(call, result)
    }
}
