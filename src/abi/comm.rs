//! Making, comparing and freeing communicators and intercommunicators
//! (MPI 4.1, sections 7.4 and 7.6).

use std::rc::Rc;

use super::call::{Call, entries};
use super::communicator::Communicator;
use super::constants::{UNDEFINED, constant};
use super::error::{CallError, Class, Outcome};
use super::group::{Comparison, rank_in};
use super::handles::{Handle, Kind};
use super::pointers::{Ptr, Text};
use super::requests::Request;
use crate::error::Error;
use crate::mpi::{Comm, Group, RawRequest};
use crate::sim::hashed_random;

// The values of `MPI_COMM_TYPE_SHARED` and its like in the standard ABI.
const SHARED: i32 = constant!(COMM_TYPE_SHARED);
const HARDWARE_UNGUIDED: i32 = constant!(COMM_TYPE_HW_UNGUIDED);
const HARDWARE_GUIDED: i32 = constant!(COMM_TYPE_HW_GUIDED);
const RESOURCE_GUIDED: i32 = constant!(COMM_TYPE_RESOURCE_GUIDED);
const MAX_STRINGTAG_LEN: usize = constant!(MAX_STRINGTAG_LEN) as usize;

impl Communicator {
    pub(super) fn check_intra(&self) -> Outcome {
        self.comm.check_intra("").map_err(|error| CallError::from(error).with_class(Class::Comm))
    }

    /// The other group of an intercommunicator.
    fn remote(&self) -> Outcome<&Group> {
        match self.comm.is_inter() {
            true => Ok(self.comm.peers()),
            false => Class::Comm.fail("this call takes only an intercommunicator"),
        }
    }

    /// A communicator that was made from this one, and so has its session and its error handler
    /// (MPI 4.1, section 9.3).
    pub(super) fn child(&self, comm: Comm) -> Self {
        Self { session: self.session, ..Self::new(comm, self.handler.get()) }
    }
}

impl Call<'_> {
    /// Looks up the communicator that another is to be made from. The result is null until then.
    pub(super) fn parent(&self, comm: Handle, result: Ptr<Handle>) -> Outcome<Rc<Communicator>> {
        let parent = self.comm(comm);
        result.set(Kind::Comm.null()).and(parent)
    }

    pub(super) fn give_child(
        &self,
        parent: &Communicator,
        comm: Option<Comm>,
        result: Ptr<Handle>,
    ) -> Outcome {
        comm.map_or(Ok(()), |comm| result.set(self.adopt(parent.child(comm))?))
    }

    pub(super) fn free_comm(&self, comm: Ptr<Handle>) -> Outcome {
        let handle = comm.get()?;
        self.comm(handle)?;
        self.rank.comms.get(handle)?.attributes.clear(handle)?;
        self.rank.comms.remove(handle)?;
        comm.set(Kind::Comm.null())
    }

    /// A group whose members are all ranks of `comm`.
    fn subgroup(&self, comm: &Comm, group: Handle) -> Outcome<Group> {
        let group = self.group(group)?;
        comm.check_subgroup(self.name, &group)
            .map_err(|it| CallError::from(it).with_class(Class::Group))?;
        Ok(group)
    }

    /// Makes a communicator of `group` with no parent, and gives what `then` makes of that and of
    /// a tag that stands for `name`.
    fn create_from_group(
        &self,
        (group, name): (Handle, Text),
        [info, handler]: [Handle; 2],
        result: Ptr<Handle>,
        then: impl FnOnce(Comm, i32) -> Outcome<Comm>,
    ) -> Outcome {
        let handler = self.handler(handler, Kind::Comm)?;
        self.use_handler(Kind::Comm.null(), handler);
        let (info, name) = (result.set(Kind::Comm.null()).and(self.info(info))?, name.bytes()?);
        if name.len() >= MAX_STRINGTAG_LEN {
            return Class::Arg
                .fail(format!("a string tag has fewer than {MAX_STRINGTAG_LEN} bytes"));
        }
        let hash = name.into_iter().fold(0, |hash, byte| hashed_random(hash, [byte.into()]));
        let tag = (hash >> 33) as i32;
        let Some(comm) = self.world().create_group(&self.group(group)?, tag)? else {
            return Ok(());
        };
        let (session, info) = (self.session_of(group), info.into());
        let made = Communicator { session, info, ..Communicator::new(then(comm, tag)?, handler) };
        result.set(self.adopt(made)?)
    }

    /// Duplicates a communicator, with its topology and its attributes (MPI 4.1, section 7.4.2).
    /// With a `request`, it does not block.
    fn duplicate(
        &self,
        handle: Handle,
        info: Handle,
        result: Ptr<Handle>,
        request: Option<Ptr<Handle>>,
    ) -> Outcome {
        let (parent, info) = (self.parent(handle, result)?, self.info(info)?);
        request.map_or(Ok(()), Ptr::check)?;
        let (comm, started) = match request {
            None => (parent.comm.dup()?, None),
            Some(request) => {
                let (comm, steps) = parent.comm.start_dup();
                (comm, Some((RawRequest::task(&parent.comm, steps), request)))
            }
        };
        let copy = Rc::new(parent.child(comm));
        copy.topology.replace(parent.topology.borrow().clone());
        copy.info.replace(info);
        let made = self.adopt(copy.clone())?;
        if let Err(error) = parent.attributes.copy_to(handle, &copy.attributes) {
            return copy.attributes.clear(made).and(self.rank.comms.remove(made)).and(Err(error));
        }
        result.set(made)?;
        started
            .map_or(Ok(()), |(task, request)| self.issue(Request::new(Some(parent), task), request))
    }
}

entries! {
    fn MPI_Comm_group(call, comm: Handle, result: Ptr<Handle>) {
        let comm = call.comm(comm)?;
        call.give_group(comm.comm.group(), comm.session, result)
    }

    // MPI 4.1, section 7.4.1.
    fn MPI_Comm_compare(call, first: Handle, second: Handle, result: Ptr<i32>) {
        let (a, b) = (call.comm(first)?.comm.clone(), call.comm(second)?.comm.clone());
        let least = if first == second { Comparison::Identical } else { Comparison::Congruent };
        let groups =
            Comparison::of(&a.group(), &b.group()).max(Comparison::of(a.peers(), b.peers()));
        result.set(groups.max(least) as i32)
    }

    // MPI 4.1, section 7.4.2.
    fn MPI_Comm_dup(call, comm: Handle, result: Ptr<Handle>) {
        call.duplicate(comm, Kind::Info.null(), result, None)
    }

    fn MPI_Comm_dup_with_info(call, comm: Handle, info: Handle, result: Ptr<Handle>) {
        call.duplicate(comm, info, result, None)
    }

    fn MPI_Comm_idup(call, comm: Handle, result: Ptr<Handle>, request: Ptr<Handle>) {
        call.duplicate(comm, Kind::Info.null(), result, Some(request))
    }

    fn MPI_Comm_idup_with_info(
        call, comm: Handle, info: Handle, result: Ptr<Handle>, request: Ptr<Handle>,
    ) {
        call.duplicate(comm, info, result, Some(request))
    }

    fn MPI_Comm_create(call, comm: Handle, group: Handle, result: Ptr<Handle>) {
        let parent = call.parent(comm, result)?;
        call.give_child(&parent, parent.comm.create(&call.subgroup(&parent.comm, group)?)?, result)
    }

    fn MPI_Comm_create_group(call, comm: Handle, group: Handle, tag: i32, result: Ptr<Handle>) {
        let parent = call.parent(comm, result)?;
        parent.check_intra()?;
        let group = call.subgroup(&parent.comm, group)?;
        call.give_child(&parent, parent.comm.create_group(&group, tag)?, result)
    }

    fn MPI_Comm_create_from_group(
        call, group: Handle, name: Text, info: Handle, handler: Handle, result: Ptr<Handle>,
    ) {
        call.create_from_group((group, name), [info, handler], result, |comm, _| Ok(comm))
    }

    fn MPI_Comm_split(call, comm: Handle, colour: i32, key: i32, result: Ptr<Handle>) {
        let parent = call.parent(comm, result)?;
        if colour < 0 && colour != UNDEFINED {
            return Class::Arg
                .fail(format!("the colour is {colour}; use 0 or more, or MPI_UNDEFINED"));
        }
        call.give_child(&parent, parent.comm.split(colour.try_into().ok(), key.into())?, result)
    }

    fn MPI_Comm_split_type(
        call, comm: Handle, kind: i32, key: i32, info: Handle, result: Ptr<Handle>,
    ) {
        let (parent, info) = (call.parent(comm, result)?, call.info(info)?);
        let by_node = match kind {
            SHARED => true,
            HARDWARE_GUIDED | RESOURCE_GUIDED => {
                info.get("mpi_hw_resource_type") == Some("mpi_shared_memory")
            }
            UNDEFINED | HARDWARE_UNGUIDED => false,
            _ => return Class::Arg.fail(format!("{kind} is no type of split")),
        };
        call.give_child(&parent, parent.comm.split_by_node(by_node.then_some(key.into()))?, result)
    }

    // MPI 4.1, section 7.4.3.
    fn MPI_Comm_free(call, comm: Ptr<Handle>) {
        call.free_comm(comm)
    }

    // MPI 4.1, section 7.6.1.
    fn MPI_Comm_test_inter(call, comm: Handle, flag: Ptr<i32>) {
        flag.set(call.comm(comm)?.comm.is_inter().into())
    }

    fn MPI_Comm_remote_size(call, comm: Handle, size: Ptr<i32>) {
        size.set(call.comm(comm)?.remote()?.size() as i32)
    }

    fn MPI_Comm_remote_group(call, comm: Handle, result: Ptr<Handle>) {
        let comm = call.comm(comm)?;
        call.give_group(comm.remote()?.clone(), comm.session, result)
    }

    // Only the leader's bridge and remote leader are significant. MPI 4.1, section 7.6.2.
    fn MPI_Intercomm_create(
        call, comm: Handle, leader: i32, bridge: Handle, other: i32, tag: i32, result: Ptr<Handle>,
    ) {
        let parent = call.parent(comm, result)?;
        parent.check_intra()?;
        let leader = rank_in(parent.comm.size(), leader)?;
        let (bridge, other) = if leader == parent.comm.rank() {
            let bridge = call.comm(bridge)?.comm.clone();
            let other = rank_in(bridge.peers().size(), other)?;
            (bridge, other)
        } else {
            (parent.comm.clone(), 0)
        };
        match parent.comm.connect(leader, &bridge, other, tag) {
            Err(error @ Error::InvalidArgument { .. }) => {
                Err(CallError::from(error).with_class(Class::Comm))
            }
            made => call.give_child(&parent, Some(made?.0), result),
        }
    }

    fn MPI_Intercomm_create_from_groups(
        call, group: Handle, leader: i32, others: Handle, other: i32,
        name: Text, info: Handle, handler: Handle, result: Ptr<Handle>,
    ) {
        // With an empty group the call is local, and gives no communicator. MPI 4.1, section 7.6.2.
        let group = if call.group(others).is_ok_and(|it| it.is_empty()) { others } else { group };
        call.create_from_group((group, name), [info, handler], result, |side, tag| {
            let (leader, mut remote) = (rank_in(side.size(), leader)?, 0);
            if leader == side.rank() {
                let others = call.group(others)?;
                remote = others.world_rank(rank_in(others.size(), other)?).index();
            }
            Ok(side.connect(leader, call.world(), remote, tag)?.0)
        })
    }

    fn MPI_Intercomm_merge(call, comm: Handle, high: i32, result: Ptr<Handle>) {
        let parent = call.parent(comm, result)?;
        parent.remote()?;
        call.give_child(&parent, Some(parent.comm.merge_groups(high != 0)?), result)
    }
}
