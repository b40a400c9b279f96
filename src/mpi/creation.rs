//! Making communicators out of others (MPI 4.1, section 7.4.2).
//!
//! A new context is a hash of the old one and of the collective that makes it. So all members
//! arrive at the same context with no message, and none is ever used twice.

use std::rc::Rc;

use super::collective::{Round, setup};
use super::regroup::{SplitKey, by_colour};
use super::{Comm, Group};
use crate::error::{Error, Result};
use crate::network::Team;
use crate::sim::hashed_random;

/// The first word of a context's hash where no collective makes it. No round has such a number.
pub(super) mod salt {
    /// `MPI_COMM_SELF`.
    pub const SELF: u64 = u64::MAX;
    /// The members of a group before they have a communicator. It has more words than `SELF`.
    pub const GROUP: u64 = u64::MAX;
    /// The communicator that they then make.
    pub const GROUP_COMM: u64 = u64::MAX - 1;
    /// One group of an intercommunicator.
    pub const LOCAL_GROUP: u64 = u64::MAX - 2;
    /// The leaders of two groups, on the communicator that bridges them.
    pub const BRIDGE: u64 = u64::MAX - 3;
    /// A partitioned send and the receive that it is paired with.
    #[cfg(feature = "cli")]
    pub const PARTITIONED: u64 = u64::MAX - 4;
    /// The two roots that meet at a port.
    #[cfg(feature = "cli")]
    pub const PORT: u64 = u64::MAX - 5;
}

impl Round<'_> {
    /// The context of a communicator that this round makes. `part` tells several apart.
    pub(super) fn new_context(&self, part: impl Into<u64>) -> u64 {
        hashed_random(self.comm().context, [self.sequence(), part.into()])
    }
}

/// # New communicators
///
/// These are collective calls. Messages on a new communicator never match those on another
/// (MPI 4.1, section 7.4.2).
impl Comm {
    /// A communicator with the same ranks.
    #[track_caller]
    pub fn dup(&self) -> Result<Comm> {
        let _call = self.enter("dup");
        let round = self.round("dup");
        if self.is_inter() {
            return self.block_on(setup::swap(&round, 0)).map(|_| self.dup_in_software(&round));
        }
        self.pace("dup")?;
        self.block_on(async {
            let mut team = Team::default();
            if self.rank == 0 {
                team = round.form_teams(vec![self.group.world_ranks().collect()]).await?[0];
            }
            let team = setup::bcast(&round, team).await?;
            self.derive(self.group(), self.rank, round.new_context(0u32), team).established()
        })
    }

    /// Starts a `dup`, and gives the new communicator with the steps that remain. It exists before
    /// its ranks have met, so no hardware serves its collectives.
    pub(crate) fn start_dup(self: &Rc<Self>) -> (Comm, impl Future<Output = Result<()>> + use<>) {
        let (call, parent, sequence) = ("idup", self.clone(), self.sequence.clone());
        let steps = async move {
            let round = Round::new(&parent, call, false, &sequence);
            match parent.is_inter() {
                true => setup::swap(&round, 0).await.map(drop),
                false => setup::barrier(&round).await,
            }
        };
        (self.dup_in_software(&self.round(call)), steps)
    }

    /// The communicator inside a window or a file. No forced algorithm reaches its collectives.
    pub(super) fn dup_for_library(&self) -> Result<Comm> {
        let mut copy = self.dup()?;
        copy.choices = Default::default();
        Ok(copy)
    }

    fn dup_in_software(&self, round: &Round<'_>) -> Comm {
        let copy = self.derive_in_software(self.group(), self.rank, round.new_context(0u32));
        if self.is_inter() { copy.with_remote_group(self.peers.clone()) } else { copy }
    }

    /// A communicator of the ranks that give the same `colour`, ordered by `key` and then by
    /// their rank here. A rank that gives no colour gets none.
    ///
    /// ```
    /// use midplane::{Machine, Op};
    ///
    /// let run = "bgl:3x2x1".parse::<Machine>()?.run(|world| {
    ///     let row = world.split(Some(world.rank() as u32 / 3), 0)?.expect("it has a colour");
    ///     let mut sum = [world.rank()];
    ///     row.allreduce(&mut sum, Op::Sum)?;
    ///     Ok(sum[0])
    /// })?;
    /// assert_eq!(run.results(), [3, 3, 3, 12, 12, 12]);
    /// # Ok::<(), midplane::Error>(())
    /// ```
    #[track_caller]
    pub fn split(&self, colour: Option<u32>, key: i64) -> Result<Option<Comm>> {
        let _call = self.enter("split");
        let own = SplitKey { colour: colour.map_or(SplitKey::NO_COLOUR, u64::from), key };
        if self.is_inter() {
            return self.split_both_groups("split", own);
        }
        self.regroup("split", own, |keys| Ok(by_colour(keys)))
    }

    /// A communicator of the ranks that share the caller's node, ordered by `key` and then by
    /// their rank here. This is a collective call, in which a rank that gives no key gets none.
    #[track_caller]
    pub fn split_by_node(&self, key: Option<i64>) -> Result<Option<Comm>> {
        let _call = self.enter("split_by_node");
        self.split(key.map(|_| self.node().get()), key.unwrap_or(0))
    }

    /// A communicator of `group`, for its members; the other ranks get none. All members must
    /// give the same group, but ranks may give different groups that do not overlap.
    #[track_caller]
    pub fn create(&self, group: &Group) -> Result<Option<Comm>> {
        let _call = self.enter("create");
        // It is a split. The colour has the group's size and its first member, so that rank 0 can
        // check that all members have given the group. An intercommunicator has one group a side.
        let own = match group.find(self.world_rank()) {
            None => SplitKey { colour: SplitKey::NO_COLOUR, key: 0 },
            Some(rank) if self.is_inter() => SplitKey { colour: 0, key: rank as i64 },
            Some(rank) => {
                let colour = (group.size() as u64) << 32 | u64::from(group.world_rank(0));
                SplitKey { colour, key: rank as i64 }
            }
        };
        if self.is_inter() {
            return self.split_both_groups("create", own);
        }
        self.regroup("create", own, |keys| {
            let groups = by_colour(keys);
            for ranks in &groups {
                let size = (keys[ranks[0] as usize].colour >> 32) as i64;
                if !ranks.iter().map(|&rank| keys[rank as usize].key).eq(0..size) {
                    let problem = format!(
                        "rank {} gave a group of {size}, and not all of its members gave that \
                         group; they must, and they must all be in this communicator",
                        ranks[0]
                    );
                    return Err(Error::InvalidArgument { call: "create", problem });
                }
            }
            Ok(groups)
        })
    }

    /// A communicator of `group`, which only its members call for; any other caller gets none.
    /// They must give the same `tag`, and all be ranks of this communicator.
    #[track_caller]
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Comm>> {
        let call = "create_group";
        let _call = self.enter(call);
        self.check_intra(call)?;
        if tag < 0 {
            return Err(Error::InvalidTag { call, tag });
        }
        self.check_subgroup(call, group)?;
        let Some(rank) = group.find(self.world_rank()) else { return Ok(None) };
        let members = group.world_ranks().fold(0, |hash, it| hashed_random(hash, [it.into()]));
        let context = hashed_random(self.context, [salt::GROUP, tag as u64, members]);
        let temporary = self.derive_in_software(group.clone(), rank, context);
        // The same group may call again with the same tag, so its rank 0 counts the calls.
        let count = self.groups_led.replace(self.groups_led.get() + u64::from(rank == 0));
        let count = self.block_on(setup::bcast(&temporary.round(call), count))?;
        let words = [salt::GROUP_COMM, group.world_rank(0).into(), count];
        self.derive_in_software(group.clone(), rank, hashed_random(self.context, words))
            .dup()
            .map(Some)
    }

    /// Refuses a group with members that are not ranks of this communicator.
    pub(crate) fn check_subgroup(&self, call: &'static str, group: &Group) -> Result<()> {
        if self.size() == self.layout().ranks() {
            return Ok(());
        }
        group.difference(&self.group).members().next().map_or(Ok(()), |outsider| {
            let problem = format!(
                "rank {outsider} of the world is in the group and not in the communicator; take \
                 the group from the communicator's own"
            );
            Err(Error::InvalidArgument { call, problem })
        })
    }
}
