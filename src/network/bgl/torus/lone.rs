//! A short message that has the whole torus to itself.
//!
//! Its times follow from its length and its distance, so it is one event and touches no router. If
//! anything else is sent before that event, the routers are given it after all, from its start.
//! They have stood still since then, and catch up before they reach the newcomer.

use super::Torus;
use super::fast_forward::LONG;
use super::packet::{FULL, cut};
use super::shard::Totals;
use crate::network::{Notice, Transfer};
use crate::sim::Instant;

/// The messages that the routers have not seen.
#[derive(Debug, Default)]
pub(super) struct Bypass {
    under_way: Option<Lone>,
    /// The last one that has arrived. It has left links and processors busy for a moment, and a
    /// send may yet be dated into that.
    arrived: Option<Lone>,
    /// Of all that have arrived.
    pub totals: Totals,
}

#[derive(Debug)]
struct Lone {
    at: Instant,
    transfer: Transfer,
    packets: u32,
    hops: u32,
    /// The dates of its notices.
    sent: Instant,
    arrived: Instant,
    /// When each is given. The second is when its last packet reaches the destination's router.
    tells_sent: Instant,
    reaches: Instant,
    /// From then on it makes no difference to any other packet.
    quiet_from: Instant,
}

impl Lone {
    #[inline]
    fn due(&self) -> Instant {
        if self.transfer.report_sent { self.tells_sent } else { self.reaches }
    }
}

impl Bypass {
    /// When the message under way has something to report, if there is one.
    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        self.under_way.as_ref().map(Lone::due)
    }

    /// Reports what is certain by the time that it is [`due`](Self::due).
    #[inline]
    pub(super) fn advance(&mut self, notices: &mut Vec<Notice>) {
        let Some(lone) = &mut self.under_way else { return };
        let (token, now) = (lone.transfer.token, lone.due());
        if std::mem::take(&mut lone.transfer.report_sent) {
            notices.push(Notice::Sent { token, at: lone.sent });
        }
        if now == lone.reaches {
            notices.push(Notice::Arrived { token, at: lone.arrived });
            self.totals.packets += u64::from(lone.packets);
            self.totals.hops += u64::from(lone.packets * lone.hops);
            self.arrived = self.under_way.take();
        }
    }
}

impl Torus {
    /// Keeps a transfer from the routers if it is alone, and else gives it back.
    #[inline(always)]
    pub(super) fn try_bypass(&mut self, at: Instant, transfer: Transfer) -> Option<Transfer> {
        let (settings, timing) = (&self.settings, &self.settings.timing);
        let start = at + timing.injection;
        let is_idle = settings.takes_shortcuts
            && self.bypass.under_way.is_none()
            && self.bypass.arrived.as_ref().is_none_or(|last| last.quiet_from <= start)
            && self
                .shards
                .iter()
                .all(|it| it.earliest() == Instant::NEVER && it.quiet_from <= start);
        if !is_idle {
            return Some(transfer);
        }
        // A long one goes as a train, since catching up with it could take long.
        let (packets, last_chunks) = cut(transfer.length, settings.least_chunks);
        if packets >= LONG || (packets > 1 && settings.train_backlog.is_none()) {
            return Some(transfer);
        }
        let [from, to] = [transfer.from, transfer.to].map(|node| self.places[node.index()]);
        let hops = settings.geometry.route(from, to).length();
        let (period, last) = (timing.on_wire(FULL), timing.on_wire(last_chunks));
        let leaves = start + period * u64::from(packets - 1);
        let reaches = leaves + timing.hop * hops.into();
        let mut checked = reaches + timing.to_check(last_chunks);
        if packets > 1 {
            checked = checked.max(reaches + timing.to_check(FULL) - period);
        }
        let arrived = checked + timing.read;
        let quiet_from = timing.quiet_after(arrived).max(leaves + timing.write.max(last * 2));
        let sent = leaves + last;
        // Like the routers' notices, it comes at least the shortest packet's time before its date.
        let tells_sent = reaches.min(sent - timing.to_drain(settings.least_chunks));
        self.bypass.under_way = Some(Lone {
            at,
            transfer,
            packets,
            hops,
            sent,
            arrived,
            tells_sent,
            reaches,
            quiet_from,
        });
        None
    }

    /// Gives the routers what they have not seen, before other traffic.
    #[inline(always)]
    pub(super) fn end_bypass(&mut self) {
        if self.bypass.under_way.is_some() || self.bypass.arrived.is_some() {
            self.replay();
        }
    }

    #[inline(never)]
    fn replay(&mut self) {
        let under_way = self.bypass.under_way.take();
        if let Some(Lone { at, transfer, packets, hops, .. }) = self.bypass.arrived.take() {
            // The routers will count it, and its notices have been given.
            self.bypass.totals.packets -= u64::from(packets);
            self.bypass.totals.hops -= u64::from(packets * hops);
            self.inject(at, transfer);
            let mut notices = Vec::new();
            while self.due() < Instant::NEVER {
                self.advance(Instant::NEVER, &mut notices, &mut Vec::new());
            }
        }
        if let Some(Lone { at, transfer, .. }) = under_way {
            self.inject(at, transfer);
        }
    }
}
