//! RMA operations, on a network without RDMA.

use std::ops::Range;
use std::slice::from_ref;

use bytes::Bytes;

use super::*;
use crate::error::Error;
use crate::network::Number;
use crate::protocol::{
    AccessInfo, Accumulate, Action, Backing, Batch, Caller, Epoch, HandlerContext, HandlerId,
    LocalAction, Observation, Observer, Op, Operator, Reason, RmaHandler, RmaOperation, Scalar,
    Segments, SyncCommand, Update, Usage,
};
use crate::sim::WindowId;

const WINDOW: WindowId = WindowId(42);
const MAILBOX: HandlerId = HandlerId::installed(0);

/// Keeps the caller of an empty request, and gives it the data of the next.
#[derive(Default)]
struct Mailbox(Option<Caller>);

impl RmaHandler for Mailbox {
    fn serve(&mut self, mut cx: HandlerContext<'_>, caller: Caller, request: &[u8]) -> Result<()> {
        match request {
            [] => self.0 = Some(caller),
            data => {
                let waiting = self.0.take().ok_or_else(|| Error::program("nobody waits"))?;
                cx.reply(waiting, Bytes::copy_from_slice(data));
                cx.reply(caller, Bytes::new());
            }
        }
        Ok(())
    }
}

fn put(offset: usize, data: &'static [u8]) -> Action {
    Action::Write { offset, data: data.into() }
}

/// An update of the bytes in `segments`, which gives them as they were.
fn update(segments: &[Range<usize>], update: Update, data: &'static [u8]) -> Action {
    Action::Accumulate(Accumulate { segments: segments.into(), update, fetches: true }, data.into())
}

fn on_bytes(op: Op) -> Update {
    Update::Combine(Operator::Scalar(op, Scalar::Number(Number::Unsigned(1))))
}

impl Rig {
    /// Every rank has opened a region that holds `........`. It is then 1000 ns.
    fn with_window(ranks: u32) -> Self {
        let mut rig = Self::new(ranks as usize);
        for own in 0..ranks {
            let open =
                LocalAction::Open(Backing::Own(vec![b'.'; 8]), Some(Box::<Mailbox>::default()));
            rig.turn(own, |it| it.start_local_rma(WINDOW, open));
        }
        rig.run_for(1000);
        rig
    }

    fn start(&mut self, origin: u32, target: u32, action: Action) -> RequestId {
        let target = rank(target);
        let operation = RmaOperation { window: WINDOW, target, caller: origin, action, info: None };
        self.turn(origin, |it| it.start_rma(operation, Reason::Reply, target))
    }

    /// Starts an operation, and gives it the time to be answered if it can be.
    fn ask(&mut self, origin: u32, target: u32, action: Action) -> RequestId {
        let request = self.start(origin, target, action);
        self.run_for(5000);
        request
    }

    fn reply(&mut self, origin: u32, target: u32, action: Action) -> Vec<u8> {
        let request = self.ask(origin, target, action);
        self.data(origin, request)
    }

    fn contents(&mut self, origin: u32, target: u32) -> Result<Vec<u8>> {
        let get = self.start(origin, target, Action::Read { offset: 0, length: 8 });
        self.run_for(5000);
        Ok(self.retire(origin, get)?.data.unwrap().to_vec())
    }
}

#[test]
fn a_put_and_a_get_each_take_one_round_trip_in_which_the_target_makes_no_call() {
    let mut rig = Rig::with_window(2);
    let request = rig.start(0, 1, put(2, b"abc"));
    rig.run_for(5000);
    let one_way = PROCESSOR + LATENCY + PROCESSOR;
    assert_eq!(rig.done(0, request), Some(at(1000 + CALL + 2 * one_way)));
    assert_eq!(rig.contents(0, 1).unwrap(), b"..abc...");
    let expected = [(0, 1, ENVELOPE + 3), (1, 0, ENVELOPE), (0, 1, ENVELOPE), (1, 0, ENVELOPE + 8)];
    assert_eq!(rig.transfers(), expected);
}

#[test]
fn an_access_to_the_own_region_uses_no_network() {
    let mut rig = Rig::with_window(2);
    rig.start(1, 1, put(0, b"own"));
    assert_eq!(rig.contents(1, 1).unwrap(), b"own.....");
    assert_eq!(rig.transfers(), []);
}

#[test]
fn operations_keep_their_order_from_one_origin_and_not_from_two() {
    for (second_origin, expected) in [(0, b"2211...."), (2, b"1111....")] {
        let mut rig = Rig::with_window(3);
        rig.script.lock().latencies = [3000, 1000].into();
        rig.start(0, 1, put(0, b"1111"));
        rig.start(second_origin, 1, put(0, b"22"));
        rig.run_for(10_000);
        assert_eq!(rig.contents(1, 1).unwrap(), expected);
    }
}

#[test]
fn a_target_refuses_an_access_past_its_region_and_changes_nothing() {
    let mut rig = Rig::with_window(2);
    for offset in [6, usize::MAX] {
        let request = rig.start(0, 1, put(offset, b"abc"));
        rig.run_for(5000);
        let error = rig.retire(0, request).unwrap_err();
        assert!(matches!(error, Error::InvalidArgument { .. }), "{error}");
    }
    assert_eq!(rig.contents(1, 1).unwrap(), b"........");
}

#[test]
fn a_handler_can_keep_one_caller_waiting_until_another_comes() {
    let mut rig = Rig::with_window(3);
    let waiting = rig.start(0, 1, Action::Call { handler: MAILBOX, data: Bytes::new() });
    rig.run_for(50_000);
    assert_eq!(rig.done(0, waiting), None);
    let calls =
        [(); 2].map(|()| rig.start(2, 1, Action::Call { handler: MAILBOX, data: "news".into() }));
    rig.run_for(5000);
    assert_eq!(rig.data(0, waiting), b"news");
    assert_eq!(calls.map(|call| rig.retire(2, call).is_ok()), [true, false]);
}

#[test]
fn a_watch_ends_when_its_bytes_change_and_not_for_others() {
    let mut rig = Rig::with_window(2);
    let watch = rig.start(1, 1, Action::Watch { offset: 4, seen: "..".into() });
    rig.start(0, 1, put(0, b"abcd.."));
    rig.run_for(5000);
    assert_eq!(rig.done(1, watch), None);
    rig.start(0, 1, put(5, b"!"));
    rig.run_for(5000);
    assert_eq!(rig.data(1, watch), b".!");
}

#[test]
fn a_region_stays_until_the_last_rank_has_closed_its_window() {
    let mut rig = Rig::with_window(2);
    rig.turn(1, |it| it.close_window(WINDOW));
    assert!(rig.contents(0, 1).is_ok());
    rig.turn(0, |it| it.close_window(WINDOW));
    assert!(rig.contents(0, 1).is_err());
}

#[test]
fn accumulates_of_one_origin_keep_their_order_though_the_network_reverses_them() {
    let mut rig = Rig::with_window(2);
    rig.script.lock().latencies = [4000, 3000, 2000, 1000].into();
    let steps = [
        (Update::Replace, &[3][..]),
        (on_bytes(Op::Sum), &[4]),
        (on_bytes(Op::Prod), &[5]),
        (Update::Keep, &[]),
    ];
    let byte = 0..1;
    let requests = steps.map(|(how, data)| rig.start(0, 1, update(from_ref(&byte), how, data)));
    rig.run_for(10_000);
    assert_eq!(requests.map(|request| rig.data(0, request)), [[b'.'], [3], [7], [35]]);
}

#[test]
fn accumulates_that_arrive_at_one_instant_each_see_all_of_the_one_before() {
    let mut rig = Rig::with_window(4);
    let add = || update(&[0..1, 6..8], on_bytes(Op::Sum), &[1, 2, 3]);
    let requests = [1, 2, 3].map(|origin| (origin, rig.start(origin, 0, add())));
    rig.run_for(5000);
    assert_eq!(requests.map(|(origin, it)| rig.data(origin, it)), [b"...", b"/01", b"024"]);
    assert_eq!(rig.contents(0, 0).unwrap(), b"1.....47");
}

#[test]
fn a_put_with_gaps_fills_its_segments_in_the_order_given_and_sends_only_the_data() {
    let mut rig = Rig::with_window(2);
    let access = Accumulate { segments: vec![5..8, 1..3], update: Update::Replace, fetches: false };
    assert_eq!(rig.reply(0, 1, Action::Accumulate(access, "abcde".into())), b"");
    assert_eq!(rig.transfers(), [(0, 1, ENVELOPE + 5), (1, 0, ENVELOPE)]);
    assert_eq!(rig.contents(1, 1).unwrap(), b".de..abc");
}

#[test]
fn of_two_compare_and_swaps_that_expect_one_value_only_the_first_writes() {
    let mut rig = Rig::with_window(3);
    let element = 2..4;
    let swap = |expected: Option<&'static str>, new| {
        update(from_ref(&element), Update::Swap { expected: expected.map(Bytes::from) }, new)
    };
    assert_eq!(rig.reply(1, 0, swap(Some(".."), b"11")), b"..");
    assert_eq!(rig.reply(2, 0, swap(Some(".."), b"22")), b"11");
    assert_eq!(rig.reply(2, 0, swap(None, b"33")), b"11");
    assert_eq!(rig.contents(0, 0).unwrap(), b"..33....");
}

#[test]
fn an_accumulate_that_reaches_past_its_region_is_refused_and_changes_nothing() {
    let mut rig = Rig::with_window(2);
    let request = rig.ask(0, 1, update(&[0..1, 8..9], on_bytes(Op::Sum), &[1, 1]));
    assert!(matches!(rig.retire(0, request), Err(Error::InvalidArgument { .. })));
    assert_eq!(rig.contents(1, 1).unwrap(), b"........");
}

#[test]
fn readers_share_a_lock_and_a_later_one_does_not_overtake_a_writer_that_waits() {
    use SyncCommand::{LockExclusive, LockShared, Unlock};
    let mut rig = Rig::with_window(4);
    let asked = [(0, LockShared), (1, LockShared), (2, LockExclusive), (3, LockShared)]
        .map(|(origin, command)| (origin, rig.ask(origin, 0, command.on(0))));
    let granted = |rig: &mut Rig| asked.map(|(origin, it)| rig.done(origin, it).is_some());
    assert_eq!(granted(&mut rig), [true, true, false, false]);
    for (origin, expected) in [(0, [false, false]), (1, [true, false]), (2, [true, true])] {
        rig.reply(origin, 0, Unlock.on(0));
        assert_eq!(granted(&mut rig)[2..], expected);
    }
}

#[test]
fn locks_with_other_numbers_or_on_other_ranks_do_not_exclude_each_other() {
    let mut rig = Rig::with_window(3);
    for (origin, target, number) in [(0, 1, 0), (2, 1, 7), (2, 0, 0)] {
        assert_eq!(rig.reply(origin, target, SyncCommand::LockExclusive.on(number)), b"");
    }
}

#[test]
fn the_next_holder_of_a_lock_sees_a_put_that_the_unlock_had_overtaken() {
    let mut rig = Rig::with_window(3);
    rig.reply(0, 1, SyncCommand::LockExclusive.on(0));
    let next = rig.ask(2, 1, SyncCommand::LockExclusive.on(0));
    rig.script.lock().latencies = [8000, 1000].into();
    rig.start(0, 1, put(0, b"slow"));
    rig.ask(0, 1, SyncCommand::Unlock.on(0));
    assert_eq!(rig.done(2, next), None);
    rig.run_for(5000);
    assert!(rig.done(2, next).is_some());
    assert_eq!(rig.contents(2, 1).unwrap(), b"slow....");
}

#[test]
fn each_post_lets_one_start_through_and_only_one_that_waits_for_that_rank() {
    use SyncCommand::{AwaitPost, Complete, Post};
    let mut rig = Rig::with_window(3);
    rig.reply(1, 0, Post.on(1));
    rig.reply(0, 0, AwaitPost.on(1));
    let second = rig.ask(0, 0, AwaitPost.on(1));
    rig.reply(2, 0, Post.on(2));
    rig.reply(1, 0, Complete.on(1));
    assert_eq!(rig.done(0, second), None);
    rig.reply(1, 0, Post.on(1));
    assert!(rig.done(0, second).is_some());
}

#[test]
fn an_exposure_epoch_ends_only_once_the_origins_data_has_arrived() {
    use SyncCommand::{Complete, TestComplete};
    let mut rig = Rig::with_window(2);
    rig.script.lock().latencies = [12_000, 1000].into();
    rig.start(0, 1, put(4, b"slow"));
    rig.ask(0, 1, Complete.on(0));
    assert_eq!(rig.reply(1, 1, TestComplete.on(0)), [0]);
    rig.run_for(5000);
    assert_eq!(rig.reply(1, 1, TestComplete.on(0)), b"");
    assert_eq!(rig.contents(1, 1).unwrap(), b"....slow");
    assert_eq!(rig.reply(1, 1, TestComplete.on(0)), [0]);
}

#[test]
fn a_handler_exists_only_where_it_was_installed_and_has_state_of_its_own() {
    let mut rig = Rig::with_window(2);
    rig.turn(1, |it| it.start_local_rma(WINDOW, LocalAction::Install(Box::<Mailbox>::default())));
    let call = |handler, data: &'static str| Action::Call { handler, data: data.into() };
    let (second, first) = (HandlerId::installed(1), rig.ask(0, 1, call(MAILBOX, "")));
    let refused = [0, 1].map(|target| rig.ask(0, target, call(second, "news")));
    let [absent, empty] = refused.map(|it| rig.retire(0, it).unwrap_err().to_string());
    assert!(absent.contains("outside") && empty.contains("nobody waits"), "{absent}, {empty}");
    assert_eq!(rig.done(0, first), None);
}

/// What a target's checker is told, in order.
#[derive(Default)]
struct Told(Vec<(&'static str, u64)>);

impl Observer for Told {
    fn observe(&mut self, _: &RankState, observation: &Observation<'_>) {
        match *observation {
            Observation::BeforeAccess { info, .. } => self.0.push(("access", info.batch.number)),
            Observation::BatchCompleted(batch, _) => self.0.push(("complete", batch.number)),
            _ => {}
        }
    }
}

#[test]
fn a_completion_is_reported_before_any_later_access_and_uses_no_network() {
    let mut rig = Rig::with_window(2);
    rig.turn(1, |it| it.observer::<Told>().0.clear());
    let batch = |origin, number| Batch { window: WINDOW, origin: rank(origin), number };
    let info = AccessInfo {
        batch: batch(1, 8),
        call: Default::default(),
        at: rig.now,
        usage: Usage::Writes,
        segments: Segments::default(),
        epoch: Epoch::SharedLock,
    };
    let (target, action, info) = (rank(1), put(0, b"x"), Some(Box::new(info)));
    let own = RmaOperation { window: WINDOW, target, caller: 1, action, info };
    rig.turn(1, |it| it.start_rma(own, Reason::Reply, target));
    rig.turn(0, |it| it.report_completion(target, batch(0, 7)));
    rig.run_for(5000);
    assert_eq!(rig.turn(1, |it| it.observer::<Told>().0.clone()), [("complete", 7), ("access", 8)]);
    assert_eq!(rig.transfers(), []);
}
