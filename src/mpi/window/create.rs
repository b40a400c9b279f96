//! Making windows, and attaching memory to dynamic ones (MPI 4.1, section 12.2).

#![allow(unsafe_code, reason = "lending a program's memory to the protocol")]

use super::origin::WindowComm;
use super::parts::{Part, PartQuery};
use super::{Origin, OriginChecker, Parts, RawWindow, fingerprint};
use crate::error::{Error, Result};
use crate::mpi::{Basic, Comm, Datatype, Group, Memory};
use crate::protocol::{Backing, Lease, LocalAction};

/// A checked run keeps a copy of a rank's part, up to this size, to find the program's stores.
const MAX_WATCHED: usize = 64 << 20;

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    /// The runtime owns it, and a Rust program reaches it only by calls.
    Typed,
    /// The program's own, at this address.
    Created(usize),
    Allocated,
    /// One block for all ranks, which must be on one node.
    Shared,
    /// None at first. The program attaches some, and a displacement is an address.
    Dynamic,
}

impl Flavor {
    /// Whether the program loads and stores the memory itself, and so must keep all of MPI's rules.
    /// Otherwise every access is atomic and keeps its order, and some rules are not needed.
    pub(super) fn is_addressable(self) -> bool {
        self != Self::Typed
    }
}

impl<'c> RawWindow<'c> {
    /// A window for Rust, of elements that have that size and type name. Every rank of `comm` calls
    /// it.
    pub(crate) fn typed(
        comm: &'c Comm,
        call: &'static str,
        initial: &[u8],
        (unit, type_name): (usize, &str),
    ) -> Result<Self> {
        if unit == 0 {
            return Err(refuse(call, "its elements have no size; use a type that has"));
        }
        let own = Part { base: 0, size: initial.len(), unit };
        let (origin, _) = Origin::open(comm.into(), call, Backing::Own(initial.to_vec()), None)?;
        let checker = OriginChecker::new(&origin, Flavor::Typed, None);
        let [sizes, types] = origin.min_and_max([own.size as u64, fingerprint(type_name)])?;
        if types.0 != types.1 {
            let how = format!("in {call}, their types of element differ");
            return Err(Error::CollectiveMismatch(how));
        }
        let parts = Parts::new(own, sizes, true, Vec::new());
        Ok(Self { origin, flavor: Flavor::Typed, parts, epochs: Default::default(), checker })
    }

    /// A window for C or Fortran. Every rank of `comm` calls it.
    ///
    /// # Safety
    /// The `size` bytes of [`Flavor::Created`] must be valid until the window is freed.
    pub(crate) unsafe fn new(
        comm: &Comm,
        call: &'static str,
        flavor: Flavor,
        size: usize,
        unit: usize,
    ) -> Result<Self> {
        let comm = Box::new(comm.dup_for_library()?);
        let (mut shared, mut offset, space) = (Vec::new(), 0, comm.process.space());
        let backing = match flavor {
            // SAFETY: the caller keeps these bytes valid for as long as operations can arrive.
            Flavor::Created(base) => Backing::Lent(unsafe { Lease::new(space + base, size) }),
            Flavor::Typed | Flavor::Allocated => Backing::Fresh(size),
            Flavor::Dynamic => Backing::Dynamic,
            Flavor::Shared => {
                let total;
                (shared, total) = lay_out_shared(&comm, call, size, unit)?;
                offset = shared[comm.rank()].base;
                Backing::Part { offset, length: size, total, is_for_processes: space != 0 }
            }
        };
        let query = Box::new(PartQuery([size, unit]));
        let (origin, address) =
            Origin::open(WindowComm::Duplicate(comm), call, backing, Some(query))?;
        let base = match flavor {
            Flavor::Created(base) => base,
            Flavor::Dynamic => 0,
            _ => bytemuck::pod_read_unaligned(&address),
        };
        shared.iter_mut().for_each(|part| part.base += base - offset);
        // In a shared window, the stores may be another rank's.
        let watched = (flavor != Flavor::Shared && size <= MAX_WATCHED).then(|| {
            // SAFETY: the caller or the protocol keeps the part valid until the window is freed.
            unsafe { Memory::new(space + base, size, Datatype::predefined(Basic::Byte)) }
        });
        let checker = OriginChecker::new(&origin, flavor, watched);
        // The collective that follows has every rank know this before any can store.
        if flavor == Flavor::Shared && origin.comm.size() > 1 {
            origin.comm.process.endpoint().share_memory(true);
        }
        let [sizes, units] = origin.min_and_max([size as u64, unit as u64])?;
        let parts = Parts::new(Part { base, size, unit }, sizes, units.0 == units.1, shared);
        Ok(Self { origin, flavor, parts, epochs: Default::default(), checker })
    }

    /// The ranks in the window of the members of `group`.
    pub(crate) fn ranks_of(&self, call: &'static str, group: &Group) -> Result<Vec<usize>> {
        let all: Vec<usize> = (0..group.size()).collect();
        let ranks: Option<_> = group.translate(&all, &self.comm().group)?.into_iter().collect();
        ranks.ok_or_else(|| refuse(call, "the group has a rank that the window has not"))
    }

    /// Adds memory to a dynamic window. MPI 4.1, section 12.2.4.
    ///
    /// # Safety
    /// The bytes must be valid whenever another rank accesses them, until they are detached.
    pub(crate) unsafe fn attach(&self, call: &'static str, base: usize, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let mut attached = self.parts.attached.borrow_mut();
        let last = attached.range(..base.saturating_add(size)).next_back();
        if last.is_some_and(|(start, length)| start + length > base) {
            return Err(refuse(call, "some of that memory is attached already; detach it first"));
        }
        attached.insert(base, size);
        drop(attached);
        // SAFETY: the caller keeps these bytes valid for as long as operations can arrive.
        let lease = unsafe { Lease::new(self.comm().process.space() + base, size) };
        self.origin.run_local(call, LocalAction::Attach(lease)).map(drop)
    }

    /// Memory of no size is not recorded, so an unknown address is no error.
    pub(crate) fn detach(&self, call: &'static str, base: usize) -> Result<()> {
        if self.parts.attached.borrow_mut().remove(&base).is_some() {
            self.origin.run_local(call, LocalAction::Detach(base))?;
        }
        Ok(())
    }
}

/// The parts of a shared block, one after another from offset 0, and its size. MPI 4.1, section
/// 12.2.3.
fn lay_out_shared(
    comm: &Comm,
    call: &'static str,
    size: usize,
    unit: usize,
) -> Result<(Vec<Part>, usize)> {
    let node = |rank: usize| comm.layout().node(comm.group.world_rank(rank));
    if (1..comm.size()).any(|rank| node(rank) != node(0)) {
        let problem = "its ranks are on several nodes, which share no memory; make the \
                       communicator with MPI_Comm_split_type";
        return Err(refuse(call, problem));
    }
    let mut all = vec![[0; 2]; comm.size()];
    comm.allgather(&[[size, unit]], &mut all)?;
    let mut total = 0usize;
    let place = |[size, unit]: [usize; 2]| {
        let base = total;
        total = total.saturating_add(size);
        Part { base, size, unit }
    };
    Ok((all.into_iter().map(place).collect(), total))
}

fn refuse(call: &'static str, problem: &str) -> Error {
    Error::InvalidArgument { call, problem: problem.to_owned() }
}
