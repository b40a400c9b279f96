//! Ordered sets of ranks (MPI 4.1, section 7.3).

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::interned::Interner;
use crate::error::{Error, Result};
use crate::sim::WorldRank;

static TABLES: Interner<u8> = Interner::new();

/// An ordered set of the world's ranks. A member's rank in the group is its position.
///
/// Making a group takes no communication; [`Comm::create`](crate::Comm::create) turns one into a
/// communicator. Groups are equal if they have the same members in the same order.
///
/// ```
/// let run = "bgl:6x1x1".parse::<midplane::Machine>()?.run(|world| {
///     let even = world.group().range(0..6, 2)?;
///     let chosen = even.union(&world.group().include(&[5, 4])?);
///     assert!(chosen.members().eq([0, 2, 4, 5]));
///     Ok(world.create(&chosen)?.map(|comm| comm.rank()))
/// })?;
/// assert_eq!(run.results(), [Some(0), None, Some(1), None, Some(2), Some(3)]);
/// # Ok::<(), midplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Group {
    size: u32,
    /// Rank `r` has the index `first + r * step`.
    first: u32,
    step: i32,
    /// The world rank at each index, four bytes each, shared by all who hold the group. Without a
    /// table, the index is the world rank.
    table: Option<Bytes>,
}

impl Group {
    pub(crate) fn world(size: usize) -> Self {
        Self::evenly_spaced(WorldRank::new(0), 1, size as u32)
    }

    pub(super) fn evenly_spaced(first: WorldRank, step: i32, size: u32) -> Self {
        Self { size, first: first.get(), step, table: None }
    }

    /// A view of a table that [`Group::table_of`] made.
    pub(super) fn in_table(table: Bytes, first: u32, size: u32) -> Self {
        Self { size, first, step: 1, table: Some(table) }
    }

    pub(super) fn table_of(world_ranks: impl IntoIterator<Item = WorldRank>) -> Bytes {
        let table: Vec<_> = world_ranks.into_iter().map(|rank| rank.get().to_ne_bytes()).collect();
        Bytes::from_owner(TABLES.intern(table.into_flattened()))
    }

    /// Evenly spaced members need no table, and ranks that list the same others share one.
    pub(super) fn listing(members: impl IntoIterator<Item = WorldRank>) -> Self {
        let members: Vec<WorldRank> = members.into_iter().collect();
        let size = members.len() as u32;
        match members.first().and_then(|&first| Some((first, spacing(&members)?))) {
            Some((first, step)) => Self::evenly_spaced(first, step, size),
            None => Self::in_table(Self::table_of(members), 0, size),
        }
    }

    /// The group of `size` ranks, `step` apart from `first` on, which must all be in this one.
    pub(crate) fn strided(&self, first: usize, step: i32, size: usize) -> Self {
        let step = if size > 1 { self.step * step } else { 1 };
        Self { size: size as u32, first: self.index(first), step, table: self.table.clone() }
    }

    fn index(&self, rank: usize) -> u32 {
        self.first.wrapping_add_signed((rank as i32).wrapping_mul(self.step))
    }

    /// The world rank of `rank`, which must be in the group.
    #[inline]
    pub(crate) fn world_rank(&self, rank: usize) -> WorldRank {
        let index = self.index(rank);
        WorldRank::new(match &self.table {
            None => index,
            Some(table) => u32::from_ne_bytes(table.as_chunks().0[index as usize]),
        })
    }

    /// The members, in the group's order.
    pub(crate) fn world_ranks(
        &self,
    ) -> impl ExactSizeIterator<Item = WorldRank> + DoubleEndedIterator {
        (0..self.size()).map(|rank| self.world_rank(rank))
    }

    /// The rank in this group of `member`, if it is one.
    pub(crate) fn find(&self, member: WorldRank) -> Option<usize> {
        self.rank_of(member.index())
    }

    /// The group with no members.
    pub fn empty() -> Self {
        Self::world(0)
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Whether the group has no members.
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// The members' ranks in the world, in the group's order.
    pub fn members(&self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator {
        self.world_ranks().map(WorldRank::index)
    }

    /// The rank in this group of a rank of the world, if it is a member.
    pub fn rank_of(&self, world_rank: usize) -> Option<usize> {
        if self.table.is_some() {
            return self.members().position(|member| member == world_rank);
        }
        let offset = i64::try_from(world_rank).ok()? - i64::from(self.first);
        let rank = usize::try_from(offset / i64::from(self.step)).ok()?;
        (offset % i64::from(self.step) == 0 && rank < self.size()).then_some(rank)
    }

    /// What each of this group's `ranks` is called in `other`, if it is a member there.
    pub fn translate(&self, ranks: &[usize], other: &Self) -> Result<Vec<Option<usize>>> {
        ranks.iter().try_for_each(|&rank| self.check("translate", rank))?;
        let members = ranks.iter().map(|&rank| self.world_rank(rank));
        if other.table.is_none() || ranks.len() == 1 {
            return Ok(members.map(|member| other.find(member)).collect());
        }
        let there: FxHashMap<WorldRank, usize> = other.world_ranks().zip(0..).collect();
        Ok(members.map(|member| there.get(&member).copied()).collect())
    }

    /// The group of these `ranks`, in the order given.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.distinct("include", ranks)?;
        Ok(Self::listing(ranks.iter().map(|&rank| self.world_rank(rank))))
    }

    /// The group without these `ranks`.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        let mut kept = Vec::new();
        let mut start = 0;
        for end in self.distinct("exclude", ranks)?.into_iter().chain([self.size()]) {
            kept.extend((start < end).then_some(start..end));
            start = end + 1;
        }
        Ok(match &kept[..] {
            [only] => self.strided(only.start, 1, only.len()),
            _ => Self::listing(kept.into_iter().flatten().map(|rank| self.world_rank(rank))),
        })
    }

    /// The group of every `step`th of these `ranks`. It takes no memory for its members.
    pub fn range(&self, ranks: Range<usize>, step: usize) -> Result<Self> {
        if step == 0 {
            let problem = "the step is 0; use 1 or more".into();
            return Err(Error::InvalidArgument { call: "range", problem });
        }
        let mut chosen = ranks.clone().step_by(step);
        let size = chosen.len();
        let Some(last) = chosen.next_back() else { return Ok(Self::empty()) };
        self.check("range", last)?;
        Ok(self.strided(ranks.start, step as i32, size))
    }

    /// This group's members, then those of `other` that are not among them.
    pub fn union(&self, other: &Self) -> Self {
        Self::listing(self.world_ranks().chain(other.difference(self).world_ranks()))
    }

    /// The members that are also in `other`, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.filtered(other, true)
    }

    /// The members that are not in `other`, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        self.filtered(other, false)
    }

    /// The members that are in `other`, or those that are not.
    fn filtered(&self, other: &Self, are_in: bool) -> Self {
        let mut is_theirs = vec![false; other.members().max().map_or(0, |last| last + 1)];
        other.members().for_each(|member| is_theirs[member] = true);
        let is_in = |member: &WorldRank| is_theirs.get(member.index()) == Some(&true);
        Self::listing(self.world_ranks().filter(|member| is_in(member) == are_in))
    }

    /// Whether the groups have the same members, in any order.
    pub fn is_similar(&self, other: &Self) -> bool {
        self.size == other.size && self.difference(other).is_empty()
    }

    fn check(&self, call: &'static str, rank: usize) -> Result<()> {
        match self.size() {
            0 => Err(Error::InvalidArgument {
                call,
                problem: format!("there is no rank {rank}; this group is empty"),
            }),
            size if rank >= size => Err(Error::InvalidRank { call, rank, size }),
            _ => Ok(()),
        }
    }

    /// `ranks` in rising order, if each is a rank of the group and comes once.
    fn distinct(&self, call: &'static str, ranks: &[usize]) -> Result<Vec<usize>> {
        ranks.iter().try_for_each(|&rank| self.check(call, rank))?;
        let mut sorted = ranks.to_vec();
        sorted.sort_unstable();
        if let Some([rank, _]) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            let problem = format!("rank {rank} is listed twice; list each rank once");
            return Err(Error::InvalidArgument { call, problem });
        }
        Ok(sorted)
    }
}

/// The step from each member to the next, if there is just one.
pub(super) fn spacing(members: &[WorldRank]) -> Option<i32> {
    let mut steps = members.windows(2).map(|pair| pair[1].get().wrapping_sub(pair[0].get()) as i32);
    let first = steps.next().unwrap_or(1);
    steps.all(|step| step == first).then_some(first)
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.members().eq(other.members())
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members()).finish()
    }
}
