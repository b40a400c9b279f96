//! Groups (MPI 4.1, section 7.3).

use super::call::{Call, entries};
use super::constants::{PROC_NULL, UNDEFINED, constant};
use super::error::{CallError, Class, Outcome};
use super::handles::{Handle, Kind};
use super::pointers::Ptr;
use crate::mpi::Group;

const EMPTY: Handle = Handle(constant!(GROUP_EMPTY) as usize);

/// What a group's handle stands for.
pub(super) struct GroupObject {
    group: Group,
    /// The session that it is derived from, which is null in the world model.
    session: Handle,
}

/// What a comparison of groups or communicators finds, from the most alike to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Comparison {
    Identical = constant!(IDENT) as isize,
    Congruent = constant!(CONGRUENT) as isize,
    Similar = constant!(SIMILAR) as isize,
    Unequal = constant!(UNEQUAL) as isize,
}

impl Comparison {
    pub(super) fn of(first: &Group, second: &Group) -> Self {
        match first == second {
            true => Self::Identical,
            false if first.is_similar(second) => Self::Similar,
            false => Self::Unequal,
        }
    }
}

impl Call<'_> {
    pub(super) fn group(&self, handle: Handle) -> Outcome<Group> {
        match handle {
            EMPTY => Ok(Group::empty()),
            _ => Ok(self.rank.groups.get(handle)?.group.clone()),
        }
    }

    /// The session that a group is derived from, or null (MPI 4.1, section 11.3).
    pub(super) fn session_of(&self, group: Handle) -> Handle {
        self.rank.groups.get(group).map_or(Kind::Session.null(), |object| object.session)
    }

    /// Gives the program a handle for `group`, which is derived from `session`.
    pub(super) fn give_group(&self, group: Group, session: Handle, result: Ptr<Handle>) -> Outcome {
        result.check()?;
        match group.is_empty() {
            true => result.set(EMPTY),
            false => result.set(self.rank.groups.insert(self, GroupObject { group, session })?),
        }
    }

    /// Gives the group that `combine` makes of two.
    fn combine(
        &self,
        [first, second]: [Handle; 2],
        combine: fn(&Group, &Group) -> Group,
        result: Ptr<Handle>,
    ) -> Outcome {
        let session = self.session_of(if first == EMPTY { second } else { first });
        self.give_group(combine(&self.group(first)?, &self.group(second)?), session, result)
    }

    /// Gives the group that `choose` makes of some of a group's ranks.
    fn select(
        &self,
        group: Handle,
        ranks: &[usize],
        choose: fn(&Group, &[usize]) -> crate::Result<Group>,
        result: Ptr<Handle>,
    ) -> Outcome {
        let chosen = choose(&self.group(group)?, ranks)
            .map_err(|error| CallError::from(error).with_class(Class::Rank))?;
        self.give_group(chosen, self.session_of(group), result)
    }
}

/// Checks the length of an array.
pub(super) fn length(given: i32) -> Outcome<usize> {
    usize::try_from(given)
        .or_else(|_| Class::Arg.fail(format!("an array's length is {given}; use 0 or more")))
}

/// Checks a rank of a group or a communicator of `size`.
pub(super) fn rank_in(size: usize, rank: i32) -> Outcome<usize> {
    let refuse = || Class::Rank.error(format!("there is no rank {rank} among these {size}"));
    usize::try_from(rank).ok().filter(|&rank| rank < size).ok_or_else(refuse)
}

/// # Safety
/// `ranks` has `count` elements.
pub(super) unsafe fn ranks_in(size: usize, count: i32, ranks: Ptr<i32>) -> Outcome<Vec<usize>> {
    (0..length(count)?).map(|index| rank_in(size, ranks.at(index).get()?)).collect()
}

/// The first rank, the stride and the count of the ranks that a triple of first, last and stride
/// stands for.
fn range(size: usize, [first, last, stride]: [i32; 3]) -> Outcome<(usize, i32, usize)> {
    let distance = i64::from(last) - i64::from(first);
    if stride == 0 || distance.signum() == -i64::from(stride.signum()) {
        return Class::Arg.fail(format!("a stride of {stride} never leads from {first} to {last}"));
    }
    let (start, steps) = (rank_in(size, first)?, distance / i64::from(stride));
    rank_in(size, (i64::from(first) + steps * i64::from(stride)) as i32)?;
    Ok((start, stride, steps as usize + 1))
}

/// The ranks that such triples stand for.
///
/// # Safety
/// `triples` has `count` elements.
unsafe fn ranges(size: usize, count: i32, triples: Ptr<[i32; 3]>) -> Outcome<Vec<usize>> {
    let mut ranks = Vec::new();
    for triple in triples.read(length(count)?)? {
        let (first, stride, count) = range(size, triple)?;
        let rank = |step| first.wrapping_add_signed(step * stride as isize);
        ranks.extend((0..count as isize).map(rank));
    }
    Ok(ranks)
}

entries! {
    // MPI 4.1, section 7.3.1.
    fn MPI_Group_size(call, group: Handle, size: Ptr<i32>) {
        size.set(call.group(group)?.size() as i32)
    }

    fn MPI_Group_rank(call, group: Handle, rank: Ptr<i32>) {
        rank.set(call.group(group)?.rank_of(call.world().rank()).map_or(UNDEFINED, |it| it as i32))
    }

    fn MPI_Group_translate_ranks(
        call, from: Handle, count: i32, ranks: Ptr<i32>, to: Handle, results: Ptr<i32>,
    ) {
        let (from, to, given) = (call.group(from)?, call.group(to)?, ranks.read(length(count)?)?);
        let real = given.iter().filter(|&&rank| rank != PROC_NULL);
        let real = real.map(|&rank| rank_in(from.size(), rank)).collect::<Outcome<Vec<_>>>()?;
        let mut found = from.translate(&real, &to)?.into_iter();
        results.write(given.iter().map(|&rank| match rank {
            PROC_NULL => PROC_NULL,
            _ => found.next().flatten().map_or(UNDEFINED, |rank| rank as i32),
        }))
    }

    fn MPI_Group_compare(call, first: Handle, second: Handle, result: Ptr<i32>) {
        result.set(Comparison::of(&call.group(first)?, &call.group(second)?) as i32)
    }

    // MPI 4.1, section 7.3.2.
    fn MPI_Group_union(call, first: Handle, second: Handle, result: Ptr<Handle>) {
        call.combine([first, second], Group::union, result)
    }

    fn MPI_Group_intersection(call, first: Handle, second: Handle, result: Ptr<Handle>) {
        call.combine([first, second], Group::intersection, result)
    }

    fn MPI_Group_difference(call, first: Handle, second: Handle, result: Ptr<Handle>) {
        call.combine([first, second], Group::difference, result)
    }

    fn MPI_Group_incl(call, group: Handle, count: i32, ranks: Ptr<i32>, result: Ptr<Handle>) {
        let size = call.group(group)?.size();
        call.select(group, &ranks_in(size, count, ranks)?, Group::include, result)
    }

    fn MPI_Group_excl(call, group: Handle, count: i32, ranks: Ptr<i32>, result: Ptr<Handle>) {
        let size = call.group(group)?.size();
        call.select(group, &ranks_in(size, count, ranks)?, Group::exclude, result)
    }

    fn MPI_Group_range_incl(
        call, group: Handle, count: i32, triples: Ptr<[i32; 3]>, result: Ptr<Handle>,
    ) {
        let whole = call.group(group)?;
        if count == 1 {
            let (first, stride, size) = range(whole.size(), triples.get()?)?;
            return call.give_group(whole.strided(first, stride, size), call.session_of(group), result);
        }
        call.select(group, &ranges(whole.size(), count, triples)?, Group::include, result)
    }

    fn MPI_Group_range_excl(
        call, group: Handle, count: i32, triples: Ptr<[i32; 3]>, result: Ptr<Handle>,
    ) {
        let size = call.group(group)?.size();
        call.select(group, &ranges(size, count, triples)?, Group::exclude, result)
    }

    // MPI 4.1, section 7.3.3.
    fn MPI_Group_free(call, group: Ptr<Handle>) {
        // Constructors give the empty group too, so programs free it.
        if group.get()? != EMPTY {
            call.rank.groups.remove(group.get()?)?;
        }
        group.set(Kind::Group.null())
    }
}
