//! When a sender may use its buffer again.
//!
//! A NIC that reads a message from the sender's own buffer must be able to send it again, so it
//! holds that buffer until the receiver's NIC has acknowledged the last byte. An acknowledgement
//! takes the latency of the idle static route back, and no bandwidth.

use rustc_hash::FxHashMap;

use crate::network::{Fabric, Hop, Notice, Port, Token, Transfer, Way};
use crate::sim::Duration;

/// Turns a model's notices of arrival into those that the senders wait for.
pub(crate) struct Acknowledgements {
    fabric: Fabric,
    /// The transfers whose senders wait, each with the time of its acknowledgement.
    awaited: FxHashMap<Token, Duration>,
    path: Vec<Hop>,
}

impl Acknowledgements {
    pub(crate) fn new(fabric: Fabric) -> Self {
        Self { fabric, awaited: FxHashMap::default(), path: Vec::new() }
    }

    /// Takes the notice of a transfer's departure over from the model.
    #[inline]
    pub(super) fn expect(&mut self, transfer: &mut Transfer) {
        if std::mem::take(&mut transfer.report_sent) {
            let topology = &self.fabric.topology;
            let [from, to] = [transfer.to, transfer.from]
                .map(|node| Port { node: topology.system_node(node.get()), nic: 0 });
            topology.path(from, to, Way::Minimal, 0, &mut self.path);
            self.awaited.insert(transfer.token, self.fabric.latency(&self.path));
        }
    }

    /// Puts a [`Notice::Sent`] before each arrival of `notices[first..]` that is awaited.
    #[inline]
    pub(super) fn answer(&mut self, notices: &mut Vec<Notice>, first: usize) {
        if self.awaited.is_empty() {
            return;
        }
        let mut added = 0;
        for index in first..notices.len() {
            if let Notice::Arrived { token, at } = notices[index]
                && let Some(back) = self.awaited.remove(&token)
            {
                notices.push(Notice::Sent { token, at: at + back });
                added += 1;
            }
        }
        notices[first..].rotate_right(added);
    }
}
