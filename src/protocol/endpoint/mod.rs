//! A rank's half of the protocol. A call that need not wait only stamps and queues its work.
//!
//! This file has the rank's clock and its turns. [`messages`] and [`services`] start requests, and
//! [`completion`] ends them. [`polls`] makes polling cheap, and [`stopwatch`] measures computation.
//! [`buffering`] keeps eager messages within the limit on buffers.

mod buffering;
mod completion;
mod messages;
mod polls;
mod services;
mod stopwatch;
mod watching;

use std::sync::Arc;

use super::state::{Command, Pause, RankState};
use super::{Observation, Observer};
use crate::error::{Error, Result};
use crate::network::Layout;
use crate::node::Costs;
use crate::observe::{Activity, Compute, Piece, Site, UserCall};
use crate::sim::{Duration, Instant, RequestId, YieldHandle};
use buffering::Account;
use messages::FlowControl;
use polls::{LastPoll, Tally};
use stopwatch::Stopwatch;
pub(super) use watching::Watched;

/// A computation at least this long lets other ranks catch up first, and then runs beside theirs.
const WORTH_A_SWITCH: Duration = Duration::from_micros(5);
/// A rank that only computes or reads its clock yields this often, so that it can be stopped.
const CALLS_A_TURN: u32 = 1 << 12;

/// The payload that a rank unwinds with when the run is over.
pub(crate) struct Stop;

/// One rank's access to the machine. What every call touches comes first.
#[repr(C)]
pub(crate) struct Endpoint {
    /// Absent while the event loop has it, and after the rank has returned.
    state: Option<Box<RankState>>,
    handle: Box<dyn YieldHandle<Box<RankState>>>,
    costs: Arc<Costs>,
    /// Present if computation is measured.
    stopwatch: Option<Box<Stopwatch>>,
    /// It can start nothing before this: see [`Self::idle`].
    earliest_start: Instant,
    /// Calls since the last turn that could not have waited.
    idle_calls: u32,
    /// The user's current call has declared a collective to the checks.
    declared: bool,
    /// It runs under a schedule.
    pub(super) is_scheduled: bool,
    /// A meter ends its turns, even in a loop that makes no call.
    is_preemptible: bool,
    tally: Tally,
    flow: FlowControl,
    accounts: [Account; 2],
    /// Present if costs depend on which ranks share a node.
    layout: Option<Arc<Layout>>,
    /// How many shared windows it has.
    shared_windows: u32,
    /// Its activity and its polls, together, when it was last preempted.
    preempted: u64,
    last_poll: LastPoll,
    /// Room to list the requests of a wait for its observers.
    observed_wait: Vec<RequestId>,
}

impl Endpoint {
    /// How much of it every call touches.
    pub(crate) const HOT_BYTES: usize = std::mem::offset_of!(Self, shared_windows);

    pub(crate) fn new(
        mut state: Box<RankState>,
        handle: Box<dyn YieldHandle<Box<RankState>>>,
        costs: Arc<Costs>,
    ) -> Self {
        state.working_set.add(std::ptr::from_ref(&*handle).addr(), size_of_val(&*handle));
        let (is_scheduled, flow) = (state.schedule.is_some(), FlowControl::default());
        Self {
            state: Some(state),
            handle,
            costs,
            layout: None,
            flow,
            accounts: Default::default(),
            idle_calls: 0,
            declared: false,
            is_scheduled,
            is_preemptible: false,
            shared_windows: 0,
            tally: Tally::default(),
            preempted: 0,
            earliest_start: Instant::START,
            stopwatch: None,
            last_poll: LastPoll::default(),
            observed_wait: Vec::new(),
        }
    }

    /// Sets the run's mode. A measured rank is charged from [`Self::set_charging`] on.
    pub(crate) fn with_compute(self, mode: Compute) -> Self {
        let stopwatch = mode.scale().map(|scale| Box::new(Stopwatch::new(scale)));
        Self { stopwatch, is_preemptible: mode == Compute::Counted, ..self }
    }

    /// Says where the run's ranks are.
    pub(crate) fn with_layout(self, layout: Arc<Layout>) -> Self {
        Self { layout: self.costs.data.is_some().then_some(layout), ..self }
    }

    /// How many ranks its node has, as far as its costs depend on that.
    pub(crate) fn ranks_beside(&self) -> u32 {
        let known = self.layout.as_ref().zip(self.state.as_ref());
        known.map_or(1, |(layout, state)| layout.ranks_on(layout.node(state.rank)))
    }

    /// Ends the rank. `failure` gets the time, and says why if it failed.
    pub(crate) fn exit(
        &mut self,
        failure: impl FnOnce(Instant) -> Option<Error>,
    ) -> Box<RankState> {
        let mut state = self.state.take().expect("a rank exits once");
        state.observe(|| Observation::Began(Activity::Finished));
        state.pause = Pause::Exit(failure(state.clock).map(Box::new));
        state
    }

    #[inline]
    pub(super) fn state(&mut self) -> &mut RankState {
        self.state.as_mut().expect("a communicator was used after its rank had returned")
    }

    #[inline]
    pub(crate) fn clock(&mut self) -> Instant {
        self.state().clock
    }

    /// Says that each of the rank's turns touches the first `bytes` of `part`, which stays where it
    /// is. They are then prefetched.
    pub(crate) fn keep_warm<T: ?Sized>(&mut self, part: &T, bytes: usize) {
        self.state().working_set.add(std::ptr::from_ref(part).addr(), bytes);
    }

    /// Has the start of `buffer` prefetched for the rank's next turns.
    #[inline]
    pub(crate) fn will_fill<T>(&mut self, buffer: &[T]) {
        self.state().working_set.set_buffer(buffer.as_ptr().addr());
    }

    /// The rank's observer of that type, which is added if it has none.
    pub(crate) fn observer<T: Observer + Default>(&mut self) -> &mut T {
        let state = self.state();
        if state.observers.get::<T>().is_none() {
            state.add_observer(Box::<T>::default());
        }
        state.observers.get_mut().expect("it has just been added")
    }

    /// Notes the user's call, and says so, unless the rank is in one already.
    #[inline]
    pub(crate) fn enter(&mut self, call: UserCall) -> bool {
        let is_outermost = self.state().entered.name.is_empty();
        if is_outermost {
            if self.stopwatch.is_some() {
                self.charge_measured();
                self.yield_now_and_then(false);
            }
            let state = self.state();
            state.entered = call;
            state.observe(|| Observation::Entered);
            self.declared = false;
        }
        is_outermost
    }

    /// Ends the call that [`Self::enter`] has noted.
    #[inline]
    pub(crate) fn leave(&mut self) {
        if let Some(state) = &mut self.state {
            let site = std::mem::take(&mut state.entered).site;
            state.observe(|| Observation::Left);
            if self.stopwatch.is_some() {
                self.resume_measuring(site);
            }
        }
    }

    /// The user's outermost call.
    #[inline]
    pub(crate) fn entered(&mut self) -> UserCall {
        self.state().entered
    }

    /// Another of the program's threads goes on, which is in that call. Gives the last one's.
    #[cfg(feature = "cli")]
    pub(crate) fn swap_entered(&mut self, call: UserCall) -> UserCall {
        if !self.entered().name.is_empty() {
            self.state().observe(|| Observation::Left);
        }
        let last = std::mem::replace(&mut self.state().entered, call);
        if !call.name.is_empty() {
            self.state().observe(|| Observation::Entered);
        }
        last
    }

    /// Whether it has a window whose memory other ranks load and store.
    #[cfg(feature = "cli")]
    pub(crate) fn has_shared_window(&self) -> bool {
        self.shared_windows > 0
    }

    /// Says whether this is the first time in the user's call.
    pub(crate) fn declare(&mut self) -> bool {
        !std::mem::replace(&mut self.declared, true)
    }

    /// Begins a region of the user's that has that name, or else ends the innermost.
    pub(crate) fn region(&mut self, name: Option<&str>) {
        if let Some(state) = &mut self.state {
            state.observe(|| name.map_or(Observation::RegionEnded, Observation::RegionBegan));
        }
    }

    /// Stays the same as long as the event loop does nothing.
    pub(crate) fn turn(&mut self) -> Instant {
        self.state().settled
    }

    /// Reads the clock, which costs a poll.
    pub(crate) fn read_clock(&mut self) -> Instant {
        self.tally.clock_reads += 1;
        if self.stopwatch.is_some() && self.entered().name.is_empty() {
            self.charge_measured();
            self.resume_measuring(Site::Unknown);
        }
        self.yield_now_and_then(false);
        let now = self.spend_poll(false);
        if self.is_scheduled { now + self.skew() } else { now }
    }

    /// Charges a computation. If it is `ahead`, the caller has yet to carry it out.
    #[inline]
    pub(crate) fn compute(&mut self, cost: Duration, ahead: bool) {
        self.act();
        self.charge(cost, &[]);
        let must_yield = ahead || self.shares_memory();
        self.yield_now_and_then(must_yield && cost >= WORTH_A_SWITCH);
    }

    /// Charges a computation that has been carried out. See [`Observation::Computed`].
    #[inline]
    pub(crate) fn charge(&mut self, cost: Duration, pieces: &[Piece]) {
        if self.costs.shares_core && cost > Duration::ZERO {
            self.command_in_passing(Command::Compute(cost));
        }
        let state = self.state();
        state.observe(|| Observation::Began(Activity::Computing));
        state.clock += cost;
        state.computing += cost;
        if let Some(last) = pieces.last() {
            state.site = last.site;
        }
        state.observe(|| Observation::Computed(cost, pieces));
        state.observe(|| Observation::Began(Activity::Calling));
    }

    /// Ends the rank's turn in the middle of a computation, so that others can catch up.
    pub(crate) fn preempt(&mut self) {
        let now = self.needs_switch();
        self.yield_now_and_then(now);
    }

    /// Whether the rank has communicated or polled since it was last preempted.
    #[inline]
    pub(crate) fn holds_others_up(&self) -> bool {
        self.preempted != self.tally.activity + self.tally.polls
    }

    /// Notes a preemption, and says whether it must end the turn. The first after a call is there
    /// to let others start, which is needless if most of them run already, and none has been sent to.
    fn needs_switch(&mut self) -> bool {
        let may_go_on = self.holds_others_up() && self.flow.uncounted == 0;
        self.preempted = self.tally.activity + self.tally.polls;
        let state = self.state();
        !(std::mem::take(&mut state.is_in_crowd) && may_go_on) || state.shares_memory
    }

    #[inline]
    pub(crate) fn set_site(&mut self, site: Site) {
        self.state().site = site;
    }

    /// The rank gets a window whose memory other ranks load and store, or frees one.
    ///
    /// Only ranks that can be preempted take turns. Others could spin for ever in theirs.
    pub(crate) fn share_memory(&mut self, begins: bool) {
        self.shared_windows =
            if begins { self.shared_windows + 1 } else { self.shared_windows - 1 };
        self.state().shares_memory = self.is_preemptible && self.shared_windows > 0;
    }

    #[inline]
    pub(crate) fn shares_memory(&mut self) -> bool {
        self.state().shares_memory
    }

    /// Whether anything watches the rank.
    #[inline]
    pub(crate) fn is_observed(&mut self) -> bool {
        self.state().is_observed
    }

    /// Charges work that the library does for a call.
    #[inline]
    pub(crate) fn overhead(&mut self, cost: Duration) {
        self.spend(cost);
    }

    /// Notes that the rank does more than poll.
    #[inline]
    pub(crate) fn act(&mut self) {
        self.tally.activity += 1;
        if let Some(state) = &mut self.state {
            state.clock = state.clock.max(self.earliest_start);
        }
    }

    #[inline]
    fn spend(&mut self, cost: Duration) -> Instant {
        self.act();
        let state = self.state();
        state.clock += cost;
        state.clock
    }

    #[inline]
    fn spend_poll(&mut self, for_request: bool) -> Instant {
        let cost = self.costs.poll;
        let state = self.state();
        let from = state.clock;
        state.clock += cost;
        state.observe(|| Observation::Polled { from, for_request });
        state.clock
    }

    /// Queues a command that costs the rank no time. After the rank has returned, it does nothing.
    #[inline]
    fn command_in_passing(&mut self, command: Command) {
        if let Some(state) = &mut self.state {
            let at = state.clock.max(self.earliest_start) + self.costs.offload_call;
            state.commands.push((at, command));
        }
    }

    #[inline]
    fn yield_now_and_then(&mut self, now: bool) {
        self.idle_calls += 1;
        // A rank that has gone back after a sleep must first catch up with the event loop.
        if (now || self.idle_calls >= CALLS_A_TURN) && self.clock() >= self.earliest_start {
            // If the run has ended and the rank is unwinding, there is nothing to report.
            let _ = self.pause(Pause::Yield);
        }
    }

    /// See [`YieldHandle::defer`].
    #[cfg(feature = "cli")]
    pub(crate) fn defer(&self) -> bool {
        self.handle.defer()
    }

    /// Ends the rank's turn, and waits for its next.
    // Each return after a switch of stacks is mispredicted, so there should be few.
    #[inline(always)]
    pub(super) fn pause(&mut self, pause: Pause) -> Result<()> {
        self.suspend(pause);
        if self.state().stop { Err(stop()) } else { Ok(()) }
    }

    /// [`Self::pause`], which returns even if the run is over.
    #[inline(always)]
    fn suspend(&mut self, pause: Pause) {
        (self.idle_calls, self.flow.uncounted) = (0, 0);
        // Until its next turn, the thread may work for other ranks or for the event loop.
        let was_measured = self.stopwatch.as_mut().is_some_and(|watch| watch.stop());
        if let Some(mut state) = self.state.take_if(|state| !state.stop) {
            state.pause = pause;
            self.state = Some(self.handle.suspend(state));
        }
        if was_measured && let Some(watch) = &mut self.stopwatch {
            watch.start();
        }
    }
}

/// Unwinds the rank, silently. So no rank's own handling of errors can keep a dead run alive.
#[cold]
fn stop() -> Error {
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        std::panic::resume_unwind(Box::new(Stop));
    }
    Error::Stopped
}
