//! What a program's communicator carries beside its [`Comm`].

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::attributes::Attributes;
use super::buffered::Attached;
use super::call::{Call, entries};
use super::constants::MAX_OBJECT_NAME;
use super::error::{Class, Outcome};
use super::handlers::Handler;
use super::handles::{Handle, Kind};
use super::info::Info;
use super::pointers::{Ptr, Text};
use super::rank::InitState;
use super::topology::Topology;
use crate::mpi::{Comm, Pairings};

/// What every call touches comes first.
#[repr(C)]
pub(super) struct Communicator {
    pub comm: Rc<Comm>,
    pub handle: Cell<Handle>,
    pub handler: Cell<Handler>,
    pub topology: RefCell<Option<Rc<Topology>>>,
    pub name: Name,
    pub attributes: Attributes,
    pub info: RefCell<Info>,
    pub attached: Attached,
    /// The session that it is derived from, which is null in the world model.
    pub session: Handle,
    pub pairings: Pairings,
}

/// The name that the program has given an object. Trailing spaces do not count
/// (MPI 4.1, section 7.8).
#[derive(Default)]
pub(super) struct Name(RefCell<Option<Vec<u8>>>);

impl Name {
    pub(super) fn set(&self, name: Text) -> Outcome {
        self.0.replace(Some(name.bytes()?.trim_ascii_end().to_vec()));
        Ok(())
    }

    /// # Safety
    /// `name` has room for `MPI_MAX_OBJECT_NAME` bytes.
    pub(super) unsafe fn get(&self, default: &str, name: Text, length: Ptr<i32>) -> Outcome {
        let own = self.0.borrow();
        length.set(name.write(own.as_deref().unwrap_or(default.as_bytes()), MAX_OBJECT_NAME)?)
    }
}

impl Communicator {
    pub(super) fn new(comm: impl Into<Rc<Comm>>, handler: Handler) -> Self {
        let (topology, name, attributes, info, attached, pairings) = Default::default();
        let (handle, handler) = (Cell::new(Kind::Comm.null()), Cell::new(handler));
        let (comm, session) = (comm.into(), Kind::Session.null());
        Self {
            comm,
            handle,
            handler,
            topology,
            name,
            attributes,
            info,
            attached,
            session,
            pairings,
        }
    }

    pub(super) fn predefined(comm: Comm, handle: Handle) -> Rc<Self> {
        Rc::new(Self { handle: Cell::new(handle), ..Self::new(comm, Handler::Fatal) })
    }
}

impl Call<'_> {
    /// Looks up a communicator. A call's errors go to the handler of the first that it looks up.
    #[inline(always)]
    pub(super) fn comm(&self, handle: Handle) -> Outcome<Rc<Communicator>> {
        let comm = match handle {
            Handle::WORLD | Handle::SELF
                if self.rank.init_state.get() != InitState::Initialised =>
            {
                // MPI 4.1, section 11.3.
                return Class::Comm.fail(
                    "the predefined communicators exist only between MPI_Init and MPI_Finalize; \
                     in a session, use MPI_Comm_create_from_group",
                );
            }
            Handle::WORLD => self.rank.comm_world.clone(),
            Handle::SELF => self.rank.comm_self().clone(),
            _ => self.rank.comms.get(handle)?,
        };
        self.use_handler(handle, comm.handler.get());
        Ok(comm)
    }

    /// Gives a new communicator its handle.
    pub(super) fn adopt(&self, comm: impl Into<Rc<Communicator>>) -> Outcome<Handle> {
        let comm = comm.into();
        comm.handle.set(self.rank.comms.insert(self, comm.clone())?);
        Ok(comm.handle.get())
    }
}

entries! {
    // MPI 4.1, section 7.4.1.
    fn MPI_Comm_rank(call, comm: Handle, rank: Ptr<i32>) {
        rank.set(call.comm(comm)?.comm.rank() as i32)
    }

    fn MPI_Comm_size(call, comm: Handle, size: Ptr<i32>) {
        size.set(call.comm(comm)?.comm.size() as i32)
    }

    // MPI 4.1, section 7.8.
    fn MPI_Comm_set_name(call, comm: Handle, name: Text) {
        call.comm(comm)?.name.set(name)
    }

    fn MPI_Comm_get_name(call, comm: Handle, name: Text, length: Ptr<i32>) {
        let default = match comm {
            Handle::WORLD => "MPI_COMM_WORLD",
            Handle::SELF => "MPI_COMM_SELF",
            _ if comm == Kind::Comm.null() => {
                return Name::default().get("MPI_COMM_NULL", name, length);
            }
            _ => "",
        };
        call.comm(comm)?.name.get(default, name, length)
    }

    // MPI 4.1, section 7.4.4.
    fn MPI_Comm_set_info(call, comm: Handle, info: Handle) {
        call.comm(comm)?.info.borrow_mut().update(&call.info(info)?);
        Ok(())
    }

    fn MPI_Comm_get_info(call, comm: Handle, result: Ptr<Handle>) {
        let comm = call.comm(comm)?;
        let mut hints = Info::default();
        for hint in ["no_any_tag", "no_any_source", "exact_length", "allow_overtaking"] {
            let key = format!("mpi_assert_{hint}");
            hints.set(&key, comm.info.borrow().get(&key).unwrap_or("false"));
        }
        result.set(call.adopt_info(hints)?)
    }

    // Nothing spawns, so no program has a parent.
    fn MPI_Comm_get_parent(_call, parent: Ptr<Handle>) {
        parent.set(Kind::Comm.null())
    }
}
