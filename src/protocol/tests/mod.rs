//! The protocol alone: two or three ranks, a scripted network, and no machine and no thread.

mod messages;
mod rma;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::request::Outcome;
use super::state::Pause;
use super::{Endpoint, EventLoop, Limits, RankState};
use crate::error::Result;
use crate::network::{Estimate, Grid, Layout, Network, Notice, Transfer, Transport};
use crate::node::{Costs, Interconnect, Node};
use crate::observe::Counters;
use crate::sim::{Duration, Instant, NodeId, Rate, RequestId, WorkerPool, WorldRank, YieldHandle};

/// In nanoseconds. They are far apart, so that a time shows which of them it is made of.
const CALL: u64 = 1;
const PROCESSOR: u64 = 10;
const LATENCY: u64 = 1000;
const EAGER_LIMIT: usize = 8;
const ENVELOPE: usize = 32;

/// What a test and its network share.
#[derive(Default)]
struct Script {
    /// Each transfer so far: from, to and bytes.
    transfers: Vec<(u32, u32, usize)>,
    /// The nanoseconds that the next transfers take. Later ones take [`LATENCY`].
    latencies: VecDeque<u64>,
}

struct ScriptedNetwork {
    script: Arc<Mutex<Script>>,
    notices: Vec<Notice>,
}

impl Transport for ScriptedNetwork {
    fn send(&mut self, at: Instant, transfer: Transfer) {
        let Transfer { from, to, length, token, report_sent, .. } = transfer;
        let mut script = self.script.lock();
        script.transfers.push((from.get(), to.get(), length));
        let latency = Duration::from_nanos(script.latencies.pop_front().unwrap_or(LATENCY));
        self.notices.extend(report_sent.then_some(Notice::Sent { token, at }));
        self.notices.push(Notice::Arrived { token, at: at + latency });
    }

    fn due(&self) -> Instant {
        if self.notices.is_empty() { Instant::NEVER } else { Instant::START }
    }

    fn advance(&mut self, _: Instant, notices: &mut Vec<Notice>) {
        notices.append(&mut self.notices);
    }

    fn estimate(&mut self, _: NodeId, _: NodeId) -> Estimate {
        Estimate::default()
    }
}

impl Network for ScriptedNetwork {
    fn count(&self, _: &mut Counters) {}
}

struct NeverWaits;

impl YieldHandle<Box<RankState>> for NeverWaits {
    fn suspend(&self, _: Box<RankState>) -> Box<RankState> {
        panic!("a test only makes calls that need not wait");
    }
}

struct Rig {
    event_loop: EventLoop,
    script: Arc<Mutex<Script>>,
    /// The time of the last event that may have been handled.
    now: Instant,
}

fn rank(number: u32) -> WorldRank {
    WorldRank::new(number)
}

fn at(nanos: u64) -> Instant {
    Instant::START + Duration::from_nanos(nanos)
}

impl Rig {
    fn new(ranks: usize) -> Self {
        let [none, call, processor] = [0, CALL, PROCESSOR].map(Duration::from_nanos);
        let costs = Costs {
            collectives: Default::default(),
            data: None,
            send_call: call,
            receive_call: call,
            offload_call: call,
            alltoall_call: none,
            alltoallv_rank: none,
            finish: none,
            poll: call,
            progress_send: processor,
            progress_receive: processor,
            shares_core: false,
            eager_limit: EAGER_LIMIT,
            envelope: ENVELOPE,
            clock: Rate::per_second(f64::INFINITY),
            twin_memory: 0,
            flops: Rate::per_second(f64::INFINITY),
            memory: Rate::per_second(f64::INFINITY),
        };
        let script = Arc::<Mutex<Script>>::default();
        let network = Box::new(ScriptedNetwork { script: script.clone(), notices: Vec::new() });
        let layout = Layout::new(Grid::new(&[ranks as u32], false).into(), 0..ranks as u32);
        let fabric = Interconnect::new(&Node::new(1, costs.clone()), layout, network);
        let limits = Limits { time: Duration::from_secs(1), watch: Default::default() };
        let event_loop = EventLoop::new(fabric, costs.into(), ranks, limits, WorkerPool::default());
        Self { event_loop, script, now: Instant::START }
    }

    /// Gives a rank a turn, at the rig's time.
    fn turn<T>(&mut self, number: u32, calls: impl FnOnce(&mut Endpoint) -> T) -> T {
        let EventLoop { engines, shared, .. } = &mut self.event_loop;
        let engine = &mut engines[number as usize];
        let mut state = engine.state.take().unwrap();
        state.clock = state.clock.max(self.now);
        let mut endpoint = Endpoint::new(state, Box::new(NeverWaits), shared.costs.clone());
        let result = calls(&mut endpoint);
        let mut state = endpoint.exit(|_| None);
        state.pause = Pause::Yield;
        engine.accept(state, shared);
        result
    }

    /// Handles the events of the next `nanos` nanoseconds.
    fn run_for(&mut self, nanos: u64) {
        self.now += Duration::from_nanos(nanos);
        self.event_loop.shared.ready.horizon = self.now;
        self.event_loop.advance();
        self.event_loop.shared.copies.finish(0, &mut self.event_loop.engines);
    }

    /// When a request completes, as far as is known.
    fn done(&mut self, number: u32, request: RequestId) -> Option<Instant> {
        Some(self.turn(number, |it| it.done_at(request))).filter(|&at| at < Instant::NEVER)
    }

    fn retire(&mut self, number: u32, request: RequestId) -> Result<Outcome> {
        assert!(self.done(number, request).is_some(), "the request is still open");
        self.turn(number, |it| it.retire(request))
    }

    /// The data of a request that is complete.
    fn data(&mut self, number: u32, request: RequestId) -> Vec<u8> {
        self.retire(number, request).unwrap().data.unwrap_or_default().to_vec()
    }

    fn transfers(&self) -> Vec<(u32, u32, usize)> {
        self.script.lock().transfers.clone()
    }
}
