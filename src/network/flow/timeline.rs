//! Transfers in time: when each starts, how far it has come, and when rates are computed anew.

use std::collections::{BTreeMap, VecDeque};

use super::books::Books;
use super::heap::Heap;
use super::plan::{Hardware, Plan, Queue, Usage};
use super::queues::Queues;
use super::solver::Solver;
use crate::network::{Notice, Transfer};
use crate::observe::Counters;
use crate::sim::{Calendar, Duration, Instant, Slab, WorldRank};

/// A change spreads no further once rates are within this fraction of fair.
const TOLERANCE: f64 = 1.0 / 256.0;
/// Where solves are put off, the others notice a flow's start or end at most this part of its
/// duration late.
const LATENESS: u64 = 32;
/// Each start or end of a flow pays for solving this many flows like it at once.
const EARNINGS: i64 = 4;
/// The most effort that can be saved up.
const SAVINGS: i64 = 1 << 14;
/// A short transfer looks at the flows of a full resource only if there are at most so many.
const FEW_FLOWS: usize = 4;
/// Of the queue of coming transfers. Its wheel then spans 67 us, and few are dated further ahead.
const BUCKET: Duration = Duration::from_picos(1 << 16);
/// `advance` returns after this many instants, so that a run can be watched and stopped.
const INSTANTS_A_CALL: usize = 256;

/// A long transfer that is leaving its source.
struct Flow {
    /// Its transfer, in [`Timeline::records`].
    record: u32,
    queue: Option<Queue>,
    /// The packets that were left when it last added to the load of its links.
    unbooked: f64,
    /// The packets that were left at `since`, and how many leave in a picosecond from then on.
    left: f64,
    rate: f64,
    since: Instant,
    /// Its bottleneck, and what short transfers had taken of that by `since`.
    bottleneck: (u32, u64),
    started: Instant,
    /// The time of its valid entry in [`Timeline::ends`].
    checked_at: Instant,
    /// Its rate is still the guess that it started with.
    is_guessed: bool,
    /// From its end to its notices.
    to_sent: Duration,
    to_arrived: Duration,
    /// When it would end alone, and its [`Plan::overlap`].
    alone: (Instant, Duration),
}

impl Flow {
    fn left_at(&self, now: Instant) -> f64 {
        self.left - self.rate * (now - self.since).as_picos() as f64
    }

    fn end(&self) -> Instant {
        self.since + Duration::from_picos((self.left / self.rate + 0.5) as u64)
    }
}

/// The transfers of one network. `X` is its [`Hardware::Extra`].
pub(crate) struct Timeline<X> {
    solver: Solver,
    /// The protocol dates transfers ahead, and out of order.
    coming: Calendar<(WorldRank, u64, u32)>,
    /// Each transfer, from its send until it is reported.
    records: Slab<(Transfer, X)>,
    sends: u64,
    queues: Queues,
    /// By the solver's numbers.
    flows: Vec<Option<Flow>>,
    active: usize,
    /// No flow ends before its entry. One that has slowed down gets a new entry when that is due.
    ends: Heap,
    /// When a resource gets another capacity, or dies, earliest first.
    changes: VecDeque<(Instant, u32, Option<f64>)>,
    /// The latest time for the next solve; [`Instant::NEVER`] if nothing has changed.
    solve_by: Instant,
    /// While it is not below 0, every instant with a change gets its solve.
    savings: i64,
    /// The least time from the end of a flow to the dates of its notices.
    least_delay: Duration,
    books: Books,
    plan: Plan,
    solved: Vec<u32>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    packets: u64,
    hops: u64,
    flows: u64,
    rates: u64,
}

impl<X> Timeline<X> {
    pub(crate) fn new(resources: usize) -> Self {
        Self {
            solver: Solver::new(resources, TOLERANCE),
            coming: Calendar::new(BUCKET),
            records: Slab::default(),
            sends: 0,
            queues: Queues::default(),
            flows: Vec::new(),
            active: 0,
            ends: Heap::default(),
            changes: VecDeque::new(),
            solve_by: Instant::NEVER,
            savings: SAVINGS,
            least_delay: Duration::ZERO,
            books: Books::new(resources),
            plan: Plan::default(),
            solved: Vec::new(),
            totals: Totals::default(),
        }
    }

    /// A flow leaves and arrives no sooner than this after it has ended.
    pub(crate) fn with_least_delay(self, least_delay: Duration) -> Self {
        Self { least_delay, ..self }
    }

    /// While flows are under way: the least time from the end of one to the date of its notices.
    #[inline]
    pub(crate) fn lookahead(&self) -> Option<Duration> {
        (self.active > 0).then_some(self.least_delay)
    }

    /// From `at` on a resource works at that fraction of its speed, which is above 0. Call it
    /// before any traffic, earliest first.
    pub(crate) fn limit(&mut self, at: Instant, resource: u32, fraction: f64) {
        self.changes.push_back((at, resource, Some(fraction)));
    }

    /// A resource dies at `at`, and its flows are planned anew. Call it as [`Self::limit`].
    pub(crate) fn cut(&mut self, at: Instant, resource: u32) {
        self.changes.push_back((at, resource, None));
    }

    /// Other jobs take these shares, all below 1, of the first resources. Comes before all else.
    pub(crate) fn leave_to_others(&mut self, shares: Vec<f32>) {
        self.solver.leave_to_others(shares);
    }

    pub(crate) fn send(&mut self, at: Instant, transfer: Transfer, extra: X) {
        self.sends += 1;
        let sender = transfer.token.sender;
        let record = self.records.insert((transfer, extra));
        self.coming.push(at, (sender, self.sends, record));
    }

    #[inline]
    pub(crate) fn due(&self) -> Instant {
        let start = self.coming.next();
        if self.active == 0 {
            return start;
        }
        let end = self.ends.least_key().map_or(Instant::NEVER, Instant::from_picos);
        let change = self.changes.front().map_or(Instant::NEVER, |change| change.0);
        start.min(end).min(change).min(self.solve_by)
    }

    /// See [`Transport::advance`](crate::network::Transport::advance).
    pub(crate) fn advance(
        &mut self,
        hardware: &mut impl Hardware<Extra = X>,
        limit: Instant,
        notices: &mut Vec<Notice>,
    ) {
        let before = notices.len();
        for _ in 0..INSTANTS_A_CALL {
            let now = self.due();
            if now > limit || now == Instant::NEVER || notices.len() > before {
                return;
            }
            self.step(hardware, now, notices);
        }
    }

    /// Makes all the changes of one instant, and then at most one solve.
    fn step(
        &mut self,
        hardware: &mut impl Hardware<Extra = X>,
        now: Instant,
        out: &mut Vec<Notice>,
    ) {
        while let Some(&(_, resource, fraction)) = self.changes.front().filter(|it| it.0 <= now) {
            self.changes.pop_front();
            for id in self.solver.members(resource).collect::<Vec<_>>() {
                self.book_progress(id, now);
                if fraction.is_none() {
                    let Flow { record, queue, left, .. } = self.close(id, now);
                    if self.make_plan(hardware, record, now, out) {
                        self.open(record, queue, left, now);
                    }
                }
            }
            fraction.into_iter().for_each(|fraction| self.solver.set_capacity(resource, fraction));
            self.solve_by = now;
        }
        while self.ends.least_key().is_some_and(|at| at <= now.as_picos())
            && let Some((at, id)) = self.ends.pop()
        {
            if self.flows[id as usize].as_ref().is_some_and(|flow| flow.checked_at.as_picos() == at)
            {
                self.check(hardware, id, now, out);
            }
        }
        while self.coming.next() <= now
            && let Some((_, (.., record))) = self.coming.pop()
        {
            let transfer = &self.records[record].0;
            let queue = (!transfer.urgent).then(|| hardware.queue(transfer));
            if queue.is_none_or(|queue| self.queues.admit(queue, record)) {
                self.start(hardware, record, queue, now, out);
            }
        }
        if self.solve_by <= now || (self.solve_by < Instant::NEVER && self.savings >= 0) {
            self.solve(now);
        }
        if self.active == 0 {
            self.ends.clear();
            (self.solve_by, self.savings) = (Instant::NEVER, SAVINGS);
        }
    }

    /// Has the hardware plan a transfer. False if that ends the run.
    fn make_plan(
        &mut self,
        hardware: &mut impl Hardware<Extra = X>,
        record: u32,
        now: Instant,
        notices: &mut Vec<Notice>,
    ) -> bool {
        let (transfer, extra) = &self.records[record];
        self.plan.demands.clear();
        let usage = Usage { solver: &self.solver, books: &self.books, now };
        hardware.plan(transfer, extra, usage, &mut self.plan);
        let Some(problem) = self.plan.failure.take() else { return true };
        notices.push(Notice::Failed { node: transfer.from, at: now, problem });
        false
    }

    fn start<H: Hardware<Extra = X>>(
        &mut self,
        hardware: &mut H,
        record: u32,
        queue: Option<Queue>,
        now: Instant,
        notices: &mut Vec<Notice>,
    ) {
        if !self.make_plan(hardware, record, now, notices) {
            return;
        }
        self.totals.packets += self.plan.packets;
        self.totals.hops += self.plan.hops;
        if self.plan.packets < H::SHORTEST_FLOW {
            let (sent, arrived) = self.pass_short(now);
            return self.report(hardware, record, [sent, arrived], notices);
        }
        queue.into_iter().for_each(|queue| self.queues.enter(queue));
        self.totals.flows += 1;
        self.open(record, queue, self.plan.packets as f64, now);
    }

    /// Makes a flow of the planned transfer, which has so many packets `left`.
    fn open(&mut self, record: u32, queue: Option<Queue>, left: f64, now: Instant) {
        let (alone, plan) = (self.plan.longest_demand(), &self.plan);
        let packets = plan.packets as f64;
        let id = self.solver.insert(plan.demands.iter().map(|&(it, picos)| (it, picos / packets)));
        let bottleneck = self.solver.bottleneck(id);
        let mut flow = Flow {
            record,
            queue,
            unbooked: left,
            left,
            rate: self.solver.rate(id),
            since: now,
            bottleneck: (bottleneck, self.books.taken(bottleneck)),
            started: now,
            checked_at: Instant::NEVER,
            is_guessed: true,
            to_sent: (plan.sent - alone).max(self.least_delay),
            to_arrived: plan.arrived - alone,
            alone: (now + alone, plan.overlap),
        };
        flow.checked_at = flow.end();
        self.ends.push(flow.checked_at.as_picos(), id);
        self.note_change(id, now, flow.checked_at - now);
        if id as usize == self.flows.len() {
            self.flows.push(None);
        }
        self.flows[id as usize] = Some(flow);
        self.active += 1;
    }

    /// Brings a flow up to `now`, and adds what it has done to the load of its links.
    fn book_progress(&mut self, id: u32, now: Instant) {
        let flow = self.flows[id as usize].as_mut().expect("the solver has only live flows");
        catch_up(flow, &self.books, now);
        flow.is_guessed = false;
        let done = std::mem::replace(&mut flow.unbooked, flow.left) - flow.left;
        if !self.books.loads.is_empty() {
            for (resource, cost) in self.solver.uses(id) {
                self.books.note_load(resource, cost * done * self.solver.slowdown(resource), now);
            }
        }
    }

    fn close(&mut self, id: u32, now: Instant) -> Flow {
        self.book_progress(id, now);
        let flow = self.flows[id as usize].take().expect("it has just been read");
        self.note_change(id, now, now - flow.started);
        self.solver.remove(id);
        self.active -= 1;
        flow
    }

    /// Times the planned transfer without the solver: when it has left, and when it has arrived.
    ///
    /// Each resource is booked from the transfer's start. Booking each for when the transfer gets
    /// there would leave gaps that later ones cannot use. A single packet waits for the longest
    /// backlog. Several take turns with it, and are late only if a resource is done after they would be.
    #[inline]
    fn pass_short(&mut self, now: Instant) -> (Instant, Instant) {
        if self.active > 0 {
            self.interrupt_flows(now);
        }
        let shares_with_flows = self.active > 0 && self.plan.packets > 1;
        let Self { plan, solver, books, .. } = self;
        let backlogs = plan.resources().map(|resource| books.backlog(resource, now));
        let mut wait = backlogs.fold(Duration::ZERO, Duration::max);
        let (mut slowed, mut longest, mut last) = (0f64, 0f64, now);
        for &(resource, picos) in &plan.demands {
            let (busy, span) = solver.stretch(resource, picos);
            let mut end = books.book(resource, now, span);
            if shares_with_flows {
                // Flows stand still for it at most half of the time.
                let theirs = solver.utilisation(resource) / 2.0;
                end = books.hold(resource, span * theirs / (1.0 - theirs));
                slowed = slowed.max(span / (1.0 - theirs));
            }
            books.note_load(resource, busy, end);
            (longest, last) = (longest.max(picos), last.max(end));
            slowed = if plan.packets == 1 { slowed + (busy - picos) } else { slowed.max(span) };
        }
        if plan.packets == 1 {
            let slowed = Duration::from_picos(slowed as u64);
            return (now + wait + plan.sent, now + wait + plan.arrived + slowed);
        }
        let [longest, slowest] =
            [longest, slowed].map(|it| Duration::from_picos((it + 0.5) as u64));
        wait = (wait + slowest).min(last - now) - longest;
        let arrived = plan.arrived - wait.min(plan.overlap);
        (now + wait + plan.sent, now + wait + arrived.max(plan.sent))
    }

    /// A flow pays for the short transfers on its bottleneck. Where a few flows fill a resource of
    /// the planned one, that is as much their bottleneck as the one that the solver named.
    fn interrupt_flows(&mut self, now: Instant) {
        let Self { solver, plan, flows, books, .. } = self;
        let is_full = |&it: &u32| solver.utilisation(it) >= 1.0 - TOLERANCE;
        for resource in plan.resources().filter(is_full) {
            let members = Some(solver.members(resource)).filter(|it| it.len() <= FEW_FLOWS);
            for id in members.into_iter().flatten() {
                let flow = flows[id as usize].as_mut().expect("the solver has only live flows");
                if plan.resources().all(|other| other != flow.bottleneck.0) {
                    catch_up(flow, books, now);
                    flow.bottleneck = (resource, books.taken(resource));
                }
            }
        }
    }

    /// A flow of that duration has started, or is about to end.
    fn note_change(&mut self, id: u32, now: Instant, duration: Duration) {
        self.solve_by = self.solve_by.min(now + duration / LATENESS);
        self.savings = SAVINGS.min(self.savings + EARNINGS * self.solver.uses(id).len() as i64);
    }

    fn solve(&mut self, now: Instant) {
        let effort = self.solver.solve(&mut self.solved) as i64;
        (self.savings, self.solve_by) = (self.savings.max(0) - effort, Instant::NEVER);
        self.totals.rates += self.solved.len() as u64;
        for &id in &self.solved {
            let flow = self.flows[id as usize].as_mut().expect("the solver has only live flows");
            // The first true rate replaces the guess from the flow's start on.
            if !std::mem::take(&mut flow.is_guessed) {
                catch_up(flow, &self.books, now);
            }
            let bottleneck = self.solver.bottleneck(id);
            flow.bottleneck = (bottleneck, self.books.taken(bottleneck));
            flow.rate = self.solver.rate(id);
            let end = flow.end().max(now);
            if end < flow.checked_at {
                flow.checked_at = end;
                self.ends.push(end.as_picos(), id);
            }
        }
    }

    /// Ends a flow whose entry is due, unless it has been slowed since that was made.
    fn check(
        &mut self,
        hardware: &mut impl Hardware<Extra = X>,
        id: u32,
        now: Instant,
        notices: &mut Vec<Notice>,
    ) {
        let flow = self.flows[id as usize].as_mut().expect("its entry is valid");
        catch_up(flow, &self.books, now);
        flow.checked_at = flow.end();
        if flow.checked_at > now {
            return self.ends.push(flow.checked_at.as_picos(), id);
        }
        let flow = self.close(id, now);
        let to_arrived = flow.to_arrived - (now - flow.alone.0).min(flow.alone.1);
        let (sent, arrived) = (now + flow.to_sent, now + to_arrived.max(flow.to_sent));
        self.report(hardware, flow.record, [sent, arrived], notices);
        if let Some(queue) = flow.queue {
            self.queues.leave(queue);
            while let Some(next) = self.queues.next(queue) {
                let queue = hardware.queue(&self.records[next].0);
                self.start(hardware, next, Some(queue), now, notices);
            }
        }
    }

    /// Tells when a transfer has left and when it has arrived, and forgets it.
    #[inline]
    fn report(
        &mut self,
        hardware: &mut impl Hardware<Extra = X>,
        record: u32,
        [sent, arrived]: [Instant; 2],
        notices: &mut Vec<Notice>,
    ) {
        let (transfer, extra) = &self.records[record];
        let token = transfer.token;
        if transfer.report_sent {
            notices.push(Notice::Sent { token, at: sent });
        }
        notices.push(Notice::Arrived { token, at: hardware.land(transfer, extra, arrived) });
        self.records.free(record);
    }

    /// `packets` and `hops` are those that the transfers would have been cut into.
    pub(crate) fn count(&self, counters: &mut Counters) {
        counters.add("packets", self.totals.packets);
        counters.add("hops", self.totals.hops);
        counters.add("flows", self.totals.flows);
        counters.add("flow_rates", self.totals.rates);
    }

    /// Starts counting the load on the first resources, which are the links.
    pub(crate) fn watch(&mut self, links: usize) {
        self.books.loads = vec![[0; 2]; links];
    }

    /// Does [`LinkLoads::read`](crate::network::LinkLoads::read), with flows as far as they will
    /// have come by `now`. `more` is what else has used each link, and until when.
    pub(crate) fn read_loads(
        &self,
        now: Instant,
        mut more: BTreeMap<usize, (Duration, Instant)>,
        read: &mut dyn FnMut(usize, Duration, Instant),
    ) {
        for (id, flow) in (0..).zip(&self.flows).filter_map(|(id, it)| Some((id, it.as_ref()?))) {
            let done = flow.unbooked - flow.left_at(now).max(0.0);
            for (link, cost) in self.solver.uses(id) {
                let busy = Duration::from_picos((cost * done * self.solver.slowdown(link)) as u64);
                let entry = more.entry(link as usize).or_default();
                *entry = (entry.0 + busy, entry.1.max(now));
            }
        }
        let mut more = more.into_iter().peekable();
        for (link, &[busy, until]) in self.books.loads.iter().enumerate() {
            let (also, last) = more.next_if(|it| it.0 == link).unwrap_or_default().1;
            let busy = Duration::from_picos(busy) + also;
            if busy > Duration::ZERO {
                read(link, busy, Instant::from_picos(until).max(last));
            }
        }
    }
}

/// Brings a flow's progress up to `now`. It has stood still while short transfers had its
/// bottleneck, but for no more than half of the time.
fn catch_up(flow: &mut Flow, books: &Books, now: Instant) {
    let taken = books.taken(flow.bottleneck.0);
    let paused = taken.wrapping_sub(flow.bottleneck.1).min((now - flow.since).as_picos() / 2);
    flow.left = (flow.left_at(now) + flow.rate * paused as f64).max(0.0);
    (flow.since, flow.bottleneck.1) = (now, taken);
}
