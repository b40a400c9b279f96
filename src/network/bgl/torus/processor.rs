//! A node's processor, which writes and reads the packets of all the trains that start or end there.
//!
//! That work needs no event. It is booked in its order whenever a single packet is about to use
//! the processor, and when a train ends. Trains run only while the processor keeps so far ahead
//! that it holds up none of their packets; see [`Timing::train_backlog`](super::timing::Timing).

use std::collections::VecDeque;

use super::geometry::Direction;
use super::packet::FULL;
use super::router::INJECTION;
use super::shard::Shard;
use super::train::HAS_CHORES;
use crate::sim::{Duration, Instant};

/// Writing or reading a train's packets, one in each packet time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Chore {
    /// When the next is due.
    pub at: Instant,
    /// Its place among all that a router does at one instant. A read's is the number of its queue.
    pub order: u8,
    pub train: u32,
}

/// Earliest first.
pub(super) type Chores = VecDeque<Chore>;

/// The [`Chore::order`] of what a router does when it arbitrates a link, which is after all reads.
#[inline(always)]
pub(super) fn write_order(link: Direction) -> u8 {
    (INJECTION + link) as u8
}

#[inline(always)]
fn insert(chores: &mut Chores, chore: Chore) {
    if chores.back().is_none_or(|last| (last.at, last.order) < (chore.at, chore.order)) {
        chores.push_back(chore);
    } else {
        insert_earlier(chores, chore);
    }
}

#[inline(never)]
fn insert_earlier(chores: &mut Chores, chore: Chore) {
    chores.insert(chores.partition_point(|other| *other < chore), chore);
}

impl Shard {
    /// Books the trains' work that comes before step `order` of a wake at `now`.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, node: u32, now: Instant, order: u8) {
        if self.routers[node as usize].reserved & HAS_CHORES != 0 {
            self.do_chores(node, now, order);
        }
    }

    #[inline(never)]
    fn do_chores(&mut self, node: u32, now: Instant, order: u8) {
        let (router, timing) = (&mut self.routers[node as usize], &self.settings.timing);
        let (chores, period) = (&mut self.trains.nodes[node as usize].chores, timing.on_wire(FULL));
        let is_write = |chore: &Chore| usize::from(chore.order) >= INJECTION;
        let work = |chore: &Chore| if is_write(chore) { timing.write } else { timing.read };
        while let Some(&first) = chores.front().filter(|it| (it.at, it.order) < (now, order)) {
            if first.at.after(period * 4) < now
                && let Some(last) = chores.back().filter(|it| it.at < first.at.after(period))
            {
                // A round of all chores fits into a packet time. So of many rounds, only the sum
                // and the last one tell when the processor is done.
                let rounds = (now - last.at).as_picos() / period.as_picos() - 1;
                router.processor += chores.iter().map(work).sum::<Duration>() * rounds;
                chores.iter_mut().for_each(|chore| chore.at += period * rounds);
                continue;
            }
            router.occupy(first.at, work(&first), timing.backlog);
            if is_write(&first) {
                router.idle_since = first.at.after(period).after(period);
            }
            chores.pop_front();
            insert(chores, Chore { at: first.at.after(period), ..first });
        }
    }

    #[inline]
    pub(super) fn add_chore(&mut self, node: u32, chore: Chore) {
        self.routers[node as usize].reserved |= HAS_CHORES;
        insert(&mut self.trains.nodes[node as usize].chores, chore);
    }

    /// A train ends at `now`.
    #[inline]
    pub(super) fn remove_chore(&mut self, node: u32, train: u32, now: Instant) {
        self.do_chores(node, now, 0);
        let chores = &mut self.trains.nodes[node as usize].chores;
        chores.remove(chores.iter().position(|it| it.train == train).expect("the train has one"));
        if chores.is_empty() {
            self.routers[node as usize].reserved &= !HAS_CHORES;
        }
    }

    /// After a wake at `now`: ends the node's trains with this window, if its processor lags.
    #[inline(always)]
    pub(super) fn check_backlog(&mut self, node: u32, now: Instant) {
        let router = &self.routers[node as usize];
        if router.reserved & HAS_CHORES != 0
            && router.processor > now.after(self.settings.train_backlog.unwrap_or_default())
        {
            self.end_chores(node, now);
        }
    }

    #[cold]
    fn end_chores(&mut self, node: u32, now: Instant) {
        for index in 0..self.trains.nodes[node as usize].chores.len() {
            let train = self.trains.nodes[node as usize].chores[index].train;
            self.end_by(train, self.wheel.bucket(now).1);
        }
    }
}
