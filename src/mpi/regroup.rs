//! How rank 0 plans new communicators, and tells the other ranks.
//!
//! A list of members on every rank would take host memory that grows as the square of the ranks. So
//! evenly spaced members get no list, and the other groups are views of one table that all share.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::collective::{Round, setup};
use super::group::spacing;
use super::{Comm, Group, Work};
use crate::error::{Error, Result};
use crate::network::Team;
use crate::sim::WorldRank;

/// One rank's arguments of a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SplitKey {
    pub colour: u64,
    pub key: i64,
}

impl SplitKey {
    /// The colour of a rank that joins no group, like `MPI_UNDEFINED`.
    pub(super) const NO_COLOUR: u64 = u64::MAX;
}

/// What a rank must know of its new communicator. A `size` of 0 leaves it out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Membership {
    team: Team,
    rank: u32,
    size: u32,
    /// The world rank of the new rank 0; with no `step`, where the group starts in the table.
    first: u32,
    /// From each member's world rank to the next; 0 if they are not evenly spaced.
    step: i32,
    table_bytes: u32,
}

impl Membership {
    fn group(&self, table: Bytes) -> Group {
        match self.step {
            0 => Group::in_table(table, self.first, self.size),
            step => Group::evenly_spaced(WorldRank::new(self.first), step, self.size),
        }
    }
}

/// What rank 0 tells all ranks of a communicator that it has planned alone.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reordering {
    arguments: [u32; 2],
    /// That of the new rank 0.
    membership: Membership,
}

/// In a table of new ranks, marks a rank that is left out.
const NO_RANK: u32 = u32::MAX;

impl Comm {
    /// Makes a communicator of each list of ranks that `plan`, which runs on rank 0 alone, makes
    /// of all ranks' keys. The lists must be neither empty nor overlap.
    pub(super) fn regroup(
        &self,
        call: &'static str,
        own: SplitKey,
        plan: impl FnOnce(&[SplitKey]) -> Result<Vec<Vec<u32>>>,
    ) -> Result<Option<Comm>> {
        let round = self.round(call);
        let keys = self.block_on(setup::gather(&round, own))?;
        let (memberships, table) = match self.rank {
            0 => assign(&round, &plan(&keys)?)?,
            _ => Default::default(),
        };
        join(&round, &memberships, table)
    }

    /// Makes one communicator of the ranks that `plan`, which runs on rank 0 alone, lists. It needs
    /// nothing from the other ranks but that they give the same `arguments`, so it only broadcasts.
    pub(super) fn reorder(
        &self,
        call: &'static str,
        arguments: u64,
        plan: impl FnOnce() -> Vec<u32>,
    ) -> Result<Option<Comm>> {
        let (mut reordering, mut table) = (Reordering::zeroed(), Bytes::new());
        self.check_intra(call)?;
        let round = self.round(call);
        if self.rank == 0 {
            let ranks = plan();
            let (memberships, members) = assign(&round, std::slice::from_ref(&ranks))?;
            let membership = memberships[ranks[0] as usize];
            reordering = Reordering { arguments: bytemuck::cast(arguments), membership };
            // After the members comes each old rank's new one, so that nobody has to search.
            let new_ranks =
                memberships.iter().map(|it| if it.size == 0 { NO_RANK } else { it.rank });
            table = members.into_iter().chain(new_ranks.flat_map(u32::to_ne_bytes)).collect();
        }
        let Reordering { arguments: theirs, membership } =
            self.block_on(setup::bcast(&round, reordering))?;
        if bytemuck::cast::<_, u64>(theirs) != arguments {
            let how = format!("ranks 0 and {} gave different arguments to {call}", self.rank);
            return Err(Error::CollectiveMismatch(how));
        }
        let (group, rank) = if membership.step == 0 {
            let length = membership.table_bytes as usize + 4 * self.size();
            let table = self.block_on(setup::bcast_shared(&self.round(call), table, length))?;
            let rank =
                u32::from_ne_bytes(table.as_chunks().0[membership.size as usize + self.rank]);
            (membership.group(table), (rank != NO_RANK).then_some(rank as usize))
        } else {
            let group = membership.group(table);
            let rank = group.find(self.world_rank());
            (group, rank)
        };
        let context = round.new_context(0u32);
        rank.map(|rank| self.derive(group, rank, context, membership.team).established())
            .transpose()
    }
}

/// The ranks of each colour, in the order of their keys and then of their ranks.
pub(super) fn by_colour(keys: &[SplitKey]) -> Vec<Vec<u32>> {
    let coloured = keys.iter().zip(0..).filter(|(key, _)| key.colour != SplitKey::NO_COLOUR);
    let mut order: Vec<_> = coloured.map(|(key, rank)| (key.colour, key.key, rank)).collect();
    order.sort_unstable();
    let groups = order.chunk_by(|a, b| a.0 == b.0);
    groups.map(|group| group.iter().map(|&(.., rank)| rank).collect()).collect()
}

/// Rank 0's part: it has the hardware set up for each group, and gives every rank's membership and
/// the table of members.
fn assign(round: &Round<'_>, groups: &[Vec<u32>]) -> Result<(Vec<Membership>, Bytes)> {
    let comm = round.comm();
    // The sort of the keys.
    round.charge(Work::flops(comm.size() as f64 * f64::from(comm.size().ilog2())));
    let world_rank = |&rank: &u32| comm.group.world_rank(rank as usize);
    let members: Vec<Arc<[WorldRank]>> =
        groups.iter().map(|ranks| ranks.iter().map(world_rank).collect()).collect();
    let teams = comm.block_on(round.form_teams(members.clone()))?;
    let (mut memberships, mut table) = (vec![Membership::zeroed(); comm.size()], Vec::new());
    for ((ranks, members), team) in groups.iter().zip(&members).zip(teams) {
        let (first, step) = match spacing(members) {
            Some(step) => (members[0].get(), step),
            None => {
                table.extend_from_slice(members);
                ((table.len() - members.len()) as u32, 0)
            }
        };
        let size = members.len() as u32;
        for (rank, &old) in (0..).zip(ranks) {
            memberships[old as usize] =
                Membership { team, rank, size, first, step, table_bytes: 0 };
        }
    }
    let table = Group::table_of(table);
    memberships.iter_mut().for_each(|membership| membership.table_bytes = table.len() as u32);
    Ok((memberships, table))
}

/// Every rank's part: it gets its own of rank 0's `memberships`, and the `table` if there is one.
fn join(round: &Round<'_>, memberships: &[Membership], mut table: Bytes) -> Result<Option<Comm>> {
    let comm = round.comm();
    let own = comm.block_on(setup::scatter(round, memberships))?;
    if own.table_bytes > 0 {
        table = comm.block_on(setup::bcast_shared(round, table, own.table_bytes as usize))?;
    }
    if own.size == 0 {
        return Ok(None);
    }
    let group = own.group(table);
    let context = round.new_context(group.world_rank(0));
    comm.derive(group, own.rank as usize, context, own.team).established().map(Some)
}
