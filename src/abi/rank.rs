//! All that MPI keeps for one rank of a C or Fortran program.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::offset_of;
use std::rc::Rc;

use super::attributes::Keys;
use super::buffer_check::BufferChecker;
use super::buffered::Attached;
use super::communicator::Communicator;
use super::datatype::Types;
use super::file::Files;
use super::group::GroupObject;
use super::handlers::{Codes, Handler, UserHandlers};
use super::handles::{Handle, Kind, Table};
use super::host::Host;
use super::info::Info;
use super::op::UserOperation;
use super::point_to_point::Message;
use super::requests::{FreedRequests, LongLists, Request, SpareRequests};
use super::sections::Sections;
use super::session::Sessions;
use super::tool_interface::Tools;
use super::window::Window;
use crate::mpi::{Comm, Ports};
use crate::observe::FindingKind;

/// Whether `MPI_Init` and `MPI_Finalize` have been called. MPI 4.1, section 11.2.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InitState {
    Uninitialised,
    Initialised,
    Finalised,
}

/// What every call touches comes first.
#[repr(C)]
pub(crate) struct Rank {
    pub(super) host: Rc<dyn Host>,
    pub(super) comm_world: Rc<Communicator>,
    pub(super) init_state: Cell<InitState>,
    /// Whether it is inside a call, from which callbacks can make others.
    pub(super) calling: Cell<bool>,
    pub(super) is_checked: bool,
    /// Whether a buffer must go by way of a [`Memory`](crate::mpi::Memory), to be checked or copied.
    pub(super) describes_buffers: bool,
    pub(super) thread_level: Cell<i32>,
    /// What makes an address of the program's one that midplane can follow, by addition.
    pub(super) space: usize,
    pub(super) freed: FreedRequests,
    pub(super) requests: Table<Request>,
    pub(super) spare_requests: SpareRequests,
    pub(super) buffer_checker: BufferChecker,
    /// How many calls of `MPIX_Compute_begin` have not been ended.
    pub(super) open_kernels: Cell<u64>,
    /// Whether it has had the finding [`FindingKind::RoundingIgnored`].
    pub(super) was_told_of_rounding: Cell<bool>,
    pub(super) long_lists: LongLists,
    pub(super) messages: Table<Message>,
    pub(super) attached: Attached,
    /// It is made when it is first used.
    pub(super) comm_self: OnceCell<Rc<Communicator>>,
    pub(super) comms: Table<Communicator>,
    pub(super) groups: Table<GroupObject>,
    pub(super) sessions: Sessions,
    pub(super) ports: Ports,
    pub(super) tools: Tools,
    pub(super) sections: Sections,
    pub(super) operations: Table<UserOperation>,
    pub(super) types: Types,
    pub(super) infos: Table<RefCell<Info>>,
    pub(super) windows: Table<Window>,
    pub(super) files: Files,
    pub(super) keys: Keys,
    pub(super) handlers: UserHandlers,
    pub(super) codes: RefCell<Codes>,
    /// The thread that has initialised MPI, as [`Host::thread`] knows it.
    pub(super) main_thread: Cell<Option<u64>>,
}

impl Rank {
    pub(crate) fn new(world: &Comm, host: Rc<dyn Host>) -> Box<Self> {
        let rank = Box::new(Self {
            host,
            init_state: Cell::new(InitState::Uninitialised),
            calling: Cell::new(false),
            is_checked: world.is_checked(),
            describes_buffers: world.is_checked() || world.process().space() != 0,
            space: world.process().space(),
            main_thread: Cell::new(None),
            buffer_checker: BufferChecker::default(),
            thread_level: Cell::new(0),
            was_told_of_rounding: Cell::new(false),
            open_kernels: Cell::new(0),
            requests: Table::new(Kind::Request),
            spare_requests: SpareRequests::default(),
            freed: FreedRequests::default(),
            long_lists: LongLists::default(),
            messages: Table::new(Kind::Message),
            attached: Attached::default(),
            comm_world: Communicator::predefined(world.comm_world(), Handle::WORLD),
            comm_self: OnceCell::new(),
            comms: Table::new(Kind::Comm),
            groups: Table::new(Kind::Group),
            sessions: Sessions::new(),
            ports: Ports::default(),
            tools: Tools::default(),
            sections: Sections::default(),
            operations: Table::new(Kind::Op),
            types: Types::new(),
            infos: Table::new(Kind::Info),
            windows: Table::new(Kind::Win),
            files: Files::new(),
            keys: Keys::default(),
            handlers: Table::new(Kind::Errhandler),
            codes: RefCell::default(),
        });
        let process = world.process();
        process.keep_warm(&*rank, offset_of!(Self, buffer_checker));
        process.keep_warm(&*rank.host, size_of_val(&*rank.host));
        process.keep_warm(&*rank.comm_world, offset_of!(Communicator, topology));
        process.keep_warm(rank.world(), size_of::<Comm>());
        rank
    }

    /// Says whether the thread that runs next is inside a call, and gives what was said before.
    pub(crate) fn swap_calling(&self, is_calling: bool) -> bool {
        self.calling.replace(is_calling)
    }

    /// Whether MPI has begun and not ended, for the world or a session.
    pub(crate) fn is_in_use(&self) -> bool {
        self.init_state.get() == InitState::Initialised || self.sessions.are_open()
    }

    /// The program has ended of its own accord.
    pub(crate) fn finish(&self) {
        if self.init_state.get() == InitState::Initialised {
            let text = "the program ended without MPI_Finalize";
            self.world().process().note(FindingKind::NeverCompleted, text);
        } else if self.sessions.are_open() {
            let text = "the program ended without MPI_Session_finalize";
            self.world().process().note(FindingKind::NeverCompleted, text);
        }
    }

    #[inline]
    pub(super) fn world(&self) -> &Comm {
        &self.comm_world.comm
    }

    pub(super) fn comm_self(&self) -> &Rc<Communicator> {
        self.comm_self
            .get_or_init(|| Communicator::predefined(self.world().comm_self(), Handle::SELF))
    }

    #[inline]
    pub(super) fn has_freed_requests(&self) -> bool {
        !self.freed.is_empty()
    }

    /// The handler of errors that concern no object. MPI 4 moved them from the world to the rank's
    /// own communicator, so whichever of the two a program has set is used (MPI 4.1, section 9.3).
    pub(super) fn default_handler(&self) -> (Handle, Handler) {
        let own = self.comm_self.get().filter(|own| own.handler.get() != Handler::Fatal);
        let comm = own.unwrap_or(&self.comm_world);
        (comm.handle.get(), comm.handler.get())
    }
}
