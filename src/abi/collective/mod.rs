//! Collectives (MPI 4.1, chapter 6). Each is written once, as the checks that make its [`Plan`],
//! and has a blocking, a non-blocking and a persistent entry.

mod buffers;
pub(super) mod moving;
pub(super) mod neighbourhood;
pub(super) mod reducing;

use std::rc::Rc;

use super::call::Call;
use super::communicator::Communicator;
use super::constants::{PROC_NULL, constant};
use super::error::{Class, Outcome};
use super::handles::Handle;
use super::pointers::Ptr;
use super::requests::Request;
use crate::mpi::{Plan, Root};

const ROOT: i32 = constant!(ROOT);

/// Declares the blocking, the non-blocking and the persistent entry of each collective.
///
/// The arguments are those before the communicator. The body gets an [`OnComm`], and gives the
/// plan. With `unless`, the blocking entry first tries that short way, which says if it has served.
macro_rules! collectives {
    ($(fn $blocking:ident $immediate:ident $persistent:ident
        ($on:ident $(, $argument:ident: $type:ty)* $(,)?) $body:block $(unless $short:block)?)*) => {
        $crate::abi::call::entries! {$(
            fn $blocking(call $(, $argument: $type)*, comm: Handle) often {
                let $on = OnComm::new(call, comm)?;
                $(if $short? { return Ok(()) })?
                $on.run(&mut $body?)
            }

            fn $immediate(call $(, $argument: $type)*, comm: Handle, request: Ptr<Handle>) {
                let $on = OnComm::new(call, comm)?;
                $on.start($body?, request)
            }

            fn $persistent(
                call $(, $argument: $type)*, comm: Handle, info: Handle, request: Ptr<Handle>
            ) {
                let $on = OnComm::new(call, comm)?;
                $on.persist($body?, info, request)
            }
        )*}
    };
}
use collectives;

/// A collective call on a communicator.
struct OnComm<'a> {
    call: &'a Call<'a>,
    comm: Rc<Communicator>,
}

/// What the caller does in a collective with a root.
#[derive(Clone, Copy)]
struct Role {
    root: Root,
    is_root: bool,
    /// Whether it has a block of its own to give or to get.
    has_block: bool,
}

impl<'a> OnComm<'a> {
    #[inline]
    fn new(call: &'a Call<'a>, comm: Handle) -> Outcome<Self> {
        Ok(Self { call, comm: call.comm(comm)? })
    }

    fn rank(&self) -> usize {
        self.comm.comm.rank()
    }

    /// How many ranks a buffer has blocks for.
    fn peers(&self) -> usize {
        self.comm.comm.peers().size()
    }

    #[inline]
    fn is_inter(&self) -> bool {
        self.comm.comm.is_inter()
    }

    /// The caller's role for `root`. It has none if it is beside the root of an intercommunicator
    /// (MPI 4.1, section 6.2.3).
    #[inline]
    fn role(&self, root: i32) -> Outcome<Option<Role>> {
        let (is_inter, peers) = (self.is_inter(), self.peers());
        match (root, usize::try_from(root)) {
            (ROOT, _) if is_inter => {
                Ok(Some(Role { root: Root::Here, is_root: true, has_block: false }))
            }
            (PROC_NULL, _) if is_inter => Ok(None),
            (_, Ok(root)) if root < peers => {
                let is_root = !is_inter && root == self.rank();
                Ok(Some(Role { root: Root::Across(root), is_root, has_block: true }))
            }
            _ => Class::Root.fail(format!("the root cannot be {root}; use 0 to {}", peers - 1)),
        }
    }

    #[inline]
    fn run(&self, plan: &mut Plan) -> Outcome {
        self.call.claim_for(plan)?;
        Ok(plan.run(&self.comm.comm, self.call.name)?)
    }

    /// MPI 4.1, section 6.12.
    fn start(&self, plan: Plan, request: Ptr<Handle>) -> Outcome {
        request.check()?;
        self.call.claim_for(&plan)?;
        let started = plan.start(&self.comm.comm, self.call.name, None);
        self.call.issue(Request::new(Some(self.comm.clone()), started), request)
    }

    /// MPI 4.1, section 6.13.
    fn persist(&self, plan: Plan, info: Handle, request: Ptr<Handle>) -> Outcome {
        request.check().and(self.call.info(info))?;
        let (comm, name) = (self.comm.comm.clone(), self.call.name);
        let sequence = plan.persist(&comm, name);
        let start = move |call: &Call<'_>| {
            call.claim_for(&plan)?;
            Ok(plan.clone().start(&comm, name, Some(sequence.clone())))
        };
        self.call.issue(Request::persistent(self.comm.clone(), start), request)
    }
}
