//! Communicators (MPI 4.1, section 7.4), and a rank's clock.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::collective::{Choices, Presets};
use super::creation::salt;
use super::group::Group;
use super::{Backend, Process, Work};
use crate::error::{Error, Result};
use crate::network::{Layout, Team};
use crate::node::Costs;
use crate::sim::{Instant, NodeId, WorldRank, hashed_random};

/// A communicator: an ordered set of ranks that can exchange messages, as one of them sees it.
///
/// Each rank gets the *world*, of all ranks, from [`Machine::run`](crate::Machine::run). A
/// communicator stays on its rank, so it is neither `Send` nor `Sync`:
///
/// ```compile_fail,E0277
/// midplane::Machine::default().run(|world| {
///     std::thread::scope(|threads| drop(threads.spawn(|| world.rank())));
///     Ok(())
/// });
/// ```
pub struct Comm {
    pub(super) process: Rc<Process>,
    pub(super) group: Group,
    /// Whom its sends and receives name: its own group, unless it is an intercommunicator.
    pub(super) peers: Group,
    /// Of an intercommunicator, the caller's group as a communicator of its own.
    pub(super) local: Option<Box<Comm>>,
    pub(super) rank: usize,
    /// The same on all members, and on no other communicator.
    pub(super) context: u64,
    /// The hardware that serves its collectives.
    pub(super) team: Team,
    /// How many collectives have started on it.
    pub(super) sequence: Cell<u64>,
    pub(super) choices: Choices,
    /// How many calls of `create_group` on it have had this rank as their group's rank 0.
    pub(super) groups_led: Cell<u64>,
    /// Its part on a real MPI, if it is on one.
    pub(super) native: <Self as Backend>::State,
}

impl Comm {
    const WORLD: u64 = 0;

    pub(crate) fn world(process: Rc<Process>, rank: usize, team: Team) -> Self {
        process.keep_itself_warm();
        let group = Group::world(process.layout.ranks());
        Self::new(process, group, rank, Self::WORLD, team)
    }

    /// Gives the world what the run's options say of algorithms.
    pub(crate) fn with_presets(mut self, presets: Option<Arc<Presets>>) -> Self {
        self.choices = Choices::new(presets);
        self
    }

    /// The world once more, as `MPI_COMM_WORLD`. Only one of the two may start collectives.
    pub(crate) fn comm_world(&self) -> Self {
        self.derive(self.group(), self.rank, self.context, self.team)
    }

    /// `MPI_COMM_SELF`, which takes no communication. The world makes it, once.
    pub(crate) fn comm_self(&self) -> Self {
        let context = hashed_random(self.context, [salt::SELF, self.rank as u64]);
        self.derive(Group::evenly_spaced(self.world_rank(), 1, 1), 0, context, Team::default())
    }

    /// Another communicator of the same rank.
    pub(super) fn derive(&self, group: Group, rank: usize, context: u64, team: Team) -> Self {
        let mut comm = Self::new(self.process.clone(), group, rank, context, team);
        comm.choices = self.choices.inherited();
        comm.native = self.native_inherit();
        comm
    }

    /// Another communicator with no hardware for its collectives. That takes no communication.
    pub(super) fn derive_in_software(&self, group: Group, rank: usize, context: u64) -> Self {
        let team = Team { point_to_point: self.team.point_to_point, ..Team::default() };
        self.derive(group, rank, context, team)
    }

    fn new(process: Rc<Process>, group: Group, rank: usize, context: u64, team: Team) -> Self {
        let (sequence, choices, groups_led, native) = Default::default();
        let (peers, local) = (group.clone(), None);
        Self {
            process,
            group,
            peers,
            local,
            rank,
            context,
            team,
            sequence,
            choices,
            groups_led,
            native,
        }
    }

    /// Ends the making of a communicator in a blocking call, in which all its members take part.
    pub(super) fn established(self) -> Result<Self> {
        self.native_establish()
    }

    /// The caller's number in this communicator, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks this communicator has.
    #[inline]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// The ranks of this communicator.
    pub fn group(&self) -> Group {
        self.group.clone()
    }

    #[inline]
    pub(crate) fn world_rank(&self) -> WorldRank {
        self.group.world_rank(self.rank)
    }

    /// The node that the rank runs on.
    pub(crate) fn node(&self) -> NodeId {
        self.native_node().unwrap_or_else(|| self.layout().node(self.world_rank()))
    }

    /// The ranks that sends and receives name: the remote group of an intercommunicator, and else
    /// this communicator's own.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    /// Whether this is an intercommunicator, which joins two groups that have no rank in common.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// The rank's clock, like `MPI_Wtime`. Reading it takes a little virtual time, so that a loop
    /// that waits for a time ends.
    pub fn now(&self) -> Instant {
        self.native_now().unwrap_or_else(|| self.process.endpoint().read_clock())
    }

    /// The rank's clock, at no cost.
    #[cfg(feature = "cli")]
    pub(crate) fn peek_clock(&self) -> Instant {
        self.process.endpoint().clock()
    }

    /// How far the clock of a rank that runs can be behind the time that the run has reached.
    #[cfg(feature = "cli")]
    pub(crate) fn lookahead(&self) -> crate::sim::Duration {
        self.costs().send_call.min(self.costs().offload_call)
    }

    /// Runs `kernel`, and advances the rank's clock by the time that `work` takes on the node.
    ///
    /// Computation that is not declared is free, unless it is [measured](crate::Compute::Measured);
    /// `kernel` never is. Declaring it beforehand, as this does, also lets ranks whose computations
    /// overlap in virtual time run side by side on the host.
    ///
    /// ```
    /// use midplane::{Machine, Work};
    ///
    /// let run = "bgl:1x1x1".parse::<Machine>()?.run(|world| {
    ///     Ok(world.compute(Work::flops(2.8e6), || (1..=100).sum::<u32>()))
    /// })?;
    /// assert_eq!(run.results(), [5050]);
    /// assert_eq!(run.elapsed().as_secs_f64(), 0.001); // at 2.8 GFLOPS
    /// # Ok::<(), midplane::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the work is negative or NaN.
    #[track_caller]
    pub fn compute<R>(&self, work: impl Into<Work>, kernel: impl FnOnce() -> R) -> R {
        let cost = work.into().time(&self.process);
        let call = self.enter("compute");
        self.process.endpoint().compute(cost, true);
        self.unmeasured(|| {
            drop(call);
            kernel()
        })
    }

    /// Advances the rank's clock by the time that `work` takes, for a computation whose cost is
    /// known only afterwards. If computation is [measured](crate::Compute::Measured), this comes on
    /// top of what the host took.
    ///
    /// # Panics
    /// If the work is negative or NaN.
    #[track_caller]
    pub fn charge(&self, work: impl Into<Work>) {
        let cost = work.into().time(&self.process);
        let _call = self.enter("compute");
        self.process.endpoint().compute(cost, false);
    }

    #[inline]
    pub(super) fn costs(&self) -> &Costs {
        &self.process.costs
    }

    #[cfg(feature = "hybrid")]
    pub(crate) fn processors(&self) -> Option<&crate::node::Processors> {
        self.process.processors.as_deref()
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.process.layout
    }

    /// Refuses an intercommunicator.
    pub(crate) fn check_intra(&self, call: &'static str) -> Result<()> {
        let problem = "this call takes no intercommunicator; merge its two groups first";
        match self.is_inter() {
            true => Err(Error::InvalidArgument { call, problem: problem.into() }),
            false => Ok(()),
        }
    }

    #[inline]
    pub(super) fn check_root(&self, call: &'static str, root: usize) -> Result<()> {
        let size = self.size();
        if root < size { Ok(()) } else { Err(Error::InvalidRoot { call, root, size }) }
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        if self.context == Self::WORLD {
            return;
        }
        self.process.checks.forget(self.context);
        if self.team.offers != 0 {
            self.process.endpoint().leave_team(self.team.id);
        }
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm")
            .field("rank", &self.rank)
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
