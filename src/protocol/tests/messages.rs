//! Eager messages and the rendezvous.

use super::*;
use crate::error::Error;
use crate::network::Payload;
use crate::protocol::{ANY_TAG, Buffer, ElementType, Envelope, Header};

const LONG: &[u8] = b"longer than the eager limit";
/// From a call to the match of its envelope.
const ONE_WAY: u64 = CALL + PROCESSOR + LATENCY + PROCESSOR;

fn header(tag: i32, length: usize) -> Header {
    let envelope = Envelope { context: 0, source: 0, tag };
    Header { envelope, length, element: ElementType::of::<u8>() }
}

impl Rig {
    /// From rank 0 to rank 1.
    fn send(&mut self, tag: i32, data: &[u8], synchronous: bool) -> Option<RequestId> {
        let (header, data) = (header(tag, data.len()), Buffer::Shared(Payload::copy(data)));
        self.turn(0, |it| it.send(header, rank(1), data, synchronous)).unwrap()
    }

    fn receive(&mut self, tag: i32, room: usize) -> RequestId {
        self.turn(1, |it| it.receive(header(tag, room), Some(rank(0)), Buffer::None))
    }
}

#[test]
fn an_eager_message_is_one_transfer_and_its_send_needs_no_receive() {
    let mut rig = Rig::new(2);
    assert_eq!(rig.send(7, b"12345678", false), None);
    let receive = rig.receive(7, 100);
    rig.run_for(5000);
    assert_eq!(rig.transfers(), [(0, 1, ENVELOPE + EAGER_LIMIT)]);
    assert_eq!(rig.done(1, receive), Some(at(ONE_WAY)));
    assert_eq!(rig.data(1, receive), b"12345678");
}

#[test]
fn a_long_message_is_an_rts_a_cts_and_the_data() {
    let mut rig = Rig::new(2);
    let (send, receive) = (rig.send(7, LONG, false).unwrap(), rig.receive(7, 100));
    rig.run_for(5000);
    assert_eq!(rig.transfers(), [(0, 1, ENVELOPE), (1, 0, ENVELOPE), (0, 1, LONG.len())]);
    let data_leaves = ONE_WAY + (PROCESSOR + LATENCY + PROCESSOR) + PROCESSOR;
    assert_eq!(rig.done(0, send), Some(at(data_leaves)));
    assert_eq!(rig.done(1, receive), Some(at(data_leaves + LATENCY)));
    assert_eq!(rig.data(1, receive), LONG);
    assert_eq!(rig.event_loop.engines[1].state().unexpected.values().count(), 0);
}

#[test]
fn no_cts_leaves_before_the_receive_is_posted_even_for_a_short_synchronous_send() {
    for (data, synchronous) in [(LONG, false), (&b"x"[..], true)] {
        let mut rig = Rig::new(2);
        let send = rig.send(7, data, synchronous).unwrap();
        rig.receive(8, 100);
        rig.run_for(50_000);
        assert_eq!((rig.transfers().len(), rig.done(0, send)), (1, None));
        let receive = rig.receive(7, 100);
        rig.run_for(5000);
        let data_leaves = 50_000 + CALL + ONE_WAY + PROCESSOR;
        assert_eq!(rig.done(0, send), Some(at(data_leaves)));
        assert_eq!(rig.data(1, receive), data);
    }
}

#[test]
fn messages_match_in_the_order_of_sending_though_the_network_reverses_them() {
    let mut rig = Rig::new(2);
    rig.script.lock().latencies = [3000, 2000, 1000].into();
    let sent = [&b"first"[..], LONG, b"third"];
    (0..).zip(sent).for_each(|(tag, data)| _ = rig.send(tag, data, false));
    let receives = sent.map(|_| rig.receive(ANY_TAG, 100));
    rig.run_for(2500);
    assert_eq!(receives.map(|receive| rig.done(1, receive)), [None; 3]);
    rig.run_for(5000);
    assert_eq!(receives.map(|receive| rig.data(1, receive)), sent);
}

#[test]
fn a_rendezvous_into_too_small_a_buffer_fails_its_receive_and_completes_its_send() {
    let mut rig = Rig::new(2);
    let (send, receive) = (rig.send(7, LONG, false).unwrap(), rig.receive(7, 10));
    rig.run_for(5000);
    assert!(rig.retire(0, send).is_ok());
    let error = rig.retire(1, receive).unwrap_err();
    assert!(matches!(error, Error::Truncated { sent: 27, capacity: 10, .. }), "{error}");
}

#[test]
fn a_cancelled_rendezvous_is_withdrawn_only_if_it_has_not_matched() {
    for is_matched in [false, true] {
        let mut rig = Rig::new(2);
        let send = rig.send(7, LONG, false).unwrap();
        let early = is_matched.then(|| rig.receive(7, 100));
        rig.turn(0, |it| it.cancel(send)).unwrap();
        rig.run_for(5000);
        let receive = early.unwrap_or_else(|| rig.receive(7, 100));
        rig.run_for(5000);
        assert_eq!(rig.retire(0, send).unwrap().header.is_cancelled(), !is_matched);
        assert_eq!(rig.done(1, receive).is_some(), is_matched);
        assert_eq!(rig.event_loop.engines[1].state().unexpected.values().count(), 0);
    }
}

#[test]
fn a_probe_sees_an_rts_and_does_not_answer_it() {
    let mut rig = Rig::new(2);
    let send = rig.send(7, LONG, false).unwrap();
    let probe = rig.turn(1, |it| it.probe(header(ANY_TAG, 0).envelope, Some(rank(0))));
    rig.run_for(5000);
    let seen = rig.retire(1, probe).unwrap().header;
    assert_eq!((seen.envelope.tag, seen.length), (7, LONG.len()));
    assert_eq!((rig.transfers().len(), rig.done(0, send)), (1, None));
}
