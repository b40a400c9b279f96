//! Max-min fair rates, kept up to date as flows come and go. Nothing here knows a time.
//!
//! Rates are max-min fair exactly if every flow has a *bottleneck*: a resource that is full, and
//! on which no flow is faster (Bertsekas and Gallager, Data Networks, section 6.5.2). So a solve
//! shares out only what the changed flows can get while all others keep their rates. Then it takes
//! in the flows for which that condition has broken, and repeats until there are none.

use super::heap::Heap;
use crate::sim::{NONE, Slab};

/// One flow's need of one resource.
#[derive(Clone, Copy, Debug)]
struct Use {
    /// An index into [`Solver::resources`].
    resource: u32,
    /// The flow's place among that resource's members.
    place: u32,
    /// The load that a rate of 1 puts on it.
    cost: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Gone,
    /// It keeps its rate.
    Settled,
    /// It is to get a new rate.
    Chosen,
    /// The filling that is under way has not yet given it one.
    Rising,
}

#[derive(Debug)]
struct Flow {
    uses: Vec<Use>,
    rate: f64,
    bottleneck: u32,
    state: State,
    /// It is in [`Solver::chosen`]. That can outlast the flow, and pass to the next of its number.
    is_listed: bool,
}

/// It fills one cache line.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Resource {
    /// The caller's number for it.
    name: u32,
    capacity: f64,
    load: f64,
    /// The sum of its members' costs.
    costs: f64,
    /// How many flows use it, and of how many it is the bottleneck.
    members: u32,
    held_back: u32,
    /// It is in [`Solver::freed`].
    is_freed: bool,
    /// During a filling: the members that rise, and the sum of their costs.
    rising: u32,
    rising_costs: f64,
    /// Whether the last filling that touched it gave all its members their rates.
    is_all_chosen: bool,
    /// The rate of the flows that this filling stopped here; infinite if there were none.
    level: f64,
}

impl Resource {
    /// The rate at which the rising members fill it.
    #[inline]
    fn fills_at(&self) -> f64 {
        (self.capacity - self.load).max(0.0) / self.rising_costs
    }
}

pub(super) struct Solver {
    /// How far a bottleneck may be from full, and its flow from the fastest there, as a fraction.
    tolerance: f64,
    /// By name, one more than a resource's index; 0 until it is first needed.
    indices: Vec<u32>,
    resources: Vec<Resource>,
    /// By a resource's index: its flows, each with the index of its [`Use`].
    members: Vec<Vec<(u32, u32)>>,
    /// By name, the share of the first resources that other jobs take.
    others: Vec<f32>,
    /// Neither they nor a fault take anything from any resource.
    is_whole: bool,
    flows: Slab<Flow>,
    live_flows: usize,
    /// The most flows that there have been at once.
    most_flows: u32,
    chosen: Vec<u32>,
    /// The resources that have gained room since the last solve.
    freed: Vec<u32>,
    /// The resources of the chosen flows.
    touched: Vec<u32>,
    /// During a filling, those by the rate at which they fill.
    fullest: Heap,
}

impl Solver {
    /// Resources have names below `resources`, and are whole until they are given a capacity.
    pub(super) fn new(resources: usize, tolerance: f64) -> Self {
        Self {
            tolerance,
            indices: vec![0; resources],
            resources: Vec::new(),
            members: Vec::new(),
            others: Vec::new(),
            is_whole: true,
            flows: Slab::default(),
            live_flows: 0,
            most_flows: 0,
            chosen: Vec::new(),
            freed: Vec::new(),
            touched: Vec::new(),
            fullest: Heap::default(),
        }
    }

    #[inline]
    fn known(&self, name: u32) -> Option<&Resource> {
        Some(&self.resources[self.indices[name as usize].checked_sub(1)? as usize])
    }

    #[inline]
    fn index(&mut self, name: u32) -> u32 {
        if self.indices[name as usize] == 0 {
            self.add_resource(name);
        }
        self.indices[name as usize] - 1
    }

    #[cold]
    fn add_resource(&mut self, name: u32) {
        self.resources.push(Resource { name, capacity: self.usual(name), ..Resource::default() });
        self.members.push(Vec::new());
        self.indices[name as usize] = self.resources.len() as u32;
    }

    #[inline]
    fn capacity(&self, name: u32) -> f64 {
        self.known(name).map_or(self.usual(name), |resource| resource.capacity)
    }

    /// The capacity of a resource that has no fault.
    #[inline]
    fn usual(&self, name: u32) -> f64 {
        self.others.get(name as usize).map_or(1.0, |&share| 1.0 - f64::from(share))
    }

    /// How many times as long a fault makes a resource's work.
    #[inline]
    pub(super) fn slowdown(&self, name: u32) -> f64 {
        self.known(name).map_or(1.0, |resource| self.usual(name) / resource.capacity)
    }

    /// For work that takes a whole resource so long: how long a fault makes that, and how long it then
    /// lasts beside other jobs.
    #[inline]
    pub(super) fn stretch(&self, name: u32, picos: f64) -> (f64, f64) {
        if self.is_blank() {
            return (picos, picos);
        }
        (picos * self.slowdown(name), picos / self.capacity(name))
    }

    /// Whether every resource is whole and has no flow.
    #[inline]
    pub(super) fn is_blank(&self) -> bool {
        self.is_whole && self.live_flows == 0
    }

    /// Other jobs take these shares of the first resources.
    pub(super) fn leave_to_others(&mut self, shares: Vec<f32>) {
        self.is_whole &= shares.is_empty();
        self.others = shares;
    }

    /// The flows that use a resource.
    pub(super) fn members(&self, name: u32) -> impl ExactSizeIterator<Item = u32> {
        let members = self.members.get(self.indices[name as usize].wrapping_sub(1) as usize);
        members.map_or(&[][..], Vec::as_slice).iter().map(|member| member.0)
    }

    /// The share of a resource that flows use.
    #[inline]
    pub(super) fn utilisation(&self, name: u32) -> f64 {
        self.known(name).map_or(0.0, |it| (it.load / it.capacity).clamp(0.0, 1.0))
    }

    /// The rate of a further flow of that cost, if all on the resource had the same.
    #[inline]
    pub(super) fn even_share(&self, name: u32, cost: f64) -> f64 {
        self.known(name).map_or(self.usual(name) / cost, |it| it.capacity / (it.costs + cost))
    }

    #[inline]
    pub(super) fn rate(&self, flow: u32) -> f64 {
        self.flows[flow].rate
    }

    /// The name of the resource that holds a flow back.
    #[inline]
    pub(super) fn bottleneck(&self, flow: u32) -> u32 {
        self.resources[self.flows[flow].bottleneck as usize].name
    }

    /// A flow's resources by name, each with its cost.
    pub(super) fn uses(&self, flow: u32) -> impl ExactSizeIterator<Item = (u32, f64)> {
        let named = |it: &Use| (self.resources[it.resource as usize].name, f64::from(it.cost));
        self.flows[flow].uses.iter().map(named)
    }

    /// `capacity` is above 0.
    pub(super) fn set_capacity(&mut self, name: u32, capacity: f64) {
        let index = self.index(name) as usize;
        (self.resources[index].capacity, self.is_whole) = (capacity, false);
        self.choose_members(index);
    }

    /// Adds a flow, with at least one resource and costs above 0. Until the next solve it has an
    /// even share of each resource, or what is spare there if that is more.
    pub(super) fn insert(&mut self, costs: impl Iterator<Item = (u32, f64)>) -> u32 {
        let id = self.flows.next_id();
        let (mut uses, mut is_listed) = (Vec::new(), false);
        if id < self.most_flows {
            (uses, is_listed) =
                (std::mem::take(&mut self.flows[id].uses), self.flows[id].is_listed);
        }
        (self.most_flows, self.live_flows) = (self.most_flows.max(id + 1), self.live_flows + 1);
        let (mut rate, mut bottleneck) = (f64::INFINITY, NONE);
        for (name, cost) in costs {
            let (index, cost) = (self.index(name), (cost as f32).max(f32::MIN_POSITIVE));
            let resource = &mut self.resources[index as usize];
            self.members[index as usize].push((id, uses.len() as u32));
            uses.push(Use { resource: index, place: resource.members, cost });
            resource.members += 1;
            resource.costs += f64::from(cost);
            let spare = (resource.capacity - resource.load) / f64::from(cost);
            let share = spare.max(resource.capacity / resource.costs);
            if share < rate {
                (rate, bottleneck) = (share, index);
            }
        }
        for it in &uses {
            self.resources[it.resource as usize].load += rate * f64::from(it.cost);
        }
        self.resources[bottleneck as usize].held_back += 1;
        self.flows.insert(Flow { uses, rate, bottleneck, state: State::Settled, is_listed });
        self.choose(id);
        id
    }

    pub(super) fn remove(&mut self, id: u32) {
        let (mut uses, rate) = (std::mem::take(&mut self.flows[id].uses), self.flows[id].rate);
        self.resources[self.flows[id].bottleneck as usize].held_back -= 1;
        for it in uses.drain(..) {
            let resource = &mut self.resources[it.resource as usize];
            let members = &mut self.members[it.resource as usize];
            members.swap_remove(it.place as usize);
            resource.members -= 1;
            if let Some(&(moved, index)) = members.get(it.place as usize) {
                self.flows[moved].uses[index as usize].place = it.place;
            }
            resource.load -= rate * f64::from(it.cost);
            resource.costs -= f64::from(it.cost);
            if resource.members == 0 {
                // This also drops the errors of rounding.
                (resource.load, resource.costs) = (0.0, 0.0);
            } else if !std::mem::replace(&mut resource.is_freed, true) {
                self.freed.push(it.resource);
            }
        }
        (self.flows[id].uses, self.flows[id].state) = (uses, State::Gone);
        self.flows.free(id);
        self.live_flows -= 1;
    }

    fn choose_members(&mut self, index: usize) {
        for place in 0..self.members[index].len() {
            self.choose(self.members[index][place].0);
        }
    }

    #[inline]
    fn choose(&mut self, id: u32) {
        let flow = &mut self.flows[id];
        if flow.state == State::Settled {
            flow.state = State::Chosen;
            if !std::mem::replace(&mut flow.is_listed, true) {
                self.chosen.push(id);
            }
        }
    }

    /// Makes the rates fair again. Puts the flows whose rates it computed into `solved`, and gives
    /// its effort: how many times it has given a flow its share of a resource.
    pub(super) fn solve(&mut self, solved: &mut Vec<u32>) -> usize {
        self.chosen.retain(|&id| {
            let flow = &mut self.flows[id];
            flow.is_listed = flow.state != State::Gone;
            flow.is_listed
        });
        while let Some(index) = self.freed.pop() {
            let resource = &mut self.resources[index as usize];
            (resource.is_freed, resource.level) = (false, f64::INFINITY);
            // New flows may fill it only for the moment, with a rate that they will not keep. Their
            // filling touches it, so it is looked at again.
            self.choose_wronged(index);
        }
        let (mut effort, mut rounds) = (0, 0);
        while !self.chosen.is_empty() {
            if 2 * self.chosen.len() > self.most_flows as usize {
                (0..self.most_flows).for_each(|id| self.choose(id));
            }
            effort += self.fill();
            let filled = self.chosen.len();
            for place in 0..self.touched.len() {
                if !self.resources[self.touched[place] as usize].is_all_chosen {
                    self.choose_wronged(self.touched[place]);
                }
            }
            rounds += 1;
            if self.chosen.len() == filled {
                break;
            } else if rounds > 2 {
                // A change that keeps spreading would otherwise take a round for every step.
                self.choose_neighbours(2 * filled);
            }
        }
        for &id in &self.chosen {
            (self.flows[id].state, self.flows[id].is_listed) = (State::Settled, false);
        }
        solved.clear();
        std::mem::swap(solved, &mut self.chosen);
        effort
    }

    /// Progressive filling: the chosen flows' rates rise together from 0, and each stops when one
    /// of its resources is full.
    fn fill(&mut self) -> usize {
        let Self { flows, resources, members, touched, fullest, .. } = self;
        touched.clear();
        let mut effort = 0;
        for &id in &self.chosen {
            let flow = &mut flows[id];
            flow.state = State::Rising;
            effort += flow.uses.len();
            for it in &flow.uses {
                let resource = &mut resources[it.resource as usize];
                if resource.rising == 0 {
                    touched.push(it.resource);
                    (resource.rising_costs, resource.level) = (0.0, f64::INFINITY);
                }
                resource.rising += 1;
                resource.rising_costs += f64::from(it.cost);
                resource.load -= flow.rate * f64::from(it.cost);
            }
        }
        // Floats that are not negative are in the order of their bits.
        let entry = |&index: &u32| {
            let resource = &mut resources[index as usize];
            resource.is_all_chosen = resource.rising == resource.members;
            if resource.is_all_chosen {
                resource.load = 0.0;
            }
            (resource.fills_at().to_bits(), index)
        };
        fullest.refill(touched.iter().map(entry));
        let mut rising = self.chosen.len();
        while rising > 0 {
            let (bits, index) = fullest.pop().expect("a rising flow has a resource");
            let resource = &mut resources[index as usize];
            if resource.rising == 0 {
                continue;
            }
            // Flows that stop elsewhere leave more for the rest, so an entry can only be too low.
            let level = resource.fills_at();
            if level > f64::from_bits(bits) * (1.0 + 1e-12) {
                fullest.push(level.to_bits(), index);
                continue;
            }
            resource.level = level;
            for &(id, _) in &members[index as usize] {
                let flow = &mut flows[id];
                if flow.state != State::Rising {
                    continue;
                }
                resources[flow.bottleneck as usize].held_back -= 1;
                resources[index as usize].held_back += 1;
                (flow.state, flow.rate, flow.bottleneck) = (State::Chosen, level, index);
                rising -= 1;
                for it in &flow.uses {
                    let resource = &mut resources[it.resource as usize];
                    resource.rising -= 1;
                    resource.rising_costs -= f64::from(it.cost);
                    resource.load += level * f64::from(it.cost);
                }
            }
        }
        effort
    }

    /// Chooses the members of a resource that it no longer holds back, and those that are faster
    /// than a chosen flow that it does hold back.
    #[inline]
    fn choose_wronged(&mut self, index: u32) {
        let resource = &self.resources[index as usize];
        if resource.held_back > 0 || resource.level < f64::INFINITY {
            self.choose_wronged_members(index);
        }
    }

    fn choose_wronged_members(&mut self, index: u32) {
        let (resource, members) = (&self.resources[index as usize], &self.members[index as usize]);
        let (level, margin) = (resource.level, 1.0 + self.tolerance);
        let has_room = resource.load * margin < resource.capacity;
        let rates = members.iter().map(|&(id, _)| self.flows[id].rate);
        let fastest = if has_room { f64::INFINITY } else { rates.fold(0.0, f64::max) };
        for place in 0..members.len() {
            let id = self.members[index as usize][place].0;
            let Flow { rate, bottleneck, .. } = self.flows[id];
            if rate > level * margin || (bottleneck == index && fastest > rate * margin) {
                self.choose(id);
            }
        }
    }

    /// Chooses flows that share resources with chosen ones, until there are `wanted` or no more.
    fn choose_neighbours(&mut self, wanted: usize) {
        let mut next = 0;
        while next < self.chosen.len() && self.chosen.len() < wanted {
            let id = self.chosen[next];
            for position in 0..self.flows[id].uses.len() {
                let index = self.flows[id].uses[position].resource as usize;
                // The next filling sets this anew for every resource of a chosen flow.
                if !std::mem::replace(&mut self.resources[index].is_all_chosen, true) {
                    self.choose_members(index);
                }
            }
            next += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::sim::hashed_random;

    type Costs = Vec<(u32, f64)>;

    /// The textbook's algorithm on all flows, with nothing kept between steps.
    fn naive(flows: &BTreeMap<u32, Costs>, capacities: &[f64]) -> BTreeMap<u32, f64> {
        let mut rates = BTreeMap::new();
        while rates.len() < flows.len() {
            let (mut left, mut open) = (capacities.to_vec(), vec![0.0; capacities.len()]);
            for (id, costs) in flows {
                for &(resource, cost) in costs {
                    match rates.get(id) {
                        Some(rate) => left[resource as usize] -= rate * cost,
                        None => open[resource as usize] += cost,
                    }
                }
            }
            let levels = (0..left.len()).filter(|&it| open[it] > 0.0);
            let levels = levels.map(|it| (left[it] / open[it], it as u32));
            let (level, full) = levels.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            for (&id, _) in flows.iter().filter(|(_, costs)| costs.iter().any(|it| it.0 == full)) {
                rates.entry(id).or_insert(level);
            }
        }
        rates
    }

    /// Makes random changes in batches, and calls `check` after each solve.
    fn churn(tolerance: f64, check: impl Fn(&Solver, &BTreeMap<u32, Costs>, &[f64])) {
        for seed in 0..24 {
            let mut draws = 0;
            let mut draw = |below: u64| {
                draws += 1;
                hashed_random(seed, [draws]) % below
            };
            let resources = [4, 20, 150][seed as usize % 3];
            let mut capacities = vec![1.0; resources as usize];
            let (mut solver, mut flows) =
                (Solver::new(capacities.len(), tolerance), BTreeMap::new());
            for _ in 0..150 {
                for _ in 0..=draw(4) {
                    if draw(20) == 0 {
                        let (resource, capacity) = (draw(resources), 1.0 / (1 + draw(4)) as f64);
                        capacities[resource as usize] = capacity;
                        solver.set_capacity(resource as u32, capacity);
                    } else if draw(120) < flows.len() as u64 {
                        let id = *flows.keys().nth(draw(flows.len() as u64) as usize).unwrap();
                        flows.remove(&id);
                        solver.remove(id);
                    } else {
                        let count = 1 + draw(4);
                        let mut cost = |_| (draw(resources) as u32, (1 + draw(4)) as f64 / 4.0);
                        let costs: BTreeMap<_, _> = (0..count).map(&mut cost).collect();
                        flows.insert(
                            solver.insert(costs.clone().into_iter()),
                            Vec::from_iter(costs),
                        );
                    }
                }
                solver.solve(&mut Vec::new());
                check(&solver, &flows, &capacities);
            }
        }
    }

    #[test]
    fn partial_solves_give_the_rates_of_a_naive_full_one() {
        churn(1e-10, |solver, flows, capacities| {
            for (id, rate) in naive(flows, capacities) {
                assert!((solver.rate(id) / rate - 1.0).abs() < 1e-6, "{} {rate}", solver.rate(id));
            }
        });
    }

    #[test]
    fn with_a_tolerance_nothing_is_overfull_and_every_flow_has_a_bottleneck_within_it() {
        churn(0.02, |solver, flows, capacities| {
            let (mut loads, mut fastest) =
                (vec![0.0; capacities.len()], vec![0f64; capacities.len()]);
            for (&id, costs) in flows {
                for &(resource, cost) in costs {
                    loads[resource as usize] += solver.rate(id) * cost;
                    fastest[resource as usize] = fastest[resource as usize].max(solver.rate(id));
                }
            }
            assert!(loads.iter().zip(capacities).all(|(load, most)| *load <= most + 1e-9));
            for &id in flows.keys() {
                let at = solver.bottleneck(id) as usize;
                assert!(loads[at] * 1.0201 >= capacities[at]);
                assert!(solver.rate(id) * 1.0201 >= fastest[at]);
            }
        });
    }

    #[test]
    fn a_change_recomputes_only_the_flows_that_it_touches() {
        // A chain in which every flow shares resource 1000 + n with the next, far from full.
        let (mut solver, mut solved) = (Solver::new(2001, 1e-10), Vec::new());
        let link = |n: u32| [(n, 1.0), (1000 + n, 0.1), (1001 + n, 0.1)].into_iter();
        let chain: Vec<u32> = (0..1000).map(|n| solver.insert(link(n))).collect();
        solver.solve(&mut solved);
        let rival = solver.insert([(500, 1.0)].into_iter());
        solver.solve(&mut solved);
        assert_eq!(solved, [rival, chain[500]]);
        assert_eq!([solver.rate(rival), solver.rate(chain[500])], [0.5; 2]);
        solver.remove(rival);
        solver.solve(&mut solved);
        assert_eq!((solved, solver.rate(chain[500])), (vec![chain[500]], 1.0));
    }
}
